"""Saving and opening a project file.

A save is a compare-and-swap: under `lock_project`, compare `read_revision` with the revision that
was opened, merge if they differ, and only then call `save_project`.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.files import check_output, make_read_error, make_write_error
from ssdesk.data.scratch import lock_output
from ssdesk.project.archive import read_archive, write_archive
from ssdesk.project.project import Project

_TAIL_BYTES = 1 << 20


class Checkout(NamedTuple):
    """The base of a later merge, and the file's revision if it is known to contain that base."""

    project: Project
    revision: str | None


def check_out_project(path: Path, reporter: ProgressReporter = NULL_REPORTER) -> Checkout:
    revision = read_revision(path)  # First: a save in between then causes a merge, not a loss.
    return Checkout(open_project(path, reporter), revision)


def read_revision(path: Path) -> str | None:
    """A token that changes with the file's content; None if the file is missing or empty.

    A zip ends with the checksums of all its members, so a hash of its tail covers the whole file.
    """
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL_BYTES, 0))
            return f"{size} {hashlib.sha256(file.read()).hexdigest()}" if size else None
    except OSError as error:
        raise make_read_error(path, error, "Check that you may read it.") from error


@contextmanager
def lock_project(path: Path, reporter: ProgressReporter = NULL_REPORTER) -> Iterator[None]:
    """Exclude other saves to `path`. The wait can be cancelled through `reporter`."""
    check_output(path)
    try:
        with lock_output(path, lambda: reporter.report_progress(0, "Waiting for another save")):
            yield
    except OSError as error:
        raise make_write_error(path, error) from error


def save_project(project: Project, path: Path, reporter: ProgressReporter = NULL_REPORTER) -> None:
    write_archive(path, project, reporter)


def open_project(path: Path, reporter: ProgressReporter = NULL_REPORTER) -> Project:
    return read_archive(path, Project, reporter)
