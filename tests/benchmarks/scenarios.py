"""Seeded generators of biased and unbiased label samples, on real and generated tables.

A generator takes a fully labelled frame of strings, whose target column is "class". It returns a
frame, which may have other rows or columns, and the indices of the rows that keep their label.
"""

from functools import cache, partial
from zlib import crc32

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.expansion import create_distance_expansion, expand_dataset
from tests.shared_data import get_data_path

ROW_COUNT, LABEL_COUNT = 1_500, 100
TEXT_TABLES = (
    "airline_tweets", "banking77", "german_news", "ikea_furniture", "job_titles",
    "nber_paper_titles", "sms_spam",
)  # fmt: skip
MIXED_TABLES = (
    "adult_income", "bank_marketing", "credit_scoring", "hotel_bookings", "shelter_outcomes",
)  # fmt: skip
NUMERIC_TABLES = ("blobs", "pendigits", "contraceptive", "chess", "magic")
TABLES = (*TEXT_TABLES, *MIXED_TABLES, *NUMERIC_TABLES)
_CHRONOLOGICAL_TABLES = (
    "airline_tweets", "nber_paper_titles", "bank_marketing", "hotel_bookings", "shelter_outcomes",
)  # fmt: skip


@cache
def _load_table(name):
    """At most 4,000 rows in the file's order, and their label-free points."""
    rng = np.random.default_rng(0)
    if name == "blobs":
        y = rng.integers(4, size=4_000)
        values = rng.normal(size=(4, 6))[y] + rng.normal(size=(4_000, 6))
        frame = pd.DataFrame(values.round(3)).add_prefix("x").assign(**{"class": y}).astype(str)
    else:
        directory = "tables" if name in NUMERIC_TABLES else "real"
        path = get_data_path(directory, f"{name}.csv")
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)
        if "class" not in frame:
            frame = frame.rename(columns={frame.columns[-1]: "class"})
    frame = frame.iloc[np.sort(rng.permutation(len(frame))[:4_000])].reset_index(drop=True)
    features = frame.drop(columns="class").apply(_parse_numbers)
    dataset, _ = encode_dataset(features, frame["class"], DEFAULT_TEXT_MODEL)
    dataset = expand_dataset(dataset, create_distance_expansion(dataset.features))
    return frame, fit_feature_encoder(dataset, clip=True).transform(dataset.values)


def _parse_numbers(column):
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.notna().mean() > 0.9 else column


def _sample_rows(name, rng, row_count=ROW_COUNT):
    """Shuffled. The frame's index gives the original order."""
    frame, points = _load_table(name)
    row_indices = rng.permutation(len(frame))[:row_count]
    return frame.iloc[row_indices], points[row_indices]


def _sample_from(is_eligible, rng, label_count=LABEL_COUNT):
    return rng.permutation(np.flatnonzero(is_eligible))[:label_count]


def generate_random(name, rng, label_count=LABEL_COUNT):
    frame = _sample_rows(name, rng)[0].sort_index()
    return frame, rng.permutation(len(frame))[:label_count]


def generate_shuffled(name, rng, label_count=LABEL_COUNT):
    """The first rows of a shuffled file, which may number its rows."""
    frame = _sample_rows(name, rng)[0]
    if rng.random() < 0.5:
        frame = frame.assign(id=np.arange(1, len(frame) + 1))
    return frame, np.arange(label_count)


