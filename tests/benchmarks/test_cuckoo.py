"""The cuckoo search against its paper and niapy, and both selectors on a very wide table."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ssdesk.evaluation.selection import evaluate_selection
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.feature_selection.cuckoo import CuckooSelector
from tests.benchmarks.harness import (
    ANT_TABLES,
    CUCKOO_TABLES,
    compute_mean_scores,
    print_scores,
    run_paper_study,
    run_study,
    time_jobs,
)
from tests.benchmarks.shapes import generate_frame
from tests.methods.planted import make_parity_table
from tests.shared_data import ROOT, load_table

BEST_KNOWN_FITNESS = {
    "breast-w": 0.67986,
    "mushroom-full": 0.85343,
    "soybean": 0.7707,
    "chess": 0.6232,
}
EQUATION_6 = {"objective": "paper", "keep": "fittest"}

WIDE_TABLE_SCRIPT = """
import json, resource, sys
from ssdesk.evaluation.pipeline import EstimatorConfig
from tests.methods.planted import make_planted_table

runs = []
for seed, shift in enumerate([1.0, 1.5, 2.0, 3.0, 5.0]):
    X, y, planted = make_planted_table(200, 20_000, shift=shift, seed=seed)
    support = EstimatorConfig(sys.argv[1]).build_estimator().fit(X, y).get_support()
    runs.append([int(support.sum()), int(support[planted].sum())])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([runs, peak * (1 if sys.platform == "darwin" else 1024)]))
"""


@pytest.mark.parametrize("table", BEST_KNOWN_FITNESS)
def test_default_search_reaches_best_known_fitness(table):
    X, y = load_table(table)

    def compute_best_fitness(selector):
        return selector.fit(X.astype("category"), y).findings_.snapshot.best_fitness[-1]

    selectors = (CuckooSelector(**EQUATION_6, random_state=seed) for seed in range(10))
    default_fitness = np.array([compute_best_fitness(selector) for selector in selectors])
    paper_fitness = np.mean(
        [compute_best_fitness(CuckooSelector.paper(random_state=seed)) for seed in range(10)]
    )
    success_count = np.count_nonzero(default_fitness >= BEST_KNOWN_FITNESS[table] - 5e-5)
    print(f"\n{table}: {default_fitness.max():.5f} in {success_count} of 10 seeds;", end=" ")
    print(f"paper settings {paper_fitness:.3f}")
    assert success_count >= 9


@pytest.mark.parametrize(("column_count", "order"), [(40, 3), (200, 2), (40, 4)])
def test_planted_parity_is_found(column_count, order):
    ablations = {
        "default": {},
        "no finish": {"finish": False},
        "one iteration": {"iterations": 1},
        "no abandonment": {"abandon": 0},
    }
    success_counts = dict.fromkeys(ablations, 0)
    for seed in range(10):
        X, y, parity_columns = make_parity_table(600, column_count, order, seed=100 + seed)
        for name, hyperparameters in ablations.items():
            support = CuckooSelector(**hyperparameters, random_state=seed).fit(X, y).get_support()
            success_counts[name] += int(
                support[parity_columns].all() and support.sum() <= order + 2
            )
    print(f"\nParity of {order} among {column_count} columns, of 10 runs: {success_counts}")
    assert success_counts["default"] >= 9


def test_selection_with_500_classes_takes_ten_seconds():
    frame = generate_frame(row_count=20_000, class_count=500, label_count=3_000)
    dataset, _ = encode_dataset(frame.iloc[:, :-1], frame.iloc[:, -1])
    seconds = time_jobs(1, ours=lambda: evaluate_selection(CuckooSelector(), dataset))["ours"]
    print(f"\n500 classes, with the folds and resamples: {seconds:.1f} s")
    assert seconds <= 10


def measure_reduction_and_loss(tables):
    result = run_study(tables, ["cuckoo", "cuckoo:paper", "genetic", "pso", "all"], [1.0])
    removed, accuracy = compute_mean_scores(result, "removed"), compute_mean_scores(result)
    print_scores(removed, "Columns removed, %")
    print_scores(accuracy, "A tree's accuracy, with the selection inside ten folds")
    print_scores(compute_mean_scores(result, "bayes_accuracy"), "That of naive Bayes")
    return removed["cuckoo"], accuracy["all"] - accuracy["cuckoo"]


def test_removes_most_columns_with_small_accuracy_loss():
    removed, accuracy_loss = measure_reduction_and_loss(CUCKOO_TABLES)
    assert removed.mean() >= 70
    assert accuracy_loss.mean() <= 2
    assert accuracy_loss.max() <= 4


def test_accuracy_loss_on_held_out_tables():
    _, accuracy_loss = measure_reduction_and_loss(
        [table for table in ANT_TABLES if table not in CUCKOO_TABLES]
    )
    assert accuracy_loss.mean() <= 2


def test_paper_protocol_reproduces_reduction():
    result = run_paper_study("cuckoo")
    for metric in ("removed", "test_accuracy", "bayes_accuracy", "iterations"):
        print_scores(compute_mean_scores(result, metric), metric)
    assert compute_mean_scores(result, "removed")["cuckoo:paper"].mean() == pytest.approx(64, abs=6)


def test_throughput_is_thirty_times_that_of_niapy():
    niapy = pytest.importorskip("niapy")
    X, y = load_table("mushroom-full")
    X = X.astype("category")
    codes = X.apply(lambda column: column.cat.codes).assign(label=pd.factorize(y)[0])
    dataset, _ = encode_dataset(X, y)  # Both sides start from encoded columns.
    fitness_cache, subset_counts = {}, {}

    class Dependency(niapy.problems.Problem):
        def _evaluate(self, position):
            columns = tuple(X.columns[position > 0.5])
            if columns and columns not in fitness_cache:
                groups = codes.groupby(list(columns), sort=False)["label"]
                gamma = (groups.transform("nunique") == 1).mean()
                fitness_cache[columns] = gamma * (1 - len(columns) / X.shape[1])
            return -fitness_cache.get(columns, 0)

    def run_niapy():
        fitness_cache.clear()
        search = niapy.task.Task(Dependency(X.shape[1], 0, 1), max_iters=20)
        niapy.algorithms.basic.CuckooSearch(population_size=20, seed=0).run(search)
        subset_counts["peer"] = len(fitness_cache)

    def run_cuckoo():
        diagnostics = CuckooSelector(**EQUATION_6).select_features(dataset)[1]
        subset_counts["ours"] = diagnostics.snapshot.evaluation_count

    seconds = time_jobs(round_count=5, ours=run_cuckoo, peer=run_niapy)
    rates = {name: round(subset_counts[name] / seconds[name]) for name in seconds}
    print(f"\nDistinct subsets per second: {rates}, {rates['ours'] / rates['peer']:.0f} times")
    assert rates["ours"] >= 30 * rates["peer"]


@pytest.mark.parametrize("selector", ["cuckoo", "mrmr"])
def test_planted_columns_are_found_among_twenty_thousand(selector):
    pytest.importorskip("resource")
    output = subprocess.check_output([sys.executable, "-c", WIDE_TABLE_SCRIPT, selector], cwd=ROOT)
    runs, peak_bytes = json.loads(output)
    print(f"\n{selector}: [chosen, planted among them] {runs}, peak {peak_bytes / 1e6:.0f} MB")
    assert peak_bytes < 1e9
    assert all(
        planted_count >= 3 and planted_count > selected_count / 2
        for selected_count, planted_count in runs
    )
