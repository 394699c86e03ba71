"""Figures of feature selection: stability and accuracy cost, cuckoo search, and mRMR."""

import numpy as np

from ssdesk.core.formatting import format_list
from ssdesk.evaluation.selection import SelectionResult
from ssdesk.methods.feature_selection.mrmr_ranking import MrmrSnapshot
from ssdesk.methods.feature_selection.search_diagnostics import CuckooSnapshot, SizedSubset
from ssdesk.plots.figure import (
    Axis,
    Bars,
    Colour,
    Figure,
    Heatmap,
    Layer,
    Line,
    Points,
    ReferenceLine,
    TextLabels,
    build_grouped_bars,
)

_MAX_BAR_COUNT = 20
_MIN_BAR_SLOTS = 6  # Fewer bars keep this thickness.
_MAX_NEST_COLUMNS = 10
_MAX_LABEL_ACCURACY = 0.9  # Above this, a bar's label goes inside it.
_MIN_RANKED_COLUMNS = 10


def build_selection_figures(result: SelectionResult) -> list[Figure]:
    stability = _build_stability_figure(result)
    return [stability, _build_cost_figure(result)] if result.costs else [stability]


def _build_stability_figure(result: SelectionResult) -> Figure:
    names = result.ranked_columns[:_MAX_BAR_COUNT]
    frequencies = result.selection_frequencies[:_MAX_BAR_COUNT]
    is_selected = np.arange(len(names)) < len(result.columns)
    return Figure(
        "How often each column is picked",
        f"The selection was repeated {result.resample_count} times, each on half of the labels. "
        "A short bar is a column that came up by luck, or that another can stand in for.",
        Axis("Share of the resamples", limits=(0, 1), tick_format="percent"),
        Axis("Column", names, (-0.5, max(len(names), _MIN_BAR_SLOTS) - 0.5), is_inverted=True),
        build_grouped_bars(
            frequencies, ("Kept", "accent", is_selected), ("Not kept", "muted", ~is_selected)
        ),
    )


def _build_cost_figure(result: SelectionResult) -> Figure:
    positions = np.arange(len(result.costs))
    series: list[tuple[str, Colour, float, list[float]]] = [
        ("All columns", "muted", -0.19, [cost.all_columns_accuracy for cost in result.costs]),
        ("Subset", "accent", 0.19, [cost.subset_accuracy for cost in result.costs]),
    ]
    layers: list[Layer] = []
    for name, colour, offset, accuracies in series:
        layers.append(Bars(positions + offset, accuracies, widths=0.35, name=name, colour=colour))
        layers += [
            TextLabels([x], [y], [f"{y:.1%}"], anchor=(0.5, 0), colour="surface")
            if y > _MAX_LABEL_ACCURACY
            else TextLabels([x], [y], [f"{y:.1%}"], anchor=(0.5, 1), colour="ink")
            for x, y in zip(positions + offset, accuracies, strict=True)
        ]
    return Figure(
        "What dropping the rest costs",
        "Accuracy on labels that neither the learner nor the selection saw.",
        Axis("Learner", tick_labels=[cost.evaluator_name for cost in result.costs]),
        Axis("Accuracy", limits=(0, 1), tick_format="percent"),
        layers,
    )


def build_search_figures(snapshot: CuckooSnapshot) -> list[Figure]:
    return [
        _build_fitness_figure(snapshot),
        _build_nest_figure(snapshot),
        _build_size_figure(snapshot),
    ]


def _build_fitness_figure(snapshot: CuckooSnapshot) -> Figure:
    steps = np.arange(len(snapshot.best_fitness))
    layers: list[Layer] = []
    if (nest_fitness := snapshot.nest_fitness) is not None:
        x = steps[-len(nest_fitness) :].repeat(nest_fitness.shape[1])
        layers.append(
            Points(x, nest_fitness.ravel(), size=5, style="faint", name="A nest", colour="muted")
        )
    layers += [
        Line(steps, snapshot.mean_fitness, name="Mean of the nests", colour="ink"),
        Line(steps, snapshot.best_fitness, width=3, name="Best so far"),
    ]
    if steps[-1] > snapshot.iteration_count:
        layers.append(
            ReferenceLine(snapshot.iteration_count + 0.5, name="Finishing moves", colour="muted")
        )
    best_fitness = snapshot.best_fitness[-1]
    best_subsets = [each for each in snapshot.best_subsets if each.fitness == best_fitness]
    best_text = f" The fittest: {format_list(best_subsets[0].columns)}." if best_subsets else ""
    return Figure(
        "Fitness",
        "Each nest is a subset of the columns, and is fit if few columns determine the class. "
        f"In each iteration the better nests mutate, and the worst are drawn anew.{best_text}",
        Axis("Iteration", tick_format="whole"),
        Axis("Fitness", limits=(min(0, snapshot.best_fitness[0]), max(1, best_fitness))),
        layers,
    )


def _build_nest_figure(snapshot: CuckooSnapshot) -> Figure:
    columns = np.argsort(-snapshot.nests.sum(axis=0), kind="stable")[:_MAX_NEST_COLUMNS]
    nest_names = [str(index + 1) for index in range(len(snapshot.nests))]
    return Figure(
        "Nests",
        f"Which nests hold the {len(columns)} commonest columns. "
        "A column that the nests agree on shows as a stripe.",
        Axis("Nest, the fittest first", nest_names, tick_format="whole"),
        Axis(
            "Column",
            tick_labels=[snapshot.feature_names[column] for column in columns],
            is_inverted=True,
        ),
        [Heatmap(snapshot.nests[:, columns].T.astype(float), limits=(0, 1))],
    )


