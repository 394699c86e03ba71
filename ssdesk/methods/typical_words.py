"""Keyword extraction: the words whose document frequency sets a cluster apart from other rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from math import log

import numpy as np

from ssdesk.core.arrays import Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.text.features import TextRows

_MAX_WORD_COUNT = 4
_MAX_TEXT_LENGTH = 400
_MAX_WORD_LENGTH = 30
_RUN_LENGTHS = (2, 3, 4)
_MIN_CLUSTER_FRACTION = 0.05
_MIN_LIFT = 2.0  # A word's frequency in the cluster, over that in the other rows.
_MAX_CANDIDATE_COUNT = 100

# Han is written without spaces, so every short run of its characters is a candidate word.
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HAN_RUN = re.compile(f"[{_HAN}]{{2,}}")
# Addresses, and Chinese particles and Japanese hiragana, which are mostly grammar.
_SEPARATOR = re.compile(
    r"[!-~]*(?:@|://|www\.)[!-~]*|&\w+;|[的了是吗呢吧啊呀很也我你他她这那\u3040-\u309f]"
)
# `\w` excludes combining marks, such as the vowel signs of Indic scripts.
_MARKS = "".join(each for each in map(chr, range(0x2000)) if unicodedata.category(each)[0] == "M")
_TOKEN = re.compile(rf"[^\W_{_HAN}](?:[^\W_{_HAN}]|[{_MARKS}]|['&](?=[^\W_{_HAN}]))+")
_CONTRACTION = re.compile(r"'(?:s|m|d|re|ve|ll)$|^\w+n't$|^\w'")
# scikit-learn's list has content words, and lacks some function words.
_CONTENT_WORDS = """
    amount bill call computer detail empty fire front interest mill name system top
"""
# English, then German, French, Spanish, Portuguese, Italian, Dutch, Russian and Chinese.
_FUNCTION_WORDS = """
    did does doing dont got im ive just ll ur ve
    aber als auch auf aus bei bis das dass dem den der des die durch ein eine einem einen einer er
    es für gegen habe haben hat ich ihr ist mit nach nicht noch nur oder sei sein seine sich sie
    sind um und vom von vor war werden wie wir wird wurde über zu zum zur
    bereits dann diese dieser doch eines ihre ihren immer kann kein keine können man mehr nun schon
    sehr seinen seiner seit sogar soll sollen unter waren wegen weil wenn wieder worden wurden
    au aux avec ce cette dans du elle est et il je la le les mais mon ne nous ou par pas pour que
    qui sont sur une vous
    al como con el en esta las lo los mi muy para pero por se su una
    ao com da dos em foi na não os uma
    alla che del della di gli nel non sono
    aan dat een het ik maar naar niet op te van voor zijn
    во да для до же за из как мы на не но он от по то что это
    一个 一些 不过 什么 但是 可以 因为 如果 已经 所以 没有 而且 自己
"""


@cache
def _get_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # scikit-learn loads slowly.

    return frozenset((ENGLISH_STOP_WORDS - {*_CONTENT_WORDS.split()}) | {*_FUNCTION_WORDS.split()})


def extract_words(text: str) -> set[str]:
    """The lower-case words at the start of `text`, without stop words, numbers and addresses."""
    prefix = unicodedata.normalize("NFKC", text[:_MAX_TEXT_LENGTH]).lower().replace("\u2019", "'")
    prefix = " ".join(
        part if part.isascii() and part.isalpha() else _SEPARATOR.sub(" ", part)
        for part in prefix.split()
    )
    tokens = _TOKEN.findall(prefix)
    if len(text) > _MAX_TEXT_LENGTH:
        tokens = tokens[:-1]  # It may be truncated.
    words = {_CONTRACTION.sub("", token) if "'" in token else token for token in tokens}
    words = {
        word
        for word in words - _get_stop_words()
        if 1 < len(word) <= _MAX_WORD_LENGTH and not any(map(str.isnumeric, word))
    }
    return set(words | ({*_iter_han_runs(prefix)} - _get_stop_words()))


def _iter_han_runs(text: str) -> Iterator[str]:
    for run in _HAN_RUN.findall(text):
        for length in _RUN_LENGTHS:
            yield from (run[start : start + length] for start in range(len(run) - length + 1))


def find_typical_words(
    rows: TextRows, cluster_ids: Ints, cluster_count: int, reporter: ProgressReporter
) -> list[list[str]]:
    """Per cluster, a few words by descending contribution to its Kullback-Leibler divergence."""
    cluster_counts: list[Counter[str]] = [Counter() for _ in range(cluster_count)]
    total_counts: Counter[str] = Counter()
    words_by_index: dict[int, set[str]] = {}
    for index, cluster in zip(rows.indices.tolist(), cluster_ids.tolist(), strict=True):
        if index not in words_by_index:
            if len(words_by_index) % 200 == 0:
                reporter.report_progress(0, "Describing the clusters")
            words_by_index[index] = extract_words(rows.encoded.texts[index])
        cluster_counts[cluster].update(words_by_index[index])
        total_counts.update(words_by_index[index])
    sizes = np.bincount(cluster_ids, minlength=cluster_count).tolist()
    return [
        _select_words(counts, size, total_counts, len(cluster_ids) - size)
        for counts, size in zip(cluster_counts, sizes, strict=True)
    ]


def _select_words(
    counts: Counter[str], size: int, total_counts: Counter[str], other_size: int
) -> list[str]:
    min_count = max(min(size, 2), _MIN_CLUSTER_FRACTION * size)
    other_size += 1  # Smoothing, as if one more of the other rows had every word.
    scores = {}
    for word, count in counts.items():
        if count >= min_count:
            lift = count / size * other_size / (total_counts[word] - count + 1)
            if lift >= _MIN_LIFT:
                scores[word] = count * log(lift)
    candidates = sorted(scores, key=lambda word: (-scores[word], -len(word), word))
    candidates = candidates[:_MAX_CANDIDATE_COUNT]
    words: list[str] = []
    for word in candidates:
        if _HAN_RUN.match(word):  # A run that nearly always continues alike is a fragment.
            runs = [
                each for each in candidates if word in each and counts[each] >= 0.8 * counts[word]
            ]
            word = max(runs, key=len)
        if not any(_is_redundant(word, other) for other in words):
            words.append(word)
        if len(words) == _MAX_WORD_COUNT:
            break
    return words


def _is_redundant(word: str, other: str) -> bool:
    """Whether they are overlapping runs of Han, or one is the other with a short suffix."""
    if _HAN_RUN.match(word):
        return any(word[start : start + 2] in other for start in range(len(word) - 1))
    shorter, longer = sorted((word, other), key=len)
    return longer.startswith(shorter) and len(longer) - len(shorter) <= min(2, len(shorter) - 2)
