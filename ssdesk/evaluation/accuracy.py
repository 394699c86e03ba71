"""Expected accuracy on the unlabelled rows, from out-of-fold predictions.

The estimate is importance-weighted under label shift, and has a widened Wilson interval. The
confidences of all rows are its control variate (prediction-powered inference: Angelopoulos et al.,
2023).
"""

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints
from ssdesk.core.calibration import (
    ENSEMBLE_PRIOR,
    SINGLE_MODEL_PRIOR,
    SPOT_CHECK_PRIOR,
    Calibration,
    fit_calibration,
)
from ssdesk.core.intervals import compute_effective_sample_size, compute_wilson_interval
from ssdesk.core.metrics import compute_confusion_matrix
from ssdesk.core.serialization import serializable, stored
from ssdesk.evaluation.cross_validation import CrossValidationResult
from ssdesk.evaluation.label_shift import estimate_class_priors, solve_class_priors
from ssdesk.methods.ensemble.auto import Auto

MAX_STABLE_DISAGREEMENT = 0.3

# Folds share training rows, so their errors have more variance than independent trials would.
_INTERVAL_INFLATION = 1.28
_SPOT_CHECK_INFLATION = 1.2
_COEFFICIENT = 0.7  # Of the control variate. It would be 1 for perfectly calibrated confidences.
_MAX_VARIANCE_REDUCTION = 0.3  # A small sample overstates how much the confidences explain.


@serializable("estimate", eq=False)
class AccuracyEstimate:
    accuracy: float = stored("accuracy")
    low: float = stored("low")  # Of the 95% confidence interval.
    high: float = stored("high")
    # Of a supervised 100-tree random forest, on the same folds.
    baseline_accuracy: float = stored("baseline_accuracy")
    # Of always predicting the majority class.
    majority_accuracy: float = stored("majority_accuracy")
    fold_count: int = stored("fold_count")
    row_indices: Ints = stored("row_indices")  # The scored rows of the table.
    y_true: Ints = stored("y_true")
    y_pred: Ints = stored("y_pred")  # Out of fold.
    calibration: Calibration = stored("calibration")
    class_priors: Floats | None = stored("class_priors", default=None)
    # The fraction of unlabelled rows on which a fold's model and the final model differ.
    disagreement: float = stored("disagreement", default=0.0)
    # The effective sample size divided by the number of scored rows, for weights and groups.
    efficiency: float = stored("efficiency", default=1.0)
    is_spot_check: bool = stored("is_spot_check", default=False)  # Only spot checks were scored.

    @property
    def is_reweighted(self) -> bool:
        return self.class_priors is not None

    @property
    def sample_size(self) -> float:
        return self.efficiency * len(self.y_true)

    def compute_weights(self) -> Floats:
        return compute_importance_weights(self.y_true, self.class_priors)


def compute_importance_weights(y_true: Ints, class_priors: Floats | None) -> Floats:
    if class_priors is None:
        return np.ones(len(y_true))
    return np.asarray(class_priors[y_true] / np.bincount(y_true)[y_true])


def detect_label_shift(result: CrossValidationResult, y_pred_final: Ints) -> Floats | None:
    """The class priors of the unlabelled rows, if they differ from those of the scored rows."""
    class_count = len(result.plan.dataset.classes)
    return estimate_class_priors(
        compute_confusion_matrix(result.y_true, result.y_pred, class_count),
        np.bincount(result.y_pred_unlabelled, minlength=class_count),
        np.bincount(y_pred_final[y_pred_final != UNLABELLED], minlength=class_count),
    )


def infer_class_priors(result: CrossValidationResult) -> Floats | None:
    """The class priors of the unlabelled rows, if there are any, with no test of significance."""
    if not len(result.y_pred_unlabelled):
        return None
    class_count = len(result.plan.dataset.classes)
    prediction_counts = np.bincount(result.y_pred_unlabelled, minlength=class_count)
    confusion = compute_confusion_matrix(result.y_true, result.y_pred, class_count)
    return solve_class_priors(confusion, prediction_counts / prediction_counts.sum())


