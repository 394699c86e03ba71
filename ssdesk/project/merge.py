"""Three-way merge of two versions of a project.

`local` is the version in memory, `stored` the one on disk, and `base` their common ancestor.
"""

import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.data.notices import create_notice
from ssdesk.data.row_ids import RowIds
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.labels import (
    Annotation,
    BulkLabels,
    LabelEdits,
    LabelOrigin,
    resolve_bulk_labels,
)
from ssdesk.project.project import EarlierPredictions, Project, ReportNotes
from ssdesk.project.runs import Run, SelectionRun

_FIELD_TITLES = {
    "table": "column settings",
    "restored_features": "column settings",
    "binning": "cuts",
    "selector": "feature selection",
    "report": "report notes",
    "threshold": "acceptance thresholds",
    "text_model": "text model settings",
    "target_accuracy": "target accuracies",
}
_COMPOSITE_FIELDS = (
    "stored_edits",
    "report",
    "runs",
    "selections",
    "studies",
    "labelling_state",
    "earlier_predictions",
)


class SaveConflictError(UserError):
    """A save would replace stored content that cannot be merged with the local content."""


def merge_projects(base: Project, local: Project, stored: Project) -> Project:
    """Apply the changes from `base` to `local` to `stored`, or raise SaveConflictError.

    Stored runs keep their numbers. A local run whose number is taken gets the next one.
    """
    if is_equal(base, stored):
        return local
    if not (has_same_rows(local, stored) and has_same_rows(base, stored)):
        raise SaveConflictError("The two versions hold different tables.")
    merged = replace(
        _merge_fields(base, local, stored, title="settings", excluded_names=_COMPOSITE_FIELDS),
        report=_merge_fields(base.report, local.report, stored.report, title="report notes"),
        stored_edits=_merge_label_edits(base, local, stored).to_stored(stored.table.row_ids),
        studies=_merge_items(base.studies, local.studies, stored.studies, contains=_contains_equal),
        earlier_predictions=(
            stored if is_equal(base.earlier_predictions, local.earlier_predictions) else local
        ).earlier_predictions,
        # The other version's answers count as labels that were given without a query.
        labelling_state=(
            stored if is_equal(base.labelling_state, local.labelling_state) else local
        ).labelling_state,
    )
    return _merge_runs(base, local, merged)


def has_same_rows(first: Project, second: Project) -> bool:
    """Whether a row index refers to the same row of the same source in both projects."""
    first_keys, second_keys = (
        [(each.file.checksum, each.used.sheet, each.layout is None) for each in table.sources]
        for table in (first.table, second.table)
    )
    return first_keys == second_keys and first.table.row_ids == second.table.row_ids


def create_unknown_base(project: Project) -> Project:
    """An empty base whose table equals no other, so that each difference is kept or conflicts."""
    notice = create_notice("verbatim", text="Unknown base.", redacted_text="Unknown base.")
    return Project.from_table(replace(project.table, notice_records=(notice,)))


def count_lost_labels(old: Project, new: Project) -> int:
    """The rows with a typed label in `old` that `new` lacks, and that no source restores.

    Bulk labels count as typed.
    """
    restored = Project.from_table(old.table).stored_edits.annotations
    retained, original = (
        {(annotation.row_id, annotation.class_name) for annotation in annotations}
        for annotations in (new.stored_edits.annotations + restored, old.stored_edits.annotations)
    )
    lost_ids = RowIds.from_array(np.array([row_id for row_id, _ in original - retained], np.int64))
    new_rows = {label.class_name: label.row_ids for label in new.stored_edits.bulk_labels}
    for label in old.stored_edits.bulk_labels:
        lost_ids |= label.row_ids - new_rows.get(label.class_name, RowIds(()))
    return len(lost_ids.to_array())


def find_equal_run[R: Run | SelectionRun](project: Project, run: R) -> R | None:
    """`run` with the number of a run of `project` that differs from it in nothing else."""
    for candidate in project.all_runs:
        if is_equal(candidate, renumbered := replace(run, number=candidate.number)):
            return renumbered
    return None


