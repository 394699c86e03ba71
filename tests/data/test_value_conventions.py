"""Notations of amounts, limits, durations and time zones, and markers of missing values."""

import datetime
import io
import math
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_kinds
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from tests.data.helpers import build_csv, format_column, has_notice, parse_column, parse_table

FAULTS_DIRECTORY = Path(__file__).parent / "faults"
READINGS = [f"{3 + index * 1.7:.1f}" for index in range(12)]


def read_values(cells, kind="number", name="x", **options):
    column = parse_column(cells, name, **options).get_column(name)
    assert (column.kind, column.role) == (kind, "feature")
    return [None if math.isnan(value) else value for value in column.values.astype(float)]


@pytest.mark.parametrize(
    ("debit", "credit"),
    [
        ("$(1,292.54)", "$20.40"),
        ("$ (1,292.54)", "$ 20.40"),
        (" $   (1,292.54)", " $     20.40 "),
        ("( $1,292.54 )", "$20.40"),
        ("(1,292.54) EUR", "20.40 EUR"),
        ("CHF (1'292.54)", "CHF 20.40"),
        ("- $1,292.54", "+ $20.40"),
        ("£ - 1,292.54", "£+20.40"),
        ("\u20131,292.54", "20.40"),
        ("- 1.292,54 €", "+ 20,40 €"),
        ("1,292.54 -", "20.40+"),
        ("1,292.54 Dr", "20.40 Cr"),
        ("1292.54DR", "20.40CR"),
        ("₹1,292.54 Dr.", "₹20.40 Cr."),
        ("1,292.54(Dr)", "20.40(Cr)"),
        ("-1,292.54 Dr", "20.40 Cr"),
        ("Dr 1,292.54", "Cr 20.40"),
        ("1,292.54 DB", "20.40 CR"),
        ("1,292.54 Dr", "20.40"),
        ("1.292,54 S", "20,40 H"),
        ("1,292.54 CR", "20.40"),
        ('="-1292.54"', '="20.40"'),
    ],
)
def test_signed_amounts(debit, credit):
    assert read_values([debit, credit, credit] * 3) == [-1292.54, 20.4, 20.4] * 3


def test_accounting_dash_is_zero():
    assert read_values([" $-   ", "$12.50", "$(3.10)"] * 2) == [0, 12.5, -3.1] * 2


@pytest.mark.parametrize("unit", ["dB", "S", "H"])
def test_units_are_not_debits(unit):
    assert read_values([f"45 {unit}", f"7.5 {unit}"] * 3) == [45, 7.5] * 3


def test_total_of_amounts_in_a_notation_is_skipped():
    amounts = [17.31, 250.99, 41.07, 8.66, 93.15]
    rows = [[f"shop {n}", f"$({amount})", "ab"[n % 2]] for n, amount in enumerate(amounts)]
    rows = [["payee", "amount", "class"], *rows, ["Total", "$(411.18)", ""]]
    assert parse_table(build_csv(rows)).row_count == 5


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("<0.5", 0.25), ("< 0.5", 0.25), ("≤2", 1), (">100", 100), (">= 90", 90), ("<LOD", 0)],
)
def test_censored_values_stay_numeric(cell, expected):
    cells = [cell] * 30 + READINGS
    assert read_values(cells) == [expected] * 30 + list(map(float, READINGS))
    assert has_notice(parse_column(cells), "censored_values", cell=cell, cell_count=30)


@pytest.mark.parametrize(
    "levels",
    [
        ("<30", ">30"),
        ("<30", "30-40", ">40"),
        ("<=50K", ">50K"),
        ("1:20", "1:160"),
        ("1", "2", ">2"),
        ("2D", "3D"),
    ],
)
def test_ranges_and_codes_are_categories(levels):
    assert parse_column(levels * 6).get_column("x").kind == "category"


def test_a_censored_marker_removes_only_its_own_cells():
    assert read_values(["<1", "0.5", *READINGS], missing=("<1",))[:2] == [None, 0.5]


