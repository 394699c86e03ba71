"""A study's scores and significance tests as result tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.core.significance import (
    ALPHA,
    MIN_PAIR_COUNT,
    compute_differences,
    compute_wilcoxon_p_value,
)
from ssdesk.evaluation.study.analysis import StudyAnalysis
from ssdesk.evaluation.study.plan import METRICS, LabelBudget, format_budget, format_short_budget
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.methods.feature_selection.subset_evaluators import NOTABLE_LOSS

BEST_MARK = "★ "


def build_score_table(analysis: StudyAnalysis, metric_name: str) -> ResultTable:
    """Tabulate one metric by table and method, with each budget's mean over the paired tables."""
    metric, methods = METRICS[metric_name], analysis.plan.methods
    texts = _format_scores(analysis, metric_name)
    means = analysis.compute_table_means(metric_name).reindex(columns=list(methods))
    rows: list[list[Any]] = []
    for budget in sorted({budget for _, budget, _ in texts}):
        budget_text = format_short_budget(budget)
        for table in dict.fromkeys(table for table, each, _ in texts if each == budget):
            score_texts = [texts.get((table, budget, method)) for method in methods]
            rows.append([table, budget_text, *_mark_best(score_texts, metric.is_lower_better)])
        budget_means = means[means.index.get_level_values("labelled") == budget]
        if len(budget_means) > 1:
            footer = [
                None if np.isnan(mean) else metric.format_score(mean)
                for mean in budget_means.mean()
            ]
            rows.append(
                [
                    f"Mean of {len(budget_means)} tables",
                    budget_text,
                    *_mark_best(footer, metric.is_lower_better),
                ]
            )
    unit = " (%)" if metric.is_fraction else ""
    title = f"{metric.title}{unit}: mean ± standard deviation"
    return _create_table(title, ("Table", "Labels", *analysis.titles.values()), rows)


def _mark_best(texts: Sequence[str | None], is_lower_better: bool) -> list[str | None]:
    """Mark the best of two or more scores. Scores that are displayed as equal tie."""
    scores = {text: float(text.split()[0]) for text in texts if text and text[0] != "("}
    if sum(text in scores for text in texts) < 2:
        return list(texts)
    best_score = (min if is_lower_better else max)(scores.values())
    return [BEST_MARK + text if text and scores.get(text) == best_score else text for text in texts]


def build_statistics_tables(analysis: StudyAnalysis) -> tuple[ResultTable, ...]:
    """Return the tables of failures, means and significance tests, omitting empty ones."""
    tables = [_build_failure_table(analysis)]
    if not analysis.paired_cells.empty:
        tables += [
            _build_mean_table(analysis),
            _build_selection_table(analysis),
            _build_best_run_table(analysis),
            _build_rank_table(analysis),
            _build_win_count_table(analysis),
            _build_pairwise_table(analysis),
        ]
    return tuple(table for table in tables if table.rows)


def _build_failure_table(analysis: StudyAnalysis) -> ResultTable:
    counts = analysis.cells.groupby(["table", "method", "error"], observed=True).size()
    rows = (
        [table, analysis.titles[method], count, error]
        for (table, method, error), count in counts.items()
    )
    return _create_table("Failed cells", ("Table", "Method", "Cells", "Reason"), rows)


def _build_mean_table(analysis: StudyAnalysis) -> ResultTable:
    means = pd.DataFrame({name: analysis.compute_method_means(name) for name in analysis.metrics})
    comparison = analysis.overall_comparison
    means.insert(0, "rank", comparison.rank_test.mean_ranks if comparison else 1.0)
    decimals = {name: metric.decimals for name, metric in METRICS.items() if not metric.is_fraction}
    means = means.rename(index=analysis.titles)
    rows = means.sort_values("rank", kind="stable").round({"rank": 2, **decimals}).itertuples()
    return _create_metric_table("Means over all tables", ("Method", "Mean rank"), analysis, rows)


