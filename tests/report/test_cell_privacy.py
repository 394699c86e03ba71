"""Where the words from cells can appear in a report, tested with marker words."""

import shutil
from dataclasses import replace
from functools import cache
from string import Formatter

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.notices import TEMPLATES
from ssdesk.data.text.known_models import ENGLISH_MODEL, MODEL_FILE_NAMES
from ssdesk.data.text.model_files import fetch_hub_files
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.label_rules import parse_rule
from ssdesk.project.project import ReportNotes
from ssdesk.project.training import run_labeller, run_selector, with_surrogate_rules
from ssdesk.report.blocks import TableBlock
from ssdesk.report.build import describe_text_model
from ssdesk.report.redaction import redact_study_warning
from tests.projects import make_estimator_config, make_project
from tests.report.test_reports import build_full_report, extract_report_text, remove_whitespace

pytestmark = pytest.mark.usefixtures("qapp")

MARKER = "zq"  # Every word in a cell starts and ends with it, and no English word contains it.
METHOD_SETTINGS = [
    *((method_id, ()) for method_id in (*LABELLERS, *SELECTORS)),
    ("ant-rules", (("model", "vote"),)),
]


def create_marked_frame(row_count=200):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    class_words = (["apple", "pear", "plum"], ["train", "tram", "taxi"])
    common_words = [first + second + "on" for first in "bdfgh" for second in "aeiou"]
    texts = [[*rng.choice(class_words[code], 2), *rng.choice(common_words, 4)] for code in y]
    frame = pd.DataFrame(
        {
            "memo": [" ".join(MARKER + word + MARKER for word in words) for words in texts],
            "office": np.where(y ^ (rng.random(row_count) < 0.2), "zqnorthzq", "zqsouthzq"),
            "amount": rng.normal(y, 2).round(2),
            "class": np.where(y, "travel", "food"),
        }
    )
    frame.loc[60:, "class"] = None
    return frame


@cache
def create_project_with_run(method_id, settings=()):
    project = replace(make_project(create_marked_frame()), text_model="none")
    create_run = run_labeller if method_id in LABELLERS else run_selector
    run = create_run(project, make_estimator_config(method_id, **dict(settings)))
    return project.with_run(with_surrogate_rules(project, run) if method_id == "auto" else run)


@pytest.mark.parametrize(("method_id", "settings"), METHOD_SETTINGS)
def test_only_rules_and_cluster_descriptions_quote_cells(method_id, settings):
    report = build_full_report(create_project_with_run(method_id, settings))
    quoting_blocks = [block for block in report.blocks if MARKER in repr(block)]
    assert all(isinstance(block, TableBlock) for block in quoting_blocks)
    quoting_columns = {
        name
        for block in quoting_blocks
        for name, *cells in zip(block.table.header, *block.table.rows, strict=True)
        if MARKER in repr(cells)
    }
    assert quoting_columns <= {"Rule", "What sets it apart"}
    assert bool(quoting_columns) == (method_id in LABELLERS)


@pytest.mark.parametrize(("method_id", "settings"), METHOD_SETTINGS)
def test_report_without_words_quotes_no_cell(method_id, settings):
    project = create_project_with_run(method_id, settings)
    report = build_full_report(replace(project, report=ReportNotes(includes_words=False)))
    assert MARKER not in repr(report)


@pytest.mark.parametrize("suffix", [".html", ".pdf", ".xlsx"])
@pytest.mark.parametrize("includes_words", [True, False])
def test_written_file_follows_word_setting(tmp_path, suffix, includes_words):
    project = create_project_with_run("ant-rules")
    project = replace(project, report=ReportNotes(includes_words=includes_words))
    text = extract_report_text(build_full_report(project), tmp_path / f"report{suffix}")
    if suffix == ".html":  # Any two letters occur in a base64 image.
        text = "".join(part.partition('"')[2] for part in text.split("base64,"))
    assert (MARKER in text) == includes_words
    assert remove_whitespace(describe_text_model(project.runs[0])) in text


@pytest.mark.parametrize("method_id", LABELLERS)
def test_summary_quotes_no_cell_whatever_the_settings(method_id):
    report = build_full_report(create_project_with_run(method_id), with_rows=True)
    assert report.summary
    assert MARKER not in repr(report.summary)


@pytest.mark.parametrize("is_rule_deleted", [False, True])
def test_user_rules_follow_word_setting(is_rule_deleted):
    project = replace(make_project(create_marked_frame()), text_model="none")
    project = project.with_rules([parse_rule("memo contains zqtaxizq => travel")])
    project = project.with_run(run_labeller(project, make_estimator_config()))
    project = project.with_rules([]) if is_rule_deleted else project
    assert "zqtaxizq" in repr(build_full_report(project))
    redacted = build_full_report(replace(project, report=ReportNotes(includes_words=False)))
    assert MARKER not in repr(redacted)


def test_colony_plots_its_terms_only_if_none_quotes_a_cell():
    frame = create_marked_frame()[["amount", "class"]]
    project = make_project(frame)
    numeric = project.with_run(run_labeller(project, make_estimator_config("ant-rules")))
    numeric_titles, text_titles = (
        {figure.title for figure, _ in build_full_report(each).figures}
        for each in (numeric, create_project_with_run("ant-rules"))
    )
    assert set() < text_titles < numeric_titles


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_redacted_notice_is_a_sentence_of_its_own(template):
    """It neither needs the cells, nor has placeholders for them."""
    text = template.redacted_text or template.text
    names = {name for _, name, _, _ in Formatter().parse(text)}
    assert names.isdisjoint(template.cell_parameters)
    assert "…" not in text


def test_report_names_local_model_without_its_path(tmp_path):
    directory = tmp_path / "zqhomezq" / "my-model"
    directory.mkdir(parents=True)
    for name in MODEL_FILE_NAMES:
        shutil.copy(fetch_hub_files(ENGLISH_MODEL.id, NULL_REPORTER).directory / name, directory)
    project = replace(make_project(create_marked_frame()), text_model=str(directory))
    text = repr(
        build_full_report(project.with_run(run_labeller(project, make_estimator_config("auto"))))
    )
    assert "my-model" in text
    assert MARKER not in text


def test_skipped_file_is_named_without_its_read_error():
    redacted = redact_study_warning("“a: b.csv” is left out: Line 3 holds “zqnotezq”.")
    assert "a: b.csv" in redacted
    assert MARKER not in redacted


def test_listed_rows_are_shortened():
    frame = create_marked_frame()
    frame.loc[0, "memo"] = "zqlongzq\n" * 100_000
    project = replace(make_project(frame), text_model="none")
    report = build_full_report(
        project.with_run(run_labeller(project, make_estimator_config())), with_rows=True
    )
    tables = [block.table for block in report.blocks if isinstance(block, TableBlock)]
    (cell,) = [
        row[4] for table in tables if "memo" in table.header for row in table.rows if row[0] == 1
    ]
    assert cell.startswith("zqlongzq zqlongzq")
    assert len(cell) < 250
