"""The Label page: the workspace in which rows are labelled by a run, by hand and by rules."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QMenu

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.files import check_output
from ssdesk.data.table import ReadOptions, Table
from ssdesk.data.workbook_export import get_copy_suffix, has_workbook
from ssdesk.gui import dialogs
from ssdesk.gui.appending import READ_OPTIONS_ACTION, append_file
from ssdesk.gui.merging import merge_file
from ssdesk.gui.method_page import MethodPage
from ssdesk.gui.pages.label.applied import AppliedFile, AppliedView
from ssdesk.gui.pages.label.refresher import RunRefresher
from ssdesk.gui.pages.label.result import ResultView
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import Banner, create_button
from ssdesk.gui.widgets.menus import add_action, create_menu_button
from ssdesk.gui.widgets.read_options import ask_read_options
from ssdesk.methods.registry import LABELLERS
from ssdesk.project.append import AppendResult
from ssdesk.project.export import export_labels
from ssdesk.project.inference import InferenceResult, apply_to_file, get_inherited_options
from ssdesk.project.runs import Run
from ssdesk.project.source_guard import check_not_table_source
from ssdesk.project.training import run_labeller

COPY_CHOICE, PLAIN_CHOICE = "Copy of the workbook…", "Plain table…"


class _ExportChoice(NamedTuple):
    file_types: dict[str, str]
    keep_workbook: bool
    fill: bool


def _write_checked(
    session: Session,
    input_path: Path,
    path: Path,
    write: Callable[[Path, ProgressReporter], None],
    reporter: ProgressReporter,
) -> None:
    assert session.project is not None
    check_output(path, input_path, session.input_path)
    check_not_table_source(path, session.project.table, session.input_path)
    write(path, reporter)


class LabelPage(MethodPage):
    _export_finished = Signal(list)  # Its warnings, from the worker thread.

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Label", "Fill in the missing labels.", LABELLERS.values())
        self._latest_run_number: int | None = None
        self.refresher = RunRefresher(session, self)
        self.refresher.changed.connect(self.refresh)
        tooltip = "Show or fold away the methods and their settings. Ctrl+R runs the chosen one."
        self.method_button = create_button("Method", tooltip, self.refresh)
        self.method_button.setCheckable(True)
        menu = QMenu(self)
        self.append_action = add_action(menu, "&Append a file's rows…", self.append_file)
        self.merge_action = add_action(menu, "&Merge a colleague's labels…", self.merge_file)
        self.apply_action = add_action(menu, "A&pply this run to a file…", self.apply_to_file)
        tooltip = "Append next month's rows, merge a colleague's labels, or label another file."
        self.files_button = create_menu_button("Other files", tooltip, menu)
        tooltip = "Write your table with a label, a status and a confidence for every row (Ctrl+E)."
        self.export_button = create_button("Export…", tooltip, self.export_table, "primary")
        for widget in (self.method_button, self.files_button, self.export_button):
            self.header.addWidget(widget)
        self.notice = Banner("notice")
        self.selector_banner = Banner("notice")
        self.result = ResultView(self, self.refresher)
        self.applied = AppliedView(
            export=self._export_applied_file,
            append=self._append_applied_file,
            read_again=self._reread_applied_file,
            close=partial(self._show_applied_file, None),
        )
        self.body.addWidget(self.notice)
        self.body.addWidget(self.selector_banner)
        self.build_layout(None, self.result)
        self.stack.addWidget(self.applied)
        session.run_requested.connect(self.run)
        self._export_finished.connect(self._show_notice)

    def get_help_topic(self) -> str:
        return f"methods/{self.methods.method.id}"

    @property
    def shown_run(self) -> Run | None:
        return next((run for run in self.project.runs if run.number == self.runs.number), None)

    def reset(self) -> None:
        super().reset()
        self._latest_run_number = None
        self.notice.clear()
        self.applied.show_file(None)
        self.result.reset()

    def refresh(self) -> None:
        super().refresh()
        project, is_idle = self.project, not self.session.is_busy
        self.runs.show_runs(project.runs)
        run, selector = self.shown_run, project.selector
        self.refresher.follow_run(run)
        if run is not None and self.refresher.is_pending:
            self.runs.mark_updating(run)
        self.selector_banner.show_messages(
            [f"Runs learn only from the columns that {selector.title} picks."] if selector else [],
            {"Use all columns": self.use_all_columns},
        )
        is_applied = self.applied.file is not None
        self.files_button.setEnabled(is_idle)
        self.apply_action.setEnabled(run is not None)
        self.export_button.setEnabled(run is not None and is_idle)
        self.export_button.setVisible(not is_applied)
        self.applied.setEnabled(is_idle)
        if is_applied:
            self.stack.setCurrentWidget(self.applied)
        elif self.select_view(run):
            self.result.has_side_panel = self._update_method_panel()
            self.result.show_run(run, self.get_snapshot_history(run) if run else ())

    def _update_method_panel(self) -> bool:
        """Fold the methods away after each new run. Return whether they are shown."""
        runs, had_focus = (
            self.project.runs,
            self.methods.isAncestorOf(self.window().focusWidget() or self),
        )
        if (latest_number := runs[-1].number if runs else None) != self._latest_run_number:
            self._latest_run_number = latest_number
            self.method_button.setChecked(False)
        is_shown = not runs or self.method_button.isChecked()
        self.method_button.setVisible(bool(runs))
        if had_focus and not is_shown:
            self.take_focus()
        self.methods.setVisible(is_shown)
        return is_shown

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresher.follow_run(self.shown_run)

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        if not event.spontaneous():  # Other pages edit labels too, and need the processor.
            self.refresher.pause()

    def take_focus(self) -> None:
        if self.project.runs:
            self.result.rows.view.table.setFocus()

    def commit_input(self) -> None:
        self.result.rows.commit_input()

    def run(self) -> None:
        self.commit_input()
        self.notice.clear()
        self.applied.show_file(None)
        self.start_method(run_labeller)

    def _finish_refresh(self, on_finished: Callable[[Run], None]) -> None:
        """Pass the shown run once it has taken in the edits, so that no file differs from it."""
        self.commit_input()
        if (run := self.shown_run) is None:
            return
        if not self.refresher.is_pending:
            on_finished(run)
            return

        def store_run(new_run: Run) -> None:
            self.refresher.store_run(run, new_run)
            # Deferred until the job has ended, since `on_finished` opens dialogs.
            QTimer.singleShot(0, self, partial(self._finish_refresh, on_finished))

        self.start_job("Updating the predictions", self.refresher.create_full_job(), store_run)

    def _show_notice(self, messages: list[str]) -> None:
        self.notice.show_messages(messages, {"Dismiss": self.notice.clear})

    def export_table(self) -> None:
        if self.applied.file is not None:
            self._export_applied_file()
        else:
            self._finish_refresh(self._export_run)

    def _export_run(self, run: Run) -> None:
        self.refresher.mark_exported()
        self._write_labels(self.project.table, partial(export_labels, self.project, run))

    def _write_labels(
        self, table: Table, write: Callable[..., list[str]], input_path: Path | None = None
    ) -> None:
        """Ask how and where to export `table`, which is the project's or that of `input_path`."""
        with_probabilities = self.result.exports_probabilities
        try:
            choice = self._ask_export_choice(
                get_copy_suffix(table) if has_workbook(table) else None
            )
        except UserError as error:
            question = "The workbook cannot be copied."
            is_accepted = dialogs.ask_choice(self, question, error.args[0], [PLAIN_CHOICE])
            choice = self._ask_export_choice(None) if is_accepted else None
        if choice is None:
            return

        def write_labels(path: Path, reporter: ProgressReporter) -> None:
            warnings = write(
                path,
                probabilities=with_probabilities,
                fill=choice.fill,
                keep_workbook=choice.keep_workbook,
                reporter=reporter,
            )
            self._export_finished.emit(warnings)

        if input_path is None:
            self.write_file(
                "Export the labelled table", "labelled", choice.file_types, write_labels
            )
            return
        title, stem = "Save the labelled table", f"{input_path.stem}-labelled"
        if path := dialogs.ask_save_path(self, title, stem, choice.file_types, input_path):
            self.start_job(
                f"Writing {path.name}",
                partial(_write_checked, self.session, input_path, path, write_labels),
                lambda _: self.session.status_message_posted.emit(f"Wrote {path}."),
            )

    def _ask_export_choice(self, copy_suffix: str | None) -> _ExportChoice | None:
        """Offer a copy of the workbook first, if there is a `copy_suffix`. None on Cancel."""
        response: str | None = PLAIN_CHOICE
        if copy_suffix is not None:
            detail = (
                "The copy has your class column filled in, and keeps your formulas, formats and "
                "other sheets. The plain table has only the rows. Your own file is not changed."
            )
            question = "Export a copy of the workbook, or the plain table?"
            response = dialogs.ask_choice(self, question, detail, [COPY_CHOICE, PLAIN_CHOICE])
            if response == COPY_CHOICE:
                return _ExportChoice({copy_suffix: "Excel workbook"}, keep_workbook=True, fill=True)
        if response is None:
            return None
        return _ExportChoice(dialogs.TABLE_FILE_TYPES, False, self.result.rows.fill_box.isChecked())

    def merge_file(self) -> None:
        self.commit_input()
        self._show_applied_file(None)
        merge_file(self)

    def append_file(self) -> None:
        self.commit_input()
        for path in dialogs.ask_open_paths(self, "Choose the table to append"):
            append_file(self, path, self._show_appended_rows)

    def _show_appended_rows(self, result: AppendResult) -> None:
        self._show_applied_file(None)
        self._show_notice([result.summary, *result.warnings])
        if result.added_count:
            self.result.open_tab("Rows")
            row_count = result.project.table.row_count
            row_indices = np.arange(row_count - result.added_count, row_count)
            self.result.rows.view.show_row_list("Appended rows", row_indices)

    def apply_to_file(self) -> None:
        for path in dialogs.ask_open_paths(self, "Choose the table to label"):
            self._finish_refresh(
                partial(self._apply_run, path, get_inherited_options(self.project))
            )

    def _apply_run(self, path: Path, options: ReadOptions, run: Run) -> None:
        def show_result(result: InferenceResult) -> None:
            self._show_applied_file(AppliedFile(path, options, result))

        def show_failure(error: UserError) -> None:
            remedies = {READ_OPTIONS_ACTION: partial(self._apply_with_options, path, options)}
            self.show_error(error, remedies if path.is_file() else None)

        job = partial(apply_to_file, run, path, options, rules=self.project.rules)
        self.session.start_job(f"Labelling {path.name}", job, show_result, show_failure)

    def _apply_with_options(self, path: Path, options: ReadOptions) -> None:
        if (new_options := ask_read_options(self, path, options, "Label")) is not None:
            self._finish_refresh(partial(self._apply_run, path, new_options))

    def _show_applied_file(self, file: AppliedFile | None) -> None:
        self.notice.clear()
        self.applied.show_file(file)
        if file is not None:
            self.methods.hide()
            self.method_button.hide()
        self.refresh()

    def _reread_applied_file(self) -> None:
        file = self.applied.file
        assert file is not None
        self._apply_with_options(file.path, file.options)

    def _export_applied_file(self) -> None:
        file = self.applied.file
        assert file is not None
        self._write_labels(file.result.project.table, file.result.export_labels, file.path)

    def _append_applied_file(self) -> None:
        file = self.applied.file
        assert file is not None
        append_file(self, file.path, self._show_appended_rows, file.options)
