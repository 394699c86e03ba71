"""A study's execution backends, cancellation and resumption."""

import multiprocessing
from dataclasses import replace

import pytest

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.evaluation.study import workers
from ssdesk.evaluation.study.cells import score_cell
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.store import CellStore
from ssdesk.evaluation.study.workers import DaskBackend, ProcessBackend
from tests.child_processes import wait_for_children_to_exit
from tests.evaluation.test_study import make_study_table, make_study_tables

PLAN = StudyPlan(("setred", "self-tree", "self-svm", "cluster-label"), (0.2,), fold_count=3)


def format_scores(result):
    return result.frame.drop(columns="seconds").to_csv()


@pytest.fixture(scope="module")
def expected_scores():
    result = Study(make_study_tables(2), PLAN).run()
    assert result.is_finished
    assert not result.errors
    return format_scores(result)


def create_cancelling_reporter(fraction):
    def handle_step(step):
        if step.fraction >= fraction:
            raise Cancelled

    return ProgressReporter(handle_step)


@pytest.fixture
def computed_cells(monkeypatch):
    cells = []
    monkeypatch.setattr(
        workers, "score_cell", lambda *args: cells.append(args[2]) or score_cell(*args)
    )
    return cells


def test_two_workers_give_the_same_scores(expected_scores):
    assert (
        format_scores(Study(make_study_tables(2), PLAN).run(ProcessBackend(2))) == expected_scores
    )
    wait_for_children_to_exit()


def test_dask_gives_the_same_scores(expected_scores):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        backend = DaskBackend(cluster.scheduler_address)
        assert format_scores(Study(make_study_tables(2), PLAN).run(backend)) == expected_scores

        def close_cluster(step):
            if step.fraction > 0:
                cluster.close()

        study = Study(make_study_tables(2), replace(PLAN, repeat_count=20))
        with pytest.raises(UserError, match=f"{backend.address}.* lost"):
            study.run(backend, reporter=ProgressReporter(close_cluster))


def test_a_cancelled_study_resumes_with_the_same_scores(expected_scores, tmp_path, computed_cells):
    study = Study(make_study_tables(2), PLAN)
    with pytest.raises(Cancelled):
        study.run(store=CellStore(tmp_path), reporter=create_cancelling_reporter(0.5))
    result = study.get_result()
    assert (len(result.cells), result.planned_cell_count) == (12, 24)
    assert "12 of 24" in result.warnings[0]
    with (tmp_path / "cells.jsonl").open("a") as file:
        file.write('[1, 2]\n{}\n["truncated by a cra')
    for _ in range(2):
        assert (
            format_scores(Study(make_study_tables(2), PLAN).run(store=CellStore(tmp_path)))
            == expected_scores
        )
    assert len(computed_cells) == 24


def test_changed_table_seed_or_hyperparameter_is_a_cache_miss(tmp_path, computed_cells):
    plan, store = StudyPlan(("tree",), fold_count=2), CellStore(tmp_path)
    for table, changes in [
        (make_study_table(), {}),
        (make_study_table(seed=1), {}),
        (make_study_table(), {"seed": 1}),
        (make_study_table(), {"methods": ("tree:max_leaves=2",)}),
        (make_study_table(), {"label_budgets": (1.0,)}),
        (make_study_table(), {"label_budgets": (1,)}),
        (make_study_table(), {"methods": ("tree", "1nn")}),  # Only the new method runs.
    ]:
        computed_cells.clear()
        Study([table], replace(plan, **changes)).run(store=store)
        assert len(computed_cells) == 2


def test_cancel_leaves_no_process():
    child_counts = []

    def handle_step(step):
        child_counts.append(len(multiprocessing.active_children()))
        if child_counts[-1] == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        Study(make_study_tables(2), PLAN).run(
            ProcessBackend(2), reporter=ProgressReporter(handle_step)
        )
    wait_for_children_to_exit()


def test_killed_worker_fails_one_cell_and_the_study_continues():
    kill_results = []

    def handle_step(step):
        if not kill_results and (children := multiprocessing.active_children()):
            kill_results.append(children[0].kill())

    plan = StudyPlan(("tree",), fold_count=3)
    result = Study([make_study_table()], plan).run(
        ProcessBackend(1), reporter=ProgressReporter(handle_step)
    )
    assert result.is_finished
    assert [message for _, message in result.errors] == [workers._WORKER_KILLED_MESSAGE]
