"""Transport controls for replaying a run's snapshots: play, pause, step, seek and speed."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QSlider, QWidget

from ssdesk.gui.widgets.basic import (
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    with_tooltip,
)

_SPEEDS = (0.25, 0.5, 1, 2, 4)
_FRAME_INTERVAL_MS = 250  # At speed 1.


class ReplayControls(QWidget):
    frame_changed = Signal(int)

    def __init__(self, is_drawing: Callable[[], bool]) -> None:
        """Playback does not advance while `is_drawing` returns True."""
        super().__init__()
        self._is_drawing = is_drawing
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._advance_playback)
        self.play_button = create_button("Replay", "Play or pause the run.", self.toggle_playback)
        self.play_button.setMinimumWidth(self.play_button.sizeHint().width())
        self.back_button = create_button("Back", "Go back one step.", partial(self.step_frame, -1))
        self.next_button = create_button("Next", "Go on one step.", partial(self.step_frame, 1))
        self.slider = with_tooltip(QSlider(Qt.Orientation.Horizontal), "Drag to any step.")
        self.slider.setAccessibleName("Step")
        self.slider.actionTriggered.connect(self.pause_playback)
        self.slider.valueChanged.connect(self._update_labels)
        self.slider.valueChanged.connect(self.frame_changed)
        self._position_label = create_label(role="muted", wrap=False)
        self.speed_box = create_combo_box("How fast to replay.", 4)
        for speed in _SPEEDS:
            self.speed_box.addItem(f"{speed}×", speed)
        self.speed_box.currentIndexChanged.connect(self._apply_speed)
        self.speed_box.setCurrentIndex(_SPEEDS.index(1))
        layout = create_hbox(
            *(self.play_button, self.back_button, self.next_button),
            *(self.slider, self._position_label, self.speed_box),
            spacing=6,
        )
        layout.setStretchFactor(self.slider, 1)
        self.setLayout(layout)
        self.hide()

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    def reset(self, frame_count: int) -> None:
        """Pause at the last frame, without emitting `frame_changed`."""
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(0, frame_count - 1))
            self.slider.setValue(self.slider.maximum())
        self.pause_playback()
        # A label that grew with its text would move the slider under the pointer.
        self._position_label.setMinimumWidth(self._position_label.sizeHint().width())
        self.setVisible(frame_count > 1)

    def toggle_playback(self) -> None:
        if self.is_playing:
            self.pause_playback()
            return
        if self.slider.value() == self.slider.maximum():
            self.slider.setValue(0)
        self._timer.start()
        self._update_labels()

    def pause_playback(self) -> None:
        self._timer.stop()
        self._update_labels()

    def step_frame(self, offset: int) -> None:
        self.pause_playback()
        self.slider.setValue(self.slider.value() + offset)

    def hideEvent(self, event: QHideEvent) -> None:
        self.pause_playback()

    def _apply_speed(self) -> None:
        self._timer.setInterval(round(_FRAME_INTERVAL_MS / min(1, self.speed_box.currentData())))

    def _advance_playback(self) -> None:
        """Speeds above 1 skip frames, since drawing time limits the frame rate."""
        if not self._is_drawing():
            self.slider.setValue(self.slider.value() + max(1, self.speed_box.currentData()))
        if self.slider.value() == self.slider.maximum():
            self.pause_playback()

    def _update_labels(self) -> None:
        index, last_index = self.slider.value(), self.slider.maximum()
        self._position_label.setText(f"Step {index + 1} of {last_index + 1}")
        paused_text = "Replay" if index == last_index else "Play"
        self.play_button.setText("Pause" if self.is_playing else paused_text)
