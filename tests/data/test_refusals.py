"""Invalid input, size limits, and fuzzing."""

import contextlib
import io
import os
import random
import zipfile
from pathlib import Path

import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.export import write_table
from ssdesk.data.read import read_preview
from ssdesk.data.source import load_source
from tests.data.helpers import build_minimal_ods, build_xlsx, parse_table
from tests.data.workbook_builders import build_xls, pack_number

AWKWARD = Path(__file__).parent / "awkward"
ARFF = "@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n"
FUZZ_ROUNDS = int(os.environ.get("SSDESK_FUZZ_ROUNDS", "15"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b" \n,,\n", {}, "is empty"),
        (b"a,b\n", {}, "no rows"),
        (bytes(range(256)) * 9, {}, "not a table"),
        (b"<html><table></table></html>", {}, "HTML"),
        ('\ufeff<meta charset="utf-16"><table></table>'.encode("utf-16-le"), {}, "HTML"),
        (b'<?xml version="1.0"?>\n<Workbook/>', {}, "XML"),
        (b'[{"a": 1}]', {}, "JSON array"),
        (b'{\n"a": [1]\n}', {}, "Line 1 .* JSON"),
        (b'{"a": 1}\n\n[2]', {}, "Line 3 .* JSON"),
        (b"{}\n{}", {}, "is empty"),
        (b"%PDF-1.7\n%\xe2\xe3\x81", {}, "PDF"),
        (b"$FL2@(#) IBM SPSS STATISTICS", {}, "SPSS"),
        (b"PAR1\x15\x04 cut short", {}, "damaged .* Parquet"),
        (b"<stata_dta><header>", {}, "damaged .* Stata"),
        ("単価（円）,産地\n1,北\n".encode("cp932"), {}, "unknown encoding .*UTF-8"),  # noqa: RUF001
        (("name,x\n" * 9).encode("utf-16-le"), {}, "unknown encoding"),
        (b"PK\x03\x04 cut short", {}, "damaged"),
        (b"a,b\n1,x\n2,y\n3,4,z\n5,x\n", {}, "Line 4 .* “z”"),
        (b'a,b\n1,x\n2,"y\n3,z\n', {}, "line 3 .* never closes"),
        (b"a,b\n1,\xe9\n", {"encoding": "utf-8"}, "Line 2 .* not utf-8"),
        (b"a,b\n1,2\n", {"encoding": "base64"}, "encoding “base64”"),
        (b"a,b\n1,2\n", {"separator": "ab"}, "separator “ab”"),
        (b"a,b\n1,2\n", {"decimal": ";"}, "decimal=';'"),
        (b"a,b\n1,2\n", {"date_order": "year"}, "date_order='year'"),
        (b"a,b\n1,2\n", {"header_row": -1}, "header_row=-1"),
        (b"a,b\n1,2\n", {"header_row": 9}, "Row 9"),
        (b"a,b\n1,2\n", {"kinds": {"a": "float"}}, "float"),
        (ARFF + "1,x\n2\n", {}, "Line 6 .* 1 value for 2"),
        (ARFF + "{7 x}\n", {}, "attribute 7"),
        (ARFF.replace("@data", ""), {}, "no @data"),
        (ARFF.replace("real", "relational"), {}, "“relational”"),
    ],
)
def test_invalid_input_error_names_the_cause(data, options, message):
    with pytest.raises(UserError, match=message):
        parse_table(data, **options)


def test_missing_file_and_directory_are_rejected(tmp_path):
    with pytest.raises(UserError, match=r"gone\.csv"):
        load_source(tmp_path / "gone.csv")
    with pytest.raises(UserError, match=tmp_path.name):
        load_source(tmp_path)


def with_part(data, name, transform_part):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for part in old.namelist():
            new.writestr(part, transform_part(old.read(part)) if name in part else old.read(part))
    return file.getvalue()


def build_xlsx_with_distant_cell(cell=b"XFD1048576"):
    book = build_xlsx(data=[["a", "b"], [1, 2]])
    return with_part(book, "sheet1.xml", lambda xml: xml.replace(b'r="B2"', b'r="%b"' % cell))


def build_ods_with_repeated_cells():
    return build_minimal_ods(
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell '
        'table:number-columns-repeated="9000" office:value-type="float" office:value="1"/>'
        "</table:table-row>"
    )


