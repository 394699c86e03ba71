"""A study as a worker job, and the on-disk record from which it resumes after a restart."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QLockFile

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.progress import ProgressReporter, Step
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, serialize, stored
from ssdesk.data.files import atomic_write, make_write_error
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.evaluation.study.result_tables import build_score_table
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.store import CellStore
from ssdesk.evaluation.study.workers import ProcessBackend
from ssdesk.gui.app_data import create_directory_lock
from ssdesk.project.archive import FORMAT
from ssdesk.project.migrations.format_1 import load_study_record
from ssdesk.project.project import Project
from ssdesk.project.study_tables import (
    SAMPLE_PREFIX,
    LoadedTables,
    load_tables_and_samples,
    to_open_study_table,
)

_RECORD_NAME = "study.json"


@serializable("study-source")
class TableSource:
    kind: Literal["open", "sample", "path"] = stored("kind")
    name: str = stored("name")  # The open table's name, a sample's id, or a path.


@serializable("study-setup")
class StudySetup:
    sources: tuple[TableSource, ...] = stored("sources")
    plan: StudyPlan = stored("plan")


@dataclass(frozen=True)
class UnfinishedStudy:
    directory: Path
    setup: StudySetup
    title: str

    def discard(self) -> None:
        if not _is_running(self.directory):
            shutil.rmtree(self.directory, ignore_errors=True)


def _is_running(directory: Path) -> bool:
    """Whether any window, this one included, holds the lock of `directory`."""
    lock = create_directory_lock(directory)
    is_locked = not lock.tryLock(0) and lock.error() == QLockFile.LockError.LockFailedError
    lock.unlock()
    return is_locked


def find_latest_unfinished_study(studies_directory: Path) -> UnfinishedStudy | None:
    candidates = []
    for path in studies_directory.glob(f"*/{_RECORD_NAME}"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # Skip a corrupt record.
            setup, title = load_study_record(json.loads(path.read_bytes()))
            if isinstance(setup, StudySetup) and not _is_running(path.parent):
                record = UnfinishedStudy(path.parent, setup, str(title))
                candidates.append((path.stat().st_mtime, record))
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


@dataclass
class StudyJob:
    """Runs in the worker thread. The page polls `live_scores`, and reads `study` after a cancel."""

    setup: StudySetup
    project: Project | None
    studies_directory: Path  # Holds one subdirectory per unfinished study.
    resumed: UnfinishedStudy | None = None
    study: Study | None = None
    live_scores: ResultTable | None = None

    def __call__(self, reporter: ProgressReporter) -> StudyResult:
        tables, notices, _ = self._load_tables(reporter.create_subrange(0, 0))
        study = self.study = Study(tables, self.setup.plan, notices)
        if self.resumed:
            directory = self.resumed.directory
        else:
            directory = self.studies_directory / study.fingerprint
        record = UnfinishedStudy(directory, self.setup, study.get_result().title)
        if _is_running(directory):
            message = f"Another window is running this study ({record.title})."
            raise UserError(message, "Wait for it there.")
        _write_record(record)

        def forward_progress(step: Step) -> None:
            if isinstance(result := step.snapshot, StudyResult):
                self.live_scores = build_score_table(
                    result.analysis, result.analysis.primary_metric
                )
            reporter.report_progress(step.fraction, step.stage)

        lock = create_directory_lock(directory)
        lock.tryLock(1_000)  # Another window may be probing the lock.
        try:
            workers = ProcessBackend(os.process_cpu_count() or 1)
            result = study.run(workers, CellStore(directory), ProgressReporter(forward_progress))
        finally:
            lock.unlock()
        record.discard()
        return result

    def _load_tables(self, reporter: ProgressReporter) -> LoadedTables:
        paths = [
            Path(SAMPLE_PREFIX * (source.kind == "sample") + source.name)
            for source in self.setup.sources
            if source.kind != "open"
        ]
        loaded = load_tables_and_samples(paths, self.setup.plan.protocol, reporter)
        for source in self.setup.sources:
            if source.kind == "open":
                if self.project is None or self.project.table.source.name != source.name:
                    raise UserError(f"This study uses {quote_text(source.name)}.", "Open it first.")
                loaded.tables.insert(0, to_open_study_table(self.project, reporter))
        return loaded


def _write_record(record: UnfinishedStudy) -> None:
    try:
        record.directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise make_write_error(record.directory, error) from error
    with atomic_write(record.directory / _RECORD_NAME) as file:
        content = serialize((record.setup, record.title))[0]
        file.write(json.dumps({"format": FORMAT, "content": content}).encode())
