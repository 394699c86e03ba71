"""Synthetic tables of different shapes, on which no hyperparameter was tuned."""

import numpy as np
import pandas as pd

# Arguments of `generate_frame` at full scale. The small scale has a tenth of the rows.
SHAPES = {
    "tall": {"row_count": 200_000},
    "wide": {"row_count": 2_000, "numeric_count": 2_000, "label_count": 100},
    "many classes": {"row_count": 50_000, "class_count": 100},
    "many categories": {
        "row_count": 100_000,
        "numeric_count": 2,
        "categorical_count": 18,
        "level_count": 300,
    },
    "many gaps": {
        "row_count": 100_000,
        "numeric_count": 16,
        "categorical_count": 4,
        "missing_rate": 0.4,
    },
    "text": {"row_count": 200_000, "numeric_count": 4, "word_count": 6},
    "many labels": {"row_count": 200_000, "label_fraction": 0.5},
}


def generate_frame(
    row_count,
    numeric_count=20,
    categorical_count=0,
    level_count=8,
    class_count=4,
    missing_rate=0.0,
    label_count=1_000,
    label_fraction=None,
    word_count=0,
):
    """Each class is a mixture of two Gaussians in eight columns; the other columns are noise."""
    rng = np.random.default_rng(7)
    component = rng.integers(2 * class_count, size=row_count)
    centres = rng.normal(scale=1.3, size=(2 * class_count, numeric_count))
    centres *= np.arange(numeric_count) < 8
    values = (centres[component] + rng.normal(size=(row_count, numeric_count))).round(3)
    frame = pd.DataFrame(values, columns=[f"number_{index}" for index in range(numeric_count)])
    level_names = [f"level {code}" for code in range(level_count)]
    for index in range(categorical_count):
        typical_codes = rng.integers(level_count, size=2 * class_count)[component]
        typical_codes += rng.integers(3, size=row_count)
        is_informative = rng.random(row_count) < 0.5 * (index < 8)
        codes = np.where(is_informative, typical_codes, rng.integers(level_count, size=row_count))
        frame[f"category_{index}"] = pd.Categorical.from_codes(codes % level_count, level_names)
    if word_count:  # Mostly distinct texts, in which a third of the words depend on the class.
        words = np.array(["".join(each) for each in rng.choice(list("adeiklmnorstu"), (5_000, 6))])
        codes = rng.zipf(1.2, size=(word_count, row_count)) % len(words)
        codes[::3] = (codes[::3] + 97 * component) % len(words)
        frame["memo"] = [" ".join(each) for each in words[codes.T].tolist()]
    if missing_rate:
        frame = frame.mask(rng.random(frame.shape) < missing_rate)
    if label_fraction:
        label_count = row_count * label_fraction
    is_labelled = rng.permutation(row_count) < label_count
    class_names = [f"kind {code}" for code in range(class_count)]
    y = np.where(is_labelled, component // 2, -1)
    return frame.assign(label=pd.Categorical.from_codes(y, class_names))


def write_shape(directory, name, scale=1):
    shape = SHAPES[name] | {"row_count": int(SHAPES[name]["row_count"] * scale)}
    path = directory / f"{name.replace(' ', '-')}-{shape['row_count']}.csv"
    if not path.exists():
        generate_frame(**shape).to_csv(path, index=False)
    return path
