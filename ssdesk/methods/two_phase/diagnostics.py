"""Diagnostics of the two-phase method: centroid history, snapshots and the cluster table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.pca import PcaProjection, fit_pca
from ssdesk.core.progress import ProgressReporter, Snapshot, Step
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.features import TextRows
from ssdesk.methods.cluster_profiles import describe_clusters
from ssdesk.methods.feature_selection.mrmr_ranking import MrmrSnapshot
from ssdesk.methods.two_phase.cmeans import CMeansIteration
from ssdesk.methods.two_phase.prototypes import PairedClusters, invert_whitening, pair_centroids

_MAX_MAP_ROWS = 700  # Of each part.
_MAX_TRAJECTORY_STEPS = 12
_MAX_MATRIX_CLUSTERS = 60


@serializable("two-phase-part", eq=False)
class PartHistory:
    """The clustering of the labelled or the unlabelled rows, in the 2-D PCA projection."""

    points: Floats = stored("points")  # (m, 2) a sample
    # (steps, k, 2) centroid positions; no steps before the first iteration
    trajectories: Floats = stored("trajectories")
    objective: Floats = stored("objective")  # (iterations,)


@serializable("two-phase-snapshot", eq=False)
class TwoPhaseSnapshot(Snapshot):
    """During Phase I, only `selection` is set."""

    selection: MrmrSnapshot = stored("selection")
    classes: tuple[str, ...] = stored("classes", default=())
    labelled: PartHistory | None = stored("labelled", default=None)
    unlabelled: PartHistory | None = stored("unlabelled", default=None)
    labels: Ints | None = stored("labels", default=None)  # (m,) of `labelled.points`
    # (k,) per labelled cluster, once known
    cluster_classes: Ints | None = stored("cluster_classes", default=None)
    # (k,) the labelled cluster of each unlabelled one
    partners: Ints | None = stored("partners", default=None)
    # Unlabelled by labelled, for the first clusters.
    distances: Floats | None = stored("distances", default=None)


class CentroidHistory:
    """Records the c-means iterations of both parts, and builds snapshots on demand."""

    def __init__(
        self,
        initial_snapshot: TwoPhaseSnapshot,
        labelled_points: Floats,
        y: Ints,
        unlabelled_points: Floats,
        is_one_to_one: bool,
    ) -> None:
        # A separate generator, so that recording does not change the fit's random draws.
        rng = np.random.default_rng(0)
        sampled_indices = sample_indices(len(labelled_points), _MAX_MAP_ROWS, rng)
        self._points = (
            labelled_points[sampled_indices],
            unlabelled_points[sample_indices(len(unlabelled_points), _MAX_MAP_ROWS, rng)],
        )
        self._initial_snapshot = replace(initial_snapshot, labels=y[sampled_indices])
        self._is_one_to_one = is_one_to_one
        self.labelled: list[CMeansIteration] = []
        self.unlabelled: list[CMeansIteration] = []
        self.cluster_classes: Ints | None = None

    def record_iterations(
        self,
        iterations: Iterator[CMeansIteration],
        reporter: ProgressReporter,
        *,
        is_labelled: bool,
    ) -> None:
        recorded = self.labelled if is_labelled else self.unlabelled
        stage = f"Clustering the {'labelled' if is_labelled else 'unlabelled'} rows"
        for iteration in iterations:
            recorded.append(iteration)
            # Most runs converge well before the iteration limit.
            reporter.report_progress(1 - 0.9 ** len(recorded), stage, self.create_snapshot)

    @cached_property
    def _projection(self) -> PcaProjection:
        return fit_pca(np.vstack(self._points))

    @cached_property
    def _projected_points(self) -> list[Floats]:
        return [self._projection.transform(points) for points in self._points]

    def _build_part_history(self, points: Floats, iterations: list[CMeansIteration]) -> PartHistory:
        if not iterations:
            return PartHistory(points, np.empty((0, 0, 2)), np.empty(0))
        # Geometric spacing, since centroids move most in the first iterations.
        step_numbers = np.geomspace(1, len(iterations), _MAX_TRAJECTORY_STEPS).round()
        steps = np.unique(step_numbers.astype(np.intp)) - 1
        trajectories = np.stack(
            [self._projection.transform(iterations[step].centroids) for step in steps]
        )
        return PartHistory(
            points, trajectories, np.array([iteration.objective for iteration in iterations])
        )

    def create_snapshot(self) -> TwoPhaseSnapshot:
        snapshot = replace(
            self._initial_snapshot,
            labelled=self._build_part_history(self._projected_points[0], self.labelled),
            unlabelled=self._build_part_history(self._projected_points[1], self.unlabelled),
            cluster_classes=self.cluster_classes,
        )
        if not self.unlabelled:
            return snapshot
        squared_distances = compute_squared_distances(
            self.unlabelled[-1].centroids, self.labelled[-1].centroids
        )
        distances = np.sqrt(squared_distances)
        return replace(
            snapshot,
            partners=pair_centroids(distances, self._is_one_to_one),
            distances=distances[:_MAX_MATRIX_CLUSTERS, :_MAX_MATRIX_CLUSTERS].copy(),
        )


def build_cluster_table(
    model: PairedClusters,
    sample: EncodedDataset,
    texts: Sequence[TextRows],
    cluster_indices: Ints,
    label_counts: Ints,
    distances: Floats,
    reporter: ProgressReporter,
) -> ResultTable:
    """One row per cluster of `model`. `sample` and `texts` hold sampled rows in its columns."""
    cluster_count = len(cluster_indices)
    assignments = replace(model, columns=np.arange(len(model.columns))).assign_groups(sample.values)
    sizes = np.bincount(assignments, minlength=cluster_count)
    # A cluster with no row in the sample is described by its centroid and the nearest row's text.
    points = model.encoder.transform(sample.values)
    centroids = invert_whitening(model.centroids[sizes == 0], model.whitening)
    nearest_indices = compute_squared_distances(centroids, points).argmin(axis=1)
    texts = [rows.take_rows(np.append(np.arange(len(points)), nearest_indices)) for rows in texts]
    points = np.vstack([points, centroids])
    cluster_ids = np.concatenate([assignments, np.flatnonzero(sizes == 0)])
    table_rows = zip(
        (cluster_indices + 1).tolist(),
        [sample.classes[code] for code in model.cluster_classes],
        label_counts.tolist(),
        (sizes / len(assignments)).tolist(),
        distances.round(3).tolist(),
        describe_clusters(
            sample.features, model.encoder, points, cluster_ids, cluster_count, texts, reporter
        ),
        strict=True,
    )
    header = ("Cluster", "Class", "Real labels", "Share of rows", "Distance to partner")
    return ResultTable(
        "Paired clusters", (*header, "What sets it apart"), tuple(table_rows), percent_columns=(3,)
    )


def wrap_phase_one_reporter(reporter: ProgressReporter) -> ProgressReporter:
    """A reporter that wraps each MrmrSnapshot in a TwoPhaseSnapshot.

    It forwards one each time the count of scored subsets doubles, or they would fill the replay.
    """
    callback = reporter.callback
    if callback is None:
        return reporter

    next_count = 1

    def forward_step(step: Step) -> None:
        nonlocal next_count
        if isinstance(snapshot := step.snapshot, MrmrSnapshot):
            is_due = len(snapshot.scores) >= next_count or snapshot.selected_subset
            next_count *= 2 if is_due else 1
            step = step._replace(snapshot=TwoPhaseSnapshot(snapshot) if is_due else None)
        callback(step)

    return replace(reporter, callback=forward_step)
