"""Text columns as features of a dataset.

The dataset's matrix holds each row's index among the column's distinct texts. A TextFeature is
bound to the encoding of those texts, which is not stored, and is bound again for another table.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.formatting import format_list
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.embedding import NO_TEXT_MODEL, EmbeddingModel, load_embedding_model
from ssdesk.data.text.encoder import EncodedTexts, TextEncoder, fit_text_encoder
from ssdesk.data.text.ngrams import NgramMatrices

_MAX_LEVEL_COUNT = 10_000
_MAX_LEVEL_LENGTH = 200
_MIN_LEVEL_COVERAGE = 0.2  # Of the rows. With less, exact repeats add nothing to the n-grams.


@serializable("text-feature", eq=False)
class TextFeature(Feature):
    """The first texts are `levels`, the values that repeat, so that it is also a category."""

    encoder: TextEncoder = stored("encoder", repr=False, kw_only=True)
    # The embedding model that was requested but unavailable, if any.
    missing_model: str | None = stored("missing_model", default=None)
    encoded: EncodedTexts | None = stored(None, default=None, repr=False, kw_only=True)

    def get_encoded(self) -> EncodedTexts:
        assert self.encoded is not None, f"The text feature {self.name!r} is not bound."
        return self.encoded


class TextRows(NamedTuple):
    """Some rows of one text column."""

    feature: TextFeature
    indices: Ints  # Into the feature's texts, of which the last is the empty text.

    @property
    def encoded(self) -> EncodedTexts:
        return self.feature.get_encoded()

    def take_rows(self, row_indices: Ints | slice) -> TextRows:
        return TextRows(self.feature, self.indices[row_indices])

    def select_ngrams(self) -> NgramMatrices:
        return self.encoded.ngrams.take_rows(self.indices).without_unused_tokens()


class StringColumn(NamedTuple):
    name: str
    texts: list[str]  # Distinct and not empty.
    codes: Ints  # Each row's index in `texts`, or -1.


class _CacheEntry(NamedTuple):
    column: StringColumn
    feature: TextFeature


# The columns of the table that was encoded last, so that another run encodes nothing again.
_cache: list[_CacheEntry] = []


@limit_native_threads()
def fit_text_features(
    columns: Sequence[StringColumn], text_model: str, reporter: ProgressReporter
) -> list[TextFeature]:
    """`text_model` names the embedding model. If it is unavailable, n-grams alone are used."""
    model = load_embedding_model(text_model, reporter.create_subrange(0, 0.2)) if columns else None
    missing_model = text_model if model is None and text_model != NO_TEXT_MODEL else None
    reporter, entries = reporter.create_subrange(0.2, 1), []
    for index, column in enumerate(columns):
        feature = _find_fitted_feature(column, model)
        if feature is None:
            subrange = reporter.create_equal_subrange(index, len(columns))
            feature = _fit_text_feature(column, model, subrange)
        entries.append(_CacheEntry(column, feature))
    _cache[:] = entries
    return [replace(entry.feature, missing_model=missing_model) for entry in entries]


@limit_native_threads()
def bind_text_feature(
    feature: TextFeature, column: StringColumn, reporter: ProgressReporter
) -> TextFeature:
    """`feature` with an encoding that includes the texts of `column`."""
    for _, cached in list(_cache):
        if cached.encoder is feature.encoder and (find_texts(cached, column.texts) >= 0).all():
            return replace(feature, encoded=cached.encoded)
    texts = _order_texts(feature.levels, column.texts)
    return replace(feature, encoded=feature.encoder.encode_texts(texts, reporter))


def unbind_features(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """The features without the encodings of a table, which take memory for each of its rows."""
    return tuple(
        replace(each, encoded=None) if isinstance(each, TextFeature) else each for each in features
    )


def find_texts(feature: TextFeature, texts: Sequence[str]) -> Ints:
    """Each text's index among those that `feature` is bound to, or -1."""
    encoded = feature.get_encoded()
    if "index" not in encoded.cache:
        encoded.cache["index"] = pd.Index(encoded.texts, dtype=object)
    return np.asarray(encoded.cache["index"].get_indexer(pd.Index(texts, dtype=object)))


def get_text_rows(features: Sequence[Feature], values: Floats) -> dict[int, TextRows]:
    """The text columns of the encoded rows `values`, by column index."""
    text_rows = {}
    for column, feature in enumerate(features):
        if isinstance(feature, TextFeature):
            empty_index = len(feature.get_encoded().texts) - 1
            indices = np.fmin(values[:, column], empty_index).astype(np.intp)
            text_rows[column] = TextRows(feature, indices)
    return text_rows


def describe_text_features(features: Sequence[Feature]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Notes and warnings on how the text among `features` was read."""
    text_features = [each for each in features if isinstance(each, TextFeature)]
    if not text_features:
        return (), ()
    embedding, missing_model = text_features[0].encoder.embedding, text_features[0].missing_model
    means = f"n-grams and the text model {embedding.name}" if embedding else "n-grams alone"
    note = f"Read {format_list([each.name for each in text_features])} as text, with {means}."
    warning = (
        f"The text model {missing_model} could not be downloaded, so the text was read with "
        "n-grams alone, which is usually a few points less accurate. Run again when you are online."
    )
    return (note,), (warning,) if missing_model else ()


def _find_fitted_feature(column: StringColumn, model: EmbeddingModel | None) -> TextFeature | None:
    for cached, feature in list(_cache):
        has_model = feature.encoder.embedding == (model and model.reference)
        has_rows = cached.name == column.name and np.array_equal(cached.codes, column.codes)
        if has_model and has_rows and cached.texts == column.texts:
            return feature
    return None


def _fit_text_feature(
    column: StringColumn, model: EmbeddingModel | None, reporter: ProgressReporter
) -> TextFeature:
    codes = column.codes[column.codes >= 0]
    levels = _select_levels(column.texts, np.bincount(codes))
    texts = _order_texts(levels, column.texts)
    if levels:  # They are moved to the front.
        indices = pd.Index(texts, dtype=object).get_indexer(pd.Index(column.texts, dtype=object))
        codes = indices[codes]
    encoder, encoded = fit_text_encoder(texts, codes, model, reporter)
    return TextFeature(column.name, "text", levels, encoder=encoder, encoded=encoded)


def _select_levels(texts: list[str], row_counts: Ints) -> tuple[str, ...]:
    indices = [
        index
        for index in np.argsort(-row_counts, kind="stable")[:_MAX_LEVEL_COUNT].tolist()
        if row_counts[index] > 1 and len(texts[index]) <= _MAX_LEVEL_LENGTH
    ]
    if row_counts[indices].sum() < _MIN_LEVEL_COVERAGE * row_counts.sum():
        return ()
    return tuple(sorted(texts[index] for index in indices))


def _order_texts(levels: tuple[str, ...], texts: list[str]) -> list[str]:
    return [*levels, *filterfalse(set(levels).__contains__, texts), ""]
