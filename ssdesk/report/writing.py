"""Writing a report as HTML, PDF or a workbook, according to the file extension."""

import gc
import re
import sys
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

from jinja2 import Environment, FileSystemLoader
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from ssdesk.assets import RESOURCES
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.files import atomic_write
from ssdesk.data.writers.result_tables import write_result_tables
from ssdesk.plots.theme import LIGHT
from ssdesk.report.blocks import (
    Block,
    Heading,
    KeyFigures,
    ListBlock,
    MatrixBlock,
    Paragraph,
    Report,
    StackedBar,
    TableBlock,
    TotalsChart,
    check_report_path,
)
from ssdesk.report.drawing import render_figures
from ssdesk.report.pdf import render_pdf
from ssdesk.report.tables import detect_numeric_columns, fold_table, split_columns

_MAX_SHEET_NAME_LENGTH = 31


def needs_figures(path: Path) -> bool:
    return path.suffix.lower() != ".xlsx"


def write_report(
    report: Report,
    svgs: Sequence[bytes],
    path: Path,
    reporter: ProgressReporter = NULL_REPORTER,
) -> None:
    """`svgs` are the report's figures, from `render_figures`."""
    check_report_path(path)
    if not needs_figures(path):
        write_result_tables(_build_sheets(report), path)
        return
    if path.suffix.lower() == ".pdf":
        content = render_pdf(report, svgs, reporter)
    else:
        content = render_html(report, svgs).encode("utf-8", "replace")
    with atomic_write(path) as file:
        file.write(content)


def render_html(report: Report, svgs: Sequence[bytes]) -> str:
    environment = Environment(
        loader=FileSystemLoader(RESOURCES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    images = (b64encode(svg).decode() for svg in svgs)
    return environment.get_template("report.html").render(
        report=report,
        theme=LIGHT,
        get_next_image=lambda: next(images),
        fold_table=fold_table,
        split_columns=split_columns,
        detect_numeric_columns=detect_numeric_columns,
    )


def _build_sheets(report: Report) -> list[ResultTable]:
    """Return a sheet with the report's text, then one per table."""
    rows, section = [("Title", report.title), ("Written", report.subtitle)], "In short"
    sheets: list[ResultTable] = []

    for block in (*report.summary, *report.blocks):
        section = block.text if isinstance(block, Heading) else section
        is_warning = isinstance(block, Paragraph) and block.style == "warning"
        rows += (("Warning" if is_warning else section, text) for text in _list_texts(block))
        tables = [block.table] if isinstance(block, TableBlock | MatrixBlock) else []
        if isinstance(block, TotalsChart) and not report.blocks:  # The details have these too.
            tables += block.tables
        for table in tables:
            # Excel limits a sheet name's length, so the first sheet lists the full title.
            name = f"{len(sheets) + 1} {re.split('[:,]', table.title)[0]}"
            name = shorten(name, _MAX_SHEET_NAME_LENGTH, placeholder="")
            sheets.append(replace(table, title=name))
            rows.append((section, f"Table {len(sheets)}: {table.title}"))
    return [ResultTable("Summary", ("Section", "Text"), tuple(rows)), *sheets]


def _list_texts(block: Block) -> Sequence[str]:
    match block:
        case Paragraph(text):
            return [text]
        case ListBlock(items):
            return items
        case KeyFigures(figures):
            return [f"{figure.value}: {figure.caption}" for figure in figures]
        case StackedBar(segments):
            return [segment.text for segment in segments]
    return []


def write_report_headless(report: Report, path: Path) -> None:
    """Render the figures and write the report, on a machine that may have no display."""
    svgs = []
    if needs_figures(path):
        # Elsewhere Qt's offscreen platform finds no fonts, and the default one needs no display.
        platform = ["-platform", "offscreen"] if sys.platform == "linux" else []
        app = QApplication.instance() or QApplication(["ssdesk", *platform])
        svgs = list(render_figures(report))
        app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()  # Qt objects must not be finalized later, in another thread.
    write_report(report, svgs, path)
