"""Every labeller, with default hyperparameters, on the small files of tests/data/awkward."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.data.read import read_table
from ssdesk.methods.registry import LABELLERS
from tests.shared_data import ROOT

# Per file: the column that determines the class, its thresholds, and the classes in that order.
LABEL_RULES = {
    "decimal_comma.csv": ("moisture", [0.75], ["dry", "damp"]),
    "byte_order_mark.csv": ("sugar", [11], ["green", "ripe"]),
    "windows_1252.csv": ("Größe", [6], ["grün", "gelöscht"]),
    "na_and_none.csv": ("dent_mm", [2.5, 6.5], ["None", "Minor", "Major"]),
    "long_ids.csv": ("weight_kg", [6.5], ["local", "export"]),
    "repeated_headers.csv": ("dry_hours", [4.5], ["indoor", "outdoor"]),
    "minus_one_class.csv": ("change", [-4, 4], ["-1", "0", "1"]),
    "mostly_zero.csv": ("refund", [1e-9], ["kept", "returned"]),
    "close_values.csv": ("length_mm", [1000.00033], ["pass", "fail"]),
    "error_cells.xlsx": ("fat_g", [15], ["lean", "rich"]),
    "quoted_values.arff": ("moss cover", [40], ["fine as is", "needs work, soon"]),
    "keel_header.dat": ("Drain", [4.75], ["clay", "sandy"]),
    "markup_in_names.csv": ("dose <mg>", [5], ["<low>", "mid & high"]),
    "rare_class.csv": ("wing_cm", [14, 32], ["finch", "thrush", "heron"]),
}


@pytest.mark.parametrize("method_id", LABELLERS)
@pytest.mark.parametrize("file_name", LABEL_RULES)
def test_accuracy_on_unlabelled_rows_is_at_least_90_percent(file_name, method_id):
    column, thresholds, classes = LABEL_RULES[file_name]
    table = read_table(ROOT / "tests" / "data" / "awkward" / file_name)
    y_true = np.array(classes)[np.searchsorted(thresholds, table.X[column])]
    labels = LABELLERS[method_id]().fit(table.X, table.y).transduction_
    assert (labels == y_true)[pd.isna(table.y)].mean() >= 0.9
