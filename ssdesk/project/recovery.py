"""The recovery journal: a window's unsaved edits, persisted as they are made, for crash recovery.

Its directory contains a copy of each source, written once, and the project without cells or
results, which is small. Unsaved runs are omitted, since the same seed reproduces them.
"""

import secrets
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from pathlib import Path
from typing import get_args

import numpy as np

from ssdesk.core.arrays import Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.edit import concatenate_tables, with_group, with_roles
from ssdesk.data.files import atomic_write
from ssdesk.data.read import read_source
from ssdesk.data.source import load_source
from ssdesk.data.table import Column, Source, Table, TableSource
from ssdesk.evaluation.verification import Attempt
from ssdesk.project.append import extend_runs
from ssdesk.project.archive import read_archive, translate_format_errors, write_archive
from ssdesk.project.labels import AnnotationOrigin, StoredAnnotation
from ssdesk.project.merge import has_same_rows
from ssdesk.project.migrations.layout import apply_layout, read_journal_table, remove_layout
from ssdesk.project.project import Project
from ssdesk.project.storage import open_project
from ssdesk.project.validation.constraints import require_condition, require_indices
from ssdesk.project.validation.project import validate_project, validate_sources

EDITS_FILE = "edits.zip"
_ORIGINS: tuple[AnnotationOrigin, ...] = get_args(AnnotationOrigin)
_RESULT_FIELDS = ("runs", "selections", "studies", "earlier_predictions")


@serializable("annotation-columns", eq=False)
class AnnotationColumns:
    """Annotations as arrays. A record for each would take a second per 100,000, at every edit."""

    row_ids: Ints = stored("row_ids")
    class_names: tuple[str, ...] = stored("class_names")
    class_indices: Ints = stored("class_indices")
    origin_indices: Ints = stored("origin_indices")  # Into the values of AnnotationOrigin.

    @classmethod
    def from_annotations(cls, annotations: tuple[StoredAnnotation, ...]) -> AnnotationColumns:
        indices: dict[str, int] = {}
        class_indices = [indices.setdefault(each.class_name, len(indices)) for each in annotations]
        return cls(
            np.array([each.row_id for each in annotations], np.intp),
            tuple(indices),
            np.array(class_indices, np.intp),
            np.array([_ORIGINS.index(each.origin) for each in annotations], np.intp),
        )

    def to_annotations(self) -> tuple[StoredAnnotation, ...]:
        count = self.row_ids.size
        require_indices("the classes", self.class_indices, len(self.class_names), count)
        require_indices("the origins", self.origin_indices, len(_ORIGINS), count)
        columns = self.row_ids.ravel(), self.class_indices, self.origin_indices
        return tuple(
            StoredAnnotation(row_id, self.class_names[class_index], _ORIGINS[origin_index])
            for row_id, class_index, origin_index in np.column_stack(columns).tolist()
        )


@serializable("journal", eq=False)
class JournalEntry:
    # Without results, and with a table that has neither source bytes nor cell values.
    project: Project = stored("project")
    source_checksums: tuple[str, ...] = stored("source_checksums")
    project_path: str | None = stored("saved_at")  # The file with its saved results.
    # The frozen labels have an element per row and seldom change, so they have their own file.
    attempt_id: str | None = stored("attempt_id", default=None)
    # If present, `project` has no annotations of its own.
    annotations: AnnotationColumns | None = stored("annotations", default=None)


def store_source(directory: Path, source: Source) -> None:
    """Slow for a large table, so call it while the table loads."""
    path = directory / f"{source.checksum}.source"
    if not path.exists():
        with atomic_write(path) as file:
            file.write(source.data)


def write_journal(directory: Path, project: Project, project_path: Path | None) -> None:
    for source in project.table.sources:
        store_source(directory, source.file)
    attempt = project.labelling_state.attempt if project.labelling_state else None
    attempt_id = _get_attempt_id(attempt) if attempt else None
    if attempt and not (attempt_path := directory / f"{attempt_id}.attempt").exists():
        write_archive(attempt_path, attempt)
    annotations = AnnotationColumns.from_annotations(project.stored_edits.annotations)
    project = _with_annotations(_with_attempt(project, None), ())
    entry = JournalEntry(
        _copy_results(Project(project.table), replace(project, table=_strip_table(project.table))),
        tuple(source.file.checksum for source in project.table.sources),
        str(project_path) if project_path else None,
        attempt_id,
        annotations,
    )
    write_archive(directory / EDITS_FILE, entry)
    for path in directory.glob("*.attempt"):
        if path.stem != attempt_id:
            path.unlink(missing_ok=True)


