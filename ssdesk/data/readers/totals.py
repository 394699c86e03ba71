"""Find the rows that are subtotals or totals of other rows.

The numbers must add up, so that a company named "Total" is data. The evidence of a sum is how
unlikely it is by chance, in bits: 1 + 2 = 3 has next to none, and 19.99 + 5.25 = 25.24 has 11. A
word for a total or an incomplete key adds to it, and the totals of a table pool their evidence.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.data.readers.cells import Cells
from ssdesk.data.type_inference.chunks import ColumnChunk, ScannedColumn
from ssdesk.data.type_inference.numeric import read_number_column

TOTAL_WORD = re.compile(
    r"(?=[stzgeircив合小総总])"  # The first letters, at which most positions fail early.
    r"(?:\b(?:(?:sub)?tota(?:l[es]?|al|ux)|sum(?:ma?|a)?|(?:zwischen|gesamt)?summe|somme|soma"
    r"|(?:teil|gesamt)?ergebnis|(?:ins)?gesamt|razem|celkem|toplam|итого?|всего)\b"
    r"|[合小総总][計计])",
    re.IGNORECASE,
)
_MEAN_WORD = re.compile(r"(?:average|avg|mean|mittelwert|durchschnitt|moyenne|平均):?", re.I)

_REQUIRED_BITS = 20
_WORD_BITS, _KEY_BITS, _WHOLE_TABLE_BITS = 16, 8, 4
_MIN_UNMARKED_BITS = 6  # Of each total that has neither a word nor an incomplete key.
_CONCLUSIVE_BITS = 40
_ROUNDING_TOLERANCE, _EXACT_TOLERANCE = 5e-3, 1e-9  # Relative to the total.
_MAX_VALUE = 1e290  # So that no sum overflows.
_MAX_KEY_COLUMNS, _MAX_NUMBER_COLUMNS = 5, 30
_MAX_KEY_LENGTH, _MAX_SEARCHED_CHARACTERS = 80, 10_000
_NEAR_ROWS = 200
_PROBE_ROWS, _FOOTER_ROWS, _MAX_RETRIED_ROWS, _MAX_LEVELS = 5000, 5, 100, 5


@dataclass(frozen=True)
class _Total:
    row: int
    group_size: int
    bits: float


def find_total_rows(
    columns: Mapping[int, ScannedColumn],
    number_indices: Sequence[int],
    cells: Cells,
    is_eligible: Bools,
    check_cancelled: Callable[[], None],
) -> Bools:
    """Mark the totals among the rows that are `is_eligible`."""
    row_count = len(is_eligible)
    is_total = np.zeros(row_count, dtype=bool)
    numeric = [columns[index] for index in number_indices[:_MAX_NUMBER_COLUMNS]]
    if not numeric or row_count < 3 or not is_eligible.any():
        return is_total
    key_indices = sorted(columns)[:_MAX_KEY_COLUMNS]
    has_word = np.zeros(row_count, dtype=bool)
    for index in key_indices:
        has_word[_find_total_words(columns[index], (row[index] for row in cells.sample))] = True
    has_word &= is_eligible
    keys = [columns[index] for index in key_indices if index not in number_indices]

    def read_columns(rows: Ints | None) -> list[Floats]:
        selected = (column if rows is None else column.select_rows(rows) for column in numeric)
        return [read_number_column(column, cells, check_cancelled).values for column in selected]

    def read_values(rows: Ints | None) -> Floats:
        return np.nan_to_num(np.column_stack(read_columns(rows)), copy=False).clip(
            -_MAX_VALUE, _MAX_VALUE
        )

    if row_count > 2 * _PROBE_ROWS and not has_word.any():  # Probe before a full search.
        probe = np.r_[:_PROBE_ROWS, row_count - _PROBE_ROWS // 5 : row_count]
        values = read_values(probe)
        probe_keys = [key.select_rows(probe) for key in keys]
        if not (
            _has_outlier_at_edge(values)
            or _mark_totals(
                values, has_word[probe], probe_keys, is_eligible[probe], check_cancelled
            ).any()
        ):
            return is_total
    values = read_values(None)
    is_total = _mark_totals(values, has_word, keys, is_eligible, check_cancelled)
    footer = np.arange(max(2, row_count - _FOOTER_ROWS), row_count)
    names = columns[key_indices[0]].get_texts(footer)
    for row, name in zip(footer.tolist(), names, strict=True):
        if is_eligible[row] and _MEAN_WORD.fullmatch(name):
            group = np.flatnonzero(~(is_total | has_word)[:row])
            is_total[row] |= _is_mean(values[row], read_columns(group))
    return is_total


def _is_mean(row: Floats, group: Sequence[Floats]) -> bool:
    """Whether most non-zero numbers of `row` are the rounded means of the columns in `group`."""
    matches = [
        any(np.isclose(value, np.nanmean(column).round(decimals)) for decimals in range(7))
        for value, column in zip(row, group, strict=True)
        if value and not np.isnan(column).all()
    ]
    return 2 * sum(matches) > len(matches)


def _has_total_word(text: str) -> bool:
    return len(text) <= _MAX_KEY_LENGTH and TOTAL_WORD.search(text) is not None


def _find_total_words(column: ScannedColumn, sample: Iterable[str]) -> list[int]:
    """For speed, many distinct texts are searched only if the `sample` has such a word."""
    chunks = [chunk for chunk in column.chunks if len(chunk.joined) < _MAX_SEARCHED_CHARACTERS]
    if len(chunks) < len(column.chunks) and any(map(_has_total_word, set(sample))):
        chunks = column.chunks
    rows = []
    for chunk in chunks:
        if TOTAL_WORD.search(chunk.joined):
            rows += _find_rows(chunk, _has_total_word)
    footer = np.arange(max(0, column.row_count - _FOOTER_ROWS), column.row_count)
    return [*rows, *footer[list(map(_has_total_word, column.get_texts(footer)))].tolist()]


def _find_rows(chunk: ColumnChunk, predicate: Callable[[str], bool]) -> list[int]:
    is_match = np.array([*map(predicate, chunk.texts), False])
    return list((chunk.start + np.flatnonzero(is_match[chunk.codes])).tolist())


def _find_derived_keys(chunk: ColumnChunk) -> list[int]:
    """The rows whose key is another key with one more word, such as "north Yhteensä"."""
    if len(chunk.joined) >= _MAX_SEARCHED_CHARACTERS:
        return []
    keys = set(chunk.texts)
    return _find_rows(
        chunk, lambda text: text.rpartition(" ")[0] in keys or text.partition(" ")[2] in keys
    )


def _has_outlier_at_edge(values: Floats) -> bool:
    magnitudes = np.abs(values)
    edges = magnitudes[np.r_[0, -_FOOTER_ROWS:0]]
    return bool((edges > 5 * magnitudes[1:-_FOOTER_ROWS].max(axis=0)).any())


def _mark_totals(
    values: Floats,
    has_word: Bools,
    keys: Sequence[ScannedColumn],
    is_eligible: Bools,
    check_cancelled: Callable[[], None],
) -> Bools:
    """Try each kind of candidate on the remaining rows, below and above their groups."""
    row_count = len(values)
    markers = [(has_word, _WORD_BITS)]
    for key in keys:
        is_derived = np.zeros(row_count, dtype=bool)
        is_derived[[row for chunk in key.chunks for row in _find_derived_keys(chunk)]] = True
        markers += [(is_derived, _KEY_BITS), (key.find_missing(), _KEY_BITS)]
    is_total = np.zeros(row_count, dtype=bool)

    def iterate_directions() -> Iterator[tuple[Ints, Floats]]:
        for step in (1, -1):
            check_cancelled()
            rows = np.flatnonzero(~is_total)
            yield rows[::step], (values[rows] if is_total.any() else values)[::step]

    for is_marked, marker_bits in markers:
        if 0 < 2 * np.count_nonzero(is_marked & is_eligible) <= row_count + 2:
            for rows, remaining in iterate_directions():
                candidates = np.flatnonzero((is_marked & is_eligible)[rows])
                is_total[rows[_find_marked_totals(remaining, candidates, marker_bits)]] = True
    for rows, remaining in iterate_directions():
        is_total[rows[_find_unmarked_totals(remaining, is_eligible[rows], check_cancelled)]] = True
    for rows, remaining in iterate_directions():
        if len(rows) > 3 and is_eligible[rows[-1]] and _has_grand_total(remaining):
            is_total[rows[-1]] = True
    return is_total


def _compare_sums(totals: Floats, sums: Floats, group_sizes: Ints, tolerance: float) -> Bools:
    """Which rows of `totals` equal `sums` in enough columns. Others may hold keys or means."""
    is_filled = totals != 0
    is_match = is_filled & (np.abs(totals - sums) <= tolerance * np.abs(totals))
    if not is_match.any():
        return np.zeros(is_match.shape[:-1], dtype=bool)
    matches, filled = is_match.sum(axis=-1), is_filled.sum(axis=-1)
    is_enough = np.where(group_sizes < 5, 2 * matches > filled, 3 * matches >= filled)
    return np.asarray(is_enough & (matches > 0))


def _measure_bits(total: Floats, sums: Floats, group: Floats) -> float:
    """Sum log2(total / resolution) over the columns that add up.

    The resolution is the numbers' greatest common divisor, or twice the error if that is greater.
    A column counts for nothing if the total merely repeats one of its numbers.
    """
    errors, magnitudes = np.abs(total - sums), np.abs(total)
    is_match = (total != 0) & (errors <= _ROUNDING_TOLERANCE * magnitudes)
    is_match &= ~(np.abs(group - total) <= _ROUNDING_TOLERANCE * magnitudes).any(axis=0)
    millionths = np.vstack([total, group[-100:]])[:, is_match].clip(-1e12, 1e12) * 1e6
    divisors = np.gcd.reduce(millionths.round().astype(np.int64), axis=0) / 1e6
    resolutions = np.maximum(np.maximum(divisors, 1e-6), 2 * errors[is_match])
    return float(np.log2(magnitudes[is_match] / resolutions).clip(0).sum())


def _find_marked_totals(values: Floats, candidates: Ints, marker_bits: int) -> list[int]:
    """The `candidates` that add up the rows above them, if their pooled evidence is enough."""
    if not len(candidates):
        return []
    addends = values.copy()
    addends[candidates] = 0
    totals: list[_Total] = []
    pending = candidates
    for _ in range(_MAX_LEVELS):  # Each level of totals spans the groups of the level before.
        starts = np.append(0, pending[:-1] + 1)
        sums = np.add.reduceat(addends[: pending[-1] + 1], starts)
        is_sum = _compare_sums(values[pending], sums, pending - starts, _ROUNDING_TOLERANCE)
        for row, start, group_sums in zip(
            pending[is_sum], starts[is_sum], sums[is_sum], strict=True
        ):
            bits = _measure_bits(values[row], group_sums, addends[start:row])
            totals.append(_Total(int(row), int(row - start), bits))
        pending = pending[~is_sum]
        if not is_sum.any() or not len(pending):
            break
    addends[pending] = values[pending]  # A candidate that is data belongs to its group.
    is_nonnegative = len(pending) > 1 and addends.min() >= 0
    for row in pending[-_MAX_RETRIED_ROWS:].tolist():
        start = 0 if row == pending[-1] else max(0, row - _PROBE_ROWS)
        if is_nonnegative and _exceeds_total(addends[max(0, row - _NEAR_ROWS) : row], addends[row]):
            start = max(0, row - _NEAR_ROWS)
        if total := _find_group_start(addends, row, start):
            totals.append(total)
            addends[row] = 0
    whole = [
        total for total in totals if total.group_size == total.row >= len(values) - _FOOTER_ROWS
    ]
    if 3 * len(totals) < len(candidates):  # The marker is usual in data, so it is no evidence.
        return [
            total.row
            for total in totals
            if total.bits >= (_KEY_BITS if total in whole else _CONCLUSIVE_BITS)
        ]
    bits = sum(total.bits + marker_bits for total in totals) + _WHOLE_TABLE_BITS * len(whole)
    # Without a word, a row that merely repeats a number of its group proves nothing.
    is_evident = bits >= _REQUIRED_BITS and any(
        total.group_size > 1 and (total.bits > 0 or marker_bits == _WORD_BITS) for total in totals
    )
    return [total.row for total in totals] if is_evident else []


def _exceeds_total(group: Floats, total: Floats) -> bool:
    """Whether each column's sum is past `total`, so that no longer run of addends can match."""
    return bool((group.sum(axis=0) >= (1 + _ROUNDING_TOLERANCE) * total).all())


