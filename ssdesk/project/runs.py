"""The stored results of labelling runs and feature selection runs."""

from collections.abc import Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Floats, Ints
from ssdesk.core.binning import BinningPlan
from ssdesk.core.calibration import Calibration
from ssdesk.core.formatting import (
    format_approximate_accuracy,
    format_count,
    format_list,
    format_percent,
)
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.row_ids import RowIds
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.accuracy_tables import find_missed_classes
from ssdesk.evaluation.cross_validation import MIN_SCORED_LABELS
from ssdesk.evaluation.drift import DriftReference, OutOfDistributionDetector
from ssdesk.evaluation.novel_classes import UnlabelledGroup
from ssdesk.evaluation.pipeline import EstimatorConfig, PipelineConfig, get_text_model_name
from ssdesk.evaluation.selection_bias import SelectionBias
from ssdesk.methods.predictor import Diagnostics, Predictor

if TYPE_CHECKING:  # These import scikit-learn, which a run of Auto does not need.
    from ssdesk.evaluation.selection import SelectionResult
    from ssdesk.evaluation.surrogate import SurrogateRules

DEFAULT_THRESHOLD = 0.5  # Below it, a row is more likely wrong than right.
SPOT_CHECK_SIZE = 40  # Gives a margin of error of about 15 points.


class AnomalyReason(IntEnum):
    """The reason that a row is unsure regardless of its confidence. The values are stored."""

    NONE = 0
    OUT_OF_DISTRIBUTION = 1
    UNSEEN_CATEGORY = 2
    OUT_OF_RANGE = 3


@serializable("predictions", eq=False)
class Predictions:
    """A model's prediction for every row of a table, in compact dtypes."""

    y_pred: NDArray[np.int16] = stored("y_pred")
    confidence: NDArray[np.float32] = stored("confidence")
    anomaly_reason: NDArray[np.int8] = stored("anomaly_reason")

    @classmethod
    def from_arrays(
        cls, y_pred: Ints, confidence: Floats, anomaly_reason: NDArray[Any]
    ) -> Predictions:
        return cls(
            y_pred.astype(np.int16), confidence.astype(np.float32), anomaly_reason.astype(np.int8)
        )


def get_calibration(estimate: AccuracyEstimate | None) -> Calibration:
    return estimate.calibration if estimate else Calibration()


