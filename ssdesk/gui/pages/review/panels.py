"""The Review page's cards: the start of the loop, its finish, and the progress beside the row."""

import math
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDoubleSpinBox, QProgressBar, QWidget

from ssdesk.core.formatting import format_count, format_exact_percent
from ssdesk.evaluation.verification import VerifiedAccuracy
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    MessageCard,
    create_button,
    create_card,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    set_combo_items,
    with_tooltip,
)
from ssdesk.gui.widgets.figures import FigureCard
from ssdesk.plots.result import build_learning_curve
from ssdesk.project.final_labels import has_current_classes
from ssdesk.project.learning_curve import select_comparable_runs
from ssdesk.project.project import Project
from ssdesk.project.review import summarize_spot_checks
from ssdesk.project.runs import Run
from ssdesk.project.verified_labels import describe_verification, get_verified_accuracy

_DEFAULT_TARGET_PERCENT = 95
_START_TEXT = (
    "ssdesk asks for one row at a time, learns from your answers, and checks itself on random "
    "rows. It stops when the target is met, with 95% confidence."
)
_COLD_START_TEXT = "No row has a label yet, so it begins with typical rows of each cluster."
_NO_ANNOTATIONS_TEXT = "Each label that you give here is kept at once."
type _Callback = Callable[[], None]


class StartCard(MessageCard):
    """Asks for the target accuracy. `start` takes it, or None to label without one."""

    def __init__(self, start: Callable[[float | None], None]) -> None:
        super().__init__("review", "Finish at a known accuracy")
        self._shown_target: float | None = None
        self.target_box = QDoubleSpinBox(minimum=50, maximum=100, decimals=1, suffix="%")
        self.target_box.setAccessibleName("Target accuracy")
        with_tooltip(self.target_box, "The share of the whole table that must be right.")
        self.start_button = create_button(
            "Start",
            "Label rows until the target is verified. You can stop and come back at any time.",
            lambda: start(round(self.target_box.value() / 100, 8)),
            "primary",
        )
        tooltip = "Label the rows that teach the model most, for as long as you like."
        self.no_target_button = create_button(
            "Label without a target", tooltip, partial(start, None), "link"
        )
        before, after = (
            create_label(text, wrap=False) for text in ("At least", "of all rows right")
        )
        self.add_row(before, self.target_box, after, self.start_button)
        self.add_row(self.no_target_button)
        self.reset()

    def reset(self) -> None:
        self._shown_target = None
        self.target_box.setValue(_DEFAULT_TARGET_PERCENT)

    def show_project(self, project: Project, is_idle: bool) -> None:
        target = project.target_accuracy
        if target is not None and target != self._shown_target:
            self.target_box.setValue(100 * target)
        self._shown_target = target
        self.start_button.setText("Start" if target is None else "Continue")
        sentences = [_START_TEXT]
        if not project.labels.labelled_count:
            sentences.append(_COLD_START_TEXT)
        elif is_idle and target is not None and get_verified_accuracy(project) is None:
            sentences.append("It is not yet met for the table as it is now.")
        self.detail.setText(" ".join(sentences))
        for button in (self.start_button, self.no_target_button):
            button.setEnabled(is_idle)


class FinishCard(MessageCard):
    def __init__(self, session: Session) -> None:
        super().__init__("review")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # A surplus Enter presses no button.
        open_page = session.page_requested.emit
        self.rows_button = create_button(
            "See the rows and export",
            "The Label page shows and exports the labels that were checked.",
            partial(open_page, "Label"),
            "primary",
        )
        tooltip = "The report begins with this statement."
        report_button = create_button("Write the report", tooltip, partial(open_page, "Report"))
        self.add_row(self.rows_button, report_button)

    def show_estimate(self, estimate: VerifiedAccuracy) -> None:
        self.heading.setText(str(estimate))
        self.detail.setText(describe_verification(estimate))


