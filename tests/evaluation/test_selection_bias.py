import numpy as np
import pandas as pd
import pytest

from ssdesk.data.edit import with_roles
from ssdesk.evaluation.accuracy_tables import compute_class_scores
from ssdesk.evaluation.class_totals import estimate_class_totals
from ssdesk.project.final_labels import combine_final_labels
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.labels import Annotation
from ssdesk.project.learning_curve import advise_on_labelling, select_comparable_runs
from ssdesk.project.opening import open_file
from ssdesk.project.review import build_queue
from ssdesk.project.training import run_labeller
from tests.evaluation.helpers import (
    compute_true_accuracy,
    make_blobs,
    make_labelled_project,
    run_knn,
)
from tests.methods.conformance import copy_by_serialization
from tests.projects import make_estimator_config
from tests.shared_data import get_data_path


def run_on_labels(frame, y_true, labelled_rows):
    return run_knn(make_labelled_project(frame, y_true, labelled_rows), neighbour_count=9)


def add_spot_checks(project, y_true, seed=0):
    row_indices = build_queue(project, "spot check", 40, seed=seed).row_indices
    labels = (Annotation(index, str(y_true[index]), "spot check") for index in row_indices)
    return project.with_annotations(labels)


def is_covered(run, y_true):
    return run.estimate.low <= compute_true_accuracy(run, y_true) <= run.estimate.high


def make_dated_blobs(seed=0):
    """The class of a late row is inverted."""
    frame, y_true = make_blobs(separation=2, seed=seed)
    frame["date"] = pd.date_range("2021-01-01", periods=len(frame))
    y_true[300:] = np.where(y_true[300:] == "c00", "c01", "c00")
    return frame, y_true


@pytest.mark.parametrize("role", ["feature", "ignored"])
def test_early_dates_withhold_every_rate(role):
    project = make_labelled_project(*make_dated_blobs(), 100)
    project = project.with_table(with_roles(project.table, {"date": role}))
    run = run_knn(project, neighbour_count=9)
    difference = copy_by_serialization(run.selection_bias).difference
    assert run.estimate is None
    assert (difference.code, difference.column_names) == ("dates", ("date",))
    assert difference.date_range == ("1 January 2021", "10 April 2021")
    final_labels = combine_final_labels(project.labels, run)
    assert "%" not in final_labels.acceptance_summary
    assert final_labels.confidence_title == "Score"


def test_a_feature_that_decided_the_labelling_is_named():
    frame, y_true = make_blobs()
    frame["age"] = np.random.default_rng(1).integers(20, 80, 600)
    run = run_on_labels(frame, y_true, np.flatnonzero(frame.age < 40)[::3])
    assert run.selection_bias.difference.column_names == ("age",)


def test_clear_cases_are_detected_by_confidence():
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=1_500)
    values = rng.normal(size=(1_500, 12)) + 0.6 * codes[:, None]
    is_clear = (values.mean(axis=1) - 0.3) * (2 * codes - 1) > 0.3
    frame = pd.DataFrame(values).add_prefix("x").round(3)
    run = run_on_labels(frame, np.array(["a", "b"], object)[codes], np.flatnonzero(is_clear)[::6])
    assert run.selection_bias.difference.code == "easier"


def test_the_top_of_a_file_sorted_by_class_is_detected():
    frame, y_true = make_blobs(separation=0)
    assert run_on_labels(frame, np.sort(y_true), 350).selection_bias.difference.code == "order"


@pytest.mark.parametrize(("id_step", "is_stated"), [(1, True), (7, False)])
def test_ids_that_only_count_rows_do_not_suggest_an_order(id_step, is_stated):
    frame, y_true = make_blobs()
    frame["ticket_id"] = [f"T-{900 + id_step * index}" for index in frame.index]
    assert (run_on_labels(frame, y_true, 80).estimate is not None) == is_stated


def test_the_first_rows_of_a_shuffled_file_get_a_figure():
    runs = [run_on_labels(*make_blobs(seed=seed), 60) for seed in range(20)]
    assert sum(run.estimate is not None for run in runs) >= 19
    assert sum(run.unlabelled_group is not None for run in runs) <= 1


def test_queried_rows_are_not_selection_bias():
    frame, y_true = make_blobs(separation=2)
    boundary_rows = np.argsort(np.abs(frame.u.to_numpy() - 1))[:60]
    labels = [Annotation(int(row), y_true[row], "queue") for row in boundary_rows if row >= 30]
    run = run_knn(make_labelled_project(frame, y_true, 30).with_annotations(labels), 9)
    assert len(run.estimate.row_indices) == 30


@pytest.mark.parametrize("id_format", ["P{}", "{}", None])
def test_repeated_patients_do_not_flatter_the_estimate(id_format):
    rng, patient_ids = np.random.default_rng(0), np.repeat(np.arange(150), 6)
    # With an id, the rows of a patient are too spread out for their distances to show the groups.
    noise = rng.normal(scale=0.6 if id_format else 0.1, size=(900, 6))
    frame = pd.DataFrame(rng.normal(size=(150, 6))[patient_ids] + noise).add_prefix("x").round(3)
    if id_format:
        frame["patient_id"] = [id_format.format(1_000 + each) for each in patient_ids]
    y_true = rng.choice(np.array(["ill", "well"], dtype=object), 150)[patient_ids]
    run = run_knn(make_labelled_project(frame, y_true, 180))
    assert is_covered(run, y_true)
    assert run.estimate.sample_size < 90


