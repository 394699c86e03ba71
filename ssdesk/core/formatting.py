"""Formatting of counts, lists, percentages and numbers in user-facing text."""

import calendar
from collections.abc import Sequence

WEEKDAYS = tuple(day.name.title() for day in calendar.Day)
MONTHS = tuple(month.name.title() for month in calendar.Month)
SECONDS_PER_CALENDAR_UNIT = {
    "years": 31_557_600,
    "months": 2_629_800,
    "weeks": 604_800,
    "days": 86_400,
}


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """'1 row', '2,841 rows'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quote_text(text: str) -> str:
    """Enclose user-supplied `text` in curly quotes, without escaping."""
    return f"“{text}”"


def format_list(names: Sequence[str], limit: int = 5) -> str:
    """'“a”, “b” and “c”', ending in 'and 7 more' past `limit` names."""
    parts = [quote_text(name) for name in names[:limit]]
    if len(names) > limit:
        parts.append(f"{len(names) - limit:,} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_percent(fraction: float) -> str:
    """Format a percentage, with a decimal only where it would round to 0% or 100%."""
    if 0.995 <= fraction < 1:
        return f"{min(fraction, 0.999):.1%}"
    if 0 < fraction <= 0.005:
        return f"{max(fraction, 0.001):.1%}"
    return f"{fraction:.0%}"


def format_exact_percent(fraction: float) -> str:
    """Format a percentage that the user chose, such as a target, without rounding it."""
    return f"{100 * fraction:.10g}%"


def format_approximate_accuracy(accuracy: float) -> str:
    """'about 80%', or 'nearly all', since a perfect score on a few labels does not imply 100%."""
    return "nearly all" if accuracy > 0.995 else f"about {format_percent(accuracy)}"


def format_duration(seconds: float) -> str:
    """'3 weeks' for a whole number of one calendar unit, else '27:05:00' or '0:01:02.5'."""
    for plural, unit_seconds in SECONDS_PER_CALENDAR_UNIT.items():
        if seconds > 0 and seconds % unit_seconds == 0:
            return format_count(int(seconds // unit_seconds), plural.removesuffix("s"))
    minutes, remainder = divmod(round(abs(seconds), 6), 60)
    seconds_text = f"{remainder:09.6f}".rstrip("0").rstrip(".")
    return f"{'-' * int(seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds_text}"


def format_number(value: float) -> str:
    """Return the shortest text that round-trips to `value`, without a trailing '.0'."""
    return repr(float(value) + 0.0).removesuffix(".0")
