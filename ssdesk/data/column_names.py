"""Matching of column names across files whose headers differ in letter case or word separators."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# A hyphen or a full stop separates words only between two of them: -1 and 1.5 keep theirs.
_WORD_SEPARATOR = re.compile(r"[\s_]+|(?<=[^\W\d])[-.]+(?=\w)|(?<=\w)[-.]+(?=[^\W\d])")


def normalize_column_name(name: str) -> str:
    """'Unit Price', 'UNIT_PRICE', 'unit.price' and 'unitPrice' all give 'unitprice'."""
    text = unicodedata.normalize("NFKC", name).replace(" - ", " ")
    return _WORD_SEPARATOR.sub("", text).casefold()


def match_column_names(names: Iterable[str], known_names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the one of `known_names` that it equals after normalization.

    Exact matches take precedence and are omitted, and so are matches that are not one-to-one.
    """
    name_set, known_set = set(names), set(known_names)
    groups: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in name_set ^ known_set:
        groups[normalize_column_name(name)][name in known_set].append(name)
    return {new[0]: known[0] for new, known in groups.values() if len(new) == len(known) == 1}
