"""A one-vs-rest RBF support vector machine (SVM), fitted by scikit-learn and stored as arrays.

One-vs-rest scores are one matrix product, whereas one-vs-one would need 124,750 scores per row for
500 classes.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.svm import SVC

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.dataset import sample_by_class
from ssdesk.core.distances import (
    augment_left_operand,
    augment_right_operand,
    compute_squared_distances,
)
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored

_MAX_TRAINING_ROWS = 2_500  # Bounds the fit time, and the support vectors per prediction.
_MAX_TRAINING_CELLS = 5_000_000
_TOTAL_NEGATIVE_ROWS = 25_000  # Divided among the binary SVMs, to bound the cost of many classes.
_BLOCK_CELLS = 1 << 18  # Of the kernel: small enough to stay in cache.
_ODDS_ON_MARGIN = 12.0
_STAGE = "Training the SVM"


@serializable("svm", eq=False)
class RbfSvm:
    """A class's score is intercept + sum(coefficient * exp(-|x * inverse_length_scale - v|^2))."""

    inverse_length_scale: float = stored("inverse_length_scale")  # sqrt(gamma)
    support_vectors: Floats = stored("support_vectors")  # (s, w), already scaled
    coefficients: Floats = stored("coefficients")  # (s, classes)
    intercepts: Floats = stored("intercepts")  # (classes,)

    def compute_scores(self, points: Floats) -> Floats:
        """Map (n, w) points to (n, classes) decision values: 1 and -1 on the two margins."""
        left_operand = augment_left_operand(self._scale_points(points))
        scores = np.empty((len(points), len(self.intercepts)))
        cache_row_count = _BLOCK_CELLS // max(1, len(self.support_vectors))
        block_size = max(64, cache_row_count, min(256, points.shape[1]))
        for start in range(0, len(points), block_size):
            kernel = left_operand[start : start + block_size] @ self._right_operand
            # Single precision makes exp much faster. The products stay double, since BLAS rounds
            # by position, and a prediction must not depend on its batch.
            exponents = kernel.astype(np.float32)
            np.clip(exponents, -60, 0, out=exponents)  # Avoids slow subnormal results.
            kernel[:] = np.exp(exponents, out=exponents)
            scores[start : start + block_size] = kernel @ self._coefficient_matrix
        return scores + self.intercepts

    def _scale_points(self, points: Floats) -> Floats:
        return np.clip(points * self.inverse_length_scale, -1e9, 1e9)

    @cached_property
    def _right_operand(self) -> Floats:
        return -augment_right_operand(self.support_vectors)

    @cached_property
    def _coefficient_matrix(self) -> Floats | csr_array:
        """Sparse with many classes, where nearly all coefficients are 0."""
        is_sparse = np.count_nonzero(self.coefficients) < self.coefficients.size / 20
        return csr_array(self.coefficients) if is_sparse else self.coefficients

    def predict_proba(self, points: Floats) -> Floats:
        """A softmax of the scores, with the same odds on the margin for any number of classes."""
        inverse_temperature = np.log(_ODDS_ON_MARGIN * (len(self.intercepts) - 1)) / 2
        return np.asarray(softmax(inverse_temperature * self.compute_scores(points), axis=1))


def get_max_training_rows(dimension_count: int) -> int:
    return min(_MAX_TRAINING_ROWS, max(500, _MAX_TRAINING_CELLS // dimension_count))


def fit_svm(
    points: Floats,
    y: Ints,
    class_count: int,
    rng: np.random.Generator,
    *,
    weights: Floats | None = None,
    penalty: float = 1.0,
    reporter: ProgressReporter = NULL_REPORTER,
) -> RbfSvm:
    """Fit on (n, w) centred `points`, subsampled to `get_max_training_rows`, with class codes `y`.

    `penalty` is the inverse regularization strength C, which each row's positive weight multiplies.
    The kernel's gamma is 1 / the total variance. A class with no row is never predicted.
    """
    reporter.report_progress(0, _STAGE)
    row_indices = sample_by_class(y, get_max_training_rows(points.shape[1]), rng)
    points, y = points[row_indices], y[row_indices]
    weights = np.ones(len(y)) if weights is None else weights[row_indices]
    inverse_length_scale = float(np.sqrt(1 / (points.var(axis=0).sum() or 1.0)))
    points = points * inverse_length_scale
    kernel = compute_squared_distances(points, points)
    np.exp(np.negative(kernel, out=kernel), out=kernel)

    coefficients, intercepts = np.zeros((len(y), class_count)), np.zeros(class_count)
    for class_code in range(1 if class_count == 2 else class_count):
        reporter.report_progress(class_code / class_count, _STAGE)
        is_positive = y == class_code
        if is_positive.all() or not is_positive.any():
            intercepts[class_code] = 3.0 if is_positive.all() else -3.0
            continue
        negative_count = max(200, _TOTAL_NEGATIVE_ROWS // class_count)
        row_indices = _select_hard_negatives(kernel, is_positive, negative_count)
        uses_all_rows = len(row_indices) == len(y)
        class_kernel = kernel if uses_all_rows else kernel[np.ix_(row_indices, row_indices)]
        binary_svm = SVC(C=penalty, kernel="precomputed", random_state=0)
        binary_svm.fit(class_kernel, is_positive[row_indices], sample_weight=weights[row_indices])
        coefficients[row_indices[binary_svm.support_], class_code] = binary_svm.dual_coef_[0]
        intercepts[class_code] = binary_svm.intercept_[0]
    if class_count == 2:
        coefficients[:, 1], intercepts[1] = -coefficients[:, 0], -intercepts[0]
    is_support = coefficients.any(axis=1)
    return RbfSvm(inverse_length_scale, points[is_support], coefficients[is_support], intercepts)


def _select_hard_negatives(kernel: Floats, is_positive: Bools, negative_count: int) -> Ints:
    """Return all positives and the `negative_count` nearest negatives, which define the margin."""
    if np.count_nonzero(~is_positive) <= negative_count:
        return np.arange(len(is_positive))
    similarity = np.where(is_positive, np.inf, kernel[is_positive].max(axis=0))
    row_count = negative_count + np.count_nonzero(is_positive)
    return np.sort(np.argsort(-similarity, kind="stable")[:row_count])
