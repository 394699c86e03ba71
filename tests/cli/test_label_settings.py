"""The commands name the class column, mark merged labels and keep the threshold."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from ssdesk.cli.main import main
from tests.projects import make_tree_frame, read_rows
from tests.shared_data import ROOT

LABEL = "label --method two-phase"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("genotype.csv", "wrong_target.csv"):
        shutil.copy(ROOT / "tests" / "data" / "faults" / name, name)
    frame = make_tree_frame()
    frame.to_csv("woods.csv", index=False)
    frame.loc[0, "species"] = "BIRCH"
    frame.to_csv("typo.csv", index=False)

    def run_command(command_line):
        assert main(shlex.split(command_line)) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in command_line else output

    return run_command


def read_given_labels(path, column):
    """Each distinct (cell, exported label, status) of the rows that have a label in `column`."""
    rows = read_rows(Path(path))
    return {(row[column], row["ssdesk_label"], row["ssdesk_status"]) for row in rows if row[column]}


def test_genotypes_are_exported_as_given(run_command):
    run_command(f"{LABEL} genotype.csv --out out.csv")
    expected = {(name, name, "given") for name in ("AA", "Aa", "aa")}
    assert read_given_labels("out.csv", "label") == expected


def test_a_merged_label_is_marked_in_every_export(run_command):
    run_command(f"{LABEL} typo.csv --out table.csv --save p.ssdesk")
    run_command(f"{LABEL} p.ssdesk --out project.csv")
    run_command(f"{LABEL} table.csv --out again.csv")
    run_command("apply p.ssdesk typo.csv --out applied.csv")
    expected = {(name, name, "given") for name in ("ash", "birch", "cedar")}
    expected.add(("BIRCH", "birch", "respelled"))
    for path in ("table.csv", "project.csv", "again.csv", "applied.csv"):
        assert read_given_labels(path, "species") == expected


def test_apply_marks_labels_that_take_the_spelling_of_the_model(run_command):
    run_command(f"{LABEL} woods.csv --save p.ssdesk")
    Path("next.csv").write_text(Path("woods.csv").read_text().replace("cedar", "Cedar"))
    run_command("apply p.ssdesk next.csv --out out.csv")
    assert ("Cedar", "cedar", "respelled") in read_given_labels("out.csv", "species")


def test_spellings_are_kept_on_request(run_command):
    run_command(f"{LABEL} typo.csv --spellings keep --out table.csv --save p.ssdesk")
    run_command("apply p.ssdesk typo.csv --out applied.csv")
    for path in ("table.csv", "applied.csv"):
        assert ("BIRCH", "BIRCH", "given") in read_given_labels(path, "species")


@pytest.mark.parametrize("command", [LABEL, "select --method mrmr"])
def test_the_class_column_and_its_alternative_are_named(run_command, command):
    assert "“species”" in run_command(f"{command} woods.csv")
    assert "“coupon”" in (text := run_command(f"{command} wrong_target.csv"))
    assert "“checked_by_hand”" in text
    result = run_command(f"{command} wrong_target.csv --json")
    assert result["target"] == "coupon"
    assert "“coupon”" in result["notices"][0]
    assert "“checked_by_hand”" in result["notices"][0]


def test_a_project_keeps_its_threshold_until_another_is_given(run_command):
    assert run_command(f"{LABEL} woods.csv --json")["threshold"] == 0.5
    run_command(f"{LABEL} woods.csv --threshold 1 --out first.csv --save p.ssdesk")
    assert run_command(f"{LABEL} p.ssdesk --out second.csv --json")["threshold"] == 1
    assert read_rows(Path("second.csv")) == read_rows(Path("first.csv"))
    run_command(f"{LABEL} p.ssdesk --threshold 0 --save p.ssdesk")
    assert run_command(f"{LABEL} p.ssdesk --json")["threshold"] == 0
