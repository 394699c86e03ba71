"""Appends a file's rows to the open project, asking about those that it already has."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.table import ReadOptions, Table
from ssdesk.gui import dialogs
from ssdesk.gui.page import Page
from ssdesk.gui.widgets.read_options import ask_read_options
from ssdesk.project.append import AppendPlan, AppendResult, append_rows, plan_append
from ssdesk.project.inference import get_inherited_options

READ_OPTIONS_ACTION = "Change how it is read…"
SKIP_CHOICE, KEEP_CHOICE = "Skip them", "Add them again"

type _ResultHandler = Callable[[AppendResult], None]


def append_file(
    page: Page, path: Path, on_appended: _ResultHandler, options: ReadOptions | None = None
) -> None:
    """Read and append `path` in jobs of `page`, as one edit."""
    project = page.project
    options = options or get_inherited_options(project)

    def retry_with_options() -> None:
        if (new_options := ask_read_options(page, path, options, "Append")) is not None:
            append_file(page, path, on_appended, new_options)

    def show_failure(error: UserError) -> None:
        page.show_error(error, {READ_OPTIONS_ACTION: retry_with_options} if path.is_file() else {})

    job = partial(plan_append, project, path, options)
    on_planned = partial(_ask_about_duplicates, page, project.table, on_appended)
    page.session.start_job(f"Reading {path.name}", job, on_planned, show_failure)


def _ask_about_duplicates(
    page: Page, table: Table, on_appended: _ResultHandler, plan: AppendPlan
) -> None:
    choice: str | None = KEEP_CHOICE
    if plan.duplicate_count:
        file_table = plan.file_table
        question = (
            f"The table already has {plan.duplicate_count:,} of the "
            f"{format_count(file_table.row_count, 'row')} of {file_table.source.name}."
        )
        detail = "They are equal in every cell but the class."
        choice = dialogs.ask_choice(page, question, detail, [SKIP_CHOICE, KEEP_CHOICE])
    if choice is not None:
        _start_appending(page, table, plan, choice == SKIP_CHOICE, on_appended)


def _start_appending(
    page: Page, table: Table, plan: AppendPlan, skip_duplicates: bool, on_appended: _ResultHandler
) -> None:
    project, session = page.project, page.session
    if project.table is not table:
        page.show_error(UserError("The table changed meanwhile.", "Append the file again."))
        return

    def append_plan(reporter: ProgressReporter) -> AppendResult:
        result = append_rows(project, plan, skip_duplicates=skip_duplicates, reporter=reporter)
        session.prepare_project(result.project)
        return result

    def apply_result(result: AppendResult) -> None:
        if page.project is not project:  # Repeat, to keep the edits that were made during the job.
            _start_appending(page, table, plan, skip_duplicates, on_appended)
            return
        session.apply_edit(result.project, "Append rows")
        on_appended(result)

    page.start_job(f"Appending {plan.file_table.source.name}", append_plan, apply_result)
