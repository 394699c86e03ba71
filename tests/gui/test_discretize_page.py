import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPointF, Qt

from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.gui.pages import discretize
from tests.projects import make_tree_frame, read_rows

LEFT_BUTTON = Qt.MouseButton.LeftButton


def open_page(app, frame, directory):
    app.open_frame(frame, directory)
    page = app.window.open_page("Discretize")
    app.wait_until_idle()
    return page


@pytest.fixture
def page(app, tmp_path):
    return open_page(app, make_tree_frame(), tmp_path)


def type_cuts(app, page, text):
    page.cuts_field.selectAll()
    app.qtbot.keyClicks(page.cuts_field, text + "\r")
    app.wait_until_idle()


def map_to_viewport(page, value):
    view = page.editor.view
    return view.mapFromScene(view.plot.vb.mapViewToScene(QPointF(value, 1)))


def test_cuts_are_typed_dragged_added_removed_and_undone(app, page, qtbot):
    type_cuts(app, page, "7.5; 2")
    assert app.project.binning.columns == {"height": Binning("manual", cuts=(2, 7.5))}
    assert page.cuts_field.text() == "2, 7.5"
    assert [row[0] for row in page.bins_view.result_table.rows] == ["≤ 2", "(2, 7.5]", "> 7.5"]
    plot = page.editor.view.viewport()
    qtbot.mousePress(plot, LEFT_BUTTON, pos=map_to_viewport(page, 2))
    qtbot.mouseMove(plot, map_to_viewport(page, 9))
    qtbot.mouseRelease(plot, LEFT_BUTTON, pos=map_to_viewport(page, 9))
    assert page.cuts_field.text() == "7.5, 9"
    qtbot.mouseDClick(plot, LEFT_BUTTON, pos=map_to_viewport(page, 3))
    qtbot.mouseDClick(plot, LEFT_BUTTON, pos=map_to_viewport(page, 7.5))
    assert app.project.binning.get_binning("height").cuts == (3, 9)
    app.session.undo()
    assert page.cuts_field.text() == "3, 7.5, 9"


def test_click_or_invalid_cut_leaves_binning_unchanged(app, page, qtbot):
    qtbot.mouseClick(
        page.editor.view.viewport(), LEFT_BUTTON, pos=map_to_viewport(page, page.shown_bins.cuts[3])
    )
    type_cuts(app, page, "2, tall")
    assert "“tall”" in page.banner.text
    assert app.project.binning == BinningPlan()


def test_column_binning_overrides_default(app, page, qtbot, monkeypatch):
    monkeypatch.setattr(discretize, "_MAX_SYNCHRONOUS_ROWS", 0)  # Force the background task.
    app.select_item(page.default_controls.method_box, "Equal width")
    page.default_controls.bin_count.setValue(3)
    qtbot.keyClicks(page.search, "GIR")
    app.select_item(page.column_controls.method_box, "By class (entropy-MDL)")
    assert app.project.binning == BinningPlan(Binning("width", 3), {"girth": Binning("mdl")})
    assert [row[0] for row in page.bins_view.result_table.rows][2:] == ["missing"]
    assert sum(row[1] for row in page.bins_view.result_table.rows) == 120
    app.select_item(page.column_controls.method_box, "As all columns")
    assert len(page.shown_bins.cuts) == 2


def test_export_writes_bin_names(app, page, tmp_path):
    type_cuts(app, page, "2.25, 7.75")
    app.stub_save_dialog(tmp_path / "binned.csv")
    app.click(page.export_button)
    rows = read_rows(tmp_path / "binned.csv")
    assert {row["height"] for row in rows} == {"≤ 2.25", "(2.25, 7.75]", "> 7.75"}
    assert [row["bark"] for row in rows] == make_tree_frame()["bark"].fillna("").tolist()


def test_rules_use_manual_cuts(app, tmp_path):
    page = open_page(app, make_tree_frame()[["height", "species"]], tmp_path)
    type_cuts(app, page, "2.25, 7.75")
    app.run_method("ant-rules")
    rules = " ".join(app.project.runs[-1].diagnostics.rules)
    assert set(re.findall(r"\d+\.?\d*", rules)) == {"2.25", "7.75"}


def test_date_cuts_are_parsed_as_dates(app, tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) // 2, "D")
    page = open_page(app, pd.DataFrame({"day": days, "class": ["a", "b"] * 30}), tmp_path)
    table = app.project.table
    columns = (replace(table.columns[0], role="feature"), table.columns[1])
    app.session.apply_edit(app.project.with_table(replace(table, columns=columns)), "Use the date")
    type_cuts(app, page, "2024-01-10, 2024-01-20 12:30")
    assert page.cuts_field.text() == "2024-01-10, 2024-01-20 12:30"
    assert [row[1] for row in page.bins_view.result_table.rows] == [20, 20, 20]


def test_table_without_numeric_columns_disables_editor(app, tmp_path):
    page = open_page(app, make_tree_frame()[["bark", "species"]], tmp_path)
    assert not page.editor.isVisible()
    assert not page.export_button.isEnabled()
