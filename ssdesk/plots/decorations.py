"""The decorations around a plot: axes with their tick formatting, the title and the legend."""

import html
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QLinearGradient, QPainter, QPen

from ssdesk.plots.figure import Axis, Heatmap, Layer, Line, Points, ReferenceLine, Segments
from ssdesk.plots.geometry import get_heatmap_limits
from ssdesk.plots.layers import SYMBOLS, Style
from ssdesk.plots.text import elide_name
from ssdesk.plots.theme import Theme

_MIN_LEGEND_LINES = 3  # The line limit of a short plot; a taller one allows more.
_KEY_WIDTH = 16
_COLOUR_BAR_WIDTH = 60
_MAX_MEASURED_NAMES = 200
_MAX_SKIPPABLE_WIDTH = 32  # Names this narrow are ordinals, which are skipped and not slanted.
_SLANT_DEGREES = 40
_SLANT_SINE = math.sin(math.radians(_SLANT_DEGREES))
_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def format_tick(value: float, spacing: float) -> str:
    """Format `value` with enough digits to distinguish ticks that are `spacing` apart."""
    if abs(value) < spacing * 1e-6:
        return "0"
    last_digit = math.floor(math.log10(spacing) + 1e-9)
    if 1e-4 <= abs(value) < 1e7:
        return f"{value:,.{max(0, -last_digit)}f}"
    return f"{value:.{max(1, math.floor(math.log10(abs(value))) - last_digit + 1)}g}"


