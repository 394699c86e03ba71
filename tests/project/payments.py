"""A generated table of card payments, with text, a category and a number."""

import numpy as np
import pandas as pd

SHOPS = {
    "Travel": ("trainline", "city taxi", "coach hire"),
    "Food": ("corner bakery", "pizza kitchen", "coffee house"),
    "Office": ("paper supplies", "toner depot", "desk world"),
}


def make_payments(row_count=200, label_count=60, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.choice(list(SHOPS), row_count)
    suffixes = ("ltd", "online", "north", "branch", "store")
    return pd.DataFrame(
        {
            "shop name": [
                f"{rng.choice(SHOPS[name])} {rng.choice(suffixes)} {rng.integers(40)}"
                for name in classes
            ],
            "amount": rng.uniform(1, 200, row_count).round(2),
            "team": rng.choice(["red", "green", "blue"], row_count),
            "class": np.where(np.arange(row_count) < label_count, classes, ""),
        }
    )
