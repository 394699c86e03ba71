"""Role and target inference, and role overrides."""

import numpy as np
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_group, with_roles
from ssdesk.data.notices import ROLE_CODES
from ssdesk.data.read import read_table
from tests.data.helpers import build_csv, format_column, has_notice, parse_table

ROW_COUNT = 60
RNG = np.random.default_rng(0)
SIZES = RNG.normal(size=ROW_COUNT).round(3).tolist()
COLOURS = ["red", "green", "blue"] * 20
SPARSE_LABELS = ["yes", "no", *[""] * 8] * 6


def read_columns(**columns):
    return parse_table(build_csv([list(columns), *zip(*columns.values(), strict=True)]))


def read_labels(labels):
    return read_columns(size=SIZES[: len(labels)], label=labels)


@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ({"found": SPARSE_LABELS, "size": SIZES, "colour": COLOURS}, "found"),
        (
            {"size": SIZES, "found": SPARSE_LABELS, "colour": COLOURS, "remarks": SPARSE_LABELS},
            "found",
        ),
        ({"class": COLOURS, "size": SIZES, "found": SPARSE_LABELS}, "found"),
        ({"size": SIZES, "found": [1, 0, *[""] * 58], "colour": COLOURS}, "found"),
        ({"size": SIZES, "found": ["a", "b", "c", *[""] * 57], "colour": COLOURS}, "found"),
        ({"size": SIZES, "found": [*"abcdefghij", *[""] * 50], "other": SIZES}, "found"),
        ({"size": SIZES, "found": ["a", "b", *["NA"] * 58], "colour": COLOURS}, "found"),
        ({"size": SIZES, "found": [1, 0, *["NA"] * 58], "colour": COLOURS}, "found"),
        ({"colour": COLOURS, "size": SIZES}, "colour"),
        ({"job": ["a", "b", "?"] * 20, "size": SIZES, "colour": COLOURS}, None),
        ({"label": [""] * ROW_COUNT, "size": SIZES, "colour": COLOURS}, "label"),
        ({"size": SIZES, "found": [""] * ROW_COUNT}, "found"),
        ({"size": SIZES, "other": SIZES}, None),
    ],
)
def test_the_class_column_is_found(columns, target):
    table = read_columns(**columns)
    assert (table.row_count, table.target and table.target.name) == (ROW_COUNT, target)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("customerID", RNG.permutation(9000)[:ROW_COUNT], "id"),
        ("n", range(1, ROW_COUNT + 1), "id"),
        ("Invoice no", RNG.permutation(9000)[:ROW_COUNT] + 500_000, "id"),
        ("sku", [f"A-{index}" for index in range(ROW_COUNT)], "id"),
        ("remark", [f"Called back on day {index}" for index in range(ROW_COUNT)], "feature"),
        ("day", [f"2024-01-{index % 28 + 1:02}" for index in range(ROW_COUNT)], "feature"),
        ("rate", [7.5] * ROW_COUNT, "feature"),
        ("unused", [""] * ROW_COUNT, "ignored"),
        ("income", np.sort(RNG.permutation(90_000)[:ROW_COUNT] + 10_000), "feature"),
        ("humid", RNG.permutation(100)[:ROW_COUNT], "feature"),
        ("shop_id", [1, 2, 3] * 20, "feature"),
        ("body mass index", RNG.integers(18, 40, ROW_COUNT), "feature"),
    ],
)
def test_excluded_columns_have_a_notice(name, values, role):
    table = read_columns(**{name: values, "size": SIZES, "label": SPARSE_LABELS})
    assert table.get_column(name).role == role
    excluding_codes = ROLE_CODES - {"constant_columns"}
    notices = [notice for notice in table.notice_records if notice.code in excluding_codes]
    assert any(name in notice.parameters["names"] for notice in notices) == (role != "feature")


def test_whitespace_and_typos_make_no_new_class():
    table = read_labels(["cat", " cat ", "cat", "cat", "Cat", "dog", ""])
    assert table.target.levels == ("cat", "dog")
    assert has_notice(table, "merged_spellings", variants=("Cat",))
    assert read_labels(["1", "1.0", "1", "2", ""]).target.levels == ("1", "2")


def test_two_frequent_spellings_stay_distinct():
    table = read_labels(["a", "A"] * 5)
    assert table.target.levels == ("A", "a")
    assert has_notice(table, "similar_classes")


def test_na_in_the_class_column():
    assert read_labels(["cat", "dog", "NA", "NA"]).target.levels == ("cat", "dog")
    assert read_labels(["EU", "US", "NA"] * 2).target.levels == ("EU", "NA", "US")
    assert has_notice(read_labels(["EU", "NA", ""]), "marker_as_class", marker="NA")


def test_new_target_keeps_its_spelling_and_old_target_is_retyped():
    table = read_columns(dose=["0.50", "1.0"] * 30, size=SIZES, label=[1, 2, 3] * 20)
    changed = with_roles(table, {"dose": "target"})
    assert changed.target.levels == ("0.50", "1.0")
    assert (changed.get_column("label").kind, changed.get_column("label").role) == (
        "number",
        "feature",
    )
    assert with_roles(table, {"label": "ignored"}).target is None


def test_too_many_classes_are_rejected():
    table = read_columns(
        size=[index / 7 for index in range(600)], label=[f"c{index}" for index in range(600)]
    )
    assert table.target is None
    assert has_notice(table, "too_many_classes", class_count=600)
    for name in ("size", "label"):
        with pytest.raises(UserError, match=f"“{name}”.*600"):
            with_roles(table, {name: "target"})


def test_notices_follow_the_roles():
    table = read_columns(id=range(ROW_COUNT), size=SIZES, label=SPARSE_LABELS)
    assert table.notices
    assert not with_roles(table, {"id": "feature"}).notices


def test_the_group_is_never_a_feature():
    table = with_group(read_columns(colour=COLOURS, size=SIZES, label=SPARSE_LABELS), "colour")
    assert (table.group, list(table.X)) == ("colour", ["size"])
    assert with_roles(table, {"colour": "feature"}).group is None
    with pytest.raises(UserError, match="“label”"):
        with_group(table, "label")


def test_read_table_applies_and_checks_overrides(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b,c,label\n1,2,x,u\n3,4,y,v\n5,6,x,\n")
    table = read_table(path, target="a", ignore=["label"], group="c", kinds={"b": "category"})
    assert (table.y.tolist(), list(table.X), format_column(table, "b")) == (
        ["1", "3", "5"],
        ["b"],
        list("246"),
    )
    for arguments in ({"target": "z"}, {"ignore": ["z"]}, {"group": "z"}, {"kinds": {"z": "text"}}):
        with pytest.raises(UserError, match="“z”"):
            read_table(path, **arguments)
