"""Confidence calibration: Platt scaling of the maximum probability, with a Gaussian prior."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.serialization import serializable, stored

_EPSILON = 1e-3


class CalibrationPrior(NamedTuple):
    """Independent Gaussian priors on the slope and the intercept."""

    slope: float  # The prior mean in the limit of many labels.
    half_slope_label_count: float  # Models fitted on fewer labels are more overconfident.
    slope_std: float
    intercept: float
    intercept_std: float


# An average of models is nearly calibrated, and slightly underconfident.
ENSEMBLE_PRIOR = CalibrationPrior(1.3, 12, 0.28, 0.1, 0.2)
SINGLE_MODEL_PRIOR = CalibrationPrior(1.0, 80, 0.2, 0.0, 0.5)
# A model that was trained on a biased sample may be wrong by any margin.
SPOT_CHECK_PRIOR = CalibrationPrior(0.9, 0, 0.35, 0.0, 1.5)
# The null hypothesis: the features, and so any model's probabilities, are uninformative.
_NULL_PRIOR = CalibrationPrior(0.0, 0, 0.3, 0.0, 0.7)
_NULL_PRIOR_ODDS = 0.1


@serializable("calibration")
class Calibration:
    """Platt scaling of logits. It is increasing, so it preserves labels and ranks."""

    slope: float = stored("slope", default=1.0)
    intercept: float = stored("intercept", default=0.0)

    def compute_confidence(self, max_probability: Floats, class_count: int) -> Floats:
        """Estimate P(correct), clipped to lie strictly between 1 / `class_count` and 1."""
        confidence: Floats = expit(self.slope * _compute_logits(max_probability) + self.intercept)
        return np.clip(confidence, (1 + _EPSILON) / class_count, 1 - _EPSILON)

    def calibrate_probabilities(self, probabilities: Floats) -> Floats:
        """Shift (n, classes) `probabilities` so that each row's maximum is its confidence.

        Rows are interpolated towards one-hot or uniform, which preserves the order of the classes.
        """
        class_count, max_probability = probabilities.shape[1], probabilities.max(axis=1)
        confidence = self.compute_confidence(max_probability, class_count)
        one_hot = np.arange(class_count) == probabilities.argmax(axis=1)[:, None]
        is_increased = confidence > max_probability
        endpoint = np.where(is_increased[:, None], one_hot, 1 / class_count)
        max_change = np.where(is_increased, 1, 1 / class_count) - max_probability
        change = confidence - max_probability
        fraction = np.divide(change, max_change, out=np.zeros(len(change)), where=max_change != 0)
        return np.asarray(probabilities + fraction[:, None] * (endpoint - probabilities))


def _compute_logits(max_probability: Floats) -> Floats:
    return np.asarray(logit(np.clip(max_probability, _EPSILON, 1 - _EPSILON)))


def fit_calibration(
    max_probability: Floats,
    is_correct: Bools,
    weights: Floats,
    prior: CalibrationPrior = SINGLE_MODEL_PRIOR,
) -> Calibration:
    """Fit on out-of-fold predictions. `weights` sum to their effective sample size.

    The fits under `prior` and under the null hypothesis are averaged by posterior probability.
    """
    design_matrix = np.column_stack(
        [_compute_logits(max_probability), np.ones(len(max_probability))]
    )
    coefficients, log_evidence = _fit_map_coefficients(design_matrix, is_correct, weights, prior)
    null_coefficients, null_log_evidence = _fit_map_coefficients(
        design_matrix, is_correct, weights, _NULL_PRIOR
    )
    null_posterior = expit(null_log_evidence - log_evidence + np.log(_NULL_PRIOR_ODDS))
    slope, intercept = coefficients + null_posterior * (null_coefficients - coefficients)
    return Calibration(float(slope), float(intercept))


def _fit_map_coefficients(
    design_matrix: Floats, is_correct: Bools, weights: Floats, prior: CalibrationPrior
) -> tuple[Floats, float]:
    """Return the MAP slope and intercept, and the log evidence by Laplace's approximation."""
    label_count = len(is_correct)
    mean_slope = prior.slope * label_count / (label_count + prior.half_slope_label_count)
    prior_mean = np.array([mean_slope, prior.intercept])
    precision = np.array([prior.slope_std, prior.intercept_std]) ** -2

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        logits, deviation = design_matrix @ coefficients, coefficients - prior_mean
        prior_gradient = precision * deviation
        log_loss = -weights @ log_expit(np.where(is_correct, logits, -logits))
        gradient = weights * (expit(logits) - is_correct) @ design_matrix + prior_gradient
        return log_loss + prior_gradient @ deviation / 2, gradient

    bounds = [(0.02, None), (None, None)]
    optimum = minimize(
        compute_loss_and_gradient, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds
    )
    confidence = expit(design_matrix @ optimum.x)
    hessian = (design_matrix.T * weights * confidence * (1 - confidence)) @ design_matrix
    hessian += np.diag(precision)
    return optimum.x, float(-optimum.fun - np.log(np.linalg.det(hessian) / precision.prod()) / 2)
