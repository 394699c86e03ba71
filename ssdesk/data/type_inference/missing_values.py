"""Missing-value markers, and the contexts in which "NA" is a value."""

from collections.abc import Sequence

from ssdesk.data.type_inference.conventions import PLACEHOLDER

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #GETTING_DATA #ERROR! "
    "#NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOM? #NOMBRE! #N/D #¡VALOR! #¡DIV/0! #N/B"
)
# Missing in a column of any kind.
MISSING_MARKERS = frozenset({"", "?", "<null>", *_SPREADSHEET_ERRORS.split()})
# Written by programs for a missing value. In a category they may be levels: NA is also a market.
NULL_WORDS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"})
# The markers that are passed to pandas' number parser.
COMMON_NUMERIC_MARKERS = frozenset({"", "?", "<null>", "#N/A", "None", "-", ".", *NULL_WORDS})

_LOWERCASE_NUMERIC_MARKERS = frozenset(
    {word.lower() for word in NULL_WORDS}
    | {"none", "nat", "nil", "missing", "unknown", "n.a.", "n.a", "n.d.", "nd", "k.a."}
    | {"-", "--", "---", "–", "—", ".", "..", "...", "…"}
)
_INFINITY_WORDS = frozenset({"inf", "infinity", "∞"})
_REGION_NAMES = frozenset(
    {"eu", "us", "usa", "uk", "sa", "row", "emea", "apac", "apj", "latam", "mena", "anz", "dach"}
    | {"europe", "asia", "africa", "oceania"}
)
_BOOLEAN_CODES = frozenset({"OK", "NG", "KO", "NO", "SI", "JA", "GO"})


def is_missing_number(text: str) -> bool:
    """Whether `text` is a missing value in a column of numbers or dates."""
    return (
        text in MISSING_MARKERS
        or (lowercase := text.lower()) in _LOWERCASE_NUMERIC_MARKERS
        or lowercase.lstrip("+-") in _INFINITY_WORDS
    )


def is_placeholder(text: str) -> bool:
    """Whether `text` is a placeholder for an unknown value, such as "TBD"."""
    return PLACEHOLDER.fullmatch(text) is not None


def is_infinity(text: str) -> bool:
    return text.lower().lstrip("+-") in _INFINITY_WORDS


def are_uppercase_codes(texts: Sequence[str]) -> bool:
    """Whether `texts` resemble EU, US and APAC, among which NA is one more code."""
    return bool(texts) and all(
        2 <= len(text) <= 5 and text.isalpha() and text.isupper() for text in texts
    )


def are_regions(texts: Sequence[str]) -> bool:
    """Whether NA beside `texts` is North America or Namibia, unlike NA beside YES and NO."""
    if any(text.lower() in _REGION_NAMES for text in texts):
        return True
    if not (are_uppercase_codes(texts) and all(len(text) == 2 for text in texts)):
        return False
    # A doubled letter suggests a genotype or a rating.
    non_region_count = sum(text in _BOOLEAN_CODES or text[0] == text[1] for text in texts)
    return 2 * non_region_count < len(texts)
