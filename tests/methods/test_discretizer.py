import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ssdesk.core.binning import Binning
from ssdesk.core.errors import UserError
from ssdesk.methods.discretizer import BIN_METHODS, Discretizer
from tests.shared_data import ROOT


def read_awkward_table(name):
    frame = pd.read_csv(ROOT / "tests" / "data" / "awkward" / f"{name}.csv")
    return frame.iloc[:, :-1], frame.iloc[:, -1]


@parametrize_with_checks([Discretizer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", BIN_METHODS)
def test_a_dominant_zero_has_its_own_bin(method):
    X, y = read_awkward_table("mostly_zero")
    model = Discretizer(method=method).fit(X, y)
    assert all((np.diff(cuts) > 0).all() for cuts in model.cuts_.values())
    assert len(model.cuts_["tax_rate"]) == 0
    assert np.array_equal(model.transform(X)["refund"] == "≤ 0", X["refund"] == 0)


@pytest.mark.parametrize("method", ["width", "frequency"])
def test_close_values_get_distinct_names(method):
    X, _ = read_awkward_table("close_values")
    binned = Discretizer(method=method, bins=4).fit_transform(X)
    assert binned.nunique().tolist() == [4, 4]
    assert binned["length_mm"].cat.categories[0].startswith("≤ 1000.000")


def test_column_overrides_with_missing_values_dates_and_text():
    X = pd.DataFrame(
        {
            "age": [10, 18, 40, None],
            "born": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04"]),
            "town": ["a", None, "b", "a"],
        },
        index=[7, 5, 3, 1],
    )
    model = Discretizer(columns={"age": [65, 18], "born": Binning("frequency", 2)}).fit(X)
    binned = model.transform(X[["town", "born", "age"]])
    assert binned["age"].tolist() == ["≤ 18", "≤ 18", "(18, 65]", "missing"]
    assert binned["born"].tolist() == ["≤ 2020-01-02"] * 2 + ["> 2020-01-02"] * 2
    assert binned["town"].equals(X["town"])


def test_an_array_gives_bin_indices():
    X = np.array([[1.0], [2.0], [3.0], [4.0], [np.nan]])
    assert Discretizer(bins=2).fit_transform(X).ravel().tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("hyperparameters", "expected_pattern"),
    [
        ({"method": "mdl"}, "method='mdl'"),
        ({"columns": {"size": [1]}}, "columns .*“size”"),
        ({"columns": {"x0": [np.nan]}}, r"columns\['x0'\]=\[nan\]"),
    ],
)
def test_errors_name_the_parameter_and_value(hyperparameters, expected_pattern):
    with pytest.raises(UserError, match=expected_pattern):
        Discretizer(**hyperparameters).fit([[1], [2]], [None, None])
