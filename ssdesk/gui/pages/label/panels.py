"""The tabs of a labelling result: accuracy, totals, learnt rules and diagnostics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from ssdesk.core.arrays import Bools
from ssdesk.core.formatting import format_list
from ssdesk.data.writers.result_tables import write_result_tables
from ssdesk.evaluation.accuracy_tables import (
    CLASS_NOTE,
    build_accuracy_table,
    build_class_table,
    build_mistake_table,
    describe_estimate_method,
    find_commonest_mistakes,
    get_confusion_matrix,
)
from ssdesk.evaluation.cross_validation import MIN_SCORED_LABELS
from ssdesk.gui import dialogs
from ssdesk.gui.page import Page
from ssdesk.gui.pages.label.confusion import ConfusionView
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.amount_selector import AmountSelector
from ssdesk.gui.widgets.basic import (
    ElidedLabel,
    MessageCard,
    create_button,
    create_hbox,
    create_label,
    create_scroll_area,
    create_vbox,
    wrap_layout,
)
from ssdesk.gui.widgets.tables import ResultTableStack, ResultTableView
from ssdesk.methods.ant_rules.diagnostics import annotate_rules
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.rule_drafts import convert_learnt_rule
from ssdesk.project.runs import Run
from ssdesk.project.totals import compute_totals
from ssdesk.project.training import with_surrogate_rules
from ssdesk.project.verified_labels import RUN_ESTIMATE_NOTE
from ssdesk.report.tables import compact_rule_table

_PROVISIONAL_MESSAGE = (
    "The predictions follow your edits. Their accuracy is measured again when you pause; until "
    "then each has a score, not a percentage."
)
_MAX_SMALL_MATRIX_SIZE = 12  # A larger confusion matrix gets a list of its commonest mistakes.
_LISTED_MISTAKE_COUNT = 6


def _create_section(title: str, hint: str, view: QWidget) -> QWidget:
    labels = create_label(title, "heading", wrap=False), ElidedLabel(hint, "muted")
    heading = create_hbox(*labels)
    heading.setStretch(1, 1)
    heading.setContentsMargins(0, 4, 0, 0)
    return wrap_layout(create_vbox(heading, view, spacing=6))


class AccuracyPanel(QWidget):
    """The accuracy estimate with its baselines, per-class metrics and the confusion matrix."""

    filter_selected = Signal(str, object)  # A title, and a `RowFilter` or None.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.run: Run | None = None
        self._description = create_label(role="muted")
        tooltip = "Label some random rows, which gives an estimate or tightens it."
        spot_check_button = create_button("Spot check", tooltip, session.request_review)
        self.overall_view, self.class_view = (
            ResultTableView(fit_height=True),
            ResultTableView(fit_height=True),
        )
        self.confusion_view, self.mistake_view = ConfusionView(), ResultTableView(fit_height=True)
        self.confusion_view.cell_selected.connect(self._emit_filter)
        self.mistake_view.cell_selected.connect(self._select_mistake)
        self._mistake_section = _create_section(
            "The commonest mistakes", "Select one for its rows.", self.mistake_view
        )
        self._confusion_section = _create_section(
            "Real class (down) by answer (across)",
            "The outlined diagonal is right. Select a cell for its rows.",
            self.confusion_view,
        )
        toolbar = create_hbox(self._description, spot_check_button)
        toolbar.setStretch(0, 1)
        self._class_note = create_label(CLASS_NOTE, "muted")
        self.verification_note = create_label(RUN_ESTIMATE_NOTE, "muted")
        widgets = (
            self.verification_note,
            toolbar,
            self.overall_view,
            self._mistake_section,
            self._confusion_section,
            _create_section("Each class", "", self.class_view),
            self._class_note,
        )
        self.setLayout(create_vbox(create_scroll_area(create_vbox(*widgets, None, spacing=10))))

    def show_run(self, run: Run, classes: Sequence[str], *, is_provisional: bool) -> None:
        self.run, estimate, is_biased = run, run.validation, run.selection_bias is not None
        self.overall_view.setVisible(estimate is not None)
        self._confusion_section.setVisible(estimate is not None)
        self._mistake_section.hide()
        self._class_note.setVisible(run.estimate is not None)
        class_table = build_class_table(run.estimate, run.classes, *run.count_rows_per_class())
        self.class_view.show_table(class_table, classes)
        if is_provisional:
            self._description.setText(_PROVISIONAL_MESSAGE)
            return
        if estimate is None:
            self._description.setText(
                f"An estimate takes {MIN_SCORED_LABELS} labels that can be tested. Rows that the "
                "queue asked for do not count, since they are the hard ones."
            )
            return
        self._description.setText(describe_estimate_method(estimate, is_biased))
        accuracy_table = build_accuracy_table(estimate, run.classes, run.true_accuracy, is_biased)
        self.overall_view.show_table(accuracy_table)
        confusion = get_confusion_matrix(estimate, run.classes)
        self.confusion_view.show_matrix(confusion, run.classes, classes)
        if len(confusion) > _MAX_SMALL_MATRIX_SIZE:
            mistake_table = build_mistake_table(confusion, run.classes, _LISTED_MISTAKE_COUNT)
            self.mistake_view.show_table(mistake_table, classes)
            self._mistake_section.setVisible(bool(mistake_table.rows))

    def _select_mistake(self, index: int) -> None:
        if index >= 0:
            cells = find_commonest_mistakes(self.confusion_view.counts, _LISTED_MISTAKE_COUNT)
            self.confusion_view.select_cell(*cells[index].tolist())

    def _emit_filter(self, true_class: int, predicted_class: int) -> None:
        run = self.run
        if not self.mistake_view.hasFocus():
            self.mistake_view.clearSelection()
        if run is None or run.validation is None or predicted_class < 0:
            self.filter_selected.emit("", None)
            return
        estimate = run.validation

        def match_rows() -> Bools:
            is_match = np.zeros(len(run.given), dtype=bool)
            is_in_cell = (estimate.y_true == true_class) & (estimate.y_pred == predicted_class)
            is_match[estimate.row_indices[is_in_cell]] = True
            return is_match

        title = f"{run.classes[true_class]}, answered as {run.classes[predicted_class]}"
        self.filter_selected.emit(title, match_rows)


class TotalsPanel(QWidget):
    """Each class's row count and, optionally, its total of an amount."""

    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page
        self._description = create_label(role="muted")
        self.amount_selector, self.tables = AmountSelector(page.session, self), ResultTableStack()
        caption = create_label("Total", wrap=False)
        toolbar = create_hbox(self._description, caption, self.amount_selector.box)
        toolbar.setStretch(0, 1)
        self.setLayout(create_vbox(toolbar, create_scroll_area(create_vbox(self.tables, None))))

    def show_run(self, run: Run, classes: Sequence[str]) -> None:
        totals = compute_totals(self._page.project, run)
        self._description.setText(totals.description)
        self.amount_selector.show_run(run)
        self.tables.show_tables(totals.build_tables()[::-1], classes)


