import numpy as np
import pytest

from ssdesk.core.duplicates import group_duplicates, hash_rows
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.methods.base import encode_dataset


def test_hashes_are_equal_only_for_equal_rows():
    rows = np.array([[0.0, np.nan], [-0.0, -np.nan], [np.nan, 0], [1, 2], [2, 1]])
    hashes = hash_rows(rows)
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 4
    assert np.array_equal(
        hash_rows(np.asfortranarray(rows), row_indices=np.array([4, 0])), hashes[[4, 0]]
    )
    bits = np.arange(2**16)[:, None] >> np.arange(16) & 1
    assert len(np.unique(hash_rows(bits.astype(float)))) == 2**16


def compute_group_ids(labelled, unlabelled):
    X = np.vstack([labelled, unlabelled])
    y = np.where(np.arange(len(X)) < len(labelled), X[:, 0] > 0, -1)
    return group_duplicates(encode_dataset(X, y)[0], np.random.default_rng(0), NULL_REPORTER)


@pytest.mark.parametrize("unlabelled_count", [0, 300])
@pytest.mark.parametrize("repeat_count", [2, 3, 7])
def test_repeated_rows_are_grouped(repeat_count, unlabelled_count):
    rows = np.random.default_rng(0).normal(size=(50 + unlabelled_count, 3))
    labelled = np.repeat(rows[:50], repeat_count, axis=0)
    group_ids = compute_group_ids(labelled, rows[50:]).reshape(50, repeat_count)
    assert (group_ids == group_ids[:, :1]).all()
    assert len(np.unique(group_ids)) == 50


@pytest.mark.parametrize("unlabelled_count", [0, 300])
def test_coincidental_duplicates_are_not_grouped(unlabelled_count):
    rows = np.random.default_rng(0).integers(2, size=(100 + unlabelled_count, 7))
    assert len(np.unique(compute_group_ids(rows[:100], rows[100:]))) == 100


def test_repeats_are_grouped_among_coincidental_duplicates():
    rows = np.random.default_rng(0).integers(2, size=(400, 7))
    group_ids = compute_group_ids(np.repeat(rows[:100], 2, axis=0), rows[100:])
    assert np.array_equal(group_ids[::2], group_ids[1::2])
    assert len(np.unique(group_ids)) == 100


def test_leakage_rate_matches_the_duplicate_rate_of_unlabelled_rows():
    rows = np.random.default_rng(0).normal(size=(400, 3))
    group_ids = compute_group_ids(np.repeat(rows[:200], 2, axis=0), rows)
    assert np.mean(group_ids[::2] != group_ids[1::2]) == pytest.approx(0.5, abs=0.1)
