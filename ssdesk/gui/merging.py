"""Merges a filled-in queue or a corrected export into the project, asking about conflicts."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QAbstractItemView, QDialog

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.gui import dialogs
from ssdesk.gui.class_names import ask_spelling
from ssdesk.gui.label_edits import apply_label_edit
from ssdesk.gui.page import Page
from ssdesk.gui.widgets.basic import create_button, create_hbox, create_label, create_vbox
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.project.labels import Annotation
from ssdesk.project.project import Project
from ssdesk.project.queue_files import (
    ImportedLabels,
    build_conflict_table,
    find_similar_classes,
    read_queue,
    rename_imported_classes,
)
from ssdesk.project.row_explanation import summarize_row

_MAX_SUMMARIES = 2_000  # Bounds the time to describe the conflicts.


class _CheckedLabels(NamedTuple):
    imported: ImportedLabels
    similar_classes: Mapping[str, str]  # By new class name, the class that it may misspell.
    conflict_table: ResultTable


def merge_file(page: Page) -> None:
    """Ask for a file, read its labels in a job of `page`, and merge them as one edit."""
    for path in dialogs.ask_open_paths(page, "Choose the filled-in or corrected file"):
        _start_check(
            page,
            f"Reading {path.name}",
            partial(read_queue, page.project, path),
            checks_spelling=True,
        )


def _start_check(
    page: Page,
    title: str,
    read_labels: Callable[[ProgressReporter], ImportedLabels],
    *,
    checks_spelling: bool,
) -> None:
    """Do all the work that is per label in a job, then ask the user what remains to decide."""
    project = page.project

    def check_labels(reporter: ProgressReporter) -> _CheckedLabels:
        imported = read_labels(reporter)
        similar_classes = find_similar_classes(project, imported) if checks_spelling else {}
        return _CheckedLabels(imported, similar_classes, _describe_conflicts(project, imported))

    def continue_merge(checked: _CheckedLabels) -> None:
        if page.project.table is not project.table:
            page.show_error(UserError("The table changed meanwhile.", "Merge the labels again."))
        elif checked.similar_classes:
            _resolve_spellings(page, checked)
        elif page.project.stored_edits is not project.stored_edits:  # Edited during the job.
            _check_again(page, checked.imported, {})
        else:
            _merge_labels(page, checked)

    page.start_job(title, check_labels, continue_merge)


def _check_again(page: Page, imported: ImportedLabels, new_names: Mapping[str, str]) -> None:
    rename_classes = partial(rename_imported_classes, page.project, imported, new_names)
    _start_check(page, "Comparing the labels", lambda _: rename_classes(), checks_spelling=False)


def _resolve_spellings(page: Page, checked: _CheckedLabels) -> None:
    new_names = {}
    for name, similar_name in checked.similar_classes.items():
        if (new_name := ask_spelling(page, name, similar_name)) is None:
            return
        new_names[name] = new_name
    _check_again(page, checked.imported, new_names)


def _merge_labels(page: Page, checked: _CheckedLabels) -> None:
    imported = checked.imported
    accepted = _resolve_conflicts(page, checked) if imported.conflicts else ()
    if accepted is None:
        return
    labels = (*imported.agreed, *accepted)
    message = " ".join([f"Merged {format_count(len(labels), 'label')}.", *imported.warnings])
    if labels:
        apply_label_edit(
            page,
            lambda project, _: project.with_annotations(labels),
            "Merge labels",
            message,
            annotation_count=len(labels),
        )
    else:
        page.session.status_message_posted.emit(message)


def _describe_conflicts(project: Project, imported: ImportedLabels) -> ResultTable:
    table = build_conflict_table(project, imported.conflicts)
    rows = tuple(
        (*row, summarize_row(project.table, label.row_index) if index < _MAX_SUMMARIES else "")
        for index, (row, label) in enumerate(zip(table.rows, imported.conflicts, strict=True))
    )
    return replace(table, header=(*table.header, "Contents"), rows=rows)


def _resolve_conflicts(page: Page, checked: _CheckedLabels) -> tuple[Annotation, ...] | None:
    """Ask which conflicting labels to accept. Return them, or None if the user cancels."""
    imported, view = checked.imported, ResultTableView()
    view.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
    view.show_table(checked.conflict_table, page.project.labels.classes)
    dialog = QDialog(page)
    dialog.setWindowTitle("Conflicting labels")
    text = (
        "In the rows below, the file and this table disagree. Select the rows where their class "
        "should replace yours."
    )
    if imported.ambiguous_rows:
        text += " Some may be earlier labels of ssdesk's own, which it has changed since."
    if imported.agreed:
        text += f" {format_count(len(imported.agreed), 'other label')} will be merged in any case."
    tooltip = "Rows that are not selected keep your label."
    merge_button = create_button("Merge", tooltip, dialog.accept, "primary")
    buttons = create_hbox(
        create_button("Select all", "Take all of their labels.", view.selectAll),
        None,
        create_button("Cancel", "Merge nothing.", dialog.reject),
        merge_button,
    )
    dialog.setLayout(create_vbox(create_label(text), view, buttons))
    dialog.setContentsMargins(14, 14, 14, 14)
    merge_button.setDefault(True)
    dialog.resize(780, 420)
    accepted = (
        tuple(imported.conflicts[index] for index in view.get_selected_rows())
        if dialog.exec()
        else None
    )
    dialog.deleteLater()
    return accepted
