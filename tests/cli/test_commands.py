"""The commands inspect, label, select and apply: results, errors and import cost."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

import ssdesk
from ssdesk.cli import parser
from ssdesk.cli.main import main
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.command import format_run_command
from ssdesk.project.labels import Annotation
from ssdesk.project.storage import open_project, save_project
from tests.projects import make_project_with_run, make_tree_frame, read_rows
from tests.shared_data import ROOT

FAST_OPTIONS = "--method two-phase"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a directory with woods.csv, and returns its status and output."""
    monkeypatch.chdir(tmp_path)
    make_tree_frame().to_csv("woods.csv", index=False)

    def run_command(command_line):
        status = main(shlex.split(command_line))
        captured = capsys.readouterr()
        return status, json.loads(
            captured.out
        ) if "--json" in command_line else captured.out + captured.err

    return run_command


def test_parser_lists_the_methods_of_the_registry():
    assert (tuple(LABELLERS), tuple(SELECTORS)) == (parser.LABELLER_IDS, parser.SELECTOR_IDS)


@pytest.mark.parametrize(
    ("code", "forbidden_modules"),
    [
        ("from ssdesk.cli.main import main; main(['--help'])", "numpy pandas PySide6"),
        ("import ssdesk.cli.inspect", "sklearn scipy"),
        ("from ssdesk import *; import ssdesk.cli.runs", "PySide6 pyqtgraph"),
    ],
)
def test_entry_point_avoids_unneeded_imports(code, forbidden_modules):
    prelude = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
    command = [sys.executable, "-c", prelude + code]
    loaded_modules = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, check=True
    ).stderr
    assert not set(forbidden_modules.split()) & set(loaded_modules.split())


def test_inspect_describes_the_table(run_command):
    status, output = run_command("inspect woods.csv --json --ignore noise --kind plot=category")
    assert (status, output["target"]) == (0, "species")
    assert (output["rows"], output["labelled_rows"]) == (120, 15)
    assert output["classes"] == {"ash": 5, "birch": 5, "cedar": 5}
    assert output["columns"][2] == {
        "name": "noise",
        "kind": "number",
        "role": "ignored",
        "missing": 0,
    }
    assert output["columns"][4]["kind"] == "category"
    assert re.search("“species”.* 15 ", run_command("inspect woods.csv")[1])


def test_label_matches_the_python_api(run_command, tmp_path):
    status, result = run_command("label woods.csv --seed 3 --out out.csv --explain --json")
    table = ssdesk.read_table("woods.csv")
    expected = ssdesk.AutoClassifier(random_state=3).fit(table.X, table.y).transduction_
    assert [row["ssdesk_label"] for row in read_rows(tmp_path / "out.csv")] == list(expected)
    assert (status, result["method"], result["seed"]) == (0, "auto", 3)
    estimate = result["estimate"]
    assert estimate["majority"] < estimate["low"] < estimate["accuracy"] <= estimate["high"] <= 1
    assert result["rules"][-1].startswith("Otherwise")


def test_formatted_command_reproduces_the_run(run_command, tmp_path):
    options = "--method ant-rules --preset paper --set max_rules=4 --seed 2 --ignore noise"
    run_command(f"label woods.csv {options} --missing=-999 --save work.ssdesk --out first.csv")
    project = open_project(tmp_path / "work.ssdesk")
    command = format_run_command(project, project.runs[0]).removeprefix("ssdesk ")
    assert run_command(f"{command} --out second.csv")[0] == 0
    assert read_rows(tmp_path / "first.csv") == read_rows(tmp_path / "second.csv")


def test_formatted_command_reproduces_threshold_and_rules(run_command, tmp_path):
    (tmp_path / "woods.csv").rename("-woods.csv")
    run_command(f"label ./-woods.csv {FAST_OPTIONS} --threshold 95% --explain --save first.ssdesk")
    project = open_project(tmp_path / "first.ssdesk")
    command = format_run_command(project, project.runs[0]).removeprefix("ssdesk ")
    run_command(f"{command} --save second.ssdesk")
    repeated_run = open_project(tmp_path / "second.ssdesk").runs[0]
    assert repeated_run.threshold == 0.95
    assert repeated_run.rule_list[0].rules == project.runs[0].rule_list[0].rules


@pytest.mark.parametrize(
    ("command_line", "loss"),
    [
        ("label woods.csv", "1 typed label"),
        ("select woods.csv", "1 typed label"),
        ("label work.ssdesk --target bark", "1 typed label"),
        ("label work.ssdesk --header-row 3", "1 run"),
    ],
)
def test_save_never_loses_annotations_or_runs(run_command, tmp_path, command_line, loss):
    path = tmp_path / "work.ssdesk"
    save_project(make_project_with_run().with_annotations([Annotation(99, "ash", "queue")]), path)
    expected_content = path.read_bytes()
    status, message = run_command(f"{command_line} --save work.ssdesk")
    assert (status, path.read_bytes()) == (2, expected_content)
    assert f" {loss}." in message
    assert (
        run_command(f"label work.ssdesk {FAST_OPTIONS} --ignore noise --save work.ssdesk")[0] == 0
    )
    assert (len(open_project(path).runs), open_project(path).labels.format_label(99)) == (2, "ash")


def test_repeated_command_adds_no_duplicate_run(run_command, tmp_path):
    assert [
        run_command(f"label woods.csv {FAST_OPTIONS} --save work.ssdesk")[0] for _ in range(2)
    ] == [0, 0]
    assert len(open_project(tmp_path / "work.ssdesk").runs) == 1


