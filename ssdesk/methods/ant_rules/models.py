"""The fitted rule models: a decision list, and a rule ensemble with its conditions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.formatting import quote_text
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.ant_rules.bitsets import NO_TERM
from ssdesk.methods.ant_rules.conditions import (
    Condition,
    build_term_matrix,
    get_merge_key,
    merge_conditions,
)
from ssdesk.methods.ant_rules.rule_ensemble import RuleEnsemble

Premise = tuple[Condition, ...]


@dataclass(frozen=True)
class Rule:
    """A formatted rule. The default rule has no conditions."""

    conditions: tuple[str, ...]
    label: str

    def __str__(self) -> str:
        if not self.conditions:
            return f"Otherwise {quote_text(self.label)}."
        return f"If {' and '.join(self.conditions)}, then {quote_text(self.label)}."


def _index_columns(conditions: Iterable[Condition]) -> dict[int, int]:
    """For each column that `conditions` read, its index among those columns."""
    columns = sorted({condition.column for condition in conditions})
    return {column: index for index, column in enumerate(columns)}


def _remap_columns(conditions: Iterable[Condition], indices: dict[int, int]) -> Premise:
    return tuple(replace(each, column=indices[each.column]) for each in conditions)


def find_first_matching_premise(premises: tuple[Premise, ...], values: Floats) -> Ints:
    """The index of the first premise that each row satisfies. The last is empty and matches all."""
    first_match = np.empty(len(values), dtype=np.intp)
    unmatched = np.arange(len(values))
    for index, premise in enumerate(premises):
        is_match = np.ones(len(unmatched), dtype=bool)
        for condition in premise:
            is_match &= condition.match_values(values[:, condition.column][unmatched])
        first_match[unmatched[is_match]] = index
        unmatched = unmatched[~is_match]
        if len(unmatched) == 0:
            break
    return first_match


@serializable("rule-list", eq=False)
class RuleList:
    premises: tuple[Premise, ...] = stored("premises")
    class_probabilities: Floats = stored("class_probabilities")

    def assign_groups(self, values: Floats) -> Ints:
        return find_first_matching_premise(self.premises, values)

    def predict_proba(self, values: Floats) -> Floats:
        return self.class_probabilities[self.assign_groups(values)]

    def format_rules(self, features: tuple[Feature, ...], classes: tuple[str, ...]) -> list[Rule]:
        labels = self.class_probabilities.argmax(axis=1).tolist()
        return [
            Rule(
                tuple(each.format_clause(features[each.column]) for each in premise), classes[label]
            )
            for premise, label in zip(self.premises, labels, strict=True)
        ]

    def without_unused_columns(self) -> tuple[RuleList, list[int]]:
        """The same model on only the columns that it reads, and those columns."""
        indices = _index_columns(chain.from_iterable(self.premises))
        premises = tuple(_remap_columns(premise, indices) for premise in self.premises)
        return replace(self, premises=premises), list(indices)


@serializable("rule-vote-model", eq=False)
class RuleVoteModel:
    conditions: tuple[Condition, ...] = stored("conditions")
    ensemble: RuleEnsemble = stored("ensemble")

    def predict_proba(self, values: Floats) -> Floats:
        return self.ensemble.predict_proba(build_term_matrix(self.conditions, values))

    def without_unused_columns(self) -> tuple[RuleVoteModel, list[int]]:
        """The same model on only the columns that it reads, and those columns."""
        paths = self.ensemble.paths
        terms = np.setdiff1d(paths, NO_TERM)
        conditions = [self.conditions[term] for term in terms.tolist()]
        indices = _index_columns(conditions)
        paths = np.where(paths == NO_TERM, NO_TERM, np.searchsorted(terms, paths))
        ensemble = replace(self.ensemble, paths=paths)
        return RuleVoteModel(_remap_columns(conditions, indices), ensemble), list(indices)

    def rank_rules(self) -> Ints:
        return np.argsort(-self.ensemble.coefficients.max(axis=1), kind="stable")

    def format_rules(self, features: tuple[Feature, ...], classes: tuple[str, ...]) -> list[Rule]:
        """Each rule with the class of its largest coefficient, in descending order of that."""
        merge_keys = [get_merge_key(condition) for condition in self.conditions]

        @cache  # Thousands of rules share a few hundred clauses.
        def format_clause(terms: tuple[int, ...]) -> str:
            (condition,) = merge_conditions(self.conditions[term] for term in terms)
            return condition.format_clause(features[condition.column])

        order, rules = self.rank_rules(), []
        labels = self.ensemble.coefficients[order].argmax(axis=1).tolist()
        for path, label in zip(self.ensemble.paths[order].tolist(), labels, strict=True):
            groups: dict[tuple[int, bool], tuple[int, ...]] = {}
            for term in path:
                if term != NO_TERM:
                    groups[merge_keys[term]] = (*groups.get(merge_keys[term], ()), term)
            rules.append(Rule(tuple(map(format_clause, groups.values())), classes[label]))
        return rules
