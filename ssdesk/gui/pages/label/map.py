"""The map of the rows, on which a lasso selects some."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsPolygonItem, QStackedWidget

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.errors import UserError
from ssdesk.data.table import Table
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.page import Page
from ssdesk.gui.widgets.basic import create_placeholder
from ssdesk.gui.widgets.figures import FigureCard
from ssdesk.plots.result import build_map_figure
from ssdesk.plots.theme import get_current_theme
from ssdesk.project.project import Project
from ssdesk.project.row_map import RowMap, assign_rows_to_dots, compute_row_map
from ssdesk.project.runs import Run

_LASSO_HINT = "Drag a loop around some to list their rows"
_SAMPLE_HINT = ", with each other row that is most like one of them"


def _try_compute_map(project: Project, run: Run) -> RowMap | UserError:
    try:
        return compute_row_map(project, run)
    except UserError as error:  # A column has changed, or the text model is lost.
        return error


class MapPanel(QStackedWidget):
    """Lays the map out in the background, once per run and table: a refresh only recolours it."""

    rows_selected = Signal(object)  # Their indices, in ascending order. None clears the list.

    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page, self._task = page, BackgroundTask(self)
        self._key: tuple[Table, int] | None = None  # With the run's number.
        self._shown: tuple[Run, Sequence[str]] | None = None  # With the project's classes.
        self._mapped_run: Run | None = None  # The version of the run that `row_map` is from.
        self.row_map: RowMap | None = None
        self._dot_indices: Ints | None = None  # Per row of the table, from the first lasso on.
        self._vertices: list[QPointF] = []  # In the coordinates of the plot.
        self.placeholder, self.card = create_placeholder(), FigureCard()
        self.addWidget(self.placeholder)
        self.addWidget(self.card)
        self.view, self._lasso = self.card.view, QGraphicsPolygonItem()
        self._lasso.setZValue(1_000)  # Above the dots.
        self.view.plot.addItem(self._lasso, ignoreBounds=True)
        self.view.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self.view.viewport().installEventFilter(self)

    def reset(self) -> None:
        self._key = self._shown = self._mapped_run = self.row_map = self._dot_indices = None
        self._task.cancel()
        self.clear_lasso()

    def show_run(self, run: Run, classes: Sequence[str]) -> None:
        project = self._page.project
        if (key := (project.table, run.number)) != self._key:
            self.reset()
            self._key, self._mapped_run = key, run
            self.placeholder.setText("Drawing the map…")
            self.setCurrentWidget(self.placeholder)
            self._task.run(partial(_try_compute_map, project, run), self._store_map)
        self._shown = run, classes
        self._draw_map()

    def _store_map(self, result: RowMap | UserError) -> None:
        if isinstance(result, UserError):
            self._key = None
            self.placeholder.setText(f"The map cannot be drawn. {result}")
        else:
            self.row_map = result
            self._draw_map()

    def _draw_map(self) -> None:
        if self.row_map is not None and self._shown is not None:
            run, classes = self._shown
            figure = build_map_figure(run, self.row_map)
            is_sample = len(self.row_map.row_indices) < len(run.given)
            caption = f"{figure.caption} {_LASSO_HINT}{_SAMPLE_HINT * is_sample}."
            self.card.draw(replace(figure, caption=caption), classes)
            self.setCurrentWidget(self.card)

    def clear_lasso(self) -> None:
        self._vertices = []
        self._lasso.setPolygon(QPolygonF())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QMouseEvent) or self.row_map is None:
            return False
        if Qt.MouseButton.LeftButton not in event.buttons() | event.button():
            return False
        if event.type() == QEvent.Type.MouseButtonPress:
            self._start_lasso()
        scene_position = self.view.mapToScene(event.position().toPoint())
        self._vertices.append(self.view.plot.vb.mapSceneToView(scene_position))
        self._lasso.setPolygon(polygon := QPolygonF(self._vertices))
        if event.type() == QEvent.Type.MouseButtonRelease:
            is_inside = [
                polygon.containsPoint(QPointF(x, y), Qt.FillRule.WindingFill)
                for x, y in self.row_map.positions.tolist()
            ]
            self._select_dots(np.array(is_inside))
        return True

    def _start_lasso(self) -> None:
        self._vertices, colour = [], QColor(get_current_theme().muted)
        pen = QPen(colour, 2 * self.devicePixelRatioF())
        pen.setCosmetic(True)  # Its width is in pixels, not in the plot's units.
        self._lasso.setPen(pen)
        colour.setAlphaF(0.2)
        self._lasso.setBrush(colour)

    def _select_dots(self, is_selected: Bools) -> None:
        row_map, run, vertices = self.row_map, self._mapped_run, self._vertices
        assert row_map is not None
        assert run is not None

        def store_assignment(dot_indices: Ints) -> None:
            if self.row_map is row_map:
                self._dot_indices = dot_indices
            if self._vertices is vertices:  # Else the lasso was cleared during the job.
                self._select_dots(is_selected)

        if not is_selected.any():
            self.rows_selected.emit(None)
        elif len(is_selected) == len(run.given):
            self.rows_selected.emit(np.flatnonzero(is_selected))
        elif self._dot_indices is not None:
            self.rows_selected.emit(np.flatnonzero(is_selected[self._dot_indices]))
        else:
            job = partial(assign_rows_to_dots, self._page.project, run, row_map)
            self._page.start_job("Finding the rows in the loop", job, store_assignment)