def _build_selection_table(analysis: StudyAnalysis) -> ResultTable:
    """Compare each selector's accuracies with those on all columns."""
    rows = []
    if "all" in analysis.methods:
        evaluator_means = [
            analysis.compute_table_means(m) for m in (analysis.primary_metric, "bayes_accuracy")
        ]
        removed_fractions = analysis.compute_table_means("removed").stack()
        for (table, budget, method), fraction in removed_fractions.items():
            if method != "all" and not np.isnan(fraction):
                accuracies = [means.loc[table, budget] for means in evaluator_means]
                changes = [accuracy[method] - accuracy["all"] for accuracy in accuracies]
                texts = [f"{100 * change:+.2f}" for change in changes]
                texts.append("yes" if min(changes) < -NOTABLE_LOSS else "no")
                title = analysis.titles[method]
                rows.append([table, format_short_budget(budget), title, fraction, *texts])
    header = ("Table", "Labels", "Method", "Columns removed")
    change_header = ("Tree (points)", "Naive Bayes (points)", "Drop over 5 points")
    return _create_table("Change from all columns", header + change_header, rows, [3])


def _build_best_run_table(analysis: StudyAnalysis) -> ResultTable:
    rows = []
    if find_protocol(analysis.plan.protocol).should_report_best_run:
        columns = ["table", "labelled", "method", "run_count", *analysis.metrics]
        rows = [
            [table, format_short_budget(budget), analysis.titles[method], *values]
            for table, budget, method, *values in analysis.best_runs[columns].itertuples(
                index=False
            )
        ]
    title = "Best of the runs, as the paper reports it: luck included, so expect less"
    return _create_metric_table(title, ("Table", "Labels", "Method", "Runs"), analysis, rows)


def _build_rank_table(analysis: StudyAnalysis) -> ResultTable:
    uses_friedman = len(analysis.methods) > 2
    rows = [
        [
            comparison.title,
            f"{len(comparison.scores)} {comparison.unit}s",
            *_mark_best(
                [f"{rank:.2f}" for rank in comparison.rank_test.mean_ranks], is_lower_better=True
            ),
            *([comparison.rank_test.statistic] * uses_friedman),
            _format_p_value(comparison.rank_test.p_value),
        ]
        for comparison in analysis.comparisons
    ]
    test_header = ("Friedman's χ²", "Friedman's p") if uses_friedman else ("Wilcoxon's p",)
    titles = (analysis.titles[method] for method in analysis.methods)
    return _create_table("Mean ranks", ("Labels", "Over", *titles, *test_header), rows)


def _build_win_count_table(analysis: StudyAnalysis) -> ResultTable:
    """Count significant wins and losses over tables, as in the ant-colony paper's Tables 11-14.

    The reference is the first method, preceded by the paper's own if the paper has such a tally.
    """
    publication = find_protocol(analysis.plan.protocol).publication
    references, published = [analysis.methods[0]], {}
    if publication and publication.win_counts and publication.paper_method in analysis.methods:
        paper_method, *other_methods = publication.methods
        references = list(dict.fromkeys([paper_method, *references]))
        published = {
            (budget, paper_method, other_method): " / ".join(map(str, counts))
            for budget, method_counts in publication.win_counts.items()
            for other_method, counts in zip(other_methods, method_counts, strict=True)
        }
    rows = []
    for index, reference in enumerate(references):
        others = [method for method in analysis.methods if method not in references[: index + 1]]
        for (budget, method), counts in _count_wins(analysis, reference, others).items():
            titles = analysis.titles[reference], analysis.titles[method]
            extra_cells = [published.get((budget, reference, method))] * bool(published)
            rows.append([format_budget(budget), *titles, *counts, *extra_cells])
    header = ["Labels", "Method", "Against", "Wins", "Comparable", "Losses"]
    header += ["Published, on all its tables"] * bool(published)
    return _create_table("Wilcoxon's test within each table", header, rows)


