"""Terms: the candidate conditions that are the vertices of the construction graph.

Numeric columns are discretized and categories are grouped. Chi-squared feature screening on the
labelled rows keeps the graph small.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import batched, chain, pairwise, zip_longest
from math import inf

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, iter_row_blocks
from ssdesk.core.binning import Binning, BinningPlan, find_cuts, shorten_cuts
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.bitsets import subsample_evenly
from ssdesk.methods.ant_rules.conditions import (
    CategoryCondition,
    Condition,
    ContainsCondition,
    RangeCondition,
    build_term_matrix,
)
from ssdesk.methods.ant_rules.readability import MAX_VALUE_COUNT
from ssdesk.methods.ant_rules.training_set import RowSample

_MIN_Z_SCORE = 3.0
_MAX_SCREENING_CELLS = 10_000_000  # Labelled rows times columns.
_MIN_SCREENING_ROWS = 1000
_MAX_SET_COUNT = 24
_MAX_SET_SIZE = 50
_MAX_SPLIT_SET_COUNT = 48

_MAX_COLUMN_COUNT = 64
_TOTAL_BIN_COUNT = 128  # Divided among the numeric columns, within these per-column bounds:
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 8, 32
_TOTAL_LEVEL_COUNT = 256
_MIN_LEVEL_COUNT = 8
_MAX_UNGROUPED_LEVELS = 4  # Up to this, two single-level terms can express any level set.
_MIN_MISSING_FRACTION = 0.05  # From this on, each term also has an `includes_missing` variant.
_PAPER_BINNING = Binning("width", 10)


@dataclass(frozen=True, eq=False)
class Terms:
    conditions: tuple[Condition, ...]
    columns: Ints  # Per term, its column's index among the columns that have terms.
    term_matrix: Bools  # (terms + 1, rows of the sample)

    def __len__(self) -> int:
        return len(self.conditions)


@dataclass(frozen=True)
class TermOptions:
    plan: BinningPlan
    use_thresholds: bool
    has_small_sets: bool  # Whether a set has at most MAX_VALUE_COUNT levels.


def build_terms(
    dataset: EncodedDataset, sample: RowSample, options: TermOptions, reporter: ProgressReporter
) -> Terms:
    """One term per bin and level; with `use_thresholds`, thresholds, level sets and negations.

    `plan` is applied to all rows of `dataset`, so its cut points equal those shown to the user.
    """
    plan, use_thresholds = options.plan, options.use_thresholds
    columns = screen_features(dataset, sample, _MAX_COLUMN_COUNT, reporter)
    categorical_count = int(dataset.is_category[columns].sum())
    bin_count = _TOTAL_BIN_COUNT // max(1, len(columns) - categorical_count)
    bin_count = min(max(bin_count, _MIN_BIN_COUNT), _MAX_BIN_COUNT)
    max_levels = max(_TOTAL_LEVEL_COUNT // max(1, categorical_count), _MIN_LEVEL_COUNT)
    conditions: list[Condition] = []
    for index, column in enumerate(columns.tolist()):
        reporter.report_progress(index / len(columns), "Making terms")
        values = dataset.values[sample.row_indices, column]
        missing_fraction = float(np.isnan(values).mean())
        column_terms: list[Condition]
        if dataset.is_category[column]:
            # The values that are not among the levels share one code, which has no name to print.
            codes = np.where(values < len(dataset.features[column].levels), values, np.nan)
            column_terms = _build_level_terms(column, codes, sample.y, max_levels, options)
            missing_terms: list[Condition] = [
                CategoryCondition(column, (), includes_missing=True),
                CategoryCondition(column, (), is_negated=True),
            ]
        else:
            binning = plan.get_binning(dataset.feature_names[column]) or (
                None if use_thresholds else _PAPER_BINNING
            )
            if binning is None:
                cuts = _find_default_cuts(values, sample.y, bin_count)
            else:
                cuts = find_cuts(dataset.values[:, column], dataset.y, binning)
            column_terms = _build_range_terms(column, cuts.tolist(), use_thresholds)
            missing_terms = [
                RangeCondition(column, inf, -inf, includes_missing=True),
                RangeCondition(column),
            ]
        if use_thresholds and missing_fraction >= _MIN_MISSING_FRACTION:
            column_terms += [
                replace(condition, includes_missing=True) for condition in column_terms
            ]
        conditions += column_terms
        if missing_fraction:
            conditions += missing_terms[: 1 + use_thresholds]
    term_matrix = build_term_matrix(tuple(conditions), dataset.values, sample.row_indices)
    return _keep_varying_terms(conditions, term_matrix)


def add_contains_terms(terms: Terms, flags: Mapping[int, Floats], options: TermOptions) -> Terms:
    """`terms`, and those of the `flags`: the sampled rows' values of FlagFeatures, by column."""
    conditions: list[Condition] = []
    for column, values in flags.items():
        conditions.append(ContainsCondition(column))
        if options.use_thresholds:
            conditions.append(ContainsCondition(column, is_negated=True))
            if np.isnan(values).mean() >= _MIN_MISSING_FRACTION:
                conditions.append(ContainsCondition(column, is_negated=True, includes_missing=True))
    matches = [condition.match_values(flags[condition.column]) for condition in conditions]
    term_matrix = np.vstack([terms.term_matrix[:-1], *matches, terms.term_matrix[-1]])
    return _keep_varying_terms([*terms.conditions, *conditions], term_matrix)


