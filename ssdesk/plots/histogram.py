"""A column's histogram, stacked by class, with its discretization cuts."""

from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.binning import format_cut
from ssdesk.core.dataset import Feature
from ssdesk.core.formatting import format_count
from ssdesk.core.histogram import Histogram
from ssdesk.plots.figure import Axis, Bars, ClassColour, Figure, Layer, Line, Points, TextLabels

_MAX_CLASS_COUNT = 10
_CUT_HEIGHT_FACTOR = 1.1
_CHARACTER_WIDTH = 0.01  # Approximate, as a fraction of the axis.


def get_axis_origin(feature: Feature, histogram: Histogram) -> float:
    """The value at 0 on the x axis. Dates are plotted as days since the first."""
    return float(np.floor(histogram.edges[0] + 0.5)) if feature.kind == "date" else 0.0


def build_histogram_figure(
    feature: Feature,
    histogram: Histogram,
    classes: tuple[str, ...],
    cuts: Floats,
    *,
    is_applied: bool,
) -> Figure:
    """Cuts that are suggested but not applied are dashed."""
    origin = get_axis_origin(feature, histogram)
    edges = histogram.edges - origin
    layers, max_height = _build_count_layers(histogram, edges, classes)
    visible_cuts = cuts[(cuts >= histogram.edges[0]) & (cuts <= histogram.edges[-1])]
    positions, top = visible_cuts - origin, _CUT_HEIGHT_FACTOR * max_height
    heights = np.tile([0, top, np.nan], len(positions))
    texts = [format_cut(cut, feature) for cut in visible_cuts.tolist()]
    text_indices = _select_non_overlapping(positions / (edges[-1] - edges[0]), texts)
    layers += [
        Line(np.repeat(positions, 3), heights, is_dashed=not is_applied, colour="ink"),
        Points(positions, np.full(len(positions), top), "diamond", 9, tooltips=texts, colour="ink"),
        TextLabels(
            positions[text_indices],
            np.full(len(text_indices), 1.02 * top),
            [texts[cut] for cut in text_indices],
            anchor=(0.5, 1),
            colour="ink",
        ),
    ]
    caption = "Drag a cut to move it. Double-click to add one, or on a cut to remove it."
    if histogram.is_constant:
        caption = "This column is constant: no cut can split it."
    elif histogram.clipped_count:
        caption += f" The end bars also hold {format_count(histogram.clipped_count, 'far value')}."
    y_title = "Labelled rows" if histogram.labelled_counts.any() else "Rows"
    x_axis = Axis(feature.name, limits=(float(edges[0]), float(edges[-1])))
    if feature.kind == "date":
        x_axis = replace(x_axis, format_value=lambda days: format_cut(origin + days, feature))
    y_axis = Axis(y_title, limits=(0, 1.1 * top), tick_format="whole")
    return Figure(feature.name, caption, x_axis, y_axis, layers)


def _build_count_layers(
    histogram: Histogram, edges: Floats, classes: tuple[str, ...]
) -> tuple[list[Layer], float]:
    """The layers of the counts, and their maximum height."""
    centres, widths = edges[:-1] / 2 + edges[1:] / 2, 0.94 * np.diff(edges)
    labelled, unlabelled = histogram.labelled_counts, histogram.unlabelled_counts
    if not labelled.any():
        bars = Bars(centres, unlabelled, 0, widths, name="Unlabelled", colour="muted")
        return [bars], max(1, int(unlabelled.max()))
    sizes, totals = labelled.sum(axis=1), labelled.sum(axis=0)
    stacked = np.zeros_like(totals)
    layers: list[Layer] = []
    for label in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CLASS_COUNT]):
        if sizes[label]:
            name, counts = classes[label], labelled[label]
            layers.append(
                Bars(centres, counts, stacked, widths, name=name, colour=ClassColour(name))
            )
            stacked = stacked + counts
    if (other_counts := totals - stacked).any():
        layers.append(Bars(centres, other_counts, stacked, widths, name="Others", colour="muted"))
    # Rescale, or the many unlabelled rows would dwarf the few labelled ones.
    rescaled_counts = unlabelled * totals.sum() / max(1, int(unlabelled.sum()))
    if unlabelled.any():
        steps = (np.repeat(edges, 2)[1:-1], np.repeat(rescaled_counts, 2))
        layers.append(Line(*steps, name="Unlabelled rows, rescaled", colour="muted"))
    return layers, float(max(totals.max(), rescaled_counts.max()))


def _select_non_overlapping(positions: Floats, texts: list[str]) -> list[int]:
    """Indices of the cuts whose labels do not overlap. `positions` are fractions of the axis."""
    text_indices, previous_end = [], -np.inf
    for index, (position, text) in enumerate(zip(positions.tolist(), texts, strict=True)):
        half_width = _CHARACTER_WIDTH * (len(text) + 0.5) / 2
        if position - half_width >= previous_end:
            text_indices.append(index)
            previous_end = position + half_width
    return text_indices
