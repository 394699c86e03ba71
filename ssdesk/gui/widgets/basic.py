"""Basic widgets and layout factories. Text is always plain, and every control has a tooltip."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QVBoxLayout,
    QWidget,
)

from ssdesk.gui.theme import load_icon
from ssdesk.plots.text import escape_mnemonics, to_rich_text

type _TextRole = Literal["", "figure", "title", "summary", "heading", "muted", "callout"]
type _LayoutItem = QWidget | QLayout | None  # None is a stretch.
_MAX_POPUP_WIDTH = 600
_ARROW_WIDTH = 26
_ICON_SIZE = 48


def with_tooltip[W: QWidget](widget: W, tooltip: str) -> W:
    widget.setToolTip(to_rich_text(tooltip))
    widget.setAccessibleDescription(tooltip)
    return widget


def create_label(text: str = "", role: _TextRole = "", *, wrap: bool = True) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    if wrap:
        widget.setMinimumWidth(40)  # One long word must not widen the window.
    if role == "summary":
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


class ElidedLabel(QLabel):
    """A single-line label that elides its text to fit, and then shows it in full as a tooltip."""

    def __init__(self, text: str = "", role: _TextRole = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setText(text)

    def setText(self, text: str) -> None:
        self.full_text = text
        elided_text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.width())
        super().setText(elided_text)
        self.setToolTip(to_rich_text(text if elided_text != text else ""))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.setText(self.full_text)


def create_button(
    text: str,
    tooltip: str,
    on_click: Callable[[], object],
    role: Literal["", "primary", "link"] = "",
) -> QPushButton:
    widget = with_tooltip(QPushButton(escape_mnemonics(text)), tooltip)
    widget.setProperty("role", role)
    widget.setAutoDefault(True)  # Enter activates the focused button, as Space does.
    widget.clicked.connect(lambda: on_click())
    return widget


class _ComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the page must not change the selection.

    def showPopup(self) -> None:
        """Widen the popup to fit its longest item."""
        texts = (self.itemText(index) for index in range(min(self.count(), 200)))
        max_text_width = max(map(self.fontMetrics().horizontalAdvance, texts), default=0)
        self.view().setMinimumWidth(min(max_text_width + 50, _MAX_POPUP_WIDTH))
        self.view().setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        super().showPopup()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paint as QComboBox does, but elide long text instead of clipping it."""
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        text_width, elide_mode = self.width() - _ARROW_WIDTH, Qt.TextElideMode.ElideRight
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, elide_mode, text_width
        )
        painter = QStylePainter(self)
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)
        painter.end()


def create_combo_box(tooltip: str, character_count: int = 12) -> QComboBox:
    """Return a combo box whose width is independent of its items."""
    combo_box = with_tooltip(
        _ComboBox(minimumContentsLength=character_count, maxVisibleItems=16), tooltip
    )
    combo_box.setItemDelegate(QStyledItemDelegate(combo_box))  # The default ignores style sheets.
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return combo_box


def set_combo_items(
    combo_box: QComboBox, texts: list[str], selected_text: str | None = None
) -> None:
    """Set the items, keeping the selection by default. Equal `texts` leave a popup intact."""
    selected_text = combo_box.currentText() if selected_text is None else selected_text
    if texts != [combo_box.itemText(index) for index in range(combo_box.count())]:
        combo_box.clear()
        combo_box.addItems(texts)
    combo_box.setCurrentIndex(texts.index(selected_text) if selected_text in texts else 0)


def create_hbox(*items: _LayoutItem, spacing: int = 8) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, spacing)


def create_vbox(*items: _LayoutItem, spacing: int = 8) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, spacing)


