"""Constraints on stored values. Each raises a FormatError that names the value."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssdesk.core.serialization import FormatError

# Plots square their coordinates, and format them as integers.
_MAX_MAGNITUDE = 1e150


def require_condition(condition: object, message: str) -> None:
    if not condition:
        raise FormatError(message)


def require_shape(name: str, values: ArrayLike, *expected: int | None) -> None:
    """An `expected` length of None permits any length on that axis."""
    shape = np.shape(values)
    if len(shape) != len(expected) or any(
        length not in (None, actual) for length, actual in zip(expected, shape, strict=True)
    ):
        raise FormatError(f"The shape of {name} is {shape}; expected {expected}.")


def require_range(name: str, values: ArrayLike, low: float, high: float) -> None:
    """The bounds are inclusive, and NaN is outside any range."""
    array = np.asarray(values)
    for value in (array.min(), array.max()) if array.size else ():
        if not low <= value <= high:
            raise FormatError(f"The value {value} in {name} is outside the range {low} to {high}.")


def require_indices(name: str, values: ArrayLike, count: int, *shape: int | None) -> None:
    """`values` has this `shape`, and indexes a sequence of `count` items."""
    require_shape(name, values, *shape)
    require_range(name, values, 0, count - 1)


def require_finite(name: str, values: ArrayLike, *shape: int | None) -> None:
    require_shape(name, values, *shape)
    array: NDArray[Any] = np.asarray(values, dtype=np.float64)
    require_range(name, array, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def require_plottable(name: str, values: ArrayLike, *shape: int | None) -> None:
    """Like `require_finite`, but NaN is permitted: it stands for a missing value."""
    array = np.asarray(values, dtype=np.float64)
    require_finite(name, np.where(np.isnan(array), 0, array), *shape)


def require_unique(name: str, values: Collection[Hashable]) -> None:
    require_condition(len(set(values)) == len(values), f"There are duplicates in {name}.")


def require_dtype(name: str, values: NDArray[Any], expected: type[np.generic]) -> None:
    require_condition(
        values.dtype == expected,
        f"The dtype of {name} is {values.dtype}; expected {np.dtype(expected)}.",
    )
