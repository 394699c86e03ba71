"""Label shift: the class priors of the unlabelled rows, by black-box shift estimation (BBSE)."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc

from ssdesk.core.arrays import Floats, Ints

_MIN_TOTAL_VARIATION = 0.1
_SIGNIFICANCE_LEVEL = 0.002
_MAX_UNLABELLED_SAMPLE_SIZE = 2_000  # The folds predict no more unlabelled rows than this.
_MIN_CLASS_QUOTA = 5  # With fewer labels per class, the correction adds more error than it removes.
_REGULARIZATION = 1.5


def estimate_class_priors(
    confusion: Ints, fold_prediction_counts: Ints, final_prediction_counts: Ints
) -> Floats | None:
    """The class priors of the unlabelled rows, or None if there is no significant label shift.

    The counts are per class, of predictions for unlabelled rows: by the folds' models, which also
    gave `confusion`, and by the final model.
    """
    if not final_prediction_counts.any():
        return None
    class_counts, label_count = confusion.sum(axis=1), int(confusion.sum())
    labelled_priors = class_counts / label_count
    fold_fractions = fold_prediction_counts / fold_prediction_counts.sum()
    final_fractions = final_prediction_counts / final_prediction_counts.sum()
    if not is_large_shift(labelled_priors, final_fractions):
        return None
    unlabelled_count = min(int(final_prediction_counts.sum()), _MAX_UNLABELLED_SAMPLE_SIZE)
    sample_size = 1 / (1 / label_count + 1 / unlabelled_count)
    # A model may just be biased toward a class, so the same models must also predict different
    # distributions for the labelled and the unlabelled rows.
    out_of_fold_fractions = confusion.sum(axis=0) / label_count
    if not is_quota_sample(class_counts) and not (
        _is_significant_shift(out_of_fold_fractions, fold_fractions, sample_size)
        and _is_significant_shift(labelled_priors, final_fractions, sample_size)
    ):
        return None
    priors = solve_class_priors(confusion, fold_fractions)
    return priors if is_large_shift(labelled_priors, priors) else None


def is_large_shift(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).sum() / 2 >= _MIN_TOTAL_VARIATION)


def is_quota_sample(class_counts: Ints) -> bool:
    """Whether the classes were labelled in equal numbers, which says nothing of their priors."""
    largest = class_counts[class_counts == class_counts.max()]
    has_quota = len(largest) > 1 and largest[0] >= _MIN_CLASS_QUOTA
    return bool(has_quota and largest.sum() > 0.7 * class_counts.sum())


def _is_significant_shift(first: Floats, second: Floats, sample_size: float) -> bool:
    """A chi-squared test of homogeneity between two class distributions."""
    expected = np.maximum((first + second) / 2, 2 / sample_size)  # Invalid for smaller counts.
    statistic = sample_size * np.sum((first - second) ** 2 / expected)
    return bool(chdtrc(len(first) - 1, statistic) < _SIGNIFICANCE_LEVEL)


def solve_class_priors(confusion: Ints, predicted_fractions: Floats) -> Floats:
    """The priors that `confusion` maps to `predicted_fractions` (Lipton, Wang and Smola, 2018)."""
    class_counts = confusion.sum(axis=1)
    priors = class_counts / class_counts.sum()
    is_estimable = class_counts > 1  # A singleton class is always misclassified.
    labelled_priors = priors[is_estimable]
    prediction_rates = confusion[is_estimable] / class_counts[is_estimable, None]
    # The ridge term keeps the labelled priors of classes that the predictions do not separate.
    ridge = _REGULARIZATION / np.sqrt(class_counts.sum())
    system = np.vstack([prediction_rates.T, ridge * np.eye(len(labelled_priors))])
    solution = nnls(system, np.concatenate([predicted_fractions, ridge * labelled_priors]))[0]
    solution += 0.05 * labelled_priors  # A class that has labels has a nonzero prior.
    priors[is_estimable] = solution * labelled_priors.sum() / solution.sum()
    return np.asarray(priors)
