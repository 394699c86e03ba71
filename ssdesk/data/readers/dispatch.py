"""Open a source with the reader for its format, or reopen the source of an existing table.

The format is detected from the content, since suffixes are often wrong. The reader of a binary
format is imported on first use, so that a CSV file loads none of their libraries.
"""

from collections.abc import Generator, Sequence

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.readers.arff import is_arff, open_arff
from ssdesk.data.readers.cells import Block, Cells, build_column_names, compute_sample_size
from ssdesk.data.readers.decoding import read_text
from ssdesk.data.readers.delimited import open_delimited
from ssdesk.data.readers.json_lines import is_json_lines, open_json_lines
from ssdesk.data.readers.signatures import is_parquet, is_stata, is_workbook
from ssdesk.data.table import ReadOptions, Source, SourceLayout, Table, TableSource


def open_cells(
    source: Source,
    options: ReadOptions,
    reporter: ProgressReporter,
    stored_layout: SourceLayout | None = None,
) -> Cells:
    _check_options(options)
    if is_workbook(source):
        from ssdesk.data.readers.workbook import open_workbook

        return open_workbook(source, options, reporter, stored_layout)
    if is_parquet(source):
        from ssdesk.data.readers.parquet import open_parquet

        return open_parquet(source, options, reporter)
    if is_stata(source):
        from ssdesk.data.readers.stata import open_stata

        return open_stata(source, options)
    text = read_text(source, options.encoding, reporter.create_subrange(0, 0.5))
    if is_json_lines(text):
        return open_json_lines(text, options, reporter.create_subrange(0.5, 1))
    if is_arff(text):
        return open_arff(text, options, reporter.create_subrange(0.5, 1))
    return open_delimited(text, options, reporter.create_subrange(0.5, 1), stored_layout)


def _check_options(options: ReadOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise UserError(f"decimal={options.decimal!r} is invalid.", "Expected: '.' or ','.")
    if options.date_order not in (None, "day", "month"):
        raise UserError(f"date_order={options.date_order!r} is invalid.", "Expected: day or month.")
    if (options.header_row or 0) < 0:
        raise UserError(
            f"header_row={options.header_row} is invalid.",
            "Expected: a row number from 1, or 0 for no header.",
        )


_BLOCK_CELLS = 100_000


def open_source_cells(table: Table, source: TableSource, reporter: ProgressReporter) -> Cells:
    """Return cells that have exactly the rows that `source` contributes to `table`.

    They come from its file or, if it has no layout, from the table's typed columns.
    """
    if source.layout is None:
        return _convert_columns(table)
    cells = open_cells(source.file, source.resolved_options, reporter, source.layout)
    cells = cells.with_created_columns()
    if unknown_names := table.columns_by_name.keys() - set(build_column_names(cells)[0]):
        raise UserError(
            f"The project has a column {quote_text(min(unknown_names))} that "
            f"{source.file.name} lacks.",
            "Open an earlier copy of the project, or the source file itself.",
        )
    return cells


def _convert_columns(table: Table) -> Cells:
    header = tuple(table.columns_by_name)

    def get_texts(start: int, row_count: int) -> list[list[str]]:
        rows = range(start, min(table.row_count, start + row_count))
        return [list(map(column.format_cell, rows)) for column in table.columns]

    def read_records(
        numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        block_size = 1 + _BLOCK_CELLS // len(header)
        for start in range(0, table.row_count, block_size):
            reporter.report_progress(start / table.row_count, "Reading the rows")
            texts = np.array(get_texts(start, block_size), dtype=object)
            yield Block(texts.shape[1], dict(enumerate(texts)))

    return Cells(
        header=header,
        sample=list(map(list, zip(*get_texts(0, compute_sample_size(len(header))), strict=True))),
        read_records=read_records,
        max_row_count=table.row_count,
        resolved_options=table.used,
        layout=SourceLayout.from_rows(header, table.row_count),
    )
