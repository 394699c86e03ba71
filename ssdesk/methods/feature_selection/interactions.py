"""Detection of columns that determine the class only jointly, by adaptive group testing.

No part of a parity is fitter than noise, so local moves cannot reach it. A wide random subset
contains all of its columns far more often than a small one equals it, and then the few rows that
collide (are equal on every column of the subset) share their class.
"""

from collections.abc import Sequence
from math import ceil, comb, log, log2, sqrt

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints

type Hashes = NDArray[np.uint64]

_INDEX_BITS = 11  # The low bits of a sort key hold the row index.
_MIN_ROWS, _MAX_ROWS = 80, 1_000  # With fewer distinct rows, the test has little power.
_MIN_COLLISION_COUNT = 45  # Expected pairs of rows, for the widest subsets.
_ENTROPY_RANGE = 3  # In bits. Narrower subsets have more collisions, and detect weaker effects.
_MAX_SUBSET_COUNT = 160  # Per call.
_MAX_TARGET_DIMENSIONS = 8
_PRIOR_ROW_COUNT = 2
_MIN_SCREENING_Z = 3.0
_Z_MARGIN = 1.5
_MAX_INTERACTION_SIZE = 5
_COVERAGE = 8
_MAX_TESTED_SIZE = 40


class InteractionFinder:
    """Tests wide random subsets for residual agreement, and prunes the best one."""

    def __init__(
        self, codes: Sequence[Ints], y: Ints, table_column_count: int, rng: np.random.Generator
    ) -> None:
        """`table_column_count` includes screened-out columns, for the Bonferroni correction."""
        self._rng, self._table_column_count = rng, table_column_count
        # Shuffled, since only adjacent rows are compared and a table may be sorted by class.
        row_indices = rng.permutation(len(y))[:_MAX_ROWS]
        hashes = np.empty((len(codes), len(row_indices)), dtype=np.uint64)
        self._entropies = np.empty(len(codes))  # Collision entropy, in bits.
        for column, column_codes in enumerate(codes):
            levels = column_codes[row_indices]
            frequencies = np.bincount(levels) / len(levels)
            self._entropies[column] = -log2(frequencies @ frequencies)
            level_hashes = rng.integers(1 << 53, size=len(frequencies), dtype=np.uint64)
            hashes[column] = level_hashes[levels] << _INDEX_BITS
        # Duplicate rows collide on every subset, which is no evidence for any.
        unique_indices = np.sort(np.unique(hashes.sum(axis=0), return_index=True)[1])
        self._hashes: Hashes = np.ascontiguousarray(hashes[:, unique_indices])
        class_count = int(y.max()) + 1
        class_vectors = (
            np.eye(class_count)
            if class_count <= _MAX_TARGET_DIMENSIONS
            else rng.normal(size=(class_count, _MAX_TARGET_DIMENSIONS))
        )
        self._targets = class_vectors[y[row_indices[unique_indices]]]
        self._targets -= self._targets.mean(axis=0)
        pair_count = comb(len(unique_indices), 2)
        self._max_entropy = log2(max(4, pair_count / _MIN_COLLISION_COUNT))
        self._columns = np.flatnonzero(self._entropies <= self._max_entropy)
        self._partition_size = 1 / self.get_max_density(self._columns)  # In subsets.
        self._tested_count = 0
        self._best_subset = np.zeros(len(codes), dtype=bool)
        self._residuals, self._min_z_score = self._targets, _MIN_SCREENING_Z

    def get_max_density(self, columns: Ints) -> float:
        """The fraction of `columns` that a random subset can hold before few rows collide."""
        return self._max_entropy / max(self._max_entropy, float(self._entropies[columns].sum()))

    def find_interaction(self, best_subset: Bools) -> Ints | None:
        """Columns that significantly explain what `best_subset` does not, or None."""
        # A given set of k columns is in one subset of about _partition_size ** k.
        max_tested_count = _COVERAGE * self._partition_size**_MAX_INTERACTION_SIZE
        is_testable = len(self._columns) > 1 and len(self._targets) >= _MIN_ROWS
        if not is_testable or self._tested_count >= max_tested_count:
            return None
        if not np.array_equal(best_subset, self._best_subset):
            self._best_subset, self._min_z_score = best_subset, _MIN_SCREENING_Z
            self._residuals = self._compute_residuals(best_subset)
        residuals = self._residuals
        subsets = self._sample_wide_subsets()
        self._tested_count += len(subsets)
        keys = np.array([self._hashes[subset].sum(axis=0) for subset in subsets])
        z_scores = _compute_agreement_z_scores(keys, residuals)
        if z_scores.max() <= self._min_z_score:
            return None
        # A residual that the fittest subset cannot absorb would otherwise be pruned in every call.
        self._min_z_score = z_scores.max()
        columns, z_score = self._prune_subset(subsets[z_scores.argmax()], residuals)
        null_maximum = sqrt(2 * log(comb(self._table_column_count, len(columns))))
        return columns if z_score > null_maximum + _Z_MARGIN else None

    def _compute_residuals(self, subset: Bools) -> Floats:
        """The targets minus the shrunk mean of each row's equivalence class on `subset`."""
        group_ids = np.unique(self._hashes[subset].sum(axis=0), return_inverse=True)[1]
        sums = np.column_stack([np.bincount(group_ids, target) for target in self._targets.T])
        means = sums / (np.bincount(group_ids)[:, None] + _PRIOR_ROW_COUNT)
        return np.asarray(self._targets - means[group_ids])

    def _sample_wide_subsets(self) -> list[Ints]:
        """Random partitions of the columns into subsets of about equal collision entropy."""
        subset_count = min(_MAX_SUBSET_COUNT, ceil(self._partition_size**3))
        subsets: list[Ints] = []
        while len(subsets) < subset_count:
            columns = self._rng.permutation(self._columns)
            entropy = max(2.0, self._max_entropy - self._rng.uniform(0, _ENTROPY_RANGE))
            # The lower bound keeps nearly constant columns from making a subset too long to prune.
            costs = np.maximum(self._entropies[columns], entropy / _MAX_TESTED_SIZE)
            subset_ids = (np.cumsum(costs) - costs / 2) // entropy
            subsets += np.split(columns, np.flatnonzero(np.diff(subset_ids)) + 1)
        return subsets

    def _prune_subset(self, columns: Ints, residuals: Floats) -> tuple[Ints, float]:
        """Backward elimination: the smallest subset whose z score is near the best on the path."""
        key = np.asarray(self._hashes[columns].sum(axis=0), dtype=np.uint64)
        path = [(columns, float(_compute_agreement_z_scores(key[None], residuals)[0]))]
        while len(columns) > 1:
            keys = key - self._hashes[columns]
            z_scores = _compute_agreement_z_scores(keys, residuals)
            index = z_scores.argmax()
            columns, key = np.delete(columns, index), keys[index]
            path.append((columns, float(z_scores[index])))
        path = path[-_MAX_INTERACTION_SIZE:]
        min_z_score = max(z_score for _, z_score in path) - _Z_MARGIN
        return next(step for step in reversed(path) if step[1] >= min_z_score)


def _compute_agreement_z_scores(keys: Hashes, residuals: Floats) -> Floats:
    """Per subset (row of `keys`), the self-normalized sum of colliding rows' residual products.

    Only rows that are adjacent after sorting are paired, so the cost is that of the sort.
    """
    keys = keys | np.arange(keys.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    subset_ids, positions = np.nonzero((keys[:, 1:] ^ keys[:, :-1]) < 1 << _INDEX_BITS)
    left, right = (
        residuals.take(keys[subset_ids, positions + offset] & (1 << _INDEX_BITS) - 1, axis=0)
        for offset in (0, 1)
    )
    products = np.einsum("ij,ij->i", left, right)
    sums = np.bincount(subset_ids, products, len(keys))
    return np.asarray(sums / np.sqrt(np.bincount(subset_ids, products**2, len(keys)) + 1e-12))
