"""The size and styles of the sheets in an .xls file, from its BIFF5 or BIFF8 records ([MS-XLS])."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from python_calamine import PasswordError

from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import SheetSize, check_shape
from ssdesk.data.readers.sheet_styles import GENERAL, MergedRange, NumberFormat, StyleCollector

_BOF, _EOF, _CONTINUE, _FILE_PASS, _BOUND_SHEET = 0x809, 0x0A, 0x3C, 0x2F, 0x85
_SST, _FORMAT, _XF, _DIMENSIONS, _ROW, _COL_INFO = 0xFC, 0x41E, 0xE0, 0x200, 0x208, 0x7D
_FORMULA, _LABEL_SST, _MUL_RK, _MERGE_CELLS = 0x06, 0xFD, 0xBD, 0xE5
# Number, RK, BoolErr, Label and RString also start with a row, a column and an XF index.
_CELL_RECORDS = frozenset({_FORMULA, _LABEL_SST, _MUL_RK, 0x203, 0x27E, 0x205, 0x204, 0xD6})
_BIFF8 = b"\x00\x06"
_MAX_COLUMNS = 256
_PROGRESS_BYTES = 1 << 20
_unpack_header = struct.Struct("<HH").unpack_from
_unpack_cell = struct.Struct("<HHH").unpack_from


@dataclass
class _SheetScan:
    styles: StyleCollector = field(default_factory=StyleCollector)
    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    declared_area: int = 0  # calamine reserves this many cells, however few there are.
    cell_count: int = 0
    text_bytes: int = 0
    has_formulas: bool = False

    @property
    def area(self) -> int:
        if not self.rows:
            return 0
        return (max(self.rows) - min(self.rows) + 1) * (max(self.columns) - min(self.columns) + 1)


class XlsReader:
    def __init__(self, name: str, stream: bytes) -> None:
        self._name, self._stream = name, stream
        self._is_biff8 = stream[4:6] == _BIFF8
        self._sheet_offsets: list[int] = []
        self._cell_formats: list[NumberFormat] = []
        self._string_lengths: list[int] = []
        self._sheets: list[StyleCollector] = []
        self._read_globals()

    def check_workbook(self, reporter: ProgressReporter) -> None:
        """calamine loads every sheet on opening, and copies the one that is requested."""
        size, total_area, max_area = SheetSize(), 0, 0
        for offset in self._sheet_offsets:
            scan = self._scan_records(offset, (), reporter)
            self._sheets.append(scan.styles)
            total_area += scan.area
            max_area = max(max_area, scan.area + scan.declared_area)
            check_shape(self._name, total_area // _MAX_COLUMNS, _MAX_COLUMNS)
            size.rectangle_cell_count += scan.area * (1 + scan.has_formulas)
            size.filled_cell_count += scan.cell_count
            size.repeated_text_bytes += scan.text_bytes
        size.rectangle_cell_count += max_area
        size.check_loadable(self._name)

    def scan_sheet(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        return self._sheets[sheet_index]

    def read_number_formats(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        offset = self._sheet_offsets[sheet_index]
        return self._scan_records(offset, self._cell_formats, reporter).styles

    def list_number_formats(self) -> Sequence[NumberFormat]:
        return self._cell_formats

    def _iterate_records(self, offset: int) -> Iterator[tuple[int, int, int]]:
        """Yield the type, start and stop of each record's body in the substream at `offset`."""
        stream, depth = self._stream, 0
        last_offset = len(stream) - 4
        while offset <= last_offset:
            record_type, length = _unpack_header(stream, offset)
            start, offset = offset + 4, offset + 4 + length
            if record_type == _BOF:
                depth += 1  # An embedded chart is a nested substream.
            elif record_type == _EOF:
                depth -= 1
                if depth <= 0:
                    return
            elif depth <= 1:
                yield record_type, start, offset

    def _read_globals(self) -> None:
        codes: dict[int, NumberFormat] = {}
        format_ids: list[int] = []
        string_records: list[bytes] = []
        previous_type = 0
        for record_type, start, stop in self._iterate_records(0):
            body = self._stream[start:stop]
            record_type = previous_type = previous_type if record_type == _CONTINUE else record_type
            if record_type == _FILE_PASS:
                raise PasswordError
            if record_type == _BOUND_SHEET:
                self._sheet_offsets.append(int.from_bytes(body[:4], "little"))
            elif record_type == _SST:
                string_records.append(body)
            elif record_type == _XF:
                format_ids.append(int.from_bytes(body[2:4], "little"))
            elif record_type == _FORMAT:
                codes[int.from_bytes(body[:2], "little")] = self._decode_format(body)
        codes[0] = GENERAL
        self._cell_formats = [codes.get(format_id, format_id) for format_id in format_ids]
        self._string_lengths = _measure_shared_strings(string_records)

    def _decode_format(self, body: bytes) -> NumberFormat:
        if self._is_biff8:
            code = body[5:].decode("utf-16-le" if body[4] & 1 else "latin-1", "replace")
        else:
            code = body[3:].decode("cp1252", "replace")
        return GENERAL if code.lower() == "general" else code

    def _scan_records(
        self, offset: int, cell_formats: Sequence[NumberFormat], reporter: ProgressReporter
    ) -> _SheetScan:
        scan, stream, lengths = _SheetScan(), self._stream, self._string_lengths
        formats = dict(enumerate(cell_formats))
        for record_type, start, stop in self._iterate_records(offset):
            if start >= offset:
                reporter.report_progress(start / len(stream), "Unpacking the workbook")
                offset = start + _PROGRESS_BYTES
            if record_type not in _CELL_RECORDS:
                self._scan_layout_record(record_type, stream[start:stop], scan)
                continue
            row, column, _ = _unpack_cell(stream, start)
            cell_count = (stop - start - 6) // 6 if record_type == _MUL_RK else 1
            scan.rows.add(row)
            scan.columns.update((column, column + cell_count - 1))
            scan.cell_count += cell_count
            if record_type == _LABEL_SST:
                index = int.from_bytes(stream[start + 6 : start + 10], "little")
                scan.text_bytes += lengths[index] if index < len(lengths) else 0
            elif record_type == _FORMULA:
                scan.has_formulas = True
            for index in range(cell_count) if formats else ():
                code = formats.get(_unpack_header(stream, start + 2 + 6 * index)[1], GENERAL)
                scan.styles.set_number_format(row + 1, column + index, code)
        return scan

    def _scan_layout_record(self, record_type: int, body: bytes, scan: _SheetScan) -> None:
        if record_type == _ROW:
            row, height, flags = struct.unpack_from("<H4xH4xH", body)
            if flags & 0x20 or (flags & 0x40 and height == 0):  # fDyZero, or a custom height of 0.
                scan.styles.hidden_rows.append(range(row + 1, row + 2))
        elif record_type == _COL_INFO:
            first, last, width, flags = struct.unpack_from("<HHH2xH", body)
            if flags & 1 or width == 0:
                scan.styles.hidden_columns.append(range(first, last + 1))
        elif record_type == _MERGE_CELLS:
            scan.styles.merged_ranges += [
                MergedRange(range(top + 1, bottom + 2), range(left, right + 1))
                for top, bottom, left, right in struct.iter_unpack("<4H", body[2:])
            ]
        elif record_type == _DIMENSIONS:
            top, bottom, left, right = struct.unpack_from("<IIHH" if body[13:] else "<HHHH", body)
            scan.declared_area += max(0, bottom - top) * max(0, right - left)


def _measure_shared_strings(records: Sequence[bytes]) -> list[int]:
    """Each string's stored size in bytes, from an SST record and its Continue records."""
    data = b"".join(records)
    boundaries = accumulate(map(len, records))
    lengths, offset, boundary = [], 8, 0
    while offset + 3 <= len(data):
        start = offset
        character_count, flags = struct.unpack_from("<HB", data, offset)
        run_bytes, phonetic_bytes = 2 * bool(flags & 8), 4 * bool(flags & 4)
        offset += 3 + run_bytes
        suffix_bytes = 4 * int.from_bytes(data[offset - run_bytes : offset], "little")
        suffix_bytes += int.from_bytes(data[offset : offset + phonetic_bytes], "little")
        offset += phonetic_bytes
        while character_count and offset < len(data):
            while boundary < offset:
                boundary = next(boundaries)
            if boundary == offset:  # Characters that continue in a new record restate their width.
                flags, offset = data[offset], offset + 1
                continue
            width = 1 + (flags & 1)
            count = min(character_count, -((offset - boundary) // width))
            character_count -= count
            offset += count * width
        lengths.append(offset - start)
        offset += suffix_bytes
    return lengths
