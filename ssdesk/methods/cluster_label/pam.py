"""k-medoids clustering by partitioning around medoids (PAM).

Kaufman and Rousseeuw's BUILD and SWAP, with the caching of Schubert and Rousseeuw (2021), which
evaluates a candidate against all k medoids at once. Each search is a generator that yields after
every unit of work, so that its caller can report progress and cancel.

`refine_medoids` improves a sample's medoids on more rows, in linear time and memory.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.grouping import build_membership_matrix, rank_within_groups

Distances = NDArray[np.float32]

_MIN_RELATIVE_GAIN = 1e-6  # Of the cost. A smaller gain is rounding error, and swaps could cycle.
_MAX_PASS_COUNT = 20
_CANDIDATE_BATCH_SIZE = 64

_REFINEMENT_ROUND_COUNT = 6
_WEISZFELD_STEP_COUNT = 12
_OVER_RELAXATION = 1.8  # Speeds up convergence; from 2 on, the iteration does not converge.
_CENTRAL_CANDIDATE_COUNT = 500  # Per round, over all clusters.
_RANDOM_CANDIDATE_COUNT = 300


def compute_distances(left: Floats, right: Floats) -> Distances:
    """(n, w) and (m, w) points give (n, m) Euclidean distances."""
    distances = np.empty((len(left), len(right)), dtype=np.float32)
    for block in iter_row_blocks(len(left), len(right)):
        distances[block] = compute_squared_distances(left[block], right)
    return np.sqrt(distances, out=distances)


class Partition:
    """Medoids among n rows, with each row's nearest and second nearest medoid cached."""

    def __init__(self, medoids: Ints, medoid_distances: Distances) -> None:
        """`medoids` is (k,) row indices, and `medoid_distances` is (n, k)."""
        self.medoids, self._medoid_distances = medoids.copy(), np.array(medoid_distances, order="C")
        row_count = len(medoid_distances)
        self.nearest, self._second_nearest = np.empty((2, row_count), dtype=np.intp)
        self.nearest_distances, self.second_distances = np.empty((2, row_count), dtype=np.float32)
        self._update_nearest(np.arange(row_count))

    def _update_nearest(self, row_indices: Ints) -> None:
        distances, indices = self._medoid_distances[row_indices], np.arange(len(row_indices))
        self.nearest[row_indices] = nearest = distances.argmin(axis=1)
        self.nearest_distances[row_indices] = distances[indices, nearest]
        distances[indices, nearest] = np.inf
        self._second_nearest[row_indices] = second_nearest = distances.argmin(axis=1)
        self.second_distances[row_indices] = distances[indices, second_nearest]
        self.cost = float(self.nearest_distances.sum(dtype=np.float64))
        self._membership = build_membership_matrix(self.nearest, len(self.medoids), np.float32)

    def compute_swap_gains(self, candidate_distances: Distances) -> Distances:
        """From (n, c) distances, the (k, c) cost reduction if a candidate replaces a medoid."""
        deltas = candidate_distances - self.nearest_distances[:, None]
        # Rows that are nearer to the candidate move to it, whichever medoid is removed.
        shared_delta = np.ones(len(deltas), dtype=np.float32) @ np.minimum(deltas, 0)
        # The removed medoid's other rows move to the candidate or to their second nearest.
        np.maximum(deltas, 0, out=deltas)
        np.minimum(deltas, (self.second_distances - self.nearest_distances)[:, None], out=deltas)
        return np.asarray(-shared_delta - self._membership @ deltas)

    def try_swap(self, medoid_index: int, row: int, row_distances: Distances) -> bool:
        """Replace the medoid at `medoid_index` with `row`, if that lowers the cost."""
        is_orphaned = self.nearest == medoid_index
        remaining_distances = np.where(is_orphaned, self.second_distances, self.nearest_distances)
        new_cost = np.minimum(remaining_distances, row_distances).sum(dtype=np.float64)
        if new_cost >= self.cost * (1 - _MIN_RELATIVE_GAIN):
            return False
        self.medoids[medoid_index], self._medoid_distances[:, medoid_index] = row, row_distances
        is_stale = is_orphaned | (self._second_nearest == medoid_index)
        self._update_nearest(np.flatnonzero(is_stale | (row_distances < self.second_distances)))
        return True


