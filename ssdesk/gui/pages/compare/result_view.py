"""The view of a study's result: summary, scores, significance tests and plots."""

import textwrap
from dataclasses import replace
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QTabWidget, QWidget

from ssdesk.core.result_table import ResultTable
from ssdesk.evaluation.study.method_names import find_sweep
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.evaluation.study.result_tables import BEST_MARK
from ssdesk.gui.widgets.basic import (
    Banner,
    create_button,
    create_card,
    create_combo_box,
    create_hbox,
    create_label,
    create_scroll_area,
    create_vbox,
    set_combo_items,
)
from ssdesk.gui.widgets.figures import FigureBoard
from ssdesk.gui.widgets.tables import ResultTableStack, ResultTableView
from ssdesk.plots.figure import Figure
from ssdesk.plots.study import build_study_figures

_EMPTY_TABLE = ResultTable("", (), ())
_HEADER_LINE_LENGTH = 14


def _wrap_header(table: ResultTable) -> ResultTable:
    """Break long titles of methods into lines, so that more columns fit side by side."""
    header = (
        textwrap.fill(name, _HEADER_LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
        for name in table.header
    )
    return replace(table, header=tuple(header))


class StudyPresentation(NamedTuple):
    """The parts of a result that are slow to compute, and so are built off the GUI thread."""

    summary: str
    warnings: tuple[str, ...]
    scores: tuple[ResultTable, ...]
    statistics: tuple[ResultTable, ...]
    figures: list[Figure]
    command: str
    published: tuple[ResultTable, ...]
    published_notes: tuple[str, ...]
    is_sweep: bool

    @classmethod
    def from_result(cls, result: StudyResult) -> StudyPresentation:
        tables = tuple(result.score_tables.values()), result.statistics_tables
        return cls(
            result.summary,
            result.warnings,
            *tables,
            build_study_figures(result),
            result.command,
            result.published_tables,
            result.published_notes,
            find_sweep(result.plan.methods) is not None,
        )


class ScoreTableView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._tables: tuple[ResultTable, ...] = ()
        self.metric_box, self.view = (
            create_combo_box("Which measure to show.", 44),
            ResultTableView(),
        )
        self.metric_box.activated.connect(self._show_selected_table)
        legend = create_label(f"{BEST_MARK}best in its row", "muted", wrap=False)
        header = create_hbox(self.metric_box, None, legend)
        layout = create_vbox(header, self.view, spacing=6)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)

    def show_tables(self, tables: tuple[ResultTable, ...]) -> None:
        set_combo_items(self.metric_box, [table.title for table in tables])
        self._tables = tables
        self.metric_box.setVisible(bool(tables))
        self._show_selected_table()

    def _show_selected_table(self) -> None:
        table = self._tables[self.metric_box.currentIndex()] if self._tables else _EMPTY_TABLE
        self.view.show_table(_wrap_header(table))


class StudyResultView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.summary, self.warnings = create_label(role="summary"), Banner("warning")
        self.scores = ScoreTableView()
        self.statistics = ResultTableStack()
        self.statistics.setContentsMargins(0, 6, 4, 0)
        self._statistics_tab = create_scroll_area(create_vbox(self.statistics, None))
        self.published, self._published_note = ResultTableStack(), create_label(role="muted")
        self._published_note.setContentsMargins(0, 6, 4, 0)
        self._published_tab = create_scroll_area(
            create_vbox(self._published_note, self.published, None)
        )
        self.plots = FigureBoard(has_lead=True)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self.scores, "Scores")
        self.tabs.addTab(self._published_tab, "Published")
        self.tabs.addTab(self._statistics_tab, "Statistics")
        self.tabs.addTab(self.plots, "Plots")
        self._command = ""
        tooltip = "Copy the command line that repeats this study."
        self.copy_button = create_button("Copy as a command", tooltip, self._copy_command, "link")
        self.tabs.setCornerWidget(self.copy_button)
        layout = create_vbox(create_card(create_vbox(self.summary)), self.warnings, self.tabs)
        layout.setStretchFactor(self.tabs, 1)
        self.setLayout(layout)

    def show_live(self, stage: str, table: ResultTable | None) -> None:
        tables = (table,) if table and table.rows else ()
        hint = " Scores appear once every method has finished a split." * (not tables)
        self.summary.setText(f"{stage}…{hint}")
        self.warnings.clear()
        self.scores.show_tables(tables)
        self._update_visibility(None)

    def show_result(self, presentation: StudyPresentation) -> None:
        self.summary.setText(presentation.summary)
        self.warnings.show_messages(presentation.warnings)
        self.scores.show_tables(presentation.scores)
        self.statistics.show_tables([*map(_wrap_header, presentation.statistics)])
        self.published.show_tables([*map(_wrap_header, presentation.published)])
        self._published_note.setText(" ".join(presentation.published_notes))
        self.plots.draw(presentation.figures)
        self._command = presentation.command
        self._update_visibility(presentation)
        if not presentation.scores:
            self.tabs.setCurrentWidget(self._statistics_tab)
        elif presentation.is_sweep and presentation.figures:
            self.tabs.setCurrentWidget(self.plots)

    def _update_visibility(self, presentation: StudyPresentation | None) -> None:
        """`presentation` is None while a study runs."""
        is_finished = presentation is not None
        has_plots = bool(presentation and presentation.figures)
        has_published = bool(presentation and presentation.published)
        if not is_finished:
            self.tabs.setCurrentWidget(self.scores)
        self.tabs.setTabVisible(self.tabs.indexOf(self._statistics_tab), is_finished)
        self.tabs.setTabVisible(self.tabs.indexOf(self.plots), has_plots)
        self.tabs.setTabVisible(self.tabs.indexOf(self._published_tab), has_published)
        for view in self.findChildren(ResultTableView):  # Eliding would join a header's lines.
            view.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideNone)
        self.copy_button.setVisible(is_finished)

    def _copy_command(self) -> None:
        QGuiApplication.clipboard().setText(self._command)
