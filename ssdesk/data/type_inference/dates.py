"""Date parsing, and inference of a column's day-month order. The locale is never used."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import Cells
from ssdesk.data.type_inference.chunks import (
    CELL_SEPARATOR,
    ParseFailures,
    ScannedColumn,
    iterate_shape_groups,
    mask_digits,
    parse_digits,
)
from ssdesk.data.type_inference.conventions import TIME_ZONES
from ssdesk.data.type_inference.missing_values import is_missing_number, is_placeholder

type Dates = NDArray[np.datetime64]

NOT_A_TIME = np.datetime64("NaT", "ms")

_MONTH_NAMES = (
    "jan january januar jänner janv janvier ene enero",
    "feb february februar févr février febrero",
    "mar march mär märz mrz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_NAME = r"(?P<name>[^\W\d]{3,10})\.?"
_DAY = r"(?P<day>00?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>0000|00)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:T|,? +)(?P<hour>00?):(?P<minute>00)(?::(?P<second>00)(?:[.,](?P<subsecond>0{1,3})0*)?)?"
)
_TIME = (
    rf"(?:{_CLOCK} ?(?P<meridiem>[ap]m)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<zone_sign>[+-])(?P<zone_hour>00):?(?P<zone_minute>00)?)?)?"
)
# An offset, with an optional name after it, or else a name in TIME_ZONES or an IANA key.
_ZONED_TIME = (
    rf"(?: at| um)?{_CLOCK}(?: ?(?P<meridiem>[ap])\.? ?m\.?)?"
    r"(?: ?\(?(?:UTC|GMT)? ?(?P<zone_sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?\)?"
    r"(?: ?(?:\(.+\)|\[.+\]|[a-z]{2,5}))?|[ (\[]+(?P<zone>[a-z][a-z_/-]+)[)\]]?)?"
)
_FORMATS = (
    r"(?P<year>0000)(?P<separator>[-/.])(?P<month>00?)(?P=separator)(?P<day>00?)",
    r"(?P<year>0000)年(?P<month>00?)月(?P<day>00?)日",
    r"(?P<year>0000)-(?P<month>00)",
    rf"(?P<left>00?)/(?P<right>00?)/{_YEAR}",
    r"(?P<left>00?)[-.] ?(?P<right>00?)[-.] ?(?P<year>0000)",
    r"(?P<left>00)[-.](?P<right>00)[-.](?P<year>00)",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    rf"{_NAME}[-/ ](?P<year>0000)",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
)
# These are numbers, unless the file or the user says that the column holds dates.
_NUMERIC_FORMATS = (
    r"(?P<year>0000)(?:(?P<month>00)(?P<day>00))?",
    r"(?P<serial>00000)(?:[.,](?P<day_fraction>0{1,9})0*)?",
)
_PATTERNS = [each + _TIME for each in _FORMATS + _NUMERIC_FORMATS]
_ZONED_PATTERNS = [
    *(each + _ZONED_TIME for each in _FORMATS),
    rf"{_WEEKDAY}{_NAME} +{_DAY}{_ZONED_TIME} (?P<year>0000)",  # Unix `date`.
]
_MAX_DATE_LENGTH = 96
_MAX_STATUS_WORDS = 3
_MIN_DATES_BESIDE_WORDS = 5
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ms")


def has_date_format(text: str, applies_conventions: bool = True) -> bool:
    if len(text) > _MAX_DATE_LENGTH:
        return False
    shape = mask_digits(text)
    return "00" in shape and _match_shape(shape, False, applies_conventions) is not None


def convert_serial_dates(days: NDArray[Any]) -> Dates:
    """Spreadsheets count days from the end of 1899."""
    dates: Dates = _SPREADSHEET_EPOCH + np.round(days * 86_400.0).astype("m8[s]")
    return dates


def parse_dates(
    joined: str, accepts_numbers: bool, applies_conventions: bool
) -> tuple[Dates, Dates]:
    """The strings parsed with the day first, and with the month first. NaT marks a failure."""
    day_first_dates, month_first_dates = np.full((2, joined.count(CELL_SEPARATOR) + 1), NOT_A_TIME)
    for shape, indices, texts in iterate_shape_groups(joined):
        if len(shape) <= _MAX_DATE_LENGTH and (
            match := _match_shape(shape, accepts_numbers, applies_conventions)
        ):
            day_first_dates[indices], month_first_dates[indices] = _parse_fields(texts, match)
    return day_first_dates, month_first_dates


@lru_cache(maxsize=1 << 12)
def _match_shape(
    shape: str, accepts_numbers: bool, applies_conventions: bool
) -> re.Match[str] | None:
    patterns = _PATTERNS if accepts_numbers else _PATTERNS[: len(_FORMATS)]
    for pattern in patterns + _ZONED_PATTERNS * (applies_conventions and ":" in shape):
        if match := _compile_pattern(pattern).fullmatch(shape):
            month_name, zone = map(match.groupdict().get, ("name", "zone"))
            is_zone_known = not zone or zone.upper() in TIME_ZONES or zone in _list_zone_keys()
            if (month_name or "jan").lower() in _MONTHS and is_zone_known:
                return match
    return None


# Compiling all patterns takes as long as reading a small file, which needs few of them.
_compile_pattern = cache(partial(re.compile, flags=re.IGNORECASE))
_list_zone_keys = cache(available_timezones)


def _convert_to_utc(dates: Dates, zone_name: str) -> Dates:
    """A local time that occurs twice is standard time, and one that never occurs is moved on."""
    zone = TIME_ZONES.get(zone_name.upper(), zone_name)
    if not isinstance(zone, str):
        return dates - np.timedelta64(round(60 * zone), "m")
    # pandas raises for an offset beyond the range of nanosecond timestamps.
    is_in_range = (dates > np.datetime64("1700")) & (dates < np.datetime64("2200"))
    local_dates = pd.DatetimeIndex(np.where(is_in_range, dates, NOT_A_TIME)).tz_localize(
        zone, ambiguous=np.zeros(len(dates), dtype=bool), nonexistent="shift_forward"
    )
    return np.where(is_in_range, local_dates.tz_convert(None).to_numpy("M8[ms]"), dates)


def _parse_fields(texts: NDArray[Any], match: re.Match[str]) -> tuple[Dates, Dates]:
    """Vectorized parsing of `texts`, which all have the shape in `match`."""
    code_points = texts.astype(f"U{match.end()}").view(np.uint32).reshape(len(texts), -1)
    groups = {name: text.lower() for name, text in match.groupdict().items() if text}

    def parse_field(name: str, default: int = 0) -> Any:
        if name not in groups:
            return np.int64(default)
        return parse_digits(code_points[:, slice(*match.span(name))])

    hour, minute, second = parse_field("hour"), parse_field("minute"), parse_field("second")
    is_valid_time = (hour <= 24) & (minute < 60) & (second <= 60)
    if "meridiem" in groups:
        hour = hour % 12 + (12 if groups["meridiem"][0] == "p" else 0)
    zone_sign = -1 if groups.get("zone_sign") == "-" else 1
    zone_minutes = zone_sign * (parse_field("zone_hour") * 60 + parse_field("zone_minute"))
    utc_seconds = (hour * 60 + minute - zone_minutes) * 60 + second
    milliseconds = parse_field("subsecond") * 10 ** (3 - len(groups.get("subsecond", "")))
    time = (utc_seconds * 1000 + milliseconds).astype("m8[ms]")
    if "serial" in groups:
        day_fraction = parse_field("day_fraction") / 10 ** len(groups.get("day_fraction", ""))
        dates = convert_serial_dates(parse_field("serial") + day_fraction) + time
        return dates, dates
    year = parse_field("year")
    if len(groups["year"]) == 2:
        year = year + np.where(year < 69, 2000, 1900)  # The POSIX pivot year.

    def build_dates(month: Any, day: Any) -> Any:
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        is_valid = is_valid_time & (year >= 1000) & (month >= 1) & (month <= 12)
        dates = np.where(is_valid & (days.astype("M8[M]") == months), days + time, NOT_A_TIME)
        return _convert_to_utc(dates, match["zone"]) if "zone" in groups else dates

    if "left" in groups:
        left, right = parse_field("left"), parse_field("right")
        return build_dates(right, left), build_dates(left, right)
    month = parse_field("month", _MONTHS[groups.get("name", "jan")])
    dates = build_dates(month, parse_field("day", 1))
    return dates, dates


@dataclass(frozen=True)
class DateColumn:
    values: Dates
    failures: ParseFailures
    is_within_tolerance: bool
    notices: list[Notice]
    order: str | None  # As `ReadOptions.date_order`. None if the format has only one order.


def read_date_column(
    column: ScannedColumn,
    cells: Cells,
    is_day_first: bool | None,
    accepts_numbers: bool,
    check_cancelled: Callable[[], None],
) -> DateColumn:
    """With `accepts_numbers`, 2024, 20240131 and spreadsheets' serial numbers are dates too."""
    chunks = [chunk for chunk in column.chunks if chunk.joined]
    parsed_pairs, applies_conventions = [], cells.resolved_options.applies_conventions
    for chunk in chunks:
        check_cancelled()
        parsed_pairs.append(parse_dates(chunk.joined, accepts_numbers, applies_conventions))
    notices, order = [], None
    if is_day_first is None:
        day_failure_count, month_failure_count = (
            sum(int(np.isnat(pair[index]).sum()) for pair in parsed_pairs) for index in (0, 1)
        )
        ambiguous_texts = (
            chunk.texts[indices[0]]
            for chunk, (day_first, month_first) in zip(chunks, parsed_pairs, strict=True)
            if len(indices := np.flatnonzero((day_first != month_first) & ~np.isnat(day_first)))
        )
        if day_failure_count != month_failure_count:
            order = "day" if day_failure_count < month_failure_count else "month"
        elif example := next(ambiguous_texts, None):
            order = cells.resolved_options.date_order or _infer_default_order(example, cells)
            if cells.resolved_options.date_order is None:
                notices.append(create_notice("assumed_date_order", cell=example, order=order))
        is_day_first = order == "day"
    values, failures = np.full(column.row_count, NOT_A_TIME), ParseFailures()
    status_words: set[str] = set()
    for chunk, pair in zip(chunks, parsed_pairs, strict=True):
        check_cancelled()
        parsed = pair[0 if is_day_first else 1]
        if (is_unparsed := np.isnat(parsed)).any():
            texts = np.array(chunk.texts, dtype=object)[is_unparsed]
            is_failure, is_pending = np.zeros((2, len(parsed)), dtype=bool)
            is_failure[is_unparsed] = [not is_missing_number(text) for text in texts]
            if applies_conventions:
                is_pending[is_unparsed] = [_is_status(text, status_words) for text in texts]
            failures.add_chunk(chunk, is_failure, is_pending)
        values[chunk.row_slice] = np.append(parsed, NOT_A_TIME)[chunk.codes]
    parsed_count = int((~np.isnat(values)).sum())
    if status_words and parsed_count < _MIN_DATES_BESIDE_WORDS:
        failures.placeholder_count = 0
    is_within_tolerance = failures.is_within_tolerance(parsed_count)
    notices += failures.create_notices("invalid_dates")
    return DateColumn(values, failures, is_within_tolerance, notices, order)


def _is_status(text: str, status_words: set[str]) -> bool:
    """Whether `text` is a placeholder, or one of the first few words, such as "Ongoing".

    These words are collected in `status_words`.
    """
    if is_placeholder(text) or is_missing_number(text):
        return True
    if len(status_words) < _MAX_STATUS_WORDS and text.replace(" ", "", 1).isalpha():
        status_words.add(text)
    return text in status_words


def _infer_default_order(example: str, cells: Cells) -> str:
    """The month comes first in American files, which have slashes and no leading zeros."""
    is_european = cells.decimal == "," or cells.resolved_options.separator == ";"
    return "day" if is_european or "/" not in example or example[2:6:3] == "//" else "month"
