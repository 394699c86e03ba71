"""Export of rows for a colleague to label, and import of such a file or of a corrected export."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.export import write_table
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.read import read_source
from ssdesk.data.roles import is_added_column
from ssdesk.data.source import load_source
from ssdesk.data.table import ADDED_PREFIX, LABEL_COLUMN, STATUS_COLUMN, Column, Kind, Table
from ssdesk.data.type_inference.spellings import match_spellings
from ssdesk.project.corrected_exports import find_export_changes
from ssdesk.project.final_labels import get_final_labels
from ssdesk.project.inference import get_inherited_options
from ssdesk.project.labels import Annotation, AnnotationOrigin, LabelOrigin, find_similar_class
from ssdesk.project.project import Project
from ssdesk.project.review import ReviewQueue
from ssdesk.project.row_matching import normalize_cell

ROW_COLUMN = f"{ADDED_PREFIX}row"
QUEUE_COLUMN = f"{ADDED_PREFIX}queue"
_ORIGINS: tuple[AnnotationOrigin, ...] = get_args(AnnotationOrigin)
_DEFAULT_ORIGIN: AnnotationOrigin = "queue"
_MAX_COMPARED_COLUMNS, _MAX_COMPARED_ROWS = 30, 200
_MIN_EQUAL_FRACTION = 0.7
_MAX_CHANCE_AGREEMENT = 0.75
_MIN_COLUMN_AGREEMENT = 0.85


def export_queue(
    project: Project, queue: ReviewQueue, path: Path, reporter: ProgressReporter = NULL_REPORTER
) -> None:
    """The queue's rows, with an empty column to fill in. No existing label is exported."""
    table = project.table
    empty_labels = pd.Categorical.from_codes(np.full(table.row_count, -1), [""])
    added = {
        ROW_COLUMN: np.arange(1, table.row_count + 1),
        QUEUE_COLUMN: pd.Categorical.from_codes(np.zeros(table.row_count, np.int8), [queue.origin]),
        LABEL_COLUMN: empty_labels,
    }
    names = [column.name for column in table.columns if column is not table.target]
    write_table(
        table,
        path,
        added=added,
        selected_columns=names,
        row_indices=queue.row_indices,
        reporter=reporter,
    )


class ImportedLabels(NamedTuple):
    agreed: tuple[Annotation, ...]  # For rows with no person's label, or with the same one.
    conflicts: tuple[Annotation, ...]  # For rows that have another label, and ambiguous rows.
    # Rows of an export whose class may be an earlier prediction or rule's, not a person's.
    ambiguous_rows: frozenset[int] = frozenset()
    warnings: tuple[str, ...] = ()


def read_queue(
    project: Project, path: Path, reporter: ProgressReporter = NULL_REPORTER
) -> ImportedLabels:
    """Read the labels of a filled-in queue, or those that were changed in an export."""
    file_table = _read_returned_file(project, path, reporter.create_subrange(0, 0.6))
    columns = file_table.columns_by_name
    if LABEL_COLUMN not in columns or columns.keys().isdisjoint([ROW_COLUMN, STATUS_COLUMN]):
        missing_names = [name for name in (ROW_COLUMN, LABEL_COLUMN) if name not in columns]
        raise UserError(
            f"{path.name} lacks {format_list(missing_names)}.",
            "Choose a queue or a table that ssdesk exported, with its labels filled in.",
        )
    canonical_names = _match_class_names(project, file_table)
    if ROW_COLUMN in columns:
        return _partition_labels(project, _read_queue_labels(project, file_table, canonical_names))
    changes = find_export_changes(
        project, file_table, canonical_names, reporter.create_subrange(0.6, 1)
    )
    labels = (
        Annotation(index, name, _DEFAULT_ORIGIN) for index, name in changes.class_names.items()
    )
    warning = (
        f"Left out {format_count(changes.unmatched_count, 'row')} of {path.name} that the table "
        "does not have."
    )
    imported = _partition_labels(project, labels, changes.ambiguous_rows)
    return imported._replace(warnings=(warning,) * bool(changes.unmatched_count))


