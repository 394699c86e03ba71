"""Headers of several rows, merged cells, and column names in another spelling."""

import io
import struct

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ssdesk.core.errors import UserError
from ssdesk.data.column_names import match_column_names
from ssdesk.data.edit import concatenate_tables, with_kinds
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from tests.data.helpers import (
    build_csv,
    build_xlsx,
    describe_columns,
    format_column,
    has_notice,
    parse_table,
)
from tests.data.workbook_builders import (
    build_ods,
    build_ods_row,
    build_xls,
    pack_number,
    pack_record,
)

ROWS = [
    [
        f"site {n % 3}",
        1.5 + n * 7 % 13,
        n * 5 % 11,
        40.25 + n * 3 % 7,
        n % 4,
        ["a", "", "b", ""][n % 4],
    ]
    for n in range(24)
]
QUARTER_NAMES = ["site", "Q1 - sales", "Q1 - cost", "Q2 - sales", "Q2 - cost", "label"]
NAMES = ["site", "Q1", "Q2", "Q3", "Q4", "label"]
QUESTIONS = ["site", "How far?", "How often?", "Your age", "How many?", "label"]
IMPORT_IDS = [f'{{"ImportId":"QID{n}"}}' for n in range(6)]
HEADERS = {
    "groups": (
        [["", "Q1", "", "Q2", "", ""], ["site", "sales", "cost", "sales", "cost", "label"]],
        QUARTER_NAMES,
    ),
    "merged names": (
        [["site", "Q1", "", "Q2", "", "label"], ["", "sales", "cost", "sales", "cost", ""]],
        QUARTER_NAMES,
    ),
    "repeated groups": (
        [["site", "Q1", "Q1", "Q2", "Q2", "label"], ["", "sales", "cost", "sales", "cost", ""]],
        QUARTER_NAMES,
    ),
    "title and years": (
        [
            ["Sales by site"],
            [],
            ["", "2025", "", "2026", "", ""],
            ["site", "sales", "cost", "sales", "cost", "verdict"],
        ],
        ["site", "2025 - sales", "2025 - cost", "2026 - sales", "2026 - cost", "verdict"],
    ),
    "unique names": (
        [["", "Petal", "", "Soil", "", ""], ["site", "length", "width", "pH", "depth", "label"]],
        ["site", "Petal - length", "Petal - width", "Soil - pH", "Soil - depth", "label"],
    ),
    "one group": (
        [["site", "Size", "", "", "", "label"], ["", "top", "left", "low", "right", ""]],
        ["site", "Size - top", "Size - left", "Size - low", "Size - right", "label"],
    ),
    "matrix question": (
        [
            ["Site", "Rate us", "", "", "Visits?", "Group"],
            ["", "Food", "Staff", "Other (please specify)", "Open-Ended Response", "Response"],
        ],
        [
            *("Site", "Rate us - Food", "Rate us - Staff", "Rate us - Other (please specify)"),
            *("Visits?", "Group"),
        ],
    ),
    "single answers": ([NAMES, ["Response"] * 6], NAMES),
    "questions": ([NAMES, QUESTIONS], NAMES),
    "questions and import ids": ([NAMES, QUESTIONS, IMPORT_IDS], NAMES),
    "names twice and import ids": ([NAMES, NAMES, IMPORT_IDS], NAMES),
    "metadata": ([["Account", "Current", "", "", "", ""], NAMES], NAMES),
    "title and date": ([["Sales report", "", "", "March 2026", "", ""], NAMES], NAMES),
    "title and author": ([["", "", "", "", "Printed by", "Ann"], NAMES], NAMES),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("case", HEADERS)
def test_header_rows_give_names_that_an_export_keeps(case, suffix, tmp_path):
    header_rows, expected_names = HEADERS[case]
    rows = [*header_rows, *ROWS]
    table = parse_table(build_csv(rows) if suffix == "csv" else build_xlsx(one=rows), f"t.{suffix}")
    assert list(table.columns_by_name) == expected_names
    assert (table.row_count, table.target.name) == (24, expected_names[-1])
    assert [column.kind for column in table.columns[1:5]] == ["number"] * 4
    assert format_column(with_kinds(table, {expected_names[4]: "category"}), expected_names[4]) == [
        str(row[4]) for row in ROWS
    ]
    write_table(table, tmp_path / f"out.{suffix}", added={"ssdesk_row": np.arange(24)})
    assert describe_columns(read_table(tmp_path / f"out.{suffix}"))[:6] == describe_columns(table)


def test_an_added_column_joins_no_group():
    (upper, lower), _ = HEADERS["matrix question"]
    rows = [[*upper, ""], [*lower, "ssdesk_label"], *([*row, "a"] for row in ROWS)]
    assert parse_table(build_csv(rows)).columns[-1].name == "ssdesk_label"


def test_an_explicit_header_row_gives_only_its_own_names():
    rows = [*HEADERS["unique names"][0], *ROWS]
    assert parse_table(build_csv(rows), header_row=2).columns[1].name == "length"


@pytest.mark.parametrize(
    "rows",
    [
        [["sent", "received", "label"], *[["Response", "Response", "a"], ["Ask", "Ask", ""]] * 5],
        [["Red", "Blue", "age"], *(["Red", "Blue" * (n % 2 == 0), 20 + n] for n in range(10))],
        [["first", "second", "n"], *([f"Is it {n}?", f"Was it {n}?", n % 3] for n in range(10))],
    ],
)
def test_answers_that_resemble_a_header_row_are_data(rows):
    assert parse_table(build_csv(rows), header_row=1).row_count == 10


HEADER_CELLS = st.sampled_from(["", "", "a", "b", "Response", "2025", "Why?", IMPORT_IDS[0], "kg"])


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.lists(HEADER_CELLS, min_size=1, max_size=6), min_size=1, max_size=3))
def test_no_header_takes_a_row_of_data(header_rows):
    table = parse_table(build_xlsx(one=[*header_rows, *ROWS]), "table.xlsx")
    assert format_column(table, table.columns[0].name)[-24:] == [row[0] for row in ROWS]