class RulesPanel(QWidget):
    """A run's own rules or its surrogate rules. Selecting a rule filters the rows."""

    filter_selected = Signal(str, object)  # A title, and a `RowFilter` or None.
    rule_adopted = Signal(str, str)  # Its query and class.

    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page
        self.run: Run | None = None
        self.summary = create_label()
        tooltip = "Fit a short list of if-then rules to this result's labels."
        self.explain_button = create_button(
            "Explain with rules", tooltip, self._fit_surrogate, "primary"
        )
        tooltip = "Make the selected rule one of your own, after a preview."
        self.adopt_button = create_button("Adopt…", tooltip, self._adopt_rule)
        self.adopt_button.setEnabled(False)
        self.copy_button = create_button("Copy", "Copy the rules as text.", self._copy_rules)
        self.export_button = create_button(
            "Export rules…", "Write the rules as a table.", self._export_rules
        )
        self.rule_view = ResultTableView()
        self.rule_view.cell_selected.connect(self._emit_filter)
        self._empty_card = MessageCard("label", "See this result as rules")
        self._empty_card.add_row(self.explain_button)
        toolbar = create_hbox(self.summary, self.adopt_button, self.copy_button, self.export_button)
        toolbar.setStretch(0, 1)
        self._rule_list = wrap_layout(create_vbox(toolbar, self.rule_view))
        self.setLayout(create_vbox(self._rule_list, self._empty_card))

    def show_run(self, run: Run, classes: Sequence[str]) -> None:
        self.run, diagnostics = run, run.rule_list[0]
        self._rule_list.setVisible(diagnostics is not None)
        self._empty_card.setVisible(diagnostics is None)
        for label in (self.summary, self._empty_card.detail):
            label.setText(run.rules_summary)
        if diagnostics is not None and diagnostics.groups is not None:
            self.rule_view.show_table(compact_rule_table(diagnostics.groups), classes)
        self.adopt_button.setEnabled(bool(self.rule_view.get_selected_rows()))

    def _emit_filter(self, rule_index: int) -> None:
        rule_indices = self.run.rule_list[1] if self.run else None
        row_filter = None
        self.adopt_button.setEnabled(rule_index >= 0)
        if rule_indices is not None and rule_index >= 0:
            row_filter = partial(np.equal, rule_indices, rule_index)
        self.filter_selected.emit(f"Rule {rule_index + 1}", row_filter)

    def _adopt_rule(self) -> None:
        page, run = self._page, self.run
        assert run is not None

        def offer_rule(rule: LabelRule) -> None:
            self.rule_adopted.emit(rule.query, rule.class_name)

        convert_rule = partial(
            convert_learnt_rule, page.project, run, *self.rule_view.get_selected_rows()
        )
        page.start_job("Converting the rule", lambda _: convert_rule(), offer_rule)

    def _fit_surrogate(self) -> None:
        page, run = self._page, self.run
        assert run is not None

        def store_rules(explained_run: Run) -> None:
            for current_run in page.project.runs:  # It may have another threshold by now.
                if current_run.predictor is run.predictor and current_run.row_ids == run.row_ids:
                    updated_run = replace(
                        current_run,
                        surrogate=explained_run.surrogate,
                        surrogate_groups=explained_run.surrogate_groups,
                    )
                    page.session.apply_edit(
                        page.project.with_run(updated_run), "Explain with rules"
                    )

        page.start_job(
            "Fitting rules", partial(with_surrogate_rules, page.project, run), store_rules
        )

    def _copy_rules(self) -> None:
        diagnostics = self.run.rule_list[0] if self.run else None
        rules = annotate_rules(diagnostics) if diagnostics else []
        lines = (f"{number}. {rule}\n" for number, rule in enumerate(rules, 1))
        QGuiApplication.clipboard().setText("".join(lines))
        self._page.session.status_message_posted.emit("Copied the rules.")

    def _export_rules(self) -> None:
        diagnostics = self.run.rule_list[0] if self.run else None
        rule_table = diagnostics.groups if diagnostics else None
        assert rule_table is not None
        self._page.write_file(
            "Export the rules",
            "rules",
            dialogs.TABLE_FILE_TYPES,
            lambda path, _: write_result_tables([rule_table], path),
        )


