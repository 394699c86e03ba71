"""Reduced-set approximation of a kernel expansion, since prediction is linear in its centres."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ssdesk.core.arrays import Floats, Ints

_KEPT_FRACTIONS = (1 / 4, 1 / 2)
_MAX_RMS_ERROR = 0.03  # Of the score that moves between classes, per validation point.


def fit_reduced_set(kernel: NDArray[Any], coefficients: NDArray[Any]) -> tuple[Ints, Floats]:
    """Return the indices and coefficients of the centres to keep; all, if no subset is accurate.

    `kernel` is (points, centres), where the points are the centres, then validation points. The
    centres with the largest coefficients are refitted to the scores by ridge regression, and tested
    on the second half of the validation points.
    """
    centre_count, scores = len(coefficients), kernel @ coefficients
    training_count = (len(kernel) + centre_count) // 2
    order = np.argsort(-(coefficients**2).sum(axis=1), kind="stable")
    for fraction in _KEPT_FRACTIONS:
        kept_indices = order[: math.ceil(fraction * centre_count)]
        reduced_kernel = kernel[:, kept_indices].astype(float)
        training_kernel, validation_kernel = np.split(reduced_kernel, [training_count])
        gram = training_kernel.T @ training_kernel + 1e-4 * np.eye(len(kept_indices))
        cholesky = linalg.cho_factor(gram)
        refitted = linalg.cho_solve(cholesky, training_kernel.T @ scores[:training_count])
        residuals = validation_kernel @ refitted - scores[training_count:]
        if (residuals**2).sum(axis=1).mean() / 2 <= _MAX_RMS_ERROR**2:
            return kept_indices, np.ascontiguousarray(refitted)
    return np.arange(centre_count), coefficients.astype(float)