def test_project_stores_restored_features(run_command, tmp_path):
    make_tree_frame().to_csv("woods.csv", index_label="tree_id")
    run_command(f"label woods.csv {FAST_OPTIONS} --use tree_id --use height --save work.ssdesk")
    assert open_project(tmp_path / "work.ssdesk").restored_features == ("tree_id",)


def test_label_without_outputs_suggests_out(run_command):
    assert "--out" in run_command(f"label woods.csv {FAST_OPTIONS}")[1].splitlines()[-1]
    assert "--out" not in run_command(f"label woods.csv {FAST_OPTIONS} --out out.csv")[1]


def test_project_accumulates_runs_and_applies_one(run_command, tmp_path):
    run_command(f"label woods.csv {FAST_OPTIONS} --save work.ssdesk --out first.csv")
    _, selection = run_command(
        "select work.ssdesk --method mrmr --save work.ssdesk --out few.csv --json"
    )
    assert list(read_rows(tmp_path / "few.csv")[0]) == [*selection["features"], "species"]
    assert run_command("apply work.ssdesk woods.csv --out again.csv")[0] == 0
    assert read_rows(tmp_path / "again.csv") == read_rows(tmp_path / "first.csv")
    assert "--run 2" in run_command("apply work.ssdesk woods.csv --run 2 --out x.csv")[1]
    assert re.search(
        "work.ssdesk.* project", run_command("apply work.ssdesk work.ssdesk --out x.csv")[1]
    )


@pytest.mark.parametrize(
    ("command_line", "pattern"),
    [
        ("label nothing.csv", "nothing.csv"),
        ("label empty.csv", "empty.csv"),
        ("label numbers.csv", "(class|target) column"),
        ("label blank.csv --target species", "(no|0) label"),
        ("label one.csv", "class.*ash|ash.*class"),
        ("label woods.csv --target kind", "column.*“kind”"),
        ("label woods.csv --kind kind=number", "column.*“kind”"),
        ("label woods.csv --kind bark=word", "--kind bark=word"),
        (
            "label woods.csv --ignore height --ignore girth --ignore noise --ignore bark",
            "(?i)(no|0) (column|feature)",
        ),
        ("label woods.csv --method ant-rules --set max_rules=0", "max_rules.*0"),
        ("label woods.csv --set speed=9", "speed"),
        ("label woods.csv --preset paper", "'auto'.*preset 'paper'"),
        ("label woods.csv --out woods.csv", "woods.csv.*input"),
        ("label woods.csv --out nowhere/out.csv", "nowhere"),
        ("label woods.csv --out out.ods", "ods"),
        ("label woods.csv --out a.xlsx --report a.xlsx", "--out.*--report.*a.xlsx"),
        ("label woods.csv --report a.doc", "report.*a.doc"),
        ("label woods.csv --save a.zip", "--save a.zip"),
        ("label woods.csv --use bark --ignore bark", "--use.*--ignore.*“bark”"),
        ("label woods.csv --use bark --group bark", "--use.*--group.*“bark”"),
        ("label woods.csv --probabilities", "--probabilities.*--out"),
        ("label woods.csv --report-rows", "--report-rows.*--report"),
        ("label woods.csv --target '\x1b[2J'", r"column.*“ \[2J”"),
        ("apply woods.csv work.ssdesk --out a.csv", "PROJECT.*woods.csv"),
    ],
)
def test_invalid_input_names_the_parameter_and_writes_nothing(
    run_command, tmp_path, command_line, pattern
):
    frame = make_tree_frame()
    (tmp_path / "empty.csv").touch()
    frame[["height", "noise"]].to_csv("numbers.csv", index=False)
    frame.assign(species=None).to_csv("blank.csv", index=False)
    frame.assign(species=frame.species.where(frame.species == "ash")).to_csv("one.csv", index=False)
    expected_content = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, message = run_command(command_line)
    assert status == 2
    assert re.search(pattern, message)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_content


def test_a_report_needs_no_display(run_command, tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DISPLAY", "QT_QPA_PLATFORM")
    }
    arguments = [
        "label",
        tmp_path / "woods.csv",
        *FAST_OPTIONS.split(),
        "--report",
        tmp_path / "report.pdf",
    ]
    command = [sys.executable, "-m", "ssdesk", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert (process.returncode, process.stderr) == (0, "")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")


def test_a_mistyped_command_is_not_opened_as_a_file(run_command, tmp_path, capsys):
    with pytest.raises(SystemExit):
        parser.parse_arguments(["lable"])
    assert "invalid choice: 'lable'" in capsys.readouterr().err
    (tmp_path / "lable").touch()
    assert (
        parser.parse_arguments(["lable"]).command
        == parser.parse_arguments(["gone.csv"]).command
        == "window"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("redirection", "status", "expected_error"),
    [(">/dev/full", 2, "ssdesk: Writing to stdout failed"), (">&-", 0, ""), ("|:", 0, "")],
)
def test_unwritable_stdout_does_not_crash(
    run_command, tmp_path, redirection, status, expected_error
):
    arguments = [sys.executable, "-m", "ssdesk", "inspect", str(tmp_path / "woods.csv")]
    command = f"{shlex.join(arguments)} {redirection}"
    process = subprocess.run(command, shell=True, capture_output=True, text=True, cwd=ROOT)
    assert (process.returncode, process.stderr.partition(": No space")[0]) == (
        status,
        expected_error,
    )
