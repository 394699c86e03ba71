"""ARFF, KEEL and Orange files, whose headers declare types, roles and values."""

from pathlib import Path

import pytest

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.read import read_table
from ssdesk.data.readers.dispatch import open_source_cells
from tests.data.helpers import format_column, parse_table

FAULTS = Path(__file__).parent / "faults"


def get_roles(table):
    return [column.role for column in table.columns]


@pytest.mark.parametrize("name", ["keel_inputs.dat", "orange_flags_only.tab", "orange_weight.tab"])
def test_declared_roles(name):
    table = read_table(FAULTS / name)
    assert (get_roles(table), table.row_count) == (["feature", "ignored", "target"], 40)
    assert table.columns[0].name.endswith("x")


@pytest.mark.parametrize(
    ("declarations", "roles"),
    [
        ("@inputs x", ["feature", "ignored", "target"]),
        ("@inputs x, misspelt\n@outputs y", ["feature", "feature", "target"]),
    ],
)
def test_incomplete_keel_declarations(declarations, roles):
    attributes = "@attribute x real\n@attribute z real\n@attribute y {a,b}"
    text = f"@relation r\n{attributes}\n{declarations}\n@data\n1.5,7,a\n2,5,b\n"
    assert get_roles(parse_table(text)) == roles


@pytest.mark.parametrize(
    "name",
    [
        "orange_missing.tab",
        "comment_no_space.arff",
        "tabs_comment.arff",
        "weight_comment.arff",
        "tabs_with_comma.arff",
    ],
)
def test_markers_comments_and_weights_are_not_classes(name):
    table = read_table(FAULTS / name)
    assert (table.target.levels, table.row_count) == (("a", "b"), 40)


def test_header_below_a_title_is_not_a_row_of_orange_flags():
    table = parse_table("Parcels,\n,\nweight,class\n1.5,a\n2.5,b\n")
    assert list(table.columns_by_name) == ["weight", "class"]


def test_declared_classes_are_exact():
    assert read_table(FAULTS / "nominal_class_case.arff").target.levels == ("Aa", "NA", "aa", "bb")


@pytest.mark.parametrize(
    ("kind", "row", "expected"),
    [
        ("{a,b}", "50%,a", ["50%", "a"]),
        ("{a,b}", "'5 % off',a%it's, a note", ["5 % off", "a"]),
        ("{a,b}", "{0 x,1 b}%note", ["x", "b"]),
        ("{a,b}", "x\tb\t{0.5}", ["x", "b"]),
        ("{5%,9%}", "x,5% % note", ["x", "5%"]),
    ],
)
def test_percent_sign_in_an_arff_row(kind, row, expected):
    header = f"@relation r\n@attribute s {{x}}\n@attribute c {kind}\n@data\n"
    assert [column.format_cell(0) for column in parse_table(header + row).columns] == expected


@pytest.mark.parametrize("name", ["date_ddMMyyyy.arff", "date_yyyy_dd_MM.arff"])
def test_date_pattern_of_a_fault_file(name):
    assert format_column(read_table(FAULTS / name), "value")[0] == "2024-03-05"


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("yyddMM", "240503", "2024-03-05"),
        ("yyyy-dd-MM'T'HH:mm:ss.SSS", "2024-05-03T13:04:05.000", "2024-03-05 13:04:05"),
        ("EEE d MMMM yyyy h:mm a", "Tue 5 March 2024 1:04 PM", "2024-03-05 13:04:00"),
        ("yyyy-MM-dd'T'HH:mm:ssXXX", "2024-03-05T13:04:05+01:00", "2024-03-05 12:04:05"),
    ],
)
def test_date_pattern(pattern, cell, expected):
    text = f"@relation r\n@attribute d date \"{pattern}\" % note\n@data\n'{cell}'\n?\n"
    assert format_column(parse_table(text), "d") == [expected, ""]


ORANGE_NAMES, ORANGE_TYPES, ORANGE_FLAGS = (
    "x\ty\tkind",
    "continuous\tcontinuous\tdiscrete",
    "\tmeta\tclass",
)
ORANGE_ROWS = [f"{row % 5}.5\t{row % 7}\t{'ab'[row % 2]}" for row in range(20)]


@pytest.mark.parametrize("name", ["table.tab", "table.txt"])
@pytest.mark.parametrize(
    "metadata",
    [
        ["continous\tcontinuous\tdiscrete", ORANGE_FLAGS],
        ["Continuous\tContinuous\tDiscrete", ORANGE_FLAGS],
        [ORANGE_TYPES, "\tmeta\tclas"],
        [ORANGE_TYPES],
    ],
)
def test_damaged_orange_header_is_refused(name, metadata):
    text = "\n".join([ORANGE_NAMES, *metadata, *ORANGE_ROWS])
    with pytest.raises(UserError) as error:
        parse_table(text, name)
    assert error.value.read_option == "header_row"
    assert parse_table(text, name, header_row=1).row_count >= len(ORANGE_ROWS)


@pytest.mark.parametrize(
    "metadata", [["", ORANGE_TYPES, ORANGE_FLAGS], [ORANGE_TYPES, "  ", ORANGE_FLAGS]]
)
def test_empty_line_inside_an_orange_header(metadata):
    table = parse_table("\n".join([ORANGE_NAMES, *metadata, *ORANGE_ROWS]), "table.tab")
    assert (get_roles(table), table.row_count) == (["feature", "ignored", "target"], 20)
    cells = open_source_cells(table, table.sources[0], NULL_REPORTER)
    assert [each.role for each in cells.declarations.values()] == [None, "ignored", "target"]


@pytest.mark.parametrize("words", [("continuous", "discrete"), ("c", "d")])
def test_recurring_type_words_are_categories(words):
    rows = [f"{words[row % 2]}\t{words[row % 3 % 2]}\t{row % 4}" for row in range(20)]
    assert parse_table("\n".join(["first\tsecond\tclass", *rows]), "table.tab").row_count == 20
