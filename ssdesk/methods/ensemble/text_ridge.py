"""Multiple kernel ridge regression on text, with class-name priors and self-training.

The kernels' weights minimize the closed-form leave-one-out error. The similarity of a text to each
class's name is a prior mean. Pseudo-labels of the unlabelled rows then give a centroid per class,
and multinomial logistic regression on out-of-fold scores combines the ridge and the centroids.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.features import TextRows
from ssdesk.data.text.ngrams import Matrix
from ssdesk.methods.ensemble.text_kernels import KernelWeights, TextDesign, TextScorer, TextVectors
from ssdesk.methods.ensemble.training_data import (
    FOLD_COUNT,
    MAX_SCORED_ROWS,
    FittedLearner,
    RowBatch,
    TrainingData,
)

_PRIOR_KERNEL_WEIGHTS = KernelWeights(0.2, 0.2, 0.06, 0.28, 0.2)
_PRIOR_OTHER_WEIGHT = 0.05  # Each of the kernels of numbers and of categories.
_PRIOR_REGULARIZATION = 0.4
_LOG_WEIGHT_STD = 1.0
_MAX_TUNING_ROWS = 500
_MAX_QUICK_ROWS = 250  # A quick fit tunes on so many labels, and self-trains with no more.
_TUNING_EVALUATIONS = 8
_MAX_CG_ITERATIONS = 30
_NAME_SHARPNESS = 13.0
_MAX_SELF_TRAINING_CLASSES = 150
_MAX_SELF_TRAINING_LABELS = 500  # With more, it costs time and gains no accuracy.
_PSEUDO_LABEL_SHARPNESS = 2.0
_LABELLED_ROW_WEIGHT = 3.0  # In a centroid, beside 1 for a pseudo-labelled row.
# Of the ridge scores, the centroid similarities and the log class priors.
_PRIOR_COEFFICIENTS = np.array([5.5, 0.5, 0.3])
_COEFFICIENT_STDS = np.array([3.0, 0.25, 0.3])
_STAGE = "Learning from the text"


class _Rows(NamedTuple):
    texts: list[TextVectors]
    points: Matrix

    @classmethod
    def from_batch(cls, batch: RowBatch) -> _Rows:
        return cls([TextVectors(each.encoded, each.indices) for each in batch.texts], batch.points)


@serializable("linear-text-model", eq=False)
class LinearTextModel:
    """A score per class: the sum of a linear score for each text column and for the others."""

    scorers: tuple[TextScorer, ...] = stored("scorers")
    point_weights: Matrix = stored("point_weights")  # (dimensions, classes)
    intercept: Floats = stored("intercept")

    def compute_scores(self, rows: _Rows) -> Floats:
        scores = apply_in_blocks(lambda block: block @ self.point_weights, rows.points)
        for scorer, vectors in zip(self.scorers, rows.texts, strict=True):
            scores += scorer.compute_scores(vectors)
        return scores + self.intercept


@serializable("auto-text", eq=False)
class TextRidgeModel:
    ridge: LinearTextModel = stored("ridge")
    names: LinearTextModel = stored("names")
    name_weight: float = stored("name_weight")
    centroids: LinearTextModel | None = stored("centroids")
    log_priors: Floats = stored("log_priors")
    coefficients: Floats = stored("coefficients")  # Ridge, centroids, log priors.

    def predict_proba(self, batch: RowBatch) -> Floats:
        rows = _Rows.from_batch(batch)
        scores = self.ridge.compute_scores(rows)
        if self.name_weight:
            scores += self.name_weight * softmax(self.names.compute_scores(rows), axis=1)
        logits = self.coefficients[0] * scores + self.coefficients[2] * self.log_priors
        if self.centroids is not None:
            logits += self.coefficients[1] * self.centroids.compute_scores(rows)
        return np.asarray(softmax(logits, axis=1))


@dataclass(frozen=True, eq=False)
class _Design:
    """Training rows, with the weight of each kernel."""

    rows: _Rows
    texts: list[TextDesign]
    point_scales: Matrix  # (2, dimensions): the kernels of numbers and of categories.
    weights: Floats  # Of the kernels in the order of `compute_kernels`, then the regularization.

    def compute_kernels(self) -> list[Matrix]:
        kernels = [kernel for text in self.texts for kernel in text.compute_kernels()]
        points = self.rows.points
        return kernels + [points * scales @ points.T for scales in self.point_scales]

    @property
    def text_weights(self) -> list[KernelWeights]:
        rows = self.weights[:-3].reshape(len(self.texts), -1).tolist()
        return [KernelWeights(*each) for each in rows]

    def create_model(self, dual: Floats, intercept: Floats) -> LinearTextModel:
        coefficients = dual.astype(np.float32)
        pairs = zip(self.texts, self.text_weights, strict=True)
        scorers = tuple(text.create_scorer(coefficients, weights) for text, weights in pairs)
        scales = (self.weights[-3:-1] @ self.point_scales).astype(np.float32)
        return LinearTextModel(
            scorers, scales[:, None] * (self.rows.points.T @ coefficients), intercept
        )


def fit_text_ridge(
    data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter, is_quick: bool = False
) -> FittedLearner:
    """`is_quick` is for repeated fits while labels are added, at a small loss of accuracy."""
    y, class_count = data.y, data.class_count
    priors = (np.bincount(y, minlength=class_count) + 1) / (len(y) + class_count)
    design = _tune_design(data, priors, reporter.create_subrange(0, 0.4), is_quick)
    pool = _create_design(data, slice(len(y), None) if len(y) < len(data.points) else slice(None))
    pool = replace(pool, weights=design.weights)
    names = _create_name_model(data.texts, data.dataset.classes, pool, reporter)
    name_priors = softmax(names.compute_scores(design.rows), axis=1)
    targets = np.stack([np.eye(class_count)[y] - priors, name_priors - name_priors.mean(axis=0)])
    solver = _solve_directly if len(y) <= MAX_SCORED_ROWS else _solve_iteratively
    solution = solver(design, targets, data.fold_ids, reporter.create_subrange(0.4, 0.7))

    # The weight of the names is the least-squares one for the out-of-fold residuals.
    residuals, name_residuals = solution.residuals
    name_weight = float(np.vdot(residuals, name_residuals) / (np.sum(name_residuals**2) + 0.1))
    name_weight = max(0.0, name_weight)
    mixture = np.array([1, -name_weight])
    intercept = priors - name_weight * name_priors.mean(axis=0)
    ridge = design.create_model(np.tensordot(mixture, solution.dual, 1), intercept)
    held_out = solution.held_out_indices
    scores = np.eye(class_count)[y[held_out]] - np.tensordot(mixture, solution.residuals, 1)
    inputs = np.stack([scores, np.zeros_like(scores), np.tile(np.log(priors), (len(scores), 1))])
    coefficients = _fit_coefficients(inputs, y[held_out]) * [1, 0, 1]
    model = TextRidgeModel(ridge, names, name_weight, None, np.log(priors), coefficients)

    max_label_count = _MAX_QUICK_ROWS if is_quick else _MAX_SELF_TRAINING_LABELS
    has_pool = len(data.points) - len(y) > len(y) and len(y) <= max_label_count
    if has_pool and class_count <= _MAX_SELF_TRAINING_CLASSES:
        duals = [np.tensordot(mixture, dual, 1) for dual in solution.fold_duals]
        subrange = reporter.create_subrange(0.7, 1)
        centroids, inputs[1] = _self_train(model, design, pool, duals, data, subrange)
        model = replace(
            model, centroids=centroids, coefficients=_fit_coefficients(inputs, y[held_out])
        )
    probabilities = np.full((len(data.scored_indices), class_count), np.nan)
    logits = np.tensordot(model.coefficients, inputs, 1)
    probabilities[np.searchsorted(data.scored_indices, held_out)] = softmax(logits, axis=1)
    return FittedLearner(model, probabilities)


def _create_design(data: TrainingData, row_indices: slice, is_quick: bool = False) -> _Design:
    rows = _Rows.from_batch(data.get_batch(row_indices))
    kinds = np.array([feature.kind for feature in data.dataset.features])
    is_kind = kinds[data.scaler.source_columns] == [["number"], ["category"]]
    variances = is_kind @ data.points.var(axis=0)
    point_scales = (is_kind / np.maximum(variances, 1e-3)[:, None]).astype(np.float32)
    text_weights = np.tile(_PRIOR_KERNEL_WEIGHTS, len(rows.texts)) / len(rows.texts)
    weights = np.append(text_weights, [_PRIOR_OTHER_WEIGHT] * 2 + [_PRIOR_REGULARIZATION])
    return _Design(rows, [TextDesign(each, is_quick) for each in rows.texts], point_scales, weights)


def _tune_design(
    data: TrainingData, priors: Floats, reporter: ProgressReporter, is_quick: bool
) -> _Design:
    """The labelled rows' design, whose weights minimize the regularized leave-one-out error."""
    reporter.report_progress(0, _STAGE)
    design = _create_design(data, slice(len(data.y)), is_quick)
    y = data.y[: _MAX_QUICK_ROWS if is_quick else _MAX_TUNING_ROWS]
    tuning = design if len(data.y) <= MAX_SCORED_ROWS else _create_design(data, slice(len(y)))
    grams = [kernel[: len(y), : len(y)] for kernel in tuning.compute_kernels()]
    kernels = np.array([*grams, np.eye(len(y))], dtype=np.float32)
    targets = (np.eye(len(priors))[y] - priors).astype(np.float32)
    observation_count = len(y) * min(len(priors) - 1, 3)  # A row's errors are correlated.

    def compute_loss(log_factors: Floats) -> tuple[float, Floats]:
        reporter.report_progress(0.5, _STAGE)
        weights = design.weights * np.exp(log_factors)
        inverse = linalg.inv(np.tensordot(weights.astype(np.float32), kernels, 1), assume_a="pos")
        diagonal, dual = np.diag(inverse)[:, None], inverse @ targets
        errors = dual / diagonal
        squares = np.sum(errors**2, axis=1, keepdims=True)
        by_entry = inverse @ (squares / diagonal * inverse) - inverse @ (errors / diagonal) @ dual.T
        gradient = observation_count / squares.sum() * weights * np.tensordot(kernels, by_entry)
        penalty = log_factors / _LOG_WEIGHT_STD**2
        loss = observation_count * np.log(squares.sum(dtype=float)) + penalty @ log_factors
        return loss / 2, gradient + penalty

    start = np.zeros(len(kernels))
    options = {"maxfun": _TUNING_EVALUATIONS}
    bounds = [(-3, 3)] * len(start)  # They keep the matrix well conditioned.
    best = minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return replace(design, weights=design.weights * np.exp(best.x))