class FigureAxis(pg.AxisItem):
    def __init__(self, orientation: str, font: QFont) -> None:
        self._axis = Axis("")
        self._layout_key: tuple[Any, ...] = ()
        self._metrics = QFontMetrics(font)
        self._is_vertical = orientation == "left"
        self._max_name_width = 0  # In pixels, beyond which a name is elided.
        self._is_slanted = False  # Horizontal names would overlap.
        super().__init__(orientation)
        self.enableAutoSIPrefix(False)
        self.label.setFont(font)
        self.setStyle(tickFont=font, tickLength=3, hideOverlappingLabels=False)

    def update_layout(
        self, axis: Axis, limits: tuple[float, float], theme: Theme, available_size: QSize
    ) -> None:
        """`available_size` is roughly the size of the plot; longer texts are elided."""
        length = available_size.height() if self._is_vertical else available_size.width()
        title = self._metrics.elidedText(axis.title, Qt.TextElideMode.ElideRight, length)
        self._axis = axis
        # pyqtgraph sizes an axis while painting, which is too late for an export's only paint.
        thickness = self._layout_ticks(limits, available_size)
        line_height = self._metrics.height()
        layout_key = (title, tuple(axis.tick_labels), axis.tick_format, thickness, theme)
        if layout_key == self._layout_key:
            return
        self._layout_key = layout_key
        self.setPen(theme.surface if axis.tick_format == "none" else theme.border)
        self.setTextPen(theme.muted)
        self.setLabel(html.escape(title), color=theme.muted)
        (self.setWidth if self._is_vertical else self.setHeight)(thickness + line_height + 8)

    def get_thickness(self) -> int:
        return int(self.maximumWidth() if self._is_vertical else self.maximumHeight())

    def compute_overhang(self, length: int) -> int:
        """How far slanted names reach left of an axis of `length`, both in pixels."""
        names = self._axis.tick_labels if self._is_slanted else ()
        cosine = math.cos(math.radians(_SLANT_DEGREES))
        overhangs = (
            min(self._metrics.horizontalAdvance(name), self._max_name_width) * cosine
            - (index + 0.5) * length / len(names)
            for index, name in enumerate(names[:_MAX_MEASURED_NAMES])
        )
        return math.ceil(max(overhangs, default=0))

    def _layout_ticks(self, limits: tuple[float, float], available_size: QSize) -> int:
        """Choose the names' slant and maximum width, and return the ticks' thickness in pixels."""
        names, line_height = self._axis.tick_labels, self._metrics.height()
        if names:
            texts = list(names[:_MAX_MEASURED_NAMES])
        else:
            spacing, values = self._compute_numeric_ticks(*limits, tick_count=5)
            texts = self.tickStrings(values, 1, spacing)
        text_width = max(map(self._metrics.horizontalAdvance, texts), default=0)
        if self._is_vertical:
            self._max_name_width = max(60, int(available_size.width() * 0.45))
            return min(text_width, self._max_name_width) + 6
        self.prepareGeometryChange()
        self._is_slanted = bool(names) and text_width > max(
            _MAX_SKIPPABLE_WIDTH, available_size.width() / len(names) - 6
        )
        if not self._is_slanted:
            return line_height if texts else 0
        self._max_name_width = max(60, int(0.33 * available_size.height() / _SLANT_SINE))
        return int(min(text_width, self._max_name_width) * _SLANT_SINE) + line_height

    def boundingRect(self) -> QRectF:
        """pyqtgraph omits a name whose horizontal text would exceed this rectangle."""
        margin = self._max_name_width if self._is_slanted else 0
        return QRectF(super().boundingRect()).adjusted(-margin, 0, margin, 0)

    def drawPicture(self, painter: QPainter, axis_spec: Any, ticks: Any, texts: Any) -> None:
        super().drawPicture(painter, axis_spec, ticks, [] if self._is_slanted else texts)
        if not self._is_slanted:
            return
        painter.setClipping(False)
        for rect, _, text in texts:
            painter.save()
            painter.translate(rect.center().x(), rect.top() + 3)
            painter.rotate(-_SLANT_DEGREES)
            painter.drawText(QPointF(-self._metrics.horizontalAdvance(text), 4), text)
            painter.restore()

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        low, high = sorted((low, high))
        names = self._axis.tick_labels
        if not names:
            (last_text,) = self.tickStrings([high], 1, (high - low) / 10 or 1)
            max_text_width = self._metrics.horizontalAdvance(last_text)
            min_tick_pixels = 38 if self._is_vertical else max(60, max_text_width + 25)
            return [
                self._compute_numeric_ticks(
                    low, high, tick_count=max(2, int(size / min_tick_pixels))
                )
            ]
        pixels_per_name = max(size / max(high - low, 1), 1e-3)
        if self._is_vertical:
            label_size: float = self._metrics.ascent() + 1
        elif self._is_slanted:
            label_size = self._metrics.ascent() / _SLANT_SINE
        else:
            name_widths = map(self._metrics.horizontalAdvance, names[:_MAX_MEASURED_NAMES])
            label_size = min(max(name_widths), _MAX_SKIPPABLE_WIDTH) + 4
        step = math.ceil(label_size / pixels_per_name)
        if not (self._is_vertical or self._is_slanted):
            self._max_name_width = int(pixels_per_name * step) - 2
        return [(step, [index for index in range(0, len(names), step) if low <= index <= high])]

    def _compute_numeric_ticks(
        self, low: float, high: float, tick_count: int
    ) -> tuple[float, list[float]]:
        if self._axis.tick_format == "none" or not high > low:
            return 1, []
        raw_spacing = (high - low) / tick_count
        magnitude = 10.0 ** math.floor(math.log10(raw_spacing))
        spacing = next(
            magnitude * factor
            for factor in (1, 2, 5, 10)
            if magnitude * factor >= raw_spacing * 0.8
        )
        if self._axis.tick_format == "whole":
            spacing = max(1, spacing)
        steps = range(math.ceil(low / spacing), math.floor(high / spacing) + 1)
        values = [step * spacing for step in steps]
        if self._axis.tick_format == "percent":  # The limits may include a margin for labels.
            values = [value for value in values if abs(value) <= 1 + 1e-9]
        return spacing, values

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self._axis.tick_labels:
            names = (self._axis.tick_labels[round(value)] for value in values)
            return [elide_name(name, self._metrics, self._max_name_width + 1) for name in names]
        if self._axis.format_value is not None:
            return list(map(self._axis.format_value, values))
        if self._axis.tick_format == "percent":
            return [f"{format_tick(value * 100, spacing * 100)}%" for value in values]
        return [format_tick(value, spacing) for value in values]


class _LegendEntry(NamedTuple):
    layer: Layer | None  # None for the overflow entry, "+N more".
    text: str
    rect: QRectF


