"""Pairwise squared Euclidean distances by matrix multiplication."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats


def compute_squared_distances(left: Floats, right: Floats) -> Floats:
    """Map (n, w) and (m, w) points to (n, m) squared distances, in the dtype of the points."""
    if len(left) < left.shape[1]:  # Then the product is smaller than a copy of `right`.
        distances = left @ right.T
        distances *= -2
    else:
        distances = left @ (-2 * right.T)
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    distances.clip(0, np.inf, out=distances)  # Several times as fast as np.maximum.
    return np.asarray(distances)


def augment_left_operand(points: NDArray[Any]) -> NDArray[Any]:
    """Return (n, w + 2), whose product with `augment_right_operand` is the squared distances.

    The single product saves three passes over the result, which may round to just below zero.
    """
    squared_norms = np.einsum("ij,ij->i", points, points)
    return np.column_stack([points, squared_norms, np.ones_like(squared_norms)])


def augment_right_operand(points: NDArray[Any]) -> NDArray[Any]:
    """Map (m, w) points to the (w + 2, m) counterpart of `augment_left_operand`."""
    squared_norms = np.einsum("ij,ij->i", points, points)
    return np.vstack([-2 * points.T, np.ones_like(squared_norms), squared_norms])
