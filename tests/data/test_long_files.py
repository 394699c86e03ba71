"""Files of many chunks, with irregular records after the sampled rows."""

import threading

import numpy as np
import pytest

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data.export import write_table
from ssdesk.data.read import read_source
from ssdesk.data.readers import csv_parser, delimited
from ssdesk.data.table import Source
from ssdesk.data.type_inference import category_column as category
from tests.data.helpers import (
    build_csv,
    build_xlsx,
    describe_columns,
    format_column,
    has_notice,
    parse_column,
    parse_table,
)

ROW_COUNT, INSERT_INDEX = 8000, 5000
HEADER = ["x", "word", "class"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 5000)
    monkeypatch.setattr(delimited, "_FINAL_CHUNK_BYTES", 500)


def build_rows(inserted_rows, word="w"):
    rows = [[n % 97 + 0.5, f"{word}{n % 5}", n % 2 if n % 10 < 2 else ""] for n in range(ROW_COUNT)]
    return [HEADER, *rows[:INSERT_INDEX], *inserted_rows, *rows[INSERT_INDEX:]]


@pytest.mark.parametrize("serialize", [build_csv, lambda rows: build_xlsx(data=rows)])
def test_irregular_records_after_the_sample(serialize, tmp_path):
    inserted_rows = [
        HEADER,
        ["", "", ""],
        ["NA", "", ""],
        ["1,234.5", "é", "01"],
        ["broken", "w1", ""],
    ]
    table = parse_table(serialize([*build_rows(inserted_rows), [], ["Total", "", ""]]))
    assert table.row_count == ROW_COUNT + 3
    assert format_column(table, "x")[INSERT_INDEX : INSERT_INDEX + 4] == [
        "",
        "1234.5",
        "",
        f"{INSERT_INDEX % 97}.5",
    ]
    assert table.target.levels == ("0", "01", "1")
    assert has_notice(table, "invalid_numbers", cell="broken", row_number=5003)
    write_table(table, tmp_path / "out.csv", row_indices=[INSERT_INDEX + 1, ROW_COUNT + 2])
    assert (tmp_path / "out.csv").read_text("utf-8").split()[1:] == ['"1,234.5",é,01', "45.5,w4,"]


def test_numbers_in_a_categorical_column_keep_their_text():
    table = parse_table(build_csv(build_rows([[f"k{n % 3}", "w1", ""] for n in range(3000)])))
    assert (table.get_column("x").kind, format_column(table, "x")[0]) == ("category", "0.5")


@pytest.mark.parametrize(("last", "kind"), [("02134", "category"), ("2134", "number")])
def test_leading_zero_after_the_sample(last, kind):
    table = parse_column([*(90210 + n % 40 for n in range(3000)), last, *[10001] * 3000])
    assert (table.get_column("x").kind, format_column(table, "x")[3000]) == (kind, last)


@pytest.mark.parametrize("last", ["k7", "new", ""])
def test_a_long_column_of_ids(last, monkeypatch):
    monkeypatch.setattr(category, "_MAX_SORTED_LEVELS", 100)
    ids = [*(f"k{n}" for n in range(3000)), last]
    table = parse_table("id,x\n" + "".join(f"{name},1\n" for name in ids))
    assert format_column(table, "id") == ids
    assert len(table.get_column("id").levels) == len(set(ids) - {""})


@pytest.mark.parametrize(
    "inserted_rows",
    [
        [],
        [["NA", "a\nb", "1"], ["", "", ""]],
        [["1 kg", "w"]],
        [[1, "a,b", ""]],
        [["1″", "5″", "", ""]],
    ],
)
def test_wide_tables_are_read_like_narrow_ones(inserted_rows, monkeypatch):
    data = build_csv(build_rows(inserted_rows)).replace("″", '"')
    narrow = describe_columns(parse_table(data))
    monkeypatch.setattr(csv_parser, "_MAX_NARROW_COLUMNS", 2)
    assert describe_columns(parse_table(data)) == narrow


