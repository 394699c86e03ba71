"""Content detection: whether a column of strings holds words, identifiers or contact details."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import NDArray

from ssdesk.data.type_inference.category_column import is_text

type Content = Literal["words", "identifiers", "contacts"]

_MAX_PLAIN_CATEGORY_LEVELS = 30  # A category with more levels is also read as words.
_SAMPLE_SIZE = 500
_MAX_INSPECTED_LENGTH = 300
_MIN_MATCH_FRACTION = 0.7
_MIN_FIXED_WIDTH_FRACTION = 0.9
_MIN_MEAN_BYTES = 3.5  # Shorter values are codes, such as those of countries.
_MIN_DISTINCT_WORDS = 8
_MIN_SENTENCE_WORDS = 2.5  # Mean per value.

_EMAIL_LIST = re.compile(r"(?:(?:[^@<>]*+<|mailto:)?[^\s@]++@[\w-]++(?:\.[\w-]++)++>?[,; ]*+)++")
# Digit groups alone could be a date, a range or a product code.
_PHONE_NUMBER = re.compile(
    r"""(?=(?:\D*+\d){8})(?!(?:\D*+\d){21})
    (?: (?:\+|00[1-9]\d{0,2}[ -]) \d [\d\ ()./-]+                 # International prefix
      | (?:1[ -]?)? \(\+?\d{2,5}\) [\d\ .-]+                      # Area code in parentheses
      | (?:1[ .-])? \d{3} [ .-] \d{3,4} [ .-] \d{4}               # North America, China
      | 0[1-9] (?:[ ./-]?\d){8,9} | 0[1-9]\d{1,3} [ /-]+ [\d\ ]{6,11}  # Trunk prefix
    ) (?:\ ?(?:x|ext\.?)\ ?\d+)?""",
    re.IGNORECASE | re.VERBOSE,
)
_MASKED_NUMBER = re.compile(r"(?:[^\W\d]+ ){0,2}[\d -]*+[*xX•#]{4}[*xX•# -]*+\d{2,6}")
# Two characters of a script without spaces or with vowel signs, or a run of letters with digits on
# at most one side: "TESCO2933" has a word, but "3fa85f64" and "bead7" have none.
_WORD = re.compile(
    r"[\u0900-\u1cff\u3040-\ud7ff]{2}"
    r"|(?<![^\W_])(?![a-f]++\d)[^\W\d_]{3,}+(?=\d*+(?![^\W_]))"
)
_DIGIT = re.compile(r"\d")


def classify_content(values: Sequence[str]) -> Content:
    """`values` are a column's distinct strings, of which a sample is inspected."""
    if are_contacts(values):
        return "contacts"
    sample = _sample_values(values)
    byte_count = len("".join(sample).encode(errors="replace"))
    if byte_count < _MIN_MEAN_BYTES * len(sample) or _are_fixed_width_codes(sample):
        return "identifiers"
    min_match_count = _MIN_MATCH_FRACTION * len(sample)
    if sum(bool(_DIGIT.search(value)) for value in sample) < min_match_count:
        return "words"
    if sum(bool(_MASKED_NUMBER.fullmatch(value)) for value in sample) >= min_match_count:
        return "identifiers"
    return "words" if _has_informative_words(sample) else "identifiers"


def are_contacts(values: Sequence[str]) -> bool:
    """Whether most of the distinct strings `values` are e-mail addresses or phone numbers."""
    sample = _sample_values(values)
    match_count = sum(
        bool((_EMAIL_LIST if "@" in value else _PHONE_NUMBER).fullmatch(value)) for value in sample
    )
    return match_count > len(sample) / 2


def is_read_as_words(levels: Sequence[str], codes: NDArray[Any]) -> bool:
    """Whether a column with these distinct `levels` and row `codes` becomes a text feature."""
    is_varied = len(levels) > _MAX_PLAIN_CATEGORY_LEVELS or is_text(codes, levels)
    return is_varied and classify_content(levels) == "words"


def _sample_values(values: Sequence[str]) -> list[str]:
    return [value[:_MAX_INSPECTED_LENGTH] for value in values[:: 1 + len(values) // _SAMPLE_SIZE]]


def _are_fixed_width_codes(sample: list[str]) -> bool:
    """Whether values of one length are single tokens, as hashes are, or mostly digits, as IBANs."""
    length_counts = Counter(len(value) for value in sample if value.isascii())
    length, value_count = max(length_counts.items(), key=lambda item: item[1], default=(0, 0))
    if value_count < _MIN_FIXED_WIDTH_FRACTION * len(sample) or length == _MAX_INSPECTED_LENGTH:
        return False
    joined = "".join(sample)
    return " " not in joined or 2 * len(_DIGIT.findall(joined)) > len(joined)


def _has_informative_words(sample: list[str]) -> bool:
    """Tells "TESCO STORES 2933" from "Order 2933", where nearly all values have digits."""
    word_lists = [tuple(_WORD.findall(value.casefold())) for value in sample]
    if sum(map(bool, word_lists)) < len(sample) / 2:
        return False
    if len(set().union(*word_lists)) >= _MIN_DISTINCT_WORDS:
        return True
    has_spaces = sum(" " in value or not value.isascii() for value in sample) > len(sample) / 2
    is_sentence = sum(map(len, word_lists)) >= _MIN_SENTENCE_WORDS * len(sample)
    return has_spaces and (is_sentence or len(set(word_lists) - {()}) > 1)
