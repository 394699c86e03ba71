"""Result tables of an accuracy estimate: precision, recall, kappa and the confusion matrix."""

from collections.abc import Sequence

import numpy as np

from ssdesk.core import metrics
from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.formatting import format_count, format_percent
from ssdesk.core.intervals import compute_wilson_interval
from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.evaluation.accuracy import AccuracyEstimate

MIN_CLASS_LABELS = 3  # With fewer, a fold that tests the class has almost no training rows of it.
_MIN_MISSED_Z_SCORE = 1.3
_MAX_SHADE = 0.5
CLASS_NOTE = (
    "Precision: how many of the rows given a class really have it. "
    "Recall: how many of a class's rows are found. Each has a 95% interval. "
    f"A figure that would rest on fewer than {MIN_CLASS_LABELS} labels is left out."
)


def get_confusion_matrix(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> Ints:
    return metrics.compute_confusion_matrix(estimate.y_true, estimate.y_pred, len(classes))


def compute_expected_kappa(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> float:
    return metrics.compute_kappa(_compute_reweighted_confusion(estimate, classes))


def describe_estimate_method(estimate: AccuracyEstimate, is_biased: bool = False) -> str:
    noun = "random spot check" if estimate.is_spot_check else "real label"
    description = (
        f"Measured on {format_count(len(estimate.row_indices), noun)}, each hidden from "
        f"the model in one of {format_count(estimate.fold_count, 'fold')}. Everything that looks "
        "at labels was fitted again without them."
    )
    if estimate.is_reweighted:
        description += " Each class is weighed by its likely share of the other rows."
    if estimate.is_spot_check:
        description += " The other labels only teach the model, as they may be no fair sample."
    if is_biased:
        description += " These figures hold only for rows like the labelled ones."
    return description


def find_missed_classes(estimate: AccuracyEstimate, predicted_counts: Ints) -> Ints:
    """The classes with a recall under a half, the largest first.

    A few held-out labels can miss by chance, so the count of predictions must confirm them. For a
    class with too few labels to test, that count alone decides.
    """
    class_count, efficiency = len(predicted_counts), estimate.efficiency
    confusion = metrics.compute_confusion_matrix(estimate.y_true, estimate.y_pred, class_count)
    support = confusion.sum(axis=1)
    z_scores = (support - 2 * confusion.diagonal()) * np.sqrt(efficiency / np.maximum(support, 1))
    expected_counts = support * predicted_counts.sum() / support.sum()
    is_missed = np.where(
        support >= MIN_CLASS_LABELS,
        z_scores > np.where(2 * predicted_counts < expected_counts, 0, _MIN_MISSED_Z_SCORE),
        (expected_counts >= 5) & (4 * predicted_counts < expected_counts),
    )
    order = np.argsort(-support, kind="stable")
    missed_codes: Ints = order[is_missed[order]]
    return missed_codes


def build_accuracy_table(
    estimate: AccuracyEstimate,
    classes: tuple[str, ...],
    true_accuracy: float | None,
    is_biased: bool = False,
) -> ResultTable:
    interval = f"95% interval: {format_percent(estimate.low)} to {format_percent(estimate.high)}"
    rows: list[tuple[str, float | str, str]] = [
        ("Expected accuracy", estimate.accuracy, interval),
        (
            "Labelled rows alone",
            estimate.baseline_accuracy,
            "A supervised model, on the same folds",
        ),
        ("Commonest class", estimate.majority_accuracy, "Giving every row the same answer"),
    ]
    if is_biased:
        rows[0] = "Accuracy on the labels", estimate.accuracy, "Not a figure for the other rows"
    if true_accuracy is not None:
        rows.insert(1, ("True accuracy", true_accuracy, "Against the hidden labels"))
    recalls = _compute_precision_recall(estimate, classes)[:, 1]
    recalls = recalls[~np.isnan(recalls)]
    if len(recalls) > 1:
        subject = "Each class"
        if len(recalls) < len(classes):
            subject = f"Each of {len(recalls):,} classes with enough labels"
        rows.append(("Balanced accuracy", float(recalls.mean()), f"{subject} counts equally"))
    kappa = round(compute_expected_kappa(estimate, classes), 2) + 0.0  # Avoids -0.00.
    rows.append(("Kappa", f"{kappa:.2f}", "0 is chance, 1 is perfect"))
    header = ("Measure", "Value", "Meaning")
    return ResultTable("Accuracy", header, tuple(rows), percent_columns=(1,))


def build_class_table(
    estimate: AccuracyEstimate | None,
    classes: tuple[str, ...],
    labelled_counts: Ints,
    predicted_counts: Ints,
) -> ResultTable:
    columns: list[Sequence[Cell]] = [classes, labelled_counts.tolist(), predicted_counts.tolist()]
    if estimate is None:
        return ResultTable(
            "Classes", ("Class", "Given", "Filled in"), tuple(zip(*columns, strict=True))
        )
    for scores in compute_class_scores(estimate, classes):
        rows = [None if np.isnan(row[0]) else row for row in scores.tolist()]
        columns.append([row[0] if row else None for row in rows])
        columns.append([" to ".join(map(format_percent, row[1:])) if row else None for row in rows])
    header = "Class", "Given", "Filled in", "Precision", "Interval", "Recall", "Interval"
    return ResultTable("Classes", header, tuple(zip(*columns, strict=True)), percent_columns=(3, 5))


def compute_class_scores(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> Floats:
    """(2, classes, 3): precision and recall, each with its interval's bounds, or else NaN."""
    confusion, scores = (
        get_confusion_matrix(estimate, classes),
        np.full((2, len(classes), 3), np.nan),
    )
    for (code, axis), score in np.ndenumerate(_compute_precision_recall(estimate, classes)):
        if not np.isnan(score):
            # Importance weights vary within a predicted class, but not within a true one.
            efficiency = 1 if axis and estimate.is_reweighted else estimate.efficiency
            sample_size = efficiency * confusion.take(code, axis=1 - axis).sum()
            scores[axis, code] = score, *compute_wilson_interval(score, sample_size)
    return scores


def build_confusion_table(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> ResultTable:
    confusion = get_confusion_matrix(estimate, classes).tolist()
    rows = tuple((name, *counts) for name, counts in zip(classes, confusion, strict=True))
    return ResultTable("Real class (down) by answer (across)", ("Real class", *classes), rows)


def compute_confusion_shades(confusion: Ints) -> Floats:
    """The tint strength of each cell, from its share of the row. Only an empty cell has 0.

    The square root keeps a rare mistake visible, and the maximum keeps the text legible.
    """
    row_fractions = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    shades: Floats = _MAX_SHADE * np.sqrt(row_fractions)
    return shades


def find_commonest_mistakes(confusion: Ints, max_count: int) -> Ints:
    """(mistakes, 2): the true and predicted class of off-diagonal cells, the largest first."""
    cells = np.argwhere(confusion * ~np.eye(len(confusion), dtype=bool))
    order = np.argsort(-confusion[cells[:, 0], cells[:, 1]], kind="stable")
    mistakes: Ints = cells[order[:max_count]]
    return mistakes


def build_mistake_table(confusion: Ints, classes: tuple[str, ...], max_count: int) -> ResultTable:
    rows = tuple(
        (classes[y_true], classes[y_pred], int(confusion[y_true, y_pred]))
        for y_true, y_pred in find_commonest_mistakes(confusion, max_count).tolist()
    )
    return ResultTable("The commonest mistakes", ("Real class", "Answered class", "Rows"), rows)


def _compute_reweighted_confusion(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> Ints:
    """Rescaled to the class priors of the unlabelled rows, on which precision and kappa depend."""
    confusion = get_confusion_matrix(estimate, classes)
    if estimate.class_priors is None:
        return confusion
    label_weights = estimate.class_priors / np.maximum(confusion.sum(axis=1), 1)
    return np.asarray(np.rint(confusion * label_weights[:, None] * 1e9), dtype=np.intp)


def _compute_precision_recall(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> Floats:
    """(classes, 2), with NaN where the support is below MIN_CLASS_LABELS."""
    confusion = get_confusion_matrix(estimate, classes)
    precisions = metrics.compute_precisions(_compute_reweighted_confusion(estimate, classes))
    precisions[confusion.sum(axis=0) < MIN_CLASS_LABELS] = np.nan
    scores = np.column_stack([precisions, metrics.compute_recalls(confusion)])
    scores[confusion.sum(axis=1) < MIN_CLASS_LABELS] = np.nan
    return scores
