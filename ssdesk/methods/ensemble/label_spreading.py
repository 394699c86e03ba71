"""Label spreading (Zhou et al., 2004) on a k-nearest-neighbour graph."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks
from ssdesk.core.distances import augment_left_operand, augment_right_operand
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.trees import Points
from ssdesk.methods.ensemble.training_data import (
    FittedLearner,
    RowBatch,
    TrainingData,
    normalize_probabilities,
)

MAX_GRAPH_LABELS = 600  # With more, too few of the nodes are unlabelled rows to add information.

_MAX_NODE_COUNT = 1_500
_INDEX_MASK = (1 << _MAX_NODE_COUNT.bit_length()) - 1
_BLOCK_ROWS = 64
_MAX_NEIGHBOUR_COUNT = 10
_ALPHA = 0.9  # The clamping factor.


@serializable("auto-label-spreading", eq=False)
class LabelSpreadingModel:
    """Predicts the mean of the nodes' probabilities, weighted by exp(-distance² / temperature)."""

    nodes: Points = stored("nodes")  # (m, dimensions)
    node_probabilities: Points = stored("node_probabilities")  # (m, classes)
    temperature: float = stored("temperature")

    def predict_proba(self, batch: RowBatch) -> Floats:
        # A query's own squared norm is the same for all nodes, and cancels in the softmax.
        scaled_nodes = np.ascontiguousarray(self.nodes.T * (2 / self.temperature))
        scaled_norms = np.einsum("ij,ij->i", self.nodes, self.nodes) / self.temperature

        def compute_scores(points: Points) -> Points:
            logits = points @ scaled_nodes
            logits -= scaled_norms
            logits -= logits.max(axis=1, keepdims=True)
            logits.clip(-30, 0, out=logits)  # Lower values give subnormal numbers, which are slow.
            return np.asarray(np.exp(logits, out=logits) @ self.node_probabilities)

        return _sharpen_probabilities(apply_in_blocks(compute_scores, batch.points))


def fit_label_spreading(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    # Reversed: the inverse's block of the labelled nodes then needs only the factor's last block.
    nodes = training_data.points[:_MAX_NODE_COUNT][::-1].copy()
    label_count, class_count = len(training_data.y), training_data.class_count
    neighbours, neighbour_distances = _find_neighbours(nodes)
    reporter.report_progress(0.4, "Spreading the labels")
    system = _build_system(neighbours, neighbour_distances)
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)

    sources = np.zeros((len(nodes), class_count), dtype=np.float32)
    sources[len(nodes) - 1 - np.arange(label_count), training_data.y] = 1
    # A connected component without a label gets the class priors.
    smoothing = 1e-6 * training_data.dataset.class_counts / label_count
    node_scores = linalg.cho_solve(factor, sources, check_finite=False) + smoothing
    temperature = float(np.mean(neighbour_distances[:, -1] - neighbour_distances[:, 1])) / 2 + 1e-3
    node_probabilities = normalize_probabilities(node_scores).astype(np.float32, order="C")
    model = LabelSpreadingModel(nodes, node_probabilities, temperature)

    scored_positions = label_count - 1 - training_data.scored_indices
    unit_vectors = np.eye(label_count)[:, scored_positions]
    influence = linalg.cho_solve((factor[0][-label_count:, -label_count:], True), unit_vectors)
    influence[unit_vectors > 0] = 0  # Leave-one-out, since the graph depends on no label.
    out_of_fold_scores = influence.T @ sources[-label_count:] + smoothing
    return FittedLearner(model, _sharpen_probabilities(out_of_fold_scores))


def _find_neighbours(nodes: Points) -> tuple[Ints, Points]:
    """The nearest nodes of each, itself included, and their ascending squared distances."""
    neighbour_count = min(_MAX_NEIGHBOUR_COUNT, max(1, len(nodes) // 8)) + 1
    right_operand = augment_right_operand(nodes)

    def find_smallest_keys(left_operand: Points) -> NDArray[np.int32]:
        # Non-negative floats are ordered as their bits. With the index in the lowest bits, a
        # partition of the values does the work of an argpartition, several times as fast.
        keys: NDArray[np.int32] = (left_operand @ right_operand).view(np.int32)
        keys &= 0x7FFFFFFF & ~_INDEX_MASK
        keys |= np.arange(len(nodes), dtype=np.int32)
        keys.partition(neighbour_count - 1, axis=1)
        return np.sort(keys[:, :neighbour_count], axis=1)

    blocks = np.array_split(augment_left_operand(nodes), -(-len(nodes) // _BLOCK_ROWS))
    keys = np.concatenate([find_smallest_keys(block) for block in blocks])
    return (keys & _INDEX_MASK).astype(np.intp), (keys & ~_INDEX_MASK).view(np.float32)


def _build_system(neighbours: Ints, squared_distances: Points) -> Points:
    """The paper's I - alpha S, where S is the normalized, symmetrized affinity matrix."""
    node_count = len(neighbours)
    affinity = np.exp(-2 * squared_distances / (squared_distances[:, -1:] + 1e-3))
    degrees = affinity.sum(axis=1) + np.bincount(neighbours.ravel(), affinity.ravel(), node_count)
    scales = np.sqrt(_ALPHA / degrees)
    entries, rows = affinity * scales[:, None] * scales[neighbours], np.arange(node_count)[:, None]
    # With zeros, distant nodes would give subnormal numbers, which are slow.
    system = np.full((node_count, node_count), 1e-12, dtype=np.float32)
    system[rows, neighbours] -= entries
    system[neighbours, rows] -= entries
    system[rows, rows] += 1
    return system


def _sharpen_probabilities(scores: Floats) -> Floats:
    """Label spreading is underconfident, and would lose weight to less accurate base learners."""
    return normalize_probabilities(normalize_probabilities(scores) ** 2)
