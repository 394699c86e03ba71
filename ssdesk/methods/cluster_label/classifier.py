"""The cluster-and-label estimator and its hyperparameters.

PAM clustering, optimal class assignment, silhouette pruning, then an SVM trained on the
pseudo-labels. Albalate, Suchindranath and Minker (2011).
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.grouping import count_pairs
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.svm import RbfSvm, fit_svm, get_max_training_rows
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.cluster_label.assignment import (
    assign_classes,
    compute_cluster_confidence,
    propagate_class_priors,
)
from ssdesk.methods.cluster_label.clustering import (
    Clustering,
    compute_dimension_weights,
    find_clusters,
    get_sample_size,
)
from ssdesk.methods.cluster_label.diagnostics import (
    ClusterSnapshot,
    build_cluster_notes,
    build_cluster_table,
)
from ssdesk.methods.cluster_label.model import ClusterModel, WeightedEncoder
from ssdesk.methods.cluster_label.pam import compute_distances
from ssdesk.methods.cluster_label.silhouettes import compute_pruning_thresholds, compute_silhouettes
from ssdesk.methods.cluster_profiles import describe_clusters
from ssdesk.methods.expansion import get_texts
from ssdesk.methods.hyperparameters import (
    BooleanSpec,
    ChoiceSpec,
    NumericSpec,
    ScalingHyperparameter,
)
from ssdesk.methods.predictor import Diagnostics

_ASSIGNMENT_STAGE = "Giving each cluster a class"


@dataclass(kw_only=True, eq=False, repr=False)
class ClusterHyperparameters(BaseLabeller):
    clusters_per_class: Annotated[
        int | None,
        NumericSpec(
            "Clusters per class",
            1,
            100,
            allows_auto=True,
            help="More clusters follow classes of any shape, but need more labels. "
            "Auto uses more as the labels grow.",
            symbol="k",
            is_advanced=False,
        ),
    ] = None
    prune: Annotated[
        bool,
        BooleanSpec(
            "Prune rows between clusters",
            help="Keeps the rows that fit their cluster worst out of the SVM's training.",
            is_advanced=False,
        ),
    ] = True
    scaling: ScalingHyperparameter = "standard"
    weigh_columns: Annotated[
        bool,
        BooleanSpec(
            "Weigh columns by relevance",
            help="Columns that tell the labelled rows' classes apart count more in distances. "
            "Otherwise the clusters are found without a look at any label.",
        ),
    ] = True
    swaps: Annotated[
        str,
        ChoiceSpec(
            "Medoid swaps",
            {"eager": "Each one that helps", "best": "The best of each pass"},
            help="How the central row of each cluster is improved. The first is much faster.",
        ),
    ] = "eager"
    use_neighbours: Annotated[
        bool,
        BooleanSpec(
            "Settle ties by neighbours",
            help="A cluster whose labels are tied, or that has none, follows the clusters and "
            "labelled rows around it. Otherwise the order of the classes decides.",
        ),
    ] = True
    highest_cut: Annotated[
        float,
        NumericSpec(
            "Highest silhouette to prune",
            0,
            1,
            decimals=2,
            help="A row that fits its cluster better than this is always kept.",
            symbol="sil_th",
        ),
    ] = 0.5
    most_pruned: Annotated[
        float,
        NumericSpec(
            "Largest share to prune",
            0,
            0.9,
            decimals=2,
            help="No cluster loses more than this share of its rows.",
        ),
    ] = 0.3
    keep_labels: Annotated[
        bool,
        BooleanSpec(
            "Keep the real labels",
            help="Labelled rows train the SVM with their own class and are never pruned. "
            "Otherwise they take their cluster's class like any other row.",
        ),
    ] = True
    cluster_weight: Annotated[
        float | None,
        NumericSpec(
            "Weight of a cluster's label",
            0.001,
            1,
            decimals=3,
            allows_auto=True,
            help="How much a row labelled by its cluster counts, beside 1 for a real label. "
            "Auto lowers it as real labels grow, and where they disagree with the clusters.",
        ),
    ] = None
    svm_penalty: Annotated[
        float,
        NumericSpec(
            "SVM penalty",
            0.01,
            1000,
            decimals=2,
            help="Higher follows the training rows more closely; lower gives smoother borders.",
            symbol="C",
        ),
    ] = 2.0


class _LabelledPoints(NamedTuple):
    """The labelled rows, subsampled to the SVM's maximum training size."""

    points: Floats
    y: Ints


