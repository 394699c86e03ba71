"""Queue files and spot checks."""

import pandas as pd
import pytest

from ssdesk import UserError
from ssdesk.data.edit import with_kinds
from ssdesk.project.export import export_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.opening import open_file
from ssdesk.project.queue_files import export_queue, read_queue
from ssdesk.project.review import ReviewQueue, summarize_spot_checks
from ssdesk.project.training import run_labeller
from tests.projects import (
    make_estimator_config,
    make_project,
    make_project_with_run,
    make_tree_frame,
)

ROW_INDICES = (33, 31, 37)


def make_narrow_frame():
    return make_tree_frame()[["height", "species"]]


def write_filled_queue(project, path):
    export_queue(project, ReviewQueue("spot check", ROW_INDICES), path)
    pd.read_csv(path, dtype=str).assign(ssdesk_label="yew").to_csv(path, index=False)
    return path


def make_month_first_project(_):
    days = pd.date_range("2024-01-01", periods=120).strftime("%m/%d/%Y")
    return make_project(make_narrow_frame().assign(felled=days))


def make_numeric_category_project(_):
    project = make_project(make_narrow_frame().round())
    return project.with_table(with_kinds(project.table, {"height": "category"}))


def make_invalid_cell_project(_):
    frame = make_tree_frame().astype({"height": object})
    frame.loc[ROW_INDICES[0], "height"] = "ask Jo"
    return make_project(frame)


def open_exported_project(directory):
    project = make_project(make_narrow_frame())
    export_labels(
        project, run_labeller(project, make_estimator_config()), directory / "labelled.csv"
    )
    return open_file(directory / "labelled.csv")


@pytest.mark.parametrize(
    "make_project_in",
    [
        make_month_first_project,
        make_numeric_category_project,
        make_invalid_cell_project,
        open_exported_project,
    ],
)
def test_a_queue_file_round_trips(tmp_path, make_project_in):
    project = make_project_in(tmp_path)
    imported = read_queue(project, write_filled_queue(project, tmp_path / "queue.csv"))
    assert imported.agreed == tuple(Annotation(row, "yew", "spot check") for row in ROW_INDICES)


def test_the_queue_of_other_rows_is_refused(tmp_path):
    path = write_filled_queue(make_project(make_tree_frame(seed=1)), tmp_path / "queue.csv")
    with pytest.raises(UserError, match=r"queue\.csv.*woods\.csv"):
        read_queue(make_project(make_tree_frame()), path)


@pytest.mark.parametrize("row_number", ["0", "121", "2.5"])
def test_an_invalid_row_number_is_named(tmp_path, row_number):
    project = make_project(make_tree_frame())
    path = write_filled_queue(project, tmp_path / "queue.csv")
    pd.read_csv(path, dtype=str).assign(ssdesk_row=row_number).to_csv(path, index=False)
    with pytest.raises(UserError, match=f"ssdesk_row is {row_number};"):
        read_queue(project, path)


def test_a_correction_does_not_raise_the_spot_check_accuracy():
    project = make_project_with_run()
    run = project.runs[0]
    agreeing = [
        Annotation(row, run.classes[run.predictions.y_pred[row]], "spot check")
        for row in ROW_INDICES
    ]
    project = project.with_annotations([*agreeing, Annotation(50, "yew", "spot check")])
    summary = summarize_spot_checks(project, run)
    assert "3 of 4" in summary
    corrected = Annotation(50, run.classes[run.predictions.y_pred[50]], "correction")
    assert summarize_spot_checks(project.with_annotations([corrected]), run) == summary