@serializable("run", eq=False)
class Run:
    number: int = stored("number")
    pipeline_config: PipelineConfig = stored("pipeline_config")
    fingerprint: str = stored("fingerprint")
    # The state of the project when the run started:
    row_ids: RowIds = stored("row_ids")  # Every row index in the run is an index into these.
    target: str | None = stored("target")
    renames: Mapping[str, str | None] = stored("renames")
    given: NDArray[np.int16] = stored("given")  # Indices in `classes`, or UNLABELLED.
    # The options that reproduce the table from its file; None if only the project does.
    read_arguments: tuple[str, ...] | None = stored("read_arguments")
    # The model:
    predictor: Predictor = stored("predictor")
    ood_detector: OutOfDistributionDetector = stored("ood_detector")
    drift_reference: DriftReference = stored("drift_reference")
    # The result:
    predictions: Predictions = stored("predictions")
    groups: NDArray[np.int32] | None = stored("groups")  # Indices in `diagnostics.groups`.
    diagnostics: Diagnostics = stored("diagnostics")
    selection_diagnostics: Diagnostics | None = stored("selection_diagnostics")
    # For the unlabelled rows. None if too few labels can be scored, or with `selection_bias`.
    estimate: AccuracyEstimate | None = stored("estimate")
    true_accuracy: float | None = stored("true_accuracy")  # Against hidden labels.
    warnings: tuple[str, ...] = stored("warnings")
    # The text features whose columns were read as categories, with their spellings merged.
    categorical_text_names: tuple[str, ...] = stored("categorical_text_names", default=())
    threshold: float = stored("threshold", default=DEFAULT_THRESHOLD)
    surrogate: "SurrogateRules | None" = stored("surrogate", default=None)  # noqa: UP037
    surrogate_groups: NDArray[np.int32] | None = stored("surrogate_groups", default=None)
    selection_bias: SelectionBias | None = stored("selection_bias", default=None)
    unlabelled_group: UnlabelledGroup | None = stored("unlabelled_group", default=None)
    amount_column: str | None = stored("amount_column", default=None)  # Totalled by class.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.predictor.classes

    @property
    def text_model(self) -> str | None:
        """The embedding model that the run used, "none" for n-grams alone, or None without text."""
        return get_text_model_name(self.predictor.features)

    @property
    def calibration(self) -> Calibration:
        return get_calibration(self.estimate)

    @property
    def title(self) -> str:
        return f"Run {self.number}: {self.pipeline_config.method.title}"

    @property
    def estimator_configs(self) -> tuple[EstimatorConfig, ...]:
        """The estimators of the pipeline, in order."""
        return tuple(filter(None, (self.pipeline_config.selector, self.pipeline_config.method)))

    @property
    def labelled_count(self) -> int:
        return int(np.count_nonzero(self.given != UNLABELLED))

    @property
    def rule_list(self) -> tuple[Diagnostics | None, NDArray[np.int32] | None]:
        """The method's decision list, or else its surrogate's, and each row's rule index."""
        if self.diagnostics.rules:
            return self.diagnostics, self.groups
        return self.surrogate.diagnostics if self.surrogate else None, self.surrogate_groups

    @property
    def rules_summary(self) -> str:
        if self.diagnostics.rules:
            return "This list is the model. Read it from the top: the first rule that fits decides."
        if self.surrogate is None:
            return "This method has no rule list of its own, but one can be fitted to its labels."
        return (
            f"These rules agree with the result on {format_percent(self.surrogate.agreement)} of "
            "the rows. Read them from the top: the first rule that fits decides."
        )

    def count_rows_per_class(self) -> tuple[Ints, Ints]:
        """The counts of given labels and of predicted labels."""
        is_unlabelled, class_count = self.given == UNLABELLED, len(self.classes)
        return (
            np.bincount(self.given[~is_unlabelled], minlength=class_count),
            np.bincount(self.predictions.y_pred[is_unlabelled], minlength=class_count),
        )

    @property
    def validation(self) -> AccuracyEstimate | None:
        """The cross-validation, even if it holds only for rows like the labelled ones."""
        return self.selection_bias.estimate if self.selection_bias else self.estimate

    @property
    def missed_classes(self) -> list[str]:
        """The classes of which most rows get another class, the largest first."""
        if self.validation is None:
            return []
        codes = find_missed_classes(self.validation, self.count_rows_per_class()[1])
        return [self.classes[code] for code in codes]

    @property
    def summary(self) -> str:
        predicted_count = len(self.given) - self.labelled_count
        sentences = [f"Labelled {format_count(predicted_count, 'row')}."]
        if not predicted_count:
            sentences = ["Every row has a label already."]
        if missed_classes := self.missed_classes:
            sentences.append(f"It misses most rows of {format_list(missed_classes, 3)}.")
        if self.selection_bias is not None:
            sentences.append(self.selection_bias.description)
            sentences.append(f"Check {SPOT_CHECK_SIZE} random rows to learn about the rest.")
        elif self.estimate is None:
            sentences.append(
                f"There is no estimate: that takes {MIN_SCORED_LABELS} labels that can be tested, "
                "which rules, bulk labels and the rows that ssdesk asks for cannot."
            )
            sentences += ["A spot check of random rows gives one."] * bool(predicted_count)
        else:
            sentences.append(_describe_estimate(self.estimate, bool(predicted_count)))
        if self.true_accuracy is not None:
            sentences.append(
                f"Against the hidden labels, {format_percent(self.true_accuracy)} are right."
            )
        return " ".join(sentences)

    @property
    def unlabelled_group_summary(self) -> str:
        if (group := self.unlabelled_group) is None:
            return ""
        numbers = ", ".join(f"{index + 1}" for index in group.example_indices[:3].tolist())
        return (
            f"About {group.row_count:,} similar rows, such as rows {numbers}, are unlike any "
            "labelled row. They may be a class that has no label yet."
        )


def _describe_estimate(estimate: AccuracyEstimate, has_unlabelled_rows: bool) -> str:
    accuracy_text = format_approximate_accuracy(estimate.accuracy)
    opening = (
        f"By {len(estimate.y_true):,} random checks, expect" if estimate.is_spot_check else "Expect"
    )
    return (
        f"{opening} {accuracy_text}{'' if has_unlabelled_rows else ' of new rows'} to be right "
        f"({format_percent(estimate.low)} to {format_percent(estimate.high)}); a model of "
        f"the labelled rows alone gets {format_percent(estimate.baseline_accuracy)}."
    )


@serializable("selection-run", eq=False)
class SelectionRun:
    number: int = stored("number")
    selector: EstimatorConfig = stored("selector")
    binning: BinningPlan | None = stored("binning")
    fingerprint: str = stored("fingerprint")
    read_arguments: tuple[str, ...] | None = stored("read_arguments")
    result: "SelectionResult" = stored("result")  # noqa: UP037
    text_model: str | None = stored("text_model", default=None)  # As `Run.text_model`.

    @property
    def diagnostics(self) -> Diagnostics:
        return self.result.diagnostics

    @property
    def estimator_configs(self) -> tuple[EstimatorConfig, ...]:
        return (self.selector,)

    @property
    def title(self) -> str:
        return f"Run {self.number}: {self.selector.title}"
