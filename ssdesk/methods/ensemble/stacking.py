"""Stacking: non-negative least squares on out-of-fold probabilities, regularized toward a prior."""

import numpy as np
from scipy import linalg, optimize

from ssdesk.core.arrays import Floats, Ints

# Moving all weight to a learner with a prior of 0.1 costs 18 in squared error.
_REGULARIZATION = 2.0
_MIN_WEIGHT = 0.02  # Below this, a learner has little effect and still takes time for every row.


def fit_stacking_weights(
    out_of_fold: Floats, y: Ints, prior_weights: Floats, sample_weight: Floats
) -> Floats:
    """Weights that sum to 1, for `out_of_fold` probabilities of shape (learners, rows, classes).

    Learners that predicted only some rows, and are NaN on the others, are weighted in a second
    stage, on those rows, against the ensemble of the complete learners.
    """
    if len(prior_weights) == 1:
        return np.ones(1)
    prior_weights = prior_weights / prior_weights.sum()
    is_missing = np.isnan(out_of_fold[..., 0])
    is_complete, is_shared_row = ~is_missing.any(axis=1), ~is_missing.any(axis=0)
    complete_prior = prior_weights[is_complete].sum()
    first_stage_weights = _minimize_brier_score(
        out_of_fold[is_complete], y, prior_weights[is_complete] / complete_prior, sample_weight
    )
    if is_complete.all():
        return _drop_small_weights(first_stage_weights)
    first_stage = combine_probabilities(out_of_fold[is_complete], first_stage_weights)
    second_stage_weights = _minimize_brier_score(
        np.concatenate([[first_stage], out_of_fold[~is_complete]])[:, is_shared_row],
        y[is_shared_row],
        np.append(complete_prior, prior_weights[~is_complete]),
        sample_weight[is_shared_row],
    )
    weights = np.empty(len(prior_weights))
    weights[is_complete] = second_stage_weights[0] * first_stage_weights
    weights[~is_complete] = second_stage_weights[1:]
    return _drop_small_weights(weights)


def _drop_small_weights(weights: Floats) -> Floats:
    weights[weights < _MIN_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def combine_probabilities(out_of_fold: Floats, weights: Floats) -> Floats:
    """The (rows, classes) weighted sum over the learners, in which NaN counts as 0."""
    return np.tensordot(weights, np.nan_to_num(out_of_fold), 1)


def _minimize_brier_score(
    probabilities: Floats, y: Ints, prior_weights: Floats, sample_weight: Floats
) -> Floats:
    """Minimize the squared error plus _REGULARIZATION * sum((weight - prior)² / prior).

    The error is a sum over the rows, so the prior matters less as the labels increase.
    """
    learner_count = len(prior_weights)
    scales = np.sqrt(sample_weight)
    residuals = probabilities * scales[:, None]
    residuals[:, np.arange(len(y)), y] -= scales
    residuals = residuals.reshape(learner_count, -1)
    # On the simplex the objective is w'Qw, up to a constant. Its minimizer there is proportional
    # to the w >= 0 that minimizes w'Qw - 2 sum(w).
    factor = linalg.cholesky(residuals @ residuals.T + np.diag(_REGULARIZATION / prior_weights))
    targets = linalg.solve_triangular(factor, np.ones(learner_count), trans="T")
    weights = optimize.nnls(factor, targets)[0]
    return np.asarray(weights / weights.sum())