@pytest.mark.parametrize("placeholder", ["pending", 0, None])
@pytest.mark.parametrize("class_priors", [(0.1,) * 10, (0.9, 0.1)], ids=["many", "unbalanced"])
def test_a_column_filled_in_with_the_label_is_set_aside(placeholder, class_priors):
    frame, y_true = make_blobs(1_500, class_priors, separation=2)
    expected = run_on_labels(frame, y_true, 100).estimate
    codes = np.unique(y_true, return_inverse=True)[1]
    outcomes = 50 * codes if placeholder == 0 else [f"code {code}" for code in codes]
    frame["outcome"] = np.where(frame.index < 100, np.array(outcomes, dtype=object), placeholder)
    project = make_labelled_project(frame, y_true, 100)
    assert [notice.column_name for notice in project.table.notice_records] == ["outcome"]
    assert run_knn(project, 9).estimate.accuracy == expected.accuracy
    assert len(with_roles(project.table, {"outcome": "feature"}).features) == 3


def test_spot_checks_give_an_estimate_and_calibrate_whatever_the_other_labels():
    covered_count, calibration_errors = 0, []
    for seed in range(20):
        frame, y_true = make_dated_blobs(seed)
        run = run_knn(add_spot_checks(make_labelled_project(frame, y_true, 100), y_true, seed), 9)
        assert run.estimate.is_spot_check
        assert len(run.estimate.row_indices) == 40
        covered_count += is_covered(run, y_true)
        mean_confidence = run.predictions.confidence[run.given < 0].mean()
        calibration_errors.append(mean_confidence - compute_true_accuracy(run, y_true))
    assert covered_count >= 17
    assert abs(np.mean(calibration_errors)) < 0.15


def test_spot_checks_join_a_fair_sample():
    frame, y_true = make_blobs()
    run = run_knn(add_spot_checks(make_labelled_project(frame, y_true, 100), y_true), 9)
    assert len(run.estimate.row_indices) == 140


def test_labels_that_a_rule_matches_are_not_scored():
    frame, y_true = make_blobs(1_500)
    project = make_labelled_project(frame, y_true, 150).with_rules([LabelRule("u > 1.8", "c01")])
    run = run_knn(project, 9)
    assert sorted(run.estimate.row_indices) == np.flatnonzero(frame.u[:150] <= 1.8).tolist()
    assert is_covered(run, y_true)


@pytest.mark.parametrize(("prior", "offset"), [(0.3, 0), (0.02, 12)], ids=["large", "far"])
def test_a_class_with_no_label_is_pointed_out(prior, offset):
    frame, y_true = make_blobs(1_500, ((1 - prior) / 2, (1 - prior) / 2, prior), separation=3)
    frame.loc[y_true == "c02", "v"] -= 9 + offset
    group = run_on_labels(frame, y_true, np.flatnonzero(y_true != "c02")[:100]).unlabelled_group
    assert set(y_true[group.example_indices[:10]]) == {"c02"}
    assert group.row_count == pytest.approx(1_500 * prior, rel=0.35)


def test_a_missed_rare_class_comes_before_the_accuracy():
    run = run_on_labels(*make_blobs(2_000, (0.98, 0.02), separation=0.3), 300)
    assert run.missed_classes == ["c01"]
    assert run.summary.index("c01") < run.summary.index("%")
    recall, low, high = compute_class_scores(run.estimate, run.classes)[1, 1]
    assert recall == low == 0 < high < 0.6
    assert run_on_labels(*make_blobs(separation=3), 100).missed_classes == []


def test_class_totals_correct_for_the_errors():
    is_held = []
    for seed in range(15):
        frame, y_true = make_blobs(2_000, (0.8, 0.2), separation=0.6, seed=seed)
        run, amounts = run_on_labels(frame, y_true, 200), np.exp(frame.u.to_numpy()) - 1
        for weights in (np.ones(len(y_true)), amounts) if run.estimate else ():
            totals = estimate_class_totals(
                run.estimate, run.given, run.predictions.y_pred, 2, weights
            )
            assert totals.expected.sum() == pytest.approx(weights.sum())
            is_held.append(totals.low[1] <= weights[y_true == "c01"].sum() <= totals.high[1])
        assert 2 * run.count_rows_per_class()[1][1] < 1.4 * np.count_nonzero(y_true == "c01")
    assert np.mean(is_held) >= 0.9


@pytest.mark.parametrize(("separation", "should_stop"), [(1, False), (6, True)])
def test_stopping_is_advised_only_by_stable_predictions(separation, should_stop):
    frame, y_true = make_blobs(separation=separation)
    runs = [run_on_labels(frame, y_true, label_count) for label_count in (40, 80, 82)]
    advice = advise_on_labelling(runs)
    assert (advice.added_count, advice.should_stop) == (42, should_stop)
    assert not advise_on_labelling(runs[1:]).should_stop


def test_the_learning_curve_has_runs_of_the_latest_settings():
    frame, y_true = make_blobs(200)
    runs = [
        run_labeller(make_labelled_project(table, y_true, count), make_estimator_config(method_id))
        for table, count, method_id in [
            (frame, 20, "two-phase"),
            (frame, 25, "cluster-label"),
            (frame[["u"]], 30, "two-phase"),
            (frame, 35, "two-phase"),
        ]
    ]
    assert select_comparable_runs(runs) == [runs[0], runs[3]]


@pytest.mark.parametrize("name", ["date_drift", "sites", "sorted_class", "easy", "missing_class"])
def test_biased_scenarios_state_no_figure(name):
    run = run_knn(open_file(get_data_path("scenarios", f"{name}.csv")), 9)
    assert run.estimate is None
    assert run.selection_bias is not None
