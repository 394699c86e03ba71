"""Row hashing, and grouping of duplicate rows against leakage between cross-validation folds."""

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.grouping import rank_within_groups
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter

Hashes = NDArray[np.uint64]

_MIN_UNLABELLED_ROWS = 20


def hash_rows(
    values: Floats, reporter: ProgressReporter = NULL_REPORTER, *, row_indices: Ints | None = None
) -> Hashes:
    """Hash each row, or those at `row_indices`, to 64 bits. NaN equals NaN, and -0 equals 0."""
    # pandas.util.hash_pandas_object loops over columns: 3 times slower at 50, 40 times at 10,000.
    salts = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
    hashes = np.empty(len(values if row_indices is None else row_indices), dtype=np.uint64)
    for block in iter_row_blocks(len(hashes), values.shape[1]):
        reporter.report_progress(block.start / len(hashes), "Looking for duplicate rows")
        cells = np.fmin(values[block if row_indices is None else row_indices[block]], np.inf)
        cells += 0.0
        bits = cells.view(np.uint64)
        bits ^= salts
        # SplitMix64's finalizer: integer-valued floats differ only in their high bits until mixed.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
        hashes[block] = bits.sum(axis=1)
    return hashes


def group_duplicates(
    dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
) -> Ints:
    """Assign each labelled row a group id; cross-validation keeps a group in one fold.

    Duplicates are grouped until a validation row has a duplicate in training as often as an
    unlabelled row has a labelled duplicate. Pairs and triples are grouped first: they are usually
    repeated entries, and the duplicates that remain are coincidental.
    """
    hashes = hash_rows(dataset.values, reporter)
    labelled_hashes = hashes[dataset.labelled_indices]
    unlabelled_hashes = hashes[dataset.unlabelled_indices]
    singleton_ids = np.arange(len(labelled_hashes))
    duplicate_ids = np.unique(labelled_hashes, return_inverse=True)[1]
    ungrouped_rate = _compute_leakage_rate(duplicate_ids, singleton_ids)
    if ungrouped_rate == 0:
        return singleton_ids
    if len(unlabelled_hashes) >= _MIN_UNLABELLED_ROWS:
        target_rate = float(np.isin(unlabelled_hashes, labelled_hashes).mean())
    else:
        collision_rate = _estimate_collision_rate(dataset, labelled_hashes, rng)
        target_rate = ungrouped_rate if collision_rate > ungrouped_rate / 4 else 0.0
    # Duplicates occur in pairs, which doubles the variance of their rate.
    inverse_sample_size = 2 / len(labelled_hashes) + 1 / max(len(unlabelled_hashes), 1)
    tolerance = 2.5 * np.sqrt(target_rate * (1 - target_rate) * inverse_sample_size)
    same_class_ids = duplicate_ids * len(dataset.classes) + dataset.y[dataset.labelled_indices]
    pair_ids, triple_ids = (_group_equal_keys(same_class_ids, size) for size in (2, 3))
    for group_ids in (singleton_ids, pair_ids, triple_ids, duplicate_ids):
        rate = _compute_leakage_rate(duplicate_ids, group_ids)
        if rate <= target_rate + tolerance:
            break
    if rate >= min(target_rate - tolerance, ungrouped_rate):
        return group_ids
    ungrouping_probability = (target_rate - rate) / (ungrouped_rate - rate)
    is_ungrouped = rng.random(len(singleton_ids))[group_ids] < ungrouping_probability
    return np.where(is_ungrouped, len(singleton_ids) + singleton_ids, group_ids)


def _compute_leakage_rate(duplicate_ids: Ints, group_ids: Ints) -> float:
    """Return the fraction of rows that have a duplicate outside their own group."""
    duplicate_counts = np.bincount(duplicate_ids)[duplicate_ids]
    return float(np.mean(duplicate_counts > np.bincount(group_ids)[group_ids]))


def _group_equal_keys(keys: Ints, max_size: int) -> Ints:
    """Return the ids of groups of up to `max_size` rows with equal `keys`."""
    order = np.argsort(keys, kind="stable")
    group_ids = np.empty(len(keys), dtype=np.intp)
    group_ids[order] = np.cumsum(rank_within_groups(keys[order]) % max_size == 0) - 1
    return group_ids


def _estimate_collision_rate(
    dataset: EncodedDataset, labelled_hashes: Hashes, rng: np.random.Generator
) -> float:
    """Estimate how often a row of independently permuted columns equals a labelled row.

    A high rate means that the columns allow few distinct rows, so new rows will be duplicates too.
    """
    sample = dataset.values[sample_indices(len(dataset.y), 200, rng)]
    return float(np.isin(hash_rows(rng.permuted(sample, axis=0)), labelled_hashes).mean())
