"""Building a report's blocks from a project and some of its runs and studies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ssdesk import __version__
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list, format_percent, quote_text
from ssdesk.core.result_table import ResultTable
from ssdesk.data.text.embedding import NO_TEXT_MODEL
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.accuracy_tables import (
    CLASS_NOTE,
    build_accuracy_table,
    build_class_table,
    build_confusion_table,
    build_mistake_table,
    compute_confusion_shades,
    describe_estimate_method,
    get_confusion_matrix,
)
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.methods.hyperparameters import get_hyperparameter_specs
from ssdesk.methods.predictor import Diagnostics
from ssdesk.plots import selection, study
from ssdesk.plots.figure import Figure
from ssdesk.plots.result import build_map_figure
from ssdesk.project.command import format_run_command
from ssdesk.project.final_labels import STATUS_NAMES, FinalLabels, Status
from ssdesk.project.labels import LabelOrigin
from ssdesk.project.project import Project
from ssdesk.project.row_map import compute_row_map
from ssdesk.project.runs import Predictions, Run, SelectionRun
from ssdesk.project.table_summary import (
    build_column_table,
    format_redacted_notices,
    summarize_read_options,
)
from ssdesk.project.totals import Totals, compute_totals
from ssdesk.project.verified_labels import (
    RUN_ESTIMATE_NOTE,
    describe_verification,
)
from ssdesk.report.blocks import (
    Block,
    FigureRow,
    Heading,
    ListBlock,
    MatrixBlock,
    Paragraph,
    Report,
    TableBlock,
)
from ssdesk.report.redaction import (
    build_redacted_figures,
    redact_read_arguments,
    redact_study_warning,
    redact_table,
)
from ssdesk.report.summary import MAX_NOTES_LENGTH, build_summary
from ssdesk.report.tables import compact_rule_table, drop_columns, shorten_cell, shorten_rule

ReportItem = Run | SelectionRun | StudyResult

MAX_LISTED_ROWS = 200
_MAX_LISTED_COLUMNS = 200
_MAX_ROW_TABLE_COLUMNS = 30
_MAX_PRINTED_ROWS = 30  # Of a table of class scores, rules or clusters.
_MAX_PRINTED_CLASSES = 80  # Of a table of totals.
_MAX_FIGURE_VARIANTS = 2  # Of a figure that has one per class.
_MAX_MATRIX_CLASSES = 20  # More would exceed the page width.
_MAX_LISTED_CONFUSIONS = 20
_REDACTION_NOTE = "Rules and cluster descriptions are left out, since they quote words from cells."
_STALE_TEXT = "The data, labels or settings have changed since this run was made."
_STALE_WARNING = (
    f"{_STALE_TEXT} The totals are of the present labels, and the tests of the earlier."
)
_MATRIX_NOTE = "Each tested row is counted once. Those on the blue diagonal were answered right."
_WORKBOOK_HINT = "The Excel form of this report has the whole table."

# A map takes about a second, and the window builds the report again after each edit of its text.
_map_figures: WeakKeyDictionary[Predictions, Figure] = WeakKeyDictionary()


def build_report(
    project: Project | None,
    items: Sequence[ReportItem],
    *,
    with_rows: bool = False,
    with_details: bool = True,
) -> Report:
    """The summary is of the first labelling run in `items`. Without one, there are only details."""
    run = next((item for item in items if isinstance(item, Run)), None)
    summary = build_summary(project, run, compute_totals(project, run)) if project and run else []
    blocks: list[Block] = []
    if with_details or not summary:
        blocks += _iter_detail_blocks(project, items, run, with_rows)
    today, origin = date.today(), f"Made with ssdesk {__version__}"
    title = "ssdesk study"
    if project and not all(isinstance(item, StudyResult) for item in items):
        title = f"{'Labelling report' if run else 'Report'}: {project.table.source.name}"
    if run:
        origin += f", from run {run.number}"
    return Report(
        (project and project.report.title.strip()) or title,
        f"{today.day} {today:%B %Y}  ·  {origin}",
        blocks,
        project.labels.classes if project else (),
        summary,
    )


def describe_text_model(run: Run | SelectionRun) -> str:
    """Return a sentence that names the run's embedding model, or "" for a run without text."""
    if run.text_model == NO_TEXT_MODEL:
        return "Text was read with n-grams alone."
    return f"Text was read with {run.text_model}." if run.text_model else ""


