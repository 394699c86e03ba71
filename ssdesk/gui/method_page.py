"""The base of the Label and Features pages: a method panel beside live plots or a result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QStackedWidget, QWidget

from ssdesk.core.progress import ProgressReporter, Snapshot
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.text_model import MultilingualOffer, TextModelSelector
from ssdesk.gui.widgets.basic import create_hbox
from ssdesk.gui.widgets.figures import LivePlots
from ssdesk.gui.widgets.run_controls import MethodPanel, RunList
from ssdesk.methods.base import BaseMethod
from ssdesk.project.project import Project
from ssdesk.project.runs import Run, SelectionRun

type AnyRun = Run | SelectionRun


class MethodPage(Page):
    def __init__(
        self, session: Session, title: str, subtitle: str, methods: Iterable[type[BaseMethod]]
    ) -> None:
        super().__init__(session, title, subtitle)
        # The latest run's diagnostics, which identify it, and its snapshots.
        self._snapshot_history: tuple[object, list[Snapshot]] = (None, [])
        self.text_model = TextModelSelector(self)
        self.multilingual_offer = MultilingualOffer(self)
        self.body.addWidget(self.multilingual_offer)
        self.methods = MethodPanel(session, methods, self.run, self.text_model)
        self.runs = RunList(session)
        self.runs.run_selected.connect(self.refresh)
        self.runs.run_selected.connect(
            lambda: session.selected_run_numbers.append(self.runs.number or 0)
        )
        self.runs.config_recalled.connect(self.methods.show_config)
        self.header.addWidget(self.runs)
        self.live_plots = LivePlots(session)
        self.stack = QStackedWidget()

    def build_layout(self, empty_view: QWidget | None, result_view: QWidget) -> None:
        """Until the first run, `empty_view` is shown, or `result_view` if it is None."""
        for view in (empty_view or QWidget(), result_view, self.live_plots):
            self.stack.addWidget(view)
        self._has_placeholder = empty_view is not None
        self.body.addLayout(create_hbox(self.methods, self.stack, spacing=12), stretch=1)

    def reset(self) -> None:
        self._snapshot_history = None, []
        self.methods.reset()

    def refresh(self) -> None:
        self.text_model.refresh()
        self.multilingual_offer.refresh()

    def select_view(self, run: AnyRun | None) -> bool:
        """Show the live plots, the result or the placeholder. Return True for the result."""
        has_result = run is not None or not self._has_placeholder
        self.stack.setCurrentIndex(2 if self.live_plots.is_live else int(has_result))
        return self.stack.currentIndex() == 1

    def get_snapshot_history(self, run: AnyRun) -> Sequence[Snapshot]:
        diagnostics, snapshots = self._snapshot_history
        return snapshots if diagnostics is run.diagnostics else []

    def use_all_columns(self) -> None:
        self.session.apply_edit(replace(self.project, selector=None), "Use all columns")

    def start_method(
        self, create_run: Callable[[Project, EstimatorConfig, ProgressReporter], AnyRun]
    ) -> None:
        config, project = self.methods.get_config(), self.project

        def on_success(run: AnyRun) -> None:
            assert worker is not None
            self._snapshot_history = run.diagnostics, worker.snapshots
            self.session.add_run(run, project)

        job = partial(create_run, project, config)
        worker = self.start_job(f"Running {config.title}", job, on_success)
        if worker is not None:
            self.live_plots.watch_worker(worker, project.labels.classes)
            self.refresh()
