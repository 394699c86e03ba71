"""Univariate feature relevance: Pearson correlation, the correlation ratio and Cramér's V."""

import numpy as np

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.preprocessing import compute_outlier_limits, is_presence_flag
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter

_STAGE = "Ranking the columns"
_MAX_UNLABELLED_ROWS = 200


def standardize_columns(values: Floats) -> Floats:
    """Scale columns to mean 0 and variance 1. Missing values and constant columns become 0."""
    is_present = ~np.isnan(values)
    result = np.where(is_present, values, 0.0)
    result /= np.maximum(np.abs(result).max(axis=0), np.finfo(float).tiny)  # Squares may overflow.
    result -= result.sum(axis=0) / np.maximum(is_present.sum(axis=0), 1)
    result *= is_present
    std = np.sqrt(np.einsum("ij,ij->j", result, result) / len(result))
    result *= np.divide(1, std, out=np.zeros_like(std), where=std > 1e-14)
    return result


def compute_signed_relevance(values: Floats, class_numbers: Floats) -> Floats:
    """Pearson's correlation of each column with the class's number: the two-phase paper's Eq. 1."""
    target = standardize_columns(class_numbers[:, None])[:, 0] / len(values)
    blocks = iter_row_blocks(values.shape[1], len(values))
    return np.concatenate([target @ standardize_columns(values[:, block]) for block in blocks])


def compute_relevance(
    dataset: EncodedDataset, row_indices: Ints, y: Ints, reporter: ProgressReporter = NULL_REPORTER
) -> Floats:
    """Score each column from 0 to 1 on `row_indices`, invariantly to the coding of `y`.

    Numbers get the correlation ratio (eta) and categories Cramér's V, which agree on a binary
    column. Both are bias-corrected, so that many levels give no advantage.
    """
    _, y = np.unique(y, return_inverse=True)
    squared_relevance = np.zeros(len(dataset.features))
    numeric_columns = np.flatnonzero(~dataset.is_category)
    stride = 1 + len(dataset.unlabelled_indices) // _MAX_UNLABELLED_ROWS
    sampled_indices = np.concatenate([row_indices, dataset.unlabelled_indices[::stride]])
    for block in iter_row_blocks(len(numeric_columns), len(sampled_indices)):
        reporter.report_progress(block.start / len(squared_relevance), _STAGE)
        values = dataset.values[np.ix_(sampled_indices, numeric_columns[block])]
        squared_relevance[numeric_columns[block]] = _compute_eta_squared(values, y)
    category_columns = np.flatnonzero(dataset.is_category)
    for done_count, column in enumerate(category_columns, len(numeric_columns)):
        reporter.report_progress(done_count / len(squared_relevance), _STAGE)
        codes = dataset.values[row_indices, column]
        squared_relevance[column] = _compute_cramers_v_squared(codes, y)
    return np.sqrt(np.clip(squared_relevance, 0, 1))


def _compute_eta_squared(values: Floats, y: Ints) -> Floats:
    """`values` holds the rows of `y`, then unlabelled rows.

    The overall variance counts as one more within-class row, as regularization: otherwise one label
    per class would give every column a score of 1.
    """
    np.clip(values, *compute_outlier_limits(values), out=values)
    is_flag = is_presence_flag(values)
    values[:, is_flag] = np.isnan(values[:, is_flag])
    z_scores, class_counts = standardize_columns(values)[: len(y)], np.bincount(y)
    z_scores = z_scores - z_scores.mean(axis=0)
    class_sums = build_membership_matrix(y, len(class_counts)) @ z_scores
    between_class = (class_sums**2 / class_counts[:, None]).sum(axis=0)
    explained = between_class / (np.einsum("ij,ij->j", z_scores, z_scores) + 1)
    null_expectation = (len(class_counts) - 1) / (len(y) + 1)
    return np.asarray((explained - null_expectation) / (1 - null_expectation))


def _compute_cramers_v_squared(codes: Floats, y: Ints) -> float:
    codes = np.fmax(codes, -1)
    _, levels, level_counts = np.unique(codes, return_inverse=True, return_counts=True)
    class_counts = np.bincount(y)
    cells, cell_counts = np.unique(levels * len(class_counts) + y, return_counts=True)
    margins = level_counts[cells // len(class_counts)] * class_counts[cells % len(class_counts)]
    phi_squared = float((cell_counts**2 / margins).sum()) - 1
    max_phi_squared = min(len(level_counts), len(class_counts)) - 1
    null_expectation = (len(level_counts) - 1) * (len(class_counts) - 1) / (len(y) - 1)
    return (phi_squared - null_expectation) / max_phi_squared if max_phi_squared else 0.0


def compute_noise_threshold(row_count: int, column_count: int) -> float:
    """Return a relevance that the best of `column_count` noise columns seldom exceeds."""
    return float(np.sqrt((2 * np.log(column_count) + 6) / row_count))
