"""Each row's final label, status and confidence: for the window and for exports."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Bools, Ints
from ssdesk.core.formatting import format_percent
from ssdesk.data.table import CONFIDENCE_COLUMN, LABEL_COLUMN, STATUS_COLUMN
from ssdesk.project.labels import LabelOrigin, Labels
from ssdesk.project.project import Project, recode_classes
from ssdesk.project.runs import AnomalyReason, Predictions, Run
from ssdesk.project.verified_labels import get_verified_predictions

EXPORT_DECIMALS = 4
_REASON_DESCRIPTIONS = {
    AnomalyReason.NONE: "low confidence",
    AnomalyReason.OUT_OF_DISTRIBUTION: "unlike any labelled row",
    AnomalyReason.UNSEEN_CATEGORY: "holds a category that the model has not seen",
    AnomalyReason.OUT_OF_RANGE: "outside the range of the rows that the model saw",
}


class Status(IntEnum):
    GIVEN = 0
    REVIEWED = 1
    RESPELLED = 2  # Given, but merged into the usual spelling of its class.
    RULE = 3
    PREDICTED = 4
    UNSURE = 5


STATUS_NAMES = tuple(status.name.lower() for status in Status)


@dataclass(frozen=True, eq=False)
class FinalLabels:
    classes: tuple[str, ...]
    class_codes: Ints
    status: NDArray[np.int8]
    confidence: NDArray[np.float32]  # NaN for a given label.
    anomaly_reason: NDArray[np.int8]
    is_calibrated: bool  # Without an estimate, a confidence is the uncalibrated probability.

    @property
    def confidence_title(self) -> str:
        """An uncalibrated probability ranks the rows, but is no rate of being right."""
        return "Confidence" if self.is_calibrated else "Score"

    def describe_uncertainty(self, row_index: int) -> str:
        """The reason that a row is unsure; empty if it is not."""
        if self.status[row_index] != Status.UNSURE:
            return ""
        return _REASON_DESCRIPTIONS[AnomalyReason(self.anomaly_reason[row_index])]

    @property
    def acceptance_summary(self) -> str:
        confidences = self.confidence[self.status == Status.PREDICTED]
        accepted_count = len(confidences)
        unsure_count = int(np.count_nonzero(self.status == Status.UNSURE))
        verb = "is" if unsure_count == 1 else "are"
        unsure_text = f" {unsure_count:,} {verb} unsure." if unsure_count else ""
        if not accepted_count:
            return f"No row is accepted.{unsure_text}"
        accuracy = format_percent(float(confidences.mean(dtype=np.float64)))
        rows_text = "this row" if accepted_count == 1 else f"these {accepted_count:,} rows"
        accuracy_text = f" at about {accuracy} right" if self.is_calibrated else ""
        return f"Accept {rows_text}{accuracy_text}.{unsure_text}"

    def get_export_columns(self) -> dict[str, Any]:
        return {
            LABEL_COLUMN: pd.Categorical.from_codes(self.class_codes, self.classes),
            STATUS_COLUMN: pd.Categorical.from_codes(self.status, STATUS_NAMES),
            CONFIDENCE_COLUMN: self.confidence.astype(np.float64).round(EXPORT_DECIMALS),
        }


def combine_final_labels(
    labels: Labels, run: Run, predictions: Predictions | None = None
) -> FinalLabels:
    """The current given labels, and the run's predictions for the other rows."""
    predictions = predictions or run.predictions
    classes = tuple(dict.fromkeys(labels.classes + run.classes))
    is_unlabelled = labels.given == UNLABELLED
    y_pred = recode_classes(predictions.y_pred.astype(np.intp), run.classes, classes)
    is_anomalous = predictions.anomaly_reason != AnomalyReason.NONE
    is_unsure = (predictions.confidence < run.threshold) | is_anomalous
    return FinalLabels(
        classes,
        np.where(is_unlabelled, y_pred, labels.given),
        _compute_status(labels, is_unsure),
        np.where(is_unlabelled, predictions.confidence, np.float32(np.nan)),
        predictions.anomaly_reason,
        run.estimate is not None,
    )


def _compute_status(labels: Labels, is_unsure: Bools | np.bool_) -> NDArray[np.int8]:
    is_unlabelled = labels.given == UNLABELLED
    status = np.where(is_unlabelled, is_unsure + np.int8(Status.PREDICTED), labels.is_reviewed)
    status[labels.origin == LabelOrigin.RULE] = Status.RULE
    if (respelled_indices := labels.respelled_rows) is not None:
        status[respelled_indices[status[respelled_indices] == Status.GIVEN]] = Status.RESPELLED
    return status.astype(np.int8)


def get_given_labels(labels: Labels) -> FinalLabels:
    """The labels without a run: a row that awaits a prediction has the class UNLABELLED."""
    row_count = len(labels.given)
    return FinalLabels(
        labels.classes,
        labels.given,
        _compute_status(labels, np.False_),
        np.full(row_count, np.nan, np.float32),
        np.zeros(row_count, np.int8),
        is_calibrated=False,
    )


def get_final_labels(project: Project, run: Run) -> FinalLabels:
    """Use the current labels, or the run's own if the classes have changed since."""
    if has_current_classes(project, run):
        return _apply_verified_predictions(project, combine_final_labels(project.labels, run))
    given = run.given.astype(np.intp)
    origin, is_reviewed = (given != UNLABELLED).astype(np.int8), np.zeros(len(given), dtype=bool)
    return combine_final_labels(Labels(run.classes, given, given, origin, is_reviewed, None), run)


def _apply_verified_predictions(project: Project, labels: FinalLabels) -> FinalLabels:
    """A verified accuracy is about the predictions that were checked, so those replace the run's.

    Where the two differ, the row is unsure, at an upper bound of the run's probability for it.
    """
    if (codes := get_verified_predictions(project)) is None:
        return labels
    is_replaced = (codes != UNLABELLED) & (codes != labels.class_codes)
    confidence = labels.confidence
    return replace(
        labels,
        class_codes=np.where(is_replaced, codes, labels.class_codes),
        status=np.where(is_replaced, np.int8(Status.UNSURE), labels.status),
        confidence=np.where(is_replaced, np.minimum(confidence, 1 - confidence), confidence),
    )


def has_current_classes(project: Project, run: Run) -> bool:
    """Whether the run's predictions and the project's labels use the same class names."""
    return run.target == project.table.target_name and run.renames == project.edits.renames


def find_latest_compatible_run(project: Project) -> Run | None:
    """The latest run for which `has_current_classes` holds."""
    return next((run for run in reversed(project.runs) if has_current_classes(project, run)), None)
