"""The base class of all pages."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.gui import dialogs
from ssdesk.gui.background import Worker
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import Banner, BannerActions, ElidedLabel, create_label

if TYPE_CHECKING:
    from ssdesk.project.project import Project


class Page(QWidget):
    """A title row (`header`, with space for buttons), an error `banner` and a `body`.

    A subclass overrides `refresh`, which is called only while the page is visible, and optionally
    `reset`. It changes the project with `session.apply_edit`, and runs long computations with
    `start_job`.
    """

    manual_page = "first-analysis"  # Without '.md'.

    def __init__(self, session: Session, title: str, subtitle: str) -> None:
        super().__init__()
        self.session = session
        self._is_outdated = True
        self.banner = Banner("error")
        self.header = QHBoxLayout()
        self.header.setSpacing(8)
        self.header.addWidget(create_label(title, "title", wrap=False))
        self.header.addSpacing(6)
        self.header.addWidget(ElidedLabel(subtitle, "muted"), stretch=1)
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(16, 10, 16, 10)
        self.body.setSpacing(8)
        self.body.addLayout(self.header)
        self.body.addWidget(self.banner)
        session.opened.connect(self.banner.clear)
        session.opened.connect(self.reset)
        session.commit_requested.connect(self.commit_input)
        session.changed.connect(self._clear_hidden_error)
        session.changed.connect(self._invalidate_view)
        session.busy_changed.connect(self._invalidate_view)

    @property
    def project(self) -> Project:
        """The open project, for pages that are disabled without one."""
        assert self.session.project is not None
        return self.session.project

    def get_help_topic(self) -> str:
        """Return the manual page that F1 opens."""
        return self.manual_page

    def refresh(self) -> None:
        """Update the view after the project has changed, or a job has started or ended."""

    def reset(self) -> None:
        """Discard the previous table's state, after another table is opened."""

    def commit_input(self) -> None:
        """Apply pending text input to the project, before it is saved or closed."""

    def run(self) -> None:
        """Handle Ctrl+R."""
        if self.session.project is not None:
            self.session.page_requested.emit("Label")
            self.session.run_requested.emit()

    def take_focus(self) -> None:
        """Focus the page's main control, after the user navigates to it."""

    def start_job[T](
        self, title: str, job: Callable[[ProgressReporter], T], on_success: Callable[[T], None]
    ) -> Worker | None:
        """Call `Session.start_job`, and show errors in this page's banner."""
        self.banner.clear()
        return self.session.start_job(title, job, on_success, self.show_error)

    def write_file(
        self,
        title: str,
        stem_suffix: str,
        file_types: Mapping[str, str],
        write: Callable[[Path, ProgressReporter], object],
        *inputs: Path,
    ) -> None:
        """Ask for a path, by default the table's stem plus `stem_suffix`, and `write` in a job."""
        stem = f"{self.session.stem}-{stem_suffix}"
        path = dialogs.ask_save_path(self, title, stem, file_types, *inputs)
        if path is None:
            return
        input_path, project = self.session.input_path, self.session.project

        def run_job(reporter: ProgressReporter) -> None:
            from ssdesk.data.files import check_output
            from ssdesk.project.source_guard import check_not_input, check_not_table_source

            check_output(path, input_path)
            check_not_input(path, inputs)
            if project is not None:
                check_not_table_source(path, project.table, input_path)
            write(path, reporter)

        def on_success(_: None) -> None:
            self.session.has_unwritten_study = False
            self.session.status_message_posted.emit(f"Wrote {path}.")

        self.start_job(f"Writing {path.name}", run_job, on_success)

    def show_error(self, error: UserError, remedies: BannerActions | None = None) -> None:
        if error.read_option == "target" and not remedies:
            remedies = {"Go to the Data page": partial(self.session.page_requested.emit, "Data")}
        self.banner.show_messages([str(error)], remedies)
        if not self.isVisible():  # The user switched pages during the job.
            self.session.status_message_posted.emit(str(error))

    @contextmanager
    def catch_user_errors(self) -> Iterator[None]:
        self.banner.clear()
        try:
            yield
        except UserError as error:
            self.show_error(error)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._is_outdated:
            self._is_outdated = False
            self.refresh()

    def _clear_hidden_error(self) -> None:
        if not self.isVisible():  # The edit on another page may have fixed the cause.
            self.banner.clear()

    def _invalidate_view(self) -> None:
        self._is_outdated = not self.isVisible()
        if self.isVisible():
            self.refresh()
