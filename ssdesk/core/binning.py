"""Discretization of numeric columns: equal width, equal frequency, entropy-MDL or manual cuts."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np
from scipy.special import xlogy

from ssdesk.core.arrays import UNLABELLED, Floats, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_number
from ssdesk.core.serialization import serializable, stored

BinMethod = Literal["width", "frequency", "mdl", "manual"]


@serializable("binning")
class Binning:
    method: BinMethod = stored("method")
    bins: int = stored("bins", default=10)  # For equal width and equal frequency.
    # For "manual". A value equal to a cut falls in the lower bin.
    cuts: tuple[float, ...] = stored("cuts", default=())

    def __post_init__(self) -> None:
        if self.method not in (methods := get_args(BinMethod)):
            raise UserError(
                f"Binning method={self.method!r} is invalid.", f"Use one of {', '.join(methods)}."
            )
        if not _is_positive_integer(self.bins):
            raise UserError(f"Binning bins={self.bins!r} is invalid.", "Use an integer, 1 or more.")
        if not _are_finite_numbers(self.cuts):
            raise UserError(
                f"Binning cuts={self.cuts!r} is invalid.", "Use a list of finite numbers."
            )


@serializable("binning-plan")
class BinningPlan:
    """A default binning and overrides by column name. With neither, a method uses its own."""

    default: Binning | None = stored("default", default=None)
    columns: Mapping[str, Binning] = stored("columns", default_factory=dict)

    def __post_init__(self) -> None:
        overrides = {f"columns[{name!r}]": binning for name, binning in self.columns.items()}
        for parameter, binning in {"default": self.default, **overrides}.items():
            if not isinstance(binning, Binning | None):
                raise UserError(
                    f"BinningPlan {parameter}={binning!r} is invalid.", "Use a Binning."
                )

    def get_binning(self, column: str) -> Binning | None:
        return self.columns.get(column, self.default)


def to_binning_plan(binning: object) -> BinningPlan:
    """Validate an estimator's `binning` hyperparameter. None gives an empty plan."""
    if not isinstance(binning, BinningPlan | None):
        raise UserError(f"binning={binning!r} is invalid.", "Use a BinningPlan, or None.")
    return binning or BinningPlan()


def _is_positive_integer(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _are_finite_numbers(values: object) -> bool:
    return isinstance(values, Iterable) and all(
        isinstance(value, Real) and math.isfinite(value) for value in values
    )


def find_cuts(values: Floats, y: Ints, binning: Binning) -> Floats:
    """Find strictly increasing cuts for `values` (NaN if missing). Only "mdl" reads `y`.

    Every automatic method isolates a value that fills over half of the column in its own bin,
    leaves no bin empty, and rounds each cut to the shortest decimal that gives the same split.
    """
    if binning.method == "manual":
        return np.unique(np.array(binning.cuts, dtype=float))
    sorted_values = np.sort(values[~np.isnan(values)])
    if len(sorted_values) == 0 or sorted_values[0] == sorted_values[-1]:
        return np.empty(0)
    fixed_cuts = _isolate_dominant_value(sorted_values)
    if binning.method == "width":
        fractions = np.arange(1, binning.bins) / binning.bins
        cuts = sorted_values[0] * (1 - fractions) + sorted_values[-1] * fractions
    elif binning.method == "frequency":
        cuts = _find_frequency_cuts(sorted_values, fixed_cuts, binning.bins)
    else:
        cuts = _find_mdl_cuts(values, y, fixed_cuts)
    return shorten_cuts(np.concatenate([fixed_cuts, cuts]), sorted_values)


def assign_bins(values: Floats, cuts: Floats) -> Ints:
    """Return bin indices. A value equal to a cut is in the lower bin; NaN is `len(cuts) + 1`."""
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))


def format_cut(cut: float, feature: Feature) -> str:
    """Format a cut in the units of `feature`. A date without a time of day means midnight."""
    if feature.kind != "date":
        return format_number(cut)
    timestamp = np.datetime64(round(cut * 86_400_000_000), "us")
    return str(np.datetime_as_string(timestamp, unit="auto")).replace("T", " ")


def format_bin_names(cuts: Floats, feature: Feature) -> list[str]:
    """Name each bin index of `assign_bins`, including the bin of missing values."""
    cut_texts = [format_cut(cut, feature) for cut in cuts.tolist()]
    if not cut_texts:
        return ["all", "missing"]
    intervals = [f"({low}, {high}]" for low, high in pairwise(cut_texts)]
    return [f"≤ {cut_texts[0]}", *intervals, f"> {cut_texts[-1]}", "missing"]


def shorten_cuts(cuts: Floats, sorted_values: Floats) -> Floats:
    """Return one shortest decimal per distinct split that `cuts` make of `sorted_values`."""
    positions = np.searchsorted(sorted_values, cuts, side="right")
    splits, first_indices = np.unique(positions, return_index=True)
    is_interior = (splits > 0) & (splits < len(sorted_values))
    splits, targets = splits[is_interior], cuts[first_indices[is_interior]].tolist()
    lows, highs = sorted_values[splits - 1].tolist(), sorted_values[splits].tolist()
    return np.fromiter(map(find_shortest_decimal, lows, highs, targets, strict=True), dtype=float)


