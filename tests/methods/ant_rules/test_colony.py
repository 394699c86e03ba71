"""The colony's equations, on a table small enough to compute manually.

row      0  1  2  3  4  5 | 6  7  (pseudo-labelled)
class    0  0  0  0  1  1 | 0  1
colour   r  r  r  g  g  r | r  r   terms 0 (r) and 1 (g)
size     s  s  l  s  l  l | s  s   terms 2 (s) and 3 (l)
"""

import pickle

import numpy as np
import pytest

from ssdesk.core.dataset import Feature
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.methods.ant_rules.ant_system import ColonyHyperparameters
from ssdesk.methods.ant_rules.bitsets import (
    NO_TERM,
    compute_coverage,
    count_bits,
    pack_bits,
    unpack_bits,
)
from ssdesk.methods.ant_rules.colony import Colony
from ssdesk.methods.ant_rules.conditions import CategoryCondition, RangeCondition, merge_conditions
from ssdesk.methods.ant_rules.decision_list import (
    ListLimits,
    RulePool,
    fit_decision_list,
    prune_rules,
)
from ssdesk.methods.ant_rules.elite import EliteArchive
from ssdesk.methods.ant_rules.paper_ants import PaperHeuristic
from ssdesk.methods.ant_rules.pheromone import ColumnPheromone, PheromoneMatrix
from ssdesk.methods.ant_rules.self_training import FirstMatchPseudoLabeller
from ssdesk.methods.ant_rules.training_set import TrainingSet

IS_RED = np.array([1, 1, 1, 0, 0, 1, 1, 1], dtype=bool)
IS_SMALL = np.array([1, 1, 0, 1, 0, 0, 1, 1], dtype=bool)
TERM_MATRIX = np.array([IS_RED, ~IS_RED, IS_SMALL, ~IS_SMALL, np.ones(8, dtype=bool)])
LABELS = np.array([0, 0, 0, 0, 1, 1, 0, 1])
WEIGHTS = np.array([*[(1, 1)] * 6, (0.5, 0.8), (0.25, 0.6)])
COLUMNS = np.array([0, 0, 1, 1])


def make_training_set(row_count=6):
    return TrainingSet(
        TERM_MATRIX[:, :row_count],
        LABELS[:row_count],
        WEIGHTS[:row_count],
        2,
        6,
        np.ones(row_count),
    )


def make_colony(**overrides):
    hyperparameters = {
        "ants": 20_000,
        "generations": None,
        "max_terms": None,
        "heuristic": "paper",
        "alpha": 1,
        "beta": 1,
        "evaporation": 0.1,
        "memory": False,
        "min_support": 0,
        "min_confidence": 0,
        "min_coverage": None,
    }
    return Colony(
        ColonyHyperparameters(**hyperparameters | overrides), COLUMNS, np.random.default_rng(0)
    )


def test_heuristics_follow_equations_10_and_11():
    heuristic = PaperHeuristic(make_training_set(), COLUMNS)
    assert heuristic.compute_edge_heuristic(0, NO_TERM) == pytest.approx(
        [4 / 6, 2 / 4, 4 / 5, 2 / 5]
    )
    assert heuristic.compute_edge_heuristic(0, 0)[2:] == pytest.approx(
        [2 * 3 / (3 * 4), 1 * 1 / (3 * 4)]
    )


def test_term_sampling_probabilities_follow_equation_8():
    rules, *_ = next(make_colony().iter_generations(make_training_set(), NULL_REPORTER))
    paths = rules.paths[rules.labels == 0]
    first_term_frequencies = np.bincount(paths[:, 0]) / len(paths)
    assert first_term_frequencies == pytest.approx(np.array([20, 15, 24, 12]) / 71, abs=0.012)
    after_red = paths[paths[:, 0] == 0, 1]
    assert set(after_red) == {2, 3}  # One term per column.
    assert np.mean(after_red == 2) == pytest.approx(6 / 7, abs=0.015)


