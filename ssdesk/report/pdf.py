"""A report's A4 pages as display lists, which the PDF writer and the preview paint."""

from collections.abc import Sequence

from PySide6.QtCore import QBuffer, QByteArray, QIODevice, QMarginsF, QPointF, QRectF
from PySide6.QtGui import QColor, QFontMetricsF, QPageSize, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgRenderer

from ssdesk import __version__
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.plots.theme import LIGHT
from ssdesk.report.blocks import Report
from ssdesk.report.layout import BODY_WIDTH, create_font, elide_text, layout_blocks, layout_title
from ssdesk.report.pagination import (
    FillItem,
    Page,
    PlacedStrip,
    TextItem,
    fit_to_page,
    paginate_strips,
)

PAGE_RECT = QRectF(0, 0, 794, 1123)  # A4 at 96 DPI.
_BODY_RECT = QRectF((PAGE_RECT.width() - BODY_WIDTH) / 2, 56, BODY_WIDTH, 995)


def render_pdf(report: Report, svgs: Sequence[bytes], reporter: ProgressReporter) -> bytes:
    """Text stays text, and figures stay vector graphics."""
    pages = layout_pages(report, svgs, reporter.create_subrange(0, 0.3))
    data = QByteArray()
    buffer = QBuffer(data)
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF())
    writer.setResolution(96)
    writer.setTitle(report.title)
    writer.setCreator(f"ssdesk {__version__}")
    page_reporter = reporter.create_subrange(0.3, 1)
    with QPainter(writer) as painter:
        for index, page in enumerate(pages):
            page_reporter.report_progress(index / len(pages), f"Writing page {index + 1}")
            if index:
                writer.newPage()
            paint_page(painter, page)
    return bytes(data.data())


def layout_pages(
    report: Report, svgs: Sequence[bytes], reporter: ProgressReporter = NULL_REPORTER
) -> list[Page]:
    title, height = layout_title(report.title, report.subtitle), _BODY_RECT.height()
    details = layout_blocks(report.blocks, svgs, reporter)
    if report.summary:
        summary = [*title, *layout_blocks(report.summary, (), NULL_REPORTER)]
        pages = [fit_to_page(summary, height), *paginate_strips(details, height)]
    else:
        pages = paginate_strips([*title, *details], height)
    font = create_font(9)
    for number, page in enumerate(pages, start=1):
        number_text = f"Page {number} of {len(pages)}"
        number_x = BODY_WIDTH - QFontMetricsF(font).horizontalAdvance(number_text)
        footer = [
            TextItem(0, 0, elide_text(report.title, font, number_x - 30), font, LIGHT.muted),
            TextItem(number_x, 0, number_text, font, LIGHT.muted),
        ]
        page.append(PlacedStrip(height + 22, footer))
    return pages


def paint_page(painter: QPainter, page: Page) -> None:
    for top, items, scale in page:
        painter.save()
        painter.translate(_BODY_RECT.left() + BODY_WIDTH * (1 - scale) / 2, _BODY_RECT.top() + top)
        painter.scale(scale, scale)
        for item in items:
            if isinstance(item, TextItem):
                _paint_text(painter, item)
            elif isinstance(item, FillItem):
                painter.fillRect(item.rect, item.colour)
            else:
                QSvgRenderer(QByteArray(item.svg)).render(painter, item.rect)
        painter.restore()


def _paint_text(painter: QPainter, item: TextItem) -> None:
    transform = painter.transform()
    painter.setFont(item.font)
    painter.setPen(QColor(item.colour))
    painter.translate(item.x, item.y + item.font.pixelSize() * 1.08)
    painter.rotate(item.angle)
    painter.drawText(QPointF(), item.text)
    painter.setTransform(transform)
