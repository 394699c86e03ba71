"""The histogram of one column, by class."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 12, 60
_TAIL_FRACTION = 0.01  # A tail is clipped if it spans more than the values between the tails.


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: Floats
    labelled_counts: Ints  # (classes, bins)
    unlabelled_counts: Ints  # (bins,)
    clipped_count: int  # Outliers that are counted in the first or the last bin.
    is_constant: bool


def compute_histogram(values: Floats, y: Ints, class_count: int, cuts: Floats) -> Histogram:
    """Each of the sorted `cuts` in range is a bin edge. Missing values are ignored."""
    is_present = ~np.isnan(values)
    values, y = values[is_present], y[is_present]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    is_constant = bool(low == high)
    if not is_constant:
        quantiles = [_TAIL_FRACTION, 1 - _TAIL_FRACTION]
        inner_low, inner_high = np.quantile(values, quantiles, method="nearest")
        if half_range := inner_high / 2 - inner_low / 2:  # Halving prevents overflow.
            low = inner_low if inner_low / 2 - low / 2 > half_range else low
            high = inner_high if high / 2 - inner_high / 2 > half_range else high
    is_integral = bool(max(-low, high) < 1e15 and (values == np.round(values)).all())
    edges = _compute_bin_edges(values, y, float(low), float(high), is_integral)
    if not is_constant:
        edges = _align_edges(edges, cuts, is_integral)
    bin_count = len(edges) - 1
    flat_indices = (y - UNLABELLED) * bin_count + np.searchsorted(edges[1:-1], values)
    counts = np.bincount(flat_indices, minlength=(class_count + 1) * bin_count).reshape(
        -1, bin_count
    )
    clipped_count = int(np.count_nonzero((values < edges[0]) | (values > edges[-1])))
    return Histogram(edges, counts[1:], counts[0], clipped_count, is_constant)


def _align_edges(edges: Floats, cuts: Floats, is_integral: bool) -> Floats:
    """Divide each interval between `cuts` into equal bins, about as wide as those of `edges`."""
    cuts = cuts[(cuts >= edges[0]) & (cuts < edges[-1])]
    width = edges[1] - edges[0]
    if not len(cuts) or not width:
        return edges
    # A value equal to a cut falls in the lower bin, so a cut at the minimum needs a bin before it.
    first_edge = edges[0] - width if cuts[0] == edges[0] else edges[0]
    aligned = [bounds := np.array([first_edge, *cuts, edges[-1]])]
    for start, stop in pairwise(np.floor(bounds) + 0.5 if is_integral else bounds):
        bin_count = max(1, round(stop / width - start / width))
        fractions = np.arange(1, bin_count) / bin_count
        inner_edges = start * (1 - fractions) + stop * fractions
        aligned.append(np.floor(inner_edges) + 0.5 if is_integral else inner_edges)
    return np.unique(np.concatenate(aligned))


def _compute_bin_edges(
    values: Floats, y: Ints, low: float, high: float, is_integral: bool
) -> Floats:
    row_count = np.count_nonzero(y != UNLABELLED) or len(values)
    bin_count = min(max(round(2 * row_count**0.5), _MIN_BIN_COUNT), _MAX_BIN_COUNT)
    if low == high:
        return np.asarray(low + max(0.5, abs(low) / 100) * np.array([-1, 1]))
    if is_integral:
        # Every bin spans equally many integers, to prevent aliasing.
        bin_width = np.ceil((high - low + 1) / bin_count)
        edge_count = np.ceil((high - low + 1) / bin_width) + 1
        return np.asarray(low - 0.5 + bin_width * np.arange(edge_count))
    fractions = np.linspace(0, 1, bin_count + 1)
    return np.asarray(low * (1 - fractions) + high * fractions)