def test_alpha_and_beta_are_exponents_of_pheromone_and_heuristic():
    colony = make_colony(alpha=3, beta=2, memory=True)
    colony.ant_system.pheromone.update_pheromone(
        np.array([[0, 3]]), np.array([0]), np.array([1.0]), 0
    )
    rules, *_ = next(colony.iter_generations(make_training_set(), NULL_REPORTER))
    after_red = rules.paths[(rules.labels == 0) & (rules.paths[:, 0] == 0), 1]
    assert np.mean(after_red == 3) == pytest.approx(1.5**3 / (1.5**3 + 6**2), abs=0.012)


def test_evaporation_and_deposit_follow_equations_17_and_18():
    pheromone = PheromoneMatrix(term_count=4, is_bounded=False)
    pheromone.update_pheromone(
        np.array([[0, 2], [0, 3]]), np.array([0, 0]), np.array([1, 0.5]), 0.1
    )
    levels = np.exp(pheromone.get_outgoing_levels(np.array([0, 1]), np.array([0, 0])))
    assert levels[0] == pytest.approx([0.9, 0.9, 0.9 * (1 + 1 / 2), 0.9 * (1 + 1 / 3)])
    assert levels[1] == pytest.approx([0.9] * 4)


def test_pheromone_matrix_stores_only_traversed_edges():
    pheromone, labels = PheromoneMatrix(term_count=3_000, is_bounded=True), np.arange(300)
    for _ in range(2):
        pheromone.update_pheromone(np.column_stack([labels, labels + 1]), labels, np.ones(300), 0.1)
    expected = np.ones(3_000)
    expected[[7, 8]] = (0.9 * 1.5) ** 2
    assert np.exp(pheromone.get_vertex_levels(7)) == pytest.approx(expected)
    assert len(pickle.dumps(pheromone)) < 20_000


def test_pseudo_label_weights_follow_equations_13_to_16():
    rule = make_training_set(8).score_rules(np.array([[0, 2]]), np.array([0]))
    assert rule.support == pytest.approx((2 / 4 * 4 + 0.5 / 1 * 1) / (4 + 1))
    assert rule.confidence == pytest.approx((2 * 2 / 2 + 2 * 0.8 / 2) / (2 + 2))
    support, confidence = make_training_set(8).score_single_terms()
    assert (support[1, 0], confidence[1, 0]) == pytest.approx((1.25 / 3, 1.6 / 6))


def test_min_support_and_min_confidence_filter_rules():
    colony = make_colony(ants=200, min_support=0.3, min_confidence=0.7)
    single_term_rules = colony.find_single_term_rules(make_training_set())
    assert (single_term_rules.paths.tolist(), single_term_rules.labels.tolist()) == (
        [[0], [2]],
        [0, 0],
    )
    rules, *_ = next(colony.iter_generations(make_training_set(), NULL_REPORTER))
    assert set(rules.paths[rules.labels == 0].ravel()) == {0, 2}


def test_generations_stop_at_min_coverage():
    colony = make_colony(ants=50, generations=9, min_coverage=1)
    assert len(list(colony.iter_generations(make_training_set(), NULL_REPORTER))) == 1


def test_pseudo_label_and_weights_come_from_most_confident_rule():
    rules = make_training_set().score_rules(np.array([[0], [2], [3]]), np.array([0, 0, 1]))
    pseudo_labeller = FirstMatchPseudoLabeller(TERM_MATRIX, np.random.default_rng(0))
    extended = pseudo_labeller.extend_training_set(make_training_set(), rules, 2, NULL_REPORTER)
    assert extended.labels[6:].tolist() == [0, 0]
    assert extended.weights[6].tolist() == [3 / 4, 1]
    batch_sizes = pseudo_labeller.compute_batch_sizes(1000, 10)
    assert sum(batch_sizes) == 1000
    assert 1 <= min(batch_sizes) < max(batch_sizes) <= 200


def test_pruning_drops_redundant_terms_and_duplicates():
    rules = make_training_set().score_rules(np.array([[0, 2], [2, 1], [1, 3]]), np.array([0, 0, 1]))
    pruned_paths = prune_rules(rules, make_training_set(), NULL_REPORTER).paths
    assert [sorted(set(path) - {NO_TERM}) for path in pruned_paths.tolist()] == [[2], [1, 3]]


