"""Selection bias: two-sample tests of whether the scored rows are a fair sample of the table.

The tests compare each column, the row order, the model's confidence and the density of labels in
neighbourhoods. Together they reject a uniform sample about 3 times in 100.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, xlogy

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.formatting import (
    format_approximate_accuracy,
    format_list,
    quote_text,
)
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.significance import compute_rank_sum
from ssdesk.data.table import Column
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.cross_validation import CrossValidationResult
from ssdesk.evaluation.distance_matching import MIN_COMPARED_ROWS, Points, normalize_points
from ssdesk.evaluation.drift import fit_drift_reference

type DifferenceCode = Literal["dates", "columns", "order", "easier", "harder", "region"]

SIGNIFICANCE_LEVEL = 0.005  # Of each test.

_MAX_SCORED_ROWS = 1_000
_MIN_THINNED_ROWS, _MAX_UNLABELLED_ROWS = 100, 1_500
_MAX_CELL_COUNT = 1_000_000
_MIN_GROUP_SIZE = 1.3  # On average. Above it, one row stands for each group.
_PERMUTATION_COUNT = 200
_CENTRE_COUNT = 300
_NEIGHBOURHOOD_FRACTIONS = (0.03, 0.06, 0.12, 0.25)
# Of the significance level. Only this test finds most missing classes, and its level is exact.
_REGION_WEIGHT = 3
_MAX_COMPONENT_COUNT = 40
_BLOCK_COUNT = 30
_MIN_CONCENTRATION = 0.25  # The distance from 0.5 of P(a scored row precedes an unlabelled one).
_MIN_Z_SCORE = 3.5
# Similar rows in different folds raise each other's confidence, so ranks are not independent.
_CONFIDENCE_INFLATION = 1.2
_MAX_DATE_COVERAGE = 0.5  # Of the unlabelled rows, by the scored rows' range of dates.
_COUNTER_ROW_COUNT = 200
_NON_DIGITS = re.compile(r"\D", re.ASCII)


@serializable("sample-difference")
class Difference:
    code: DifferenceCode = stored("code")
    column_names: tuple[str, ...] = stored("column_names", default=())
    date_range: tuple[str, ...] = stored("date_range", default=())  # Formatted; for "dates".

    @property
    def description(self) -> str:
        """A sentence about the labelled rows. It quotes no cell, since reports show it."""
        match self.code, self.date_range, self.column_names:
            case "dates", (first, last), (name,):
                period = first if first == last else f"{first} to {last}"
                return f"Those are all from {period}, by {quote_text(name)}."
            case "order", _, _:
                return "Those lie together in a file that is not in random order."
            case "easier", _, _:
                return "Those are clearer cases than the rest."
            case "harder", _, _:
                return "Those are harder cases than the rest."
            case _, _, ():
                return "Some kinds of row are rare or missing among those."
        return f"Those differ from the rest in {format_list(self.column_names, 3)}."


@serializable("selection-bias", eq=False)
class SelectionBias:
    difference: Difference = stored("difference")
    estimate: AccuracyEstimate = stored("estimate")  # Only for rows like the scored ones.

    @property
    def description(self) -> str:
        accuracy_text = format_approximate_accuracy(self.estimate.accuracy)
        reason = self.difference.description
        return f"On rows like the labelled ones, {accuracy_text} are right. {reason}"


class Evidence(NamedTuple):
    difference: Difference
    p_value: float


def compare_samples(
    result: CrossValidationResult,
    weights: Floats,
    unused_columns: Sequence[Column] = (),
    group_names: Sequence[str] = (),
) -> Iterator[Evidence]:
    """Test the scored rows against the unlabelled ones, the most specific explanation first.

    `weights` are the scored rows' importance weights. `unused_columns` are the table's columns that
    are not features. The folds are grouped by the columns `group_names`, which may thus differ.
    """
    plan, rng = result.plan, np.random.default_rng(0)
    mean_group_size = len(result.group_ids) / len(np.unique(result.group_ids))
    is_contiguous = int(np.ptp(result.row_indices)) < 2 * len(result.row_indices)
    result = result.take_scored_rows(_select_independent_rows(result.group_ids, weights, rng))
    if (
        len(result.y_true) < MIN_COMPARED_ROWS // 2
        or len(plan.unlabelled_indices) < MIN_COMPARED_ROWS
    ):
        return
    yield _test_columns(result, unused_columns, group_names, rng)
    yield Evidence(Difference("order"), _test_row_order(result, is_contiguous, rng))
    auc, z_score = compute_rank_sum(result.max_probability, result.max_probability_unlabelled)
    z_score /= _CONFIDENCE_INFLATION
    yield Evidence(Difference("easier" if auc > 0.5 else "harder"), 2 * ndtr(-abs(z_score)))
    p_value = 0.0
    if plan.has_matched_distances:
        unlabelled = plan.points[len(plan.group_ids) :]
        # Unlabelled rows have groups too, which thinning makes nearly independent.
        sample_size = max(_MIN_THINNED_ROWS, round(len(unlabelled) / mean_group_size))
        unlabelled = unlabelled[
            sample_indices(len(unlabelled), min(sample_size, _MAX_UNLABELLED_ROWS), rng)
        ]
        p_value = _test_neighbourhoods(plan.points[result.plan_indices], unlabelled, rng)
    yield Evidence(Difference("region"), p_value / _REGION_WEIGHT)


def _select_independent_rows(group_ids: Ints, weights: Floats, rng: np.random.Generator) -> Ints:
    """A bounded sample with the weighted class shares, in which groups do not repeat."""
    indices = np.flatnonzero(rng.random(len(weights)) * weights.max() < weights)
    first_indices = np.unique(group_ids[indices], return_index=True)[1]
    if len(indices) > _MIN_GROUP_SIZE * len(first_indices):
        indices = indices[first_indices]
    return sample_indices(indices, _MAX_SCORED_ROWS, rng)


def _test_columns(
    result: CrossValidationResult,
    unused_columns: Sequence[Column],
    group_names: Sequence[str],
    rng: np.random.Generator,
) -> Evidence:
    """A G-test of each feature, and of each date, id and category that is set aside."""
    plan, features = result.plan, list(result.plan.dataset.features)
    sample_size = max(200, _MAX_CELL_COUNT // len(features))
    positions = sample_indices(len(plan.unlabelled_indices), sample_size, rng)
    scored_positions = sample_indices(len(result.y_true), sample_size, rng)
    scored_count = len(scored_positions)
    row_indices = np.append(
        result.row_indices[scored_positions], plan.unlabelled_indices[positions]
    )
    scored = plan.validation_values[result.plan_indices[scored_positions]]
    matrices = [np.vstack([scored, plan.dataset.values[len(plan.group_ids) + positions]])]
    for column in unused_columns:
        if (values := _encode_unused_column(column, row_indices)) is not None:
            kind = column.kind if column.kind != "text" else "number"
            features.append(Feature(column.name, kind))
            matrices.append(values[:, None])
    values = np.hstack(matrices)
    for index, feature in enumerate(features):
        if feature.name in group_names and feature.is_category:
            values[:, index] = 0
    dataset = EncodedDataset(tuple(features), values, row_indices, ())
    reference = fit_drift_reference(fit_feature_encoder(dataset), values[scored_count:])
    p_values = reference.compute_p_values(values[:scored_count])
    columns = np.argsort(p_values, kind="stable")[: max(1, np.sum(p_values < SIGNIFICANCE_LEVEL))]
    difference = Difference("columns", tuple(features[column].name for column in columns))
    for column in columns[[features[column].kind == "date" for column in columns]]:
        if date_range := _describe_date_range(*np.split(values[:, column], [scored_count])):
            difference = Difference("dates", (features[column].name,), date_range)
            break
    return Evidence(difference, float(p_values.min()))


def _encode_unused_column(column: Column, row_indices: Ints) -> Floats | None:
    """None for a column that tells nothing about how the rows were chosen."""
    values = column.values[row_indices]
    if column.kind == "date":
        return np.asarray((values - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))
    if column.kind == "category":
        codes: Floats = np.where(values < 0, np.nan, values)
        return codes
    if column.role != "id":
        return None
    # Ids that count the rows or the groups say no more than the row order does.
    steps = np.diff(_parse_ids(column, np.arange(min(len(column.values), _COUNTER_ROW_COUNT))))
    return None if np.isin(steps, (0, 1)).mean() > 0.9 else _parse_ids(column, row_indices)


def _parse_ids(column: Column, row_indices: Ints) -> Floats:
    """A text id is ordered by its digits, as in "ORD-2021-0042"."""
    if column.kind == "number":
        return np.asarray(column.values[row_indices])
    cells = (column.format_cell(row_index)[:100] for row_index in row_indices.tolist())
    return np.array([float(_NON_DIGITS.sub("", cell)[:15] or "nan") for cell in cells])


def _describe_date_range(scored_days: Floats, unlabelled_days: Floats) -> tuple[str, ...]:
    """The first and last date of the scored rows, or nothing if the range covers most rows."""
    first, last = np.fmin.reduce(scored_days), np.fmax.reduce(scored_days)
    coverage = np.mean((unlabelled_days >= first) & (unlabelled_days <= last))
    if np.isnan(first) or coverage > _MAX_DATE_COVERAGE:
        return ()
    dates = pd.DatetimeIndex(np.floor([first, last]).astype("datetime64[D]"))
    return tuple(f"{date.day} {date.month_name()} {date.year}" for date in dates)


def _test_row_order(
    result: CrossValidationResult, is_contiguous: bool, rng: np.random.Generator
) -> float:
    """If the scored rows lie together in the file, test that it is shuffled.

    This test uses all rows, so it finds trends that the scored rows alone are too few to show.
    """
    plan = result.plan
    auc, z_score = compute_rank_sum(result.row_indices, plan.unlabelled_indices)
    spread = np.ptp(result.row_indices) / np.ptp(
        np.append(result.row_indices, plan.unlabelled_indices)
    )
    is_at_one_end = abs(auc - 0.5) > _MIN_CONCENTRATION and abs(z_score) > _MIN_Z_SCORE
    if not is_at_one_end and spread ** (len(result.y_true) - 2) > 1e-4:
        return 1.0
    z_scores = [0.0]
    if is_contiguous:  # A runs test of the classes. Labels picked by class would fail it.
        y = result.y_true[np.argsort(result.row_indices)]
        sequences = [y, *(rng.permutation(y) for _ in range(_PERMUTATION_COUNT))]
        z_scores.append(-_compute_z_score(np.count_nonzero(np.diff(sequences), axis=1)))
    unlabelled = plan.points[len(plan.group_ids) :]
    if len(unlabelled) >= 2 * _BLOCK_COUNT:
        # Long blocks, so that a patient's adjacent rows are no trend.
        means = np.array([each.mean(axis=0) for each in np.array_split(unlabelled, _BLOCK_COUNT)])
        means -= means.mean(axis=0)
        orders = np.tile(np.arange(_BLOCK_COUNT), (_PERMUTATION_COUNT + 1, 1))
        orders[1:] = rng.permuted(orders[1:], axis=1)
        autocovariances = (means @ means.T)[orders[:, 1:], orders[:, :-1]].sum(axis=1)
        z_scores.append(_compute_z_score(autocovariances))
    return float(min(1, 20 * ndtr(-max(z_scores))))  # Conservative: both have long tails.


def _test_neighbourhoods(scored: Points, unlabelled: Points, rng: np.random.Generator) -> float:
    """A permutation scan test of a shortage of scored rows in neighbourhoods of several sizes."""
    points = np.vstack([scored, unlabelled])
    points -= points.mean(axis=0)
    # Half whitened, so that a few columns do not define every neighbourhood.
    variances, axes = np.linalg.eigh(points.T @ points)
    scales = np.maximum(variances, 1e-6 * variances[-1] + 1e-12) ** -0.25
    points = normalize_points(points @ (axes * scales)[:, -_MAX_COMPONENT_COUNT:])
    row_count, scored_count = len(points), len(scored)
    samples = np.tile(np.arange(row_count) < scored_count, (_PERMUTATION_COUNT + 1, 1))
    samples[1:] = rng.permuted(samples[1:], axis=1)
    indicators = samples.T.astype(np.float32)
    similarities = points[sample_indices(row_count, _CENTRE_COUNT, rng)] @ points.T
    sizes = np.ceil(np.array(_NEIGHBOURHOOD_FRACTIONS) * row_count).astype(np.intp)
    statistics = np.zeros(len(samples))
    for limits in np.sort(similarities, axis=1)[:, -sizes].T:
        is_inside = similarities >= limits[:, None] - 1e-5  # Equal rows stay together.
        counts = is_inside.astype(np.float32) @ indicators
        expected = np.minimum(is_inside.mean(axis=1, keepdims=True), 1 - 1e-6) * scored_count
        outside_counts = scored_count - counts
        deviances = xlogy(counts, counts / expected)
        deviances += xlogy(outside_counts, outside_counts / (scored_count - expected))
        statistics += np.square(deviances * (counts < expected)).sum(axis=0)
    # The normal tail resolves small p-values, but understates those that permutations can count.
    normal_p_value = ndtr(-_compute_z_score(np.log(statistics + 1e-6)))
    return float(max(normal_p_value, np.mean(statistics[1:] >= statistics[0])))


def _compute_z_score(statistics: NDArray[Any]) -> float:
    """Of the first statistic, against the others as its null distribution."""
    deviation = statistics[1:].std()
    return float((statistics[0] - statistics[1:].mean()) / deviation) if deviation > 1e-9 else 0.0
