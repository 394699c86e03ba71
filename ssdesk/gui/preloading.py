"""Preloading of the pages and their numeric libraries, after the first screen is shown.

This module depends on every page, so the application passes `load_libraries` to the window.
"""

import gc
import threading

from ssdesk.core.out_of_memory import require_memory

_import_lock = threading.Lock()
_loaded_event = threading.Event()


def load_libraries() -> None:
    """Import the pages, or wait for the thread that is importing them.

    Without the lock, two threads could each see a partially initialized package.
    """
    with _import_lock:
        if not _loaded_event.is_set():
            require_memory(320 << 20, "the numeric libraries")  # OpenBLAS aborts without it.
            import ssdesk.gui.pages.registry  # noqa: F401

            gc.freeze()  # Later collections skip the libraries' objects, and so are fast.
            _loaded_event.set()


def are_libraries_loaded() -> bool:
    return _loaded_event.is_set()