def make_conjunction():
    """A term matrix, and labels that are 1 where the terms 1, 4 and 6 hold."""
    term_matrix = np.random.default_rng(0).random((9, 800)) < 0.6
    term_matrix[-1] = True
    return term_matrix, (term_matrix[1] & term_matrix[4] & term_matrix[6]).astype(int)


@pytest.mark.parametrize(("path", "expected"), [([6, 0, 1, 4], [6, 1, 4]), ([1, 4], [1, 4])])
def test_decision_list_prunes_terms_and_adds_none(path, expected):
    term_matrix, labels = make_conjunction()
    pool = RulePool(np.empty((0, 1), dtype=int), np.array([path]))
    rule, default = fit_decision_list(
        pool, term_matrix, np.eye(2)[labels], ListLimits(5), NULL_REPORTER
    )
    assert (rule.terms, rule.label, default.terms, default.label) == (expected, 1, [], 0)


def test_archive_keeps_best_pruned_rule_of_each_row():
    term_matrix, labels = make_conjunction()
    training_set = TrainingSet(term_matrix, labels, np.ones((800, 2)), 2, 800, np.ones(800))
    archive = EliteArchive(training_set, max_path_length=4)
    paths = np.array([[1, 4, NO_TERM, NO_TERM], [6, 0, 1, 4]])
    pruned, significance = archive.add_rules(paths, np.array([1, 1]))
    assert pruned.tolist() == [[1, 4, NO_TERM, NO_TERM], [6, 1, 4, NO_TERM]]
    assert significance[1] == pytest.approx(-labels.sum() * np.log(labels.mean()), rel=0.05)
    archive.add_rules(paths[:1], np.array([1]))
    assert archive.get_paths().tolist() == [[6, 4, 1, NO_TERM]]
    assert np.array_equal(archive.row_scores > 0, labels == 1)


def test_column_pheromone_is_bounded_and_shared_by_terms_and_classes():
    pheromone = ColumnPheromone(np.array([0, 0, 1, 1, 2, 2]))
    initial = np.exp(pheromone.get_vertex_levels(0))
    for _ in range(30):
        pheromone.update_pheromone(np.array([[0, 2, NO_TERM]]), np.ones(1), 0.1)
    assert np.exp(pheromone.get_path_levels(np.array([3, 1, 4]), 1)) == pytest.approx(
        [1, 1, initial[2]]
    )
    for _ in range(40):
        pheromone.update_pheromone(np.empty((0, 3), dtype=int), np.empty(0), 0.1)
    assert np.exp(pheromone.get_vertex_levels(0)) == pytest.approx(initial)


def test_bitset_operations_match_boolean_arrays():
    masks = np.random.default_rng(0).random((3, 131)) < 0.5
    coverage = compute_coverage(pack_bits(masks), np.array([[0, 2]]))
    assert np.array_equal(unpack_bits(coverage, 131)[0], masks[0] & masks[2])
    assert count_bits(pack_bits(masks)).tolist() == masks.sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (
            [RangeCondition(0, low=1), RangeCondition(0, high=3, includes_missing=True)],
            "x is above 1 but at most 3",
        ),
        (
            [
                RangeCondition(0, high=2, includes_missing=True),
                RangeCondition(0, low=2, includes_missing=True),
            ],
            "x is missing",
        ),
        ([RangeCondition(0, high=2, includes_missing=True)], "(x is missing or is at most 2)"),
        (
            [CategoryCondition(0, (0,), True), CategoryCondition(0, (2,), True)],
            "x is none of “a”, “c”",
        ),
        (
            [CategoryCondition(0, (0, 1, 2)), CategoryCondition(0, (1,), True)],
            "x is one of “a”, “c”",
        ),
        (
            [
                CategoryCondition(0, (), True),
                CategoryCondition(0, (1,), True, includes_missing=True),
            ],
            "x is not “b”",
        ),
    ],
)
def test_conditions_on_one_column_merge(conditions, expected):
    (merged,) = merge_conditions(conditions)
    values = np.array([0, 1, 2, 3, 4, np.nan])
    assert np.array_equal(
        merged.match_values(values),
        np.all([condition.match_values(values) for condition in conditions], axis=0),
    )
    assert merged.format_clause(Feature("x", levels=("a", "b", "c"))) == expected
