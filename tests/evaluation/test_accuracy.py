"""Cross-validated accuracy estimates: interval coverage, calibration and data leakage."""

import os
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.intervals import compute_wilson_interval
from ssdesk.data.edit import with_group
from ssdesk.evaluation.accuracy_tables import build_accuracy_table, build_class_table
from ssdesk.evaluation.checks import CheckCode
from ssdesk.evaluation.cross_validation import plan_cross_validation
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.supervised_baseline import predict_supervised_baseline
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.predictor import Diagnostics
from ssdesk.methods.registry import SELECTORS
from ssdesk.project.final_labels import Status, combine_final_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.opening import open_file
from ssdesk.project.training import run_labeller
from tests.evaluation.helpers import (
    collect_failures,
    compute_correct_mask,
    compute_true_accuracy,
    make_blobs,
    make_labelled_project,
    run_knn,
    take_per_class,
)
from tests.methods.conformance import copy_by_serialization
from tests.projects import AWKWARD_DIRECTORY, make_estimator_config
from tests.scoring import compute_calibration_error


def assert_interval_covers_truth(run, y_true):
    assert run.estimate.low <= compute_true_accuracy(run, y_true) <= run.estimate.high


def get_labelled_rows(dataset):
    return {tuple(row) for row in dataset.values[dataset.labelled_indices]}


def test_interval_covers_true_accuracy_and_is_close_to_wilson_width():
    errors, is_covered = [], []
    for seed in range(20):
        frame, y_true = make_blobs(seed=seed)
        run = run_knn(make_labelled_project(frame, y_true, 60), neighbour_count=5)
        estimate, actual_accuracy = run.estimate, compute_true_accuracy(run, y_true)
        errors.append(estimate.accuracy - actual_accuracy)
        is_covered.append(estimate.low <= actual_accuracy <= estimate.high)
        if not estimate.is_reweighted:
            low, high = compute_wilson_interval(estimate.accuracy, 60)
            assert 1 < (estimate.high - estimate.low) / (high - low) <= 1.4
    assert abs(np.mean(errors)) < 0.03
    assert np.mean(is_covered) >= 0.9


def test_thread_count_does_not_change_the_estimate(monkeypatch):
    frame, y_true = make_blobs(900)
    project, estimates = make_labelled_project(frame, y_true, 600), []
    for core_count in (1, 3):
        monkeypatch.setattr(os, "process_cpu_count", lambda core_count=core_count: core_count)
        estimates.append(run_labeller(project, make_estimator_config("two-phase")).estimate)
    serial, parallel = estimates
    assert (serial.accuracy, serial.baseline_accuracy) == (
        parallel.accuracy,
        parallel.baseline_accuracy,
    )
    assert np.array_equal(serial.y_pred, parallel.y_pred)


def test_each_label_is_scored_once_out_of_fold():
    frame, y_true = make_blobs(100)
    fitted_datasets, baseline_calls = [], []

    def record_baseline(dataset, query_values, seed, reporter):
        baseline_calls.append((get_labelled_rows(dataset), {tuple(row) for row in query_values}))
        return np.zeros(len(query_values), dtype=np.intp)

    run = run_knn(
        make_labelled_project(frame, y_true, 40),
        fitted_datasets=fitted_datasets,
        baseline=record_baseline,
    )
    assert sorted(run.estimate.row_indices) == list(range(40))
    for fold, (training_rows, scored_rows) in zip(fitted_datasets[1:], baseline_calls, strict=True):
        assert (
            training_rows
            == get_labelled_rows(fold)
            == get_labelled_rows(fitted_datasets[0]) - scored_rows
        )
        assert len(fold.y) == 100  # Held-out rows stay, without their labels.


def test_hidden_labels_are_excluded_from_every_fit():
    frame, y_true = make_blobs(200)
    project, fitted_datasets = (
        make_labelled_project(frame, y_true, 200).hide_labels(per_class=10),
        [],
    )
    run = run_knn(project, fitted_datasets=fitted_datasets)
    visible_rows = {tuple(row) for row in frame.to_numpy()[~project.edits.is_hidden]}
    assert len(fitted_datasets) == 11
    assert all(get_labelled_rows(dataset) <= visible_rows for dataset in fitted_datasets)
    assert run.true_accuracy == compute_true_accuracy(run, y_true)