def find_shortest_decimal(low: float, high: float, target: float) -> float:
    """Find the decimal in [`low`, `high`) with the fewest digits; ties go nearest to `target`."""
    if max(-low, high) > 1e300:  # Rounding could overflow.
        return low
    # A step wider than the interval has at most one multiple in it, so no shorter one is missed.
    max_exponent = math.floor(math.log10(high - low)) + 1
    for exponent in range(max_exponent, max_exponent - 3, -1):
        nearest, step = round(target, -exponent), 10.0**exponent
        for candidate in (nearest, nearest - step, nearest + step):
            if low <= (rounded := round(candidate, -exponent)) < high:
                return rounded + 0.0
    return low


def _compute_midpoints(sorted_values: Floats, splits: Ints) -> Floats:
    """Return a cut between each index of `splits` and its predecessor."""
    low, high = sorted_values[splits - 1], sorted_values[splits]
    midpoints = low / 2 + high / 2
    # Adjacent floats have no midpoint.
    return np.where((low <= midpoints) & (midpoints < high), midpoints, low)


def _find_run_bounds(sorted_values: Floats, values: Floats) -> tuple[Ints, Ints]:
    """Return the start and stop indices of each of `values` in `sorted_values`."""
    starts = np.searchsorted(sorted_values, values)
    return starts, np.searchsorted(sorted_values, values, side="right")


def _isolate_dominant_value(sorted_values: Floats) -> Floats:
    """Return the cuts on either side of a value that fills over half of the column, if any."""
    median = sorted_values[[len(sorted_values) // 2]]
    bounds = np.concatenate(_find_run_bounds(sorted_values, median))
    if 2 * (bounds[1] - bounds[0]) <= len(sorted_values):
        return np.empty(0)
    return _compute_midpoints(sorted_values, bounds[(bounds > 0) & (bounds < len(sorted_values))])


def _find_frequency_cuts(sorted_values: Floats, fixed_cuts: Floats, bin_count: int) -> Floats:
    if len(fixed_cuts):  # The dominant value has its own bin.
        sorted_values = sorted_values[sorted_values != sorted_values[len(sorted_values) // 2]]
        bin_count -= len(fixed_cuts)
    quantile_positions = np.arange(1, bin_count) * len(sorted_values) / max(bin_count, 1)
    start, stop = _find_run_bounds(sorted_values, sorted_values[quantile_positions.astype(np.intp)])
    # Ties share a bin: split at the nearer bound of their run, unless that bounds the column.
    is_start_nearer = quantile_positions - start <= stop - quantile_positions
    splits = np.where((is_start_nearer | (stop == len(sorted_values))) & (start > 0), start, stop)
    return _compute_midpoints(sorted_values, splits[splits < len(sorted_values)])


def _find_mdl_cuts(values: Floats, y: Ints, fixed_cuts: Floats) -> Floats:
    """Recursive entropy-MDL (Fayyad and Irani, 1993) on labelled rows, between `fixed_cuts`."""
    row_indices = np.flatnonzero((y != UNLABELLED) & ~np.isnan(values))
    row_indices = row_indices[np.argsort(values[row_indices])]
    sorted_values = values[row_indices]
    code_dtype = np.min_scalar_type(y.max(initial=0))  # Small integers sort faster.
    class_codes = y[row_indices].astype(code_dtype)
    fixed_splits = np.searchsorted(sorted_values, fixed_cuts, side="right")
    pending_ranges = list(pairwise([0, *fixed_splits, len(row_indices)]))
    splits = []
    while pending_ranges:
        start, stop = pending_ranges.pop()
        if split := _find_mdl_split(sorted_values[start:stop], class_codes[start:stop]):
            splits.append(start + split)
            pending_ranges += [(start, start + split), (start + split, stop)]
    return _compute_midpoints(sorted_values, np.array(splits, dtype=np.intp))


def _find_mdl_split(sorted_values: Floats, y: Ints) -> int:
    """Count the rows below the minimum-entropy cut; 0 if the MDL criterion rejects that cut."""
    candidates = np.flatnonzero(sorted_values[:-1] < sorted_values[1:]) + 1
    if len(candidates) == 0:
        return 0
    row_count = len(sorted_values)
    prefix_bits, suffix_bits = _compute_prefix_information(y), _compute_prefix_information(y[::-1])
    split_bits = prefix_bits[candidates] + suffix_bits[row_count - candidates]
    split = int(candidates[np.argmin(split_bits)])
    total_bits = prefix_bits[row_count]
    left_bits, right_bits = prefix_bits[split], suffix_bits[row_count - split]
    class_count, left_class_count, right_class_count = (
        int(np.count_nonzero(np.bincount(subset))) for subset in (y, y[:split], y[split:])
    )
    delta = (
        class_count * total_bits / row_count
        - left_class_count * left_bits / split
        - right_class_count * right_bits / (row_count - split)
    )
    cost = math.log2(row_count - 1) + math.log2(3**class_count - 2) - delta
    return split if class_count > 1 and total_bits - left_bits - right_bits > cost else 0


def _compute_prefix_information(y: Ints) -> Floats:
    """Entry i is i times the entropy, in bits, of `y[:i]`.

    Each row changes only one class count, so no (rows, classes) matrix is needed.
    """
    class_counts = np.bincount(y)
    ranks = np.empty(len(y), dtype=np.intp)  # Of each row within its class.
    starts = np.repeat(np.cumsum(class_counts) - class_counts, class_counts)
    ranks[np.argsort(y, kind="stable")] = np.arange(len(y)) - starts
    lengths = np.arange(len(y) + 1)
    n_log_n = xlogy(lengths, lengths) / math.log(2)
    return np.asarray(n_log_n - np.append(0, np.cumsum(np.diff(n_log_n)[ranks])))
