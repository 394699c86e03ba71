"""Auto against a supervised random forest, on the tuning tables and on held-out tables."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_classification

from ssdesk.core.splitting import (
    assign_stratified_folds,
    sample_fraction_mask,
    sample_per_class_mask,
)
from ssdesk.evaluation.study.cells import build_study_estimator
from ssdesk.methods.ensemble.classifier import AutoClassifier
from tests.benchmarks.harness import (
    ANT_TABLES,
    HELD_OUT_TABLES,
    compute_mean_scores,
    create_study_table,
    load_study_table,
    print_scores,
    run_study,
    time_jobs,
)
from tests.shared_data import get_data_path

FOREST_SCRIPT = """
import sys
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

frame = pd.read_csv(sys.argv[1])
X, y = pd.get_dummies(frame.drop(columns="class")), frame["class"]
forest, is_labelled = RandomForestClassifier(100, random_state=0), y.notna()
print(cross_val_score(forest, X[is_labelled], y[is_labelled], cv=5).mean())
frame["label"] = forest.fit(X[is_labelled], y[is_labelled]).predict(X)
frame.to_csv(sys.argv[2], index=False)
"""


def compare_with_forest(is_tuning_set, budget):
    tables = ANT_TABLES
    if not is_tuning_set:
        tables = [*HELD_OUT_TABLES, create_study_table("digits", *load_digits(return_X_y=True))]
    scores = compute_mean_scores(run_study(tables, ["auto", "forest"], [budget]))
    scores = pd.DataFrame({name: scores[name] for name in ("auto", "forest")})
    scores["margin"] = scores["auto"] - scores["forest"]
    print_scores(scores, f"Test accuracy, ten folds, labels: {budget}")
    return scores


parametrize_table_sets = pytest.mark.parametrize(
    "is_tuning_set", [True, False], ids=["tuning", "held-out"]
)


@parametrize_table_sets
def test_accuracy_with_ten_percent_labelled(is_tuning_set):
    scores = compare_with_forest(is_tuning_set, 0.1)
    assert scores["auto"].mean() >= (76.0 if is_tuning_set else scores["forest"].mean())
    assert scores["margin"].min() >= -2


def compute_rough_proportions(proportions, rng):
    """Half of the classes are a third too large, and the others a third too small."""
    signs = np.where(rng.permutation(len(proportions)) % 2 == rng.integers(2), 1, -1)
    return proportions * (1 + signs / 3)


def score_class_priors(dataset):
    """Test accuracies over ten folds, with four labels per class."""
    rng, records = np.random.default_rng(0), []
    fold_ids = assign_stratified_folds(dataset.y, 10, rng)
    for fold in range(10):
        training_set, test_set = (dataset.take_rows((fold_ids == fold) == each) for each in (0, 1))
        proportions = training_set.class_counts / len(training_set.y)
        labellers = {
            "forest": build_study_estimator("forest"),
            "auto": AutoClassifier(),
            "true": AutoClassifier(class_prior=proportions),
            "rough": AutoClassifier(class_prior=compute_rough_proportions(proportions, rng)),
        }
        training_set = training_set.without_labels(~sample_per_class_mask(training_set.y, 4, rng))
        class_codes, record = np.flatnonzero(training_set.class_counts), {}
        for name, labeller in labellers.items():
            y_pred = class_codes[labeller.fit_dataset(training_set)[0].predict(test_set.values)]
            record[name] = 100 * np.mean(y_pred == test_set.y)
        records.append(record)
    return pd.DataFrame(records).mean()


@parametrize_table_sets
def test_class_proportions_with_four_labels_per_class(is_tuning_set):
    names = ANT_TABLES if is_tuning_set else HELD_OUT_TABLES
    scores = pd.DataFrame(
        {name: score_class_priors(load_study_table(name).dataset) for name in names}
    ).T
    print_scores(scores, "Test accuracy without, with true and with rough proportions")
    means = scores.mean()
    assert means["true"] >= means["forest"] + 7
    assert means["rough"] > means["auto"]


@pytest.mark.parametrize("table_name", ["magic", "pendigits", "mushroom", "chess", "nursery"])
def test_label_command_takes_no_more_cpu_than_a_forest_script(table_name, tmp_path):
    frame = pd.read_csv(get_data_path("tables", f"{table_name}.csv")).sample(2_300, random_state=0)
    frame["class"] = frame["class"].astype(str).where(np.arange(2_300) % 10 == 0)
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    commands = {
        "ssdesk": ["-m", "ssdesk", "label", path, "--out", tmp_path / "out.csv"],
        "script": ["-c", FOREST_SCRIPT, path, tmp_path / "out.csv"],
    }
    # Both start with bytecode, as an installed package does: the first round writes it.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(tmp_path), "PYTHONDONTWRITEBYTECODE": ""}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds = dict.fromkeys(commands, float("inf"))
    for _ in range(4):
        for name, arguments in commands.items():
            (tmp_path / "out.csv").unlink(missing_ok=True)
            start = sum(os.times()[2:4])
            subprocess.run(
                [sys.executable, *arguments], env=environment, capture_output=True, check=True
            )
            seconds[name] = min(seconds[name], sum(os.times()[2:4]) - start)
    print(f"\n{table_name}: ssdesk {seconds['ssdesk']:.2f} s, script {seconds['script']:.2f} s")
    assert seconds["ssdesk"] <= seconds["script"]


def test_faster_and_more_accurate_than_coforest():
    wrapper = pytest.importorskip("sslearn.wrapper")
    dataset, rng = load_study_table("magic").dataset, np.random.default_rng(0)
    is_test = assign_stratified_folds(dataset.y, 10, rng) == 0
    X, y_true = dataset.values[~is_test], dataset.y[~is_test]
    y = np.where(sample_fraction_mask(y_true, 0.1, rng), y_true, -1)
    auto, peer = AutoClassifier(), wrapper.CoForest(random_state=0)
    seconds = time_jobs(auto=lambda: auto.fit(X, y), peer=lambda: peer.fit(X, y))
    auto_accuracy, peer_accuracy = (
        np.mean(model.predict(dataset.values[is_test]) == dataset.y[is_test])
        for model in (auto, peer)
    )
    print(f"\nmagic: Auto {auto_accuracy:.1%} in {seconds['auto']:.2f} s,", end=" ")
    print(f"CoForest {peer_accuracy:.1%} in {seconds['peer']:.2f} s")
    assert seconds["peer"] >= 5 * seconds["auto"]
    assert auto_accuracy > peer_accuracy


@pytest.mark.parametrize(("row_count", "label_count"), [(100_000, 1_000), (20_000, 10_000)])
def test_time_scales_linearly_with_row_count(row_count, label_count):
    X, y_true = make_classification(10 * row_count, n_informative=8, n_classes=4, random_state=0)
    row_indices = np.arange(10 * row_count)
    y_small = np.where(row_indices < label_count, y_true, -1)
    y_large = (
        y_small if label_count == 1_000 else np.where(row_indices < 10 * label_count, y_true, -1)
    )
    seconds = time_jobs(
        round_count=2,
        small=lambda: AutoClassifier().fit(X[:row_count], y_small[:row_count]),
        large=lambda: AutoClassifier().fit(X, y_large),
    )
    print(f"\n{row_count:,} rows, {label_count:,} labels: {seconds['small']:.2f} s;", end=" ")
    print(f"{10 * row_count:,} rows, {np.sum(y_large >= 0):,} labels: {seconds['large']:.2f} s")
    assert seconds["large"] <= 12 * seconds["small"]
