"""The class column: spelling variants, unlabelled markers and ambiguous inference."""

from pathlib import Path

import pytest

from ssdesk.cli.main import main
from ssdesk.core.errors import UserError
from ssdesk.data.edit import clear_target, create_target, with_roles
from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from ssdesk.data.target import list_target_candidates
from ssdesk.data.type_inference.spellings import match_spellings
from ssdesk.project.labels import Annotation
from ssdesk.project.opening import reread_source
from ssdesk.project.project import Project
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.storage import open_project, save_project
from tests.data.helpers import build_csv, build_xlsx, describe_columns, has_notice, parse_table
from tests.shared_data import get_data_path

FAULTS_DIRECTORY = Path(__file__).parent / "faults"
ROW_COUNT = 60
SIZES = [round(index * 7 % 61 / 3.7, 3) for index in range(ROW_COUNT)]
SPARSE_LABELS = ["keep", "drop", *[""] * 8] * 6
DATES = [f"2026-03-{index % 28 + 1:02}" for index in range(ROW_COUNT)]
COLOURS = ["red", "green", "blue"] * 20


def read_columns(columns, **options):
    return parse_table(build_csv([list(columns), *zip(*columns.values(), strict=True)]), **options)


def read_labels(labels, **options):
    return read_columns({"size": SIZES[: len(labels)], "label": labels}, **options)


def test_genotypes_stay_distinct():
    labels = read_table(FAULTS_DIRECTORY / "genotype.csv").y.tolist()
    assert [labels.count(name) for name in ("AA", "Aa", "aa")] == [30, 2, 30]


@pytest.mark.parametrize(
    ("frequent", "rare"),
    [("AA", "Aa"), ("A", "a"), ("MW", "mW"), ("AAA", "Aaa"), ("AABB", "AaBb"), ("A/A", "A/a")],
)
def test_a_rare_code_is_not_a_typo(frequent, rare):
    table = read_labels([frequent, "other", ""] * 10 + [rare])
    assert table.y[-1] == rare
    assert table.target.respelled_rows is None


def test_a_rare_code_in_a_feature_is_not_a_typo():
    table = read_columns({"rating": ["AAA", "BBB"] * 29 + ["AAA", "Aaa"], "label": SPARSE_LABELS})
    assert table.get_column("rating").levels == ("AAA", "Aaa", "BBB")


def test_a_third_variant_joins_neither_of_two_frequent_ones():
    table = read_labels(["Polish", "polish"] * 10 + ["POLISH"])
    assert table.target.levels == ("POLISH", "Polish", "polish")


@pytest.mark.parametrize(
    ("frequent", "rare"),
    [("Travel", "travel"), ("Travel", "Travel."), ("No", "no"), ("A", "A."), ("1", "1.0")],
)
def test_a_typo_is_merged_and_recorded_unless_spellings_are_kept(frequent, rare):
    labels = [frequent, "other", ""] * 10 + [rare]
    merged, kept = read_labels(labels), read_labels(labels, spellings="keep")
    assert (merged.y[-1], merged.target.respelled_rows.tolist()) == (frequent, [30])
    assert (kept.y[-1], kept.target.respelled_rows) == (rare, None)


@pytest.mark.parametrize(("spellings", "expected"), [(None, "blue"), ("keep", "Blue")])
def test_the_option_holds_for_features_and_for_a_later_class_column(spellings, expected):
    table = read_columns(
        {"colour": [*COLOURS[:-1], "Blue"], "label": SPARSE_LABELS}, spellings=spellings
    )
    assert table.get_column("colour").format_cell(59) == expected
    target = with_roles(table, {"colour": "target"}).target
    assert target.format_cell(59) == expected
    assert (target.respelled_rows is None) == (spellings == "keep")


def test_read_table_takes_and_checks_the_option(tmp_path):
    path = tmp_path / "costs.csv"
    path.write_text("size,label\n" + "1.5,Travel\n2.5,Food\n" * 5 + "3.5,travel\n")
    assert read_table(path, spellings="keep").y[-1] == "travel"
    with pytest.raises(UserError, match="spellings='exact'"):
        read_table(path, spellings="exact")


def test_typed_labels_match_known_words_but_not_known_codes():
    known = ["Travel", "AA", "2", "Polish", "polish"]
    texts = ["TRAVEL", "Travel", "Aa", "2.0", "POLISH", "new"]
    assert match_spellings(texts, known) == {"TRAVEL": "Travel", "2.0": "2"}
    assert match_spellings(["Aa"], known, match_codes=True) == {"Aa": "AA"}


def test_declared_classes_are_exact():
    rows = "1,Cat\n2,NA\n3,?\n" * 5 + "4,cat\n"
    header = "@relation r\n@attribute x numeric\n@attribute class {Cat,cat,NA}\n@data\n"
    assert parse_table(header + rows, "table.arff").target.levels == ("Cat", "NA", "cat")


def test_na_beside_blanks_is_unlabelled():
    table = read_table(FAULTS_DIRECTORY / "na_and_blank.csv")
    assert (table.target.levels, table.target.is_missing.sum()) == (("no", "yes"), 147)


