"""Rough-set dependency, the fitness cache, Lévy flights, hill climbing and the CFS merit."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from ssdesk.methods.feature_selection.cfs import CfsMerit
from ssdesk.methods.feature_selection.cuckoo_search import (
    apply_bit_flip_flight,
    apply_sigmoid_flight,
    run_hill_climbing,
    sample_levy_steps,
)
from ssdesk.methods.feature_selection.fitness import FitnessCache
from ssdesk.methods.feature_selection.rough_sets import (
    RowPartitioner,
    compute_dependency,
    compute_discounted_dependency,
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    row_count=st.integers(1, 300),
    level_counts=st.lists(st.sampled_from([1, 2, 3, 7, 100, 100_000]), min_size=1, max_size=40),
    class_count=st.sampled_from([1, 2, 5, 500]),
    distinct_count=st.integers(1, 300),
)
def test_dependency_agrees_with_a_group_by(row_count, level_counts, class_count, distinct_count):
    rng = np.random.default_rng(row_count)
    codes = rng.integers(level_counts, size=(distinct_count, len(level_counts)))[
        rng.integers(distinct_count, size=row_count)
    ]
    y = rng.integers(class_count, size=row_count)
    columns = np.flatnonzero(rng.random(len(level_counts)) < 0.7).tolist() or [0]
    groups = pd.DataFrame(codes).assign(y=y).groupby(columns)["y"]
    partition = RowPartitioner(list(codes.T), y).compute_partition(columns)
    assert compute_dependency(partition) == pytest.approx((groups.transform("nunique") == 1).mean())
    majority_counts = [np.bincount(group).max() for _, group in groups]
    expected = (sum(majority_counts) - len(majority_counts)) / row_count
    assert compute_discounted_dependency(partition) == pytest.approx(expected)


def test_id_column_has_dependency_one_and_discounted_dependency_zero():
    partition = RowPartitioner([np.arange(50)], np.arange(50) % 2).compute_partition([0])
    assert (compute_dependency(partition), compute_discounted_dependency(partition)) == (1, 0)


def test_fitness_scores_a_subset_once_and_keeps_the_best_of_each_size():
    calls = []
    fitness = FitnessCache(lambda columns: calls.append(columns) or sum(columns), 3, row_count=1)
    subsets = np.array([[1, 0, 0], [0, 0, 1], [1, 0, 1], [0, 0, 1], [0, 0, 0]], dtype=bool)
    assert fitness.score_subsets(subsets).tolist() == [0, 2, 2, 2, 0]
    assert calls == [[0], [2], [0, 2]]
    assert fitness.best[1].tolist() == [False, False, True]


def test_levy_steps_have_a_tail_of_index_one_and_a_half():
    steps = np.abs(sample_levy_steps(400_000, np.random.default_rng(0)))
    assert np.mean(steps > 5) / np.mean(steps > 20) == pytest.approx(4**1.5, rel=0.1)


def test_sigmoid_flight_resamples_a_subset_and_bit_flips_preserve_most_of_it():
    rng = np.random.default_rng(0)
    nests = np.tile(np.arange(40) < 5, (2_000, 1))
    new_nests = apply_sigmoid_flight(nests, 1.0, rng)
    assert new_nests[:, 5:].mean() == pytest.approx(0.5, abs=0.01)
    assert new_nests[:, :5].mean() == pytest.approx(0.69, abs=0.02)
    flip_counts = (apply_bit_flip_flight(nests, 1.0, rng) != nests).sum(axis=1)
    assert flip_counts.min() == 1
    assert np.median(flip_counts) <= 2
    assert flip_counts.max() > 10


def test_hill_climbing_swaps_when_no_single_flip_improves():
    scores = {(0, 1): 1.0, (0, 2): 2.0}
    fitness = FitnessCache(lambda columns: scores.get(tuple(columns), 0.0), 3, row_count=1)
    assert run_hill_climbing(fitness, np.array([True, True, False])).tolist() == [True, False, True]


def test_merit_follows_halls_formula():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    codes = [np.where(rng.random(200) < 0.6, y, rng.integers(4, size=200)) for _ in range(4)]

    def compute_uncertainty(a, b):
        return 2 * mutual_info_score(a, b) / (entropy(np.bincount(a)) + entropy(np.bincount(b)))

    selected = [codes[0], codes[2], codes[3]]
    mean_relevance = np.mean([compute_uncertainty(column, y) for column in selected])
    mean_redundancy = np.mean([compute_uncertainty(*pair) for pair in combinations(selected, 2)])
    assert CfsMerit(codes, y)([0, 2, 3]) == pytest.approx(
        3 * mean_relevance / np.sqrt(3 + 6 * mean_redundancy)
    )
