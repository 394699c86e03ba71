"""Data drift detection per column by a G-test, and out-of-distribution (OOD) detection per row.

A text column drifts when the maximum mean discrepancy (MMD) of its vectors is large.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import rel_entr

from ssdesk.core.arrays import Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.parallel import fill_rows
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.features import TextRows

_MAX_SAMPLE_CELLS = 2_000_000

_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_MIN_RATE_DIFFERENCE = 0.2  # That of a normal distribution shifted by half a standard deviation.
_SIGNIFICANCE_LEVEL = 0.05  # Bonferroni-corrected: conservative, as the indicators are correlated.
_MIN_DRIFT_ROWS = 5
# Later rows of real tables reach 0.25. Text from another source mostly exceeds 0.45.
_MIN_TEXT_DISCREPANCY = 0.35
_TEXT_NOISE_FACTOR = 3
_MAX_TEXT_SAMPLE_SIZE = 20_000
_MIN_KNOWN_WORD_FRACTION = 0.5

_MAX_REFERENCE_ROWS = 3_000
_FIRST_BLOCK_SIZE = 64  # Nearly every row is close to one of these points, which ends its search.
_BLOCK_SIZE = 256
_THRESHOLD_FACTOR = 1.75
_MIN_DISTANCE_THRESHOLD = 2.5  # In standard deviations; three different categories give 2.45.
_STAGE = "Looking for unusual rows"


@serializable("drift-reference", eq=False)
class DriftReference:
    """A reference distribution, summarized by the rates of binary indicators.

    An indicator is: below a quantile, above it, equal to a level, or missing. Unlike means, rates
    show a change of unit or scale in a skewed column, and are robust to outliers.
    """

    encoder: FeatureEncoder = stored("encoder")
    cut_points: Floats = stored("cut_points")  # (quantiles, numeric columns)
    indicator_rates: Floats = stored("indicator_rates")
    row_count: int = stored("row_count")
    column_minimums: Floats = stored("column_minimums")
    column_maximums: Floats = stored("column_maximums")

    @property
    def missing_rates(self) -> Floats:
        return self.indicator_rates[-len(self.column_minimums) :]

    def detect_drifted_columns(self, values: Floats) -> Ints:
        """The columns in which the drift of `values` is both substantial and significant."""
        return np.flatnonzero(self.compute_p_values(values) < _SIGNIFICANCE_LEVEL)

    def compute_p_values(self, values: Floats) -> Floats:
        """Per column, with Bonferroni's correction; 1 where no drift is substantial."""
        encoder, reference_rates = self.encoder, self.indicator_rates
        sample, p_values = _sample_rows(encoder, values), np.ones(len(self.column_minimums))
        if len(sample) < _MIN_DRIFT_ROWS:
            return p_values
        rates = _compute_indicator_rates(encoder, self.cut_points, sample)
        total_count = self.row_count + len(sample)
        pooled_rates = (self.row_count * reference_rates + len(sample) * rates) / total_count
        # G / 2 exceeds x with a probability of about exp(-x), even for a rare indicator.
        half_g_statistic = self.row_count * _compute_kl_divergence(reference_rates, pooled_rates)
        half_g_statistic += len(sample) * _compute_kl_divergence(rates, pooled_rates)
        is_substantial = np.abs(rates - reference_rates) > _MIN_RATE_DIFFERENCE
        numeric_columns = np.tile(encoder.numeric_columns, 2 * len(self.cut_points))
        columns = np.concatenate([numeric_columns, encoder.level_columns, np.arange(len(p_values))])
        corrected = len(rates) * np.exp(-half_g_statistic)
        np.minimum.at(p_values, columns[is_substantial], corrected[is_substantial])
        return p_values


