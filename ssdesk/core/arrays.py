"""Array type aliases, blockwise iteration and reproducible subsampling."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

UNLABELLED = -1
_PADDED_BLOCK_ROWS = 1_024  # With fewer, threads spend their time contending for the GIL.
_BLOCK_CELLS = 1 << 19  # 4 MB of float64: fits the cache and bounds cancellation latency.


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Slice `row_count` rows into blocks of a few megabytes at `column_count` columns."""
    block_size = max(1, _BLOCK_CELLS // max(1, column_count))
    starts = range(0, row_count, block_size)
    return (slice(start, min(start + block_size, row_count)) for start in starts)


def apply_in_blocks(
    function: Callable[[NDArray[np.float32]], NDArray[Any]], points: NDArray[Any]
) -> Floats:
    """Apply `function` to fixed-size, single-precision blocks of `points`, which stay in cache.

    The last is padded: BLAS rounds by shape, and a prediction must not depend on its batch.
    """
    row_count, dimension_count = points.shape
    block_count = max(1, -(-row_count // _PADDED_BLOCK_ROWS))
    padded = np.zeros((block_count * _PADDED_BLOCK_ROWS, dimension_count), np.float32)
    padded[:row_count] = points
    results = [function(block) for block in np.split(padded, block_count)]
    return np.concatenate(results, dtype=float)[:row_count]


def sample_indices(population: Ints | int, max_count: int, rng: np.random.Generator) -> Ints:
    """Sample at most `max_count` indices without replacement, preserving their order.

    An integer `population` stands for `range(population)`.
    """
    indices = np.arange(population) if isinstance(population, int) else population
    if len(indices) <= max_count:
        return indices
    return indices[np.sort(rng.choice(len(indices), max_count, replace=False, shuffle=False))]


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a `random_state` for a nested estimator."""
    return int(rng.integers(2**31))