def _keep_varying_terms(conditions: list[Condition], term_matrix: Bools) -> Terms:
    is_varying = np.asarray(term_matrix.any(axis=1) & ~term_matrix.all(axis=1))
    varying_terms = tuple(conditions[term] for term in np.flatnonzero(is_varying))
    is_varying[-1] = True
    source_columns = [condition.column for condition in varying_terms]
    _, term_columns = np.unique(source_columns, return_inverse=True)
    return Terms(varying_terms, term_columns, term_matrix[is_varying])


def _find_default_cuts(values: Floats, y: Ints, bin_count: int) -> Floats:
    """Equal-frequency cut points, plus the supervised MDL cut points."""
    sorted_values = np.sort(values[~np.isnan(values)])
    distinct = np.unique(sorted_values)
    if len(distinct) <= bin_count:
        return shorten_cuts(distinct[:-1] / 2 + distinct[1:] / 2, distinct)
    binnings = (Binning("frequency", bin_count), Binning("mdl"))
    cuts = np.concatenate([find_cuts(values, y, binning) for binning in binnings])
    return shorten_cuts(cuts, distinct)


def _build_range_terms(column: int, cuts: list[float], use_thresholds: bool) -> list[Condition]:
    if use_thresholds:
        return [
            RangeCondition(column, *bounds) for cut in cuts for bounds in ((-inf, cut), (cut, inf))
        ]
    if not cuts:
        return []
    return [RangeCondition(column, *bounds) for bounds in pairwise([-inf, *cuts, inf])]


def _build_level_terms(
    column: int, values: Floats, y: Ints, max_count: int, options: TermOptions
) -> list[Condition]:
    codes, counts = np.unique(values[~np.isnan(values)].astype(np.intp), return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:max_count]
    if len(codes) > max_count:  # A level that occurs once, such as an id, would only overfit.
        most_frequent = most_frequent[counts[most_frequent] > 1]
    level_sets: list[tuple[int, ...]] = [(code,) for code in codes[np.sort(most_frequent)].tolist()]
    if not options.use_thresholds or len(codes) <= 2:
        return [CategoryCondition(column, members) for members in level_sets]
    if len(codes) > _MAX_UNGROUPED_LEVELS:
        class_sets = find_class_level_sets(values, y)
        if options.has_small_sets:
            level_counts = dict(zip(codes.tolist(), counts.tolist(), strict=True))
            class_sets = _split_level_sets(class_sets, level_counts)
        level_sets += class_sets
    return [
        CategoryCondition(column, members, is_negated)
        for members in level_sets
        for is_negated in (False, True)
    ]


def _split_level_sets(
    level_sets: list[tuple[int, ...]], level_counts: dict[int, int]
) -> list[tuple[int, ...]]:
    """Replace each large set by its complement if that is small, or else by parts of it."""
    parts_by_set = []
    for members in level_sets:
        complement = level_counts.keys() - set(members)
        has_small_complement = len(complement) <= MAX_VALUE_COUNT < len(members)
        codes = sorted(complement) if has_small_complement else members
        by_frequency = sorted(codes, key=lambda code: -level_counts[code])
        parts = batched(by_frequency, MAX_VALUE_COUNT, strict=False)
        parts_by_set.append([tuple(sorted(part)) for part in parts])
    interleaved = filter(None, chain.from_iterable(zip_longest(*parts_by_set)))
    return list(interleaved)[:_MAX_SPLIT_SET_COUNT]