def fit_drift_reference(encoder: FeatureEncoder, values: Floats) -> DriftReference:
    sample = _sample_rows(encoder, values)
    sorted_values = np.sort(sample[:, encoder.numeric_columns], axis=0)  # NaN sorts last.
    ranks = _QUANTILES[:, None] * np.count_nonzero(~np.isnan(sorted_values), axis=0)
    cut_points = np.take_along_axis(sorted_values, ranks.astype(np.intp), axis=0)
    rates = _compute_indicator_rates(encoder, cut_points, sample)
    minimums, maximums = np.fmin.reduce(values), np.fmax.reduce(values)
    return DriftReference(encoder, cut_points, rates, len(sample), minimums, maximums)


def _sample_rows(encoder: FeatureEncoder, values: Floats) -> Floats:
    row_width = max(encoder.dimension_count, values.shape[1])
    sample_size = max(50, min(20_000, _MAX_SAMPLE_CELLS // row_width))
    return values[sample_indices(len(values), sample_size, np.random.default_rng(0))]


def _compute_indicator_rates(encoder: FeatureEncoder, cut_points: Floats, values: Floats) -> Floats:
    numeric = values[:, encoder.numeric_columns]
    tail_rates = [
        compare(numeric, cut_point).mean(axis=0)
        for cut_point in cut_points
        for compare in (np.less, np.greater)
    ]
    level_rates = (values[:, encoder.level_columns] == encoder.level_codes).mean(axis=0)
    return np.concatenate([*tail_rates, level_rates, np.isnan(values).mean(axis=0)])


def _compute_kl_divergence(rates: Floats, expected_rates: Floats) -> Floats:
    """Elementwise, between Bernoulli distributions."""
    expected_rates = np.clip(expected_rates, 1e-12, 1 - 1e-12)
    return np.asarray(rel_entr(rates, expected_rates) + rel_entr(1 - rates, 1 - expected_rates))


def has_text_drift(rows: TextRows) -> bool:
    """Compare the mean vector of the distinct texts in `rows` with that of the fitted sample."""
    rng = np.random.default_rng(0)
    indices = sample_indices(np.unique(rows.indices), _MAX_TEXT_SAMPLE_SIZE, rng)
    vectors = rows.encoded.components[indices[indices < len(rows.encoded.texts) - 1]]
    if len(vectors) < _MIN_DRIFT_ROWS:
        return False
    reference = np.unique(rows.feature.encoder.anchors.astype(np.float32), axis=0)
    difference = vectors.mean(axis=0, dtype=np.float64) - reference.mean(axis=0)
    # The squared error of the mean of n unit vectors is about 1 / n.
    noise = _TEXT_NOISE_FACTOR * (1 / len(vectors) + 1 / len(reference))
    # A text without any known term has a zero vector, which is near the reference's mean.
    unknown_fraction = 1 - vectors.any(axis=1).mean()
    return bool(difference @ difference + unknown_fraction**2 > _MIN_TEXT_DISCREPANCY**2 + noise)


def is_out_of_vocabulary(rows: TextRows) -> Bools:
    """Per row, whether most of its words are missing from the fitted vocabulary."""
    ngrams, word_count = rows.encoded.ngrams, len(rows.feature.encoder.vocabulary.words)
    known_counts = np.diff(ngrams.words[:, :word_count].indptr)
    token_counts = np.diff(ngrams.tokens.indptr)
    return np.asarray((known_counts < _MIN_KNOWN_WORD_FRACTION * token_counts)[rows.indices])


@serializable("ood-detector", eq=False)
class OutOfDistributionDetector:
    """Out-of-distribution detection by distance to the nearest labelled row.

    `encoder` omits texts and dates, since a new text or a later date is no anomaly.
    """

    encoder: FeatureEncoder = stored("encoder")
    row_indices: Ints = stored("row_indices")  # A bounded, shuffled sample of the labelled rows.
    points: Floats = stored("points")  # Those rows, transformed by `encoder`.
    distance_threshold: float = stored("distance_threshold")

    def is_out_of_distribution(
        self, values: Floats, reporter: ProgressReporter = NULL_REPORTER
    ) -> Bools:
        def check_block(block: slice, reporter: ProgressReporter) -> Bools:
            return self._is_beyond_threshold(self.encoder.transform(values[block]), reporter)

        row_width = max(self.encoder.dimension_count, values.shape[1]) + _FIRST_BLOCK_SIZE
        blocks = list(iter_row_blocks(len(values), row_width))
        return fill_rows(np.empty(len(values), dtype=bool), check_block, blocks, reporter, _STAGE)

    def find_nearest_rows(
        self, row_values: Floats, neighbour_count: int, text_distances: Floats | float = 0.0
    ) -> Ints:
        """The labelled rows nearest to `row_values`, which is (1, columns).

        `text_distances` are added to the squared distances to the rows of `row_indices`.
        """
        query = self.encoder.transform(row_values)
        squared_distances = compute_squared_distances(query, self.points)[0] + text_distances
        return np.asarray(
            self.row_indices[np.argsort(squared_distances, kind="stable")[:neighbour_count]]
        )

    def _is_beyond_threshold(self, queries: Floats, reporter: ProgressReporter) -> Bools:
        is_outlier, pending_indices = np.ones(len(queries), dtype=bool), np.arange(len(queries))
        squared_threshold = self.distance_threshold**2
        stops = np.arange(_FIRST_BLOCK_SIZE, len(self.points) + _BLOCK_SIZE, _BLOCK_SIZE)
        for start, stop in pairwise(np.append(0, stops)):
            reporter.report_progress(0, _STAGE)
            squared_distances = compute_squared_distances(queries, self.points[start:stop])
            is_pending = squared_distances.min(axis=1) > squared_threshold
            is_outlier[pending_indices[~is_pending]] = False
            queries, pending_indices = queries[is_pending], pending_indices[is_pending]
            if start == 0:  # The distance to the bounding box is a lower bound for all points.
                excess = queries - np.clip(queries, *self._bounding_box)
                is_pending = np.einsum("ij,ij->i", excess, excess) <= squared_threshold
                queries, pending_indices = queries[is_pending], pending_indices[is_pending]
            if not len(queries):
                break
        return is_outlier

    @cached_property
    def _bounding_box(self) -> tuple[Floats, Floats]:
        return self.points.min(axis=0), self.points.max(axis=0)


def fit_ood_detector(
    dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter = NULL_REPORTER
) -> OutOfDistributionDetector:
    is_compared = np.array([feature.kind not in ("text", "date") for feature in dataset.features])
    encoder = _restrict_encoder(fit_feature_encoder(dataset, reporter=reporter), is_compared)
    sample_size = max(50, min(_MAX_REFERENCE_ROWS, _MAX_SAMPLE_CELLS // encoder.dimension_count))
    row_indices = rng.permutation(sample_labelled(dataset, sample_size, rng))
    points = encoder.transform(dataset.values[row_indices])
    squared_distances = compute_squared_distances(points[:500], points)
    squared_distances[squared_distances < 1e-6] = np.inf  # The row itself, or a duplicate.
    neighbour_distances = np.sqrt(squared_distances.min(axis=1))
    neighbour_distances = neighbour_distances[np.isfinite(neighbour_distances)]
    upper_quantile = np.quantile(neighbour_distances, 0.95) if len(neighbour_distances) else 0.0
    distance_threshold = max(_MIN_DISTANCE_THRESHOLD, _THRESHOLD_FACTOR * float(upper_quantile))
    return OutOfDistributionDetector(encoder, row_indices, points, distance_threshold)


def _restrict_encoder(encoder: FeatureEncoder, is_kept: Bools) -> FeatureEncoder:
    """`encoder` with only the dimensions of the columns for which `is_kept` is true."""
    numeric, levels = is_kept[encoder.numeric_columns], is_kept[encoder.level_columns]
    return FeatureEncoder(
        encoder.numeric_columns[numeric],
        encoder.centre[numeric],
        encoder.scale[numeric],
        encoder.level_columns[levels],
        encoder.level_codes[levels],
        None if encoder.clip_limits is None else encoder.clip_limits[:, numeric],
    )
