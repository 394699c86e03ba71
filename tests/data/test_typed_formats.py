"""Parquet, JSON Lines and Stata, and tables inside gzip files and ZIP archives."""

import contextlib
import csv
import datetime
import gzip
import io
import json
import os
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data import limits
from ssdesk.data.export import write_table
from ssdesk.data.read import read_preview, read_table
from ssdesk.data.readers import compression, typed_records
from ssdesk.data.readers.parquet import read_batches
from ssdesk.data.source import load_source
from ssdesk.data.table import Source
from tests.data.helpers import build_csv, build_xlsx, describe_columns, format_column, parse_table

FUZZ_ROUNDS = int(os.environ.get("SSDESK_FUZZ_ROUNDS", "15"))
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(days=9 * n) for n in range(60)]
COLUMNS = {
    "size": [None if n == 47 else n % 13 for n in range(60)],
    "weight": [n % 7 + 0.1 for n in range(60)],
    "code": [f"00{n % 3}" for n in range(60)],
    "note": [f'Süd, "entry" {n}\nof the log' for n in range(60)],
    "day": [day.isoformat() for day in DAYS],
    "label": [["good", None, "bad"][n % 3] for n in range(60)],
}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
CSV = build_csv(ROWS).encode()


def build_parquet(compression="snappy"):
    arrays = {name: Array(COLUMNS[name], DataType.string()) for name in list(COLUMNS)[2:]}
    arrays["size"] = Array(COLUMNS["size"], DataType.int64())
    arrays["weight"] = Array(COLUMNS["weight"], DataType.float32())
    arrays["day"] = arrays["day"].cast(DataType.date32())
    arrays["label"] = arrays["label"].cast(DataType.dictionary(DataType.int32(), DataType.string()))
    file = io.BytesIO()
    table = Table.from_pydict({name: arrays[name] for name in COLUMNS})
    write_parquet(table, file, compression=compression, max_row_group_size=25)
    return file.getvalue()


def build_json_lines():
    records = (dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:])
    return "".join(f"{json.dumps(record)}\r\n" for record in records).encode()


def build_stata(version=118):
    frame = pd.DataFrame(COLUMNS).astype({"weight": np.float32, "label": "category"})
    frame["day"] = pd.to_datetime(frame["day"])
    file = io.BytesIO()
    options = {"convert_strl": ["note"]} if version > 114 else {}
    frame.to_stata(file, write_index=False, version=version, convert_dates={"day": "td"}, **options)
    return file.getvalue()


