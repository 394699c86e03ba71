"""Detect the dialect of delimited text: clevercsv selects one of the admissible candidates.

Its own candidates are not used: they take apostrophes for quotes and backslashes for escapes in
valid RFC 4180 text, and split a single column at any character.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from statistics import mode
from typing import NamedTuple

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.data.readers.cells import Row
from ssdesk.data.readers.csv_parser import decode_line, split_rows
from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.table import ADDED_PREFIX, Dialect
from ssdesk.data.type_inference.dates import has_date_format
from ssdesk.data.type_inference.missing_values import is_missing_number
from ssdesk.data.type_inference.numeric import is_number

SEPARATORS = ",;\t|"
_NAMED_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_SUFFIX_SEPARATORS = {".csv": ",;\t", ".tsv": "\t", ".tab": "\t"}
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;]*(?:\r\n|\r|\n)', re.IGNORECASE)
_SAMPLE = re.compile(rb"(?s).{0,32768}(?:[^\r\n]{0,1048576}+(?:[\r\n]{1,3}|\Z)){0,6}")
_MIN_FRACTION = 0.8
_MIN_TEXT_ROWS = 6  # Fewer lines of free text can have equal field counts by chance.

# Quoting conventions in order of precedence, with the grammar of a field. S stands for the
# separator and the line ends. NUL ends a truncated sample, possibly inside a quoted field.
_QUOTED = r'(?:"[^"\0]*+["\0])++'
_CONVENTIONS = (
    (Dialect(), rf'{_QUOTED}|[^"S]*+'),  # RFC 4180
    (Dialect(), rf'{_QUOTED} *+|(?! *")[^S]*+'),  # 5" nail
    (Dialect(padded=True), rf' *+(?:{_QUOTED} *+|(?!")[^S]*+)'),  # a, "b"
    (Dialect(escape="\\"), r'"(?:[^"\\\0]|\\["\'\\S])*+["\0]|(?:[^"\\S]|\\["\'\\S])*+'),  # "\"a\""
    (Dialect(quote="'"), r"(?:'[^'\0]*+['\0])++|(?!['\"])[^S]*+"),  # 'a, b'
    (Dialect(quote="'", padded=True), r" *+(?:(?:'[^'\0]*+['\0])++|(?!['\"])[^S]*+)"),  # a, 'b'
    (Dialect(quote=""), r'(?:"[^"S]*+"[^S]*+(?<!")|(?!")[^S]*+)'),  # "Hi" she said
    (Dialect(), r"[^S]*+"),  # Malformed
)
_MALFORMED = len(_CONVENTIONS) - 1


class _Candidate(NamedTuple):
    dialect: Dialect
    convention_index: int
    rows: list[Row]

    @property
    def is_rectangular(self) -> bool:
        return len(set(map(len, self.rows))) < 2 and self.convention_index != _MALFORMED


def read_dialect(text: DecodedText, separator: str | None) -> tuple[Dialect, int]:
    """Return the dialect, and the offset past Excel's `sep=;` line."""
    hint = _EXCEL_HINT.match(text.data)
    start = hint.end() if hint else 0
    if separator is None and hint:
        separator = hint[1].decode()
    separators = _NAMED_SEPARATORS.values() if separator is None else [_parse_separator(separator)]
    sample = _extract_sample(text.data, start)
    dialect, convention_index, _ = _select_candidate(separators, sample, text)
    if convention_index == _MALFORMED and separator is None:
        raise _create_quote_error(text, start, dialect.separator)
    has_quoted_cells = convention_index == 0 and '"' in sample
    unquoted = re.sub(_QUOTED, '"', sample) if has_quoted_cells else sample
    newline = re.search(r"\r\n|\r|\n", unquoted)
    mark = re.escape(dialect.separator)
    is_padded = f"{dialect.separator} " in unquoted and not re.search(
        rf"{mark}(?! [^ ]|[\r\n])", unquoted
    )
    return replace(
        dialect,
        padded=(dialect.padded or is_padded) and not dialect.separator.isspace(),
        encoding=text.encoding,
        byte_order_mark=text.byte_order_mark,
        newline=newline[0] if newline else "\n",
        has_nul=text.has_nul,
    ), start


