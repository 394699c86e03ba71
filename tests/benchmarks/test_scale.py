"""A million rows, startup, cancellation, leaks, and the cost of plots, reports and projects."""

import json
import os
import subprocess
import sys
import time
from functools import partial

import pandas as pd
import pytest

from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from ssdesk.gui.widgets.figures import FigureBoard
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.opening import open_file
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller, run_selector
from ssdesk.report.blocks import REPORT_FORMATS
from ssdesk.report.build import build_report
from ssdesk.report.writing import write_report_headless
from tests.benchmarks import meters
from tests.benchmarks.fifty_runs import run_on_page
from tests.benchmarks.harness import time_jobs
from tests.benchmarks.shapes import generate_frame, write_shape
from tests.benchmarks.test_features_speed import MAX_STALL_SECONDS, measure_window_steps
from tests.projects import make_estimator_config
from tests.shared_data import ROOT, get_data_path

# Exits as soon as any window has been painted.
EXIT_ON_PAINT_SCRIPT = """
import os
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication, QMainWindow

class Watcher(QObject):
    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            QTimer.singleShot(0, lambda: os._exit(0))
        return False

watcher, show = Watcher(), QMainWindow.show
QMainWindow.show = lambda window: (window.installEventFilter(watcher), show(window))
"""


@pytest.fixture
def million_row_path(table_directory):
    return write_shape(table_directory, "tall", scale=5)


@pytest.mark.parametrize("method_id", LABELLERS)
def test_labelling_million_rows(million_row_path, tmp_path, method_id):
    read_seconds = time_jobs(pandas=partial(pd.read_csv, million_row_path))["pandas"]
    arguments = ["label", million_row_path, "--method", method_id, "--out", tmp_path / "out.csv"]
    seconds, megabytes = meters.measure_command(*arguments)
    ratio = seconds / read_seconds
    print(f"\n{method_id}: {seconds:.1f} s, {ratio:.1f} x read_csv, {megabytes:.0f} MB")
    assert seconds < 30 * read_seconds
    assert megabytes < 2_000


def test_labelling_million_rows_with_text(table_directory, tmp_path):
    path = write_shape(table_directory, "text", scale=5)
    read_seconds = time_jobs(1, pandas=partial(pd.read_csv, path))["pandas"]
    seconds, megabytes = meters.measure_command("label", path, "--out", tmp_path / "out.csv")
    print(f"\nText: {seconds:.1f} s, {seconds / read_seconds:.1f} x read_csv, {megabytes:.0f} MB")
    assert seconds < 30 * read_seconds
    assert megabytes < 2_000


def test_run_with_max_class_count_takes_ten_seconds(tmp_path):
    path = tmp_path / "classes.csv"
    generate_frame(row_count=20_000, class_count=500, label_count=3_000).to_csv(path, index=False)
    run_auto = partial(run_labeller, open_file(path), make_estimator_config("auto"))
    start = time.perf_counter()
    run_auto()
    seconds = time.perf_counter() - start
    print(f"\nAuto with 500 classes: {seconds:.1f} s")
    assert seconds <= 10


def test_gui_with_million_rows(window, million_row_path, tmp_path, monkeypatch):
    costs = measure_window_steps(window, million_row_path, tmp_path, monkeypatch)
    print(f"\nWindow, a million rows\n{costs.round(2).to_string()}")
    assert costs["longest stall"].max() < MAX_STALL_SECONDS


def test_gui_with_large_workbook(window, table_directory, tmp_path, monkeypatch):
    workbook_path = tmp_path / "tall.xlsx"
    write_table(read_table(write_shape(table_directory, "tall")), workbook_path)
    costs = measure_window_steps(window, workbook_path, tmp_path, monkeypatch)
    print(f"\nWindow, a workbook of 200,000 rows\n{costs.round(2).to_string()}")
    assert costs["longest stall"].max() < MAX_STALL_SECONDS


