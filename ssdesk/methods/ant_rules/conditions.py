"""Rule conditions: predicates on one column, with their evaluation and formatting.

A missing value satisfies only a condition with `includes_missing`. A category unseen in fitting
satisfies only a negated condition.
"""

from collections.abc import Iterable
from math import inf

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.binning import format_cut
from ssdesk.core.dataset import Feature
from ssdesk.core.formatting import quote_text
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.expansion import FlagFeature


@serializable("range-condition")
class RangeCondition:
    """low < value <= high, or a missing value if `includes_missing`."""

    column: int = stored("column")
    low: float = stored("low", default=-inf)
    high: float = stored("high", default=inf)
    includes_missing: bool = stored("includes_missing", default=False)

    def match_values(self, values: Floats) -> Bools:
        is_match = values > self.low if self.high == inf else values <= self.high
        if self.low > -inf and self.high < inf:
            is_match &= values > self.low
        return is_match | np.isnan(values) if self.includes_missing else is_match

    def __and__(self, other: RangeCondition) -> RangeCondition:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return RangeCondition(
            self.column, low, high, self.includes_missing and other.includes_missing
        )

    def format_short(self, feature: Feature) -> str:
        """The compact form, for an axis label."""
        return _format_short(self, feature, ", ".join(self._format_bounds(feature, (">", "≤"))))

    def format_clause(self, feature: Feature) -> str:
        if self.low >= self.high:
            return f"{feature.name} is missing"
        is_date = feature.kind == "date"
        operators = ("later than", "no later than") if is_date else ("above", "at most")
        predicate = " but ".join(self._format_bounds(feature, operators))
        return _format_clause(feature, predicate or "not missing", self.includes_missing)

    def _format_bounds(self, feature: Feature, operators: tuple[str, str]) -> list[str]:
        return [
            f"{operator} {format_cut(bound, feature)}"
            for operator, bound in zip(operators, (self.low, self.high), strict=True)
            if abs(bound) < inf
        ]


@serializable("category-condition")
class CategoryCondition:
    """The category is in `codes` (not in, if `is_negated`), or missing if `includes_missing`."""

    column: int = stored("column")
    codes: tuple[int, ...] = stored("codes")
    is_negated: bool = stored("is_negated", default=False)
    includes_missing: bool = stored("includes_missing", default=False)

    def match_values(self, values: Floats) -> Bools:
        is_listed = values == self.codes[0] if len(self.codes) == 1 else np.isin(values, self.codes)
        is_match = np.asarray(is_listed != self.is_negated)
        if self.includes_missing != self.is_negated:
            is_match[np.isnan(values)] = self.includes_missing
        return is_match

    def __and__(self, other: CategoryCondition) -> CategoryCondition:
        is_negated = self.is_negated and other.is_negated
        codes = [
            code
            for code in sorted({*self.codes, *other.codes})
            if is_negated
            or all((code in operand.codes) != operand.is_negated for operand in (self, other))
        ]
        return CategoryCondition(
            self.column, tuple(codes), is_negated, self.includes_missing and other.includes_missing
        )

    def format_short(self, feature: Feature) -> str:
        """The compact form, for an axis label."""
        names = ", ".join(feature.levels[code] for code in self.codes)
        return _format_short(self, feature, names and f"{'≠' if self.is_negated else '='} {names}")

    def format_clause(self, feature: Feature) -> str:
        if not self.codes:
            return f"{feature.name} is {'not ' * self.is_negated}missing"
        names = ", ".join(quote_text(feature.levels[code]) for code in self.codes)
        operators = ("", "not ") if len(self.codes) == 1 else ("one of ", "none of ")
        return _format_clause(feature, operators[self.is_negated] + names, self.includes_missing)


@serializable("contains-condition")
class ContainsCondition:
    """The text of a FlagFeature contains one of its substrings (none, if `is_negated`)."""

    column: int = stored("column")
    is_negated: bool = stored("is_negated", default=False)
    includes_missing: bool = stored("includes_missing", default=False)

    def match_values(self, values: Floats) -> Bools:
        return np.where(np.isnan(values), self.includes_missing, (values > 0) != self.is_negated)

    def __and__(self, other: ContainsCondition) -> ContainsCondition:
        """`other` has the same `is_negated`."""
        return other if self.includes_missing else self

    def format_short(self, feature: Feature) -> str:
        """The compact form, for an axis label."""
        operator = "lacks" if self.is_negated else "has"
        return _format_short(self, feature, f"{operator} {', '.join(get_substrings(feature))}")

    def format_clause(self, feature: Feature) -> str:
        substrings = get_substrings(feature)
        operators = ("contains", "does not contain")
        if len(substrings) > 1:
            operators = ("contains one of", "contains none of")
        predicate = f"{operators[self.is_negated]} {', '.join(map(quote_text, substrings))}"
        if self.includes_missing:
            return f"({feature.name} is missing or {predicate})"
        return f"{feature.name} {predicate}"


Condition = RangeCondition | CategoryCondition | ContainsCondition


def get_substrings(feature: Feature) -> tuple[str, ...]:
    assert isinstance(feature, FlagFeature), f"The feature {feature.name!r} is not a flag."
    return feature.substrings


def _format_clause(feature: Feature, predicate: str, includes_missing: bool) -> str:
    name = feature.name
    return (
        f"({name} is missing or is {predicate})" if includes_missing else f"{name} is {predicate}"
    )


def _format_short(condition: Condition, feature: Feature, predicate: str) -> str:
    if not predicate:
        return condition.format_clause(feature)
    return f"{feature.name} {predicate}{' or missing' * condition.includes_missing}"


def get_merge_key(condition: Condition) -> tuple[int, bool]:
    """Conditions with equal keys merge into one."""
    return condition.column, isinstance(condition, ContainsCondition) and condition.is_negated


def merge_conditions(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The equivalent conjunction, with one range or category set per column."""
    by_column: dict[tuple[int, bool], Condition] = {}
    for condition in conditions:
        key = get_merge_key(condition)
        if previous := by_column.get(key):
            condition = previous & condition  # type: ignore[operator]  # Same type.
        by_column[key] = condition
    return tuple(by_column.values())


def build_term_matrix(
    conditions: tuple[Condition, ...], values: Floats, row_indices: Ints | slice = slice(None)
) -> Bools:
    """(conditions + 1, rows) truth values. The last row is all true, for NO_TERM."""
    columns = {
        column: values[row_indices, column]
        for column in {condition.column for condition in conditions}
    }
    term_matrix = np.ones((len(conditions) + 1, len(values[row_indices, :0])), dtype=bool)
    for is_match, condition in zip(term_matrix, conditions, strict=False):
        is_match[:] = condition.match_values(columns[condition.column])
    return term_matrix
