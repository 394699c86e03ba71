"""Language detection, English or not, by script, stop words and diacritics."""

import string
import unicodedata
from collections.abc import Sequence

_SAMPLE_SIZE = 500
_MAX_CHARACTER_COUNT = 300
_MIN_NON_ENGLISH_FRACTION = 0.4
_MIN_NON_LATIN_FRACTION = 0.3
_MIN_SENTENCE_WORD_COUNT = 6
_PUNCTUATION = string.punctuation + "¡¿«»„“”‘’…"  # noqa: RUF001
_ENGLISH_STOP_WORDS = frozenset(
    """
    about and are at be been but by can did does from get got had has have how i it my not of our
    please she that the their there they this to we were what when where which why will with would
    you your
    """.split()  # noqa: SIM905
)
# German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Finnish, Polish, Czech,
# Romanian, Hungarian, Turkish and Indonesian, a line or two each. English words ("die", "pour"),
# units ("da", "ml") and the particles of surnames ("de", "la", "van", "von") are left out.
_NON_ENGLISH_STOP_WORDS = frozenset(
    """
    aber auch auf aus bei bitte das dem den der des ein eine einen einer es habe ich ihr ist kann
    kein keine mein meine mit nach nicht noch oder ohne sehr sich sie sind und wie wir wird zu zum
    zur
    au aux avec ce cette dans elle est et il je les mais mes mon ne nous pas qui sont sur une vous
    al como con el en esta las lo los mi muy para pero por porque que se su tengo un una
    ao com em eu foi meu minha muito na sem seu sua uma
    alla che della di gli mia mio molto nel non questo sono
    aan dat een geen heb het ik maar mijn naar niet niets ook voor wordt zijn
    af att av det ett ikke inte jag jeg med och og som til
    ei ja kanssa mutta olen ovat
    czy dla jak jest nie oraz
    jako jsem jsou
    cu este nu pentru sunt
    az egy hogy nem
    ama bir bu ile ve
    dan dengan ini itu saya tidak untuk yang
    """.split()  # noqa: SIM905
)


def is_plainly_not_english(texts: Sequence[str]) -> bool:
    """Whether a large share of an evenly spaced sample of `texts` is in another language.

    Names and codes are in no language, so they count as English.
    """
    sample_size = min(len(texts), _SAMPLE_SIZE)
    sample = (texts[index * len(texts) // sample_size] for index in range(sample_size))
    prefixes = (unicodedata.normalize("NFKC", text[:_MAX_CHARACTER_COUNT]) for text in sample)
    votes = [
        _has_non_latin_script(text) or _has_non_english_words(text)
        for text in prefixes
        if any(map(str.isalpha, text))
    ]
    return bool(votes) and sum(votes) >= _MIN_NON_ENGLISH_FRACTION * len(votes)


def _has_non_latin_script(text: str) -> bool:
    if text.isascii():
        return False
    letters = list(filter(str.isalpha, text))
    non_latin_count = sum(
        not unicodedata.name(letter, "").startswith("LATIN") for letter in letters
    )
    # A single Greek letter is a symbol, as in "10 μF".
    return non_latin_count >= max(2, _MIN_NON_LATIN_FRACTION * len(letters))


def _has_non_english_words(text: str) -> bool:
    """Capitalised words may be names, so they count only in an upper-case sentence."""
    tokens = (token.strip(_PUNCTUATION) for token in text.split())
    words = [token for token in tokens if token.isalpha()]
    if text.isupper() and len(words) >= _MIN_SENTENCE_WORD_COUNT:
        words = [word.lower() for word in words]
    english_count = sum(word.lower() in _ENGLISH_STOP_WORDS for word in words)
    non_english_count = sum(
        word in _NON_ENGLISH_STOP_WORDS or not word.isascii() for word in words if word.islower()
    )
    return non_english_count > english_count
