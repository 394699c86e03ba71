"""Gaussian process regression on one-hot classes, with automatic relevance determination (ARD).

Rasmussen and Williams (2006): the Matérn 3/2 kernel (Eq. 4.17), the gradient of the marginal
likelihood (Eq. 5.9) and leave-one-out predictions in closed form (Eq. 5.12).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks
from ssdesk.core.distances import augment_left_operand, augment_right_operand
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.reduced_set import fit_reduced_set
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.trees import Points
from ssdesk.methods.ensemble.networks import minimize_adam
from ssdesk.methods.ensemble.training_data import (
    MAX_SCORED_ROWS,
    FittedLearner,
    RowBatch,
    TrainingData,
    normalize_probabilities,
)

_TUNING_FOLD_COUNT = 3
_MAX_TUNING_ROWS = 300
_PRIOR_NOISE_VARIANCE = 0.4
_MIN_NOISE_VARIANCE = 0.01  # Keeps single precision stable with duplicate rows.
# Prior standard deviations of the log hyperparameters.
_COLUMN_PRIOR_STD = 0.7
_SHARED_PRIOR_STD = 0.5
_STAGE = "Weighing the columns"


@serializable("auto-gaussian-process", eq=False)
class GaussianProcessModel:
    inverse_length_scales: Points = stored("inverse_length_scales")  # (dimensions,)
    centres: Points = stored("centres")  # (m, dimensions), already scaled
    coefficients: Points = stored("coefficients")  # (m, classes)
    class_priors: Floats = stored("class_priors")  # (classes,) the prior mean

    def predict_proba(self, batch: RowBatch) -> Floats:
        centres = augment_right_operand(self.centres)

        def compute_scores(points: Points) -> Points:
            return np.asarray(_compute_matern_kernel(points @ centres)[0] @ self.coefficients)

        points = augment_left_operand(batch.points * self.inverse_length_scales)
        return normalize_probabilities(apply_in_blocks(compute_scores, points) + self.class_priors)

    def reduce_support(self, validation_points: Points) -> GaussianProcessModel:
        points = np.concatenate([self.centres, validation_points * self.inverse_length_scales])
        kernel = _compute_matern_kernel(_compute_squared_distances(points, self.centres))[0]
        support, coefficients = fit_reduced_set(kernel, self.coefficients)
        return replace(
            self, centres=self.centres[support], coefficients=coefficients.astype(np.float32)
        )


def fit_gaussian_process(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    """Tune the hyperparameters without each fold, and predict that fold by leave-one-out.

    The final model uses the mean of the folds' log hyperparameters.
    """
    y, class_count = training_data.y[:MAX_SCORED_ROWS], training_data.class_count
    points = training_data.points[: len(y)]
    class_priors = np.bincount(y, minlength=class_count) / len(y)
    targets = ((y[:, None] == np.arange(class_count)) - class_priors).astype(np.float32)
    total_variance = float(training_data.points.var(axis=0).sum()) or 1.0
    kernel = _ArdKernel(training_data.scaler.source_columns, total_variance)
    is_scored = training_data.fold_ids[: len(y)] >= 0
    fold_count = _TUNING_FOLD_COUNT if is_scored.any() else 1
    fold_ids = np.where(is_scored, np.arange(len(y)) % fold_count, -1)
    out_of_fold, fold_log_params = np.zeros(targets.shape), []
    for fold in range(fold_count):
        tuning_indices = rng.permutation(np.flatnonzero(fold_ids != fold))[:_MAX_TUNING_ROWS]
        subrange = reporter.create_equal_subrange(fold, fold_count + 1)
        log_params = kernel.fit_log_params(
            points[tuning_indices], targets[tuning_indices], subrange
        )
        fold_log_params.append(log_params)
        if not len(validation_indices := np.flatnonzero(fold_ids == fold)):
            continue
        factor = kernel.factorize_covariance(points, log_params)
        subrange.report_progress(1, _STAGE)
        inverse_factor = linalg.lapack.strtri(factor, lower=True)[0]
        fold_columns = inverse_factor[:, validation_indices]
        fold_coefficients = fold_columns.T @ (inverse_factor @ targets)
        residuals = fold_coefficients / (fold_columns**2).sum(axis=0)[:, None]
        out_of_fold[validation_indices] = targets[validation_indices] - residuals
    reporter.report_progress(fold_count / (fold_count + 1), _STAGE)
    log_params = np.mean(fold_log_params, axis=0)
    factor = kernel.factorize_covariance(points, log_params)
    coefficients = np.ascontiguousarray(linalg.cho_solve((factor, True), targets))
    inverse_length_scales = kernel.compute_inverse_length_scales(log_params)
    model = GaussianProcessModel(
        inverse_length_scales, points * inverse_length_scales, coefficients, class_priors
    )
    if batch := training_data.validation_batch:
        reporter.report_progress(1, _STAGE)
        model = model.reduce_support(batch.points)
    scores = out_of_fold[training_data.scored_indices] + class_priors
    return FittedLearner(model, normalize_probabilities(scores))


@dataclass(frozen=True, eq=False)
class _ArdKernel:
    """`log_params` holds the logarithms of a weight per column, a shared weight and the noise."""

    source_columns: Ints
    total_variance: float

    def compute_inverse_length_scales(self, log_params: Points) -> Points:
        weights = np.exp(log_params[self.source_columns] + log_params[-2])
        return np.asarray(np.sqrt(1.5 * weights / self.total_variance), dtype=np.float32)

    def factorize_covariance(self, points: Points, log_params: Points) -> Points:
        """The lower Cholesky factor."""
        scaled = points * self.compute_inverse_length_scales(log_params)
        covariance = _compute_matern_kernel(_compute_squared_distances(scaled, scaled))[0]
        return _compute_cholesky(covariance, _compute_noise_variance(log_params))

    def fit_log_params(self, points: Points, targets: Points, reporter: ProgressReporter) -> Points:
        """Approximate the MAP estimate in a few Adam steps. The amplitude has a closed form."""
        log_params = np.zeros(self.source_columns.max() + 3, dtype=np.float32)
        prior_precision = np.full(len(log_params), _COLUMN_PRIOR_STD**-2)
        prior_precision[-2:] = _SHARED_PRIOR_STD**-2
        output_count = max(1, int(np.count_nonzero(np.ptp(targets, axis=0))) - 1)

        def compute_gradients() -> list[NDArray[Any]]:
            scaled = points * self.compute_inverse_length_scales(log_params)
            noise_variance = _compute_noise_variance(log_params)
            covariance, decay = _compute_matern_kernel(_compute_squared_distances(scaled, scaled))
            factor = _compute_cholesky(covariance, noise_variance)
            inverse_factor = linalg.lapack.strtri(factor, lower=True)[0]
            precision = inverse_factor.T @ inverse_factor
            alpha = precision @ targets
            amplitude = float((alpha * targets).sum()) / (len(points) * output_count)
            covariance_gradient = (alpha @ alpha.T / amplitude - output_count * precision) / 2
            pair_weights = covariance_gradient * decay
            square_terms = (scaled**2).T @ pair_weights.sum(axis=1)
            dimension_gradient = square_terms - (scaled * (pair_weights @ scaled)).sum(axis=0)
            noise_gradient = -np.trace(covariance_gradient) * noise_variance
            column_gradient = np.bincount(self.source_columns, dimension_gradient)
            gradient = np.append(column_gradient, [dimension_gradient.sum(), noise_gradient])
            return [gradient + prior_precision * log_params]

        minimize_adam(
            [log_params],
            compute_gradients,
            reporter.without_snapshots(_STAGE),
            step_count=12,
            learning_rate=0.4,
            beta_1=0.6,
            epsilon=0.3,
        )
        return log_params


def _compute_noise_variance(log_params: Points) -> float:
    return _MIN_NOISE_VARIANCE + _PRIOR_NOISE_VARIANCE * float(np.exp(log_params[-1]))


def _compute_squared_distances(left: Points, right: Points) -> Points:
    """Rounding may leave an entry slightly negative."""
    return np.asarray(augment_left_operand(left) @ augment_right_operand(right))


def _compute_matern_kernel(squared_distances: Points) -> tuple[Points, Points]:
    """(1 + r) exp(-r), and exp(-r) for its gradient. Overwrites `squared_distances`."""
    kernel = np.sqrt(np.abs(squared_distances, out=squared_distances), out=squared_distances)
    decay = np.negative(kernel)
    np.exp(decay, out=decay)
    kernel += 1
    kernel *= decay
    return kernel, decay


def _compute_cholesky(covariance: Points, noise_variance: float) -> Points:
    # Rounding error grows with the row count, so the jitter that keeps definiteness does too.
    covariance.flat[:: len(covariance) + 1] += noise_variance + 1e-5 * len(covariance)
    factor: Points = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return factor
