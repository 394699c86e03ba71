"""The betting martingale and its sampling plan."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import logit

from ssdesk.evaluation.error_bound import Checks, draw_checks, plan_sampling

NO_CHECKS = Checks(np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0, np.intp))


@pytest.mark.parametrize("errors", [(0, 0, 0, 0, 1), (1, 0, 0, 0, 0), (1, 1, 0, 1, 0)])
def test_wealth_of_the_true_error_count_has_expectation_one(errors):
    rates, is_error = np.array([1.0, 1.5, 2, 5, 9]), np.array(errors, dtype=bool)
    expectation = 0
    for order in map(list, permutations(range(5), 3)):
        total_rates = rates.sum() - np.cumsum(rates[order]) + rates[order]
        found_counts = np.cumsum(is_error[order][::-1])[::-1]
        checks = Checks(0.7 / total_rates, 0.7 / rates[order], is_error[order], found_counts)
        log_wealth = checks.compute_log_wealth(is_error.sum() - found_counts[0])[-1]
        expectation += np.prod(rates[order] / total_rates) * np.exp(log_wealth)
    assert expectation == pytest.approx(1)


def test_bound_without_checks_is_the_open_row_count():
    assert NO_CHECKS.compute_upper_bound(70, 0.05) == 70
    assert NO_CHECKS.compute_upper_bound(0, 0.05) == 0


def test_bound_of_59_correct_checks_at_the_full_stake_is_five_percent():
    stakes = 1 / (1e6 - np.arange(59))
    checks = Checks(stakes, np.full(59, 0.5), np.zeros(59, bool), np.zeros(59, np.intp))
    assert checks.compute_upper_bound(10**6, 0.05) / 1e6 == pytest.approx(
        1 - 0.05 ** (1 / 59), 1e-3
    )


def test_bound_holds_when_the_errors_are_in_the_least_sampled_rows():
    logits = np.linspace(-6, -1, 2_000)
    plan = plan_sampling(logits, 2_000, 100, NO_CHECKS, 0.05)
    failure_count = 0
    for seed in range(300):
        indices, stakes, ratios = draw_checks(plan, logits, 300, np.random.default_rng(seed))
        is_error = indices < 120
        checks = Checks(stakes, ratios, is_error, np.cumsum(is_error[::-1])[::-1])
        failure_count += checks.compute_upper_bound(1_700, 0.05) < 120 - is_error.sum()
    assert failure_count <= 15


def test_plan_labels_likely_errors_and_samples_the_rest():
    logits = logit(np.repeat([0.7, 0.01], [300, 3_700]))
    plan = plan_sampling(logits, 4_000, 200, NO_CHECKS, 0.05)
    assert plan.certain_count == 300
    assert 60 < plan.check_count < 200


def test_plan_for_no_allowed_error_labels_every_row():
    plan = plan_sampling(np.full(50, -5.0), 50, 0, NO_CHECKS, 0.05)
    assert (plan.certain_count, plan.check_count) == (50, 0)
