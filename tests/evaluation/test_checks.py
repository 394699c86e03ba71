"""The sanity checks of a result."""

from dataclasses import replace

import numpy as np
import pytest

from ssdesk.evaluation.checks import CheckCode, CheckFailure, format_failure, run_checks
from ssdesk.project.labels import Annotation
from tests.evaluation.helpers import (
    collect_failures,
    make_blobs,
    make_labelled_project,
    run_knn,
    take_per_class,
)


def find_failures(frame, y_true, labelled_rows, neighbour_count=5, annotations=()):
    project = make_labelled_project(frame, y_true, labelled_rows).with_annotations(annotations)
    return collect_failures(run_knn, project, neighbour_count)[1]


@pytest.mark.parametrize("seed", range(8))
def test_typical_table_passes_all_checks(seed):
    frame, y_true = make_blobs(class_priors=(0.5, 0.3, 0.2), separation=1.8, seed=seed)
    rng = np.random.default_rng(seed + 100)
    frame["site"] = rng.choice(["north", "south", None], 600, p=[0.6, 0.3, 0.1])
    frame["income"] = np.where(rng.random(600) < 0.2, np.nan, rng.lognormal(size=600).round(3))
    assert find_failures(frame, y_true, 100) == {}


def test_prediction_collapse_is_detected():
    frame, y_true = make_blobs(class_priors=(0.8, 0.2), separation=0)
    failures = find_failures(frame, y_true, 100, neighbour_count=61)
    assert failures[CheckCode.PREDICTION_COLLAPSE] == {
        "class": "c00",
        "predicted_fraction": 1,
        "labelled_fraction": np.mean(y_true[:100] == "c00"),
    }
    assert failures[CheckCode.UNPREDICTED_CLASSES] == {"classes": ["c01"]}
    assert CheckCode.NO_GAIN_OVER_MAJORITY in failures


def test_recalled_minority_class_passes_all_checks():
    assert find_failures(*make_blobs(2_000, class_priors=(0.97, 0.03), separation=2.8), 600) == {}


def test_rare_class_is_detected():
    frame, y_true = make_blobs()
    y_true[:2] = "rare"
    assert find_failures(frame, y_true, 60)[CheckCode.RARE_CLASSES] == {"classes": ["rare"]}


def test_class_with_only_queried_labels_counts_as_rare():
    annotations = [Annotation(row, "new", "queue") for row in range(100, 110)]
    failures = find_failures(*make_blobs(), 60, neighbour_count=1, annotations=annotations)
    assert failures[CheckCode.RARE_CLASSES] == {"classes": ["new"]}


@pytest.mark.parametrize("leak_type", ["categorical", "numeric", "missing"])
def test_target_leakage_is_detected(leak_type):
    frame, y_true = make_blobs(separation=0.5)
    is_first_class = y_true == "c00"
    frame["outcome"] = {
        "categorical": np.where(is_first_class, "paid", "lost"),
        "numeric": (frame.u.abs() + 10 * is_first_class).round(2),
        "missing": np.where(is_first_class, np.nan, frame.v.round(1)),
    }[leak_type]
    assert find_failures(frame, y_true, 80)[CheckCode.TARGET_LEAKAGE] == {"columns": ["outcome"]}


def test_singleton_or_imbalanced_classes_are_not_target_leakage():
    frame, y_true = make_blobs(class_priors=[1 / 40] * 40, separation=0)
    assert CheckCode.TARGET_LEAKAGE not in find_failures(frame, y_true, take_per_class(y_true, 1))
    frame, y_true = make_blobs(2_500, class_priors=(0.994, 0.006), separation=0)
    assert CheckCode.TARGET_LEAKAGE not in find_failures(frame.round(0), y_true, 2_400)


@pytest.mark.parametrize("minority_count", [40, 33], ids=["equal", "unequal"])
def test_label_shift_is_detected(minority_count):
    frame, y_true = make_blobs(1_500, class_priors=(0.9, 0.1), separation=2.5)
    labelled_rows = take_per_class(y_true, 40)[: 40 + minority_count]
    assert CheckCode.LABEL_SHIFT in find_failures(frame, y_true, labelled_rows)


def test_conflicting_duplicates_are_detected():
    code = CheckCode.CONFLICTING_DUPLICATES
    frame, y_true = make_blobs(separation=2)
    frame.iloc[7], y_true[[2, 7]] = frame.iloc[2], ["c00", "c01"]
    values = find_failures(frame, y_true, 60)[code]
    assert values == {"row_count": 2, "example_indices": [2, 7]}
    assert "3 and 8" in format_failure(CheckFailure(code, values))  # Row numbers start at 1.
    y_true[7] = "c00"
    assert code not in find_failures(frame, y_true, 60)


def test_unstable_predictions_are_detected():
    project = make_labelled_project(*make_blobs(separation=2), 60)
    run, dataset = run_knn(project, neighbour_count=5), project.encode_dataset()
    assert run.estimate.disagreement < 0.1
    estimate = replace(run.estimate, disagreement=0.6)
    failure = run_checks(dataset, run.predictions.y_pred, dataset.y, estimate)[0]
    assert failure == CheckFailure(CheckCode.UNSTABLE_PREDICTIONS, {"disagreement": 0.6})
    assert "60%" in format_failure(failure)
