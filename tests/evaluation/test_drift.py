"""Drift detection and out-of-distribution detection."""

import numpy as np
import pytest

from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.evaluation.drift import fit_drift_reference, fit_ood_detector
from ssdesk.methods.base import encode_dataset
from ssdesk.project.final_labels import combine_final_labels
from tests.evaluation.helpers import make_blobs, make_labelled_project, run_knn
from tests.methods.conformance import make_mixed_table


def make_dataset(X, label_count, class_count=2):
    row_indices = np.arange(len(X))
    return encode_dataset(X, np.where(row_indices < label_count, row_indices % class_count, -1))[0]


def test_outliers_are_reported_as_the_reason_for_uncertainty():
    frame, y_true = make_blobs()
    frame.iloc[-20:] += 15
    project = make_labelled_project(frame, y_true, 60)
    final_labels = combine_final_labels(project.labels, run_knn(project))
    outlier_indices = [
        row
        for row in range(600)
        if final_labels.describe_uncertainty(row) == "unlike any labelled row"
    ]
    assert outlier_indices == list(range(580, 600))


@pytest.mark.parametrize("column_count", [1, 5, 50, 500])
@pytest.mark.parametrize("label_count", [10, 100])
def test_ood_false_positive_rate_is_low(column_count, label_count):
    rng = np.random.default_rng(0)
    dataset = make_dataset(rng.standard_t(8, size=(1_000, column_count)), label_count)
    assert fit_ood_detector(dataset, rng).is_out_of_distribution(dataset.values).mean() < 0.03


def test_pruned_search_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    detector = fit_ood_detector(make_dataset(rng.normal(size=(900, 4)), 700), rng)
    queries = rng.normal(scale=3, size=(2_000, 4))
    squared_distances = compute_squared_distances(
        detector.encoder.transform(queries), detector.points
    )
    expected = squared_distances.min(axis=1) > detector.distance_threshold**2
    assert 0.2 < expected.mean() < 0.8
    assert np.array_equal(detector.is_out_of_distribution(queries), expected)
    assert (
        detector.find_nearest_rows(queries[:1], 1)
        == detector.row_indices[squared_distances[0].argmin()]
    )


def test_reference_sample_includes_a_rare_class():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 2)), np.zeros(30_000, dtype=int)
    X[-2:], y[-2:] = 50, 1
    dataset = encode_dataset(X, y)[0]
    assert not fit_ood_detector(dataset, rng).is_out_of_distribution(dataset.values[-2:]).any()


def detect_drift(reference_values, new_values):
    dataset = make_dataset(np.vstack([reference_values, new_values]), 2)
    encoded_reference, encoded_new = np.split(dataset.values, [len(reference_values)])
    reference = fit_drift_reference(fit_feature_encoder(dataset), encoded_reference)
    return reference.detect_drifted_columns(encoded_new).tolist()


@pytest.mark.parametrize(
    "transform",
    [lambda x: x + 1, lambda x: x * 10, lambda x: x / 10, lambda x: np.where(x > 0, np.nan, x)],
    ids=["shifted", "scaled up", "scaled down", "missing"],
)
def test_drift_is_attributed_to_its_column(transform):
    reference_values, new_values = np.random.default_rng(0).normal(size=(2, 300, 3))
    new_values[:, 1] = transform(new_values[:, 1])
    assert detect_drift(reference_values, new_values) == [1]


def test_unit_change_is_detected_in_a_skewed_column():
    reference_values, new_values = np.random.default_rng(0).lognormal(sigma=2.5, size=(2, 300, 2))
    assert detect_drift(reference_values, new_values * [1, 0.001]) == [1]


@pytest.mark.parametrize("row_count", [1, 5, 20, 300])
def test_drift_false_positive_rate_is_low(row_count):
    X, y, _ = make_mixed_table(3_300)
    dataset, rng = encode_dataset(X, y)[0], np.random.default_rng(0)
    reference = fit_drift_reference(fit_feature_encoder(dataset), dataset.values[:300])
    batches = (rng.choice(dataset.values[300:], row_count, replace=False) for _ in range(50))
    assert sum(len(reference.detect_drifted_columns(batch)) for batch in batches) <= 1


def test_changed_level_frequencies_are_detected():
    X, y, _ = make_mixed_table(600)
    X.loc[300:, "bark"] = "smooth"
    dataset = encode_dataset(X, y)[0]
    reference = fit_drift_reference(fit_feature_encoder(dataset), dataset.values[:300])
    drifted = reference.detect_drifted_columns(dataset.values[300:])
    assert [dataset.feature_names[column] for column in drifted] == ["bark"]
