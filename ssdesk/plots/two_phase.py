"""Figures of the two-phase method: centroid pairing, then the mRMR figures of Phase I."""

from typing import Literal

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.formatting import format_list
from ssdesk.methods.two_phase.diagnostics import PartHistory, TwoPhaseSnapshot
from ssdesk.plots.figure import (
    Axis,
    ClassColour,
    Colour,
    Figure,
    Heatmap,
    Layer,
    Line,
    Points,
    ReferenceLine,
    Segments,
    TextLabels,
)
from ssdesk.plots.selection import build_mrmr_figures

_PANEL_OFFSET = 0.56  # Each part fills a unit square, centred at minus or plus this x.
_MAX_BOLD_CLUSTERS = 20
_OUTLIER_FRACTION = 0.01
_ANGLE_COUNT = 18


def build_two_phase_figures(snapshot: TwoPhaseSnapshot) -> list[Figure]:
    labelled, unlabelled = snapshot.labelled, snapshot.unlabelled
    if labelled is None or unlabelled is None:
        return build_mrmr_figures(snapshot.selection)
    pairing = [
        _build_pairing_figure(snapshot, labelled, unlabelled),
        _build_distance_figure(snapshot),
        _build_objective_figure(labelled, unlabelled),
    ]
    return [*pairing, *build_mrmr_figures(snapshot.selection)]


def _build_pairing_figure(
    snapshot: TwoPhaseSnapshot, labelled: PartHistory, unlabelled: PartHistory
) -> Figure:
    """The parts lie side by side, since paired centroids often coincide and would hide the line."""
    labelled, unlabelled = _arrange_panels(labelled, unlabelled, snapshot.labels)
    selection = snapshot.selection
    names = format_list([selection.feature_names[index] for index in selection.selected_subset])
    titles = TextLabels(
        [-_PANEL_OFFSET, _PANEL_OFFSET],
        [1.07, 1.07],
        ["Labelled rows", "Unlabelled rows"],
        anchor=(0.5, 0.5),
        colour="ink",
    )
    return Figure(
        "Centroid pairing",
        "The two parts are clustered separately. A line pairs each unlabelled centroid with a "
        f"labelled one, whose class its rows take. Both sides are the same map of {names}.",
        Axis("", limits=(-0.5 - _PANEL_OFFSET, 0.5 + _PANEL_OFFSET), tick_format="none"),
        Axis("", limits=(-0.02, 1.1), tick_format="none"),
        [
            ReferenceLine(0, colour="border"),
            *_build_pairing_layers(snapshot, labelled, unlabelled),
            titles,
        ],
    )


def _arrange_panels(
    labelled: PartHistory, unlabelled: PartHistory, labels: Ints | None
) -> list[PartHistory]:
    """Rotate and scale both parts alike. An outlying row is drawn at its panel's edge."""
    parts = labelled, unlabelled
    is_one_dimensional = not any(part.points[:, 1].any() for part in parts)
    angle = (
        0.0
        if is_one_dimensional or labels is None or not len(labels)
        else _find_angle(labelled.points, labels)
    )
    rotation = np.array([[-np.sin(angle), np.cos(angle)], [np.cos(angle), np.sin(angle)]])
    all_points = np.vstack([labelled.trajectories[-1], *(part.points for part in parts)]) @ rotation
    bounds = np.vstack(
        [
            np.quantile(all_points, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0),
            *(part.trajectories.reshape(-1, 2) @ rotation for part in parts),
        ]
    )
    extents = np.ptp(bounds, axis=0)
    centre, scale = bounds.min(axis=0) + extents / 2, np.where(extents > 0, 1.1 * extents, 1)
    panels = []
    for part, offset in zip(parts, (-_PANEL_OFFSET, _PANEL_OFFSET), strict=True):
        points, trajectories = (
            np.clip((each @ rotation - centre) / scale, -0.5, 0.5) + np.array([offset, 0.5])
            for each in (part.points, part.trajectories)
        )
        if is_one_dimensional:
            points[:, 0] += np.random.default_rng(0).uniform(-0.3, 0.3, len(points))
        panels.append(PartHistory(points, trajectories, part.objective))
    return panels


def _find_angle(points: Floats, labels: Ints) -> float:
    """The direction to draw vertically so that the classes, and so the lines, lie apart."""
    angles = np.linspace(0, np.pi, _ANGLE_COUNT, endpoint=False)
    heights = points @ np.array([np.cos(angles), np.sin(angles)])
    means = np.array([heights[labels == code].mean(axis=0) for code in np.unique(labels)])
    separations = np.diff(np.sort(means, axis=0), axis=0)
    return float(angles[np.sqrt(separations).sum(axis=0).argmax()])


