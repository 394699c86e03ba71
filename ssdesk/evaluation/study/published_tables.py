"""Result tables that set a paper's published figures beside those of a study of its protocol."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.evaluation.study.analysis import StudyAnalysis, get_base_table_name
from ssdesk.evaluation.study.plan import METRICS, LabelBudget, format_short_budget
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.publications import Publication


class _ScorePair(NamedTuple):
    """Fractions are in percent, as published."""

    table: str
    budget: LabelBudget
    metric: str
    method: str
    published: float
    measured: float  # The best run's where the paper gives that, and otherwise the mean.
    means: dict[str, float]  # Of every method of the study.


def build_published_tables(analysis: StudyAnalysis) -> tuple[ResultTable, ...]:
    """If the study has none of the paper's experiments, list the published means alone."""
    publication = find_protocol(analysis.plan.protocol).publication
    if publication is None or analysis.paired_cells.empty:
        return ()
    pairs = list(_iter_score_pairs(analysis, publication))
    if not pairs:
        return (_build_unmatched_table(publication),)
    tables = (
        _build_detail_table(analysis, publication, pairs),
        _build_mean_table(analysis, publication, pairs),
    )
    return tuple(_fold_constant_metric(table) for table in tables if table.rows)


def describe_publication(analysis: StudyAnalysis) -> tuple[str, ...]:
    protocol = find_protocol(analysis.plan.protocol)
    if protocol.publication is None:
        return ()
    text = (
        f"Published figures are from {protocol.publication.source}. "
        f"{protocol.publication.caveat} Tables are matched by name."
    )
    splitting, paper_splitting = (
        (plan.scheme, plan.fold_count, plan.repeat_count, plan.test_fraction)
        for plan in (analysis.plan, protocol.plan)
    )
    return (
        text + " This study's splits differ from the paper's." * (splitting != paper_splitting),
    )


def _fold_constant_metric(table: ResultTable) -> ResultTable:
    """Move a metric that all rows share from its column into the title."""
    index = table.header.index("Measure")
    metrics = {row[index] for row in table.rows}
    if len(metrics) > 1:
        return table
    return ResultTable(
        f"{table.title}. {metrics.pop()}",
        (*table.header[:index], *table.header[index + 1 :]),
        tuple((*row[:index], *row[index + 1 :]) for row in table.rows),
    )


def _uses_best_run(analysis: StudyAnalysis, publication: Publication, method: str) -> bool:
    protocol = find_protocol(analysis.plan.protocol)
    return protocol.should_report_best_run and method == publication.paper_method


def _iter_score_pairs(analysis: StudyAnalysis, publication: Publication) -> Iterator[_ScorePair]:
    best_runs = analysis.best_runs.set_index(["table", "labelled", "method"]).to_dict()
    for (paper_budget, metric), figures_by_table in publication.scores.items():
        scale = 100 if METRICS[metric].is_fraction else 1
        expected_budget = analysis.label_budgets[-1] if paper_budget is None else paper_budget
        for (table, budget), row in analysis.compute_table_means(metric).iterrows():
            figures = figures_by_table.get(get_base_table_name(table).lower())
            # The budgets 1 (per class) and 1.0 (all labels) are equal as numbers.
            if not figures or format_short_budget(budget) != format_short_budget(expected_budget):
                continue
            means = (scale * row.dropna()).to_dict()
            for method, published in zip(publication.methods, figures, strict=True):
                if published is not None and method in means:
                    measured = means[method]
                    if _uses_best_run(analysis, publication, method):
                        measured = scale * best_runs[metric][table, budget, method]
                    yield _ScorePair(table, budget, metric, method, published, measured, means)


def _build_detail_table(
    analysis: StudyAnalysis, publication: Publication, pairs: list[_ScorePair]
) -> ResultTable:
    """The paper's own method table by table, with the mean of our default settings."""
    method = publication.paper_method
    uses_best_run = _uses_best_run(analysis, publication, method)
    mean_columns = {"Paper settings, mean": method} if uses_best_run else {}
    if (default_method := method.partition(":")[0]) in analysis.methods:
        mean_columns["Defaults, mean"] = default_method
    rows = tuple(
        (
            *(pair.table, format_short_budget(pair.budget), _format_metric(pair.metric)),
            *_format_comparison(pair.published, pair.measured),
            *(_format_number(pair.means.get(each)) for each in mean_columns.values()),
        )
        for pair in pairs
        if pair.method == method
    )
    measured_title = "Paper settings, best run" if uses_best_run else "Paper settings, mean"
    header = ("Table", "Labels", "Measure", "Published", measured_title, "Difference")
    return ResultTable("Published figures beside ours", (*header, *mean_columns), rows)


def _build_mean_table(
    analysis: StudyAnalysis, publication: Publication, pairs: list[_ScorePair]
) -> ResultTable:
    groups: dict[tuple[LabelBudget, str, str], list[_ScorePair]] = defaultdict(list)
    for pair in pairs:
        groups[pair.budget, pair.metric, pair.method].append(pair)
    rows: list[tuple[Cell, ...]] = []
    for (budget, metric, method), group in groups.items():
        title = analysis.titles[method] + ", best run" * _uses_best_run(
            analysis, publication, method
        )
        means = fmean(pair.published for pair in group), fmean(pair.measured for pair in group)
        keys = format_short_budget(budget), _format_metric(metric), publication.methods[method]
        rows.append((*keys, title, len(group), *_format_comparison(*means)))
    header = ("Labels", "Measure", "The paper's method", "Our method", "Tables")
    title = "Published means beside ours, on the same tables"
    return ResultTable(title, (*header, "Published", "Ours", "Difference"), tuple(rows))


def _build_unmatched_table(publication: Publication) -> ResultTable:
    rows = tuple(
        (
            "All" if budget is None else format_short_budget(budget),
            _format_metric(metric),
            *(
                None if None in figures else _format_number(fmean(figures))
                for figures in zip(*figures_by_table.values(), strict=True)
            ),
        )
        for (budget, metric), figures_by_table in publication.scores.items()
    )
    title = "Published means: this study has none of the paper's experiments"
    return ResultTable(title, ("Labels", "Measure", *publication.methods.values()), rows)


def _format_metric(name: str) -> str:
    return METRICS[name].title + " (%)" * METRICS[name].is_fraction


def _format_comparison(published: float, measured: float) -> tuple[Cell, ...]:
    return _format_number(published), _format_number(measured), f"{measured - published:+z.2f}"


def _format_number(value: float | None) -> Cell:
    return None if value is None else f"{value:.2f}"
