"""Opening, saving and recovering projects, with confirmations that prevent data loss.

The numeric libraries are imported inside the jobs, so that they do not delay the first screen.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.files import check_output
from ssdesk.data.samples import Sample
from ssdesk.gui import dialogs
from ssdesk.gui.app_data import add_recent_file
from ssdesk.gui.recovery import (
    JournalOrigin,
    RecoveryJournal,
    find_abandoned_journals,
    to_optional_path,
)
from ssdesk.gui.session import Session

if TYPE_CHECKING:
    from ssdesk.data.table import ReadOptions
    from ssdesk.project.project import Project
    from ssdesk.project.storage import Checkout

type _ProjectLoader = Callable[[ProgressReporter], Project]


class FileController(QObject):
    failed = Signal(object, object)  # A UserError, and its `BannerActions`.

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._window = session, window
        self.project_path: Path | None = None
        self._checkout: Checkout | None = None  # Of `project_path`.
        self._recovery = RecoveryJournal()
        session.changed.connect(self._update_journal)
        session.store_sources = lambda project: self._recovery.store_sources(project)

    # Opening.

    def choose_file(self) -> None:
        self._session.preload()
        title = "Open a table or a project"
        for path in dialogs.ask_open_paths(self._window, title, include_projects=True):
            self.open_path(path)

    def open_path(self, path: Path, options: ReadOptions | None = None) -> None:
        def load_project(reporter: ProgressReporter) -> Project:
            from ssdesk.project.opening import open_file

            return open_file(path, options, reporter)

        self._confirm_and_load(f"Opening {path.name}", load_project, path.absolute(), options)

    def open_sample(self, sample: Sample) -> None:
        def load_project(reporter: ProgressReporter) -> Project:
            from ssdesk.project.opening import open_sample

            return open_sample(sample, reporter)

        self._confirm_and_load(f"Opening {sample.title}", load_project)

    def paste(self) -> None:
        text = QGuiApplication.clipboard().text()

        def load_project(reporter: ProgressReporter) -> Project:
            from ssdesk.project.opening import open_pasted_text

            return open_pasted_text(text, reporter)

        self._confirm_and_load("Reading the clipboard", load_project)

    def _confirm_and_load(
        self,
        title: str,
        load_project: _ProjectLoader,
        path: Path | None = None,
        options: ReadOptions | None = None,
    ) -> None:
        self.confirm_close(partial(self._start_loading, title, load_project, path, options))

    def _start_loading(
        self,
        title: str,
        load_project: _ProjectLoader,
        path: Path | None,
        options: ReadOptions | None,
    ) -> None:
        confirmed_project = self._session.project

        def run_job(reporter: ProgressReporter) -> Checkout:
            from ssdesk.project.storage import Checkout, read_revision

            revision = read_revision(path) if path is not None and _is_project(path) else None
            project = load_project(reporter)
            self._session.prepare_project(project)
            return Checkout(project, revision)

        def on_success(checkout: Checkout) -> None:
            self._session.commit_requested.emit()
            if self._session.project is confirmed_project:
                install_project(checkout)
            else:  # The project was edited while the file loaded.
                self.confirm_close(partial(install_project, checkout))

        def install_project(checkout: Checkout) -> None:
            self.project_path, self._checkout = (
                (path, checkout) if _is_project(path) else (None, None)
            )
            self._session.input_path = path
            if path is not None:
                add_recent_file(path)
            self._session.open_project(checkout.project)

        def on_error(error: UserError) -> None:
            remedies = {}
            if path is not None and path.is_file() and not _is_project(path):
                remedies["Change how it is read…"] = partial(self._open_with_options, path, options)
            self.failed.emit(error, remedies)

        self._session.start_job(title, run_job, on_success, on_error)

    def _open_with_options(self, path: Path, failed_options: ReadOptions | None) -> None:
        from ssdesk.data.table import ReadOptions
        from ssdesk.gui.widgets.read_options import ask_read_options

        options = ask_read_options(self._window, path, failed_options or ReadOptions(), "Open")
        if options is not None:
            self.open_path(path, options)

    # Saving.

    def confirm_close(self, on_done: Callable[[], object]) -> None:
        """Offer to save, stop the running job, then call `on_done`, unless the user cancels."""
        session = self._session
        session.commit_requested.emit()
        if session.project is not None and session.has_unsaved_work:
            question = f"Save your work on {session.project.table.source.name}?"
            detail = "Labels that you typed, your settings and the runs are not in any file yet."
            choice = dialogs.ask_choice(self._window, question, detail, ["Save", "Discard"])
            if choice == "Save":
                session.stop_job()
                self.save(on_done)
            if choice != "Discard":
                return
        session.stop_job()
        on_done()

    def check_output_path(self, path: Path, *inputs: Path) -> None:
        """Raise UserError if `path` is unwritable, the project's source, or one of `inputs`."""
        from ssdesk.project.source_guard import check_not_input, check_not_table_source

        project, input_path = self._session.project, self._session.input_path
        is_project_save = _is_project(path) and _is_project(input_path)
        check_output(path, None if is_project_save else input_path)
        check_not_input(path, inputs)
        if project is not None:
            check_not_table_source(path, project.table, input_path or self.project_path)

    def save(self, on_done: Callable[[], object] | None = None) -> None:
        if self.project_path is None:
            self.save_as(on_done)
        else:
            self._start_saving(self.project_path, on_done)

    def save_as(self, on_done: Callable[[], object] | None = None) -> None:
        from ssdesk.project.archive import SUFFIX

        stem, file_types = self._session.stem, {SUFFIX: "ssdesk project"}
        if path := dialogs.ask_save_path(self._window, "Save the project", stem, file_types):
            self._start_saving(path.absolute(), on_done)

    def _start_saving(
        self, path: Path, on_done: Callable[[], object] | None, approved_revision: str | None = None
    ) -> None:
        """Save, merging concurrent changes. Only `approved_revision` may be overwritten."""
        from ssdesk.project.merge import SaveConflictError
        from ssdesk.project.storage import Checkout, lock_project, read_revision, save_project

        self._session.commit_requested.emit()
        project = self._session.project
        assert project is not None
        checkout = self._checkout if self._is_own_file(path) else None
        found_revision: str | None = None

        def run_job(reporter: ProgressReporter) -> Checkout:
            nonlocal found_revision
            self.check_output_path(path)
            with lock_project(path, reporter):
                found_revision, merged = read_revision(path), project
                if found_revision not in (None, approved_revision, checkout and checkout.revision):
                    merged = _merge_with_file(path, project, checkout, reporter)
                save_project(merged, path, reporter)
                return Checkout(merged, read_revision(path))

        def on_success(saved: Checkout) -> None:
            self.project_path, self._checkout = path, saved
            add_recent_file(path)
            is_merged = saved.project is not project
            self._session.commit_requested.emit()
            if is_merged and self._session.project is project:
                self._session.apply_edit(saved.project, "Merge saved changes")
            elif is_merged:  # Edited during the save: the next save merges again.
                self._checkout = Checkout(project, None)
            self._session.mark_saved(saved.project)
            suffix = ", merged with changes from another window or command" if is_merged else ""
            self._session.status_message_posted.emit(f"Saved {path.name}{suffix}.")
            if on_done is not None:
                self.confirm_close(on_done)  # Asks again only if there were edits during the save.

        def on_error(error: UserError) -> None:
            if isinstance(error, SaveConflictError):
                overwrite = partial(self._start_saving, path, on_done, found_revision)
                self._resolve_conflict(path, error, overwrite, partial(self.save_as, on_done))
            else:
                self._report_error(error)

        self._session.start_job(f"Saving {path.name}", run_job, on_success, on_error)

    def _is_own_file(self, path: Path) -> bool:
        return self.project_path is not None and self.project_path.resolve() == path.resolve()

    def _resolve_conflict(
        self,
        path: Path,
        error: UserError,
        overwrite: Callable[[], None],
        save_elsewhere: Callable[[], None],
    ) -> None:
        question = (
            f"{path.name} has been changed by another window or program."
            if self._is_own_file(path)
            else f"{path.name} already exists."
        )
        detail = f"{error} Saving over it would lose what it holds."
        actions = {"Save as another file…": save_elsewhere, "Save over it": overwrite}
        choice = dialogs.ask_choice(self._window, question, detail, list(actions))
        if choice in actions:
            actions[choice]()

    # Recovering.

    def offer_recovery(self) -> bool:
        """Offer the journals of crashed windows. Return True if a recovery has started."""
        for journal in find_abandoned_journals():
            question = f"Recover your unsaved work on {journal.origin.name}?"
            detail = "ssdesk did not close properly. The labels that you typed have been kept."
            choice = dialogs.ask_choice(self._window, question, detail, ["Recover", "Discard"])
            if choice == "Recover":
                on_success = partial(self._on_recovered, journal)
                self._session.start_job(
                    "Recovering", partial(_read_journal, journal), on_success, self._report_error
                )
                return True
            if choice == "Discard":
                journal.remove()
        return False

    def _on_recovered(self, journal: RecoveryJournal, result: tuple[Project, Checkout]) -> None:
        project, self._checkout = result
        self._recovery.remove()
        self._recovery, origin = journal, journal.origin
        self._session.input_path = to_optional_path(origin.input_path)
        self.project_path = to_optional_path(origin.project_path)
        self._session.open_project(project, is_saved=False)

    def _update_journal(self) -> None:
        if (project := self._session.project) is not None:
            paths = self._session.input_path, self.project_path
            input_path, project_path = (str(path) if path else None for path in paths)
            revision = self._checkout.revision if self._checkout else None
            origin = JournalOrigin(project.table.source.name, input_path, project_path, revision)
            try:
                if self._session.has_unsaved_work:
                    self._recovery.record_project(project, origin)
                else:
                    self._recovery.clear_edits(project)
            except UserError as error:
                self._report_error(
                    UserError("Your changes are not safe from a crash.", *error.args)
                )

    def remove_journal(self) -> None:
        self._recovery.remove()

    def _report_error(self, error: UserError) -> None:
        self.failed.emit(error, {})


