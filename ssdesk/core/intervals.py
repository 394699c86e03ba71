"""Confidence intervals for a proportion: the Wilson score interval and effective sample size."""

import math

import numpy as np
from scipy.special import stdtrit

from ssdesk.core.arrays import Floats, Ints

Z_95 = 1.959964  # Standard errors on either side of a 95% interval.


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval. `sample_size` may be fractional."""
    shrinkage = Z_95**2 / sample_size
    centre = (proportion + shrinkage / 2) / (1 + shrinkage)
    variance_term = shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4
    half_width = math.sqrt(variance_term) / (1 + shrinkage)
    low, high = max(0.0, centre - half_width), min(1.0, centre + half_width)
    return min(proportion, low), max(proportion, high)


def compute_effective_sample_size(residuals: Floats, weights: Floats, group_ids: Ints) -> float:
    """Return the effective sample size of a weighted mean of rows correlated within groups.

    `residuals` are the rows' deviations from that mean. Kish's effective size is divided by the
    design effect of the groups, and corrected for their degrees of freedom (Korn and Graubard,
    1998).
    """
    group_weights = np.bincount(group_ids, weights=weights)
    group_count = np.count_nonzero(group_weights)
    row_sample_size = weights.sum() ** 2 / (weights @ weights)
    group_sample_size = weights.sum() ** 2 / (group_weights @ group_weights)
    row_variance = np.sum((weights * residuals) ** 2)
    if row_variance == 0 or group_count == 1:
        return float(group_sample_size)
    group_variance = np.sum(np.bincount(group_ids, weights=weights * residuals) ** 2)
    variance_ratio = group_variance / row_variance * group_count / (group_count - 1)
    design_effect = max(1, variance_ratio * (1 - 1 / len(group_ids)))
    t_correction = (stdtrit(group_count - 1, 0.975) / stdtrit(len(group_ids) - 1, 0.975)) ** 2
    sample_size = row_sample_size / design_effect / t_correction
    return float(np.clip(sample_size, group_sample_size, row_sample_size))
