"""A study ends with an error, and keeps its cells, when its Dask cluster is lost."""

import socket
import threading

import pytest

import ssdesk
from ssdesk.core.progress import ProgressReporter
from ssdesk.evaluation.study import workers
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.store import CellStore
from ssdesk.evaluation.study.workers import ClusterError, DaskBackend
from tests.evaluation.test_study import make_study_table

distributed = pytest.importorskip("distributed")

PLAN = StudyPlan(("1nn",), (0.3,), fold_count=6)


@pytest.fixture
def local_cluster():
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def limit_cells_in_flight(monkeypatch):
    """The cluster then cannot finish the study before a test disrupts it."""
    monkeypatch.setattr(workers, "_MAX_CELLS_IN_FLIGHT", 2)


def call_after_first_cell(*actions):
    """Return a reporter that calls one action per report, once a cell has finished."""
    remaining = list(actions)

    def report_progress(step):
        if step.fraction > 0 and remaining:
            remaining.pop(0)()

    return ProgressReporter(report_progress)


def remove_workers(local_cluster):
    for worker in list(local_cluster.workers.values()):
        local_cluster.sync(worker.close)


def assert_cells_are_kept(study, store):
    result = study.get_result()
    assert not result.errors
    assert 0 < len(result.cells) == len(store.read_scores()) < result.planned_cell_count
    assert Study([make_study_table()], PLAN).run(store=store).is_finished


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_address_without_a_scheduler_is_an_error(is_listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ClusterError, match=address):
            Study([make_study_table()], PLAN).run(DaskBackend(address, connect_timeout_seconds=0.3))


def test_a_lost_scheduler_ends_the_study(local_cluster, tmp_path):
    study, store = Study([make_study_table()], PLAN), CellStore(tmp_path)
    backend = DaskBackend(local_cluster.scheduler_address, connect_timeout_seconds=2)
    with pytest.raises(ClusterError, match=f"{backend.address}.* lost"):
        study.run(backend, store, call_after_first_cell(local_cluster.close))
    assert_cells_are_kept(study, store)


def test_an_unresponsive_scheduler_ends_the_study(local_cluster, tmp_path):
    study, store = Study([make_study_table()], PLAN), CellStore(tmp_path)
    backend = DaskBackend(local_cluster.scheduler_address, 2, timeout_seconds=2)
    unblock_event = threading.Event()
    reporter = call_after_first_cell(lambda: local_cluster.loop.add_callback(unblock_event.wait))
    try:
        with pytest.raises(ClusterError, match=f"{backend.address}.* lost"):
            study.run(backend, store, reporter)
    finally:
        unblock_event.set()
    assert_cells_are_kept(study, store)


def test_losing_every_worker_ends_the_study(local_cluster, tmp_path):
    study, store = Study([make_study_table()], PLAN), CellStore(tmp_path)
    backend = DaskBackend(local_cluster.scheduler_address, 2, timeout_seconds=2)
    with pytest.raises(ClusterError, match=f"{backend.address}.* workers.* 2 s"):
        study.run(backend, store, call_after_first_cell(lambda: remove_workers(local_cluster)))
    assert_cells_are_kept(study, store)


def test_the_study_continues_when_a_worker_returns(local_cluster, monkeypatch):
    count_workers, worker_counts = DaskBackend._count_workers, []

    def count_and_restore_workers(self, client):
        worker_counts.append(count_workers(self, client))
        if worker_counts[-1] == 0:
            local_cluster.scale(2)
        return worker_counts[-1]

    monkeypatch.setattr(DaskBackend, "_count_workers", count_and_restore_workers)
    reporter = call_after_first_cell(lambda: remove_workers(local_cluster))
    backend = DaskBackend(local_cluster.scheduler_address, connect_timeout_seconds=2)
    result = Study([make_study_table()], PLAN).run(backend, reporter=reporter)
    assert 0 in worker_counts
    expected = Study([make_study_table()], PLAN).run()
    assert list(result.scores["test_accuracy"]) == list(expected.scores["test_accuracy"])


def test_a_worker_of_another_version_ends_the_study(local_cluster, monkeypatch):
    def reject_version(expected_version):
        check_version(f"{expected_version}.1")

    check_version = workers._check_version
    reporter = call_after_first_cell(
        lambda: monkeypatch.setattr(workers, "_check_version", reject_version)
    )
    with pytest.raises(ClusterError, match=f"{ssdesk.__version__}.1"):
        Study([make_study_table()], PLAN).run(
            DaskBackend(local_cluster.scheduler_address), reporter=reporter
        )
