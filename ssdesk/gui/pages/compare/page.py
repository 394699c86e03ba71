"""The Compare page: starts, monitors, resumes and exports studies."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QStackedWidget

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.evaluation.study.export import export_study
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.gui.app_data import get_app_data_directory
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.page import Page
from ssdesk.gui.pages.compare.job import (
    StudyJob,
    StudySetup,
    UnfinishedStudy,
    find_latest_unfinished_study,
)
from ssdesk.gui.pages.compare.result_view import StudyPresentation, StudyResultView
from ssdesk.gui.pages.compare.setup_panel import SetupPanel
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    Banner,
    MessageCard,
    create_button,
    create_combo_box,
    create_hbox,
    create_vbox,
)

_EXPORT_TYPES = {
    ".csv": "CSV, a row per cell",
    ".xlsx": "Excel, a row per cell",
    ".tex": "LaTeX table",
}
_EMPTY_TEXT = (
    "Choose tables and methods, or a paper's experiment, and press Run. A study hides most labels "
    "of each table, gives every method the same rows, and says which differences are real."
)


class ComparePage(Page):
    manual_page = "studies"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Compare", "Methods side by side, on the same splits.")
        self._job: StudyJob | None = None  # None unless a study is running.
        self._cancelled_result: StudyResult | None = None  # Shown, but not part of the project.
        self._results: list[StudyResult] = []
        self.shown_result: StudyResult | None = None
        self.presentation_task = BackgroundTask(self)
        self.study_box = create_combo_box("This study and earlier ones.", 40)
        self.study_box.activated.connect(self._show_selected_study)
        tooltip = "Save a row per cell as CSV or Excel, or the scores as a LaTeX table."
        self.export_button = create_button("Export…", tooltip, self.export_scores)
        self.header.addWidget(self.study_box)
        self.header.addWidget(self.export_button)
        self.panel = SetupPanel(session, self.run)
        self.resume_banner, self.view = Banner("notice"), StudyResultView()
        self._stack = QStackedWidget()
        self._stack.addWidget(MessageCard("compare", "Which method is best?", _EMPTY_TEXT))
        self._stack.addWidget(self.view)
        result_layout = create_vbox(self.resume_banner, self._stack)
        result_layout.setStretch(1, 1)
        self.body.addLayout(create_hbox(self.panel, result_layout, spacing=12), stretch=1)
        session.progress_polled.connect(self._show_progress)
        session.busy_changed.connect(self._release_job)
        if session.project is not None:
            self.reset()

    def reset(self) -> None:
        table = self.project.table
        labelled_count = int(self.project.unhide_labels().labels.class_counts.sum())
        is_partly_labelled = 2 * labelled_count < table.row_count
        self.panel.show_open_table(table.source.name, is_partly_labelled)

    def refresh(self) -> None:
        self._offer_resume()
        results = [*filter(None, [self._cancelled_result]), *reversed(self.session.studies)]
        if results != self._results:
            self._results = results
            self.study_box.clear()
            for index, result in enumerate(results):
                prefix = f"Study {len(results) - index}" if result.is_finished else "Unfinished"
                self.study_box.addItem(f"{prefix} · {result.title}")
        has_result = bool(results) and self._job is None
        self.study_box.setVisible(has_result)
        self.export_button.setVisible(has_result)
        self.export_button.setEnabled(not self.session.is_busy)
        self._stack.setCurrentIndex(int(has_result or self._job is not None))
        if has_result:
            self._show_selected_study()

    def run(self) -> None:
        with self.catch_user_errors():
            self._start_study(self.panel.get_setup())

    def export_scores(self) -> None:
        result = self._results[self.study_box.currentIndex()]
        input_paths = self.panel.tables.get_paths()

        def write_study(path: Path, _: ProgressReporter) -> None:
            export_study(result, path)

        self.write_file("Export the study", "scores", _EXPORT_TYPES, write_study, *input_paths)

    def _start_study(self, setup: StudySetup, resumed: UnfinishedStudy | None = None) -> None:
        setup.plan.validate_plan()
        if not setup.sources:
            raise UserError("No table is chosen.", "Tick one, or add files or a folder.")
        job = StudyJob(setup, self.session.project, _get_studies_directory(), resumed)
        if self.start_job("Running the study", job, self._finish_study):
            self._job, self._cancelled_result, self.shown_result = job, None, None
            self._show_progress()
            self.refresh()

    def _show_progress(self) -> None:
        if self._job is not None and self.session.worker is not None and self.isVisible():
            self.view.show_live(self.session.worker.step.stage, self._job.live_scores)

    def _finish_study(self, result: StudyResult) -> None:
        self._job = None
        self.session.add_study(result)

    def _release_job(self) -> None:
        """After a cancellation or an error, keep showing the finished cells."""
        if self._job is not None and not self.session.is_busy:
            study, self._job = self._job.study, None
            result = study.get_result() if study else None
            self._cancelled_result = result if result and len(result.cells) else None
            self.refresh()

    def _show_selected_study(self) -> None:
        result = self._results[self.study_box.currentIndex()]
        if result is not self.shown_result:
            self.shown_result = result
            job = partial(StudyPresentation.from_result, result)
            self.presentation_task.run(job, self._show_presentation)

    def _show_presentation(self, presentation: StudyPresentation) -> None:
        if self._job is None:
            self.view.show_result(presentation)

    def _offer_resume(self) -> None:
        directory = _get_studies_directory()
        record = None if self.session.is_busy else find_latest_unfinished_study(directory)
        if record is None:
            self.resume_banner.clear()
            return
        self.resume_banner.show_messages(
            [f"A study was left unfinished ({record.title}). Its finished cells are kept."],
            {
                "Resume": partial(self._resume_study, record),
                "Discard": partial(self._discard_study, record),
            },
        )

    def _resume_study(self, record: UnfinishedStudy) -> None:
        with self.catch_user_errors():
            self.panel.show_setup(record.setup)
            self._start_study(record.setup, record)

    def _discard_study(self, record: UnfinishedStudy) -> None:
        record.discard()
        self._cancelled_result = None
        self.refresh()


def _get_studies_directory() -> Path:
    return get_app_data_directory() / "studies"
