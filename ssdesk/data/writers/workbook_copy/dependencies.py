"""Find the formulas whose stored values are outdated by a change of cells.

Excel obeys `fullCalcOnLoad`, but LibreOffice recalculates only formulas without a stored value.
The result may include formulas that are not affected, which are then recalculated needlessly.
"""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ssdesk.core.progress import ProgressReporter
from ssdesk.data.ooxml_package import OoxmlPackage, parse_column_letters
from ssdesk.data.readers.sheet_styles import IndexRanges
from ssdesk.data.writers.cell_xml import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS
from ssdesk.data.writers.workbook_copy.markup import (
    CellRange,
    find_element,
    iterate_elements,
    parse_range,
)
from ssdesk.data.writers.workbook_copy.sheet import SheetStream, StaleCells

_COLUMN, _ROW = r"\$?[a-z]{1,3}", r"\$?[0-9]+"
_TOKEN = re.compile(
    r'"[^"]*"'
    r"|(?:(?P<sheet>'(?:[^']|'')+'|(?:\[\d+])?[\w.]+(?::[\w.]+)?)!)?"
    rf"(?:(?P<range>{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})"
    r"(?![\w.(\[])"
    r"|(?P<name>[\w.\\]+)(?P<selector>\[(?:'.|[^][']|\[(?:'.|[^]['])*])*])?)"
)
_CORNER = re.compile(r"(?:(\$?)([a-z]+))?(?:(\$?)([0-9]+))?")
_EXACT_PASS_COUNT = 8  # Later passes mark whole columns, so that a long chain converges quickly.


class _Area(NamedTuple):
    sheet: int
    cells: CellRange


@dataclass
class _FormulaRun:
    """Formulas in consecutive rows that refer to the same columns."""

    area: _Area
    precedents: list[_Area]
    has_stored_value: bool


class _Table(NamedTuple):
    area: _Area
    column_names: list[str]


class DependencyGraph:
    """Names and formulas are compared in lower case."""

    def __init__(self, package: OoxmlPackage, reporter: ProgressReporter) -> None:
        xml = package.archive.read(package.workbook_part).decode()
        sheet_names = [each.get_text("name").lower() for each in iterate_elements(xml, "sheet")]
        self._sheet_indices = {name: index for index, name in enumerate(sheet_names)}
        self._definitions: defaultdict[str, list[str]] = defaultdict(list)
        for element in iterate_elements(xml, "definedName"):
            self._definitions[element.get_text("name").lower()].append(element.content)
        self._areas_by_name: dict[str, list[_Area]] = {}
        worksheet_parts = package.list_related_parts(package.workbook_part, "worksheet")
        parts = enumerate(map(package.find_sheet_part, range(len(sheet_names))))
        self._parts = {index: part for index, part in parts if part in worksheet_parts}
        self._tables = dict(self._read_tables(package))
        self._runs = [
            run
            for index, part in self._parts.items()
            for run in self._read_runs(index, SheetStream(package.archive, part, reporter))
        ]

    def _read_tables(self, package: OoxmlPackage) -> Iterator[tuple[str, _Table]]:
        for index, sheet_part in self._parts.items():
            for part in package.list_related_parts(sheet_part, "table"):
                table = find_element(package.archive.read(part).decode(), "table")
                if table and (cells := parse_range(table.get_text("ref"))):
                    columns = iterate_elements(table.content, "tableColumn")
                    names = [column.get_text("name").lower() for column in columns]
                    yield table.get_text("displayName").lower(), _Table(_Area(index, cells), names)

    def _read_runs(self, sheet: int, stream: SheetStream) -> Iterator[_FormulaRun]:
        last_runs: dict[int, _FormulaRun] = {}
        formula_tag, value_pattern = (
            f"<{stream.prefix}f",
            re.compile(rf"<{stream.prefix}v\b[^>/]*>[^<]"),
        )
        for row in stream.iterate_rows():
            for cell in stream.parse_cells(row) if formula_tag in row.content else ():
                content = cell.match[2] or ""
                formula = find_element(content, "f") if formula_tag in content else None
                if formula is None or not formula.content:  # A shared formula's first cell has it.
                    continue
                cells = parse_range(formula.get_text("ref"))
                cells = cells or CellRange(cell.column, row.number, cell.column, row.number)
                is_shared = formula.get_text("t") == "shared"
                extent = (
                    (cells.right - cells.left, cells.bottom - cells.top) if is_shared else (0, 0)
                )
                precedents = list(self._parse_formula(formula.content, sheet, extent))
                has_value = is_shared or bool(value_pattern.search(content))
                run = _FormulaRun(_Area(sheet, cells), precedents, has_value)
                if not (cell.column in last_runs and _extend_run(last_runs[cell.column], run)):
                    last_runs[cell.column] = run
                    yield run

    def _parse_formula(
        self, markup: str, sheet: int, extent: tuple[int, int] = (0, 0)
    ) -> Iterator[_Area]:
        """The areas that a formula reads if it is shared by `extent` more columns and rows."""
        for token in _TOKEN.finditer(html.unescape(markup).lower()):
            if token["range"]:
                cells = _parse_reference(token["range"], extent)
                yield from (
                    _Area(index, cells) for index in self._find_sheets(token["sheet"], sheet)
                )
            elif token["name"] in self._tables:
                yield _select_columns(self._tables[token["name"]], token["selector"] or "")
            elif token["name"] in self._definitions:
                yield from self._resolve_name(token["name"], sheet)

    def _resolve_name(self, name: str, sheet: int) -> list[_Area]:
        if name not in self._areas_by_name:
            self._areas_by_name[name] = []  # Ends a circular definition.
            # A relative reference in a name depends on the cell that uses it.
            extent = MAX_SHEET_COLUMNS, MAX_SHEET_ROWS
            formulas = (
                self._parse_formula(each, sheet, extent) for each in self._definitions[name]
            )
            self._areas_by_name[name] = list({area for areas in formulas for area in areas})
        return self._areas_by_name[name]

    def _find_sheets(self, prefix: str | None, own_sheet: int) -> range:
        """`prefix` names a sheet, a span of sheets, or a sheet of another workbook."""
        if prefix is None:
            return range(own_sheet, own_sheet + 1)
        names = prefix.removeprefix("'").removesuffix("'").replace("''", "'").split(":")
        indices = [self._sheet_indices[name] for name in names if name in self._sheet_indices]
        return range(min(indices), max(indices) + 1) if indices else range(0)

    def find_stale_cells(
        self, sheet: int, changed: Iterable[CellRange], check_cancelled: Callable[[], None]
    ) -> dict[str, StaleCells]:
        """By part, the formulas whose stored value depends on the `changed` cells of `sheet`."""
        # By sheet and column, the first and last row that have changed.
        bounds: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        for cells in changed:
            _mark_changed(bounds[sheet], cells)
        stale: defaultdict[str, defaultdict[int, list[range]]] = defaultdict(
            lambda: defaultdict(list)
        )
        pending, pass_count = self._runs, 0
        while True:
            remaining, pass_count = [], pass_count + 1
            for run in pending:
                check_cancelled()
                if not any(_is_changed(bounds[each.sheet], each.cells) for each in run.precedents):
                    remaining.append(run)
                    continue
                index, cells = run.area
                is_exact = pass_count <= _EXACT_PASS_COUNT
                _mark_changed(
                    bounds[index],
                    cells if is_exact else cells._replace(top=1, bottom=MAX_SHEET_ROWS),
                )
                for column in range(cells.left, cells.right + 1) if run.has_stored_value else ():
                    stale[self._parts[index]][column].append(range(cells.top, cells.bottom + 1))
            if len(remaining) == len(pending):
                break
            pending = remaining
        return {
            part: {column: IndexRanges(rows) for column, rows in columns.items()}
            for part, columns in stale.items()
        }


