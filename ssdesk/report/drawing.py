"""Rendering a report's figures to SVG with the window's plot view. GUI thread only."""

import re
from collections.abc import Iterator

from PySide6.QtCore import QSize

from ssdesk.plots.theme import LIGHT
from ssdesk.plots.view import create_offscreen_view
from ssdesk.report.blocks import Report

FIGURE_SIZES = {True: QSize(760, 330), False: QSize(372, 290)}  # By `is_full_width`.
_FONT_FAMILY_PATTERN = re.compile(rb'(<[^<>]*? font-family="[^"]*)"')


def render_figures(report: Report) -> Iterator[bytes]:
    return filter(None, iter_rendering_steps(report))


def iter_rendering_steps(report: Report) -> Iterator[bytes]:
    """Yield each figure's SVG, and empty bytes where the caller can process events."""
    views = {
        is_full_width: create_offscreen_view(size, LIGHT)
        for is_full_width, size in FIGURE_SIZES.items()
    }
    try:
        yield b""
        for figure, is_full_width in report.figures:
            views[is_full_width].draw_figure(figure, report.classes)
            yield b""
            # A fallback, since the viewing machine may lack the font.
            yield _FONT_FAMILY_PATTERN.sub(rb'\1, sans-serif"', views[is_full_width].to_svg())
    finally:
        for view in views.values():
            view.hide()
            view.deleteLater()
