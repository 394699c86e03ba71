"""Linear maps and kernels over encoded text, smoothed over each text's nearest neighbours.

A text's smoothed vector is a weighted mean of its own and its neighbours'. The neighbours are rows
of the table, labelled or not, so a label reaches rows that share no word with its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ssdesk.core.arrays import Floats, Ints, apply_in_blocks
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.encoder import EncodedTexts, Halves
from ssdesk.data.text.ngrams import Matrix, NgramMatrices

_NEIGHBOUR_WEIGHT = 0.4


class KernelWeights(NamedTuple):
    """One text column's kernels. All but the last are of smoothed vectors."""

    words: float
    characters: float
    lsa: float
    embedding: float
    unsmoothed_ngrams: float


@dataclass(frozen=True, eq=False)
class TextVectors:
    """The vectors of some of a column's texts."""

    encoded: EncodedTexts
    indices: Ints

    @cached_property
    def ngrams(self) -> NgramMatrices:
        return self.encoded.ngrams.take_rows(self.indices).without_unused_tokens()

    @cached_property
    def dense(self) -> Matrix:
        """The LSA vector, then the embedding."""
        parts = self.encoded.lsa[self.indices], self.encoded.embeddings[self.indices]
        return np.hstack(parts, dtype=np.float32)

    def get_neighbour_matrix(self, anchor_count: int) -> csr_array:
        """(texts, anchors) weights. An empty text has no neighbours."""
        neighbours = self.encoded.neighbours[self.indices]
        weight = np.float32(_NEIGHBOUR_WEIGHT / neighbours.shape[1])
        weights = np.repeat(weight * self.dense.any(axis=1), neighbours.shape[1])
        offsets = np.arange(len(neighbours) + 1, dtype=np.int32) * neighbours.shape[1]
        parts = (weights, neighbours.ravel().astype(np.int32), offsets)
        return csr_array(parts, shape=(len(neighbours), anchor_count))


@serializable("text-scorer", eq=False)
class TextScorer:
    """k linear scores of a text: those of its own vectors, plus those of its neighbours."""

    dense_weights: Matrix = stored("dense_weights")  # (dense dimensions, k)
    anchor_scores: Matrix = stored("anchor_scores")  # (anchors, k)
    # (terms, k), or None for scores that ignore the n-grams.
    word_weights: Halves | None = stored("word_weights", default=None)
    character_weights: Halves | None = stored("character_weights", default=None)

    def compute_scores(self, vectors: TextVectors) -> Floats:
        scores = apply_in_blocks(lambda block: block @ self.dense_weights, vectors.dense)
        scores += vectors.get_neighbour_matrix(len(self.anchor_scores)) @ self.anchor_scores
        if self._ngram_weights:
            scores += vectors.ngrams.multiply(*self._ngram_weights)
        return scores

    @cached_property
    def _ngram_weights(self) -> tuple[Matrix, Matrix] | None:
        if self.word_weights is None or self.character_weights is None:
            return None
        return self.word_weights.astype(np.float32), self.character_weights.astype(np.float32)


