"""Detect a row in which an unquoted separator moved a cell into the empty last column.

Its surplus cell is empty, like that of a row that merely ends with a separator.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.data.readers.cells import Row
from ssdesk.data.readers.csv_parser import decode_line, split_rows
from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.table import Dialect


@dataclass(frozen=True)
class ShiftDetector:
    text: DecodedText
    dialect: Dialect
    column_count: int
    header: Row
    head_rows: Sequence[Row]  # The first records.

    @cached_property
    def _usual_length(self) -> int:
        return max(self.column_count, mode([len(row) for row in self.head_rows if any(row)] or [0]))

    @cached_property
    def _last_index(self) -> int:
        """Of the last named column: every line may end with a separator."""
        named_indices = [index for index, name in enumerate(self.header) if name.strip()]
        return max(named_indices, default=self.column_count - 1)

    def check_chunk(self, start: int, stop: int, max_length: int) -> None:
        """Refuse an overlong row whose last cell occurs in no row of the usual length.

        The chunk lies between the offsets `start` and `stop`, and has up to `max_length` cells.
        """
        usual_length = self._usual_length
        if max_length <= usual_length:
            return
        usual_cells = {
            self._get_last_cell(row)
            for row in self.head_rows
            if len(row) <= usual_length and any(row)
        }
        suspects: dict[str, int] = {}  # The first line index of each last cell.
        for line_index, row in self._split_chunk(start, stop):
            if len(row) <= usual_length:
                usual_cells.add(self._get_last_cell(row))
            elif not "".join(row[self._last_index + 1 :]).strip():
                suspects.setdefault(self._get_last_cell(row), line_index)
        for cell, line_index in suspects.items():
            if "" in usual_cells and cell not in usual_cells:
                raise UserError(
                    f"Line {self.text.get_line_number(start) + line_index:,} of {self.text.name} "
                    f"has more than the table's {format_count(self.column_count, 'cell')}, so "
                    f"{quote_text(cell[:60])} may be in the wrong column.",
                    "Put quotes around a cell that holds the separator, or remove the final one.",
                )

    def _get_last_cell(self, row: Row) -> str:
        return "".join(row[self._last_index : self._last_index + 1]).strip()

    def _split_chunk(self, start: int, stop: int) -> Iterator[tuple[int, Row]]:
        """Yield each record that has a cell, with the index of its last line."""
        line_index = -1

        def read_lines() -> Iterator[str]:
            nonlocal line_index
            for line in self.text.data[start:stop].splitlines(keepends=True):
                line_index += 1
                yield decode_line(line, self.dialect)

        return ((line_index, row) for row in split_rows(read_lines(), self.dialect) if any(row))