def screen_features(
    dataset: EncodedDataset, sample: RowSample, max_count: int, reporter: ProgressReporter
) -> Ints:
    """The non-constant columns; of more than `max_count`, those most associated with the class."""
    columns = np.flatnonzero(dataset.is_varying)
    if len(columns) <= max_count:
        return columns
    max_rows = max(_MIN_SCREENING_ROWS, _MAX_SCREENING_CELLS // len(columns))
    sampled = subsample_evenly(np.argsort(sample.labels, kind="stable"), max_rows)
    row_indices, y = sample.row_indices[sampled], sample.labels[sampled]
    class_count = sample.class_count
    z_scores = np.full(len(dataset.features), -np.inf)
    numeric_columns = columns[~dataset.is_category[columns]]
    for block in iter_row_blocks(len(numeric_columns), len(row_indices) + 5 * class_count):
        reporter.report_progress(0, "Choosing columns")
        values = dataset.values[np.ix_(row_indices, numeric_columns[block])].T
        tables = _build_contingency_tables(_assign_quartiles(values), y, 5, class_count)
        z_scores[numeric_columns[block]] = _compute_z_scores(tables)
    for column in columns[dataset.is_category[columns]]:
        reporter.report_progress(0, "Choosing columns")
        levels, codes = np.unique(dataset.values[row_indices, column], return_inverse=True)
        tables = _build_contingency_tables(codes[None], y, len(levels), class_count)
        z_scores[column] = _compute_z_scores(tables)[0]
    return np.sort(np.argsort(-z_scores, kind="stable")[:max_count])


def find_class_level_sets(values: Floats, y: Ints) -> list[tuple[int, ...]]:
    """Per class, the levels in which it is most over-represented; none unless significant."""
    row_indices = np.flatnonzero((y != UNLABELLED) & ~np.isnan(values))
    if len(row_indices) == 0:
        return []
    levels, codes = np.unique(values[row_indices].astype(np.intp), return_inverse=True)
    counts = _build_contingency_tables(codes[None], y[row_indices], len(levels), int(y.max()) + 1)
    if _compute_z_scores(counts)[0] < _MIN_Z_SCORE:
        return []
    level_counts, class_counts = counts[0].sum(axis=1), counts[0].sum(axis=0)
    expected = np.outer(level_counts, class_counts / len(row_indices))
    enriched_labels = (counts[0] - expected).argmax(axis=1)
    size_order = np.argsort(-level_counts, kind="stable")
    level_sets = [
        np.sort(levels[size_order[enriched_labels[size_order] == label][:_MAX_SET_SIZE]])
        for label in np.argsort(-class_counts, kind="stable")[:_MAX_SET_COUNT]
    ]
    return [tuple(members.tolist()) for members in level_sets if 1 < len(members) < len(levels)]


def _assign_quartiles(values: Floats) -> Ints:
    """For (columns, rows) `values`: each one's quartile bin, 0 to 3, or 4 if missing."""
    is_missing = np.isnan(values)
    present_counts = values.shape[1] - is_missing.sum(axis=1, keepdims=True)
    edge_indices = present_counts * np.arange(1, 4) // 4
    edges = np.take_along_axis(np.sort(values, axis=1), edge_indices, axis=1)
    return np.asarray(sum((values > edge[:, None] for edge in edges.T), start=4 * is_missing))


def _build_contingency_tables(codes: Ints, y: Ints, level_count: int, class_count: int) -> Ints:
    """(columns, levels, classes) contingency tables, from (columns, rows) `codes`."""
    cells = (np.arange(len(codes))[:, None] * level_count + codes) * class_count + y
    counts = np.bincount(cells.ravel(), minlength=len(codes) * level_count * class_count)
    return counts.reshape(len(codes), level_count, class_count)


def _compute_z_scores(counts: Ints) -> Floats:
    """Each table's chi-squared as a z-score (Wilson-Hilferty), comparable across table sizes."""
    level_totals = counts.sum(axis=2, keepdims=True)
    class_totals = counts.sum(axis=1, keepdims=True)
    expected = level_totals * class_totals / class_totals.sum(axis=2, keepdims=True)
    chi_squared = ((counts - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(1, 2))
    level_counts = (level_totals > 0).sum(axis=(1, 2))
    class_counts = (class_totals > 0).sum(axis=(1, 2))
    degrees_of_freedom = np.maximum((level_counts - 1) * (class_counts - 1), 1)
    variance = 2 / (9 * degrees_of_freedom)
    return np.asarray(
        (np.cbrt(chi_squared / degrees_of_freedom) - 1 + variance) / np.sqrt(variance)
    )