def _find_group_start(values: Floats, row: int, start: int = 0) -> _Total | None:
    """Match `row` with the exact sum of any run of the rows from `start` that ends above it."""
    above = values[start:row]
    # numpy is slow along a short last axis, so each column is made contiguous.
    sums = np.asfortranarray(above[::-1]).cumsum(axis=0)
    sizes = np.arange(1, len(above) + 1)
    for index in np.flatnonzero(_compare_sums(values[row], sums, sizes, _EXACT_TOLERANCE))[-1:]:
        bits = _measure_bits(values[row], sums[index], above[-sizes[index] :])
        if bits >= _KEY_BITS:
            return _Total(row, int(sizes[index]), bits)
    return None


def _find_unmarked_totals(
    values: Floats, is_eligible: Bools, check_cancelled: Callable[[], None]
) -> list[int]:
    """Follow the chain of groups from the first row, each of which ends in its exact sum."""
    totals: list[_Total] = []
    rows: list[int] = []
    start = 0
    while total := _find_next_total(values, start, is_eligible):
        check_cancelled()
        totals.append(total)
        rows.append(total.row)
        start = total.row + 1
        while start < len(values) and is_eligible[start] and len(totals) > 1:
            subtotals = [each.row for each in totals[-_MAX_RETRIED_ROWS:]]
            if not _find_group_start(values[[*subtotals, start]], len(subtotals)):
                break
            rows.append(start)  # A total of subtotals.
            start += 1
    bits = sum(total.bits for total in totals)
    if len(totals) == 1:
        return rows if bits >= _CONCLUSIVE_BITS and totals[0].group_size > 2 else []
    return rows if bits >= _REQUIRED_BITS else []


