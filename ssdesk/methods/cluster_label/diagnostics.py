"""Diagnostics of cluster-and-label: snapshots in a PCA projection, the cluster table and notes."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.formatting import format_count, format_list, format_percent
from ssdesk.core.pca import PcaProjection, fit_pca
from ssdesk.core.progress import Snapshot
from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.cluster_label.pam import find_nearest_medoid

_MAX_PLOTTED_LABELS = 300
_MAX_PLOTTED_CELLS = 2_000_000
_MAX_PLOTTED_SWAPS = 20


def _create_empty_floats() -> Floats:
    return np.empty(0)


def _create_empty_ints() -> Ints:
    return np.empty(0, dtype=np.intp)


@serializable("cluster-snapshot", eq=False)
class ClusterSnapshot(Snapshot):
    """The fields of a stage that has not run yet are empty."""

    classes: tuple[str, ...] = stored("classes")
    points: NDArray[np.float32] = stored("points")  # (m, 2) projected sample
    cluster_indices: Ints = stored("cluster_indices")  # (m,)
    labelled_points: NDArray[np.float32] = stored("labelled_points")  # (l, 2)
    labels: Ints = stored("labels")  # (l,)
    medoids: NDArray[np.float32] = stored("medoids")  # (k, 2)
    swaps: NDArray[np.float32] = stored("swaps")  # (s, 2, 2) the latest swaps: from, to
    # The mean distance to a medoid, after each medoid was added or swapped.
    costs: Floats = stored("costs")
    # The same during refinement, if PAM ran on a sample.
    refined_costs: Floats = stored("refined_costs")
    label_counts: Ints = stored("label_counts", default_factory=_create_empty_ints)  # (k, classes)
    cluster_classes: Ints = stored("cluster_classes", default_factory=_create_empty_ints)  # (k,)
    silhouettes: Floats = stored("silhouettes", default_factory=_create_empty_floats)  # (m,)
    # (k,) rows whose silhouette is at or below their cluster's threshold are pruned.
    pruning_thresholds: Floats = stored("pruning_thresholds", default_factory=_create_empty_floats)

    @property
    def is_pruned(self) -> Bools:
        return self.silhouettes <= self.pruning_thresholds[self.cluster_indices]

    def assign_classes(
        self, label_counts: Ints, cluster_classes: Ints, order: Ints
    ) -> ClusterSnapshot:
        """A copy with each cluster's class, and the clusters renumbered by `order`."""
        return replace(
            self,
            cluster_indices=np.argsort(order)[self.cluster_indices],
            medoids=self.medoids[order],
            label_counts=label_counts[order],
            cluster_classes=cluster_classes[order],
        )