def _count_wins(
    analysis: StudyAnalysis, reference: str, other_methods: Sequence[str]
) -> dict[tuple[LabelBudget, str], list[int]]:
    """The wins, ties and losses of `reference`, by label budget and other method."""
    counts: dict[tuple[LabelBudget, str], list[int]] = {}
    split_means = analysis.compute_split_means(analysis.paired_cells)
    for (budget, _), scores in split_means.groupby(["labelled", "table"], observed=True):
        for method in other_methods if len(scores) >= MIN_PAIR_COUNT else ():
            reference_scores, other_scores = scores[reference].to_numpy(), scores[method].to_numpy()
            is_significant = compute_wilcoxon_p_value(reference_scores, other_scores) < ALPHA
            sign = np.sign((reference_scores - other_scores).mean()) if is_significant else 0
            counts.setdefault((budget, method), [0, 0, 0])[1 - int(sign)] += 1
    return counts


def _build_pairwise_table(analysis: StudyAnalysis) -> ResultTable:
    header = ("Labels", "Method", "Against", "Wins", "Ties", "Losses", "Lead (points)")
    test_header = ("Wilcoxon's p", "Holm's p", "Real")
    return _create_table("Method against method", header + test_header, _iter_pair_rows(analysis))


def _iter_pair_rows(analysis: StudyAnalysis) -> Iterator[list[Any]]:
    for comparison in analysis.comparisons:
        scores = comparison.scores.T
        for first, second in combinations(range(len(scores)), 2):
            differences = compute_differences(scores[first], scores[second])
            yield [
                *(
                    comparison.title,
                    comparison.method_titles[first],
                    comparison.method_titles[second],
                ),
                *((differences > 0).sum(), (differences == 0).sum(), (differences < 0).sum()),
                f"{100 * differences.mean():+.2f}",
                _format_p_value(compute_wilcoxon_p_value(scores[first], scores[second])),
                _format_p_value(comparison.rank_test.pairwise_p_values[first, second]),
                "yes" if comparison.rank_test.is_significant[first, second] else "no",
            ]


def _create_table(
    title: str,
    header: Iterable[str],
    rows: Iterable[Iterable[Any]],
    percent_columns: Iterable[int] = (),
) -> ResultTable:
    cells = tuple(tuple(map(_to_cell, row)) for row in rows)
    return ResultTable(title, tuple(header), cells, tuple(percent_columns))


def _create_metric_table(
    title: str, header: tuple[str, ...], analysis: StudyAnalysis, rows: Iterable[Iterable[Any]]
) -> ResultTable:
    """Extend `header` with a column per metric."""
    metrics = [METRICS[name] for name in analysis.metrics]
    percent_columns = [
        index for index, metric in enumerate(metrics, len(header)) if metric.is_fraction
    ]
    titles = [metric.title for metric in metrics]
    return _create_table(title, (*header, *titles), rows, percent_columns)


def _to_cell(value: Any) -> Cell:
    cell: Cell = value.item() if isinstance(value, np.generic) else value
    return None if pd.isna(cell) else cell


def _format_scores(analysis: StudyAnalysis, metric: str) -> dict[tuple[str, LabelBudget, str], str]:
    """Map (table, budget, method) to text such as '94.67 ± 3.20', over unpaired cells too."""
    groups = analysis.cells.groupby(["table", "labelled", "method"], observed=True)
    totals = groups.agg(mean=(metric, "mean"), std=(metric, "std"), failures=("error", "count"))
    texts = {}
    for key, mean, standard_deviation, failure_count in totals.itertuples():
        parts = [] if np.isnan(mean) else [METRICS[metric].format_score(mean, standard_deviation)]
        if failure_count:
            parts.append(f"({failure_count} failed)")
        if parts:
            texts[key] = " ".join(parts)
    return texts


def _format_p_value(p_value: float) -> str:
    return "< 0.0001" if p_value < 1e-4 else f"{p_value:.4f}"
