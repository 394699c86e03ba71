"""Figures of cluster-and-label: PAM medoids, class assignment costs and silhouettes.

A stage that has not yet run gives an empty figure.
"""

import numpy as np

from ssdesk.core.grouping import rank_within_groups
from ssdesk.methods.cluster_label.assignment import compute_labelling_costs
from ssdesk.methods.cluster_label.diagnostics import ClusterSnapshot
from ssdesk.plots.figure import Axis, ClassColour, Figure, Heatmap, Layer, Line, Points


def build_cluster_figures(snapshot: ClusterSnapshot) -> list[Figure]:
    return [
        _build_cluster_figure(snapshot),
        _build_cost_figure(snapshot),
        *_build_assignment_figures(snapshot),
        _build_silhouette_figure(snapshot),
    ]


def _build_cluster_figure(snapshot: ClusterSnapshot) -> Figure:
    points, cluster_ids = snapshot.points, snapshot.cluster_indices
    layers: list[Layer] = []
    tooltips = [f"Medoid of cluster {cluster + 1}" for cluster in range(len(snapshot.medoids))]
    if len(snapshot.cluster_classes):
        for code in np.unique(snapshot.cluster_classes):
            x, y = points[snapshot.cluster_classes[cluster_ids] == code].T
            layers.append(
                Points(x, y, size=5, style="faint", colour=ClassColour(snapshot.classes[code]))
            )
        tooltips = [
            f"{tooltip}: {snapshot.classes[code]}"
            for tooltip, code in zip(tooltips, snapshot.cluster_classes, strict=True)
        ]
    else:
        layers.append(Points(points[:, 0], points[:, 1], size=5, style="faint", colour="muted"))
    for code in np.unique(snapshot.labels):
        x, y = snapshot.labelled_points[snapshot.labels == code].T
        name = snapshot.classes[code]
        layers.append(Points(x, y, size=7, style="outlined", name=name, colour=ClassColour(name)))
    separators = np.full((len(snapshot.swaps), 1, 2), np.nan)
    x, y = np.concatenate([snapshot.swaps, separators], axis=1).reshape(-1, 2).T
    layers.append(Line(x, y, is_dashed=True, name="Move", colour="ink"))
    x, y = snapshot.medoids.T
    size = 10 if len(x) <= 30 else 5  # Many large markers would hide the rows.
    layers.append(Points(x, y, "diamond", size, tooltips=tooltips, name="Medoid", colour="ink"))
    return Figure(
        "Clusters",
        "A diamond is a medoid, the central row of a cluster. Outlined dots are real labels; "
        "faint ones take the colour of their cluster's class.",
        Axis("Direction of greatest spread", tick_format="none"),
        Axis("Second direction", tick_format="none"),
        layers,
    )


def _build_cost_figure(snapshot: ClusterSnapshot) -> Figure:
    costs, refined_costs = snapshot.costs, snapshot.refined_costs
    steps = np.arange(len(costs) + len(refined_costs)) + 1
    layers = [Line(steps[: len(costs)], costs, has_markers=len(steps) <= 40, name="Cost")]
    if len(refined_costs):
        layers.append(Line(steps[len(costs) :], refined_costs, name="On more rows", colour="ink"))
    return Figure(
        "Distance to the medoids",
        "This cost falls as each medoid is placed, then as medoids are swapped for better ones.",
        Axis("Medoids placed or moved", tick_format="whole"),
        Axis("Mean distance to a medoid"),
        layers,
    )


def _build_assignment_figures(snapshot: ClusterSnapshot) -> list[Figure]:
    counts = snapshot.label_counts.reshape(-1, len(snapshot.classes))
    assigned_cells = [
        (code, cluster) for cluster, code in enumerate(snapshot.cluster_classes.tolist())
    ]
    # The costs differ by a constant per class and per cluster, so they have the same optimum.
    variants = [
        (
            "Labels that disagree",
            counts.sum(axis=1, keepdims=True) - counts,
            "A cell counts the real labels in a cluster that are not of that class.",
        ),
        (
            "Labels left outside",
            compute_labelling_costs(counts),
            "The paper's cost: a cell counts the real labels of a class outside that cluster.",
        ),
    ]
    return [
        Figure(
            "Cost of each class",
            f"{description} Lower is better, and the outlined cells are the classes chosen.",
            _build_cluster_axis(snapshot),
            Axis("Class", tick_labels=snapshot.classes, is_inverted=True),
            [Heatmap(costs.T, cell_format="{:.0f}", outlined_cells=assigned_cells, name="Cost")]
            if assigned_cells
            else [],
            variant,
        )
        for variant, costs, description in variants
    ]


def _build_cluster_axis(snapshot: ClusterSnapshot) -> Axis:
    names = [str(cluster + 1) for cluster in range(len(snapshot.cluster_classes))]
    return Axis("Cluster", tick_labels=names, tick_format="any" if names else "none")


def _build_silhouette_figure(snapshot: ClusterSnapshot) -> Figure:
    layers: list[Layer] = []
    clusters = np.arange(len(snapshot.pruning_thresholds))
    if len(clusters):
        order = np.lexsort((-snapshot.silhouettes, snapshot.cluster_indices))
        cluster_ids, silhouettes = snapshot.cluster_indices[order], snapshot.silhouettes[order]
        rank = rank_within_groups(cluster_ids)
        x = cluster_ids + 0.8 * ((rank + 0.5) / np.bincount(cluster_ids)[cluster_ids] - 0.5)
        is_retained = ~snapshot.is_pruned[order]
        for code in np.unique(snapshot.cluster_classes):
            is_member, name = (
                is_retained & (snapshot.cluster_classes[cluster_ids] == code),
                snapshot.classes[code],
            )
            layers.append(
                Points(
                    x[is_member],
                    silhouettes[is_member],
                    size=4,
                    name=name,
                    colour=ClassColour(name),
                )
            )
        layers.append(
            Points(
                x[~is_retained], silhouettes[~is_retained], size=4, name="Pruned", colour="muted"
            )
        )
        has_threshold = np.isfinite(snapshot.pruning_thresholds)
        segment_ends = (clusters[has_threshold, None] + np.array([-0.45, 0.45, np.nan])).ravel()
        layers.append(
            Line(
                segment_ends,
                np.repeat(snapshot.pruning_thresholds[has_threshold], 3),
                name="Cut",
                colour="ink",
            )
        )
    return Figure(
        "Silhouettes",
        "Near 1 a row lies deep in its cluster, and near 0 between two. "
        "Rows under the cut do not pass their cluster's class on to the SVM.",
        _build_cluster_axis(snapshot),
        Axis("Silhouette"),
        layers,
    )
