"""A check for leaked worker processes."""

import multiprocessing
import time


def wait_for_children_to_exit(timeout_seconds=30):
    """Killing a process is asynchronous, so it can outlive the call briefly."""
    deadline = time.monotonic() + timeout_seconds
    while children := multiprocessing.active_children():
        assert time.monotonic() < deadline, children
        time.sleep(0.01)
