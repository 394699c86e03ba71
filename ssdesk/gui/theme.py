"""Light and dark themes: the Qt palette, style sheet and icons."""

from dataclasses import asdict
from string import Template

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from ssdesk.assets import RESOURCES
from ssdesk.plots.theme import DARK, LIGHT, Theme, get_current_theme

THEME_LABELS = {"system": "As the &system", "light": "&Light", "dark": "&Dark"}


def apply_theme(name: str) -> None:
    """Set the whole palette, since Qt's colour schemes have no effect on plain X11."""
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    theme = DARK if name == "dark" or (name == "system" and is_system_dark) else LIGHT
    font_size = app.font().pointSizeF()
    variables = asdict(theme) | {
        "selection": theme.create_tint(theme.accent, 0.16).name(),
        "cell_selection": theme.create_tint(theme.accent, 0.26).name(),
        "current_cell": theme.create_tint(theme.accent, 0.38).name(),
        "warning_tint": theme.create_tint(theme.warning, 0.15).name(),
        "error_tint": theme.create_tint(theme.error, 0.1).name(),
        "gridline": theme.create_tint(theme.border, 0.5).name(),
        "disabled": theme.create_tint(theme.muted, 0.65).name(),
        "icons": (RESOURCES / "icons").as_posix(),
        "figure_size": round(font_size * 2.7),
        "title_size": round(font_size * 1.55),
        "summary_size": round(font_size * 1.22),
    }
    if not app.styleSheet():
        app.setStyle("Fusion")
    app.setPalette(_build_palette(theme, disabled_colour=str(variables["disabled"])))
    template = Template((RESOURCES / "window.qss").read_text("utf-8"))
    app.setStyleSheet(template.safe_substitute(variables))


def _build_palette(theme: Theme, disabled_colour: str) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.surface), QColor(theme.window))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
    colours = dict.fromkeys(text_roles, theme.ink) | {
        role.Base: theme.surface,
        role.ToolTipBase: theme.surface,
        role.AlternateBase: theme.window,
        role.PlaceholderText: theme.muted,
        role.Highlight: theme.accent,  # Fusion also draws its focus rings in it.
        role.HighlightedText: theme.on_accent,
        role.Accent: theme.accent,
        role.Link: theme.accent,
    }
    for colour_role, colour in colours.items():
        palette.setColor(colour_role, QColor(colour))
    for colour_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, colour_role, QColor(disabled_colour))
    return palette


def load_icon(name: str, size: int = 64, *, is_accented: bool = False) -> QIcon:
    svg = (RESOURCES / "icons" / f"{name}.svg").read_text("utf-8")
    theme = get_current_theme()
    svg = svg.replace("currentColor", theme.accent if is_accented else theme.muted)
    pixmap = QPixmap(size, size)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(QByteArray(svg.encode())).render(painter)
    return _create_untinted_icon(pixmap)


def create_swatch(colour: QColor) -> QIcon:
    """Return an icon of a filled circle, which marks a class."""
    pixmap = QPixmap(32, 32)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawEllipse(6, 6, 20, 20)
    return _create_untinted_icon(pixmap)


def _create_untinted_icon(pixmap: QPixmap) -> QIcon:
    """Prevent Qt's tint in selected rows, which makes class colours ambiguous."""
    untinted = QIcon(pixmap)
    untinted.addPixmap(pixmap, QIcon.Mode.Selected)
    return untinted
