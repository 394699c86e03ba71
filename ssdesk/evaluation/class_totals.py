"""Quantification: each class's true row count or total amount, corrected for the model's errors.

The unlabelled rows are post-stratified by predicted class. In each stratum, the true classes have
a Dirichlet posterior, from the out-of-fold predictions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from ssdesk.core.arrays import UNLABELLED, Floats
from ssdesk.core.metrics import compute_confusion_matrix, compute_kappa
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.label_shift import is_quota_sample

type ClassCodes = NDArray[np.signedinteger]

_PRIOR_COUNT = 2.0  # Pseudo-labels per stratum, at the overall accuracy.
_UNSEEN_ERROR_COUNT = 1.2  # Per class: errors that are too rare for the labels to show.
_AMOUNT_QUANTILE = 0.97
_AMOUNT_OFFSET = 0.1  # Of the mean amount, so that no weight is 0.
_VARIANCE_INFLATION = 1.3


class ClassTotals(NamedTuple):
    """Per class, over all rows. The bounds are those of a 95% interval."""

    expected: Floats
    low: Floats
    high: Floats


def sum_by_class(
    y_given: ClassCodes, y_pred: ClassCodes, class_count: int, amounts: Floats | None = None
) -> tuple[Floats, Floats]:
    """The uncorrected totals of the labelled rows, and of the others by their predictions."""
    amounts = np.ones(len(y_given)) if amounts is None else np.nan_to_num(amounts)
    is_given = y_given != UNLABELLED
    return (
        np.bincount(y_given[is_given], amounts[is_given], class_count).astype(float),
        np.bincount(y_pred[~is_given], amounts[~is_given], class_count).astype(float),
    )


def estimate_class_totals(
    estimate: AccuracyEstimate,
    y_given: ClassCodes,
    y_pred: ClassCodes,
    class_count: int,
    amounts: Floats | None = None,
) -> ClassTotals:
    """Sums of `amounts`, in which NaN counts as 0; by default, row counts."""
    amounts = np.ones(len(y_given)) if amounts is None else np.nan_to_num(amounts)
    # Refunds and payments have different classes, so each sign has its own rates.
    positive, negative = (
        _estimate_unsigned_totals(estimate, y_given, y_pred, class_count, part)
        for part in (np.maximum(amounts, 0), np.maximum(-amounts, 0))
    )
    expected = positive.expected - negative.expected
    return ClassTotals(
        expected,
        expected - np.hypot(positive.expected - positive.low, negative.high - negative.expected),
        expected + np.hypot(positive.high - positive.expected, negative.expected - negative.low),
    )


def _estimate_unsigned_totals(
    estimate: AccuracyEstimate,
    y_given: ClassCodes,
    y_pred: ClassCodes,
    class_count: int,
    amounts: Floats,
) -> ClassTotals:
    given, sums = sum_by_class(y_given, y_pred, class_count, amounts)
    scored_amounts = amounts[estimate.row_indices]
    strata, amounts = y_pred[y_given == UNLABELLED], amounts[y_given == UNLABELLED]
    squares = np.bincount(strata, amounts**2, class_count)
    if not (span := amounts.sum()):
        return ClassTotals(given, given, given)
    # Large amounts may have other errors than small ones, so each label weighs by its amount.
    # That reduces the sample size by Kish's design effect. The few largest amounts are winsorized,
    # since `squares` has their variance.
    limit = np.quantile(amounts[amounts > 0], _AMOUNT_QUANTILE)
    sizes = np.minimum(amounts, limit)
    weights = np.minimum(scored_amounts, limit) + _AMOUNT_OFFSET * sizes.mean()
    weights *= estimate.compute_weights()
    sample_size = max(1, estimate.sample_size * sizes.mean() ** 2 / np.mean(sizes**2))
    if estimate.is_reweighted or is_quota_sample(np.bincount(estimate.y_true)):
        # The labels' class shares then say nothing, and only a good model's predictions do.
        confusion = compute_confusion_matrix(estimate.y_true, estimate.y_pred, class_count)
        sample_size *= max(compute_kappa(confusion), 0.05) ** 3
    rates, sample_sizes = _estimate_class_rates(
        estimate, weights * sample_size / weights.sum(), class_count
    )
    expected = sums @ rates
    variance = (sums**2 / (sample_sizes + 1) + squares) @ (rates * (1 - rates))
    squared_sample_size = max(sample_size, 1) * estimate.sample_size
    variance += _UNSEEN_ERROR_COUNT * span**2 / squared_sample_size
    # The beta distribution with these moments.
    mean = np.clip(expected / span, 1e-9, 1 - 1e-9)
    # A mean below half a label would give a concentration near 0, and a bound near `span`.
    unit_variance = np.maximum(mean * (1 - mean), min(0.25, 0.5 / np.sqrt(squared_sample_size)))
    concentration = np.maximum(unit_variance * span**2 / (_VARIANCE_INFLATION * variance), 1)
    low, high = (
        span
        * betaincinv(
            mean * concentration + 0.5 * side, (1 - mean) * concentration + 0.5 * (1 - side), level
        )
        for side, level in ((0, 0.025), (1, 0.975))
    )
    low, high = np.minimum(low, expected), np.maximum(high, expected)
    return ClassTotals(given + expected, given + low, given + high)


def _estimate_class_rates(
    estimate: AccuracyEstimate, weights: Floats, class_count: int
) -> tuple[Floats, Floats]:
    """P(true class | predicted class), a row per predicted class, and each row's sample size."""
    counts = np.zeros((class_count, class_count))
    np.add.at(counts, (estimate.y_pred, estimate.y_true), weights)
    error_counts = counts.sum(axis=0) - counts.diagonal() + 1 / class_count
    prior = (1 - np.eye(class_count)) * error_counts
    prior *= (1 - estimate.accuracy) / prior.sum(axis=1, keepdims=True)
    counts += _PRIOR_COUNT * (prior + estimate.accuracy * np.eye(class_count))
    sample_sizes = counts.sum(axis=1)
    return counts / sample_sizes[:, None], sample_sizes
