"""The Features page: runs feature selection, shows its cost, and applies it to later runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QTabWidget, QWidget

from ssdesk.core.formatting import format_list
from ssdesk.core.progress import Snapshot
from ssdesk.gui import dialogs
from ssdesk.gui.method_page import MethodPage
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    Banner,
    MessageCard,
    create_button,
    create_card,
    create_hbox,
    create_label,
    create_scroll_area,
    create_vbox,
)
from ssdesk.gui.widgets.figures import FigureBoard, LivePlots
from ssdesk.gui.widgets.run_controls import STALE_RUN_MESSAGE
from ssdesk.gui.widgets.tables import ResultTableStack
from ssdesk.methods.registry import SELECTORS
from ssdesk.plots import selection
from ssdesk.project.export import export_columns
from ssdesk.project.runs import SelectionRun
from ssdesk.project.training import run_selector

_EMPTY_TEXT = (
    "Press Run. You will see the search at work, how steady its choice is, and what dropping the "
    "other columns costs."
)
_TAB_TOOLTIPS = {
    "Result": "How often each column is picked, and what dropping the rest costs.",
    "Findings": "The same in figures, and what the search found.",
    "Plots": "How the search got there.",
}


class FeaturesPage(MethodPage):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "Features", "Find the columns that matter.", SELECTORS.values())
        tooltip = "Make later runs learn from the chosen columns only. Undo takes it back."
        self.use_button = create_button("Use these columns", tooltip, self.use_selection, "primary")
        tooltip = "Write your table with the chosen columns only, beside its class and id columns."
        self.export_button = create_button("Export…", tooltip, self.export_columns)
        for widget in (self.export_button, self.use_button):
            self.header.addWidget(widget)
        self.selector_banner = Banner("notice")
        self.result = SelectionView(session)
        self.body.addWidget(self.selector_banner)
        self.build_layout(
            MessageCard("features", "Which columns matter?", _EMPTY_TEXT), self.result
        )

    def get_help_topic(self) -> str:
        method_id = self.methods.method.id
        return f"methods/{'two-phase' if method_id == 'mrmr' else method_id}"

    @property
    def shown_run(self) -> SelectionRun | None:
        runs = self.project.selections
        return next((run for run in runs if run.number == self.runs.number), None)

    def reset(self) -> None:
        super().reset()
        self.result.reset()

    def refresh(self) -> None:
        super().refresh()
        project = self.project
        self.runs.show_runs(project.selections)
        run = self.shown_run
        is_usable = run is not None and run.selector != project.selector
        self.use_button.setEnabled(is_usable and not self.live_plots.is_live)
        self.export_button.setEnabled(run is not None and not self.session.is_busy)
        self.selector_banner.show_messages(
            self._describe_active_selector(), {"Use all columns": self.use_all_columns}
        )
        if self.select_view(run) and run is not None:
            self.result.show_run(run, project.is_stale(run), self.get_snapshot_history(run))

    def _describe_active_selector(self) -> list[str]:
        project = self.project
        if project.selector is None:
            return []
        current_runs = [
            run
            for run in project.selections
            if run.selector == project.selector and not project.is_stale(run)
        ]
        names = "the columns that it picks then"
        if current_runs:
            names = format_list(current_runs[-1].result.columns)
        return [
            f"{project.selector.title} is in use: later runs learn from {names}. Their estimates "
            "repeat the selection in every fold, so it cannot flatter them."
        ]

    def run(self) -> None:
        self.start_method(run_selector)

    def use_selection(self) -> None:
        """Store the selector, not its columns, so that cross-validation refits it per fold."""
        run = self.shown_run
        assert run is not None
        self.session.apply_edit(replace(self.project, selector=run.selector), "Use these columns")

    def export_columns(self) -> None:
        assert self.shown_run is not None
        write_columns = partial(export_columns, self.project, self.shown_run)
        self.write_file(
            "Export the chosen columns", "columns", dialogs.TABLE_FILE_TYPES, write_columns
        )


class SelectionView(QWidget):
    """A selection run's summary and warnings, above tabs that are filled lazily."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._run: SelectionRun | None = None
        self._snapshots: Sequence[Snapshot] = ()
        self._filled_tabs: set[int] = set()
        self.count_label = create_label(role="figure", wrap=False)
        self._count_caption = create_label(role="muted", wrap=False)
        self.summary = create_label(role="summary")
        self.warnings = Banner("warning")
        self.board = FigureBoard()
        self.plots = LivePlots(session)
        self._notes, self._result_tables = create_label(), ResultTableStack()
        self.tabs = QTabWidget(documentMode=True)
        panels = (
            self.board,
            create_scroll_area(create_vbox(self._result_tables, self._notes, None)),
            self.plots,
        )
        for panel, (title, tooltip) in zip(panels, _TAB_TOOLTIPS.items(), strict=True):
            panel.setContentsMargins(0, 8, 0, 0)
            self.tabs.setTabToolTip(self.tabs.addTab(panel, title), tooltip)
        self.tabs.currentChanged.connect(self._fill_tab)
        count_layout = create_vbox(self.count_label, self._count_caption, spacing=0)
        headline = create_hbox(count_layout, self.summary, spacing=20)
        headline.setStretch(1, 1)
        layout = create_vbox(create_card(headline), self.warnings, self.tabs)
        layout.setStretch(2, 1)
        self.setLayout(layout)

    def reset(self) -> None:
        self._run, self._snapshots = None, ()
        self.tabs.setCurrentIndex(0)

    def show_run(self, run: SelectionRun, is_stale: bool, snapshots: Sequence[Snapshot]) -> None:
        if run is not self._run:
            self._run, self._snapshots, self._filled_tabs = run, snapshots, set()
        column_count = len(run.result.columns)
        self.count_label.setText(f"{column_count:,}")
        self._count_caption.setText("column kept" if column_count == 1 else "columns kept")
        self.summary.setText(run.result.summary)
        self.warnings.show_messages([STALE_RUN_MESSAGE] * is_stale + list(run.result.warnings))
        self._fill_tab()

    def _fill_tab(self) -> None:
        if self._run is None or self.tabs.currentIndex() in self._filled_tabs:
            return
        self._filled_tabs.add(self.tabs.currentIndex())
        result, panel = self._run.result, self.tabs.currentWidget()
        if panel is self.board:
            self.board.draw(selection.build_selection_figures(result))
        elif panel is self.plots:
            self.plots.show_final([result.diagnostics.snapshot], (), self._snapshots)
        else:
            self._notes.setText("\n".join(f"•  {note}" for note in result.diagnostics.notes))
            self._result_tables.show_tables(
                (*result.result_tables, *result.diagnostics.result_tables)
            )
