"""The head of the Label page: the accuracy, what it is about, and a bar of the rows by status."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from PySide6.QtCore import QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractButton, QFrame, QSizePolicy, QWidget

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.formatting import format_count, format_exact_percent, format_list, format_percent
from ssdesk.evaluation.cross_validation import MIN_SCORED_LABELS
from ssdesk.gui.pages.label import rows
from ssdesk.gui.widgets.basic import (
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
    wrap_layout,
)
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import Theme, get_current_theme
from ssdesk.project.final_labels import FinalLabels, Status, has_current_classes
from ssdesk.project.project import Project
from ssdesk.project.runs import SPOT_CHECK_SIZE, Run
from ssdesk.project.verified_labels import describe_verification, get_verified_accuracy

_TEXT_LINE_COUNT = 4
_HEADLINE_FONT_SCALE, _COUNT_FONT_SCALE = 1.12, 1.2
_BAR_HEIGHT, _MIN_SEGMENT_WIDTH, _SEGMENT_SPACING = 10, 4, 2


class ResultSummary(NamedTuple):
    state: Literal["no-run", "estimated", "withheld", "verified", "updating", "stale"]
    figure: str
    qualifier: str  # Under the figure, such as its interval.
    headline: str
    detail: str
    accuracy: float | None = None  # Only a figure that holds for the present labels.


def summarize_result(project: Project, run: Run | None, *, is_updating: bool) -> ResultSummary:
    """`is_updating` says that a refresh will replace `run`."""
    if run is None:
        count = len(project.labels.given) - project.labels.labelled_count
        headline = "Press Run to fill in the missing labels"
        if not project.labels.labelled_count:
            headline = "Label a few rows of each class, then press Run"
        elif not count:
            headline = "Press Run to see how well the labels can be learnt"
        detail = "To label a row or a selection yourself, type its class."
        return ResultSummary("no-run", f"{count:,}", "to label", headline, detail)
    verified = get_verified_accuracy(project) if has_current_classes(project, run) else None
    if verified is not None and (target := verified.target_accuracy) is not None:
        figure = f"≥ {format_exact_percent(target)}"
        detail = describe_verification(verified)
        return ResultSummary("verified", figure, "verified", str(verified), detail, target)
    if not project.is_stale(run):
        return _describe_current_run(run)
    former = f"was {format_percent(run.estimate.accuracy)}" if run.estimate else ""
    if is_updating:
        detail = "Their accuracy is measured again when you pause."
        return ResultSummary(
            "updating", "Updating…", former, "The predictions follow your edits", detail
        )
    headline = "The accuracy of these predictions is not known"
    detail = "The rows, labels or settings have changed since this run."
    if run.estimate is not None:
        detail += f" Its estimate of {format_percent(run.estimate.accuracy)} no longer holds."
    return ResultSummary("stale", "Out of date", "", headline, detail)


def _describe_current_run(run: Run) -> ResultSummary:
    predicted_count, estimate = len(run.given) - run.labelled_count, run.estimate
    subject = f"the {format_count(predicted_count, 'filled-in row')}"
    sentences = []
    if not predicted_count:
        subject, sentences = "new rows", ["Every row has a label already."]
    if missed_classes := run.missed_classes:
        sentences.append(f"It misses most rows of {format_list(missed_classes, 3)}.")
    if run.true_accuracy is not None:
        true_text = format_percent(run.true_accuracy)
        sentences.append(f"Against the hidden labels, {true_text} are right.")
    if estimate is None:
        reason = (
            f"An estimate takes {MIN_SCORED_LABELS} labels that can be tested. Rules, bulk labels "
            "and the rows that Review asks for do not count."
        )
        sentences.insert(0, run.selection_bias.description if run.selection_bias else reason)
        headline = f"The accuracy of {subject} is not known"
        return ResultSummary("withheld", "No estimate", "", headline, " ".join(sentences))
    headline = f"Expected accuracy of {subject}"
    if estimate.is_spot_check:
        headline += f", by {len(estimate.y_true):,} random checks"
    baseline_text = format_percent(estimate.baseline_accuracy)
    sentences.append(f"A model of the labelled rows alone gets {baseline_text}.")
    # A perfect score on a few labels does not imply 100%.
    figure = "> 99%" if estimate.accuracy > 0.995 else format_percent(estimate.accuracy)
    interval = f"{format_percent(estimate.low)} to {format_percent(estimate.high)}"
    return ResultSummary(
        "estimated", figure, interval, headline, " ".join(sentences), estimate.accuracy
    )


class _Segment(NamedTuple):
    caption: str
    filter_title: str
    tooltip: str
    get_colour: Callable[[Theme], QColor]


_SEGMENTS = (
    _Segment(
        "given",
        rows.GIVEN_FILTER,
        "List the rows with a label from the file or from you.",
        lambda theme: theme.create_tint(theme.ink, 0.9),
    ),
    _Segment(
        "by rules",
        rows.RULE_FILTER,
        "List the rows that your rules label.",
        lambda theme: theme.create_tint(theme.ink, 0.45),
    ),
    _Segment(
        "accepted",
        rows.ACCEPTED_FILTER,
        "List the predictions that reach the least confidence.",
        lambda theme: QColor(theme.accent),
    ),
    _Segment(
        "unsure",
        rows.UNSURE_FILTER,
        "List the predictions of low confidence, and those of unusual rows.",
        lambda theme: QColor(theme.warning),
    ),
    _Segment(
        "unlabelled",
        rows.UNLABELLED_FILTER,
        "List the rows that have no label yet.",
        lambda theme: QColor(theme.border),
    ),
)


def _count_statuses(labels: FinalLabels) -> dict[str, int]:
    """The number of rows in each segment of the bar, by its caption."""
    is_labelled = labels.class_codes != UNLABELLED
    counts = np.bincount(labels.status[is_labelled], minlength=len(Status)).tolist()
    return {
        "given": sum(counts[: Status.RULE]),
        "by rules": counts[Status.RULE],
        "accepted": counts[Status.PREDICTED],
        "unsure": counts[Status.UNSURE],
        "unlabelled": len(is_labelled) - sum(counts),
    }


def _scale_font(font: QFont, scale: float) -> QFont:
    scaled = QFont(font)
    scaled.setPointSizeF(font.pointSizeF() * scale)
    scaled.setWeight(QFont.Weight.DemiBold)
    return scaled


class _StatusBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Mapping[str, int] = {}
        self.setFixedHeight(_BAR_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        segments = [segment for segment in _SEGMENTS if self.counts.get(segment.caption)]
        shared_width = self.width() + _SEGMENT_SPACING
        shared_width -= len(segments) * (_MIN_SEGMENT_WIDTH + _SEGMENT_SPACING)
        outline, left, total = QPainterPath(), 0.0, sum(self.counts.values())
        outline.addRoundedRect(QRectF(self.rect()), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for segment in segments:
                width = _MIN_SEGMENT_WIDTH + shared_width * self.counts[segment.caption] / total
                path = QPainterPath()
                path.addRect(left, 0, width, _BAR_HEIGHT)
                painter.fillPath(path & outline, segment.get_colour(get_current_theme()))
                left += width + _SEGMENT_SPACING


class _CountButton(QAbstractButton):
    """An entry of the bar's legend: a count above a swatch and a caption."""

    _MARGIN, _SWATCH_WIDTH = 5, 13

    def __init__(self, segment: _Segment) -> None:
        super().__init__()
        self._segment = segment
        with_tooltip(self, segment.tooltip)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def show_count(self, count: int) -> None:
        self.setText(f"{count:,}")
        self.setAccessibleName(f"{count:,} {self._segment.caption}")
        self.setVisible(bool(count))

    def sizeHint(self) -> QSize:
        count_size = QFontMetrics(_scale_font(self.font(), _COUNT_FONT_SCALE)).size(0, self.text())
        caption_size = self.fontMetrics().size(0, self._segment.caption)
        width = max(count_size.width(), caption_size.width() + self._SWATCH_WIDTH)
        return QSize(width + 2 * self._MARGIN, count_size.height() + caption_size.height() + 4)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, line_height = get_current_theme(), self.fontMetrics().height()
        content = self.rect().adjusted(self._MARGIN, 2, 0, -2)
        caption_rect = content.adjusted(self._SWATCH_WIDTH, content.height() - line_height, 0, 0)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.accent if self.hasFocus() else "transparent"))
            painter.setBrush(theme.create_tint(theme.accent, 0.16 * self.underMouse()))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(self._segment.get_colour(theme))
            painter.drawRoundedRect(
                QRect(content.left(), caption_rect.center().y() - 3, 9, 9), 2, 2
            )
            painter.setPen(QColor(theme.muted))
            painter.drawText(caption_rect, self._segment.caption)
            painter.setPen(QColor(theme.ink))
            painter.setFont(_scale_font(self.font(), _COUNT_FONT_SCALE))
            painter.drawText(content, self.text())


