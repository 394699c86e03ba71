"""Memoized fitness evaluation and random initialization for feature subset searches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints

Objective = Callable[[list[int]], float]

MAX_SUBSET_SIZE = 24  # The best subset of each size is tracked and reported up to this size.
_HEARTBEAT_CELLS = 10_000_000
_CALL_OVERHEAD_CELLS = 5_000  # The fixed cost of a numpy call, in cells.


class Generation(NamedTuple):
    population: Bools  # (n, d) one subset mask per row
    scores: Floats  # (n,)


class FitnessCache:
    """Memoizes the objective and tracks the best subset of each size. The empty one scores 0."""

    def __init__(self, objective: Objective, column_count: int, row_count: int) -> None:
        self.column_count = column_count
        # The columns that random draws and local moves may add to a subset.
        self.candidates: Ints = np.arange(column_count)
        # Called every _HEARTBEAT_CELLS of work, so that a long search step can be cancelled.
        self.heartbeat: Callable[[], None] | None = None
        self._cell_count, self._cells_per_column = 0, row_count + _CALL_OVERHEAD_CELLS
        self.best_by_size: dict[int, tuple[float, Bools]] = {}
        self.evaluation_count = 0  # Distinct subsets.
        self._objective = objective
        self._scores: dict[bytes, float] = {}

    def __call__(self, subset: Bools) -> float:
        return float(self.score_subsets(subset[None])[0])

    def score_subsets(self, subsets: Bools) -> Floats:
        packed = np.packbits(subsets, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel().tolist()
        for row, key in enumerate(keys):
            if key not in self._scores:
                self._scores[key] = self._evaluate_subset(subsets[row])
        return np.array([self._scores[key] for key in keys], dtype=np.float64)

    def _evaluate_subset(self, subset: Bools) -> float:
        columns = subset.nonzero()[0].tolist()
        if not columns:
            return 0.0
        self._cell_count += len(columns) * self._cells_per_column
        if self._cell_count > _HEARTBEAT_CELLS and self.heartbeat is not None:
            self._cell_count = 0
            self.heartbeat()
        self.evaluation_count += 1
        score, best = self._objective(columns), self.best_by_size.get(len(columns))
        if best is None or score > best[0]:
            self.best_by_size[len(columns)] = score, subset.copy()
        return score

    @property
    def best(self) -> tuple[float, Bools]:
        """The highest score and its subset: the smallest, if several tie."""
        by_size = self.best_by_size
        return by_size[max(by_size, key=lambda size: (by_size[size][0], -size))]


def sample_subsets(
    subset_count: int, column_count: int, density: Floats | float, rng: np.random.Generator
) -> Bools:
    """(subset_count, column_count) random masks, each with at least one column."""
    subsets = rng.random((subset_count, column_count)) < density
    empty_indices = np.flatnonzero(~subsets.any(axis=1))
    subsets[empty_indices, rng.integers(column_count, size=len(empty_indices))] = True
    return subsets