def _iter_detail_blocks(
    project: Project | None, items: Sequence[ReportItem], summarized: Run | None, with_rows: bool
) -> Iterator[Block]:
    notes = project.report.notes.strip() if project else ""
    if notes and (summarized is None or len(notes) > MAX_NOTES_LENGTH):
        yield from (Heading("Notes"), Paragraph(notes))
    includes_words = project is None or project.report.includes_words
    for item in items:
        yield Heading(f"Details of {item.title}" if item is summarized else item.title)
        if isinstance(item, StudyResult):
            yield Paragraph(item.summary, "summary")
            yield from (Paragraph(redact_study_warning(text), "warning") for text in item.warnings)
            yield from _iter_figure_rows(study.build_study_figures(item), max_variants=1)
            yield from (Paragraph(note, "note") for note in item.published_notes)
            yield from map(TableBlock, item.result_tables)
        elif project:
            if project.is_stale(item):
                yield Paragraph(_STALE_WARNING if isinstance(item, Run) else _STALE_TEXT, "warning")
            if isinstance(item, SelectionRun):
                yield from _iter_selection_blocks(item, includes_words)
            else:
                yield from _iter_run_blocks(project, item, with_rows)
    if project and not all(isinstance(item, StudyResult) for item in items):
        yield from _iter_data_blocks(project, with_rows)
    yield from _iter_reproducibility_blocks(project, items)


def _describe_acceptance(final_labels: FinalLabels, run: Run) -> str:
    confidences = final_labels.confidence[final_labels.status == Status.PREDICTED]
    unsure_count = int(np.count_nonzero(final_labels.status == Status.UNSURE))
    limit = f"confidence under {100 * run.threshold:.10g}%"
    if run.estimate is None:
        limit = f"score under {run.threshold:.10g}"
    criterion = f"a {limit}, or unlike any labelled row"
    if not unsure_count:
        return f"No row is marked unsure ({criterion})."
    text = f"{format_count(unsure_count, 'row is', 'rows are')} marked unsure ({criterion})."
    if len(confidences) and run.estimate is not None:  # Otherwise they are not validated.
        mean_confidence = format_percent(float(confidences.mean(dtype=np.float64)))
        text += f" The other new labels have a mean confidence of {mean_confidence}."
    return text


def _iter_data_blocks(project: Project, with_rows: bool) -> Iterator[Block]:
    table, labels = project.table, project.labels
    target_text = f" in the column {quote_text(table.target.name)}" if table.target else ""
    sentences = [
        f"{table.source.name} has {format_count(table.row_count, 'row')} and "
        f"{format_count(len(table.columns), 'column')}, with "
        f"{format_count(len(table.features), 'feature')} to learn from.",
        f"{format_count(labels.labelled_count, 'row carries', 'rows carry')} a label{target_text}.",
    ]
    if reviewed_count := int(labels.is_reviewed.sum()):
        sentences.append(
            f"Of these, {format_count(reviewed_count, 'was', 'were')} given or checked in ssdesk."
        )
    if labels.hidden is not None:
        sentences.append("The file's other labels were hidden, and serve only to score the result.")
    if summary := summarize_read_options(table):
        sentences.append(f"How it was read: {summary}.")
    yield from (Heading("The data"), Paragraph(" ".join(sentences)))
    notices = table.notices if with_rows else format_redacted_notices(table)
    if notices:
        yield ListBlock(notices)
    column_table = build_column_table(table, _MAX_LISTED_COLUMNS)
    if len(table.columns) > _MAX_LISTED_COLUMNS:
        column_table = replace(column_table, title=f"The first {_MAX_LISTED_COLUMNS} columns")
    yield TableBlock(column_table)
    if project.rules and project.report.includes_words:
        yield _build_abridged_block(_build_user_rule_table(project))


