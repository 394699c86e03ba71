"""The effect of a rule, before and after it is saved, and the conversion of a learnt rule."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_number
from ssdesk.core.result_table import ResultTable
from ssdesk.data.table import Column, Table
from ssdesk.methods.ant_rules.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    get_substrings,
)
from ssdesk.methods.ant_rules.models import Premise, RuleList
from ssdesk.methods.predictor import Predictor
from ssdesk.project.label_rules import (
    LabelRule,
    find_first_rules,
    find_rule_errors,
    match_query,
    prepare_query,
)
from ssdesk.project.labels import LabelOrigin
from ssdesk.project.project import Project
from ssdesk.project.query_parser import format_literal
from ssdesk.project.runs import Run

_MICROSECONDS_PER_DAY = 86_400_000_000


@dataclass(frozen=True, eq=False)
class RulePreview:
    rule: LabelRule  # As it would be stored.
    match_count: int
    taken_indices: Ints  # The matches that have neither a person's label nor an earlier rule.
    agreeing_count: int
    disagreeing_indices: Ints  # These keep the label that a person gave them.

    @property
    def summary(self) -> str:
        disagreeing_count = len(self.disagreeing_indices)
        text = (
            f"Matches {format_count(self.match_count, 'row')}, and labels "
            f"{len(self.taken_indices):,}."
        )
        if not (labelled_count := self.agreeing_count + disagreeing_count):
            return text
        return (
            f"{text} Of {format_count(labelled_count, 'given label')}, "
            f"{disagreeing_count:,} {'disagrees' if disagreeing_count == 1 else 'disagree'}."
        )


def preview_rule(project: Project, rule: LabelRule, rule_index: int | None = None) -> RulePreview:
    """The effect of `rule` at `rule_index` in the rules, by default after the last.

    Raises QueryError if its query is invalid.
    """
    table, labels = project.table, project.labels
    rule = LabelRule(prepare_query(rule.query, table), rule.class_name.strip())
    is_match = match_query(rule.query, table)
    is_reached = is_match & (find_first_rules(project.rules[:rule_index], table) < 0)
    is_given = (labels.given != UNLABELLED) & (labels.origin != LabelOrigin.RULE)
    is_same_class = np.array([*(name == rule.class_name for name in labels.classes), False])
    is_agreeing = is_same_class[labels.given]
    return RulePreview(
        rule,
        match_count=int(is_match.sum()),
        taken_indices=np.flatnonzero(is_reached & ~is_given),
        agreeing_count=int((is_reached & is_given & is_agreeing).sum()),
        disagreeing_indices=np.flatnonzero(is_reached & is_given & ~is_agreeing),
    )


def build_rule_table(project: Project) -> ResultTable:
    """The saved rules, each with the rows that it labels and the given labels that it misses."""
    labels, rules = project.labels, project.rules
    errors, rows = find_rule_errors(rules, project.table), []
    if (rule_indices := labels.rule_indices) is not None:
        codes = np.array([labels.classes.index(rule.class_name) for rule in rules])
        is_disagreeing = (rule_indices >= 0) & (labels.given != codes[rule_indices])
        taken_counts, disagreeing_counts = (
            np.bincount(rule_indices[mask], minlength=len(rules)).tolist()
            for mask in (labels.origin == LabelOrigin.RULE, is_disagreeing)
        )
        for index, rule in enumerate(rules):
            query = f"{rule.query}\nBroken: {errors[index]}" if index in errors else rule.query
            rows.append(
                (index + 1, query, rule.class_name, taken_counts[index], disagreeing_counts[index])
            )
    header = "Rule", "Rows that match", "Class", "Rows labelled", "Labels that disagree"
    return ResultTable("Your rules", header, tuple(rows))


def convert_learnt_rule(project: Project, run: Run, rule_index: int) -> LabelRule:
    """Rule `rule_index` of `run.rule_list`, as a rule that matches the rows that it decides.

    The query excludes each earlier rule that takes some of its rows in the project's table.
    """
    surrogate = None if run.diagnostics.rules else run.surrogate
    predictor = surrogate.predictor if surrogate else run.predictor
    model, table = predictor.model, project.table
    if not isinstance(model, RuleList) or len(model.premises) == 1:
        raise UserError("This run has no rule with a condition.", "Write a rule of your own.")
    *earlier_queries, query = (
        _format_premise(premise, predictor, table) for premise in model.premises[: rule_index + 1]
    )
    clauses = []
    is_match = match_query(query, table) if query else np.ones(table.row_count, dtype=bool)
    for earlier_query in earlier_queries:
        if (is_overlap := is_match & match_query(earlier_query, table)).any() or not query:
            clauses.append(f"not ({earlier_query})")
            is_match = is_match & ~is_overlap
    if query:
        clauses.insert(0, f"({query})" if clauses and " or " in query else query)
    class_name = predictor.classes[model.class_probabilities[rule_index].argmax()]
    return LabelRule(" and ".join(clauses), _get_current_name(project, run, class_name))


def _get_current_name(project: Project, run: Run, class_name: str) -> str:
    """The name of one of the run's classes after the renames that followed the run."""
    if run.renames == project.edits.renames:
        return class_name
    original_names = (name for name, renamed in run.renames.items() if renamed == class_name)
    original_name = next(original_names, class_name)
    return project.edits.renames.get(original_name, original_name) or class_name


