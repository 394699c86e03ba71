"""Validation of stored features, text encoders and feature expansions.

Nothing here loads an embedding model or encodes a text, so a project opens without either.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ssdesk.core.arrays import Floats
from ssdesk.core.dataset import Feature
from ssdesk.core.serialization import FormatError
from ssdesk.data.text.encoder import LSA_TERM_COUNT, EncodedTexts, TextEncoder, TextProjection
from ssdesk.data.text.features import TextFeature
from ssdesk.data.text.ngrams import NgramMatrices, NgramVocabulary
from ssdesk.methods.expansion import DerivedFeature, FeatureExpansion, FlagFeature
from ssdesk.project.validation.constraints import (
    require_condition,
    require_dtype,
    require_indices,
    require_range,
    require_shape,
    require_unique,
)

_MAX_WEIGHT = 1e6  # Text is encoded and scored in single precision, which must not overflow.
_MAX_ANCHOR_COUNT = np.iinfo(np.int16).max
_MAX_MODEL_BYTES = 1 << 50
_PROBE_NUMBER = 100_000.0  # As a date, in the 23rd century. As a code, beyond any level.
_PROBE_TEXTS = ("text", "")
# By operation: the kind of the source, the kind of the result, and the result's level count.
_SIGNATURES: dict[str, tuple[str, str, int]] = {
    "component": ("text", "component", 0),
    "contains": ("text", "number", 0),
    "weekday": ("date", "category", 7),
    "hour": ("date", "number", 0),
    "month": ("date", "category", 12),
    "interval": ("date", "number", 0),
    "time": ("date", "number", 0),
}


def validate_features(features: Sequence[Feature]) -> None:
    require_unique("the features' names", [feature.name for feature in features])
    for feature in features:
        require_unique(f"the levels of the feature {feature.name!r}", feature.levels)
        require_condition(
            feature.kind != "component"
            and (feature.kind == "text") == isinstance(feature, TextFeature),
            f"The feature {feature.name!r} cannot have the kind {feature.kind!r}.",
        )
        if isinstance(feature, TextFeature):
            _validate_text_encoder(feature.encoder)


def validate_expansion(expansion: FeatureExpansion | None, features: Sequence[Feature]) -> None:
    """`features` are the valid features that `expansion` reads."""
    if expansion is None:
        return
    source_columns = [derived.source_column for derived in expansion.derived]
    require_indices("the derived features' source columns", source_columns, len(features), None)
    for derived in expansion.derived:
        _validate_derived_feature(derived, features)


def require_weights(name: str, values: ArrayLike, *shape: int | None) -> None:
    require_shape(name, values, *shape)
    require_range(name, np.asarray(values, dtype=np.float32), -_MAX_WEIGHT, _MAX_WEIGHT)


def create_probe(features: Sequence[Feature]) -> tuple[tuple[Feature, ...], Floats]:
    """Return `features` bound to placeholder texts, and rows for a trial prediction.

    The rows have each extreme category code (missing, the first, the unseen one), and a number
    that fails in a model which takes its column for a category.
    """
    maximums = [len(each.levels) if each.is_category else _PROBE_NUMBER for each in features]
    rows = np.stack([np.full(len(features), np.nan), np.zeros(len(features)), maximums])
    bound_features = tuple(
        replace(each, encoded=_create_zero_encoding(each.encoder))
        if isinstance(each, TextFeature)
        else each
        for each in features
    )
    return bound_features, rows


def _create_zero_encoding(encoder: TextEncoder) -> EncodedTexts:
    """Zeros in the shapes of `encoder.encode_texts(_PROBE_TEXTS)`."""
    text_count, vocabulary = len(_PROBE_TEXTS), encoder.vocabulary
    ngrams = NgramMatrices(
        csr_array((text_count, len(vocabulary.word_idf)), dtype=np.float32),
        csr_array((text_count, 1), dtype=np.float32),
        csr_array((1, len(vocabulary.character_idf)), dtype=np.float32),
    )
    lsa, embeddings, components = (
        np.zeros((text_count, projection.axes.shape[1]), np.float16)
        for projection in (
            encoder.lsa_projection,
            encoder.embedding_projection,
            encoder.component_projection,
        )
    )
    neighbours = np.zeros((text_count, 1), np.int16)
    return EncodedTexts(_PROBE_TEXTS, ngrams, lsa, embeddings, components, neighbours)


def _validate_derived_feature(derived: DerivedFeature, features: Sequence[Feature]) -> None:
    source, result = features[derived.source_column], derived.feature
    expected: tuple[str, str, int]
    match derived.operation:
        case "copy":
            expected = (source.kind, source.kind, len(source.levels))
        case "level":
            expected = ("text", "category", len(source.levels))
        case operation:
            expected = _SIGNATURES[operation]
    if (source.kind, result.kind, len(result.levels)) != expected or result.kind == "text":
        raise FormatError(
            f"The operation {derived.operation!r} on the {source.kind} {source.name!r} cannot give "
            f"a {result.kind} with {len(result.levels)} levels."
        )
    require_unique(f"the levels of the feature {result.name!r}", result.levels)
    substrings = result.substrings if isinstance(result, FlagFeature) else None
    require_condition(
        substrings if derived.operation == "contains" else substrings is None,
        f"The operation {derived.operation!r} cannot have the substrings {substrings!r}.",
    )
    if derived.operation == "interval":
        require_indices("the end column of an interval", derived.index, len(features))
    elif derived.operation == "component" and isinstance(source, TextFeature):
        require_indices("the index of a component", derived.index, source.encoder.anchors.shape[1])


def _validate_text_encoder(encoder: TextEncoder) -> None:
    vocabulary = encoder.vocabulary
    _validate_vocabulary(vocabulary)
    lsa_input_size, lsa_size = _validate_projection("LSA", encoder.lsa_projection)
    model_size, embedding_size = _validate_projection("embedding", encoder.embedding_projection)
    joined_size, component_count = _validate_projection("component", encoder.component_projection)
    expected_size = lsa_size + embedding_size
    require_range("the component projection's size", joined_size, expected_size, expected_size)
    for name, basis, idf in (
        ("the LSA basis of words", encoder.word_basis, vocabulary.word_idf),
        ("the LSA basis of characters", encoder.character_basis, vocabulary.character_idf),
    ):
        require_weights(name, basis, min(len(idf), LSA_TERM_COUNT), lsa_input_size)
    require_weights("the text's anchors", encoder.anchors, None, component_count)
    require_range("the anchor count", len(encoder.anchors), 1, _MAX_ANCHOR_COUNT)
    embedding = encoder.embedding
    require_condition(
        (embedding is None) == (model_size == 0),
        f"The text model {embedding and embedding.name!r} cannot have {model_size} dimensions.",
    )
    if embedding is not None:
        require_range("the text model's size", embedding.byte_count, 0, _MAX_MODEL_BYTES)


def _validate_vocabulary(vocabulary: NgramVocabulary) -> None:
    """scipy does not check the term indices that these arrays give to sparse matrices."""
    require_unique("the vocabulary's words", vocabulary.words)
    for name, keys, dtype in (
        ("the vocabulary's word pairs", vocabulary.word_pairs, np.int64),
        ("the vocabulary's character n-grams", vocabulary.character_ngrams, np.uint64),
    ):
        require_shape(name, keys, None)
        require_dtype(name, keys, dtype)
        require_unique(name, keys.tolist())
    word_term_count = len(vocabulary.words) + len(vocabulary.word_pairs)
    for name, idf, term_count in (
        ("the IDF of words", vocabulary.word_idf, word_term_count),
        ("the IDF of characters", vocabulary.character_idf, len(vocabulary.character_ngrams)),
    ):
        require_dtype(name, idf, np.float32)
        require_weights(name, idf, term_count)


def _validate_projection(name: str, projection: TextProjection) -> tuple[int, int]:
    """Return the sizes of its input and output."""
    require_weights(f"the {name} projection's mean", projection.mean, None)
    require_weights(f"the {name} projection's axes", projection.axes, len(projection.mean), None)
    return len(projection.mean), projection.axes.shape[1]
