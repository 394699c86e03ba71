"""A worker process that can be killed, and that never outlives its parent.

This module imports no numeric library, so that a child monitors its parent before loading any.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Self


class ChildProcess:
    """A pool of one process, so that a crash fails exactly one identifiable call."""

    def __init__(self) -> None:
        self._start_pool()

    def submit[T](self, function: Callable[..., T], *args: object) -> Future[T]:
        try:
            return self._pool.submit(function, *args)
        except BrokenProcessPool:
            self._start_pool()
            return self._pool.submit(function, *args)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.kill_workers()

    def _start_pool(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(1, context, initializer=_initialize_child)


def _initialize_child() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl+C.
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def _terminate_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