def build_zip(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


BUILDERS = {
    "t.parquet": build_parquet,
    "plain.parquet": lambda: build_parquet("uncompressed"),
    "t.jsonl": build_json_lines,
    "t.dta": build_stata,
    "old.dta": lambda: build_stata(114),
    "t.csv.gz": lambda: gzip.compress(CSV[:99]) + gzip.compress(CSV[99:]),
    "t.jsonl.gz": lambda: gzip.compress(build_json_lines()),
    "t.zip": lambda: build_zip(**{"d/t.csv": CSV, "README.txt": "Hi", "__MACOSX/d/._t.csv": "x"}),
}


def write_file(directory, name, data):
    (directory / name).write_bytes(data)
    return directory / name


@pytest.mark.parametrize("name", BUILDERS)
def test_table_equals_its_csv_and_exports_its_cells(name, tmp_path, monkeypatch):
    monkeypatch.setattr(typed_records, "_BATCH_CELLS", 1)
    path = write_file(tmp_path, name, BUILDERS[name]())
    table = read_table(path)
    assert describe_columns(table) == describe_columns(parse_table(CSV))
    assert read_preview(load_source(path)).table.header == tuple(COLUMNS)
    write_table(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == list(csv.reader(io.StringIO(CSV.decode(), newline="")))


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.dta"])
@pytest.mark.parametrize("output_name", ["out.parquet", "out.jsonl", "out.xlsx"])
def test_export_reads_as_its_source(name, output_name, tmp_path):
    table = parse_table(BUILDERS[name](), name)
    write_table(table, tmp_path / output_name)
    assert describe_columns(read_table(tmp_path / output_name)) == describe_columns(table)


def test_json_values_and_absent_keys(tmp_path):
    lines = [
        '{"v":3.10,"tags":[1,"é"],"ok":true,"id":12345678901234567890123}',
        '{"tags":[],"v":null,"late":"a\\u0000b \\ud83d \\ud83d\\ude00 \\\\ud83d"}',
    ]
    table = parse_table(
        "\ufeff" + "\n\n".join(["// note", *lines, "```"]), "t.jsonl", kinds={"v": "category"}
    )
    assert {name: format_column(table, name) for name in table.columns_by_name} == {
        "v": ["3.10", ""],
        "tags": ['[1, "é"]', ""],
        "ok": ["true", ""],
        "id": ["12345678901234567890123", ""],
        "late": ["", "a␀b \ufffd 😀 \\ud83d"],
    }
    write_table(table, tmp_path / "out.jsonl")
    exported = json.loads((tmp_path / "out.jsonl").read_text("utf-8").splitlines()[0])
    assert exported == {**json.loads(lines[0]), "late": None}


def test_stata_value_labels_may_be_partial_or_repeated():
    file = io.BytesIO()
    labels = {"answer": {1: "yes", 8: "refused", 9: "refused"}}
    pd.DataFrame({"answer": [1, 2, 8, 9]}).to_stata(file, value_labels=labels)
    table = parse_table(file.getvalue(), "t.dta")
    assert format_column(table, "answer") == ["yes", "2", "refused", "refused"]


def test_workbook_is_not_unpacked_but_may_be_packed(tmp_path):
    book = build_xlsx(data=ROWS)
    assert load_source(write_file(tmp_path, "t.zip", book)).data == book
    source = load_source(write_file(tmp_path, "t.zip", build_zip(**{"b.xlsx": book})))
    assert (source.name, source.data) == ("b.xlsx", book)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (build_zip(**{"a.csv": CSV, "b.csv": CSV}), "“a.csv” and “b.csv”"),
        (build_zip(), "empty"),
        (build_zip(**{"word/document.xml": ""}), "Word"),
        (build_zip(**{"a.sav": "$FL2@(#)"}), "SPSS"),
        (gzip.compress(CSV)[:-20], "damaged"),
        (gzip.compress(gzip.compress(CSV)), "gzip archive inside"),
    ],
    ids=range(6),
)
def test_archive_without_one_table_is_refused(data, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_table(write_file(tmp_path, "t.zip", data))


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.zip"])
def test_byte_limit_applies_after_decompression(name, tmp_path, monkeypatch):
    path = write_file(tmp_path, name, BUILDERS[name]())
    source = load_source(path)
    monkeypatch.setattr(limits, "MAX_BYTES", 2000)
    with pytest.raises(UserError, match="limit"):
        parse_table(source.data) if name == "t.parquet" else load_source(path)


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.dta"])
def test_row_limit(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 59)
    with pytest.raises(UserError, match="59 rows"):
        parse_table(BUILDERS[name](), name)


def test_parquet_batches_shrink_for_long_repeated_text():
    texts = Array(["a"] * 300 + ["x" * 80_000] * 600, DataType.string())
    file = io.BytesIO()
    write_parquet(Table.from_pydict({"text": texts}), file)
    batches = read_batches(Source("t.parquet", file.getvalue()))
    assert [batch.num_rows for batch in batches] == [256, 256, 256, 132]


def test_large_gzip_file_is_measured_then_read(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_MAX_UNCHECKED_BYTES", 100)
    assert load_source(write_file(tmp_path, "t.gz", gzip.compress(CSV))).data == CSV


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip"])
def test_decompression_can_be_cancelled(name, tmp_path):
    def cancel(step):
        raise Cancelled

    with pytest.raises(Cancelled):
        load_source(write_file(tmp_path, name, BUILDERS[name]()), ProgressReporter(cancel))


@pytest.mark.parametrize("name", BUILDERS)
def test_mutated_file_is_read_or_refused(name, tmp_path):
    original = BUILDERS[name]()
    for seed in range(FUZZ_ROUNDS):
        rng, data = random.Random(seed), bytearray(original)
        for _ in range(rng.choice([1, 1, 3, 8])):
            offset = rng.randrange(len(data))
            data[offset : offset + rng.choice([1, 1, 1, 1, 9])] = [
                rng.choice([0, 255, rng.randrange(256)])
            ]
        with contextlib.suppress(UserError):
            table = read_table(write_file(tmp_path, name, data))
            write_table(table, tmp_path / "out.csv")
            with (tmp_path / "out.csv").open(encoding="latin-1", newline="") as file:
                assert sum(1 for _ in file) >= table.row_count


@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_label_sets_in_each_release(version, byte_order):
    file = io.BytesIO()
    frame = pd.DataFrame({"size": np.arange(30) % 4, "grade": pd.Categorical(["low", "high"] * 15)})
    frame.to_stata(file, version=version, byteorder=byte_order, write_index=False, data_label="x")
    table = parse_table(file.getvalue(), "table.dta")
    assert format_column(table, "grade") == list(frame["grade"])
    assert format_column(table, "size") == list(map(str, frame["size"]))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n", "\n# note\n"])
def test_json_lines_whose_keys_change_between_chunks(newline):
    records = [{"a": row % 9, "b": "xy"[row % 2]} for row in range(700)]
    records[300] = {"b": "z", "a": 0.5}
    records[650] = {"c": [1, 2.0], "b": None}
    table = parse_table(newline.join(map(json.dumps, records)), "table.jsonl")
    for key in "abc":
        values = [record.get(key) for record in records]
        assert format_column(table, key) == ["" if each is None else str(each) for each in values]


@pytest.mark.parametrize("line", ['{"a": 1}, {"a": 2}', '{"a": 1},', '{"a": 1}]', "[1]", "2"])
def test_json_line_that_is_not_one_object_is_refused(line):
    with pytest.raises(UserError):
        parse_table("\n".join(['{"a": 0}', line, '{"a": 3}']), "table.jsonl")
