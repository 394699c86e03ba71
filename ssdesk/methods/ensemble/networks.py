"""Multilayer perceptrons (MLP) and additive logistic regression (GAM), trained by Adam.

Each has one replica per fold, and all replicas train at once. A replica predicts its held-out
fold, and the final model averages the replicas. Arrays are (replicas, units, rows), since numpy is
slow along a short last axis.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.trees import Points
from ssdesk.methods.ensemble.training_data import (
    FittedLearner,
    RowBatch,
    TrainingData,
    compute_between_class_variance_ratio,
    normalize_probabilities,
)

_BETA_2 = 0.95  # The decay rate of Adam's second moment.
_BATCH_SIZE = 128
_SPLINE_KNOTS = (-np.inf, -0.7, 0.0, 0.7, np.inf)  # Approximately the quartiles.
_LOGIT_PRIOR_VARIANCE = 5.0
_MAX_ADDITIVE_ROWS = 5_000


def minimize_adam(
    parameters: Sequence[NDArray[Any]],
    compute_gradients: Callable[[], Sequence[NDArray[Any]]],
    reporter: ProgressReporter,
    *,
    step_count: int,
    learning_rate: float,
    beta_1: float = 0.9,
    epsilon: float = 1e-5,
) -> None:
    """Update `parameters` in place by Adam (Kingma and Ba, 2015).

    `learning_rate` decays linearly over the second half of the steps. A gradient well below
    `epsilon` gives a proportional update instead of a full step.
    """
    first_moments = [np.zeros_like(parameter) for parameter in parameters]
    second_moments = [np.zeros_like(parameter) for parameter in parameters]
    for step in range(1, step_count + 1):
        reporter.report_progress(step / step_count, "Training")
        schedule = min(1, 2 * (step_count + 1 - step) / step_count)
        step_size = learning_rate * schedule / (1 - beta_1**step)
        bias_correction = (1 - _BETA_2**step) ** 0.5
        for parameter, gradient, first_moment, second_moment in zip(
            parameters, compute_gradients(), first_moments, second_moments, strict=True
        ):
            # The tiny terms keep a dead unit's moments from becoming subnormal, which is slow.
            first_moment += (1 - beta_1) * (gradient - first_moment + 1e-12)
            second_moment += (1 - _BETA_2) * (gradient * gradient - second_moment + 1e-20)
            denominator = np.sqrt(second_moment) + epsilon * bias_correction
            parameter -= step_size * bias_correction * first_moment / denominator


@serializable("auto-networks", eq=False)
class MlpEnsembleModel:
    # (replicas, units, dimensions + 1); the last column is the bias
    hidden_weights: Points = stored("hidden_weights")
    output_weights: Points = stored("output_weights")  # (replicas, classes, units)
    output_bias: Points = stored("output_bias")  # (replicas, classes, 1)

    def predict_proba(self, batch: RowBatch) -> Floats:
        def sum_probabilities(inputs: Points) -> Points:
            return np.asarray(self.run_forward_pass(inputs.T)[1].sum(axis=0).T)

        inputs = append_bias_column(batch.points)
        return normalize_probabilities(apply_in_blocks(sum_probabilities, inputs))

    def run_forward_pass(self, inputs: Points) -> tuple[Points, Points]:
        """The ReLU activations and the class probabilities of every replica."""
        activations = self.hidden_weights @ inputs
        activations.clip(0, np.inf, out=activations)
        return activations, apply_softmax(self.output_weights @ activations + self.output_bias)


def fit_neural_networks(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    y, points, class_count = training_data.y, training_data.points, training_data.class_count
    label_count, dimension_count, fold_count = len(y), points.shape[1], training_data.fold_count
    inputs = append_bias_column(points[:label_count])
    unit_count = 64 if label_count < 5_000 else 128
    hidden_weights = rng.standard_normal((fold_count, unit_count, dimension_count + 1), np.float32)
    hidden_weights[..., -1] /= 2
    hidden_weights[..., :-1] /= np.sqrt(points.var(axis=0).sum() or 1.0)
    output_weights = 0.03 * rng.standard_normal((fold_count, class_count, unit_count), np.float32)
    output_bias = np.zeros((fold_count, class_count, 1), dtype=np.float32)
    model = MlpEnsembleModel(hidden_weights, output_weights, output_bias)
    weight_decay = np.append(np.full(dimension_count, 1 / label_count), 0).astype(np.float32)
    minibatches = _iter_minibatches(training_data.fold_ids, fold_count, rng)

    def compute_gradients() -> list[NDArray[Any]]:
        row_indices = next(minibatches)
        minibatch = inputs[row_indices]
        activations, probabilities = model.run_forward_pass(minibatch.mT)
        logit_gradient = _compute_logit_gradient(probabilities, y[row_indices])
        hidden_gradient = output_weights.mT @ logit_gradient
        hidden_gradient *= activations > 0
        return [
            hidden_gradient @ minibatch + weight_decay * hidden_weights,
            logit_gradient @ activations.mT + output_weights / label_count,
            logit_gradient.sum(axis=2, keepdims=True),
        ]

    max_step_count = min(1_500, max(150, 150_000 // (dimension_count + class_count)))
    minimize_adam(
        [hidden_weights, output_weights, output_bias],
        compute_gradients,
        reporter,
        step_count=min(150 + label_count // 6, max_step_count),
        learning_rate=0.02,
    )
    out_of_fold = np.empty(training_data.out_of_fold_shape)
    for fold in range(fold_count):
        positions = training_data.get_fold_positions(fold)
        fold_inputs = inputs[training_data.scored_indices[positions]]
        out_of_fold[positions] = model.run_forward_pass(fold_inputs.T)[1][fold].T
    return FittedLearner(model, out_of_fold)


@serializable("auto-additive-logistic", eq=False)
class AdditiveLogisticModel:
    """Logistic regression on a linear spline basis of each numeric feature."""

    numeric_count: int = stored("numeric_count")  # Leading dimensions that get a spline basis.
    weights: Points = stored("weights")  # (classes, basis size + 1); the last column is the bias

    def predict_proba(self, batch: RowBatch) -> Floats:
        return normalize_probabilities(apply_in_blocks(self._predict_block, batch.points))

    def _predict_block(self, points: Points) -> Points:
        inputs = append_bias_column(_expand_spline_basis(points, self.numeric_count))
        return apply_softmax(self.weights @ inputs.T).T


def fit_additive_model(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    """The L2 regularization of a column decreases with its between-class variance ratio."""
    y, fold_ids = training_data.y[:_MAX_ADDITIVE_ROWS], training_data.fold_ids[:_MAX_ADDITIVE_ROWS]
    points, class_count = training_data.points, training_data.class_count
    numeric_count, fold_count = len(training_data.scaler.knots), training_data.fold_count
    source_columns = training_data.scaler.source_columns
    unlabelled_points = points[len(training_data.y) :]
    basis = _expand_spline_basis(
        np.concatenate([points[: len(y)], unlabelled_points]), numeric_count
    )
    basis_means, basis_variances = basis.mean(axis=0), basis.var(axis=0)
    inputs = append_bias_column(basis[: len(y)] - basis_means)
    source_dimensions = np.append(
        np.tile(np.arange(numeric_count), len(_SPLINE_KNOTS) - 1),
        range(numeric_count, len(source_columns)),
    ).astype(np.intp)
    prior_stds = np.ones((fold_count, 1, inputs.shape[1]), dtype=np.float32)
    for fold in range(fold_count):
        train_indices = np.flatnonzero(fold_ids != fold)
        variance_ratios = compute_between_class_variance_ratio(
            points[train_indices], y[train_indices], source_columns
        )
        relevance = np.sqrt(variance_ratios + (class_count - 1) / len(y) / 2)[source_dimensions]
        prior_variances = _LOGIT_PRIOR_VARIANCE * relevance / (relevance @ basis_variances or 1.0)
        prior_stds[fold, 0, :-1] = np.sqrt(prior_variances)
    prior_mean = np.zeros((class_count, inputs.shape[1]), dtype=np.float32)
    prior_mean[:, -1] = np.log(training_data.dataset.class_counts)
    whitened_weights = np.zeros((fold_count, *prior_mean.shape), dtype=np.float32)
    minibatches = _iter_minibatches(fold_ids, fold_count, rng)

    def compute_gradients() -> list[NDArray[Any]]:
        row_indices = next(minibatches)
        minibatch = inputs[row_indices]
        logits = (prior_mean + whitened_weights * prior_stds) @ minibatch.mT
        logit_gradient = _compute_logit_gradient(apply_softmax(logits), y[row_indices])
        return [logit_gradient @ minibatch * prior_stds + whitened_weights / len(y)]

    minimize_adam(
        [whitened_weights],
        compute_gradients,
        reporter,
        step_count=100,
        learning_rate=0.15,
        beta_1=0.8,
    )
    weights = prior_mean + whitened_weights * prior_stds
    out_of_fold = np.empty(training_data.out_of_fold_shape)
    for fold in range(fold_count):
        positions = training_data.get_fold_positions(fold)
        fold_inputs = inputs[training_data.scored_indices[positions]]
        out_of_fold[positions] = apply_softmax(weights[fold] @ fold_inputs.T).T
    mean_weights = weights.mean(axis=0)
    mean_weights[:, -1] -= mean_weights[:, :-1] @ basis_means
    return FittedLearner(AdditiveLogisticModel(numeric_count, mean_weights), out_of_fold)


def _expand_spline_basis(points: Points, numeric_count: int) -> Points:
    """The numeric dimensions clipped to each interval between knots, then the other dimensions."""
    numeric = points[:, :numeric_count]
    segments = [1.5 * np.clip(numeric, low, high) for low, high in pairwise(_SPLINE_KNOTS)]
    return np.hstack([*segments, points[:, numeric_count:]])


def _iter_minibatches(fold_ids: Ints, fold_count: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield (replicas, batch size) row indices forever, each from outside its replica's fold."""
    batch_size = min(_BATCH_SIZE, len(fold_ids))
    train_indices = [np.flatnonzero(fold_ids != fold) for fold in range(fold_count)]
    batch_count = max(32, len(fold_ids) // batch_size)
    epoch_size = batch_size * batch_count
    while True:
        epoch = [np.resize(rng.permutation(indices), epoch_size) for indices in train_indices]
        yield from np.split(np.stack(epoch), batch_count, axis=1)


def _compute_logit_gradient(probabilities: Points, y: Ints) -> Points:
    """The gradient of the mean cross-entropy loss. Overwrites `probabilities`."""
    probabilities[np.arange(len(y))[:, None], y, np.arange(y.shape[1])] -= 1
    probabilities /= y.shape[1]
    return probabilities


def apply_softmax(logits: Points) -> Points:
    """Along axis -2. Overwrites `logits`."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(logits.clip(-30, 0, out=logits), out=logits)  # Lower values give slow subnormals.
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits


def append_bias_column(points: Points) -> Points:
    return np.hstack([points, np.ones((len(points), 1), dtype=np.float32)])