def build_xlsx_declaring_8_gb():
    data = bytearray(build_xlsx(data=[["a"], [1]]))
    for entry in (data.index(b"PK\x01\x02"), data.rindex(b"PK\x01\x02")):
        data[entry + 24 : entry + 28] = b"\xf0\xff\xff\xff"
    return bytes(data)


def build_xls_with_full_sheets():
    return build_xls([pack_number(0, 0) + pack_number(65_535, 255)] * 12)


def build_sparse_arff():
    attributes = "".join(f"@attribute a{n} real\n" for n in range(10_000))
    return f"@relation r\n{attributes}@data\n" + "{}\n" * 30_000


@pytest.mark.parametrize(
    ("build_source", "limit"),
    [
        (lambda: "a,b\n" + "1,2\n" * 5_001_000, "5,000,000 rows"),
        (lambda: "a," * 50_001 + "\n", "50,000 columns"),
        (lambda: "a," * 999 + "a\n" + "1,2\n" * 300_000, "200,000,000 cells"),
        (build_sparse_arff, "200,000,000 cells"),
        (build_xlsx_with_distant_cell, "200,000,000 cells"),
        (lambda: build_xlsx_with_distant_cell(b"GZ999999"), "200,000,000 cells"),
        (lambda: build_xlsx_with_distant_cell(b"ZZ300000"), "200,000,000 cells"),
        (lambda: build_xlsx_with_distant_cell(b"xfd20000"), "200,000,000 cells"),
        (lambda: build_xlsx_with_distant_cell(b"B9000000"), "5,000,000 rows"),
        (build_ods_with_repeated_cells, "200,000,000 cells"),
        (build_xls_with_full_sheets, "200,000,000 cells"),
        (build_xlsx_declaring_8_gb, "4 GB"),
    ],
)
def test_limits(build_source, limit):
    with pytest.raises(UserError, match=limit):
        parse_table(build_source())


FUZZ_TOKENS = [
    *(bytes([byte]) for byte in b"\"',;\t |\n\r{}%@?\\#-.0\0\xe9"),
    *(b"\n\n", b'""', b"1e999", b"9" * 30, b"@data\n", b"01/02/2024", b"NA", b"\xef\xbb\xbf"),
    *(b"sep=", b"\xc2\xa0", b"\xd9\xa3", b"\xc2\xb2", b"ssdesk_label", b"\x0c", b"\x1a"),
]
FUZZ_CORPUS = {
    **{path.name: path.read_bytes() for path in sorted(AWKWARD.glob("*_*"))},
    "sparse.arff": (ARFF + "{0 1, 1 y}\n{}\n{1 'x'},{2}\n").encode(),
    "orange.tab": b"a\tb\tc\nc\tx y\\ z\ttime\n\tclass\tmeta\n1\tx\t2024-01-02\n2\ty z\t?\n",
    "report.csv": b"Title\n\nday;n\n;kg\n1.2.2024;1.234,5 %\n3 May 24;(2)\nTotal;3\n\nA note\n",
    "export.csv": b"x,c,ssdesk_label,ssdesk_status\n1,a,a,given\n2,,b,reviewed\n3,,a,unsure\n",
    "spaces.data": b' 1  2.5 "a b"\n 2  3.5 c\n 3  ? c\n',
}


def mutate_bytes(data, rng):
    data = bytearray(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
    for _ in range(rng.choice([1, 2, 5, 20])):
        offset = rng.randrange(min(len(data), rng.choice([100, 10_000])) + 1)
        data[offset : offset + rng.choice([0, 0, 1, 9])] = rng.choice([b"", *FUZZ_TOKENS])
    return bytes(data)


@pytest.mark.parametrize("name", FUZZ_CORPUS)
def test_mutated_file_parses_or_raises_user_error(name, tmp_path):
    rng = random.Random(name)
    for _ in range(FUZZ_ROUNDS):
        if name.endswith(".xlsx"):
            data = with_part(FUZZ_CORPUS[name], "sheet1.xml", lambda xml: mutate_bytes(xml, rng))
        else:
            data = mutate_bytes(FUZZ_CORPUS[name], rng)
        with contextlib.suppress(UserError):
            table = parse_table(data, name)
            assert {len(column.values) for column in table.columns} == {table.row_count}, data
            assert len(table.columns_by_name) == len(table.columns), data
            read_preview(table.source)
            write_table(table, tmp_path / "out.tsv", added={"row": range(1, table.row_count + 1)})
            assert (tmp_path / "out.tsv").read_bytes().split()[-1] == b"%d" % table.row_count, data