def _build_pairing_layers(
    snapshot: TwoPhaseSnapshot, labelled: PartHistory, unlabelled: PartHistory
) -> list[Layer]:
    x, y = unlabelled.points.T
    layers: list[Layer] = [Points(x, y, size=4, style="faint", colour="muted")]
    for code, name in enumerate(snapshot.classes):
        x, y = labelled.points[snapshot.labels == code].T
        layers.append(Points(x, y, size=5, name=name, colour=ClassColour(name)))
    for part in (labelled, unlabelled):
        x, y = _join_polylines(part.trajectories)
        layers.append(Line(x, y, is_dashed=True, name="Path so far", colour="muted"))
    cluster_classes, partners = snapshot.cluster_classes, snapshot.partners
    if partners is not None and cluster_classes is not None:
        x0, y0 = labelled.trajectories[-1][partners].T
        x1, y1 = unlabelled.trajectories[-1].T
        width, opacity = (1.8, 0.7) if len(partners) <= _MAX_BOLD_CLUSTERS else (1, 0.4)
        layers.append(Segments(x0, y0, x1, y1, width, opacity, name="Pair", colour="ink"))
        layers += _build_centroid_layers(
            snapshot, unlabelled, cluster_classes[partners], is_labelled=False
        )
    return layers + _build_centroid_layers(snapshot, labelled, cluster_classes, is_labelled=True)


def _join_polylines(trajectories: Floats) -> Floats:
    """(steps, k, 2) positions as the x and y of k polylines, separated by NaN."""
    separators = np.full((1, *trajectories.shape[1:]), np.nan)
    return np.concatenate([trajectories, separators]).T.reshape(2, -1)


def _build_centroid_layers(
    snapshot: TwoPhaseSnapshot,
    part: PartHistory,
    cluster_classes: Ints | None,
    *,
    is_labelled: bool,
) -> list[Layer]:
    x, y = part.trajectories[-1].T
    title = "Labelled centroid" if is_labelled else "Unlabelled centroid"
    shape: Literal["diamond", "square"] = "diamond" if is_labelled else "square"
    size = 13 if len(x) <= _MAX_BOLD_CLUSTERS else 9
    # This layer provides the legend entry; the per-class layers are drawn over it.
    layers: list[Layer] = [Points(x, y, shape, size, "hollow", name=title, colour="ink")]
    for code, name in enumerate(snapshot.classes):
        cluster_indices = np.flatnonzero(cluster_classes == code)
        tooltips = [f"{title} {cluster + 1}: {name}" for cluster in cluster_indices]
        layers.append(
            Points(
                x[cluster_indices],
                y[cluster_indices],
                shape,
                size,
                "outlined",
                tooltips,
                colour=ClassColour(name),
            )
        )
    return layers


def _build_distance_figure(snapshot: TwoPhaseSnapshot) -> Figure:
    layers, shape = [], (0, 0)
    if snapshot.distances is not None and snapshot.partners is not None:
        shape = snapshot.distances.shape
        pairs = enumerate(snapshot.partners[: shape[0]].tolist())
        outlined_cells = [(row, column) for row, column in pairs if column < shape[1]]
        layers = [
            Heatmap(
                snapshot.distances,
                cell_format="{:.2g}",
                outlined_cells=outlined_cells,
                name="Distance",
            )
        ]
    row_names, column_names = ([str(index + 1) for index in range(size)] for size in shape)
    return Figure(
        "Distances between centroids",
        "Outlined cells are the pairs. The closer a pair, the more alike the two parts are there."
        if layers
        else "The distances appear once both parts are clustered.",
        Axis("Labelled centroid", tick_labels=column_names),
        Axis("Unlabelled centroid", tick_labels=row_names, is_inverted=True),
        layers,
    )


def _build_objective_figure(labelled: PartHistory, unlabelled: PartHistory) -> Figure:
    parts: list[tuple[str, Colour, Floats]] = [
        ("Labelled rows", "ink", labelled.objective),
        ("Unlabelled rows", "muted", unlabelled.objective),
    ]
    lines = [
        Line(
            np.arange(len(values)) + 1,
            values,
            is_dashed=colour == "muted",
            has_markers=True,
            name=name,
            colour=colour,
        )
        for name, colour, values in parts
        if len(values)
    ]
    return Figure(
        "Clustering objective",
        "The squared distance from rows to centroids falls as the centroids settle.",
        Axis("Round", tick_format="whole"),
        Axis("Objective per row"),
        lines,
    )
