"""Helpers shared by the tests of all estimators."""

import json

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.serialization import deserialize, serialize
from ssdesk.methods.feature_selection.cfs import GeneticCfsSelector, SwarmCfsSelector
from ssdesk.methods.registry import LABELLERS, SELECTORS

METHODS = [*LABELLERS.values(), *SELECTORS.values(), GeneticCfsSelector, SwarmCfsSelector]
EXPECTED_FAILURES = {"check_classifiers_classes": "-1 in an integer array means unlabelled"}


def list_preset_params(methods):
    """Return a factory per method for its defaults and, if it has one, for its paper preset."""
    paper_presets = [
        pytest.param(method.paper, id=f"{method.id}:paper")
        for method in methods
        if method.paper_hyperparameters
    ]
    return [*(pytest.param(method, id=method.id) for method in methods), *paper_presets]


def copy_by_serialization(value):
    serialized, arrays = serialize(value)
    text = json.dumps(serialized, allow_nan=False)
    return deserialize(json.loads(text), {name: array.copy() for name, array in arrays.items()})


def make_mixed_table(row_count=240, labels_per_class=8, seed=0):
    """Return X, y and y_true: three classes; numeric, category and constant columns; NaNs."""
    rng = np.random.default_rng(seed)
    codes = np.arange(row_count) % 3
    y_true = np.array(["ash", "birch", "cedar"], dtype=object)[codes]
    bark_codes = np.where(rng.random(row_count) < 0.85, codes, rng.integers(3, size=row_count))
    X = pd.DataFrame(
        {
            "height": codes * 5 + rng.normal(size=row_count),
            "girth": (codes == 1) * 400 + rng.normal(scale=80, size=row_count),
            "noise": rng.normal(size=row_count),
            "bark": np.array(["smooth", "papery", "stringy"], dtype=object)[bark_codes],
            "plot": 7.0,
        }
    )
    X.loc[rng.random(row_count) < 0.05, "girth"] = np.nan
    X.loc[rng.random(row_count) < 0.05, "bark"] = None
    return X, np.where(np.arange(row_count) < 3 * labels_per_class, y_true, None), y_true