def _find_next_total(values: Floats, start: int, is_eligible: Bools) -> _Total | None:
    stop, window = start + 2, 64
    carried = values[start:stop].sum(axis=0)
    while stop < len(values):
        chunk = values[stop : stop + window]
        sums = np.vstack([carried, chunk]).cumsum(axis=0)
        sizes = np.arange(len(chunk)) + stop - start
        is_sum = _compare_sums(chunk, sums[:-1], sizes, _EXACT_TOLERANCE)
        for offset in np.flatnonzero(is_sum & is_eligible[stop : stop + window])[:10].tolist():
            row = stop + offset
            group = values[max(start, row - _PROBE_ROWS) : row]
            bits = _measure_unmarked_bits(values[row], sums[offset], group)
            if bits >= _MIN_UNMARKED_BITS:
                return _Total(row, row - start, bits)
        carried, stop, window = sums[-1], stop + window, min(4 * window, 1 << 16)
    return None


def _measure_unmarked_bits(total: Floats, sums: Floats, group: Floats) -> float:
    """A running sum of signed numbers often meets one of them, so a total must exceed them all."""
    bits = _measure_bits(total, sums, group)
    is_exact = np.abs(total - sums) <= _EXACT_TOLERANCE * np.abs(total)
    exceeds_group = (is_exact & (np.abs(total) > np.abs(group).max(axis=0))).any()
    return bits if exceeds_group or bits >= _CONCLUSIVE_BITS else 0


def _has_grand_total(values: Floats) -> bool:
    total, group = values[-1], values[:-1]
    sums = group.sum(axis=0)
    return bool(
        _compare_sums(total, sums, np.array(len(group)), _EXACT_TOLERANCE)
        and _measure_unmarked_bits(total, sums, group) + np.log2(len(group)) + _WHOLE_TABLE_BITS
        >= _REQUIRED_BITS
    )
