"""Hidden sheets, rows and columns do not become visible."""

import csv
import io
import re
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.export import write_table
from ssdesk.data.read import get_sheet_names, read_table
from ssdesk.data.readers.sheet_styles import IndexRanges
from ssdesk.data.readers.workbook import find_format_1_sheet
from ssdesk.data.source import load_source
from tests.data.helpers import has_notice, parse_table
from tests.data.workbook_builders import build_ods, build_ods_row, edit_archive

FAULTS = Path(__file__).parent / "faults"
SHEET_PART = "xl/worksheets/sheet1.xml"
HEADER = ["zip", "rate", "salary", "bonus", "label"]
ROWS = [[500 + n % 3, n / 16, 50_000 + 7 * n, 900 + n * n, "ab"[n % 2]] for n in range(1, 13)]


def build_hidden_xlsx(top=0, left=0):
    """Hides the columns salary and bonus, and the data rows at indices 2 and 4."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(top + index, left, row)
        sheet.set_column(left + 2, left + 3, options={"hidden": True, "level": 1})
        sheet.set_column(left + 4, left + 4, options={"collapsed": True})
        for index in (3, 5):
            sheet.set_row(top + index, options={"hidden": True})
    return file.getvalue()


def edit_sheet(*substitutions):
    def edit_part(xml):
        for pattern, replacement in substitutions:
            xml, match_count = re.subn(pattern, replacement, xml)
            assert match_count
        return xml

    return edit_archive(build_hidden_xlsx(), {SHEET_PART: edit_part})


def build_hidden_ods():
    rows = [build_ods_row(row) for row in [HEADER, *ROWS]]
    rows[3] = build_ods_row(ROWS[2], 'table:visibility="filter"')
    rows[5] = f'<table:table-row-group table:display="false">{rows[5]}</table:table-row-group>'
    columns = (
        '<table:table-column table:number-columns-repeated="2"/>'
        '<table:table-column table:visibility="collapse"/>'
        '<table:table-column table:style-name="zero"/><table:table-column/>'
        '<table:table-column table:number-columns-repeated="16000" table:visibility="collapse"/>'
    )
    style = (
        '<style:style style:name="zero" style:family="table-column">'
        '<style:table-column-properties style:column-width="0cm"/></style:style>'
    )
    cover = f'<table:table table:name="Cover">{build_ods_row(["Notes"])}</table:table>'
    table = f'<table:table table:name="Data">{columns}{"".join(rows)}</table:table>'
    return build_ods(cover + table, style)


SOURCE_BUILDERS = {
    "xlsx": build_hidden_xlsx,
    "offset": lambda: build_hidden_xlsx(top=3, left=2),
    "zero_size": lambda: edit_sheet(
        (rb'(<row [^>]*)hidden="1"', rb'\1ht="0"'),
        (rb'<col min="3"[^>]*>', b'<col min="3" max="4" width="0"/>'),
    ),
    "zero_default_width": lambda: edit_sheet(
        (rb"<sheetFormatPr ", b'<sheetFormatPr defaultColWidth="0" '),
        (rb'<col min="3"[^>]*>', b'<col min="1" max="2" width="9"/>'),
    ),
    "no_references": lambda: edit_sheet((rb' r="\w+"', b"")),
    "prefixed": lambda: edit_sheet(
        (rb"<(/?)(\w)", rb"<\1x:\2"), (b"xmlns=", b"xmlns:x="), (b'hidden="1"', b"hidden='true'")
    ),
    "ods": build_hidden_ods,
    "xls": (FAULTS / "hidden_cells.xls").read_bytes,
}


@pytest.fixture(params=SOURCE_BUILDERS)
def table(request):
    return parse_table(SOURCE_BUILDERS[request.param]())


def read_visible_cells(path):
    sheet = openpyxl.load_workbook(path).active
    hidden_columns = {
        number
        for dimension in sheet.column_dimensions.values()
        if dimension.hidden
        for number in range(dimension.min, dimension.max + 1)
    }
    return [
        [cell.value for cell in row if cell.column not in hidden_columns]
        for row in sheet.rows
        if not sheet.row_dimensions[row[0].row].hidden
    ]


def read_records(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    return list(csv.reader(path.read_text().splitlines()))


def test_hidden_columns_are_named_and_are_not_features(table):
    assert (table.row_count, list(table.X), table.target.name) == (12, ["zip", "rate"], "label")
    assert has_notice(table, "hidden_columns", names=("salary", "bonus"))
    assert has_notice(table, "hidden_rows", row_count=2)


def test_an_xlsx_export_keeps_every_cell_and_hides_the_same_ones(table, tmp_path):
    write_table(table, tmp_path / "out.xlsx")
    assert read_records(tmp_path / "out.xlsx") == [HEADER, *ROWS]
    visible_rows = [HEADER, *(row for index, row in enumerate(ROWS) if index not in (2, 4))]
    assert read_visible_cells(tmp_path / "out.xlsx") == [[*r[:2], r[4]] for r in visible_rows]


def test_a_csv_export_omits_hidden_columns_and_keeps_every_row(table, tmp_path):
    write_table(table, tmp_path / "out.csv")
    header, *records = read_records(tmp_path / "out.csv")
    assert header == ["zip", "rate", "label"]
    assert [float(record[1]) for record in records] == [row[1] for row in ROWS]


@pytest.mark.parametrize("name", ["queue.csv", "queue.xlsx"])
def test_a_selection_of_rows_contains_no_hidden_cell(name, tmp_path):
    table = parse_table(build_hidden_xlsx(top=3, left=2))
    write_table(table, tmp_path / name, row_indices=[7, 2, 0, 4], added={"row": range(12)})
    header, *records = read_records(tmp_path / name)
    assert header == ["zip", "rate", "label", "row"]
    assert [(float(r[1]), int(r[3])) for r in records] == [(ROWS[7][1], 7), (ROWS[0][1], 0)]
    with pytest.raises(UserError, match="hidden"):
        write_table(table, tmp_path / name, row_indices=[2, 4])


def test_a_hidden_column_is_used_on_request():
    assert list(parse_table(build_hidden_xlsx(), kinds={"bonus": "number"}).X) == [
        "zip",
        "rate",
        "bonus",
    ]
    assert parse_table(build_hidden_xlsx(), target="bonus").target.name == "bonus"


@pytest.mark.parametrize("name", ["hidden_sheet.xlsx", "hidden_cells.xls"])
def test_a_very_hidden_sheet_opens_only_by_name_and_is_not_listed(name):
    table = read_table(FAULTS / name)
    assert (table.used.sheet, table.sheets) == ("Data", ("Data",))
    assert get_sheet_names(table.source) == ("Data",)
    with pytest.raises(UserError) as error:
        read_table(FAULTS / name, sheet="Other")
    assert "Payroll" not in " ".join([str(error.value), *table.notices])
    assert read_table(FAULTS / name, sheet="Payroll").used.sheet == "Payroll"


def test_a_hidden_sheet_is_listed_but_opens_only_by_name():
    edit_part = {"xl/workbook.xml": lambda xml: xml.replace(b"veryHidden", b"hidden")}
    data = edit_archive((FAULTS / "hidden_sheet.xlsx").read_bytes(), edit_part)
    table = parse_table(data)
    assert (table.used.sheet, table.sheets) == ("Data", ("Data", "Payroll"))
    assert parse_table(data, sheet="Payroll").used.sheet == "Payroll"


def test_a_format_1_journal_refers_to_the_hidden_sheet_that_was_opened_then():
    assert (
        find_format_1_sheet(load_source(FAULTS / "hidden_sheet.xlsx"), NULL_REPORTER) == "Payroll"
    )
    assert find_format_1_sheet(load_source(FAULTS / "hidden_cells.xls"), NULL_REPORTER) == "Data"
    assert find_format_1_sheet(load_source(FAULTS / "versions.csv"), NULL_REPORTER) is None


def test_index_ranges_merge_overlaps():
    ranges = IndexRanges([range(8, 9), range(2, 5), range(3, 4), range(5, 6), range(7, 7)])
    assert [index for index in range(12) if index in ranges] == [2, 3, 4, 5, 8]
    assert ranges.count_within(range(4, 100)) == 3