class MedoidHistory:
    """Records the steps of the medoid search, and creates snapshots on demand."""

    def __init__(
        self, dataset: EncodedDataset, points: Floats, transform: Callable[[Floats], Floats]
    ) -> None:
        """`points` are the rows to plot, as encoded by `transform`."""
        self._dataset, self._points, self._transform = dataset, points, transform
        self._medoids = points[:0]
        self._swaps: deque[Floats] = deque(maxlen=_MAX_PLOTTED_SWAPS)
        self._costs: list[float] = []
        self._refined_costs: list[float] = []

    def record_step(
        self, medoids: Floats, cost: float, is_refinement: bool = False
    ) -> Callable[[], ClusterSnapshot] | None:
        """Record a change of medoids. Return a snapshot factory, less often as steps accumulate."""
        if len(medoids) == len(self._medoids):
            is_moved = (medoids != self._medoids).any(axis=1)
            if not is_moved.any():
                return None
            self._swaps.extend(np.stack([self._medoids[is_moved], medoids[is_moved]], axis=1))
        self._medoids = medoids
        (self._refined_costs if is_refinement else self._costs).append(cost)
        step_count = len(self._costs) + len(self._refined_costs)
        return None if step_count % (1 + step_count // 40) else self.create_snapshot

    @cached_property
    def _projection(self) -> PcaProjection:
        return fit_pca(self._points)

    def _project_points(self, points: Floats) -> NDArray[np.float32]:
        return self._projection.transform(points).astype(np.float32)

    @cached_property
    def _base_snapshot(self) -> ClusterSnapshot:
        """The constant fields. A separate generator keeps snapshots from affecting the fit."""
        max_count = min(_MAX_PLOTTED_LABELS, max(50, _MAX_PLOTTED_CELLS // self._points.shape[1]))
        labelled_indices = sample_indices(
            self._dataset.labelled_indices, max_count, np.random.default_rng(0)
        )
        return ClusterSnapshot(
            classes=self._dataset.classes,
            points=self._project_points(self._points),
            cluster_indices=_create_empty_ints(),
            labelled_points=self._project_points(
                self._transform(self._dataset.values[labelled_indices])
            ),
            labels=self._dataset.y[labelled_indices],
            medoids=np.empty((0, 2), dtype=np.float32),
            swaps=np.empty((0, 2, 2), dtype=np.float32),
            costs=_create_empty_floats(),
            refined_costs=_create_empty_floats(),
        )

    def create_snapshot(self) -> ClusterSnapshot:
        return replace(
            self._base_snapshot,
            cluster_indices=find_nearest_medoid(self._points, self._medoids),
            medoids=self._project_points(self._medoids),
            swaps=self._project_points(np.reshape(self._swaps, (-1, 2, self._points.shape[1]))),
            costs=np.array(self._costs),
            refined_costs=np.array(self._refined_costs),
        )


def build_cluster_table(snapshot: ClusterSnapshot, sizes: Ints, profiles: list[str]) -> ResultTable:
    """One table row per cluster, from the final snapshot."""
    cluster_count, cluster_indices = len(sizes), snapshot.cluster_indices
    sampled_counts = np.bincount(cluster_indices, minlength=cluster_count)
    pruned_counts = np.bincount(cluster_indices, snapshot.is_pruned, cluster_count)
    table_rows: list[tuple[Cell, ...]] = []
    for cluster, label in enumerate(snapshot.cluster_classes):
        label_count = int(snapshot.label_counts[cluster].sum())
        table_rows.append(
            (
                cluster + 1,
                snapshot.classes[label],
                int(sizes[cluster]),
                label_count,
                int(snapshot.label_counts[cluster, label]) / label_count if label_count else None,
                float(pruned_counts[cluster] / sampled_counts[cluster])
                if sampled_counts[cluster]
                else None,
                profiles[cluster],
            )
        )
    header = ("Cluster", "Class", "Rows", "Real labels", "Agreement", "Pruned")
    return ResultTable(
        "Clusters", (*header, "What sets it apart"), tuple(table_rows), percent_columns=(4, 5)
    )


def build_cluster_notes(snapshot: ClusterSnapshot, sampled_label_count: int) -> tuple[str, ...]:
    counts, cluster_count = snapshot.label_counts, len(snapshot.cluster_classes)
    agreement = counts[np.arange(cluster_count), snapshot.cluster_classes].sum() / counts.sum()
    notes = [
        f"Found {format_count(cluster_count, 'cluster')}. {format_percent(agreement)} of the real "
        "labels match the class of their cluster."
    ]
    if empty_count := np.count_nonzero(counts.sum(axis=1) == 0):
        notes.append(f"No real label fell in {empty_count:,} of them, so their class is less sure.")
    if pruned_fraction := float(snapshot.is_pruned.mean()):
        percent = format_percent(pruned_fraction)
        notes.append(f"Pruned {percent} of the rows, which fit their cluster worst.")
    all_labels = np.arange(len(snapshot.classes))
    if unassigned_labels := np.setdiff1d(all_labels, snapshot.cluster_classes).tolist():
        names = format_list([snapshot.classes[label] for label in unassigned_labels])
        notes.append(f"Too few rows differ to give a cluster to {names}.")
    if sampled_label_count < counts.sum():
        notes.append(
            f"All real labels chose the clusters' classes, but the SVM learnt from a sample of "
            f"about {sampled_label_count:,} rows. With this many labels, Auto may do better."
        )
    return tuple(notes)