@pytest.mark.parametrize("marker", ["NA", "N/A", "n/a", "N/a"])
@pytest.mark.parametrize(
    "classes", [("cat", "dog"), ("NO", "YES"), ("HAM", "SPAM"), ("NG", "OK"), ("AA", "BB"), "01"]
)
def test_na_beside_words_and_boolean_codes_is_unlabelled(classes, marker):
    assert read_labels([*classes, marker, ""] * 5).target.levels == tuple(classes)


@pytest.mark.parametrize("regions", [("EU", "US"), ("EMEA", "LatAm"), ("DE", "NO", "ZA")])
@pytest.mark.parametrize("blank_count", [0, 40])
def test_na_among_regions_is_a_class(regions, blank_count):
    table = read_labels([*regions, "NA", "NA"] * 4 + [""] * blank_count)
    assert set(table.target.levels) == {*regions, "NA"}


def test_na_in_most_rows_is_unlabelled_even_among_regions():
    assert read_labels(["EU", "US", "", *["NA"] * 7] * 5).target.levels == ("EU", "US")


def test_na_and_blanks_together_identify_the_class_column():
    found = ["yes", "no", *["NA", ""] * 4] * 6
    assert read_columns({"size": SIZES, "found": found, "colour": COLOURS}).target.name == "found"


def test_both_candidates_are_named_until_one_is_chosen():
    path = FAULTS_DIRECTORY / "wrong_target.csv"
    table = read_table(path)
    assert has_notice(table, "ambiguous_target", names=("checked_by_hand",))
    for name in ("coupon", "checked_by_hand"):
        assert not read_table(path, target=name).notices
        assert not with_roles(table, {name: "target"}).notices
    assert not read_table(path, ignore=["coupon"]).notices


@pytest.mark.parametrize(
    ("columns", "is_ambiguous"),
    [
        ({"first": [1, 0, *[""] * 8] * 6, "second": SPARSE_LABELS}, True),
        ({"first": SPARSE_LABELS, "label": COLOURS}, True),
        ({"class": COLOURS, "second": SPARSE_LABELS}, True),
        ({"first": SPARSE_LABELS, "label": SPARSE_LABELS}, False),
        ({"first": SPARSE_LABELS, "colour": COLOURS}, False),
        ({"first": SPARSE_LABELS, "remarks": SPARSE_LABELS}, False),
    ],
)
def test_only_plausible_alternatives_are_named(columns, is_ambiguous):
    assert has_notice(read_columns({"size": SIZES} | columns), "ambiguous_target") == is_ambiguous


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("colour", COLOURS, "feature"),
        ("dose", [1, 2, 3] * 20, "feature"),
        ("serial", range(ROW_COUNT), "id"),
        ("", [index * 2 + 10_000 for index in range(ROW_COUNT)], "id"),
        ("day", [f"2024-01-{index % 28 + 1:02}" for index in range(ROW_COUNT)], "feature"),
        ("remark", [f"Called back on day {index}" for index in range(ROW_COUNT)], "feature"),
    ],
)
def test_former_target_regains_its_kind_and_role(name, values, role):
    table = read_columns({name: values, "size": SIZES, "label": SPARSE_LABELS})
    changed = with_roles(table, {table.columns[0].name: "target"})
    cleared = clear_target(changed)
    assert (cleared.target, cleared.columns[0].role) == (None, role)
    assert describe_columns(cleared)[0] == describe_columns(table)[0]
    assert describe_columns(with_roles(changed, {"label": "target"})) == describe_columns(table)


@pytest.mark.parametrize(
    "marker",
    [
        *("Uncategorized", "UNCATEGORISED", "Unclassified", "Not assigned", "(blank)", "TBD"),
        *("tbc", "TODO", "-", "--", "\u2014", "???", "-999", "Nicht kategorisiert", "NA"),
    ],
)
def test_placeholder_is_unlabelled_unless_it_is_listed(marker):
    columns = {"found": ["keep", "drop", *[marker] * 4] * 10, "size": SIZES, "colour": COLOURS}
    table = read_columns(columns)
    assert (table.target.name, table.target.levels) == ("found", ("drop", "keep"))
    assert has_notice(table, "unlabelled_marker", marker=marker, row_count=40)
    assert marker in read_columns(columns, target="found", not_missing=(marker,)).target.levels


@pytest.mark.parametrize(
    "classes",
    [("+", "-"), ("+", "-", "0"), ("-", "x"), ("done", "todo"), ("Other", "Pending", "Unknown")],
)
def test_a_marker_beside_its_counterpart_is_a_class(classes):
    assert read_labels([*classes, ""] * 5).target.levels == classes


def test_the_command_line_makes_na_a_class(capsys):
    path = str(FAULTS_DIRECTORY / "na_and_blank.csv")
    assert main(["inspect", path, "--not-missing", "NA", "--json"]) == 0
    assert '"NA":' in capsys.readouterr().out