@pytest.mark.parametrize(
    "inserted_rows", [[], [[1, "=A1", ""]], [[1, "a,b", ""]], [[1]], [[], ["", "", ""]]]
)
def test_added_cells_align_with_their_rows(inserted_rows, tmp_path):
    table = parse_table(build_csv(build_rows(inserted_rows)))
    write_table(table, tmp_path / "out.csv", added={"n": np.arange(table.row_count)})
    rows = [[*row, "", "", ""][:3] for row in build_rows(inserted_rows)[1:]]
    indices = iter(range(table.row_count))
    expected = build_csv(
        [[*HEADER, "n"], *([*row, next(indices) if any(row) else ""] for row in rows)]
    )
    assert (tmp_path / "out.csv").read_bytes() == expected.replace("=A1", "'=A1").encode()


@pytest.mark.parametrize("length", [3, 4, 7, 8, 9, 16, 100])
def test_strings_longer_than_the_packed_width_are_not_truncated(length, tmp_path):
    words = ["é" * length, "w" * length + "a", "w" * length + "b", "NA"]
    data = build_csv(build_rows([[1, word, ""] for word in words]))
    table = parse_table(data)
    assert format_column(table, "word")[INSERT_INDEX : INSERT_INDEX + 4] == words
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == data.encode()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("cp1252", "\r\n")])
def test_copied_lines_keep_percent_signs_and_dialect(encoding, newline, tmp_path):
    lines = ["x;word;class", *(f"{n};5% süß %b;{n % 2}" for n in range(ROW_COUNT))]
    table = parse_table((newline.join(lines) + newline).encode(encoding))
    added = {"note": np.array(["a;b", "=1+1", "é %s", ""] * (ROW_COUNT // 4), dtype=object)}
    write_table(table, tmp_path / "out.csv", added=added)
    suffixes = ["note", *['"a;b"', "'=1+1", "é %s", ""] * (ROW_COUNT // 4)]
    expected = "".join(f"{line};{end}{newline}" for line, end in zip(lines, suffixes, strict=True))
    assert (tmp_path / "out.csv").read_bytes() == expected.encode(encoding)


def test_added_cells_align_with_reordered_rows(tmp_path):
    table = parse_table(build_csv(build_rows([])))
    write_table(
        table,
        tmp_path / "out.csv",
        added={"n": np.arange(ROW_COUNT)},
        row_indices=[INSERT_INDEX, 1],
    )
    assert (tmp_path / "out.csv").read_text().split()[1:] == ["53.5,w0,0,5000", "1.5,w1,1,1"]


def test_decimal_comma_after_the_sample():
    table = parse_table("x;class\n" + "1.234;a\n2;b\n" * 2000 + "1.234,5;a\n")
    assert format_column(table, "x")[::4000] == ["1234", "1234.5"]


def test_quoted_line_breaks_across_chunks(tmp_path):
    data = build_csv(build_rows([], word='one\n"two",\n'))
    table = parse_table(data)
    assert (table.row_count, len(table.get_column("word").levels)) == (ROW_COUNT, 5)
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == data.encode()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_only_accent_is_in_the_last_line(encoding):
    data = "x,word\n" + f"1,{'w' * 500}\n" * 7000 + "2,Süd\n"
    assert format_column(parse_table(data.encode(encoding)), "word")[-1] == "Süd"


def test_long_row_error_has_the_line_number():
    with pytest.raises(UserError, match="Line 5,002 "):
        parse_table(build_csv(build_rows([[1, "w", "", "more"]])))


def test_progress_and_cancel():
    source, steps = Source("t.csv", build_csv(build_rows([])).encode()), []
    read_source(source, reporter=ProgressReporter(steps.append))
    fractions = [step.fraction for step in steps]
    assert len(fractions) > 10
    assert (np.diff(fractions) >= -1e-9).all()

    def cancel_midway(step):
        if step.fraction > 0.4:
            raise Cancelled

    thread_count = threading.active_count()
    with pytest.raises(Cancelled):
        read_source(source, reporter=ProgressReporter(cancel_midway))
    assert threading.active_count() == thread_count
