"""Sanity checks of a result: prediction collapse, target leakage, label shift and others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.duplicates import hash_rows
from ssdesk.core.formatting import format_count, format_list, format_percent, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.evaluation.accuracy import MAX_STABLE_DISAGREEMENT, AccuracyEstimate
from ssdesk.evaluation.accuracy_tables import MIN_CLASS_LABELS, compute_expected_kappa
from ssdesk.evaluation.cross_validation import MIN_SCORED_LABELS
from ssdesk.evaluation.selection_bias import SelectionBias

_MIN_COLLAPSE_FRACTION = 0.95
_MIN_COLLAPSE_ROWS = 20
_MIN_USEFUL_KAPPA = 0.4
_MIN_LEAKAGE_LABELS = 30
_MIN_LEAKAGE_ACCURACY = 0.99
_MAX_SAMPLE_CELLS = 2_000_000
_STAGE = "Checking the result"


class CheckCode(StrEnum):
    PREDICTION_COLLAPSE = auto()
    UNPREDICTED_CLASSES = auto()
    SINGLETON_CLASSES = auto()
    SINGLE_GROUP = auto()
    NO_GAIN_OVER_MAJORITY = auto()
    UNSTABLE_PREDICTIONS = auto()
    LABEL_SHIFT = auto()
    RARE_CLASSES = auto()
    TARGET_LEAKAGE = auto()
    CONFLICTING_DUPLICATES = auto()


@dataclass(frozen=True)
class CheckFailure:
    code: CheckCode
    values: dict[str, Any] = field(default_factory=dict)  # What `format_failure` reads.


def find_warnings(
    dataset: EncodedDataset,
    y_pred: Ints,
    y_scored: Ints,
    assessment: AccuracyEstimate | SelectionBias | None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> tuple[str, ...]:
    """The failures of `run_checks`, as messages for the user."""
    failures = run_checks(dataset, y_pred, y_scored, assessment, reporter)
    return tuple(map(format_failure, failures))


def run_checks(
    dataset: EncodedDataset,
    y_pred: Ints,
    y_scored: Ints,
    assessment: AccuracyEstimate | SelectionBias | None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> list[CheckFailure]:
    """`y_pred` covers every row. `y_scored` omits the labels that active learning selected."""
    rng = np.random.default_rng(0)
    sample_size = max(100, min(20_000, _MAX_SAMPLE_CELLS // dataset.values.shape[1]))
    failures = list(_detect_prediction_collapse(dataset, y_pred[dataset.unlabelled_indices]))
    if assessment is None:
        failures += _diagnose_missing_estimate(
            dataset, int(np.count_nonzero(y_scored != UNLABELLED))
        )
    elif isinstance(assessment, AccuracyEstimate):
        failures += _check_estimate(dataset, assessment)
    if not (isinstance(assessment, AccuracyEstimate) and assessment.is_spot_check):
        estimate = assessment.estimate if isinstance(assessment, SelectionBias) else assessment
        failures += _detect_rare_classes(dataset, estimate)
    labelled_sample = sample_indices(dataset.labelled_indices, sample_size, rng)
    failures += _detect_target_leakage(dataset.take_rows(labelled_sample))
    reporter.report_progress(0.3, _STAGE)
    subrange = reporter.create_subrange(0.6, 1).without_snapshots(_STAGE)
    failures += _detect_conflicting_duplicates(dataset, subrange)
    return failures


def _detect_prediction_collapse(dataset: EncodedDataset, y_pred: Ints) -> Iterator[CheckFailure]:
    if len(y_pred) < _MIN_COLLAPSE_ROWS:
        return
    predicted_fractions = np.bincount(y_pred, minlength=len(dataset.classes)) / len(y_pred)
    labelled_fractions = dataset.class_counts / len(dataset.labelled_indices)
    top_class = int(predicted_fractions.argmax())
    predicted, labelled = (
        float(predicted_fractions[top_class]),
        float(labelled_fractions[top_class]),
    )
    # Predictions that are about as imbalanced as the labels are expected.
    if predicted >= _MIN_COLLAPSE_FRACTION and 1 - predicted < (1 - labelled) / 2:
        yield CheckFailure(
            CheckCode.PREDICTION_COLLAPSE,
            {
                "class": dataset.classes[top_class],
                "predicted_fraction": predicted,
                "labelled_fraction": labelled,
            },
        )
    # With an expected count below 3, a count of 0 is not significant.
    is_unpredicted = (predicted_fractions == 0) & (labelled_fractions * len(y_pred) >= 3)
    if classes := [dataset.classes[code] for code in np.flatnonzero(is_unpredicted)]:
        yield CheckFailure(CheckCode.UNPREDICTED_CLASSES, {"classes": classes})


def _diagnose_missing_estimate(
    dataset: EncodedDataset, scored_count: int
) -> Iterator[CheckFailure]:
    """The reason that there is no estimate, unless `scored_count` alone explains it."""
    if scored_count >= MIN_SCORED_LABELS:
        has_singleton = (dataset.class_counts == 1).any()
        yield CheckFailure(CheckCode.SINGLETON_CLASSES if has_singleton else CheckCode.SINGLE_GROUP)


def _check_estimate(dataset: EncodedDataset, estimate: AccuracyEstimate) -> Iterator[CheckFailure]:
    standard_error = (estimate.accuracy - estimate.low) / 2
    # Recall of the rare classes is useful even where it costs accuracy.
    is_useful = compute_expected_kappa(estimate, dataset.classes) >= _MIN_USEFUL_KAPPA
    if estimate.accuracy - standard_error <= estimate.majority_accuracy and not is_useful:
        yield CheckFailure(
            CheckCode.NO_GAIN_OVER_MAJORITY, {"majority_accuracy": estimate.majority_accuracy}
        )
    if estimate.disagreement > MAX_STABLE_DISAGREEMENT:
        yield CheckFailure(CheckCode.UNSTABLE_PREDICTIONS, {"disagreement": estimate.disagreement})
    if estimate.class_priors is not None:
        scored_counts = np.bincount(estimate.y_true, minlength=len(dataset.classes))
        scored_fractions = scored_counts / len(estimate.y_true)
        shifted_class = int(np.abs(scored_fractions - estimate.class_priors).argmax())
        yield CheckFailure(
            CheckCode.LABEL_SHIFT,
            {
                "class": dataset.classes[shifted_class],
                "scored_fraction": float(scored_fractions[shifted_class]),
                "unlabelled_fraction": float(estimate.class_priors[shifted_class]),
            },
        )


def _detect_rare_classes(
    dataset: EncodedDataset, estimate: AccuracyEstimate | None
) -> Iterator[CheckFailure]:
    support = dataset.class_counts
    if estimate is not None:
        support = np.bincount(estimate.y_true, minlength=len(dataset.classes))
    if classes := [dataset.classes[code] for code in np.flatnonzero(support < MIN_CLASS_LABELS)]:
        yield CheckFailure(CheckCode.RARE_CLASSES, {"classes": classes})


def _detect_target_leakage(labelled: EncodedDataset) -> Iterator[CheckFailure]:
    """Find columns that alone determine the class: sorted by one, adjacent rows share a class."""
    row_count, class_count = len(labelled.y), int(np.count_nonzero(labelled.class_counts))
    minority_count = row_count - int(labelled.class_counts.max())
    min_row_count = max(_MIN_LEAKAGE_LABELS, 3 * class_count)
    if row_count < min_row_count or minority_count < _MIN_LEAKAGE_LABELS / 3:
        return
    # Shuffled, since a stable sort would carry the order of a table sorted by class into ties.
    labelled = labelled.take_rows(np.random.default_rng(0).permutation(row_count))
    order = np.argsort(labelled.values, axis=0, kind="stable")
    sorted_values: Floats = np.nan_to_num(np.take_along_axis(labelled.values, order, 0), nan=np.inf)
    is_class_change = labelled.y[order[1:]] != labelled.y[order[:-1]]
    is_tie = sorted_values[1:] == sorted_values[:-1]
    # Bounded by the minority rows, since predicting the majority class is trivial.
    tolerance = (1 - _MIN_LEAKAGE_ACCURACY) * min(row_count, 2 * minority_count)
    # Many values with one class each are patients or customers, not a copy of the class.
    is_discrete = row_count - is_tie.sum(axis=0) <= min(0.3 * row_count, 4 * class_count)
    has_pure_levels = is_discrete & ((is_class_change & is_tie).sum(axis=0) <= tolerance)
    change_counts = is_class_change.sum(axis=0)
    has_pure_intervals = ~labelled.is_category & (change_counts <= class_count - 1 + tolerance)
    kinds = np.array([feature.kind for feature in labelled.features])
    # A merchant is meant to determine its class, so text leaks only as a renaming of the classes.
    has_few_values = row_count - is_tie.sum(axis=0) <= class_count + tolerance
    can_leak = np.where(kinds == "text", has_few_values, kinds != "date")
    leaking_columns = np.flatnonzero(can_leak & (has_pure_levels | has_pure_intervals))
    if columns := [labelled.feature_names[column] for column in leaking_columns]:
        yield CheckFailure(CheckCode.TARGET_LEAKAGE, {"columns": columns})


def _detect_conflicting_duplicates(
    dataset: EncodedDataset, reporter: ProgressReporter
) -> Iterator[CheckFailure]:
    row_indices = dataset.labelled_indices
    hashes, y = hash_rows(dataset.values, reporter, row_indices=row_indices), dataset.y[row_indices]
    order = np.lexsort((y, hashes))
    hashes, y, row_indices = hashes[order], y[order], row_indices[order]
    conflicts = np.flatnonzero((hashes[1:] == hashes[:-1]) & (y[1:] != y[:-1]))
    if len(conflicts):
        yield CheckFailure(
            CheckCode.CONFLICTING_DUPLICATES,
            {
                "row_count": int(np.isin(hashes, hashes[conflicts]).sum()),
                "example_indices": sorted(row_indices[conflicts[0] : conflicts[0] + 2].tolist()),
            },
        )


def format_failure(failure: CheckFailure) -> str:
    return _MESSAGE_FORMATTERS[failure.code](failure.values)


def _select_form(items: list[str], singular: str, plural: str) -> str:
    return singular if len(items) == 1 else plural


_MESSAGE_FORMATTERS: dict[CheckCode, Callable[[dict[str, Any]], str]] = {
    CheckCode.PREDICTION_COLLAPSE: lambda values: (
        f"Nearly all rows ({format_percent(values['predicted_fraction'])}) got one class, "
        f"{quote_text(values['class'])}, which {format_percent(values['labelled_fraction'])} of "
        "the labelled rows have. Label more rows of the other classes, or let rare classes count "
        "as much as common ones."
    ),
    CheckCode.UNPREDICTED_CLASSES: lambda values: (
        f"No row was given the {_select_form(values['classes'], 'class', 'classes')} "
        f"{format_list(values['classes'])}: {_select_form(values['classes'], 'its', 'their')} "
        "labelled rows are too few, or too like those of other classes."
    ),
    CheckCode.SINGLETON_CLASSES: lambda values: (
        "A class's only label cannot be tested. Label a few rows of each class."
    ),
    CheckCode.SINGLE_GROUP: lambda values: (
        "The labelled rows are all one group, or copies of one row, so none can be tested "
        "without the others. Label rows of other groups."
    ),
    CheckCode.NO_GAIN_OVER_MAJORITY: lambda values: (
        "This is not clearly better than always answering with the commonest class "
        f"({format_percent(values['majority_accuracy'])}). The columns may say little about the "
        "class, or the labels may be too few."
    ),
    CheckCode.UNSTABLE_PREDICTIONS: lambda values: (
        "The result is unsteady: without a few of the labels, "
        f"{format_percent(values['disagreement'])} of the answers change. Label more rows, or try "
        "another method."
    ),
    CheckCode.LABEL_SHIFT: lambda values: (
        f"Class shares differ: {quote_text(values['class'])} is "
        f"{format_percent(values['scored_fraction'])} of the tested labels, and roughly "
        f"{format_percent(values['unlabelled_fraction'])} of the rest. The estimate allows for "
        "that, but a rarer class's rows are less sure than they seem."
    ),
    CheckCode.RARE_CLASSES: lambda values: (
        f"{format_list(values['classes'])} {_select_form(values['classes'], 'has', 'each have')} "
        f"fewer than {MIN_CLASS_LABELS} labels to test, so "
        f"{_select_form(values['classes'], 'its', 'their')} accuracy cannot be estimated."
    ),
    CheckCode.TARGET_LEAKAGE: lambda values: (
        f"{_select_form(values['columns'], 'Column', 'Each of')} {format_list(values['columns'])} "
        "alone gives away the class of the labelled rows. If it is filled in only once the class "
        "is known, set it aside."
    ),
    CheckCode.CONFLICTING_DUPLICATES: lambda values: (
        f"{format_count(values['row_count'], 'labelled row')} have a duplicate with another label, "
        f"such as rows {values['example_indices'][0] + 1:,} and "
        f"{values['example_indices'][1] + 1:,}. Either a label is wrong, or these columns cannot "
        "tell those classes apart."
    ),
}
