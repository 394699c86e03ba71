"""The supervised baseline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.evaluation.supervised_baseline import predict_supervised_baseline
from ssdesk.methods.base import encode_dataset
from tests.methods.topics import make_topic_texts


def test_accuracy_matches_scikit_learn():
    X, y = make_classification(2_000, n_informative=5, n_classes=3, random_state=0)
    y_pred = predict_supervised_baseline(
        encode_dataset(X[:300], y[:300])[0], X[300:], 0, NULL_REPORTER
    )
    y_pred_sklearn = RandomForestClassifier(random_state=0).fit(X[:300], y[:300]).predict(X[300:])
    assert np.mean(y_pred == y[300:]) == pytest.approx(np.mean(y_pred_sklearn == y[300:]), abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row_count", [40, 30_000])
def test_many_classes_with_one_absent_from_training(row_count):
    y = np.arange(row_count) % 40
    dataset = encode_dataset(y[:, None] * 1e200, y)[0].without_labels(y == 0)
    assert np.array_equal(
        predict_supervised_baseline(dataset, dataset.values[1:40], 0, NULL_REPORTER), y[1:40]
    )


def score_baseline(X, y, label_count):
    dataset = encode_dataset(X, y, "none")[0]
    training_set = dataset.without_labels(np.arange(label_count, len(y)))
    y_pred = predict_supervised_baseline(
        training_set, dataset.values[label_count:], 0, NULL_REPORTER
    )
    return np.mean(y_pred == dataset.y[label_count:])


@pytest.mark.parametrize("label_count", [600, 2_100], ids=["one shard", "two shards"])
def test_text_with_more_classes_than_components(label_count):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("bdfgklmnprstaeiou"), 7)) for _ in range(60)]
    y = np.arange(label_count + 200) % len(words)
    texts = [
        f"{text} {words[code]}" for text, code in zip(make_topic_texts(len(y))[0], y, strict=True)
    ]
    amounts = np.append(1e30, rng.random(len(y) - 1))
    assert score_baseline(pd.DataFrame({"note": texts, "amount": amounts}), y, label_count) > 0.97


def test_forest_is_used_where_the_text_is_irrelevant():
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 2)), columns=["a", "b"])
    y = (X["a"] * X["b"] > 0).to_numpy(int)
    assert score_baseline(X.assign(note=make_topic_texts(len(X))[0]), y, 300) > 0.9
