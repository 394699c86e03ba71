"""Merging an export that a person has corrected."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.errors import UserError
from ssdesk.project.export import export_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.queue_files import find_similar_classes, read_queue
from ssdesk.project.refresh import repeat_run, with_refreshed_run
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller
from tests.projects import (
    make_estimator_config,
    make_project,
    make_project_with_run,
    make_tree_frame,
)


def export_frame(project, path, **options):
    export_labels(project, project.runs[-1], path, **options)
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_excel(path, engine="openpyxl")


def merge_frame(project, frame, path):
    (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False)
    imported = read_queue(project, path)
    return [
        {label.row_index: label.class_name for label in labels}
        for labels in (imported.agreed, imported.conflicts)
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize("column_name", ["ssdesk_label", "species"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_only_the_changed_cells_are_merged(tmp_path, name, fill, column_name, is_shuffled):
    project = make_project_with_run().with_annotations([Annotation(60, "ash", "correction")])
    frame = export_frame(project, tmp_path / name, fill=fill)
    assert merge_frame(project, frame, tmp_path / name) == [{}, {}]
    frame.loc[[0, 40, 60], column_name] = "yew"
    if is_shuffled:
        frame = frame.drop(index=range(100, 120)).sample(frac=1, random_state=0)
    assert merge_frame(project, frame, tmp_path / name) == [{40: "yew"}, {0: "yew", 60: "yew"}]


def test_edits_and_renames_since_the_export_are_no_conflicts(tmp_path):
    project = make_project_with_run().with_annotations([Annotation(60, "elm", "correction")])
    frame = export_frame(project, tmp_path / "out.csv", fill=True)
    labels = [Annotation(index, "yew", "correction") for index in (0, 40, 60)]
    project = project.with_annotations(labels).rename_classes(["ash"], "oak")
    frame.loc[50, "ssdesk_label"] = "fir"
    assert merge_frame(project, frame, tmp_path / "out.csv") == [{50: "fir"}, {}]


def test_earlier_predictions_are_never_merged_as_labels(tmp_path):
    project = make_project_with_run("cluster-label")
    frame, old = export_frame(project, tmp_path / "out.csv"), project.runs[0]
    row_indices = np.flatnonzero((old.predictions.y_pred == 0) & (old.given < 0))
    project = project.with_bulk_label(row_indices[1::2], "yew")
    new = repeat_run(project, old)
    frame.loc[row_indices[0], "ssdesk_label"] = "fir"
    save_project(with_refreshed_run(project, old, new, may_be_exported=True), tmp_path / "p.ssdesk")
    project = open_project(tmp_path / "p.ssdesk")
    assert merge_frame(project, frame, tmp_path / "out.csv") == [{row_indices[0]: "fir"}, {}]

    agreed, conflicts = merge_frame(
        replace(project, earlier_predictions=()), frame, tmp_path / "out.csv"
    )
    assert not agreed
    assert len(conflicts) > 1
    assert conflicts[row_indices[0]] == "fir"


def test_equal_rows_keep_their_labels_when_sorted(tmp_path):
    frame = make_tree_frame()
    project = make_project(pd.concat([frame[:15].assign(species=None), frame]))
    project = project.with_run(run_labeller(project, make_estimator_config()))
    frame = export_frame(project, tmp_path / "out.csv").sort_values("ssdesk_status", kind="stable")
    assert merge_frame(project, frame, tmp_path / "out.csv") == [{}, {}]


def test_an_export_of_another_table_is_refused(tmp_path):
    frame = export_frame(make_project_with_run(), tmp_path / "out.csv")
    with pytest.raises(UserError, match=r"out\.csv"):
        merge_frame(make_project(make_tree_frame(seed=1)), frame, tmp_path / "out.csv")


def test_similar_classes_are_found_among_new_names_too(tmp_path):
    project = make_project_with_run()
    frame = export_frame(project, tmp_path / "out.csv")
    frame.loc[40:43, "ssdesk_label"] = ["cedra", "willwo", "willow", "willow"]
    frame.to_csv(tmp_path / "out.csv", index=False)
    imported = read_queue(project, tmp_path / "out.csv")
    assert find_similar_classes(project, imported) == {"cedra": "cedar", "willwo": "willow"}
