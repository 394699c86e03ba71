"""Stalls of the Label page during large edits, and the time to draw the map."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from PySide6.QtGui import QGuiApplication

from ssdesk.gui import dialogs
from ssdesk.project.row_map import compute_row_map
from ssdesk.project.training import run_labeller
from tests.benchmarks.harness import time_jobs
from tests.benchmarks.meters import measure_window_action
from tests.benchmarks.test_finishing import load_sample
from tests.projects import make_estimator_config, make_project

LABEL_COUNT = 100_000


def test_stalls_with_100000_pasted_or_merged_labels(window, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(30, size=LABEL_COUNT + 5_000)
    names = np.array([f"class {code}" for code in range(30)], dtype=object)[codes]
    frame = pd.DataFrame({"a": rng.normal(codes).round(3), "b": rng.normal(codes).round(3)})
    labels = np.where(frame.index >= LABEL_COUNT, names, None)
    window.session.open_project(make_project(frame.assign(**{"class": labels})))
    page, queue_path = window.open_page("Label"), tmp_path / "queue.csv"
    queue = frame.assign(ssdesk_row=frame.index + 1, ssdesk_label=names)
    queue[:LABEL_COUNT].to_csv(queue_path, index=False)
    monkeypatch.setattr(dialogs, "ask_open_paths", lambda *_: [queue_path])
    QGuiApplication.clipboard().setText("\n".join(names[:LABEL_COUNT]))
    editor = page.result.rows.editor
    page.result.rows.view.table.selectRow(0)
    actions = {
        "paste": editor.paste_labels,
        "undo": window.session.undo,
        "merge": page.merge_file,
        "correct": partial(editor.label_rows, {"class 0": np.array([0])}),
    }
    stalls = {name: measure_window_action(window, action)[1] for name, action in actions.items()}
    print(f"\nLongest stalls: {stalls}")
    assert page.project.labels.labelled_count == len(frame)
    assert max(stalls.values()) < 0.2


@pytest.mark.parametrize("name", ["banking77", "adult_income"])
def test_map_of_10000_rows(name):
    X, y_true = load_sample(name, 10_000)
    project = make_project(X.assign(**{"class": np.where(np.arange(len(X)) % 20, None, y_true)}))
    run = run_labeller(project, make_estimator_config("auto"))
    seconds = time_jobs(layout=partial(compute_row_map, project, run))["layout"]
    print(f"\n{name}: {seconds:.2f} s")
    assert seconds <= 1
