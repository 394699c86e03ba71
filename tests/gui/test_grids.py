"""Column widths, number alignment and scrolling in the grids."""

import numpy as np
import pytest

from ssdesk.core.result_table import ResultTable
from ssdesk.data.table import Column
from ssdesk.gui.widgets.rows_view import RowsView
from ssdesk.gui.widgets.tables import FULL_TEXT_ROLE, ResultTableView, distribute_widths
from tests.gui.driver import get_column_texts

LONG_TEXT = "a sentence that is far longer than a column usually is, and that goes on and on"


@pytest.fixture
def view(qtbot):
    qtbot.addWidget(view := RowsView())
    view.resize(1_200, 400)
    view.show()
    codes = (np.arange(600) >= 300).astype(np.int32)  # The long text starts far down.
    columns = [
        Column("amount", "number", "feature", np.resize([2.5, 20, 0.75], 600)),
        Column("note", "text", "feature", codes, ("short", LONG_TEXT)),
    ]
    view.show_columns(columns, (), {})
    qtbot.wait(1)
    return view


@pytest.mark.parametrize(
    ("available_width", "expected"),
    [(100, [50, 200, 200]), (550, [50, 220, 280]), (2_000, [50, 220, 900])],
)
def test_remaining_width_is_shared_up_to_the_full_widths(available_width, expected):
    assert distribute_widths([50, 200, 200], [50, 220, 900], available_width) == expected


def test_long_text_takes_the_remaining_width_unless_the_user_resized_it(view, qtbot):
    table = view.table
    assert table.columnWidth(1) > view.fontMetrics().horizontalAdvance(LONG_TEXT)
    view.resize(500, 400)
    qtbot.wait(1)
    assert table.horizontalHeader().length() == table.viewport().width()
    table.setColumnWidth(1, 111)
    view.resize(1_200, 400)
    qtbot.wait(1)
    assert table.columnWidth(1) == 111


def test_decimal_points_line_up_but_are_copied_as_they_are(view):
    assert get_column_texts(view.table, 0)[:3] == ["2.50", "20.00", "0.75"]
    assert view.model.index(1, 0).data(FULL_TEXT_ROLE) == "20"


def test_a_search_starts_at_its_first_row_and_its_first_character(view):
    view.table.scrollToBottom()
    view.show_query("note contains sentence")
    assert len(view.model.order) == 300
    assert (view.table.verticalScrollBar().value(), view.search.cursorPosition()) == (0, 0)


def test_each_long_column_of_a_result_table_gets_remaining_width(qtbot):
    qtbot.addWidget(table_view := ResultTableView())
    text_width = table_view.fontMetrics().horizontalAdvance(LONG_TEXT)
    table_view.resize(2 * text_width + 100, 300)
    table_view.show()
    table_view.show_table(ResultTable("", ("a", "b"), ((LONG_TEXT, LONG_TEXT),)))
    assert min(map(table_view.columnWidth, range(2))) > text_width
