"""N-gram vectors, and the encoding of a text column."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, Cancelled, ProgressReporter
from ssdesk.data.encoding import bind_features, encode_frame, infer_features
from ssdesk.data.text import features as text_features
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.data.text.encoder import MAX_TEXT_LENGTH, fit_text_encoder
from ssdesk.data.text.ngrams import fit_vocabulary, tokenize_texts
from tests.methods.conformance import copy_by_serialization
from tests.methods.topics import make_topic_texts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_ngrams(texts):
    sequences = tokenize_texts(texts, NULL_REPORTER)
    vocabulary = fit_vocabulary(sequences, np.ones(len(texts), int), NULL_REPORTER)
    return vocabulary, vocabulary.transform(sequences, NULL_REPORTER)


@pytest.fixture(scope="module")
def fitted():
    texts = list(dict.fromkeys(make_topic_texts(300)[0]))
    return texts, *fit_text_encoder(texts, np.arange(len(texts)), None, NULL_REPORTER)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tesco  STORES\n2933", ["tesco", "stores", "2933"]),
        ("Straße, \uff34\uff41\uff58\uff49!", ["strasse", "taxi"]),
        ("火车ticket", ["火", "车", "ticket"]),
        ("great 🎉 ...", ["great", "🎉", "..."]),
        (" ", []),
    ],
)
def test_words_are_normalized(text, expected):
    assert tokenize_texts([text], NULL_REPORTER).words == expected


def test_vocabulary_matches_scikit_learn():
    texts = make_topic_texts(200)[0]
    vocabulary, _ = fit_ngrams(texts)
    words = CountVectorizer(ngram_range=(1, 2), min_df=2, token_pattern=r"\S+").fit(texts)
    assert set(vocabulary.words) == {term for term in words.vocabulary_ if " " not in term}
    assert len(vocabulary.word_idf) == len(words.vocabulary_)
    characters = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2).fit(texts)
    assert len(vocabulary.character_ngrams) == len(characters.vocabulary_)


def test_word_pairs_do_not_span_texts():
    vocabulary, _ = fit_ngrams(["rail", "fare", "rail", "fare"])
    assert (vocabulary.words, len(vocabulary.word_pairs)) == (("rail", "fare"), 0)


def test_spelling_variants_share_character_ngrams():
    _, ngrams = fit_ngrams(["trainline", "TRAINLINE.COM", "sandwich", "sandwiches"])
    vectors = (ngrams.tokens @ ngrams.token_ngrams).toarray()
    similarities = vectors @ vectors[0]
    assert similarities[1] > 0.8
    assert similarities[2:].max() < 0.2


def test_encoding_is_independent_of_the_batch_and_survives_serialization(fitted):
    texts, encoder, encoded = fitted
    batch = copy_by_serialization(encoder).encode_texts([texts[7], "unrelated words", texts[3]])
    np.testing.assert_allclose(batch.components[[0, 2]], encoded.components[[7, 3]], atol=2e-3)


def test_empty_and_unknown_texts_are_zero_vectors(fitted):
    assert not fitted[1].encode_texts(["", "🦩"]).components.any()


def test_characters_beyond_the_limit_are_not_encoded(fitted):
    prefix = ("train ticket " * 200)[:MAX_TEXT_LENGTH]
    encoded = fitted[1].encode_texts([prefix, prefix + " pizza" * 170_000])
    np.testing.assert_allclose(*encoded.components, atol=2e-3)


def test_encoding_can_be_cancelled(fitted):
    def cancel(step):
        raise Cancelled

    with pytest.raises(Cancelled):
        fitted[1].encode_texts(fitted[0], ProgressReporter(cancel))


def test_unchanged_column_is_encoded_once(monkeypatch):
    frame = pd.DataFrame({"note": make_topic_texts(300, seed=1)[0]})
    (first,) = infer_features(frame, DEFAULT_TEXT_MODEL)
    assert first.encoded.embeddings.shape[1] > 0
    with monkeypatch.context() as patch:
        patch.delattr(text_features, "fit_text_encoder")
        (second,) = infer_features(frame.copy(), DEFAULT_TEXT_MODEL)
        (rebound,) = bind_features(frame.head(9), text_features.unbind_features([first]))
    assert first.encoded is second.encoded is rebound.encoded
    assert infer_features(frame, "none")[0].encoded.embeddings.shape[1] == 0
    assert infer_features(frame[1:], "none")[0].encoder is not first.encoder


def test_values_index_the_bound_texts():
    features = infer_features(pd.DataFrame({"note": make_topic_texts(300)[0]}), "none")
    cells = ["a new note", None, "", "a new note", "another"]
    frame = pd.DataFrame({"note": cells})
    features = bind_features(frame, features)
    (rows,) = text_features.get_text_rows(features, encode_frame(frame, features)).values()
    assert [rows.encoded.texts[index] for index in rows.indices] == [cell or "" for cell in cells]


def test_projection_of_another_dimension_is_refused(fitted):
    encoder = replace(fitted[1], embedding_projection=fitted[1].lsa_projection)
    with pytest.raises(UserError):
        encoder.encode_texts(["taxi"])


def test_texts_are_tokenized_separately():
    sequences = tokenize_texts(["", "A b A", " ", "\uff21", "b\0c", ""], NULL_REPORTER)
    assert sequences.tokens == ["a", "b", "b\0c"]
    assert sequences.token_indices.tolist() == [0, 1, 0, 0, 2]
    assert sequences.offsets.tolist() == [0, 0, 3, 3, 4, 5, 5]