class ProgressPanel(QWidget):
    """The way to the target, the search for a class, and the latest run with the learning curve."""

    def __init__(
        self, change_target: _Callback, restore_skips: _Callback, find_rows: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._curve_runs: list[Run] | None = None
        self._run_summary, self._has_curve = "", False
        self._heading = create_label(role="heading")
        self.target_button = create_button(
            "", "The labels and checks so far count toward any target.", change_target, "link"
        )
        self._bar = QProgressBar(textVisible=False)
        self._bar.setAccessibleName("Progress toward the target")
        self.forecast, self._counts = create_label(role="summary"), create_label(role="muted")
        tooltip = "Until they have a label, skipped rows count as wrong."
        self.restore_button = create_button("", tooltip, restore_skips, "link")
        title_row = create_hbox(self._heading, self.target_button)
        title_row.setStretch(0, 1)
        restore_row = create_hbox(self.restore_button, None)
        progress_card = create_card(
            create_vbox(title_row, self._bar, self.forecast, self._counts, restore_row, spacing=6)
        )
        self.class_box = create_combo_box("The class to look for.")
        self.search_button = create_button(
            "Find",
            "Ask next for the unlabelled rows that most probably have this class.",
            lambda: find_rows(self.class_box.currentText()),
        )
        search_row = create_hbox(self.class_box, self.search_button)
        search_row.setStretch(0, 1)
        self._search_card = create_card(
            create_vbox(create_label("Find more of this class", "heading"), search_row, spacing=6)
        )
        self.run_label = create_label()
        run_heading = create_label("The latest run, on the unlabelled rows", "heading")
        self._run_card = create_card(create_vbox(run_heading, self.run_label, spacing=6))
        self.curve = FigureCard()
        layout = create_vbox(progress_card, self._search_card, self._run_card, self.curve)
        layout.setStretch(3, 1)
        layout.addStretch(0)  # Fills the space while the learning curve is hidden.
        self.setLayout(layout)
        self.setFixedWidth(330)

    def show_estimate(self, estimate: VerifiedAccuracy, *, can_change_target: bool) -> None:
        target, remaining_count = estimate.target_accuracy, estimate.remaining_count
        self._heading.setText(
            "Your labels"
            if target is None
            else f"Target: {format_exact_percent(target)} of all rows"
        )
        self.target_button.setText("Set a target" if target is None else "Change")
        self.target_button.setVisible(can_change_target)
        self._bar.setVisible(target is not None)
        self._bar.setMaximum(max(1, estimate.label_count + (remaining_count or 0)))
        self._bar.setValue(0 if remaining_count is None else estimate.label_count)
        self.forecast.setVisible(target is not None)
        self.forecast.setText(_describe_forecast(estimate))
        rows_text = format_count(estimate.row_count, "row")
        text = f"{estimate.label_count:,} of {rows_text} labelled one by one"
        if estimate.check_count:
            text += f", {estimate.check_count:,} of them as random checks"
        self._counts.setText(f"{text}." if estimate.label_count else _NO_ANNOTATIONS_TEXT)
        skipped_text = format_count(estimate.skipped_count, "skipped row")
        self.restore_button.setText(f"Ask for the {skipped_text} again")
        self.restore_button.setVisible(bool(estimate.skipped_count))

    def show_project(self, project: Project, is_idle: bool) -> None:
        classes = sorted(project.labels.classes, key=str.casefold)
        set_combo_items(self.class_box, classes)
        self._search_card.setVisible(bool(classes))
        self.search_button.setEnabled(is_idle)
        runs = [run for run in project.runs if has_current_classes(project, run)]
        if runs != self._curve_runs:
            self._curve_runs = runs
            self._run_summary = f"{runs[-1].title}. {runs[-1].summary}" if runs else ""
            comparable_runs = select_comparable_runs(runs)
            self._has_curve = sum(run.estimate is not None for run in comparable_runs) > 1
            self.curve.draw(build_learning_curve(comparable_runs))
        paragraphs = [self._run_summary]
        spot_check_text = summarize_spot_checks(project, runs[-1]) if runs else ""
        if runs:
            stale_text = "Run again to take in your changes." * project.is_stale(runs[-1])
            paragraphs.append(spot_check_text or stale_text)
        self.run_label.setText("\n\n".join(filter(None, paragraphs)))
        # Toward a target, a run without a figure would only ask for a needless spot check.
        has_figure = bool(runs) and (runs[-1].validation is not None or bool(spot_check_text))
        self._run_card.setVisible(has_figure or (bool(runs) and project.target_accuracy is None))
        self.curve.setVisible(self._has_curve)


def _describe_forecast(estimate: VerifiedAccuracy) -> str:
    if estimate.is_verified:
        return "The target is verified."
    if (count := estimate.remaining_count) is None:
        return "The next rows will show about how many labels remain."
    rounded_count = round(count, min(0, 2 - len(str(count))))  # Two significant digits.
    rounded_count = min(rounded_count, estimate.row_count - estimate.label_count)
    text = f"About {format_count(rounded_count, 'label')} to go."
    if estimate.check_count:
        return f"{text} The checks prove {math.floor(100 * estimate.lower_bound)}% so far."
    return f"{text} That changes as the model learns."