def find_similar_classes(project: Project, imported: ImportedLabels) -> dict[str, str]:
    """By new class name, the class that it may misspell: the project's, or a commoner new one."""
    counts = Counter(label.class_name for label in (*imported.agreed, *imported.conflicts))
    classes, similar_classes = list(project.labels.classes), {}
    for name, _ in counts.most_common(MAX_CLASSES):
        if (similar_name := find_similar_class(name, classes)) is not None:
            similar_classes[name] = similar_name
        else:
            classes.append(name)
    return similar_classes


def rename_imported_classes(
    project: Project, imported: ImportedLabels, new_names: Mapping[str, str]
) -> ImportedLabels:
    """`imported` with `new_names`, and its conflicts found again in `project`."""
    labels = (
        replace(label, class_name=new_names.get(label.class_name, label.class_name))
        for label in (*imported.agreed, *imported.conflicts)
    )
    renamed = _partition_labels(project, labels, imported.ambiguous_rows)
    return renamed._replace(warnings=imported.warnings)


def build_conflict_table(project: Project, conflicts: Sequence[Annotation]) -> ResultTable:
    """A row without a label shows its latest prediction."""
    labels = project.labels
    shown = get_final_labels(project, project.runs[-1]) if project.runs and conflicts else None

    def get_class_name(row_index: int) -> str:
        predicted_name = shown.classes[shown.class_codes[row_index]] if shown else ""
        return labels.format_label(row_index) or predicted_name

    rows = tuple(
        (label.row_index + 1, get_class_name(label.row_index), label.class_name)
        for label in conflicts
    )
    return ResultTable("Conflicts", ("Row", "Your class", "Their class"), rows)


def _read_returned_file(project: Project, path: Path, reporter: ProgressReporter) -> Table:
    # Type inference on a few rows may differ from that on the whole table. Numbers and dates are
    # still inferred, since the reader would refuse a forced kind for one invalid cell among few.
    table = project.table
    kinds: dict[str, Kind] = {
        column.name: column.kind
        for column in table.columns
        if (column.levels or column is table.target) and not is_added_column(column.name)
    }
    kinds |= {ROW_COLUMN: "number", LABEL_COLUMN: "category", STATUS_COLUMN: "category"}
    source = load_source(path, reporter.create_subrange(0, 0))

    def read_sheet(sheet: str | None) -> Table:
        options = replace(get_inherited_options(project), kinds=kinds, sheet=sheet)
        return read_source(source, options, reporter, ignore={*kinds, *table.columns_by_name})

    file_table = read_sheet(None)
    if LABEL_COLUMN not in file_table.columns_by_name and table.used.sheet in file_table.sheets:
        return read_sheet(table.used.sheet)  # A copy of the workbook has its other sheets too.
    return file_table


def _match_class_names(project: Project, file_table: Table) -> dict[str, str | None]:
    """The current name for each class that the file spells otherwise, or that was renamed."""
    classes, target = project.labels.classes, project.table.target
    class_columns = map(
        file_table.columns_by_name.get, (LABEL_COLUMN, target.name if target else "")
    )
    names = sorted({name for column in class_columns if column for name in column.levels})
    known_classes = () if project.table.options.spellings == "keep" else classes
    renames = {old: new for old, new in project.edits.renames.items() if old not in classes}
    return {**match_spellings(names, known_classes), **renames}


