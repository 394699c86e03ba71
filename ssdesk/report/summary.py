"""A report's first page, for a reader who knows no statistics. Its length is bounded.

It holds the names of the file, columns and classes, and sums per class, but quotes no cell.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.formatting import format_count, format_list, format_percent, quote_text
from ssdesk.plots.theme import LIGHT
from ssdesk.project.final_labels import Status, has_current_classes
from ssdesk.project.project import Project
from ssdesk.project.runs import SPOT_CHECK_SIZE, Run
from ssdesk.project.totals import Measure, Totals, count_decimals, format_amount
from ssdesk.report.blocks import (
    BarSegment,
    Block,
    ChartCell,
    Heading,
    KeyFigure,
    KeyFigures,
    ListBlock,
    Paragraph,
    StackedBar,
    TotalsChart,
)
from ssdesk.report.tables import shorten_cell

MAX_NOTES_LENGTH = 500
_MAX_NOTES_LINES = 5
_MAX_CHART_ROWS = 10
_MAX_NAME_LENGTH = 48
_MAX_WARNINGS = 2
_MAX_WARNING_LENGTH = 260
_MAX_STEPS = 3
_LARGE_AMOUNT_COUNT = 20
_MIN_LARGE_AMOUNT_FRACTION = 0.15
_MAX_CHART_DIGITS = 7
_MAX_AXIS_RATIO = 2  # To the longest bar. A wider interval runs off the axis.
_SCALE_NAMES = {3: "thousands", 6: "millions", 9: "billions", 12: "trillions"}
_INTERVAL_CAPTION = (
    "Bars and bold figures add up the labels as exported. Lines and small figures allow for wrong "
    "labels: the true total lies in that range, with 95% confidence."
)
_UNCORRECTED_CAPTION = (
    "The figures add up the labels as exported, with no allowance for wrong ones."
)
_FILE_COLOUR, _RULE_COLOUR = "#14365c", "#009e73"
_ACCEPTED_COLOUR, _UNSURE_COLOUR = "#b9d1e8", "#e69f00"


def build_summary(project: Project, run: Run, totals: Totals) -> list[Block]:
    return list(_SummaryBuilder(project, run, totals).iter_blocks())


def _shorten_name(name: str) -> str:
    return shorten_cell(name, _MAX_NAME_LENGTH)


def _format_names(names: Sequence[str]) -> str:
    return format_list([_shorten_name(name) for name in names], 3)


class _SummaryBuilder:
    def __init__(self, project: Project, run: Run, totals: Totals) -> None:
        self._project, self._run, self._totals = project, run, totals
        status = totals.final_labels.status
        self._row_count = len(status)
        self._is_automatic: Bools = status >= Status.PREDICTED
        self._is_unsure: Bools = status == Status.UNSURE
        is_weak = status == Status.RULE
        if has_current_classes(project, run):
            is_weak = project.labels.is_weak
        self._is_manual: Bools = ~(self._is_automatic | is_weak)
        self._manual_count = int(self._is_manual.sum())
        self._reviewed_count = int((self._is_manual & (status == Status.REVIEWED)).sum())
        self._file_count = self._manual_count - self._reviewed_count
        self._weak_count = int(is_weak.sum())
        self._automatic_count = int(self._is_automatic.sum())
        self._unsure_count = int(self._is_unsure.sum())
        self._class_count = int(np.count_nonzero(totals.measures[0].sums))

    def iter_blocks(self) -> Iterator[Block]:
        yield KeyFigures(list(self._iter_key_figures()))
        yield Heading("What was labelled", 2)
        yield Paragraph(self._describe_table())
        if notes := self._project.report.notes.strip():
            is_short = (
                len(notes) <= MAX_NOTES_LENGTH and len(notes.splitlines()) <= _MAX_NOTES_LINES
            )
            yield Paragraph(notes if is_short else shorten_cell(notes, MAX_NOTES_LENGTH))
        yield _build_chart(self._totals)
        yield Heading("How far to trust it", 2)
        yield from self._iter_trust_blocks()
        yield Heading("How much was checked by hand", 2)
        yield Paragraph(self._describe_manual_labels())
        yield StackedBar(list(self._iter_segments()))
        yield Heading("What to do next", 2)
        yield ListBlock(list(self._iter_steps())[:_MAX_STEPS], is_numbered=True)

    def _iter_key_figures(self) -> Iterator[KeyFigure]:
        totals, estimate = self._totals, self._run.estimate
        classes = format_count(self._class_count, "class", "classes")
        yield KeyFigure(format_count(self._row_count, "row"), f"labelled, in {classes}")
        if (verified := totals.verified_accuracy) and verified.target_accuracy:
            percent = f"{100 * verified.target_accuracy:.10g}%"
            yield KeyFigure(f"At least {percent}", "of all labels are right")
        elif totals.basis == "estimated" and estimate:
            yield KeyFigure(_format_accuracy(estimate.accuracy), "of automatic labels are right")
        elif totals.basis == "complete":
            yield KeyFigure("No rows", "were labelled automatically")
        elif totals.basis == "stale":
            yield KeyFigure("Out of date", "accuracy must be measured again")
        else:
            yield KeyFigure("Not known", "how many labels are right")
        sources = ["beforehand"] * bool(self._file_count)
        sources += ["by hand"] * bool(self._reviewed_count or not sources)
        percent = format_percent(self._manual_count / self._row_count)
        caption = f"labelled {' or '.join(sources)} ({percent})"
        yield KeyFigure(format_count(self._manual_count, "row"), caption)

    def _describe_table(self) -> str:
        totals, target = self._totals, self._run.target
        column = f" under {quote_text(_shorten_name(target))}" if target else ""
        sources = self._project.table.sources
        source = _shorten_name(sources[0].file.name)
        if len(sources) > 1:
            source += f" and {format_count(len(sources) - 1, 'other file')}"
        text = f"Every row of {source} now has a class{column}."
        if self._automatic_count:
            text += (
                f" The program ssdesk labelled {format_count(self._automatic_count, 'row')} "
                "automatically, by learning from the others."
            )
        measure = totals.measures[-1]
        code, total = int(measure.sums.argmax()), measure.sums.sum()
        if total > 0 and measure.sums.min() >= 0:
            whole = "the rows" if totals.amounts is None else "the total amount"
            text += (
                f" As labelled, the largest class is {_format_names([totals.classes[code]])}, with "
                f"{format_percent(measure.sums[code] / total)} of {whole}."
            )
        return text

    def _iter_trust_blocks(self) -> Iterator[Block]:
        totals = self._totals
        if verified := totals.verified_accuracy:
            yield Paragraph(str(verified), "summary")
            text = "So many rows had a label that no further check was needed."
            if verified.check_count:
                checks = format_count(verified.check_count, "row")
                text = f"This was verified by checking {checks}, drawn at random."
            yield Paragraph(
                f"{text} Labels that people gave are taken as right.{self._get_amount_caveat()}"
            )
        elif totals.basis == "complete":
            yield Paragraph("No label was left to the program.", "summary")
            yield Paragraph("The labels are as right as their sources, which were not tested.")
        elif totals.basis == "stale":
            yield Paragraph(
                "These results are out of date, so no figure for their accuracy is given. The "
                "data, labels or settings have changed since the automatic labels were made.",
                "warning",
            )
        else:
            yield from self._iter_estimate_blocks()
            warnings = [shorten_cell(text, _MAX_WARNING_LENGTH) for text in self._run.warnings]
            if (omitted_count := len(warnings) - _MAX_WARNINGS) > 0:
                more = f"The full report has {format_count(omitted_count, 'more warning')}."
                warnings[_MAX_WARNINGS:] = [more]
            if warnings:
                yield ListBlock(warnings)

    def _iter_estimate_blocks(self) -> Iterator[Block]:
        run = self._run
        if estimate := run.estimate:
            yield Paragraph(
                f"{_format_accuracy(estimate.accuracy)} of the automatic labels are right "
                f"({format_percent(estimate.low)} to {format_percent(estimate.high)}, with 95% "
                "confidence).",
                "summary",
            )
            rows = format_count(len(estimate.y_true), "row")
            rows += " drawn at random" if estimate.is_spot_check else " of known class"
            text = (
                f"The program was tested on {rows}, without seeing their labels."
                f"{self._get_amount_caveat()}"
            )
            if run.missed_classes:
                text += f" The program misses most rows of {_format_names(run.missed_classes)}."
            if self._weak_count:
                text += " Labels given by a rule or in bulk are taken as right."
        else:
            yield Paragraph("No figure for the accuracy can be defended yet.", "warning")
            text = "Too few rows were labelled in a way that allows a fair test."
            if bias := run.selection_bias:
                text = (
                    "A test would mislead, since the labelled examples are not a fair sample. "
                    f"{shorten_cell(bias.difference.description)}"
                )
        if run.true_accuracy is not None:
            percent = format_percent(run.true_accuracy)
            text += f" Against labels that were held back, {percent} are right."
        yield Paragraph(text)

    def _get_amount_caveat(self) -> str:
        return "" if self._totals.amounts is None else " The figure counts rows, not amounts."

    def _compute_amount_fraction(self, rows: Bools | Ints) -> float | None:
        """Of the absolute amounts, so that a refund does not cancel a payment."""
        amounts = self._totals.amounts
        if amounts is None or not amounts.any():
            return None
        return float(np.abs(amounts[rows]).sum() / np.abs(amounts).sum())

    def _describe_manual_labels(self) -> str:
        if not self._manual_count:
            return "No row was labelled or checked by hand."
        parts = []
        if self._file_count:
            parts.append(f"{format_count(self._file_count, 'row')} came with a label")
        if self._reviewed_count:
            rows = format_count(self._reviewed_count, "row was", "rows were")
            parts.append(f"{rows} labelled or checked by hand")
        text = f"{', and '.join(parts)}."
        if (fraction := self._compute_amount_fraction(self._is_manual)) is not None:
            text += f" That covers {format_percent(fraction)} of the total amount."
        has_others = self._manual_count < self._row_count
        return f"{text} No one has checked the others." if has_others else text

    def _iter_segments(self) -> Iterator[BarSegment]:
        for name, count, colour in (
            ("Beforehand", self._file_count, _FILE_COLOUR),
            ("By hand", self._reviewed_count, LIGHT.accent),
            ("Rule or bulk", self._weak_count, _RULE_COLOUR),
            ("Automatic", self._automatic_count - self._unsure_count, _ACCEPTED_COLOUR),
            ("Automatic, unsure", self._unsure_count, _UNSURE_COLOUR),
        ):
            if count:
                yield BarSegment(f"{name}: {count:,}", count / self._row_count, colour)

    def _iter_steps(self) -> Iterator[str]:
        """The most useful first."""
        run, basis = self._run, self._totals.basis
        if basis == "stale":
            yield "Run the labelling again, and make a new report, before relying on these figures."
            return
        if basis == "complete":
            yield "Use the labels. They can also teach the program to label the next file."
            return
        if basis == "verified":
            yield "Use the labels: they meet the accuracy that was asked for."
        elif basis == "unknown":
            rows = format_count(min(SPOT_CHECK_SIZE, self._automatic_count), "row")
            yield f"Check {rows} drawn at random (a spot check), which measures the accuracy."
        if run.unlabelled_group and basis != "verified":
            yield (
                f"Look at a group of about {run.unlabelled_group.row_count:,} rows that resemble "
                "no example. They may need a class of their own."
            )
        if (fraction := self._compute_large_amount_fraction()) >= _MIN_LARGE_AMOUNT_FRACTION:
            yield (
                f"For firmer totals, check the {_LARGE_AMOUNT_COUNT} largest unchecked amounts: "
                f"they make up {format_percent(fraction)} of the total."
            )
        if basis == "estimated" and run.missed_classes:
            yield f"Label more examples of {_format_names(run.missed_classes)}."
        if self._unsure_count:
            rows = format_count(self._unsure_count, "row")
            opening = "To remove more errors, review" if basis == "verified" else "Review"
            yield f"{opening} the {rows} marked unsure, where mistakes are most likely."
        if basis == "estimated":
            yield "If this accuracy is enough, use the labels. If not, check more rows by hand."

    def _compute_large_amount_fraction(self) -> float:
        """The share of the largest automatically labelled amounts, if there are many others."""
        amounts, row_indices = self._totals.amounts, np.flatnonzero(self._is_automatic)
        if amounts is None or len(row_indices) < 10 * _LARGE_AMOUNT_COUNT:
            return 0
        order = np.argpartition(-np.abs(amounts[row_indices]), _LARGE_AMOUNT_COUNT)
        return self._compute_amount_fraction(row_indices[order[:_LARGE_AMOUNT_COUNT]]) or 0


def _format_accuracy(accuracy: float) -> str:
    """A perfect score on a few labels does not imply 100%."""
    return "Nearly all" if accuracy > 0.995 else f"About {format_percent(accuracy)}"


def _build_chart(totals: Totals) -> TotalsChart:
    """The largest classes by the last measure, one row for all others, and the total."""
    order = np.lexsort((-totals.measures[0].sums, -np.abs(totals.measures[-1].sums)))
    shown_count = len(order) if len(order) <= _MAX_CHART_ROWS else _MAX_CHART_ROWS - 1
    names = [shorten_cell(totals.classes[code]) for code in order[:shown_count]]
    if other_count := len(order) - shown_count:
        names.append(f"{other_count:,} other classes")
    titles, columns = zip(
        *(_build_chart_column(measure, order, shown_count) for measure in totals.measures),
        strict=True,
    )
    caption = _INTERVAL_CAPTION if totals.has_intervals else _UNCORRECTED_CAPTION
    if any(_is_outside_interval(measure, order[:shown_count]) for measure in totals.measures):
        caption += " A figure outside its range is one that the program over- or undercounts."
    return TotalsChart(titles, [*names, "Total"], columns, caption, totals.build_tables())


def _is_outside_interval(measure: Measure, class_codes: Ints) -> bool:
    if measure.corrected is None:
        return False
    _, low, high = measure.corrected
    return bool(((measure.sums < low) | (measure.sums > high))[class_codes].any())


def _build_chart_column(
    measure: Measure, order: Ints, shown_count: int
) -> tuple[str, list[ChartCell]]:
    shown, title = order[:shown_count], _shorten_name(measure.name)
    sums = measure.sums[shown]
    low, high = (each[shown] for each in measure.corrected[1:]) if measure.corrected else [sums] * 2
    extremes = np.array([min(0, low.min(), sums.min()), max(0, high.max(), sums.max())])
    limit = _MAX_AXIS_RATIO * np.abs(sums).max() or np.inf
    left, right = np.clip(extremes, -limit, limit)
    unplotted = [measure.sums[order[shown_count:]].sum()] * (shown_count < len(order))
    unplotted.append(measure.sums.sum())
    magnitude, exponent, decimal_count = np.abs([*extremes, *unplotted]).max(), 0, 0
    if measure.amount_column is not None:
        if magnitude >= 10**_MAX_CHART_DIGITS:
            exponent = 3 * ((int(math.log10(magnitude)) - _MAX_CHART_DIGITS) // 3 + 1)
            title += f", in {_SCALE_NAMES.get(exponent, f'units of 1e{exponent}')}"
        elif (measure.sums % 1).any():
            decimal_count = count_decimals(magnitude, 4)

    def format_value(value: float) -> str:
        return format_amount(value / 10.0**exponent, decimal_count)

    def get_span(*values: float) -> tuple[float, float]:
        start, end = (float((value - left) / (right - left or 1)) for value in sorted(values))
        return start, end

    cells = [ChartCell(format_value(value), bar=get_span(0, value)) for value in sums]
    if measure.corrected:
        for index, bounds in enumerate(zip(low, high, strict=True)):
            rounded = _round_outward(*bounds) if measure.amount_column else bounds
            text = " to ".join(map(format_value, rounded))
            cells[index] = cells[index]._replace(interval_text=text, interval=get_span(*bounds))
    return title, [*cells, *(ChartCell(format_value(value)) for value in unplotted)]


def _round_outward(low: float, high: float) -> tuple[float, float]:
    """Round the bounds to three significant digits of the interval's width."""
    if high <= low:
        return low, high
    step = 10.0 ** (math.floor(math.log10(high - low)) - 2)
    return math.floor(low / step) * step, math.ceil(high / step) * step
