"""Execution backends for a study's cells: serial, a process per core, or a Dask cluster."""

import logging
import os
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import ssdesk
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.files import make_write_error
from ssdesk.data.scratch import create_scratch_directory
from ssdesk.evaluation.study.cells import Cell, CellOutcome, describe_failure, score_cell
from ssdesk.evaluation.study.child import ChildProcess
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.splits import StudyTable

type OutcomeStream = Generator[tuple[Cell, CellOutcome]]

_POLL_SECONDS = 0.1
_MAX_CELLS_IN_FLIGHT = 2_000  # Saturates a large Dask cluster without overloading its scheduler.
_LIVENESS_CHECKS_PER_TIMEOUT = 60
_WORKER_KILLED_MESSAGE = (
    "The worker process was killed, most likely by the operating system for lack of memory. "
    "Use fewer jobs, or a smaller table."
)


class Backend(Protocol):
    def run_cells(
        self,
        tables: Sequence[StudyTable],
        plan: StudyPlan,
        cells: Sequence[Cell],
        heartbeat: Callable[[], None],
    ) -> OutcomeStream:
        """Yield each cell's outcome, in any order. `heartbeat` is polled, and raises to cancel."""


class SerialBackend:
    def run_cells(
        self,
        tables: Sequence[StudyTable],
        plan: StudyPlan,
        cells: Sequence[Cell],
        heartbeat: Callable[[], None],
    ) -> OutcomeStream:
        reporter = ProgressReporter(lambda _: heartbeat()).without_snapshots("")
        for cell in cells:
            yield cell, score_cell(tables[cell.table_index], plan, cell, reporter)


@dataclass(frozen=True)
class ProcessBackend:
    """Unlike a thread, a child process can be killed during a long native call."""

    job_count: int

    def run_cells(
        self,
        tables: Sequence[StudyTable],
        plan: StudyPlan,
        cells: Sequence[Cell],
        heartbeat: Callable[[], None],
    ) -> OutcomeStream:
        with ExitStack() as stack:
            directory = stack.enter_context(create_scratch_directory())
            for index, table in enumerate(tables):
                heartbeat()
                _write_table(table, directory / str(index))
            child_count = min(self.job_count, len(cells))
            idle_children = [stack.enter_context(ChildProcess()) for _ in range(child_count)]
            pending_cells = list(reversed(cells))
            running_cells: dict[Future[CellOutcome], tuple[ChildProcess, Cell]] = {}
            while pending_cells or running_cells:
                while idle_children and pending_cells:
                    child, cell = idle_children.pop(), pending_cells.pop()
                    table_path = directory / str(cell.table_index)
                    future = child.submit(_score_from_file, table_path, plan, cell)
                    running_cells[future] = child, cell
                heartbeat()
                for future in wait(running_cells, _POLL_SECONDS, FIRST_COMPLETED).done:
                    child, cell = running_cells.pop(future)
                    idle_children.append(child)
                    yield cell, _get_outcome(future)


def create_local_backend(job_count: int | None = None) -> Backend:
    """Use `job_count` processes, by default one per core. A single job runs in this process."""
    if job_count is not None and job_count < 1:
        raise UserError(f"The number of jobs is {job_count}.", "Use 1 or more.")
    job_count = job_count or os.process_cpu_count() or 1
    return SerialBackend() if job_count == 1 else ProcessBackend(job_count)


def _get_outcome(future: Future[CellOutcome]) -> CellOutcome:
    try:
        return future.result()
    except BrokenProcessPool:
        return _WORKER_KILLED_MESSAGE
    except Exception as error:  # Raised outside the fit, as in unpickling the table.
        return describe_failure(error)