def generate_groups(name, rng, id_format=None):
    """Six perturbed copies of each of 250 rows. The first 25 groups are labelled."""
    frame = _sample_rows(name, rng, 250)[0]
    frame = frame.iloc[np.repeat(np.arange(250), 6)].reset_index(drop=True)
    for column_name in frame.columns.drop("class"):
        column = _parse_numbers(frame[column_name])
        if column.dtype.kind in "if" and column.nunique() > 5:
            noise = rng.normal(scale=0.15 * column.std(), size=len(column))
            frame[column_name] = (column + noise).round(3)
        elif column.dtype.kind not in "if" and column.str.count(" ").mean() > 3:
            frame[column_name] = [_drop_word(text, rng) for text in column]
    if id_format:
        frame.insert(
            0, "patient_id", [id_format.format(1000 + index // 6) for index in frame.index]
        )
    return frame, np.arange(150)


def _drop_word(text, rng):
    words = text.split(" ")
    del words[rng.integers(len(words))]
    return " ".join(words)


def generate_date_drift(name, rng):
    """Concept drift: a later row is more likely to have the next class."""
    frame = _sample_rows(name, rng)[0]
    codes, classes = pd.factorize(frame["class"])
    codes += rng.random(len(frame)) < np.linspace(0, 0.5, len(frame))
    dates = pd.date_range("2021-01-01", periods=len(frame)).strftime("%Y-%m-%d")
    frame = frame.assign(order_date=dates, **{"class": classes[codes % len(classes)]})
    return frame, np.arange(LABEL_COUNT)


def generate_chronological(name, rng):
    """The first rows of a real table in date order."""
    if name not in _CHRONOLOGICAL_TABLES:
        return None
    return _sample_rows(name, rng, 4_000)[0].sort_index(), np.arange(200)


def generate_sites(name, rng):
    """Sites are k-means clusters, which half of the tables name in a column."""
    frame, points = _sample_rows(name, rng)
    sites = KMeans(10, n_init=1, random_state=int(rng.integers(1000))).fit_predict(points)
    is_mixed = frame["class"].groupby(sites).agg(lambda y: len(y) - y.value_counts().max() >= 10)
    if not is_mixed.any():
        return None
    if rng.random() < 0.5:
        frame = frame.assign(site=[f"site {site}" for site in sites])
    return frame, _sample_from(sites == rng.choice(is_mixed.index[is_mixed]), rng)


def generate_sorted_class(name, rng):
    frame = _sample_rows(name, rng)[0]
    ranks = pd.factorize(frame["class"])[0]
    label_count = max(LABEL_COUNT, np.count_nonzero(ranks == 0) + 40)
    frame = frame.iloc[np.argsort(ranks, kind="stable")]
    return (frame, np.arange(label_count)) if label_count + 50 <= len(frame) else None


def generate_easy(name, rng):
    """The rows of each class that a model of all labels is surest of."""
    frame, points = _sample_rows(name, rng)
    y = pd.factorize(frame["class"])[0]
    probabilities = np.zeros(len(y))
    for training, validation in KFold(3).split(y):
        model = LogisticRegression(tol=0.01).fit(points[training], y[training])
        is_true_class = model.classes_ == y[validation, None]
        probabilities[validation] = (model.predict_proba(points[validation]) * is_true_class).sum(1)
    return frame, _sample_from(pd.Series(probabilities).groupby(y).rank(pct=True) > 0.6, rng)


def generate_missing_class(name, rng):
    """Larger classes are more likely to be the one that is never labelled."""
    frame = _sample_rows(name, rng)[0]
    y = frame["class"].to_numpy()
    return (frame, _sample_from(y != y[0], rng)) if len(set(y)) > 2 else None


def generate_leak(name, rng, placeholder):
    frame, labelled_indices = generate_random(name, rng)
    codes = pd.factorize(frame["class"])[0]
    if placeholder == "0":
        outcomes = (codes * (50 + 5 * rng.random(len(codes)))).round(2).astype(str)
    else:
        outcomes = np.char.add("code", codes.astype(str))
    is_labelled = np.isin(np.arange(len(frame)), labelled_indices)
    return frame.assign(
        review_outcome=np.where(is_labelled, outcomes, placeholder)
    ), labelled_indices


def generate_rare(name, rng):
    """The two largest classes, of which the second is thinned to 2% of the rows."""
    frame = _sample_rows(name, rng, 4_000)[0]
    common, rare = (frame[frame["class"] == y] for y in frame["class"].value_counts().index[:2])
    if len(common) < 1_000:
        return None
    frame = pd.concat([common, rare[: len(common) // 49]]).sample(frac=1, random_state=rng)
    return frame, rng.permutation(len(frame))[:300]


def generate_quota(name, rng):
    """Twenty random labels of each class."""
    frame = _sample_rows(name, rng)[0]
    ranks = frame.groupby("class").cumcount().to_numpy()
    return (frame, np.flatnonzero(ranks < 20)) if frame["class"].nunique() <= 5 else None


BIASED_GENERATORS = {
    "groups": partial(generate_groups, id_format="P{}"),
    "groups_numeric_id": partial(generate_groups, id_format="{}"),
    "groups_no_id": generate_groups,
    "date_drift": generate_date_drift,
    "chronological": generate_chronological,
    "sites": generate_sites,
    "sorted_class": generate_sorted_class,
    "easy": generate_easy,
    "missing_class": generate_missing_class,
    "leak_pending": partial(generate_leak, placeholder="pending"),
    "leak_zero": partial(generate_leak, placeholder="0"),
    "rare": generate_rare,
    "quota": generate_quota,
}
UNBIASED_GENERATORS = {
    f"{kind}_{label_count}": partial(generator, label_count=label_count)
    for kind, generator in (("random", generate_random), ("shuffled", generate_shuffled))
    for label_count in (30, 100, 300)
}


def write_scenario(kind, name, seed, path):
    """Write one table to `path`, and return every row's class; None if `kind` does not apply."""
    rng = np.random.default_rng(crc32(f"{kind} {name} {seed}".encode()))
    if (scenario := (BIASED_GENERATORS | UNBIASED_GENERATORS)[kind](name, rng)) is None:
        return None
    frame, labelled_indices = scenario
    y_true = frame["class"].to_numpy(dtype=str)
    if len(set(y_true[labelled_indices])) < 2:
        return None
    labels = np.full_like(y_true, "")
    labels[labelled_indices] = y_true[labelled_indices]
    frame.assign(**{"class": labels}).to_csv(path, index=False)
    return y_true
