"""Rank tests: Mann-Whitney, and Wilcoxon, Friedman and Holm on paired scores (Demšar, 2006)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads scipy.stats on first use, which takes longer than a small run.
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats

ALPHA = 0.05
MIN_PAIR_COUNT = 6  # With five, even five wins have p = 0.06.
_DECIMALS = 10  # Means of the same scores in another order must tie.
_MAX_EXACT_PAIRS = 50


def compute_rank_sum(first: NDArray[Any], second: NDArray[Any]) -> tuple[float, float]:
    """The Mann-Whitney test: P(`first` > `second`), with ties counting half, and its z-score."""
    _, codes, counts = np.unique(np.append(first, second), return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[codes]
    excess = ranks[: len(first)].mean() - ranks.mean()
    variance = ranks.var(ddof=1) * len(second) / (len(first) * len(ranks))
    return 0.5 + excess / len(second), excess / np.sqrt(variance) if variance else 0.0


def compute_differences(first: Floats, second: Floats) -> Floats:
    return np.round(first - second, _DECIMALS)


def compute_wilcoxon_p_value(first: Floats, second: Floats) -> float:
    """Return the two-sided p-value of the signed-rank test, dropping zero differences.

    It is exact up to 50 pairs, ties included. With ties scipy enumerates every sign pattern, which
    is too slow for the hundreds of tests in a study.
    """
    differences = compute_differences(first, second)
    differences = differences[differences != 0]
    if len(differences) > _MAX_EXACT_PAIRS:
        return float(scipy.stats.wilcoxon(differences, method="asymptotic").pvalue)
    # Doubled, since tied ranks are half-integers.
    ranks = (2 * scipy.stats.rankdata(np.abs(differences))).astype(np.intp)
    null_distribution = np.zeros(ranks.sum() + 1)  # Of the positive differences' rank sum.
    null_distribution[0] = 1
    for rank in ranks:
        null_distribution = (null_distribution + np.roll(null_distribution, rank)) / 2
    statistic = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(null_distribution[: statistic + 1].sum()))


def apply_holm_correction(p_values: Floats) -> Floats:
    """Adjust `p_values` for multiple comparisons by Holm's step-down procedure."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


@dataclass(frozen=True, eq=False)
class RankTest:
    mean_ranks: Floats  # (k,) 1 is the best.
    statistic: float | None  # Friedman's chi-square; None for two methods.
    p_value: float  # Under the null hypothesis that all methods are equivalent.
    pairwise_p_values: Floats  # (k, k) corrected for the number of pairs.
    critical_difference: float | None  # The smallest significant difference of mean ranks.

    @property
    def is_significant(self) -> Bools:
        """(k, k) whether the omnibus test and the pairwise test both reject at ALPHA."""
        return (self.pairwise_p_values < ALPHA) & (self.p_value < ALPHA)


def run_rank_test(scores: Floats) -> RankTest:
    """Friedman's test of (n blocks, k methods), then Holm's on the mean ranks of every pair.

    Two methods get Wilcoxon's test, since for them Friedman's only counts wins.
    """
    block_count, method_count = scores.shape
    scores = np.round(scores, _DECIMALS)
    mean_ranks = scipy.stats.rankdata(-scores, axis=1).mean(axis=0)
    if method_count == 2:
        p_value = compute_wilcoxon_p_value(*scores.T)
        return RankTest(mean_ranks, None, p_value, np.array([[1, p_value], [p_value, 1]]), None)
    has_differences = np.ptp(scores, axis=1).any()
    statistic, p_value = scipy.stats.friedmanchisquare(*scores.T) if has_differences else (0, 1)
    rank_differences = mean_ranks[:, None] - mean_ranks
    first, second = np.triu_indices(method_count, 1)
    corrected = apply_holm_correction(
        compute_rank_difference_p_values(rank_differences[first, second], block_count, method_count)
    )
    pairwise_p_values = np.ones((method_count, method_count))
    pairwise_p_values[first, second] = pairwise_p_values[second, first] = corrected
    # All pairs have one standard error, so the step where Holm's test stops gives one threshold.
    corrected_alpha = ALPHA / max(1, int((corrected >= ALPHA).sum()))
    standard_error = _compute_rank_standard_error(block_count, method_count)
    critical_difference = scipy.stats.norm.isf(corrected_alpha / 2) * standard_error
    return RankTest(
        mean_ranks, float(statistic), float(p_value), pairwise_p_values, float(critical_difference)
    )


def compute_rank_difference_p_values(
    differences: Floats, block_count: int, method_count: int
) -> Floats:
    """Return the uncorrected two-sided p-value of each difference between two mean ranks."""
    z_scores = np.abs(differences) / _compute_rank_standard_error(block_count, method_count)
    return np.asarray(2 * scipy.stats.norm.sf(z_scores))


def _compute_rank_standard_error(block_count: int, method_count: int) -> float:
    return float(np.sqrt(method_count * (method_count + 1) / (6 * block_count)))
