"""Whole runs on text and dates: checks, anomalies, inference, queues and studies."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ssdesk import UserError, suggest_rows
from ssdesk.data.table import ReadOptions
from ssdesk.data.text import embedding, features
from ssdesk.data.text.encoder import TextEncoder
from ssdesk.evaluation.checks import CheckCode
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.workers import ProcessBackend
from ssdesk.project.export import export_labels
from ssdesk.project.inference import apply_to_file
from ssdesk.project.review import build_queue
from ssdesk.project.row_explanation import find_nearest_labelled_rows
from ssdesk.project.row_map import compute_row_map
from ssdesk.project.runs import AnomalyReason
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.study_tables import to_study_table
from ssdesk.project.training import run_labeller, with_surrogate_rules
from tests.evaluation.helpers import (
    collect_failures,
    compute_true_accuracy,
    make_labelled_project,
    make_payments,
    run_knn,
)
from tests.projects import read_rows

FRAME, Y_TRUE = make_payments()
LABEL_COUNT = 60
NO_ROWS = np.empty(0, dtype=np.intp)


def make_payment_project(frame=FRAME, y_true=Y_TRUE, labelled_rows=LABEL_COUNT):
    return replace(make_labelled_project(frame, y_true, labelled_rows), text_model="none")


@cache
def make_trained_project():
    project = make_labelled_project(FRAME, Y_TRUE, LABEL_COUNT)
    return project.with_run(run_labeller(project, EstimatorConfig("auto")))


@pytest.fixture
def apply_run(tmp_path):
    def apply_run(frame, run=None):
        frame.to_csv(tmp_path / "new.csv", index=False)
        run = run or make_trained_project().runs[0]
        return apply_to_file(run, tmp_path / "new.csv", ReadOptions())

    return apply_run


def test_run_learns_from_text_and_keeps_no_encoding():
    run = make_trained_project().runs[0]
    assert [feature.kind for feature in run.predictor.features] == ["text", "date", "number"]
    assert run.predictor.features[0].encoded is None
    assert compute_true_accuracy(run, Y_TRUE) > 0.9
    assert run.estimate.baseline_accuracy > 0.8
    assert run.warnings == ()


def test_map_separates_classes_by_text():
    project = make_trained_project()
    row_map = compute_row_map(project, project.runs[0])
    positions = pd.DataFrame(row_map.positions)
    within_class = positions - positions.groupby(Y_TRUE[row_map.row_indices]).transform("mean")
    assert within_class.var().sum() < 0.75 * positions.var().sum()  # Chance gives 1.


def test_only_a_renamed_class_is_target_leakage():
    codes = np.arange(400) % 40
    regions = ("north", "south", "east", "west", "old")
    services = ("tax", "road", "park", "water", "fire", "health", "school", "police")
    names = np.array([f"{region} {service} office" for region in regions for service in services])
    frame = pd.DataFrame({"office": names[codes], "date": (19_000 + codes // 20).astype("M8[D]")})
    for y_true, expected in ((codes // 20, None), (codes, {"columns": ["office"]})):
        project = make_payment_project(frame, np.char.add("c", y_true.astype(str)), 300)
        assert collect_failures(run_knn, project)[1].get(CheckCode.TARGET_LEAKAGE) == expected


@pytest.mark.parametrize("column", ["date", "merchant"])
def test_selection_bias_is_detected_in_dates_and_text(column):
    project = make_payment_project(labelled_rows=FRAME[column].argsort().to_numpy()[:100])
    assert run_knn(project).selection_bias is not None


def test_run_on_irrelevant_dates_alone():
    run = run_labeller(make_payment_project(FRAME[["date"]]), EstimatorConfig("auto"))
    assert run.estimate.accuracy < 0.55


def test_new_merchants_and_later_dates_are_no_anomaly(apply_run):
    frame, y_true = make_payments(200, seed=1, start_date="2031-01-01")
    frame.loc[:3, "merchant"] = ["ZORBLAT QUUX", "🚆", "東京駅", "TRAIN " * 200_000]
    result = apply_run(frame)
    assert result.warnings == ()
    assert not result.predictions.anomaly_reason.any()
    assert np.mean(np.array(result.run.classes)[result.predictions.y_pred] == y_true) > 0.9


@pytest.mark.parametrize(
    "words",
    [
        [
            "my",
            "password",
            "was",
            "reset",
            "but",
            "the",
            "login",
            "page",
            "still",
            "shows",
            "an",
            "error",
            "today",
        ],
        list("我的密码已经重置但是登录页面仍然显示错误"),
    ],
)
def test_different_kind_of_text_is_drift(words, apply_run):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words, 6)) for _ in range(100)]
    result = apply_run(FRAME[:100].assign(merchant=texts))
    assert ["“merchant”" in warning for warning in result.warnings] == [True]
    assert (result.predictions.anomaly_reason == AnomalyReason.OUT_OF_DISTRIBUTION).all()


@pytest.mark.parametrize("is_category", [False, True])
def test_inference_reproduces_the_run(is_category, apply_run, tmp_path, monkeypatch):
    frame = FRAME.copy()
    if is_category:
        frame["merchant"] = frame.merchant.str.rsplit(n=2).str[0]
    frame.loc[[100, 101], "merchant"] = [frame.merchant[0].lower(), "n/a"]
    run = run_labeller(make_payment_project(frame), EstimatorConfig("auto"))
    assert run.categorical_text_names == ("merchant",) * is_category
    features._cache.clear()
    result = apply_run(frame, run)
    assert result.predictions.confidence == pytest.approx(run.predictions.confidence, abs=1e-3)
    monkeypatch.delattr(TextEncoder, "encode_texts")
    result.export_labels(tmp_path / "out.csv", probabilities=True)
    for row in read_rows(tmp_path / "out.csv"):
        assert row[f"ssdesk_p_{row['ssdesk_label']}"] == row["ssdesk_confidence"]


def test_project_without_its_model_exports_and_explains_rows(apply_run, tmp_path):
    project = make_trained_project()
    run = with_surrogate_rules(project, project.runs[0])
    text, *others = run.predictor.features
    reference = embedding.EmbeddingReference("lost-model", "0" * 64)
    text = replace(text, encoder=replace(text.encoder, embedding=reference))
    run = replace(run, predictor=replace(run.predictor, features=(text, *others)))
    save_project(project.with_run(run), tmp_path / "p.ssdesk")
    project = open_project(tmp_path / "p.ssdesk")
    run = project.runs[0]
    export_labels(project, run, tmp_path / "out.csv")
    assert len(read_rows(tmp_path / "out.csv")) == len(FRAME)
    assert len(find_nearest_labelled_rows(project.table, run, 200)) == 3
    with pytest.raises(UserError, match="lost-model"):
        apply_run(FRAME, run)


def test_nearest_labelled_rows_have_similar_text():
    project = make_trained_project()
    row_indices = range(100, 140)
    nearest = [
        find_nearest_labelled_rows(project.table, project.runs[0], i)[0] for i in row_indices
    ]
    assert np.mean(Y_TRUE[nearest] == Y_TRUE[row_indices]) > 0.85


def test_cold_start_queue_covers_the_kinds_of_text():
    assert len(set(Y_TRUE[suggest_rows(None, FRAME[["merchant"]], None, 6)])) == 3


def test_queues_on_text():
    y_given = Y_TRUE.copy()
    y_given[7] = "Travel" if y_given[7] == "Food" else "Food"
    project = make_payment_project(y_true=y_given)
    assert build_queue(project, "correction", 1, NO_ROWS).row_indices == (7,)
    for origin in ("queue", "spot check"):
        row_indices = set(build_queue(project, origin, 10, NO_ROWS).row_indices)
        assert len(row_indices - set(range(LABEL_COUNT))) == 10


def test_study_key_covers_texts_and_model():
    project = make_payment_project()
    reworded = make_payment_project(FRAME.assign(merchant=FRAME.merchant + " LTD"))
    projects = project, make_payment_project(), reworded, make_trained_project()
    fingerprints = [to_study_table(each).fingerprint for each in projects]
    assert fingerprints[0] == fingerprints[1]
    assert len(set(fingerprints)) == 3


def test_study_scores_are_equal_in_a_child_process():
    table = to_study_table(make_payment_project(labelled_rows=len(FRAME)))
    plan = StudyPlan(("auto", "forest"), label_budgets=(0.3,), fold_count=2)
    serial, parallel = (Study([table], plan).run(backend) for backend in (None, ProcessBackend(1)))
    assert serial.errors == parallel.errors == ()
    assert serial.scores["test_accuracy"].tolist() == parallel.scores["test_accuracy"].tolist()
    assert "--text-model=none" in serial.command