class _SummaryText(QWidget):
    """A headline above a detail, which is elided to the widget's size and then has a tooltip."""

    def __init__(self) -> None:
        super().__init__()
        self._detail = ""
        self.headline_label, self.detail_label = create_label(), create_label()
        self.headline_label.setFont(_scale_font(self.font(), _HEADLINE_FONT_SCALE))
        for label in (self.headline_label, self.detail_label):
            label.setParent(self)  # Without a layout, so that no text can change the card's size.
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def show_texts(self, headline: str, detail: str) -> None:
        self._detail = detail
        self.headline_label.setText(headline)
        self._fit_text()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_text()

    def _fit_text(self) -> None:
        detail, label, width = self._detail, self.detail_label, self.width()
        headline_height = self.headline_label.heightForWidth(width) + 2

        def try_length(length: int) -> bool:
            """Show the start of the detail, and return whether it overflows."""
            label.setText(detail if length == len(detail) else f"{detail[:length].rstrip()}…")
            return headline_height + label.heightForWidth(width) > self.height()

        if is_elided := try_length(len(detail)):
            try_length(max(0, bisect_left(range(len(detail)), True, key=try_length) - 1))
        label.setToolTip(to_rich_text(detail if is_elided else ""))
        detail_height = label.heightForWidth(width)
        top = max(0, self.height() - headline_height - detail_height) // 2
        self.headline_label.setGeometry(0, top, width, headline_height)
        label.setGeometry(0, top + headline_height, width, detail_height)


