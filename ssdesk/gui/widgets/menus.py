"""Menu actions, and a button that opens a menu."""

from collections.abc import Callable

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QPushButton

from ssdesk.gui.widgets.basic import with_tooltip


def add_action(
    menu: QMenu, text: str, on_trigger: Callable[[], object], *shortcuts: str
) -> QAction:
    action = menu.addAction(text)
    action.setShortcuts([QKeySequence(key) for key in shortcuts])
    action.triggered.connect(lambda: on_trigger())
    return action


def create_menu_button(text: str, tooltip: str, menu: QMenu) -> QPushButton:
    button = with_tooltip(QPushButton(text), tooltip)
    button.setMenu(menu)
    return button
