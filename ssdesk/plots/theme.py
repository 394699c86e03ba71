"""The light and dark colour themes of the GUI and the plots. Imported at startup: no numpy."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtGui import QColor, QGuiApplication

_MAX_COLOUR_COUNT = 24  # More are indistinguishable, so the palette cycles.


@dataclass(frozen=True)
class Theme:
    window: str
    surface: str
    border: str
    ink: str
    muted: str
    accent: str
    on_accent: str
    warning: str
    error: str
    series: tuple[str, ...]  # Okabe and Ito's colours, then Tol's: safe for colour-blind readers.

    def get_series_colour(self, index: int) -> QColor:
        index %= _MAX_COLOUR_COUNT
        if index < len(self.series):
            return QColor(self.series[index])
        hue = index * 0.618034 % 1  # Golden-ratio steps keep consecutive hues far apart.
        return QColor.fromRgbF(*colorsys.hls_to_rgb(hue, 0.42 + 0.1 * (index % 3), 0.55))

    def get_class_colour(self, name: str, classes: Sequence[str]) -> QColor:
        if name not in classes:
            return QColor(self.muted)
        return self.get_series_colour(classes.index(name))

    def create_tint(self, colour: str, strength: float) -> QColor:
        """Interpolate from the surface colour (`strength` 0) to `colour` (1)."""
        base, overlay = QColor(self.surface), QColor(colour)
        return QColor.fromRgbF(
            base.redF() + (overlay.redF() - base.redF()) * strength,
            base.greenF() + (overlay.greenF() - base.greenF()) * strength,
            base.blueF() + (overlay.blueF() - base.blueF()) * strength,
        )


LIGHT = Theme(
    window="#f3f5f8",
    surface="#ffffff",
    border="#d3d9e2",
    ink="#1b2430",
    muted="#596575",
    accent="#1565b3",
    on_accent="#ffffff",
    warning="#b45d00",
    error="#c0262d",
    series=(
        *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
        *("#332288", "#999933", "#882255", "#44aa99"),
    ),
)
DARK = Theme(
    window="#1b1f26",
    surface="#242a33",
    border="#3d4653",
    ink="#e6eaf0",
    muted="#a6b1c0",
    accent="#6fb1f2",
    on_accent="#0d1722",
    warning="#f0ad4e",
    error="#ff8080",
    series=(
        *("#3590d9", "#e69f00", "#14b88a", "#cc79a7", "#9ad6f7", "#ee7733"),
        *("#9d8cf0", "#ddcc77", "#d1517f", "#88ddcc"),
    ),
)


def get_current_theme() -> Theme:
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT
