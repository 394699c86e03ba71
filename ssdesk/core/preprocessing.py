"""Feature encoding for distances: scaling, one-hot encoding, imputation and outlier clipping."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored

Scaling = Literal["standard", "range", "none"]

_MIN_OUTLIER_ROWS = 20
_TAIL_FRACTION = 0.02  # Of a column, at each end, that may be outliers.
_MIN_STD_RATIO = 2  # Before to after clipping, so that an ordinary long tail is not clipped.
_MAX_LEVEL_COUNT = 48  # Per column. Rarer levels encode as zeros, equidistant from all others.
_MAX_SAMPLE_CELLS = 4_000_000
_MAX_MAGNITUDE = 1e307  # The difference of two larger numbers could overflow.


def compute_outlier_limits(values: Floats) -> Floats:
    """Return (2, d) winsorization limits for (n, d) `values`; -inf and inf for most columns.

    Each limit lies one inter-quantile range beyond its tail's quantile.
    """
    limits = np.tile([[-np.inf], [np.inf]], values.shape[1])
    sorted_values = np.sort(values, axis=0)  # NaN sorts last.
    value_counts = np.count_nonzero(~np.isnan(sorted_values), axis=0)
    tail_counts = np.ceil(_TAIL_FRACTION * value_counts).astype(np.intp)
    last_indices = np.maximum(value_counts - 1, 0)
    indices = np.clip(
        [0 * tail_counts, tail_counts, last_indices - tail_counts, last_indices], 0, last_indices
    )
    minimum, low, high, maximum = np.take_along_axis(sorted_values, indices, axis=0)
    with np.errstate(over="ignore"):
        fences = np.array([low - (high - low), high + (high - low)])
    has_outliers = (minimum < fences[0]) | (maximum > fences[1])
    columns = np.flatnonzero(has_outliers & (low < high) & (value_counts >= _MIN_OUTLIER_ROWS))
    magnitude = np.maximum(-minimum, maximum)[columns]  # Squares may overflow.
    original_std = np.nanstd(sorted_values[:, columns] / magnitude, axis=0)
    clipped = np.clip(sorted_values[:, columns], *fences[:, columns])
    clipped_std = np.nanstd(clipped / magnitude, axis=0)
    columns = columns[original_std > _MIN_STD_RATIO * clipped_std]
    limits[:, columns] = fences[:, columns]
    return limits


@serializable("feature-encoder", eq=False)
class FeatureEncoder:
    """One dimension per numeric column, then one per frequent level of each category.

    A missing number is imputed with the mean, but in a presence flag or a category, missing is a
    level. Two levels are sqrt(2) apart, as two standardized numbers are on average. Constant
    columns are dropped.
    """

    numeric_columns: Ints = stored("numeric_columns")  # (a,) columns
    centre: Floats = stored("centre")  # (a,)
    scale: Floats = stored("scale")  # (a,)
    level_columns: Ints = stored("level_columns")  # (b,) source of each one-hot dimension
    level_codes: Floats = stored("level_codes")  # (b,) its level; -1 means missing
    # (2, a), or None if no column is clipped.
    clip_limits: Floats | None = stored("clip_limits", default=None)

    @property
    def source_columns(self) -> Ints:
        """The source column of each dimension."""
        return np.concatenate([self.numeric_columns, self.level_columns])

    @property
    def dimension_count(self) -> int:
        return max(1, len(self.numeric_columns) + len(self.level_columns))

    def transform(self, values: Floats) -> Floats:
        """Map (n, d) encoded rows to (n, dimension_count) points."""
        points = np.zeros((len(values), self.dimension_count))
        scaled = points[:, : len(self.numeric_columns)]
        numeric_values = values[:, self.numeric_columns]
        if self.clip_limits is not None:
            np.clip(numeric_values, *self.clip_limits, out=numeric_values)
        with np.errstate(over="ignore"):
            np.subtract(numeric_values, self.centre, out=scaled)
            scaled /= self.scale
        scaled[np.isnan(scaled)] = 0.0
        np.clip(scaled, -1e15, 1e15, out=scaled)  # Squares must fit a float32.
        if len(self.level_columns):
            columns, column_positions = np.unique(self.level_columns, return_inverse=True)
            codes = np.fmax(values[:, columns], -1.0).astype(np.int32)
            one_hot = codes[:, column_positions] == self.level_codes.astype(np.int32)
            points[:, len(self.numeric_columns) :] = one_hot
        return points


def fit_feature_encoder(
    dataset: EncodedDataset,
    scaling: Scaling = "standard",
    *,
    clip: bool = False,
    reporter: ProgressReporter = NULL_REPORTER,
) -> FeatureEncoder:
    """Fit on a sample of the rows, without reading any label.

    With `clip`, outliers that would dominate a column's scale are winsorized.
    """
    column_count = dataset.values.shape[1]
    sample_size = max(2_000, _MAX_SAMPLE_CELLS // column_count)
    row_indices = sample_indices(len(dataset.y), sample_size, np.random.default_rng(0))
    limits = np.empty((2, column_count))
    centre, scale = np.zeros(column_count), np.zeros(column_count)
    levels = []
    for block in iter_row_blocks(column_count, len(row_indices)):
        reporter.report_progress(block.start / column_count, "Scaling the columns")
        values, is_category = dataset.values[row_indices, block], dataset.is_category[block]
        levels += [_find_frequent_levels(codes) for codes in values.T[is_category]]
        columns, values = block.start + np.flatnonzero(~is_category), values[:, ~is_category]
        limits[:, columns] = _compute_clip_limits(values, clip and scaling != "none")
        np.clip(values, *limits[:, columns], out=values)
        centre[columns], scale[columns] = _compute_centre_and_scale(values, scaling)
    # The components of a text share one scale, which standardizing each of them would lose.
    is_component = np.array([feature.kind == "component" for feature in dataset.features])
    scale[is_component & (scale > 0)] = 1
    numeric_columns = np.flatnonzero(scale)
    limits = limits[:, numeric_columns]
    level_counts = [len(codes) for codes in levels]
    return FeatureEncoder(
        numeric_columns=numeric_columns,
        centre=centre[numeric_columns],
        scale=scale[numeric_columns],
        level_columns=np.repeat(np.flatnonzero(dataset.is_category), level_counts),
        level_codes=np.concatenate([np.empty(0), *levels]),
        clip_limits=limits if np.isfinite(limits).any() else None,
    )


def is_presence_flag(values: Floats) -> Bools:
    """Per column, whether it has one distinct value and NaNs, so only missingness varies."""
    is_flag = np.fmin.reduce(values) == np.fmax.reduce(values)
    is_flag[is_flag] = np.isnan(values[:, is_flag]).any(axis=0)
    return np.asarray(is_flag)


def _compute_clip_limits(values: Floats, clip: bool) -> Floats:
    if clip:
        limits = compute_outlier_limits(values)
    else:
        limits = np.tile([[-np.inf], [np.inf]], values.shape[1])
    may_overflow = (np.abs(values) > _MAX_MAGNITUDE).any(axis=0)
    return np.where(may_overflow, limits.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE), limits)


def _compute_centre_and_scale(values: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """Per column. A constant column has a scale of 0."""
    centre, scale = np.zeros((2, values.shape[1]))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    is_flag = is_presence_flag(values)
    centre[is_flag] = np.where(low[is_flag] == 0, -1, 0)  # The imputed value.
    level_distance = np.sqrt(2) if scaling == "standard" else 1
    scale[is_flag] = np.abs(low[is_flag] - centre[is_flag]) / level_distance
    is_varying = low < high
    low, high = low[is_varying], high[is_varying]
    magnitude = np.maximum(-low, high)
    # Squares overflow above 1e154 and underflow below 1e-154.
    normalized = values[:, is_varying] / magnitude
    centre[is_varying] = np.nanmean(normalized, axis=0) * magnitude
    dispersion = np.ones(len(magnitude))
    if scaling == "standard":
        dispersion = np.nanstd(normalized, axis=0) * magnitude
    elif scaling == "range":
        dispersion = high - low
    scale[is_varying] = np.maximum(dispersion, np.finfo(float).tiny)
    return centre, scale


def get_max_dimension_count(features: Iterable[Feature]) -> int:
    """Bound the `dimension_count` of a `FeatureEncoder` for `features`, without fitting it."""
    return sum(min(len(feature.levels), _MAX_LEVEL_COUNT) + 1 for feature in features)


def _find_frequent_levels(codes: Floats) -> Floats:
    counts = np.bincount(np.fmax(codes, -1.0).astype(np.intp) + 1)
    frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVEL_COUNT]
    # A level of a single row, or of all rows, says nothing about which rows are similar.
    min_count = min(2, len(codes) // 10 + 1)
    is_informative = (counts[frequent] >= min_count) & (counts[frequent] < len(codes))
    return np.sort(frequent[is_informative] - 1).astype(np.float64)
