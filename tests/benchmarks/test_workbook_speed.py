"""Workbook exports of 50,000 rows and 20 columns, against the usual Python libraries."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import PatternFill

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from ssdesk.data.workbook_export import WorkbookExport
from tests.benchmarks.harness import time_jobs
from tests.benchmarks.shapes import generate_frame

ROW_COUNT = 50_000


@pytest.fixture(params=[0, 6], ids=["numbers", "mixed"])
def frame(request):
    return generate_frame(ROW_COUNT, 19 - request.param, request.param)


@pytest.mark.parametrize("source_name", ["source.csv", "source.xlsx"])
def test_plain_export_against_pandas(frame, source_name, tmp_path):
    source_path = tmp_path / source_name
    write_source = frame.to_csv if source_path.suffix == ".csv" else frame.to_excel
    write_source(source_path, index=False)
    table = read_table(source_path)
    seconds = time_jobs(
        round_count=2,
        pandas=lambda: frame.to_excel(tmp_path / "theirs.xlsx", index=False, engine="xlsxwriter"),
        ours=lambda: write_table(table, tmp_path / "ours.xlsx"),
    )
    print(f"\nPlain xlsx export of {source_name}, in seconds: {seconds}")
    assert 4 * seconds["ours"] <= seconds["pandas"]


def test_copy_against_openpyxl(frame, tmp_path):
    frame.to_excel(source_path := tmp_path / "source.xlsx", index=False, engine="xlsxwriter")
    table, is_predicted = read_table(source_path), frame["label"].isna().to_numpy()
    labels = frame["label"].fillna("kind 0").array
    added = {
        "ssdesk_label": labels,
        "ssdesk_status": pd.Categorical.from_codes(is_predicted * 1, ["given", "predicted"]),
        "ssdesk_confidence": np.random.default_rng(0).random(ROW_COUNT).round(4),
    }

    def copy_with_openpyxl():
        book, tint = openpyxl.load_workbook(source_path), PatternFill("solid", "FFDEEBF8")
        sheet = book.active
        for column, (name, values) in enumerate([("label", labels), *added.items()], 20):
            for row, value in enumerate([name, *values.tolist()], 1):
                cell = sheet.cell(row, column, value)
                if column <= 21 and row > 1 and is_predicted[row - 2]:
                    cell.fill = tint
        book.save(tmp_path / "theirs.xlsx")

    def copy_with_ssdesk():
        filled = pd.Categorical.from_codes(np.where(is_predicted, 0, -1), labels.categories)
        WorkbookExport(table, "label", NULL_REPORTER).write_copy(
            tmp_path / "ours.xlsx", added, filled, is_predicted, is_predicted & False, NULL_REPORTER
        )

    seconds = time_jobs(round_count=1, openpyxl=copy_with_openpyxl, ours=copy_with_ssdesk)
    print(f"\nWorkbook copy, in seconds: {seconds}")
    assert 2 * seconds["ours"] <= seconds["openpyxl"]