def build_medoids(distances: Distances, cluster_count: int) -> Iterator[tuple[Ints, float]]:
    """BUILD: greedily add the medoid that lowers the cost most. Yield the medoids and the cost.

    `distances` is (n, n). Stops early once every row coincides with a medoid.
    """
    medoids = [int(distances.sum(axis=0, dtype=np.float64).argmin())]
    nearest_distances = distances[medoids[0]].copy()
    tolerance = _MIN_RELATIVE_GAIN * nearest_distances.sum(dtype=np.float64)
    gains = _compute_addition_gains(distances, np.arange(len(nearest_distances)), nearest_distances)
    while True:
        yield np.array(medoids), float(nearest_distances.sum(dtype=np.float64))
        best = int(gains.argmax())
        moved = np.flatnonzero(distances[best] < nearest_distances)
        gain = (nearest_distances - distances[best])[moved].sum()
        if len(medoids) == cluster_count or gain <= tolerance:
            return
        medoids.append(best)
        # Only the reassigned rows change their contribution to the gains.
        gains -= _compute_addition_gains(distances, moved, nearest_distances)
        nearest_distances[moved] = distances[best, moved]
        gains += _compute_addition_gains(distances, moved, nearest_distances)


def _compute_addition_gains(
    distances: Distances, row_indices: Ints, nearest_distances: Distances
) -> Floats:
    """Per candidate, the cost reduction over `row_indices` if it were added as a medoid."""
    total = np.zeros(len(distances))
    for block in iter_row_blocks(len(row_indices), len(distances)):
        reductions = nearest_distances[row_indices[block], None] - distances[row_indices[block]]
        total += np.maximum(reductions, 0, out=reductions).sum(axis=0, dtype=np.float64)
    return total


def iter_best_swaps(partition: Partition, distances: Distances) -> Iterator[float]:
    """FastPAM1: apply the best swap of each pass until convergence. Yield the progress fraction."""
    row_count = len(distances)
    for swap_count in range(_MAX_PASS_COUNT * len(partition.medoids)):
        gains = np.hstack(
            [
                partition.compute_swap_gains(distances[:, block])
                for block in iter_row_blocks(row_count, row_count)
            ]
        )
        medoid_index, row = divmod(int(gains.argmax()), row_count)
        if not partition.try_swap(medoid_index, row, distances[row]):
            return
        yield swap_count / (swap_count + len(partition.medoids))


def iter_eager_swaps(partition: Partition, distances: Distances) -> Iterator[float]:
    """FasterPAM: apply each improving swap immediately. Yield the progress fraction."""
    row_indices = np.arange(len(distances))
    for pass_index in range(_MAX_PASS_COUNT):
        previous_cost = partition.cost
        for fraction in iter_candidate_swaps(
            partition, row_indices, partial(np.take, distances, axis=1)
        ):
            yield 1 - (1 - fraction / 2) / 2**pass_index
        if partition.cost == previous_cost:
            return


def iter_candidate_swaps(
    partition: Partition, row_indices: Ints, compute_distances_to: Callable[[Ints], Distances]
) -> Iterator[float]:
    """Try each of `row_indices` as a medoid. Yield the progress fraction per swap and batch."""
    for start in range(0, len(row_indices), _CANDIDATE_BATCH_SIZE):
        batch = row_indices[start : start + _CANDIDATE_BATCH_SIZE]
        batch_distances = compute_distances_to(batch)
        gains = partition.compute_swap_gains(batch_distances)
        best_gains = gains.max(axis=0)
        # Earlier swaps make these gains stale, but `try_swap` recomputes each one.
        for candidate in np.argsort(-best_gains, kind="stable")[: np.count_nonzero(best_gains > 0)]:
            medoid_index = int(gains[:, candidate].argmax())
            if partition.try_swap(medoid_index, batch[candidate], batch_distances[:, candidate]):
                yield start / len(row_indices)
        yield start / len(row_indices)


