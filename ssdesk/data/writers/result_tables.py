"""Export result tables in any of the table formats."""

from collections.abc import Sequence
from pathlib import Path

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.core.result_table import ResultTable
from ssdesk.data.files import atomic_write, get_table_format
from ssdesk.data.table import Dialect
from ssdesk.data.writers.delimited import format_value, write_csv
from ssdesk.data.writers.json_lines import write_json_lines
from ssdesk.data.writers.xlsx import check_sheet_size, create_workbook


def write_result_tables(tables: Sequence[ResultTable], path: Path) -> None:
    """Write any number of tables as the sheets of an xlsx file, or one in another format."""
    table_format = get_table_format(path)
    if table_format == "xlsx":
        with atomic_write(path) as file, create_workbook(file, NULL_REPORTER) as book:
            for table in tables:
                check_sheet_size(len(table.rows), len(table.header))
                block = list(zip(*table.rows, strict=True))
                book.add_sheet(table.title, table.header, [block], table.percent_columns)
        return
    if len(tables) != 1:
        raise UserError(
            f"{path.name} can hold one table, but there are {len(tables)}.", "Export to .xlsx."
        )
    header = tables[0].header
    columns = [[row[index] for row in tables[0].rows] for index in range(len(header))]
    texts = [list(map(format_value, column)) for column in columns]
    with atomic_write(path) as file:
        if table_format == "jsonl":
            write_json_lines(file, header, [columns])
        elif table_format == "parquet":
            from ssdesk.data.writers.parquet import write_parquet

            write_parquet(file, header, [columns], lambda: [texts], NULL_REPORTER)
        else:
            dialect = Dialect(separator="\t" if table_format == "tsv" else ",")
            write_csv(file, [[[name] for name in header], texts], dialect)
