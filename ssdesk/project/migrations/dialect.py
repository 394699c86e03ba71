"""The dialect detection of project format 1, which decided what a journal's row indices mean."""

import re
from dataclasses import replace

import clevercsv

from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.readers.dialect import read_dialect
from ssdesk.data.table import Dialect

_SEPARATORS = ",;\t| "
_SAMPLE_BYTES, _SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 16, 1 << 13, 10


def read_format_1_dialect(text: DecodedText, separator: str | None) -> tuple[Dialect, int]:
    """Return what `read_dialect` returned in format 1."""
    dialect, start = read_dialect(text, separator or ",")
    if separator is None and start:  # Excel's `sep=;` line.
        dialect, start = read_dialect(text, None)
    separator = dialect.separator if separator or start else None
    lines = _select_sample_lines(text.data[start : start + _SAMPLE_BYTES].decode(errors="ignore"))
    sample = "\n".join(lines) + "\n"
    detected = clevercsv.Detector().detect(sample, delimiters=separator or _SEPARATORS)
    if detected is None:
        most_frequent = max(
            _SEPARATORS.strip(" "), key=lambda character: sum(character in line for line in lines)
        )
        detected = clevercsv.dialect.SimpleDialect(most_frequent, '"', "")
    separator = separator or detected.delimiter or ","

    def has_leading_quote(character: str) -> bool:
        return (
            re.search(f"(?:^|{re.escape(separator)}) ?{character}", sample, re.MULTILINE)
            is not None
        )

    quote = '"'
    if detected.quotechar == "'" and has_leading_quote("'") and not has_leading_quote('"'):
        quote = "'"
    elif not detected.quotechar and has_leading_quote('"') and separator == "\t":
        quote = ""
    has_escapes = detected.escapechar == "\\" and re.search(r"""\\["']""", sample)
    has_padding = sample.count(f"{separator} ") > 0.6 * sample.count(separator)
    return replace(
        dialect,
        separator=separator,
        quote=quote,
        escape="\\" if has_escapes else "",
        padded=has_padding and separator not in " \t",
    ), start


def _select_sample_lines(head: str) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in re.split(r"\r\n|\r|\n", re.sub(r"'+(?=\s*[=+\-@])", "", head)):
        if line.strip() and not line.startswith("# "):
            lines.append(line)
            size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) >= _SAMPLE_LINES:
            break
    return lines