@dataclass(frozen=True, eq=False)
class TextDesign:
    """Training rows of one column, in the table that its encoder was fitted on."""

    rows: TextVectors
    # Extend the last fit's Gram matrices. Their rounding then depends on the order of the fits.
    is_incremental: bool = False

    @cached_property
    def anchors(self) -> TextVectors:
        encoded = self.rows.encoded
        assert encoded.anchor_indices is not None
        return encoded.cache.setdefault("anchors", TextVectors(encoded, encoded.anchor_indices))  # type: ignore[no-any-return]

    @cached_property
    def _neighbours(self) -> csr_array:
        return self.rows.get_neighbour_matrix(len(self.anchors.indices))

    @cached_property
    def smoothed_dense(self) -> Matrix:
        own = (1 - _NEIGHBOUR_WEIGHT) * self.rows.dense
        return np.asarray(own + self._neighbours @ self.anchors.dense)

    def get_dense_scales(self, lsa: float, embedding: float) -> Matrix:
        sizes = self.rows.encoded.lsa.shape[1], self.rows.encoded.embeddings.shape[1]
        return np.repeat(np.array([lsa, embedding], np.float32), sizes)[:, None]

    def compute_kernels(self) -> list[Matrix]:
        """A Gram matrix for each field of KernelWeights."""
        words, characters, unsmoothed = self._get_ngram_kernels()
        lsa, embeddings = np.hsplit(self.smoothed_dense, [self.rows.encoded.lsa.shape[1]])
        return [words, characters, lsa @ lsa.T, embeddings @ embeddings.T, unsmoothed]

    def create_dense_scorer(self, weights: Matrix) -> TextScorer:
        """The scorer of smoothed dense vectors that has these (dimensions, k) `weights`."""
        return TextScorer((1 - _NEIGHBOUR_WEIGHT) * weights, self.anchors.dense @ weights)

    def create_scorer(self, dual: Matrix, kernel_weights: KernelWeights) -> TextScorer:
        """The primal form of sum_i dual_i k(x, x_i), for (rows, k) `dual` coefficients."""
        scales = self.get_dense_scales(kernel_weights.lsa, kernel_weights.embedding)
        dense = self.create_dense_scorer(scales * (self.smoothed_dense.T @ dual))
        own = self.rows.ngrams.multiply_transposed(dual)
        of_anchors = self.anchors.ngrams.multiply_transposed(self._neighbours.T @ dual)
        smoothed = [
            weight * ((1 - _NEIGHBOUR_WEIGHT) * first + second)
            for weight, first, second in zip(kernel_weights, own, of_anchors, strict=False)
        ]
        word_weights, character_weights = (
            (1 - _NEIGHBOUR_WEIGHT) * first + kernel_weights.unsmoothed_ngrams / 2 * second
            for first, second in zip(smoothed, own, strict=True)
        )
        return TextScorer(
            dense.dense_weights,
            dense.anchor_scores + self.anchors.ngrams.multiply(*smoothed),
            word_weights.astype(np.float16),
            character_weights.astype(np.float16),
        )

    def _get_ngram_kernels(self) -> Matrix:
        """These use no label, so the folds take theirs from those of the whole fit."""
        cache, indices = self.rows.encoded.cache, self.rows.indices
        key = "incremental kernels" if self.is_incremental else "kernels"
        empty = pd.Index([], dtype=np.intp), np.empty((3, 0, 0), np.float32)
        known, kernels = cache.get(key, empty)
        if (known.get_indexer(indices) < 0).any():
            kept = np.flatnonzero(known.isin(indices) & self.is_incremental)
            known = pd.Index(np.append(known[kept], np.setdiff1d(indices, known[kept])))
            design = TextDesign(TextVectors(self.rows.encoded, known.to_numpy()))
            columns = design._compute_ngram_kernels(len(kept))
            previous = kernels.take(kept, axis=1).take(kept, axis=2)
            kernels = np.dstack([np.hstack([previous, columns[:, : len(kept)].mT]), columns])
            cache[key] = known, kernels
        positions = known.get_indexer(indices)
        return np.asarray(kernels.take(positions, axis=1).take(positions, axis=2))

    def _compute_ngram_kernels(self, first_column: int) -> Matrix:
        encoded, row_count = self.rows.encoded, len(self.rows.indices)
        neighbours = self._neighbours.tocoo()
        weights = np.append(np.full(row_count, 1 - _NEIGHBOUR_WEIGHT, np.float32), neighbours.data)
        cells = (
            np.append(np.arange(row_count), neighbours.row),
            np.append(self.rows.indices, self.anchors.indices[neighbours.col]),
        )
        smoother = csr_array((weights, cells), shape=(row_count, len(encoded.texts)))
        smoothed = encoded.ngrams.combine_rows(smoother).without_unused_tokens()
        unsmoothed = sum(self.rows.ngrams.compute_gram_matrices(first_column)) / 2
        return np.array([*smoothed.compute_gram_matrices(first_column), unsmoothed])