def _format_premise(premise: Premise, predictor: Predictor, table: Table) -> str:
    clauses = []
    for condition in premise:
        feature = predictor.model_features[condition.column]
        name = format_literal(feature.name)
        clause = _format_condition(condition, feature, table.columns_by_name.get(feature.name))
        alternatives = [*clause, *[f"{name} is missing"] * condition.includes_missing]
        # A condition that no value satisfies.
        alternatives = alternatives or [f"{name} is missing and {name} is not missing"]
        text = " or ".join(alternatives)
        clauses.append(f"({text})" if len(alternatives) > 1 and len(premise) > 1 else text)
    return " and ".join(clauses)


def _format_condition(condition: Condition, feature: Feature, column: Column | None) -> list[str]:
    """The alternatives that match the same values as `condition`, but no missing one."""
    name = format_literal(feature.name)
    is_present = f"{name} is not missing"
    if isinstance(condition, RangeCondition):
        bounds = [
            f"{name} {symbol} {_format_bound(bound, feature, column)}"
            for symbol, bound in ((">", condition.low), ("<=", condition.high))
            if abs(bound) < inf
        ]
        return [" and ".join(bounds) or is_present] if condition.low < condition.high else []
    if isinstance(condition, CategoryCondition):
        levels = [feature.levels[code] for code in condition.codes]
        if _has_case_variants(levels, column):
            tests = [f"{name} is exactly {format_literal(level)}" for level in levels]
        else:
            symbol = "!=" if condition.is_negated else "="
            tests = [f"{name} {symbol} {format_literal(level)}" for level in levels]
            return [" and ".join(tests) or is_present] if condition.is_negated else tests
    else:
        tests = [f"{name} contains {format_literal(each)}" for each in get_substrings(feature)]
    if condition.is_negated:
        return [" and ".join([is_present, *(f"not ({test})" for test in tests)])]
    return tests


def _has_case_variants(levels: list[str], column: Column | None) -> bool:
    folded_levels = {level.casefold() for level in levels}
    other_levels = set(column.levels if column else ()).difference(levels)
    return any(level.casefold() in folded_levels for level in other_levels)


def _format_bound(bound: float, feature: Feature, column: Column | None) -> str:
    """A date has the coarsest unit that holds all of `column`, since a query compares in it."""
    if feature.kind != "date" or column is None or column.kind != "date":
        return format_number(bound)
    dates = column.values[~column.is_missing]
    units = (f"datetime64[{unit}]" for unit in ("D", "s", "ms"))
    dtype = next((unit for unit in units if (dates.astype(unit) == dates).all()), "datetime64[us]")
    timestamp = np.datetime64(round(bound * _MICROSECONDS_PER_DAY), "us")
    return str(timestamp.astype(dtype)).replace("T", " ")
