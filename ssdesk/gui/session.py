"""State shared by the pages: the project, its undo history and the single running job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.gui.background import Worker

if TYPE_CHECKING:
    from ssdesk.evaluation.study.result import StudyResult
    from ssdesk.project.project import Project
    from ssdesk.project.runs import Run, SelectionRun


_MAX_UNDO_STEPS = 500
_MAX_RUN_VERSIONS = 20  # Undo steps that keep their own version of a refreshed run.


class _HistoryEntry(NamedTuple):
    name: str
    project: Project  # The state after undoing or redoing this edit.


def get_row_identity(project: Project) -> tuple[object, ...]:
    """Return a key that is equal for project states whose row indices denote the same rows."""
    return project.table.row_ids, project.table.used.sheet


class Session(QObject):
    opened = Signal()  # Another table was opened; `changed` follows.
    changed = Signal()
    commit_requested = Signal()  # The project is about to be saved or closed.
    busy_changed = Signal()
    progress_polled = Signal()  # Periodic during a job, for polling `worker`.
    status_message_posted = Signal(str)  # A short message for the status bar.
    page_requested = Signal(str)  # The page's title.
    run_requested = Signal()  # Run the method that is selected on the Label page.
    review_requested = Signal(object)  # The row indices to label, or None for a spot check.

    def __init__(
        self, parent: QObject | None = None, preload: Callable[[], None] = lambda: None
    ) -> None:
        """`preload` blocks until the numeric libraries are imported. Each job calls it first."""
        super().__init__(parent)
        self.preload = preload
        self.store_sources: Callable[[Project], None] = lambda _: None  # In the recovery journal.
        self.project: Project | None = None
        self.input_path: Path | None = None  # Exports must not overwrite it.
        self.worker: Worker | None = None
        self.selected_run_numbers: list[int] = []  # As chosen or made; the last is current.
        self._saved_project: Project | None = None
        self._undo_stack: list[_HistoryEntry] = []
        self._redo_stack: list[_HistoryEntry] = []
        self._detached_studies: tuple[StudyResult, ...] = ()
        self.has_unwritten_study = False  # A detached study has not been exported yet.
        self._callbacks: tuple[Callable[[Any], None], Callable[[UserError], None]] | None = None
        self._poll_timer = QTimer(self, interval=50)
        self._poll_timer.timeout.connect(self.progress_polled)

    # The project.

    @property
    def has_unsaved_work(self) -> bool:
        return self.project is not self._saved_project

    @property
    def stem(self) -> str:
        """The table's file name without its suffix, for default output names."""
        return PurePath(self.project.table.source.name).stem if self.project else "study"

    @property
    def studies(self) -> tuple[StudyResult, ...]:
        """The project's studies, or the detached ones, which the next opened project adopts."""
        return self.project.studies if self.project else self._detached_studies

    def open_project(self, project: Project, *, is_saved: bool = True) -> None:
        self._saved_project = project if is_saved else None
        if self._detached_studies:
            project = replace(project, studies=project.studies + self._detached_studies)
        self.project, self._undo_stack, self._redo_stack, self._detached_studies = (
            project,
            [],
            [],
            (),
        )
        self.has_unwritten_study = False
        self.selected_run_numbers = []
        self.opened.emit()
        self.changed.emit()

    def mark_saved(self, project: Project) -> None:
        self._saved_project = project
        self.changed.emit()

    def apply_edit(self, project: Project, name: str, *, merge: bool = False) -> None:
        """Make `project` current. `merge` coalesces consecutive edits of one `name` for undo."""
        assert self.project is not None
        if not (merge and self.undo_name == name and self.has_unsaved_work):
            self._undo_stack = [
                *self._undo_stack[-_MAX_UNDO_STEPS:],
                _HistoryEntry(name, self.project),
            ]
        self.project, self._redo_stack = project, []
        self.changed.emit()

    def prepare_project(self, project: Project) -> None:
        """Do the slow part of `apply_edit(project)` in advance. For a worker thread."""
        self.store_sources(project)
        _ = project.labels.class_counts, project.fingerprint

    def refresh_run(self, refreshed: Project, run_number: int) -> None:
        """Make `refreshed` current. A new version of a run is no edit, so it has no undo step."""
        self.project = refreshed
        run = next(run for run in refreshed.runs if run.number == run_number)
        for index, (name, project) in enumerate(self._undo_stack[:-_MAX_RUN_VERSIONS]):
            for old in project.runs:  # Each version would retain a model and its predictions.
                keys = [(each.number, each.pipeline_config, each.row_ids) for each in (old, run)]
                if keys[0] == keys[1] and project is not self._saved_project:
                    shared = replace(run, threshold=old.threshold, amount_column=old.amount_column)
                    self._undo_stack[index] = _HistoryEntry(name, project.with_run(shared))
        self.changed.emit()

    def add_run(self, run: Run | SelectionRun, source_project: Project) -> None:
        """Add `run`, unless the rows have changed since `source_project`, as by an undo."""
        from ssdesk.project.runs import Run  # Deferred: it imports numpy.

        assert self.project is not None
        if get_row_identity(self.project) == get_row_identity(source_project):
            run = replace(run, number=self.project.next_run_number)
            if isinstance(run, Run) and self.project.threshold is not None:
                run = replace(run, threshold=self.project.threshold)  # May have changed.
            self.selected_run_numbers.append(run.number)
            self.apply_edit(self.project.with_run(run), "Run")
            self.status_message_posted.emit(f"{run.title} has finished.")
        else:
            self.status_message_posted.emit("The run was not kept: the table has other rows now.")

    def request_review(self, row_indices: tuple[int, ...] | None = None) -> None:
        """Start to label `row_indices` on the Review page, or else a spot check."""
        self.page_requested.emit("Review")
        self.review_requested.emit(row_indices)

    def add_study(self, study: StudyResult) -> None:
        if self.project is not None:
            self.apply_edit(replace(self.project, studies=(*self.project.studies, study)), "Study")
        else:
            self._detached_studies += (study,)
            self.has_unwritten_study = True
            self.changed.emit()

    @property
    def undo_name(self) -> str | None:
        return self._undo_stack[-1].name if self._undo_stack else None

    @property
    def redo_name(self) -> str | None:
        return self._redo_stack[-1].name if self._redo_stack else None

    def undo(self) -> None:
        self._move_in_history(self._undo_stack, self._redo_stack, "Undone")

    def redo(self) -> None:
        self._move_in_history(self._redo_stack, self._undo_stack, "Redone")

    def _move_in_history(
        self, source: list[_HistoryEntry], destination: list[_HistoryEntry], verb: str
    ) -> None:
        if source and self.project is not None:
            name, project = source.pop()
            destination.append(_HistoryEntry(name, self.project))
            self.project = project
            self.changed.emit()
            self.status_message_posted.emit(
                f"{verb}: {name}."
            )  # The change may be on another page.

    # The job.

    @property
    def is_busy(self) -> bool:
        return self.worker is not None

    def start_job[T](
        self,
        title: str,
        job: Callable[[ProgressReporter], T],
        on_success: Callable[[T], None],
        on_error: Callable[[UserError], None],
    ) -> Worker | None:
        """Run `job` in the worker thread, where it must not access widgets.

        `on_success` or `on_error` is called in the GUI thread; neither is after a cancellation. The
        project may be edited during the job, so `on_success` must reread `self.project`.
        """
        if self.worker is not None:
            on_error(UserError(f"ssdesk is busy: {self.worker.title}.", "Wait, or press Cancel."))
            return None

        def run_job(reporter: ProgressReporter) -> T:
            self.preload()
            return job(reporter)

        worker = self.worker = Worker(title, run_job, self)
        self._callbacks = on_success, on_error
        worker.finished.connect(self._finish_job)
        worker.start()
        self._poll_timer.start()
        self.busy_changed.emit()
        return worker

    def cancel_job(self) -> None:
        if self.worker is not None:
            self.worker.cancel()

    def stop_job(self) -> None:
        """Cancel the job and join its thread: exiting with a running QThread aborts."""
        if self.worker is not None:
            self.worker.cancel()
            self.worker.wait()
            self._finish_job()

    def _finish_job(self) -> None:
        worker, callbacks = self.worker, self._callbacks
        if worker is None or callbacks is None or not worker.has_ended:
            return  # A late signal from a worker that `stop_job` has already finished.
        worker.wait()
        worker.deleteLater()
        self.worker = self._callbacks = None
        self._poll_timer.stop()
        result, worker.result = worker.result, None
        on_success, on_error = callbacks
        try:
            if worker.has_succeeded:
                on_success(result)
            elif isinstance(worker.error, UserError):
                on_error(worker.error)
            elif worker.error is not None:
                raise worker.error
            else:
                self.status_message_posted.emit("Cancelled.")
        finally:
            self.busy_changed.emit()