def test_every_error_value_is_unlabelled():
    assert read_table(FAULTS_DIRECTORY / "error_labels.xlsx").target.levels == ("a", "b")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Y", "Y", "yes", "N", "N", "NO", "Maybe"], ("Maybe", "N", "Y")),
        (["y", "Y", "Y", "n", "N", "N"], ("N", "Y")),
        (["TRUE", "TRUE", "true", "1", "FALSE", "F"], ("FALSE", "TRUE")),
        (["Ja", "J", "Nein", "n"], ("Ja", "Nein")),
        (["N", "S", "Y", "No"], ("N", "No", "S", "Y")),
        (["T", "Y", "F", "N"], ("F", "N", "T", "Y")),
    ],
)
def test_spellings_of_yes_and_no_are_merged(labels, expected):
    assert read_labels(labels * 4).target.levels == expected
    assert len(read_labels(labels * 4, spellings="keep").target.levels) == len(set(labels))
    columns = {"answer": labels * 4, "label": SPARSE_LABELS[: 4 * len(labels)]}
    assert read_columns(columns).get_column("answer").levels == expected


def test_spellings_of_yes_and_no_match_known_classes():
    assert match_spellings(["Y", "n", "maybe"], ["No", "Yes"]) == {"Y": "Yes", "n": "No"}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Balance", [100, 50, 20] * 20),
        ("Credit", [20, 50, *[""] * 8] * 6),
        ("Paid out", [""] * ROW_COUNT),
        ("Qty", [1, 2, 3] * 20),
        ("In", [2500, 1200, *[""] * 8] * 6),
        ("Notes", ["ask Ann", "refunded", *[""] * 8] * 6),
        ("Other (please specify)", ["tram", "on foot", *[""] * 58]),
        ("Customer feedback", [""] * ROW_COUNT),
    ],
)
def test_amounts_and_free_text_are_never_guessed(name, values):
    assert read_columns({"size": SIZES, name: values}).target is None
    columns = {"found": SPARSE_LABELS, "size": SIZES, name: values}
    assert name == "In" or not list_target_candidates(read_columns(columns))
    assert read_columns(columns).target.name == "found"


@pytest.mark.parametrize(
    ("columns", "is_guessed"),
    [
        ({"day": DATES, "size": SIZES, "Directorate": COLOURS}, False),
        ({"day": DATES, "size": SIZES, "Type": COLOURS}, False),
        ({"day": DATES, "size": SIZES, "Cleared": ["yes", "no"] * 30}, False),
        ({"shop": COLOURS, "size": SIZES, "Region": COLOURS}, False),
        ({"day": DATES, "size": SIZES, "Category": COLOURS}, True),
        ({"day": DATES, "size": SIZES, "Directorate": [*COLOURS[:50], *[""] * 10]}, True),
        ({"size": SIZES, "Cultivar": COLOURS}, True),
        ({"size": SIZES, "shop": COLOURS, "Exited": [0, 1] * 30}, True),
        ({"size": SIZES, "shop": COLOURS, "default payment": [0, 1] * 30}, True),
    ],
)
def test_a_full_last_column_needs_evidence(columns, is_guessed):
    table, name = read_columns(columns), list(columns)[-1]
    assert (table.target is not None) == is_guessed
    assert list_target_candidates(table) == (() if is_guessed else (name,))
    assert not list_target_candidates(with_roles(table, {name: "target"}))


def test_the_command_line_names_the_candidates(capsys):
    path = get_data_path("real", "purchase_cards", "june_no_labels.xlsx")
    assert main(["label", str(path)]) == 2
    assert "Directorate" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_created_class_column_is_stored_recovered_and_exported(suffix, tmp_path):
    rows = [["size", "colour"], *zip(SIZES, COLOURS, strict=True)]
    source_data = build_csv(rows) if suffix == "csv" else build_xlsx(one=rows)
    table = create_target(parse_table(source_data, f"table.{suffix}"), " Cost  centre ")
    assert [column.role for column in table.columns] == ["feature", "feature", "target"]
    project = Project.from_table(table).with_annotations([Annotation(1, "travel", "queue")])
    save_project(project, tmp_path / "project.ssdesk")
    write_journal(tmp_path, project, None)
    for each in (
        open_project(tmp_path / "project.ssdesk"),
        recover_project(tmp_path),
        reread_source(project, table.options),
    ):
        assert describe_columns(each.table) == describe_columns(table)
        assert each.labels.format_label(1) == "travel"
    switched = with_roles(with_roles(table, {"colour": "target"}), {"Cost centre": "target"})
    write_table(switched, tmp_path / f"out.{suffix}")
    assert describe_columns(read_table(tmp_path / f"out.{suffix}")) == describe_columns(table)


@pytest.mark.parametrize("name", [" ", "size", "SIZE", "ssdesk_label", "=1+1"])
def test_an_unusable_name_for_a_class_column_is_refused(name):
    with pytest.raises(UserError):
        create_target(read_labels(SPARSE_LABELS), name)
