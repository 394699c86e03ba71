"""The layout, enlargement and replay of a method's plots."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt

from ssdesk.gui.session import Session
from ssdesk.gui.widgets import figures
from ssdesk.plots.figure import Axis, Figure, Line
from tests.projects import make_tree_frame


@pytest.fixture
def plots(qtbot, monkeypatch):
    """A finished run, whose snapshots are the numbers 1 to 6."""

    def build_figures(number):
        return [Figure(title, "", Axis("x"), Axis("y"), [Line([number], [1])]) for title in "abc"]

    monkeypatch.setattr(figures, "build_snapshot_figures", build_figures)
    plots = figures.LivePlots(Session())
    qtbot.addWidget(plots)
    plots.resize(820, 600)
    plots.show()
    plots.show_final([6], (), range(1, 7))
    qtbot.waitUntil(lambda: not plots.board.is_busy)
    return plots


def get_shown_snapshot(card):
    return card.view.figure.layers[0].x[0]


def test_first_figure_fills_most_of_the_view(qtbot, plots):
    lead, second, third = plots.board.cards
    qtbot.waitUntil(lambda: lead.height() > 450)
    assert lead.width() > 780
    assert second.y() == third.y() > lead.geometry().bottom()


def test_replay_steps_seeks_pauses_and_ends_on_the_result(qtbot, plots):
    replay, card = plots.replay, plots.board.cards[0]
    replay.back_button.click()
    assert get_shown_snapshot(card) == 5
    replay.slider.setValue(1)
    replay.play_button.click()
    assert replay.is_playing
    replay.next_button.click()
    assert (get_shown_snapshot(card), replay.is_playing) == (3, False)
    replay.slider.setValue(5)
    indices = []
    replay.frame_changed.connect(indices.append)
    replay.speed_box.setCurrentIndex(replay.speed_box.findData(2))
    replay.play_button.click()
    qtbot.waitUntil(lambda: not replay.is_playing)
    assert (indices, get_shown_snapshot(card)) == ([0, 2, 4, 5], 6)


def test_double_click_opens_a_large_plot_that_follows_the_replay(qtbot, plots):
    card = plots.board.cards[1]
    qtbot.mouseDClick(card.view.viewport(), Qt.MouseButton.LeftButton)
    enlarged = card.enlarged_card
    assert enlarged.width() > 1.5 * card.width()
    plots.replay.slider.setValue(0)
    qtbot.waitUntil(lambda: get_shown_snapshot(enlarged) == 1)
    assert enlarged.view.figure.title == "b"
    qtbot.keyClick(enlarged.window(), Qt.Key.Key_Escape)
    assert not enlarged.isVisible()


def test_cuts_can_be_edited_in_the_enlarged_histogram(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.window.open_page("Discretize")
    app.wait_until_idle()
    cut_count = len(page.shown_bins.cuts)
    qtbot.mouseDClick(page.editor.view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(30, 10))
    view = page.editor.enlarged_card.view
    position = view.mapFromScene(view.plot.vb.mapViewToScene(QPointF(page.shown_bins.cuts[0], 1)))
    qtbot.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    app.wait_until_idle()
    assert len(page.shown_bins.cuts) == len(view.figure.layers[-2].x) == cut_count - 1
