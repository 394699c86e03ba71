"""Classify a record as data, header, units or note, by statistics of a sample of the rows.

A record that might be data is never classified as units or as a note.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, islice, zip_longest
from statistics import median_high

from ssdesk.data.column_names import normalize_column_name
from ssdesk.data.readers.cells import Row, unquote_text_formula
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR
from ssdesk.data.type_inference.conventions import IMPORT_METADATA
from ssdesk.data.type_inference.dates import has_date_format
from ssdesk.data.type_inference.durations import is_duration
from ssdesk.data.type_inference.missing_values import is_missing_number, is_placeholder
from ssdesk.data.type_inference.numeric import is_number

_MAX_PROFILED_ROWS, _MAX_PROFILED_COLUMNS = 200, 60
_PLAIN_NUMBER = r"-?[0-9]{1,20}+(?:\.[0-9]{1,20}+)?"
_PLAIN_NUMBERS = re.compile(f"{_PLAIN_NUMBER}(?:{CELL_SEPARATOR}{_PLAIN_NUMBER})*+")
_UNIT_SYMBOL = (
    r"(?:[kcdmµμunMG]?(?:g|m|[lL]|s|mol|Wh?|V|A|J|N|Pa|Hz|B|bar|cal|S|M)|°[CF]?|[%‰#$€£¥₹]|[hdKCFt]"
    r"|[kKMT]?(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|[$€£])|mmHg|dB|U|IU"
    r"|(?i:(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|week|month|y(?:ea)?r|unit|count|piece|pc|lb"
    r"|deg(?:ree)?|met(?:er|re)|gram|ton(?:ne)?|mile|dollar|euro|point|thousand|million)s?"
    r"|oz|ft|in|mi|ha|psi|rpm|bpm|pp[mb]|[mk]ph|pct|percent|deg ?[cf]|jahre|tage|stück|anzahl"
    r"|int(?:eger)?|float|double|numeric|number|string|text|yyyy-mm-dd|dd[./]mm[./]yyyy"
    r"|mm/dd/yyyy|hh:mm(?::ss)?))(?:[²³]|\^?-?[123])?"
)
_UNIT = re.compile(rf"\[.+\]|\(.+\)|(?:1/)?{_UNIT_SYMBOL}(?:(?:[/·* ]| per ){_UNIT_SYMBOL})*")
_NOTE_PREFIX = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|quellen?|hinweise?|anmerkung(?:en)?|stand|fuente|notas?"
    r"|fonte|remarques?|bron|источник|注|出典|(?:资料)?来源) ?\d? ?[:\uff1a]"
    r"|(?:report )?(?:printed|generated|exported|created|downloaded|last updated)"
    r"(?:$|:| (?:on|at|by|from|with)\b| \d)"
    r"|©|copyright (?:©|\(c\)|\d)|end of (?:report|file|data)\b|\*+ ?\w+ \w+ \w"
    r"|\(?[\d,]+ (?:row|record)(?:s|\(s\))?(?: \w+)?\.?\)?$",
    re.IGNORECASE,
)
_MIN_DESCRIBED_COLUMNS = 3
_MAX_NAME_WORDS = 3  # A column whose cells usually have more words is free text.
_MIN_SENTENCE_WORDS = 4


def count_filled(row: Row) -> int:
    return len(row) - row.count("")


def get_cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def is_comment(row: Row) -> bool:
    return bool(row) and (
        row[0].startswith(("# ", "// ", "```")) or (row[0] == "#" and count_filled(row) == 1)
    )


class RowProfile:
    def __init__(self, sample: Sequence[Row], applies_conventions: bool = True) -> None:
        self.applies_conventions = applies_conventions
        filled_rows = (row for row in sample if any(row) and not is_comment(row))
        rows = list(islice(filled_rows, _MAX_PROFILED_ROWS)) or [[""]]
        filled_counts = list(map(count_filled, rows))
        self.median_filled_count = median_high(filled_counts)
        self.max_filled_count = max(filled_counts)
        if (
            self.median_filled_count < 3 <= self.max_filled_count - 2
        ):  # Notes may outnumber a short table.
            wide_counts = [count for count in filled_counts if count > 2]
            if 3 * len(wide_counts) > len(rows):
                self.median_filled_count = median_high(wide_counts)
        rows = list(compress(rows, (2 * n >= self.median_filled_count for n in filled_counts)))
        self.median_length = median_high(map(len, rows))
        columns = list(zip_longest(*rows, fillvalue=""))
        self.used_indices = [
            column for column, texts in enumerate(columns) if len(texts) - texts.count("") > 1
        ]
        self.value_indices: list[int] = []  # Columns of numbers or dates.
        self.categories: dict[int, set[str]] = {}  # Categorical columns' repeated values.
        self.word_counts: dict[int, int] = {}  # The upper quartile of a cell's word count.
        edge_count = _MAX_PROFILED_COLUMNS // 2
        is_body = [row != rows[0] for row in rows]
        for column in sorted({*self.used_indices[:edge_count], *self.used_indices[-edge_count:]}):
            texts = columns[column]
            self._classify_column(column, texts[0], list(filter(None, compress(texts, is_body))))

    def is_value(self, text: str) -> bool:
        """Whether `text` is a number, a date or a duration."""
        if not self.applies_conventions:
            return is_number(text, False) or has_date_format(text, False)
        text = unquote_text_formula(text)
        return is_number(text) or has_date_format(text) or is_duration(text)

    def _classify_column(self, column: int, first_text: str, body_texts: list[str]) -> None:
        if _PLAIN_NUMBERS.fullmatch(CELL_SEPARATOR.join(body_texts[len(body_texts) // 2 :])):
            self.value_indices.append(column)  # Half of the cells decide.
            return
        counts = Counter(body_texts)
        for text in list(filter(is_missing_number, counts)):
            del counts[text]
        if self._are_half_values(counts):
            self.value_indices.append(column)
            return
        word_counts = sorted(map(len, map(str.split, counts.elements())))
        self.word_counts[column] = word_counts[len(word_counts) * 3 // 4] if word_counts else 0
        counts[first_text] += 1
        recurring = {text for text, count in counts.items() if count > 1}
        if 2 * sum(counts[text] for text in recurring) > counts.total():
            self.categories[column] = recurring

    def _are_half_values(self, counts: Counter[str]) -> bool:
        """Whether at least half of the counted texts are values. Stops once that is decided."""
        total_count, value_count, other_count = counts.total(), 0, 0
        for text, count in counts.most_common():
            if self.is_value(text):
                value_count += count
            else:
                other_count += count
            if 2 * value_count >= total_count or 2 * other_count > total_count:
                break
        return 2 * value_count >= total_count > 0

    def count_values(self, row: Row) -> tuple[int, int]:
        """Count the row's parseable and unparseable cells in the number and date columns."""
        texts = [
            text
            for index in self.value_indices
            if not is_missing_number(text := get_cell(row, index))
        ]
        value_count = sum(map(self.is_value, texts))
        return value_count, len(texts) - value_count

    def count_votes(self, row: Row) -> tuple[int, int]:
        """Return the row's votes for and against being data. A number or date counts twice."""
        is_known = [
            text in categories
            for index, categories in self.categories.items()
            if (text := get_cell(row, index))
        ]
        value_count, word_count = self.count_values(row)
        return 2 * value_count + sum(is_known), 2 * word_count + len(is_known) - sum(is_known)

    def has_only_placeholders(self, row: Row) -> bool:
        """Whether the row has cells in columns of numbers or dates, and all are such as "TBD"."""
        texts = [text for index in self.value_indices if (text := get_cell(row, index))]
        return bool(texts) and all(map(is_placeholder, texts))


