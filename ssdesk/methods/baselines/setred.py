"""SETRED: self-training with editing (Li and Zhou, 2005)."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.grouping import rank_within_groups
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.baselines.base import Baseline, Scorer
from ssdesk.methods.baselines.learners import fit_knn
from ssdesk.methods.baselines.self_training import RoundsHyperparameter
from ssdesk.methods.hyperparameters import NumericSpec

_MIN_POOL_SIZE = 75
_MAX_EDGE_COUNT = 48  # Per row. Longer edges are almost never in the relative neighbourhood graph.


def run_setred(
    points: Floats,
    y: Ints,
    round_count: int,
    significance: float,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> Ints:
    """Return `y` with the pseudo-labels that pass the cut-edge test. `points` is (n, w)."""
    y = y.copy()
    is_candidate = y == UNLABELLED
    class_counts = np.bincount(y[~is_candidate])
    class_priors = class_counts / class_counts.sum()
    # Per round: the smallest batch that keeps the priors, or one that doubles the labels overall.
    batch_size = max(1 / class_priors.min(), class_counts.sum() / round_count)
    quotas = np.rint(class_priors * batch_size).astype(np.intp)
    quotas = np.minimum(quotas, max(_MIN_POOL_SIZE, int(class_counts.sum()) // round_count))
    critical_value = NormalDist().inv_cdf(significance)
    pool_size = max(_MIN_POOL_SIZE, 4 * int(quotas.sum()))
    for round_index in range(round_count):
        reporter.report_progress(round_index / round_count, "Self-training with editing")
        pool = sample_indices(np.flatnonzero(is_candidate), pool_size, rng)
        if len(pool) == 0:
            break
        labelled_indices = np.flatnonzero(y != UNLABELLED)
        nearest, distances = _find_nearest_neighbours(points[pool], points[labelled_indices])
        pseudo_labels = y[labelled_indices[nearest]]
        # A rare class passes the test more easily, so the priors are restored after editing too.
        target_counts = np.rint(class_priors * (len(labelled_indices) + quotas.sum()))
        deficits = target_counts.astype(np.intp) - np.bincount(y[labelled_indices])
        selected = _select_nearest_per_class(
            distances, pseudo_labels, np.minimum(deficits, 2 * quotas)
        )
        new_indices = pool[selected]
        y[new_indices], is_candidate[new_indices] = pseudo_labels[selected], False
        node_indices = np.concatenate([new_indices, labelled_indices])
        scores = compute_cut_edge_scores(
            points[node_indices], y[node_indices], len(new_indices), class_priors
        )
        y[new_indices[scores >= critical_value]] = UNLABELLED
    return y


def _find_nearest_neighbours(queries: Floats, points: Floats) -> tuple[Ints, Floats]:
    """Return each query's nearest index in `points`, and the squared distance."""
    nearest, distances = np.empty(len(queries), dtype=np.intp), np.empty(len(queries))
    for block in iter_row_blocks(len(queries), len(points)):
        squared_distances = compute_squared_distances(queries[block], points)
        nearest[block] = squared_distances.argmin(axis=1)
        distances[block] = np.take_along_axis(squared_distances, nearest[block, None], 1)[:, 0]
    return nearest, distances


def _select_nearest_per_class(distances: Floats, pseudo_labels: Ints, quotas: Ints) -> Ints:
    order = np.lexsort((distances, pseudo_labels))
    return order[rank_within_groups(pseudo_labels[order]) < quotas[pseudo_labels[order]]]


def compute_cut_edge_scores(
    points: Floats, y: Ints, query_count: int, class_priors: Floats
) -> Floats:
    """Return the z-score of the cut-edge weight of each of the first `query_count` rows.

    J_i = sum of w_ij over neighbours of another class, with w = 1 / (1 + d). Under random
    labelling, J_i has mean (1 - p) sum(w) and variance p (1 - p) sum(w^2), where p is the prior of
    the row's class.
    """
    scores = np.empty(query_count)
    edge_count = min(_MAX_EDGE_COUNT, len(points) - 1)
    cells_per_query = len(points) + edge_count * (edge_count + points.shape[1])
    for block in iter_row_blocks(query_count, cells_per_query):
        squared_distances = compute_squared_distances(points[block], points)
        np.fill_diagonal(squared_distances[:, block], np.inf)
        neighbours = np.argpartition(squared_distances, edge_count - 1, axis=1)[:, :edge_count]
        offsets = points[neighbours] - points[block, None]
        lengths = np.linalg.norm(offsets, axis=2)
        weights = _is_relative_neighbour(offsets) / (1 + lengths)
        cut_weight = (weights * (y[neighbours] != y[block, None])).sum(axis=1)
        priors = class_priors[y[block]]
        std = np.sqrt(priors * (1 - priors) * (weights**2).sum(axis=1))
        scores[block] = (cut_weight - (1 - priors) * weights.sum(axis=1)) / std
    return scores


def _is_relative_neighbour(offsets: Floats) -> Bools:
    """(m, k, w) offsets from m rows give (m, k): whether no third row is nearer to both ends."""
    products = offsets @ offsets.transpose(0, 2, 1)
    squared_norms = np.einsum("ikk->ik", products)
    pairwise_distances = squared_norms[:, :, None] + squared_norms[:, None, :] - 2 * products
    # Ties are common with discrete values, and rounding must not break them.
    longer_sides = np.maximum(pairwise_distances, squared_norms[:, None, :])
    is_blocked = longer_sides < squared_norms[:, :, None] * (1 - 1e-9)
    return np.asarray(~is_blocked.any(axis=2))


@dataclass(kw_only=True, eq=False, repr=False)
class Setred(Baseline):
    id = "setred"
    title = "SETRED"
    summary = "1-NN self-training that drops new labels which their neighbours contradict."
    citation = "Li and Zhou (2005)"
    scaling = "range"

    rounds: RoundsHyperparameter = 40
    significance: Annotated[
        float,
        NumericSpec(
            "Significance", 0.001, 0.5, 3, help="Lower keeps fewer new labels.", symbol="θ"
        ),
    ] = 0.1
    neighbours: Annotated[
        int, NumericSpec("Neighbours", 1, 1000, help="How many rows vote in the final classifier.")
    ] = 1

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        y = run_setred(points, y, self.rounds, self.significance, rng, reporter)
        is_labelled = y != UNLABELLED
        return fit_knn(points[is_labelled], y[is_labelled], self.neighbours)
