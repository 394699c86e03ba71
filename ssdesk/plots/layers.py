"""A pyqtgraph item for each layer type. Items are updated, not rebuilt, between frames."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QFontMetrics,
    QImage,
    QPainter,
    QPainterPath,
    QPen,
    QTransform,
)

from ssdesk.core.arrays import Floats
from ssdesk.plots.figure import (
    Bars,
    ClassColour,
    Colour,
    Heatmap,
    Layer,
    Line,
    Points,
    ReferenceLine,
    Segments,
    TextLabels,
)
from ssdesk.plots.geometry import (
    compute_bar_edges,
    get_heatmap_limits,
    get_segment_ends,
    to_float_array,
)
from ssdesk.plots.text import elide_name
from ssdesk.plots.theme import Theme

SYMBOLS = {"dot": "o", "square": "s", "diamond": "d", "star": "star"}
_MAX_VECTOR_CELLS = 900
_MAX_THICK_LINE_POINTS = 300  # A long curve in a wide, antialiased pen freezes the window.


@dataclass(frozen=True)
class Style:
    theme: Theme
    classes: Sequence[str]
    font: QFont
    pixel_ratio: float  # pyqtgraph's pen widths are in device pixels.

    def resolve_colour(self, colour: Colour) -> QColor:
        if isinstance(colour, ClassColour):
            return self.theme.get_class_colour(colour.name, self.classes)
        if isinstance(colour, str):
            return QColor(getattr(self.theme, colour))
        return self.theme.get_series_colour(colour)

    def get_heatmap_colour(self, layer: Heatmap, fraction: float) -> QColor:
        return self.theme.create_tint(
            self.resolve_colour(layer.colour).name(), 0.04 + 0.96 * fraction
        )

    def create_pen(self, layer: Line | ReferenceLine | Segments, width: float) -> Any:
        is_dashed = layer.is_dashed if isinstance(layer, Line) else isinstance(layer, ReferenceLine)
        pen_style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(
            self.resolve_colour(layer.colour), width=width * self.pixel_ratio, style=pen_style
        )
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)  # Square caps would join dashes in exports.
        return pen

    def create_pen_and_brush(self, layer: Points) -> tuple[Any, QBrush]:
        colour = self.resolve_colour(layer.colour)
        if layer.style == "hollow":
            return pg.mkPen(colour, width=1.5), QBrush()
        if layer.style == "faint":
            colour.setAlphaF(0.45)
        return pg.mkPen(self.theme.ink if layer.style == "outlined" else None), QBrush(colour)


@dataclass(frozen=True)
class PointBatch:
    """Point layers that differ only in colour, one layer per colour."""

    parts: Sequence[Points]


def batch_points(layers: Sequence[Layer], style: Style) -> Iterator[Layer | PointBatch]:
    """Batch adjacent point layers of the same style, or 500 classes would need 1,500 items."""
    for _, run in groupby(layers, lambda layer: isinstance(layer, Points)):
        batches: dict[object, dict[int, list[Points]]] = defaultdict(lambda: defaultdict(list))
        for layer in run:
            if not isinstance(layer, Points):
                yield layer
            elif np.size(layer.x):  # An empty layer is legend-only and must not affect the order.
                colour = style.resolve_colour(layer.colour).rgb()
                batches[layer.shape, layer.size, layer.style][colour].append(layer)
        for by_colour in batches.values():
            yield PointBatch(
                [_concatenate_points(same_colour) for same_colour in by_colour.values()]
            )


def _concatenate_points(layers: Sequence[Points]) -> Points:
    x = np.concatenate([to_float_array(layer.x) for layer in layers])
    y = np.concatenate([to_float_array(layer.y) for layer in layers])
    return replace(layers[0], x=x, y=y)


class _Overlay(pg.GraphicsObject):
    """Paints in scene coordinates, so that text keeps its size and stays plain."""

    layer: Any = None
    style: Style

    def set_layer(self, layer: Layer, style: Style) -> None:
        self.layer, self.style = layer, style
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(self.viewRect() or QRectF())

    def viewRangeChanged(self) -> None:
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: Any) -> None:
        if self.layer is not None:
            painter.setTransform(self.sceneTransform().inverted()[0], True)
            painter.setFont(self.style.font)
            self.draw_in_scene(painter)

    def draw_in_scene(self, painter: QPainter) -> None:
        raise NotImplementedError


class _TextLabelsItem(_Overlay):
    def draw_in_scene(self, painter: QPainter) -> None:
        layer, metrics = self.layer, QFontMetrics(self.style.font)
        bounds = self.mapRectToScene(self.boundingRect())
        painter.setPen(self.style.resolve_colour(layer.colour))
        for x, y, text in zip(
            to_float_array(layer.x), to_float_array(layer.y), layer.texts, strict=True
        ):
            if layer.max_width is not None:
                max_pixels = int(layer.max_width * abs(self.sceneTransform().m11())) - 10
                text = elide_name(text, metrics, max_pixels)
            width, height = metrics.horizontalAdvance(text) + 8, metrics.height()
            offset = QPointF(layer.anchor[0] * width, layer.anchor[1] * height)
            corner = self.mapToScene(QPointF(x, y)) - offset
            # Clamp to the view, since a clipped number would be misread.
            left = max(bounds.left(), min(corner.x(), bounds.right() - width))
            rect = QRectF(left, corner.y(), width, height)
            painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)


class _SegmentsItem(_Overlay):
    def draw_in_scene(self, painter: QPainter) -> None:
        layer, ends = self.layer, get_segment_ends(self.layer)
        widths, opacities = (
            np.broadcast_to(values, len(ends)) for values in (layer.widths, layer.opacities)
        )
        rows = np.column_stack([ends, widths, np.clip(opacities, 0, 1)])
        rows = rows[np.isfinite(rows).all(axis=1) & (widths > 0)]
        colour, to_scene = self.style.resolve_colour(layer.colour), self.sceneTransform()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for *line, width, opacity in rows[np.argsort(rows[:, 4], kind="stable")].tolist():
            colour.setAlphaF(opacity)
            painter.setPen(QPen(colour, width, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(to_scene.map(QLineF(*line)))


class _HeatmapItem(_Overlay):
    def draw_in_scene(self, painter: QPainter) -> None:
        layer, values = self.layer, np.atleast_2d(to_float_array(self.layer.values))
        if not values.size:
            return
        low, high = get_heatmap_limits(layer)
        fractions = np.nan_to_num(np.clip((values - low) / (high - low or 1), 0, 1))
        end_colours = [
            np.array(self.style.get_heatmap_colour(layer, end).getRgb()) for end in (0, 1)
        ]
        colours = (
            end_colours[0] + fractions[..., None] * (end_colours[1] - end_colours[0])
        ).astype(np.uint8)
        colours[np.isnan(values), 3] = 0
        if values.size <= _MAX_VECTOR_CELLS:
            self._draw_cells(painter, values, colours)
        else:
            self._draw_image(painter, colours)
        painter.setPen(QPen(QColor(self.style.theme.warning), 2))
        painter.setBrush(QBrush())
        for row, column in layer.outlined_cells:
            painter.drawRect(self._get_cell_rect(row, column).adjusted(1, 1, -1, -1))

    def _get_cell_rect(
        self, row: int, column: int, row_count: int = 1, column_count: int = 1
    ) -> QRectF:
        return QRectF(self.mapRectToScene(QRectF(column - 0.5, row - 0.5, column_count, row_count)))

    def _draw_cells(self, painter: QPainter, values: Floats, colours: Any) -> None:
        metrics, cell = QFontMetrics(self.style.font), self._get_cell_rect(0, 0)
        texts = {
            value: self.layer.cell_format.format(value) for value in values[np.isfinite(values)]
        }
        max_text_width = max(
            (metrics.horizontalAdvance(f"{text} ") for text in texts.values()), default=0
        )
        # Draw all values or none: a partial set would look like emphasis.
        has_space = cell.height() >= metrics.ascent() and cell.width() > max_text_width
        for (row, column), value in np.ndenumerate(values):
            rect, colour = self._get_cell_rect(row, column), QColor(*colours[row, column].tolist())
            painter.fillRect(rect.adjusted(0, 0, 0.4, 0.4), colour)  # Overlap hides the seams.
            if has_space and (text := texts.get(value)):
                painter.setPen(QColor("white" if colour.lightness() < 140 else "black"))
                painter.drawText(rect.adjusted(0, -4, 0, 4), Qt.AlignmentFlag.AlignCenter, text)

    def _draw_image(self, painter: QPainter, colours: Any) -> None:
        row_count, column_count = colours.shape[:2]
        if self.sceneTransform().m22() < 0:
            colours = colours[::-1]
        # Upscale, since browsers and PDF readers would blur an image of one pixel per cell.
        pixels = colours.repeat(400 // row_count + 1, axis=0).repeat(
            400 // column_count + 1, axis=1
        )
        height, width = pixels.shape[:2]
        image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
        painter.drawImage(self._get_cell_rect(0, 0, row_count, column_count), image)


class _PointsItem(pg.ScatterPlotItem):
    """Exports one path per colour. One SVG element per point makes a report ten times larger."""

    _parts: Sequence[tuple[Points, Any, QBrush]] = ()

    def set_layer(self, batch: PointBatch, style: Style) -> None:
        self._parts = [(part, *style.create_pen_and_brush(part)) for part in batch.parts]
        all_points = _concatenate_points(batch.parts)
        paints = np.array([paint for _, *paint in self._parts], dtype=object)
        pens, brushes = paints.repeat([np.size(part.x) for part in batch.parts], axis=0).T
        symbol, size = SYMBOLS[all_points.shape], all_points.size
        self.setData(
            all_points.x,
            all_points.y,
            symbol=symbol,
            size=size,
            pen=pens,
            brush=brushes,
            antialias=True,
        )

    def paint(self, painter: QPainter, *args: Any) -> None:
        if not self._exportOpts:
            super().paint(painter, *args)
            return
        painter.setTransform(self.sceneTransform().inverted()[0], True)
        for part in self._parts:
            self._export_points(painter, *part)

    def _export_points(self, painter: QPainter, layer: Points, pen: Any, brush: QBrush) -> None:
        path = QPainterPath()
        path.setFillRule(Qt.FillRule.WindingFill)
        symbol = pg.graphicsItems.ScatterPlotItem.Symbols[SYMBOLS[layer.shape]]
        symbol = QTransform.fromScale(layer.size, layer.size).map(symbol)
        is_plain_dot = layer.shape == "dot" and pen.style() == Qt.PenStyle.NoPen
        to_scene, positions = self.sceneTransform(), np.column_stack([layer.x, layer.y])
        for x, y in positions[np.isfinite(positions).all(axis=1)].tolist():
            centre = QPointF(to_scene.map(QPointF(x, y)).toPoint())
            if is_plain_dot:  # A short stroke with round caps is the most compact encoding.
                path.moveTo(centre)
                path.lineTo(centre + QPointF(0.1, 0))
            else:
                path.addPath(symbol.translated(centre))
        if path.isEmpty():  # An empty path renders as an artefact in the corner.
            return
        if is_plain_dot:
            pen, brush = QPen(brush, layer.size, c=Qt.PenCapStyle.RoundCap), QBrush()
        painter.setPen(pen)
        painter.setBrush(brush)
        painter.drawPath(path)


def _update_line(item: Any, layer: Line, style: Style) -> None:
    x, y, colour = (
        to_float_array(layer.x),
        to_float_array(layer.y),
        style.resolve_colour(layer.colour),
    )
    width = layer.width if len(x) <= _MAX_THICK_LINE_POINTS else 1 / style.pixel_ratio
    is_finite = np.isfinite(x) & np.isfinite(y)
    has_segment = (is_finite[:-1] & is_finite[1:]).any()  # An empty path is invalid in SVG.
    item.setData(
        x,
        y,
        pen=style.create_pen(layer, width) if has_segment else None,
        connect="finite",
        antialias=True,
        symbol="o" if (layer.has_markers or len(x) == 1) and is_finite.any() else None,
        symbolSize=6,
        symbolPen=None,
        symbolBrush=colour,
    )


def _update_bars(item: Any, layer: Bars, style: Style) -> None:
    x0, x1, y0, y1 = compute_bar_edges(layer)
    item.setOpts(
        x0=x0, x1=x1, y0=y0, y1=y1, pen=pg.mkPen(None), brush=style.resolve_colour(layer.colour)
    )


def _update_reference_line(item: Any, layer: ReferenceLine, style: Style) -> None:
    item.setAngle(90 if layer.is_vertical else 0)
    item.setValue(layer.position)
    item.setPen(style.create_pen(layer, width=1.2))


# Per layer type: the item's constructor, and the function that updates it.
ITEM_FACTORIES: dict[type, tuple[Callable[[], Any], Callable[[Any, Any, Style], None]]] = {
    Line: (pg.PlotDataItem, _update_line),
    PointBatch: (_PointsItem, _PointsItem.set_layer),
    Bars: (lambda: pg.BarGraphItem(x0=[0], x1=[0], y0=[0], y1=[0]), _update_bars),
    ReferenceLine: (pg.InfiniteLine, _update_reference_line),
    Segments: (_SegmentsItem, _Overlay.set_layer),
    Heatmap: (_HeatmapItem, _Overlay.set_layer),
    TextLabels: (_TextLabelsItem, _Overlay.set_layer),
}