def _read_queue_labels(
    project: Project, queue_table: Table, canonical_names: Mapping[str, str | None]
) -> Iterator[Annotation]:
    label_column = queue_table.get_column(LABEL_COLUMN)
    origin_column = queue_table.columns_by_name.get(QUEUE_COLUMN)
    queue_indices = np.flatnonzero(~label_column.is_missing)
    if not len(queue_indices):
        raise UserError(
            f"{queue_table.source.name} has no labels.", f"Fill in its column {LABEL_COLUMN}."
        )
    row_indices = _find_table_rows(project.table, queue_table, queue_indices)
    for queue_index, row_index in zip(queue_indices.tolist(), row_indices.tolist(), strict=True):
        typed_name = label_column.format_cell(queue_index)
        origin_text = origin_column.format_cell(queue_index) if origin_column else ""
        origin = next((each for each in _ORIGINS if each == origin_text), _DEFAULT_ORIGIN)
        yield Annotation(row_index, canonical_names.get(typed_name) or typed_name, origin)


def _partition_labels(
    project: Project, imported: Iterable[Annotation], ambiguous_rows: frozenset[int] = frozenset()
) -> ImportedLabels:
    labels = project.labels
    merged = set(project.edits.annotations)  # A file may be merged again after more is filled in.
    agreed, conflicts = [], []
    for label in imported:
        row_index, current_name = label.row_index, labels.format_label(label.row_index)
        is_protected = current_name and labels.origin[row_index] != LabelOrigin.RULE
        if current_name != label.class_name and (is_protected or row_index in ambiguous_rows):
            conflicts.append(label)
        elif label not in merged:
            agreed.append(label)
    return ImportedLabels(tuple(agreed), tuple(conflicts), ambiguous_rows)


def _find_table_rows(table: Table, queue_table: Table, queue_indices: Ints) -> Ints:
    """The index in `table` of each of the rows `queue_indices` of `queue_table`."""
    problem = f"The rows of {queue_table.source.name} are not those of {table.source.name}"
    remedy = f"Open the table that the queue came from, and leave {ROW_COLUMN} as it was."
    number_column = queue_table.get_column(ROW_COLUMN)
    row_numbers = number_column.values[queue_indices]
    is_valid = (row_numbers >= 1) & (row_numbers <= table.row_count) & (row_numbers % 1 == 0)
    if not is_valid.all():
        value = number_column.format_cell(queue_indices[~is_valid][0]) or "empty"
        raise UserError(
            f"{problem}: a {ROW_COLUMN} is {value}; expected 1 to {table.row_count}.", remedy
        )
    row_indices = row_numbers.astype(np.intp) - 1
    if not _has_same_cells(table, row_indices, queue_table, queue_indices):
        raise UserError(f"{problem}.", remedy)
    return np.asarray(row_indices)


def _has_same_cells(
    table: Table, row_indices: Ints, queue_table: Table, queue_indices: Ints
) -> bool:
    """Only most cells must be equal, since a spreadsheet rewrites dates and long numbers."""
    column_pairs = [
        (column, queue_table.get_column(column.name))
        for column in table.columns
        if column.name in queue_table.columns_by_name and not is_added_column(column.name)
    ]
    if not column_pairs:
        return False
    other_indices = np.random.default_rng(0).integers(table.row_count, size=_MAX_COMPARED_ROWS)
    agreements, chance_agreements = [], []
    for column, queue_column in column_pairs[:_MAX_COMPARED_COLUMNS]:
        queue_cells = _get_cells(queue_column, queue_indices)
        agreements.append(np.mean(_get_cells(column, row_indices) == queue_cells))
        chance_agreements.append(np.mean(_get_cells(column, other_indices)[:, None] == queue_cells))
    # A column that is mostly one value agrees with any table of the same layout.
    informative = np.array(agreements)[np.array(chance_agreements) < _MAX_CHANCE_AGREEMENT]
    has_equal_columns = not len(informative) or np.mean(informative >= _MIN_COLUMN_AGREEMENT) > 0.5
    return bool(np.mean(agreements) >= _MIN_EQUAL_FRACTION and has_equal_columns)


def _get_cells(column: Column, row_indices: Ints) -> NDArray[np.object_]:
    cells = map(column.format_cell, row_indices[:_MAX_COMPARED_ROWS].tolist())
    return np.array(list(map(normalize_cell, cells)), dtype=object)
