"""Multinomial logistic regression with an elastic-net penalty, which zeroes irrelevant dimensions.

A dimension's weights for all classes form one group (Yuan and Lin, 2006). FISTA (Beck and Teboulle,
2009) trains one replica per fold at once, and the final model averages the replicas.
"""

import numpy as np

from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ensemble.networks import (
    AdditiveLogisticModel,
    append_bias_column,
    apply_softmax,
)
from ssdesk.methods.ensemble.training_data import FittedLearner, TrainingData

_L1_PENALTY = 0.14  # Times the square root of the row count, as a noise dimension's gradient grows.
_L2_PENALTY = 4.0
_ITERATION_COUNT = 60


def fit_sparse_logistic(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    y, fold_ids, fold_count = training_data.y, training_data.fold_ids, training_data.fold_count
    inputs = append_bias_column(training_data.points[: len(y)])
    targets = (y == np.arange(training_data.class_count)[:, None]).astype(np.float32)
    is_training = (fold_ids != np.arange(fold_count)[:, None])[:, None]
    # The reciprocal of the gradient's Lipschitz constant.
    step_size = 2 / float(np.linalg.eigvalsh(inputs.T @ inputs)[-1])
    thresholds = step_size * _L1_PENALTY * np.sqrt(is_training.sum(axis=2, keepdims=True))
    weights = np.zeros((fold_count, len(targets), inputs.shape[1]), np.float32)
    log_counts = np.log(targets.sum(axis=1))
    weights[..., -1] = log_counts - log_counts.mean()
    extrapolated = weights
    for iteration in range(_ITERATION_COUNT):
        reporter.report_progress(iteration / _ITERATION_COUNT, "Training")
        residuals = (apply_softmax(extrapolated @ inputs.T) - targets) * is_training
        previous, weights = weights, extrapolated - step_size * (residuals @ inputs)
        norms = np.linalg.norm(weights[..., :-1], axis=1, keepdims=True)
        shrinkage = 1 - thresholds / np.maximum(norms, thresholds)
        weights[..., :-1] *= shrinkage / (1 + step_size * _L2_PENALTY)
        extrapolated = weights + iteration / (iteration + 3) * (weights - previous)
    scored_indices = training_data.scored_indices
    out_of_fold = apply_softmax(weights @ inputs.T)[fold_ids[scored_indices], :, scored_indices]
    model = AdditiveLogisticModel(numeric_count=0, weights=weights.mean(axis=0))
    return FittedLearner(model, out_of_fold)
