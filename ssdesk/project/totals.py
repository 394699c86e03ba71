"""Class totals of the labels that an export holds: of the rows, and of an amount like spending."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints
from ssdesk.core.calibration import Calibration
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.result_table import ResultTable
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import Table
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.class_totals import ClassTotals, estimate_class_totals
from ssdesk.evaluation.verification import QueryKind, VerifiedAccuracy
from ssdesk.project.final_labels import FinalLabels, Status, get_final_labels, has_current_classes
from ssdesk.project.project import Project, recode_classes
from ssdesk.project.runs import Run
from ssdesk.project.verified_labels import get_verified_accuracy

# What is known of the labels' errors. Only "verified" and "estimated" totals have intervals.
type ErrorBasis = Literal["verified", "estimated", "complete", "stale", "unknown"]

_INTERVAL_NOTE = (
    "“As labelled” adds up the labels as they are exported. “Expected” corrects that for the "
    "errors found in testing, and the true total lies between “From” and “To” with 95% confidence."
)
_UNCORRECTED_NOTE = "These totals add up the labels as they are exported, errors included."
_REMEDIES: dict[ErrorBasis, str] = {
    "stale": "A new run shows how far off they may be.",
    "unknown": "A spot check shows how far off they may be.",
}
_HEADER = "Class", "As labelled", "Expected", "From", "To"
_AMOUNT_DECIMALS = 2
_DIGIT_COUNT = 4  # Significant digits of the largest estimate.


def count_decimals(magnitude: float, digit_count: int) -> int:
    """The number of decimals that gives `magnitude` at least `digit_count` significant digits."""
    return max(0, digit_count - 1 - math.floor(math.log10(magnitude))) if magnitude else 0


def format_amount(amount: float, decimal_count: int) -> str:
    return f"{amount:z,.{decimal_count}f}"


class _AmountTable(ResultTable):
    """Each column has a fixed number of decimals. Only the exact sums have cents."""

    @cached_property
    def _decimal_counts(self) -> tuple[int, int]:
        cells = [cell for row in self.rows for cell in compress(row, self._is_exact)]
        sums = np.array([cell for cell in cells if isinstance(cell, float)])
        decimal_count = count_decimals(float(np.abs(sums).max()), _DIGIT_COUNT)
        return decimal_count, max(decimal_count, _AMOUNT_DECIMALS) if (sums % 1).any() else 0

    @cached_property
    def _is_exact(self) -> list[bool]:
        return [name == _HEADER[1] for name in self.header]  # A report may repeat the columns.

    def format_cell(self, row_index: int, column_index: int) -> str:
        cell = self.rows[row_index][column_index]
        if isinstance(cell, float):
            return format_amount(cell, self._decimal_counts[self._is_exact[column_index]])
        return super().format_cell(row_index, column_index)


class Measure(NamedTuple):
    """One quantity per class: the row count, or the sum of the column `amount_column`."""

    amount_column: str | None
    sums: Floats
    corrected: ClassTotals | None

    @property
    def name(self) -> str:
        return "Rows" if self.amount_column is None else self.amount_column


@dataclass(frozen=True, eq=False)
class Totals:
    final_labels: FinalLabels
    classes: tuple[str, ...]  # The run's, and any other that a row has.
    class_codes: Ints  # Per row, an index in `classes`.
    amounts: Floats | None  # Per row; 0 for a missing one.
    measures: tuple[Measure, ...]  # The row count, then any amount.
    basis: ErrorBasis
    verified_accuracy: VerifiedAccuracy | None

    @property
    def has_intervals(self) -> bool:
        return self.measures[0].corrected is not None

    @property
    def description(self) -> str:
        if self.has_intervals:
            return _INTERVAL_NOTE
        return f"{_UNCORRECTED_NOTE} {_REMEDIES.get(self.basis, '')}".strip()

    def count_rows_per_class(self) -> tuple[Ints, Ints]:
        """The counts of given labels and of predicted labels."""
        is_predicted, class_count = self.final_labels.status >= Status.PREDICTED, len(self.classes)
        return (
            np.bincount(self.class_codes[~is_predicted], minlength=class_count),
            np.bincount(self.class_codes[is_predicted], minlength=class_count),
        )

    def build_tables(self) -> list[ResultTable]:
        tables: list[ResultTable] = []
        for measure in self.measures:
            values = np.array([measure.sums, *(measure.corrected or ())])
            magnitude = float(np.abs(measure.sums).max())
            values[0] = values[0].round(count_decimals(magnitude, 12))  # The noise of summing.
            values[1:] = values[1:].round(count_decimals(magnitude, _DIGIT_COUNT))
            is_count = measure.amount_column is None
            columns = (values.round().astype(int) if is_count else values).tolist()
            header = _HEADER[: 1 + len(columns)]
            rows = tuple(zip(self.classes, *columns, strict=True))
            tables.append(_AmountTable(f"{measure.name} by class", header, rows))
        return tables


def list_amount_columns(table: Table) -> list[str]:
    return [
        column.name
        for column in table.columns
        if column.kind == "number" and column.role != "id" and not is_added_column(column.name)
    ]


def check_amount_column(table: Table, name: str) -> None:
    table.get_column(name)
    if name not in (names := list_amount_columns(table)):
        raise UserError(
            f"Column {quote_text(name)} holds no amounts to total.",
            f"Use one of {format_list(names)}." if names else "The table has no such column.",
        )


def compute_totals(project: Project, run: Run) -> Totals:
    final_labels = get_final_labels(project, run)
    row_counts = np.bincount(final_labels.class_codes, minlength=len(final_labels.classes))
    used_classes = (final_labels.classes[code] for code in np.flatnonzero(row_counts))
    classes = tuple(dict.fromkeys((*run.classes, *used_classes)))
    codes = recode_classes(final_labels.class_codes, final_labels.classes, classes)
    verified = get_verified_accuracy(project) if has_current_classes(project, run) else None
    is_uncertain, estimate = final_labels.status >= Status.PREDICTED, None
    basis: ErrorBasis
    if verified is not None:
        is_uncertain |= project.labels.is_weak  # The checks cover bulk and rule labels too.
        basis, estimate = "verified", _estimate_from_checks(project, classes, codes, is_uncertain)
    elif not is_uncertain.any() and has_current_classes(project, run):
        basis = "complete"
    elif project.is_stale(run):
        basis = "stale"
    else:
        basis, estimate = "unknown" if run.estimate is None else "estimated", run.estimate
    y_given = np.where(is_uncertain, UNLABELLED, codes)

    def compute_measure(name: str | None, amounts: Floats | None) -> Measure:
        sums = np.bincount(codes, amounts, len(classes)).astype(float)
        if estimate is None:
            return Measure(name, sums, None)
        corrected = estimate_class_totals(estimate, y_given, codes, len(classes), amounts)
        return Measure(name, sums, corrected)

    measures, amounts = [compute_measure(None, None)], None
    if (name := run.amount_column) is not None and name in list_amount_columns(project.table):
        amounts = np.nan_to_num(project.table.get_column(name).values)
        measures.append(compute_measure(name, amounts))
    return Totals(final_labels, classes, codes, amounts, tuple(measures), basis, verified)


@dataclass(frozen=True, eq=False)
class _CheckEstimate(AccuracyEstimate):
    """Checks are drawn with unequal probabilities, and weigh by the inverse (Hansen-Hurwitz)."""

    weights: Floats = field(kw_only=True)

    def compute_weights(self) -> Floats:
        return self.weights.copy()


def _estimate_from_checks(
    project: Project, classes: tuple[str, ...], codes: Ints, is_uncertain: Bools
) -> AccuracyEstimate | None:
    """The errors of the verified labels, which are not the run's. None without a check."""
    if project.labelling_state is None or not is_uncertain.any():
        return None
    state = project.labelling_state.align_to_table(project.labels.classes, len(codes))
    if (attempt := state.attempt) is None:
        return None
    log = state.log
    y_pred = recode_classes(attempt.labels[log.row_indices].astype(np.intp), state.classes, classes)
    is_check = (log.kinds == QueryKind.CHECK) & (np.arange(len(log)) >= attempt.first_position)
    is_check &= ~is_uncertain[log.row_indices] & (y_pred != UNLABELLED) & (log.stake_ratios > 0)
    if not is_check.any():
        return None
    row_indices, weights = log.row_indices[is_check], log.stake_ratios[is_check]
    y_true, y_pred = codes[row_indices], y_pred[is_check]
    return _CheckEstimate(
        accuracy=float(np.average(y_true == y_pred, weights=weights)),
        low=0,
        high=1,
        baseline_accuracy=math.nan,
        majority_accuracy=math.nan,
        fold_count=0,
        row_indices=row_indices,
        y_true=y_true,
        y_pred=y_pred,
        calibration=Calibration(),
        efficiency=float(weights.mean() ** 2 / np.mean(weights**2)),  # Kish's.
        is_spot_check=True,
        weights=weights,
    )
