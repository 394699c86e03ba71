import csv
import io
import zipfile

import xlsxwriter

from ssdesk.data.read import read_source
from ssdesk.data.table import ReadOptions, Source


def parse_table(data, name="table.csv", target=None, **options):
    data = data.encode() if isinstance(data, str) else data
    return read_source(Source(name, data), ReadOptions(**options), target=target)


def format_column(table, name):
    column = table.get_column(name)
    return [column.format_cell(row) for row in range(table.row_count)]


def describe_columns(table):
    return [
        (column.name, column.kind, column.role, format_column(table, column.name))
        for column in table.columns
    ]


def parse_column(cells, name="x", separator=",", **options):
    """Parse a table that has `cells` and a class column."""
    rows = [[name, "class"], *([cell, "ab"[row % 2]] for row, cell in enumerate(cells))]
    return parse_table(build_csv(rows, delimiter=separator), **options)


def build_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def build_xlsx(**sheets):
    file = io.BytesIO()
    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "default_date_format": "yyyy-mm-dd",
        "in_memory": True,
    }
    with xlsxwriter.Workbook(file, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return file.getvalue()


def build_minimal_ods(rows_xml):
    file = io.BytesIO()
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="one">{rows_xml}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def find_notices(table, code):
    return [notice for notice in table.notice_records if notice.code == code]


def has_notice(table, code, **parameters):
    """Whether a notice has this `code` and at least these `parameters`."""
    return any(parameters.items() <= each.parameters.items() for each in find_notices(table, code))
