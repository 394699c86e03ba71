"""The clustering methods and the selectors on real text tables: 4,000 rows with 200 labels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from ssdesk import ClusterLabelClassifier, CuckooSelector, MrmrSelector, TwoPhaseClassifier
from ssdesk.methods.feature_selection.cfs import GeneticCfsSelector, SwarmCfsSelector
from tests.benchmarks.harness import print_scores
from tests.shared_data import get_data_path

# By table, the text columns. The first one predicts the class best.
TEXT_COLUMNS = {
    "airline_tweets": ["text"],
    "banking77": ["text"],
    "german_news": ["Text"],
    "ikea_furniture": ["short_description", "name"],
    "job_titles": ["employee_position_title"],
    "nber_paper_titles": ["title"],
    "sms_spam": ["message"],
    "purchase_cards/june_truth": ["MERCHANT NAME"],
}
DATE_COLUMNS = ["tweet_created", "TRANS DATE"]
ROW_COUNT, LABEL_COUNT, DRAW_COUNT = 4_000, 200, 2


@cache
def load_sample(name):
    frame = pd.read_csv(get_data_path("real", f"{name}.csv"))
    X = frame.sample(min(ROW_COUNT, len(frame)), random_state=0, ignore_index=True)
    for column in X.columns.intersection(DATE_COLUMNS):
        X[column] = pd.to_datetime(X[column], utc=True)
    return X.iloc[:, :-1], X.iloc[:, -1].to_numpy(dtype=object)


def iter_label_masks(row_count):
    for seed in range(DRAW_COUNT):
        yield np.random.default_rng(seed).permutation(row_count) < LABEL_COUNT


def vectorize_table(X, text_columns):
    """TF-IDF of the joined texts, beside scaled ranks of numbers and one-hot categories."""
    others = X.drop(columns=text_columns).select_dtypes(exclude="datetimetz")
    numbers = others.select_dtypes("number")
    categories = others.drop(columns=numbers.columns).loc[:, lambda each: each.nunique() <= 400]
    frame = 0.3 * (2 * numbers.rank(pct=True) - 1).fillna(0)
    if len(categories.columns):
        frame = frame.join(0.2 * pd.get_dummies(categories.astype(str)))
    frame["joined"] = X[text_columns].fillna("").agg(" ".join, axis=1)
    ngrams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, min_df=2),
    )
    text_step = make_pipeline(ngrams, Normalizer()), "joined"
    return make_column_transformer(text_step, remainder="passthrough").fit_transform(frame)


def test_accuracy_is_near_linear_svm_on_tf_idf():
    records = []
    for name, text_columns in TEXT_COLUMNS.items():
        X, y = load_sample(name)
        vectors = vectorize_table(X, text_columns)
        for is_labelled in iter_label_masks(len(y)):
            svm = LinearSVC().fit(vectors[is_labelled], y[is_labelled])
            predictions = {"linear-svm": svm.predict(vectors)} | {
                method.id: method().fit(X, np.where(is_labelled, y, None)).transduction_
                for method in (ClusterLabelClassifier, TwoPhaseClassifier)
            }
            scores = {key: (each == y)[~is_labelled].mean() for key, each in predictions.items()}
            records.append({"table": name, **scores})
    accuracy = 100 * pd.DataFrame(records).groupby("table").mean()
    print_scores(accuracy, "Accuracy on the unlabelled rows")
    gains = accuracy.mean() - accuracy["linear-svm"].mean()
    assert gains["cluster-label"] >= 0
    assert gains["two-phase"] >= -3


@pytest.mark.parametrize("name", TEXT_COLUMNS)
def test_selectors_keep_relevant_text_and_drop_random_words(name):
    X, y = load_sample(name)
    words = np.array(" ".join(load_sample("nber_paper_titles")[0]["title"]).split())
    X = X.assign(noise=list(map(" ".join, np.random.default_rng(0).choice(words, (len(X), 6)))))
    for is_labelled in iter_label_masks(len(y)):
        for selector in (CuckooSelector, MrmrSelector, GeneticCfsSelector, SwarmCfsSelector):
            selected = selector().fit(X, np.where(is_labelled, y, None)).get_feature_names_out()
            assert TEXT_COLUMNS[name][0] in selected
            assert "noise" not in selected
