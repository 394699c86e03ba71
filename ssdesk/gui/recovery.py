"""Crash recovery: one journal directory per window, locked while its process lives."""

from __future__ import annotations

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.gui.app_data import create_directory_lock, get_app_data_directory

if TYPE_CHECKING:
    from ssdesk.project.project import Project

# Contains the `JournalOrigin`, and exists only while there are unsaved edits.
_MARKER_FILE_NAME = "unsaved.json"


class JournalOrigin(NamedTuple):
    """The journalled project's paths, so that Save and Export behave as before the crash."""

    name: str
    input_path: str | None = None
    project_path: str | None = None
    revision: str | None = None  # Of the project file, when it was last opened or saved.


class RecoveryJournal:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_app_data_directory() / "recovery" / secrets.token_hex(8)
        with suppress(OSError):  # The first edit reports the error.
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = create_directory_lock(self.directory)
        self.has_lock = self._lock.tryLock(0)

    @property
    def origin(self) -> JournalOrigin:
        try:
            return JournalOrigin(*json.loads((self.directory / _MARKER_FILE_NAME).read_bytes()))
        except OSError, ValueError, TypeError:  # The journal itself may still be intact.
            return JournalOrigin("a table")

    def store_sources(self, project: Project) -> None:
        from ssdesk.project.recovery import store_source

        with suppress(UserError):  # The first edit retries, and reports the error.
            for source in project.table.sources:
                store_source(self.directory, source.file)

    def record_project(self, project: Project, origin: JournalOrigin) -> None:
        from ssdesk.data.files import atomic_write
        from ssdesk.project.recovery import write_journal

        write_journal(self.directory, project, to_optional_path(origin.project_path))
        if self.origin != origin:
            with atomic_write(self.directory / _MARKER_FILE_NAME) as file:
                file.write(json.dumps(origin).encode())

    def clear_edits(self, project: Project) -> None:
        from ssdesk.project.recovery import clear_journal

        (self.directory / _MARKER_FILE_NAME).unlink(missing_ok=True)
        clear_journal(self.directory, project.table.source)

    def read_project(self, reporter: ProgressReporter) -> Project:
        from ssdesk.project.recovery import recover_project

        return recover_project(self.directory, reporter)

    def remove(self) -> None:
        self._lock.unlock()
        shutil.rmtree(self.directory, ignore_errors=True)


def to_optional_path(text: str | None) -> Path | None:
    return None if text is None else Path(text)


def find_abandoned_journals() -> Iterator[RecoveryJournal]:
    """Yield the unlocked journals that have unsaved edits, and delete the other unlocked ones."""
    for directory in sorted((get_app_data_directory() / "recovery").glob("*/")):
        journal = RecoveryJournal(directory)
        if journal.has_lock and (directory / _MARKER_FILE_NAME).exists():
            yield journal
        elif journal.has_lock:
            journal.remove()
