"""The program's entry point: dispatches to the window or to a command, and sets the exit status."""

import argparse
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType

from ssdesk.cli.parser import parse_arguments
from ssdesk.cli.terminal import append_option, print_diagnostic
from ssdesk.core.errors import UserError
from ssdesk.core.out_of_memory import (
    convert_memory_error,
    raise_malloc_trim_threshold,
    require_memory,
)
from ssdesk.data.scratch import remove_abandoned_files

_EXIT_USER_ERROR = 2
_EXIT_INTERRUPTED = 130
_LIBRARY_BYTES = 384 << 20  # Address space that numpy, scipy, pandas and scikit-learn map.
# The module and function of each command, imported lazily.
_HANDLERS = {
    "inspect": ("ssdesk.cli.inspect", "run_inspect"),
    "label": ("ssdesk.cli.runs", "run_label"),
    "select": ("ssdesk.cli.runs", "run_select"),
    "apply": ("ssdesk.cli.runs", "run_apply"),
    "queue": ("ssdesk.cli.queues", "run_queue"),
    "merge": ("ssdesk.cli.queues", "run_merge"),
    "append": ("ssdesk.cli.append", "run_append"),
    "report": ("ssdesk.cli.report", "run_report"),
    "study": ("ssdesk.cli.study", "run_study"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    multiprocessing.freeze_support()  # First, or a bundle's study workers would each open a window.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = parse_arguments(sys.argv[1:] if arguments is None else arguments)
    # Fits use one BLAS thread. Each further one would map 80 MiB on import, or abort the process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        require_memory(_LIBRARY_BYTES, "the numeric libraries")
        remove_abandoned_files()
        if args.command == "window":
            _run_window(args)
        else:
            _run_command(args)
    except Exception as error:
        user_error = convert_memory_error(error) or error
        if not isinstance(user_error, UserError):
            raise
        option = user_error.read_option if user_error.read_option in vars(args) else None
        print_diagnostic(append_option(str(user_error), option))
        return _EXIT_USER_ERROR
    except KeyboardInterrupt:
        print_diagnostic("Cancelled.")
        return _EXIT_INTERRUPTED
    return 0


def _run_window(args: argparse.Namespace) -> None:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in variables):
        raise UserError(
            "There is no display for the window: DISPLAY and WAYLAND_DISPLAY are unset.",
            "ssdesk --help lists the commands.",
        )
    from ssdesk.gui.app import start_window

    start_window(args.file)


def _run_command(args: argparse.Namespace) -> None:
    raise_malloc_trim_threshold()
    with _convert_termination_signals(), ExitStack() as stack:
        if args.command in ("label", "select"):
            prefetch = _import_without_gc("ssdesk.cli.reading").prefetch_table(args)
            args.wait_for_table = stack.enter_context(prefetch)
        module_name, function_name = _HANDLERS[args.command]
        getattr(_import_without_gc(module_name), function_name)(args)


@contextmanager
def _convert_termination_signals() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM and SIGHUP, so that temporary files are removed."""
    available = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored.
    signal_numbers = [each for each in available if signal.getsignal(each) == signal.SIG_DFL]
    for signal_number in signal_numbers:
        signal.signal(signal_number, signal.default_int_handler)
    try:
        yield
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)


def _import_without_gc(name: str) -> ModuleType:
    """Import late, so that --help stays fast. Garbage collection would take 25% of the time."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]
