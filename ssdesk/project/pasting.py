"""Labels from the clipboard: a cell or a column of a spreadsheet, or rows copied in ssdesk."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.data.formula_escaping import unescape_formula
from ssdesk.data.limits import MAX_CLASSES

_REMEDY = "Copy one cell, or one column of classes."


def parse_pasted_labels(text: str, header: Sequence[str]) -> list[str]:
    """A class per line, or "" for an empty cell. Rows under `header` give their first cells."""
    try:
        records = list(csv.reader(io.StringIO(text, newline=""), delimiter="\t"))
    except csv.Error as error:
        raise UserError("The clipboard does not hold a table.", _REMEDY) from error
    if records and len(records[0]) == len(header) > 1 and records[0][0] == header[0]:
        records = [[unescape_formula(record[0])] for record in records[1:] if record]
    if (column_count := max(map(len, records), default=0)) > 1:
        raise UserError(f"The clipboard holds {column_count} columns; expected 1.", _REMEDY)
    names = [record[0].strip() if record else "" for record in records]
    if not any(names):
        raise UserError("The clipboard holds no class.", _REMEDY)
    return names


def group_pasted_rows(names: Sequence[str], selected: Ints, following: Ints) -> dict[str, Ints]:
    """The rows of each class. `following` has the shown rows, from the first selected one down."""
    if len(names) == 1:
        return {names[0]: selected}
    row_indices = selected if len(selected) > 1 else following[: len(names)]
    if len(row_indices) != len(names):
        raise UserError(
            f"The clipboard holds {len(names):,} cells, for "
            f"{format_count(len(row_indices), 'row')}.",
            "Select as many rows, or the first of them.",
        )
    codes, classes = pd.factorize(np.array(names, dtype=object))
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The clipboard holds {len(classes):,} classes, and a table can have {MAX_CLASSES}.",
            _REMEDY,
        )
    return {name: row_indices[codes == code] for code, name in enumerate(classes) if name}