def estimate_accuracy(
    result: CrossValidationResult,
    y_pred_final: Ints | None,
    class_priors: Floats | None = None,
    *,
    is_spot_check: bool = False,
) -> AccuracyEstimate:
    """`y_pred_final` has the final model's class per row of the table, or UNLABELLED if given.

    Without it, the estimate is for rows like the scored ones.
    """
    y_true, is_correct = result.y_true, result.y_pred == result.y_true
    weights = compute_importance_weights(y_true, class_priors)
    accuracy = float(np.average(is_correct, weights=weights))
    sample_size = compute_effective_sample_size(is_correct - accuracy, weights, result.group_ids)
    is_ensemble = result.pipeline_config.method.id == Auto.id
    prior = ENSEMBLE_PRIOR if is_ensemble else SINGLE_MODEL_PRIOR
    calibration = fit_calibration(
        result.max_probability,
        is_correct,
        weights * sample_size / weights.sum(),
        SPOT_CHECK_PRIOR if is_spot_check else prior,
    )
    inflation = _SPOT_CHECK_INFLATION if is_spot_check else _INTERVAL_INFLATION
    disagreement, trial_count = 0.0, sample_size
    if y_pred_final is not None and len(result.unlabelled_indices):
        is_different = result.y_pred_unlabelled != y_pred_final[result.unlabelled_indices]
        disagreement = float(is_different.mean())
        # Both by the folds' models: the final model's probabilities may have another scale.
        confidence, unlabelled_confidence = (
            calibration.compute_confidence(probability, len(result.plan.dataset.classes))
            for probability in (result.max_probability, result.max_probability_unlabelled)
        )
        shift = unlabelled_confidence.mean() - np.average(confidence, weights=weights)
        accuracy = float(np.clip(accuracy + _COEFFICIENT * shift, 0, 1))
        # The unlabelled rows are finite too, which adds variance that needs no inflation.
        unlabelled_count = np.count_nonzero(y_pred_final != UNLABELLED)
        variance = 1 / sample_size + 1 / (inflation**2 * int(unlabelled_count))
        trial_count = 1 / (variance * _compute_variance_ratio(is_correct, confidence))
    return AccuracyEstimate(
        accuracy,
        *_compute_confidence_interval(accuracy, trial_count, inflation, disagreement),
        baseline_accuracy=float(np.average(result.y_pred_baseline == y_true, weights=weights)),
        majority_accuracy=float(np.bincount(y_true, weights).max() / weights.sum()),
        fold_count=len(result.plan.folds),
        row_indices=result.row_indices,
        y_true=y_true,
        y_pred=result.y_pred,
        calibration=calibration,
        class_priors=class_priors,
        disagreement=disagreement,
        efficiency=sample_size / len(y_true),
        is_spot_check=is_spot_check,
    )


def _compute_variance_ratio(is_correct: Bools, confidence: Floats) -> float:
    """The fraction of the variance that the control variate leaves."""
    if not (variance := is_correct.var()):
        return 1.0
    residual_variance = np.var(is_correct - _COEFFICIENT * confidence)
    return float(np.clip(residual_variance / variance, 1 - _MAX_VARIANCE_REDUCTION, 1))


def _compute_confidence_interval(
    accuracy: float, trial_count: float, inflation: float, disagreement: float
) -> tuple[float, float]:
    low, high = compute_wilson_interval(accuracy, trial_count)
    # The folds' models represent the final model only as far as their predictions agree with it.
    instability_margin = max(0.0, disagreement - MAX_STABLE_DISAGREEMENT) / 2
    return (
        max(0.0, accuracy - inflation * (accuracy - low) - instability_margin),
        min(1.0, accuracy + inflation * (high - accuracy) + instability_margin),
    )
