"""The limits that keep a printed rule readable: values per condition, and characters per rule."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from ssdesk.core.dataset import Feature
from ssdesk.methods.ant_rules.conditions import (
    CategoryCondition,
    Condition,
    ContainsCondition,
    get_substrings,
    merge_conditions,
)
from ssdesk.methods.ant_rules.models import Rule

MAX_VALUE_COUNT = 5
_MAX_LINE_LENGTH = 250
# A printed line also has the rule's number and its label counts.
_MAX_RULE_LENGTH = _MAX_LINE_LENGTH - len("20.  (1,000 of 1,000 labels)")


class ReadabilityCheck:
    def __init__(
        self, conditions: Sequence[Condition], features: Sequence[Feature], classes: Sequence[str]
    ) -> None:
        self._conditions, self._features, self._classes = conditions, features, classes
        self._format_clause = cache(lambda each: each.format_clause(features[each.column]))

    def is_readable(self, terms: Sequence[int], label: int) -> bool:
        """Whether the rule of these indices into `conditions` is within the limits, once merged."""
        premise = merge_conditions(self._conditions[term] for term in terms)
        excluded_counts = Counter[str]()  # Several "does not contain" on a column read as one list.
        for condition in premise:
            feature = self._features[condition.column]
            if isinstance(condition, CategoryCondition) and len(condition.codes) > MAX_VALUE_COUNT:
                return False
            if isinstance(condition, ContainsCondition) and condition.is_negated:
                excluded_counts[feature.name] += len(get_substrings(feature))
        rule = Rule(tuple(map(self._format_clause, premise)), self._classes[label])
        has_few_values = max(excluded_counts.values(), default=0) <= MAX_VALUE_COUNT
        return has_few_values and len(str(rule)) <= _MAX_RULE_LENGTH

    def find_long_names(self) -> list[str]:
        """The features that have conditions, but whose name leaves room for none in a rule."""
        label = min(range(len(self._classes)), key=lambda each: len(self._classes[each]))
        is_usable: dict[str, bool] = {}
        for term, condition in enumerate(self._conditions):
            name = self._features[condition.column].name
            is_usable[name] = is_usable.get(name) or self.is_readable([term], label)
        return [name for name in is_usable if not is_usable[name]]
