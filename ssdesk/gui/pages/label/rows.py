"""The Label page's table: the rows with their labels, the actions on them, and the reasons."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QSlider, QSplitter, QWidget

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.formatting import format_count
from ssdesk.data.table import (
    ADDED_PREFIX,
    CONFIDENCE_COLUMN,
    LABEL_COLUMN,
    STATUS_COLUMN,
    Column,
    Table,
)
from ssdesk.gui import dialogs
from ssdesk.gui.page import Page
from ssdesk.gui.pages.label.editing import LabelEditor
from ssdesk.gui.pages.label.reasons import ReasonsView
from ssdesk.gui.widgets.basic import (
    ElidedLabel,
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
    wrap_layout,
)
from ssdesk.gui.widgets.menus import add_action, create_menu_button
from ssdesk.gui.widgets.rows_model import ProportionColumn, ScoreColumn, StatusColumn
from ssdesk.gui.widgets.rows_view import RowFilter, RowsView
from ssdesk.project.final_labels import (
    STATUS_NAMES,
    FinalLabels,
    Status,
    get_final_labels,
    get_given_labels,
    has_current_classes,
)
from ssdesk.project.project import Project
from ssdesk.project.queue_files import export_queue
from ssdesk.project.refresh import find_replaced_predictions
from ssdesk.project.review import ReviewQueue
from ssdesk.project.row_explanation import find_similar_rows
from ssdesk.project.row_query import build_cell_query
from ssdesk.project.runs import Run
from ssdesk.project.verified_labels import get_verified_predictions

CHANGED_FILTER, UNSURE_FILTER, ACCEPTED_FILTER = "Changed", "Unsure", "Accepted"
GIVEN_FILTER, RULE_FILTER, UNLABELLED_FILTER = "Given or reviewed", "By your rules", "Unlabelled"
_SIMILAR_ROW_COUNT = 50
_REASONS_WIDTH = 270


class _ShownState(NamedTuple):
    project: Project
    run: Run | None  # None while there are no predictions for the present classes.
    labels: FinalLabels


def show_final_labels(
    view: RowsView,
    table: Table,
    labels: FinalLabels,
    *,
    has_confidence: bool = True,
    changes: Column | None = None,
    keep_order: bool = False,
) -> None:
    """Show `table` behind its label, status and confidence. `changes` has the replaced labels."""
    status, class_codes = labels.status, labels.class_codes
    status_codes = np.where(class_codes == UNLABELLED, np.int8(-1), status)
    confidence_type = ProportionColumn if labels.is_calibrated else ScoreColumn
    added = [
        Column("Label", "category", "target", class_codes, labels.classes),
        StatusColumn(
            "Status",
            "category",
            "feature",
            status_codes,
            STATUS_NAMES,
            describe_uncertainty=labels.describe_uncertainty,
        ),
        confidence_type(labels.confidence_title, "number", "feature", labels.confidence),
    ]
    others = [column for column in table.columns if column is not table.target]
    # A query finds these by their short names too, unless a column of the table has that name.
    names = [LABEL_COLUMN, STATUS_COLUMN, CONFIDENCE_COLUMN, f"{ADDED_PREFIX}score"]
    queried = [
        replace(column, name=name) for column, name in zip([*added, added[2]], names, strict=True)
    ]
    queried += [replace(added[0], name=table.target.name)] if table.target else []
    filters: dict[str, RowFilter] = {UNLABELLED_FILTER: lambda: class_codes == UNLABELLED}
    if has_confidence and not (class_codes == UNLABELLED).any():
        filters = {
            UNSURE_FILTER: lambda: status == Status.UNSURE,
            ACCEPTED_FILTER: lambda: status == Status.PREDICTED,
            "Filled in": lambda: status >= Status.PREDICTED,
        }
    filters[GIVEN_FILTER] = lambda: status < Status.RULE
    if changes is not None:
        filters[CHANGED_FILTER] = lambda: changes.values != UNLABELLED
    for title, value in ((RULE_FILTER, Status.RULE), ("Respelled", Status.RESPELLED)):
        if (status == value).any():
            filters[title] = partial(np.equal, status, value)
    for code, name in enumerate(labels.classes):
        filters[f"Class: {name}"] = partial(np.equal, class_codes, code)
    view.show_columns(
        [*added[: 2 + has_confidence], *others],
        labels.classes,
        filters,
        query_columns=[*others, *queried],
        changes=changes,
        keep_order=keep_order,
    )


class RowsPanel(QWidget):
    """Works before any run too. An edit or a refresh never moves a row."""

    rule_requested = Signal(str, str)  # The query, and the class to offer.

    def __init__(self, page: Page, set_threshold: Callable[[float], None]) -> None:
        super().__init__()
        self._page, self._set_threshold = page, set_threshold
        self._state: _ShownState | None = None
        self._run_number: int | None = None
        self._changed_count = 0
        self._is_compact = self._has_side_panel = False
        self.view = RowsView()
        self.editor = LabelEditor(page, self.view)
        self.reasons = ReasonsView()
        self.reasons.row_requested.connect(self.view.go_to_row)
        self.reasons.query_requested.connect(self.view.show_query)
        self.reasons.similar_rows_requested.connect(self.show_similar_rows)
        self.view.row_selected.connect(self._show_reasons)
        self._create_actions()
        self._footer = self._create_footer()
        self._splitter = QSplitter(childrenCollapsible=True)
        self._splitter.addWidget(self.view.table_area)
        self._splitter.addWidget(self.reasons)
        self._splitter.setCollapsible(0, False)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setSizes([3 * _REASONS_WIDTH, _REASONS_WIDTH])
        self.view.set_body(self._splitter)
        layout = create_vbox(self.view, self._footer, spacing=6)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def _create_actions(self) -> None:
        view = self.view
        tooltip = "Give one class to the selected rows, or to all the rows that the filter shows."
        self.label_button = create_button("", tooltip, self._label_target_rows)
        tooltip = "Give a class to every row that this query matches, now and in later files."
        self.rule_button = create_button("Save as rule…", tooltip, self._request_rule)
        self.menu = menu = QMenu(self)
        self._row_actions = [
            add_action(menu, "&Pick a class\tF2", self.editor.open_class_list),
            add_action(menu, "P&aste labels\tCtrl+V", self.editor.paste_labels),
            add_action(menu, "&Clear labels\tDel", self.editor.clear_labels),
            menu.addSeparator(),
            add_action(menu, "Rows &like this one", self.show_similar_rows),
            add_action(menu, "&Filter by this cell", self._filter_by_cell),
        ]
        menu.addSeparator()
        self.export_action = add_action(menu, "", self.export_shown_rows)
        self.export_unsure_action = add_action(
            menu, "Export the &unsure rows for a colleague…", self.export_unsure_rows
        )
        menu.aboutToShow.connect(self._update_actions)
        menu_button = create_menu_button("Rows", "More to do with these rows.", menu)
        for button in (self.label_button, self.rule_button, menu_button):
            view.toolbar.addWidget(button)
        view.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.table.customContextMenuRequested.connect(self._show_context_menu)
        view.rows_changed.connect(self._update_actions)
        view.table.selectionModel().selectionChanged.connect(self._update_actions)

    def _create_footer(self) -> QWidget:
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(100)
        self.slider.setFixedWidth(120)
        self.slider.setAccessibleName("Least confidence")
        with_tooltip(
            self.slider, "Rows below this confidence are marked unsure. They keep their label."
        )
        self._debounce_timer = QTimer(self, singleShot=True, interval=60)
        self._debounce_timer.timeout.connect(self._store_threshold)
        self.slider.actionTriggered.connect(lambda: self._debounce_timer.start())
        self._threshold_label = create_label(wrap=False)
        self.acceptance = ElidedLabel()
        self.probabilities_box = with_tooltip(
            QCheckBox("Export probabilities"),
            "Add a column with each class's probability to exports.",
        )
        self.fill_box = with_tooltip(
            QCheckBox("Fill the class column"),
            "Also export the labels into your own class column. A workbook's copy always does.",
        )
        boxes = self.fill_box, self.probabilities_box
        layout = create_hbox(self.slider, self._threshold_label, self.acceptance, *boxes)
        layout.setStretch(2, 1)
        return wrap_layout(layout)

    def reset(self) -> None:
        self._state = self._run_number = None
        self._debounce_timer.stop()
        self.probabilities_box.setChecked(False)
        self.fill_box.setChecked(False)
        self.view.reset()

    def commit_input(self) -> None:
        """Store a typed class, and a slider move whose debounce timer is still running."""
        self.editor.commit_input()
        if self._debounce_timer.isActive():
            self._store_threshold()

    def _store_threshold(self) -> None:
        self._debounce_timer.stop()
        self._set_threshold(self.slider.value() / 100)

    def set_layout_mode(self, *, is_compact: bool, has_side_panel: bool) -> None:
        """`is_compact` is for the rows below another tab. A side panel displaces the reasons."""
        self._is_compact, self._has_side_panel = is_compact, has_side_panel
        self._update_visibility()

    def _update_visibility(self) -> None:
        has_footer = self._run_number is not None and not self._is_compact
        self._footer.setVisible(has_footer)
        self.reasons.setVisible(has_footer and not self._has_side_panel)

    def show_rows(self, project: Project, run: Run | None, baseline: Run | None) -> int:
        """Show the predictions of `run`, and return how many differ from those of `baseline`."""
        previous, run_number = self._state, run.number if run else None
        is_same_run, self._run_number = run_number == self._run_number, run_number
        self._update_visibility()
        if not is_same_run:
            self._debounce_timer.stop()  # The pending threshold belongs to the previous run.
        if run is not None and not has_current_classes(project, run):
            run = None
        if previous is None or previous[:2] != (project, run) or not is_same_run:
            labels = get_final_labels(project, run) if run else get_given_labels(project.labels)
            self._state, changes = _ShownState(project, run, labels), None
            if run and baseline and get_verified_predictions(project) is None:
                codes = find_replaced_predictions(project, baseline, run)
                changes = Column("Was", "category", "ignored", codes, baseline.classes)
            self._changed_count = 0 if changes is None else int(np.count_nonzero(codes >= 0))
            self._show_threshold(project, run, labels)
            show_final_labels(
                self.view,
                project.table,
                labels,
                has_confidence=run_number is not None,
                changes=changes,
                keep_order=is_same_run
                and bool(previous and previous.project.table is project.table),
            )
        return self._changed_count

    @property
    def labels(self) -> FinalLabels:
        assert self._state is not None
        return self._state.labels

    def _show_threshold(self, project: Project, run: Run | None, labels: FinalLabels) -> None:
        self.slider.setEnabled(run is not None)
        self.acceptance.setText("")
        if run is not None:
            has_accuracy = labels.is_calibrated and not project.is_stale(run)
            self.acceptance.setText(replace(labels, is_calibrated=has_accuracy).acceptance_summary)
            if not self._debounce_timer.isActive():
                self.slider.setValue(round(run.threshold * 100))
            column_type = ProportionColumn if labels.is_calibrated else ScoreColumn
            self._threshold_label.setText(f"≥ {run.threshold:{column_type.cell_format}}:")

    def _show_reasons(self, row_index: int) -> None:
        state = self._state
        if state is None or state.run is None or row_index < 0:
            self.reasons.show_hint()
        else:
            self.reasons.show_row(state.project, state.run, state.labels, row_index)

    def _get_target_rows(self) -> tuple[Ints, bool]:
        """The rows that the Label button acts on, and whether they are a selection."""
        selected = self.view.get_selected_indices()
        if len(selected) > 1 or not self.view.is_filtered:
            return selected, True
        return self.view.model.order, False

    def _update_actions(self) -> None:
        view, is_idle = self.view, not self._page.session.is_busy
        row_indices, is_selection = self._get_target_rows()
        text = f"{len(row_indices):,} selected" if is_selection else f"all {len(row_indices):,}"
        self.label_button.setText(f"Label {text}…" if len(row_indices) else "Label…")
        self.label_button.setEnabled(bool(len(row_indices)))
        self.rule_button.setEnabled(bool(view.search.text().strip()) and view.query_error is None)
        for action in self._row_actions:
            action.setEnabled(view.current_row >= 0)
        shown_count = len(view.model.order)
        self.export_action.setText(
            f"&Export these {format_count(shown_count, 'row')} for a colleague…"
        )
        self.export_action.setEnabled(is_idle and bool(shown_count))
        self.export_unsure_action.setEnabled(is_idle and bool(self._state and self._state.run))

    def _show_context_menu(self, position: QPoint) -> None:
        self.menu.popup(self.view.table.viewport().mapToGlobal(position))

    def _label_target_rows(self) -> None:
        self.editor.ask_and_label(self._get_target_rows()[0])

    def _request_rule(self) -> None:
        class_name = self.view.find_commonest_cell(0, self.view.model.order)
        self.rule_requested.emit(self.view.search.text().strip(), class_name)

    def _filter_by_cell(self) -> None:
        column = self.view.model.columns[self.view.table.currentIndex().column()]
        self.view.show_query(build_cell_query(column, self.view.current_row))

    def show_similar_rows(self) -> None:
        project, row_index = self._page.project, self.view.current_row

        def show_result(row_indices: Ints) -> None:
            if self._page.project.table is project.table:
                self.view.show_row_list(f"Like row {row_index + 1:,}", row_indices)

        job = partial(find_similar_rows, project, row_index, _SIMILAR_ROW_COUNT)
        self._page.start_job("Finding similar rows", job, show_result)

    def export_shown_rows(self) -> None:
        self._export_rows(self.view.model.order, "rows")

    def export_unsure_rows(self) -> None:
        labels = self.labels
        row_indices = np.flatnonzero(labels.status == Status.UNSURE)
        if len(row_indices):
            order = np.argsort(labels.confidence[row_indices], kind="stable")
            self._export_rows(row_indices[order], "unsure")
        else:
            self._page.session.status_message_posted.emit("No row is unsure.")

    def _export_rows(self, row_indices: Ints, stem_suffix: str) -> None:
        queue = ReviewQueue("queue", tuple(row_indices.tolist()))
        write_rows = partial(export_queue, self._page.project, queue)
        title = f"Export {format_count(len(row_indices), 'row')} for a colleague"
        self._page.write_file(title, stem_suffix, dialogs.TABLE_FILE_TYPES, write_rows)
