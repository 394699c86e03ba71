"""Thread-pool execution with progress and cancellation, and BLAS and OpenMP thread limits."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Event, Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ssdesk.core.out_of_memory import can_allocate, raise_malloc_trim_threshold, require_memory
from ssdesk.core.progress import Cancelled, ProgressReporter, Step

_MAX_THREAD_COUNT = 4  # More threads would mostly contend for the GIL.
_MIN_PARALLEL_BLOCKS = 4
_POLL_INTERVAL_SECONDS = 0.03
_BLAS_BUFFER_BYTES = 72 << 20  # numpy's and scipy's OpenBLAS each map 32 MiB per calling thread.
_THREAD_BYTES = 256 << 20  # Address space for a stack, a malloc arena, BLAS buffers and arrays.


def get_thread_count() -> int:
    """Return 1 if memory is low: OpenBLAS and glibc abort if a new thread cannot allocate."""
    thread_count = min(_MAX_THREAD_COUNT, os.process_cpu_count() or 1)
    return thread_count if can_allocate(thread_count * _THREAD_BYTES) else 1


def run_jobs[T](
    jobs: Sequence[Callable[[ProgressReporter], T]],
    reporter: ProgressReporter,
    stage: str,
    *,
    use_threads: bool,
) -> list[T]:
    """Run `jobs`, which share no mutable state, and return their results in order.

    Only the calling thread reports progress, and no job outlives the call. Jobs of many short numpy
    calls are faster without `use_threads`.
    """
    if not use_threads or get_thread_count() == 1:
        subranges = [
            reporter.create_equal_subrange(index, len(jobs)).without_snapshots(stage)
            for index in range(len(jobs))
        ]
        return [
            _run_job_inline(job, subrange) for job, subrange in zip(jobs, subranges, strict=True)
        ]
    # scikit-learn saves and restores the warning filters, which is not thread-safe.
    with warnings.catch_warnings(), start_jobs(jobs, fixed_stage=stage) as wait_for_results:
        return wait_for_results(reporter)


@contextmanager
def start_jobs[T](
    jobs: Sequence[Callable[[ProgressReporter], T]], fixed_stage: str | None = None
) -> Iterator[Callable[[ProgressReporter], list[T]]]:
    """Start `jobs` in a thread pool, and yield a function that waits for their results.

    That function relays the jobs' mean progress and latest stage to its reporter, in the calling
    thread, and raises the first failure. Leaving the context cancels the jobs and joins them.
    A `fixed_stage` replaces the jobs' own stages, and turns their snapshots off.
    """
    fractions, stage, is_cancelled = [0.0] * len(jobs), fixed_stage or "Starting", Event()

    def run_job(index: int) -> T:
        def record_progress(step: Step) -> None:
            nonlocal stage
            if is_cancelled.is_set():
                raise Cancelled
            fractions[index], stage = max(fractions[index], step.fraction), step.stage

        result = jobs[index](ProgressReporter(record_progress, fixed_stage=fixed_stage))
        fractions[index] = 1.0
        return result

    def wait_for_results(reporter: ProgressReporter) -> list[T]:
        pending = set(futures)
        while pending:
            done, pending = wait(pending, _POLL_INTERVAL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            reporter.report_progress(sum(fractions) / len(jobs), stage)
        return [future.result() for future in futures]

    pool = ThreadPoolExecutor(get_thread_count())
    try:
        futures = [pool.submit(run_job, index) for index in range(len(jobs))]
        yield wait_for_results
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)


def _run_job_inline[T](job: Callable[[ProgressReporter], T], reporter: ProgressReporter) -> T:
    result = job(reporter)
    reporter.report_progress(1, "Done")
    return result


def fill_rows[A: NDArray[Any]](
    result: A,
    compute_block: Callable[[slice, ProgressReporter], Any],
    blocks: Sequence[slice],
    reporter: ProgressReporter,
    stage: str,
) -> A:
    """Assign `compute_block(block, reporter)` to `result[block]` for each of `blocks`."""

    def fill_block(block: slice, job_reporter: ProgressReporter) -> None:
        result[block] = compute_block(block, job_reporter)

    with limit_native_threads():
        jobs = [partial(fill_block, block) for block in blocks]
        run_jobs(jobs, reporter, stage, use_threads=len(blocks) >= _MIN_PARALLEL_BLOCKS)
    return result


@cache
def _get_native_thread_pools(user_api: str) -> Any:
    # Scanning the loaded libraries takes longer than a small fit.
    return ThreadpoolController().select(user_api=user_api)


@cache
def _reserve_blas_buffers() -> None:
    """OpenBLAS maps its buffer at the first large product, and ends the process if it cannot.

    It reuses that buffer, so one product now keeps later failures in numpy, which raises.
    """
    from scipy.linalg.blas import dgemm  # Reading a table needs this module, but not scipy.

    matrix = np.ones((128, 128))  # Products of up to 100 ** 3 terms take no buffer.
    require_memory(_BLAS_BUFFER_BYTES, "matrix products")
    dgemm(1.0, matrix @ matrix, matrix)


class _BlasLimit:
    """A reference-counted thread limit: BLAS has a single limit for the whole process."""

    def __init__(self) -> None:
        self._lock, self._holder_count, self._exit_stack = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                _reserve_blas_buffers()
                raise_malloc_trim_threshold()
                self._exit_stack.enter_context(_get_native_thread_pools("blas").limit(limits=1))
            self._holder_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._exit_stack.close()


_BLAS_LIMIT = _BlasLimit()


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, as a context manager or a decorator.

    The matrix products are small. More threads gain little, busy-wait in competition with the GUI
    and other processes, and would make rounding depend on the core count.
    """
    with _BLAS_LIMIT, _get_native_thread_pools("openmp").limit(limits=1):
        yield
