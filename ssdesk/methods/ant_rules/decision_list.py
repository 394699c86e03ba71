"""Decision lists: ordered rules, of which the first match predicts.

`fit_decision_list` selects, orders and prunes the ants' rules, and adds no term to any.
`build_sorted_list` is the paper's model: all rules, pruned and sorted by confidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.bitsets import (
    NO_TERM,
    Bitsets,
    compute_coverage,
    count_terms,
    find_distinct_paths,
    find_first_occurrences,
    pack_bits,
    stack_paths,
    subsample_evenly,
    unpack_bits,
)
from ssdesk.methods.ant_rules.training_set import RuleSet, TrainingSet

_MIN_TERM_COST = 0.35  # In rows of utility, so that no multi-term rule is kept for a single row.
_PASS_COUNT = 2
_MAX_CANDIDATE_COUNT = 1500
_MAX_UTILITY_CELLS = 4_000_000  # Rules times classes times candidates.
_MIN_CLASS_COUNT = 40


@dataclass
class IndexedRule:
    terms: list[int]  # Empty for the default rule.
    label: int


@dataclass(frozen=True)
class ListLimits:
    max_rules: int  # The default included.
    cost_fraction: float = 0.0002  # Of the total utility: the cost of a rule, and of each term.
    # Whether the list may hold the rule with these terms and this label.
    is_allowed: Callable[[list[int], int], bool] = lambda terms, label: True


class RulePool(NamedTuple):
    """The candidate paths of a decision list."""

    elite_paths: Ints
    paths: Ints


def fit_decision_list(
    pool: RulePool,
    term_matrix: Bools,
    utility: Floats,
    limits: ListLimits,
    reporter: ProgressReporter,
) -> list[IndexedRule]:
    """The rules in order, the default last.

    `utility[row, label]` is the reward for predicting `label` for `row`. Each insertion takes the
    candidate path, class and index with the largest gain. Then each rule is pruned on the rows
    that reach it, which may free capacity for the next pass.
    """
    # A list predicts at most `max_rules` classes, so the smallest of many can be ignored.
    class_count = max(limits.max_rules, _MIN_CLASS_COUNT)
    labels = np.argsort(-utility.sum(axis=0), kind="stable")[:class_count]
    candidate_count = min(
        _MAX_UTILITY_CELLS // (limits.max_rules * len(labels)), _MAX_CANDIDATE_COUNT
    )
    paths = _select_candidates(pool, pack_bits(term_matrix), candidate_count)
    search_limits = replace(
        limits, is_allowed=lambda terms, label: limits.is_allowed(terms, int(labels[label]))
    )
    search = _ListSearch(paths, term_matrix, utility[:, labels], search_limits)
    for pass_index in range(_PASS_COUNT):
        subrange = reporter.create_equal_subrange(pass_index, _PASS_COUNT)
        while len(search.rules) < limits.max_rules and search.insert_best_candidate():
            subrange.report_progress(len(search.rules) / limits.max_rules, "Choosing the list")
        for index in reversed(range(len(search.rules))):
            subrange.report_progress(1, "Choosing the list")
            search.refine_rule(index)
    return [IndexedRule(rule.terms, int(labels[rule.label])) for rule in search.rules]


def _select_candidates(pool: RulePool, term_bits: Bitsets, max_count: int) -> Ints:
    """Paths of distinct coverage, of which the elite take up to half."""
    paths = stack_paths([pool.elite_paths, pool.paths])
    distinct_indices = find_first_occurrences(compute_coverage(term_bits, paths))
    is_elite = distinct_indices < len(pool.elite_paths)
    elite_indices = subsample_evenly(distinct_indices[is_elite], max_count // 2)
    other_indices = subsample_evenly(distinct_indices[~is_elite], max_count - len(elite_indices))
    return paths[np.append(elite_indices, other_indices)]


class _ListSearch:
    def __init__(
        self, paths: Ints, term_matrix: Bools, utility: Floats, limits: ListLimits
    ) -> None:
        self._term_matrix, self._is_allowed = term_matrix, limits.is_allowed
        self._utility = (np.round(utility * 256) / 256).astype(np.float32)  # Sums are then exact.
        self._term_cost = max(limits.cost_fraction * float(utility.sum()), _MIN_TERM_COST)
        self._paths = paths
        coverage = compute_coverage(pack_bits(term_matrix), paths)
        self._candidate_coverage = np.ascontiguousarray(unpack_bits(coverage, len(utility)).T)
        costs = self._term_cost * (1 + count_terms(self._paths))
        # (classes, candidates): infinite once the rule has been found not to be allowed.
        self._candidate_costs = np.tile(costs, (utility.shape[1], 1))
        self.rules = [IndexedRule([], int(utility.sum(axis=0).argmax()))]
        self._rule_coverage: list[Bools] = [np.ones(len(utility), dtype=bool)]
        self._first_match = np.zeros(len(utility), dtype=np.intp)  # Per row, a rule index.
        # Per rule, (classes, candidates): the utility of the rule's rows that a candidate covers.
        self._covered_utilities = [self._sum_covered_utility(np.arange(len(utility)))]

    def _sum_covered_utility(self, row_indices: Ints) -> NDArray[np.float32]:
        total = np.zeros((self._utility.shape[1], len(self._paths)), dtype=np.float32)
        for start in range(0, len(row_indices), 256):
            block = row_indices[start : start + 256]
            total += self._utility[block].T @ self._candidate_coverage[block].astype(np.float32)
        return total

    def insert_best_candidate(self) -> bool:
        """An inserted rule takes the rows that it covers from all later rules."""
        utilities = np.array(self._covered_utilities)
        labels = [rule.label for rule in self.rules]
        rule_gains = utilities - utilities[np.arange(len(labels)), labels][:, None]
        gains = rule_gains[::-1].cumsum(axis=0) - self._candidate_costs
        gains = gains.reshape(-1, len(self._paths))
        best_gains = gains.max(axis=0)
        for candidate in np.argsort(-best_gains, stable=True)[: np.sum(best_gains > 0)]:
            reverse_index, label = divmod(int(gains[:, candidate].argmax()), utilities.shape[1])
            terms = [term for term in self._paths[candidate].tolist() if term != NO_TERM]
            if self._is_allowed(terms, label):
                return self._insert_rule(len(labels) - 1 - reverse_index, IndexedRule(terms, label))
            self._candidate_costs[label, candidate] = np.inf
        return False

    def _insert_rule(self, index: int, rule: IndexedRule) -> bool:
        """Return whether the refined rule was kept."""
        previous_count = len(self.rules)
        self.rules.insert(index, rule)
        self._rule_coverage.insert(index, np.zeros(len(self._first_match), dtype=bool))
        self._covered_utilities.insert(index, np.zeros_like(self._covered_utilities[0]))
        self._first_match += self._first_match >= index
        self.refine_rule(index)
        return len(self.rules) > previous_count

    def refine_rule(self, index: int) -> None:
        """Refit and prune a rule on the rows that reach it; delete it if gain <= cost."""
        rule = self.rules[index]
        was_assigned = self._first_match == index
        if was_assigned.any():
            label = int((was_assigned @ self._utility).argmax())
            if label != rule.label and self._is_allowed(rule.terms, label):
                rule.label = label
        if index == len(self.rules) - 1:
            return
        row_indices = np.flatnonzero(self._first_match >= index)
        fallback = self._first_match.copy()
        later_coverage = np.array(self._rule_coverage[index + 1 :])
        fallback[was_assigned] = index + 1 + later_coverage[:, was_assigned].argmax(axis=0)
        labels = np.array([other.label for other in self.rules])
        fallback_utility = self._utility[row_indices, labels[fallback[row_indices]]]
        gains = self._utility[row_indices, rule.label] - fallback_utility
        total_gain = self._prune_terms(rule, row_indices[gains != 0], gains[gains != 0])
        is_kept = total_gain > self._term_cost * (1 + len(rule.terms))
        self._rule_coverage[index] = np.asarray(self._term_matrix[rule.terms].all(axis=0) & is_kept)
        is_assigned = self._rule_coverage[index] & (self._first_match >= index)
        is_gained, is_lost = is_assigned & ~was_assigned, was_assigned & ~is_assigned
        for sign, is_moved in ((1, is_gained), (-1, is_lost)):
            for other in np.unique(fallback[is_moved]).tolist():
                moved_rows = np.flatnonzero(is_moved & (fallback == other))
                delta = sign * self._sum_covered_utility(moved_rows)
                self._covered_utilities[index] += delta
                self._covered_utilities[other] -= delta
        self._first_match = np.where(is_assigned, index, fallback)
        if not is_kept:
            del self.rules[index], self._rule_coverage[index], self._covered_utilities[index]
            self._first_match -= self._first_match > index

    def _prune_terms(self, rule: IndexedRule, row_indices: Ints, gains: NDArray[Any]) -> float:
        """Drop the terms of `rule` that gain less than their cost, in place. Return its gain."""
        is_violated = ~self._term_matrix[rule.terms][:, row_indices]
        while len(rule.terms) > 1:
            is_near = is_violated.sum(axis=0) == 1
            drop_gains = is_violated[:, is_near] @ gains[is_near] + self._term_cost
            index = int(drop_gains.argmax())
            terms = [*rule.terms[:index], *rule.terms[index + 1 :]]
            # Without a term, a merged category condition can name more values than with it.
            if drop_gains[index] <= 0 or not self._is_allowed(terms, rule.label):
                break
            rule.terms, is_violated = terms, np.delete(is_violated, index, axis=0)
        return float(gains[~is_violated.any(axis=0)].sum())


def find_first_match(paths: Ints, term_bits: Bitsets, row_count: int) -> Ints:
    """For each row, the index of the first path that covers it, or `len(paths)`."""
    first_match = np.full(row_count, len(paths))
    unmatched = pack_bits(np.ones((1, row_count), dtype=bool))[0]
    for index, coverage in enumerate(compute_coverage(term_bits, paths)):
        matched = coverage & unmatched
        if matched.any():
            first_match[unpack_bits(matched, row_count)] = index
            unmatched &= ~matched
    return first_match


def prune_rules(rules: RuleSet, training_set: TrainingSet, reporter: ProgressReporter) -> RuleSet:
    """Drop each term, last first, whose removal does not lower confidence; then deduplicate."""
    paths, support, confidence = rules.paths.copy(), rules.support.copy(), rules.confidence.copy()
    for step in reversed(range(paths.shape[1])):
        reporter.report_progress(1 - (step + 1) / paths.shape[1], "Pruning the rules")
        is_used = paths != NO_TERM
        candidates = np.flatnonzero(is_used[:, step] & (is_used.sum(axis=1) > 1))
        pruned_paths = paths[candidates]
        pruned_paths[:, step] = NO_TERM
        pruned = training_set.score_rules(pruned_paths, rules.labels[candidates])
        is_no_worse = pruned.confidence >= confidence[candidates] - 1e-6
        changed = candidates[is_no_worse]
        paths[changed, step] = NO_TERM
        support[changed] = pruned.support[is_no_worse]
        confidence[changed] = pruned.confidence[is_no_worse]
    rules = RuleSet(paths, rules.labels, support, confidence).sort_by_confidence()
    return rules.take_rules(find_distinct_paths(rules.paths))


def build_sorted_list(
    rules: RuleSet, training_set: TrainingSet, max_rules: int | None, reporter: ProgressReporter
) -> list[IndexedRule]:
    """With `max_rules`, keep the rules that match most rows first. The default comes last."""
    rules, row_count = prune_rules(rules, training_set, reporter), len(training_set.labels)
    if max_rules is not None:
        first_match = find_first_match(rules.paths, training_set.term_bits, row_count)
        match_counts = np.bincount(first_match)[: len(rules.paths)]
        most_matched = np.argsort(-match_counts, kind="stable")[: max_rules - 1]
        rules = rules.take_rules(np.sort(most_matched[match_counts[most_matched] > 0]))
    first_match = find_first_match(rules.paths, training_set.term_bits, row_count)
    unmatched_labels = training_set.labels[first_match == len(rules.paths)]
    labels = unmatched_labels if len(unmatched_labels) else training_set.labels
    default_label = np.bincount(labels).argmax()
    decision_list = [
        IndexedRule([term for term in path if term != NO_TERM], label)
        for path, label in zip(rules.paths.tolist(), rules.labels.tolist(), strict=True)
    ]
    return [*decision_list, IndexedRule([], int(default_label))]
