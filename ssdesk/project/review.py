"""The review queues (active learning, label errors, spot checks), and a spot check's score."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list, format_percent, quote_text
from ssdesk.core.intervals import compute_wilson_interval
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.evaluation.active_labeller import ActiveLabeller
from ssdesk.evaluation.active_learning import sample_spot_check_rows
from ssdesk.evaluation.label_errors import rank_label_errors
from ssdesk.project.final_labels import (
    Status,
    find_latest_compatible_run,
    get_final_labels,
    has_current_classes,
)
from ssdesk.project.labels import AnnotationOrigin, Labels
from ssdesk.project.project import Project, recode_classes
from ssdesk.project.runs import Run

_NO_INDICES = np.empty(0, dtype=np.intp)
_STAGE = "Choosing rows"


@dataclass(frozen=True, eq=False)
class ReviewQueue:
    origin: AnnotationOrigin
    row_indices: tuple[int, ...]
    hints: tuple[str, ...] = ()  # Per row, the reason that it is in the queue.
    suggestion: str | None = None  # The class that the rows were searched for.


@limit_native_threads()
def build_queue(
    project: Project,
    origin: AnnotationOrigin,
    size: int,
    skipped_indices: Ints = _NO_INDICES,
    reporter: ProgressReporter = NULL_REPORTER,
    *,
    class_name: str | None = None,
    seed: int = 0,
) -> ReviewQueue:
    """With `class_name`: the likeliest rows of that class, or the doubtful rows that have it."""
    if class_name is not None:
        _check_class_name(class_name, project.labels, needs_label=origin != "queue")
        if origin == "spot check":
            raise UserError(
                f"A spot check is a random sample, so it cannot look for {quote_text(class_name)}.",
                "Leave the class out.",
            )
    reporter.report_progress(0, _STAGE)
    rng = np.random.default_rng([len(project.edits.annotations), len(skipped_indices), seed])
    if origin == "spot check":  # A random sample needs no features, so no text is encoded.
        labels = project.labels
        dataset = EncodedDataset((), np.empty((len(labels.given), 0)), labels.given, labels.classes)
        row_indices = sample_spot_check_rows(dataset, size, rng, exclude=skipped_indices)
        return ReviewQueue(origin, tuple(row_indices.tolist()))
    encoding_reporter, reporter = project.split_progress(reporter)
    if origin == "correction":
        dataset = project.encode_dataset(encoding_reporter)
        ranking = rank_label_errors(dataset, rng, reporter)
        excluded_indices = np.append(project.edits.list_annotated_rows(origin), skipped_indices)
        is_eligible = ~np.isin(ranking.row_indices, excluded_indices)
        if class_name is not None:
            is_eligible &= dataset.y[ranking.row_indices] == dataset.classes.index(class_name)
        ranks = np.flatnonzero(is_eligible)[:size]
        suggested_classes = (dataset.classes[code] for code in ranking.suggested_classes[ranks])
        hints = map(_describe_label_error, suggested_classes, ranking.scores[ranks], strict=True)
        return ReviewQueue(origin, tuple(ranking.row_indices[ranks].tolist()), tuple(hints))
    # Without the stored state, whose checks count only if the project records their draws.
    project = replace(project, labelling_state=None, target_accuracy=None)
    labeller = create_labeller(project, encoding_reporter, seed=seed)
    labeller.skip_rows(skipped_indices)
    reporter = reporter.without_snapshots(_STAGE)
    if class_name is None:
        labeller.prefetch_rows(size, reporter)
        row_indices = labeller.pending_indices[:size]
    else:
        row_indices = labeller.find_rows(class_name, size, reporter)
    return ReviewQueue(origin, tuple(row_indices.tolist()), suggestion=class_name)


def create_labeller(
    project: Project, reporter: ProgressReporter = NULL_REPORTER, *, seed: int = 0
) -> ActiveLabeller:
    """Encode the table, and resume from the stored state. Codes index `project.labels.classes`."""
    labels = project.labels
    dataset = replace(project.encode_dataset(reporter), y=labels.given, classes=labels.classes)
    return ActiveLabeller.from_dataset(
        dataset, labels.is_weak, project.labelling_state, project.target_accuracy, seed
    )


def build_unsure_queue(
    project: Project, size: int | None = None, class_name: str | None = None
) -> ReviewQueue:
    """The latest run's unsure rows, least confident first."""
    if (run := find_latest_compatible_run(project)) is None:
        raise UserError("No row is unsure before a run with the present classes.", "Run first.")
    final_labels = get_final_labels(project, run)
    is_eligible = final_labels.status == Status.UNSURE
    if class_name is not None:
        _check_class_name(class_name, project.labels)
        is_eligible &= final_labels.class_codes == final_labels.classes.index(class_name)
    row_indices = np.flatnonzero(is_eligible)
    order = np.argsort(final_labels.confidence[row_indices], kind="stable")[:size]
    return ReviewQueue("queue", tuple(row_indices[order].tolist()))


def _check_class_name(class_name: str, labels: Labels, *, needs_label: bool = True) -> None:
    classes = list(compress(labels.classes, labels.class_counts)) if needs_label else labels.classes
    if class_name not in classes:
        raise UserError(
            f"No row has the class {quote_text(class_name)}.", f"Use one of {format_list(classes)}."
        )


def _describe_label_error(suggested_class: str, score: float) -> str:
    subject, name = "A model that did not see this label", quote_text(suggested_class)
    if score > 0.5:
        return f"{subject} takes the row for {name}."
    return f"{subject} agrees with it; its next guess is {name}."


def get_annotated_rows(project: Project, queue: ReviewQueue) -> set[int]:
    if queue.origin == "correction":
        return set(project.edits.list_annotated_rows("correction")) & set(queue.row_indices)
    return {index for index in queue.row_indices if project.labels.given[index] != UNLABELLED}


def summarize_spot_checks(project: Project, run: Run) -> str:
    """The run's accuracy on the rows that were spot-checked after it. Empty if there are none."""
    labels, is_predicted = project.labels, run.given == UNLABELLED
    row_indices = np.flatnonzero(project.find_spot_checks() & is_predicted)
    if not (row_count := len(row_indices)) or not has_current_classes(project, run):
        return ""
    y_true = recode_classes(labels.initial[row_indices], labels.classes, run.classes)
    correct_count = int(np.count_nonzero(run.predictions.y_pred[row_indices] == y_true))
    low, high = map(format_percent, compute_wilson_interval(correct_count / row_count, row_count))
    return (
        f"Run {run.number} was right on {correct_count:,} of "
        f"{format_count(row_count, 'spot-checked row')} ({low} to {high}). "
        "Run again to learn from them, and to correct the estimate."
    )
