"""An allocation failure shows an error banner, opens no bug dialog and keeps the project."""

import sys

import numpy as np
import psutil
import pytest

from ssdesk.gui.app import BugReporter
from ssdesk.gui.background import BackgroundTask, Worker
from tests.projects import make_tree_frame

pytestmark = pytest.mark.qt_no_exception_capture


def allocate_oversized_array(*_):
    return np.ones(1 << 59, dtype=np.uint8)


def raise_thread_start_error(*_):
    raise RuntimeError("can't start new thread")


@pytest.fixture
def expect_memory_error(app, monkeypatch, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    project, reporter = app.project, BugReporter(app.window)
    monkeypatch.setattr(sys, "excepthook", reporter.report_exception)

    def check_window():
        app.wait_until_idle()
        assert app.window.page.banner.text.startswith("There is not enough memory")
        assert not reporter.isVisible()
        assert app.project is project

    return check_window


@pytest.mark.parametrize("job", [allocate_oversized_array, raise_thread_start_error])
def test_a_job_reports_a_memory_error(job, app, expect_memory_error):
    app.window.page.start_job("Running", job, print)
    expect_memory_error()


def test_a_background_task_reports_a_memory_error(app, expect_memory_error):
    BackgroundTask(app.window).run(allocate_oversized_array, print)
    expect_memory_error()


def test_a_slot_in_the_gui_thread_reports_a_memory_error(app, expect_memory_error):
    app.session.status_message_posted.connect(allocate_oversized_array)
    app.session.status_message_posted.emit("")
    app.session.status_message_posted.disconnect(allocate_oversized_array)
    expect_memory_error()


@pytest.mark.skipif(sys.platform != "linux", reason="It relies on how glibc maps a stack.")
def test_a_worker_thread_that_cannot_start_reports_a_memory_error(
    app, expect_memory_error, monkeypatch
):
    start = Worker.start

    def start_with_oversized_stack(worker):
        worker.setStackSize(1 << 30)
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(
            resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 28), limits[1])
        )
        try:
            start(worker)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)

    resource = pytest.importorskip("resource")
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "start", start_with_oversized_stack)
        app.window.page.start_job("Running", print, print)
    expect_memory_error()
