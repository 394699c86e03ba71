"""The Review page: labels one row at a time, from the active learning loop or from a queue."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QInputDialog, QSpinBox, QStackedWidget, QTabBar, QWidget

from ssdesk.core.arrays import Ints
from ssdesk.core.formatting import quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.evaluation.active_labeller import ActiveLabeller
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.verification import LabellingState
from ssdesk.gui import dialogs
from ssdesk.gui.merging import merge_file
from ssdesk.gui.page import Page
from ssdesk.gui.pages.review.loop import LabellingLoop, get_dataset_key
from ssdesk.gui.pages.review.panels import FinishCard, ProgressPanel, StartCard
from ssdesk.gui.session import Session, get_row_identity
from ssdesk.gui.widgets.basic import (
    MessageCard,
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)
from ssdesk.gui.widgets.row_card import RowCard, RowPrompt
from ssdesk.methods.ensemble.classifier import AutoClassifier
from ssdesk.project import review
from ssdesk.project.labels import Annotation, AnnotationOrigin, LabelOrigin
from ssdesk.project.project import Project
from ssdesk.project.queue_files import export_queue
from ssdesk.project.review import ReviewQueue
from ssdesk.project.runs import SPOT_CHECK_SIZE
from ssdesk.project.training import run_labeller
from ssdesk.project.verified_labels import estimate_table_accuracy, get_verified_accuracy

_QUEUES: dict[AnnotationOrigin, tuple[str, str]] = {
    "queue": (
        "Label next",
        "The rows that teach the model most and, toward a target, random checks.",
    ),
    "correction": (
        "Doubtful labels",
        "Given labels that a model disagrees with when it has not seen them, worst first. "
        "Confirm each, or correct it.",
    ),
    "spot check": (
        "Spot check",
        "Rows drawn at random. Their labels test the model fairly, so do not skip the hard ones.",
    ),
}
_DEFAULT_QUEUE_SIZE = 10
_MAX_QUEUE_SIZE = 1_000
_DEFAULT_EXPORT_SIZE = 50
_ANNOTATE_EDIT_NAME = "Label a row"
_SKIP_EDIT_NAME = "Skip a row"
_CHECK_HINT = "A random check, so there is no suggestion. If you skip it, it counts as wrong."
_WEAK_LABEL_SOURCES: dict[int, str] = {
    LabelOrigin.BULK: "A bulk label",
    LabelOrigin.RULE: "A rule",
}


class _Skip(NamedTuple):
    """A skip in a queue. One in the loop is an edit, since it bears on the verified accuracy."""

    row_index: int
    annotation_count: int  # At the time of the skip; orders it among the annotations for undo.


class ReviewPage(Page):
    manual_page = "review"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Review", "Spend your labelling time where it helps most.")
        self._queues: dict[AnnotationOrigin, ReviewQueue] = {}  # "queue" precedes the loop's rows.
        self._skips: list[_Skip] = []
        self._undone_skips: list[_Skip] = []
        self._queue_key: tuple[object, ...] = ()
        self._is_run_pending = False  # A run follows the spot check that a result asked for.
        self._is_choosing_target = False
        self.loop = LabellingLoop(self)
        self.loop.changed.connect(self._invalidate_view)
        self.loop.failed.connect(self.show_error)
        tooltip = "Write the next rows as a table for a colleague to fill in."
        self.export_button = create_button("Export queue…", tooltip, self._export_queue)
        tooltip = "Read a filled-in queue. Labels that conflict with yours are shown first."
        self.merge_button = create_button("Merge labels…", tooltip, partial(merge_file, self))
        tooltip = "Run the latest method again with the new labels (Ctrl+R)."
        self.run_button = create_button("Run again", tooltip, self.run)
        for widget in (self.export_button, self.merge_button, self.run_button):
            self.header.addWidget(widget)
        self.tabs = QTabBar(expanding=False)
        for title, _ in _QUEUES.values():
            self.tabs.addTab(title)
        self.tabs.currentChanged.connect(self.refresh)
        self._description = create_label(role="muted")
        self.card = RowCard(self._annotate_row, self._skip_row, self._undo_step, self._redo_step)
        self.start_card, self.finish_card = StartCard(self._start_loop), FinishCard(session)
        self._idle_card = self._create_idle_card()
        self._stack = QStackedWidget()
        for card in (self.start_card, self._idle_card, self.card, self.finish_card):
            self._stack.addWidget(card)
        self.progress = ProgressPanel(self._choose_target, self._restore_skips, self._find_class)
        main_layout = create_vbox(self.tabs, self._description, self._stack)
        main_layout.setStretch(2, 1)
        self.body.addLayout(create_hbox(main_layout, self.progress, spacing=12), stretch=1)
        session.review_requested.connect(self._start_review)
        session.commit_requested.connect(self.loop.cancel_prefetch)  # Closing waits for its thread.

    def _create_idle_card(self) -> MessageCard:
        self.size_box = QSpinBox(minimum=1, maximum=_MAX_QUEUE_SIZE, suffix=" rows")
        with_tooltip(self.size_box, "How many rows.").setValue(_DEFAULT_QUEUE_SIZE)
        self.find_button = create_button(
            "Find rows", "Fill this queue.", self._build_queue, "primary"
        )
        tooltip = "Take back the last label or skip (Ctrl+Z)."
        self._undo_button = create_button("Undo", tooltip, self._undo_step, "link")
        card = MessageCard("review")
        card.add_row(self.size_box, self.find_button)
        card.add_row(self._undo_button)
        card.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # Absorbs the keys typed during a refit.
        return card

    @property
    def origin(self) -> AnnotationOrigin:
        return list(_QUEUES)[self.tabs.currentIndex()]

    @property
    def _annotation_count(self) -> int:
        return len(self.project.edits.annotations)

    def get_pending_rows(self) -> list[int]:
        """The rows that await an answer on the current tab. The card shows the first."""
        return self._get_queued_rows() or self._get_loop_rows()

    def _get_queued_rows(self) -> list[int]:
        queue = self._queues.get(self.origin, ReviewQueue(self.origin, ()))
        skipped_rows = {skip.row_index for skip in self._skips}
        handled_rows = review.get_annotated_rows(self.project, queue) | skipped_rows
        return [row_index for row_index in queue.row_indices if row_index not in handled_rows]

    def _get_loop_rows(self) -> list[int]:
        labeller = self.loop.labeller
        if labeller is None or self.origin != "queue" or get_verified_accuracy(self.project):
            return []
        return list(labeller.pending_indices.tolist())

    def reset(self) -> None:
        self._clear_queues()
        self.loop.stop()
        self._is_choosing_target = False
        self.start_card.reset()
        self.size_box.setValue(_DEFAULT_QUEUE_SIZE)
        with QSignalBlocker(self.tabs):
            self.tabs.setCurrentIndex(0)

    def _clear_queues(self) -> None:
        self._queues, self._skips, self._undone_skips = {}, [], []
        self._is_run_pending = False
        self.card.class_field.set_class_name("")

    def take_focus(self) -> None:
        card = self._stack.currentWidget()
        if card is self.start_card:
            self.start_card.start_button.setFocus()
        elif card is self._idle_card and self.origin != "queue":
            self.find_button.setFocus()
        elif card is not None:
            card.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Forward keys to the card, whichever widget of the page has the focus."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if self.card.isVisible() and not is_enter:  # Enter belongs to the focused control.
            self.card.keyPressEvent(event)
        elif is_enter and self.start_card.target_box.hasFocus():
            self.start_card.start_button.click()
        else:
            super().keyPressEvent(event)

    def refresh(self) -> None:
        project, is_idle, loop = self.project, not self.session.is_busy, self.loop
        if _get_queue_key(project) != self._queue_key:
            self._queue_key = _get_queue_key(project)
            self._clear_queues()
        loop.update_project(project)
        pending_rows = self.get_pending_rows()
        if self.origin == "queue" and self.isVisible():
            loop.prefetch_rows()
        self._description.setText(_QUEUES[self.origin][1])
        for widget in (self.merge_button, self.run_button, self.find_button):
            widget.setEnabled(is_idle)
        self.export_button.setEnabled(is_idle and bool(pending_rows))
        self.run_button.setText("Run again" if project.runs else "Run")
        card = self._update_card(pending_rows)
        if card is not self._stack.currentWidget():
            had_focus = self._stack.isAncestorOf(self.focusWidget() or self)
            self._stack.setCurrentWidget(card)
            if had_focus and self.isVisible():
                self.take_focus()
        estimate = estimate_table_accuracy(project)
        if loop.labeller is not None and not estimate.is_verified:
            estimate = loop.labeller.get_estimate()  # With the latest prefetch's forecast.
        can_change_target = card is not self.start_card and self.origin == "queue"
        self.progress.show_estimate(estimate, can_change_target=can_change_target)
        self.progress.show_project(project, is_idle)

    def _update_card(self, pending_rows: list[int]) -> QWidget:
        """Fill and return the card to show."""
        project, session, is_loop_tab = self.project, self.session, self.origin == "queue"
        edit_names = _ANNOTATE_EDIT_NAME, _SKIP_EDIT_NAME
        can_undo = self._can_undo_skip() or session.undo_name in edit_names
        is_choosing_target = is_loop_tab and self._is_choosing_target
        if pending_rows and not is_choosing_target:
            self.card.show_row(project, self._build_prompt(pending_rows[0]))
            self.card.undo_button.setEnabled(can_undo)
            self.card.redo_button.setEnabled(
                self._can_redo_skip() or session.redo_name in edit_names
            )
            return self.card
        if is_loop_tab and not is_choosing_target and (estimate := get_verified_accuracy(project)):
            self.finish_card.show_estimate(estimate)
            return self.finish_card
        if is_choosing_target or (is_loop_tab and self.loop.labeller is None):
            self.start_card.show_project(project, not session.is_busy)
            return self.start_card
        self._idle_card.heading.setText(_QUEUES[self.origin][0])
        self._idle_card.detail.setText(self._get_idle_text())
        self._undo_button.setVisible(can_undo and (is_loop_tab or self.origin in self._queues))
        for widget in (self.size_box, self.find_button):
            widget.setVisible(not is_loop_tab)
        return self._idle_card

    def _build_prompt(self, row_index: int) -> RowPrompt:
        labels, heading = self.project.labels, f"Row {row_index + 1:,}"
        class_name = quote_text(labels.format_label(row_index))
        if self._get_queued_rows():
            queue = self._queues[self.origin]
            index = queue.row_indices.index(row_index)
            heading += f"  ·  {index + 1} of {len(queue.row_indices)} in this queue"
            hint = f"Labelled {class_name}. {queue.hints[index]}" if queue.hints else ""
            is_drawn = self.loop.labeller and row_index in self.loop.labeller.pending_indices
            return RowPrompt(row_index, heading, hint, None if is_drawn else queue.suggestion)
        assert self.loop.labeller is not None
        query = self.loop.labeller.get_query(row_index)
        if query.is_spot_check:
            return RowPrompt(row_index, f"{heading}  ·  Check", _CHECK_HINT)
        source = _WEAK_LABEL_SOURCES.get(int(labels.origin[row_index]))
        hint = f"{source} gives it {class_name}. Your answer replaces that." if source else ""
        return RowPrompt(row_index, heading, hint, query.suggestion, query.runner_up)

    def _get_idle_text(self) -> str:
        if self.origin == "queue":
            is_waiting = self.loop.is_prefetching
            return (
                "Learning from your labels…" if is_waiting else "There is no row left to ask for."
            )
        if (queue := self._queues.get(self.origin)) is None:
            return "Choose how many rows you have time for."
        if not queue.row_indices:
            return "There are no rows for this queue."
        return (
            "That was the last one. Find more rows, or run again to see what your labels changed."
        )

    def run(self) -> None:
        project = self.project
        if project.runs:
            config = project.runs[-1].pipeline_config.method
        else:
            config = EstimatorConfig.from_estimator(AutoClassifier())
        add_run = partial(self.session.add_run, source_project=project)
        self.start_job(f"Running {config.title}", partial(run_labeller, project, config), add_run)

    # The loop.

    def _start_labeller_job[T](
        self,
        title: str,
        job: Callable[[ActiveLabeller, ProgressReporter], T],
        on_success: Callable[[T], None],
    ) -> None:
        """Run `job` on a copy of the labeller. If the loop has none, encode the table first."""
        project, snapshot = self.project, copy.copy(self.loop.labeller)

        def run_job(reporter: ProgressReporter) -> tuple[ActiveLabeller, T]:
            if snapshot is not None:
                return snapshot, job(snapshot, reporter)
            encoding_reporter, reporter = project.split_progress(reporter)
            labeller = review.create_labeller(project, encoding_reporter)
            return labeller, job(labeller, reporter)

        def finish_job(result: tuple[ActiveLabeller, T]) -> None:
            if get_dataset_key(self.project) == get_dataset_key(project):
                if self.loop.labeller is None:
                    self.loop.start(result[0], project)
                self.loop.update_project(self.project)
                on_success(result[1])
                self._show_next_row()

        self.start_job(title, run_job, finish_job)

    def _choose_target(self) -> None:
        self._is_choosing_target = True
        self.refresh()
        self.start_card.target_box.setFocus()
        self.start_card.target_box.selectAll()

    def _start_loop(self, target_accuracy: float | None) -> None:
        self._is_choosing_target = False
        if target_accuracy != self.project.target_accuracy:
            project = self.loop.with_state(self.project).with_target_accuracy(target_accuracy)
            self.session.apply_edit(project, "Set the target")
        if get_verified_accuracy(self.project):
            self._update_run()
        elif self.loop.labeller is None:
            self._start_labeller_job("Choosing rows", _prefetch_first_rows, lambda _: None)
        self._show_next_row()

    def _show_next_row(self) -> None:
        if self.isVisible():
            self.refresh()
            self.take_focus()

    def _update_run(self) -> None:
        """Run, unless the latest run is current. Exports and reports need one."""
        project = self.project
        if not self.session.is_busy and (not project.runs or project.is_stale(project.runs[-1])):
            self.run()

    def _find_class(self, class_name: str) -> None:
        def find_rows(labeller: ActiveLabeller, reporter: ProgressReporter) -> Ints:
            row_count = _DEFAULT_QUEUE_SIZE + len(skipped_rows)
            row_indices = labeller.find_rows(class_name, row_count, reporter)
            return row_indices[~np.isin(row_indices, skipped_rows)][:_DEFAULT_QUEUE_SIZE]

        def store_queue(row_indices: Ints) -> None:
            rows = tuple(row_indices.tolist())
            self._queues["queue"] = ReviewQueue("queue", rows, suggestion=class_name)
            self._is_choosing_target = False
            self.tabs.setCurrentIndex(0)
            if not rows:
                self.session.status_message_posted.emit("There is no unlabelled row to search.")

        skipped_rows = [skip.row_index for skip in self._skips]
        self._start_labeller_job(f"Looking for {class_name}", find_rows, store_queue)

    def _store_skips(self, edit_name: str, transform: Callable[[Ints], Ints]) -> None:
        project = self.loop.with_state(self.project)
        state = project.labelling_state or LabellingState()
        state = replace(state, skipped_indices=transform(state.skipped_indices))
        self.session.apply_edit(replace(project, labelling_state=state), edit_name)

    def _restore_skips(self) -> None:
        self._store_skips("Ask for skipped rows", lambda row_indices: row_indices[:0])
        self.take_focus()

    # The queues.

    def _start_review(self, row_indices: tuple[int, ...] | None) -> None:
        self.refresh()  # Expires the queues of an earlier table.
        origin: AnnotationOrigin = "spot check" if row_indices is None else "queue"
        if row_indices is not None:
            self._queues[origin] = ReviewQueue(origin, row_indices)
        self._is_choosing_target = False
        self.tabs.setCurrentIndex(list(_QUEUES).index(origin))
        self._show_next_row()
        self._is_run_pending = row_indices is None
        if row_indices is None and not self.get_pending_rows():
            self.size_box.setValue(SPOT_CHECK_SIZE)
            self._build_queue()

    def _build_queue(self) -> None:
        key = _get_queue_key(self.project)

        def store_queue(queue: ReviewQueue) -> None:
            if _get_queue_key(self.project) == key:
                self._queues[queue.origin] = queue
                self._show_next_row()

        skipped_rows = np.array([skip.row_index for skip in self._skips], dtype=np.intp)
        row_count = self.size_box.value()
        job = partial(review.build_queue, self.project, self.origin, row_count, skipped_rows)
        self.start_job("Choosing rows", job, store_queue)

    def _export_queue(self) -> None:
        if row_indices := self._get_queued_rows():
            self._write_queue(row_indices)
        elif (row_count := ask_row_count(self)) is not None:

            def extend_queries(
                labeller: ActiveLabeller, reporter: ProgressReporter
            ) -> ActiveLabeller:
                if labeller.pending_count < row_count:
                    labeller.prefetch_rows(row_count - labeller.pending_count, reporter)
                return labeller

            self._start_labeller_job(
                "Choosing rows", extend_queries, partial(self._export_queries, row_count)
            )

    def _export_queries(self, row_count: int, snapshot: ActiveLabeller) -> None:
        """The project records the draws, so that the checks among them count when they return."""
        assert self.loop.labeller is not None
        self.loop.cancel_prefetch()
        self.loop.labeller.merge_prefetched(snapshot)
        row_indices = self.loop.labeller.pending_indices[:row_count].tolist()
        self.session.apply_edit(self.loop.with_state(self.project), "Choose rows to export")
        self._write_queue(row_indices)

    def _write_queue(self, row_indices: list[int]) -> None:
        queue = ReviewQueue(self.origin, tuple(row_indices))
        write_queue = partial(export_queue, self.project, queue)
        self.write_file("Export the queue", "queue", dialogs.TABLE_FILE_TYPES, write_queue)

    # The answers.

    def _annotate_row(self, row_index: int, class_name: str) -> None:
        was_verified = get_verified_accuracy(self.project) is not None
        with self.catch_user_errors():
            self._undone_skips = []
            is_new_class = class_name not in self.project.labels.classes
            annotation = Annotation(row_index, class_name, self.origin)
            project = self.project.with_annotations([annotation])
            self.session.apply_edit(self.loop.with_state(project), _ANNOTATE_EDIT_NAME)
            if is_new_class:
                message = f"Added the class {quote_text(class_name)}. Ctrl+Z takes it back."
                self.session.status_message_posted.emit(message)
        if not was_verified and get_verified_accuracy(self.project):
            self._update_run()
        elif self._is_run_pending and self.origin == "spot check" and not self.get_pending_rows():
            self._is_run_pending = False
            self._update_run()

    def _skip_row(self) -> None:
        self._undone_skips = []
        if row_indices := self._get_queued_rows():
            self._skips.append(_Skip(row_indices[0], self._annotation_count))
            self.refresh()
        elif row_indices := self._get_loop_rows():
            self._store_skips(_SKIP_EDIT_NAME, partial(np.union1d, row_indices[:1]))

    def _can_undo_skip(self) -> bool:
        if not self._skips or self.session.undo_name == _SKIP_EDIT_NAME:
            return False
        return self._skips[-1].annotation_count >= self._annotation_count

    def _can_redo_skip(self) -> bool:
        skips = self._undone_skips
        return bool(skips) and skips[-1].annotation_count == self._annotation_count

    def _undo_step(self) -> None:
        if self._can_undo_skip():
            self._undone_skips.append(self._skips.pop())
            self.refresh()
        else:
            self.session.undo()
        self.take_focus()

    def _redo_step(self) -> None:
        if self._can_redo_skip():
            self._skips.append(self._undone_skips.pop())
            self.refresh()
        else:
            self.session.redo()
        self.take_focus()


def ask_row_count(parent: QWidget) -> int | None:
    prompt = "How many rows should your colleague label?"
    row_count, is_accepted = QInputDialog.getInt(
        parent, "Export the queue", prompt, _DEFAULT_EXPORT_SIZE, 1, _MAX_QUEUE_SIZE
    )
    return row_count if is_accepted else None


def _prefetch_first_rows(labeller: ActiveLabeller, reporter: ProgressReporter) -> None:
    if not labeller.pending_count:
        labeller.prefetch_rows(reporter=reporter)


def _get_queue_key(project: Project) -> tuple[object, ...]:
    """A key that changes with the rows, the target column or the file's labels, expiring queues."""
    target, edits = project.table.target, project.edits
    return (
        *get_row_identity(project),
        target.name if target else None,
        edits.renames,
        id(edits.is_hidden),
    )
