"""Workbooks that must be refused with their cause, and must never abort the process."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.readers import workbook
from tests.data.helpers import build_xlsx, parse_table
from tests.data.workbook_builders import (
    build_compound_file,
    build_ods,
    build_ods_row,
    build_xls,
    edit_archive,
    pack_number,
    pack_record,
    pack_shared_string,
)

FAULTS = Path(__file__).parent / "faults"
SHEET_PART = "xl/worksheets/sheet1.xml"
LONG_TEXT = "x" * 32_000
SMALL_XLSX = build_xlsx(data=[["a", "b"], [1, LONG_TEXT]])  # LONG_TEXT is shared string 2.
SMALL_ODS = build_ods(f'<table:table table:name="a">{build_ods_row("ab") * 3}</table:table>')
ENCRYPTED_MANIFEST = (
    b'<manifest:manifest xmlns:manifest="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">'
    b'<manifest:file-entry manifest:full-path="content.xml"><manifest:encryption-data/>'
    b"</manifest:file-entry></manifest:manifest>"
)


@pytest.mark.parametrize(
    "data",
    [
        build_compound_file("EncryptedPackage", bytes(range(256)) * 20),
        build_xls([pack_number(0, 0)], pack_record(0x2F, b"\x01\x00" + bytes(52))),
        edit_archive(
            SMALL_ODS,
            {"META-INF/manifest.xml": ENCRYPTED_MANIFEST, "content.xml": bytes(range(256))},
        ),
    ],
    ids=["xlsx", "xls", "ods"],
)
def test_an_encrypted_workbook_is_reported_as_password_protected(data):
    with pytest.raises(UserError, match="password"):
        parse_table(data)


@pytest.mark.parametrize("name", ["book.xlsb", "book.xlsx", "book.csv"])
@pytest.mark.parametrize("part", ["xl/workbook.bin", "XL/Workbook.BIN"])
def test_xlsb_content_never_reaches_calamine(name, part, monkeypatch):
    monkeypatch.delattr(workbook, "CalamineWorkbook")
    with pytest.raises(UserError, match=r"binary workbook \(\.xlsb\)"):
        parse_table(edit_archive(SMALL_XLSX, {part: b"\x83\x01\x00"}), name)


def append_rows(markup):
    edit = {SHEET_PART: lambda xml: xml.replace(b"</sheetData>", f"{markup}</sheetData>".encode())}
    return edit_archive(SMALL_XLSX, edit)


def build_repeated_string_xlsx(row_count):
    row = '<row r="{0}"><c r="A{0}"><v>{0}</v></c><c r="B{0}" t="s"><v>2</v></c></row>'
    return append_rows("".join(row.format(number) for number in range(3, row_count)))


def build_repeated_string_xls():
    cells = (pack_record(0xFD, struct.pack("<HHHI", row, 0, 0, 0)) for row in range(65_000))
    return build_xls([b"".join(cells)], pack_shared_string(LONG_TEXT))


def build_repeated_row_ods(values, row_count):
    row = build_ods_row(values, f'table:number-rows-repeated="{row_count}"')
    return build_ods(f'<table:table table:name="a">{row}</table:table>')


def build_distant_cell_ods(sheet_count):
    rows = build_ods_row([1] * 200) + '<table:table-row table:number-rows-repeated="60000"/>'
    rows += build_ods_row([1])
    tables = (f'<table:table table:name="s{n}">{rows}</table:table>' for n in range(sheet_count))
    return build_ods("".join(tables))


OVERSIZE_BUILDERS = {
    "shared_string.xlsx": lambda: build_repeated_string_xlsx(100_000),
    "shared_string_below_limit.xlsx": lambda: build_repeated_string_xlsx(30_000),
    "shared_string.xls": build_repeated_string_xls,
    "repeated_text.ods": lambda: build_repeated_row_ods([1, LONG_TEXT], 100_000),
    "repeated_spaces.ods": lambda: build_repeated_row_ods(['<text:s text:c="2000000000"/>'], 1),
    "far_cells_11_sheets.xls": (FAULTS / "far_cells_11_sheets.xls").read_bytes,
    "understated.xls": lambda: build_xls(
        [
            pack_record(0x200, struct.pack("<IIHHH", 0, 1, 0, 1, 0))
            + pack_number(0, 0)
            + pack_number(65_535, 255)
        ]
        * 8
    ),
    "overstated.xls": lambda: build_xls(
        [pack_record(0x200, struct.pack("<IIHHH", 0, 2**31, 0, 256, 0)) + pack_number(0, 0)]
    ),
    "far_cell.xlsx": lambda: append_rows('<row r="999999"><c r="CV999999"><v>1</v></c></row>'),
    "far_cell_without_reference.xlsx": lambda: append_rows(
        f'<row r="999999">{"<c><v>1</v></c>" * 100}</row>'
    ),
    "far_cells.ods": lambda: build_distant_cell_ods(8),
}
INSPECT_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2_000_000 << 10,) * 2)
from ssdesk.core.errors import UserError
from ssdesk.data.read import read_table
for path in sys.argv[1:]:
    try:
        print(path, read_table(path).row_count, flush=True)
    except UserError as error:
        print(path, "refused" if " GB" in str(error) else error, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_oversize_workbooks_are_refused_within_two_gigabytes(tmp_path):
    files = {name: build() for name, build in OVERSIZE_BUILDERS.items()}
    expected = dict.fromkeys(files, "refused")
    files["valid.xlsx"], expected["valid.xlsx"] = build_repeated_string_xlsx(1002), "1000"
    # A distant cell that has a style and no value is not loaded.
    files["styled.xlsx"] = append_rows('<row r="999999"><c r="XFD999999" s="0"/></row>')
    expected["styled.xlsx"] = "1"
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    result = subprocess.run(
        [sys.executable, "-c", INSPECT_SCRIPT, *files],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert dict(line.split(" ", 1) for line in result.stdout.splitlines()) == expected