def _parse_reference(text: str, extent: tuple[int, int]) -> CellRange:
    columns: list[int] = []
    rows: list[int] = []
    for corner in filter(None, map(_CORNER.fullmatch, text.split(":"))):
        column_anchor, letters, row_anchor, digits = corner.groups()
        if letters:
            column = parse_column_letters(letters)
            columns += column, column + (0 if column_anchor else extent[0])
        if digits:
            rows += int(digits), int(digits) + (0 if row_anchor else extent[1])
    columns, rows = columns or [0, MAX_SHEET_COLUMNS], rows or [1, MAX_SHEET_ROWS]
    return CellRange(min(columns), min(rows), max(columns), max(rows))


def _select_columns(table: _Table, selector: str) -> _Area:
    """The span of the columns that a structured reference names, or else the whole table."""
    selector, (sheet, cells) = re.sub("'(.)", r"\1", selector), table.area
    indices = [index for index, name in enumerate(table.column_names) if f"[{name}]" in selector]
    if not indices:
        return table.area
    return _Area(
        sheet, cells._replace(left=cells.left + indices[0], right=cells.left + indices[-1])
    )


def _extend_run(run: _FormulaRun, following: _FormulaRun) -> bool:
    """Merge `following` into `run` if it continues it. A column of formulas becomes one run."""
    old_areas, new_areas = [run.area, *run.precedents], [following.area, *following.precedents]
    if following.area.cells.top != run.area.cells.bottom + 1 or (
        list(map(_get_columns, old_areas)) != list(map(_get_columns, new_areas))
    ):
        return False
    run.area, *run.precedents = (
        _Area(
            sheet,
            CellRange(old.left, min(old.top, new.top), old.right, max(old.bottom, new.bottom)),
        )
        for (sheet, old), (_, new) in zip(old_areas, new_areas, strict=True)
    )
    run.has_stored_value |= following.has_stored_value
    return True


def _get_columns(area: _Area) -> tuple[int, int, int]:
    return area.sheet, area.cells.left, area.cells.right


def _mark_changed(bounds: dict[int, tuple[int, int]], cells: CellRange) -> None:
    for column in range(cells.left, cells.right + 1):
        top, bottom = bounds.get(column, (cells.top, cells.bottom))
        bounds[column] = min(top, cells.top), max(bottom, cells.bottom)


def _is_changed(bounds: Mapping[int, tuple[int, int]], cells: CellRange) -> bool:
    return any(
        cells.left <= column <= cells.right and top <= cells.bottom and cells.top <= bottom
        for column, (top, bottom) in bounds.items()
    )
