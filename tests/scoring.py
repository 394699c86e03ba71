"""Metrics that tests and benchmarks share."""

import numpy as np


def compute_calibration_error(confidence, is_correct, bin_count=10):
    """Expected calibration error, over bins of equal width."""
    bin_indices = np.minimum(confidence * bin_count, bin_count - 1).astype(np.intp)
    bin_errors = np.bincount(bin_indices, weights=confidence - is_correct)
    return float(np.abs(bin_errors).sum() / len(is_correct))