class Legend(pg.GraphicsWidget):
    """The title and the legend entries, above the plot so that they cover no data."""

    def __init__(self, font: QFont) -> None:
        super().__init__()
        self._font, self._title_font = font, QFont(font)
        self._title_font.setBold(True)
        self._title_font.setPixelSize(font.pixelSize() + 2)
        self._title, self._title_height, self.title_margin = "", 0.0, 0
        self._entries: list[_LegendEntry] = []
        self._style: Style | None = None

    def update_layout(
        self, title: str, layers: Sequence[Layer], style: Style, available_size: QSize
    ) -> None:
        width, last_line_index = (
            available_size.width(),
            max(_MIN_LEGEND_LINES, available_size.height() // 80) - 1,
        )
        metrics, title_metrics = QFontMetrics(self._font), QFontMetrics(self._title_font)
        self._title, self._style = title, style
        self._title_height = title_metrics.height() + 4 if title else 0
        named_layers = list({layer.name: layer for layer in layers if layer.name}.values())
        self._entries, x, line_index, line_height = [], 0.0, 0, metrics.height() + 2
        for index, layer in enumerate(named_layers):
            text, key_width = (
                elide_name(layer.name, metrics, int(width * 0.7)),
                _KEY_WIDTH,
            )
            if isinstance(layer, Heatmap):
                low, high = get_heatmap_limits(layer)
                text, key_width = f"{text}: {low:.3g} to {high:.3g}", _COLOUR_BAR_WIDTH
            entry_width = key_width + 14 + metrics.horizontalAdvance(text)
            is_last_line = line_index == last_line_index and index < len(named_layers) - 1
            if x and x + entry_width > width - (80 if is_last_line else 0):
                if line_index == last_line_index:
                    rect = QRectF(x, self._title_height + line_index * line_height, 80, line_height)
                    self._entries.append(
                        _LegendEntry(None, f"+{len(named_layers) - index} more", rect)
                    )
                    break
                x, line_index = 0.0, line_index + 1
            rect = QRectF(
                x, self._title_height + line_index * line_height, entry_width, line_height
            )
            self._entries.append(_LegendEntry(layer, text, rect))
            x += entry_width
        self.setFixedHeight(
            self._title_height + ((line_index + 1) * line_height if named_layers else 0) + 2
        )
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        if self._style is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(self._style.theme.ink))
        painter.setFont(self._title_font)
        title = QFontMetrics(self._title_font).elidedText(
            self._title, Qt.TextElideMode.ElideRight, int(self.width()) - self.title_margin
        )
        painter.drawText(QRectF(0, 0, self.width(), self._title_height), _ALIGN_LEFT, title)
        painter.setFont(self._font)
        for layer, text, rect in self._entries:
            key_width = _paint_key(painter, layer, rect, self._style) if layer else -4
            painter.setPen(QColor(self._style.theme.ink))
            painter.drawText(rect.adjusted(key_width + 4, 0, 20, 0), _ALIGN_LEFT, text)


def _paint_key(painter: QPainter, layer: Layer, rect: QRectF, style: Style) -> int:
    """Draw the layer's legend key at the left of `rect`, and return its width."""
    left, middle = rect.left(), rect.center().y()
    if isinstance(layer, Heatmap):
        gradient = QLinearGradient(left, 0, left + _COLOUR_BAR_WIDTH, 0)
        for fraction in (0.0, 1.0):
            gradient.setColorAt(fraction, style.get_heatmap_colour(layer, fraction))
        painter.setPen(QPen(QColor(style.theme.border)))
        painter.setBrush(gradient)
        painter.drawRect(QRectF(left, middle - 4, _COLOUR_BAR_WIDTH, 8))
        return _COLOUR_BAR_WIDTH
    if isinstance(layer, Line | ReferenceLine | Segments):
        painter.setPen(style.create_pen(layer, width=2))
        painter.drawLine(QPointF(left + 1, middle), QPointF(left + _KEY_WIDTH - 1, middle))
    elif isinstance(layer, Points):
        key = replace(layer, style="solid") if layer.style == "faint" else layer
        pen, brush = style.create_pen_and_brush(key)
        painter.save()
        painter.translate(left + _KEY_WIDTH / 2, middle)
        symbols = pg.graphicsItems.ScatterPlotItem
        symbols.drawSymbol(painter, SYMBOLS[layer.shape], min(max(layer.size, 8), 11), pen, brush)
        painter.restore()
    else:
        painter.fillRect(QRectF(left + 3, middle - 5, 10, 10), style.resolve_colour(layer.colour))
    return _KEY_WIDTH
