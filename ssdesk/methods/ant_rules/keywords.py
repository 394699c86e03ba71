"""Keyword selection: the words, stems and phrases that "contains" terms look for.

The encoder's vocabulary is screened against soft labels, the best candidates are matched as
substrings, and greedy set cover groups them into the keyword sets of each class.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.text.encoder import MAX_TEXT_LENGTH
from ssdesk.data.text.features import TextRows
from ssdesk.data.text.ngrams import MAX_VOCABULARY_SIZE
from ssdesk.methods.expansion import SubstringMatcher

_MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT = 40, 600
_MAX_SCANNED_CHARACTERS = 300_000_000  # Candidates times the characters of the sample.
_MAX_SYMBOL_COUNT = 20
_MIN_WORD_LENGTH, _MIN_STEM_LENGTH, _MAX_KEYWORD_LENGTH = 3, 5, 24
_MAX_SUFFIX_LENGTH = 3
_MIN_ROW_COUNT = 2
_MAX_CLASS_COUNT = 40
_SINGLE_KEYWORD_COUNT = 64
_SET_COUNT = 40  # For each precision, divided among the classes.
_MIN_PRECISIONS = (0.4, 0.7)
_MIN_GAIN = 0.6  # In rows.
_UNPRINTABLE = re.compile("[“”\ufffd]")
_STAGE = "Choosing words"


@dataclass(frozen=True, eq=False)
class Keywords:
    """The candidates of one text column, on the rows of the sample."""

    substrings: list[str]
    matches: Bools  # (substrings, rows)
    is_missing: Bools


def find_keywords(
    rows: TextRows, targets: Floats, column_count: int, reporter: ProgressReporter
) -> Keywords:
    """`targets` are (rows, classes) soft labels. `column_count` text columns share the budget."""
    matcher = SubstringMatcher(rows)
    affordable_count = _MAX_SCANNED_CHARACTERS // max(1, sum(map(len, matcher.texts)))
    count = max(min(affordable_count, _MAX_CANDIDATE_COUNT) // column_count, _MIN_CANDIDATE_COUNT)
    words = _screen_vocabulary(rows, targets, count)
    stems = _find_stems(words[: count // 2], rows.feature.encoder.vocabulary.words)
    candidates = list(dict.fromkeys([*words, *stems, *_find_symbols(matcher.texts)]))
    substrings, matches = [], {}
    for index, candidate in enumerate(candidates):
        reporter.report_progress(index / len(candidates), _STAGE)
        is_match = matcher.match_substring(candidate)
        key = np.packbits(is_match).tobytes()
        if is_match.sum() >= _MIN_ROW_COUNT and key not in matches:
            matches[key] = is_match
            example = rows.encoded.texts[rows.indices[is_match.argmax()]]
            substrings.append(_restore_spelling(candidate, example))
    matrix = np.array(list(matches.values()), dtype=bool).reshape(len(matches), len(targets))
    return Keywords(substrings, matrix, matcher.is_missing)


def select_keyword_sets(
    keywords: Keywords, targets: Floats, max_size: int, column_count: int
) -> list[tuple[int, ...]]:
    """Indices of `keywords`: the best single ones, then each class's sets of up to `max_size`."""
    matches = keywords.matches.astype(np.float32)
    targets = _take_largest_classes(targets)
    ranking = _rank_terms(matches @ targets, targets)
    sets: list[tuple[int, ...]]
    sets = [(index,) for index in ranking[: _SINGLE_KEYWORD_COUNT // column_count + 1].tolist()]
    if max_size > 1 and sets:
        set_count = max(2, _SET_COUNT // (targets.shape[1] * column_count))
        for target in targets.T:
            for precision in _MIN_PRECISIONS:
                # A word must beat the class's prior, or the majority class takes every stop word.
                gains = target - max(precision, (precision + target.mean()) / (1 + precision))
                chosen = _cover_rows(matches, gains, max_size * set_count)
                sets += [tuple(chosen[i : i + max_size]) for i in range(0, len(chosen), max_size)]
    return list(dict.fromkeys(sets))


def _cover_rows(matches: NDArray[np.float32], gains: Floats, max_count: int) -> list[int]:
    """Greedy weighted set cover: each keyword gains the most on the rows still uncovered."""
    gains, chosen = gains.astype(np.float32), list[int]()
    totals = matches @ gains
    while len(chosen) < max_count and totals.max() > _MIN_GAIN:
        chosen.append(int(totals.argmax()))
        covered = np.flatnonzero(matches[chosen[-1]] * gains)
        totals -= matches[:, covered] @ gains[covered]
        gains[covered] = 0
    return chosen


def _take_largest_classes(targets: Floats) -> Floats:
    largest = np.argsort(-targets.sum(axis=0), kind="stable")[:_MAX_CLASS_COUNT]
    return targets[:, largest].astype(np.float32)


def _rank_terms(class_counts: Floats, targets: Floats) -> Ints:
    """The terms in descending order of their rows' excess of some class, times their precision."""
    counts = class_counts.sum(axis=1, keepdims=True)
    priors = targets.sum(axis=0) / targets.sum()
    excess = np.maximum(class_counts - counts * priors, 0) / (1.01 - priors)
    scores = excess**2 / (counts + 2) / np.sqrt(priors + 0.01)
    return np.argsort(-scores.max(axis=1), kind="stable")


def _screen_vocabulary(rows: TextRows, targets: Floats, count: int) -> list[str]:
    """The `count` best readable words and word pairs."""
    vocabulary, targets = rows.feature.encoder.vocabulary, _take_largest_classes(targets)
    class_counts = rows.encoded.ngrams.words[rows.indices].sign().T @ targets
    words, selected = vocabulary.words, list[str]()
    for term in _rank_terms(class_counts, targets)[: 4 * count].tolist():
        if term < len(words):
            text = words[term]
        else:
            pair = divmod(int(vocabulary.word_pairs[term - len(words)]), MAX_VOCABULARY_SIZE)
            first, second = (words[each] for each in pair)
            text = first + " " * (not (_is_wide(first[-1]) or _is_wide(second[0]))) + second
        if _is_readable(text):
            selected.append(text)
    return selected[:count]


def _is_wide(character: str) -> bool:
    """Whether it is Han, kana or a Hangul syllable, of which one says as much as a short word."""
    return unicodedata.east_asian_width(character) == "W"


def _is_readable(text: str) -> bool:
    """A shorter word would mostly match inside other words."""
    has_length = len(text) >= _MIN_WORD_LENGTH or any(map(_is_wide, text))
    is_printable = text.isprintable() and not _UNPRINTABLE.search(text)
    return has_length and is_printable and len(text) <= _MAX_KEYWORD_LENGTH


def _find_stems(words: list[str], vocabulary: tuple[str, ...]) -> list[str]:
    """The long prefixes that `words` share with their alphabetical neighbours in `vocabulary`."""
    ordered, stems = sorted(vocabulary), []
    for word in filter(str.isalpha, words):
        index = bisect_left(ordered, word)
        for neighbour in ordered[max(0, index - 1) : index + 2]:
            lengths = range(
                len(word), max(_MIN_STEM_LENGTH, len(word) - _MAX_SUFFIX_LENGTH) - 1, -1
            )
            stems += [word[:each] for each in lengths if neighbour.startswith(word[:each])][:1]
    return stems


def _find_symbols(texts: list[str]) -> list[str]:
    """The most frequent currency signs, emoji and marks, which the vocabulary strips off words."""
    counts = Counter("".join(text[:MAX_TEXT_LENGTH] for text in texts[:: 1 + len(texts) // 1000]))
    symbols = [
        character
        for character, _ in counts.most_common()
        if character in "?!%#@" or unicodedata.category(character) in ("Sc", "So")
    ]
    return [each for each in symbols if not _UNPRINTABLE.match(each)][:_MAX_SYMBOL_COUNT]


def _restore_spelling(substring: str, text: str) -> str:
    """The case-folded `substring` in lower case as `text` spells it: "fußball", not "fussball"."""
    text = text[:MAX_TEXT_LENGTH]
    if substring in text.lower() or (start := text.casefold().find(substring)) < 0:
        return substring
    ends = list(accumulate(len(character.casefold()) for character in text))
    original = text[bisect_right(ends, start) : bisect_left(ends, start + len(substring)) + 1]
    return original.lower() if original.lower().casefold() == substring else substring
