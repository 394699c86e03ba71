"""TF-IDF of word 1- and 2-grams and of character 2- to 4-grams, for any script.

Character n-grams never cross a space, so they are extracted once per distinct token, and a text's
vector is a weighted sum of its tokens' vectors. That is about ten times as fast as scikit-learn's
TfidfVectorizer, and takes a tenth of the memory.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from ssdesk.core.arrays import Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored

type Matrix = NDArray[np.float32]

MAX_VOCABULARY_SIZE = 1 << 15  # Each of words, word pairs and character n-grams.
_MAX_TOKEN_LENGTH = 40
_MAX_NGRAM_LENGTH = 4  # Four 16-bit characters fill a 64-bit key.
_BLOCK_CHARACTERS = 400_000
_TOKEN_BLOCK_SIZE = 20_000
_GRAM_BLOCK_SIZE = 64  # The dense vectors of a block stay in cache.
# Kana and Han are written without spaces, so each of their characters is a token.
_UNSPACED_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_PUNCTUATION = "".join(
    each for each in map(chr, range(0x3040)) if unicodedata.category(each)[0] in "PS"
)
_SEPARATOR = "A"  # Case folding leaves no such token in a text.
_STAGE = "Reading the text"


@dataclass(frozen=True, eq=False)
class TokenSequences:
    """Texts as sequences of indices into their distinct `tokens`."""

    tokens: list[str]
    token_indices: NDArray[np.int32]  # Of all texts, one after another.
    offsets: Ints  # (texts + 1,) into `token_indices`

    @cached_property
    def words(self) -> list[str]:
        """Each token without surrounding punctuation, unless it has nothing else."""
        return [
            token if token.isalnum() else token.strip(_PUNCTUATION) or token
            for token in self.tokens
        ]

    @cached_property
    def token_counts(self) -> csr_array:
        return self.count_terms(self.token_indices, len(self.tokens))

    def count_terms(self, term_indices: NDArray[Any], term_count: int) -> csr_array:
        """(texts, terms) counts, from the term at each position. Negative indices are skipped."""
        is_known = term_indices >= 0
        offsets = np.append(0, np.cumsum(is_known))[self.offsets].astype(np.int32)
        indices = term_indices[is_known].astype(np.int32)
        shape = (len(offsets) - 1, term_count)
        counts = csr_array((np.ones(len(indices), np.float32), indices, offsets), shape=shape)
        counts.sum_duplicates()
        return counts

    def get_pair_keys(self, word_indices: Ints) -> Ints:
        """Per position, a key for its word and the next, or -1. `word_indices` is per position."""
        following = np.append(word_indices[1:], -1)[: len(word_indices)]
        following[self.offsets[self.offsets > 0] - 1] = -1
        is_pair = (word_indices >= 0) & (following >= 0)
        return np.where(is_pair, word_indices * MAX_VOCABULARY_SIZE + following, -1)


@dataclass(frozen=True, eq=False)
class NgramMatrices:
    """TF-IDF vectors of about unit length. Those of characters are `tokens @ token_ngrams`."""

    words: csr_array  # (texts, words and word pairs)
    tokens: csr_array  # (texts, tokens)
    token_ngrams: csr_array  # (tokens, character n-grams)

    def take_rows(self, indices: Ints | slice) -> NgramMatrices:
        return NgramMatrices(self.words[indices], self.tokens[indices], self.token_ngrams)

    def combine_rows(self, weights: csr_array) -> NgramMatrices:
        """One weighted sum of the texts for each row of `weights`."""
        return NgramMatrices(weights @ self.words, weights @ self.tokens, self.token_ngrams)

    def without_unused_tokens(self) -> NgramMatrices:
        """The same vectors. Products then cost no time for the tokens of other texts."""
        indices, used = pd.factorize(self.tokens.indices)
        parts = (self.tokens.data.copy(), indices.astype(np.int32), self.tokens.indptr)
        tokens = csr_array(parts, shape=(self.tokens.shape[0], len(used)))
        return NgramMatrices(self.words, tokens, self.token_ngrams[used])

    def multiply(self, word_weights: Matrix, character_weights: Matrix) -> Matrix:
        """(texts, k), from (word terms, k) and (character n-grams, k) weights."""
        token_weights = self.token_ngrams @ character_weights
        return np.asarray(self.words @ word_weights + self.tokens @ token_weights)

    def multiply_transposed(self, weights: Matrix) -> tuple[Matrix, Matrix]:
        """The adjoint of `multiply`, for (texts, k) weights."""
        return self.words.T @ weights, self.token_ngrams.T @ (self.tokens.T @ weights)

    def compute_gram_matrices(self, first_column: int = 0) -> tuple[Matrix, Matrix]:
        """Of words and of character n-grams. No entry depends on the other rows."""
        row_count = self.tokens.shape[0]
        characters = np.empty((row_count, row_count), np.float32)
        token_ngrams = self.token_ngrams[:, np.flatnonzero(np.bincount(self.token_ngrams.indices))]
        for start in range(first_column, row_count, _GRAM_BLOCK_SIZE):
            block = slice(start, start + _GRAM_BLOCK_SIZE)
            vectors = (self.tokens[block] @ token_ngrams).T.toarray(order="C")
            characters[:, block] = self.tokens @ (token_ngrams @ vectors)
        return (self.words @ self.words[first_column:].T).toarray(), characters[:, first_column:]


@serializable("ngram-vocabulary", eq=False)
class NgramVocabulary:
    """Each kind of term is ordered by descending document frequency."""

    words: tuple[str, ...] = stored("words", repr=False)
    word_pairs: Ints = stored("word_pairs", repr=False)  # As `get_pair_keys` gives them.
    word_idf: Matrix = stored("word_idf", repr=False)  # Of the words, then the pairs.
    character_ngrams: NDArray[np.uint64] = stored("character_ngrams", repr=False)
    character_idf: Matrix = stored("character_idf", repr=False)

    def transform(self, sequences: TokenSequences, reporter: ProgressReporter) -> NgramMatrices:
        reporter.report_progress(0, _STAGE)
        word_indices = _find_terms(self.words, sequences.words)[sequences.token_indices]
        pair_indices = _find_terms(self.word_pairs, sequences.get_pair_keys(word_indices))
        pair_indices[pair_indices >= 0] += len(self.words)
        words = sequences.count_terms(word_indices, len(self.word_idf))
        words += sequences.count_terms(pair_indices, len(self.word_idf))
        words.data = (1 + np.log(words.data)) * self.word_idf[words.indices]
        _normalize_rows(words, words.power(2).sum(axis=1))

        blocks = []
        for start in range(0, max(1, len(sequences.tokens)), _TOKEN_BLOCK_SIZE):
            reporter.report_progress(start / max(1, len(sequences.tokens)), _STAGE)
            blocks.append(self._encode_tokens(sequences.tokens[start : start + _TOKEN_BLOCK_SIZE]))
        token_ngrams = vstack(blocks, format="csr")
        tokens = sequences.token_counts.copy()
        tokens.data = 1 + np.log(tokens.data)
        # This norm ignores the n-grams that two tokens share, which have a low weight.
        _normalize_rows(tokens, tokens.power(2) @ token_ngrams.power(2).sum(axis=1))
        return NgramMatrices(words, tokens, token_ngrams)

    def _encode_tokens(self, tokens: list[str]) -> csr_array:
        token_indices, keys = _extract_character_ngrams(tokens)
        indices = _find_terms(self.character_ngrams, keys)
        cells = tuple(each[indices >= 0].astype(np.int32) for each in (token_indices, indices))
        shape = (len(tokens), len(self.character_ngrams))
        return csr_array((self.character_idf[cells[1]], cells), shape=shape)


def tokenize_texts(texts: Sequence[str], reporter: ProgressReporter) -> TokenSequences:
    """Split at white space, after NFKC normalization and case folding."""
    index_of = defaultdict(count().__next__, {_SEPARATOR: -1})
    blocks = [np.empty(0, np.int32)]
    block_size = max(1, _BLOCK_CHARACTERS * len(texts) // max(1, sum(map(len, texts))))
    for start in range(0, len(texts), block_size):
        reporter.report_progress(start / len(texts), _STAGE)
        normalized = map(_normalize_text, texts[start : start + block_size])
        tokens = f" {_SEPARATOR} ".join([*normalized, ""]).split()
        blocks.append(np.fromiter(map(index_of.__getitem__, tokens), np.int32, len(tokens)))
    indices = np.concatenate(blocks)
    offsets = np.append(0, np.flatnonzero(indices < 0) - np.arange(len(texts)))
    return TokenSequences(list(index_of)[1:], indices[indices >= 0], offsets)


def fit_vocabulary(
    sequences: TokenSequences, row_counts: Ints, reporter: ProgressReporter
) -> NgramVocabulary:
    """The terms that two rows or more have. `row_counts` says how many rows have each text."""
    row_count = int(row_counts.sum())

    def select_terms(keys: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], Matrix]:
        reporter.report_progress(0, _STAGE)
        codes, distinct = pd.factorize(keys)
        frequencies = np.minimum(np.bincount(codes, weights), row_count)
        order = np.argsort(-frequencies, kind="stable")[:MAX_VOCABULARY_SIZE]
        order = order[frequencies[order] > 1]
        idf = 1 + np.log((1 + row_count) / (1 + frequencies[order]))
        return distinct[order], idf.astype(np.float32)

    token_frequencies = row_counts @ sequences.token_counts.sign()
    words, word_idf = select_terms(np.array(sequences.words, dtype=object), token_frequencies)
    pair_keys = sequences.get_pair_keys(
        _find_terms(words, sequences.words)[sequences.token_indices]
    )
    position_weights = np.repeat(row_counts, np.diff(sequences.offsets))
    pairs, pair_idf = select_terms(pair_keys[pair_keys >= 0], position_weights[pair_keys >= 0])
    common = np.argsort(-token_frequencies, kind="stable")[: 2 * MAX_VOCABULARY_SIZE]
    token_indices, keys = _extract_character_ngrams([sequences.tokens[each] for each in common])
    ngrams, character_idf = select_terms(keys, token_frequencies[common[token_indices]])
    return NgramVocabulary(
        tuple(words), pairs, np.concatenate([word_idf, pair_idf]), ngrams, character_idf
    )


def _normalize_text(text: str) -> str:
    if not text.isascii():
        text = _UNSPACED_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))
    return text.casefold()


def _extract_character_ngrams(tokens: list[str]) -> tuple[Ints, NDArray[np.uint64]]:
    """The token index and the key of each n-gram. A token has a space on either side."""
    padded = [f" {token[:_MAX_TOKEN_LENGTH]} " for token in tokens]
    code_points = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    characters = (code_points % 0xFFFF + 1).astype(np.uint64)
    owners = np.repeat(np.arange(len(padded)), np.fromiter(map(len, padded), np.intp))
    token_indices, ngram_keys, keys = [], [], characters
    for shift in range(1, _MAX_NGRAM_LENGTH):
        keys = keys[:-1] << np.uint64(16) | characters[shift:]
        is_in_token = owners[:-shift] == owners[shift:]
        token_indices.append(owners[shift:][is_in_token])
        ngram_keys.append(keys[is_in_token])
    return np.concatenate(token_indices), np.concatenate(ngram_keys)


def _find_terms(vocabulary: Any, terms: Any) -> Ints:
    """Each term's index in `vocabulary`, or -1."""
    dtype = getattr(vocabulary, "dtype", object)
    return np.asarray(pd.Index(vocabulary, dtype=dtype).get_indexer(pd.Index(terms, dtype=dtype)))


def _normalize_rows(matrix: csr_array, squared_norms: Matrix) -> None:
    matrix.data /= np.repeat(np.sqrt(np.maximum(squared_norms, 1e-12)), np.diff(matrix.indptr))
