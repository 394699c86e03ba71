"""Figures of any labelling run: the map of the rows, and the learning curve."""

from collections.abc import Sequence

import numpy as np

from ssdesk.core.arrays import UNLABELLED
from ssdesk.plots.figure import Axis, ClassColour, Figure, Layer, Line, Points
from ssdesk.project.learning_curve import advise_on_labelling
from ssdesk.project.row_map import RowMap
from ssdesk.project.runs import Run


def build_map_figure(run: Run, row_map: RowMap) -> Figure:
    row_indices, (x, y) = row_map.row_indices, row_map.positions.T
    is_given = run.given[row_indices] != UNLABELLED
    class_codes = np.where(is_given, run.given[row_indices], run.predictions.y_pred[row_indices])
    confidence = run.predictions.confidence
    confidence_text = "{:.0%} sure" if run.estimate else "score {:.2f}"
    predicted_layers: list[Layer] = []
    given_layers: list[Layer] = []
    for code in np.unique(class_codes):
        name, indices = run.classes[code], np.flatnonzero((class_codes == code) & ~is_given)
        tooltips = [
            f"Row {row + 1:,}: {confidence_text.format(confidence[row])}"
            for row in row_indices[indices]
        ]
        colour = ClassColour(name)
        predicted_layers.append(
            Points(x[indices], y[indices], size=5, tooltips=tooltips, name=name, colour=colour)
        )
        indices = np.flatnonzero((class_codes == code) & is_given)
        tooltips = [f"{name}\nRow {row + 1:,}: given" for row in row_indices[indices]]
        given_layers.append(
            Points(x[indices], y[indices], "diamond", 8, "outlined", tooltips, colour=colour)
        )
    legend_entry = Points([], [], "diamond", 8, "outlined", name="Given label", colour="muted")
    caption = (
        "Each dot is a row. Rows that are alike in the columns that tell classes apart lie close "
        "together. Where colours mix, labels are less sure."
    )
    if len(row_indices) < len(run.given):
        caption += f" {len(row_indices):,} of the {len(run.given):,} rows are drawn."
    return Figure(
        "Map of the rows",
        caption,
        Axis("t-SNE 1", tick_format="none"),
        Axis("t-SNE 2", tick_format="none"),
        [legend_entry, *predicted_layers, *given_layers],
    )


def build_learning_curve(runs: Sequence[Run]) -> Figure:
    """Accuracy against label count, for the result of `select_comparable_runs`."""
    latest_runs = [(run.labelled_count, run) for run in runs]
    estimates = [(count, run.estimate) for count, run in latest_runs if run.estimate]
    true_accuracies = [
        (count, run.true_accuracy) for count, run in latest_runs if run.true_accuracy is not None
    ]
    segments = [
        [[count, estimate.low], [count, estimate.high], [np.nan] * 2]
        for count, estimate in estimates
    ]
    intervals = np.array(segments).reshape(-1, 2)
    label_counts = [count for count, _ in estimates]
    accuracies = [estimate.accuracy for _, estimate in estimates]
    layers = [
        Line(intervals[:, 0], intervals[:, 1], name="95% interval", colour="muted"),
        Line(label_counts, accuracies, has_markers=True, name="Estimate"),
    ]
    if true_accuracies:
        x, y = np.array(true_accuracies).T
        layers.append(Line(x, y, has_markers=True, name="True", colour="warning"))
    return Figure(
        "Accuracy against labels",
        advise_on_labelling(runs).description,
        Axis("Labels given", tick_format="whole"),
        Axis("Accuracy", tick_format="percent"),
        layers,
    )