@lru_cache(maxsize=1)  # By identity.
def _get_attempt_id(_: Attempt) -> str:
    return secrets.token_hex(8)


def _with_attempt(project: Project, attempt: Attempt | None) -> Project:
    state = project.labelling_state
    return replace(project, labelling_state=state and replace(state, attempt=attempt))


def _with_annotations(project: Project, annotations: tuple[StoredAnnotation, ...]) -> Project:
    return replace(project, stored_edits=replace(project.stored_edits, annotations=annotations))


def clear_journal(directory: Path, source: Source) -> None:
    """Delete the edits, and the copies of all sources but `source`."""
    for path in (directory / EDITS_FILE, *directory.glob("*.source"), *directory.glob("*.attempt")):
        if path.stem != source.checksum:
            path.unlink(missing_ok=True)


def recover_project(directory: Path, reporter: ProgressReporter = NULL_REPORTER) -> Project:
    path = directory / EDITS_FILE
    entry = read_archive(path, JournalEntry)
    with translate_format_errors(path):
        sources = _load_sources(directory, entry)
    saved_project = None
    if entry.project_path is not None:
        with suppress(UserError):  # If it has moved, recover the labels without the runs.
            saved_project = open_project(Path(entry.project_path), reporter.create_subrange(0, 0.3))
    table = _read_sources(sources, saved_project, reporter.create_subrange(0.3, 0.9))
    roles = {column.name: column.role for column in entry.project.table.columns}
    roles = {name: role for name, role in roles.items() if table.get_column(name).role != role}
    table = with_roles(table, roles, reporter.create_subrange(0.9, 1))
    table = with_group(table, entry.project.table.group)
    has_layout = sources[0].layout is not None
    project = replace(entry.project, table=table if has_layout else remove_layout(table))
    if entry.attempt_id is not None:
        attempt = read_archive(directory / f"{entry.attempt_id}.attempt", Attempt)
        project = _with_attempt(project, attempt)
    with translate_format_errors(path):
        if entry.annotations is not None:
            project = _with_annotations(project, entry.annotations.to_annotations())
        validate_project(project)
    project = project if has_layout else apply_layout(project, table)
    if saved_project is None:
        return project
    if has_same_rows(saved_project, project):
        return _copy_results(saved_project, project)
    saved_sources = project.table.sources[: len(saved_project.table.sources)]
    if has_same_rows(saved_project, Project(replace(project.table, sources=saved_sources))):
        with suppress(UserError):  # Files were appended since. A run's text model may be lost.
            runs, _ = extend_runs(saved_project.runs, project.table, reporter.create_subrange(1, 1))
            return replace(_copy_results(saved_project, project), runs=runs)
    return project


def _copy_results(source: Project, destination: Project) -> Project:
    return replace(destination, **{name: getattr(source, name) for name in _RESULT_FIELDS})


def _strip_table(table: Table) -> Table:
    """`table` without the bytes of its sources and the values that are read from them."""
    return Table(
        tuple(replace(source, file=Source(source.file.name, b"")) for source in table.sources),
        tuple(Column(each.name, each.kind, each.role, each.values[:0]) for each in table.columns),
        group=table.group,
    )


def _load_sources(directory: Path, entry: JournalEntry) -> list[TableSource]:
    sources, checksums = entry.project.table.sources, entry.source_checksums
    validate_sources(sources)
    require_condition(
        len(sources) == len(checksums),
        f"The journal has {len(sources)} sources, but {len(checksums)} checksums.",
    )
    files = (load_source(directory / f"{checksum}.source") for checksum in checksums)
    return [
        replace(source, file=Source(source.file.name, file.data))
        for source, file in zip(sources, files, strict=True)
    ]


def _read_sources(
    sources: list[TableSource], saved_project: Project | None, reporter: ProgressReporter
) -> Table:
    if sources[0].layout is None:
        return read_journal_table(
            sources[0], saved_project.table if saved_project else None, reporter
        )
    tables = (
        read_source(
            source.file,
            source.options,
            reporter.create_equal_subrange(index, len(sources)),
            layout=source.layout,
        )
        for index, source in enumerate(sources)
    )
    return reduce(concatenate_tables, tables)
