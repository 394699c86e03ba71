"""Figures of a study: critical difference diagrams, learning curves and the sparsity trade-off."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ssdesk.core.arrays import Bools
from ssdesk.core.formatting import format_count
from ssdesk.evaluation.study.analysis import Comparison
from ssdesk.evaluation.study.plan import METRICS
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.plots.figure import Axis, Bars, Figure, Layer, Line, Points, TextLabels
from ssdesk.plots.sweep import build_sweep_figures

_CLIQUE_SPACING = 0.35


def build_study_figures(result: StudyResult) -> list[Figure]:
    analysis = result.analysis
    if analysis.paired_cells.empty:
        return []
    titles = list(analysis.titles.values())
    diagrams = [
        _build_critical_difference_diagram(comparison, titles)
        for comparison in analysis.comparisons
    ]
    accuracy_figures = (
        _iter_learning_curves(result)
        if len(analysis.label_budgets) > 1
        else _iter_strip_plots(result)
    )
    return [
        *build_sweep_figures(analysis),
        *diagrams,
        *accuracy_figures,
        *_iter_trade_off_figures(result),
    ]


def _build_critical_difference_diagram(comparison: Comparison, all_titles: list[str]) -> Figure:
    """Demšar's critical difference diagram, with one row per method so that any number fits."""
    test = comparison.rank_test
    order = np.argsort(test.mean_ranks, kind="stable")
    ranks, names = test.mean_ranks[order], [comparison.method_titles[index] for index in order]
    cliques = _find_cliques(test.is_significant[np.ix_(order, order)])
    clique_positions = len(names) - 0.3 + _CLIQUE_SPACING * np.arange(len(cliques))
    bottom = len(names) - 0.3 + _CLIQUE_SPACING * len(cliques)
    layers: list[Layer] = []
    for row, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        colour = all_titles.index(name)
        layers.append(Line([0.8, rank, rank], [row, row, bottom], colour=colour))
        tooltip = f"{name}: mean rank {rank:.2f}"
        layers.append(Points([rank], [row], size=9, tooltips=[tooltip], colour=colour))
    rank_texts = [f"  {rank:.2f}" for rank in ranks]
    layers.append(TextLabels(ranks, range(len(ranks)), rank_texts, colour="ink"))
    if cliques:
        first, last = ranks[np.array(cliques).T]
        name = "Could differ by chance"
        layers.append(
            Bars(
                clique_positions,
                last - first + 0.08,
                first - 0.04,
                0.14,
                True,
                name=name,
                colour="ink",
            )
        )
    critical_difference = test.critical_difference or 0
    if critical_difference:
        name = f"Critical difference, {critical_difference:.2f}"
        layers.append(
            Line(
                [1, 1 + critical_difference],
                [-0.8, -0.8],
                has_markers=True,
                name=name,
                colour="muted",
            )
        )
    test_name = (
        "Friedman's test with Holm's correction" if critical_difference else "Wilcoxon's test"
    )
    return Figure(
        "Critical differences",
        f"Mean ranks over {format_count(len(comparison.scores), comparison.unit)}; further left is "
        f"better. Methods that no bar joins really differ ({test_name}, at 5%).",
        Axis("Mean rank", limits=(0.8, max(len(names), 1 + critical_difference) + 0.4)),
        Axis("Method", names, limits=(-1.2, bottom), is_inverted=True),
        layers,
        variant=comparison.title,
    )


def _find_cliques(is_significant: Bools) -> list[tuple[int, int]]:
    """The cliques: maximal runs of methods, by rank, whose ends do not differ significantly."""
    cliques: list[tuple[int, int]] = []
    for first in range(len(is_significant)):
        last = int(np.flatnonzero(~is_significant[first])[-1])
        if last > max(first, cliques[-1][1] if cliques else 0):
            cliques.append((first, last))
    return cliques


def _iter_learning_curves(result: StudyResult) -> Iterator[Figure]:
    means = result.analysis.compute_table_means(result.analysis.primary_metric)
    is_per_class = isinstance(result.analysis.label_budgets[-1], int)
    means = means[[isinstance(amount, int) == is_per_class for _, amount in means.index]]
    tables = means.groupby("table", observed=True)
    if len(tables) > 1:
        overall = means.groupby("labelled", observed=True).mean()
        yield _build_learning_curve(result, overall, is_per_class, f"Mean of {len(tables)} tables")
    for name, rows in tables:
        yield _build_learning_curve(result, rows.droplevel("table"), is_per_class, name)


def _build_learning_curve(
    result: StudyResult, means: Any, is_per_class: bool, variant: str
) -> Figure:
    measure = METRICS[result.analysis.primary_metric].title
    x = np.array(means.index, dtype=float)
    x_axis = (
        Axis("Labels per class", tick_format="whole")
        if is_per_class
        else Axis("Share of the training rows that are labelled", tick_format="percent")
    )
    return Figure(
        "Accuracy against labels",
        "Each dot is a mean over the splits that all methods finished. A higher line needs "
        "fewer labels for the same accuracy.",
        x_axis,
        Axis(measure, tick_format="percent"),
        [
            Line(x, means[name].to_numpy(), has_markers=True, name=title, colour=index)
            for index, (name, title) in enumerate(result.analysis.titles.items())
            if name in means
        ],
        variant=variant,
    )


def _iter_strip_plots(result: StudyResult) -> Iterator[Figure]:
    """Strip plots, which replace the learning curves when there is only one label budget."""
    analysis = result.analysis
    means = analysis.compute_table_means(analysis.primary_metric)
    if len(means) > 1:
        yield _build_strip_plot(result, means, "table", "All tables")
    for name, table_results in analysis.paired_cells.groupby("table", observed=True):
        splits = table_results.pivot(
            index=["repeat", "fold"], columns="method", values=analysis.primary_metric
        )
        yield _build_strip_plot(result, splits, "split", name)


def _build_strip_plot(result: StudyResult, scores: Any, unit: str, variant: str) -> Figure:
    names = result.analysis.methods
    offsets = np.linspace(-0.2, 0.2, len(scores) + 2)[1:-1]  # Jitter against overplotting.
    layers = [
        Points(scores[name].to_numpy(), row + offsets, colour=result.plan.methods.index(name))
        for row, name in enumerate(names)
    ]
    means = [scores[name].mean() for name in names]
    layers.append(
        Points(means, range(len(names)), "diamond", 12, "hollow", name="Mean", colour="ink")
    )
    return Figure(
        "Accuracy by method",
        f"Each dot is a {unit}; further right is better.",
        Axis(METRICS[result.analysis.primary_metric].title, tick_format="percent"),
        Axis(
            "Method",
            [result.analysis.titles[name] for name in names],
            limits=(-0.6, len(names) - 0.4),
            is_inverted=True,
        ),
        layers,
        variant=variant,
    )


def _iter_trade_off_figures(result: StudyResult) -> Iterator[Figure]:
    analysis = result.analysis
    removed = analysis.compute_method_means("removed").dropna()
    if len(removed) > 1:
        accuracy = analysis.compute_method_means(analysis.primary_metric)
        yield Figure(
            "Accuracy against columns removed",
            "Means over all tables. The best selector is high and far to the right.",
            Axis("Columns removed", tick_format="percent"),
            Axis(METRICS[analysis.primary_metric].title, tick_format="percent"),
            [
                Points([removed[name]], [accuracy[name]], size=12, name=title, colour=index)
                for index, (name, title) in enumerate(analysis.titles.items())
                if name in removed
            ],
        )
