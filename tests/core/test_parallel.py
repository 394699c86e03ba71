import os
import threading
import time
from functools import partial

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ssdesk.core.parallel import limit_native_threads, run_jobs
from ssdesk.core.progress import NULL_REPORTER, Cancelled, ProgressReporter


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_contexts_keep_the_blas_limit_until_the_last_exits():
    with threadpool_limits(2):
        initial = get_blas_thread_counts()
        first, second = limit_native_threads(), limit_native_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == initial


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)


def run_until_cancelled(reporter):
    while True:
        reporter.report_progress(0.5, "Working")
        time.sleep(0.001)


@pytest.mark.parametrize("use_threads", [False, True])
def test_results_are_ordered_and_only_the_calling_thread_reports(use_threads, three_cores):
    def run_job(index, reporter):
        reporter.report_progress(0.5, "Inner stage")
        time.sleep(0.01 * (5 - index))
        return index

    reports = []
    reporter = ProgressReporter(lambda step: reports.append((threading.current_thread(), step)))
    jobs = [partial(run_job, index) for index in range(5)]
    assert run_jobs(jobs, reporter, "Stage", use_threads=use_threads) == [0, 1, 2, 3, 4]
    assert {(thread, step.stage) for thread, step in reports} == {
        (threading.main_thread(), "Stage")
    }
    fractions = [step.fraction for _, step in reports]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_cancellation_joins_all_threads(three_cores):
    def raise_cancelled(step):
        raise Cancelled

    initial = threading.active_count()
    with pytest.raises(Cancelled):
        run_jobs(
            [run_until_cancelled] * 5, ProgressReporter(raise_cancelled), "Stage", use_threads=True
        )
    assert threading.active_count() == initial


def test_a_failure_cancels_the_other_jobs(three_cores):
    with pytest.raises(ZeroDivisionError):
        run_jobs(
            [run_until_cancelled, lambda _: 1 / 0, run_until_cancelled],
            NULL_REPORTER,
            "Stage",
            use_threads=True,
        )
