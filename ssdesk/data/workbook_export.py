"""Export a table as a copy of its workbook, with added columns and a filled class column."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.class_cells import convert_class_names
from ssdesk.data.files import atomic_write
from ssdesk.data.ooxml_package import OoxmlPackage
from ssdesk.data.readers.archive import open_archive
from ssdesk.data.readers.cells import build_column_names
from ssdesk.data.readers.dispatch import open_source_cells
from ssdesk.data.readers.signatures import ZIP_SIGNATURE
from ssdesk.data.readers.workbook import locate_sheet
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import LABEL_COLUMN, Table
from ssdesk.data.writers.workbook_copy.markup import iterate_elements
from ssdesk.data.writers.workbook_copy.package import (
    PREDICTED_TINT,
    UNSURE_TINT,
    ColumnEdit,
    WorkbookCopier,
)

_PLAIN_REMEDY = "Export the plain table instead."
# Excel refuses a file whose suffix does not match its workbook part's content type.
_SUFFIXES_BY_CONTENT_TYPE = {
    "sheet.macroEnabled.main+xml": ".xlsm",
    "template.macroEnabled.main+xml": ".xltm",
    "template.main+xml": ".xltx",
}


def has_workbook(table: Table) -> bool:
    return any(source.sheets for source in table.sources)


def get_copy_suffix(table: Table) -> str:
    """The suffix of a copy of the table's workbook. Raises UserError if no copy is possible."""
    source, name = table.sources[0], table.source.name
    if len(table.sources) > 1:
        cause = f"The table has rows from {len(table.sources)} files, which one copy cannot hold."
    elif not source.sheets:
        cause = f"{name} is not a workbook."
    elif not (content_types := _read_content_types(table)):
        cause = f"{name} is an .xls or .ods workbook. Only .xlsx and .xlsm can be copied whole."
    elif source.layout is None:
        cause = f"The project's rows cannot be aligned with {name}."
    elif not source.layout.header_row:
        cause = f"The table in {name} has no header row for the names of the added columns."
    else:
        suffixes = (
            suffix
            for content_type in content_types
            for ending, suffix in _SUFFIXES_BY_CONTENT_TYPE.items()
            if content_type.endswith(ending)
        )
        return next(suffixes, ".xlsx")
    raise UserError(cause, _PLAIN_REMEDY)


def _read_content_types(table: Table) -> list[str]:
    """Empty unless the source is an Office Open XML package."""
    if not table.source.data.startswith(ZIP_SIGNATURE):
        return []
    package = OoxmlPackage(open_archive(table.source))
    if (part := package.get_part("[Content_Types].xml")) is None:
        return []
    xml = package.archive.read(part).decode(errors="replace")
    elements = (*iterate_elements(xml, "Override"), *iterate_elements(xml, "Default"))
    return [element.get_text("ContentType") for element in elements]


def check_copy_path(table: Table, path: Path) -> None:
    if path.suffix.lower() != (suffix := get_copy_suffix(table)):
        raise UserError(
            f"A copy of {table.source.name} cannot be named {path.name}.", f"Use {suffix}."
        )


class WorkbookExport:
    """Surveys the table's sheet on construction. `class_name` need not be one of its columns."""

    def __init__(self, table: Table, class_name: str | None, reporter: ProgressReporter) -> None:
        source = table.sources[0]
        assert source.layout is not None
        self._table, self._class_name, layout = table, class_name, source.layout
        self._cells = open_source_cells(table, source, reporter.create_subrange(0, 0.4))
        sheet_index, self._first_column = locate_sheet(source.file, self._cells)
        names = build_column_names(self._cells)[0][: len(layout.header)]
        self._column_indices = {name: self._first_column + i for i, name in enumerate(names)}
        row_numbers = layout.first_row + layout.get_record_indices()
        rows = range(layout.header_row, layout.first_row + layout.record_count)
        self._offsets, self._offset_count = row_numbers - rows[1], len(rows) - 1
        with self._convert_errors():
            self._copier = WorkbookCopier(
                OoxmlPackage(open_archive(source.file)),
                sheet_index,
                rows,
                self._column_indices.get(class_name or ""),
                reporter.create_subrange(0.4, 1),
            )
        # The rows whose class cell holds a formula or is merged, and so cannot be filled.
        self.is_locked: Bools = np.isin(row_numbers, list(self._copier.survey.locked_rows))

    def write_copy(
        self,
        path: Path,
        added: Mapping[str, Any],
        filled: pd.Categorical | None,
        is_predicted: Bools,
        is_unsure: Bools,
        reporter: ProgressReporter,
    ) -> None:
        """`added` and `filled` are as in `write_table`."""
        tint_codes = np.where(is_unsure, 1, np.where(is_predicted, 0, -1))
        tints = self._align_with_sheet(tint_codes, [PREDICTED_TINT, UNSURE_TINT], None)
        edits = []
        if self._class_name is not None and filled is not None:
            index, values = self._column_indices.get(self._class_name), list(filled.categories)
            if index is not None:
                cell_index = index - self._first_column
                values = convert_class_names(values, self._cells, cell_index, reporter)
            cells = self._align_with_sheet(filled.codes, values, None)
            edits.append(ColumnEdit(self._class_name, index, cells, tints))
        # The columns of an earlier export that this one lacks are emptied.
        stale_names = filter(is_added_column, self._column_indices)
        for name in dict.fromkeys([*added, *stale_names]):
            codes, distinct = pd.factorize(added.get(name, np.full(len(self._offsets), np.nan)))
            cells = self._align_with_sheet(codes, distinct.tolist(), "")
            index = self._column_indices.get(name)
            edits.append(ColumnEdit(name, index, cells, tints if name == LABEL_COLUMN else None))
        with atomic_write(path) as file, self._convert_errors():
            self._copier.write_copy(file, edits, reporter)

    def _align_with_sheet(self, codes: Ints, values: Sequence[Any], missing: Any) -> list[Any]:
        """An item per sheet row below the header: `missing` for code -1, None outside the data."""
        cells = np.full(self._offset_count, None, dtype=object)
        cells[self._offsets] = np.array([*values, missing], dtype=object)[codes]
        return list(cells)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """The reader has not opened every part, so a copy can still meet a damaged one."""
        try:
            yield
        except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"{self._table.source.name} cannot be copied, since a part of it is damaged or is "
                "not in UTF-8.",
                _PLAIN_REMEDY,
            ) from error
