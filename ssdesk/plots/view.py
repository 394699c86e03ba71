"""The renderer of figures: on screen, into a PDF page, or as PNG and SVG."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QByteArray, QEvent, QIODevice, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontInfo, QHelpEvent, QImage, QMouseEvent, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from ssdesk.plots.decorations import FigureAxis, Legend
from ssdesk.plots.figure import Figure
from ssdesk.plots.geometry import compute_axis_limits, get_tooltip_text
from ssdesk.plots.layers import ITEM_FACTORIES, Style, batch_points
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import Theme, get_current_theme

_MARGIN = 8


class FigureView(pg.GraphicsLayoutWidget):
    """Reuse one view for many figures: creating and deleting plot widgets is slow and unsafe.

    `plot` is the PlotItem, to which a page may add interactive items.
    """

    double_clicked = Signal()

    def __init__(self, parent: QWidget | None = None, theme: Theme | None = None) -> None:
        self.figure: Figure | None = None
        self.title_margin = 0  # Pixels that an overlaid widget takes from the title's line.
        super().__init__(parent)
        self._fixed_theme = theme
        self._classes: Sequence[str] = ()
        self._pixel_ratio = 1.0
        self._font = QFont(QApplication.font())
        self._font.setPixelSize(11)
        self._font.setFamily(QFontInfo(self._font).family())  # Browsers lack "Sans Serif".
        self._item_pools: dict[type, list[Any]] = defaultdict(list)
        self._legend = Legend(self._font)
        self._axes = {side: FigureAxis(side, self._font) for side in ("bottom", "left")}
        self.ci.setContentsMargins(_MARGIN, _MARGIN - 2, _MARGIN + 8, _MARGIN - 2)
        self.ci.setSpacing(4)
        self.addItem(self._legend, row=0, col=0)
        self.plot = self.addPlot(row=1, col=0, axisItems=self._axes, enableMenu=False)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        # Invisible on screen, but a PDF would show both as a black frame.
        self.plot.vb.borderRect.hide()
        self.plot.vb.border = None
        self.plot.disableAutoRange()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setBackground((theme or get_current_theme()).surface)

    def draw_figure(self, figure: Figure, classes: Sequence[str] = ()) -> None:
        """`classes` lists the table's classes; a class's index determines its colour."""
        self._classes = classes
        self._update_items(figure, 1 if self._fixed_theme else self.devicePixelRatioF())

    def _update_items(self, figure: Figure, pixel_ratio: float) -> None:
        self.figure, self._pixel_ratio = figure, pixel_ratio
        style = self._create_style()
        self.setBackground(style.theme.surface)
        self.setAccessibleName(figure.title)
        used_counts: dict[type, int] = defaultdict(int)
        for z_index, layer in enumerate(batch_points(figure.layers, style)):
            (create_item, update_item), pool = (
                ITEM_FACTORIES[type(layer)],
                self._item_pools[type(layer)],
            )
            if used_counts[type(layer)] == len(pool):
                pool.append(create_item())
                self.plot.addItem(pool[-1], ignoreBounds=True)
            item = pool[used_counts[type(layer)]]
            used_counts[type(layer)] += 1
            update_item(item, layer, style)
            item.setZValue(z_index - len(figure.layers))
            item.show()
        for layer_type, pool in self._item_pools.items():
            for item in pool[used_counts[layer_type] :]:
                item.hide()
        x_limits, y_limits = self._limits = compute_axis_limits(figure)
        self.plot.invertX(figure.x.is_inverted)
        self.plot.invertY(figure.y.is_inverted)
        self.plot.setRange(xRange=x_limits, yRange=y_limits, padding=0)
        self._update_decorations()

    def _create_style(self) -> Style:
        theme = self._fixed_theme or get_current_theme()
        return Style(theme, self._classes, self._font, self._pixel_ratio)

    def _update_decorations(self) -> None:
        if self.figure is not None:
            title = ": ".join(filter(None, [self.figure.title, self.figure.variant]))
            width, style = self.width() - 3 * _MARGIN, self._create_style()
            legend_size = QSize(width, self.height())
            self._legend.title_margin = self.title_margin
            self._legend.update_layout(title, self.figure.layers, style, legend_size)
            (bottom_axis, left_axis), (x_limits, y_limits) = self._axes.values(), self._limits
            size = QSize(width, self.height() - 50)
            left_axis.update_layout(self.figure.y, y_limits, style.theme, size)
            size -= QSize(left_axis.get_thickness(), 0)
            bottom_axis.update_layout(self.figure.x, x_limits, style.theme, size)
            indent = bottom_axis.compute_overhang(size.width()) - left_axis.get_thickness()
            self.plot.layout.setContentsMargins(max(1, indent), 1, 1, 1)
            self._activate_layout()

    def _activate_layout(self) -> None:
        """Lay out now. Otherwise pyqtgraph lays out during a paint, and then paints again."""
        self.ci.layout.activate()
        self.plot.layout.activate()
        self.scene().prepareForPaint()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._update_decorations()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self.figure is not None:
            self.draw_figure(self.figure, self._classes)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.double_clicked.emit()

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()  # The wheel scrolls the page that holds the plot.

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.figure is not None:
            point = self.plot.vb.mapSceneToView(self.mapToScene(event.pos()))
            text = get_tooltip_text(self.figure, point.x(), point.y(), self.plot.vb.viewPixelSize())
            QToolTip.showText(event.globalPos(), to_rich_text(text), self)
            return True
        return bool(super().viewportEvent(event))

    def render_to_painter(self, painter: QPainter, target: QRectF) -> None:
        """Draw as vectors. pyqtgraph's own SVG exporter fails on every plot."""
        with self._use_pixel_ratio(painter.device().devicePixelRatioF()):
            self._render_scene(painter, target)

    @contextmanager
    def _use_pixel_ratio(self, pixel_ratio: float) -> Iterator[None]:
        """Redraw for `pixel_ratio`, so that an export does not depend on the screen's scaling."""
        figure, previous_ratio = self.figure, self._pixel_ratio
        if figure is None or pixel_ratio == previous_ratio:
            yield
            return
        self._update_items(figure, pixel_ratio)
        yield
        self._update_items(figure, previous_ratio)

    def _render_scene(self, painter: QPainter, target: QRectF) -> None:
        self._activate_layout()
        items = [item for item in self.scene().items() if hasattr(item, "setExportMode")]
        for item in items:
            item.setExportMode(True, {"antialias": True, "painter": painter, "resolutionScale": 1})
        self._legend.title_margin = 0
        try:
            painter.fillRect(target, QColor(self._create_style().theme.surface))
            self.scene().render(painter, target, QRectF(self.rect()))
        finally:
            self._legend.title_margin = self.title_margin
            for item in items:
                item.setExportMode(False)

    def to_svg(self) -> bytes:
        data = QByteArray()
        buffer = QBuffer(data)
        generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        generator.setOutputDevice(buffer)
        generator.setResolution(96)
        generator.setSize(self.size())
        generator.setViewBox(self.rect())
        generator.setTitle("Plot")
        with QPainter(generator) as painter:
            self.render_to_painter(painter, QRectF(self.rect()))
        return bytes(data.data())

    def to_png(self, scale: int = 2) -> bytes:
        image = QImage(self.size() * scale, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(scale)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.render_to_painter(painter, QRectF(self.rect()))
        data = QByteArray()
        buffer = QBuffer(data)
        buffer.open(QIODevice.OpenModeFlag.WriteOnly)
        image.save(buffer, "PNG")  # type: ignore[call-overload]  # The stubs require bytes.
        return bytes(data.data())


def create_offscreen_view(size: QSize, theme: Theme) -> FigureView:
    """Create a view that is laid out but never displayed. The caller must `deleteLater` it."""
    view = FigureView(theme=theme)
    view.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    view.setUpdatesEnabled(False)  # Avoids a redundant screen paint of each figure.
    view.resize(size)
    view.show()
    return view
