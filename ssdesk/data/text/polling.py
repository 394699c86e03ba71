"""Cancellation of blocking library calls, by running them in a thread and polling."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread

POLL_SECONDS = 0.1


def start_daemon_call[T](function: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, a daemon thread that is still blocked does not delay exit."""
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future


def wait_for_result[T](future: Future[T], on_poll: Callable[[], object]) -> T:
    """`on_poll` runs in the calling thread every POLL_SECONDS, and may raise to stop waiting."""
    while not wait([future], POLL_SECONDS).done:
        on_poll()
    return future.result()
