"""Stratified and grouped k-fold assignment for cross-validation, and stratified label sampling."""

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Ints
from ssdesk.core.grouping import rank_within_groups


def assign_stratified_folds(y: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold id. Round-robin assignment spreads a class of any size evenly."""
    shuffled = rng.permutation(len(y))
    fold_ids = np.empty(len(y), dtype=np.intp)
    fold_ids[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % fold_count
    return fold_ids


def assign_grouped_folds(
    y: Ints, group_ids: Ints, fold_count: int, rng: np.random.Generator
) -> Ints:
    """Return each row's fold id, one per group. A group is stratified by its first row's class."""
    _, first_indices, group_indices = np.unique(group_ids, return_index=True, return_inverse=True)
    return assign_stratified_folds(y[first_indices], fold_count, rng)[group_indices]


def sample_fraction_mask(y: Ints, fraction: float, rng: np.random.Generator) -> Bools:
    """Select `fraction` of each class's labelled rows, and at least one."""
    class_counts = np.bincount(y[y != UNLABELLED])
    quotas = np.maximum(1, np.rint(class_counts * fraction)).astype(np.intp)
    return _sample_quota_mask(y, quotas, rng)


def sample_per_class_mask(y: Ints, count_per_class: int, rng: np.random.Generator) -> Bools:
    """Select `count_per_class` labelled rows of each class, or all if it has fewer."""
    return _sample_quota_mask(y, np.full(y.max(initial=0) + 1, count_per_class), rng)


def _sample_quota_mask(y: Ints, quotas: Ints, rng: np.random.Generator) -> Bools:
    shuffled = rng.permutation(np.flatnonzero(y != UNLABELLED))
    indices = shuffled[np.argsort(y[shuffled], kind="stable")]
    is_sampled = np.zeros(len(y), dtype=bool)
    is_sampled[indices[rank_within_groups(y[indices]) < quotas[y[indices]]]] = True
    return is_sampled
