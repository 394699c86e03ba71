"""Fitted decision trees as arrays, and bit-parallel inference for a forest of them.

Each packed node's rows are a bitset, so a split is one AND per 64 rows. The leaves of a tree
are disjoint, so the sum of their bitsets is their union: one sparse product then gives, bit plane
by bit plane, the index of the class distribution that each tree predicts for each row.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.serialization import serializable, stored

Points = NDArray[np.float32]
Codes = NDArray[np.int32]

_MAX_DENSE_CLASSES = 16
_BLOCK_WORDS = 1 << 20  # Of all nodes' bitsets together.


class TreeArrays(NamedTuple):
    """A batch of trees, whose roots come first. A row at or below a threshold goes left."""

    tree_count: int
    class_count: int
    # Per node:
    tree_ids: Ints
    left: Ints  # -1 at a leaf. The right child follows the left one.
    features: Ints
    thresholds: Points
    # The nonzero class probabilities of the leaves, in node order.
    nonzero_counts: Ints
    nonzero_classes: Ints
    probabilities: Floats

    def predict_classes(self, points: Points) -> Ints:
        """(trees, n) by descent, which for one prediction costs less than packing the trees."""
        nodes = np.arange(self.tree_count).repeat(len(points))
        pending = np.arange(len(nodes))
        while len(pending := pending[self.left[nodes[pending]] >= 0]):
            parents = nodes[pending]
            values = points[pending % len(points), self.features[parents]]
            nodes[pending] = self.left[parents] + (values > self.thresholds[parents])
        leaf_ids = np.arange(len(self.nonzero_counts)).repeat(self.nonzero_counts)
        order = np.lexsort((-self.probabilities, leaf_ids))
        classes = np.zeros(len(self.left), np.intp)
        first_entries = self.nonzero_counts.cumsum() - self.nonzero_counts
        classes[self.left < 0] = self.nonzero_classes[order[first_entries]]
        return classes[nodes].reshape(self.tree_count, len(points))


@serializable("packed-forest", eq=False)
class PackedForest:
    """Nodes are in level order across all trees: roots, their left children, their right."""

    test_features: Codes = stored("test_features")  # (tests,) ascending
    test_thresholds: Points = stored("test_thresholds")  # (tests,)
    node_tests: Codes = stored("node_tests")  # (nodes,) -1 at a leaf
    leaf_trees: Codes = stored("leaf_trees")  # (leaves,)
    leaf_distributions: Codes = stored("leaf_distributions")  # (leaves,) distribution indices
    # The distinct class distributions, as a CSR matrix of shape (distributions, classes).
    class_count: int = stored("class_count")
    distribution_offsets: Codes = stored("distribution_offsets")
    distribution_classes: Codes = stored("distribution_classes")
    distribution_probabilities: Floats = stored("distribution_probabilities")

    @cached_property
    def tree_count(self) -> int:
        return int(self.leaf_trees.max()) + 1

    def sum_votes(self, points: Points, tree_mask: Bools | None = None) -> Floats:
        """Sum the trees' class distributions for (n, features) `points`, giving (n, classes).

        `tree_mask` is (trees, n), and selects the trees that vote on each point.
        """
        result = np.empty((len(points), self.class_count))
        block_size = 64 * int(np.clip(_BLOCK_WORDS // len(self.node_tests), 8, 64))
        for start in range(0, len(points), block_size):
            block = slice(start, start + block_size)
            indices = self._find_distribution_indices(points[block])
            indices = indices.T.astype(np.int32, order="C").ravel()
            weights = np.ones(len(indices)) if tree_mask is None else tree_mask[:, block].T.ravel()
            offsets = np.arange(0, len(indices) + 1, self.tree_count, dtype=np.int32)
            shape = (len(offsets) - 1, self._distributions.shape[0])
            votes = sparse.csr_array((weights, indices, offsets), shape=shape) @ self._distributions
            result[block] = votes.toarray() if sparse.issparse(votes) else votes
        return result

    def _find_distribution_indices(self, points: Points) -> NDArray[Any]:
        """Return (trees, n): the index of the distribution that each tree gives each point."""
        test_bitsets = self._evaluate_tests(points)
        node_bitsets = np.empty((len(self.node_tests), test_bitsets.shape[1]), dtype=np.uint64)
        node_bitsets[: self.tree_count] = np.iinfo(np.uint64).max
        start = self.tree_count
        for nodes, tests in self._levels:
            middle, stop = start + len(nodes), start + 2 * len(nodes)
            left, right = node_bitsets[start:middle], node_bitsets[middle:stop]
            # Any mode but the default writes straight to `out`.
            node_bitsets[:start].take(nodes, axis=0, out=right, mode="clip")
            test_bitsets.take(tests, axis=0, out=left, mode="clip")
            left &= right
            right ^= left
            start = stop
        bit_planes = self._bit_plane_matrix @ node_bitsets
        bits = np.unpackbits(bit_planes.view(np.uint8), axis=1, count=len(points))
        index_dtype = np.min_scalar_type(len(self.distribution_offsets))
        indices = np.zeros((self.tree_count, len(points)), index_dtype)
        for plane in bits.reshape(-1, *indices.shape)[::-1]:
            indices += indices
            indices += plane
        return indices

    def _evaluate_tests(self, points: Points) -> NDArray[np.uint64]:
        """Return (tests, words): the bitset of the rows that pass each test."""
        columns = np.zeros((points.shape[1], -(-len(points) // 64) * 64), dtype=np.float32)
        columns[:, : len(points)] = points.T
        bitsets = np.empty((len(self.test_features), columns.shape[1] // 8), dtype=np.uint8)
        for start in range(0, len(bitsets), 64):
            tests = slice(start, start + 64)
            is_passed = columns[self.test_features[tests]] <= self.test_thresholds[tests, None]
            bitsets[tests] = np.packbits(is_passed, axis=1)
        return bitsets.view(np.uint64)

    @cached_property
    def _distributions(self) -> Any:
        csr_arrays = (
            self.distribution_probabilities,
            self.distribution_classes,
            self.distribution_offsets,
        )
        shape = (len(self.distribution_offsets) - 1, self.class_count)
        distributions = sparse.csr_array(csr_arrays, shape=shape)
        distributions.check_format()  # A corrupt file must not make scipy read out of bounds.
        return distributions.toarray() if self.class_count <= _MAX_DENSE_CLASSES else distributions

    @cached_property
    def _levels(self) -> list[tuple[Ints, Ints]]:
        """Per level, the internal nodes and their tests."""
        levels, start, stop = [], 0, self.tree_count
        while len(nodes := start + np.flatnonzero(self.node_tests[start:stop] >= 0)):
            levels.append((nodes, self.node_tests[nodes].astype(np.intp)))
            start, stop = stop, stop + 2 * len(nodes)
        return levels

    @cached_property
    def _bit_plane_matrix(self) -> Any:
        """(bits × trees, nodes): 1 at each leaf whose distribution index has that bit set."""
        min_index = int(self.leaf_distributions.min())
        max_index = int(self.leaf_distributions.max())
        if not 0 <= min_index <= max_index < self._distributions.shape[0]:
            raise ValueError(
                f"leaf_distributions spans {min_index} to {max_index}, "
                f"but there are {self._distributions.shape[0]} distributions."
            )
        bit_count = max(1, max_index.bit_length())
        bits, leaves = np.nonzero(self.leaf_distributions >> np.arange(bit_count)[:, None] & 1)
        row_indices = bits * self.tree_count + self.leaf_trees[leaves]
        node_indices = np.flatnonzero(self.node_tests < 0)[leaves]
        ones = np.ones(len(leaves), dtype=np.uint64)
        shape = (bit_count * self.tree_count, len(self.node_tests))
        return sparse.csr_array((ones, (row_indices, node_indices)), shape=shape)


def pack_trees(batches: Sequence[TreeArrays]) -> PackedForest:
    """Concatenate the trees of `batches`, deduplicating their tests and leaf distributions."""
    columns = (np.hstack(field_values) for field_values in zip(*batches, strict=True))
    tree_counts, _, tree_ids, left, features, thresholds, *leaf_arrays = columns
    nonzero_counts, nonzero_classes, probabilities = leaf_arrays
    class_count, offsets = batches[0].class_count, np.append(0, np.cumsum(nonzero_counts))
    shape = (len(nonzero_counts), class_count)
    distributions = sparse.csr_array((probabilities, nonzero_classes, offsets), shape=shape)
    node_counts = [len(batch.left) for batch in batches]
    batch_starts = np.repeat(np.cumsum(node_counts) - node_counts, node_counts)
    is_root = np.arange(len(left)) - batch_starts < np.repeat(tree_counts, node_counts)
    tree_ids += np.repeat(np.cumsum(tree_counts) - tree_counts, node_counts)
    is_leaf = left < 0
    children = np.stack([left, left + 1]) + batch_starts
    levels = [np.flatnonzero(is_root)]
    while len(internal_nodes := levels[-1][~is_leaf[levels[-1]]]):
        levels.append(children[:, internal_nodes].ravel())
    order = np.concatenate(levels)
    leaves, splits = order[is_leaf[order]], order[~is_leaf[order]]
    # Complex numbers sort by their real part, then their imaginary part.
    tests, test_indices = np.unique(features[splits] + 1j * thresholds[splits], return_inverse=True)
    node_tests = np.full(len(order), -1, dtype=np.int32)
    node_tests[~is_leaf[order]] = test_indices
    fingerprints = distributions @ np.random.default_rng(0).random(class_count)
    _, first_indices, distribution_indices = np.unique(
        fingerprints, return_index=True, return_inverse=True
    )
    distinct = distributions[first_indices]
    return PackedForest(
        test_features=tests.real.astype(np.int32),
        test_thresholds=tests.imag.astype(np.float32),
        node_tests=node_tests,
        leaf_trees=tree_ids[leaves].astype(np.int32),
        leaf_distributions=distribution_indices[np.cumsum(is_leaf)[leaves] - 1].astype(np.int32),
        class_count=class_count,
        distribution_offsets=distinct.indptr.astype(np.int32),
        distribution_classes=distinct.indices.astype(np.int32),
        distribution_probabilities=distinct.data,
    )
