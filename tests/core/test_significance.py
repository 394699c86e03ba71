import numpy as np
import pytest
from scipy import stats

from ssdesk.core.significance import (
    apply_holm_correction,
    compute_rank_difference_p_values,
    compute_wilcoxon_p_value,
    run_rank_test,
)

# Demšar (2006), Table 6: the ranks of four versions of C4.5 on 14 tables.
DEMSAR_RANKS = np.array(
    [
        [4, 1, 4, 4, 4, 1, 3, 2.5, 4, 2.5, 4, 3, 4, 3],
        [3, 2, 1, 1, 2, 2.5, 2, 2.5, 3, 2.5, 2.5, 2, 1, 1],
        [2, 3, 2, 3, 3, 4, 4, 4, 2, 2.5, 1, 4, 2, 4],
        [1, 4, 3, 2, 1, 2.5, 1, 1, 1, 2.5, 2.5, 1, 3, 2],
    ]
).T


def test_demsars_worked_example():
    result = run_rank_test(-DEMSAR_RANKS)
    assert result.mean_ranks == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    # He gives 9.28 without the correction for ties; R and MATLAB give this with it.
    assert result.statistic == pytest.approx(10.2283, abs=1e-4)
    p_values = compute_rank_difference_p_values(result.mean_ranks[1:] - result.mean_ranks[0], 14, 4)
    assert p_values == pytest.approx([0.019, 0.607, 0.016], abs=2e-3)
    assert list(apply_holm_correction(p_values) < 0.05) == [True, False, True]


@pytest.mark.parametrize("pair_count", [4, 10, 13, 25, 50, 80])
def test_wilcoxon_agrees_with_scipy(pair_count):
    rng = np.random.default_rng(pair_count)
    first, second = rng.normal(0.3, 1, pair_count), rng.normal(size=pair_count)
    expected = stats.wilcoxon(first, second).pvalue
    assert compute_wilcoxon_p_value(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_wilcoxon_agrees_with_scipy_on_ties_and_equal_pairs(seed):
    first, second = np.random.default_rng(seed).integers(6, size=(2, 9)) / 8
    expected = stats.wilcoxon(first, second).pvalue
    assert compute_wilcoxon_p_value(first, second) == pytest.approx(expected)


@pytest.mark.parametrize(("losing_ranks", "is_significant"), [([8], True), ([9], False)])
def test_the_ant_colony_papers_critical_value_for_ten_folds_is_8(losing_ranks, is_significant):
    differences = np.array(
        [-rank if rank in losing_ranks else rank for rank in range(1, 11)], float
    )
    assert (compute_wilcoxon_p_value(differences, np.zeros(10)) < 0.05) == is_significant


def test_holm_correction_is_monotonic():
    corrected = apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.6]))
    assert corrected == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("seed", range(10))
def test_critical_difference_agrees_with_holm_correction(seed):
    scores = np.random.default_rng(seed).normal(np.arange(5) / 2, 1, (15, 5))
    result = run_rank_test(scores)
    differences = np.abs(result.mean_ranks[:, None] - result.mean_ranks)
    assert ((differences > result.critical_difference) == (result.pairwise_p_values < 0.05)).all()
    assert result.p_value == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)


@pytest.mark.parametrize("method_count", [2, 3])
def test_equal_methods_do_not_differ(method_count):
    scores = np.full((8, method_count), 0.3)
    scores[:, 0] = 0.1 + 0.2
    result = run_rank_test(scores)
    assert result.p_value == 1
    assert not result.is_significant.any()
