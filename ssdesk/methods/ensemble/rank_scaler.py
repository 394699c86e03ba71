"""Feature scaling for the base learners: standardization combined with a quantile transform."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.trees import Points

_QUANTILE_COUNT = 24
_MAX_Z_SCORE = 4.0
_MIN_MISSING_RATE = 0.02  # For a column to get a missing-value indicator.
_INDICATOR_SCALE = 1.4  # Relative to a numeric feature of unit variance.
_LOOKUP_BIN_COUNT = 2048


@serializable("rank-scaler", eq=False)
class RankScaler:
    """The encoder's dimensions, then missing-value indicators of numeric columns, all centred.

    A numeric feature becomes the sum of its z-score and its standardized rank. The rank limits the
    effect of skew and outliers, and the z-score preserves the distance between clusters.
    """

    encoder: FeatureEncoder = stored("encoder")
    knots: Floats = stored("knots")  # (numeric features, knots) z-scores, ascending
    knot_values: Floats = stored("knot_values")  # (numeric features, knots) the output at each knot
    missing_indicator_columns: Ints = stored("missing_indicator_columns")
    mean: Floats = stored("mean")  # (dimensions,)

    @property
    def source_columns(self) -> Ints:
        """The input column of each output dimension."""
        columns = np.resize(self.encoder.source_columns, self.encoder.dimension_count)
        return np.concatenate([columns, self.missing_indicator_columns])

    def transform(self, values: Floats) -> Points:
        """Map (n, columns) encoded rows to (n, dimensions) points."""
        is_missing = np.isnan(values[:, self.missing_indicator_columns])
        points = np.hstack([self.encoder.transform(values), is_missing])
        for dimension, function in enumerate(self._functions):
            points[:, dimension] = function.interpolate_values(points[:, dimension])
        points[:, len(self.knots) :] *= _INDICATOR_SCALE
        points -= self.mean
        return points.astype(np.float32)

    @cached_property
    def _functions(self) -> list[PiecewiseLinearFunction]:
        return list(map(PiecewiseLinearFunction, self.knots, self.knot_values, strict=True))


def fit_pruned_encoder(dataset: EncodedDataset, label_count: int) -> FeatureEncoder:
    """An encoder without the levels that are too rare to be learned from `label_count` labels."""
    encoder = fit_feature_encoder(dataset)
    levels = zip(encoder.level_columns, encoder.level_codes, strict=True)
    codes = np.fmax(dataset.values, -1, order="F")
    frequencies = np.array([np.mean(codes[:, column] == code) for column, code in levels])
    frequent_levels = np.flatnonzero(frequencies >= min(0.01, 5 / label_count))
    return replace(
        encoder,
        level_columns=encoder.level_columns[frequent_levels],
        level_codes=encoder.level_codes[frequent_levels],
    )


def fit_rank_scaler(dataset: EncodedDataset, label_count: int) -> RankScaler:
    """Unsupervised: `dataset.y` is not read."""
    encoder = fit_pruned_encoder(dataset, label_count)
    z_scores = encoder.transform(dataset.values)[:, : len(encoder.numeric_columns)]
    curves = np.reshape(
        [_fit_rank_curve(np.sort(column)) for column in z_scores.T], (-1, 2, 2 * _QUANTILE_COUNT)
    )
    missing_rates = np.isnan(dataset.values).mean(axis=0)
    indicator_columns = np.flatnonzero(
        ~dataset.is_category & (missing_rates > _MIN_MISSING_RATE) & (missing_rates < 1)
    )
    uncentred = RankScaler(
        encoder, curves[:, 0].copy(), curves[:, 1].copy(), indicator_columns, mean=np.zeros(1)
    )
    return replace(uncentred, mean=uncentred.transform(dataset.values).mean(axis=0, dtype=float))


def _fit_rank_curve(z_scores: Floats) -> tuple[Floats, Floats]:
    """The knots of one feature and the output at each. `z_scores` is sorted."""
    # Quantiles of the distinct values too, or a sparse column would have few knots above zero.
    knots = np.sort(np.concatenate([_get_quantiles(z_scores), _get_quantiles(np.unique(z_scores))]))
    ranks = (np.searchsorted(z_scores, knots) + np.searchsorted(z_scores, knots, "right")) / 2
    knot_values = ranks / (np.interp(z_scores, knots, ranks).std() or 1.0)
    knot_values += np.clip(knots, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    return knots, knot_values / (np.interp(z_scores, knots, knot_values).std() or 1.0)


def _get_quantiles(sorted_values: Floats) -> Floats:
    indices = np.linspace(0, len(sorted_values) - 1, _QUANTILE_COUNT).round().astype(np.intp)
    return sorted_values[indices]


# np.interp does a binary search per value. On continuous columns this lookup table is 2 to 5 times
# as fast, which saves about a tenth of the ensemble's prediction time.
class PiecewiseLinearFunction:
    def __init__(self, knots: Floats, knot_values: Floats) -> None:
        self._knots, self._knot_values = knots, knot_values
        self._bins_per_unit = _LOOKUP_BIN_COUNT / max(knots[-1] - knots[0], 1e-9)
        bin_edges = knots[0] + np.arange(_LOOKUP_BIN_COUNT + 2) / self._bins_per_unit
        edge_values = np.interp(bin_edges, knots, knot_values)
        self._slopes = np.diff(edge_values) * self._bins_per_unit
        self._intercepts = edge_values[:-1] - self._slopes * bin_edges[:-1]
        # NaN marks the bins that fall back to np.interp: those with a knot, and the overflow bin.
        self._slopes[self._find_bins(knots)] = np.nan
        self._slopes[-1] = np.nan

    def interpolate_values(self, values: Floats) -> Floats:
        bins = self._find_bins(values)
        result: Floats = self._slopes[bins] * values + self._intercepts[bins]
        near_knots = np.flatnonzero(np.isnan(result))
        result[near_knots] = np.interp(values[near_knots], self._knots, self._knot_values)
        return result

    def _find_bins(self, values: Floats) -> Ints:
        positions = (values - self._knots[0]) * self._bins_per_unit
        return np.asarray(positions.clip(0, _LOOKUP_BIN_COUNT), dtype=np.intp)
