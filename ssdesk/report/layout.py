"""The layout of each kind of block as strips of display items, in pixels at 96 DPI."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontMetricsF, QTextLayout, QTextOption

from ssdesk.core.progress import ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.plots.theme import LIGHT
from ssdesk.report.blocks import (
    Block,
    ChartCell,
    FigureRow,
    Heading,
    KeyFigures,
    ListBlock,
    MatrixBlock,
    Paragraph,
    StackedBar,
    TableBlock,
    TotalsChart,
)
from ssdesk.report.drawing import FIGURE_SIZES
from ssdesk.report.pagination import DisplayItem, FillItem, Keep, Strip, SvgItem, TextItem
from ssdesk.report.tables import detect_numeric_columns, fold_table, shorten_cell, split_columns

BODY_WIDTH = 670
_BODY_FONT_SIZE = 12
_CELL_PADDING = 5
_GUTTER = 12
_MAX_TITLE_LENGTH = 150
_MAX_UNBROKEN_ROWS = 20
_MAX_UNBROKEN_SECTION_HEIGHT = 480
_MAX_UNWRAPPED_WIDTH, _MAX_UNWRAPPED_COLUMNS = 90, 6  # Short cells of few columns never wrap.
_MAX_LINES_PER_STRIP = 40  # A taller cell continues in another strip, and so can span pages.
_MAX_NAME_WIDTH = 170  # Of a class in a chart or a matrix.
_MAX_MATRIX_CELL_WIDTH = 64
_MAX_PERCENT_BAR_WIDTH = 44
_SLANT_ANGLE = 45


def layout_title(title: str, subtitle: str) -> list[Strip]:
    title = shorten_cell(title, _MAX_TITLE_LENGTH)
    strips = [
        *_layout_text(title, create_font(21, is_bold=True)),
        *_layout_text(subtitle, create_font(11), LIGHT.muted),
    ]
    return _join_strips(strips, Keep.REQUIRED, 12)


def layout_blocks(
    blocks: Sequence[Block], svgs: Sequence[bytes], reporter: ProgressReporter
) -> list[Strip]:
    sections: list[list[Strip]] = [[]]
    svg_iterator = iter(svgs)
    for index, block in enumerate(blocks):
        reporter.report_progress(index / len(blocks), "Laying out the pages")
        if isinstance(block, Heading):
            sections.append([])
        section = sections[-1]
        # A note stays with what it explains, and a section's introduction with what follows it.
        is_note = isinstance(block, Paragraph) and block.style == "note"
        follows_introduction = (
            index > 1
            and isinstance(blocks[index - 2], Heading)
            and isinstance(blocks[index - 1], Paragraph)
        )
        if section and (is_note or follows_introduction):
            section[-1] = _prefer_keep(section[-1])
        section += _layout_block(block, svg_iterator)
    for section in sections:
        if sum(strip.height for strip in section) < _MAX_UNBROKEN_SECTION_HEIGHT:
            section[:-1] = map(_prefer_keep, section[:-1])
    return [strip for section in sections for strip in section]


def _prefer_keep(strip: Strip) -> Strip:
    return strip._replace(keep=max(strip.keep, Keep.PREFERRED))


def _layout_block(block: Block, svgs: Iterator[bytes]) -> list[Strip]:
    match block:
        case Heading():
            return _layout_heading(block)
        case Paragraph():
            return _layout_paragraph(block)
        case ListBlock():
            return list(_layout_list(block))
        case FigureRow():
            return [_layout_figures(block, svgs)]
        case KeyFigures():
            return [_layout_key_figures(block)]
        case StackedBar():
            return [_layout_stacked_bar(block)]
        case TotalsChart():
            return [*_layout_chart(block), *_layout_paragraph(Paragraph(block.caption, "note"))]
        case MatrixBlock():
            return [*_layout_caption(block.table.title), _layout_matrix(block)]
        case TableBlock():
            return _layout_table_block(block)


def _layout_table_block(block: TableBlock) -> list[Strip]:
    table = fold_table(block.printed_table)
    strips = [
        strip
        for index, columns in enumerate(split_columns(table))
        for strip in _layout_table(table, columns, is_continued=index > 0)
    ]
    if block.abridgement_note:
        strips[-1] = strips[-1]._replace(keep=Keep.REQUIRED)
        strips += _layout_paragraph(Paragraph(block.abridgement_note, "note"))
    return strips


def _join_strips(
    strips: list[Strip], inner_keep: Keep, margin_bottom: float, last_keep: Keep = Keep.NONE
) -> list[Strip]:
    """Make `strips` one block, whose first or last strip is never alone on a page."""
    last_index = len(strips) - 1
    return [
        strip._replace(keep=last_keep, margin_bottom=margin_bottom)
        if index == last_index
        else strip._replace(keep=Keep.REQUIRED if index in (0, last_index - 1) else inner_keep)
        for index, strip in enumerate(strips)
    ]


def _layout_text(text: str, font: QFont, colour: str = LIGHT.ink, left: float = 0) -> list[Strip]:
    return [
        Strip(_get_line_height(font), [TextItem(left, 0, line, font, colour)])
        for line in _wrap_text(text, font, BODY_WIDTH - left)
    ]


def _layout_heading(block: Heading) -> list[Strip]:
    if block.level == 1:
        strips = _layout_text(block.text, create_font(17, is_bold=True))
        strips.append(Strip(4, [_create_fill(0, 3, BODY_WIDTH, 0.8, LIGHT.border)]))
    else:
        strips = _layout_text(block.text, create_font(14, is_bold=True), LIGHT.accent)
    strips[0] = strips[0]._replace(margin_top=26 if block.level == 1 else 17)
    return _join_strips(strips, Keep.REQUIRED, 8 if block.level == 1 else 4, Keep.REQUIRED)


def _layout_caption(text: str) -> list[Strip]:
    strips = _layout_text(text, create_font(_BODY_FONT_SIZE, is_bold=True))
    strips[0] = strips[0]._replace(margin_top=14)
    return _join_strips(strips, Keep.REQUIRED, 2, Keep.REQUIRED)


def _layout_paragraph(block: Paragraph) -> list[Strip]:
    if block.style == "plain":
        strips = _layout_text(block.text, create_font(_BODY_FONT_SIZE))
        last_keep = Keep.REQUIRED if block.text.endswith(":") else Keep.NONE
        return _join_strips(strips, Keep.PREFERRED, 6, last_keep)
    if block.style == "note":
        strips = _layout_text(block.text, create_font(10), LIGHT.muted)
        return _join_strips(strips, Keep.PREFERRED, 6)
    font, colour = {
        "summary": (create_font(13), LIGHT.accent),
        "warning": (create_font(12), LIGHT.warning),
        "command": (create_font(10, is_monospace=True), LIGHT.muted),
    }[block.style]

    def create_strip(height: float, *items: DisplayItem) -> Strip:
        background = _create_fill(0, 0, BODY_WIDTH, height + 0.5, LIGHT.create_tint(colour, 0.09))
        return Strip(height, [background, _create_fill(0, 0, 3, height + 0.5, colour), *items])

    text_strips = [
        create_strip(_get_line_height(font), TextItem(13, 0, line, font))
        for line in _wrap_text(block.text, font, BODY_WIDTH - 24)
    ]
    return _join_strips([create_strip(6), *text_strips, create_strip(6)], Keep.PREFERRED, 7)


def _layout_list(block: ListBlock) -> Iterator[Strip]:
    font = create_font(_BODY_FONT_SIZE)
    for number, text in enumerate(block.items, start=1):
        strips = _layout_text(text, font, left=17)
        marker = TextItem(2, 0, f"{number}." if block.is_numbered else "•", font, LIGHT.muted)
        strips[0] = strips[0]._replace(items=[marker, *strips[0].items])
        yield from _join_strips(strips, Keep.PREFERRED, 6 if number == len(block.items) else 2)


def _layout_key_figures(block: KeyFigures) -> Strip:
    width, height = (BODY_WIDTH + 10) / len(block.figures) - 10, 62
    value_font, caption_font = create_font(20, is_bold=True), create_font(10)
    items: list[DisplayItem] = []
    for index, figure in enumerate(block.figures):
        left = index * (width + 10)
        value = elide_text(figure.value, value_font, width - 16)
        items += [
            _create_fill(left, 0, width, height, LIGHT.window),
            TextItem(left + 12, 9, value, value_font),
            TextItem(left + 12, 38, figure.caption, caption_font, LIGHT.muted),
        ]
    return Strip(height, items, margin_bottom=10)


def _layout_stacked_bar(block: StackedBar) -> Strip:
    font, min_width = create_font(10), 3
    items: list[DisplayItem] = []
    left = legend_left = 0.0
    for segment in block.segments:
        width = min_width + segment.fraction * (BODY_WIDTH - min_width * len(block.segments))
        items += [
            _create_fill(left, 0, width, 12, segment.colour),
            _create_fill(legend_left, 20, 8, 8, segment.colour),
            TextItem(legend_left + 12, 17, segment.text, font),
        ]
        left += width
        legend_left += _measure_text(segment.text, font) + 24
    return Strip(32, items, margin_top=6, margin_bottom=6)


def _layout_chart(block: TotalsChart) -> list[Strip]:
    font, bold_font = create_font(10), create_font(10, is_bold=True)
    name_width = min(_MAX_NAME_WIDTH, max(_measure_text(name, font) for name in block.row_names))
    name_width = max(name_width, 60) + 1
    gutter = 18
    panel_width = (BODY_WIDTH - name_width) / len(block.columns) - gutter
    lefts = [
        name_width + gutter + index * (panel_width + gutter) for index in range(len(block.columns))
    ]
    text_widths = [
        max(
            max(
                _measure_text(cell.text, bold_font),
                _measure_text(cell.interval_text, create_font(9)),
            )
            for cell in column
        )
        for column in block.columns
    ]
    header: list[DisplayItem] = [TextItem(0, 2, "Class", bold_font)]
    for title, left, text_width in zip(block.titles, lefts, text_widths, strict=True):
        title = elide_text(title, bold_font, panel_width, Qt.TextElideMode.ElideMiddle)
        indent = max(0, text_width - _measure_text(title, bold_font))
        header.append(TextItem(left + indent, 2, title, bold_font))
    strips = [Strip(20, [*header, _create_fill(0, 19, BODY_WIDTH, 1, LIGHT.muted)], margin_top=8)]
    for index, name in enumerate(block.row_names):
        cells = [column[index] for column in block.columns]
        row_font = bold_font if index == len(block.row_names) - 1 else font
        first_line = _wrap_text(name, row_font, name_width)[0]
        rest = elide_text(name[len(first_line) :], row_font, name_width, Qt.TextElideMode.ElideLeft)
        height = 30 if rest or any(cell.interval for cell in cells) else 22
        is_heavy = index >= len(block.row_names) - 2
        border = (0.8, LIGHT.muted) if is_heavy else (0.5, LIGHT.border)
        items: list[DisplayItem] = [
            TextItem(0, 2 if rest else height / 2 - 7.5, first_line, row_font),
            TextItem(0, 14, rest, row_font),
            _create_fill(0, height - border[0], BODY_WIDTH, *border),
        ]
        for cell, left, text_width in zip(cells, lefts, text_widths, strict=True):
            rect = QRectF(left, 0, panel_width, height)
            items += _iter_chart_cell_items(cell, rect, text_width)
        strips.append(Strip(height, items))
    return _join_strips(strips, Keep.REQUIRED, 5)


def _iter_chart_cell_items(
    cell: ChartCell, rect: QRectF, text_width: float
) -> Iterator[DisplayItem]:
    font, small_font = create_font(10, is_bold=True), create_font(9)
    text_right, middle = rect.left() + text_width, rect.height() / 2
    top = 2 if cell.interval else middle - 7.5
    yield TextItem(text_right - _measure_text(cell.text, font), top, cell.text, font)
    plot_left = text_right + 8
    plot_width = rect.right() - plot_left - 1
    if cell.bar:
        left, right = (plot_left + fraction * plot_width for fraction in cell.bar)
        colour = LIGHT.create_tint(LIGHT.accent, 0.5)
        yield _create_fill(left, middle - 6.5, max(right - left, 0.8), 12, colour)
    if cell.interval:
        text_left = text_right - _measure_text(cell.interval_text, small_font)
        yield TextItem(text_left, 15, cell.interval_text, small_font, LIGHT.muted)
        left, right = plot_left + np.clip(cell.interval, 0, 1) * plot_width
        yield _create_fill(left, middle - 1, right - left, 1, LIGHT.ink)
        for x, fraction in zip((left, right), cell.interval, strict=True):
            if 0 <= fraction <= 1:
                yield _create_fill(x, middle - 4, 1, 7, LIGHT.ink)


def _layout_matrix(block: MatrixBlock) -> Strip:
    table, font, row_height = block.table, create_font(10), 20
    names = [
        elide_text(name, font, _MAX_NAME_WIDTH, Qt.TextElideMode.ElideMiddle)
        for name in table.header[1:]
    ]
    widths = [_measure_text(name, font) for name in names]
    left, slant = max(widths) + _GUTTER, math.sin(math.radians(_SLANT_ANGLE))
    cell_width = min((BODY_WIDTH - left) / len(names), max(_MAX_MATRIX_CELL_WIDTH, left))
    is_slanted = max(widths) > cell_width - 4
    if is_slanted:  # The last names must end within the page.
        cell_width = min(
            _MAX_MATRIX_CELL_WIDTH,
            cell_width,
            *((BODY_WIDTH - left - slant * width) / (i + 0.5) for i, width in enumerate(widths)),
        )
    top = max(widths) * slant + 14 if is_slanted else row_height
    items: list[DisplayItem] = []
    for index, (name, width) in enumerate(zip(names, widths, strict=True)):
        centre = left + (index + 0.5) * cell_width
        items += [
            TextItem(centre, top - 15, name, font, angle=-_SLANT_ANGLE)
            if is_slanted
            else TextItem(centre - width / 2, 2, name, font),
            TextItem(left - width - 8, top + index * row_height + 2, name, font),
        ]
    for (row, column), shade in np.ndenumerate(block.shades):
        x, y = left + column * cell_width, top + row * row_height
        tint = LIGHT.create_tint(LIGHT.accent if row == column else LIGHT.warning, shade)
        if row == column:
            items.append(_create_fill(x, y, cell_width - 1, row_height - 1, LIGHT.accent))
        inset = 0.7 * (row == column)
        size = cell_width - 1 - 2 * inset, row_height - 1 - 2 * inset
        items.append(_create_fill(x + inset, y + inset, *size, tint if shade else LIGHT.window))
        if shade or row == column:
            text = table.format_cell(row, column + 1)
            cell_font = create_font(10, is_bold=row == column)
            while _measure_text(text, cell_font) > cell_width - 2 and cell_font.pixelSize() > 5:
                cell_font.setPixelSize(cell_font.pixelSize() - 1)
            text_left = x + (cell_width - 1 - _measure_text(text, cell_font)) / 2
            items.append(TextItem(text_left, y + 9 - 0.7 * cell_font.pixelSize(), text, cell_font))
    return Strip(top + len(names) * row_height, items, margin_bottom=8)


def _layout_figures(block: FigureRow, svgs: Iterator[bytes]) -> Strip:
    size, font = FIGURE_SIZES[len(block.figures) == 1], create_font(10)
    scale = BODY_WIDTH / FIGURE_SIZES[True].width()
    width, height = size.width() * scale, size.height() * scale
    line_height = _get_line_height(font)
    items: list[DisplayItem] = []
    bottom = height
    for index, figure in enumerate(block.figures):
        left = index * (BODY_WIDTH - width)
        items.append(SvgItem(QRectF(left, 0, width, height), next(svgs)))
        for line_index, line in enumerate(_wrap_text(figure.caption, font, width - 16)):
            top = height + line_index * line_height
            items.append(TextItem(left + 7, top, line, font, LIGHT.muted))
            bottom = max(bottom, height + (line_index + 1) * line_height)
    return Strip(bottom, items, margin_top=4, margin_bottom=14)


class _ColumnLayout(NamedTuple):
    column_index: int
    left: float
    width: float
    is_right_aligned: bool


def _layout_table(table: ResultTable, columns: list[int], is_continued: bool) -> Iterator[Strip]:
    body_font, header_font = create_font(10), create_font(10, is_bold=True)
    names = [table.header[column] for column in columns]
    rows = [
        [table.format_cell(row, column) for column in columns] for row in range(len(table.rows))
    ]
    is_numeric = [
        flag for column, flag in enumerate(detect_numeric_columns(table)) if column in columns
    ]
    # Left-aligned text after a right-aligned number would otherwise almost touch it.
    gutters = [
        _GUTTER * (is_this_numeric and not is_next_numeric)
        for is_this_numeric, is_next_numeric in pairwise([*is_numeric, True])
    ]
    available_width = BODY_WIDTH - sum(gutters)
    widths = _compute_column_widths(names, rows, body_font, header_font, available_width)
    layouts = [
        _ColumnLayout(column, sum(widths[:i]) + sum(gutters[:i]), widths[i], is_numeric[i])
        for i, column in enumerate(columns)
    ]
    yield from _layout_caption(table.title + " (continued)" * is_continued)
    header = next(_layout_row(names, layouts, header_font, []))._replace(keep=Keep.REQUIRED)
    yield header
    inner_keep = Keep.PREFERRED if len(rows) <= _MAX_UNBROKEN_ROWS else Keep.NONE
    strips = [
        strip._replace(header=header)
        for index, texts in enumerate(rows)
        for strip in _layout_row(
            texts, layouts, body_font, list(_iter_percent_bars(table, index, layouts))
        )
    ]
    yield from _join_strips(strips, inner_keep, 9)


def _layout_row(
    texts: list[str], layouts: list[_ColumnLayout], font: QFont, background: list[DisplayItem]
) -> Iterator[Strip]:
    """A row in a bold `font` is the header, and gets a heavier bottom border."""
    border_width, border_colour = (1, LIGHT.muted) if font.bold() else (0.6, LIGHT.border)
    line_height, measure_text = _get_line_height(font), QFontMetricsF(font).horizontalAdvance
    cells = [
        _wrap_text(text, font, layout.width - 2 * _CELL_PADDING)
        for text, layout in zip(texts, layouts, strict=True)
    ]
    for start in range(0, max(map(len, cells)), _MAX_LINES_PER_STRIP):
        items = list(background)
        strip_cells = [lines[start : start + _MAX_LINES_PER_STRIP] for lines in cells]
        for lines, layout in zip(strip_cells, layouts, strict=True):
            for line_index, line in enumerate(lines):
                x = layout.left + _CELL_PADDING
                if layout.is_right_aligned:
                    x += layout.width - 2 * _CELL_PADDING - measure_text(line)
                items.append(TextItem(x, 2 + line_index * line_height, line, font))
        height = max(map(len, strip_cells)) * line_height + 5
        border = QRectF(0, height - 0.6, BODY_WIDTH, border_width)
        yield Strip(height, [*items, FillItem(border, QColor(border_colour))])


def _iter_percent_bars(
    table: ResultTable, row_index: int, layouts: list[_ColumnLayout]
) -> Iterator[DisplayItem]:
    for layout in layouts:
        fraction = table.rows[row_index][layout.column_index]
        if layout.column_index in table.percent_columns and isinstance(fraction, int | float):
            left, width = layout.left + _CELL_PADDING, layout.width - 2 * _CELL_PADDING
            if width > _MAX_PERCENT_BAR_WIDTH:
                left, width = left + width - _MAX_PERCENT_BAR_WIDTH, _MAX_PERCENT_BAR_WIDTH
            # The bar underlines the number, so that it never ends among the digits.
            yield _create_fill(left, 15.3, width, 2, LIGHT.create_tint(LIGHT.accent, 0.12))
            length = width * min(max(fraction, 0), 1)
            yield _create_fill(left, 15.3, length, 2, LIGHT.create_tint(LIGHT.accent, 0.65))


def _compute_column_widths(
    names: list[str],
    rows: list[list[str]],
    body_font: QFont,
    header_font: QFont,
    available_width: float,
) -> list[float]:
    """Give each column its longest word, and the remainder to those that would otherwise wrap."""
    measure_body = QFontMetricsF(body_font).horizontalAdvance
    measure_header = QFontMetricsF(header_font).horizontalAdvance
    min_widths, preferred_widths = [], []
    for index, name in enumerate(names):
        texts = {row[index] for row in rows}
        word_widths = [measure_body(word) for text in texts for word in text.split()]
        word_widths += map(measure_header, name.split())
        text_width = max([measure_header(name), *map(measure_body, texts)])
        if text_width <= _MAX_UNWRAPPED_WIDTH and len(names) <= _MAX_UNWRAPPED_COLUMNS:
            word_widths.append(text_width)
        min_widths.append(min(max(word_widths, default=0), 130) + 2 * _CELL_PADDING + 1)
        preferred_widths.append(text_width + 2 * _CELL_PADDING + 1)
    min_total, preferred_total = sum(min_widths), sum(preferred_widths)
    if preferred_total <= available_width:
        return [
            width + (available_width - preferred_total) / len(names) for width in preferred_widths
        ]
    if min_total >= available_width:
        return [width * available_width / min_total for width in min_widths]
    fraction = (available_width - min_total) / (preferred_total - min_total)
    pairs = zip(min_widths, preferred_widths, strict=True)
    return [minimum + fraction * (preferred - minimum) for minimum, preferred in pairs]


def _create_fill(x: float, y: float, width: float, height: float, colour: QColor | str) -> FillItem:
    return FillItem(QRectF(x, y, width, height), QColor(colour))


def _measure_text(text: str, font: QFont) -> float:
    return QFontMetricsF(font).horizontalAdvance(text)


def elide_text(
    text: str, font: QFont, width: float, mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight
) -> str:
    return QFontMetricsF(font).elidedText(" ".join(text.split()), mode, width)


def create_font(pixel_size: int, *, is_bold: bool = False, is_monospace: bool = False) -> QFont:
    kinds = QFontDatabase.SystemFont
    font = QFontDatabase.systemFont(kinds.FixedFont if is_monospace else kinds.GeneralFont)
    font.setPixelSize(pixel_size)
    font.setBold(is_bold)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # Same widths at any zoom.
    font.setFeature(QFont.Tag("liga"), 0)  # A ligature would defeat a search of the PDF.
    return font


def _get_line_height(font: QFont) -> int:
    return round(font.pixelSize() * 1.45)


def _wrap_text(text: str, font: QFont, width: float) -> list[str]:
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    lines = []
    for paragraph in text.expandtabs(4).splitlines() or [""]:
        layout, utf16 = QTextLayout(paragraph, font), paragraph.encode("utf-16-le", "replace")
        layout.setTextOption(option)
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            line.setLineWidth(width)
            start = 2 * line.textStart()  # Qt counts UTF-16 code units.
            lines.append(utf16[start : start + 2 * line.textLength()].decode("utf-16-le").rstrip())
        layout.endLayout()
    return lines or [""]