def _is_project(path: Path | None) -> bool:
    from ssdesk.project.archive import is_project

    return path is not None and is_project(path)


def _merge_with_file(
    path: Path, project: Project, checkout: Checkout | None, reporter: ProgressReporter
) -> Project:
    """Raise SaveConflictError unless `path` holds a mergeable later version of `checkout`."""
    from ssdesk.project.merge import SaveConflictError, describe_work, merge_projects
    from ssdesk.project.storage import open_project

    try:
        stored = open_project(path, reporter)
    except UserError as error:
        raise SaveConflictError(error.args[0]) from error
    if checkout is None:
        raise SaveConflictError(f"It holds {describe_work(stored)}.")
    return merge_projects(checkout.project, project, stored)


def _read_journal(journal: RecoveryJournal, reporter: ProgressReporter) -> tuple[Project, Checkout]:
    """Return the journal's project, and the merge base for its next save."""
    from ssdesk.project.merge import create_unknown_base, has_same_rows
    from ssdesk.project.storage import Checkout, check_out_project

    project, origin = journal.read_project(reporter.create_subrange(0, 0.8)), journal.origin
    # The true base is lost if the file has changed. This substitute has no edits, and a table
    # unequal to both sides', so that every difference is either kept or a conflict.
    base = create_unknown_base(project)
    if origin.project_path is not None:
        with suppress(UserError):
            checkout = check_out_project(
                Path(origin.project_path), reporter.create_subrange(0.8, 1)
            )
            if checkout.revision == origin.revision and has_same_rows(project, checkout.project):
                return project, checkout
    return project, Checkout(base, None)