def find_nearest_medoid(points: Floats, medoids: Floats) -> Ints:
    """Each point's index in the (k, w) `medoids`. Ties go to the lowest index."""
    nearest = np.empty(len(points), dtype=np.intp)
    squared_norms = np.einsum("ij,ij->i", medoids, medoids)
    # Categories cause many ties, which rounding would break differently in each batch.
    offsets = squared_norms / 2 + 1e-13 * squared_norms.max() * np.arange(len(medoids))
    for block in iter_row_blocks(len(points), len(medoids)):
        scores = points[block] @ medoids.T
        scores -= offsets
        nearest[block] = scores.argmax(axis=1)
    return nearest


def refine_medoids(
    points: Floats, medoids: Ints, rng: np.random.Generator
) -> Iterator[tuple[float, Partition]]:
    """Improve `medoids`, indices into `points`. Yield the progress fraction and best partition.

    Single swaps reach a local minimum where all medoids should shift together, or where the sample
    gave a region one medoid too many. So each round runs k-medians steps on unconstrained centres,
    snaps them to the nearest rows and swaps from there. The best round is kept.
    """

    def compute_distances_to(row_indices: Ints) -> Distances:
        return compute_distances(points, points[row_indices])

    best = Partition(medoids, compute_distances_to(medoids))
    for round_index in range(_REFINEMENT_ROUND_COUNT):
        fraction = round_index / (_REFINEMENT_ROUND_COUNT + 1)
        centres = points[_relocate_one_medoid(best, rng) if round_index else medoids]
        for _ in range(_WEISZFELD_STEP_COUNT):
            centres = _apply_weiszfeld_step(points, centres)
            yield fraction, best
        snapped = find_nearest_medoid(centres, points)
        trial = Partition(snapped, compute_distances_to(snapped))
        random_candidates = rng.choice(len(points), _RANDOM_CANDIDATE_COUNT)
        candidates = np.append(
            _find_central_rows(trial, _CENTRAL_CANDIDATE_COUNT), random_candidates
        )
        for _ in iter_candidate_swaps(trial, rng.permutation(candidates), compute_distances_to):
            yield fraction, best
        # Two centres may have snapped to one row, or to duplicates of it.
        if trial.cost < best.cost and len(np.unique(trial.nearest)) == len(medoids):
            best = trial
    yield _REFINEMENT_ROUND_COUNT / (_REFINEMENT_ROUND_COUNT + 1), best
    candidates = rng.permutation(_find_central_rows(best, 3 * _CENTRAL_CANDIDATE_COUNT))
    for fraction in iter_candidate_swaps(best, candidates, compute_distances_to):
        yield (_REFINEMENT_ROUND_COUNT + fraction) / (_REFINEMENT_ROUND_COUNT + 1), best


def _relocate_one_medoid(partition: Partition, rng: np.random.Generator) -> Ints:
    """The medoids, with one of low removal loss moved into a high-cost cluster."""
    medoids, nearest = partition.medoids.copy(), partition.nearest
    removal_losses = np.bincount(
        nearest, partition.second_distances - partition.nearest_distances, len(medoids)
    )
    costs = np.bincount(nearest, partition.nearest_distances, len(medoids))
    shortlist_size = max(1, len(medoids) // 4)
    row_indices = np.flatnonzero(np.isin(nearest, np.argsort(-costs)[:shortlist_size]))
    medoids[rng.choice(np.argsort(removal_losses)[:shortlist_size])] = rng.choice(row_indices)
    return medoids


def _apply_weiszfeld_step(points: Floats, centres: Floats) -> Floats:
    """One Weiszfeld iteration towards the geometric median of each centre's rows."""
    cluster_indices = find_nearest_medoid(points, centres)
    offsets = points - centres[cluster_indices]
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    # Smoothed, or a row that coincides with its centre would have infinite weight.
    weights = 1 / (distances + (0.1 * distances.mean() or 1.0))
    membership = build_membership_matrix(cluster_indices, len(centres))
    weight_sums = np.maximum(membership @ weights, 1e-300)
    steps = membership @ (offsets * weights[:, None]) / weight_sums[:, None]
    return np.asarray(centres + _OVER_RELAXATION * steps)


def _find_central_rows(partition: Partition, row_count: int) -> Ints:
    """About `row_count` rows: those nearest to each medoid, excluding the medoid."""
    order = np.lexsort((partition.nearest_distances, partition.nearest))
    rank = rank_within_groups(partition.nearest[order])
    return order[(rank > 0) & (rank <= max(1, row_count // len(partition.medoids)))]
