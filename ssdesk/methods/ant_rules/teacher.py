"""The teacher of a decision list on text: kernel ridge regression on the encoded texts.

A few hundred labels say little about any one word. The teacher's soft labels for the
unlabelled rows let words be chosen, and the list be distilled, on thousands of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.dataset import sample_by_class
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.text.features import TextRows
from ssdesk.data.text.ngrams import Matrix, NgramMatrices
from ssdesk.methods.ant_rules.training_set import RowSample

_MAX_LABEL_COUNT = 1200
_MAX_TUNING_ROWS = 400
_DENSE_TERM_COUNT = 2000  # A dense product is faster for the most frequent n-grams.
_REGULARIZATION = 0.4
_NGRAM_WEIGHT, _LSA_WEIGHT, _EMBEDDING_WEIGHT = 0.3, 0.15, 0.25
_TERM_WEIGHT = 0.1
_WEIGHT_FACTORS = (0.1, 0.3, 3.0, 10.0)
_PROBABILITY_FLOOR = 1e-4
_SHARPENING_EXPONENT = 3
_STAGE = "Learning from the text"


class SoftLabels(NamedTuple):
    probabilities: Floats  # (rows of the sample, classes)
    text_fraction: float  # The text columns' share of the kernel.


@dataclass(frozen=True, eq=False)
class _Vectors:
    """The rows of the sample, in the feature space of one linear kernel."""

    dense: Matrix
    ngrams: NgramMatrices | None = None


def predict_soft_labels(
    texts: list[TextRows],
    term_matrix: Bools,
    sample: RowSample,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> SoftLabels:
    """`texts` and `term_matrix`, which describes the other columns, hold the rows of `sample`."""
    training = rng.permutation(sample_by_class(sample.labels, _MAX_LABEL_COUNT, rng))
    targets = np.eye(sample.class_count, dtype=np.float32)[sample.labels[training]]
    priors = targets.mean(axis=0)
    targets -= priors
    spaces, kernels = [], []
    sources: list[TextRows | Bools] = [*texts, term_matrix]
    for index, source in enumerate(sources):
        reporter.report_progress(index / (len(texts) + 1), _STAGE)
        spaces.append(_create_vectors(source))
        kernels.append(_compute_kernel(spaces[-1], training))
    weights = np.append(np.full(len(texts), 1 / len(texts)), _TERM_WEIGHT).astype(np.float32)
    weights = _tune_weights(
        np.array(kernels), weights * np.any(kernels, axis=(1, 2)), targets, reporter
    )
    dual = _invert_kernel(np.tensordot(weights, kernels, 1)) @ targets
    scores = np.tile(priors.astype(float), (len(sample.row_indices), 1))
    for weight, vectors in zip(weights, spaces, strict=True):
        reporter.report_progress(1, _STAGE)
        scores += weight * _apply_kernel(vectors, training, dual)
    text_fraction = 1 - float(weights[-1]) / max(float(weights.sum()), 1e-9)
    return SoftLabels(normalize_scores(scores), text_fraction)


def normalize_scores(scores: Floats) -> Floats:
    """Class probabilities from (rows, classes) regression `scores`, which may be negative."""
    probabilities: Floats = np.maximum(scores, _PROBABILITY_FLOOR)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def sharpen_probabilities(probabilities: Floats) -> Floats:
    """Lower the temperature, which offsets some of the ridge shrinkage towards the class priors."""
    sharpened: Floats = probabilities**_SHARPENING_EXPONENT
    sharpened /= sharpened.sum(axis=1, keepdims=True)
    return sharpened


def _create_vectors(source: TextRows | Bools) -> _Vectors:
    if isinstance(source, TextRows):
        encoded, indices = source.encoded, source.indices
        parts = (
            _LSA_WEIGHT**0.5 * encoded.lsa[indices].astype(np.float32),
            _EMBEDDING_WEIGHT**0.5 * encoded.embeddings[indices].astype(np.float32),
        )
        return _Vectors(np.hstack(parts), source.select_ngrams())
    dense = source.T.astype(np.float32)
    means = dense.mean(axis=0)
    dense -= means
    dense /= max(float(means @ (1 - means)), 1e-3) ** 0.5
    return _Vectors(dense)


def _compute_kernel(vectors: _Vectors, training: Ints) -> Matrix:
    kernel = vectors.dense[training] @ vectors.dense[training].T
    if vectors.ngrams is not None:
        ngrams = vectors.ngrams.take_rows(training)
        for matrix in (ngrams.words, ngrams.tokens @ ngrams.token_ngrams):
            frequent, rare = matrix[:, :_DENSE_TERM_COUNT].toarray(), matrix[:, _DENSE_TERM_COUNT:]
            kernel += _NGRAM_WEIGHT * (frequent @ frequent.T + (rare @ rare.T).toarray())
    return np.asarray(kernel)


def _apply_kernel(vectors: _Vectors, training: Ints, dual: Matrix) -> Matrix:
    """The kernel of all rows and the `training` rows, times `dual`, without forming it."""
    scores = vectors.dense @ (vectors.dense[training].T @ dual)
    if vectors.ngrams is not None:
        primal = vectors.ngrams.take_rows(training).multiply_transposed(dual)
        scores += _NGRAM_WEIGHT * vectors.ngrams.multiply(*primal)
    return np.asarray(scores)


def _invert_kernel(kernel: Matrix) -> Matrix:
    regularized = kernel + _REGULARIZATION * np.eye(len(kernel), dtype=np.float32)
    return np.asarray(linalg.inv(regularized, assume_a="pos"))


def _tune_weights(
    kernels: Matrix, weights: Matrix, targets: Matrix, reporter: ProgressReporter
) -> Matrix:
    """One pass of coordinate descent on the closed-form leave-one-out error."""
    kernels = kernels[:, :_MAX_TUNING_ROWS, :_MAX_TUNING_ROWS].copy()

    def compute_error(candidate: Matrix) -> float:
        reporter.report_progress(1, _STAGE)
        inverse = _invert_kernel(np.tensordot(candidate, kernels, 1))
        return float(np.sum((inverse @ targets[: len(inverse)] / np.diag(inverse)[:, None]) ** 2))

    if np.count_nonzero(weights) > 1:
        for index in np.flatnonzero(weights)[::-1]:
            candidates = np.tile(weights, (len(_WEIGHT_FACTORS) + 1, 1))
            candidates[1:, index] *= _WEIGHT_FACTORS
            weights = min(candidates, key=compute_error)
    return weights
