"""Cluster-and-label against a supervised SVM, and against the kmedoids package."""

import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances, silhouette_samples
from sklearn.svm import SVC

from ssdesk.core.splitting import sample_fraction_mask
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.cluster_label.assignment import assign_classes
from ssdesk.methods.cluster_label.classifier import ClusterLabelClassifier
from ssdesk.methods.cluster_label.pam import compute_distances
from ssdesk.methods.cluster_label.silhouettes import compute_pruning_thresholds
from tests.benchmarks.harness import (
    ANT_TABLES,
    CLUSTER_TABLES,
    HELD_OUT_TABLES,
    compute_mean_scores,
    print_scores,
    run_study,
    time_jobs,
)
from tests.shared_data import load_table

METHODS = ["cluster-label", "cluster-label:paper", "svm"]
HOLDOUT_FIELDS = {"scheme": "holdout", "repeat_count": 20, "fold_count": 1, "test_fraction": 0.1}


def compute_margin_over_svm(result, title):
    scores = compute_mean_scores(result)
    print_scores(scores, title)
    return (scores["cluster-label"] - scores["svm"]).mean()


def test_outperforms_svm_with_few_labels():
    result = run_study(CLUSTER_TABLES, METHODS, [1, 2, 3], **HOLDOUT_FIELDS)
    assert compute_margin_over_svm(result, "1, 2 and 3 labels per class") >= 3


def test_matches_svm_with_many_labels():
    result = run_study(CLUSTER_TABLES, METHODS, [30], **HOLDOUT_FIELDS)
    assert compute_margin_over_svm(result, "30 labels per class") >= -1


def test_matches_svm_on_other_tables():
    tables = [name for name in (*ANT_TABLES, *HELD_OUT_TABLES) if name not in CLUSTER_TABLES]
    result = run_study(tables, METHODS, [0.1], scheme="transductive", repeat_count=5, fold_count=1)
    assert compute_margin_over_svm(result, "10% labelled") >= -1


def fit_magic(seed):
    """Return X, y with 10% of the labels, the fitted medoids and the encoded rows."""
    X, y_true = load_table("magic")
    dataset, _ = encode_dataset(X, y_true)
    y = np.where(sample_fraction_mask(dataset.y, 0.1, np.random.default_rng(seed)), dataset.y, -1)
    model = ClusterLabelClassifier(random_state=seed).fit(X, y).predictor_.model
    return X, y, model.medoids, model.encoder.transform(dataset.values)


def run_fasterpam(points, cluster_count):
    kmedoids = pytest.importorskip("kmedoids")
    distances = pairwise_distances(points.astype(np.float32))
    return distances, kmedoids.fasterpam(distances, cluster_count, random_state=0, n_cpu=1)


def fit_peer_pipeline(points, y, cluster_count):
    """The same steps from kmedoids and scikit-learn, ending with a label for every row."""
    distances, clustering = run_fasterpam(points, cluster_count)
    cluster_ids, is_labelled = clustering.labels.astype(np.intp), y >= 0
    votes = np.zeros((cluster_count, y.max() + 1))
    np.add.at(votes, (cluster_ids[is_labelled], y[is_labelled]), 1)
    cluster_classes = assign_classes(votes, np.zeros(votes.shape))
    labels = np.where(is_labelled, y, cluster_classes[cluster_ids])
    silhouettes = silhouette_samples(distances, cluster_ids, metric="precomputed")
    thresholds = compute_pruning_thresholds(silhouettes, cluster_ids, cluster_count, 0.5, 0.3)
    is_kept = is_labelled | (silhouettes > thresholds[cluster_ids])
    return SVC().fit(points[is_kept], labels[is_kept]).predict(points)


def measure_peak_megabytes(job):
    """Counts numpy's arrays and Python's objects. libsvm's own cache is left out on both sides."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_fit_uses_less_time_and_memory_than_kmedoids():
    X, y, medoids, points = fit_magic(0)
    jobs = {
        "ours": lambda: ClusterLabelClassifier().fit(X, y),
        "peer": lambda: fit_peer_pipeline(points, y, len(medoids)),
    }
    seconds = time_jobs(round_count=2, **jobs)
    memory = {name: measure_peak_megabytes(job) for name, job in jobs.items()}
    for name in jobs:
        print(f"\n{name}: {seconds[name]:.2f} s, {memory[name]:,.0f} MB", end="")
    assert seconds["peer"] >= 4 * seconds["ours"]
    assert memory["peer"] >= 5 * memory["ours"]


@pytest.mark.parametrize("seed", range(3))
def test_clustering_cost_matches_kmedoids(seed):
    _, _, medoids, points = fit_magic(seed)
    peer_medoids = points[run_fasterpam(points, len(medoids))[1].medoids]
    cost, peer_cost = (
        compute_distances(points, centres).min(axis=1).sum(dtype=float)
        for centres in (medoids, peer_medoids)
    )
    print(f"\nk = {len(medoids)}: cost {cost / peer_cost - 1:+.2%} relative to kmedoids")
    assert cost <= 1.005 * peer_cost
