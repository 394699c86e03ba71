"""The reasons for the selected row's label, with links to the rows and words that they name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from html import escape
from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import QEvent, QUrl, Signal
from PySide6.QtWidgets import QTextBrowser

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.data.table import Table
from ssdesk.gui.background import BackgroundTask
from ssdesk.plots.theme import get_current_theme
from ssdesk.project.final_labels import FinalLabels, Status
from ssdesk.project.occlusion import Attribution
from ssdesk.project.project import Project
from ssdesk.project.query_parser import format_literal
from ssdesk.project.row_explanation import (
    RowReasons,
    compute_reasons,
    describe_label,
    describe_learnt_rule,
    find_nearest_labelled_rows,
    summarize_row,
)
from ssdesk.project.row_query import build_cell_query
from ssdesk.project.runs import Run
from ssdesk.report.tables import shorten_cell

_HINT = (
    "Select a row to see why it got its label.",
    "To correct a row or a selection, type its class.",
)
_MAX_CELL_LENGTH = 40
_MAX_TEXT_COUNT, _MAX_TEXT_LENGTH = 2, 320


class _Failure(NamedTuple):
    error: UserError
    neighbour_indices: Sequence[int] = ()


def _find_reasons(project: Project, run: Run, row_index: int) -> RowReasons | _Failure:
    try:
        return compute_reasons(project, run, row_index)
    except UserError as error:  # A column has changed, or the text model is lost.
        with suppress(UserError):  # The neighbours need no text model.
            return _Failure(error, find_nearest_labelled_rows(project.table, run, row_index))
        return _Failure(error)


class ReasonsView(QTextBrowser):
    row_requested = Signal(int)
    query_requested = Signal(str)
    similar_rows_requested = Signal()

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setAccessibleName("Reasons")
        self.document().setDocumentMargin(8)
        self.reasons: RowReasons | None = None
        self._failure: _Failure | None = None
        self._state: tuple[Project, Run, FinalLabels, int] | None = None
        self._key: tuple[object, ...] = ()  # What `reasons` were, or are being, computed from.
        self._actions: list[Callable[[], object]] = []
        self._task = BackgroundTask(self)
        self.anchorClicked.connect(self._follow_link)
        self.show_hint()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:  # The document holds the theme's colours.
            self._fill_document()

    def show_hint(self) -> None:
        self._state, self._key = None, ()
        self._task.cancel()
        self._store_reasons(None)

    def show_row(self, project: Project, run: Run, labels: FinalLabels, row_index: int) -> None:
        """`run` is the one whose predictions are shown."""
        self._state = project, run, labels, row_index
        if (key := (project.table, run.predictor, row_index)) != self._key:
            self._key, self.reasons, self._failure = key, None, None

            self._task.run(partial(_find_reasons, project, run, row_index), self._store_reasons)
        self._fill_document()

    def _store_reasons(self, result: RowReasons | _Failure | None) -> None:
        self.reasons = result if isinstance(result, RowReasons) else None
        self._failure = result if isinstance(result, _Failure) else None
        self._fill_document()

    def _fill_document(self) -> None:
        self._actions = []
        if self._state is None:
            self.setHtml("".join(_format_paragraph(_format_muted(text)) for text in _HINT))
            return
        project, run, labels, row_index = self._state
        blocks = _format_long_texts(project.table, row_index)
        blocks.append(_format_paragraph(escape(describe_label(project, labels, row_index))))
        if (failure := self._failure) is not None:
            blocks.append(_format_paragraph(_format_muted(str(failure.error))))
            blocks += self._format_neighbours(project, failure.neighbour_indices)
        if (reasons := self.reasons) is not None:
            shown_class = labels.classes[labels.class_codes[row_index]]
            sentence = f"The runner-up is {quote_text(reasons.runner_up_class)}."
            is_predicted = labels.status[row_index] >= Status.PREDICTED
            if not (is_predicted and shown_class == reasons.predicted_class):
                sentence = f"This run says {quote_text(reasons.predicted_class)}. {sentence}"
            blocks.append(_format_paragraph(escape(sentence)))
            blocks += _format_section(
                "What weighed most",
                [
                    self._format_attribution(project.table, row_index, attribution)
                    for attribution in reasons.attributions
                ],
            )
            blocks += self._format_neighbours(project, reasons.neighbour_indices)
            if rule_text := describe_learnt_rule(run, row_index):
                blocks.append(_format_paragraph(escape(rule_text), 10))
            link = self._format_link("Show rows like this one", self.similar_rows_requested.emit)
            blocks.append(_format_paragraph(link, 10))
        self.setHtml("".join(blocks))

    def _format_attribution(self, table: Table, row_index: int, attribution: Attribution) -> str:
        column, word = table.get_column(attribution.column_name), attribution.word
        if word is None:
            text, query = column.format_cell(row_index), build_cell_query(column, row_index)
        else:
            text, query = word, f"{format_literal(column.name)} contains {format_literal(word)}"
        link = self._format_link(
            shorten_cell(text, _MAX_CELL_LENGTH) or "Empty",
            partial(self.query_requested.emit, query),
        )
        return f"{link} {_format_muted(f'in {shorten_cell(column.name, _MAX_CELL_LENGTH)}')}"

    def _format_neighbours(self, project: Project, row_indices: Sequence[int]) -> list[str]:
        items = [self._format_neighbour(project, index) for index in row_indices]
        return _format_section("Nearest labelled rows", items)

    def _format_neighbour(self, project: Project, row_index: int) -> str:
        text = f"Row {row_index + 1:,}: {project.labels.format_label(row_index) or 'no label now'}"
        link = self._format_link(text, partial(self.row_requested.emit, row_index))
        return f"{link}<br>{_format_muted(summarize_row(project.table, row_index))}"

    def _format_link(self, text: str, action: Callable[[], object]) -> str:
        self._actions.append(action)
        index = len(self._actions) - 1
        style = f"text-decoration: none; color: {get_current_theme().accent}"
        return f'<a href="{index}" style="{style}">{escape(text)}</a>'

    def _follow_link(self, url: QUrl) -> None:
        self._actions[int(url.toString())]()


def _format_long_texts(table: Table, row_index: int) -> list[str]:
    """The row's text cells that the grid may have cut."""
    texts = (column.format_cell(row_index) for column in table.features if column.kind == "text")
    long_texts = (text for text in texts if len(text) > _MAX_CELL_LENGTH)
    return [
        _format_paragraph(f"<i>{escape(shorten_cell(text, _MAX_TEXT_LENGTH))}</i>")
        for text in islice(long_texts, _MAX_TEXT_COUNT)
    ]


def _format_paragraph(html: str, top_margin: int = 4) -> str:
    return f'<p style="margin: {top_margin}px 0 0 0">{html}</p>'


def _format_muted(text: str) -> str:
    return f'<span style="color: {get_current_theme().muted}">{escape(text)}</span>'


def _format_section(title: str, items: list[str]) -> list[str]:
    heading = _format_paragraph(f"<b>{title}</b>", 10)
    return [heading, *map(_format_paragraph, items)] if items else []
