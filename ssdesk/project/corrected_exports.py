"""The labels that a person changed in an export of the project.

An export does not record what its cells first held. A changed `ssdesk_label` is found by comparing
it with the predictions that were exported, which their confidences identify.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Bools, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.edit import with_roles
from ssdesk.data.table import CONFIDENCE_COLUMN, LABEL_COLUMN, STATUS_COLUMN, Column, Table
from ssdesk.project.final_labels import EXPORT_DECIMALS, get_final_labels
from ssdesk.project.labels import get_file_classes
from ssdesk.project.project import EarlierPredictions, Project
from ssdesk.project.row_matching import match_exported_rows

_MIN_MATCHED_FRACTION = 0.7
_MIN_EQUAL_CONFIDENCE_FRACTION = 0.95


class ExportChanges(NamedTuple):
    class_names: dict[int, str]  # By row index in the project.
    # Rows whose new class may be a prediction that the project no longer has.
    ambiguous_rows: frozenset[int]
    unmatched_count: int  # The file's rows that the project lacks.


class _ClassCodes(dict[str, int]):
    """One code per class, over all the spellings and former names in use."""

    def __init__(self, canonical_names: Mapping[str, str | None]) -> None:
        super().__init__()
        self._canonical_names = canonical_names

    def get_code(self, name: str) -> int:
        canonical_name = self._canonical_names.get(name, name)
        return UNLABELLED if canonical_name is None else self.setdefault(canonical_name, len(self))

    def encode_cells(self, names: Sequence[str], indices: NDArray[np.signedinteger]) -> Ints:
        codes: Ints = np.array([*map(self.get_code, names), UNLABELLED])[indices]
        return codes


def find_export_changes(
    project: Project,
    file_table: Table,
    canonical_names: Mapping[str, str | None],
    reporter: ProgressReporter,
) -> ExportChanges:
    """`file_table` has ssdesk's labels and statuses, and no target yet."""
    table, labels, codes = project.table, project.labels, _ClassCodes(canonical_names)
    statuses = file_table.get_column(STATUS_COLUMN)
    is_given = _has_status(statuses, "given", "respelled")
    file_classes, file_labels = get_file_classes(table.target, project.edits)
    if file_labels is None:
        file_labels = np.full(table.row_count, UNLABELLED)
    masks = file_labels != UNLABELLED, is_given
    row_indices = match_exported_rows(table, file_table, masks, reporter.create_subrange(0, 0.7))
    is_matched = row_indices >= 0
    if is_matched.mean() < _MIN_MATCHED_FRACTION:
        raise UserError(
            f"The rows of {file_table.source.name} are not those of {table.source.name}.",
            "Open the table that it was exported from, or append the file to add its rows.",
        )
    current = codes.encode_cells(labels.classes, labels.given[row_indices])
    original = codes.encode_cells(file_classes, file_labels[row_indices])
    label_column = file_table.get_column(LABEL_COLUMN)
    label_cells = codes.encode_cells(label_column.levels, label_column.values)
    is_predicted = _has_status(statuses, "predicted", "unsure") & is_matched
    predicted, is_identified = _find_exported_predictions(
        project, file_table, row_indices, is_predicted, label_cells, codes
    )
    exported = np.select([is_predicted, is_given], [predicted, original], current)
    class_cells, retyped_cells = _read_class_column(project, file_table, codes, reporter)
    history = defaultdict(set)
    for annotation in project.edits.annotations:
        history[annotation.row_index].add(codes.get_code(annotation.class_name))
    is_reviewed = _has_status(statuses, "reviewed")

    changed = np.full(file_table.row_count, UNLABELLED)
    for cells, unchanged in (
        (label_cells, exported),
        (retyped_cells, exported),
        (class_cells, original),
    ):
        is_changed = is_matched & (cells != UNLABELLED) & (cells != unchanged) & (cells != current)
        for index in np.flatnonzero(is_changed & is_reviewed).tolist():
            is_changed[index] = cells[index] not in history.get(row_indices[index], ())
        changed[is_changed] = cells[is_changed]
    is_ambiguous = is_predicted & (label_cells != exported) & (not is_identified)
    is_ambiguous &= changed != class_cells
    is_ambiguous |= _has_status(statuses, "rule") & (changed == label_cells)
    names, indices = list(codes), np.flatnonzero(changed != UNLABELLED)
    return ExportChanges(
        {int(row_indices[index]): names[changed[index]] for index in indices},
        frozenset(row_indices[is_ambiguous & (changed != UNLABELLED)].tolist()),
        int(np.count_nonzero(~is_matched)),
    )


def _has_status(statuses: Column, *names: str) -> Bools:
    is_named = np.array([*(level in names for level in statuses.levels), False])
    has_status: Bools = is_named[statuses.values]
    return has_status


def _read_class_column(
    project: Project, file_table: Table, codes: _ClassCodes, reporter: ProgressReporter
) -> tuple[Ints, Ints]:
    """The class cells that the export did not fill, and those that differ from what it filled."""
    class_cells, retyped_cells = np.full((2, file_table.row_count), UNLABELLED)
    target = project.table.target
    if target is not None and target.name in file_table.columns_by_name:
        file_table = with_roles(file_table, {target.name: "target"}, reporter.create_subrange(1, 1))
        column = file_table.get_column(target.name)
        class_cells = codes.encode_cells(column.levels, column.values)
        for index, name in file_table.reviewed_labels:
            retyped_cells[index] = codes.get_code(name)
    return class_cells, retyped_cells


def _iter_predictions(project: Project) -> Iterator[EarlierPredictions]:
    """The labels that are shown now, then all the predictions that the project keeps."""
    if project.runs:
        shown = get_final_labels(project, project.runs[-1])
        yield EarlierPredictions(
            shown.classes, shown.class_codes.astype(np.int16), shown.confidence
        )
    yield from map(EarlierPredictions.from_run, reversed(project.runs))
    yield from reversed(project.earlier_predictions)


def _find_exported_predictions(
    project: Project,
    file_table: Table,
    row_indices: Ints,
    is_predicted: Bools,
    label_cells: Ints,
    codes: _ClassCodes,
) -> tuple[Ints, bool]:
    """Per row of the file, the exported prediction, and True; else the shown one, and False."""
    column = file_table.columns_by_name.get(CONFIDENCE_COLUMN)
    shown, matches = np.full(file_table.row_count, UNLABELLED), []
    for index, predictions in enumerate(_iter_predictions(project)):
        if row_indices.max() >= len(predictions.y_pred):
            continue
        y_pred = codes.encode_cells(predictions.classes, predictions.y_pred[row_indices])
        shown = y_pred if index == 0 else shown
        if column is not None and column.kind == "number" and is_predicted.any():
            differences = (column.values - predictions.confidence[row_indices])[is_predicted]
            is_equal = np.abs(differences) < 10.0**-EXPORT_DECIMALS
            if is_equal.mean() >= _MIN_EQUAL_CONFIDENCE_FRACTION:
                matches.append(y_pred)
    if not matches:
        return shown, False
    return max(matches, key=lambda y_pred: (y_pred == label_cells)[is_predicted].sum()), True