def _build_user_rule_table(project: Project) -> ResultTable:
    labels = project.labels
    assert labels.rule_indices is not None
    rule_indices = labels.rule_indices[labels.origin == LabelOrigin.RULE]
    counts = np.bincount(rule_indices, minlength=len(project.rules)).tolist()
    rows = tuple(
        (index + 1, rule.query, rule.class_name, counts[index])
        for index, rule in enumerate(project.rules)
    )
    return ResultTable("Rules written by hand", ("No.", "Rule", "Class", "Rows labelled"), rows)


def _build_abridged_block(table: ResultTable, *unprinted_columns: str) -> TableBlock:
    """A page gets a bounded number of rows, and of the values that a cell lists."""
    printed = drop_columns(table, *unprinted_columns)
    rows = tuple(
        tuple(shorten_rule(cell) if isinstance(cell, str) else cell for cell in row)
        for row in printed.rows[:_MAX_PRINTED_ROWS]
    )
    notes = ["Long lists of values are shortened."] * (rows != printed.rows[: len(rows)])
    if len(rows) < len(table.rows):
        notes.append(f"These are the first {len(rows)} of {len(table.rows):,} rows.")
    note = " ".join([*notes, _WORKBOOK_HINT]) if notes else ""
    return TableBlock(table, replace(printed, rows=rows), note)


def _iter_run_blocks(project: Project, run: Run, with_rows: bool) -> Iterator[Block]:
    totals, includes_words = compute_totals(project, run), project.report.includes_words
    method_summary = run.pipeline_config.method.estimator_class.summary
    yield Paragraph(f"{method_summary} {describe_text_model(run)}".strip(), "note")
    yield from (Heading("Totals", 2), Paragraph(totals.description))
    yield from map(_build_totals_block, totals.build_tables())
    yield Heading("How it was tested", 2)
    yield from _iter_accuracy_blocks(run, totals)
    rules = run.rule_list[0]
    if rules is not None and not includes_words:
        yield from (Heading("The rules", 2), Paragraph(_REDACTION_NOTE, "note"))
    elif rules is not None and rules.groups is not None:
        yield from (Heading("The rules", 2), Paragraph(run.rules_summary))
        title = format_count(len(rules.groups.rows), "rule")
        # A rule's text ends with its class.
        yield _build_abridged_block(replace(compact_rule_table(rules.groups), title=title), "Class")
        yield Paragraph(" ".join(rules.notes), "note")
    if run.selection_diagnostics is not None:
        names = [feature.name for feature in run.predictor.features]
        yield Heading("The columns that it used", 2)
        yield Paragraph(f"The selection kept {format_list(names, limit=_MAX_LISTED_COLUMNS)}.")
        yield from _iter_diagnostics_blocks(run.selection_diagnostics, includes_words)
    yield Heading("What the method found", 2)
    yield from _iter_map_blocks(project, run)
    yield from _iter_diagnostics_blocks(run.diagnostics, includes_words, run.predictor.features)
    if with_rows:
        yield TableBlock(_build_row_table(project, totals.final_labels))


def _build_totals_block(table: ResultTable) -> TableBlock:
    """A page has the largest classes first, and a total row, which would distort a sheet's sums."""
    sums = np.array([row[1] for row in table.rows])
    order = np.argsort(-np.abs(sums), kind="stable")
    rows = [table.rows[index] for index in order[:_MAX_PRINTED_CLASSES]]
    padding, note = [""] * (len(table.header) - 2), ""
    if len(others := sums[order[_MAX_PRINTED_CLASSES:]]):
        name = format_count(len(others), "other class", "other classes")
        rows.append((name, others.sum().item(), *padding))
        note = _WORKBOOK_HINT
    rows.append(("All classes", sums.sum().item(), *padding))
    return TableBlock(table, replace(table, rows=tuple(rows)), note)


