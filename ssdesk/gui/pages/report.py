"""The Report page: edits the title and notes, selects runs, and previews and exports a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QStackedWidget,
)

from ssdesk.core.progress import ProgressReporter
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.amount_selector import AmountSelector
from ssdesk.gui.widgets.basic import (
    MessageCard,
    create_button,
    create_card,
    create_hbox,
    create_label,
    create_vbox,
    get_side_panel_width,
    with_tooltip,
)
from ssdesk.gui.widgets.report_preview import PagePreview
from ssdesk.project.project import ReportNotes
from ssdesk.project.runs import Run, SelectionRun
from ssdesk.report.blocks import REPORT_FORMATS, Report
from ssdesk.report.build import MAX_LISTED_ROWS, ReportItem, build_report
from ssdesk.report.drawing import iter_rendering_steps
from ssdesk.report.pdf import layout_pages
from ssdesk.report.writing import write_report

_PLACEHOLDER_TEXT = "Make a run on the Label, Features or Compare page, and tick it here."
_PRIVACY_TEXT = "Only rules, cluster descriptions and listed rows quote your cells."


class ReportPage(Page):
    manual_page = "reports"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Report", "One file to hand over.")
        self._item_texts: list[str] = []
        self._checked_items: list[ReportItem] = []
        self._check_overrides: dict[str, bool] = {}  # Set by the user, by item title.
        self._selection_count = 0  # The length of `session.selected_run_numbers` when last read.
        self._preview_state: tuple[object, ...] = ()
        self._build_document = partial(build_report, None, ())
        self._report: Report | None = None
        self._drawings_key: tuple[object, ...] = ()
        self._drawings: list[bytes] | None = None  # None until they are started.
        self._pending_drawings: Iterator[bytes] | None = None
        # Plots must be drawn in the GUI thread, so each timeout draws one step.
        self._drawing_timer = QTimer(self, interval=5)
        self._drawing_timer.timeout.connect(self._draw_next_figure)
        self._debounce_timer = QTimer(self, singleShot=True, interval=400)
        self._debounce_timer.timeout.connect(self._store_notes)
        self._build_task = BackgroundTask(self)
        self._layout_task = BackgroundTask(self)
        self.export_buttons = {}
        for suffix, text in {".xlsx": "Excel…", ".html": "HTML…", ".pdf": "Export PDF…"}.items():
            tooltip = f"Write the report: {REPORT_FORMATS[suffix]}."
            on_click = partial(self.export_report, suffix)
            widget = create_button(text, tooltip, on_click, "primary" if suffix == ".pdf" else "")
            self.export_buttons[suffix] = widget
            self.header.addWidget(widget)
        self.title = with_tooltip(
            QLineEdit(), "The report's title. Left empty, it names the table."
        )
        self.notes = with_tooltip(
            QPlainTextEdit(tabChangesFocus=True), "Your words, on the first page."
        )
        self.title.setPlaceholderText("Optional")
        self.notes.setPlaceholderText("Optional: a few words for the first page")
        self.title.textEdited.connect(lambda: self._debounce_timer.start())
        self.notes.textChanged.connect(self._debounce_timer.start)
        self.item_list = with_tooltip(QListWidget(), "Tick what the report should show.")
        self.item_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.item_list.itemChanged.connect(self._store_check_state)
        for field in (self.notes, self.item_list):
            field.setMinimumHeight(3 * self.fontMetrics().height())
        self.amount_selector = AmountSelector(session, self)
        self.summary_box = QCheckBox("First page only")
        with_tooltip(self.summary_box, "The one-page summary for a manager, without the details.")
        self.rows_box = QCheckBox(f"List the {MAX_LISTED_ROWS} least sure rows")
        with_tooltip(self.rows_box, "Without this, the report holds no rows of your data.")
        for box in (self.summary_box, self.rows_box):
            box.toggled.connect(self.refresh)
        self.words_box = QCheckBox("Show rules and cluster descriptions")
        self.words_box.setChecked(True)
        with_tooltip(self.words_box, "Untick this to keep the words in your cells private.")
        self.words_box.clicked.connect(self._store_word_setting)
        fields = {
            "Title": self.title,
            "Notes": self.notes,
            "Runs to include": self.item_list,
            "Amount to total by class": self.amount_selector.box,
        }
        parts = [
            widget
            for text, field in fields.items()
            for widget in (create_label(text, "heading"), field)
        ]
        options = (
            self.summary_box,
            self.words_box,
            self.rows_box,
            create_label(_PRIVACY_TEXT, "muted"),
        )
        side_panel = create_card(create_vbox(*parts, *options))
        side_panel.setFixedWidth(get_side_panel_width(self))
        self.preview = PagePreview()
        self._stack = QStackedWidget()
        self._stack.addWidget(MessageCard("report", "No report yet", _PLACEHOLDER_TEXT))
        self._stack.addWidget(self.preview)
        self.body.addLayout(create_hbox(side_panel, self._stack, spacing=12), stretch=1)

    @property
    def is_ready(self) -> bool:
        has_active_timer = self._drawing_timer.isActive() or self._debounce_timer.isActive()
        return not (has_active_timer or self._build_task.is_busy or self._layout_task.is_busy)

    def reset(self) -> None:
        self._debounce_timer.stop()
        self._checked_items, self._check_overrides, self._report = [], {}, None
        self._preview_state = self._drawings_key = ()
        self._selection_count = 0
        self._discard_drawings()
        self.preview.show_pages(())
        for box in (self.summary_box, self.rows_box):
            with QSignalBlocker(box):
                box.setChecked(False)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._selection_count != len(self.session.selected_run_numbers):
            self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self.commit_input()

    def commit_input(self) -> None:
        if self._debounce_timer.isActive():
            self._store_notes()

    def refresh(self) -> None:
        project = self.session.project
        for field in (self.title, self.notes):
            field.setEnabled(project is not None)
        self.words_box.setChecked(project is None or project.report.includes_words)
        is_typing = self._debounce_timer.isActive()
        if project is not None and not is_typing and project.report != self._get_entered_notes():
            self.title.setText(project.report.title)
            self.notes.setPlainText(project.report.notes)
            self._debounce_timer.stop()
        checked_items = self._update_item_list()
        self._stack.setCurrentIndex(bool(checked_items))
        run = next((item for item in checked_items if isinstance(item, Run)), None)
        self.amount_selector.show_run(run)
        self.summary_box.setEnabled(run is not None)
        with_details = run is None or not self.summary_box.isChecked()
        for box in (self.words_box, self.rows_box):
            box.setEnabled(project is not None and with_details)
        with_rows = self.rows_box.isChecked()
        state = (project, with_rows, with_details, *map(id, checked_items))
        if state != self._preview_state:
            self._preview_state = state
            self._build_document = partial(
                build_report, project, checked_items, with_rows=with_rows, with_details=with_details
            )
            # No figure depends on the title, the notes, or a run's threshold and amount column.
            items = [item.predictions if isinstance(item, Run) else item for item in checked_items]
            table_key = (project.table, project.labels.classes) if project else ()
            if (drawings_key := (with_details, *table_key, *items)) != self._drawings_key:
                self._drawings_key = drawings_key
                self._discard_drawings()
            self._build_task.run(self._build_document, partial(self._show_report, state))
        self._update_export_buttons()

    def _update_export_buttons(self) -> None:
        is_drawn = self._drawings is not None and not self._drawing_timer.isActive()
        for widget in self.export_buttons.values():
            widget.setEnabled(is_drawn and bool(self._checked_items) and not self.session.is_busy)

    def _find_selected_run(self, runs: Sequence[Run | SelectionRun]) -> Run | SelectionRun | None:
        """The run that the Label or Features page shows."""
        runs_by_number = {run.number: run for run in runs}
        numbers = (*runs_by_number, *self.session.selected_run_numbers)
        return next(filter(None, map(runs_by_number.get, reversed(numbers))), None)

    def _update_item_list(self) -> list[ReportItem]:
        """Fill the list, and return the checked items, the selected runs first.

        By default, those runs and the latest study are checked. Selecting a run restores that.
        """
        project, studies = self.session.project, self.session.studies
        if self._selection_count != len(self.session.selected_run_numbers):
            self._selection_count, self._check_overrides = (
                len(self.session.selected_run_numbers),
                {},
            )
        runs = project.all_runs if project else ()
        selected_ids = set(map(id, studies[-1:]))
        if project is not None:
            selected_ids.add(id(self._find_selected_run(project.runs)))
            selected_ids.add(id(self._find_selected_run(project.selections)))
        items: list[ReportItem] = [*runs, *studies]
        texts = [run.title for run in runs]
        texts += [f"Study {number}: {study.title}" for number, study in enumerate(studies, start=1)]
        check_states = [
            self._check_overrides.get(text, id(item) in selected_ids)
            for text, item in zip(texts, items, strict=True)
        ]
        with QSignalBlocker(self.item_list):
            if texts != self._item_texts:
                self._item_texts = texts
                self.item_list.clear()
                self.item_list.addItems(texts)
            for index, is_checked in enumerate(check_states):
                state = Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked
                self.item_list.item(index).setCheckState(state)
        self._checked_items = sorted(
            compress(items, check_states),
            key=lambda item: not (isinstance(item, Run) and id(item) in selected_ids),
        )
        return self._checked_items

    def _store_check_state(self, entry: QListWidgetItem) -> None:
        self._check_overrides[entry.text()] = entry.checkState() == Qt.CheckState.Checked
        self.refresh()

    def _get_entered_notes(self) -> ReportNotes:
        return ReportNotes(self.title.text(), self.notes.toPlainText(), self.words_box.isChecked())

    def _store_notes(self) -> None:
        self._debounce_timer.stop()
        project, notes = self.session.project, self._get_entered_notes()
        if project is not None and project.report != notes:
            self.session.apply_edit(replace(project, report=notes), "Report text", merge=True)

    def _store_word_setting(self) -> None:
        self._debounce_timer.stop()  # The edit includes any pending title and notes.
        project = replace(self.project, report=self._get_entered_notes())
        self.session.apply_edit(project, "Words in the report")

    def _discard_drawings(self) -> None:
        self._drawing_timer.stop()
        self._drawings = self._pending_drawings = None

    def _show_report(self, state: tuple[object, ...], report: Report) -> None:
        if state != self._preview_state:  # Another table was opened meanwhile.
            return
        self._report = report
        if self._drawings is None:
            self._drawings, self._pending_drawings = [], iter_rendering_steps(report)
            self._drawing_timer.start()
        elif not self._drawing_timer.isActive():
            self._show_pages()

    def _draw_next_figure(self) -> None:
        assert self._pending_drawings is not None
        assert self._drawings is not None
        drawing = next(self._pending_drawings, None)
        if drawing is None:
            self._drawing_timer.stop()
            self._update_export_buttons()
            self._show_pages()
        elif drawing:
            self._drawings.append(drawing)

    def _show_pages(self) -> None:
        assert self._report is not None
        assert self._drawings is not None
        job = partial(layout_pages, self._report, self._drawings)
        self._layout_task.run(job, self.preview.show_pages)

    def export_report(self, suffix: str) -> None:
        self.commit_input()
        # The title and notes may be newer than the preview.
        build_document, drawings = self._build_document, self._drawings
        assert drawings is not None

        def write_document(path: Path, reporter: ProgressReporter) -> None:
            write_report(build_document(), drawings, path, reporter)

        stem_suffix = "summary" if self.summary_box.isChecked() else "report"
        file_types = {suffix: REPORT_FORMATS[suffix]}
        self.write_file("Export the report", stem_suffix, file_types, write_document)
