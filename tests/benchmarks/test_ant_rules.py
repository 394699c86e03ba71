import time

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.splitting import assign_stratified_folds, sample_fraction_mask
from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.plots.ant_rules import build_colony_figures
from tests.benchmarks.harness import (
    ANT_TABLES,
    HELD_OUT_TABLES,
    compute_mean_scores,
    load_study_table,
    print_scores,
    run_study,
    time_jobs,
)
from tests.planted_rules import FAMILIES, make_planted_table

TREE = "tree:max_leaves=20"


def test_accuracy_on_paper_tables():
    methods = [
        "ant-rules",
        "ant-rules:alpha=0",
        "ant-rules:model=vote",
        "ant-rules:paper",
        TREE,
        "forest",
    ]
    scores = compute_mean_scores(run_study(ANT_TABLES, methods))
    print_scores(scores, "Test accuracy, ten folds, 10% labels")
    assert scores["ant-rules"].mean() >= scores["forest"].mean()


def test_accuracy_on_held_out_tables():
    scores = compute_mean_scores(
        run_study(HELD_OUT_TABLES, ["ant-rules", "ant-rules:paper", TREE, "forest"])
    )
    print_scores(scores, "Test accuracy on tables that were not tuned on")
    assert scores["ant-rules"].mean() >= scores[TREE].mean() + 2
    deficits = scores["forest"] - scores["ant-rules"]
    assert deficits[["wine", "ionosphere", "soybean"]].max() <= 4


def test_pheromone_ablation_on_planted_rules():
    def compute_accuracy(family, seed, **hyperparameters):
        X, y, y_true = make_planted_table(family, seed)
        model = AntRuleClassifier(random_state=seed, **hyperparameters).fit(X, y)
        return 100 * np.mean((model.transduction_ == y_true)[y == -1])

    scores = pd.DataFrame(
        {
            name: {
                family: np.mean([compute_accuracy(family, seed, **options) for seed in range(20)])
                for family in FAMILIES
            }
            for name, options in {"default": {}, "alpha=0": {"alpha": 0}}.items()
        }
    )
    print_scores(scores, "Accuracy on the unlabelled rows, 20 tables of each family")
    errors = 100 - scores.mean()
    assert errors["default"] <= 3
    assert errors["alpha=0"] >= 1.5 * errors["default"]
    assert errors["alpha=0"] > 0


@pytest.fixture(scope="module")
def magic_split():
    """X and y with 10% of the labels, then X_test and y_test."""
    dataset, rng = load_study_table("magic").dataset, np.random.default_rng(0)
    is_test = assign_stratified_folds(dataset.y, 10, rng) == 0
    y = np.where(sample_fraction_mask(dataset.y[~is_test], 0.1, rng), dataset.y[~is_test], -1)
    return dataset.values[~is_test], y, dataset.values[is_test], dataset.y[is_test]


def test_speed_and_accuracy_against_tri_training(magic_split):
    peer = pytest.importorskip("sslearn.wrapper").TriTraining(random_state=0)
    X, y, X_test, y_test = magic_split
    models = {"default": AntRuleClassifier(), "paper": AntRuleClassifier.paper(), "peer": peer}
    seconds = time_jobs(
        5, **{name: lambda model=model: model.fit(X, y) for name, model in models.items()}
    )
    accuracy = {name: np.mean(model.predict(X_test) == y_test) for name, model in models.items()}
    for name in models:
        print(f"\n{name}: {seconds[name]:.3f} s, {accuracy[name]:.1%}", end="")
    assert 2 * seconds["default"] <= seconds["peer"]
    assert accuracy["default"] > accuracy["peer"]
    assert seconds["paper"] <= 10 * seconds["default"]


@pytest.mark.parametrize(
    "model",
    [AntRuleClassifier(rounds=10, generations=20), AntRuleClassifier.paper(rounds=100)],
    ids=["default", "paper"],
)
def test_plotting_overhead_and_cancel_latency(magic_split, model):
    """Build figures from every snapshot. The longest step bounds the cancellation latency."""
    X, y, _, _ = magic_split
    max_intervals = []

    def fit_with_plots():
        timestamps = [time.perf_counter()]

        def draw_snapshot(step):
            timestamps.append(time.perf_counter())
            if step.snapshot:
                build_colony_figures(step.snapshot)

        model.fit(X, y, progress=draw_snapshot)
        max_intervals.append(np.diff(timestamps).max())

    seconds = time_jobs(plain=lambda: model.fit(X, y), plotted=fit_with_plots)
    overhead = seconds["plotted"] / seconds["plain"] - 1
    print(f"\n{seconds['plain']:.2f} s; plotting adds {overhead:.1%};", end=" ")
    print(f"longest step {max(max_intervals):.2f} s")
    assert overhead < 0.1
    assert max(max_intervals) < 0.5
