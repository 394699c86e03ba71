"""Terminal output: text, JSON, tables and the progress line."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter, Step

if TYPE_CHECKING:  # It would load numpy for --help.
    from ssdesk.core.result_table import ResultTable

_REDRAW_SECONDS = 0.1


@contextmanager
def show_progress() -> Iterator[ProgressReporter]:
    """Draw a progress line on stderr, if it is a terminal, and clear it on exit."""
    if not sys.stderr.isatty():
        yield ProgressReporter()
        return
    width, next_redraw_time = shutil.get_terminal_size().columns - 1, 0.0

    def draw_step(step: Step) -> None:
        nonlocal next_redraw_time
        if time.monotonic() >= next_redraw_time:
            next_redraw_time = time.monotonic() + _REDRAW_SECONDS
            line = _replace_unprintable(f"{step.fraction:4.0%} {step.stage}")
            print(f"\r{line[:width]:<{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield ProgressReporter(draw_step)
    finally:
        print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)


def append_option(message: str, destination: str | None) -> str:
    """Name the option that acts on `message`, given its argparse `destination`."""
    return f"{message} Option: --{destination.replace('_', '-')}" if destination else message


def print_diagnostic(message: str) -> None:
    print(f"ssdesk: {_replace_unprintable(message)}", file=sys.stderr)


def print_json(content: Mapping[str, object]) -> None:
    _write_stdout(json.dumps(content, indent=2, allow_nan=False))


def print_lines(lines: Iterable[str], prefix: str = "") -> None:
    for line in lines:
        _write_stdout(prefix + _replace_unprintable(line))


def print_table(table: ResultTable) -> None:
    columns = range(len(table.header))
    rows = [
        [table.format_cell(row, column) for column in columns] for row in range(len(table.rows))
    ]
    widths = [max(len(row[column]) for row in (table.header, *rows)) for column in columns]
    is_text = [any(isinstance(row[column], str) for row in table.rows) for column in columns]
    print_lines(["", table.title])
    for row in (table.header, *rows):
        cells = (
            text.ljust(width) if is_left_aligned else text.rjust(width)
            for text, width, is_left_aligned in zip(row, widths, is_text, strict=True)
        )
        print_lines(["  ".join(cells).rstrip()], "  ")


def _replace_unprintable(text: str) -> str:
    """Control characters from an input file must not move the cursor or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def _write_stdout(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        # Otherwise the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # As in `ssdesk inspect FILE | head`.
            raise UserError(
                f"Writing to stdout failed: {error.strerror}.", "Redirect it elsewhere."
            ) from error
