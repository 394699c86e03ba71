"""Cluster labelling: optimal assignment (Hungarian algorithm), with label propagation for ties.

Albalate, Suchindranath and Minker (2011), Section 4.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ssdesk.core.arrays import Floats, Ints
from ssdesk.methods.cluster_label.pam import Distances

_DECAY_RATE = 0.03  # The fraction of the propagated label mass that is lost at each cluster.


def compute_labelling_costs(counts: Ints) -> Ints:
    """Eq. 2: a cluster's cost for a class is the number of that class's labelled rows outside it.

    `counts` and the result are (clusters, classes).
    """
    return np.asarray(counts.sum(axis=0) - counts)


def assign_classes(votes: Floats, priors: Floats) -> Ints:
    """Each cluster's class. The optimal assignment gives every class a cluster.

    `votes` is (clusters, classes) weighted label counts. Eq. 3 is minimal where the votes in the
    assigned clusters are maximal. The remaining clusters take their majority class. `priors` has
    the same shape, lies in [0, 1] and breaks ties, including in clusters with no labelled row.
    """
    min_vote = votes[votes > 0].min(initial=1.0)
    scores = votes + priors * min_vote / (votes.shape[1] + 1)
    cluster_classes = scores.argmax(axis=1)
    # With more clusters than classes, each class takes the cluster of least regret.
    regret = scores.max(axis=1, keepdims=True) - scores
    cluster_indices, labels = linear_sum_assignment(regret)
    cluster_classes[cluster_indices] = labels
    return np.asarray(cluster_classes)


def propagate_class_priors(
    medoid_distances: Distances, labelled_distances: Distances, votes: Floats
) -> Floats:
    """(clusters, classes) probabilities, by label propagation over the graph of clusters.

    Rows between two medoids add to their affinity, so labels diffuse through dense regions, decay
    at each cluster and barely cross sparse regions. The distances are (rows, clusters), from a
    sample of all rows and from the labelled rows, whose `votes` are (rows, classes).
    """
    nearest_squared = np.sort(medoid_distances, axis=1)[:, :2].astype(np.float64) ** 2
    # With duplicates, every row may equal its medoid: then the second nearest sets the bandwidth.
    bandwidth = max(nearest_squared[:, 0].mean() / 2, nearest_squared[:, -1].mean() / 20) or 1.0
    memberships = _compute_soft_membership(medoid_distances, bandwidth)
    affinity = memberships.T @ memberships
    degrees = (1 + _DECAY_RATE) * affinity.sum(axis=1) + 1e-9  # A cluster may be empty.
    sources = _compute_soft_membership(labelled_distances, bandwidth).T @ votes
    scores = np.maximum(np.linalg.solve(np.diag(degrees) - affinity, sources), np.finfo(float).tiny)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def _compute_soft_membership(medoid_distances: Distances, bandwidth: float) -> Floats:
    """(rows, clusters) memberships. The kernel is heavy-tailed, so that no affinity is 0."""
    squared_distances = medoid_distances.astype(np.float64) ** 2
    memberships = (
        1 + (squared_distances - squared_distances.min(axis=1, keepdims=True)) / (16 * bandwidth)
    ) ** -16
    return np.asarray(memberships / memberships.sum(axis=1, keepdims=True))


def compute_cluster_confidence(votes: Floats, priors: Floats, cluster_classes: Ints) -> Floats:
    """Per cluster, its class's vote fraction rescaled from [chance, 1] to [0, 1], at least 0.01.

    `priors` counts as one more vote.
    """
    smoothed_votes = votes + priors
    chance = 1 / votes.shape[1]
    vote_fraction = smoothed_votes[np.arange(len(votes)), cluster_classes] / np.maximum(
        smoothed_votes.sum(axis=1), 1e-300
    )
    return np.asarray(np.maximum((vote_fraction - chance) / (1 - chance), 0.01))