def _parse_separator(separator: str) -> str:
    separator = _NAMED_SEPARATORS.get(separator.lower(), separator.replace("\\t", "\t"))
    if len(separator) != 1 or not separator.isascii() or separator in "\r\n\0\"'\\":
        raise UserError(
            f"The separator {quote_text(separator)} is invalid.",
            "Use one character such as , ; or |, or the word tab or space.",
        )
    return separator


def _extract_sample(data: bytes, start: int) -> str:
    """The first lines and, if those hold no quote, the lines from the first quote on."""
    match = next(_SAMPLE.finditer(data, start))
    sample, end = match[0], match.end()
    if b'"' not in sample and (quote := data.find(b'"', end)) >= 0:
        start = max(end, 1 + data.rfind(b"\n", end, quote), 1 + data.rfind(b"\r", end, quote))
        match = next(_SAMPLE.finditer(data, start))
        sample, end = sample + match[0], match.end()
    return sample.decode(errors="ignore").removesuffix("\x1a") + "\0" * (end < len(data))


def _build_grammar(field: str, separator: str) -> str:
    """A pattern for a run of records."""
    terminators = r"\r\n" + (r" \t" if separator == " " else re.escape(separator))
    return rf"(?:(?:{field})(?:[S]|\Z))*+".replace("S", terminators)


def _parse_candidates(
    sample: str, separator: str, convention_count: int = len(_CONVENTIONS)
) -> Iterator[_Candidate]:
    """Yield the conventions that `sample` follows, up to the first that gives equal row lengths."""
    for index, (convention, field) in enumerate(_CONVENTIONS[:convention_count]):
        dialect = replace(convention, separator=separator)
        if not dialect.quote and separator == "\t":  # In IANA's TSV, quotes never need to pair up.
            field = "[^S]*+"
        is_applicable = index == 0 or (dialect.escape or dialect.quote or '"') in sample
        if is_applicable and re.fullmatch(_build_grammar(field, separator), sample):
            lines = (decode_line(line, dialect) for line in sample.encode().splitlines(True))
            rows = list(split_rows(lines, dialect))[: -1 if sample.endswith("\0") else None]
            rows = [row for row in rows if "".join(row).strip() and not row[0].startswith("# ")]
            yield (candidate := _Candidate(dialect, index, rows))
            if candidate.is_rectangular:
                return


def _select_candidate(separators: Collection[str], sample: str, text: DecodedText) -> _Candidate:
    suffix = PurePath(text.name).suffix.lower()

    def get_precedence(candidate: _Candidate) -> tuple[bool, ...]:
        """Lower comes first. clevercsv's score alone prefers any split into more columns."""
        separator = candidate.dialect.separator
        return (
            not candidate.is_rectangular,
            candidate.convention_index == _MALFORMED,
            candidate.convention_index > 0,
            separator == " ",  # Also splits at tabs.
            # It may be unquoted text after the sample.
            separator not in sample and separator.encode() in text.data,
            candidate.is_rectangular
            and separator not in _SUFFIX_SEPARATORS.get(suffix, SEPARATORS),
        )

    # A rectangular RFC 4180 table precedes all other candidates, which then need no parsing.
    tables = [
        each
        for mark in separators
        if mark != " " and mark in sample
        for each in _parse_candidates(sample, mark, convention_count=1)
        if each.is_rectangular and _is_table(each, sample, suffix)
    ]
    if not tables:
        candidates = [each for mark in separators for each in _parse_candidates(sample, mark)]
        tables = [each for each in candidates if _is_table(each, sample, suffix)]
        if not tables:  # A single column, under a separator that splits none of its lines.
            return min(candidates, key=get_precedence)
    precedence = min(map(get_precedence, tables))
    admissible: dict[str, _Candidate] = {}
    for candidate in tables:
        if get_precedence(candidate) == precedence:
            admissible.setdefault(candidate.dialect.separator, candidate)
    if len(admissible) == 1:
        return admissible.popitem()[1]
    return admissible[_find_consistent_separator(admissible.values(), sample)]


