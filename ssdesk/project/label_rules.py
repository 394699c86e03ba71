"""The user's own labelling rules, "QUERY => CLASS": their syntax and the rows that they match."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import Column, Table
from ssdesk.project.query_parser import QueryError, quote_literal, read_quoted
from ssdesk.project.row_query import disambiguate_query, evaluate_query

_ARROW = "=>"
_MAX_CACHED_QUERIES = 1_000

# Per table, each query's mask as packed bits, so that an edit evaluates only a new rule.
_packed_masks: WeakKeyDictionary[Table, dict[str, NDArray[np.uint8]]] = WeakKeyDictionary()


@serializable("label-rule")
class LabelRule:
    query: str = stored("query")
    class_name: str = stored("class_name")

    def __str__(self) -> str:
        """The text that `parse_rule` reads."""
        name = self.class_name
        needs_quotes = _ARROW in name or read_quoted(name, 0)
        return f"{self.query} {_ARROW} {quote_literal(name) if needs_quotes else name}"


def parse_rule(text: str) -> LabelRule:
    """Split `text` at its last "=>", or at the one that precedes a quoted class name."""
    query, _, class_name = text.rpartition(_ARROW)
    for match in re.finditer(rf"{_ARROW}\s*", text):
        if (quoted := read_quoted(text, match.end())) and not text[quoted[1] :].strip():
            query, class_name = text[: match.start()], quoted[0]
            break
    if not (query.strip() and class_name.strip()):
        raise UserError(
            f"The rule {quote_text(text)} is invalid.",
            "Write QUERY => CLASS, such as “merchant contains train => Travel”.",
        )
    return LabelRule(query.strip(), class_name.strip())


def get_rule_columns(table: Table) -> list[Column]:
    """The columns that a rule may read. The others hold labels, which may be hidden."""
    return [
        column
        for column in table.columns
        if column.role != "target" and not is_added_column(column.name)
    ]


def prepare_query(text: str, table: Table) -> str:
    """The query to store for the `text` of a filter box. Raises QueryError if it is invalid."""
    try:
        query = disambiguate_query(get_rule_columns(table), table.row_count, text)
    except QueryError as error:
        label_columns = [
            Column(name, "category", "ignored", np.full(table.row_count, -1))
            for name in ("label", "status", "confidence")
        ]
        disambiguate_query([*label_columns, *table.columns], table.row_count, text)
        raise QueryError(
            "A rule cannot read the class column, or a row's label, status or confidence.",
            "Remove that condition, or label the matches in bulk.",
            code="label_column",
        ) from error
    match_query(query, table)
    return query


def match_query(query: str, table: Table) -> Bools:
    """The mask of a stored query. Raises QueryError if it is invalid for `table`."""
    masks = _packed_masks.setdefault(table, {})
    if (packed := masks.get(query)) is None:
        if len(masks) >= _MAX_CACHED_QUERIES:
            masks.clear()
        mask = evaluate_query(get_rule_columns(table), table.row_count, query)
        packed = masks[query] = np.packbits(mask)
    return np.unpackbits(packed, count=table.row_count).view(bool)


@lru_cache(maxsize=1)
def find_first_rules(rules: tuple[LabelRule, ...], table: Table) -> NDArray[np.int32]:
    """The index of the first rule that matches each row, or -1. An invalid rule matches none."""
    rule_indices = np.full(table.row_count, -1, np.int32)
    for index, rule in reversed(list(enumerate(rules))):
        with suppress(QueryError):
            np.putmask(rule_indices, match_query(rule.query, table), index)
    return rule_indices


def find_rule_errors(rules: Iterable[LabelRule], table: Table) -> dict[int, QueryError]:
    """By rule index. A rule becomes invalid if its column is lost or changes its kind."""
    errors = {}
    for index, rule in enumerate(rules):
        try:
            match_query(rule.query, table)
        except QueryError as error:
            errors[index] = error
    return errors


def check_rules(rules: Sequence[LabelRule], table: Table) -> None:
    for index, error in find_rule_errors(rules, table).items():
        raise UserError(
            f"The rule {quote_text(str(rules[index]))} does not fit {table.source.name}.",
            *error.args,
        )
