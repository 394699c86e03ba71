"""Edge-case files, and public data sets in every format."""

import csv
from pathlib import Path

import pytest

from ssdesk.data.read import read_table
from tests.data.helpers import format_column, has_notice
from tests.shared_data import get_data_path

AWKWARD = Path(__file__).parent / "awkward"


def read_expectations(directory):
    with (directory / "expected.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.mark.parametrize("expected", read_expectations(AWKWARD), ids=lambda row: row["file"])
def test_awkward_file(expected):
    table = read_table(AWKWARD / expected["file"])
    numbers = [c.name for c in table.columns if c.kind == "number" and c.role == "feature"]
    assert table.row_count == int(expected["rows"])
    assert table.target.name == expected["label_column"]
    assert sum(label is not None for label in table.y) == int(expected["labelled_rows"])
    assert "|".join(table.target.levels) == expected["classes"]
    assert "|".join(numbers) == expected["numeric_columns"]


@pytest.mark.parametrize(
    ("file", "name", "levels"),
    [
        ("windows_1252.csv", "Région", ("Côte", "Nørre", "Süd")),
        ("na_and_none.csv", "market", ("EU", "NA", "SA")),
        ("long_ids.csv", "depot", ("0007", "0042", "0310")),
        ("repeated_headers.csv", "coat (2)", ("gloss", "matt")),
        ("repeated_headers.csv", "coat_2", ("oak", "pine")),
        ("repeated_headers.csv", "coat.1", ("thick", "thin")),
        ("quoted_values.arff", "owner", ("50% shared", "council", "tenant's")),
        ("keel_header.dat", "Slope", ("1", "2", "3")),
    ],
)
def test_awkward_category(file, name, levels):
    column = read_table(AWKWARD / file).get_column(name)
    assert (column.levels, column.role) == (levels, "feature")


@pytest.mark.parametrize(
    ("file", "name", "missing_count"),
    [
        ("na_and_none.csv", "market", 0),
        ("na_and_none.csv", "mass_kg", 3),
        ("error_cells.xlsx", "fat_share", 3),
        ("error_cells.xlsx", "total_g", 2),
        ("quoted_values.arff", "age", 2),
        ("keel_header.dat", "Depth", 3),
    ],
)
def test_awkward_missing_values(file, name, missing_count):
    assert read_table(AWKWARD / file).get_column(name).is_missing.sum() == missing_count


def test_awkward_details():
    moisture = read_table(AWKWARD / "decimal_comma.csv").get_column("moisture").values
    assert (moisture.min(), moisture.max()) == (0.126, 1.443)
    ids = read_table(AWKWARD / "long_ids.csv")
    assert ids.get_column("parcel_id").role == "id"
    assert len(set(format_column(ids, "parcel_id"))) == 48
    assert has_notice(
        read_table(AWKWARD / "mostly_zero.csv"), "constant_columns", names=("tax_rate",)
    )
    assert has_notice(read_table(AWKWARD / "repeated_headers.csv"), "repeated_names")
    assert read_table(AWKWARD / "windows_1252.csv").used.encoding == "cp1252"
    assert not read_table(AWKWARD / "close_values.csv").notices
    assert (
        read_table(AWKWARD / "na_and_none.csv", missing="NA").get_column("market").is_missing.sum()
        == 13
    )


def test_public_formats():
    directory = get_data_path("formats")
    for expected in read_expectations(directory):
        file, target = expected["file"], expected["label_column"] or None
        table = read_table(directory / file, sheet="chickwts" if "datasets.x" in file else None)
        missing_counts = {column.name: int(column.is_missing.sum()) for column in table.columns}
        if target and target.startswith("#"):
            target = f"Column {target[1:]}"
        assert (table.target and table.target.name) == target, file
        actual = (
            table.row_count,
            len(table.columns),
            missing_counts.pop(target, 0),
            sum(missing_counts.values()),
        )
        keys = ("rows", "columns", "unlabelled_rows", "missing_cells")
        assert actual == tuple(int(expected[key]) for key in keys), file


@pytest.mark.parametrize("file", ["glass.data", "breast-cancer-wisconsin.data"])
def test_unnamed_id_column_is_not_a_feature(file):
    table = read_table(get_data_path("formats", file))
    assert [column.role for column in table.columns] == ["id", *["feature"] * 9, "target"]


def test_every_column_of_the_papers_tables_is_used():
    for path in sorted(get_data_path("tables").glob("*.csv")):
        table = read_table(path)
        assert table.target.name == "class", path.name
        assert not table.target.is_missing.any(), path.name
        assert len(table.features) == len(table.columns) - 1, path.name
