"""The banner's remedies, the choice dialog and the colours of the themes."""

from functools import partial

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication, QLabel, QPushButton

from ssdesk.gui import dialogs
from ssdesk.gui.widgets.basic import Banner
from ssdesk.plots.theme import DARK, LIGHT


def get_visible_buttons(widget):
    return {each.text(): each for each in widget.findChildren(QPushButton) if each.isVisible()}


def compute_luminance(colour):
    """The relative luminance of WCAG 2."""
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in QColor(colour).getRgbF()[:3]
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_a_remedy_is_folded_away_with_its_message(qtbot):
    banner, calls = Banner("notice"), []
    qtbot.addWidget(banner)
    actions = {name: {f"Fix {name}": partial(calls.append, name)} for name in "ac"}
    banner.show_messages(list("abc"), actions_by_message=actions)
    buttons = get_visible_buttons(banner)
    del buttons["Fix a"]
    (expand_button,) = buttons.values()
    expand_button.click()
    qtbot.wait(1)
    get_visible_buttons(banner)["Fix c"].click()
    assert calls == ["c"]


def test_a_notice_leads_to_its_read_option(app, tmp_path):
    path = tmp_path / "latin.csv"
    path.write_bytes(("size,class\n" + "1,café\n2,thé vert\n" * 10).encode("cp1252"))
    page = app.open_path(path)
    (button,) = get_visible_buttons(page.notices).values()
    app.click(button)
    assert page.tabs.currentWidget() is page.reading


def test_a_choice_dialog_shows_markup_as_text(app):
    formats = []

    def inspect_dialog():
        dialog = QApplication.activeModalWidget()
        formats.extend(each.textFormat() for each in dialog.findChildren(QLabel) if each.text())
        dialog.reject()

    QTimer.singleShot(0, inspect_dialog)
    assert dialogs.ask_choice(app.window, "<b>a</b>", "<i>b</i>", ["Save"]) is None
    assert formats == [Qt.TextFormat.PlainText] * 2


@pytest.mark.parametrize("theme", [LIGHT, DARK])
def test_text_colours_have_the_contrast_of_wcag_aa(theme):
    banners = theme.create_tint(theme.accent, 0.16), theme.create_tint(theme.warning, 0.15)
    for text in (theme.ink, theme.muted, theme.accent):
        for background in (theme.window, theme.surface, *banners):
            low, high = sorted(compute_luminance(each) + 0.05 for each in (text, background))
            assert high / low >= 4.5, (text, background)


def test_a_missing_class_column_leads_to_the_data_page(app, tmp_path):
    path = tmp_path / "numbers.csv"
    path.write_text("x,y\n" + "".join(f"{index * 1.37},{index**1.5}\n" for index in range(50)))
    data_page = app.open_path(path)
    page = app.window.open_page("Features")
    app.click(page.methods.run_button)
    app.click(get_visible_buttons(page.banner)["Go to the Data page"])
    assert app.window.page is data_page