def is_units_row(row: Row, profile: RowProfile) -> bool:
    """Whether a row directly below the header holds the columns' units or descriptions."""
    texts = [text for index in profile.value_indices if (text := get_cell(row, index))]
    words = [text for text in texts if not is_missing_number(text)]
    if not texts or profile.count_votes(row)[0] or any(map(is_placeholder, words)):
        return False
    others = [text for index, text in enumerate(row) if text and index not in profile.value_indices]
    units = list(filter(_UNIT.fullmatch, words))
    if units and 2 * len(units) >= len(words):
        return len(set(units)) > 1 or all(text == "-" or _UNIT.fullmatch(text) for text in others)
    return (
        len(set(words)) == len(profile.value_indices) >= _MIN_DESCRIBED_COLUMNS
        and all(word[0].isalpha() for word in words)
        and all(get_cell(row, index) for index in profile.used_indices)
    )


def is_import_metadata(row: Row) -> bool:
    """Whether `row` is the last row of a survey tool's header."""
    return 2 * sum(IMPORT_METADATA.fullmatch(text) is not None for text in row) > count_filled(row)


def is_question_row(row: Row, header: Row, profile: RowProfile) -> bool:
    """Whether a row below `header` holds a survey's questions, or repeats names in other words."""
    if not all(get_cell(row, index) for index in profile.used_indices):
        return False
    names = map(normalize_column_name, header)
    questions = [
        "" if normalize_column_name(text) == name else text
        for text, name in zip(row, names, strict=True)
    ]
    evidence_count = count_filled(row) - count_filled(questions)
    evidence_count += sum(text.endswith("?") for text in questions)
    return (
        evidence_count >= 2
        and not profile.count_votes(questions)[0]
        and not profile.has_only_placeholders(row)
        and (profile.count_values(row)[1] > 0 or len(profile.categories) > 1)
    )


