"""Parse Weka's ARFF, dense or sparse, and KEEL's .dat, which adds ranges and @outputs."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import check_shape
from ssdesk.data.readers.cells import Block, Cells, ColumnDeclaration, Row, compute_sample_size
from ssdesk.data.readers.csv_parser import ChunkParser
from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.table import Dialect, ReadOptions, SourceLayout
from ssdesk.data.type_inference.date_patterns import convert_date_pattern

_SIGNATURE = re.compile(rb"(?:\s++|%[^\r\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)
_LINE = re.compile(rb"(?<![^\r\n])[ \t]*+([^%\s][^\r\n]*+)")  # Neither empty nor a comment.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_QUOTED_VALUE = rf"(?<![^\s,{{])(?:{_QUOTED})"
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED_VALUE}|[^%])*+")
_BEFORE_SPACED_COMMENT = re.compile(rf"(?:{_QUOTED_VALUE}|[^%]|(?<=\S)%)*+")
# A value and its terminator.
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?!['"])(?:[^,}}\s]|\s++(?![%,}}]|$))*+)\s*+(,|}}|%|$)""")
_SPARSE_INDEX = re.compile(r"\s*(\d{1,9})\s")
_WEIGHT = re.compile(r"[,\s]\s?\{ *+[\d.eE+\-]++ *+\}$")
_SPECIAL_CHARACTER = re.compile(r"""['"{}%\t]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_BLOCK_CELLS = 200_000


class _MalformedLineError(Exception):
    """A syntax error. Its argument completes the sentence "Line N of FILE ..."."""


@dataclass(frozen=True)
class _Attribute:
    name: str
    declaration: ColumnDeclaration
    default: str  # The value in a sparse row that omits the attribute.


def is_arff(text: DecodedText) -> bool:
    return _SIGNATURE.match(text.data) is not None


def open_arff(text: DecodedText, options: ReadOptions, reporter: ProgressReporter) -> Cells:
    attributes, start = _read_header(text)
    row_count = 0
    for row_count, line in enumerate(_LINE.finditer(text.data, start), 1):
        if row_count % 20_000 == 0:
            reporter.report_progress(line.start() / len(text.data), "Counting the rows")
            check_shape(text.name, row_count, len(attributes))
    check_shape(text.name, row_count, len(attributes))
    has_percentages = any(level.endswith("%") for level in attributes[-1].declaration.levels)
    data = _DataSection(
        text,
        start,
        [attribute.default for attribute in attributes],
        keeps_percent_signs=has_percentages or not options.applies_conventions,
    )
    sample_lines = list(
        islice(_LINE.finditer(text.data, start), compute_sample_size(len(attributes)))
    )
    return Cells(
        header=[attribute.name for attribute in attributes],
        sample=[[value.strip() for value in data.parse_row(line)] for line in sample_lines],
        read_records=data.read_blocks,
        max_row_count=row_count,
        resolved_options=replace(
            options,
            sheet=None,
            encoding=text.encoding,
            separator=None,
            decimal=None,
            header_row=None,
        ),
        declarations={index: attribute.declaration for index, attribute in enumerate(attributes)},
        is_sparse=bool(sample_lines) and sample_lines[0][1].startswith(b"{"),
        notices=list(text.notices),
        layout=SourceLayout.from_rows((attribute.name for attribute in attributes), row_count),
    )


def _read_header(text: DecodedText) -> tuple[list[_Attribute], int]:
    attributes: list[_Attribute] = []
    names_by_keyword: dict[str, Row] = {}
    for line in _LINE.finditer(text.data):
        line_text = line[1].decode().strip()
        keyword, arguments = [*line_text.split(None, 1), "", ""][:2]
        try:
            if keyword.lower() == "@data":
                if not attributes:
                    raise _MalformedLineError("starts the data before any @attribute")
                # Without @outputs, KEEL takes the attributes outside @inputs as the outputs.
                if inputs := names_by_keyword.get("@input"):
                    names = [attribute.name for attribute in attributes]
                    others = [name for name in names if name not in inputs]
                    names_by_keyword.setdefault("@output", others[-1:])
                    if not set(inputs) <= set(names):  # A misspelt list must not drop a feature.
                        del names_by_keyword["@input"]
                return [_with_role(each, names_by_keyword) for each in attributes], line.end()
            if keyword.lower() == "@attribute":
                attributes.append(_parse_attribute(line_text))
                check_shape(text.name, 1, len(attributes))
            elif keyword.lower() in ("@input", "@inputs", "@output", "@outputs"):
                names_by_keyword[keyword.lower().rstrip("s")] = _parse_values(arguments)
            elif not keyword.startswith("@"):
                raise _MalformedLineError("precedes @data but is not a declaration")
        except _MalformedLineError as error:
            raise _create_line_error(text, line, error) from None
    raise UserError(f"{text.name} has no @data line.", "Add one between declarations and rows.")


def _parse_attribute(line: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match is None:
        raise _MalformedLineError("declares an attribute without a name or a type")
    name, kind = _unquote_value(match[1]), match[2].lower()
    if kind.startswith("{"):
        levels = tuple(_parse_values(match[2][1:]))
        return _Attribute(name, ColumnDeclaration("category", levels=levels), levels[0])
    if kind.startswith(("numeric", "real", "integer")):
        return _Attribute(name, ColumnDeclaration("number"), "0")
    if kind.startswith("string"):
        return _Attribute(name, ColumnDeclaration(), "")
    if kind.startswith("date"):
        pattern = _unquote_value(_strip_comment(_BEFORE_COMMENT, match[2][len("date") :]))
        is_day_first = pattern.find("d") < pattern.find("M")
        declaration = ColumnDeclaration(
            "date", is_day_first=is_day_first, date_format=convert_date_pattern(pattern)
        )
        return _Attribute(name, declaration, "1970-01-01")
    raise _MalformedLineError(
        f"declares the type {quote_text(match[2][:40])}, which ssdesk does not read"
    )


def _with_role(attribute: _Attribute, names_by_keyword: dict[str, Row]) -> _Attribute:
    if attribute.name in names_by_keyword.get("@output", ()):
        return replace(attribute, declaration=replace(attribute.declaration, role="target"))
    if attribute.name not in names_by_keyword.get("@input", [attribute.name]):
        return replace(attribute, declaration=replace(attribute.declaration, role="ignored"))
    return attribute


def _strip_comment(content_pattern: re.Pattern[str], line: str) -> str:
    return next(content_pattern.finditer(line))[0].strip() if "%" in line else line.strip()


def _match_value(line: str, offset: int) -> re.Match[str]:
    match = _VALUE.match(line, offset)
    if match is None:
        raise _MalformedLineError("has an unclosed quote, or text after a closing quote")
    return match


def _parse_values(line: str) -> Row:
    match = _match_value(line, 0)
    values = [_unquote_value(match[1])]
    while match[2] == ",":
        match = _match_value(line, match.end())
        values.append(_unquote_value(match[1]))
    return values


def _unquote_value(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _create_line_error(
    text: DecodedText, line: re.Match[bytes], error: _MalformedLineError
) -> UserError:
    return UserError(
        f"Line {text.get_line_number(line.start()):,} of {text.name} {error}.", "Correct that line."
    )


@dataclass(frozen=True)
class _DataSection:
    text: DecodedText
    start: int
    defaults: Row
    keeps_percent_signs: bool  # Whether % without a space before it is part of a value.

    def parse_row(self, line: re.Match[bytes]) -> Row:
        """An unquoted % starts a comment, unless that leaves the row incomplete, as in `50%,a`."""
        line_text = line[1].decode()
        if "%" in line_text and not self.keeps_percent_signs:
            with suppress(_MalformedLineError):
                return self._parse_content(_strip_comment(_BEFORE_COMMENT, line_text))
        try:
            return self._parse_content(_strip_comment(_BEFORE_SPACED_COMMENT, line_text))
        except _MalformedLineError as error:
            raise _create_line_error(self.text, line, error) from None

    def _parse_content(self, content: str) -> Row:
        content = _WEIGHT.sub("", content).rstrip()
        is_sparse = content.startswith("{")
        return self._parse_sparse_row(content) if is_sparse else self._parse_dense_row(content)

    def _parse_dense_row(self, line: str) -> Row:
        column_count = len(self.defaults)
        # Weka also takes spaces and tabs between values.
        if column_count > 1 and "," not in re.sub(_QUOTED_VALUE, "", line):
            values = list(map(_unquote_value, re.findall(rf"{_QUOTED}|\S+", line)))
        else:
            values = _parse_values(line)
        if len(values) < column_count or any(values[column_count:]):
            raise _MalformedLineError(
                f"has {format_count(len(values), 'value')} "
                f"for {format_count(column_count, 'attribute')}"
            )
        return values[:column_count]

    def _parse_sparse_row(self, line: str) -> Row:
        row, offset = self.defaults.copy(), 1
        while index_match := _SPARSE_INDEX.match(line, offset):
            if int(index_match[1]) >= len(row):
                raise _MalformedLineError(
                    f"names attribute {index_match[1]}, but the last index is {len(row) - 1}"
                )
            value = _match_value(line, index_match.end())
            row[int(index_match[1])] = _unquote_value(value[1])
            if value[2] == "}":
                return row
            offset = value.end()
        if not line[offset:].lstrip().startswith("}"):
            raise _MalformedLineError("is not a sparse row such as {0 a, 3 b}")
        return row

    def read_blocks(
        self, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        parser = ChunkParser(Dialect(), len(self.defaults))
        lines = _LINE.finditer(self.text.data, self.start)
        while batch := list(islice(lines, max(100, _BLOCK_CELLS // parser.column_count))):
            reporter.report_progress(batch[0].start() / len(self.text.data), "Reading the rows")
            yield parser.parse("\n".join(self._convert_to_csv(batch)).encode(), numeric_indices)

    def _convert_to_csv(self, lines: list[re.Match[bytes]]) -> Iterator[str]:
        for line in lines:
            line_text = line[1].decode().strip()
            is_complete = line_text.count(",") == len(self.defaults) - 1
            if is_complete and line_text and not _SPECIAL_CHARACTER.search(line_text):
                yield line_text.replace(", ", ",").replace(" ,", ",")
            else:
                yield (
                    '"'
                    + "\0".join(self.parse_row(line)).replace('"', '""').replace("\0", '","')
                    + '"'
                )
