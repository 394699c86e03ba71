"""Bulk labels and user rules: precedence, renames, persistence, merging and adoption."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_kinds
from ssdesk.methods.ant_rules.conditions import (
    CategoryCondition,
    ContainsCondition,
    RangeCondition,
)
from ssdesk.methods.ant_rules.models import RuleList
from ssdesk.methods.expansion import (
    FeatureExpansion,
    _derive_date_parts,
    derive_flag,
    fit_expansion,
)
from ssdesk.methods.predictor import Predictor
from ssdesk.project.command import get_read_arguments
from ssdesk.project.label_rules import LabelRule, check_rules, match_query, parse_rule
from ssdesk.project.labels import Annotation, LabelOrigin, find_similar_class
from ssdesk.project.merge import SaveConflictError, count_lost_labels, merge_projects
from ssdesk.project.query_parser import QueryError
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.rule_drafts import convert_learnt_rule, preview_rule
from ssdesk.project.storage import open_project, save_project
from tests.project.payments import make_payments
from tests.projects import make_project, make_project_with_run

FRAME = make_payments()
PROJECT = replace(make_project(FRAME), text_model="none")
TRAIN = LabelRule("shop name contains train", "Rail")
CHEAP = LabelRule("amount < 50", "Food")
IS_TRAIN = FRAME["shop name"].str.contains("train").to_numpy()
IS_CHEAP = (FRAME["amount"] < 50).to_numpy()
IS_GIVEN = (FRAME["class"] != "").to_numpy()


def list_labels(project):
    return np.array([*project.labels.classes, ""])[project.labels.given].tolist()


def list_scored_labels(project):
    return np.array([*project.labels.classes, ""])[project.labels.y_scored].tolist()


def test_first_matching_rule_labels_only_unlabelled_rows_and_is_never_scored():
    project = PROJECT.with_rules([TRAIN, CHEAP])
    expected = np.select([IS_GIVEN, IS_TRAIN, IS_CHEAP], [FRAME["class"], "Rail", "Food"], "")
    assert list_labels(project) == expected.tolist()
    assert list(project.labels.is_weak) == list(~IS_GIVEN & (IS_TRAIN | IS_CHEAP))
    assert list_scored_labels(project) == FRAME["class"].tolist()
    assert list(project.encode_dataset().y != UNLABELLED) == list(expected != "")


def test_bulk_label_overrides_a_rule_and_keeps_a_persons_labels():
    project = PROJECT.with_rules([CHEAP]).with_annotations([Annotation(70, "Food", "spot check")])
    bulk = project.with_bulk_label(np.arange(100), "Other")
    expected = [*FRAME["class"][:60], *["Other"] * 10, "Food", *["Other"] * 29]
    assert list_labels(bulk)[:100] == expected
    overwritten = project.with_bulk_label(np.arange(100), "Other", overwrite=True)
    assert list_labels(overwritten)[:100] == ["Other"] * 100
    for each in (bulk, overwritten):
        assert list_scored_labels(each) == list_scored_labels(project)


@pytest.mark.parametrize(("origin", "is_scored"), [("spot check", True), ("correction", False)])
def test_typed_label_on_a_weak_row_is_scored_only_if_it_is_random(origin, is_scored):
    row_indices = [100, int(np.flatnonzero(IS_TRAIN)[-1])]
    project = PROJECT.with_rules([TRAIN]).with_bulk_label([100], "Other")
    project = project.with_annotations(Annotation(index, "Food", origin) for index in row_indices)
    assert [list_labels(project)[index] for index in row_indices] == ["Food"] * 2
    assert list(project.labels.y_scored[row_indices] != UNLABELLED) == [is_scored] * 2
    assert not project.labels.is_weak[row_indices].any()


def test_clearing_removes_file_typed_and_bulk_labels():
    project = PROJECT.with_annotations([Annotation(70, "Food", "spot check")])
    project = project.with_bulk_label([80, 81], "Food").clear_labels([0, 70, 80])
    assert [list_labels(project)[index] for index in (0, 70, 80, 81)] == ["", "", "", "Food"]
    assert (project.labels.y_scored[[0, 70, 80]] == UNLABELLED).all()
    assert project.clear_labels([81]).fingerprint == PROJECT.clear_labels([0]).fingerprint


def test_renames_reach_rules_bulk_labels_and_listed_classes():
    project = PROJECT.with_classes(["Gifts"]).with_rules([TRAIN, CHEAP])
    project = project.with_bulk_label([100], "Rail").with_bulk_label([101], "Travel")
    assert project.labels.classes == ("Food", "Office", "Travel", "Gifts", "Rail")
    merged = project.rename_classes(["Rail"], "Travel")
    assert list_labels(merged) == [name.replace("Rail", "Travel") for name in list_labels(project)]
    removed = project.rename_classes(["Rail", "Gifts"], None)
    assert (removed.rules, removed.labels.classes) == ((CHEAP,), PROJECT.labels.classes)


def test_edits_change_the_fingerprint_and_survive_a_save_and_a_crash(tmp_path):
    project = PROJECT.with_rules([TRAIN, CHEAP])
    edited = project.with_bulk_label([100], "Other").clear_labels([0]).with_classes(["Gifts"])
    versions = (PROJECT, project, PROJECT.with_rules([CHEAP, TRAIN]), edited)
    assert len({each.fingerprint for each in versions}) == 4
    save_project(edited, tmp_path / "p.ssdesk")
    write_journal(tmp_path, edited, None)
    for restored in (open_project(tmp_path / "p.ssdesk"), recover_project(tmp_path)):
        assert restored.fingerprint == edited.fingerprint
        assert restored.labels.classes == edited.labels.classes
        assert list_labels(restored) == list_labels(edited)


def test_merge_keeps_both_sides_or_reports_a_conflict():
    local = PROJECT.with_rules([TRAIN]).with_bulk_label([100, 101], "A")
    stored = PROJECT.with_rules([CHEAP]).with_bulk_label([102], "B").clear_labels([0])
    merged = merge_projects(PROJECT, local, stored)
    assert merged.rules == (CHEAP, TRAIN)
    assert list_labels(merged)[100:103] == ["A", "A", "B"]
    assert merged.labels.origin[0] in (LabelOrigin.NONE, LabelOrigin.RULE)
    assert (count_lost_labels(local, merged), count_lost_labels(local, stored)) == (0, 2)
    for other in (
        PROJECT.with_bulk_label([100], "B"),
        PROJECT.with_rules([replace(TRAIN, class_name="Food")]),
    ):
        with pytest.raises(SaveConflictError):
            merge_projects(PROJECT, local, other)


@pytest.mark.parametrize("query", ["class = Food", "confidence < 0.5 and amount > 1"])
def test_rule_cannot_read_labels(query):
    with pytest.raises(QueryError) as error:
        PROJECT.with_rules([LabelRule(query, "Food")])
    assert error.value.code == "label_column"


def test_search_in_a_rule_ignores_hidden_labels():
    project = PROJECT.hide_labels(per_class=1).with_rules([LabelRule("Office", "Office")])
    assert not project.labels.is_weak.any()


def test_rule_that_no_longer_fits_is_reported():
    project = PROJECT.with_rules([LabelRule("team = red", "Food")])
    check_rules(project.rules, project.table)
    table = replace(project.table, columns=project.table.columns[:2])
    with pytest.raises(UserError, match="team"):
        check_rules(project.rules, table)
    retyped = project.with_table(with_kinds(project.table, {"amount": "category"}))
    assert retyped.fingerprint != project.fingerprint


@pytest.mark.parametrize("rule", [TRAIN, LabelRule('"a => b"', "c"), LabelRule("x > 1", "=> 5")])
def test_rule_round_trips_through_its_option(rule):
    arguments = get_read_arguments(PROJECT.with_rules([rule], check=False), None, None)
    assert parse_rule(shlex.split(shlex.join(arguments))[-1].removeprefix("--rule=")) == rule


def test_preview_counts_taken_rows_and_disagreeing_labels():
    project = PROJECT.with_rules([TRAIN])
    preview = preview_rule(project, CHEAP)
    is_reached = IS_CHEAP & ~IS_TRAIN
    assert list(preview.taken_indices) == list(np.flatnonzero(is_reached & ~IS_GIVEN))
    is_disagreeing = is_reached & IS_GIVEN & (FRAME["class"] != "Food")
    assert list(preview.disagreeing_indices) == list(np.flatnonzero(is_disagreeing))
    assert len(preview_rule(project, CHEAP, 0).taken_indices) == (IS_CHEAP & ~IS_GIVEN).sum()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Travel", None),
        ("travel ", "Travel"),
        ("Travle", "Travel"),
        ("Fodo", "Food"),
        ("grade-1", "Grade 1"),
        ("Grade 2", None),
        ("ABC", None),
        ("Office", None),
    ],
)
def test_similar_class(name, expected):
    assert find_similar_class(name, ["Travel", "Food", "Grade 1", "AB"]) == expected


def make_random_condition(rng, column, feature, values):
    includes_missing, is_negated = (rng.random(2) < 0.3).tolist()
    if getattr(feature, "substrings", ()):
        return ContainsCondition(column, is_negated, includes_missing)
    if feature.is_category:
        codes = rng.permutation(len(feature.levels))[: rng.integers(3)]
        return CategoryCondition(column, tuple(codes.tolist()), is_negated, includes_missing)
    low, high = np.sort(rng.choice(values[~np.isnan(values)], 2)).tolist()
    return RangeCondition(column, -np.inf if is_negated else low, high, includes_missing)


def test_adopted_rule_matches_exactly_the_rows_that_it_decides():
    rng = np.random.default_rng(0)
    start = rng.integers(1.6e9, 1.67e9, len(FRAME)).astype("datetime64[s]")
    frame = FRAME.assign(
        **{"gene (type)": rng.choice(["Aa", "AA", "aa", "x or y"], len(FRAME))},
        start=start,
        end=(start + rng.integers(1e5, 1e6, len(FRAME)).astype("m8[s]")).astype("datetime64[D]"),
    )
    project = replace(make_project(frame.mask(rng.random(frame.shape) < 0.1)), text_model="none")
    dataset = project.encode_dataset()
    derived = (
        *fit_expansion(dataset, has_components=False, raw_dates=["start", "end"]).derived,
        *_derive_date_parts(dataset, with_time=False),
        derive_flag(0, dataset.features[0], ["train", "or", "e h"]),
    )
    expansion = FeatureExpansion(derived)
    values = expansion.transform(dataset.features, dataset.values)
    run = make_project_with_run("ant-rules").runs[0]
    for _ in range(60):
        premises = [
            tuple(
                make_random_condition(rng, column, derived[column].feature, values[:, column])
                for column in rng.choice(len(derived), rng.integers(1, 3)).tolist()
            )
            for _ in range(3)
        ]
        model = RuleList((*premises, ()), np.eye(3)[[0, 1, 2, 0]])
        predictor = Predictor(dataset.features, dataset.classes, model, expansion)
        for index in range(4):
            rule = convert_learnt_rule(project, replace(run, predictor=predictor), index)
            stored_rule = project.with_rules([rule]).rules[0]
            expected = model.assign_groups(values) == index
            assert list(match_query(stored_rule.query, project.table)) == list(expected), rule
            assert rule.class_name == dataset.classes[index % 3]