def split_class_names(classes: Sequence[str]) -> list[str]:
    """With spaces between the words of snake_case and camelCase names."""
    return [re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name) for name in classes]


def _create_name_model(
    texts: Sequence[TextRows], classes: Sequence[str], pool: _Design, reporter: ProgressReporter
) -> LinearTextModel:
    """The cosine of a row's texts and each class's name, centred per class."""
    names = split_class_names(classes)
    column_weights = np.array([sum(each) for each in pool.text_weights])
    scorers = []
    for text, design, weight in zip(
        texts, pool.texts, column_weights / column_weights.sum(), strict=True
    ):
        encoded = text.encoded.cache.get(key := repr(names))
        if encoded is None:
            encoded = text.feature.encoder.encode_texts(names, reporter.create_subrange(0.4, 0.4))
            text.encoded.cache[key] = encoded
        scales = design.get_dense_scales(*((0, 1) if encoded.embeddings.size else (0.7, 0)))
        vectors = TextVectors(encoded, np.arange(len(names))).dense
        scorers.append(
            design.create_dense_scorer(float(_NAME_SHARPNESS * weight) * scales * vectors.T)
        )
    no_points = np.zeros((pool.rows.points.shape[1], len(names)), np.float32)
    model = LinearTextModel(tuple(scorers), no_points, np.zeros(len(names)))
    return replace(model, intercept=-model.compute_scores(pool.rows).mean(axis=0))