@pytest.mark.parametrize("sentinel", ["-999", "-9999", "-999.0", "-999.25", "-99.9"])
def test_isolated_sentinel_is_missing_unless_it_is_kept(sentinel):
    cells = [sentinel, "-4.5", *READINGS, sentinel]
    assert read_values(cells)[:2] == [None, -4.5]
    assert read_values(cells, not_missing=(sentinel,))[0] == float(sentinel)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("x", ["-999", "-999", "-850"]), ("Amount", ["-999", "-999"]), ("x", ["999", "999"])],
)
def test_doubtful_sentinel_stays_with_a_notice(name, cells):
    assert read_values([*cells, *READINGS], name=name)[0] == float(cells[0])
    assert has_notice(parse_column([*cells, *READINGS], name), "possible_sentinel", marker=cells[0])


@pytest.mark.parametrize(
    "seconds_by_cell",
    [
        {"00:00:57": 57, "27:05:00": 97_500, "-0:01:30": -90},
        {"8:30": 30_600, "17:05": 61_500},
        {"08:30": 30_600, "17:05:30": 61_530},
        {"4:13": 253, "1:02:33": 3753},
        {"1:02.5": 62.5, "12:00,25": 720.25},
        {"9:05 AM": 32_700, "12:30:10 a.m.": 1810, "1pm": 46_800},
        {"1h 30m": 5400, "45m": 2700, "20s": 20, "1.5 hours": 5400, "2h05": 7500},
        {"2 days, 3:00:01": 183_601, "0 days 00:01:02": 62, "1.02:00:00": 93_600},
        {"PT1H30M": 5400, "P1DT2S": 86_402},
        {"3 weeks": 1_814_400, "1 day": 86_400, "2 months": 5_259_600, "1 yr 6 mos": 47_336_400},
        {"250 ms": 0.25, "3 s": 3},
    ],
)
def test_durations_are_seconds(seconds_by_cell):
    cells, expected = [*seconds_by_cell, "NA"] * 3, [*seconds_by_cell.values(), None] * 3
    assert read_values(cells) == expected
    assert read_values(cells, kinds={"x": "number"}) == expected


def test_durations_are_shown_as_durations():
    cells = ["3 weeks", "1 year", "14 months", "27:05:00", "-0:01:02.5", "0:00:00"] * 3
    column = parse_column(cells, "x").columns[0]
    assert list(map(column.format_cell, range(len(cells)))) == cells


def test_a_single_unit_keeps_its_numbers():
    assert read_values(["12 min", "7 min"] * 3) == [12, 7] * 3


@pytest.mark.parametrize("name", ["hours_over_day.xlsx", "subsecond_durations.xlsx"])
def test_workbook_durations_are_numeric_and_exported_unchanged(name, tmp_path):
    def read_durations(path):
        sheet = openpyxl.load_workbook(path).active
        formats = [cell.number_format for cell in sheet["B"][1:]]
        return formats, read_table(path).get_column("value").values.tolist()

    table = read_table(FAULTS_DIRECTORY / name)
    column = table.get_column("value")
    assert (column.kind, column.role, column.is_missing.any()) == ("number", "feature", False)
    assert column.values[2] == pytest.approx(97_508.571 if name.startswith("hours") else 60.1)
    write_table(table, tmp_path / "out.xlsx")
    write_table(table, tmp_path / "out.csv")
    assert read_durations(tmp_path / "out.xlsx") == read_durations(FAULTS_DIRECTORY / name)
    assert read_table(tmp_path / "out.csv").get_column("value").values == pytest.approx(
        column.values
    )


def test_a_placeholder_date_of_1900_is_no_duration():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["x", "class"])
    for index, year in enumerate([1900, 2025, 2026, 2024]):
        book.active.append([datetime.datetime(year, 1, 1, 8), "ab"[index % 2]])
    book.save(file)
    assert parse_table(file.getvalue(), "book.xlsx").get_column("x").kind == "date"


