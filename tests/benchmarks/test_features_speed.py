"""Scaling of every operation, through Python, the CLI and the GUI, at two sizes per shape."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from ssdesk import Discretizer
from ssdesk.data.table import ReadOptions
from ssdesk.evaluation.assessment import LabelProvenance, assess_predictions
from ssdesk.gui import dialogs
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project import review
from ssdesk.project.export import export_labels
from ssdesk.project.inference import apply_to_file
from ssdesk.project.opening import open_file
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller
from ssdesk.report.build import build_report
from ssdesk.report.writing import write_report_headless
from tests.benchmarks.meters import measure_command, measure_window_action
from tests.benchmarks.shapes import SHAPES, write_shape
from tests.projects import make_estimator_config

MAX_GROWTH = 12
MAX_STALL_SECONDS = 0.2
# Below these floors, timer and allocator noise dominate a ratio.
MIN_SECONDS, MIN_MEGABYTES = 0.03, 1


def build_python_jobs(path, directory):
    project = open_file(path)
    X, y, dataset = project.table.X, project.table.y, project.encode_dataset()
    run = run_labeller(project, make_estimator_config("cluster-label"))
    project = project.with_run(run)
    project_path, skipped_rows = directory / "work.ssdesk", np.empty(0, int)
    methods = {**LABELLERS, **SELECTORS}
    return {
        "open": partial(open_file, path),
        "bin": lambda: Discretizer().fit_transform(X, y),
        **{f"fit {name}": partial(method().fit, X, y) for name, method in methods.items()},
        "estimate": lambda: assess_predictions(
            run.pipeline_config,
            dataset,
            run.predictions.y_pred,
            LabelProvenance(dataset.y, np.zeros(len(dataset.y), dtype=bool)),
        ),
        "label next": partial(review.build_queue, project, "queue", 10, skipped_rows),
        "doubtful": partial(review.build_queue, project, "correction", 10, skipped_rows),
        "export": partial(export_labels, project, run, directory / "out.csv"),
        "report": lambda: write_report_headless(
            build_report(project, [run]), directory / "out.pdf"
        ),
        "save": partial(save_project, project, project_path),
        "reopen": partial(open_project, project_path),
        "apply": partial(apply_to_file, run, path, ReadOptions()),
    }


def measure_job(job):
    """Return seconds and peak megabytes, from separate runs since tracemalloc slows `job`."""
    start = time.perf_counter()
    job()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    job()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak_bytes / 1e6


def report_growth(title, small, large):
    """Print the costs at both scales, and return the operations that exceed MAX_GROWTH."""
    columns = ["seconds", "MB"]
    small, large = (pd.DataFrame(costs, index=columns).T for costs in (small, large))
    growth = large / small.clip(lower=[MIN_SECONDS, MIN_MEGABYTES])
    table = pd.concat({"a tenth": small, "all rows": large, "growth": growth}, axis=1)
    print(f"\n{title}\n{table.round(2).to_string()}")
    return list(growth.index[(growth > MAX_GROWTH).any(axis=1)])


@pytest.mark.parametrize("shape", SHAPES)
def test_python_api_scales_linearly(qapp, table_directory, tmp_path, shape):
    costs_by_scale = []
    for scale in (0.1, 1):
        jobs = build_python_jobs(write_shape(table_directory, shape, scale), tmp_path)
        costs_by_scale.append({name: measure_job(job) for name, job in jobs.items()})
    assert report_growth(f"Python, {shape}", *costs_by_scale) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_cli_scales_linearly(table_directory, tmp_path, shape):
    output_path, project_path, costs_by_scale = tmp_path / "out.csv", tmp_path / "work.ssdesk", []
    for scale in (0.1, 1):
        path = write_shape(table_directory, shape, scale)
        project_path.unlink(missing_ok=True)  # --save refuses the project of another table.
        outputs = ["--out", output_path, "--save", project_path, "--report", tmp_path / "out.pdf"]
        commands = {
            "inspect": ["inspect", path],
            "label, with all outputs": ["label", path, *outputs],
            "select": ["select", path],
            "apply": ["apply", project_path, path, "--out", output_path],
        }
        costs_by_scale.append(
            {name: measure_command(*arguments) for name, arguments in commands.items()}
        )
    assert report_growth(f"Command line, {shape}", *costs_by_scale) == []


def edit_labels(rows, page):
    """Give some unlabelled rows the first class, which starts a refresh."""
    labels = page.project.labels
    page.result.rows.editor.label_rows({labels.classes[0]: np.flatnonzero(labels.given < 0)[rows]})


def iter_window_steps(window, path, directory, monkeypatch):
    """Yield the name and action of each step of a user's workflow."""

    def bind_to_page(title, action=lambda page: None):
        return lambda: action(window.open_page(title))

    def with_save_path(name, action):
        monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: directory / name)
        return action

    def run_method(method_id, page):
        page.methods.select_method(method_id)
        page.run()

    def build_queue(tab, page):
        page.tabs.setCurrentIndex(tab)
        page.find_button.click()

    def start_loop(page):
        page.tabs.setCurrentIndex(0)
        page.start_card.start_button.click()

    monkeypatch.setattr(dialogs, "ask_open_paths", lambda *_, **__: [path])
    yield "open", partial(window.files.open_path, path)
    descending = Qt.SortOrder.DescendingOrder
    yield "sort", bind_to_page("Data", lambda page: page.rows.table.sortByColumn(1, descending))
    yield "columns", bind_to_page("Data", lambda page: page.tabs.setCurrentIndex(1))
    yield "bin", bind_to_page("Discretize")
    for method_id in LABELLERS:
        yield f"run {method_id}", bind_to_page("Label", partial(run_method, method_id))
    for tab in ("Map", "Accuracy", "Findings", "Plots", "Rows"):
        yield f"tab {tab}", bind_to_page("Label", lambda page, tab=tab: page.result.open_tab(tab))
    yield "correct a row", bind_to_page("Label", partial(edit_labels, slice(-1, None)))
    yield "label in bulk", bind_to_page("Label", partial(edit_labels, slice(-1, None, -2)))
    for method_id in SELECTORS:
        yield f"select {method_id}", bind_to_page("Features", partial(run_method, method_id))
    yield "doubtful", bind_to_page("Review", partial(build_queue, 1))
    yield "label next", bind_to_page("Review", start_loop)
    yield "type a label", bind_to_page("Review", lambda page: QTest.keyClicks(page.card, "1"))
    yield "export", with_save_path(f"out{path.suffix}", window.export_table)
    yield "apply", window.apply_to_file
    yield "export applied", with_save_path("applied.csv", window.export_table)
    yield "preview", bind_to_page("Report")
    export_pdf = bind_to_page("Report", lambda page: page.export_report(".pdf"))
    yield "report", with_save_path("out.pdf", export_pdf)
    yield "save", with_save_path("work.ssdesk", window.files.save_as)
    yield "reopen", partial(window.files.open_path, directory / "work.ssdesk")


def measure_window_steps(window, path, directory, monkeypatch):
    costs = {}
    for name, action in iter_window_steps(window, path, directory, monkeypatch):
        costs[name] = measure_window_action(
            window, action, lambda: getattr(window.page, "is_ready", True)
        )
        assert not window.page.banner.text
    return pd.DataFrame(costs, index=["seconds", "longest stall"]).T


@pytest.mark.parametrize("shape", SHAPES)
def test_gui_stays_responsive(window, table_directory, tmp_path, monkeypatch, shape):
    costs_by_scale = {
        name: measure_window_steps(
            window, write_shape(table_directory, shape, scale), tmp_path, monkeypatch
        )
        for name, scale in {"a tenth": 0.1, "all rows": 1}.items()
    }
    table = pd.concat(costs_by_scale, axis=1)
    print(f"\nWindow, {shape}\n{table.round(2).to_string()}")
    assert table.xs("longest stall", axis=1, level=1).max(axis=None) < MAX_STALL_SECONDS
