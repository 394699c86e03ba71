"""The first page: its totals agree with the export, and it fits one page in every state."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from ssdesk.project.export import export_labels
from ssdesk.project.label_rules import parse_rule
from ssdesk.project.labels import Annotation
from ssdesk.project.project import ReportNotes
from ssdesk.project.review import create_labeller
from ssdesk.project.totals import compute_totals
from ssdesk.project.training import run_labeller
from ssdesk.report.build import build_report
from ssdesk.report.layout import BODY_WIDTH
from ssdesk.report.pagination import FillItem
from ssdesk.report.pdf import layout_pages
from ssdesk.report.writing import write_report_headless
from tests.projects import make_estimator_config, make_project
from tests.report.test_reports import extract_report_text

pytestmark = pytest.mark.usefixtures("qapp")

ROW_COUNT = 500
Y_TRUE = np.random.default_rng(0).choice(["food", "travel"], ROW_COUNT)
# Each state of a project, and what is known of its labels' errors.
STATES = {
    "estimated": "estimated",
    "few labels": "unknown",
    "rule": "estimated",
    "corrected": "stale",
    "verified": "verified",
    "complete": "complete",
}


def create_frame(label_count=60):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "size": rng.normal(2.5 * (Y_TRUE == "food")).round(2),
            "cost": rng.lognormal(3, 1, ROW_COUNT).round(2),
            "class": Y_TRUE,
        }
    )
    frame.loc[label_count:, "class"] = None
    frame.loc[100, "cost"] = None
    return frame


def add_run(project):
    run = run_labeller(project, make_estimator_config())
    return project.with_run(replace(run, amount_column="cost"))


def add_labels(project, row_indices, names, origin="queue"):
    pairs = zip(row_indices, names, strict=True)
    return project.with_annotations(Annotation(int(row), str(name), origin) for row, name in pairs)


@cache
def create_project(state="estimated"):
    if state == "corrected":
        project = add_labels(create_project(), range(200, 240), ["gifts"] * 40, "correction")
        return project.with_added_rules([parse_rule("cost > 100 => rent")])
    if state == "verified":
        project = create_project().with_target_accuracy(0.85)
        labeller = create_labeller(project)
        while len(rows := labeller.query_rows(40)):
            labeller.add_labels(rows, Y_TRUE[rows])
            project = add_labels(project, rows, Y_TRUE[rows])
        return replace(project, labelling_state=labeller.state)
    project = make_project(create_frame({"few labels": 6, "complete": ROW_COUNT}.get(state, 60)))
    if state == "rule":
        project = project.with_added_rules([parse_rule("cost > 100 => travel")])
    return add_run(project)


def build_summary_report(project):
    return build_report(project, project.runs, with_details=False)


def find_block(report, kind):
    return next(block for block in report.summary if block.kind == kind)


def assert_fits_one_page(report):
    (page,) = layout_pages(report, [])
    assert page[0].scale > 0.75
    fills = [item.rect for strip in page for item in strip.items if isinstance(item, FillItem)]
    assert all(rect.left() >= 0 and rect.right() <= BODY_WIDTH + 0.01 for rect in fills)


@pytest.mark.parametrize("state", STATES)
def test_totals_equal_those_of_the_export(state, tmp_path):
    project = create_project(state)
    export_labels(project, project.runs[0], tmp_path / "out.csv")
    exported = pd.read_csv(tmp_path / "out.csv").groupby("ssdesk_label")["cost"]
    chart = find_block(build_summary_report(project), "chart")
    for table, column, expected in zip(
        chart.tables, chart.columns, (exported.size(), exported.sum()), strict=True
    ):
        assert {row[0]: row[1] for row in table.rows} == pytest.approx(expected.to_dict())
        texts = {name: cell.text for name, cell in zip(chart.row_names, column, strict=True)}
        assert all(texts[name] == f"{value:,.0f}" for name, value in expected.items())
        assert column[-1].text == f"{expected.sum():,.0f}"


@pytest.mark.parametrize(("state", "basis"), STATES.items())
def test_only_a_measured_accuracy_gives_intervals_and_a_figure(state, basis):
    project = create_project(state)
    report, is_measured = build_summary_report(project), basis in ("estimated", "verified")
    assert compute_totals(project, project.runs[0]).basis == basis
    assert (find_block(report, "chart").columns[1][0].interval is not None) == is_measured
    assert find_block(report, "key-figures").figures[1].value.endswith("%") == is_measured
    assert sum(
        each.fraction for each in find_block(report, "stacked-bar").segments
    ) == pytest.approx(1)
    assert 1 <= len(report.summary[-1].items) <= 3
    assert_fits_one_page(report)


def test_verified_intervals_hold_the_truth_whatever_the_run_predicts():
    project = create_project("verified")
    run = project.runs[0]
    predictions = replace(run.predictions, y_pred=np.zeros_like(run.predictions.y_pred))
    totals = compute_totals(project, replace(run, predictions=predictions))
    for measure, amounts in zip(totals.measures, (np.ones(ROW_COUNT), totals.amounts), strict=True):
        true_totals = [amounts[name == Y_TRUE].sum() for name in totals.classes]
        _, low, high = measure.corrected
        assert ((low <= true_totals) & (true_totals <= high)).all()
        assert (high - low < 0.3 * amounts.sum()).all()


def test_summary_is_of_the_first_listed_run():
    project = create_project()
    other = replace(project.runs[0], number=2, amount_column=None)
    for runs in ([project.runs[0], other], [other, project.runs[0]]):
        chart = find_block(build_report(project, runs, with_details=False), "chart")
        assert ("cost" in chart.titles) == (runs[0] is not other)


@pytest.mark.parametrize("scale", [1e-6, -1, 1e7, 1e30, 0])
def test_500_classes_and_long_texts_fit_one_page(scale):
    frame = create_frame(ROW_COUNT).assign(cost=lambda frame: frame["cost"] * scale)
    frame["class"] = [f"{index} {'Wide name ' * 20}" for index in range(ROW_COUNT)]
    run = create_project().runs[0]
    project = make_project(frame.drop(columns="class"), "W" * 200 + ".csv")
    project = add_labels(project, range(ROW_COUNT), frame["class"])
    project = replace(project, report=ReportNotes("Title " * 500, "Notes\n" * 5_000))
    run = replace(run, target=None, warnings=("Warning " * 200,) * 9)
    report = build_summary_report(project.with_run(run))
    chart = find_block(report, "chart")
    assert len(chart.row_names) == 11
    assert sum(int(cell.text) for cell in chart.columns[0][:-1]) == ROW_COUNT
    assert all(len(cell.text) < 14 for cell in chart.columns[-1])
    assert_fits_one_page(report)


def test_long_notes_and_warnings_leave_the_summary_on_the_first_page():
    project = replace(create_project(), report=ReportNotes("Title " * 500, "Notes " * 900 + "End."))
    run = replace(project.runs[0], warnings=("Warning " * 200,) * 9)
    assert_fits_one_page(build_report(project, [run], with_details=False))
    assert "End." in repr(build_report(project, [run]).blocks)


@pytest.mark.parametrize("suffix", [".html", ".pdf", ".xlsx"])
def test_summary_is_exported_alone(suffix, tmp_path):
    project = create_project()
    report = build_summary_report(project)
    text = extract_report_text(report, tmp_path / f"summary{suffix}")
    assert all(name in text for name in ("food", "travel", "cost"))
    assert project.table.source.checksum not in text


def test_details_start_on_the_second_page(tmp_path):
    project = create_project()
    write_report_headless(build_summary_report(project), tmp_path / "summary.pdf")
    write_report_headless(build_report(project, project.runs), tmp_path / "full.pdf")
    (alone,) = PdfReader(tmp_path / "summary.pdf").pages
    first = PdfReader(tmp_path / "full.pdf").pages[0]
    assert alone.extract_text().split()[:-1] == first.extract_text().split()[:-1]


def test_amounts_in_a_column_have_equal_decimals():
    project = create_project()
    table = compute_totals(project, project.runs[0]).build_tables()[1]
    decimals = [len(table.format_cell(0, column).partition(".")[2]) for column in range(1, 5)]
    assert decimals == [2, 0, 0, 0]