def _populate_layout[L: QBoxLayout](layout: L, items: tuple[_LayoutItem, ...], spacing: int) -> L:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def wrap_layout(layout: QLayout) -> QWidget:
    """Wrap `layout` in a widget, for a tab, a stack or a splitter."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_card(layout: QLayout, margin: int = 12) -> QFrame:
    frame = QFrame()
    frame.setProperty("card", True)
    layout.setContentsMargins(margin, margin, margin, margin)
    frame.setLayout(layout)
    return frame


def get_side_panel_width(widget: QWidget) -> int:
    """Return the width of the left panel, which is the same on every page."""
    return widget.fontMetrics().averageCharWidth() * 20 + 160


def create_scroll_area(layout: QLayout) -> QScrollArea:
    content = wrap_layout(layout)
    content.setObjectName("content")
    area = QScrollArea(widgetResizable=True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    return area


def create_placeholder(text: str = "") -> QLabel:
    """Return the centred label of an empty view."""
    widget = create_label(text, "muted")
    widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
    widget.setMargin(40)
    return widget


class IconLabel(QLabel):
    """A large icon in the accent colour, which follows the theme."""

    def __init__(self, icon_name: str) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignCenter)
        self._icon_name = icon_name
        self._load_pixmap()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._load_pixmap()

    def _load_pixmap(self) -> None:
        self.setPixmap(
            load_icon(self._icon_name, 3 * _ICON_SIZE, is_accented=True).pixmap(_ICON_SIZE)
        )


class MessageCard(QFrame):
    """A view that has no content but a message: an icon, a heading, a text and any controls."""

    def __init__(self, icon_name: str, heading: str = "", text: str = "") -> None:
        super().__init__()
        self.setProperty("card", True)
        self.heading, self.detail = create_label(heading, "title"), create_label(text, "muted")
        for label in (self.heading, self.detail):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._column = create_vbox(IconLabel(icon_name), self.heading, self.detail, spacing=12)
        row = create_hbox(None, self._column, None)
        row.setStretch(1, 6)  # Keeps the lines short enough to read.
        self.setLayout(create_vbox(None, row, None))

    def add_row(self, *widgets: QWidget) -> None:
        self._column.addLayout(create_hbox(None, *widgets, None))


def clear_layout(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()
        elif (child_layout := item.layout()) is not None:
            clear_layout(child_layout)


BannerActions = Mapping[str, Callable[[], object]]  # Callbacks by button text.
_MAX_COLLAPSED_CHARACTERS = 230
_MAX_MESSAGES = 12


class Banner(QFrame):
    """Inline errors, warnings or notices. Hidden while empty; a long list is collapsed."""

    def __init__(self, kind: Literal["error", "warning", "notice"]) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.setProperty("kind", kind)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.messages: tuple[str, ...] = ()
        self._is_expanded = False
        self._actions_by_message: Mapping[str, BannerActions] = {}
        self._message_layout = create_vbox(spacing=2)
        self._expand_button = create_button(
            "", "Show or fold away the other messages.", self._toggle_expanded, "link"
        )
        self._action_layout = create_hbox()
        layout = create_hbox(self._message_layout, self._action_layout, self._expand_button)
        layout.setStretch(0, 1)
        layout.setContentsMargins(10, 6, 6, 6)
        if kind == "error":
            layout.addWidget(create_button("Dismiss", "Hide this message.", self.clear, "link"))
        self.setLayout(layout)
        self.hide()

    @property
    def text(self) -> str:
        return " ".join(self.messages)

    def show_messages(
        self,
        messages: Sequence[str],
        actions: BannerActions | None = None,
        actions_by_message: Mapping[str, BannerActions] | None = None,
    ) -> None:
        """`actions` are buttons for the whole banner. A message's own are links on its line."""
        is_outdated = tuple(messages) != self.messages or bool(
            actions_by_message or self._actions_by_message
        )
        self._actions_by_message = actions_by_message or {}
        if tuple(messages) != self.messages:
            self.messages, self._is_expanded = tuple(messages), False
        clear_layout(self._action_layout)
        for text, on_click in (actions or {}).items():
            self._action_layout.addWidget(create_button(text, text.rstrip("…") + ".", on_click))
        if is_outdated:
            self._update_text()
        self.setVisible(bool(messages))

    def clear(self) -> None:
        self.show_messages([])

    def _toggle_expanded(self) -> None:
        self._is_expanded = not self._is_expanded
        self._update_text()

    def _update_text(self) -> None:
        collapsed_count = 2 if sum(map(len, self.messages[:2])) < _MAX_COLLAPSED_CHARACTERS else 1
        visible_messages = self.messages[: _MAX_MESSAGES if self._is_expanded else collapsed_count]
        if self._is_expanded and len(self.messages) > _MAX_MESSAGES:
            omitted_count = len(self.messages) - _MAX_MESSAGES
            visible_messages += (f"And {omitted_count:,} more, which a report lists.",)
        clear_layout(self._message_layout)
        for message in visible_messages:
            self._message_layout.addLayout(self._create_message_row(message))
        self._expand_button.setVisible(len(self.messages) > collapsed_count)
        hidden_count = len(self.messages) - collapsed_count
        self._expand_button.setText("Fewer" if self._is_expanded else f"{hidden_count} more")

    def _create_message_row(self, message: str) -> QHBoxLayout:
        row, label = create_hbox(spacing=6), create_label(message)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if len(self.messages) > 1:
            row.addWidget(create_label("•", wrap=False))
        row.addWidget(label, stretch=1)
        for text, on_click in self._actions_by_message.get(message, {}).items():
            row.addWidget(create_button(text, text.rstrip("…") + ".", on_click, "link"))
        return row
