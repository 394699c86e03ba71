"""Degenerate and extreme datasets: every method gives the expected result, without warnings."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.plots.registry import build_snapshot_figures
from tests.methods.conformance import (
    METHODS,
    copy_by_serialization,
    list_preset_params,
    make_mixed_table,
)

pytestmark = pytest.mark.filterwarnings("error")

LABELLER_PRESETS = list_preset_params([*LABELLERS.values(), *BASELINES.values()])
SELECTOR_PRESETS = list_preset_params([method for method in METHODS if method.id not in LABELLERS])

# Each pair holds the value of the class "a" and that of the class "b".
SEPARABLE_PAIRS = {
    "float range": [-1.7e308, 1.7e308],
    "near underflow": [1e-300, 3e-300],
    "missingness only": [1.0, np.nan],
    "dates": pd.to_datetime(["2020-01-01", "2020-01-30"]),
}


def make_single_column_dataset(values, y):
    return pd.DataFrame({"value": values}), y


def make_degenerate_column_dataset(row_count, labels_per_class):
    X, y, _ = make_mixed_table(row_count, labels_per_class)
    return X.assign(empty=np.nan, huge=X["noise"] * 1e300, copy=X["height"]), y


def make_high_cardinality_dataset():
    X, y, _ = make_mixed_table(3_000, 10)
    return X[["height"]].assign(street=[f"s{index % 2_000}" for index in range(3_000)]), y


def make_singleton_class_dataset():
    return make_mixed_table(48)[0], [f"c{index}" if index < 40 else None for index in range(48)]


DEGENERATE_DATASETS = {
    "two rows": make_single_column_dataset([0.0, 1.0], ["a", "b"]),
    "one unlabelled row": make_degenerate_column_dataset(4, 1),
    "no unlabelled row": make_degenerate_column_dataset(60, 20),
    "40 singleton classes": make_singleton_class_dataset(),
    "2,000 levels": make_high_cardinality_dataset(),
    "conflicting duplicates": make_single_column_dataset([0.0, 0, 1, 1] * 5, [*"abc", None] * 5),
    "ids": make_single_column_dataset([f"id{n}" for n in range(40)], [*"ab", None, None] * 10),
    "one distinct row": make_single_column_dataset(
        [0.0] * 2_099 + [1], ["a", *[None] * 2_098, "b"]
    ),
    "labelled rows missing": make_single_column_dataset(
        [np.nan, np.nan, 1, 2] * 5, [*"ab", None, None] * 5
    ),
}


def assert_diagnostics_are_plottable(fitted):
    snapshot = copy_by_serialization(fitted.findings_).snapshot
    assert snapshot is None or any(figure.layers for figure in build_snapshot_figures(snapshot))


@pytest.mark.parametrize("make_labeller", LABELLER_PRESETS)
def test_two_separable_values_are_classified_exactly(make_labeller, subtests):
    class_codes = np.arange(40) % 2
    y_true = np.array(["a", "b"], dtype=object)[class_codes]
    y = np.where(np.arange(40) < 20, y_true, None)
    is_unscaled = getattr(make_labeller(), "scaling", None) == "none"
    for name, pair in SEPARABLE_PAIRS.items():
        with subtests.test(name):
            X = pd.DataFrame({"value": np.asarray(pair)[class_codes]})
            fitted = make_labeller().fit(X, y)
            if is_unscaled and name == "near underflow":  # All squared distances are 0.
                np.testing.assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)
            else:
                assert fitted.predict(X).tolist() == y_true.tolist()
            assert_diagnostics_are_plottable(fitted)


@pytest.mark.parametrize("make_labeller", LABELLER_PRESETS)
def test_degenerate_datasets_give_consistent_predictions(make_labeller, subtests):
    for name, (X, y) in DEGENERATE_DATASETS.items():
        with subtests.test(name):
            fitted = make_labeller().fit(X, y)
            probabilities = fitted.predict_proba(X)
            assert fitted.classes_.tolist() == sorted(set(y) - {None})
            assert probabilities.min() >= 0
            np.testing.assert_allclose(probabilities.sum(axis=1), 1)
            predictions = fitted.classes_[probabilities.argmax(axis=1)]
            assert fitted.transduction_.tolist() == np.where(pd.isna(y), predictions, y).tolist()
            assert_diagnostics_are_plottable(fitted)


@pytest.mark.parametrize("make_selector", SELECTOR_PRESETS)
def test_selection_is_nonempty_and_excludes_constant_columns(make_selector, subtests):
    separable_datasets = {
        name: make_single_column_dataset(np.tile(pair, 10), [*"ab", None, None] * 5)
        for name, pair in SEPARABLE_PAIRS.items()
    }
    for name, (X, y) in (DEGENERATE_DATASETS | separable_datasets).items():
        with subtests.test(name):
            fitted = make_selector().fit(X, y)
            selected = X[fitted.get_feature_names_out()]
            is_varying = selected.nunique(dropna=False) > 1
            assert is_varying.any()
            # The mRMR paper's signed measure ranks every column, constant ones included.
            assert is_varying.all() or getattr(fitted, "measure", None) == "signed"
            assert_diagnostics_are_plottable(fitted)


@pytest.mark.parametrize("flag_value", [0, -2.5e300])
@pytest.mark.parametrize("method", [*LABELLERS.values(), *SELECTORS.values()])
def test_a_presence_flag_is_informative_among_noise_columns(method, flag_value):
    rng = np.random.default_rng(0)
    y_true = rng.choice(["yes", "no"], 300)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    X["flag"] = np.where(y_true == "yes", flag_value, np.nan)
    fitted = method().fit(X, np.where(np.arange(300) < 60, y_true, ""))
    if isinstance(fitted, BaseLabeller):
        assert np.mean(fitted.transduction_ == y_true) > 0.97
    else:
        assert "flag" in fitted.get_feature_names_out()
