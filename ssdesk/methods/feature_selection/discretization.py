"""Row sampling, univariate screening and discretization ahead of a feature subset search."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.relevance import compute_relevance

_MAX_CELLS = 20_000_000
_MIN_ROWS = 1_000
_MIN_SCREENED_COLUMNS = 3
_ROWS_PER_EXTRA_COLUMN = 50
_MAX_INTERACTION_COLUMNS = 500  # Random subsets of more would seldom contain a given pair.


@dataclass(frozen=True, eq=False)
class DiscretizedColumns:
    """The labelled rows and the columns to search, each column as integer codes from 0."""

    row_indices: Ints
    columns: Ints
    codes: list[Ints]
    y: Ints
    # Indices into `columns` of those that passed screening. The others are for interactions only.
    candidates: Ints
    significant_count: int  # Columns that passed the permutation test; 0 without screening.
    notes: tuple[str, ...]


def discretize_columns(
    dataset: EncodedDataset,
    columns: Ints,
    max_column_count: int,
    max_row_count: int,
    bin_column: Callable[[Floats, Ints, str, bool], Ints],
    rng: np.random.Generator,
    reporter: ProgressReporter,
    keep_screened_out: bool = False,
) -> DiscretizedColumns:
    """Sample rows, screen `columns`, and bin the numeric ones.

    `bin_column` takes the values, the classes, the name and whether the column failed screening.
    Such a column is in the result only with `keep_screened_out`.
    """
    reporter.report_progress(0, "Preparing the columns")
    notes, significant_count, candidate_columns = [], 0, columns
    if len(columns) > max_column_count:
        ranked_columns, candidate_count, significant_count = _screen_features(
            dataset, columns, max_column_count, rng, reporter.create_subrange(0, 0.5)
        )
        note = (
            f"The search was among the {candidate_count} of {len(columns):,} columns that follow "
            "the class best by themselves"
        )
        candidate_columns = ranked_columns[:candidate_count]
        columns = np.sort(
            ranked_columns[: max(candidate_count, _MAX_INTERACTION_COLUMNS * keep_screened_out)]
        )
        notes.append(
            f"{note}. It tested {len(columns):,} for columns that matter only together."
            if keep_screened_out
            else f"{note}, so it misses columns that matter only together."
        )
    is_candidate = np.isin(columns, candidate_columns)
    row_limit = min(max_row_count, max(_MIN_ROWS, _MAX_CELLS // len(columns)))
    row_indices = sample_labelled(dataset, row_limit, rng)
    if len(row_indices) < len(dataset.labelled_indices):
        notes.append(
            f"It used {len(row_indices):,} of the {len(dataset.labelled_indices):,} labelled rows."
        )
    y = dataset.y[row_indices]
    codes: list[Ints] = []
    for column, is_screened_out in zip(columns, ~is_candidate, strict=True):
        reporter.report_progress(0.5 + 0.5 * len(codes) / len(columns), "Preparing the columns")
        values = dataset.values[row_indices, column]
        if dataset.is_category[column]:
            levels = np.fmax(values + 1, 0).astype(np.intp)  # Missing is a separate level.
        else:
            levels = bin_column(values, y, dataset.feature_names[column], is_screened_out)
        codes.append((np.cumsum(np.bincount(levels) > 0) - 1)[levels])  # Consecutive codes.
    return DiscretizedColumns(
        row_indices,
        columns,
        codes,
        y,
        np.flatnonzero(is_candidate),
        significant_count,
        tuple(notes),
    )


def _screen_features(
    dataset: EncodedDataset,
    columns: Ints,
    max_column_count: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> tuple[Ints, int, int]:
    """`columns` by descending relevance, how many to search, and how many are significant.

    A significant column exceeds the maximum under permuted labels. Among thousands of columns some
    correlate with the labels by chance, and a search would overfit to those.
    """
    row_indices = sample_labelled(dataset, max(200, _MAX_CELLS // 2 // len(dataset.features)), rng)
    y = dataset.y[row_indices]
    scores = compute_relevance(dataset, row_indices, y, reporter.create_subrange(0, 0.5))[columns]
    null_scores = compute_relevance(
        dataset, row_indices, rng.permutation(y), reporter.create_subrange(0.5, 1)
    )
    noise_threshold = null_scores[columns].max()
    significant_count = int((scores > noise_threshold).sum())
    target_count = max(
        significant_count, _MIN_SCREENED_COLUMNS, len(row_indices) // _ROWS_PER_EXTRA_COLUMN
    )
    ranked_columns = columns[np.argsort(-scores, kind="stable")]
    return ranked_columns, min(max_column_count, target_count), significant_count
