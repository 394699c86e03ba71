"""Encodings, separators and quoting conventions, and the cell text that they must preserve."""

import csv
import io
import itertools
from pathlib import Path

import pandas as pd
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.export import write_table
from ssdesk.data.formula_escaping import escape_formula, unescape_formula
from ssdesk.data.read import read_table
from ssdesk.data.readers import csv_parser, delimited
from ssdesk.data.writers.delimited import format_clipboard_text
from tests.data.helpers import build_csv, format_column, parse_table

FAULTS = Path(__file__).parent / "faults"


def parse_csv(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def export_text(table, directory, name="out.csv"):
    write_table(table, directory / name)
    return (directory / name).read_bytes().decode()


@pytest.mark.parametrize(
    ("name", "separator"),
    [
        ("multiline.tsv", "\t"),
        ("pipe_tags.csv", ","),
        ("single_quotes.csv", ","),
        ("one_column.csv", ","),
    ],
)
def test_fault_file_is_read_as_python_wrote_it(name, separator, tmp_path):
    expected = parse_csv((FAULTS / name).read_bytes().decode(), separator)
    table = read_table(FAULTS / name)
    assert (list(table.columns_by_name), table.row_count) == (expected[0], len(expected) - 1)
    assert parse_csv(export_text(table, tmp_path, name), separator) == expected


@pytest.mark.parametrize("cell", ["€", "€€ ±§", "a™®©", "°½", "🙂", "charset=cp1252 é"])
@pytest.mark.parametrize("row_count", [1, 2000])
def test_valid_utf8_is_never_cp1252(cell, row_count):
    table = parse_table("€,x\n" + f"{cell},1\n" * row_count)
    assert (table.used.encoding, format_column(table, "€")[-1]) == ("utf-8", cell)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
def test_byte_order_mark_selects_the_encoding(encoding):
    table = parse_table("\ufeffname,x\nSüd €,1\n".encode(encoding))
    assert (table.used.encoding, format_column(table, "name")) == (encoding, ["Süd €"])


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.txt"])
@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("full name", "Ann Lee{}"),
        ("name", "Lee{}, Ann"),
        ("review", "This is review number {}"),
        ("date of birth", "1{} Feb 2024"),
        ("price", "1{},5"),
    ],
)
def test_single_column_is_not_split(name, header, template):
    table = parse_table("\n".join([header, *map(template.format, [*range(10)] * 2)]), name)
    assert (list(table.columns_by_name), table.row_count) == ([header], 20)


@pytest.mark.parametrize(
    ("name", "text", "header"),
    [
        ("t.data", "colour size\nred big\nblue small\n", ["colour", "size"]),
        (
            "t.txt",
            "colour size kind\n" + "red big a\nblue small b\n" * 4,
            ["colour", "size", "kind"],
        ),
        ("t.csv", '"colour" "size"\n"red" "big"\n"sky blue" "small"\n', ["colour", "size"]),
        ("t.txt", "x  class\n1.5 a\n2.5\tb\n", ["x", "class"]),
        ("t.csv", "x y class\n1,5 2 a\n2,5 3 b\n", ["x", "y", "class"]),
        ("t.tsv", "a,b\nx,y\nz,w\n", ["a", "b"]),
        ("t.tsv", "last, first\tage\nLee, Ann\t3\nRoy, Bob\t4\n", ["last, first", "age"]),
        ("t.csv", "a|b|c,d\np|q|r,s\nt|u|v,w\n", ["a|b|c", "d"]),
        ("t.csv", "x, mm;y, mm\n" + "1,5;2,5\n3,5;4,5\n" * 8, ["x, mm", "y, mm"]),
        ("t.csv", "Title\n\ntext;label\na, b;x\nc;y\nd;x\ne;y\n", ["text", "label"]),
        ("t.csv", "By:;me\n\na;b;c\n" + "x;y;z\np;q;r\n" * 3, ["a", "b", "c"]),
        ("t.csv", "text|label\n" + "a b|x|\nc|y|\n" * 6, ["text", "label"]),
        ("t.csv", "Title\nx, y, c\n1, 2, a\n3, 4, b\n5, 6, a\n", ["x", "y", "c"]),
    ],
)
def test_separator_is_detected(name, text, header):
    assert list(parse_table(text, name).columns_by_name) == header


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.csv", "a,b\n'x',1\n'y',2\n", ["'x'", "'y'"]),
        ("t.csv", "a,b\n'x, y',1\n'z',2\n", ["x, y", "z"]),
        ("t.csv", 'a,b\n"C:\\",1\n"\\""x",2\n', ["C:\\", '\\"x']),
        ("t.csv", 'a,b\n"Hi" she said,1\nz,2\n', ['"Hi" she said', "z"]),
        ("t.csv", 'a  ,b\n"x,y"  ,1\nz  ,2\n', ["x,y", "z"]),
        ("t.tsv", 'a\tb\n"Hi\t1\nz\t2\n"Ho" ho\t3\n', ['"Hi', "z", '"Ho" ho']),
    ],
)
def test_quoting_is_detected(name, text, expected):
    assert format_column(parse_table(text, name), "a") == expected


def test_first_quote_after_the_sample_decides_the_quoting():
    table = parse_table("a\tb\n" + "word\t1\n" * 20_000 + '"Hi" she said\t2\n', "t.tsv")
    assert format_column(table, "a")[-1] == '"Hi" she said'


