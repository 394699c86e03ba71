import datetime
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.edit import with_roles
from ssdesk.data.export import write_table
from ssdesk.data.formula_escaping import escape_formula, unescape_formula
from ssdesk.data.read import read_table
from ssdesk.data.table import ReadOptions
from ssdesk.data.type_inference.conventions import NEGATIVE_SENTINELS
from ssdesk.data.writers.delimited import format_clipboard_text
from ssdesk.data.writers.result_tables import write_result_tables
from tests.data.helpers import (
    build_csv,
    build_xlsx,
    describe_columns,
    format_column,
    parse_column,
    parse_table,
)

AWKWARD = Path(__file__).parent / "awkward"


def build_label_columns(names, statuses):
    return {
        "ssdesk_label": pd.Categorical(names),
        "ssdesk_status": pd.Categorical(statuses),
        "ssdesk_confidence": np.where(np.array(statuses) == "predicted", 0.75, np.nan),
    }


def read_sheet_values(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.iter_rows(values_only=True)]


@pytest.mark.parametrize("path", sorted(AWKWARD.glob("*.csv")), ids=lambda path: path.name)
def test_csv_export_is_byte_identical(path, tmp_path):
    write_table(read_table(path), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == path.read_bytes().replace(b"=1+1", b"'=1+1")


@pytest.mark.parametrize("path", sorted(AWKWARD.glob("*_*")), ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
def test_every_export_round_trips(path, name, tmp_path):
    table = read_table(path)
    statuses = np.where(table.target.is_missing, "predicted", "given")
    labels = [label or table.target.levels[0] for label in table.y]
    write_table(table, tmp_path / name, added=build_label_columns(labels, statuses))
    reopened = read_table(tmp_path / name)
    assert reopened.target.name == table.target.name
    assert [(c[0], *c[2:]) for c in describe_columns(reopened)[:-3]] == [
        (c[0], *c[2:]) for c in describe_columns(table)
    ]
    assert [column.role for column in reopened.columns[-3:]] == ["ignored"] * 3


def test_added_columns_follow_the_dialect(tmp_path):
    table = parse_table("x;größe\r\n1,5;a\r\n2,5;\r\n".encode("cp1252"))
    write_table(
        table, tmp_path / "out.csv", added={"n": np.array([1, 2]), "p": np.array([np.nan, 0.5])}
    )
    expected = "x;größe;n;p\r\n1,5;a;1;\r\n2,5;;2;0,5\r\n"
    assert (tmp_path / "out.csv").read_bytes() == expected.encode("cp1252")
    write_table(table, tmp_path / "out.csv", added={"new": pd.Categorical(["猫", "a;b"])})
    expected = 'x;größe;new\r\n1,5;a;猫\r\n2,5;;"a;b"\r\n'
    assert (tmp_path / "out.csv").read_bytes() == expected.encode("utf-8-sig")


def test_export_uses_the_resolved_read_options(tmp_path):
    path = tmp_path / "old.csv"
    path.write_bytes("a|b,c,d\n1|Ã©,x,u\n2|e,y,v\n3|f,z,w\n".encode("cp1252"))
    assert read_table(path).used.separator == ","
    table = read_table(path, separator="|", encoding="cp1252").with_first_source(
        options=ReadOptions()
    )
    write_table(table, tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[:2] == [("a", "b,c,d"), (1, "Ã©,x,u")]


def test_selected_rows_and_columns(tmp_path):
    table = parse_table("Title\n\na,b,class\n1.0,x,u\n,,\n2.0,y,v\n3.0,z,u\n")
    bins = {"b": pd.Categorical(["low", "mid", "high"])}
    write_table(
        table,
        tmp_path / "out.csv",
        selected_columns=["b", "a"],
        row_indices=[2, 0, 2],
        replaced=bins,
    )
    assert (tmp_path / "out.csv").read_text() == "a,b\n3.0,high\n1.0,low\n3.0,high\n"
    write_table(table, tmp_path / "out.csv", row_indices=[])
    assert (tmp_path / "out.csv").read_text() == "a,b,class\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-inf", "'=1+1"])
def test_formulas_are_escaped(text):
    assert (escape_formula(text), unescape_formula(escape_formula(text))) == (f"'{text}", text)


@pytest.mark.parametrize(
    "text", ["-1", "+", "-", "--", "-1,5", "+1e-3", "-5%", "'tis", "a=b", "'-1"]
)
def test_non_formulas_are_not_escaped(text):
    assert escape_formula(text) == unescape_formula(text) == text


def test_xlsx_keeps_text_as_text(tmp_path):
    cells = ["=1+1", "007", "730000000000000001", "NA", "<r>x</r>", "http://a.example", "{=1}"]
    rows = [["=name", "x"], *([cell, 0.1 + 0.2] for cell in cells)]
    write_table(parse_table(build_csv(rows)), tmp_path / "out.xlsx")
    assert read_sheet_values(tmp_path / "out.xlsx") == rows
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_a_workbook_keeps_the_types_of_its_cells(tmp_path):
    rows = [["a", "b", "c"], ["12", True, datetime.datetime(2024, 2, 1, 8, 30)], [12, False, None]]
    table = parse_table(build_xlsx(data=rows))
    write_table(table, tmp_path / "out.xlsx")
    assert read_sheet_values(tmp_path / "out.xlsx") == rows
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a,b,c\n12,TRUE,2024-02-01 08:30:00\n12,FALSE,\n"


def test_reviewed_rows_are_restored_and_added_columns_replaced(tmp_path):
    table = parse_table("found,x,class\n1,0.5,p\n2,1.5,q\n,2.5,p\n,3.5,q\n,4.5,p\n", target="found")
    added = build_label_columns(
        list("12212"), ["given", "given", "reviewed", "predicted", "unsure"]
    )
    write_table(table, tmp_path / "one.csv", added=added)
    reopened = read_table(tmp_path / "one.csv")
    assert (reopened.target.name, reopened.y.tolist()) == ("found", ["1", "2", "2", None, None])
    assert list(reopened.X) == ["x", "class"]
    assert with_roles(reopened, {"class": "target"}).reviewed_labels == ()
    assert read_table(tmp_path / "one.csv", target="class").reviewed_labels == ()
    with pytest.raises(UserError, match="ssdesk_label"):
        with_roles(reopened, {"ssdesk_label": "feature"})
    write_table(reopened, tmp_path / "two.csv", added=added)
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("file", ["long_ids.csv", "byte_order_mark.csv", "quoted_values.arff"])
def test_single_row_with_an_empty_column_round_trips(file, name, tmp_path):
    table = read_table(AWKWARD / file)
    added = {"ssdesk_row": np.arange(1, 49), "ssdesk_label": pd.Categorical([None] * 48)}
    keep = [column.name for column in table.features]
    write_table(table, tmp_path / name, added=added, selected_columns=keep, row_indices=[6])
    reopened = read_table(tmp_path / name)
    assert (list(reopened.columns_by_name), format_column(reopened, "ssdesk_row")) == (
        [*keep, *added],
        ["7"],
    )


def test_clipboard_formulas_are_escaped():
    text = format_clipboard_text([("a", "b"), ("=1+1", "-1")])
    assert text == "a\tb\n'=1+1\t-1\n"
    assert format_column(parse_table(text), "a") == ["=1+1"]


def test_export_over_excel_limits_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"A2 has 40,000 .* 32,767"):
        write_table(parse_column(["x" * 40_000, "y"]), tmp_path / "out.xlsx")
    with pytest.raises(UserError, match=r"1,048,576 rows.* 1,048,575"):
        write_table(
            parse_column([1, 2]), tmp_path / "out.xlsx", row_indices=np.zeros(1 << 20, dtype=int)
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "stage"), [("out.csv", "Writing"), ("out.xlsx", "Writing"), ("out.xlsx", "Packing")]
)
def test_cancellation_preserves_the_existing_file(name, stage, tmp_path):
    def cancel_at_stage(step):
        if step.stage.startswith(stage):
            raise Cancelled

    (tmp_path / name).write_text("old")
    with pytest.raises(Cancelled):
        write_table(
            parse_column([1, 2]), tmp_path / name, reporter=ProgressReporter(cancel_at_stage)
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_result_tables_are_exported(tmp_path):
    result_table = ResultTable(
        "Scores: a/b", ("class", "rows", "right"), (("=a", 3, 1 / 3), ("1", None, 0.5)), (2,)
    )
    write_result_tables([result_table], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"class,rows,right\n'=a,3,{1 / 3}\n1,,0.5\n"
    write_result_tables([result_table, result_table], tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["Scores  a b", "Scores  a b (2)"]
    assert read_sheet_values(tmp_path / "out.xlsx")[1:] == [["=a", 3, 1 / 3], ["1", None, 0.5]]
    assert book.active["C2"].number_format == "0.0%"
    with pytest.raises(UserError, match="xlsx"):
        write_result_tables([result_table, result_table], tmp_path / "out.csv")


WORDS = st.text("ab Z,;\"'=+@\n\t|\\<>&é€猫", max_size=8).map(lambda text: f"{text}w".strip())
NUMBERS = (st.floats(-1e300, 1e300) | st.integers(-9999, 9999).map(float)).filter(
    lambda number: number not in NEGATIVE_SENTINELS
)
ROWS = st.lists(
    st.tuples(NUMBERS, WORDS, st.sampled_from(["", "-1", "é"])), min_size=4, max_size=15
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(ROWS, st.sampled_from(["csv", "tsv", "xlsx"]), st.sampled_from([",", ";", "\t", "arff"]))
def test_generated_tables_round_trip_in_every_format(rows, suffix, source):
    if source == "arff":
        data = "@relation r\n@attribute x real\n@attribute word string\n"
        data += "@attribute class {-1,é}\n@data\n"
        data += "".join(f"{x},{word!r},{label or '?'}\n" for x, word, label in rows)
    else:
        escaped_rows = ((x, escape_formula(word), label) for x, word, label in rows)
        data = build_csv([("x", "word", "class"), *escaped_rows], delimiter=source)
    table = parse_table(data, kinds={"word": "text"})
    with tempfile.TemporaryDirectory() as directory:
        write_table(table, Path(directory, f"out.{suffix}"))
        reopened = read_table(Path(directory, f"out.{suffix}"), kinds={"word": "text"})
    for actual in (table, reopened):
        cells = zip(
            actual.get_column("x").values,
            format_column(actual, "word"),
            format_column(actual, "class"),
            strict=True,
        )
        assert list(cells) == rows


def test_xlsx_replaces_surrogate_escapes(tmp_path):
    write_result_tables(
        [ResultTable("caf\udce9", ("table",), (("caf\udce9.csv",),))], tmp_path / "out.xlsx"
    )
    assert format_column(read_table(tmp_path / "out.xlsx", header_row=1), "table") == ["caf?.csv"]


@pytest.mark.parametrize("dtype", [object, "U", "T"])
@pytest.mark.parametrize("argument", ["added", "replaced"])
def test_text_that_cp1252_lacks_makes_the_export_utf_8(dtype, argument, tmp_path):
    table = parse_table("name,class\nSüd,a\nNord,b\n".encode("cp1252"), encoding="cp1252")
    name = "label" if argument == "added" else "class"
    write_table(table, tmp_path / "out.csv", **{argument: {name: np.array(["Łódź", "b"], dtype)}})
    cells = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()[1].split(",")
    assert (cells[0], cells[-1]) == ("Süd", "Łódź")