def _write_table(table: StudyTable, path: Path) -> None:
    """A child then unpickles each table once, not per cell. The directory is private."""
    try:
        with path.open("wb") as file:
            pickle.dump(table, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise make_write_error(path, error) from error


@cache
def _read_table(path: Path) -> StudyTable:
    with path.open("rb") as file:
        table: StudyTable = pickle.load(file)
    return table


def _score_from_file(path: Path, plan: StudyPlan, cell: Cell) -> CellOutcome:
    return score_cell(_read_table(path), plan, cell)


class ClusterError(UserError):
    """The scheduler or the workers are unusable, which ends the study."""


@dataclass(frozen=True)
class DaskBackend:
    """The cluster's workers need this version of ssdesk, but no shared file system."""

    address: str
    connect_timeout_seconds: float = 10
    timeout_seconds: float = 60  # For a reply from the scheduler, and for a worker to reconnect.

    def run_cells(
        self,
        tables: Sequence[StudyTable],
        plan: StudyPlan,
        cells: Sequence[Cell],
        heartbeat: Callable[[], None],
    ) -> OutcomeStream:
        with self._open_client() as client:
            self._check_versions(client)
            check_liveness = self._create_liveness_check(client)
            # As tasks, so that the scheduler can resend a table when its worker is lost.
            table_futures = [client.submit(_get_table, table, pure=False) for table in tables]
            pending_cells = iter(cells)
            running_cells: dict[Any, Cell] = {}
            finished_futures: SimpleQueue[Any] = SimpleQueue()
            while True:
                for cell in islice(pending_cells, _MAX_CELLS_IN_FLIGHT - len(running_cells)):
                    arguments = ssdesk.__version__, table_futures[cell.table_index], plan, cell
                    future = client.submit(_score_remotely, *arguments)
                    running_cells[future] = cell
                    future.add_done_callback(finished_futures.put)
                if not running_cells:
                    return
                heartbeat()
                try:
                    future = finished_futures.get(timeout=_POLL_SECONDS)
                except Empty:
                    check_liveness()
                    continue
                if (outcome := self._fetch_outcome(future)) is None:
                    finished_futures.put(future)
                    check_liveness()
                else:
                    yield running_cells.pop(future), outcome

    @contextmanager
    def _open_client(self) -> Iterator[Any]:
        """Yield a connected client, and report the loss of its connection as a `ClusterError`."""
        try:
            from distributed import Client
            from distributed.client import ClosedClientError, FutureCancelledError
        except ModuleNotFoundError as error:
            raise UserError(
                "Running on a cluster needs Dask, which is not installed.",
                'Install it with: pip install "dask[distributed]"',
            ) from error

        class TimedClient(Client):
            def start(self, **kwargs: Any) -> None:
                """`timeout` omits the handshake, which a suspended scheduler never completes."""
                try:
                    super().start(callback_timeout=2 * kwargs["timeout"], **kwargs)  # type: ignore[no-untyped-call]
                except TimeoutError:
                    self.close()  # type: ignore[no-untyped-call]
                    raise

        # The client logs a traceback for each lost connection, even after it is closed.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            client = TimedClient(  # type: ignore[no-untyped-call]
                self.address, timeout=self.connect_timeout_seconds, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"No Dask scheduler responds at {self.address!r}: {str(error) or 'timed out'}.",
                "Check the address, which looks like tcp://HOST:8786.",
            ) from error
        try:
            yield client
        except Exception as error:
            # A client that has closed itself also fails with AttributeError and RuntimeError.
            is_lost = isinstance(error, OSError | ClosedClientError | FutureCancelledError)
            if isinstance(error, UserError) or not (is_lost or client.status != "running"):
                raise
            raise ClusterError(
                f"The Dask scheduler at {self.address} was lost.",
                "Start it again and resume the study: the finished cells are kept.",
            ) from error
        finally:
            with suppress(OSError):  # An unresponsive scheduler lets this time out.
                client.close(self.connect_timeout_seconds)  # type: ignore[no-untyped-call]

    def _count_workers(self, client: Any) -> int:
        return len(client.nthreads(callback_timeout=self.timeout_seconds))

    def _check_versions(self, client: Any) -> None:
        remedy = f"Start workers that have ssdesk {ssdesk.__version__} installed."
        if not self._count_workers(client):
            raise ClusterError(f"The scheduler at {self.address} has no workers.", remedy)
        try:
            client.sync(
                client.run,
                _check_version,
                ssdesk.__version__,
                callback_timeout=self.timeout_seconds,
            )
        except ClusterError:
            raise
        except Exception as error:
            self._count_workers(client)  # Raises if the cause is a lost scheduler.
            reason = str(error) or "a worker timed out"
            raise ClusterError(f"The cluster cannot run ssdesk: {reason}.", remedy) from error

    def _create_liveness_check(self, client: Any) -> Callable[[], None]:
        """Return a function that raises if the scheduler is lost, or workers stay absent."""
        last_check_time = time.monotonic()
        interval_seconds = self.timeout_seconds / _LIVENESS_CHECKS_PER_TIMEOUT
        deadline: float | None = None

        def check_liveness() -> None:
            nonlocal last_check_time, deadline
            if time.monotonic() - last_check_time < interval_seconds:
                return
            worker_count = self._count_workers(client)
            last_check_time = time.monotonic()
            if worker_count:
                deadline = None
            elif deadline is None:
                deadline = last_check_time + self.timeout_seconds
            elif last_check_time >= deadline:
                raise ClusterError(
                    f"The Dask scheduler at {self.address} has had no workers "
                    f"for {self.timeout_seconds:g} s.",
                    "Start workers and resume the study: the finished cells are kept.",
                )

        return check_liveness

    def _fetch_outcome(self, future: Any) -> CellOutcome | None:
        """Return None if the result was lost with its worker, and has to be computed again."""
        from distributed import KilledWorker

        try:
            outcome: CellOutcome = future.result(self.connect_timeout_seconds)
        except Exception as error:
            if future.status == "error" and not isinstance(error, ClusterError):
                is_killed = isinstance(error, KilledWorker)
                return _WORKER_KILLED_MESSAGE if is_killed else describe_failure(error)
            if isinstance(error, TimeoutError):
                return None
            raise
        return outcome


def _get_table(table: StudyTable) -> StudyTable:
    return table


def _check_version(expected_version: str) -> None:
    if ssdesk.__version__ != expected_version:
        raise ClusterError(
            f"A Dask worker has ssdesk {ssdesk.__version__}.",
            f"Start workers that have ssdesk {expected_version} installed.",
        )


def _score_remotely(
    expected_version: str, table: StudyTable, plan: StudyPlan, cell: Cell
) -> CellOutcome:
    _check_version(expected_version)  # A worker can join after the first check.
    return score_cell(table, plan, cell)