def _iter_accuracy_blocks(run: Run, totals: Totals) -> Iterator[Block]:
    estimate, is_biased = run.validation, run.selection_bias is not None
    if verified := totals.verified_accuracy:
        yield Paragraph(f"{verified} {describe_verification(verified)}")
        if estimate is None:  # The run's summary would ask for a needless spot check.
            return
        yield Paragraph(RUN_ESTIMATE_NOTE)
    elif totals.basis != "stale":
        yield Paragraph(run.summary)
    if totals.basis in ("estimated", "unknown"):
        yield Paragraph(_describe_acceptance(totals.final_labels, run))
    if warnings := [*filter(None, [run.unlabelled_group_summary]), *run.warnings]:
        yield ListBlock(warnings)
    if estimate is not None:
        yield TableBlock(build_accuracy_table(estimate, run.classes, run.true_accuracy, is_biased))
        yield Paragraph(describe_estimate_method(estimate, is_biased), "note")
    classes = totals.classes if run.estimate is None else run.classes
    counts = (each[: len(classes)] for each in totals.count_rows_per_class())
    yield _build_abridged_block(build_class_table(run.estimate, classes, *counts))
    if run.estimate is not None:
        yield Paragraph(CLASS_NOTE, "note")
    if estimate is not None:
        yield from _iter_confusion_blocks(estimate, run.classes)


def _iter_confusion_blocks(estimate: AccuracyEstimate, classes: tuple[str, ...]) -> Iterator[Block]:
    confusion = get_confusion_matrix(estimate, classes)
    if len(classes) <= _MAX_MATRIX_CLASSES:
        table = build_confusion_table(estimate, classes)
        table = replace(table, title=f"Confusion matrix: {table.title.lower()}")
        yield MatrixBlock(table, compute_confusion_shades(confusion))
        yield Paragraph(_MATRIX_NOTE, "note")
    elif (table := build_mistake_table(confusion, classes, _MAX_LISTED_CONFUSIONS)).rows:
        yield TableBlock(table)


def _iter_map_blocks(project: Project, run: Run) -> Iterator[Block]:
    if (figure := _map_figures.get(run.predictions)) is None:
        try:
            figure = build_map_figure(run, compute_row_map(project, run))
        except UserError:  # A column of the run has changed its kind, or the text model is lost.
            return
        _map_figures[run.predictions] = figure
    yield FigureRow([figure])


def _iter_selection_blocks(run: SelectionRun, includes_words: bool) -> Iterator[Block]:
    yield Paragraph(run.result.summary, "summary")
    yield from (Paragraph(warning, "warning") for warning in run.result.warnings)
    selector_summary = run.selector.estimator_class.summary
    yield Paragraph(f"{selector_summary} {describe_text_model(run)}".strip(), "note")
    column_names = format_list(run.result.columns, limit=_MAX_LISTED_COLUMNS)
    if column_names not in run.result.summary:
        yield Paragraph(f"Chosen: {column_names}.")
    yield from _iter_figure_rows(selection.build_selection_figures(run.result))
    yield from map(TableBlock, run.result.result_tables)
    yield Heading("What the search found", 2)
    yield from _iter_diagnostics_blocks(run.result.diagnostics, includes_words)


def _iter_diagnostics_blocks(
    diagnostics: Diagnostics, includes_words: bool, features: Sequence[Feature] = ()
) -> Iterator[Block]:
    if diagnostics.notes and not diagnostics.rules:  # A rule list's notes follow its table.
        yield Paragraph(" ".join(diagnostics.notes))
    yield from _iter_figure_rows(build_redacted_figures(diagnostics.snapshot, features))
    tables = list(diagnostics.result_tables)
    if diagnostics.groups is not None and not diagnostics.rules:
        tables.insert(0, diagnostics.groups)
    shown_tables = tables if includes_words else list(filter(None, map(redact_table, tables)))
    yield from map(_build_abridged_block, shown_tables)
    if shown_tables != tables:
        yield Paragraph(_REDACTION_NOTE, "note")