class _Solution(NamedTuple):
    """Each array has a leading axis for the sets of targets."""

    dual: Floats  # (sets, rows, classes)
    held_out_indices: Ints
    residuals: Floats  # (sets, held-out rows, classes): the target less its prediction
    fold_duals: list[Floats]  # Zero at the fold's own rows.


def _solve_directly(
    design: _Design, targets: Floats, fold_ids: Ints, reporter: ProgressReporter
) -> _Solution:
    """One inverse gives the solution without any fold, by the block inversion formula."""
    reporter.report_progress(0, _STAGE)
    *weights, regularization = design.weights.tolist()
    kernel = regularization * np.eye(len(fold_ids), dtype=np.float32)
    for weight, term in zip(weights, design.compute_kernels(), strict=True):
        kernel += weight * term
    inverse = linalg.inv(kernel, assume_a="pos", overwrite_a=True).astype(float)
    dual, fold_duals = inverse @ targets, []
    residuals = np.zeros_like(targets)
    for fold in range(FOLD_COUNT):
        reporter.report_progress(fold / FOLD_COUNT, _STAGE)
        indices = np.flatnonzero(fold_ids == fold)
        residuals[:, indices] = np.linalg.solve(inverse[np.ix_(indices, indices)], dual[:, indices])
        fold_duals.append(dual - inverse[:, indices] @ residuals[:, indices])
    held_out = np.flatnonzero(fold_ids >= 0)
    return _Solution(dual, held_out, residuals[:, held_out], fold_duals)


