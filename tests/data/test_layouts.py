"""Header and non-data record detection: one table in many layouts."""

import datetime

import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.read import get_sheet_names, read_preview, read_source
from ssdesk.data.source import create_pasted_source
from ssdesk.data.table import ReadOptions, Source
from tests.data.helpers import (
    build_csv,
    build_xlsx,
    describe_columns,
    format_column,
    has_notice,
    parse_table,
)

HEADER = ["région", "price", "items", "grade"]
ROWS = [
    [["north", "süd ost", "west"][n % 3], 1000.25 + 7 * n, n % 5, ["", "good", "", "bad"][n % 4]]
    for n in range(24)
]
TABLE = [HEADER, *ROWS]
EXPECTED = describe_columns(parse_table(build_csv(TABLE)))
LAYOUTS = {
    "title": [["Sales report"], [], *TABLE],
    "title touching the header": [["Sales report", "", "", ""], *TABLE],
    "details": [["Exported:", "2024-01-05"], ["Rows:", 24], [], *TABLE],
    "comments": [["# made by a logger"], ["# version 2"], *TABLE],
    "group names": [["Where", "Values", "", ""], *TABLE],
    "units": [HEADER, ["", "EUR", "-", ""], *ROWS],
    "totals": [*TABLE, ["Total", 25938, 46, ""]],
    "notes": [*TABLE, [], ["Source: our own survey"], ["Printed", "today"]],
    "empty rows": [HEADER, [], *ROWS[:5], [""] * 4, [" "], *ROWS[5:], [""] * 4, [""] * 4],
    "empty columns": [["", *row[:2], "", *row[2:], ""] for row in TABLE],
    "final separator": [HEADER, *([*row, ""] for row in ROWS)],
    "short rows": [row if row[-1] else row[:-1] for row in TABLE],
    "header again": [HEADER, *ROWS[:9], HEADER, *ROWS[9:]],
    "spaces": [[f" {cell} " for cell in row] for row in TABLE],
    "fenced": [["```csv"], *TABLE, ["```"]],
}


