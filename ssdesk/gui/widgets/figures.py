"""Figure widgets: a captioned card, a grid of cards, and a method's live plots with replay."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QDialog, QFrame, QGridLayout, QSizePolicy, QWidget

from ssdesk.core.progress import Snapshot
from ssdesk.data.files import atomic_write
from ssdesk.gui import dialogs
from ssdesk.gui.background import Worker
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    ElidedLabel,
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_scroll_area,
    create_vbox,
    set_combo_items,
    wrap_layout,
)
from ssdesk.gui.widgets.replay import ReplayControls
from ssdesk.plots.figure import Figure
from ssdesk.plots.registry import build_snapshot_figures
from ssdesk.plots.view import FigureView

_TOP_RIGHT = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight
_CARD_WIDTH = 370
_CARD_HEIGHT = 290
_PEEK_HEIGHT = 40  # Of the cards under a leading one, to show that the board scrolls.
_ENLARGED_FRACTION = 0.95  # Of the window.
_MAX_TICK_LABELS = 30  # A card grows to fit at most this many y-axis labels.


class FigureCard(QFrame):
    """A figure with its caption, a variant selector and a Save button. It can be enlarged."""

    def __init__(self, *, can_enlarge: bool = True) -> None:
        super().__init__()
        self.enlarged_card: FigureCard | None = None  # In a dialog, created on first use.
        self.setProperty("card", True)
        self.view = FigureView()
        self.view.setMinimumSize(200, 170)
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._variants: Sequence[Figure] = ()
        self._classes: Sequence[str] = ()
        self._caption = create_label(role="muted")
        self._caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.variant_box = create_combo_box("Which one to show.", 8)
        self.variant_box.setSizeAdjustPolicy(self.variant_box.SizeAdjustPolicy.AdjustToContents)
        self.variant_box.setMaximumWidth(170)
        self.variant_box.activated.connect(self._draw_variant)
        save_button = create_button(
            "Save…", "Save this plot as a PNG or SVG picture.", self.save, "link"
        )
        buttons = create_hbox(save_button, spacing=0)
        if can_enlarge:
            tooltip = "Show this plot large, in a window that Esc closes."
            buttons.insertWidget(0, create_button("Enlarge", tooltip, self.enlarge, "link"))
            self.view.double_clicked.connect(self.enlarge)
        buttons.setContentsMargins(0, 5, 0, 0)  # Aligns them with the title's baseline.
        self.view.title_margin = buttons.sizeHint().width()
        footer = create_hbox(self._caption, self.variant_box)
        footer.setStretch(0, 1)
        footer.setContentsMargins(6, 0, 2, 2)
        plot_layout = QGridLayout()  # The buttons overlay the right end of the title's line.
        plot_layout.addWidget(self.view, 0, 0)
        plot_layout.addWidget(wrap_layout(buttons), 0, 0, _TOP_RIGHT)
        layout = create_vbox(plot_layout, footer, spacing=2)
        layout.setStretch(0, 1)
        layout.setContentsMargins(4, 4, 4, 4)
        self.setLayout(layout)

    def draw(self, variants: Figure | Sequence[Figure], classes: Sequence[str] = ()) -> None:
        self._variants = [variants] if isinstance(variants, Figure) else variants
        self._classes = classes
        set_combo_items(self.variant_box, [figure.variant for figure in self._variants])
        self.variant_box.setVisible(len(self._variants) > 1)
        self._draw_variant()
        if self.enlarged_card is not None and self.enlarged_card.isVisible():
            self._draw_enlarged(self.enlarged_card)

    def enlarge(self) -> None:
        """Open the figure in a dialog, which follows a run or a replay as this card does."""
        if not self._variants:
            return
        if self.enlarged_card is None:
            self.enlarged_card, dialog = self._create_enlarged_card(), QDialog(self)
            dialog.setLayout(create_vbox(self.enlarged_card))
            dialog.setWindowModality(Qt.WindowModality.WindowModal)
            self.enlarged_card.view.double_clicked.connect(dialog.close)
        card = self.enlarged_card
        titles = [figure.variant for figure in self._variants]
        set_combo_items(card.variant_box, titles, self.variant_box.currentText())
        card.window().setWindowTitle("Plot")
        card.window().resize(self.window().size() * _ENLARGED_FRACTION)
        self._draw_enlarged(card)
        card.window().show()

    def _create_enlarged_card(self) -> FigureCard:
        return FigureCard(can_enlarge=False)

    def _draw_enlarged(self, card: FigureCard) -> None:
        card.draw(self._variants, self._classes)

    def _draw_variant(self) -> None:
        figure = self._variants[self.variant_box.currentIndex()]
        self._caption.setText(figure.caption)
        self.view.draw_figure(figure, self._classes)

    def save(self) -> None:
        file_types = {".png": "PNG picture", ".svg": "SVG drawing"}
        title = self._variants[self.variant_box.currentIndex()].title
        stem = "-".join(re.findall(r"\w+", title.lower()))[:60] or "plot"
        if path := dialogs.ask_save_path(self, "Save the plot", stem, file_types):
            with atomic_write(path) as file:
                is_svg = path.suffix.lower() == ".svg"
                file.write(self.view.to_svg() if is_svg else self.view.to_png())


def _create_hidden_card() -> FigureCard:
    """Return a card that retains its size while hidden, so showing it causes no relayout."""
    card = FigureCard()
    policy = card.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    card.setSizePolicy(policy)
    card.hide()
    return card


def _compute_card_height(figure: Figure) -> int:
    """The height at which every name fits. Ordinal tick labels can be skipped, so need none."""
    name_count = len(figure.y.tick_labels) * (figure.y.tick_format != "whole")
    has_long_x_names = max(map(len, figure.x.tick_labels), default=0) > 5  # They may be slanted.
    return max(_CARD_HEIGHT, 160 + 14 * min(name_count, _MAX_TICK_LABELS) + 70 * has_long_x_names)


class FigureBoard(QWidget):
    """A scrollable grid of cards, with as many columns as fit."""

    def __init__(self, *, has_lead: bool = False) -> None:
        """With `has_lead`, the first card fills the view and the grid starts under it."""
        super().__init__()
        self._lead_count = int(has_lead)
        self.cards: list[FigureCard] = []
        self._visible_count, self._shape = 0, (0, 0)
        self._grid = QGridLayout()
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(8)
        self.setLayout(create_vbox(create_scroll_area(self._grid)))
        self._draw_steps: Iterator[bool] = iter(())
        self._draw_timer = QTimer(self, interval=1)
        self._draw_timer.timeout.connect(self._draw_next_card)

    @property
    def is_busy(self) -> bool:
        return self._draw_timer.isActive()

    def draw(self, figures: Sequence[Figure], classes: Sequence[str] = ()) -> None:
        """Draw one card per event loop iteration, to keep the window responsive."""
        self._draw_steps = self.iter_draw_steps(figures, classes)
        self._draw_timer.start()
        self._draw_next_card()

    def _draw_next_card(self) -> None:
        if not next(self._draw_steps, False):
            self._draw_timer.stop()

    def iter_draw_steps(self, figures: Sequence[Figure], classes: Sequence[str]) -> Iterator[bool]:
        """Draw incrementally: yield True after constructing or filling each card."""
        variant_groups = [list(group) for _, group in groupby(figures, lambda figure: figure.title)]
        while len(self.cards) < len(variant_groups):
            self.cards.append(_create_hidden_card())
            yield True
        for card, variants in zip(self.cards, variant_groups, strict=False):
            card.setMinimumHeight(max(map(_compute_card_height, variants)))
        self._visible_count = len(variant_groups)
        self._arrange_cards()
        for card, variants in zip(self.cards, variant_groups, strict=False):
            card.draw(variants, classes)
            card.show()
            yield True

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange_cards()

    def _arrange_cards(self) -> None:
        lead_count = min(self._lead_count, self._visible_count)
        grid_count = self._visible_count - lead_count
        lead_height = self.contentsRect().height() - _PEEK_HEIGHT if lead_count else 0
        self._grid.setRowMinimumHeight(0, max(0, lead_height))
        max_column_count = min(2 if grid_count == 4 or lead_count else 3, grid_count)
        column_count = max(1, min(self.width() // _CARD_WIDTH, max_column_count))
        if (column_count, self._visible_count) == self._shape:
            return
        self._shape = column_count, self._visible_count
        for index, card in enumerate(self.cards):
            self._grid.removeWidget(card)
            row_index, column_index = divmod(index - lead_count, column_count)
            if index < lead_count:
                self._grid.addWidget(card, 0, 0, 1, column_count)
            elif index < self._visible_count:
                span = column_count - column_index if index == self._visible_count - 1 else 1
                self._grid.addWidget(card, lead_count + row_index, column_index, 1, span)
            else:
                card.hide()
        for column_index in range(3):
            self._grid.setColumnStretch(column_index, int(column_index < column_count))
        row_count = lead_count + math.ceil(grid_count / column_count)
        for row_index in range(self._grid.rowCount()):
            self._grid.setRowStretch(row_index, int(row_index < row_count))


# Drawing competes with the worker for the GIL, so each frame is followed by an idle period of
# this multiple of its CPU time. The ratio also covers painting, which is not measured.
_IDLE_RATIO = 75
_CATCH_UP_DIVISOR = 2  # Each frame advances by half of the backlog of snapshots.


class LivePlots(QWidget):
    """A method's snapshots as figures: throttled during a run, and replayable afterwards."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._worker: Worker | None = None
        self._classes: Sequence[str] = ()
        self._replay_snapshots: Sequence[Snapshot] = ()
        self._final_snapshots: Sequence[Snapshot] = ()
        self._frame_index, self._next_frame_time = -1, 0.0
        self._draw_steps: Iterator[bool] | None = None  # The rest of the current live frame.
        self._is_first_frame, self._frame_seconds = True, 0.0
        self.board = FigureBoard(has_lead=True)
        self.stage_label = ElidedLabel(role="heading")
        self.replay = ReplayControls(lambda: self.board.is_busy)
        self.replay.frame_changed.connect(self._show_replay_frame)
        layout = create_vbox(self.stage_label, self.replay, self.board, spacing=4)
        layout.setStretchFactor(self.board, 1)
        self.setLayout(layout)
        session.progress_polled.connect(self._update_live_frame)
        session.busy_changed.connect(self._release_worker)

    @property
    def is_live(self) -> bool:
        return self._worker is not None and self._worker is self._session.worker

    def watch_worker(self, worker: Worker | None, classes: Sequence[str]) -> None:
        """Draw the snapshots of `worker` as they arrive."""
        self.show_final([], classes)
        self._worker, self._frame_index, self._next_frame_time = worker, -1, 0.0
        self.stage_label.show()

    def show_final(
        self,
        snapshots: Sequence[Snapshot | None],
        classes: Sequence[str],
        history: Sequence[Snapshot] = (),
    ) -> None:
        """Show a finished run's `snapshots`. `history` holds the frames for Replay."""
        self._draw_steps = None
        self._final_snapshots, self._classes = (
            [snapshot for snapshot in snapshots if snapshot],
            classes,
        )
        self._replay_snapshots = history
        self.replay.reset(len(history))
        self.stage_label.setText("")
        self.stage_label.hide()
        self._draw_snapshots(self._final_snapshots)

    def _show_replay_frame(self, index: int) -> None:
        is_last = index == len(self._replay_snapshots) - 1
        self._draw_snapshots(self._final_snapshots if is_last else [self._replay_snapshots[index]])

    def _update_live_frame(self) -> None:
        if self._worker is None or not self.is_live or not self.isVisible():
            return
        self.stage_label.setText(f"{self._worker.step.stage}…")
        snapshots, start_time = self._worker.snapshots, time.thread_time()
        backlog = len(snapshots) - 1 - self._frame_index
        is_due = time.monotonic() > self._next_frame_time
        if self._draw_steps is None and snapshots and backlog and is_due:
            self._is_first_frame = self._frame_index < 0
            stride = max(1, backlog // _CATCH_UP_DIVISOR)
            self._frame_index = min(self._frame_index + stride, len(snapshots) - 1)
            figures = build_snapshot_figures(snapshots[self._frame_index])
            self._draw_steps = self.board.iter_draw_steps(figures, self._classes)
            self._frame_seconds = time.thread_time() - start_time
        elif self._draw_steps is not None:
            # One figure per tick, to keep the window responsive beside a busy worker.
            is_done = not next(self._draw_steps, False)
            self._frame_seconds += time.thread_time() - start_time
            if is_done:
                # The first frame includes widget construction, so its time is capped.
                seconds = min(self._frame_seconds, 0.01 if self._is_first_frame else math.inf)
                self._draw_steps = None
                self._next_frame_time = time.monotonic() + _IDLE_RATIO * seconds

    def _release_worker(self) -> None:
        if not self.is_live:
            self._worker = None

    def _draw_snapshots(self, snapshots: Sequence[Snapshot]) -> None:
        figures = [figure for snapshot in snapshots for figure in build_snapshot_figures(snapshot)]
        self.board.draw(figures, self._classes)
