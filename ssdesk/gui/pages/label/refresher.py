"""Keeps the latest run up to date with the labels, beside the session's own job."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.gui.background import Worker
from ssdesk.gui.session import Session
from ssdesk.project.project import Project
from ssdesk.project.refresh import (
    fit_provisional_run,
    get_run_settings,
    has_fast_refit,
    repeat_run,
    with_refreshed_run,
)
from ssdesk.project.runs import Run

PAUSE_MS = 1_500  # Without an edit, before the full refit.


class RunRefresher(QObject):
    """After a label edit, offers a provisional run at once, and replaces the run after a pause.

    The provisional run never enters the project, so no file or report can hold it.
    """

    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._worker: Worker | None = None
        self._on_success: Callable[[Run], None] | None = None  # None once the worker is cancelled.
        self._requested_fingerprint: str | None = None  # Of the labels that are being fitted.
        self._pause_timer = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._pause_timer.timeout.connect(self._start_next_step)
        self._reset()
        session.opened.connect(self._reset)
        session.changed.connect(self._record_settings)

    def _reset(self) -> None:
        self.pause()
        self._run: Run | None = None  # The project's run that is shown.
        self._previous_run: Run | None = None  # The version that `_run` replaced.
        self._provisional_run: Run | None = None
        self._settings: dict[int, tuple[object, ...]] = {}  # By run number.
        self._opened_fingerprint: str | None = None  # Opening a stale run is no edit.
        self._failure: tuple[str, UserError] | None = None  # With the project's fingerprint.
        self._unexported_predictor: object = None

    @property
    def _project(self) -> Project:
        assert self._session.project is not None
        return self._session.project

    @property
    def is_busy(self) -> bool:
        return self._worker is not None or self._pause_timer.isActive()

    @property
    def is_pending(self) -> bool:
        """Whether the shown run is stale through label edits or appended rows alone."""
        project, run = self._project, self._run
        return (
            run is not None
            and project.runs[-1:] == (run,)
            and project.is_stale(run)
            and project.fingerprint != self._opened_fingerprint
            and self.error is None
            and self._settings.get(run.number) == get_run_settings(project, run)
        )

    @property
    def error(self) -> UserError | None:
        """The reason that the present labels cannot be fitted."""
        fingerprint, error = self._failure or (None, None)
        return error if fingerprint == self._project.fingerprint else None

    @property
    def provisional_run(self) -> Run | None:
        return self._provisional_run

    @property
    def baseline_run(self) -> Run | None:
        """The run that the shown predictions are compared with, to mark the changed rows."""
        return self._run if self._provisional_run else self._previous_run

    def follow_run(self, run: Run | None) -> None:
        """Call with the shown run after each change, to start or cancel the refresh."""
        self._record_settings()
        old, self._run = self._run, run
        if old is None or run is None or old.number != run.number:
            self._previous_run = self._provisional_run = None
        elif old.predictor is not run.predictor or old.row_ids != run.row_ids:
            self._previous_run, self._provisional_run = old, None
        if not self.is_pending:
            self._provisional_run = None
        elif run and (provisional := self._provisional_run):
            choices = run.threshold, run.amount_column
            if (provisional.threshold, provisional.amount_column) != choices:
                self._provisional_run = replace(
                    provisional, threshold=run.threshold, amount_column=run.amount_column
                )
        fingerprint = self._project.fingerprint
        if not self.is_pending or self._session.is_busy:
            self.pause()
        elif fingerprint != self._requested_fingerprint:
            self.pause()
            self._requested_fingerprint = fingerprint
            self._pause_timer.start()
            self._start_next_step()

    def pause(self) -> None:
        """Cancel the work in progress, without waiting. `follow_run` resumes it."""
        self._pause_timer.stop()
        self._requested_fingerprint = None
        self._on_success = None
        if self._worker is not None:
            self._worker.cancel()

    def create_full_job(self) -> Callable[[ProgressReporter], Run]:
        assert self._run is not None
        return partial(repeat_run, self._project, self._run)

    def store_run(self, old: Run, new: Run) -> None:
        """Replace `old` with `new`, unless an undo has replaced or removed it meanwhile."""
        for run in self._project.runs:
            if run.predictor is old.predictor and run.row_ids == new.row_ids:
                may_be_exported = run.predictor is not self._unexported_predictor
                self._unexported_predictor = new.predictor
                project = with_refreshed_run(
                    self._project, run, new, may_be_exported=may_be_exported
                )
                self._session.refresh_run(project, run.number)
                return

    def mark_exported(self) -> None:
        self._unexported_predictor = None

    def _record_settings(self) -> None:
        project = self._project
        for run in project.runs[-1:]:
            is_stale = project.is_stale(run)
            if is_stale and run.number in self._settings:
                continue
            self._settings[run.number] = get_run_settings(project, run)
            if is_stale and not self._session.has_unsaved_work:
                self._opened_fingerprint = project.fingerprint

    def _start_next_step(self) -> None:
        run, provisional = self._run, self._provisional_run
        if self._worker is not None or run is None or self._requested_fingerprint is None:
            return
        is_current = provisional and provisional.fingerprint == self._requested_fingerprint
        job: Callable[[ProgressReporter], Run]
        if has_fast_refit(run) and not is_current:
            job = partial(fit_provisional_run, self._project, run)
            self._on_success = self._store_provisional_run
        elif not self._pause_timer.isActive():
            job, self._on_success = self.create_full_job(), partial(self.store_run, run)
        else:
            return
        self._worker = Worker("", job, self)
        self._worker.finished.connect(self._finish_step)
        self._worker.start()

    def _store_provisional_run(self, run: Run) -> None:
        self._provisional_run = run
        self.changed.emit()

    def _finish_step(self) -> None:
        worker, on_success = self._worker, self._on_success
        assert worker is not None
        worker.wait()
        worker.deleteLater()
        self._worker = self._on_success = None
        result, worker.result = worker.result, None
        if on_success is None:
            self._start_next_step()
        elif worker.has_succeeded:
            on_success(result)
            self._start_next_step()
        elif isinstance(worker.error, UserError):
            self._failure = self._project.fingerprint, worker.error
            self.changed.emit()
        elif worker.error is not None:
            raise worker.error
