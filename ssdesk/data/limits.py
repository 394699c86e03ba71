"""Size limits on a table, and the memory estimate for loading a workbook."""

import sys
from dataclasses import dataclass

from ssdesk.core.errors import UserError
from ssdesk.core.out_of_memory import can_allocate

MAX_ROWS = 5_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
MAX_CLASSES = 500
MAX_BYTES = 4 << 30
MAX_NOTE_ROWS = 100  # The last rows may be notes, which count towards no limit.
MAX_REPEATED_TEXT_BYTES = 1 << 30

_RECTANGLE_CELL_BYTES = 32
_FILLED_CELL_BYTES = 112  # An entry in a vector that grows by doubling, and a string's heap block.
_TEXT_COPY_COUNT = 3  # calamine's, a Python string, and the joined texts of a column.
_THREAD_BYTES = 80 << 20  # The loading thread's stack and malloc arena.


def check_byte_count(name: str, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise UserError(
            f"{name} holds {byte_count / 2**30:,.1f} GB; the limit is {MAX_BYTES >> 30} GB.",
            "Split it, or remove columns that you do not need.",
        )


def check_shape(name: str, row_count: int, column_count: int) -> None:
    for count, limit, noun in (
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise UserError(
                f"{name} exceeds the limit of {limit:,} {noun}.",
                "Split it, or remove rows or columns that you do not need.",
            )


@dataclass
class SheetSize:
    """What calamine allocates for sheets: a dense rectangle, and a copy of each cell's text.

    A failed allocation in calamine aborts the process, so the size is checked before loading.
    """

    rectangle_cell_count: int = 0
    filled_cell_count: int = 0
    repeated_text_bytes: int = 0  # Shared strings and repeated cells, once per cell.
    stored_text_bytes: int = 0  # An upper bound on the text that is stored once per use.

    @property
    def peak_bytes(self) -> int:
        byte_count = (
            _THREAD_BYTES
            + _RECTANGLE_CELL_BYTES * self.rectangle_cell_count
            + _FILLED_CELL_BYTES * self.filled_cell_count
            + _TEXT_COPY_COUNT * self.repeated_text_bytes
            + self.stored_text_bytes
        )
        return min(byte_count, sys.maxsize)

    def is_loadable(self) -> bool:
        return self.repeated_text_bytes <= MAX_REPEATED_TEXT_BYTES and can_allocate(self.peak_bytes)

    def check_loadable(self, name: str) -> None:
        if self.repeated_text_bytes > MAX_REPEATED_TEXT_BYTES:
            raise UserError(
                f"{name} repeats text in so many cells that it expands to "
                f"{self.repeated_text_bytes / 2**30:,.1f} GB; "
                f"the limit is {MAX_REPEATED_TEXT_BYTES >> 30} GB.",
                "Split it, or delete the columns of long text.",
            )
        if not can_allocate(self.peak_bytes):
            raise UserError(
                f"{name} needs about {self.peak_bytes / 2**30:,.1f} GB of memory to load its used "
                "ranges, which is more than is available.",
                "Delete distant cells and unused sheets, or save the sheet as CSV.",
            )