def _solve_iteratively(
    design: _Design, targets: Floats, fold_ids: Ints, reporter: ProgressReporter
) -> _Solution:
    """Conjugate gradients, in memory linear in the rows. Only the first fold is held out.

    So many labels leave the class names nothing to add, and their targets are not solved for.
    """
    no_intercept = np.zeros(targets.shape[2])

    def apply_kernel(dual: Floats) -> Floats:
        return design.create_model(dual, no_intercept).compute_scores(design.rows)

    def solve_system(dual: Floats, is_training: Floats, subrange: ProgressReporter) -> Floats:
        def apply_system(vectors: Floats) -> Floats:
            return np.asarray(is_training * (apply_kernel(vectors) + design.weights[-1] * vectors))

        residual = direction = is_training * targets[0] - apply_system(dual)
        for iteration in range(_MAX_CG_ITERATIONS):
            subrange.report_progress(iteration / _MAX_CG_ITERATIONS, _STAGE)
            product, norms = apply_system(direction), np.sum(residual**2, axis=0) + 1e-12
            step = norms / (np.sum(direction * product, axis=0) + 1e-12)
            dual, residual = dual + step * direction, residual - step * product
            direction = residual + np.sum(residual**2, axis=0) / norms * direction
        return dual

    held_out = np.flatnonzero(fold_ids == 0)
    dual, residuals = np.zeros_like(targets), np.zeros_like(targets[:, held_out])
    fold_dual = solve_system(
        dual[0], (fold_ids != 0)[:, None] * 1.0, reporter.create_subrange(0, 0.5)
    )
    residuals[0] = (targets[0] - apply_kernel(fold_dual))[held_out]
    dual[0] = solve_system(fold_dual, np.ones((len(fold_ids), 1)), reporter.create_subrange(0.5, 1))
    return _Solution(dual, held_out, residuals, [])


