"""The contract of every labeller and feature selector."""

from functools import cache

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.methods.base import BaseLabeller, encode_dataset
from ssdesk.methods.predictor import GroupingModel
from ssdesk.methods.registry import LABELLERS
from ssdesk.plots.registry import build_snapshot_figures
from tests.methods.conformance import (
    EXPECTED_FAILURES,
    METHODS,
    copy_by_serialization,
    list_preset_params,
    make_mixed_table,
)
from tests.methods.planted import make_planted_table

X, Y, Y_TRUE = make_mixed_table()
VALUES = encode_dataset(X, Y)[0].values
FAST_HYPERPARAMETERS = {"cuckoo": {"iterations": 2}}  # The estimator checks fit many times.

every_preset = pytest.mark.parametrize("make_estimator", list_preset_params(METHODS))
every_labeller_preset = pytest.mark.parametrize(
    "make_estimator", list_preset_params(LABELLERS.values())
)
every_labeller = pytest.mark.parametrize("make_estimator", LABELLERS.values(), ids=LABELLERS)


@cache
def fit_with_progress(make_estimator):
    steps = []
    return make_estimator().fit(X, Y, progress=steps.append), steps


def get_output(fitted):
    return fitted.predict_proba(X) if isinstance(fitted, BaseLabeller) else fitted.get_support()


@parametrize_with_checks(
    [method(**FAST_HYPERPARAMETERS.get(method.id, {})) for method in METHODS],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_preset
def test_progress_is_monotonic_and_does_not_affect_the_fit(make_estimator):
    fitted, steps = fit_with_progress(make_estimator)
    np.testing.assert_array_equal(get_output(fitted), get_output(make_estimator().fit(X, Y)))
    assert np.diff([step.fraction for step in steps]).min() > -1e-9


@every_preset
def test_snapshots_are_plottable_and_diagnostics_round_trip(make_estimator):
    fitted, steps = fit_with_progress(make_estimator)
    diagnostics, restored = fitted.findings_, copy_by_serialization(fitted.findings_)
    for name in ("notes", "warnings", "groups", "result_tables", "rules"):
        assert getattr(restored, name) == getattr(diagnostics, name)
    snapshots = [step.snapshot for step in steps if step.snapshot]
    assert {type(snapshot) for snapshot in snapshots} == {type(restored.snapshot)}
    assert all(build_snapshot_figures(snapshot) for snapshot in [*snapshots, restored.snapshot])


@every_preset
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_fit_can_be_cancelled(make_estimator, fraction):
    def raise_cancelled(step):
        if step.fraction >= fraction:
            raise Cancelled

    with pytest.raises(Cancelled):
        make_estimator().fit(X, Y, progress=raise_cancelled)


@every_labeller_preset
def test_a_deserialized_predictor_gives_identical_predictions(make_estimator):
    predictor = fit_with_progress(make_estimator)[0].predictor_
    restored = copy_by_serialization(predictor)
    np.testing.assert_array_equal(restored.predict_proba(VALUES), predictor.predict_proba(VALUES))
    if isinstance(predictor.model, GroupingModel):
        assert (restored.model.assign_groups(VALUES) == predictor.model.assign_groups(VALUES)).all()


@every_labeller_preset
def test_predictions_are_independent_of_the_batch(make_estimator):
    predict_proba = fit_with_progress(make_estimator)[0].predictor_.predict_proba
    unbatched = np.vstack([predict_proba(row[None]) for row in VALUES[:40]])
    np.testing.assert_allclose(unbatched, predict_proba(VALUES[::-1])[::-1][:40], atol=1e-6)


@every_labeller_preset
@pytest.mark.filterwarnings("error")
def test_unseen_levels_missing_values_and_extreme_numbers_are_predicted(make_estimator):
    rows = X[:3].assign(bark=["mossy", None, "smooth"], height=[np.nan, 1e300, -1e300])
    np.testing.assert_allclose(
        fit_with_progress(make_estimator)[0].predict_proba(rows).sum(axis=1), 1
    )


@every_labeller
def test_predictions_are_robust_to_column_order_units_and_class_names(make_estimator):
    names = {"ash": "z", "birch": "y", "cedar": "x", None: None}
    changed = X.assign(girth=X["girth"] / 1000 + 5, height=X["height"] * 1e6).iloc[:, ::-1]
    labels = make_estimator().fit(changed, [names[label] for label in Y]).predict(changed)
    assert (
        np.mean(
            labels == [names[label] for label in fit_with_progress(make_estimator)[0].predict(X)]
        )
        > 0.95
    )
    assert np.mean(labels == [names[label] for label in Y_TRUE]) > 0.9


@every_labeller
@pytest.mark.parametrize("row_index", [3, 300], ids=["labelled", "unlabelled"])
def test_accuracy_is_robust_to_one_outlier(make_estimator, row_index):
    table, y_true, informative_columns = make_planted_table(400, 6, informative_count=1, shift=5)
    table[row_index, informative_columns] = 99_999
    fitted = make_estimator().fit(table, np.where(np.arange(400) < 40, y_true, -1))
    assert np.mean(fitted.transduction_ == y_true) > 0.95


def test_partly_named_columns_match_by_position():
    partly_named = X.rename(columns={"height": 0})
    model = LABELLERS["two-phase"]().fit(partly_named, Y)
    assert (model.predict(partly_named) == fit_with_progress(type(model))[0].predict(X)).all()


def test_blockwise_prediction_is_consistent_and_can_be_cancelled():
    model = LABELLERS["two-phase"]().fit(X, Y)
    values = np.tile(VALUES, (400, 1))
    expected = np.tile(model.predict_proba(X), (400, 1))
    np.testing.assert_allclose(model.predictor_.predict_proba(values), expected)

    def raise_cancelled(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        model.predictor_.predict(values, ProgressReporter(raise_cancelled))
