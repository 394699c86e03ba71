"""Number parsing: 1,234.5 and 1.234,5, with units, accounting parentheses or a trailing minus.

A column is numeric if its parse failures are within tolerance and its values are not codes.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.formatting import format_number
from ssdesk.data.notices import Notice, Parameter, create_notice
from ssdesk.data.readers.cells import Cells
from ssdesk.data.type_inference.chunks import (
    CELL_SEPARATOR,
    ParseFailures,
    ScannedColumn,
    factorize_shapes,
    fold_to_ascii,
    mask_digits,
)
from ssdesk.data.type_inference.conventions import (
    CURRENCY,
    NEGATIVE_SENTINELS,
    NUMBER_NOTATIONS,
    POSITIVE_SENTINELS,
    Qualifier,
)
from ssdesk.data.type_inference.missing_values import is_infinity, is_missing_number, is_placeholder

OTHER_MARK = {".": ",", ",": "."}
MAX_EXACT_DIGITS = 15  # A float64 represents any number with this many digits.

# Zeros stay: 0,123 and 007 depend on them.
_DIGIT_MASK = bytes.maketrans(b"23456789", b"11111111")
# Any word after a space is a unit. Without the space, 4a and 2bbl are more likely to be codes.
_UNIT = (
    r" ?(?:[%‰$€£¥₹₩₽₺₪฿]|°[CF]?|[kmµ]?g|[kcmµn]?m[²³]?|m?[lL]|m?s|min|h|lbs?|oz|ft|[kKMGT]B|k?Wh?)"
    r"| (?:[^\W\d]|[/°]){1,12}\.?"
)
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<currency>{CURRENCY}) ?(?P<inner_sign>-)?)?"
    r"(?P<digits>[.,]?[01](?:[01.,' ]*[01])?\.?)(?P<exponent>[eE][-+]?[01]{1,3})?"
    rf"(?P<unit>{_UNIT})?(?(open)\)|(?P<trailing_sign>-)?)"
)
_DIGITS_BY_MARK = {
    ".": re.compile(r"(?:\d*|1\d{0,2}([,' ])\d{3}(?:\1\d{3})*|1\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|1\d{0,2}([.' ])\d{3}(?:\1\d{3})*)(?:,\d*)?"),
}
_CODE = re.compile(rf"0\d+|\d{{{MAX_EXACT_DIGITS + 1},}}|\d{{17,}}[.,]0")
_MAX_NUMBER_LENGTH = 400
_MAX_NOTATION_LENGTH = 40
_DIGITLESS_NOTATIONS = tuple(
    notation for notation in NUMBER_NOTATIONS if "number" not in notation.pattern.groupindex
)
# A result below a detection limit is substituted by half the limit.
_FACTORS: dict[Qualifier, float] = {"negative": -1, "debit": -1, "below": 0.5}
_CENSORED: tuple[Qualifier, ...] = ("below", "above", "undetected")
_MIN_SENTINEL_RATIO = 5  # Of a sentinel to the next value on its side of zero.


@dataclass(frozen=True)
class NumberSyntax:
    """How the strings of one shape represent a number, whose magnitude is at `start:stop`."""

    start: int
    stop: int
    factor: float  # The value is the magnitude times this.
    unit: str
    decimal_marks: str  # The decimal marks with which it parses.
    ambiguous_mark: str  # The mark in 1,234 or 1.234, which may separate thousands; else empty.
    is_code: bool  # It has a leading zero, or more digits than a float64 represents.
    qualifier: Qualifier = ""


def parse_number_syntax(text: str, applies_conventions: bool = True) -> NumberSyntax | None:
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    return _parse_shape(mask_digits(text, _DIGIT_MASK), applies_conventions)


def is_number(text: str, applies_conventions: bool = True) -> bool:
    return parse_number_syntax(text, applies_conventions) is not None


def _parse_shape(shape: str, applies_conventions: bool) -> NumberSyntax | None:
    if len(shape) > _MAX_NUMBER_LENGTH:
        return None
    return _parse_notation(shape) if applies_conventions else _parse_plain_shape(shape)


@lru_cache(maxsize=1 << 14)
def _parse_notation(shape: str) -> NumberSyntax | None:
    """The syntax by the first of NUMBER_NOTATIONS that applies, or else as a plain number."""
    notations = NUMBER_NOTATIONS if "0" in shape or "1" in shape else _DIGITLESS_NOTATIONS
    for pattern, qualifier in notations if len(shape) <= _MAX_NOTATION_LENGTH else ():
        if (match := pattern.fullmatch(shape)) is None:
            continue
        unit = (match.groupdict().get("unit") or "").strip()
        if "number" not in pattern.groupindex:
            return NumberSyntax(0, 0, 0, unit, ".,", "", False, qualifier)
        if (plain := _parse_plain_shape(match["number"])) is None:
            continue
        factor = _FACTORS.get(qualifier, 1)
        if plain.factor < 0:  # -57.72 Dr is a debit, and half of a negative limit is above it.
            factor = -1
        start, stop = (match.start("number") + index for index in (plain.start, plain.stop))
        unit = unit or plain.unit
        return replace(plain, start=start, stop=stop, factor=factor, unit=unit, qualifier=qualifier)
    return _parse_plain_shape(shape)


@lru_cache(maxsize=1 << 14)
def _parse_plain_shape(shape: str) -> NumberSyntax | None:
    match = _NUMBER.fullmatch(shape)
    if match is None:
        return None
    digits = match["digits"]
    marks = "".join(mark for mark, pattern in _DIGITS_BY_MARK.items() if pattern.fullmatch(digits))
    if not marks:
        return None
    is_negative = match["open"] or "-" in match.group("sign", "inner_sign", "trailing_sign")
    unit = (match["currency"] or "").strip() + (match["unit"] or "").strip()
    separator = digits.strip("01")
    return NumberSyntax(
        start=match.start("digits"),
        stop=match.end("exponent" if match["exponent"] else "digits"),
        factor=-1 if is_negative else 1,
        unit=unit.removesuffix("s") if len(unit) > 3 else unit,  # 1 day, 2 days
        decimal_marks=marks,
        ambiguous_mark=separator if len(marks) == 2 and separator in ".," else "",
        is_code=_CODE.fullmatch(shape) is not None,
    )


def are_exact(columns: Floats) -> Bools:
    """Along the last axis: whether there is no long id and no infinity, which need their text."""
    minimum, maximum = (ufunc.reduce(columns, axis=-1, initial=0) for ufunc in (np.fmin, np.fmax))
    return np.asarray(np.maximum(-minimum, maximum) < 10.0**MAX_EXACT_DIGITS)


def infer_decimal_mark(texts: Iterable[str], applies_conventions: bool = True) -> str | None:
    """The majority decimal mark among the `texts` that parse with only one, if there are any."""
    joined = CELL_SEPARATOR.join([text for text in texts if len(text) <= _MAX_NUMBER_LENGTH])
    mark_counts: Counter[str] = Counter()
    for shape, count in Counter(mask_digits(joined, _DIGIT_MASK).split(CELL_SEPARATOR)).items():
        if syntax := _parse_shape(shape, applies_conventions):
            mark_counts[syntax.decimal_marks] += count
    return "," if mark_counts[","] > mark_counts["."] else "." if mark_counts["."] else None


class NumberParser:
    """A batch parser of joined strings. String i has the syntax `syntaxes[shape_codes[i]]`."""

    def __init__(self, joined: str, applies_conventions: bool = True) -> None:
        self._joined = fold_to_ascii(joined)
        self.shape_codes, self._shapes = factorize_shapes(self._joined, _DIGIT_MASK)
        self.syntaxes = [_parse_shape(shape, applies_conventions) for shape in self._shapes]

    def match_shapes(self, predicate: Callable[[str], bool]) -> Bools:
        """Evaluate for each string a `predicate` that does not depend on digits."""
        return np.array(list(map(predicate, self._shapes)))[self.shape_codes]

    def match_qualifiers(self, *qualifiers: Qualifier) -> Bools:
        is_match = [
            syntax is not None and syntax.qualifier in qualifiers for syntax in self.syntaxes
        ]
        return np.array(is_match)[self.shape_codes]

    def parse_values(self, decimal_mark: str, unit: str) -> Floats:
        """NaN where a string does not parse with `decimal_mark`, or has another unit."""
        syntaxes = [
            syntax
            if syntax and decimal_mark in syntax.decimal_marks and syntax.unit in ("", unit)
            else None
            for syntax in self.syntaxes
        ]
        spans = [slice(syntax.start, syntax.stop) if syntax else slice(0) for syntax in syntaxes]
        pairs = zip(self._joined.split(CELL_SEPARATOR), self.shape_codes.tolist(), strict=True)
        digits = CELL_SEPARATOR.join([text[spans[code]] or "0" for text, code in pairs])
        for thousands_mark in (OTHER_MARK[decimal_mark], "'", " "):
            digits = digits.replace(thousands_mark, "")
        values = np.array(list(map(float, digits.replace(decimal_mark, ".").split(CELL_SEPARATOR))))
        factors = np.array([syntax.factor if syntax else np.nan for syntax in syntaxes])
        values *= factors[self.shape_codes]
        return values


_MAX_ORDINAL_LEVELS = 10


@dataclass(frozen=True)
class NumberColumn:
    values: Floats
    failures: ParseFailures
    is_within_tolerance: bool
    is_likely: bool  # Also, nothing suggests codes or an ordinal scale such as 1, 2, 3, "more".
    needs_raw_text: bool  # The reader parsed the plain numbers with the wrong decimal mark.
    notices: list[Notice]
    fallback_notices: list[Notice]  # For a column that gets another kind.


def read_number_column(
    column: ScannedColumn, cells: Cells, check_cancelled: Callable[[], None]
) -> NumberColumn:
    values = np.full(column.row_count, np.nan) if column.numbers is None else column.numbers
    failures = ParseFailures()
    if not column.chunks:
        return NumberColumn(_mask_markers(values, cells), failures, True, True, False, [], [])
    chunks = [chunk for chunk in column.chunks if chunk.joined]
    syntax_counts: Counter[NumberSyntax] = Counter()
    parsers, applies_conventions = [], cells.resolved_options.applies_conventions
    for chunk in chunks:
        check_cancelled()
        parsers.append(parser := NumberParser(chunk.joined, applies_conventions))
        cell_counts = np.bincount(parser.shape_codes, chunk.frequencies)
        for syntax, cell_count in zip(parser.syntaxes, cell_counts, strict=True):
            if syntax:
                syntax_counts[syntax] += int(cell_count)
    mark, units = _select_decimal_mark(syntax_counts, cells), _rank_units(syntax_counts)
    values, infinite_count, censored = values.copy(), 0, ParseFailures()
    are_credits_negative = _are_credits_negative(syntax_counts)
    for chunk, parser in zip(chunks, parsers, strict=True):
        check_cancelled()
        parsed = parser.parse_values(mark, units[0] if units else "")
        if are_credits_negative:
            parsed[parser.match_qualifiers("credit")] *= -1
        is_pending = parser.match_shapes(is_placeholder) & applies_conventions
        is_failure = np.isnan(parsed) & ~parser.match_shapes(is_missing_number)
        failures.add_chunk(chunk, is_failure, is_pending)
        censored.add_chunk(chunk, parser.match_qualifiers(*_CENSORED), is_pending)
        is_infinite = np.isinf(parsed) | parser.match_shapes(is_infinity)
        infinite_count += int(chunk.frequencies[is_infinite].sum())
        parsed[is_infinite] = np.nan
        values[chunk.row_slice] = np.append(parsed, np.nan)[chunk.codes]
    finite = values[~np.isnan(values)]
    is_within_tolerance = failures.is_within_tolerance(len(finite))
    is_ordinal = failures.cell_count > 1 and len(np.unique(finite[:100_000])) <= _MAX_ORDINAL_LEVELS
    if censored.cell_count:  # Bounds can also name ranges: <30 and >30, or 1, 2 and >2.
        is_short_scale = len(np.unique(finite[:100_000])) <= _MAX_ORDINAL_LEVELS
        is_ordinal |= censored.cell_count >= len(finite) or (
            is_short_scale and any(syntax.qualifier == "above" for syntax in syntax_counts)
        )
    has_codes = _has_codes(syntax_counts, len(finite)) and bool((finite == finite.round()).all())
    has_numbers = len(finite) + infinite_count > 0
    notices = failures.create_notices("invalid_numbers") + censored.create_notices(
        "censored_values"
    )
    if any(syntax.qualifier in ("debit", "credit") for syntax in syntax_counts):
        side = "credits" if are_credits_negative else "debits"
        notices.append(create_notice("signed_amounts", negative_side=side))
    notices += _create_mark_notices(syntax_counts, mark, cells)
    if infinite_count:
        notices.append(create_notice("infinite_values", cell_count=infinite_count))
    return NumberColumn(
        _mask_markers(values, cells),
        failures,
        is_within_tolerance,
        is_likely=is_within_tolerance and has_numbers and not (is_ordinal or has_codes),
        needs_raw_text=mark != cells.decimal and column.has_plain_numbers,
        notices=notices,
        fallback_notices=_create_fallback_notices(failures, len(finite), units),
    )


def mask_sentinel(values: Floats, cells: Cells, is_money: bool) -> tuple[Floats, list[Notice]]:
    """`values` without a code for missing values such as -999, and notices of likely codes.

    With `is_money`, -999 may be an ordinary payment, so it stays.
    """
    notices = []
    for ufunc, sentinels in ((np.fmin, NEGATIVE_SENTINELS), (np.fmax, POSITIVE_SENTINELS)):
        extreme = float(ufunc.reduce(values, initial=0))
        kept_texts = cells.resolved_options.not_missing
        if extreme not in sentinels or extreme in _parse_markers(kept_texts, cells):
            continue
        is_sentinel = values == extreme
        others, cell_count = np.where(is_sentinel, np.nan, values), int(is_sentinel.sum())
        is_isolated = _MIN_SENTINEL_RATIO * abs(ufunc.reduce(others, initial=0)) < abs(extreme)
        parameters: dict[str, Parameter] = {
            "marker": format_number(extreme),
            "cell_count": cell_count,
        }
        if is_isolated and extreme < 0 and not is_money:
            values = others
            notices.append(Notice("sentinel_values", parameters))
        elif cell_count > 1 and (is_isolated or extreme < 0):
            notices.append(Notice("possible_sentinel", parameters))
    return values, notices


def _are_credits_negative(syntax_counts: Counter[NumberSyntax]) -> bool:
    """A card statement marks only its credits, so the unmarked amounts have the other sign."""
    qualifiers = {syntax.qualifier for syntax in syntax_counts}
    has_signs = any(syntax.factor < 0 for syntax in syntax_counts)
    return "credit" in qualifiers and "" in qualifiers and not has_signs


def _select_decimal_mark(syntax_counts: Counter[NumberSyntax], cells: Cells) -> str:
    """The file's decimal mark, unless clearly more cells of this column parse with the other."""
    parsed_counts = {
        mark: sum(count for syntax, count in syntax_counts.items() if mark in syntax.decimal_marks)
        for mark in ".,"
    }
    other_mark = OTHER_MARK[cells.decimal]
    margin = parsed_counts[other_mark] - parsed_counts[cells.decimal]
    if cells.is_decimal_explicit or margin <= 0:
        return cells.decimal
    if not cells.is_decimal_known:
        return other_mark
    ambiguous_count = sum(count for syntax, count in syntax_counts.items() if syntax.ambiguous_mark)
    return other_mark if 10 * margin > ambiguous_count else cells.decimal


