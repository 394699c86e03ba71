"""Wrapper feature selection scored by leave-one-out 1-NN accuracy.

The searches are exhaustive, sequential forward selection, and backward elimination.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints

Subset = tuple[int, ...]
SquaredDistances = NDArray[np.float32]

_MAX_PAIR_COUNT = 800_000  # Scored rows times candidate neighbours.
_CACHE_BYTES = 48_000_000
_TIE_FACTOR = np.float32(1 + 1e-5)  # Equal distances differ by rounding after scaling.
_MIN_GAIN_Z = 2.2  # In standard errors, as is _MAX_LOSS_Z.
_MAX_LOSS_Z = 1.0
_MIN_LIKELY_GAIN_Z = 1.5
_MIN_RELEVANCE_RATIO = 0.5  # To the most relevant column.
_MAX_ADDED_COLUMNS = 15
_MERIT_WEIGHT = 2.0


def sort_subset(columns: Iterable[int]) -> Subset:
    return tuple(sorted(columns))


class KnnSubsetScorer:
    """Memoized leave-one-out 1-NN accuracy per subset of columns.

    Equidistant neighbours split the vote, so the score does not depend on the row order.
    """

    def __init__(
        self,
        values: Floats,
        is_category: Bools,
        y: Ints,
        weights: Floats,
        compute_merit: Callable[[Subset], float] | None,
        on_score: Callable[[dict[Subset, float]], None],
    ) -> None:
        """`values` is (n, d), shuffled, with no NaN. For large n only the first rows are scored."""
        self.scores: dict[Subset, float] = {}  # In evaluation order.
        self._values = np.ascontiguousarray(values.T, dtype=np.float32)
        self._is_category = is_category
        scored_count = max(1, _MAX_PAIR_COUNT // len(y))
        self._same_class_bits = np.packbits(y[:scored_count, None] == y, axis=1)
        self._weights = weights[:scored_count] / weights[:scored_count].sum()
        self._compute_merit, self._on_score = compute_merit, on_score
        self._cache: dict[Subset, SquaredDistances] = {}  # The least recently used first.

    def _get_distances(self, subset: Subset) -> SquaredDistances:
        """LRU-cached by prefix, since the searches mostly vary a subset's last column."""
        distances = self._cache.pop(subset, None)
        if distances is None and len(subset) > 1:
            distances = self._get_distances(subset[:-1]) + self._get_distances(subset[-1:])
        elif distances is None:
            distances = self._compute_column_distances(subset[0])
        self._cache[subset] = distances
        if len(self._cache) * distances.nbytes > _CACHE_BYTES:
            del self._cache[next(iter(self._cache))]
        return distances

    def _compute_column_distances(self, column: int) -> SquaredDistances:
        values = self._values[column]
        distances: SquaredDistances = np.square(values[: len(self._weights), None] - values)
        if self._is_category[column]:
            distances = 2 * np.sign(distances)  # As in FeatureEncoder.
        np.fill_diagonal(distances, np.inf)
        return distances

    def _score_rows(self, subset: Subset) -> Floats:
        """Per scored row, the fraction of its nearest neighbours that have its class."""
        distances = self._get_distances(subset[-1:])
        if len(subset) > 1:
            distances = distances + self._get_distances(subset[:-1])
        nearest_bits = np.packbits(
            distances <= distances.min(axis=1, keepdims=True) * _TIE_FACTOR, axis=1
        )
        return _count_row_bits(nearest_bits & self._same_class_bits) / _count_row_bits(nearest_bits)

    def score_subset(self, subset: Subset) -> float:
        key = sort_subset(subset)
        if key not in self.scores:
            self.scores[key] = round(float(self._weights @ self._score_rows(subset)), 9)
            self._on_score(self.scores)
        return self.scores[key]

    def select_best(self, subsets: Iterable[Subset]) -> Subset:
        """The first subset with the highest score. Merit decides among scores within the noise."""
        if (compute_merit := self._compute_merit) is None:
            return max(subsets, key=self.score_subset)
        weight = _MERIT_WEIGHT / np.sqrt(len(self._weights))
        return max(
            subsets, key=lambda subset: self.score_subset(subset) + weight * compute_merit(subset)
        )

    def compute_z_score(self, subset: Subset, other: Subset) -> float:
        """The z score of `subset` over `other`: a sign test on the rows where they differ."""
        gains = self._weights * (self._score_rows(subset) - self._score_rows(other))
        return float(gains.sum() / np.sqrt(gains @ gains + 1e-12))


