"""Synthetic tables whose informative columns are known."""

import numpy as np
import pandas as pd


def make_planted_table(row_count, column_count, informative_count=10, shift=2.0, seed=0):
    """Return X, a binary y, and the indices of the columns whose mean depends on the class."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(row_count, column_count)), np.arange(row_count) % 2
    informative_columns = rng.choice(column_count, informative_count, replace=False)
    X[:, informative_columns] += shift * y[:, None]
    return X, y, informative_columns


def make_sorted_table_with_ids(row_count=200):
    """Sorted by class, so that the id "number" leaks it better than "weight" predicts it."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) * 2 // row_count
    X = pd.DataFrame(
        {
            "number": 1_000 + 3 * np.arange(row_count),
            "code": [f"A{row:04}" for row in rng.permutation(row_count)],
            "weight": 2 * y + rng.normal(size=row_count),
            "constant": 1.0,
        }
    )
    return X, y


def make_parity_table(row_count, column_count, order, noise=0.05, seed=0):
    """Return binary X, y, and the sorted indices of the `order` columns whose parity is y."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(row_count, column_count))
    parity_columns = np.sort(rng.choice(column_count, order, replace=False))
    y = (X[:, parity_columns].sum(axis=1) + (rng.random(row_count) < noise)) % 2
    return X, y, parity_columns
