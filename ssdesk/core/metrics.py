"""Classification metrics from a confusion matrix of true (rows) by predicted classes.

`sklearn.metrics` takes labels, not the reweighted matrix of the accuracy estimate, and is 40 times
slower, which a study would pay in each of its cells.
"""

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.grouping import count_pairs


def compute_confusion_matrix(y_true: Ints, y_pred: Ints, class_count: int) -> Ints:
    return count_pairs(y_true, y_pred, (class_count, class_count))


def compute_accuracy(confusion: Ints) -> float:
    return float(np.trace(confusion) / confusion.sum())


def compute_kappa(confusion: Ints) -> float:
    """Cohen's kappa; 0 if the chance agreement is 1.

    The ant-colony paper's Eq. 21, whose S^n is a misprint for S^2.
    """
    proportions = confusion / confusion.sum()
    chance_agreement = float(proportions.sum(axis=0) @ proportions.sum(axis=1))
    excess_agreement = compute_accuracy(confusion) - chance_agreement
    return excess_agreement / (1 - chance_agreement) if chance_agreement < 1 else 0.0


def compute_recalls(confusion: Ints) -> Floats:
    """Per class; NaN for a class with no true rows."""
    return _divide_or_nan(np.diag(confusion), confusion.sum(axis=1))


def compute_precisions(confusion: Ints) -> Floats:
    """Per class; NaN for a class never predicted."""
    return _divide_or_nan(np.diag(confusion), confusion.sum(axis=0))


def compute_balanced_accuracy(confusion: Ints) -> float:
    return float(np.nanmean(compute_recalls(confusion)))


def compute_macro_f1(confusion: Ints) -> float:
    """Mean F1 over the classes that occur or are predicted."""
    totals = confusion.sum(axis=0) + confusion.sum(axis=1)
    return float(np.nanmean(_divide_or_nan(2 * np.diag(confusion), totals)))


def _divide_or_nan(numerator: Ints, denominator: Ints) -> Floats:
    return np.where(denominator > 0, numerator / np.maximum(denominator, 1), np.nan)
