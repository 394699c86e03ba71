"""Exported cells display as they did in the source."""

import csv
import datetime
import io
import math
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from ssdesk.core.errors import UserError
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from ssdesk.data.writers.number_formats import convert_typed_numbers, pad_codes
from tests.data.helpers import parse_column, parse_table
from tests.data.workbook_builders import build_ods, build_ods_row

FAULTS = Path(__file__).parent / "faults"


def export_sheet(table, directory):
    write_table(table, directory / "out.xlsx")
    return openpyxl.load_workbook(directory / "out.xlsx").active


def export_records(table, directory):
    write_table(table, directory / "out.csv")
    return list(csv.reader((directory / "out.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("text", "value", "code"),
    [
        ("12", 12, "General"),
        ("-2.5", -2.5, "General"),
        ("3.10", 3.1, "0.00"),
        ("4.0", 4, "0.0"),
        (".5", 0.5, "#.0"),
        ("0.00000001", 1e-8, "0.00000000"),
        ("447946000000", 447946000000, "0"),
        ("1,234.50", 1234.5, "#,##0.00"),
        ("(2.50)", -2.5, "0.00;(0.00)"),
        ("7-", -7, "0;0-"),
        ("-0.0", 0, "0.0;-0.0;-0.0"),
        ("+0.25", 0.25, "+0.00;-0.00"),
        ("1.5e-05", 1.5e-5, "0.0e+00"),
        ("0.30000000000000004", 0.1 + 0.2, "General"),
    ],
)
def test_a_typed_number_gets_the_format_that_displays_it(text, value, code, tmp_path):
    cell = export_sheet(parse_column([text, *["1.5", "2.25"] * 10]), tmp_path)["A2"]
    assert (cell.value, cell.number_format) == (value, code)


@pytest.mark.parametrize(
    "text",
    [
        *("1E5", "12e+3", "1e+999", "+447946000000", "+44", "00503", "-007", "01.5", "12 kg"),
        *("1234567890123456", "-1234567890123456", "0.1234567890123456789", "nan", "inf"),
    ],
)
def test_text_that_no_format_displays_stays_text(text, tmp_path):
    table = parse_column([text, *["1.5", "2.25"] * 10], kinds={"x": "number"})
    assert export_sheet(table, tmp_path)["A2"].value == text


def test_the_parsed_value_decides_an_ambiguous_decimal_mark():
    converted = convert_typed_numbers(
        ["1,230"] * 3 + ["1.234,50"], np.array([1230, 1.23, *[math.nan] * 2])
    )
    assert converted == [(1230, "#,##0"), (1.23, "0.000"), "1,230", (1234.5, "#,##0.00")]


def test_versions_phone_numbers_and_part_numbers_stay_as_typed(tmp_path):
    records = list(csv.reader((FAULTS / "versions.csv").read_text().splitlines()))
    sheet = export_sheet(read_table(FAULTS / "versions.csv"), tmp_path)
    rows = [list(row) for row in sheet.values]
    assert [list(map(str, row[1:4])) for row in rows] == [record[1:4] for record in records]
    assert [row[0] for row in rows[1:]] == [float(record[0]) for record in records[1:]]


def test_the_text_limit_counts_utf16_code_units(tmp_path):
    text = "😀" * 16_383 + "x"
    assert export_sheet(parse_column([text, "y"]), tmp_path)["A2"].value == text
    with pytest.raises(UserError, match="A2 has 32,768"):
        export_sheet(parse_column([text + "x", "y"]), tmp_path)


def test_a_column_is_wide_enough_for_a_late_formatted_number(tmp_path):
    sheet = export_sheet(parse_column([1, 2] * 150 + ["123,456,789,012.50"]), tmp_path)
    assert sheet.column_dimensions["A"].width > len("123,456,789,012.50")


@pytest.mark.parametrize("name", ["workbook.xlsx", "hidden_cells.xls"])
def test_a_zero_padded_code_is_exported_as_displayed(name, tmp_path):
    table = read_table(FAULTS / name)
    codes = table.get_column("zip").values.tolist()
    cells = export_sheet(table, tmp_path)["A"][1:]
    assert [(cell.value, cell.number_format) for cell in cells] == [(c, "00000") for c in codes]
    records = export_records(table, tmp_path)[1:]
    assert [record[0] for record in records] == [f"{code:05.0f}" for code in codes]


def test_each_cell_keeps_its_own_format(tmp_path):
    date = datetime.datetime(2024, 2, 1)
    cells = [(0.125, "0.0%"), (3, "General"), (3.1, "0.00"), (date, "dd/mm/yyyy"), ("007", "@")]
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["x", "class"])
        for row, (value, code) in enumerate(cells, 3):
            sheet.write(row, 1, value, book.add_format({"num_format": code}))
            sheet.write(row, 2, "ab"[row % 2])
    exported = export_sheet(parse_table(file.getvalue(), header_row=3), tmp_path)["A"][1:]
    assert [(cell.value, cell.number_format) for cell in exported] == cells


def test_ods_data_styles_become_format_codes(tmp_path):
    number = '<number:number number:decimal-places="{}" number:min-integer-digits="{}"/>'
    styles = (
        f'<number:number-style style:name="N0">{number.format(0, 5)}</number:number-style>'
        f'<number:percentage-style style:name="N1">{number.format(1, 1)}'
        "<number:text>%</number:text></number:percentage-style>"
        f'<number:number-style style:name="P">{number.format(2, 1)}</number:number-style>'
        f'<number:number-style style:name="N2"><number:text>-</number:text>{number.format(2, 1)}'
        '<style:map style:condition="value()&gt;=0" style:apply-style-name="P"/>'
        "</number:number-style>"
    )
    columns = ""
    for index in range(3):
        styles += (
            f'<style:style style:name="c{index}" style:family="table-cell" '
            f'style:data-style-name="N{index}"/>'
        )
        columns += f'<table:table-column table:default-cell-style-name="c{index}"/>'
    rows = build_ods_row(["zip", "rate", "price"]) + build_ods_row([503, 0.125, 3.1]) * 3
    table = parse_table(
        build_ods(f'<table:table table:name="a">{columns}{rows}</table:table>', styles)
    )
    codes = [cell.number_format for cell in export_sheet(table, tmp_path)[2]]
    assert codes == ["00000", "0.0%", "0.00;-0.00"]
    assert export_records(table, tmp_path)[1] == ["00503", "0.125", "3.1"]


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("503", "00000", "00503"),
        ("1234567", "00000", "1234567"),
        ("12345678", r"000\-00\-0000", "012-34-5678"),
        ("42", '"SKU-"0000', "SKU-0042"),
        ("503", "[<=99999]00000;00000-0000", "00503"),
        ("5031234", "[<=99999]00000;00000-0000", "00503-1234"),
        ("5.5", "00000", "5.5"),
        ("5", "0.00", "5"),
        ("5", "00%", "5"),
        ("5000", "#,##0", "5000"),
        ("5", '0" kg"', "5"),
        ("5", 14, "5"),
    ],
)
def test_only_padding_formats_apply_to_csv(text, code, expected):
    assert pad_codes([text], [code]) == [expected]
