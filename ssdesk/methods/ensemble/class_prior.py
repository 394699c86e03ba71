"""Class priors that a user states or spot checks measure, and matching predictions to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln, log_softmax, softmax

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, format_number
from ssdesk.data.encoding import format_label
from ssdesk.methods.ensemble.networks import AdditiveLogisticModel
from ssdesk.methods.ensemble.training_data import TrainingData, normalize_probabilities
from ssdesk.methods.hyperparameters import is_named_proportions

_MIN_TOTAL_PRIOR = 1e-3  # Shared by all classes, so that a prior of 0 has a finite logarithm.
_MAX_PARTIAL_SUM = 1.02  # Allows for rounding.
_STATED_CONCENTRATION = 50  # Stated proportions count as at most so many spot checks.
_MIN_LOG_BAYES_FACTOR = 2.0
_MIN_PROBABILITY = 1e-4
_EXPONENT_MEDIAN, _LOG_EXPONENT_STD = 0.95, 0.35
_PENALTY_PER_LABEL = 0.1  # Per label per class: more labels leave less bias to correct.
_ITERATION_COUNT = 12
_PSEUDO_LABEL_EXPONENT = 4
_MAX_PSEUDO_LABELS_PER_CLASS = 100
_SHRINKAGE = 0.35
_MIN_VARIANCE = 1e-3


def resolve_class_prior(class_prior: Any, classes: Sequence[str], class_counts: Ints) -> Floats:
    """A positive proportion for each of `classes`, from a valid `class_prior` hyperparameter.

    The classes that it omits share the remainder in proportion to their `class_counts`.
    """
    if is_named_proportions(class_prior):
        proportions = {format_label(name): value for name, value in dict(class_prior).items()}
    elif len(class_prior) == len(classes):
        proportions = dict(zip(classes, class_prior, strict=True))
    else:
        raise UserError(
            f"class_prior has {len(class_prior):,} proportions for {len(classes):,} classes.",
            "Give one for each class, or name the classes.",
        )
    if unknown_names := [name for name in proportions if name not in classes]:
        raise UserError(
            f"The class proportions (class_prior) name {format_list(unknown_names)}, which no "
            "labelled row has.",
            f"The classes are {format_list(classes)}.",
        )
    priors = np.array([proportions.get(name, 0) for name in classes], dtype=float)
    omitted_counts = class_counts * [name not in proportions for name in classes]
    if omitted_counts.any():
        if priors.sum() > _MAX_PARTIAL_SUM:
            omitted_names = [classes[code] for code in np.flatnonzero(omitted_counts).tolist()]
            raise UserError(
                f"The class proportions (class_prior) add up to {format_number(priors.sum())}, "
                f"which leaves nothing for {format_list(omitted_names)}.",
                "Name every class, or give fractions that add up to less than 1.",
            )
        priors += max(0, 1 - priors.sum()) * omitted_counts / omitted_counts.sum()
    if not priors.any():
        raise UserError(
            "The class proportions (class_prior) are all 0.", "Give at least one class some rows."
        )
    priors = np.maximum(priors / priors.sum(), _MIN_TOTAL_PRIOR / len(classes))
    normalized: Floats = priors / priors.sum()
    return normalized


def update_class_prior(
    stated_prior: Floats | None, check_counts: Ints, other_counts: Ints
) -> Floats | None:
    """The posterior mean given the spot checks, or None if the labels already have those shares.

    The Dirichlet prior is centred on `stated_prior`, or else on the other labels. Its concentration
    maximizes the likelihood of `check_counts`, so the checks prevail where they disagree.
    """
    mean, max_concentration = stated_prior, _STATED_CONCENTRATION
    if mean is None:
        max_concentration = max(2, int(other_counts.sum()))
        mean = (other_counts + 0.5) / (other_counts + 0.5).sum()
    concentrations = np.geomspace(2, max_concentration, 12)
    alphas = concentrations[:, None] * mean
    log_likelihoods = (gammaln(alphas + check_counts) - gammaln(alphas)).sum(axis=1)
    log_likelihoods -= gammaln(concentrations + check_counts.sum()) - gammaln(concentrations)
    if stated_prior is None and log_likelihoods.max() - log_likelihoods[-1] < _MIN_LOG_BAYES_FACTOR:
        return None
    counts: Floats = alphas[log_likelihoods.argmax()] + check_counts
    return counts / counts.sum()


def fit_exponent(out_of_fold: Floats, y: Ints) -> float:
    """Temperature scaling (Guo et al., 2017): the posterior mean, under a log-normal prior."""
    z_scores = np.linspace(-3, 3, 13)
    logits = np.log(out_of_fold + _MIN_PROBABILITY)
    log_exponents = np.log(_EXPONENT_MEDIAN) + _LOG_EXPONENT_STD * z_scores
    log_likelihoods = [
        log_softmax(np.exp(each) * logits, axis=1)[np.arange(len(y)), y].sum()
        for each in log_exponents
    ]
    return float(np.exp(softmax(log_likelihoods - z_scores**2 / 2) @ log_exponents))


def match_class_prior(probabilities: Floats, priors: Floats, class_counts: Ints) -> Floats:
    """Class weights that move the mean of the unlabelled rows' `probabilities` toward `priors`.

    With few labels a model favours some classes by chance, which Bayes' rule does not correct. So
    Sinkhorn's iteration matches the mean, with a penalty that keeps rough `priors` from moving
    clear rows (unbalanced optimal transport: Chizat et al., 2018). The penalty is relative to the
    power of the prior ratio that matches best: 1 under label shift, 0 under covariate shift.
    """
    log_ratios = np.log(priors * class_counts.sum() / class_counts)
    probabilities = probabilities + _MIN_PROBABILITY**2

    def compute_residuals(log_weights: Floats) -> Floats:
        weights = np.exp(log_weights)
        means = weights * (1 / (probabilities @ weights) @ probabilities) / len(probabilities)
        residuals: Floats = np.log(priors / means)
        return residuals

    anchors = np.linspace(0, 1, 5)[:, None] * log_ratios
    log_weights = anchor = min(anchors, key=lambda each: priors @ compute_residuals(each))
    penalty = _PENALTY_PER_LABEL * class_counts.mean()
    for _ in range(_ITERATION_COUNT):
        log_weights = (log_weights + compute_residuals(log_weights) + penalty * anchor) / (
            1 + penalty
        )
    return np.asarray(np.exp(log_weights))


def fit_discriminant(data: TrainingData, probabilities: Floats) -> AdditiveLogisticModel:
    """Linear discriminant analysis of the labels and of the unlabelled rows' `probabilities`.

    Once those follow the class priors, they locate each class better than a few labels do. The
    covariance is shrunk toward a multiple of the identity.
    """
    pseudo_labels = normalize_probabilities(probabilities**_PSEUDO_LABEL_EXPONENT)
    pseudo_labels *= min(1, _MAX_PSEUDO_LABELS_PER_CLASS * data.class_count / len(probabilities))
    memberships = np.concatenate([np.eye(data.class_count)[data.y], pseudo_labels])
    sizes = memberships.sum(axis=0)
    means = memberships.T @ data.points / sizes[:, None]
    scatter = data.points.T * memberships.sum(axis=1) @ data.points - means.T * sizes @ means
    covariance = (1 - _SHRINKAGE) * scatter / sizes.sum()
    mean_variance = max(np.trace(scatter) / sizes.sum() / len(scatter), _MIN_VARIANCE)
    covariance += _SHRINKAGE * mean_variance * np.eye(len(covariance))
    weights = np.linalg.solve(covariance, means.T).T
    biases = np.log(data.dataset.class_counts) - (means * weights).sum(axis=1) / 2
    return AdditiveLogisticModel(0, np.column_stack([weights, biases]).astype(np.float32))
