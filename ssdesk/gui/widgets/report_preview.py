"""A scrollable preview of a report's PDF pages."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea

from ssdesk.gui.background import BackgroundTask
from ssdesk.plots.theme import get_current_theme
from ssdesk.report.pagination import Page
from ssdesk.report.pdf import PAGE_RECT, paint_page

_GUTTER = 12
_MAX_PAGE_WIDTH = 900
_MAX_CACHED_PAGES = 6


class PagePreview(QAbstractScrollArea):
    """Renders each page in a background task when it scrolls into view."""

    def __init__(self) -> None:
        super().__init__()
        self.pages: Sequence[Page] = ()
        self._image_cache: dict[int, tuple[Page, QImage]] = {}
        self._render_task = BackgroundTask(self)
        self.setAccessibleName("Preview of the report")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(40)

    def show_pages(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        self._image_cache = self._image_cache if pages else {}
        self._update_scroll_range()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._update_scroll_range()

    def _get_page_size(self) -> QSize:
        width = max(100, min(_MAX_PAGE_WIDTH, self.viewport().width() - 2 * _GUTTER))
        return QSize(width, round(width * PAGE_RECT.height() / PAGE_RECT.width()))

    def _update_scroll_range(self) -> None:
        scroll_bar, height = self.verticalScrollBar(), self.viewport().height()
        scroll_bar.setPageStep(height)
        content_height = len(self.pages) * (self._get_page_size().height() + _GUTTER) + _GUTTER
        scroll_bar.setMaximum(max(0, content_height - height))
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        size, scroll_offset = self._get_page_size(), self.verticalScrollBar().value()
        page_stride, left = size.height() + _GUTTER, (self.viewport().width() - size.width()) // 2
        pixel_size = size * self.devicePixelRatioF()
        stop_index = min(
            len(self.pages), (scroll_offset + self.viewport().height()) // page_stride + 1
        )
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), QColor(get_current_theme().border))
            if not self.pages:
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, "Drawing…")
            for index in range(scroll_offset // page_stride, stop_index):
                top = _GUTTER + index * page_stride - scroll_offset
                rect = QRectF(left, top, size.width(), size.height())
                page, image = self._image_cache.get(index, (None, QImage()))
                painter.fillRect(rect, Qt.GlobalColor.white)
                painter.drawImage(rect, image)
                is_current = page is self.pages[index] and image.size() == pixel_size
                if not is_current and not self._render_task.is_busy:
                    render = partial(_render_page, self.pages[index], pixel_size)
                    self._render_task.run(
                        render, partial(self._cache_image, index, self.pages[index])
                    )

    def _cache_image(self, index: int, page: Page, image: QImage) -> None:
        radius = _MAX_CACHED_PAGES // 2
        nearby = {
            key: entry for key, entry in self._image_cache.items() if abs(key - index) < radius
        }
        self._image_cache = nearby | {index: (page, image)}
        self.viewport().update()


def _render_page(page: Page, size: QSize) -> QImage:
    image = QImage(size, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(size.width() / PAGE_RECT.width(), size.height() / PAGE_RECT.height())
        paint_page(painter, page)
    return image