def is_note_row(row: Row, profile: RowProfile, is_separated: bool) -> bool:
    """Whether a row is a note. `is_separated`: it is in the footer, after a non-data record."""
    if not any(row) or not profile.used_indices:
        return False
    index, first = next((index, text) for index, text in enumerate(row) if text)
    if first == "```" and count_filled(row) == 1:  # The end of a Markdown code block.
        return True
    is_known_value = first in profile.categories.get(index, ()) or profile.is_value(first)
    if is_known_value or index > profile.used_indices[0] or profile.max_filled_count < 2:
        return False
    has_prefix = bool(_NOTE_PREFIX.match(first)) or is_comment(row)
    is_free_text = profile.word_counts.get(index, 0) > _MAX_NAME_WORDS
    if is_free_text or not (profile.value_indices or index in profile.categories):
        return is_separated and has_prefix and count_filled(row) == 1
    if count_filled(row) >= profile.median_filled_count and not profile.count_values(row)[1]:
        return False
    if is_separated and count_filled(row) <= 2 and (has_prefix or first.endswith(":")):
        return True
    if profile.count_votes(row)[0] or profile.has_only_placeholders(row):
        return False
    text = " ".join(filter(None, row))
    if is_separated:
        return has_prefix or ": " in first or (" " in first and _is_sentence(text))
    is_complete_sentence = _is_sentence(first) and _is_sentence(text) and text.endswith(".")
    return has_prefix or is_complete_sentence


def is_scattered_note(rows: Sequence[Row], profile: RowProfile) -> bool:
    """Whether the final `rows` together are a sentence, spread over cells regardless of columns."""
    return (
        len(rows) > 1
        and all(2 * count_filled(row) <= profile.median_filled_count for row in rows)
        and not any(map(profile.has_only_placeholders, rows))
        and any(
            profile.count_values(row)[1] and not get_cell(row, profile.used_indices[0])
            for row in rows
        )
        and _is_sentence(" ".join(text for row in rows for text in row))
    )


def _is_sentence(text: str) -> bool:
    """Names are capitalised, so most words of a sentence must not be."""
    words = text.split()
    return len(words) >= _MIN_SENTENCE_WORDS and 2 * sum(map(str.islower, words)) > len(words)