def test_single_column_with_separators_after_the_sample():
    table = parse_table("text\n" + "some words\n" * 5000 + "a, b; c\n")
    assert (list(table.columns_by_name), format_column(table, "text")[-1]) == (["text"], "a, b; c")


def test_quoted_cell_longer_than_the_sample():
    cell = "a;b;c\n" * 30_000 + "end"
    assert format_column(parse_table(build_csv([["text", "n"], [cell, 1], ["x", 2]])), "text") == [
        cell,
        "x",
    ]


def test_malformed_quoting_is_refused_until_the_separator_is_given():
    text = '"a","b"\n"x","1"\n"say "hi" now","2"\n'
    with pytest.raises(UserError, match="line 3 of table"):
        parse_table(text)
    assert parse_table(text, separator=",").row_count == 2


@pytest.mark.parametrize(
    ("title", "separator"),
    [
        (title, mark)
        for title in ["Notes", "Notes, March", "Export; all"]
        for mark in ",;\t|"
        if mark not in title
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
def test_text_table_directly_below_a_title(title, separator, name):
    notes = ["The pump is loud", "Leaks, then stops", "Fine; no fault", "Late"]
    rows = [[f"{notes[n % 4]} ({n})", ["fault", "", "fine"][n % 3]] for n in range(12)]
    text = f"{title}\r\n" + build_csv([["note", "label"], *rows], delimiter=separator)
    assert format_column(parse_table(text, name), "note") == [row[0] for row in rows]


@pytest.mark.parametrize(
    "lines", [["a;b", "c;d", "e;f"], ["red|big", "blue|small", "red|small", "blue|big"] * 5]
)
def test_single_column_of_tags_is_not_a_table_below_a_title(lines):
    assert format_column(parse_table("\n".join(["tags", *lines])), "tags") == lines


@pytest.mark.parametrize("row_count", [10, 20_000])
@pytest.mark.parametrize("row_end", ["", ","])
def test_unquoted_separator_in_an_unlabelled_row_is_refused(row_count, row_end):
    lines = ["shop,town,class", *["Mill,Leeds,a", "Quay,York,", "Inn,Hull,b"] * row_count]

    def parse_with_line(line):
        return parse_table(f"{row_end}\n".join([*lines, line, *lines[1:4], ""]))

    with pytest.raises(UserError, match=f"Line {len(lines) + 1:,} .* “Bath”"):
        parse_with_line("Oak, Ltd,Bath,")
    assert parse_with_line("Oak,Bath,a,").target.levels == ("a", "b")


@pytest.mark.parametrize(
    "text",
    [
        'a,b\nx, y\n"p, q, r, s", z \n  w,  v\n',
        'a, b\nx, "p, q"\ny, " z"\n',
        'a,b\r\n"x\ry",1\r\n"p\nq",2\r\n"r\r\ns",3\r\n',
        'a,b\r x,"\r"\r,y\r \tz,w\r',
        "a,b\n" + f"{' ' * 40}x,1\n" * 8000,
        "a,b\nx\0y,1\n\0z,2\n",
        "a,b\n'=1+1,1\n''=2,2\n'tis,3\n'-1,4\n",
        'a,b\n"\'-1,",1\nx,2\n',
        'text\n"a;b"\n"c;d"\n',
    ],
    ids=range(9),
)
@pytest.mark.parametrize("wide_threshold", [1, 400])
def test_export_is_byte_identical(text, wide_threshold, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_parser, "_MAX_NARROW_COLUMNS", wide_threshold)
    assert export_text(parse_table(text), tmp_path) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_nul_survives_in_copied_lines(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 5000)
    lines = [f"é{index},1" for index in range(20_000)]
    lines[5000] = "a\0b,1"
    table = parse_table("\n".join(["a,b", *lines]).encode(encoding))
    write_table(table, tmp_path / "out.csv", added={"c": pd.Categorical(["x"] * table.row_count)})
    exported = (tmp_path / "out.csv").read_text(encoding).splitlines()
    assert exported[1:] == [f"{line},x" for line in lines]


def test_space_separated_export_round_trips(tmp_path):
    table = parse_table("colour size\nred big\nblue small\n", "t.data")
    write_table(table, tmp_path / "out.csv", added={"ssdesk_label": pd.Categorical(["a", "b"])})
    assert list(read_table(tmp_path / "out.csv").columns_by_name) == [
        "colour",
        "size",
        "ssdesk_label",
    ]


def test_formula_escaping_is_reversible():
    for characters in itertools.product(["", *"'=-+@ 1,a"], repeat=4):
        text = "".join(characters)
        assert unescape_formula(escape_formula(text)) == text


def test_formulas_are_escaped_once_and_restored(tmp_path):
    cells = ["=1+1", "- item", "+44 x", "@ann", "'quoted'"]
    exported = export_text(
        parse_table(build_csv([["a", "b"], *([cell, 1] for cell in cells)])), tmp_path
    )
    assert [row[0] for row in parse_csv(exported)[1:]] == [*(f"'{c}" for c in cells[:4]), cells[4]]
    assert format_column(parse_table(exported), "a") == cells
    assert export_text(parse_table(exported), tmp_path) == exported


def test_clipboard_text_is_standard_tsv():
    rows = [["a", "b"], ["x\ry", '"q"'], ["t\tu", " v\\"]]
    assert parse_csv(format_clipboard_text(rows), "\t") == rows
