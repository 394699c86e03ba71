"""Type inference: the formats of numbers and dates, missing values, and requested kinds."""

import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_kinds
from tests.data.helpers import format_column, has_notice, parse_column, parse_table


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "0.25"],
        ["1,234.50", "(2)", ".25"],
        ["1.234,5", "2-", "0,25"],
        ["1\u00a0234,5", "−2", "0,25"],
        ["1'234.5", "-2.0", "2.5e-1"],
        ["$1,234.50", "-$2.00", "$0.25"],
        ["1.234,50 €", "-2,00 €", "0,25 €"],
        ["1234.5%", "-2 %", "+0.25%"],
        ["1234.5 kg", "-2kg", "0.25"],
        ["\uff11234.5", " -2 ", "0.25"],
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_number_formats_are_parsed(cells, separator):
    table = parse_column(cells, separator=separator)
    assert table.get_column("x").values.tolist() == [1234.5, -2, 0.25]
    assert not table.notices


@pytest.mark.parametrize(
    ("cell", "separator", "value"),
    [("1,234", ",", 1234), ("1,234", ";", 1.234), ("1.234", ";", 1.234), ("1,234", "\t", 1234)],
)
def test_an_ambiguous_mark_gets_a_notice(cell, separator, value):
    table = parse_column([cell, "7", "12"], separator=separator)
    assert table.get_column("x").values[0] == value
    assert [notice.code for notice in table.notice_records] == [
        "assumed_decimal_mark" if value < 1000 else "assumed_thousands_mark"
    ]


def test_another_column_determines_the_decimal_mark():
    table = parse_table("a;b;class\n1.234;0,5;x\n2.000;1,5;y\n")
    assert (format_column(table, "a"), table.notices) == (["1234", "2000"], ())


@pytest.mark.parametrize(
    "marker", ["", "?", "NA", "n/a", "NaN", "null", "None", "-", "#DIV/0!", "-inf"]
)
def test_markers_among_numbers_are_missing(marker):
    assert format_column(parse_column(["1.5", marker, "2"]), "x") == ["1.5", "", "2"]


def test_one_large_number_does_not_imply_codes():
    assert parse_column([3, 1, 4, 1, 5, 10**17]).get_column("x").kind == "number"


def test_parse_failure_is_missing_with_a_notice():
    table = parse_column([*range(20), "about 5"])
    assert table.get_column("x").kind == "number"
    assert has_notice(table, "invalid_numbers", cell="about 5", row_number=21)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "042", "310"],
        ["730000000000000001.0", "730000000000000003.0"],
        ["1", "2", "3", "more"],
        ["5 kg", "300 g", "2 kg"],
        ["1-105", "1-106", "2-105"],
        ["10-14", "15-19", "0-4"],
        ["1.2.3", "1.2.4", "2.0.1"],
        ["1st", "2nd", "3rd"],
        ["True", "False"],
    ],
)
def test_codes_and_ranges_are_categories(cells):
    table = parse_column(cells * 4)
    assert (table.get_column("x").kind, format_column(table, "x")) == ("category", cells * 4)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-12-25"],
        ["2024/02/01", "2024/12/25"],
        ["01/02/2024", "25/12/2024"],
        ["2/1/24", "12/25/24"],
        ["01.02.2024", "25.12.2024"],
        ["1 Feb 2024", "25-Dec-24"],
        ["February 1, 2024", "Wed, 25 Dec 2024"],
        ["1. Februar 2024", "25 déc. 2024"],
        ["2024-02-01T00:00:00Z", "2024-12-25 05:30:00.000+05:30"],
        ["2/1/2024 12:00 AM", "12/25/2024 0:00"],
        ["45323", "45651"],
    ],
)
def test_date_formats_are_parsed(cells):
    table = parse_column([*cells, "n/a"], name="due date")
    assert format_column(table, "due date") == ["2024-02-01", "2024-12-25", ""]
    assert table.get_column("due date").role == "feature"


def test_an_ambiguous_date_gets_a_notice():
    table = parse_column(["01/02/2024", "03/04/2024"])
    assert format_column(table, "x")[0] == "2024-02-01"
    assert has_notice(table, "assumed_date_order", cell="01/02/2024", order="day")


@pytest.mark.parametrize("variant", ["North Sea", "north\u00a0sea", "north sea.", "\uff4eorth sea"])
def test_rare_variant_is_merged_with_a_notice(variant):
    table = parse_column(["north sea", "alps"] * 5 + [variant])
    assert table.get_column("x").levels == ("alps", "north sea")
    assert has_notice(table, "merged_spellings", variants=(variant,))


def test_marker_of_numeric_columns_applies_to_categories():
    rows = "".join(f"{index},red,EU,a\n" for index in range(9))
    table = parse_table(f"x,colour,market,class\n{rows}NA,NA,NA,b\n")
    assert [format_column(table, name)[-1] for name in ("x", "colour", "market")] == ["", "", "NA"]


@pytest.mark.parametrize("kind", ["number", "category", "date", "text"])
def test_an_empty_column_takes_any_kind(kind):
    column = parse_column(["", ""], kinds={"x": kind}).get_column("x")
    assert (column.kind, column.is_missing.tolist()) == (kind, [True, True])


def test_requested_kind_overrides_inference():
    assert format_column(parse_column(["1.50", "2"], kinds={"x": "category"}), "x") == ["1.50", "2"]
    assert format_column(parse_column(["007", "12"], kinds={"x": "number"}), "x") == ["7", "12"]
    assert format_column(
        parse_column(["20240201"], kinds={"x": "date", "absent": "text"}), "x"
    ) == ["2024-02-01"]


def test_changing_a_kind_reads_the_column_again():
    table = with_kinds(parse_column(["1.50", "2"]), {"x": "category"})
    assert (table.get_column("x").levels, table.options.kinds) == (("1.50", "2"), {"x": "category"})
    assert with_kinds(table, {"x": "number"}).get_column("x").values.tolist() == [1.5, 2]
    assert with_kinds(table, {"x": "text"}).get_column("x").role == "feature"


@pytest.mark.parametrize("kind", ["number", "date"])
def test_unparsable_kind_error_names_the_cell(kind):
    with pytest.raises(UserError, match=rf"“x”.*{kind}.* 2 .*“red”"):
        with_kinds(parse_column(["", "red", "blue"]), {"x": kind})


@pytest.mark.parametrize(("order", "date"), [("day", "2024-02-01"), ("month", "2024-01-02")])
def test_the_order_of_dates_can_be_chosen(order, date):
    table = parse_column(["01/02/2024", "03/04/2024"], date_order=order)
    assert (format_column(table, "x")[0], table.used.date_order) == (date, order)
    assert not has_notice(table, "assumed_date_order")


@pytest.mark.parametrize("kinds", [{}, {"created": "date"}])
def test_serial_dates_keep_their_time(kinds):
    table = parse_column(["45323.5", "45324.0625", "45325"], "created", kinds=kinds)
    assert format_column(table, "created") == [
        "2024-02-01 12:00:00",
        "2024-02-02 01:30:00",
        "2024-02-03",
    ]
