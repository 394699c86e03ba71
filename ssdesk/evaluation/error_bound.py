"""An anytime-valid upper bound on the errors of a fixed labelling, and its sampling plan.

The test is a betting martingale for weighted sampling without replacement (after Waudby-Smith and
Ramdas, 2020). A check draws row i with probability q_i from a population that holds r errors, with
a stake s < min(q) that was fixed before the draw. The wealth is multiplied by

    (1 - s / q_i if row i is wrong else 1) / (1 - s r)

whose expectation is 1, whatever q is and wherever the errors are. By Ville's inequality, the wealth
of the true r ever reaches 1 / alpha with probability at most alpha. The wealth increases with r, so
it rejects all r from some value on. Poor error probabilities cost labels, but never validity.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ssdesk.core.arrays import Bools, Floats, Ints

_MIN_LOGIT, _LOGIT_STEP, _BIN_COUNT = -7.0, 0.2, 50
_MAX_STAKE_RATIO = 0.9  # Of s / q. One error then costs at most this fraction of the wealth.
_MAX_RATE = 2.5
# The planner's grids: total stake times allowed errors, its Lagrange multiplier, and the rates.
_SCALED_STAKES = np.geomspace(0.1, 50, 22)
_SCALED_MULTIPLIERS = np.geomspace(0.3, 1_000, 70)
_RATE_FACTORS = np.geomspace(1 / _MAX_STAKE_RATIO, 60, 14)


@dataclass(frozen=True, eq=False)
class Checks:
    """The answered checks, in the order of their draws. "Open" rows are those still unverified."""

    stakes: Floats  # s
    stake_ratios: Floats  # s / q
    is_error: Bools
    # The errors that were in the population at the draw, and have been found by now.
    found_counts: Ints

    def compute_log_wealth(self, error_count: int) -> Floats:
        """The log wealth before and after each check, for `error_count` errors in open rows."""
        # 1 - s r is positive for every r that is possible.
        normalizers = np.maximum(1 - self.stakes * (error_count + self.found_counts), 1e-300)
        increments = np.log1p(-self.stake_ratios * self.is_error) - np.log(normalizers)
        return np.append(0, np.cumsum(increments))

    def compute_upper_bound(self, open_count: int, alpha: float) -> int:
        """The largest number of errors in the open rows that is not rejected at level `alpha`."""

        def is_rejected(error_count: int) -> bool:
            return bool(self.compute_log_wealth(error_count).max() >= -np.log(alpha))

        return bisect_left(range(1, open_count + 1), True, key=is_rejected)

    def estimate_error_count(self) -> float:
        """The stake-weighted Hansen-Hurwitz estimate of the open rows' errors. It needs a check."""
        total = self.stake_ratios @ self.is_error - self.stakes @ self.found_counts
        return max(0.0, float(total / self.stakes.sum()))


class SamplingPlan(NamedTuple):
    """Rows are drawn by exponential clocks that run for one unit of time."""

    rates: Floats  # Per logit bin; infinite for rows that are to be labelled with certainty.
    total_stake: float
    certain_count: float
    check_count: float

    @property
    def label_count(self) -> float:
        return self.certain_count + self.check_count

    def get_rates(self, error_logits: Floats) -> Floats:
        return self.rates[_assign_logit_bins(error_logits)]


def plan_sampling(
    error_logits: Floats, open_count: int, allowed_count: int, checks: Checks, alpha: float
) -> SamplingPlan:
    """The plan with the fewest labels whose expected log wealth rejects `allowed_count` + 1 errors.

    `error_logits` are those of a uniform sample of the open rows. For each total stake and each
    Lagrange multiplier, a bin takes the rate with the best trade-off of labels and wealth.
    """
    bin_counts = np.bincount(_assign_logit_bins(error_logits), minlength=_BIN_COUNT)
    sizes = bin_counts * open_count / max(len(error_logits), 1)
    probabilities = expit(_MIN_LOGIT + _LOGIT_STEP * (np.arange(_BIN_COUNT) + 0.5))
    rejected_count = allowed_count + 1
    shortfall = -np.log(alpha) - checks.compute_log_wealth(rejected_count)[-1]
    past_stake = checks.stakes.sum()  # Each error found from now on adds this to the log wealth.
    # Without any check, all but `allowed_count` rows must be labelled.
    best = SamplingPlan(np.full(_BIN_COUNT, np.inf), 0.0, max(open_count - allowed_count, 0), 0)
    for stake in _SCALED_STAKES / rejected_count:
        rates = stake * _RATE_FACTORS[stake * _RATE_FACTORS <= _MAX_RATE]
        if not len(rates):
            break
        inclusions = -np.expm1(-rates)
        mean_times = inclusions / rates - np.exp(-rates)  # E[time of the draw; it is drawn]
        gains = inclusions * (past_stake + np.log1p(-stake / rates)) + stake * mean_times
        rates, inclusions = np.append(rates, np.inf), np.append(inclusions, 1)
        gains = np.append(gains, past_stake)  # Per error.
        prices = np.outer(_SCALED_MULTIPLIERS / (stake + past_stake), probabilities)
        choices = (inclusions - prices[..., None] * gains).argmin(axis=2)  # (multipliers, bins)
        growth = stake * rejected_count + gains[choices] @ (sizes * probabilities)
        costs = np.where(growth >= shortfall, inclusions[choices] @ sizes, np.inf)
        if (cost := float(costs.min())) < best.label_count:
            bin_rates = rates[choices[costs.argmin()]]
            certain_count = float(sizes @ np.isinf(bin_rates))
            best = SamplingPlan(bin_rates, float(stake), certain_count, cost - certain_count)
    return best


def draw_checks(
    plan: SamplingPlan, error_logits: Floats, check_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Draw from the whole population: indices into `error_logits`, stakes s, and ratios s / q."""
    rates = np.minimum(plan.get_rates(error_logits), _MAX_RATE)
    times = rng.exponential(size=len(rates)) / rates
    indices = np.argpartition(times, check_count - 1)[:check_count]
    indices = indices[np.argsort(times[indices])]
    total_rates = rates.sum() - np.cumsum(rates[indices]) + rates[indices]
    return indices, plan.total_stake / total_rates, plan.total_stake / rates[indices]


def _assign_logit_bins(error_logits: Floats) -> Ints:
    return np.clip((error_logits - _MIN_LOGIT) / _LOGIT_STEP, 0, _BIN_COUNT - 1).astype(np.intp)