def test_selector_is_refitted_in_each_fold(monkeypatch):
    label_counts = []

    @dataclass(kw_only=True, eq=False, repr=False)
    class MeanDifferenceSelector(BaseSelector):
        id = title = "mean-difference"

        def _select_features(self, dataset, rng, reporter):
            label_counts.append(len(dataset.labelled_indices))
            class_means = [dataset.values[dataset.y == code].mean(axis=0) for code in (0, 1)]
            differences = class_means[0] - class_means[1]
            return np.argsort(-np.abs(differences))[:15], Diagnostics()

    monkeypatch.setitem(SELECTORS, "mean-difference", MeanDifferenceSelector)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 400)).round(2)).add_prefix("g")
    project = make_labelled_project(frame, np.array(["a", "b"] * 35, dtype=object), 40)
    run = run_knn(replace(project, selector=EstimatorConfig("mean-difference")), neighbour_count=5)
    assert label_counts == [40] + [36] * 10
    assert run.estimate.low < 0.5 < run.estimate.high


def test_random_labels_give_chance_accuracy_and_confidence():
    frame, y_true = make_blobs(1_000, separation=0)
    run = run_knn(make_labelled_project(frame, y_true, 300), baseline=predict_supervised_baseline)
    assert run.estimate.low < 0.5 < run.estimate.high
    assert run.estimate.baseline_accuracy == pytest.approx(0.5, abs=0.08)
    assert run.predictions.confidence.mean() < 0.58


def test_confidence_of_accepted_rows_is_calibrated():
    frame, y_true = make_blobs(3_000, class_priors=(0.3, 0.4, 0.3), separation=1.2)
    project = make_labelled_project(frame, y_true, 600)
    run = run_knn(project, neighbour_count=7)
    is_correct = compute_correct_mask(run, y_true)
    assert compute_calibration_error(run.predictions.confidence[600:], is_correct[600:]) < 0.05
    for threshold in (0.5, 0.7):
        final_labels = combine_final_labels(project.labels, replace(run, threshold=threshold))
        is_accepted = final_labels.status == Status.PREDICTED
        mean_confidence = final_labels.confidence[is_accepted].mean()
        assert mean_confidence == pytest.approx(is_correct[is_accepted].mean(), abs=0.05)
        assert f"{is_accepted.sum():,}" in final_labels.acceptance_summary
        assert f"{mean_confidence:.0%}" in final_labels.acceptance_summary


def test_quota_sample_is_reweighted_by_class_priors():
    frame, y_true = make_blobs(2_000, class_priors=(0.9, 0.05, 0.05), separation=1.8)
    run = run_knn(
        make_labelled_project(frame, y_true, take_per_class(y_true, 50)), neighbour_count=9
    )
    assert_interval_covers_truth(run, y_true)
    assert run.estimate.majority_accuracy == pytest.approx(0.95, abs=0.15)
    is_predicted_rare = (run.predictions.y_pred == 1) & (run.given < 0)
    precision = build_class_table(run.estimate, run.classes, *run.count_rows_per_class()).rows[1][3]
    assert precision == pytest.approx(
        compute_correct_mask(run, y_true)[is_predicted_rare].mean(), abs=0.25
    )
    assert np.array_equal(
        copy_by_serialization(run.estimate).class_priors, run.estimate.class_priors
    )


def test_quota_sample_of_balanced_classes_is_not_reweighted():
    frame, y_true = make_blobs(separation=3)
    assert not run_knn(
        make_labelled_project(frame, y_true, take_per_class(y_true, 20))
    ).estimate.is_reweighted


def make_patient_frame(patient_count=60, visit_count=5):
    """Each patient's rows are nearly equal, and are independent of other patients' classes."""
    rng, patient_ids = np.random.default_rng(0), np.repeat(np.arange(patient_count), visit_count)
    values = rng.normal(size=(patient_count, 2))[patient_ids] + rng.normal(
        scale=0.001, size=(len(patient_ids), 2)
    )
    frame = pd.DataFrame(values, columns=["u", "v"])
    frame["patient"] = [f"p{patient_id}" for patient_id in patient_ids]
    return frame, rng.choice(np.array(["ill", "well"], dtype=object), patient_count)[patient_ids]


def group_by_patient(project):
    return project.with_table(with_group(project.table, "patient"))


def test_group_shares_a_fold_and_counts_as_one_sample():
    frame, y_true = make_patient_frame()
    run = run_knn(group_by_patient(make_labelled_project(frame, y_true, 150)))
    assert_interval_covers_truth(run, y_true)
    low, high = compute_wilson_interval(run.estimate.accuracy, 30)
    assert run.estimate.high - run.estimate.low == pytest.approx(1.28 * (high - low), rel=0.1)


def test_single_group_gives_no_estimate():
    frame, y_true = make_blobs(100)
    frame["patient"] = np.repeat(list("abcde"), 20)
    run, failures = collect_failures(
        run_knn, group_by_patient(make_labelled_project(frame, y_true, 20))
    )
    assert run.estimate is None
    assert CheckCode.SINGLE_GROUP in failures


