"""Durations and times of day, parsed as numbers of seconds."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats
from ssdesk.data.type_inference.chunks import (
    ParseFailures,
    ScannedColumn,
    iterate_shape_groups,
    mask_digits,
    parse_digits,
)
from ssdesk.data.type_inference.conventions import DURATION_FORMATS, SECONDS_PER_UNIT
from ssdesk.data.type_inference.missing_values import is_missing_number, is_placeholder

_MAX_DURATION_LENGTH = 64


@dataclass(frozen=True)
class DurationColumn:
    values: Floats
    failures: ParseFailures
    is_within_tolerance: bool


def is_duration(text: str) -> bool:
    if len(text) > _MAX_DURATION_LENGTH:
        return False
    return "0" in (shape := mask_digits(text)) and _match_shape(shape) is not None


def read_duration_column(
    column: ScannedColumn, check_cancelled: Callable[[], None]
) -> DurationColumn:
    """4:13 has hours, unless the longer values show that hours are written only when nonzero."""
    values, is_pair = np.full(column.row_count, np.nan), np.zeros(column.row_count, dtype=bool)
    failures, min_clock_seconds = ParseFailures(), np.inf
    for chunk in (chunk for chunk in column.chunks if chunk.joined):
        check_cancelled()
        # The last item is for missing values, whose code is -1.
        seconds = np.full(chunk.text_count + 1, np.nan)
        has_two_fields, is_marker, is_pending = np.zeros((3, len(seconds)), dtype=bool)
        for shape, indices, texts in iterate_shape_groups(chunk.joined):
            if len(shape) <= _MAX_DURATION_LENGTH and (match := _match_shape(shape)):
                seconds[indices] = parsed = _parse_fields(texts, match)
                has_two_fields[indices] = shape.strip("-0") == ":"
                if shape.count(":") == 2:
                    min_clock_seconds = float(
                        np.fmin.reduce(abs(parsed), initial=min_clock_seconds)
                    )
            else:
                is_marker[indices] = is_missing_number(shape)
                is_pending[indices] = is_placeholder(shape)
        failures.add_chunk(chunk, (np.isnan(seconds) & ~is_marker)[:-1], is_pending[:-1])
        values[chunk.row_slice] = seconds[chunk.codes]
        is_pair[chunk.row_slice] = has_two_fields[chunk.codes]
    # Times of day, some without their seconds, would have pairs and triples in the same range.
    if 3600 <= min_clock_seconds < 3 * 3600:
        values[is_pair] /= 60
    parsed_count = int((~np.isnan(values)).sum())
    return DurationColumn(
        values, failures, parsed_count > 0 and failures.is_within_tolerance(parsed_count)
    )


@lru_cache(maxsize=1 << 12)
def _match_shape(shape: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(shape) for pattern in DURATION_FORMATS)), None)


def _parse_fields(texts: NDArray[Any], match: re.Match[str]) -> Floats:
    """Vectorized parsing of `texts`, which all have the shape in `match`. NaN marks a failure."""
    groups = {name: text for name, text in match.groupdict().items() if text}
    code_points = texts.astype(f"U{match.end()}").view(np.uint32).reshape(len(texts), -1)
    seconds = np.zeros(len(texts))
    for name, unit_seconds in SECONDS_PER_UNIT.items():
        if name not in groups:
            continue
        start, stop = match.span(name)
        point = stop - len(groups[name].lstrip("0"))
        amounts = parse_digits(code_points[:, start:point]).astype(float)
        if point < stop:
            amounts += parse_digits(code_points[:, point + 1 : stop]) / 10 ** (stop - point - 1)
        if name != "hours" and match.string[start - 1 : start] == ":":
            amounts[amounts >= 60] = np.nan
        if name == "hours" and "meridiem" in groups:
            is_afternoon = groups["meridiem"].lower() == "p"
            amounts = np.where(amounts > 12, np.nan, amounts % 12 + 12 * is_afternoon)
        seconds += amounts * unit_seconds
    return -seconds if "sign" in groups else seconds
