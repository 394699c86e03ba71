"""Randomized SVD of a sparse matrix (Halko, Martinsson and Tropp 2011, Algorithms 4.3 and 5.1).

The result equals that of scikit-learn's `randomized_svd(n_iter=2, random_state=0)`, whose import
takes longer than the decomposition.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_OVERSAMPLE_COUNT = 10
_POWER_ITERATION_COUNT = 2


def compute_right_singular_vectors(matrix: csr_array, count: int) -> NDArray[Any]:
    """The leading `count` vectors, as the columns of an array in the dtype of `matrix`."""
    from scipy.linalg import qr, svd

    is_wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if is_wide else matrix
    shape = tall.shape[1], count + _OVERSAMPLE_COUNT
    sketch = np.random.RandomState(0).normal(size=shape).astype(matrix.dtype)
    for _ in range(_POWER_ITERATION_COUNT):
        sketch = tall.T @ (tall @ sketch)
    basis = qr(tall @ sketch, mode="economic", check_finite=False)[0]
    rotation, _, right = svd(basis.T @ tall, full_matrices=False)
    left, right = (right.T, basis @ rotation) if is_wide else (basis @ rotation, right.T)
    # The largest entry of each left vector is made positive, which fixes the signs.
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(left.shape[1])])
    vectors: NDArray[Any] = (right * signs)[:, :count]
    return vectors