def _rank_units(syntax_counts: Counter[NumberSyntax]) -> list[str]:
    """The units by descending frequency."""
    unit_counts: Counter[str] = Counter()
    for syntax, count in syntax_counts.items():
        unit_counts[syntax.unit] += count
    return [unit for unit, _ in unit_counts.most_common() if unit]


def _has_codes(syntax_counts: Counter[NumberSyntax], cell_count: int) -> bool:
    """One leading zero indicates codes, but one very large number does not."""
    codes = [syntax for syntax in syntax_counts if syntax.is_code]
    long_count = sum(syntax_counts[syntax] for syntax in codes if syntax.stop > MAX_EXACT_DIGITS)
    return 4 * long_count > cell_count or any(syntax.stop <= MAX_EXACT_DIGITS for syntax in codes)


def _mask_markers(values: Floats, cells: Cells) -> Floats:
    """Numeric missing-value markers match by value, so -999 also matches -999.0."""
    markers = _parse_markers(cells.resolved_options.missing, cells)
    return np.where(np.isin(values, markers), np.nan, values) if len(markers) else values


def _parse_markers(markers: Iterable[str], cells: Cells) -> Floats:
    """A marker such as <0.5 matches only its own text, so conventions do not apply."""
    if not (joined := CELL_SEPARATOR.join(filter(None, map(str.strip, markers)))):
        return np.empty(0)
    return NumberParser(joined, applies_conventions=False).parse_values(cells.decimal, "")


def _create_mark_notices(
    syntax_counts: Counter[NumberSyntax], mark: str, cells: Cells
) -> list[Notice]:
    """A notice if 1,234 has two possible values and no other cell determines the decimal mark."""
    if cells.is_decimal_known or any(syntax.decimal_marks == mark for syntax in syntax_counts):
        return []
    thousands_mark = OTHER_MARK[mark]
    if not any(syntax.ambiguous_mark == thousands_mark for syntax in syntax_counts):
        return []
    return [create_notice("assumed_thousands_mark", mark=thousands_mark)]


def _create_fallback_notices(
    failures: ParseFailures, parsed_count: int, units: list[str]
) -> list[Notice]:
    if len(units) > 1:
        return [create_notice("mixed_units", units=tuple(units))]
    if parsed_count > failures.cell_count and not failures.is_within_tolerance(parsed_count):
        cell, row_number = failures.first_text, failures.first_row_number
        return [create_notice("mostly_numbers", cell=cell, row_number=row_number)]
    return []
