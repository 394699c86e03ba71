"""Labelling costs, optimal class assignment, label propagation and cluster confidence."""

from itertools import permutations

import numpy as np
import pytest

from ssdesk.methods.cluster_label.assignment import (
    assign_classes,
    compute_cluster_confidence,
    compute_labelling_costs,
    propagate_class_priors,
)
from ssdesk.methods.cluster_label.pam import compute_distances


def test_cost_counts_class_labels_outside_cluster():
    assert compute_labelling_costs(np.array([[5, 1], [2, 3]])).tolist() == [[2, 3], [5, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_assignment_minimizes_cost_for_any_priors(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=(5, 5))
    costs, cluster_indices = compute_labelling_costs(counts), np.arange(5)
    cluster_classes = assign_classes(counts.astype(float), rng.random((5, 5)))
    assert sorted(cluster_classes) == list(cluster_indices)
    assert costs[cluster_indices, cluster_classes].sum() == min(
        costs[cluster_indices, classes].sum() for classes in permutations(cluster_indices)
    )


def test_minority_class_takes_cluster_of_least_regret():
    votes = np.array([[9.0, 2], [2, 1], [5, 0]])
    assert assign_classes(votes, np.zeros((3, 2))).tolist() == [0, 1, 0]


def test_priors_decide_only_ties_and_unlabelled_clusters():
    votes = np.array([[1.0, 0], [0, 1], [1, 1], [0, 0], [2, 1]])
    assert assign_classes(votes, np.tile([0.1, 0.9], (5, 1))).tolist() == [0, 1, 1, 1, 0]


def test_labels_propagate_only_through_dense_regions():
    x = np.linspace(0, 10, 100)
    points = np.column_stack([np.tile(x, 2), np.repeat([0.0, 3.0], 100)])
    medoid_distances = compute_distances(points, points[5::10])
    priors = propagate_class_priors(medoid_distances, medoid_distances[[0, 199]], np.eye(2))
    assert priors.argmax(axis=1).tolist() == [0] * 10 + [1] * 10


def test_isolated_cluster_prior_favours_nearer_class():
    medoids = np.array([[0.0], [10.0], [500.0]])
    medoid_distances = compute_distances(np.repeat(medoids, 5, axis=0), medoids)
    priors = propagate_class_priors(medoid_distances, medoid_distances[[0, 5]], np.eye(2))
    assert priors.argmax(axis=1).tolist() == [0, 1, 1]


def test_confidence_decreases_with_label_disagreement():
    votes = np.array([[9.0, 0], [6, 3], [4, 5]])
    confidence = compute_cluster_confidence(votes, np.full((3, 2), 0.5), np.zeros(3, dtype=int))
    assert confidence == pytest.approx([0.9, 0.3, 0.01])
