"""The two-phase classifier (Saxena et al., 2020).

Phase I is mRMR feature selection. Phase II clusters the labelled and the unlabelled rows separately
by fuzzy c-means, and pairs the two sets of centroids.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, cast

import numpy as np

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_by_class, sample_labelled, take_subset
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.formatting import format_count, format_list
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.expansion import ExpandedDataset, get_texts
from ssdesk.methods.feature_selection.mrmr import CITATION, PAPER_HYPERPARAMETERS, PhaseOne
from ssdesk.methods.feature_selection.mrmr_ranking import MrmrSnapshot
from ssdesk.methods.feature_selection.proxies import create_proxy_view, get_source_columns
from ssdesk.methods.hyperparameters import BooleanSpec, ChoiceSpec, NumericSpec
from ssdesk.methods.predictor import Diagnostics, Model
from ssdesk.methods.two_phase.cmeans import (
    Anchors,
    CMeansIteration,
    init_kmeans_plus_plus,
    iter_cmeans,
)
from ssdesk.methods.two_phase.diagnostics import (
    CentroidHistory,
    TwoPhaseSnapshot,
    build_cluster_table,
    wrap_phase_one_reporter,
)
from ssdesk.methods.two_phase.prototypes import (
    PairedClusters,
    PrototypeConfig,
    apply_whitening,
    assign_within_classes,
    fit_cluster_gaussians,
    fit_whitening,
    invert_whitening,
    pair_centroids,
    select_prototype_config,
    start_per_class_cmeans,
)
from ssdesk.methods.two_phase.shift import CentroidShift, estimate_shift

_MAX_PART_ROWS = 20_000  # A centroid is a mean, so more rows barely change it.
_MAX_PART_CELLS = 2_000_000  # Rows times clusters.
_MAX_SAMPLE_ROWS = 2_000
_MAX_UNLABELLED_WEIGHT = 8.0  # The total weight of a cluster's unlabelled rows, in labels.
_SHIFT_WARNING = (
    "The unlabelled rows are shifted from the labelled ones, and the centroids followed them. The "
    "model suits rows like the unlabelled ones, so its accuracy on the labels can be far too low."
)


@dataclass(kw_only=True, eq=False, repr=False)
class PhaseTwoHyperparameters:
    clusters_per_class: Annotated[
        int | None,
        NumericSpec(
            "Clusters per class",
            1,
            50,
            allows_auto=True,
            help="More clusters can follow classes of any shape, but need more labels. "
            "Automatic tries several numbers on the labelled rows.",
            is_advanced=False,
        ),
    ] = None
    clustering: Annotated[
        str,
        ChoiceSpec(
            "Clustering",
            {"fuzzy": "Fuzzy c-means", "k-means": "K-means"},
            help="In fuzzy c-means a row belongs partly to several clusters; in k-means, to one.",
        ),
    ] = "fuzzy"
    fuzzifier: Annotated[
        float,
        NumericSpec(
            "Fuzziness",
            1.05,
            5,
            decimals=2,
            help="How widely fuzzy c-means shares a row among clusters. Near 1 it is k-means.",
            symbol="m",
        ),
    ] = 1.5
    within_classes: Annotated[
        bool,
        BooleanSpec(
            "Cluster each class by itself",
            help="Gives every class clusters of its own, which vote by size and nearness. Without "
            "it, a cluster takes its commonest class, and a row that of its nearest cluster.",
        ),
    ] = True
    start: Annotated[
        str,
        ChoiceSpec(
            "Unlabelled centroids",
            {
                "anchored": "Tied to the labelled ones, but follow a shift",
                "labelled": "Start at the labelled ones, then move freely",
                "random": "Start at random",
            },
            help="A tie lets the unlabelled rows move a centroid far only where labels are few, or "
            "where those rows lie elsewhere than the labelled ones.",
        ),
    ] = "anchored"
    pairing: Annotated[
        str,
        ChoiceSpec(
            "Pair the centroids",
            {"optimal": "One to one", "nearest": "Each with its nearest"},
            help="Pairing with the nearest can give two clusters one partner, and lose a class.",
        ),
    ] = "optimal"
    most_rounds: Annotated[
        int,
        NumericSpec(
            "Most rounds",
            1,
            1000,
            help="The clustering of each part stops after this many, if it has not settled.",
        ),
    ] = 100


@dataclass(frozen=True, eq=False)
class _LabelledClusters:
    """The clusters of the labelled rows."""

    centroids: Floats
    cluster_classes: Ints
    sizes: Ints
    log_peaks: Floats
    variances: Floats


@dataclass(kw_only=True, eq=False, repr=False)
class TwoPhaseClassifier(PhaseTwoHyperparameters, PhaseOne, BaseLabeller):
    """Selects features, clusters labelled and unlabelled rows separately, and pairs centroids."""

    id = "two-phase"
    title = "Two-phase"
    summary = "Keeps the few columns that matter, then pairs labelled and unlabelled clusters."
    citation = CITATION
    paper_hyperparameters: ClassVar = {
        **PAPER_HYPERPARAMETERS,
        "clusters_per_class": 1,
        "fuzzifier": 2.0,
        "within_classes": False,
        "start": "random",
        "pairing": "nearest",
    }

    @property
    def _fuzzifier(self) -> float:
        return self.fuzzifier if self.clustering == "fuzzy" else 1.0

    def _run_phase_one(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        """Select sorted columns of `dataset`: all the features derived from a source, or none."""
        source = dataset.source if isinstance(dataset, ExpandedDataset) else dataset
        view = create_proxy_view(source, reporter.create_subrange(0, 0))
        is_usable = view.dataset.is_varying if view.dataset.is_varying.any() else source.is_varying
        columns, diagnostics = self.select_subset(
            view.dataset,
            np.flatnonzero(is_usable),
            rng,
            wrap_phase_one_reporter(reporter),
            balance_classes=self.balance_classes,
        )
        columns, notes = view.complete_selection(columns)
        if isinstance(dataset, ExpandedDataset):
            selected = set(columns.tolist())
            is_selected = np.array(
                [get_source_columns(each) <= selected for each in dataset.derived]
            )
            # A selected date may have no derived feature.
            columns = np.flatnonzero(is_selected if is_selected.any() else dataset.is_varying)
        return columns, replace(diagnostics, notes=(*diagnostics.notes, *notes))

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Model, Diagnostics]:
        columns, phase_one = self._run_phase_one(dataset, rng, reporter.create_subrange(0, 0.5))
        row_limit = max(2_000, min(_MAX_PART_ROWS, _MAX_PART_CELLS // (8 * len(dataset.classes))))
        sampled_indices = [
            sample_labelled(dataset, row_limit, rng),
            sample_indices(dataset.unlabelled_indices, row_limit, rng),
        ]
        row_indices = np.concatenate(sampled_indices)
        sample = take_subset(dataset, row_indices, columns)
        encoder = fit_feature_encoder(sample, self.scaling, clip=True)
        points = encoder.transform(sample.values)
        y = sample.y[sample.labelled_indices]
        class_weights = 1.0 * dataset.class_counts
        if self.balance_classes:
            class_weights[:] = 1
        class_weights /= class_weights.sum()
        config, whitening = None, None
        if self.within_classes:
            labelled_points = points[sample.labelled_indices]
            config = self._select_config(
                labelled_points, y, class_weights, rng, reporter.create_subrange(0.5, 0.75)
            )
            whitening = fit_whitening(labelled_points, y)
        labelled_points = apply_whitening(points[sample.labelled_indices], whitening)
        unlabelled_points = apply_whitening(points[sample.unlabelled_indices], whitening)
        initial_snapshot = TwoPhaseSnapshot(cast(MrmrSnapshot, phase_one.snapshot), dataset.classes)
        history = CentroidHistory(
            initial_snapshot, labelled_points, y, unlabelled_points, self.pairing == "optimal"
        )

        subrange = reporter.create_subrange(0.75, 0.85)
        labelled = (
            self._cluster_unsupervised(labelled_points, y, class_weights, history, rng, subrange)
            if config is None
            else self._cluster_by_class(
                labelled_points, y, class_weights, config, history, rng, subrange
            )
        )
        shift = None
        if self.start == "anchored":
            shift = estimate_shift(
                labelled_points,
                y,
                unlabelled_points,
                labelled.centroids,
                labelled.cluster_classes,
                _build_numeric_projector(sample, encoder, whitening),
                self._fuzzifier,
            )
        iterations = self._iter_unlabelled_cmeans(unlabelled_points, labelled, shift, rng)
        history.record_iterations(iterations, reporter.create_subrange(0.85, 1), is_labelled=False)
        centroids = history.unlabelled[-1].centroids if history.unlabelled else labelled.centroids
        distances = np.sqrt(compute_squared_distances(centroids, labelled.centroids))
        partners = pair_centroids(distances, self.pairing == "optimal")
        order = np.lexsort((partners, labelled.cluster_classes[partners]))
        partners = partners[order]
        model = PairedClusters(
            columns=columns,
            encoder=encoder,
            centroids=centroids[order],
            cluster_classes=labelled.cluster_classes[partners],
            log_peaks=labelled.log_peaks[partners],
            variances=labelled.variances[partners],
            class_count=len(dataset.classes),
            sums_votes=self.within_classes,
            whitening=whitening,
        )

        table_indices = sample_indices(len(points), _MAX_SAMPLE_ROWS, rng)
        texts = [rows for rows in get_texts(dataset) if rows.feature.name in sample.feature_names]
        cluster_table = build_cluster_table(
            model,
            sample.take_rows(table_indices),
            [rows.take_rows(row_indices[table_indices]) for rows in texts],
            order,
            labelled.sizes[partners],
            distances[order, partners],
            reporter.create_subrange(1, 1),
        )
        if history.unlabelled:
            count_text = format_count(len(order), "cluster")
            note = f"Paired {count_text} of unlabelled rows with labelled ones."
        else:
            note = (
                f"Too few rows are unlabelled to cluster: the {len(order)} labelled clusters vote."
            )
        return model, replace(
            phase_one,
            snapshot=history.create_snapshot(),
            notes=(*phase_one.notes, note),
            warnings=(
                *_format_missing_class_warnings(dataset.classes, model.cluster_classes),
                *([] if shift is None else [_SHIFT_WARNING]),
            ),
            groups=cluster_table,
        )

    def _select_config(
        self,
        points: Floats,
        y: Ints,
        class_weights: Floats,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> PrototypeConfig:
        search_indices = sample_by_class(y, _MAX_SAMPLE_ROWS, rng)
        return select_prototype_config(
            points[search_indices],
            y[search_indices],
            class_weights,
            self.clusters_per_class,
            self._fuzzifier,
            rng,
            lambda fraction: reporter.report_progress(fraction, "Choosing the number of clusters"),
        )

    def _cluster_by_class(
        self,
        points: Floats,
        y: Ints,
        class_weights: Floats,
        config: PrototypeConfig,
        history: CentroidHistory,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> _LabelledClusters:
        cluster_classes, iterations = start_per_class_cmeans(
            points, y, config.clusters_per_class, self._fuzzifier, self.most_rounds, rng
        )
        history.cluster_classes = cluster_classes
        history.record_iterations(iterations, reporter, is_labelled=True)
        centroids = history.labelled[-1].centroids
        cluster_ids = assign_within_classes(points, y, centroids, cluster_classes)
        log_peaks, variances = fit_cluster_gaussians(
            points,
            centroids,
            cluster_ids,
            cluster_classes,
            class_weights,
            config.has_cluster_variances,
        )
        sizes = np.bincount(cluster_ids, minlength=len(centroids))
        return _LabelledClusters(
            centroids, cluster_classes, sizes, log_peaks, config.variance_scale * variances
        )

    def _cluster_unsupervised(
        self,
        points: Floats,
        y: Ints,
        class_weights: Floats,
        history: CentroidHistory,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> _LabelledClusters:
        """As in the paper: unsupervised clustering, then each cluster's majority class."""
        iterations = self._iter_seeded_cmeans(
            points, (self.clusters_per_class or 1) * len(class_weights), rng
        )
        history.record_iterations(iterations, reporter, is_labelled=True)
        centroids = history.labelled[-1].centroids
        squared_distances = compute_squared_distances(points, centroids)
        cluster_ids = squared_distances.argmin(axis=1)
        counts = np.zeros((len(centroids), len(class_weights)))
        np.add.at(counts, (cluster_ids, y), (class_weights / np.bincount(y))[y])
        sizes = np.bincount(cluster_ids, minlength=len(centroids))
        history.cluster_classes = np.where(
            sizes > 0, counts.argmax(axis=1), y[squared_distances.argmin(axis=0)]
        )
        _, variances = fit_cluster_gaussians(
            points,
            centroids,
            cluster_ids,
            history.cluster_classes,
            class_weights,
            has_cluster_variances=False,
        )
        return _LabelledClusters(
            centroids, history.cluster_classes, sizes, np.zeros(len(sizes)), variances
        )

    def _iter_seeded_cmeans(
        self, points: Floats, cluster_count: int, rng: np.random.Generator
    ) -> Iterator[CMeansIteration]:
        group_ids = np.zeros(len(points), np.intp)
        seeds = init_kmeans_plus_plus(points, group_ids, np.array([cluster_count]), rng)
        return iter_cmeans(points, points[seeds], self._fuzzifier, self.most_rounds)

    def _iter_unlabelled_cmeans(
        self,
        points: Floats,
        labelled: _LabelledClusters,
        shift: CentroidShift | None,
        rng: np.random.Generator,
    ) -> Iterator[CMeansIteration]:
        cluster_count = len(labelled.centroids)
        if len(points) < (1 if self.start == "anchored" else cluster_count):
            return iter(())
        if self.start == "random":
            return self._iter_seeded_cmeans(points, cluster_count, rng)
        centroids = labelled.centroids if shift is None else shift.centroids
        anchors = None
        if self.start == "anchored" and (shift is None or shift.is_translation):
            weight_per_label = 1 + len(points) / cluster_count / _MAX_UNLABELLED_WEIGHT
            anchors = Anchors(centroids, np.maximum(labelled.sizes, 1) * weight_per_label)
        return iter_cmeans(points, centroids, self._fuzzifier, self.most_rounds, anchors=anchors)


def _build_numeric_projector(
    dataset: EncodedDataset, encoder: FeatureEncoder, whitening: Floats | None
) -> Floats:
    """The (w, w) map of a whitened offset to its part along the numeric columns."""
    is_number = np.zeros(encoder.dimension_count)
    is_number[: len(encoder.numeric_columns)] = [
        dataset.features[column].kind == "number" for column in encoder.numeric_columns
    ]
    basis = invert_whitening(np.eye(len(is_number)), whitening)
    return apply_whitening(basis * is_number, whitening)


def _format_missing_class_warnings(
    classes: tuple[str, ...], cluster_classes: Ints
) -> tuple[str, ...]:
    missing_codes = np.setdiff1d(np.arange(len(classes)), cluster_classes)
    missing_classes = [classes[code] for code in missing_codes]
    if not missing_classes:
        return ()
    return (
        f"No cluster stands for {format_list(missing_classes)}, so no row can be labelled so. "
        "Cluster each class by itself and pair one to one, as the default settings do.",
    )
