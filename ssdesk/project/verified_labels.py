"""The accuracy that a project's checks verify, and the labels that the statement is about.

Both are derived from the present labels, so a later edit can withdraw the statement.
"""

from functools import lru_cache

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.formatting import format_count
from ssdesk.evaluation.verification import LabellingState, Verification, VerifiedAccuracy
from ssdesk.project.labels import Labels
from ssdesk.project.project import Project

RUN_ESTIMATE_NOTE = (
    "A run's estimate is another figure: it is about that run's own predictions, for the "
    "unlabelled rows alone."
)


def get_verified_accuracy(project: Project) -> VerifiedAccuracy | None:
    """None unless the project has a target accuracy, and its checks verify that."""
    if project.target_accuracy is None:
        return None
    estimate = estimate_table_accuracy(project)
    return estimate if estimate.is_verified else None


def estimate_table_accuracy(project: Project) -> VerifiedAccuracy:
    return _estimate_from_state(project.labelling_state, project.labels, project.target_accuracy)


@lru_cache(maxsize=1)
def _estimate_from_state(
    state: LabellingState | None, labels: Labels, target_accuracy: float | None
) -> VerifiedAccuracy:
    state = (state or LabellingState()).align_to_table(labels.classes, len(labels.given))
    return Verification(state, labels.given, labels.is_weak).estimate_accuracy(target_accuracy)


def get_verified_predictions(project: Project) -> Ints | None:
    """Per row, the checked prediction as an index in `project.labels.classes`, or UNLABELLED.

    None if there is no statement, or if it holds whatever the unlabelled rows are given.
    """
    if project.labelling_state is None or get_verified_accuracy(project) is None:
        return None
    labels = project.labels
    attempt = project.labelling_state.align_to_table(labels.classes, len(labels.given)).attempt
    if attempt is None:
        return None
    return np.where(labels.given == UNLABELLED, attempt.labels.astype(np.intp), UNLABELLED)


def describe_verification(estimate: VerifiedAccuracy) -> str:
    """The scope and the basis of the statement `str(estimate)`."""
    basis = f"{format_count(estimate.label_count, 'label')} given one by one"
    if estimate.check_count:
        basis += f", {estimate.check_count:,} of them as random checks"
    return (
        f"This is about the whole table of {format_count(estimate.row_count, 'row')}, as it is "
        f"exported. It rests on {basis}, and takes those as right."
    )
