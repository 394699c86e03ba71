"""A histogram whose cut points can be dragged, added and removed with the mouse."""

import numpy as np
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QMouseEvent

from ssdesk.core.binning import find_shortest_decimal
from ssdesk.gui.widgets.figures import FigureCard
from ssdesk.plots.histogram import build_histogram_figure, get_axis_origin
from ssdesk.project.binning import ColumnBins

_HIT_RADIUS_PIXELS = 7  # Maximum distance at which the pointer hits a cut.
_SNAP_PIXELS = 2  # Maximum displacement of a cut when snapping to a round number.


class CutEditor(FigureCard):
    edited = Signal(list)  # All the column's cuts, in any order.

    def __init__(self, *, can_enlarge: bool = True) -> None:
        super().__init__(can_enlarge=can_enlarge)
        self._bins: ColumnBins | None = None
        self._cuts: list[float] = []
        self._is_used = False
        self._dragged_index: int | None = None
        self._press_x = 0.0  # Infinite once the drag threshold is exceeded.
        self.view.viewport().installEventFilter(self)

    def show_bins(self, bins: ColumnBins, *, is_used: bool) -> None:
        self._bins, self._cuts, self._is_used, self._dragged_index = (
            bins,
            bins.cuts.tolist(),
            is_used,
            None,
        )
        self._draw_histogram(bins)

    def _create_enlarged_card(self) -> FigureCard:
        editor = CutEditor(can_enlarge=False)
        editor.edited.connect(self.edited)
        return editor

    def _draw_enlarged(self, card: FigureCard) -> None:
        assert isinstance(card, CutEditor)
        assert self._bins is not None
        card.show_bins(self._bins, is_used=self._is_used)

    def _draw_histogram(self, bins: ColumnBins) -> None:
        cuts = np.unique(self._cuts)
        figure = build_histogram_figure(
            bins.feature, bins.histogram, bins.classes, cuts, is_applied=self._is_used
        )
        self.draw(figure, bins.classes)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        bins = self._bins
        if not isinstance(event, QMouseEvent) or bins is None or bins.histogram.is_constant:
            return False
        view_box = self.view.plot.vb
        position = self.view.mapToScene(event.position().toPoint())
        is_outside = not view_box.sceneBoundingRect().contains(position)
        if is_outside and event.type() == QEvent.Type.MouseButtonDblClick:
            return False  # On the title or an axis, a double click enlarges the plot.
        value = view_box.mapSceneToView(position).x()
        value += get_axis_origin(bins.feature, bins.histogram)
        pixel_width = abs(view_box.viewPixelSize()[0])
        distances = np.abs(np.array(self._cuts) - value)
        hit_index = (
            int(distances.argmin())
            if (distances <= _HIT_RADIUS_PIXELS * pixel_width).any()
            else None
        )
        value = float(np.clip(value, *bins.histogram.edges[[0, -1]]))
        low, high = value - _SNAP_PIXELS * pixel_width, value + _SNAP_PIXELS * pixel_width
        snapped = find_shortest_decimal(low, high, value) if low < high else value
        self._handle_mouse_event(event, bins, hit_index, snapped)
        return True

    def _handle_mouse_event(
        self, event: QMouseEvent, bins: ColumnBins, hit_index: int | None, value: float
    ) -> None:
        event_type, is_left_button = event.type(), event.button() == Qt.MouseButton.LeftButton
        if event_type == QEvent.Type.MouseMove and self._dragged_index is None:
            shapes = Qt.CursorShape
            cursor = shapes.ArrowCursor if hit_index is None else shapes.SplitHCursor
            self.view.viewport().setCursor(cursor)
        elif event_type == QEvent.Type.MouseMove and self._dragged_index is not None:
            if abs(event.position().x() - self._press_x) > _SNAP_PIXELS:  # Drag threshold.
                self._cuts[self._dragged_index], self._press_x = value, np.inf
                self._draw_histogram(bins)
        elif event_type == QEvent.Type.MouseButtonPress and is_left_button:
            self._dragged_index, self._press_x = hit_index, event.position().x()
        elif event_type == QEvent.Type.MouseButtonRelease and self._dragged_index is not None:
            self._dragged_index = None
            if self._press_x == np.inf:
                self.edited.emit(self._cuts)
        elif event_type == QEvent.Type.MouseButtonDblClick and is_left_button:
            self._dragged_index = None
            if hit_index is None:
                self._cuts.append(value)
            else:
                del self._cuts[hit_index]
            self.edited.emit(self._cuts)