class DiagnosticsPanel(QWidget):
    """A method's diagnostics. Selecting a cluster filters the rows."""

    filter_selected = Signal(str, object)  # A title, and a `RowFilter` or None.

    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self.notes = create_label()
        self._heading = create_label(role="heading")
        self.group_view = ResultTableView(fit_height=True)
        self.group_view.cell_selected.connect(self._emit_filter)
        self._result_tables = ResultTableStack()
        widgets = self.notes, self._heading, self.group_view, self._result_tables
        self.setLayout(create_vbox(create_scroll_area(create_vbox(*widgets, None))))

    def show_run(self, run: Run, classes: Sequence[str]) -> None:
        self.run, diagnostics = run, run.diagnostics
        notes = list(diagnostics.notes)
        if run.selection_diagnostics is not None:
            names = [feature.name for feature in run.predictor.features]
            notes.append(f"The selection kept {format_list(names, limit=30)}.")
        self.notes.setText("\n".join(notes))
        group_table = None if diagnostics.rules else diagnostics.groups
        self._heading.setVisible(group_table is not None)
        self.group_view.setVisible(group_table is not None)
        if group_table is not None:
            self._heading.setText(f"{group_table.title}. Select one for its rows.")
            self.group_view.show_table(group_table, classes)
        self._result_tables.show_tables(diagnostics.result_tables, classes)

    def _emit_filter(self, group_id: int) -> None:
        group_ids, group_table = self.run.groups if self.run else None, self.group_view.result_table
        if group_ids is None or group_id < 0:
            self.filter_selected.emit("", None)
        else:
            title = f"{group_table.header[0]} {group_table.format_cell(group_id, 0)}"
            self.filter_selected.emit(title, partial(np.equal, group_ids, group_id))