def test_gui_with_max_class_count(window, tmp_path, monkeypatch):
    path = tmp_path / "classes.csv"
    generate_frame(row_count=20_000, class_count=500, label_count=3_000).to_csv(path, index=False)
    costs = measure_window_steps(window, path, tmp_path, monkeypatch)
    print(f"\nWindow, 500 classes\n{costs.round(2).to_string()}")
    assert costs["longest stall"].max() < MAX_STALL_SECONDS


def test_startup_time():
    def launch_window(code):
        subprocess.run([sys.executable, "-c", EXIT_ON_PAINT_SCRIPT + code], cwd=ROOT, check=True)

    seconds = time_jobs(
        round_count=7,
        empty=partial(
            launch_window,
            "app = QApplication([]); w = QMainWindow(); w.show(); app.exec()",
        ),
        ours=partial(launch_window, "from ssdesk.cli.main import main; main([])"),
    )
    print(f"\nFirst window, on {os.environ['QT_QPA_PLATFORM']}: {seconds}")
    assert seconds["ours"] < 3 * seconds["empty"]


def test_cancel_latency(window, million_row_path):
    max_latencies = {}
    meters.measure_window_action(window, partial(window.files.open_path, million_row_path))
    for method_id in (*LABELLERS, *SELECTORS):
        for delay in (0.05, 0.3, 0.8, 1.5, 3):
            run_on_page(window, method_id)
            meters.run_event_loop(delay)
            latency = meters.measure_window_action(window, window.session.cancel_job)[0]
            max_latencies[method_id] = max(max_latencies.get(method_id, 0), round(latency, 2))
    print(f"\nLongest wait for Cancel on a million rows, in seconds: {max_latencies}")
    assert max(max_latencies.values()) < 1
    assert max_latencies["ant-rules"] < 0.5


def test_fifty_runs_leak_nothing():
    command = [sys.executable, "-m", "tests.benchmarks.fifty_runs"]
    before, after = json.loads(subprocess.check_output(command, cwd=ROOT))
    print(f"\nMegabytes and threads: {before} before fifty runs, {after} after")
    assert after[0] <= 1.1 * before[0]
    assert after[1] <= before[1]


@pytest.fixture
def magic_project():
    return open_file(get_data_path("tables", "magic.csv")).hide_labels(fraction=0.1)


def test_live_plot_overhead(window, magic_project, monkeypatch):
    window.session.open_project(magic_project)
    seconds = {True: [], False: []}
    drawing = FigureBoard.iter_draw_steps
    for is_drawn in (True, False) * 5:
        monkeypatch.setattr(
            FigureBoard, "iter_draw_steps", drawing if is_drawn else lambda *_: iter(())
        )
        action = partial(run_on_page, window, "ant-rules")
        seconds[is_drawn].append(meters.measure_window_action(window, action)[0])
    drawn_seconds, blank_seconds = min(seconds[True]), min(seconds[False])
    print(f"\nAnt rules on magic: {drawn_seconds:.2f} s with plots, {blank_seconds:.2f} s without")
    assert drawn_seconds < 1.1 * blank_seconds


def test_reports_and_reopening_are_faster_than_auto(qapp, magic_project, tmp_path):
    start = time.perf_counter()
    project = magic_project.with_run(run_labeller(magic_project, make_estimator_config("auto")))
    auto_seconds = time.perf_counter() - start
    for method_id in ("ant-rules", "two-phase", "cluster-label"):
        project = project.with_run(run_labeller(project, make_estimator_config(method_id)))
    project = project.with_run(run_selector(project, make_estimator_config("cuckoo")))
    save_project(project, tmp_path / "magic.ssdesk")

    def write_report(suffix):
        write_report_headless(build_report(project, project.all_runs), tmp_path / f"report{suffix}")

    jobs = {suffix: partial(write_report, suffix) for suffix in REPORT_FORMATS}
    seconds = time_jobs(**jobs, reopen=partial(open_project, tmp_path / "magic.ssdesk"))
    print(f"\nAuto's run on magic: {auto_seconds:.2f} s. With all five runs in them: {seconds}")
    assert max(seconds.values()) < auto_seconds
    assert seconds["reopen"] < auto_seconds / 5