def _build_size_figure(snapshot: CuckooSnapshot) -> Figure:
    """Plots fitness during the search, and cross-validated accuracy once it is measured."""
    measured = [subset for subset in snapshot.best_subsets if subset.tree_accuracy is not None]
    subsets = measured or list(snapshot.best_subsets)
    sizes = np.array([len(subset.columns) for subset in subsets])
    scores = np.array([subset.tree_accuracy if measured else subset.fitness for subset in subsets])
    tooltips = [_format_subset(subset) for subset in subsets]
    layers: list[Layer] = [
        Line(sizes, scores, name="Tree" if measured else "Best of its size"),
        Points(sizes, scores, tooltips=tooltips),
    ]
    if measured:
        bayes_accuracies = np.array([subset.bayes_accuracy for subset in subsets])
        layers.append(
            Line(sizes, bayes_accuracies, has_markers=True, name="Naive Bayes", colour="muted")
        )
    if snapshot.all_columns and snapshot.all_columns.tree_accuracy is not None:
        name = f"Tree on all {len(snapshot.all_columns.columns)}"
        layers.append(
            ReferenceLine(
                snapshot.all_columns.tree_accuracy, is_vertical=False, name=name, colour="ink"
            )
        )
    for index in np.flatnonzero(sizes == snapshot.selected_size):
        x, y = sizes[[index]], scores[[index]]
        layers.append(
            Points(x, y, "star", 18, tooltips=[tooltips[index]], name="Kept", colour="ink")
        )
    return Figure(
        "Best subset of each size",
        "Where the curve levels off, more columns add little. These figures run a little high."
        if measured
        else "Fitness rewards a short subset, so it falls once more columns add nothing.",
        Axis("Columns in the subset", tick_format="whole"),
        Axis("Accuracy", tick_format="percent") if measured else Axis("Fitness"),
        layers,
    )


def _format_subset(subset: SizedSubset) -> str:
    score_text = (
        f"{subset.fitness:.3f}" if subset.tree_accuracy is None else f"{subset.tree_accuracy:.1%}"
    )
    return f"{score_text}: {', '.join(subset.columns)}"


def build_mrmr_figures(snapshot: MrmrSnapshot) -> list[Figure]:
    top_columns = range(len(snapshot.feature_names))[:_MIN_RANKED_COLUMNS]
    columns = sorted({*top_columns, *snapshot.shortlist, *snapshot.selected_subset})
    return [
        _build_score_figure(snapshot),
        _build_relevance_figure(snapshot, columns),
        _build_redundancy_figure(snapshot, columns),
    ]


def _build_relevance_figure(snapshot: MrmrSnapshot, columns: list[int]) -> Figure:
    is_selected = np.isin(columns, snapshot.selected_subset)
    is_shortlisted = np.isin(columns, snapshot.shortlist) & ~is_selected
    return Figure(
        "Relevance",
        "A longer bar is a column that follows the class more closely on the labelled rows.",
        Axis("Signed correlation", limits=(-1, 1))
        if snapshot.is_signed
        else Axis("Relevance", limits=(0, 1)),
        Axis(
            "Column",
            tick_labels=[snapshot.feature_names[column] for column in columns],
            is_inverted=True,
        ),
        build_grouped_bars(
            snapshot.relevance[columns],
            ("Kept", "accent", is_selected),
            ("Shortlisted", "muted", is_shortlisted),
            ("Other", "border", ~(is_selected | is_shortlisted)),
        ),
    )


def _build_redundancy_figure(snapshot: MrmrSnapshot, columns: list[int]) -> Figure:
    names = [snapshot.feature_names[column] for column in columns]
    selected_indices = [columns.index(column) for column in snapshot.selected_subset]
    heatmap = Heatmap(
        snapshot.redundancy[np.ix_(columns, columns)],
        limits=(-1 if snapshot.is_signed else 0, 1),
        cell_format="{:.1f}",
        outlined_cells=[(index, index) for index in selected_indices],
        name="Correlation",
    )
    return Figure(
        "Redundancy",
        "Two columns with a correlation near 1 say the same thing, so one is enough. "
        "The columns kept are outlined.",
        Axis("Column", tick_labels=names),
        Axis("Column", tick_labels=names, is_inverted=True),
        [heatmap],
    )


def _build_score_figure(snapshot: MrmrSnapshot) -> Figure:
    scores = np.array(snapshot.scores)
    steps = np.arange(len(scores)) + 1
    tooltips = [
        f"{score:.1%}: {', '.join(snapshot.feature_names[column] for column in subset)}"
        for subset, score in zip(snapshot.subsets, snapshot.scores, strict=True)
    ]
    layers: list[Layer] = [
        Points(steps, scores, size=5, tooltips=tooltips, name="Subset", colour="muted"),
        Line(steps, np.maximum.accumulate(scores), name="Best so far", colour="ink"),
    ]
    if snapshot.selected_subset:
        index = snapshot.subsets.index(snapshot.selected_subset)
        layers.append(
            Points(
                [index + 1],
                [scores[index]],
                shape="star",
                size=16,
                tooltips=[tooltips[index]],
                name="Kept",
            )
        )
    return Figure(
        "Scores of the subsets",
        "The share of labelled rows whose nearest neighbour has their class. "
        "The best of many scores is partly luck.",
        Axis("Subsets tried", tick_format="whole"),
        Axis("Nearest-neighbour score", tick_format="percent"),
        layers,
    )
