"""Tables of binary columns whose class is a Boolean function of a few of them."""

import numpy as np


def compute_multiplexer(bits, rng):
    """Three address bits select one of eight data bits."""
    return bits[np.arange(len(bits)), 3 + bits[:, :3] @ [1, 2, 4]]


def compute_parity(bits, rng):
    return bits[:, :3].sum(axis=1) % 2


def compute_disjunction(bits, rng):
    """Any of eight conjunctions of four literals, over twelve columns."""
    conjunctions = [
        (bits[:, rng.choice(12, 4, replace=False)] == rng.integers(2, size=4)).all(axis=1)
        for _ in range(8)
    ]
    return np.any(conjunctions, axis=0).astype(int)


FAMILIES = {
    "multiplexer": compute_multiplexer,
    "parity": compute_parity,
    "disjunction": compute_disjunction,
}


def make_planted_table(family, seed, row_count=3000, labelled_count=600):
    """X, of 30 columns in random order; y, with -1 where unlabelled; and the true classes."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(row_count, 30))
    y_true = FAMILIES[family](bits, rng)
    y = np.where(np.arange(row_count) < labelled_count, y_true, -1)
    return rng.permutation(bits, axis=1).astype(float), y, y_true
