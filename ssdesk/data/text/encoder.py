"""The label-free encoding of one text column.

A text gets sparse n-gram vectors, a latent semantic analysis (LSA) of those, a static embedding,
the principal components of the last two, and its nearest neighbours among a sample of the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks, sample_indices
from ssdesk.core.errors import UserError
from ssdesk.core.parallel import fill_rows
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.embedding import EmbeddingModel, EmbeddingReference, require_embedding_model
from ssdesk.data.text.ngrams import (
    Matrix,
    NgramMatrices,
    NgramVocabulary,
    fit_vocabulary,
    tokenize_texts,
)
from ssdesk.data.text.randomized_svd import compute_right_singular_vectors

type Halves = NDArray[np.float16]

MAX_TEXT_LENGTH = 2_000  # Characters. The rest of a cell is not encoded.
NEIGHBOUR_COUNT = 11  # A sampled row is among its own neighbours.
_LSA_SIZE = 100
LSA_TERM_COUNT = 8_000  # The most frequent words, and as many character n-grams.
_EMBEDDING_SIZE = 128
_COMPONENT_COUNT = 96
_MIN_ANCHOR_COUNT, _MAX_ANCHOR_COUNT = 1_024, 4_096  # The maximum is a power of two.
_MAX_NEIGHBOUR_PAIRS = 200_000_000
_SAMPLE_SIZE = 4_096
_SAMPLE_TOKENS = 250_000
_BLOCK_SIZE = 4_096
_STAGE = "Encoding the text"


@serializable("text-projection", eq=False)
class TextProjection:
    """Centres vectors, rotates them to principal axes, and scales them to unit length."""

    mean: Matrix = stored("mean", repr=False)
    axes: Matrix = stored("axes", repr=False)

    def transform(self, vectors: Matrix) -> Matrix:
        """A zero vector, which an empty or unknown text has, stays zero."""
        return apply_in_blocks(self._transform_block, vectors).astype(np.float32)

    def _transform_block(self, vectors: Matrix) -> Matrix:
        projected: Matrix = (vectors - self.mean) @ self.axes
        norms = np.sqrt(np.einsum("ij,ij->i", projected, projected))
        projected *= (vectors.any(axis=1) / np.maximum(norms, 1e-6))[:, None]
        return projected


@dataclass(frozen=True, eq=False)
class EncodedTexts:
    """Distinct texts. Half precision keeps a million of them in under 1 GB."""

    texts: Sequence[str] = field(repr=False)
    ngrams: NgramMatrices = field(repr=False)
    lsa: Halves = field(repr=False)
    embeddings: Halves = field(repr=False)  # No columns without an embedding model.
    components: Halves = field(repr=False)  # By descending variance.
    neighbours: NDArray[np.int16] = field(repr=False)  # Indices of anchors.
    # The anchors' indices in `texts`, if the encoder was fitted on these texts.
    anchor_indices: Ints | None = field(default=None, repr=False)
    cache: dict[str, Any] = field(default_factory=dict, repr=False)  # Label-free results.


@serializable("text-encoder", eq=False)
class TextEncoder:
    vocabulary: NgramVocabulary = stored("vocabulary")
    embedding: EmbeddingReference | None = stored("embedding")
    word_basis: Halves = stored("word_basis", repr=False)  # (first word terms, LSA size)
    character_basis: Halves = stored("character_basis", repr=False)
    lsa_projection: TextProjection = stored("lsa_projection")
    embedding_projection: TextProjection = stored("embedding_projection")
    component_projection: TextProjection = stored("component_projection")
    anchors: Halves = stored("anchors", repr=False)  # The components of a sample of the rows.

    def encode_texts(
        self, texts: Sequence[str], reporter: ProgressReporter = NULL_REPORTER
    ) -> EncodedTexts:
        """A text's encoding does not depend on the other `texts`."""
        model = require_embedding_model(self.embedding, reporter) if self.embedding else None
        dimension_count = model.static_model.dim if model else 0
        if (expected_count := len(self.embedding_projection.mean)) != dimension_count:
            raise UserError(
                f"This run is damaged: it expects text embeddings of {expected_count} dimensions, "
                f"and its text model gives {dimension_count}.",
                "Run the method again.",
            )
        sequences = tokenize_texts(_truncate_texts(texts), reporter.create_subrange(0, 0.2))
        ngrams = self.vocabulary.transform(sequences, reporter.create_subrange(0.2, 0.3))
        return self._encode_ngrams(texts, ngrams, model, reporter.create_subrange(0.3, 1))

    def _encode_ngrams(
        self,
        texts: Sequence[str],
        ngrams: NgramMatrices,
        model: EmbeddingModel | None,
        reporter: ProgressReporter,
    ) -> EncodedTexts:
        projections = self.lsa_projection, self.embedding_projection, self.component_projection
        lsa, embeddings, components = (
            np.empty((len(texts), each.axes.shape[1]), np.float16) for each in projections
        )
        neighbour_count = min(NEIGHBOUR_COUNT, len(self.anchors))
        neighbours = np.empty((len(texts), neighbour_count), np.int16)
        anchors = np.ascontiguousarray(self.anchors.T, dtype=np.float32)
        anchor_indices = np.arange(len(self.anchors), dtype=np.int32)
        bases = self.word_basis.astype(np.float32), self.character_basis.astype(np.float32)

        def find_neighbours(reporter: ProgressReporter, points: Matrix) -> Ints:
            reporter.report_progress(0.5, _STAGE)
            # The anchor's index replaces the low bits, since `partition` is faster than its `arg`.
            keys = (points @ anchors).view(np.int32)
            keys &= -_MAX_ANCHOR_COUNT
            keys |= anchor_indices
            keys.view(np.float32).partition(-neighbour_count, axis=1)
            return np.asarray(np.sort(keys[:, -neighbour_count:] % _MAX_ANCHOR_COUNT, axis=1))

        def encode_block(block: slice, reporter: ProgressReporter) -> Floats:
            frequent = _take_frequent_terms(ngrams.take_rows(block).without_unused_tokens())
            lsa[block] = block_lsa = self.lsa_projection.transform(frequent.multiply(*bases))
            vectors = self.embedding_projection.transform(
                _embed_texts(texts[block], model, reporter)
            )
            embeddings[block] = vectors
            points = self.component_projection.transform(np.hstack([block_lsa, vectors]))
            components[block] = points
            return apply_in_blocks(partial(find_neighbours, reporter), points)

        blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, len(texts), _BLOCK_SIZE)]
        fill_rows(neighbours, encode_block, blocks, reporter, _STAGE)
        return EncodedTexts(texts, ngrams, lsa, embeddings, components, neighbours)


