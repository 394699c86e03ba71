"""Behaviour that the mRMR and cuckoo-search selectors share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from ssdesk.core.errors import UserError
from ssdesk.methods.feature_selection.cuckoo import CuckooSelector
from ssdesk.methods.feature_selection.mrmr import MrmrSelector
from tests.methods.planted import make_planted_table, make_sorted_table_with_ids

EACH_SELECTOR = pytest.mark.parametrize("selector_class", [MrmrSelector, CuckooSelector])


@EACH_SELECTOR
def test_selector_works_in_a_pipeline(selector_class):
    X, y, relevant_columns = make_planted_table(300, 12, informative_count=3)
    pipeline = make_pipeline(selector_class(), DecisionTreeClassifier(random_state=0)).fit(
        X[:200], y[:200]
    )
    assert set(pipeline[0].get_support(indices=True)) <= set(relevant_columns)
    assert pipeline.score(X[200:], y[200:]) > 0.85


def test_mixed_type_list_keeps_its_numbers():
    rows = [[row + 0.5, "ab"[row % 2]] for row in range(8)]
    transformed = MrmrSelector(subset_size=2).fit_transform(rows, [0, 1] * 4)
    assert transformed.tolist() == rows


@pytest.mark.parametrize("names", [[0, 1], [0, "size"], ["day", "size"]])
def test_transform_preserves_dtypes_for_any_column_names(names):
    dates = pd.date_range("2020", periods=40, freq="12h")
    X = pd.DataFrame({names[0]: dates, names[1]: [0.5, 2.5] * 20})
    pd.testing.assert_frame_equal(MrmrSelector(subset_size=2).fit_transform(X, [0, 1] * 20), X)


def test_transform_requires_only_the_selected_columns():
    X, y = make_sorted_table_with_ids()
    selector = MrmrSelector().fit(X, y)
    assert selector.transform(X[["code", "weight"]]).equals(X[["weight"]])
    with pytest.raises(UserError, match=r"^X .*“weight”"):
        selector.transform(X[["code"]])


@EACH_SELECTOR
def test_id_and_constant_columns_are_never_selected(selector_class):
    selector = selector_class().fit(*make_sorted_table_with_ids())
    assert selector.get_feature_names_out().tolist() == ["weight"]
    assert any("“number” and “code”" in note for note in selector.findings_.notes)


@EACH_SELECTOR
def test_column_order_class_names_and_units_do_not_matter(selector_class):
    X, y, relevant_columns = make_planted_table(300, 8, informative_count=2, shift=2.5)
    X = pd.DataFrame(X).add_prefix("c")
    rescaled = (X * 10.0 ** np.arange(-4, 4)).iloc[:, ::-1]
    for table, labels in ((X, y), (rescaled, np.array(["z", "a"])[y])):
        assert set(selector_class().fit(table, labels).get_feature_names_out()) == set(
            X.columns[relevant_columns]
        )


@EACH_SELECTOR
def test_relevant_columns_are_found_among_thousands(selector_class):
    X, y, relevant_columns = make_planted_table(200, 3_000)
    selected = selector_class().fit(X, y).get_support(indices=True)
    assert len(selected) >= 3
    assert np.isin(selected, relevant_columns).mean() > 0.5


@EACH_SELECTOR
def test_xor_interaction_is_found(selector_class):
    X = np.random.default_rng(0).integers(2, size=(400, 4))
    selector = selector_class().fit(X.astype(str), X[:, 1] ^ X[:, 3])
    assert selector.get_support(indices=True).tolist() == [1, 3]
