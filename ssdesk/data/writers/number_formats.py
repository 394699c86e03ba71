"""Number formats that make an exported cell display as it did in the source."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.readers.cells import Cells
from ssdesk.data.readers.csv_parser import factorize_strings
from ssdesk.data.readers.sheet_styles import GENERAL, NumberFormat
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR, fold_to_ascii
from ssdesk.data.type_inference.numeric import MAX_EXACT_DIGITS, OTHER_MARK, parse_number_syntax

_GENERAL_WIDTH = 8  # General rounds a longer number in a column of the default width.
_MAX_DECIMALS = 30  # Excel's limit in a format code.
_FRACTIONAL_NUMBER = re.compile(
    rf"(?<={CELL_SEPARATOR}) *([0-9]+\.0*[1-9][0-9]*) *(?={CELL_SEPARATOR})"
)
_NUMBER = re.compile(
    r"(?P<prefix>[-+(]?)(?P<integer>[0-9][0-9,' ]*)?(?P<fraction>\.[0-9]*)?"
    r"(?:(?P<exponent>[eE][-+])(?P<power>[0-9]+))?(?P<suffix>[-)]?)"
)
_SWAP_MARKS = str.maketrans(OTHER_MARK)
_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[[^]$]*]|\[\$-[^]]*]|[_*].|(.)', re.DOTALL)
_UPPER_BOUND = re.compile(r"\[<=([0-9]+)]")


class FormattedValue(NamedTuple):
    value: Any
    number_format: NumberFormat


def attach_number_formats(values: Sequence[Any], formats: Sequence[NumberFormat]) -> list[Any]:
    return [
        FormattedValue(value, code) if code and value != "" else value
        for value, code in zip(values, formats, strict=True)
    ]


def convert_typed_numbers(texts: Sequence[str], values: Floats) -> list[Any]:
    """Convert each text to a number if a format displays it as typed; keep the others as text.

    `values` holds the numbers as the table parsed them, or NaN. It decides the decimal mark of an
    ambiguous text such as 1,234. The marks themselves follow the spreadsheet's locale.
    """
    # The shortest form of a number in this range has no exponent, and is what General displays.
    is_plain = (np.abs(values) >= 1e-4) & (np.abs(values) < 1e8)
    return [
        value
        if is_candidate and len(text) <= _GENERAL_WIDTH and text == repr(value).removesuffix(".0")
        else _convert_typed_number(text, value)
        for text, value, is_candidate in zip(texts, values.tolist(), is_plain.tolist(), strict=True)
    ]


def _convert_typed_number(text: str, parsed_value: float) -> str | float | FormattedValue:
    stripped = text.strip()
    is_short = len(stripped) <= _GENERAL_WIDTH
    if is_short and stripped == f"{parsed_value + 0.0:.6f}".rstrip("0").rstrip("."):
        return text if stripped.isalpha() else parsed_value
    form = parse_number_syntax(stripped)
    if form is None or form.unit or form.is_code:
        return text
    for mark in form.decimal_marks:
        number = _parse_number(
            fold_to_ascii(stripped).translate(_SWAP_MARKS if mark == "," else {})
        )
        is_consistent = number and math.isclose(number.value, parsed_value)
        if number and (is_consistent or not form.ambiguous_mark):
            return number
    return text


def _parse_number(text: str) -> FormattedValue | None:
    """`text` has a decimal point. Returns None if a numeric cell would change it."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    prefix, integer, fraction, exponent, power, suffix = match.groups("")
    digits = re.sub("[,' ]", "", integer)
    is_negative = prefix in ("-", "(") or suffix == "-"
    value = float(f"{'-' * is_negative}{digits}{fraction}{exponent}{power}")
    significant_digits = (digits + fraction[1:]).lstrip("0")
    if len(significant_digits) > MAX_EXACT_DIGITS:
        # A float that a program printed in full is stored exactly, though Excel displays fewer
        # digits. As text it would drop out of sums, beside the shorter numbers of its column.
        is_float_repr = text == repr(value) and abs(value) < 1e11
        return FormattedValue(value, GENERAL) if is_float_repr else None
    if (
        (prefix == "+" and not fraction)  # A telephone number or a country code.
        or (prefix in ("-", "+") and suffix)
        or (len(digits) > 1 and digits.startswith("0"))
        or len(fraction) - 1 > _MAX_DECIMALS
        or (exponent and not (re.fullmatch("[1-9]", digits) and 1e-307 < abs(value) < 1e308))
        or (exponent.endswith("-") and not int(power))
    ):
        return None
    code = "#,##0" if digits != integer else "0" if digits else "#"
    code += re.sub("[0-9]", "0", fraction) + (exponent and f"{exponent[0]}+{'0' * len(power)}")
    if prefix == "+":
        code = f"+{code};-{code}"
    elif is_negative and (suffix or not value):
        negative_code = f"{prefix}{code}{suffix}"
        code = f"{code};{negative_code}" + f";{negative_code}" * (not value)
    return FormattedValue(value + 0.0, code)