def _iter_figure_rows(
    figures: Sequence[Figure], max_variants: int = _MAX_FIGURE_VARIANTS
) -> Iterator[Block]:
    """Pair the figures, except those whose tick labels need the full width."""
    groups = groupby(figures, lambda figure: figure.title)
    selected = [figure for _, variants in groups for figure in [*variants][:max_variants]]
    for index, (figure, next_figure) in enumerate(pairwise(selected)):
        if figure.caption == next_figure.caption:  # Only the last of them shows the caption.
            selected[index] = replace(figure, caption="")
    for is_full_width, group in groupby(selected, _needs_full_width):
        group_figures, row_length = list(group), 1 if is_full_width else 2
        for start in range(0, len(group_figures), row_length):
            yield FigureRow(group_figures[start : start + row_length])


def _needs_full_width(figure: Figure) -> bool:
    return max(map(len, figure.y.tick_labels), default=0) > 16 or len(figure.x.tick_labels) > 12


def _build_row_table(project: Project, final_labels: FinalLabels) -> ResultTable:
    table, confidences = project.table, final_labels.confidence
    row_indices = np.argsort(confidences, kind="stable")[:MAX_LISTED_ROWS].tolist()
    columns = [column for column in table.columns if column is not table.target]
    del columns[_MAX_ROW_TABLE_COLUMNS:]
    rows = tuple(
        (
            index + 1,
            final_labels.classes[final_labels.class_codes[index]],
            STATUS_NAMES[final_labels.status[index]],
            None if np.isnan(confidences[index]) else round(float(confidences[index]), 3),
            *(shorten_cell(column.format_cell(index)) for column in columns),
        )
        for index in row_indices
    )
    header = (
        "Row",
        "Label",
        "Status",
        final_labels.confidence_title,
        *(column.name for column in columns),
    )
    scope = "The rows" if len(rows) == table.row_count else f"{len(rows)} rows"
    percent_columns = (3,) if final_labels.is_calibrated else ()
    return ResultTable(f"{scope}, the least sure first", header, rows, percent_columns)


def _iter_reproducibility_blocks(
    project: Project | None, items: Sequence[ReportItem]
) -> Iterator[Block]:
    yield Heading("How to repeat this")
    yield Paragraph(f"Written by ssdesk {__version__}. The same seed always gives the same result.")
    if project and not all(isinstance(item, StudyResult) for item in items):
        yield Paragraph(f"The SHA-256 checksum of {project.table.source.name}:")
        yield Paragraph(project.table.source.checksum, "command")
    for item in items:
        yield from [Heading(item.title, 2)] * (len(items) > 1)
        yield Paragraph("The command:")
        if isinstance(item, StudyResult):
            yield Paragraph(item.command, "command")
        elif project:
            if not project.report.includes_words:
                item = redact_read_arguments(item)
            yield Paragraph(format_run_command(project, item), "command")
            if item.read_arguments is None:
                text = "This needs the saved project, which holds the changes made in the window."
                yield Paragraph(text, "note")
            for config in item.estimator_configs:
                if config.estimator_class.citation:
                    yield Paragraph(f"To cite: {config.estimator_class.citation}", "note")
                yield TableBlock(_build_hyperparameter_table(config))


def _build_hyperparameter_table(config: EstimatorConfig) -> ResultTable:
    specs = get_hyperparameter_specs(config.estimator_class)
    rows = [
        (specs[name].label, specs[name].describe_value(value))
        for name, value in config.hyperparameters.items()
    ]
    rows.append(("Seed", str(config.seed)))
    title = f"Settings of {config.estimator_class.title}"
    return ResultTable(title, ("Setting", "Value"), tuple(rows))