def _self_train(
    model: TextRidgeModel,
    design: _Design,
    pool: _Design,
    fold_duals: Sequence[Floats],
    data: TrainingData,
    reporter: ProgressReporter,
) -> tuple[LinearTextModel, Floats]:
    """The centroids, and the scored rows' similarities to those fitted without their fold."""
    name_scores = model.name_weight * softmax(model.names.compute_scores(pool.rows), axis=1)
    indicators = _LABELLED_ROW_WEIGHT * np.eye(data.class_count, dtype=np.float32)[data.y]

    def fit_centroids(ridge: LinearTextModel, labels: Matrix) -> LinearTextModel:
        logits = model.coefficients[0] * (ridge.compute_scores(pool.rows) + name_scores)
        logits += model.coefficients[2] * model.log_priors
        return _fit_centroids(
            design,
            labels,
            pool,
            softmax(_PSEUDO_LABEL_SHARPNESS * logits, axis=1).astype(np.float32),
        )

    similarities = np.empty((len(data.y), data.class_count))
    for fold, dual in enumerate(fold_duals):
        reporter.report_progress(fold / len(fold_duals), _STAGE)
        is_held_out = data.fold_ids == fold
        ridge = design.create_model(dual, model.ridge.intercept)
        centroids = fit_centroids(ridge, indicators * ~is_held_out[:, None])
        similarities[is_held_out] = centroids.compute_scores(design.rows)[is_held_out]
    return fit_centroids(model.ridge, indicators), similarities[data.scored_indices]


def _fit_centroids(
    design: _Design, labels: Matrix, pool: _Design, pseudo_labels: Matrix
) -> LinearTextModel:
    """Unit centroids of the dense vectors. The similarities are scaled to unit variance."""
    weights, squared_norms = [], 0.0
    for labelled, unlabelled, kernel_weights in zip(
        design.texts, pool.texts, pool.text_weights, strict=True
    ):
        ngram_weight = kernel_weights.words + kernel_weights.characters
        scales = labelled.get_dense_scales(
            kernel_weights.lsa + ngram_weight / 2, kernel_weights.embedding
        )
        sums = labelled.rows.dense.T @ labels + unlabelled.rows.dense.T @ pseudo_labels
        weights.append(scales * sums)
        squared_norms += np.sum(scales * sums**2, axis=0)
    weights = [each / np.sqrt(squared_norms + 1e-9) for each in weights]
    similarities = sum(
        text.smoothed_dense @ each for text, each in zip(pool.texts, weights, strict=True)
    )
    scale = float(np.sqrt(np.var(similarities, axis=1).mean())) or 1.0
    scorers = (
        text.create_dense_scorer(each / scale)
        for text, each in zip(pool.texts, weights, strict=True)
    )
    no_points = np.zeros((pool.rows.points.shape[1], labels.shape[1]), np.float32)
    return LinearTextModel(tuple(scorers), no_points, np.zeros(labels.shape[1]))


def _fit_coefficients(inputs: Floats, y: Ints) -> Floats:
    """Multinomial logistic regression with one coefficient per (rows, classes) input."""

    def compute_loss(deviations: Floats) -> tuple[float, Floats]:
        coefficients = _PRIOR_COEFFICIENTS + _COEFFICIENT_STDS * deviations
        log_probabilities = log_softmax(np.tensordot(coefficients, inputs, 1), axis=1)
        errors = np.exp(log_probabilities)
        errors[np.arange(len(y)), y] -= 1
        loss = deviations @ deviations / 2 - log_probabilities[np.arange(len(y)), y].sum()
        return loss, _COEFFICIENT_STDS * np.tensordot(inputs, errors) + deviations

    lower_bounds = np.array([1, 0, -0.5])
    bounds = [(each, None) for each in (lower_bounds - _PRIOR_COEFFICIENTS) / _COEFFICIENT_STDS]
    best = minimize(compute_loss, np.zeros(3), jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(_PRIOR_COEFFICIENTS + _COEFFICIENT_STDS * best.x)
