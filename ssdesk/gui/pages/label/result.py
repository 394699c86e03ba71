"""The Label page's workspace: a run's summary, above the rows and lazily filled tabs.

Whatever a refresh can add or remove lies below the rows, so that they never move.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QSplitter, QStackedWidget, QTabBar, QWidget

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import Snapshot
from ssdesk.gui.page import Page
from ssdesk.gui.pages.label.map import MapPanel
from ssdesk.gui.pages.label.panels import (
    AccuracyPanel,
    DiagnosticsPanel,
    RulesPanel,
    TotalsPanel,
)
from ssdesk.gui.pages.label.refresher import RunRefresher
from ssdesk.gui.pages.label.rows import CHANGED_FILTER, RowsPanel
from ssdesk.gui.pages.label.summary import SummaryCard, summarize_result
from ssdesk.gui.pages.label.user_rules import UserRulesPanel
from ssdesk.gui.widgets.basic import (
    Banner,
    BannerActions,
    ElidedLabel,
    create_button,
    create_hbox,
    create_vbox,
)
from ssdesk.gui.widgets.figures import LivePlots
from ssdesk.gui.widgets.rows_view import RowFilter
from ssdesk.gui.widgets.run_controls import STALE_RUN_MESSAGE
from ssdesk.gui.widgets.tables import ALIGN_RIGHT
from ssdesk.project.runs import Run
from ssdesk.report.build import describe_text_model

_GROUP_QUEUE_SIZE = 10
_TAB_TOOLTIPS = {
    "Rows": "Every row with its label, to correct, filter and label in bulk.",
    "Your rules": "Your own rules, which give a class to every row that matches a query.",
    "Map": "The rows on a flat map, coloured by class.",
    "Accuracy": "The estimate, figures per class and the confusion matrix.",
    "Totals": "How many rows, or how much of an amount, each class has.",
    "Learnt rules": "The result as a short list of if-then rules.",
    "Findings": "What the method found.",
    "Plots": "How the method got there.",
}
_PANEL_NAMES = {
    "Your rules": "user_rules",
    "Map": "map",
    "Accuracy": "accuracy",
    "Totals": "totals",
    "Learnt rules": "rules",
    "Findings": "diagnostics",
    "Plots": "plots",
}
_RUNLESS_TAB_COUNT = 2  # The first tabs, which need no run.
_STALE_FIGURES_NOTE = "These figures are from before the latest changes."


class ResultView(QWidget):
    _tab_changed = Signal()
    _was_reset = Signal()

    def __init__(self, page: Page, refresher: RunRefresher) -> None:
        super().__init__()
        self._page, self._refresher = page, refresher
        self._run: Run | None = None  # As it is in the project.
        self._snapshots: Sequence[Snapshot] = ()
        self._tab_states: dict[str, object] = {}  # By title, the state that each tab last drew.
        self._is_filtered = self._is_verified = False
        self.has_side_panel = False
        self.summary_card = SummaryCard(page.session.request_review, page.run)
        self.summary_card.filter_requested.connect(self._show_filtered_rows)
        self.group_banner = Banner("notice")
        self.warnings, self.stale_note = Banner("warning"), Banner("warning")
        self.tabs = QTabBar(expanding=False)
        for index, (title, tooltip) in enumerate(_TAB_TOOLTIPS.items()):
            self.tabs.addTab(title)
            self.tabs.setTabToolTip(index, tooltip)
        self.tabs.currentChanged.connect(self._change_tab)
        self.rows = RowsPanel(page, self._set_threshold)
        self.rows.rule_requested.connect(self._edit_rule)
        self._stack = QStackedWidget()
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(self._stack)
        self._splitter.addWidget(self.rows)
        self.note_label = ElidedLabel(role="muted")
        self.note_label.setAlignment(ALIGN_RIGHT)
        tooltip = "List the rows whose prediction your latest edits changed. They are tinted."
        show_changes = partial(self._show_filtered_rows, CHANGED_FILTER)
        self.changes_button = create_button("", tooltip, show_changes, "link")
        tab_row = create_hbox(self.tabs, self.note_label, self.changes_button)
        tab_row.setStretch(1, 1)
        layout = create_vbox(
            self.summary_card,
            tab_row,
            self.stale_note,
            self._splitter,
            self.group_banner,
            self.warnings,
            spacing=6,
        )
        layout.setStretch(3, 1)
        self.setLayout(layout)

    # Each panel is created on first use, since all of them together would stall the window.

    @cached_property
    def user_rules(self) -> UserRulesPanel:
        panel = self._add_panel(UserRulesPanel(self._page))
        panel.filter_selected.connect(self._filter_rows)
        self._tab_changed.connect(panel.rule_view.clearSelection)
        return panel

    @cached_property
    def map(self) -> MapPanel:
        panel = self._add_panel(MapPanel(self._page))
        panel.rows_selected.connect(self._show_lasso_rows)
        self._tab_changed.connect(panel.clear_lasso)
        self._was_reset.connect(panel.reset)
        return panel

    @cached_property
    def accuracy(self) -> AccuracyPanel:
        panel = AccuracyPanel(self._page.session)
        return self._add_run_panel(panel, panel.confusion_view)

    @cached_property
    def totals(self) -> TotalsPanel:
        return self._add_panel(TotalsPanel(self._page))

    @cached_property
    def rules(self) -> RulesPanel:
        panel = RulesPanel(self._page)
        panel.rule_adopted.connect(self._edit_rule)
        return self._add_run_panel(panel, panel.rule_view)

    @cached_property
    def diagnostics(self) -> DiagnosticsPanel:
        panel = DiagnosticsPanel()
        return self._add_run_panel(panel, panel.group_view)

    @cached_property
    def plots(self) -> LivePlots:
        return self._add_panel(LivePlots(self._page.session))

    def _add_panel[P: QWidget](self, panel: P) -> P:
        self._stack.addWidget(panel)
        return panel

    def _add_run_panel[P: AccuracyPanel | RulesPanel | DiagnosticsPanel](
        self, panel: P, view: QAbstractItemView
    ) -> P:
        """A selection in `view` filters the rows."""
        panel.filter_selected.connect(self._filter_rows)
        self._tab_changed.connect(view.clearSelection)
        self._was_reset.connect(partial(setattr, panel, "run", None))
        return self._add_panel(panel)

    def _edit_rule(self, query: str, class_name: str) -> None:
        self.user_rules.edit_rule(query, class_name)

    @property
    def exports_probabilities(self) -> bool:
        return self.rows.probabilities_box.isChecked()

    def reset(self) -> None:
        self._run, self._snapshots, self._tab_states = None, (), {}
        self._is_filtered = False
        self.rows.reset()
        self._was_reset.emit()
        with QSignalBlocker(self.tabs):
            self.tabs.setCurrentIndex(0)

    def open_tab(self, title: str) -> None:
        self.tabs.setCurrentIndex(list(_TAB_TOOLTIPS).index(title))

    def show_run(self, run: Run | None, snapshots: Sequence[Snapshot]) -> None:
        project, refresher, previous = self._page.project, self._refresher, self._run
        provisional = refresher.provisional_run
        self._run, self._snapshots = run, snapshots
        if (previous and previous.number) != (run and run.number):
            self._filter_rows("", None)
        changed_count = self.rows.show_rows(project, provisional or run, refresher.baseline_run)
        self._show_messages(run)
        self.changes_button.setText(f"{format_count(changed_count, 'prediction')} changed")
        self.changes_button.setVisible(bool(changed_count))
        rule_count = len(project.rules)
        self.tabs.setTabText(1, f"Your rules ({rule_count:,})" if rule_count else "Your rules")
        if run is None and self.tabs.currentIndex() >= _RUNLESS_TAB_COUNT:
            self.tabs.setCurrentIndex(0)
        for index in range(_RUNLESS_TAB_COUNT, self.tabs.count()):
            self.tabs.setTabVisible(index, run is not None)
        self._show_tab()

    def _show_messages(self, run: Run | None) -> None:
        project, refresher = self._page.project, self._refresher
        summary = summarize_result(project, run, is_updating=refresher.is_pending)
        self.summary_card.show_summary(summary, self.rows.labels)
        self._is_verified = summary.state == "verified"
        self.note_label.setText(describe_text_model(run) if run else "")
        self._show_unlabelled_group(run)
        messages, actions = list(run.warnings if run else ()), {}
        if run is not None and project.is_stale(run) and not refresher.is_pending:
            if refresher.error is not None:
                messages.insert(0, f"The run cannot follow your edits. {refresher.error}")
            elif summary.state == "verified":  # The card is about the table, not about the run.
                messages.insert(0, STALE_RUN_MESSAGE)
                actions["Run again"] = self._page.run
        self.warnings.show_messages(messages, actions)

    def _show_unlabelled_group(self, run: Run | None) -> None:
        group, given = run and run.unlabelled_group, self._page.project.labels.given
        if not (run and group) or (given[group.example_indices] != UNLABELLED).any():
            self.group_banner.clear()
            return
        examples = group.example_indices
        to_label = tuple(examples[:_GROUP_QUEUE_SIZE].tolist())
        actions: BannerActions = {
            "Show some": partial(self._filter_rows, "Unlike any label", partial(np.sort, examples)),
            "Label some": partial(self._page.session.request_review, to_label),
        }
        self.group_banner.show_messages([run.unlabelled_group_summary], actions)

    def _change_tab(self) -> None:
        self._filter_rows("", None)
        self._tab_changed.emit()
        self._show_tab()

    def _show_tab(self) -> None:
        run, provisional = self._run, self._refresher.provisional_run
        index, project = self.tabs.currentIndex(), self._page.project
        title, classes = list(_TAB_TOOLTIPS)[index], project.labels.classes
        is_stale = run is not None and project.is_stale(provisional or run)
        has_stale_figures = is_stale and title in ("Accuracy", "Totals")
        self.stale_note.show_messages([_STALE_FIGURES_NOTE] * has_stale_figures)
        self._stack.setVisible(index > 0)
        if index:
            self._stack.setCurrentWidget(getattr(self, _PANEL_NAMES[title]))
        self.rows.set_layout_mode(is_compact=index > 0, has_side_panel=self.has_side_panel)
        self.rows.setVisible(index == 0 or self._is_filtered)
        if title == "Your rules":
            self.user_rules.show_rules()
        elif title == "Accuracy":
            self.accuracy.verification_note.setVisible(self._is_verified)
        if run is None or index < _RUNLESS_TAB_COUNT:
            return
        if provisional is not None and title in ("Map", "Accuracy", "Totals"):
            run = provisional
        state: tuple[object, ...] = (run.predictor, run.surrogate, project.table, classes)
        if title == "Totals":
            state += (run.amount_column, project.labels, project.target_accuracy)
        if self._tab_states.get(title) == state:
            return
        self._tab_states[title] = state
        if title == "Plots":
            selection = run.selection_diagnostics.snapshot if run.selection_diagnostics else None
            self.plots.show_final([run.diagnostics.snapshot, selection], classes, self._snapshots)
        elif title == "Accuracy":
            self.accuracy.show_run(run, classes, is_provisional=run is provisional)
        else:
            getattr(self, _PANEL_NAMES[title]).show_run(run, classes)

    def _filter_rows(self, title: str, row_filter: RowFilter | None) -> None:
        """Show the rows of a rule, cluster or confusion matrix cell below the current tab."""
        was_hidden, self._is_filtered = self.rows.isHidden(), row_filter is not None
        self.rows.view.set_temporary_filter(title, row_filter)
        self.rows.setVisible(self.tabs.currentIndex() == 0 or self._is_filtered)
        if was_hidden and self._is_filtered:
            height = self._splitter.height()
            is_rule_list = isinstance(self._stack.currentWidget(), UserRulesPanel)
            top_height = height * (35 if is_rule_list else 58) // 100
            self._splitter.setSizes([top_height, height - top_height])

    def _show_lasso_rows(self, row_indices: Ints | None) -> None:
        self._filter_rows("In the loop", None if row_indices is None else lambda: row_indices)

    def _show_filtered_rows(self, filter_title: str) -> None:
        self.open_tab("Rows")
        self.rows.view.select_filter(filter_title)

    def _set_threshold(self, threshold: float) -> None:
        # The run may have been removed while the slider's debounce timer ran.
        if self._run is not None and self._run in self._page.project.runs:
            project = self._page.project.with_run(replace(self._run, threshold=threshold))
            project = replace(project, threshold=threshold)
            self._page.session.apply_edit(project, "Move the threshold", merge=True)
