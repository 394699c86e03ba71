"""The cuckoo-search selector and its CFS baselines."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.core.splitting import sample_fraction_mask
from ssdesk.methods.feature_selection.cfs import GeneticCfsSelector, SwarmCfsSelector
from ssdesk.methods.feature_selection.cuckoo import CuckooSelector
from tests.methods.planted import make_parity_table, make_planted_table, make_sorted_table_with_ids
from tests.shared_data import load_table


@pytest.mark.parametrize(
    ("table_name", "fitness", "size"),
    [
        ("breast-w", 0.67986, 2),
        ("mushroom-full", 0.85343, 3),
        ("soybean", 0.7707, 7),
        ("chess", 0.6232, 10),
    ],
)
def test_the_default_search_reaches_the_best_known_value_of_eq_6(table_name, fitness, size):
    X, y = load_table(table_name)
    selector = CuckooSelector(objective="paper", keep="fittest").fit(X.astype("category"), y)
    assert selector.findings_.snapshot.best_fitness[-1] == pytest.approx(fitness, abs=5e-5)
    assert selector.get_support().sum() == size


def test_paper_settings_run_twenty_iterations_of_twenty_nests():
    X, y = load_table("soybean")
    selector = CuckooSelector.paper().fit(X, y)
    snapshot = selector.findings_.snapshot
    assert (snapshot.nests.shape, snapshot.iteration_count, len(snapshot.best_fitness)) == (
        (20, 35),
        20,
        21,
    )
    assert 0.5 < snapshot.best_fitness[-1] < 0.65
    assert (np.diff(snapshot.best_fitness) >= 0).all()
    assert (
        snapshot.best_fitness[selector.best_iteration_ - 1]
        < snapshot.best_fitness[selector.best_iteration_]
    )


def test_paper_objective_selects_an_id_column():
    selector = CuckooSelector.paper().fit(*make_sorted_table_with_ids())
    assert selector.get_feature_names_out().tolist() in (["number"], ["code"])


def test_missing_value_is_a_separate_level():
    X, y, _ = make_planted_table(200, 4, informative_count=0)
    X[y == 1, 2] = np.nan
    assert CuckooSelector.paper().fit(X, y).get_support(indices=True).tolist() == [2]
    assert CuckooSelector().fit(X, y).get_support(indices=True).tolist() == [2]


def test_unlabelled_rows_do_not_affect_the_search():
    X, y, _ = make_planted_table(300, 6, informative_count=2)
    y_partial = np.where(np.arange(300) < 100, y, -1)
    snapshot = CuckooSelector().fit(X, y_partial).findings_.snapshot
    assert (
        snapshot.best_fitness
        == CuckooSelector().fit(X[:100], y[:100]).findings_.snapshot.best_fitness
    )


def test_the_users_cuts_replace_the_automatic_ones():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    y = X["a"] > 0.123
    plan = BinningPlan(columns={"a": Binning("manual", cuts=(0.123,))})
    assert CuckooSelector.paper(binning=plan).fit(X, y).findings_.snapshot.best_fitness[-1] == 0.5
    assert CuckooSelector.paper().fit(X, y).findings_.snapshot.best_fitness[-1] < 0.5


def test_a_higher_tolerance_keeps_fewer_columns():
    X, y, _ = make_planted_table(600, 8, informative_count=4, shift=1.5)
    strict, loose = (CuckooSelector(tolerance=tolerance).fit(X, y) for tolerance in (0, 15))
    assert loose.get_support().sum() < strict.get_support().sum()


def test_the_columns_of_a_rare_class_are_kept():
    X = np.random.default_rng(0).random((3_000, 5))
    y = (X[:, 1] > 0.9) & (X[:, 4] > 0.9)
    assert CuckooSelector().fit(X, y).get_support()[[1, 4]].all()


@pytest.mark.parametrize(("column_count", "order"), [(40, 3), (200, 2)])
@pytest.mark.parametrize("is_continuous", [False, True])
def test_parity_is_found_without_local_search(column_count, order, is_continuous):
    X, y, parity_columns = make_parity_table(600, column_count, order, seed=1)
    if is_continuous:
        X = (2 * X - 1) * np.random.default_rng(0).exponential(size=X.shape)
    row_order = np.argsort(y)  # Adjacent rows then share a class, which is no interaction.
    selector = CuckooSelector(finish=False).fit(X[row_order], y[row_order])
    assert selector.get_support(indices=True).tolist() == parity_columns.tolist()


def test_interaction_is_found_beside_a_main_effect():
    X, y, parity_columns = make_parity_table(600, 60, 2, seed=2)
    main_effect = np.random.default_rng(0).normal(size=600)
    selector = CuckooSelector().fit(np.column_stack([X, main_effect]), y | (main_effect > 0.3))
    assert selector.get_support(indices=True).tolist() == [*parity_columns, 60]


def test_duplicate_rows_of_noise_are_no_interaction():
    X, _, _ = make_parity_table(200, 100, 1)
    y = np.random.default_rng(1).integers(2, size=200)
    selector = CuckooSelector(keep="fittest").fit(X.repeat(3, axis=0), y.repeat(3))
    screened = CuckooSelector(keep="fittest", abandon=0).fit(X.repeat(3, axis=0), y.repeat(3))
    assert selector.findings_.snapshot.feature_names == screened.findings_.snapshot.feature_names


def test_columns_that_few_labels_cannot_rank_are_kept_together_except_copies():
    X, y, _ = make_planted_table(60, 8, informative_count=0)
    X[:, :3] += 5 * y[:, None]
    X[:, 3] = 10 * X[:, 0]
    support = CuckooSelector().fit(X, y).get_support()
    assert (support[[0, 3]].sum(), support[1:3].sum(), support[4:].sum()) == (1, 2, 0)


def test_subset_is_stable_with_few_labels():
    X, y = load_table("wdbc")
    y, rng = pd.factorize(y)[0], np.random.default_rng(0)
    y = np.where(sample_fraction_mask(y, 0.1, rng), y, -1)
    halves = [np.where(sample_fraction_mask(y, 0.5, rng), y, -1) for _ in range(6)]
    frequencies = np.mean([CuckooSelector().fit(X, half).get_support() for half in halves], axis=0)
    support = CuckooSelector().fit(X, y).get_support()
    assert frequencies[support].mean() >= 0.5
    assert support[frequencies.argmax()]


def test_all_the_columns_that_256_classes_need_are_kept():
    X = np.random.default_rng(0).integers(2, size=(1_500, 12))
    selector = CuckooSelector().fit(X, X[:, :8] @ 2 ** np.arange(8))
    assert selector.get_support(indices=True).tolist() == list(range(8))


@pytest.mark.parametrize("selector_class", [GeneticCfsSelector, SwarmCfsSelector])
def test_cfs_baselines_improve_on_their_first_generation(selector_class):
    X, y, relevant_columns = make_planted_table(300, 20, informative_count=4)
    selector = selector_class().fit(X, y)
    assert selector.best_iteration_ > 0
    assert selector.get_support()[relevant_columns].all()
    assert selector.get_support().sum() <= 8