def describe_work(project: Project) -> str:
    """The contents of `project`, for a message that explains a refused save."""
    counts = (
        (len({label.row_index for label in project.edits.annotations}), "typed label", None),
        (int(np.count_nonzero(project.labels.origin == LabelOrigin.BULK)), "bulk label", None),
        (len(project.rules), "rule", None),
        (len(project.all_runs), "run", None),
        (len(project.studies), "study", "studies"),
    )
    parts = [format_count(*arguments) for arguments in counts if arguments[0]]
    empty_project = Project(project.table)
    for name in ("binning", "selector", "report", "text_model"):
        if getattr(project, name) != getattr(empty_project, name):
            parts.append(_FIELD_TITLES[name])
    source_names = " + ".join(source.file.name for source in project.table.sources)
    return ", ".join([f"the table {source_names}", *parts])


def is_equal(first: Any, second: Any) -> bool:
    """Deep equality that a save preserves: NaN equals NaN, and transient fields are ignored."""
    if first is second:
        return True
    if is_dataclass(first):
        return type(first) is type(second) and all(
            is_equal(getattr(first, field.name), getattr(second, field.name))
            for field in fields(first)
            if not _is_transient(field)
        )
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return type(first) is type(second) and np.array_equal(first, second, equal_nan=True)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(
            is_equal(first[key], second[key]) for key in first
        )
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        if set(map(type, first)) == {str}:  # A text column can have millions of levels.
            return tuple(first) == tuple(second)
        return len(first) == len(second) and all(map(is_equal, first, second, strict=True))
    return bool(first == second or (first != first and second != second))


def _is_transient(field: Field[Any]) -> bool:
    return field.metadata.get("key", field.name) is None


def _merge_fields[R: (Project, ReportNotes)](
    base: R, local: R, stored: R, *, title: str, excluded_names: Collection[str] = ()
) -> R:
    """Merge each field on its own. An excluded or transient field keeps its stored value."""
    values = {
        field.name: _merge_values(
            *(getattr(version, field.name) for version in (base, local, stored)),
            title=_FIELD_TITLES.get(field.name, title),
        )
        for field in fields(stored)
        if field.name not in excluded_names and not _is_transient(field)
    }
    return replace(stored, **values)


def _merge_values[T](base: T, local: T, stored: T, *, title: str) -> T:
    if is_equal(base, stored) or is_equal(local, stored):
        return local
    if is_equal(base, local):
        return stored
    raise SaveConflictError(f"The two versions have conflicting {title}.")


def _merge_label_edits(base: Project, local: Project, stored: Project) -> LabelEdits:
    # Typed labels are comparable only under the same target column, renames and hidden rows.
    base_state, local_state, stored_state = (
        (project.table.target_name, project.edits) for project in (base, local, stored)
    )
    if local_state[0] != stored_state[0] or not is_equal(
        *((project.edits.renames, project.edits.is_hidden) for project in (local, stored))
    ):
        return _merge_values(base_state, local_state, stored_state, title="classes")[1]
    versions = base, local, stored
    return replace(
        stored.edits,
        annotations=_merge_annotations(*versions),
        bulk_labels=_merge_bulk_labels(*versions),
        rules=_merge_rules(*(project.rules for project in versions)),
        listed_classes=_merge_items(
            base.edits.listed_classes, local.edits.listed_classes, stored.edits.listed_classes
        ),
    )


def _merge_items[T](
    base: tuple[T, ...],
    local: tuple[T, ...],
    stored: tuple[T, ...],
    *,
    contains: Callable[[tuple[T, ...], T], bool] = operator.contains,
) -> tuple[T, ...]:
    """The items of `stored` that `local` did not remove, then those that it added."""
    return (
        *(item for item in stored if contains(local, item) or not contains(base, item)),
        *(item for item in local if not contains(base, item) and not contains(stored, item)),
    )


def _contains_equal(items: tuple[object, ...], item: object) -> bool:
    return any(is_equal(item, candidate) for candidate in items)