def _count_row_bits(bits: NDArray[np.uint8]) -> Floats:
    return np.asarray(np.bitwise_count(bits).sum(axis=1, dtype=np.uint16), dtype=np.float64)


def search_exhaustively(scorer: KnnSubsetScorer, columns: Sequence[int], size: int) -> Subset:
    return scorer.select_best(combinations(columns, size))


def search_forward_with_swaps(
    scorer: KnnSubsetScorer, columns: Sequence[int], size: int, max_evaluations: int
) -> Subset:
    """Forward selection, then single swaps until convergence or `max_evaluations` subsets."""
    subset: Subset = ()
    for remaining_count in range(size, 0, -1):
        candidate_count = max(2, (max_evaluations - len(scorer.scores)) // remaining_count)
        subset = scorer.select_best(_list_extensions(subset, columns)[:candidate_count])
    unchanged_count = 0
    while unchanged_count < size and len(scorer.scores) < max_evaluations:
        fixed_columns = subset[1:]
        swaps = _list_extensions(fixed_columns, columns)[: max_evaluations - len(scorer.scores)]
        swapped = scorer.select_best([(*fixed_columns, subset[0]), *swaps])
        unchanged_count = unchanged_count + 1 if swapped[-1] == subset[0] else 0
        subset = swapped
    return subset


def add_features(
    scorer: KnnSubsetScorer,
    subset: Subset,
    columns: Sequence[int],
    significant_columns: Container[int],
) -> Subset:
    """Add columns while the gain is significant, looking three ahead to find interactions.

    Each added column outside `significant_columns` raises the required z score, to correct for
    multiple comparisons.
    """
    candidate, max_size = subset, min(len(columns), len(subset) + _MAX_ADDED_COLUMNS)
    while len(candidate) < min(max_size, len(subset) + 3) and scorer.score_subset(subset) < 1:
        candidate = scorer.select_best(_list_extensions(candidate, columns))
        insignificant_count = sum(
            column not in significant_columns for column in candidate[len(subset) :]
        )
        if scorer.compute_z_score(candidate, subset) > _MIN_GAIN_Z + insignificant_count / 2:
            subset = candidate
    return subset


def add_plausible_features(
    scorer: KnnSubsetScorer,
    subset: Subset,
    columns: Sequence[int],
    relevance: Floats,
    max_size: int,
) -> Subset:
    """Add relevant columns up to `max_size`, on weaker evidence than `add_features` requires.

    Few labels cannot show a significant gain even from a column that half of the classes need. So
    a likely gain suffices, and a second column needs only to cause no likely loss. `columns` are in
    descending order of relevance.
    """
    min_relevance = _MIN_RELEVANCE_RATIO * relevance.max()
    columns = [column for column in columns if relevance[column] >= min_relevance]
    while len(subset) < max_size and (extensions := _list_extensions(subset, columns)):
        if len(subset) == 1 and scorer.compute_z_score(subset, extensions[0]) <= _MAX_LOSS_Z:
            extensions = extensions[:1]
        elif scorer.compute_z_score(scorer.select_best(extensions), subset) < _MIN_LIKELY_GAIN_Z:
            break
        subset = scorer.select_best(extensions)
    return subset


def remove_features(scorer: KnnSubsetScorer, subset: Subset, min_size: int) -> Subset:
    """Backward elimination down to `min_size`, while the loss of accuracy is insignificant."""
    initial_subset = subset
    while len(subset) > min_size:
        candidate = scorer.select_best(combinations(subset, len(subset) - 1))
        if scorer.compute_z_score(initial_subset, candidate) > _MAX_LOSS_Z:
            break
        subset = candidate
    return subset


def _list_extensions(subset: Subset, columns: Sequence[int]) -> list[Subset]:
    return [(*subset, column) for column in columns if column not in subset]
