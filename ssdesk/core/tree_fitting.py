"""Random forests and extra trees, fitted level by level in numpy.

All nodes of one depth, in a batch of trees, are split by one set of array operations. That avoids
scikit-learn's cost per tree, which dominates on few labels, and its cost per class.

An entry is one row of one tree's sample. Entries stay sorted by node and, within a node, by class;
a run is the entries of one class in one node. A split minimizes the Gini impurity, so it maximizes
the sum over both children of (sum of squared class counts) / size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.grouping import rank_within_groups
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.trees import PackedForest, Points, TreeArrays, pack_trees

# A sort key has 16 bits each for a node and a position, and squared counts are 32-bit integers.
MAX_SAMPLE_SIZE = 1 << 15
# With more classes the best split tends to cut off a few rows, so trees get deep and slow.
MAX_BEST_SPLIT_CLASSES = 50

_MAX_DEPTH = 64  # Otherwise some data would take time quadratic in the rows.
_BATCH_CELLS = 1 << 17  # Entries times candidate features. Larger batches miss the cache.
_FEATURE_SUBSET_COUNT = 512
_SIGN_BIT = np.uint32(1 << 31)
_STAGE = "Growing trees"


class _Level(NamedTuple):
    """The layout of the entries of some nodes."""

    node_sizes: Ints
    node_starts: Ints  # In the entries.
    run_sizes: Ints
    run_starts: Ints  # In the entries.
    run_counts: Ints  # Per node.
    first_runs: Ints  # Per node.

    @classmethod
    def from_runs(cls, run_sizes: Ints, run_counts: Ints) -> _Level:
        run_starts, first_runs = _get_starts(run_sizes), _get_starts(run_counts)
        node_sizes = np.add.reduceat(run_sizes, first_runs)
        return cls(
            node_sizes, run_starts[first_runs], run_sizes, run_starts, run_counts, first_runs
        )

    def sum_squared_counts(self) -> Ints:
        squares: Ints = np.add.reduceat(self.run_sizes**2, self.first_runs)
        return squares


class _Splits(NamedTuple):
    candidate_indices: Ints
    thresholds: Points
    scores: Floats


class _Nodes(NamedTuple):
    """Nodes in level order. The children of a split are adjacent."""

    tree_ids: Ints
    left: Ints  # -1 at a leaf.
    features: Ints
    thresholds: Points
    # The least gain on the path from the root: best-first growth splits in descending order of it.
    priorities: Floats
    run_counts: Ints
    run_classes: Ints
    run_fractions: Floats


@dataclass(frozen=True, eq=False)
class ForestFitter:
    """The hyperparameters are those of scikit-learn's trees."""

    points: Points  # (rows, features), finite.
    y: Ints
    class_count: int
    rng: np.random.Generator
    max_features: int
    use_random_splits: bool = False  # Extra trees.
    min_samples_split: int = 2
    max_leaf_nodes: int | None = None
    # If set, `points` are rounded to so many steps per unit. The trees then share their split
    # tests, which speeds up a PackedForest.
    resolution: int | None = None

    def fit_forest(self, samples: Sequence[Ints], reporter: ProgressReporter) -> PackedForest:
        """Fit one tree to each of `samples`: at most MAX_SAMPLE_SIZE rows, which may repeat."""
        return pack_trees(list(self.fit_batches(samples, reporter)))

    def fit_batches(
        self, samples: Sequence[Ints], reporter: ProgressReporter
    ) -> Iterator[TreeArrays]:
        entry_limit = min(MAX_SAMPLE_SIZE, _BATCH_CELLS // self.max_features)
        batch_size = max(1, entry_limit // max(map(len, samples)))
        batches = np.array_split(np.arange(len(samples)), -(-len(samples) // batch_size))
        for index, batch in enumerate(batches):
            subrange = reporter.create_equal_subrange(index, len(batches))
            nodes = self._grow_trees([samples[tree] for tree in batch.tolist()], subrange)
            yield self._prune_trees(nodes, len(batch))

    @cached_property
    def _values(self) -> Points:
        values = np.rint(self.points * self.resolution) if self.resolution else self.points
        return np.add(values, np.float32(0), order="C")  # The sum turns -0.0 into 0.0.

    @cached_property
    def _row_hashes(self) -> Ints:
        """Equal for equal rows, which no split can separate."""
        bits = self._values.view(np.uint32)
        factors = np.random.default_rng(0).integers(1 << 62, size=bits.shape[1]) * 2 + 1
        hashes: Ints = np.einsum("ij,j->i", bits, factors)
        return hashes

    @cached_property
    def _feature_subsets(self) -> Ints:
        """(max_features, subsets). Drawing a subset per node would cost more than its split."""
        features = np.tile(np.arange(self.points.shape[1]), (_FEATURE_SUBSET_COUNT, 1))
        return self.rng.permuted(features, axis=1)[:, : self.max_features].T.copy()

    def _grow_trees(self, samples: Sequence[Ints], reporter: ProgressReporter) -> _Nodes:
        tree_ids, priorities = np.arange(len(samples)), np.full(len(samples), np.inf)
        rows, node_ids = np.concatenate(samples), np.repeat(tree_ids, list(map(len, samples)))
        rows = rows[np.lexsort((self.y[rows].astype(np.uint16), node_ids.astype(np.uint16)))]
        levels: list[_Nodes] = []
        node_count, entry_count = 0, len(rows)
        while len(rows):
            reporter.report_progress(1 - len(rows) / entry_count, _STAGE)
            y = self.y[rows]
            run_starts = np.flatnonzero(np.diff(node_ids * self.class_count + y, prepend=-1))
            level = _Level.from_runs(
                np.diff(run_starts, append=len(rows)), np.bincount(node_ids[run_starts])
            )
            hashes = self._row_hashes[rows]
            is_split = (
                (level.run_counts > 1)
                & (len(levels) < _MAX_DEPTH)
                & (level.node_sizes >= self.min_samples_split)
                & (
                    np.minimum.reduceat(hashes, level.node_starts)
                    < np.maximum.reduceat(hashes, level.node_starts)
                )
            )
            node_count += len(tree_ids)
            nodes = _Nodes(
                tree_ids,
                left=np.where(is_split, node_count + 2 * np.cumsum(is_split) - 2, -1),
                features=np.zeros(len(tree_ids), np.intp),
                thresholds=np.zeros(len(tree_ids), np.float32),
                priorities=priorities,
                run_counts=level.run_counts,
                run_classes=y[run_starts],
                run_fractions=level.run_sizes / level.node_sizes.repeat(level.run_counts),
            )
            levels.append(nodes)
            if not is_split.any():
                break
            rows = rows[is_split.repeat(level.node_sizes)]
            level = _Level.from_runs(
                level.run_sizes[is_split.repeat(level.run_counts)], level.run_counts[is_split]
            )
            features, splits = self._find_splits(rows, level)
            nodes.features[is_split], nodes.thresholds[is_split] = features, splits.thresholds
            gains = splits.scores - level.sum_squared_counts() / level.node_sizes
            priorities[is_split] = np.minimum(priorities[is_split], gains)
            values = self._get_values(rows, features, level)
            node_ids = 2 * np.arange(len(features)).repeat(level.node_sizes)
            node_ids += values > splits.thresholds.repeat(level.node_sizes)
            order = np.argsort(node_ids.astype(np.uint16), kind="stable")  # A radix sort.
            rows, node_ids = rows[order], node_ids[order]
            tree_ids, priorities = tree_ids[is_split].repeat(2), priorities[is_split].repeat(2)
        return _Nodes(*map(np.concatenate, zip(*levels, strict=True)))

    def _get_values(self, rows: Ints, features: Ints, level: _Level) -> Points:
        """Each entry's value of its node's `features`, which are (..., nodes)."""
        indices = features.repeat(level.node_sizes, axis=-1)
        indices += rows * self.points.shape[1]
        return self._values.take(indices)

    def _find_splits(self, rows: Ints, level: _Level) -> tuple[Ints, _Splits]:
        """The feature and the split of each node. Every node has two distinct rows."""
        node_indices = np.arange(len(level.node_sizes))
        subsets = self.rng.integers(_FEATURE_SUBSET_COUNT, size=len(node_indices))
        candidates = self._feature_subsets[:, subsets]
        values = self._get_values(rows, candidates, level)
        is_varying = (values != values[:, level.node_starts].repeat(level.node_sizes, 1)).any(0)
        is_constant = ~np.logical_or.reduceat(is_varying, level.node_starts)
        if is_constant.any():
            candidates[0, is_constant] = self._draw_varying_features(rows, level, is_constant)
            values[0] = self._get_values(rows, candidates[0], level)
        if self.use_random_splits:
            splits = _find_random_splits(values, level, self.rng)
        else:
            splits = _find_best_splits(values, level)
        return candidates[splits.candidate_indices, node_indices], splits

    def _draw_varying_features(self, rows: Ints, level: _Level, is_selected: Bools) -> Ints:
        """Per selected node, a random one of the features in which two of its rows differ."""
        starts, hashes = level.node_starts, self._row_hashes[rows]
        different = np.flatnonzero(hashes != hashes[starts].repeat(level.node_sizes))
        starts = starts[is_selected]
        first_rows, other_rows = rows[starts], rows[different[different.searchsorted(starts)]]
        is_different = self._values[first_rows] != self._values[other_rows]
        counts = is_different.sum(axis=1)
        return np.nonzero(is_different)[1][_get_starts(counts) + self.rng.integers(counts)]

    def _prune_trees(self, nodes: _Nodes, tree_count: int) -> TreeArrays:
        """Keep the splits that best-first growth would make before `max_leaf_nodes`."""
        left, is_kept = nodes.left, np.ones(len(nodes.left), dtype=bool)
        if self.max_leaf_nodes is not None:
            splits = np.flatnonzero(left >= 0)
            splits = splits[np.lexsort((-nodes.priorities[splits], nodes.tree_ids[splits]))]
            pruned = splits[rank_within_groups(nodes.tree_ids[splits]) >= self.max_leaf_nodes - 1]
            is_kept[left[pruned]] = is_kept[left[pruned] + 1] = False
            left = np.where(left >= 0, np.cumsum(is_kept)[left] - 1, -1)
            left[pruned] = -1
        thresholds, is_leaf = nodes.thresholds[is_kept], is_kept & (left < 0)
        if self.resolution:
            thresholds = (np.floor(thresholds) + np.float32(0.5)) / self.resolution
        is_leaf_run = is_leaf.repeat(nodes.run_counts)
        return TreeArrays(
            tree_count,
            self.class_count,
            nodes.tree_ids[is_kept],
            left[is_kept],
            nodes.features[is_kept],
            thresholds,
            nodes.run_counts[is_leaf],
            nodes.run_classes[is_leaf_run],
            nodes.run_fractions[is_leaf_run],
        )


def _find_random_splits(values: Points, level: _Level, rng: np.random.Generator) -> _Splits:
    """Per node, the best of a uniform threshold for each row of (candidates, entries) `values`."""
    lows = np.minimum.reduceat(values, level.node_starts, axis=1)
    highs = np.maximum.reduceat(values, level.node_starts, axis=1)
    thresholds = _interpolate_below(lows, highs, rng.random(lows.shape, np.float32))
    is_left = values <= thresholds.repeat(level.node_sizes, axis=1)
    left_counts = _sum_segments(is_left, level.run_starts + level.run_sizes)
    left_sizes, left_squares, right_squares = (
        _sum_segments(each, level.first_runs + level.run_counts)
        for each in (
            left_counts,
            left_counts**2,
            (level.run_sizes.astype(np.int32) - left_counts) ** 2,
        )
    )
    scores = left_squares / left_sizes + right_squares / (level.node_sizes - left_sizes).clip(1)
    scores[lows == highs] = -1
    best = scores.argmax(axis=0), np.arange(scores.shape[1])
    return _Splits(best[0], thresholds[best], scores[best])


def _find_best_splits(values: Points, level: _Level) -> _Splits:
    """Per node, the best threshold in any row of (candidates, entries) `values`.

    Moving a run's entry of rank r to the left child adds 2r + 1 to that child's squared counts. So
    after a sort within runs and a sort within nodes, cumulative sums score every threshold.
    """
    positions, node_indices = np.arange(values.shape[1]), np.arange(len(level.node_sizes))
    keys = np.empty(values.shape, "<u8")
    words = keys.view("<u4").reshape(*values.shape, 2)
    words[..., 0] = _encode_order(values)
    words[..., 1] = np.arange(len(level.run_sizes)).repeat(level.run_sizes)
    keys.sort(axis=1)
    words[..., 1] = node_indices.repeat(level.node_sizes)
    keys <<= 16
    keys |= positions.view(np.uint64)
    keys.sort(axis=1)
    entries = (keys & 0xFFFF).view(np.int64)
    keys >>= 16

    # Both sums restart at each node, whose first entry cancels the total of the node before it.
    left_steps = 2 * (positions - level.run_starts.repeat(level.run_sizes)) + 1
    right_steps = left_steps - 2 * level.run_sizes.repeat(level.run_sizes)
    squares = level.sum_squared_counts()
    left_squares: Any = left_steps.astype(np.int32).take(entries)
    left_squares[:, level.node_starts[1:]] -= squares[:-1]
    right_squares: Any = right_steps.astype(np.int32).take(entries)
    right_squares[:, level.node_starts] += squares
    left_sizes = positions + 1 - level.node_starts.repeat(level.node_sizes)
    right_sizes = level.node_sizes.repeat(level.node_sizes) - left_sizes
    scores = left_squares.cumsum(axis=1, out=left_squares) * (1 / left_sizes)
    scores += right_squares.cumsum(axis=1, out=right_squares) * (1 / right_sizes.clip(1))
    scores[:, :-1] *= keys[:, 1:] != keys[:, :-1]
    scores[:, level.node_starts + level.node_sizes - 1] = 0

    # A tie goes to the first candidate, so that it favours no side of the node.
    node_scores = np.maximum.reduceat(scores, level.node_starts, axis=1)
    candidates = node_scores.argmax(axis=0)
    best_scores = node_scores[candidates, node_indices]
    candidate_scores = scores[candidates.repeat(level.node_sizes), positions]
    best_positions = np.flatnonzero(candidate_scores == best_scores.repeat(level.node_sizes))
    best_positions = best_positions[best_positions.searchsorted(level.node_starts)]
    lows, highs = (_decode_order(words[candidates, best_positions + each, 0]) for each in (0, 1))
    return _Splits(candidates, _interpolate_below(lows, highs, np.float32(0.5)), best_scores)


def _sum_segments(values: NDArray[Any], stops: Ints) -> NDArray[np.int32]:
    """Along axis 1. `np.add.reduceat` is slower on short segments."""
    sums: NDArray[np.int32] = values.cumsum(axis=1, dtype=np.int32).take(stops - 1, axis=1)
    sums[:, 1:] -= sums[:, :-1].copy()
    return sums


def _interpolate_below(lows: Points, highs: Points, fractions: Any) -> Points:
    """At least `lows`, and below `highs` unless equal to `lows`, in spite of rounding."""
    values = lows * (1 - fractions) + highs * fractions
    return np.where((lows < values) & (values < highs), values, lows)


def _encode_order(values: Points) -> NDArray[np.uint32]:
    """Unsigned integers in the order of `values`."""
    masks = (values.view(np.int32) >> 31).view(np.uint32)
    masks |= _SIGN_BIT
    masks ^= values.view(np.uint32)
    return masks


def _decode_order(codes: NDArray[np.uint32]) -> Points:
    bits: NDArray[np.uint32] = np.where(codes & _SIGN_BIT, codes ^ _SIGN_BIT, ~codes)
    return bits.view(np.float32)


def _get_starts(sizes: Ints) -> Ints:
    starts: Ints = sizes.cumsum() - sizes
    return starts
