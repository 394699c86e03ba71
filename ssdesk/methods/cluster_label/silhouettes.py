"""Silhouette coefficients, and cluster pruning by a silhouette threshold.

Albalate, Suchindranath and Minker (2011), Section 6.
"""

import math

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.methods.cluster_label.pam import Distances


def compute_silhouettes(distances: Distances, cluster_indices: Ints, cluster_count: int) -> Floats:
    """s = (b - a) / max(a, b), Eq. 4, from (n, n) distances. A singleton cluster's row gets 0.

    a is the mean distance to the rest of the row's cluster, b the minimum mean distance to another.
    """
    # scikit-learn's `silhouette_samples` takes over 10 times as long at 2,000 rows and 24
    # clusters, which would add about 10% to a fit.
    sizes = np.bincount(cluster_indices, minlength=cluster_count)
    row_indices = np.arange(len(cluster_indices))
    if np.count_nonzero(sizes) < 2:
        return np.zeros(len(row_indices))
    membership = build_membership_matrix(cluster_indices, cluster_count, np.float32)
    sums = (membership @ distances).astype(np.float64)
    intra_distances = sums[cluster_indices, row_indices] / np.maximum(sizes[cluster_indices] - 1, 1)
    sums[cluster_indices, row_indices] = np.inf
    inter_distances = (sums[sizes > 0] / sizes[sizes > 0, None]).min(axis=0)
    scale = np.maximum(np.maximum(intra_distances, inter_distances), np.finfo(float).tiny)
    silhouettes = (inter_distances - intra_distances) / scale
    return np.asarray(np.where(sizes[cluster_indices] > 1, silhouettes, 0.0))


def compute_histogram_edges(values: Floats) -> Floats:
    """The breaks of R's `hist`: about Sturges' count of bins, 1, 2 or 5 times 10^n wide."""
    low, high = float(values.min()), float(values.max())
    raw_width = max(high - low, 1e-6) / math.ceil(math.log2(len(values)) + 1)
    base = 10.0 ** math.floor(math.log10(raw_width))
    # R's `pretty` is biased towards the wider bin: these are its breakpoints.
    bin_width = base * (1, 2, 5, 10)[np.searchsorted([1.4, 2.8, 7.0], raw_width / base)]
    steps = np.arange(math.floor(low / bin_width + 1e-7), math.ceil(high / bin_width - 1e-7) + 1)
    return np.asarray(np.round(steps * bin_width, 10))


def compute_pruning_thresholds(
    silhouettes: Floats,
    cluster_indices: Ints,
    cluster_count: int,
    max_threshold: float,
    max_pruned_fraction: float,
) -> Floats:
    """Per cluster, the silhouette that a row must exceed to be kept; -inf if none is pruned.

    It is the highest edge of the cluster's histogram that is at most `max_threshold` and prunes at
    most `max_pruned_fraction` of the cluster (Section 6.1).
    """
    thresholds = np.full(cluster_count, -np.inf)
    for cluster in np.unique(cluster_indices):
        sorted_silhouettes = np.sort(silhouettes[cluster_indices == cluster])
        edges = compute_histogram_edges(sorted_silhouettes)
        pruned_counts = np.searchsorted(sorted_silhouettes, edges, side="right")
        max_pruned_count = max_pruned_fraction * len(sorted_silhouettes) + 1e-9
        is_allowed = (
            (edges <= max_threshold) & (pruned_counts > 0) & (pruned_counts <= max_pruned_count)
        )
        thresholds[cluster] = edges[is_allowed].max(initial=-np.inf)
    return thresholds
