"""Exports to Parquet and JSON Lines, and the refusal of other suffixes."""

import datetime
import json

import numpy as np
import openpyxl
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import read_parquet, write_parquet

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data import source_exporter
from ssdesk.data.edit import concatenate_tables
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from ssdesk.data.writers.result_tables import write_result_tables
from tests.data.helpers import build_csv, build_xlsx, parse_column, parse_table

SUFFIXES = pytest.mark.parametrize("suffix", ["parquet", "jsonl"])


def read_columns(path):
    if path.suffix == ".parquet":
        table = read_parquet(path).read_all()
        return {name: table[name].to_pylist() for name in table.column_names}
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    return {name: [record[name] for record in records] for name in records[0]}


@SUFFIXES
def test_text_becomes_typed_values(suffix, tmp_path):
    rows = [
        ["count", "size", "code", "note", "note", "class"],
        ["1", "2.0", "007", '=1+"é"', "x", "a"],
        ["NA", "3.50", "012", "NA", "y", ""],
        ["3", "", "100", "a\nb", "z", "b"],
    ]
    path = tmp_path / f"out.{suffix}"
    write_table(parse_table(build_csv(rows)), path, added={"score": np.array([np.nan, 0.5, 1])})
    assert repr(read_columns(path)) == repr(
        {
            "count": [1, None, 3],
            "size": [2.0, 3.5, None],
            "code": ["007", "012", "100"],
            "note": ['=1+"é"', "NA", "a\nb"],
            "note (2)": ["x", "y", "z"],
            "class": ["a", None, "b"],
            "score": [None, 0.5, 1.0],
        }
    )


def test_parquet_types_are_unified_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(source_exporter, "_BLOCK_CELLS", 10)
    path, texts = tmp_path / "out.parquet", [*[""] * 5, *map(str, range(30)), "3.10"]
    write_table(parse_column(texts), path)
    assert read_columns(path)["x"] == [*[None] * 5, *range(30), 3.1]
    write_table(parse_column([*texts, "broken"]), path)
    assert read_columns(path)["x"] == [text or None for text in [*texts, "broken"]]


def test_workbook_values_keep_their_types(tmp_path):
    days = [datetime.date(2024, 2, day) for day in (1, 2, 3)]
    rows = [["day", "flag", "class"], *([day, day.day == 1, "a"] for day in days)]
    table = parse_table(build_xlsx(data=rows))
    write_table(table, tmp_path / "out.parquet")
    write_table(table, tmp_path / "out.jsonl")
    assert read_columns(tmp_path / "out.parquet")["day"] == days
    assert read_columns(tmp_path / "out.jsonl")["day"] == list(map(str, days))
    assert read_columns(tmp_path / "out.jsonl")["flag"] == [True, False, False]


@SUFFIXES
def test_all_sources_are_written_without_skipped_records(suffix, tmp_path):
    first = parse_table("x,class\n1,a\n,\n2,b\n")
    second = parse_table(build_xlsx(data=[["class", "x"], ["a", 3], ["b", 4]]), "next.xlsx")
    write_table(concatenate_tables(first, second), path := tmp_path / f"out.{suffix}")
    assert read_columns(path) == {"x": [1, 2, 3, 4], "class": list("abab")}


@SUFFIXES
def test_result_tables(suffix, tmp_path):
    table = ResultTable("Scores", ("name", "score"), (("a", 0.5), ("b", None)))
    write_result_tables([table], path := tmp_path / f"out.{suffix}")
    assert read_columns(path) == {"name": ["a", "b"], "score": [0.5, None]}


def test_values_of_a_parquet_source_are_exact(tmp_path):
    columns = {
        "small": Array([1, None, 3], DataType.int8()),
        "long": Array([2**60 + 1, 2, None], DataType.int64()),
        "time": Array([0, 10**6, None], DataType.int64()).cast(DataType.timestamp("ms", tz="UTC")),
        "class": Array(["a", "b", None], DataType.string()),
    }
    write_parquet(Table.from_pydict(columns), source_path := tmp_path / "source.parquet")
    for suffix in ("parquet", "jsonl", "xlsx"):
        write_table(read_table(source_path), tmp_path / f"out.{suffix}")
    assert read_parquet(tmp_path / "out.parquet").schema == read_parquet(source_path).schema
    assert read_columns(tmp_path / "out.parquet") == read_columns(source_path)
    assert read_columns(tmp_path / "out.jsonl")["long"] == [2**60 + 1, 2, None]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["A2"].value, sheet["B2"].value) == (1, str(2**60 + 1))


def test_parquet_can_be_cancelled_while_packing(tmp_path):
    def cancel_at_end(step):
        if step.fraction == 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_table(
            parse_column([1, 2]), tmp_path / "out.parquet", reporter=ProgressReporter(cancel_at_end)
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out", "out.json", "out.csv.gz", "out.dta", "out.pdf", "a.xlsm"])
def test_unknown_suffix_is_refused(name, tmp_path):
    with pytest.raises(UserError, match="parquet"):
        write_table(parse_column([1, 2]), tmp_path / name)
    assert not list(tmp_path.iterdir())
