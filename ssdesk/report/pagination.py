"""Breaking a sequence of full-width strips into pages."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QFont

from ssdesk.plots.theme import LIGHT

_MIN_PAGE_FILL = 0.55  # A PREFERRED keep gives way if it would leave a page emptier.


class TextItem(NamedTuple):
    x: float
    y: float
    text: str
    font: QFont
    colour: str = LIGHT.ink
    angle: float = 0  # In degrees, clockwise about the start of the baseline.


class FillItem(NamedTuple):
    rect: QRectF
    colour: QColor


class SvgItem(NamedTuple):
    rect: QRectF
    svg: bytes


type DisplayItem = TextItem | FillItem | SvgItem


class Keep(IntEnum):
    """How strongly a strip stays on the page of the next one."""

    NONE = 0
    PREFERRED = 1
    REQUIRED = 2


class Strip(NamedTuple):
    """A full-width box that no page break splits. Its items are relative to its top left."""

    height: float
    items: Sequence[DisplayItem] = ()
    keep: Keep = Keep.NONE
    margin_top: float = 0  # Collapses with the previous `margin_bottom`, and at a page's top.
    margin_bottom: float = 0
    header: Strip | None = None  # Repeated above it at the top of a page.


class PlacedStrip(NamedTuple):
    top: float
    items: Sequence[DisplayItem]
    scale: float = 1


type Page = list[PlacedStrip]


def fit_to_page(strips: Sequence[Strip], page_height: float) -> Page:
    """Put all `strips` on one page, scaled down if they exceed `page_height`."""
    tops = _compute_tops(strips, 0, float("inf"))
    scale = min(1, page_height / (tops[-1] + strips[-1].height))
    return [
        PlacedStrip(top * scale, strip.items, scale)
        for top, strip in zip(tops, strips, strict=True)
    ]


def paginate_strips(strips: Sequence[Strip], page_height: float) -> list[Page]:
    pages = []
    while strips:
        header = strips[0].header
        tops = _compute_tops(strips, header.height if header else 0, page_height)
        count = _choose_break(strips, tops, page_height)
        page = [PlacedStrip(0, header.items)] if header else []
        page += (PlacedStrip(tops[index], strips[index].items) for index in range(count))
        pages.append(page)
        strips = strips[count:]
    return pages


def _compute_tops(strips: Sequence[Strip], top: float, page_height: float) -> list[float]:
    """The y offsets of the leading strips that fit, and at least of the first."""
    tops = [top]
    for index in range(1, len(strips)):
        previous, strip = strips[index - 1], strips[index]
        top += previous.height + max(previous.margin_bottom, strip.margin_top)
        if top + strip.height > page_height:
            break
        tops.append(top)
    return tops


def _choose_break(strips: Sequence[Strip], tops: list[float], page_height: float) -> int:
    """The number of strips on the page: the most that breaks no keep, or else no REQUIRED one."""
    if len(tops) == len(strips):
        return len(tops)
    for max_keep, min_fill in ((Keep.NONE, _MIN_PAGE_FILL), (Keep.PREFERRED, 0)):
        for index in reversed(range(len(tops))):
            strip = strips[index]
            if strip.keep <= max_keep and tops[index] + strip.height >= min_fill * page_height:
                return index + 1
    return len(tops)