def test_reference_table():
    assert [column[:3] for column in EXPECTED] == [
        ("région", "category", "feature"),
        ("price", "number", "feature"),
        ("items", "number", "feature"),
        ("grade", "category", "target"),
    ]
    assert EXPECTED[1][3][:2] == ["1000.25", "1007.25"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("separator", ",;\t|")
def test_layout_in_text(layout, separator):
    assert (
        describe_columns(parse_table(build_csv(LAYOUTS[layout], delimiter=separator))) == EXPECTED
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_in_a_workbook(layout):
    assert describe_columns(parse_table(build_xlsx(data=LAYOUTS[layout]))) == EXPECTED


@pytest.mark.parametrize("layout", ["title", "units", "totals", "notes"])
def test_skipped_records_are_reported(layout):
    assert any(
        each.code.startswith("skipped_")
        for each in parse_table(build_csv(LAYOUTS[layout])).notice_records
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends(encoding, newline):
    assert (
        describe_columns(parse_table(build_csv(TABLE, lineterminator=newline).encode(encoding)))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "text",
    [
        build_csv(TABLE, quoting=1),
        build_csv(TABLE, quoting=1).replace(",", ", "),
        "Sales, first quarter, all shops, draft, v2\n" + build_csv(TABLE),
        "sep=;\n" + build_csv(TABLE, delimiter=";"),
        build_csv(TABLE, delimiter=";").replace(".", ","),
        build_csv(TABLE, delimiter="\t").replace(".", ","),
        build_csv(TABLE, delimiter=" ", quoting=2).replace('" ', '"    '),
        build_csv(TABLE) + "\x1a",
        build_csv(TABLE) + "\0\0\0",
    ],
)
def test_dialects(text):
    assert describe_columns(parse_table(text)) == EXPECTED


@pytest.mark.parametrize("word", ["tab", "TAB", "\\t", "\t"])
def test_a_separator_by_name(word):
    assert parse_table(build_csv(TABLE, delimiter="\t"), separator=word).used.separator == "\t"


def test_pasted_cells():
    assert (
        describe_columns(read_source(create_pasted_source(build_csv(TABLE, delimiter="\t"))))
        == EXPECTED
    )


def test_aligned_columns_without_a_header():
    table = parse_table(
        "".join(f"{n * 1.5:8.2f}{n % 7:5d}\t{'ab'[n % 2]}\n" for n in range(20)).expandtabs()
    )
    assert (table.row_count, table.used.header_row, table.target.name) == (
        20,
        0,
        "Column 3",
    )


def test_categories_without_a_header():
    rows = [["xy"[n % 2], "pqr"[n % 3], "abcde"[n % 5]] for n in range(30)]
    assert parse_table(build_csv(rows)).row_count == 30
    assert parse_table(build_csv([["a", "b", "kind"], *rows])).row_count == 30


@pytest.mark.parametrize(
    "names",
    [["2019", "2020", "2021"], ["0", "1", "2"], ["10", "5", "1"], ["400.5", "401.0", "401.5"]],
)
def test_numbers_as_names(names):
    last = "class" if names[0] == "10" else "shade"
    rows = [[n * 7 % 11 + 0.5, n * 3 % 5, n * 5 % 13, "ab"[n % 2]] for n in range(20)]
    assert list(parse_table(build_csv([[*names, last], *rows])).columns_by_name) == [*names, last]


def test_row_names_without_a_header_cell():
    table = parse_table(
        build_csv([HEADER, *([n, *row] for n, row in enumerate(ROWS, 1))], quoting=2)
    )
    assert describe_columns(table)[1:] == EXPECTED
    assert table.columns[0].role == "id"


@pytest.mark.parametrize(
    "last",
    [
        ["north", "", "", ""],
        ["east", "", "", ""],
        ["far north east", "", "", ""],
        ["", "<0.1", "", ""],
        ["east", "n.v.", 3, ""],
        ["", "", "", "ok"],
    ],
)
def test_last_row_with_missing_values_is_data(last):
    assert parse_table(build_csv([*TABLE, last])).row_count == 25


@pytest.mark.parametrize("name", ["Subtotal", "Total North", "North total", "Zwischensumme"])
@pytest.mark.parametrize("keys", [["north", "west"] * 4, range(1, 9), ["2024-01-05"] * 8])
@pytest.mark.parametrize("serialize", [build_csv, lambda rows: build_xlsx(data=rows)])
def test_subtotals_are_skipped_and_reported(name, keys, serialize):
    rows = [[key, 10.5 + n, "ab"[n % 2]] for n, key in enumerate(keys)]
    table = parse_table(
        serialize([["key", "price", "class"], *[*rows, [name, 112, ""]] * 2, *rows])
    )
    assert table.row_count == 24
    assert has_notice(table, "skipped_totals", row_count=2, row_numbers=(10, 19))


def test_totals_above_their_groups_are_reported():
    rows = [["Total A", 3, ""], ["x", 1, "a"], ["y", 2, "b"], ["Total B", 9, ""], ["x", 4, "a"]]
    assert has_notice(
        parse_table(build_csv([["key", "n", "class"], *rows, ["y", 5, "b"]])),
        "skipped_totals",
        row_numbers=(2, 5),
    )


def test_a_row_that_is_only_called_total_is_data():
    table = parse_table(build_csv([HEADER, *ROWS[:9], ["Total Recall", 1003.5, 2, ""], *ROWS[9:]]))
    assert (table.row_count, has_notice(table, "skipped_totals")) == (25, False)


def test_first_row_of_censored_values_is_data():
    assert parse_table(build_csv([HEADER, ["", "<0.1", "<5", ""], *ROWS])).row_count == 25


@pytest.mark.parametrize("labelled_count", [3, 20])
def test_unlabelled_sentences_are_not_notes(labelled_count):
    rows = [[f"This is review number {n}", "ab"[n % 2] * (n < labelled_count)] for n in range(30)]
    rows[-2][0] = "Verdict: the longest review that anyone here has written so far"
    assert parse_table(build_csv([["review", "label"], *rows])).row_count == 30


def test_quoted_line_breaks_and_escapes():
    assert format_column(parse_table('a,b\n"one\ntwo",x\n"say ""hi""",y\n'), "a") == [
        "one\ntwo",
        'say "hi"',
    ]
    assert format_column(parse_table('a,b\n"say \\"hi\\", ok",x\n"p, q",y\n'), "a") == [
        'say "hi", ok',
        "p, q",
    ]
    assert format_column(parse_table('a,b\n5" nail,x\nC:\\new,y\n'), "a") == ['5" nail', "C:\\new"]


def test_read_options_override_detection():
    data = "Skip me\nимя:x\nДж:1.500\nЯд:-999\n".encode("cp1251")
    options = {"encoding": "cp1251", "separator": ":", "decimal": ",", "header_row": 2}
    table = parse_table(data, target="имя", missing=("-999",), **options)
    assert (format_column(table, "имя"), format_column(table, "x")) == (["Дж", "Яд"], ["1500", ""])
    preview = read_preview(table.source, table.options)
    assert (preview.table.header, preview.table.rows[0]) == (("имя", "x"), ("Дж", "1500"))
    assert preview.table.rows[1] == ("Яд", "")
    assert preview.used == table.used
    assert parse_table(build_csv(TABLE), header_row=0).row_count == 25


def test_sheets_are_listed_and_selectable():
    dated = [["day", "done"], [datetime.date(2024, 2, 1), True], [datetime.date(2024, 3, 1), False]]
    source = Source("book.xlsx", build_xlsx(cover=[["Read me"], ["first"]], data=TABLE, more=dated))
    assert get_sheet_names(source) == ("cover", "data", "more")
    assert describe_columns(read_source(source)) == EXPECTED
    more = read_source(source, ReadOptions(sheet="more"))
    assert (format_column(more, "day")[0], format_column(more, "done")) == (
        "2024-02-01",
        ["TRUE", "FALSE"],
    )
    assert describe_columns(read_source(source)) == EXPECTED
    with pytest.raises(UserError, match="“cover”"):
        read_source(source, ReadOptions(sheet="other"))


def test_column_of_numeric_and_text_cells():
    table = parse_table(
        build_xlsx(data=[["x", "class"], [1.234, "a"], ["2,5", "b"], ["1.000,5", "a"]])
    )
    assert format_column(table, "x") == ["1.234", "2.5", "1000.5"]


def test_arff_rows_in_every_form():
    table = parse_table(
        "@relation r\n@attribute 'a b' real\n@attribute d date 'dd/MM/yyyy'\n@attribute c {u,v}\n"
        "@data\n1,01/02/2024,v,{0.5}\n% note\n{0 2,1 '03/02/2024'}\n3\t?\tv\n4, ?, u % why\n"
    )
    assert [column[3] for column in describe_columns(table)] == [
        ["1", "2", "3", "4"],
        ["2024-02-01", "2024-02-03", "", ""],
        ["v", "u", "v", "u"],
    ]