@pytest.mark.parametrize(
    "cell",
    [
        "2026/03/13 9:05:07 AM GMT+1",
        "2026/03/13 1:35:07 p.m. GMT+5:30",
        "2026-03-13 03:05:07 EST",
        "2026-03-13 01:05:07 (PDT)",
        "13.03.2026 09:05:07 MEZ",
        "2026-03-13 09:05:07 Europe/Berlin",
        "2026-03-13T09:05:07+01:00[Europe/Paris]",
        "2026-03-13 09:05:07 +0100 CET",
        "March 13, 2026 at 4:05:07 AM ET",
        "Fri Mar 13 2026 09:05:07 GMT+0100 (Central European Standard Time)",
        "Fri Mar 13 17:05:07 JST 2026",
        "Fri Mar 13 08:05:07 +0000 2026",
    ],
)
def test_zoned_times_become_utc(cell):
    assert format_column(parse_column([cell] * 4), "x") == ["2026-03-13 08:05:07"] * 4


def test_an_unknown_zone_is_not_guessed():
    assert parse_column(["2026-03-13 09:05 XYZ"] * 4).get_column("x").kind == "category"


@pytest.mark.parametrize("word", ["Pending", "TBD", "Ongoing", "ausstehend", "0000-00-00"])
def test_any_number_of_placeholders_among_dates_are_missing(word):
    table = parse_column([word] * 20 + [f"2026-03-{day}" for day in range(13, 19)])
    assert (table.get_column("x").kind, table.get_column("x").is_missing.sum()) == ("date", 20)
    assert has_notice(table, "invalid_dates", cell=word)


def test_placeholders_among_numbers_are_missing_but_a_scale_keeps_its_words():
    assert read_values(["Pending"] * 9 + READINGS)[8:10] == [None, 3]
    assert parse_column(["1", "2", "Not at all"] * 5).get_column("x").kind == "category"


@pytest.mark.parametrize(
    ("name", "kind", "has_hint"),
    [("Due", "date", False), ("x", "number", True), ("Balance", "number", False)],
)
def test_serial_dates_need_a_name(name, kind, has_hint):
    table = parse_column([46_094 + index * 7 % 11 for index in range(20)], name)
    assert table.get_column(name).kind == kind
    assert has_notice(table, "possible_serial_dates") == has_hint


def test_text_formulas_are_unquoted_and_exported_as_text(tmp_path):
    table = parse_table('="depot",class\n="007",a\n="012",b\n="",a\n="007",b\n')
    write_table(table, tmp_path / "out.csv")
    for each in (table, read_table(tmp_path / "out.csv")):
        assert format_column(each, "depot") == ["007", "012", "", "007"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_notations_are_exported_as_typed(suffix, tmp_path):
    rows = [["57.72 Dr", "<0.5", "0:57"], ["2.10 Cr", "4.55", "1:20"]] * 3
    table = parse_table(build_csv([["a", "b", "c"], *rows]))
    write_table(table, tmp_path / f"out.{suffix}")
    reopened = with_kinds(read_table(tmp_path / f"out.{suffix}"), dict.fromkeys("abc", "text"))
    assert list(map(list, zip(*(format_column(reopened, n) for n in "abc"), strict=True))) == rows


FRAGMENTS = [
    *"0159:.,-+()$€<>≤ '=\"hmsdTP\u2013\u0663\uff11\u0130\u017f",
    *["00", "59", "999", "-999", "1e9", "Dr", "CR", "LOD", " am", " days ", "USD ", "Pending"],
    *["2026-03-29 02:30", "9999-12-31 23:59", "Mar 13 ", " 2026", " EST", " ET", " GMT+", "1:02"],
    " Europe/Berlin",
]
CELLS = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(CELLS, min_size=1, max_size=4), st.sampled_from([None, "number", "date"]))
def test_any_cells_are_typed_or_refused(cells, kind):
    try:
        table = parse_column(cells * 3, header_row=1, kinds={"x": kind} if kind else {})
    except UserError:
        assert kind is not None or any('"' in cell for cell in cells)
    else:
        column = table.columns[0]
        assert column.kind != "number" or not np.isinf(column.values).any()
        assert len(table.notices) == len(table.notice_records)
