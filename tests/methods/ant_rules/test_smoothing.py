"""`smooth_probabilities`: what it learns from unlabelled rows, and degenerate samples."""

import numpy as np
import pytest

from ssdesk.methods.ant_rules.smoothing import smooth_probabilities
from ssdesk.methods.ant_rules.training_set import RowSample


def smooth_bits(bits, labels, probabilities):
    """Each column of `bits` gives two terms. The first rows have `labels`."""
    term_matrix = np.vstack([bits.T, ~bits.T, np.ones(len(bits), dtype=bool)])
    columns = np.tile(np.arange(bits.shape[1]), 2)
    sample = RowSample(np.arange(len(bits)), labels, probabilities.shape[1])
    return smooth_probabilities(probabilities, term_matrix, columns, sample)


def make_clusters(row_count=400, column_count=20, flip_rate=0.25):
    """Noisy copies of each row's cluster id, and those ids."""
    clusters = np.arange(row_count) % 2
    is_flipped = np.random.default_rng(0).random((row_count, column_count)) < flip_rate
    return is_flipped ^ (clusters[:, None] == 1), clusters


def test_clusters_correct_an_ensemble_of_one_noisy_column():
    bits, y_true = make_clusters()
    probabilities = 0.3 + 0.4 * np.eye(2)[bits[:, 0].astype(int)]
    smoothed = smooth_bits(bits, y_true[:6], probabilities)
    assert np.mean(probabilities.argmax(axis=1) == y_true) < 0.8
    assert np.mean(smoothed.argmax(axis=1) == y_true) > 0.95


def test_irrelevant_clusters_do_not_override_a_relevant_column():
    bits, _ = make_clusters(flip_rate=0.1)
    bits[:, 0] = np.random.default_rng(1).random(len(bits)) < 0.5
    y_true = bits[:, 0].astype(int)
    smoothed = smooth_bits(bits, y_true[:50], 0.3 + 0.4 * np.eye(2)[y_true])
    assert np.mean(smoothed.argmax(axis=1) == y_true) > 0.98


def test_many_labels_leave_probabilities_unchanged():
    bits, y_true = make_clusters()
    probabilities = np.random.default_rng(0).dirichlet([1, 1], len(bits))
    np.testing.assert_array_equal(smooth_bits(bits, y_true[:300], probabilities), probabilities)


@pytest.mark.parametrize(
    ("row_count", "labels"),
    [(2, [0, 1]), (40, [0, 0]), (40, [0, 2, 0, 2])],
    ids=["no unlabelled rows", "one class", "class without labels"],
)
@pytest.mark.parametrize("column_count", [1, 8])
def test_degenerate_sample_gives_valid_probabilities(row_count, labels, column_count):
    bits, _ = make_clusters(row_count, column_count)
    smoothed = smooth_bits(bits, np.array(labels), np.full((row_count, 3), 1 / 3))
    assert (smoothed > 0).all()
    np.testing.assert_allclose(smoothed.sum(axis=1), 1)
