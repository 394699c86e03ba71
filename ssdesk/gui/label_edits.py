"""Applies an edit of the labels at once if it is quick, and otherwise as a job."""

from collections.abc import Callable

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.gui.page import Page
from ssdesk.project.project import Project

# In rows of one vectorized pass over the table.
_MAX_SYNCHRONOUS_COST = 200_000
_MIN_PASS_COST, _ANNOTATION_COST = 5_000, 10


def apply_label_edit(
    page: Page,
    edit: Callable[[Project, ProgressReporter], Project],
    name: str,
    message: str,
    *,
    pass_count: int = 1,
    annotation_count: int = 0,
) -> None:
    """`edit` makes `pass_count` passes over the table, and adds `annotation_count` annotations.

    `name` is that of the undo step, and `message` is for the status bar.
    """
    project, session = page.project, page.session

    def apply_result(edited: Project) -> None:
        if page.project is project:
            session.apply_edit(edited, name)
            session.status_message_posted.emit(message)
        elif page.project.table is project.table:  # Edited during the job.
            apply_label_edit(
                page, edit, name, message, pass_count=pass_count, annotation_count=annotation_count
            )
        else:
            page.show_error(UserError("The table changed meanwhile.", "Label the rows again."))

    def run_edit(reporter: ProgressReporter) -> Project:
        session.prepare_project(edited := edit(project, reporter))
        return edited

    annotation_total = annotation_count + len(project.stored_edits.annotations)
    cost = pass_count * max(project.table.row_count, _MIN_PASS_COST)
    cost += max(pass_count, 1) * annotation_total * _ANNOTATION_COST
    if cost <= _MAX_SYNCHRONOUS_COST or session.is_busy:
        with page.catch_user_errors():
            apply_result(edit(project, NULL_REPORTER))
    else:
        page.start_job(name, run_edit, apply_result)