def build_merged_xlsx(rows, ranges):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for cell_range in ranges:
            sheet.merge_range(cell_range, "")
        for index, row in enumerate(rows):
            sheet.write_row(index, 1, row)
    return file.getvalue()


def test_a_merged_label_belongs_to_each_of_its_rows(tmp_path):
    labels = {0: "good", 5: "poor", 1500: "fair"}
    rows = [["size", "verdict"], *([n * 7 % 13 + 0.5, labels.get(n, "")] for n in range(1510))]
    table = parse_table(build_merged_xlsx(rows, ["C2:C4", "C7:C8", "C1502:C1505"]), "table.xlsx")
    expected = ["good"] * 3 + [""] * 2 + ["poor"] * 2 + [""] * 1493 + ["fair"] * 4 + [""] * 6
    assert format_column(table, "verdict") == expected
    write_table(table, tmp_path / "out.csv")
    assert format_column(read_table(tmp_path / "out.csv"), "verdict") == expected


def test_a_record_whose_cells_are_all_merged_is_one_row():
    rows = [
        ["size", "label"],
        *(row for n in range(6) for row in ([n * 5 % 7 + 0.5, "ab"[n % 2]], [])),
    ]
    ranges = [f"{column}{row}:{column}{row + 1}" for column in "BC" for row in range(2, 14, 2)]
    assert parse_table(build_merged_xlsx(rows, ranges), "table.xlsx").row_count == 6


def test_merged_cells_in_ods_and_xls():
    rows = [build_ods_row(row) for row in (["class", "size"], ["a", 1.5], ["", 7.5], ["b", 2.5])]
    rows[1] = rows[1].replace("table-cell ", 'table-cell table:number-rows-spanned="2" ', 1)
    data = build_ods(f'<table:table table:name="one">{"".join(rows)}</table:table>')
    assert format_column(parse_table(data, "table.ods"), "class") == ["a", "a", "b"]
    records = b"".join(pack_number(row, 0) for row in range(3)) + pack_number(0, 1)
    records += pack_record(0xE5, struct.pack("<5H", 1, 0, 1, 1, 1))
    table = parse_table(build_xls([records]), "table.xls", header_row=0)
    assert format_column(table, "Column 2") == ["1", "1", ""]


@pytest.mark.parametrize(
    "name", ["UNIT PRICE", "unit_price", "UnitPrice", "unit.price", "Unit-Price", "Unit\n Price"]
)
def test_names_match_but_for_case_and_separators(name):
    assert match_column_names([name, "other"], ["Unit Price", "other"]) == {name: "Unit Price"}


@pytest.mark.parametrize(
    ("names", "known_names", "expected"),
    [
        (["a", "A"], ["a"], {}),
        (["mw"], ["MW", "mW"], {}),
        (["MW", "mw"], ["MW", "mW"], {"mw": "mW"}),
        (["1.5", "-1"], ["15", "1"], {}),
    ],
)
def test_only_unambiguous_names_match(names, known_names, expected):
    assert match_column_names(names, known_names) == expected


def test_concatenation_matches_names_and_tolerates_absent_and_extra_columns(tmp_path):
    first = parse_table("order_id,Unit Price,class\nA1,1.5,a\nA2,2.5,b\nA3,7.5,\n", "may.csv")
    table = concatenate_tables(first, parse_table("note,UNIT_PRICE\nx,4.25\ny,9.5\n", "june.csv"))
    assert has_notice(table, "extra_columns", names=("note",))
    write_table(with_kinds(table, {"Unit Price": "category"}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[-3:] == ["A3,7.5,", ",4.25,", ",9.5,"]
    with pytest.raises(UserError, match="Unit Price"):
        concatenate_tables(first, parse_table("price,class\n4.25,a\n9.5,b\n"))