def fit_text_encoder(
    texts: Sequence[str], codes: Ints, model: EmbeddingModel | None, reporter: ProgressReporter
) -> tuple[TextEncoder, EncodedTexts]:
    """Fit on a column's distinct `texts` and each non-empty row's index in them, and encode."""
    sequences = tokenize_texts(_truncate_texts(texts), reporter.create_subrange(0, 0.15))
    row_counts = np.bincount(codes, minlength=len(texts))
    vocabulary = fit_vocabulary(sequences, row_counts, reporter.create_subrange(0.15, 0.2))
    ngrams = vocabulary.transform(sequences, reporter.create_subrange(0.2, 0.3))
    del sequences  # Its arrays would add to the peak memory below.

    rng = np.random.default_rng(0)
    sampled = rng.permutation(codes[sample_indices(len(codes), _SAMPLE_SIZE, rng)])
    frequent = _take_frequent_terms(ngrams.take_rows(sampled).without_unused_tokens())
    word_basis, character_basis = _fit_lsa(frequent)
    reporter.report_progress(0.35, _STAGE)
    lsa = frequent.multiply(word_basis.astype(np.float32), character_basis.astype(np.float32))
    embeddings = _embed_texts([texts[index] for index in sampled], model, reporter)
    lsa_projection = _fit_projection(lsa, _LSA_SIZE)
    embedding_projection = _fit_projection(embeddings, _EMBEDDING_SIZE)
    joined = np.hstack([lsa_projection.transform(lsa), embedding_projection.transform(embeddings)])
    component_projection = _fit_projection(joined, _COMPONENT_COUNT)

    anchor_count = np.clip(_MAX_NEIGHBOUR_PAIRS // len(texts), _MIN_ANCHOR_COUNT, _MAX_ANCHOR_COUNT)
    encoder = TextEncoder(
        vocabulary,
        model.reference if model else None,
        word_basis,
        character_basis,
        lsa_projection,
        embedding_projection,
        component_projection,
        component_projection.transform(joined[:anchor_count]).astype(np.float16),
    )
    encoded = encoder._encode_ngrams(texts, ngrams, model, reporter.create_subrange(0.4, 1))
    return encoder, replace(encoded, anchor_indices=sampled[:anchor_count])


def _truncate_texts(texts: Sequence[str]) -> list[str]:
    return [text[:MAX_TEXT_LENGTH] for text in texts]


def _embed_texts(
    texts: Sequence[str], model: EmbeddingModel | None, reporter: ProgressReporter
) -> Matrix:
    if model is None:
        return np.empty((len(texts), 0), np.float32)
    return model.embed_texts(_truncate_texts(texts), reporter.create_subrange(0, 0))


def _take_frequent_terms(ngrams: NgramMatrices) -> NgramMatrices:
    return NgramMatrices(
        ngrams.words[:, :LSA_TERM_COUNT], ngrams.tokens, ngrams.token_ngrams[:, :LSA_TERM_COUNT]
    )


def _fit_lsa(ngrams: NgramMatrices) -> tuple[Halves, Halves]:
    """The right singular vectors, split into those of words and of character n-grams."""
    # Long texts make the decomposition slow, and fewer of them say as much.
    ngrams = ngrams.take_rows(slice(np.searchsorted(ngrams.tokens.indptr, _SAMPLE_TOKENS)))
    matrix = hstack([ngrams.words, ngrams.tokens @ ngrams.token_ngrams], format="csr")
    size = min(_LSA_SIZE, *matrix.shape)
    basis = compute_right_singular_vectors(matrix, size) if size else np.empty((0, 0))
    word_basis, character_basis = np.split(basis.astype(np.float16, "C"), [ngrams.words.shape[1]])
    return word_basis, character_basis


def _fit_projection(vectors: Matrix, size: int) -> TextProjection:
    """PCA by the covariance matrix, which is small."""
    mean = vectors.mean(axis=0)
    centred = (vectors - mean).astype(np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :size]
    return TextProjection(mean, axes.astype(np.float32, "C"))
