"""Semi-supervised smoothing of the rule ensemble's predictions, before a list is fitted to them.

An ensemble of few labels has a high variance. It is averaged with two models of low variance that
also learn from the unlabelled rows: kernel ridge regression, and self-trained naive Bayes.
"""

import numpy as np
from scipy import linalg
from scipy.special import softmax

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.data.text.ngrams import Matrix
from ssdesk.methods.ant_rules.teacher import normalize_scores, sharpen_probabilities
from ssdesk.methods.ant_rules.training_set import RowSample

# Each model's weight, beside the ensemble's 1, falls linearly to 0 between these label counts.
_KERNEL_WEIGHT, _KERNEL_LABEL_COUNTS = 1.0, (60, 300)
_BAYES_WEIGHT, _BAYES_LABEL_COUNTS = 0.9, (60, 150)
# Among a few columns, one irrelevant column would dominate the kernel.
_KERNEL_COLUMN_COUNTS = (3, 6)
_CHANCE_CHI_SQUARED = 8  # Per degree of freedom. An irrelevant column's terms rarely exceed it.
_RELEVANCE_SLOPE = 0.25
_LANDMARK_COUNT = 400
_KERNEL_DECAY = 2  # Per mean distance.
_REGULARIZATION = 0.5  # Divided by the number of contrasts between classes.
_BAYES_PRIOR_STRENGTH = 2  # In rows.
# Ridge shrinkage favours the largest class. Where the kernel's leave-one-out R² shows separable
# classes, deviations from the class priors are scaled up by these factors.
_R2_RANGE, _DEVIATION_FACTORS = (0, 0.6), (1, 1.4)


def smooth_probabilities(
    probabilities: Floats, term_matrix: Bools, columns: Ints, sample: RowSample
) -> Floats:
    """Smooth the ensemble's `probabilities` for the rows of `term_matrix`.

    The rows of `sample` come first; any others are synthetic. `columns` holds each term's column.
    """
    labelled_count = len(sample.labels)
    if labelled_count >= _KERNEL_LABEL_COUNTS[1]:
        return probabilities
    column_sizes = np.bincount(columns)
    term_weights = 1 / column_sizes[columns].astype(np.float32)  # They sum to 1 per column.
    features = term_matrix[:-1].T.astype(np.float32)
    targets = np.eye(sample.class_count, dtype=np.float32)[sample.labels]
    priors, row_count = targets.mean(axis=0), len(sample.row_indices)

    metric = term_weights * _compute_relevance(features[:labelled_count], targets, columns)
    kernel = _compute_neighbourhood_kernel(features, metric, row_count, labelled_count)
    kernel_probabilities, r2_score = _predict_kernel_ridge(kernel, targets)
    kernel_weight = np.interp(labelled_count, _KERNEL_LABEL_COUNTS, (_KERNEL_WEIGHT, 0))
    kernel_weight *= np.interp(len(column_sizes), _KERNEL_COLUMN_COUNTS, (0, 1))
    scores = probabilities + kernel_weight * kernel_probabilities

    pseudo_labels = sharpen_probabilities(scores[labelled_count:row_count])
    memberships = np.vstack([targets, pseudo_labels], dtype=np.float32)
    bayes_weight = np.interp(labelled_count, _BAYES_LABEL_COUNTS, (_BAYES_WEIGHT, 0))
    scores += bayes_weight * _predict_naive_bayes(features, term_weights, memberships, priors)

    deviations = normalize_scores(scores) - priors
    factor = np.interp(r2_score, _R2_RANGE, _DEVIATION_FACTORS)
    return normalize_scores(priors + factor * deviations)


def _compute_relevance(features: Matrix, targets: Matrix, columns: Ints) -> Matrix:
    """Per term, a factor of at least 1 that grows with the best chi-squared in its column.

    Without it, clusters in irrelevant columns would decide which rows are near each other.
    """
    class_counts = targets.sum(axis=0)
    deviations = targets.T @ (features - features.mean(axis=0))
    chi_squared = (1 / np.maximum(class_counts, 1)) @ deviations**2
    chi_squared /= np.maximum(features.var(axis=0), 1e-6)
    chi_squared /= max(np.count_nonzero(class_counts) - 1, 1)
    excess = np.zeros(columns.max() + 1, dtype=np.float32)
    np.maximum.at(excess, columns, chi_squared - _CHANCE_CHI_SQUARED)
    relevance: Matrix = 1 + _RELEVANCE_SLOPE * excess[columns]
    return relevance


def _compute_neighbourhood_kernel(
    features: Matrix, term_weights: Matrix, row_count: int, labelled_count: int
) -> Matrix:
    """(rows, labelled rows): large where two rows are near the same landmarks, as in one cluster.

    The landmarks are the first real rows, labelled or not. Distance is weighted Hamming distance.
    """
    landmarks = features[: min(row_count, _LANDMARK_COUNT)] * term_weights
    distances = (features @ term_weights)[:, None] + landmarks.sum(axis=1)
    distances -= 2 * (features @ landmarks.T)
    distances /= max(float(distances[:row_count].mean()), 1e-6)
    transitions = softmax(-_KERNEL_DECAY * distances, axis=1)
    transitions -= transitions[:row_count].mean(axis=0)
    kernel: Matrix = transitions @ transitions[:labelled_count].T
    kernel /= max(float(kernel.diagonal().mean()), 1e-12)
    return kernel


def _predict_kernel_ridge(kernel: Matrix, targets: Matrix) -> tuple[Floats, float]:
    """Return every row's class probabilities, and the closed-form leave-one-out R²."""
    priors = targets.mean(axis=0)
    contrast_count = max(1 / float(priors @ priors) - 1, 1)
    penalty = _REGULARIZATION / contrast_count * np.eye(len(targets))
    inverse = linalg.inv(kernel[: len(targets)] + penalty, assume_a="pos")
    dual = inverse @ (targets - priors)
    squared_error = float(np.sum((dual / inverse.diagonal()[:, None]) ** 2))
    r2_score = 1 - squared_error / max(float(np.sum((targets - priors) ** 2)), 1e-9)
    return normalize_scores(priors + kernel @ dual), r2_score


def _predict_naive_bayes(
    features: Matrix, term_weights: Matrix, memberships: Matrix, priors: Matrix
) -> Floats:
    """Bernoulli naive Bayes, fitted to the soft class `memberships` of the first rows."""
    training = features[: len(memberships)]
    counts = memberships.T @ training + _BAYES_PRIOR_STRENGTH * training.mean(axis=0)
    rates = counts / (memberships.sum(axis=0)[:, None] + _BAYES_PRIOR_STRENGTH)
    rates = rates.clip(1e-3, 1 - 1e-3)
    log_likelihoods = features @ (np.log(rates / (1 - rates)) * term_weights).T
    log_likelihoods += np.log(1 - rates) @ term_weights
    with np.errstate(divide="ignore"):  # A class that `rare_classes` removed has a prior of 0.
        probabilities: Floats = softmax(log_likelihoods + np.log(priors), axis=1)
    return probabilities