def test_duplicated_labelled_rows_do_not_inflate_the_estimate():
    frame, y_true = make_blobs(separation=0.5)
    row_indices = np.concatenate([np.arange(100), np.arange(600)])
    run = run_knn(make_labelled_project(frame.iloc[row_indices], y_true[row_indices], 200))
    assert_interval_covers_truth(run, y_true[row_indices])
    assert run.estimate.accuracy < 0.7


@pytest.mark.parametrize("label_count", [300, 600], ids=["half", "all"])
def test_naturally_occurring_duplicates_are_not_grouped(label_count):
    bits = np.random.default_rng(0).integers(2, size=(600, 5))
    y_true = np.array(["even", "odd"], dtype=object)[bits.sum(axis=1) % 2]
    run = run_knn(
        make_labelled_project(pd.DataFrame(bits, columns=list("pqrst")), y_true, label_count)
    )
    assert run.estimate.accuracy > 0.95  # Parity can only be memorized.


def test_column_missing_in_unlabelled_rows_does_not_inflate_the_estimate():
    frame, y_true = make_blobs(separation=0)
    frame["refund"] = np.where(np.arange(600) < 100, 10.0 * (y_true == "c00"), np.nan)
    run = run_knn(make_labelled_project(frame, y_true, 100))
    assert_interval_covers_truth(run, y_true)


def test_queried_labels_are_trained_on_but_not_scored():
    frame, y_true = make_blobs()
    annotations = [Annotation(row, y_true[row], "queue") for row in range(100, 130)]
    spot_checks = [Annotation(row, y_true[row], "spot check") for row in range(200, 205)]
    fitted_datasets = []
    run = run_knn(
        make_labelled_project(frame, y_true, 20).with_annotations(annotations + spot_checks),
        fitted_datasets=fitted_datasets,
    )
    assert sorted(run.estimate.row_indices) == [*range(20), *range(200, 205)]
    queried_rows = {tuple(row) for row in frame.to_numpy()[100:130]}
    assert all(queried_rows <= get_labelled_rows(dataset) for dataset in fitted_datasets)
    assert (
        run_knn(make_labelled_project(frame, y_true, 9).with_annotations(annotations)).estimate
        is None
    )


def test_corrections_are_scored_against_the_original_labels():
    frame, y_true = make_blobs(separation=0.7)
    y_boundary = np.where(frame.u + frame.v > 0.7, "c01", "c00")
    annotations = [Annotation(row, str(y_boundary[row]), "correction") for row in range(150)]
    run = run_knn(
        make_labelled_project(frame, y_true, 150).with_annotations(annotations), neighbour_count=5
    )
    assert np.array_equal(
        np.array(run.classes)[run.estimate.y_true], y_true[run.estimate.row_indices]
    )
    assert_interval_covers_truth(run, y_true)


def test_estimate_requires_two_labels_per_class():
    frame, y_true = make_blobs(class_priors=[1 / 12] * 12, separation=5)
    run, failures = collect_failures(
        run_knn, make_labelled_project(frame, y_true, take_per_class(y_true, 1))
    )
    assert run.estimate is None
    assert CheckCode.SINGLETON_CLASSES in failures
    run = run_knn(make_labelled_project(frame, y_true, take_per_class(y_true, 2)))
    assert run.estimate.fold_count == 2
    assert_interval_covers_truth(run, y_true)


def test_rare_class_file():
    project = open_file(AWKWARD_DIRECTORY / "rare_class.csv")
    run, failures = collect_failures(run_labeller, project, make_estimator_config("auto"))
    assert run.classes == ("finch", "heron", "thrush")
    assert "heron" in failures[CheckCode.RARE_CLASSES]["classes"]
    final_labels, y_given = combine_final_labels(project.labels, run), project.labels.given
    assert np.array_equal(final_labels.class_codes[y_given >= 0], y_given[y_given >= 0])
    wing_lengths = project.table.get_column("wing_cm").values
    y_true = np.where(wing_lengths < 14, "finch", np.where(wing_lengths < 32, "thrush", "heron"))
    assert compute_true_accuracy(run, y_true) >= 0.9
    class_table = build_class_table(run.estimate, run.classes, *run.count_rows_per_class())
    assert class_table.rows[1][3:] == (None,) * 4
    accuracy_table = build_accuracy_table(run.estimate, run.classes, None)
    assert "nan" not in repr((accuracy_table.rows, class_table.rows, run.summary)).lower()


def test_large_dataset_uses_one_fold_and_an_unlabelled_sample():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(40_000) < 20_000, rng.integers(3, size=40_000), -1)
    dataset = encode_dataset(rng.normal(size=(40_000, 2)), y)[0]
    plan = plan_cross_validation(dataset, dataset.y, None, rng)
    assert [len(fold) for fold in plan.folds] == [4_000]
    assert np.array_equal(plan.dataset.values[20_000:], dataset.values[plan.unlabelled_indices])
    assert len(plan.unlabelled_indices) == 3_000
