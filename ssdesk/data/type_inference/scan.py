"""A single pass over a table's cells, which stores each column compactly until it is typed."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import closing

import numpy as np

from ssdesk.core.progress import ProgressReporter
from ssdesk.data.formula_escaping import unescape_formula
from ssdesk.data.limits import MAX_NOTE_ROWS, check_shape
from ssdesk.data.readers.cells import Cells, TextArray, unquote_text_formula
from ssdesk.data.readers.csv_parser import factorize_strings
from ssdesk.data.type_inference.chunks import (
    CELL_SEPARATOR,
    ColumnChunk,
    ScannedColumn,
)
from ssdesk.data.type_inference.conventions import RECENT_SPREADSHEET_ERRORS
from ssdesk.data.type_inference.missing_values import COMMON_NUMERIC_MARKERS, MISSING_MARKERS
from ssdesk.data.type_inference.numeric import MAX_EXACT_DIGITS

_CHUNK_ROW_COUNT = 1 << 16


def find_plain_numeric_columns(cells: Cells) -> list[int]:
    """The columns whose sampled rows pandas' number parser and ours read identically."""
    markers = "|".join(map(re.escape, COMMON_NUMERIC_MARKERS))
    mark = re.escape(cells.decimal)
    integer = rf"(?:0|[1-9][0-9]{{0,{MAX_EXACT_DIGITS - 1}}})"
    number = rf"[-+]?(?:{integer}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    pattern = re.compile(f"(?:(?:{number}|{markers}){CELL_SEPARATOR})*+")
    return [
        index
        for index, texts in enumerate(zip(*cells.sample, strict=True))
        if any(texts) and pattern.fullmatch(CELL_SEPARATOR.join(texts) + CELL_SEPARATOR)
    ]


def scan_columns(
    source_name: str,
    cells: Cells,
    column_indices: Collection[int],
    numeric_indices: Sequence[int],
    reporter: ProgressReporter,
) -> dict[int, ScannedColumn]:
    """Read `column_indices`. The reader may parse `numeric_indices` without keeping their text."""
    columns = {index: ScannedColumn() for index in column_indices}
    block_slots = [slot for slot, index in enumerate(numeric_indices) if index in columns]
    slot_by_index = {numeric_indices[each]: slot for slot, each in enumerate(block_slots)}
    has_all_slots = len(block_slots) == len(numeric_indices)
    numbers = np.empty((len(block_slots), cells.max_row_count))  # Untouched pages take no memory.
    markers, row_count = _collect_missing_markers(cells), 0
    with closing(cells.iterate_blocks(numeric_indices, reporter)) as blocks:
        for block in blocks:
            rows = slice(row_count, row_count + block.record_count)
            check_shape(source_name, rows.stop - MAX_NOTE_ROWS, len(cells.header))
            if block_slots and len(block.numbers):
                numbers[:, rows] = block.numbers if has_all_slots else block.numbers[block_slots]
            for index in columns.keys() & block.texts.keys():
                if index in slot_by_index:
                    numbers[slot_by_index[index], rows] = np.nan
                for offset in range(0, block.record_count, _CHUNK_ROW_COUNT):
                    texts = block.texts[index][offset : offset + _CHUNK_ROW_COUNT]
                    chunk = _create_chunk(row_count + offset, texts, markers, cells)
                    columns[index].chunks.append(chunk)
            row_count = rows.stop
    for index, column in columns.items():
        column.row_count = row_count
        if index in slot_by_index:
            column.numbers = numbers[slot_by_index[index], :row_count]
    return columns


def _collect_missing_markers(cells: Cells) -> frozenset[str]:
    options = cells.resolved_options
    markers = MISSING_MARKERS.union(
        RECENT_SPREADSHEET_ERRORS if options.applies_conventions else ()
    )
    return markers.difference(map(str.strip, options.not_missing)).union(
        [""], map(str.strip, options.missing)
    )


def _create_chunk(
    start: int, column_texts: TextArray, missing_markers: frozenset[str], cells: Cells
) -> ColumnChunk:
    codes, texts = factorize_strings(column_texts)
    joined = CELL_SEPARATOR.join(texts)
    if cells.dialect is not None and "'" in joined:
        texts = list(map(unescape_formula, texts))
    if "=" in joined and cells.resolved_options.applies_conventions:
        texts = list(map(unquote_text_formula, texts))
    if not joined.isascii():
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    texts = list(map(str.strip, texts))
    if not missing_markers.isdisjoint(texts):
        is_present = np.array([text not in missing_markers for text in texts])
        codes = np.where(is_present, is_present.cumsum() - 1, -1)[codes]
        texts = [text for text in texts if text not in missing_markers]
    return ColumnChunk(start, codes.astype(np.int32), CELL_SEPARATOR.join(texts))
