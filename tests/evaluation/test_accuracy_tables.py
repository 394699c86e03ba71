"""The result tables of an accuracy estimate."""

from dataclasses import replace

import numpy as np
import pytest

from ssdesk.core.calibration import Calibration
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.accuracy_tables import (
    build_accuracy_table,
    build_class_table,
    build_confusion_table,
    build_mistake_table,
    compute_confusion_shades,
    describe_estimate_method,
)

CLASSES = ("ash", "birch", "yew")
Y_TRUE = np.repeat([0, 1, 2], [10, 10, 1])
Y_PRED = np.repeat([0, 1, 1, 0, 0], [8, 2, 9, 1, 1])
ESTIMATE = AccuracyEstimate(
    17 / 21, 0.6, 0.9, 0.7, 10 / 21, 10, np.arange(21), Y_TRUE, Y_PRED, Calibration()
)


def get_precision_recall(estimate):
    return [row[3::2] for row in build_class_table(estimate, CLASSES, np.ones(3), np.ones(3)).rows]


def test_per_class_scores_omit_a_singleton_class():
    assert get_precision_recall(ESTIMATE) == [(0.8, 0.8), (9 / 11, 0.9), (None, None)]
    assert get_precision_recall(None) == [()] * 3
    measures = {row[0]: row[1:] for row in build_accuracy_table(ESTIMATE, CLASSES, 0.75).rows}
    assert measures["Balanced accuracy"][0] == pytest.approx(0.85)
    assert "2 classes" in measures["Balanced accuracy"][1]
    assert measures["Kappa"][0] == "0.64"
    assert measures["True accuracy"][0] == 0.75


def test_precision_is_reweighted_but_the_confusion_matrix_is_not():
    reweighted = replace(ESTIMATE, class_priors=np.array([0.9, 0.1, 0]))
    assert get_precision_recall(reweighted)[1] == pytest.approx((0.09 / (0.09 + 0.18), 0.9))
    assert build_confusion_table(reweighted, CLASSES).rows[1] == ("birch", 1, 9, 0)
    assert describe_estimate_method(reweighted) != describe_estimate_method(ESTIMATE)


def test_shades_and_mistakes_of_a_confusion_matrix():
    confusion = np.array([[99, 1, 0], [3, 0, 0], [0, 0, 0]])
    shades = compute_confusion_shades(confusion)
    np.testing.assert_array_equal(shades > 0, confusion > 0)
    assert shades[1, 0] > shades[0, 0] > shades[0, 1]  # By the share of the row, not by the count.
    rows = build_mistake_table(confusion, ("a", "b", "c"), 5).rows
    assert rows == (("b", "a", 3), ("a", "b", 1))
