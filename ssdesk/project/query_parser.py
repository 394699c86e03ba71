"""The syntax of row queries: a recursive-descent parser, and quoting.

    query       = conjunction {"or" conjunction}
    conjunction = term {"and" term}
    term        = COLUMN OPERATOR [VALUE] | "not" term | "(" query ")" | VALUE

A parse depends on the column names but on no cell, so a stored query has one meaning in any file.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text

_MAX_DEPTH = 50
_OPERATOR_PATTERN = re.compile(
    r"<=|>=|!=|<>|==|[=<>≤≥≠]|(?<![^\s\"'`”\u2019])"
    r"(?:contains|does\s+not\s+contain|is\s+exactly|is\s+(?:not\s+)?(?:missing|empty))(?!\w)",
    re.IGNORECASE,
)
_OPERATOR_SYNONYMS = {
    "==": "=",
    "<>": "!=",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "is empty": "is missing",
    "is not empty": "is not missing",
}
_MISSING_OPERATORS = {"is missing": "=", "is not missing": "!="}
_CLOSING_QUOTES = {'"': '"', "'": "'", "`": "`", "“": "”", "\u2018": "\u2019"}
_KEYWORD_PATTERN = re.compile(r"(and|or|not)(?=[\s(\"]|$)", re.IGNORECASE)
_DELIMITER_PATTERN = re.compile(r"[()]|(?<=\s)(?:and|or)(?=[\s(\"]|$)", re.IGNORECASE)
# A keyword that no term follows is a value, as in 'state = OR'.
_KEYWORD_VALUE_PATTERN = re.compile(r"(?:and|or)(?=\s*(?:\)|$)|\s+(?:and|or)\s)", re.IGNORECASE)
_PLAIN_TEXT_PATTERN = re.compile(r"[\w.-]+(?: [\w.-]+| \(\w+\))*")
_RESERVED_WORDS = frozenset({"and", "or", "not", "contains", "contain", "is"})


class QueryError(UserError):
    """An invalid query. `code` names the fault, and `suggestion` is the nearest column name."""

    def __init__(self, *sentences: str, code: str = "", suggestion: str | None = None) -> None:
        super().__init__(*sentences)
        self.code, self.suggestion = code, suggestion


@dataclass(frozen=True)
class Comparison:
    column_name: str
    operator: str
    operand: str  # If empty, "=" matches the missing values and other operators the rest.


@dataclass(frozen=True)
class Search:
    """A substring of any text column, or a value of any other."""

    text: str
    is_quoted: bool = False


@dataclass(frozen=True)
class Combination:
    operator: str  # "and", "or", or "not", which has one operand.
    operands: tuple[Expression, ...]


type Expression = Comparison | Search | Combination


def parse_query(query: str, column_names: Collection[str]) -> Expression:
    """Raise QueryError if `query` is invalid."""
    return _Parser(query, column_names).parse_query()


def iter_terms(expression: Expression) -> Iterator[Comparison | Search]:
    if isinstance(expression, Combination):
        for operand in expression.operands:
            yield from iter_terms(operand)
    else:
        yield expression


def quote_literal(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def format_literal(text: str) -> str:
    """A column name or a value, in quotes only where the parser could misread it."""
    is_plain = _PLAIN_TEXT_PATTERN.fullmatch(text) and _RESERVED_WORDS.isdisjoint(
        text.casefold().split()
    )
    return text if is_plain else quote_literal(text)


def read_quoted(text: str, start: int) -> tuple[str, int] | None:
    """The quoted literal at `start`, if any, and its end. A doubled quote is one character."""
    if (closing := _CLOSING_QUOTES.get(text[start : start + 1])) is None:
        return None
    pattern = re.compile(f"((?:[^{closing}]|{closing}{closing})*+){closing}")
    match = pattern.match(text, start + 1)
    return (match[1].replace(closing * 2, closing), match.end()) if match else None


def _fold_name(name: str) -> str:
    return " ".join(name.casefold().split())


class _Parser:
    def __init__(self, text: str, column_names: Collection[str]) -> None:
        self._text, self._position = text, 0
        # An exact name takes precedence over one that differs in letter case or white space.
        self._names = {_fold_name(name): name for name in column_names}
        self._names |= {name: name for name in column_names}
        self._max_name_length = max(map(len, self._names), default=0)

    def parse_query(self) -> Expression:
        expression = self._parse_combination("or", 0)
        if rest := self._text[self._position :].strip():
            raise QueryError(
                f"The query has an unexpected {quote_text(rest[:40])}.",
                "Join conditions with “and” or “or”, and match each parenthesis.",
                code="unexpected_text",
            )
        return expression

    def _parse_combination(self, keyword: str, depth: int) -> Expression:
        operands: list[Expression] = []
        while not operands or self._accept_keyword(keyword):
            is_disjunction = keyword == "or"
            operands.append(
                self._parse_combination("and", depth) if is_disjunction else self._parse_term(depth)
            )
        return Combination(keyword, tuple(operands)) if len(operands) > 1 else operands[0]

    def _parse_term(self, depth: int) -> Expression:
        if depth > _MAX_DEPTH:
            raise QueryError(
                f"The query is nested more than {_MAX_DEPTH} deep.",
                "Simplify it.",
                code="too_deep",
            )
        self._skip_whitespace()
        if comparison := self._parse_comparison():
            return comparison
        if self._accept_keyword("not"):
            return Combination("not", (self._parse_term(depth + 1),))
        if self._accept_character("("):
            expression = self._parse_combination("or", depth + 1)
            if not self._accept_character(")"):
                raise QueryError("A parenthesis is not closed.", "Add “)”.", code="unclosed")
            return expression
        text, is_quoted = self._read_value()
        if is_quoted:
            self._skip_whitespace()
            if _OPERATOR_PATTERN.match(self._text, self._position):
                raise self._create_column_error(text)
        elif match := _OPERATOR_PATTERN.search(text):
            raise self._create_column_error(text[: match.start()].strip())
        if not text:
            raise QueryError(
                "The query lacks a condition.",
                "Write one such as “amount > 100” on each side of “and” and “or”.",
                code="missing_condition",
            )
        return Search(text, is_quoted)

    def _parse_comparison(self) -> Expression | None:
        if (found := self._find_column()) is None:
            return None
        name, match = found
        operator, self._position = _fold_name(match.group()), match.end()
        operator = _OPERATOR_SYNONYMS.get(operator, operator)
        if operator in _MISSING_OPERATORS:
            return Comparison(name, _MISSING_OPERATORS[operator], "")
        operand, _ = self._read_value()
        if operator == "does not contain":
            return Combination("not", (Comparison(name, "contains", operand),))
        return Comparison(name, operator, operand)

    def _find_column(self) -> tuple[str, re.Match[str]] | None:
        """The column whose name starts here and precedes an operator, with that operator."""
        text, start = self._text, self._position
        if quoted := read_quoted(text, start):
            match = _OPERATOR_PATTERN.search(text, quoted[1])
            name = self._get_name(quoted[0])
            if name is not None and match and not text[quoted[1] : match.start()].strip():
                return name, match
        for match in _OPERATOR_PATTERN.finditer(text, start):
            candidate = text[start : match.start()].strip()
            if (name := self._get_name(candidate)) is not None:
                return name, match
            if len(candidate) > self._max_name_length:
                break
        return None

    def _get_name(self, text: str) -> str | None:
        return self._names.get(text, self._names.get(_fold_name(text)))

    def _read_value(self) -> tuple[str, bool]:
        """Unless it is quoted, a value ends at "and", "or" or an unmatched ")"."""
        self._skip_whitespace()
        text, start = self._text, self._position
        if quoted := read_quoted(text, start):
            value, self._position = quoted
            return value, True
        if text.startswith(('"', "“"), start):
            raise QueryError("A quote is not closed.", "Add the closing quote.", code="unclosed")
        keyword_value = _KEYWORD_VALUE_PATTERN.match(text, start)
        is_operand = not _KEYWORD_PATTERN.match(text[:start].rstrip().rpartition(" ")[2])
        depth, self._position = 0, len(text)
        scan_start = keyword_value.end() if keyword_value and is_operand else start
        for match in _DELIMITER_PATTERN.finditer(text, scan_start):
            depth += {"(": 1, ")": -1}.get(match.group(), 0)
            if depth < 0 or (depth == 0 and match.group() != ")"):
                self._position = match.start()
                break
        return text[start : self._position].strip(), False

    def _skip_whitespace(self) -> None:
        while self._text[self._position : self._position + 1].isspace():
            self._position += 1

    def _accept_character(self, character: str) -> bool:
        self._skip_whitespace()
        is_present = self._text.startswith(character, self._position)
        self._position += is_present
        return is_present

    def _accept_keyword(self, keyword: str) -> bool:
        self._skip_whitespace()
        match = _KEYWORD_PATTERN.match(self._text, self._position)
        if match is None or match.group().lower() != keyword:
            return False
        self._position = match.end()
        return True

    def _create_column_error(self, text: str) -> QueryError:
        folded = _fold_name(text)
        candidates = get_close_matches(folded, self._names, n=1) or [
            name for name in self._names if folded and folded in name
        ]
        suggestion = self._names[candidates[0]] if candidates else None
        return QueryError(
            f"There is no column named {quote_text(text)}."
            if text
            else "A comparison lacks its column name.",
            f"Did you mean {quote_text(suggestion)}?"
            if suggestion
            else f"Use one of {format_list(list(dict.fromkeys(self._names.values())))}.",
            code="unknown_column",
            suggestion=suggestion,
        )