class SummaryCard(QFrame):
    """Its height is the same in every state, so that no refresh moves the rows below it."""

    filter_requested = Signal(str)  # The title of a row filter.

    def __init__(self, start_spot_check: Callable[[], None], run: Callable[[], None]) -> None:
        super().__init__()
        self.summary: ResultSummary | None = None
        self.setProperty("card", True)
        self.figure_label = create_label(wrap=False)
        self.qualifier_label = create_label(role="muted", wrap=False)
        tooltip = "Label some rows drawn at random, which shows how right the rest are."
        self.check_button = create_button(
            f"Check {SPOT_CHECK_SIZE} rows", tooltip, start_spot_check, "primary"
        )
        tooltip = "Run the chosen method on the table as it is now."
        self.run_button = create_button("Run again", tooltip, run, "primary")
        buttons = self.check_button, self.run_button
        figure_column = wrap_layout(
            create_vbox(None, self.figure_label, self.qualifier_label, *buttons, None, spacing=0)
        )
        figure_column.setMinimumWidth(self.check_button.sizeHint().width() + 10)
        for label in (self.figure_label, self.qualifier_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.text_view = _SummaryText()
        self.bar = _StatusBar()
        self.count_buttons = {segment.caption: _CountButton(segment) for segment in _SEGMENTS}
        for segment, button in zip(_SEGMENTS, self.count_buttons.values(), strict=True):
            button.clicked.connect(
                lambda _=False, title=segment.filter_title: self.filter_requested.emit(title)
            )
        legend = create_hbox(*self.count_buttons.values(), None, spacing=6)
        status_column = create_vbox(None, self.bar, legend, None, spacing=5)
        layout = create_hbox(figure_column, self.text_view, status_column, spacing=18)
        layout.setStretch(1, 5)
        layout.setStretch(2, 3)
        layout.setContentsMargins(12, 4, 16, 4)
        self.setLayout(layout)
        self.setFixedHeight(_TEXT_LINE_COUNT * (self.fontMetrics().lineSpacing() + 1) + 18)

    def show_summary(self, summary: ResultSummary, labels: FinalLabels) -> None:
        self.bar.counts = counts = _count_statuses(labels)
        self.bar.update()
        for caption, button in self.count_buttons.items():
            button.show_count(counts[caption])
        has_predictions = bool(counts["accepted"] or counts["unsure"])
        self.check_button.setVisible(summary.state == "withheld" and has_predictions)
        self.run_button.setVisible(summary.state == "stale")
        if summary == self.summary:
            return
        self.summary = summary
        is_number = summary.accuracy is not None or summary.state == "no-run"
        self.figure_label.setProperty("role", "figure" if is_number else "title")
        self.style().polish(self.figure_label)
        self.figure_label.setText(summary.figure)
        self.figure_label.setContentsMargins(0, 0, 0, 0 if is_number else 6)
        self.qualifier_label.setText(summary.qualifier)
        self.qualifier_label.setVisible(bool(summary.qualifier))
        self.qualifier_label.setToolTip(
            to_rich_text("The 95% confidence interval." if summary.state == "estimated" else "")
        )
        self.text_view.show_texts(summary.headline, summary.detail)