@dataclass(kw_only=True, eq=False, repr=False)
class ClusterLabelClassifier(ClusterHyperparameters):
    """Clusters all rows, assigns each cluster a class, and trains an SVM on the result."""

    id = "cluster-label"
    title = "Cluster and label"
    summary = "Groups similar rows and gives each group a class. Strong with very few labels."
    citation = (
        "Albalate, Suchindranath and Minker (2011). An approach to semi-supervised "
        "classification using the Hungarian algorithm. ICAART 2011, 424–433."
    )
    paper_hyperparameters: ClassVar = {
        "clusters_per_class": 1,
        "scaling": "none",
        "weigh_columns": False,
        "swaps": "best",
        "use_neighbours": False,
        "keep_labels": False,
        "cluster_weight": 1.0,
        "svm_penalty": 1.0,
    }

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[ClusterModel, Diagnostics]:
        base_encoder = fit_feature_encoder(
            dataset, self.scaling, clip=True, reporter=reporter.create_subrange(0, 0.02)
        )
        labelled_indices = sample_labelled(
            dataset, get_max_training_rows(base_encoder.dimension_count), rng
        )
        dimension_weights = np.ones(base_encoder.dimension_count)
        if self.weigh_columns:
            dimension_weights = compute_dimension_weights(
                dataset, base_encoder, labelled_indices, reporter.create_subrange(0.02, 0.05)
            )
        encoder = WeightedEncoder(base_encoder, dimension_weights)
        labelled = _LabelledPoints(
            encoder.transform_rows(
                dataset.values, labelled_indices, reporter.create_subrange(0.05, 0.05)
            ),
            dataset.y[labelled_indices],
        )
        requested_count = self._choose_cluster_count(
            dataset, get_sample_size(dataset, base_encoder)
        )
        clustering, history = find_clusters(
            dataset,
            encoder,
            requested_count,
            self.swaps == "eager",
            rng,
            reporter.create_subrange(0.05, 0.6),
        )
        cluster_count = len(clustering.medoids)

        nearest = encoder.find_nearest_medoids(
            dataset.values, clustering.medoids, reporter.create_subrange(0.6, 0.75)
        )
        sizes = np.bincount(nearest, minlength=cluster_count)
        shape = cluster_count, len(dataset.classes)
        labelled_clusters = nearest[dataset.labelled_indices]
        label_counts = count_pairs(labelled_clusters, dataset.y[dataset.labelled_indices], shape)
        reporter.report_progress(0.75, _ASSIGNMENT_STAGE)
        cluster_classes, confidence = self._label_clusters(
            dataset, clustering, label_counts, labelled
        )
        order = np.lexsort((-sizes, cluster_classes))  # By class, then by descending size.
        assigned_snapshot = history.create_snapshot().assign_classes(
            label_counts, cluster_classes, order
        )
        reporter.report_progress(0.75, _ASSIGNMENT_STAGE, lambda: assigned_snapshot)

        cluster_indices = assigned_snapshot.cluster_indices
        silhouettes = compute_silhouettes(clustering.distances, cluster_indices, cluster_count)
        max_pruned_fraction = self.most_pruned if self.prune else 0.0
        thresholds = compute_pruning_thresholds(
            silhouettes, cluster_indices, cluster_count, self.highest_cut, max_pruned_fraction
        )
        snapshot = replace(
            assigned_snapshot, silhouettes=silhouettes, pruning_thresholds=thresholds
        )
        reporter.report_progress(0.8, "Pruning the clusters", lambda: snapshot)

        profiles = describe_clusters(
            dataset.features,
            base_encoder,
            clustering.points / dimension_weights,
            cluster_indices,
            cluster_count,
            [rows.take_rows(clustering.row_indices) for rows in get_texts(dataset)],
            reporter.create_subrange(0.8, 0.8),
        )
        cluster_table = build_cluster_table(snapshot, sizes[order], profiles)
        svm = self._train_svm(
            dataset,
            clustering,
            snapshot,
            confidence[order],
            labelled,
            rng,
            reporter.create_subrange(0.8, 1),
        )
        model = ClusterModel(encoder, clustering.medoids, np.argsort(order), svm)
        notes = build_cluster_notes(snapshot, len(labelled_indices))
        return model, Diagnostics(snapshot, notes, groups=cluster_table)

    def _label_clusters(
        self,
        dataset: EncodedDataset,
        clustering: Clustering,
        label_counts: Ints,
        labelled: _LabelledPoints,
    ) -> tuple[Ints, Floats]:
        """Each cluster's class, and the confidence in it."""
        votes = label_counts * self._compute_class_weights(dataset.class_counts)
        priors = np.zeros(label_counts.shape)
        if self.use_neighbours:
            one_hot = labelled.y[:, None] == np.arange(len(dataset.classes))
            priors = propagate_class_priors(
                compute_distances(clustering.points, clustering.medoids),
                compute_distances(labelled.points, clustering.medoids),
                one_hot * self._compute_class_weights(np.bincount(labelled.y)),
            )
        cluster_classes = assign_classes(votes, priors)
        return cluster_classes, compute_cluster_confidence(votes, priors, cluster_classes)

    def _train_svm(
        self,
        dataset: EncodedDataset,
        clustering: Clustering,
        snapshot: ClusterSnapshot,
        confidence: Floats,
        labelled: _LabelledPoints,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> RbfSvm:
        """Train on the labelled rows, and on pseudo-labelled rows up to the remaining capacity."""
        reporter.report_progress(0, "Training the SVM")
        kept_indices = np.flatnonzero(~snapshot.is_pruned)
        if self.keep_labels:
            capacity = max(0, get_max_training_rows(clustering.points.shape[1]) - len(labelled.y))
            if self.cluster_weight is None:  # Many low-weight rows would only slow prediction.
                budget = _compute_pseudo_label_budget(dataset)
                capacity = min(capacity, int(np.clip(20 * budget, 200, 1_000)))
            is_unlabelled = dataset.y[clustering.row_indices[kept_indices]] == UNLABELLED
            kept_indices = sample_indices(kept_indices[is_unlabelled], capacity, rng)
        else:
            labelled = _LabelledPoints(labelled.points[:0], labelled.y[:0])
        cluster_indices = snapshot.cluster_indices[kept_indices]
        pseudo_labels = snapshot.cluster_classes[cluster_indices]
        y = np.append(labelled.y, pseudo_labels)
        pseudo_weights = self._compute_pseudo_label_weights(
            dataset, pseudo_labels, confidence[cluster_indices]
        )
        weights = np.append(np.ones(len(labelled.y)), pseudo_weights)
        weights *= self._compute_class_weights(np.bincount(y, weights))[y]
        points = np.vstack([labelled.points, clustering.points[kept_indices]])
        return fit_svm(
            points,
            y,
            len(dataset.classes),
            rng,
            weights=weights,
            penalty=self.svm_penalty,
            reporter=reporter,
        )

    def _choose_cluster_count(self, dataset: EncodedDataset, row_count: int) -> int:
        class_count = len(dataset.classes)
        if self.clusters_per_class is not None:
            return min(self.clusters_per_class * class_count, row_count)
        # Propagation can label about 8 clusters per class; more need their own labelled rows.
        requested_count = max(8 * class_count, min(len(dataset.labelled_indices) // 3, 30))
        return max(class_count, min(requested_count, row_count // 6, 200))

    def _compute_class_weights(self, totals: Floats | Ints) -> Floats:
        """The sample weight of each class, given the per-class `totals`."""
        if not self.balance_classes:
            return np.ones(len(totals))
        return np.asarray(totals.mean() / np.maximum(totals, 1e-9))

    def _compute_pseudo_label_weights(
        self, dataset: EncodedDataset, pseudo_labels: Ints, confidence: Floats
    ) -> Floats:
        """The sample weights of the pseudo-labelled rows, relative to 1 for a true label."""
        if self.cluster_weight is not None:
            return np.full(len(pseudo_labels), self.cluster_weight)
        budget = _compute_pseudo_label_budget(dataset)
        total = confidence.sum() * min(1.0, budget / max(1, len(pseudo_labels)))
        # Preserve the labelled rows' class priors, whatever the sizes of the clusters.
        quota = total * dataset.class_counts / len(dataset.labelled_indices)
        class_totals = np.bincount(pseudo_labels, confidence)
        weights: Floats = confidence * quota[pseudo_labels] / class_totals[pseudo_labels]
        return np.minimum(weights, 1.0)


def _compute_pseudo_label_budget(dataset: EncodedDataset) -> float:
    """The total weight of pseudo-labels: 20 per class, decaying as true labels increase."""
    return float(20 * len(dataset.classes) / np.sqrt(dataset.class_counts.mean()))
