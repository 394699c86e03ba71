"""Reports as HTML, PDF and workbooks: content, escaping, layout and redaction."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import takewhile

import openpyxl
import pytest
from pypdf import PdfReader
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from ssdesk.core.result_table import ResultTable
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.plots.figure import Axis, Figure, Points
from ssdesk.project.opening import open_file
from ssdesk.project.project import ReportNotes
from ssdesk.project.training import run_labeller
from ssdesk.report.blocks import FigureRow, Heading, Paragraph, Report, TableBlock
from ssdesk.report.build import build_report
from ssdesk.report.drawing import render_figures
from ssdesk.report.pagination import TextItem
from ssdesk.report.pdf import layout_pages
from ssdesk.report.tables import (
    detect_numeric_columns,
    fold_table,
)
from ssdesk.report.writing import write_report_headless
from tests.projects import (
    AWKWARD_DIRECTORY,
    make_estimator_config,
    make_project_with_run,
    make_tree_frame,
)

pytestmark = pytest.mark.usefixtures("qapp")

MARKUP = ("<low>", "mid & high", "dose <mg>", "cost $ per_unit $", "<b>bold</b>", "=1+1")
# Loads the report in a frame, and outputs the state of its images as JSON.
PROBE_PAGE = """<iframe src="report.html" width="1000" height="800"></iframe><script>
onload = () => {
  const page = frames[0];
  document.body.textContent = JSON.stringify({
    drawn: [...page.document.images].map(image => image.complete && image.naturalWidth > 0),
    requests: page.performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.document.documentElement.scrollWidth > page.innerWidth,
  });
};
</script>"""


def build_full_report(project, **options):
    return build_report(project, [*project.runs, *project.selections], **options)


def extract_report_text(report, path):
    """Write the report and return its text, without whitespace: a PDF wraps lines anywhere."""
    write_report_headless(report, path)
    if path.suffix == ".pdf":
        text = "".join(page.extract_text() for page in PdfReader(path).pages)
    elif path.suffix == ".xlsx":
        cells = [
            cell for sheet in openpyxl.load_workbook(path) for row in sheet.rows for cell in row
        ]
        assert not any(cell.data_type == "f" for cell in cells)
        text = "".join(str(cell.value) for cell in cells)
    else:
        source = path.read_text("utf-8")
        assert not any(raw in source for raw in ("<low>", "<b>", "<script"))
        text = html.unescape(source)
    return remove_whitespace(text)


def get_data_section_text(report):
    """Join the notices. Other sections name columns too."""
    blocks = report.blocks[report.blocks.index(Heading("The data")) + 1 :]
    lists = takewhile(lambda block: block.kind == "list", blocks[1:])
    return " ".join(text for block in lists for text in block.items)


def list_page_texts(page):
    return [item.text for strip in page for item in strip.items if isinstance(item, TextItem)]


def remove_whitespace(text):
    return "".join(text.split())


@pytest.mark.parametrize("method_id", [*LABELLERS, *SELECTORS])
def test_pdf_has_summary_page_numbers_checksum_and_command(tmp_path, method_id):
    project = make_project_with_run(method_id)
    report = build_full_report(project)
    text = extract_report_text(report, tmp_path / "report.pdf")
    page_count = len(PdfReader(tmp_path / "report.pdf").pages)
    result = project.runs[0] if project.runs else project.selections[0].result
    expected = [
        result.summary,
        f"Page {page_count} of {page_count}",
        project.table.source.checksum,
        f"--method {method_id}",
    ]
    for fragment in (*expected, *(figure.title for figure, _ in report.figures)):
        assert remove_whitespace(fragment) in text


@pytest.mark.parametrize("suffix", [".html", ".pdf", ".xlsx"])
def test_input_text_is_escaped_and_preserved(tmp_path, suffix):
    project = open_file(AWKWARD_DIRECTORY / "markup_in_names.csv")
    project = project.with_run(run_labeller(project, make_estimator_config("ant-rules")))
    project = replace(project, report=ReportNotes("<script>title", "=SUM(A1) {{ 7 * 7 }}"))
    text = extract_report_text(
        build_full_report(project, with_rows=True), tmp_path / f"report{suffix}"
    )
    for fragment in (*MARKUP, "<script>title", "=SUM(A1) {{ 7 * 7 }}"):
        assert remove_whitespace(fragment) in text


def test_report_lists_rows_only_on_request(tmp_path):
    project = open_file(AWKWARD_DIRECTORY / "long_ids.csv")
    project = project.with_run(run_labeller(project, make_estimator_config()))
    parcel_id = project.table.get_column("parcel_id").format_cell(7)
    assert parcel_id not in extract_report_text(
        build_full_report(project), tmp_path / "without.html"
    )
    assert parcel_id in extract_report_text(
        build_full_report(project, with_rows=True), tmp_path / "with.html"
    )


def test_a_wide_and_long_table_is_split_and_never_clipped(tmp_path):
    rows = tuple(tuple(f"r{row}c{column}x" for column in range(40)) for row in range(70))
    long_text = " ".join(f"word{index}." for index in range(2_000))
    tall_table = ResultTable("Tall", ("Text",), ((long_text,),))
    wide_table = ResultTable("Cells", tuple(f"name {index}" for index in range(40)), rows)
    report = Report("Wide", "", [TableBlock(wide_table), TableBlock(tall_table)])
    text = extract_report_text(report, tmp_path / "report.pdf")
    assert all(cell in text for row in rows for cell in row)
    assert "word1999." in text
    positions = []
    for page in PdfReader(tmp_path / "report.pdf").pages:
        page.extract_text(
            visitor_text=lambda fragment, matrix, *_: (
                fragment.strip() and positions.append(matrix[4:])
            )
        )
    assert all(30 < x < 565 and 20 < y < 820 for x, y in positions)


def test_browser_draws_every_figure_and_makes_no_request(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    report = build_full_report(make_project_with_run("cluster-label"))
    write_report_headless(report, tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE_PAGE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = [f"--{flag}" for flag in flags.split()] + [f"--user-data-dir={tmp_path / 'profile'}"]
    command = [browser, *options, (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=180).stdout
    page_state = json.loads(page[page.index("{") : page.rindex("}") + 1])
    assert page_state == {"drawn": [True] * len(report.figures), "requests": [], "overflow": False}


def test_pages_abridge_long_rules_and_the_workbook_keeps_them(tmp_path):
    project = make_project_with_run("ant-rules")
    run, values = project.runs[0], ", ".join(f"“shop{index}x”" for index in range(200))
    first_row = run.diagnostics.groups.rows[0]
    rows = tuple((number, f"If a is one of {values}.", *first_row[2:]) for number in range(100))
    diagnostics = replace(run.diagnostics, groups=replace(run.diagnostics.groups, rows=rows))
    report = build_report(project, [replace(run, diagnostics=diagnostics)])
    page_text = extract_report_text(report, tmp_path / "report.html")
    assert (page_text.count("shop0x"), page_text.count("shop199x")) == (30, 0)
    assert extract_report_text(report, tmp_path / "report.xlsx").count("shop199x") == 100


def test_long_narrow_table_is_folded():
    rows = tuple((f"n{index}", 0.5) for index in range(13))
    table = fold_table(ResultTable("", ("Name", "Fraction"), rows, (1,)))
    assert table.rows[0] == ("n0", 0.5, "n7", 0.5)
    assert table.rows[-1] == ("n6", 0.5, "", "")
    assert table.percent_columns == (1, 3)


def test_formatted_scores_are_detected_as_numeric():
    rows = (("1", "87.69 ± 8.15", "+5.57", "< 0.0001"), ("2", "91.20", None, "0.0300"))
    assert detect_numeric_columns(ResultTable("", tuple("abcd"), rows)) == [False, True, True, True]


def test_threshold_is_reported_without_rounding():
    project = make_project_with_run()
    report = build_report(project, [replace(project.runs[0], threshold=0.999)])
    assert " 99.9%" in repr(report.blocks)


def test_rendered_figure_has_no_frame_and_no_empty_path():
    layers = [Points([], [], "diamond", 9, "outlined"), Points([1], [1])]
    report = Report("", "", [FigureRow([Figure("", "", Axis(""), Axis(""), layers)])])
    (svg,) = render_figures(report)
    image = QImage(760, 330, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        QSvgRenderer(svg).render(painter)
    edge_pixels = [(x, 150) for x in range(700, 760)] + [(0, 0), (1, 1)]
    assert all(image.pixelColor(x, y).name() == "#ffffff" for x, y in edge_pixels)
    assert b'd="M0,0 Z' not in svg
    assert not re.search(rb'fill="none" stroke="none"[^>]*>\s*<path', svg)


def test_workbook_numbers_its_sheets_and_lists_their_full_titles(tmp_path):
    text = extract_report_text(build_full_report(make_project_with_run()), tmp_path / "report.xlsx")
    assert "4 Confusion matrix" in openpyxl.load_workbook(tmp_path / "report.xlsx").sheetnames
    assert (
        remove_whitespace("Table 4: Confusion matrix: real class (down) by answer (across)") in text
    )


@pytest.mark.parametrize("cell", ["ask Dr Okafor", "“Jo” Okafor or “Al” Okafor", "6” by Okafor"])
def test_a_notice_quotes_a_cell_only_if_rows_are_asked_for(tmp_path, cell):
    frame = make_tree_frame().astype({"height": object})
    frame.loc[5, "height"] = cell
    path = tmp_path / "woods.csv"
    footer = "\nNote: checked by Okafor\n"  # Without the prefix, it is read as a data row.
    path.write_text(frame.to_csv(index=False) + footer, "utf-8", newline="")
    project = open_file(path)
    project = project.with_run(run_labeller(project, make_estimator_config()))
    redacted_text, full_text = (
        get_data_section_text(build_full_report(project, with_rows=with_rows))
        for with_rows in (False, True)
    )
    assert project.table.row_count == len(frame)
    assert "Okafor" not in redacted_text
    assert "height" in redacted_text
    assert cell in full_text


def test_page_never_ends_with_table_header():
    rows = tuple((number, "body\n" * 3 + "body") for number in range(8))
    table = TableBlock(ResultTable("Rules", ("Number", "Header"), rows))
    for line_count in range(25, 55):
        report = Report("Title", "", [Paragraph("line\n" * line_count), table])
        for page in layout_pages(report, []):
            texts = set(list_page_texts(page))
            assert ("Header" in texts) == ("body" in texts)
