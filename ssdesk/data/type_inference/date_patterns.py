"""Dates in a pattern that the file declares: Java's SimpleDateFormat, as ARFF has it."""

import re
from dataclasses import replace

import pandas as pd

from ssdesk.data.type_inference.chunks import CELL_SEPARATOR, ColumnChunk, ScannedColumn

_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
# By pattern letter, the strptime directive for 1, 2, 3, and 4 or more repetitions.
_DIRECTIVES = {
    "y": "YyYY",
    "M": "mmbB",
    "d": "dddd",
    "D": "jjjj",
    "E": "aaaA",
    "a": "pppp",
    "H": "HHHH",
    "h": "IIII",
    "m": "MMMM",
    "s": "SSSS",
    "S": "ffff",
}


def convert_date_pattern(pattern: str) -> str | None:
    """Return the strptime format, or None if `pattern` has a time zone or another rare field."""
    parts = []
    for token in _TOKEN.finditer(pattern):
        if token[2] is None:
            parts.append((token[0] if token[1] is None else token[1] or "'").replace("%", "%%"))
        elif token[2] in _DIRECTIVES:
            parts.append("%" + _DIRECTIVES[token[2]][min(len(token[0]), 4) - 1])
        else:
            return None
    directives = [part for part in parts if re.fullmatch(r"%\w", part)]
    return "".join(parts) if 0 < len(directives) == len(set(directives)) else None


def normalize_dates(column: ScannedColumn, date_format: str) -> ScannedColumn:
    """Rewrite the texts that match the strptime format `date_format` in ISO 8601."""

    def normalize_chunk(chunk: ColumnChunk) -> ColumnChunk:
        texts = pd.Index(chunk.texts, dtype=object)
        dates = pd.to_datetime(texts, format=date_format, errors="coerce")
        iso_texts = texts.where(dates.isna(), dates.astype(str))
        return replace(chunk, joined=CELL_SEPARATOR.join(iso_texts))

    return replace(column, chunks=list(map(normalize_chunk, column.chunks)))