def find_version_columns(
    cells: Cells, column_indices: Collection[int], reporter: ProgressReporter
) -> set[int]:
    """Find the columns in which texts such as 3.1 and 3.10 would become the same number."""
    if not column_indices:
        return set()
    # Each array has a row per text: its value and its length.
    spellings: defaultdict[int, list[Floats]] = defaultdict(list)
    with closing(cells.iterate_blocks([], NULL_REPORTER)) as blocks:
        for block in blocks:
            for index in column_indices:
                reporter.report_progress(0, "Checking the numbers")
                joined = CELL_SEPARATOR.join(["", *factorize_strings(block.texts[index])[1], ""])
                if texts := _FRACTIONAL_NUMBER.findall(joined):
                    spellings[index].append(np.array([(float(t), len(t)) for t in texts]))
    version_columns = set()
    for index, arrays in spellings.items():
        values, lengths = np.concatenate(arrays).T
        order = np.argsort(values)
        if ((np.diff(values[order]) == 0) & (np.diff(lengths[order]) != 0)).any():
            version_columns.add(index)
    return version_columns


def pad_codes(texts: Sequence[str], formats: Sequence[NumberFormat]) -> list[str]:
    """Apply zero-padding formats such as 00000 or 000-00-0000 to non-negative integers.

    Other formats are not applied, since they round a number or add a unit to it.
    """
    return list(map(_pad_code, texts, formats, strict=True))


def is_padding_format(code: NumberFormat) -> bool:
    return any(template for _, template in _parse_padding_sections(code))


def _pad_code(text: str, code: NumberFormat) -> str:
    if not (text.isascii() and text.isdigit() and len(text) <= MAX_EXACT_DIGITS):
        return text
    for upper_bound, template in _parse_padding_sections(code):
        if int(text) <= upper_bound:
            if not template:
                break
            digits = text.zfill(digit_count := template.count("{}"))
            split = len(digits) - digit_count + 1  # The first placeholder takes surplus digits.
            return template.format(digits[:split], *digits[split:])
    return text


@lru_cache(maxsize=1024)
def _parse_padding_sections(code: NumberFormat) -> tuple[tuple[float, str], ...]:
    """The inclusive upper bound and the template of each section for non-negative numbers."""
    sections = []
    for section in code.split(";") if isinstance(code, str) else ():
        bound = _UPPER_BOUND.match(section)
        sections.append((float(bound[1]) if bound else math.inf, _build_template(section)))
        if not bound:
            break
    return tuple(sections)


def _build_template(section: str) -> str:
    """A `str.format` template with a field per digit; empty unless `section` pads with zeros."""
    template = ""
    for quoted, escaped, symbol in _FORMAT_TOKEN.findall(section):
        if symbol == "0":
            template += "{}"
        elif symbol == "#" and "{}" not in template:
            continue
        elif symbol not in " -+()" or {"{", "}"} & {*quoted, escaped}:
            return ""
        else:
            template += quoted + escaped + symbol
    return template if template.count("{}") > 1 else ""