def _find_consistent_separator(candidates: Iterable[_Candidate], sample: str) -> str:
    # Importing clevercsv takes longer than reading most files.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [
        SimpleDialect(dialect.separator, dialect.quote, dialect.escape)
        for dialect, _, _ in candidates
    ]
    head = sample[: 1 << 15].removesuffix("\0")
    scores = ConsistencyDetector().compute_consistency_scores(head, dialects)
    return str(ConsistencyDetector.get_best_dialects(scores)[0].delimiter)


def _is_table(candidate: _Candidate, sample: str, suffix: str) -> bool:
    """Whether the separator delimits cells, rather than occurring in the text of one column."""
    separator, rows = candidate.dialect.separator, candidate.rows
    lengths = [len(row) for row in rows if len(row) > 1]
    if not lengths or (len(rows[0]) > 1 and separator != " "):
        return bool(lengths)
    # The first line is a title or the name of the only column, or words may pass for cells.
    column_count = mode(lengths)
    table = [row for row in rows if len(row) == column_count]
    lines = [separator.join(row) for row in table[1:100]]
    if len(table) < max(3, len(rows) / 3) or _are_most(_is_single_value, lines):
        return False
    header, *body = ([field.strip() for field in row[:20]] for row in table[:100])
    columns = list(zip(*body, strict=True))
    numeric = [index for index, column in enumerate(columns) if _are_most(is_number, column)]
    if separator == " ":
        is_usual = candidate.is_rectangular and suffix not in _SUFFIX_SEPARATORS
        return (
            len(numeric) >= (1 if is_usual else max(2, len(columns) / 2))
            or (suffix in (".data", ".dat") and len(table) >= _MIN_FRACTION * len(rows))
            or (is_usual and column_count > 2 and len(table) > _MIN_TEXT_ROWS)
            or header[-1].startswith(ADDED_PREFIX)
        )
    if numeric:
        return column_count > 2 or not is_number(header[numeric[0]])
    recurs = any(name in column for name, column in zip(header, columns, strict=True))
    if table[0][1].startswith(" ") or recurs:
        return False  # Punctuation, as in "Lee, Ann", or values that recur, unlike names.
    follows_empty_line = re.search(rf"\n\r?\n\"?{re.escape(table[0][0])}\"?[{separator}]", sample)
    min_row_count = max(_MIN_TEXT_ROWS, _MIN_FRACTION * (len(rows) - rows.index(table[0])))
    return bool(follows_empty_line) or len(table) >= min_row_count


def _is_single_value(line: str) -> bool:
    """Such as `1 Feb 2024` or `1,5`, but not `1.5 a`."""
    return has_date_format(line) or (is_number(line) and not line[-1].isalpha())


def _are_most(predicate: Callable[[str], bool], texts: Sequence[str]) -> bool:
    filled = [text for text in texts if not is_missing_number(text)]
    return sum(map(predicate, filled)) >= max(2, len(texts) / 2, _MIN_FRACTION * len(filled))


def _create_quote_error(text: DecodedText, start: int, separator: str) -> UserError:
    grammar = _build_grammar(_CONVENTIONS[2][1], separator)
    offset = next(re.compile(grammar.encode()).finditer(text.data, start)).end()
    return UserError(
        f"A quote in line {text.get_line_number(offset):,} of {text.name} never closes, or text "
        "follows its closing quote.",
        'Close the quote, and write a quote inside a quoted cell as "".',
    )
