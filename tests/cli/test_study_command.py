"""`ssdesk study`: its options, outputs, errors and interruption."""

import html
import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from ssdesk.cli.main import main
from ssdesk.cli.parser import parse_arguments
from ssdesk.cli.study import _parse_plan
from ssdesk.evaluation.study import workers
from ssdesk.evaluation.study.cells import score_cell
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.protocols import PROTOCOLS
from ssdesk.evaluation.study.result import format_study_command
from tests.methods.conformance import make_mixed_table
from tests.shared_data import ROOT

FAST_OPTIONS = "--methods tree,1nn --folds 2 --jobs 1"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    X, y, y_true = make_mixed_table(90)
    X.assign(species=y_true).to_csv(tmp_path / "trees.csv", index=False)
    (tmp_path / "other").mkdir()
    X.assign(species=y).to_csv(tmp_path / "other" / "few.csv", index=False)
    X.assign(**{"class": "ash"}).to_csv(tmp_path / "other" / "ashes.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_study_command(capsys, arguments):
    assert main(["study", *shlex.split(arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_sweep_runs_each_value_beside_the_other_methods(capsys):
    cells = run_study_command(capsys, f"sample:iris {FAST_OPTIONS} --sweep max-leaves=2,3")["cells"]
    assert {cell["method"] for cell in cells} == {"tree:max_leaves=2", "tree:max_leaves=3", "1nn"}
    assert {cell["table"] for cell in cells} == {"iris"}


def test_generated_table_joins_the_other_tables_of_its_paper(capsys, directory):
    names = PROTOCOLS["cluster-label"].table_names
    (directory / "paper").mkdir()
    for name in names:
        (directory / "paper" / f"{name}.csv").write_bytes((directory / "trees.csv").read_bytes())
    options = f"--protocol cluster-label --per-class 2 --repeats 1 {FAST_OPTIONS}"
    for source, expected in (("paper", {*names, "gaussians"}), ("paper/iris.csv", {"iris"})):
        cells = run_study_command(capsys, f"{source} {options}")["cells"]
        assert {cell["table"] for cell in cells} == expected


def test_json_has_every_cell(capsys):
    cells = run_study_command(capsys, f"trees.csv {FAST_OPTIONS} --per-class 1,4")["cells"]
    assert len(cells) == 2 * 2 * 2
    last_cell = cells[-1]
    keys = ("table", "method", "labelled", "repeat", "fold", "error")
    assert [last_cell[key] for key in keys] == ["trees", "1nn", 4, 0, 1, None]
    assert 0.7 < last_cell["test_accuracy"] <= 1
    assert 0.7 < last_cell["transductive_accuracy"] <= 1


def test_a_table_of_one_class_fails_its_own_cells_only(capsys):
    output = run_study_command(capsys, f"trees.csv other/ashes.csv {FAST_OPTIONS}")
    failed_cells = [cell for cell in output["cells"] if cell["error"]]
    assert {(cell["table"], cell["test_accuracy"]) for cell in failed_cells} == {("ashes", None)}
    assert "“ashes”" in output["warnings"][0]


def test_partly_labelled_table_defaults_to_a_full_budget(capsys):
    assert run_study_command(capsys, f"other/few.csv {FAST_OPTIONS}")["cells"][0]["labelled"] == 1.0


def test_interrupted_study_prints_its_resume_option(capsys, monkeypatch, directory):
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    calls = []

    def interrupt_third_call(*args):
        calls.append(args[2])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return score_cell(*args)

    monkeypatch.setattr(workers, "score_cell", interrupt_third_call)
    assert main(["study", "trees.csv", *FAST_OPTIONS.split()]) == 130
    option = re.search("--resume .*", capsys.readouterr().err)[0]
    assert len(run_study_command(capsys, f"trees.csv {FAST_OPTIONS} {option}")["cells"]) == 4
    assert len(calls) == 5


def test_directory_input_skips_exports_and_tables_are_never_overwritten(capsys, directory):
    for _ in range(2):
        output = run_study_command(capsys, f". {FAST_OPTIONS} --labelled 50% --out cells.csv")
    assert {cell["table"] for cell in output["cells"]} == {"trees", "few", "ashes"}
    expected_bytes = (directory / "trees.csv").read_bytes()
    assert main(["study", ".", *FAST_OPTIONS.split(), "--out", "trees.csv"]) == 2
    assert (directory / "trees.csv").read_bytes() == expected_bytes


def test_text_and_report_start_with_the_summary(capsys, directory):
    assert main(["study", "trees.csv", *FAST_OPTIONS.split(), "--report", "study.html"]) == 0
    text = capsys.readouterr().out
    summary = text.splitlines()[0]
    assert "“trees”" in summary
    assert summary in html.unescape((directory / "study.html").read_text("utf-8"))


@pytest.mark.parametrize(
    "plan",
    [
        *(protocol.plan for protocol in PROTOCOLS.values()),
        StudyPlan(("tree:max_leaves=5",), (0.005, 1.0), "holdout", 3, 2, 0.25, 7),
        StudyPlan(("svm",), (2,), "transductive", 1, protocol="cuckoo", test_fraction=0.3),
    ],
)
def test_formatted_command_parses_to_the_same_plan(plan):
    arguments = shlex.split(format_study_command(plan, ["my table.csv"]))[1:]
    assert _parse_plan(parse_arguments(arguments)) == plan


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("missing.csv", "missing.csv"),
        ("other/ashes.csv", "“ashes”.* class"),
        ("trees.csv --methods oak", "method 'oak'"),
        ("trees.csv --labelled 0%", "budget.* 0%"),
        ("trees.csv --test 100%", "test fraction.* 100%"),
        ("trees.csv --test half", "--test.*half"),
        ("trees.csv --jobs 0", "jobs.* 0"),
        ("trees.csv --out cells.pdf", "cells.pdf.*tex"),
        ("trees.csv --resume trees.csv", "resume.*trees.csv"),
        ("trees.csv --test none --labelled 100% --jobs 1", "100% labels.* 0 rows"),
    ],
)
def test_invalid_input_names_the_parameter_and_value(capsys, arguments, pattern):
    assert main(["study", *arguments.split()]) == 2
    assert re.search(pattern, capsys.readouterr().err)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without notice")
def test_a_study_that_is_terminated_leaves_no_copy_of_its_tables(directory):
    (temp_directory := directory / "temp").mkdir()
    options = ["--jobs", "2", "--repeats", "99", "--resume", directory]
    command = [sys.executable, "-m", "ssdesk", "study", directory / "trees.csv", *options]
    environment = os.environ | {"TMPDIR": str(temp_directory)}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as process:
        path = directory / "cells.jsonl"
        while process.poll() is None and not (path.exists() and path.read_text().strip()):
            time.sleep(0.05)
        assert any(temp_directory.glob("ssdesk-*/0"))
        process.terminate()
    assert (process.returncode, list(temp_directory.iterdir())) == (130, [])
