"""The item model of the row grid: each cell's text, colour, bar and tooltip."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import bidirectional

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    Qt,
)
from PySide6.QtGui import QColor, QFont, QIcon
from PySide6.QtWidgets import QWidget

from ssdesk.core.arrays import Ints
from ssdesk.data.table import Column
from ssdesk.gui.theme import create_swatch
from ssdesk.gui.widgets.tables import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    FULL_TEXT_ROLE,
    PROPORTION_ROLE,
    ROOT_INDEX,
    ModelIndex,
    Role,
)
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import get_current_theme
from ssdesk.project.final_labels import Status
from ssdesk.report.tables import shorten_cell

MAX_CELL_LENGTH = 300
_MAX_ALIGNED_DECIMALS = 3
_DECIMAL_PATTERN = re.compile(r"(-?\d+)(?:\.(\d+))?")
_MAX_TOOLTIP_LENGTH = 1_000
_CHANGE_ROLES = (Role.BackgroundRole, Role.FontRole, Role.ToolTipRole)


class ProportionColumn(Column):
    """A column of values in [0, 1], shown as percentages with bars."""

    cell_format = ".0%"

    def format_cell(self, row: int) -> str:
        text = "" if np.isnan(self.values[row]) else f"{self.values[row]:{self.cell_format}}"
        return ">99%" if text == "100%" else text  # No prediction is certain.


class ScoreColumn(ProportionColumn):
    """Uncalibrated probabilities, which are no percentages of being right."""

    cell_format = ".2f"


@dataclass(frozen=True, eq=False, kw_only=True)
class StatusColumn(Column):
    """A column of `Status` codes. An unsure row's status and confidence are in a warning colour."""

    describe_uncertainty: Callable[[int], str]  # For the tooltip of a row; empty unless unsure.


def _isolate_direction(text: str) -> str:
    """Mark right-to-left text, since Qt lays out a cell in the direction of the view."""
    directions = (each for each in map(bidirectional, text) if each in ("L", "R", "AL"))
    if next(directions, "L") == "L":
        return text
    return f"\N{RIGHT-TO-LEFT ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"


def count_decimals(texts: Iterable[str]) -> int:
    """The number of decimals to pad a column to, or 0 if its cells `texts` have too many."""
    matches = map(_DECIMAL_PATTERN.fullmatch, texts)
    count = max((len(match[2] or "") for match in matches if match), default=0)
    return count if count <= _MAX_ALIGNED_DECIMALS else 0


def pad_decimals(text: str, decimal_count: int) -> str:
    """Append zeros, so that the decimal points of a column line up. It never rounds."""
    match = _DECIMAL_PATTERN.fullmatch(text) if decimal_count else None
    return f"{match[1]}.{(match[2] or '').ljust(decimal_count, '0')}" if match else text


def _get_change_mark(role: int, tooltip: str) -> Any:
    """Bold as well as tinted, since a selection hides the tint."""
    theme, font = get_current_theme(), QFont()
    font.setBold(True)
    marks: dict[int, Any] = {
        Role.BackgroundRole: theme.create_tint(theme.warning, 0.18),
        Role.FontRole: font,
        Role.ToolTipRole: to_rich_text(tooltip),
    }
    return marks[role]


class RowsModel(QAbstractTableModel):
    columns: Sequence[Column] = ()
    order: Ints = np.empty(0, dtype=np.intp)
    classes: Sequence[str] = ()
    changes: Column | None = None  # The former value of each changed cell of the first column.
    status: StatusColumn | None = None

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._swatches: dict[int, QIcon] = {}
        self.decimal_counts: dict[int, int] = {}  # By column index.

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.order)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.columns)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return str(self.order[section] + 1) if role == Role.DisplayRole else None
        table_column = self.columns[section]
        if role == Role.ToolTipRole:
            return to_rich_text(f"{table_column.name}\nClick to sort, or press Alt+Up or Alt+Down.")
        return table_column.name if role == Role.DisplayRole else None

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        table_column, row_index = self.columns[index.column()], self.order[index.row()]
        if role == Role.DisplayRole:
            return self._format_text(index.column(), row_index)
        if role == FULL_TEXT_ROLE:
            return table_column.format_cell(row_index)
        changes = self.changes if role in _CHANGE_ROLES and index.column() == 0 else None
        if changes and (former_text := changes.format_cell(row_index)):
            return _get_change_mark(
                role, f"{table_column.format_cell(row_index)}\nWas: {former_text}"
            )
        if role == Role.TextAlignmentRole:
            return ALIGN_RIGHT if table_column.kind == "number" else ALIGN_LEFT
        if role == Role.ForegroundRole:
            return self._get_text_colour(table_column, row_index)
        if (
            role == Role.DecorationRole
            and table_column.role == "target"
            and table_column.format_cell(row_index)
        ):
            colour = get_current_theme().get_class_colour(
                table_column.format_cell(row_index), self.classes
            )
            if colour.rgb() not in self._swatches:
                self._swatches[colour.rgb()] = create_swatch(colour)
            return self._swatches[colour.rgb()]
        if (
            role == PROPORTION_ROLE
            and isinstance(table_column, ProportionColumn)
            and table_column.format_cell(row_index)
        ):
            return float(table_column.values[row_index])
        return self._get_tooltip(table_column, row_index) if role == Role.ToolTipRole else None

    def _get_tooltip(self, column: Column, row_index: int) -> str | None:
        if isinstance(column, StatusColumn):
            return to_rich_text(column.describe_uncertainty(row_index).capitalize()) or None
        text = column.format_cell(row_index)
        return to_rich_text(shorten_cell(text, _MAX_TOOLTIP_LENGTH)) if len(text) > 20 else None

    def _format_text(self, column_index: int, row_index: int) -> str:
        column = self.columns[column_index]
        if column.kind == "number":
            decimal_count = self.decimal_counts.get(column_index, 0)
            return pad_decimals(column.format_cell(row_index), decimal_count)
        return _isolate_direction(shorten_cell(column.format_cell(row_index), MAX_CELL_LENGTH))

    def _get_text_colour(self, column: Column, row_index: int) -> QColor | None:
        if column.role in ("id", "ignored"):
            return QColor(get_current_theme().muted)
        status = self.status if isinstance(column, StatusColumn | ProportionColumn) else None
        if status is not None and status.values[row_index] == Status.UNSURE:
            return QColor(get_current_theme().warning)
        return None
