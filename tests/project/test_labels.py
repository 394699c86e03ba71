"""Annotations, class renames and hidden labels."""

import numpy as np
import pytest

from ssdesk import UserError
from ssdesk.core.arrays import UNLABELLED
from ssdesk.data.edit import with_roles
from ssdesk.project.export import export_labels
from ssdesk.project.labels import Annotation, LabelOrigin
from ssdesk.project.opening import open_file
from ssdesk.project.training import run_labeller
from tests.projects import (
    make_estimator_config,
    make_project,
    make_project_with_run,
    make_tree_frame,
    read_rows,
)


def test_a_label_keeps_its_origin_and_initial_value():
    annotations = [
        Annotation(0, "cedar", "correction"),
        Annotation(1, "birch", "correction"),
        Annotation(50, "yew", "queue"),
        Annotation(51, "ash", "spot check"),
    ]
    labels = make_project(make_tree_frame()).with_annotations(annotations).labels
    row_indices = [0, 1, 50, 51, 52]
    assert labels.classes == ("ash", "birch", "cedar", "yew")
    assert [labels.format_label(row) for row in row_indices] == ["cedar", "birch", "yew", "ash", ""]
    assert list(labels.origin[row_indices]) == [
        LabelOrigin.CORRECTION,
        LabelOrigin.FILE,
        LabelOrigin.QUEUE,
        LabelOrigin.SPOT_CHECK,
        LabelOrigin.NONE,
    ]
    assert list(labels.y_scored[row_indices]) == [0, 1, UNLABELLED, 0, UNLABELLED]


def test_renames_chain_and_reach_typed_labels():
    project = make_project(make_tree_frame()).with_annotations([Annotation(50, "ash", "queue")])
    swapped = project.rename_classes(["ash"], "x").rename_classes(["birch"], "ash")
    swapped = swapped.rename_classes(["x"], "birch")
    assert [swapped.labels.format_label(row) for row in (0, 1, 2, 50)] == [
        "birch",
        "ash",
        "cedar",
        "birch",
    ]
    assert project.labels.format_label(0) == "ash"
    with pytest.raises(UserError):
        project.rename_classes(["ash"], "  ")


def test_hidden_labels_reach_only_the_true_accuracy():
    frame = make_tree_frame(labels_per_class=40)
    project = make_project(frame).hide_labels(per_class=5)
    is_hidden = project.edits.is_hidden
    assert list(project.labels.class_counts) == [5, 5, 5]
    frame.loc[is_hidden, "species"] = np.roll(frame.species[is_hidden], 1)
    scrambled = project.with_table(make_project(frame).table)
    original_run, scrambled_run = (
        run_labeller(each, make_estimator_config()) for each in (project, scrambled)
    )
    assert np.array_equal(original_run.predictions.confidence, scrambled_run.predictions.confidence)
    assert original_run.estimate.accuracy == scrambled_run.estimate.accuracy
    assert original_run.true_accuracy > 0.9 > 0.5 > scrambled_run.true_accuracy


def test_reviewed_rows_survive_an_export_and_added_columns_are_replaced(tmp_path):
    project = make_project_with_run().with_annotations([Annotation(50, "cedar", "spot check")])
    export_labels(project, project.runs[0], tmp_path / "first.csv")
    reopened = open_file(tmp_path / "first.csv")
    assert reopened.labels.labelled_count == 16
    assert list(reopened.table.X) == list(project.table.X)
    export_labels(
        reopened, run_labeller(reopened, make_estimator_config()), tmp_path / "second.csv"
    )
    first, second = read_rows(tmp_path / "first.csv"), read_rows(tmp_path / "second.csv")
    assert list(first[0]) == list(second[0])
    assert first[50] == second[50]
    assert (first[50]["ssdesk_status"], first[50]["ssdesk_confidence"]) == ("reviewed", "")


@pytest.mark.parametrize("roles", [{"bark": "target"}, {"species": "ignored"}])
def test_an_exports_reviewed_rows_are_restored_with_their_class_column(tmp_path, roles):
    project = make_project_with_run().with_annotations([Annotation(50, "yew", "queue")])
    export_labels(project, project.runs[0], tmp_path / "labelled.csv")
    project = open_file(tmp_path / "labelled.csv")
    project = project.with_table(with_roles(project.table, roles))
    assert "yew" not in project.labels.classes
    project = project.with_table(with_roles(project.table, {"species": "target"}))
    assert project.labels.format_label(50) == "yew"