def _merge_rules(
    base: tuple[LabelRule, ...], local: tuple[LabelRule, ...], stored: tuple[LabelRule, ...]
) -> tuple[LabelRule, ...]:
    """Order decides a row's class, so two changed lists merge only if one just added at its end."""
    if base in (local, stored) or local == stored:
        return stored if local == base else local
    for changed, extended in ((stored, local), (local, stored)):
        if extended[: len(base)] == base:
            added = [rule for rule in extended[len(base) :] if rule not in changed]
            if {rule.query for rule in added}.isdisjoint(rule.query for rule in changed):
                return (*changed, *added)
    raise SaveConflictError("The two versions have conflicting rules.")


def _merge_bulk_labels(base: Project, local: Project, stored: Project) -> BulkLabels | None:
    versions = [project.stored_edits.bulk_labels for project in (base, local, stored)]
    names = tuple(dict.fromkeys(each.class_name for labels in versions for each in labels))
    if not names:
        return None
    resolved = (resolve_bulk_labels(labels, stored.table.row_ids) for labels in versions)
    base_codes, local_codes, stored_codes = (
        np.array([*map(names.index, bulk.class_names), -1], np.int16)[bulk.codes]
        for bulk in resolved
    )
    is_local = local_codes != base_codes
    is_conflict = is_local & (stored_codes != base_codes) & (stored_codes != local_codes)
    if is_conflict.any():
        row_number = is_conflict.argmax() + 1
        raise SaveConflictError(f"The two versions have conflicting labels in row {row_number}.")
    return BulkLabels(names, np.where(is_local, local_codes, stored_codes))


def _merge_annotations(base: Project, local: Project, stored: Project) -> tuple[Annotation, ...]:
    base_rows, local_rows, stored_rows = (
        _group_by_row(project.edits.annotations) for project in (base, local, stored)
    )
    local_row_indices = set()
    for row_index in local_rows.keys() | stored_rows.keys():
        base_names, local_names, stored_names = (
            tuple(label.class_name for label in rows.get(row_index, ()))
            for rows in (base_rows, local_rows, stored_rows)
        )
        if base_names not in (local_names, stored_names):
            # Both sides changed the row: a history that extends the other one supersedes it.
            shorter, longer = sorted((local_names, stored_names), key=len)
            base_names = shorter if longer[: len(shorter)] == shorter else base_names
        title = f"labels in row {row_index + 1}"
        if _merge_values(base_names, local_names, stored_names, title=title) != stored_names:
            local_row_indices.add(row_index)
    return (
        *(label for label in stored.edits.annotations if label.row_index not in local_row_indices),
        *(label for label in local.edits.annotations if label.row_index in local_row_indices),
    )


def _group_by_row(labels: tuple[Annotation, ...]) -> dict[int, tuple[Annotation, ...]]:
    histories: dict[int, tuple[Annotation, ...]] = {}
    for label in labels:
        histories[label.row_index] = (*histories.get(label.row_index, ()), label)
    return histories


def _is_refresh(local: Project, new: Run | SelectionRun, old: Run | SelectionRun | None) -> bool:
    """Whether `new` replaced `old` in `local`. After a crash, no common ancestor shows that."""
    if not (isinstance(new, Run) and isinstance(old, Run)):
        return False
    predictions = EarlierPredictions.from_run(old)
    return is_equal(
        (new.pipeline_config, new.threshold), (old.pipeline_config, old.threshold)
    ) and any(is_equal(predictions, earlier) for earlier in local.earlier_predictions)


def _merge_runs(base: Project, local: Project, stored: Project) -> Project:
    base_runs, local_runs, stored_runs = (
        {run.number: run for run in project.all_runs} for project in (base, local, stored)
    )
    merged, added_runs = stored, []
    for number in sorted(base_runs.keys() | local_runs.keys()):
        base_run, local_run = base_runs.get(number), local_runs.get(number)
        if is_equal(base_run, local_run):
            continue
        if base_run is not None and is_equal(base_run, stored_runs.get(number)):
            merged = merged.without_run(number)
            merged = merged if local_run is None else merged.with_run(local_run)
        elif local_run is not None and _is_refresh(local, local_run, stored_runs.get(number)):
            merged = merged.with_run(local_run)
        elif local_run is not None:
            added_runs.append(local_run)
    before_additions = merged
    for run in added_runs:
        if find_equal_run(before_additions, run) is None:
            merged = merged.with_run(replace(run, number=max(run.number, merged.next_run_number)))
    return merged
