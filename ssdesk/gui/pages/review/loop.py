"""Keeps an ActiveLabeller in step with the project, and prefetches its queries in a thread."""

import copy
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QObject, Signal

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.evaluation.active_labeller import ActiveLabeller
from ssdesk.evaluation.verification import LabellingState
from ssdesk.gui.background import Worker
from ssdesk.project.project import Project
from ssdesk.project.verified_labels import get_verified_accuracy

_PREFETCH_THRESHOLD = 5  # Pending rows. Answering them hides the time of a refit.


class LabellingLoop(QObject):
    """A prefetch is no edit: its queries reach the project with the next answer or skip.

    They also outlive an undo, so that the same rows come again and no check is drawn twice.
    """

    changed = Signal()  # A prefetch has ended.
    failed = Signal(UserError)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.labeller: ActiveLabeller | None = None
        self._project: Project | None = None
        self._worker: Worker | None = None
        self._is_prefetch_outdated = False
        self._is_exhausted = False  # The last prefetch found no row, and nothing has changed since.

    @property
    def is_prefetching(self) -> bool:
        return self._worker is not None

    def start(self, labeller: ActiveLabeller, project: Project) -> None:
        """`labeller` was created from `project`."""
        self.stop()
        self.labeller, self._project, self._is_exhausted = labeller, project, False

    def stop(self) -> None:
        self.cancel_prefetch()
        self.labeller = self._project = None

    def cancel_prefetch(self) -> None:
        if self._worker is not None:
            self._is_prefetch_outdated = True
            self._worker.cancel()

    def update_project(self, project: Project) -> None:
        """Take in any edit, undo or redo. One that changes the features stops the loop."""
        labeller, previous = self.labeller, self._project
        if labeller is None or previous is None or project is previous:
            return
        if get_dataset_key(project) != get_dataset_key(previous):
            self.stop()
            return
        self._project, self._is_exhausted = project, False
        labels, stored = project.labels, project.labelling_state or LabellingState()
        dataset = replace(labeller.dataset, y=labels.given, classes=labels.classes)
        has_same_goal = (
            project.target_accuracy == previous.target_accuracy
            and project.edits.renames == previous.edits.renames
        )
        labeller.target_accuracy = project.target_accuracy
        own_rows, stored_rows = labeller.state.log.row_indices, stored.log.row_indices
        if has_same_goal and np.array_equal(own_rows[: len(stored_rows)], stored_rows):
            state = replace(labeller.state, skipped_indices=stored.skipped_indices)
            labeller.set_dataset(dataset, labels.is_weak, state)
            # The statement is derived from the stored state, so it alone decides the finish.
            is_ahead = len(own_rows) > len(stored_rows)
            if not is_ahead or not (
                get_verified_accuracy(project) or labeller.get_estimate().is_verified
            ):
                return
        self.cancel_prefetch()
        labeller.set_dataset(dataset, labels.is_weak, stored)

    def with_state(self, project: Project) -> Project:
        """`project` with the queries so far."""
        return replace(project, labelling_state=self.labeller.state) if self.labeller else project

    def prefetch_rows(self) -> None:
        """Start a refit if few rows are pending."""
        labeller, project = self.labeller, self._project
        if labeller is None or project is None or self.is_prefetching or self._is_exhausted:
            return
        if labeller.pending_count > _PREFETCH_THRESHOLD or get_verified_accuracy(project):
            return
        snapshot = copy.copy(labeller)

        def extend_snapshot(reporter: ProgressReporter) -> tuple[ActiveLabeller, Project]:
            snapshot.prefetch_rows(reporter=reporter)
            return snapshot, project

        self._worker, self._is_prefetch_outdated = Worker("", extend_snapshot, self), False
        self._worker.finished.connect(self._finish_prefetch)
        self._worker.start()

    def _finish_prefetch(self) -> None:
        worker, self._worker = self._worker, None
        assert worker is not None
        worker.wait()
        worker.deleteLater()
        result, worker.result = worker.result, None
        if worker.error is not None:
            self.stop()
            if not isinstance(worker.error, UserError):
                raise worker.error
            self.failed.emit(worker.error)
        elif self.labeller is not None and not self._is_prefetch_outdated:
            snapshot, project = result
            query_count = len(self.labeller.state.log)
            self.labeller.merge_prefetched(snapshot)
            has_new_rows = len(self.labeller.state.log) > query_count
            self._is_exhausted = not has_new_rows and project is self._project
        self.changed.emit()


def get_dataset_key(project: Project) -> tuple[object, ...]:
    """A key of all that the encoded features depend on, and of the held-out rows."""
    return project.table, project.text_model, project.stored_edits.hidden_row_ids
