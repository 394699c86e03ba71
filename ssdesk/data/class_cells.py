"""The cells that an export writes into the class column."""

from collections.abc import Sequence
from contextlib import closing

from ssdesk.core.formatting import format_number
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.readers.cells import Cells

type ClassValue = str | float | bool

_BOOLEANS = {"true": True, "false": False}
_MAX_EXACT_INTEGER = 1e15


def convert_class_names(
    names: Sequence[str], cells: Cells, column_index: int, reporter: ProgressReporter
) -> list[ClassValue]:
    """Each name in the type of the column's own labels: to a lookup formula, 1 is not "1"."""
    values = list(map(_parse_class_name, names))
    if cells.dialect is None and values != list(names):
        with closing(cells.read_records([], reporter.create_subrange(0, 0))) as blocks:
            for block in blocks:
                column = block.native_values[column_index] if block.native_values else names
                if any(isinstance(value, float | int) for value in column):
                    break
                if not set(names).isdisjoint(value for value in column if type(value) is str):
                    return list(names)
        return values
    return list(names)


def _parse_class_name(name: str) -> ClassValue:
    try:
        number = float(name)
    except ValueError:
        return _BOOLEANS.get(name.lower(), name)
    if not abs(number) < _MAX_EXACT_INTEGER or format_number(number) != name:
        return name
    return int(number) if number.is_integer() else number
