"""The two-phase method against its paper, and its c-means against scikit-fuzzy."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.relevance import standardize_columns
from ssdesk.core.splitting import (
    assign_stratified_folds,
    sample_fraction_mask,
    sample_per_class_mask,
)
from ssdesk.data.read import read_table
from ssdesk.data.sample_tables import generate_sample_source
from ssdesk.data.samples import SAMPLES
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.two_phase.classifier import TwoPhaseClassifier
from ssdesk.methods.two_phase.cmeans import compute_memberships, iter_cmeans
from tests.benchmarks.harness import (
    ANT_TABLES,
    TWO_PHASE_TABLES,
    compute_mean_scores,
    print_scores,
    run_paper_study,
    run_study,
    time_jobs,
)
from tests.shared_data import load_table

PAPER_MEAN_COLUMN_COUNT = 3.0  # The mean of the paper's Table 9.
SHIFTED_TABLES = ("iris", "wine", "wdbc", "wbc", "thyroid", "pima", "banana", "ionosphere")


def test_mean_accuracy_exceeds_paper_best_with_as_few_columns():
    result = run_paper_study("two-phase", label_budgets=[0.5])
    accuracy, column_counts = compute_mean_scores(result), compute_mean_scores(result, "columns")
    print_scores(accuracy, "Accuracy on the unlabelled half, mean of ten runs")
    print_scores(column_counts, "Columns kept")
    assert accuracy["two-phase"].mean() >= 82
    assert column_counts["two-phase"].mean() <= PAPER_MEAN_COLUMN_COUNT


def test_accuracy_with_many_classes():
    accuracy = compute_mean_scores(
        run_paper_study("two-phase", ["pendigits", "soybean"], label_budgets=[0.5])
    )
    print_scores(accuracy, "Ten and nineteen classes, half of the rows labelled")
    assert (accuracy["two-phase"] - accuracy["two-phase:paper"]).min() >= 15


def test_accuracy_on_held_out_tables():
    tables = [table for table in ANT_TABLES if table not in TWO_PHASE_TABLES]
    accuracy = compute_mean_scores(
        run_study(tables, ["two-phase", "two-phase:paper", "tree", "1nn"], [0.1])
    )
    print_scores(accuracy, "Test accuracy at 10% labels")
    assert accuracy.mean().idxmax() == "two-phase"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_no_fold_of_a_sample_falls_to_chance(sample, tmp_path):
    path = tmp_path / "sample.csv"
    path.write_bytes(generate_sample_source(sample.id).data)
    table = read_table(path)
    dataset, _ = encode_dataset(table.X, table.y, DEFAULT_TEXT_MODEL)
    accuracies = []
    for rng in map(np.random.default_rng, range(10 if sample.labels_per_class else 1)):
        indices = dataset.labelled_indices
        if sample.labels_per_class:
            indices = np.flatnonzero(sample_per_class_mask(dataset.y, sample.labels_per_class, rng))
        fold_ids = assign_stratified_folds(dataset.y[indices], 5, rng)
        for fold in range(5):
            hidden = np.setdiff1d(dataset.labelled_indices, indices[fold_ids != fold])
            predictor, _ = TwoPhaseClassifier().fit_dataset(dataset.without_labels(hidden))
            predictions = predictor.predict(dataset.values[hidden])
            accuracies.append((predictions == dataset.y[hidden]).mean())
    chance = dataset.class_counts.max() / len(dataset.labelled_indices)
    print(f"\n{sample.id}: the worst fold {min(accuracies):.0%}, chance {chance:.0%}")
    assert min(accuracies) >= chance + 0.3 * (1 - chance)


def test_phase_two_gains_where_unlabelled_rows_are_shifted():
    """Each column of the unlabelled rows moves by a normal draw of `shift` standard deviations."""
    records = []
    for table, shift, seed in product(SHIFTED_TABLES, (0, 0.5, 1), range(5)):
        X, y = load_table(table)
        X, y, rng = X.to_numpy(float), pd.factorize(y)[0], np.random.default_rng(100 + seed)
        is_labelled = sample_fraction_mask(y, max(0.1, 40 / len(y)), rng)
        X = X + np.outer(~is_labelled, shift * X.std(axis=0) * rng.normal(size=X.shape[1]))
        y_partial = np.where(is_labelled, y, -1)
        models = {
            "labelled only": TwoPhaseClassifier().fit(X[is_labelled], y[is_labelled]),
            "default": TwoPhaseClassifier().fit(X, y_partial),
            "nearest": TwoPhaseClassifier(pairing="nearest").fit(X, y_partial),
        }
        scores = {key: each.score(X[~is_labelled], y[~is_labelled]) for key, each in models.items()}
        records.append({"shift": shift, **scores})
    accuracy = 100 * pd.DataFrame(records).groupby("shift").mean()
    print_scores(accuracy, "Accuracy on the unlabelled rows, by shift")
    gains = accuracy["default"] - accuracy["labelled only"]
    assert gains[0] >= -1
    assert gains[[0.5, 1]].min() >= 3


def test_c_means_is_three_times_as_fast_as_scikit_fuzzy():
    skfuzzy = pytest.importorskip("skfuzzy")
    points = standardize_columns(load_table("magic")[0].to_numpy())
    initial_centres = points[np.random.default_rng(0).choice(len(points), 10)] + 0.01
    initial_memberships = compute_memberships(
        compute_squared_distances(initial_centres, points), 2.0
    )
    iteration_count = len(list(iter_cmeans(points, initial_centres, 2.0, 50)))
    seconds = time_jobs(
        ours=lambda: list(iter_cmeans(points, initial_centres, 2.0, iteration_count)),
        peer=lambda: skfuzzy.cmeans(
            points.T, 10, 2.0, error=0, maxiter=iteration_count, init=initial_memberships
        ),
    )
    milliseconds = {
        name: f"{1000 * total / iteration_count:.2f}" for name, total in seconds.items()
    }
    print(f"\nms per iteration: {milliseconds}, {seconds['peer'] / seconds['ours']:.1f} times")
    assert seconds["peer"] >= 3 * seconds["ours"]
