import numpy as np
import pytest
from sklearn.datasets import load_iris

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.binning import (
    Binning,
    BinningPlan,
    assign_bins,
    find_cuts,
    find_shortest_decimal,
    to_binning_plan,
)
from ssdesk.core.errors import UserError
from tests.shared_data import load_table

AUTOMATIC_BINNINGS = [Binning("width"), Binning("frequency"), Binning("mdl")]


def make_unlabelled_y(values):
    return np.full(len(values), UNLABELLED)


def test_mdl_cuts_match_orange_on_iris():
    X, y = load_iris(return_X_y=True)
    expected = [(5.55, 6.15), (2.95, 3.35), (2.45, 4.75), (0.8, 1.75)]
    for column, cuts in zip(X.T, expected, strict=True):
        actual = find_cuts(column, y, Binning("mdl"))
        assert np.array_equal(assign_bins(column, actual), assign_bins(column, np.array(cuts)))


@pytest.mark.parametrize(
    ("table", "expected_bin_counts"),
    [("magic", [10, 13, 4, 7, 5, 7, 11, 9, 8, 5]), ("pima", [2, 4, 1, 1, 3, 2, 2, 2])],
)
def test_mdl_finds_as_many_bins_as_orange(table, expected_bin_counts):
    X, y = load_table(table)
    codes = np.unique(y, return_inverse=True)[1]
    actual = [find_cuts(column, codes, Binning("mdl")) for column in X.to_numpy(float).T]
    assert [len(cuts) + 1 for cuts in actual] == expected_bin_counts


def test_mdl_ignores_unlabelled_rows():
    values = np.arange(100.0)
    y = np.where(values < 30, 0, np.where(values < 60, 1, UNLABELLED))
    assert find_cuts(values, y, Binning("mdl")).tolist() == [29]
    assert len(find_cuts(values, make_unlabelled_y(values), Binning("mdl"))) == 0


def test_equal_width_and_equal_frequency():
    values = np.arange(101.0) ** 2
    assert find_cuts(values, make_unlabelled_y(values), Binning("width", 4)).tolist() == [
        2500,
        5000,
        7500,
    ]
    cuts = find_cuts(values[1:], make_unlabelled_y(values[1:]), Binning("frequency", 4))
    assert np.bincount(assign_bins(values[1:], cuts)).tolist() == [25, 25, 25, 25]


@pytest.mark.parametrize("binning", AUTOMATIC_BINNINGS)
@pytest.mark.parametrize("other_range", [(0.001, 90), (-90, -0.001), (-50, 50)])
def test_a_dominant_value_has_its_own_bin(binning, other_range):
    values = np.append(np.zeros(70), np.linspace(*other_range, 30))
    cuts = find_cuts(values, np.arange(100) % 2, binning)
    codes = assign_bins(values, cuts)
    assert codes[0] not in codes[70:]
    assert (np.diff(cuts) > 0).all()
    assert np.bincount(codes).all()


@pytest.mark.parametrize("binning", AUTOMATIC_BINNINGS)
def test_constant_columns_and_extreme_floats(binning):
    y = np.arange(20) % 2
    for constant in (np.full(20, 7.5), np.full(20, np.nan)):
        assert len(find_cuts(constant, y, binning)) == 0
    for pair in ([1.0, np.nextafter(1, 2)], [-1.7e308, 1.7e308], [0, 5e-324]):
        values = np.array(pair)[y]
        assert np.array_equal(assign_bins(values, find_cuts(values, y, binning)), y)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (5.5, 5.6, 5.5),
        (1.9, 3.0, 2),
        (-0.3, 0.2, 0),
        (97.3, 131.8, 100),
        (1000.00031, 1000.00034, 1000.00032),
        (5.04e-10, 7.95e-10, 6e-10),
    ],
)
def test_shortest_decimal_in_interval(low, high, expected):
    assert find_shortest_decimal(low, high, 0.6 * low + 0.4 * high) == expected


def test_ties_are_in_the_lower_bin_and_missing_values_in_the_last():
    values = np.array([1, 2, 2.5, 9, np.nan])
    cuts = find_cuts(values, make_unlabelled_y(values), Binning("manual", cuts=(5, 2, 2)))
    assert assign_bins(values, cuts).tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("construct", "expected_pattern"),
    [
        (lambda: Binning("quantile"), "method='quantile'"),
        (lambda: Binning("width", 0), "bins=0"),
        (lambda: Binning("manual", cuts=(1, np.nan)), r"cuts=\(1, nan\)"),
        (lambda: Binning("manual", cuts=5), "cuts=5"),
        (lambda: BinningPlan(columns={"age": [18]}), r"columns\['age'\]=\[18\]"),
        (lambda: to_binning_plan({"age": [18]}), r"binning=\{'age': \[18\]\}"),
    ],
)
def test_invalid_binning_error_names_the_parameter_and_value(construct, expected_pattern):
    with pytest.raises(UserError, match=expected_pattern):
        construct()
