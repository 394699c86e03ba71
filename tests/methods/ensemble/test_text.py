"""Auto on text columns."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.data.text import features
from ssdesk.methods.ensemble.classifier import AutoClassifier
from ssdesk.methods.ensemble.training_data import MAX_SCORED_ROWS
from tests.methods.conformance import copy_by_serialization
from tests.methods.topics import keep_leading_labels, make_topic_texts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_auto(texts, y_true, label_count=45, **hyperparameters):
    """The model fitted on the first `label_count` labels, and its accuracy on the other rows."""
    y = keep_leading_labels(y_true, label_count)
    model = AutoClassifier(**hyperparameters).fit(pd.DataFrame({"note": texts}), y)
    return model, np.mean((model.transduction_ == y_true)[label_count:])


@pytest.fixture(scope="module")
def fitted():
    return fit_auto(*make_topic_texts(400))


def test_text_is_a_feature_by_default(fitted):
    model, accuracy = fitted
    assert accuracy > 0.97
    assert model.predictor_.features[0].encoder.embedding is not None


def test_embedding_generalizes_to_unseen_words(fitted):
    X = pd.DataFrame({"note": ["airline boarding pass", "burger and fries", "linux download"]})
    assert fitted[0].predict(X).tolist() == ["Travel", "Food", "Software"]


def test_prediction_is_independent_of_the_batch_and_survives_serialization(fitted):
    X = pd.DataFrame({"note": make_topic_texts(20, seed=5)[0]})
    predictor, values = copy_by_serialization(fitted[0].predictor_).encode_rows(X[3:5])
    expected = fitted[0].predict_proba(X)[3:5]
    np.testing.assert_allclose(predictor.predict_proba(values), expected, atol=1e-3)


def test_empty_text_is_uncertain(fitted):
    assert fitted[0].predict_proba(pd.DataFrame({"note": ["", None]})).max() < 0.6


def test_unusual_cells_do_not_disturb_the_other_rows():
    texts, y_true = make_topic_texts(300)
    cells = ["", None, "🎉🎉", "火车票 billet de train", "pizza " * 175_000, "\0\ud800"]
    texts[:6] = texts[-6:] = cells
    y_true[4] = "Food"
    model, accuracy = fit_auto(pd.Series(texts, dtype=object), y_true)
    assert accuracy > 0.93
    assert model.transduction_[-2] == "Food"


@pytest.mark.parametrize("text_model", ["none", AutoClassifier().text_model])
def test_text_without_spaces(text_model):
    topic_words = {
        "甲": ["火车", "机票", "酒店", "出租车", "行李"],
        "乙": ["午餐", "咖啡", "面条", "米饭", "水果"],
    }
    texts, y_true = make_topic_texts(300, 0, topic_words, ["今天", "我们", "已经", "付款", "公司"])
    texts = [text.replace(" ", "") for text in texts]
    assert fit_auto(texts, y_true, text_model=text_model)[1] > 0.97


def test_unavailable_model_falls_back_to_ngrams_with_a_warning(monkeypatch):
    monkeypatch.setattr(features, "load_embedding_model", lambda *_: None)
    model, accuracy = fit_auto(*make_topic_texts(300))
    assert accuracy > 0.95
    assert [model.text_model in warning for warning in model.findings_.warnings] == [True]
    assert not fit_auto(*make_topic_texts(300), text_model="none")[0].findings_.warnings


def test_misleading_class_names_are_overruled_by_the_labels():
    texts, y_true = make_topic_texts(400)
    rotation = {"Travel": "Food", "Food": "Software", "Software": "Travel"}
    assert fit_auto(texts, np.array([rotation[each] for each in y_true], object))[1] > 0.95


def test_labels_beyond_the_direct_solver_limit():
    texts, y_true = make_topic_texts(MAX_SCORED_ROWS + 600)
    model, accuracy = fit_auto(texts, y_true, MAX_SCORED_ROWS + 300, text_model="none")
    snapshot = model.findings_.snapshot
    assert accuracy > 0.99
    assert snapshot.correct_counts[0] > 0.99 * snapshot.scored_counts[0] > 0


def test_text_and_numbers_are_combined():
    texts, topics = make_topic_texts(600)
    amounts = np.random.default_rng(1).uniform(0, 100, len(texts))
    y_true = np.where(amounts > 70, "Large", topics)
    X = pd.DataFrame({"note": texts, "amount": amounts})
    model = AutoClassifier(text_model="none").fit(X, keep_leading_labels(y_true, 150))
    assert np.mean((model.transduction_ == y_true)[150:]) > 0.92


def test_irrelevant_text_does_not_dilute_the_other_columns():
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 2)), columns=["a", "b"])
    y_true = np.where(X["a"] * X["b"] > 0, "same", "opposite").astype(object)
    X["note"] = make_topic_texts(len(X))[0]
    model = AutoClassifier(text_model="none").fit(X, keep_leading_labels(y_true, 150))
    assert np.mean((model.transduction_ == y_true)[150:]) > 0.9
