"""The features that are derived from dates."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.methods.base import encode_dataset
from ssdesk.methods.expansion import fit_expansion
from ssdesk.methods.registry import LABELLERS
from tests.methods.topics import keep_leading_labels

ROW_COUNT = 900
parametrize_labellers = pytest.mark.parametrize("labeller", LABELLERS.values(), ids=LABELLERS)


def make_dates(day_count, seed=0):
    """Random times on `day_count` days from 1968-06-01, on both sides of the Unix epoch."""
    minutes = np.random.default_rng(seed).integers(day_count * 1_440, size=ROW_COUNT)
    return pd.Series(pd.Timestamp("1968-06-01") + pd.to_timedelta(minutes, unit="min"))


def expand_frame(X, y):
    dataset = encode_dataset(X, y)[0]
    expanded = fit_expansion(dataset).expand_dataset(dataset)
    return pd.DataFrame(expanded.values, columns=expanded.feature_names)


def test_date_parts_match_pandas():
    start = make_dates(1_200).mask(np.arange(ROW_COUNT) == 5)
    end = start + pd.to_timedelta(np.arange(ROW_COUNT) % 9, unit="D")
    expanded = expand_frame(pd.DataFrame({"end": end, "start": start}), np.arange(ROW_COUNT) % 2)
    np.testing.assert_array_equal(expanded["start (weekday)"], start.dt.day_of_week)
    np.testing.assert_array_equal(expanded["start (hour)"], start.dt.hour)
    np.testing.assert_array_equal(expanded["start (month)"], start.dt.month - 1)
    np.testing.assert_array_equal(expanded["days from start to end"], (end - start).dt.days)


def test_irrelevant_date_parts_are_dropped():
    dates = make_dates(1_200)
    X = pd.DataFrame({"amount": np.arange(ROW_COUNT), "paid": dates})
    y = keep_leading_labels(np.where(dates.dt.day_of_week >= 5, "weekend", "workday"), 300)
    assert expand_frame(X, y).columns.tolist() == ["amount", "paid (weekday)"]


@parametrize_labellers
def test_interval_between_dates_is_learnt(labeller):
    ordered, delays = make_dates(300), np.random.default_rng(1).choice([1, 2, 9, 12], ROW_COUNT)
    X = pd.DataFrame({"ordered": ordered, "shipped": ordered + pd.to_timedelta(delays, unit="D")})
    y_true = np.where(delays > 5, "late", "on time")
    model = labeller().fit(X, keep_leading_labels(y_true, 100))
    assert np.mean(model.transduction_ == y_true) > 0.95


@parametrize_labellers
@pytest.mark.parametrize("day_count", [9, 60, 200, 3_500])
def test_rows_later_than_the_labels_are_not_one_class(labeller, day_count):
    """The labels at the top of the file end with a batch of one class."""
    rng = np.random.default_rng(0)
    y_true = rng.choice(["a", "b"], ROW_COUNT)
    y_true[:100] = np.repeat(["a", "b"], 50)
    amounts = rng.normal(3.0 * (y_true == "b"))
    X = pd.DataFrame({"amount": amounts, "paid": np.sort(make_dates(day_count))})
    model = labeller().fit(X, keep_leading_labels(y_true, 100))
    assert np.mean((model.transduction_ == y_true)[100:]) > 0.85
