"""--text-model and --report-without-words."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from ssdesk.cli.main import main
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.text.known_models import ENGLISH_MODEL, MULTILINGUAL_MODEL
from ssdesk.data.text.model_files import fetch_hub_files
from ssdesk.project.command import format_run_command
from ssdesk.project.storage import open_project
from tests.evaluation.helpers import make_payments

LABEL = "label --method two-phase"
STUDY = "study --methods forest --folds 2 --jobs 1"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame, y_true = make_payments(150)
    frame["class"] = np.where(np.arange(150) < 45, y_true, None)
    frame.to_csv("payments.csv", index=False)
    frame.assign(merchant="это платёж для магазина " + frame.merchant).to_csv("ru.csv", index=False)
    frame.drop(columns="merchant").to_csv("numbers.csv", index=False)

    def run_command(command_line):
        assert main([*shlex.split(command_line), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_command


def test_json_names_the_model(run_command):
    assert run_command(f"{LABEL} payments.csv")["text_model"] == ENGLISH_MODEL.id
    assert run_command(f"{LABEL} numbers.csv")["text_model"] is None


@pytest.mark.parametrize("command", [LABEL, "select --method mrmr"])
def test_model_is_kept_in_the_project_and_its_command(command, run_command):
    expected = run_command(f"{command} payments.csv --text-model none --save p.ssdesk")
    assert expected["text_model"] == run_command(f"{command} p.ssdesk")["text_model"] == "none"
    project = open_project(Path("p.ssdesk"))
    repeated_command = format_run_command(project, project.all_runs[0])
    assert run_command(repeated_command.removeprefix("ssdesk ")) == expected


def test_directory_is_stored_as_an_absolute_path(run_command):
    fetch_hub_files(ENGLISH_MODEL.id, NULL_REPORTER).directory.copy("local")
    output = run_command(f"{LABEL} payments.csv --text-model local --save p.ssdesk")
    assert output["text_model"] == "local"
    assert open_project(Path("p.ssdesk")).text_model == str(Path("local").resolve())


@pytest.mark.usefixtures("run_command")
@pytest.mark.parametrize("command", [LABEL, "select", STUDY])
def test_directory_without_a_model_is_rejected(command, capsys):
    Path("empty").mkdir()
    assert main(shlex.split(f"{command} payments.csv --text-model empty")) == 2
    assert "model.safetensors" in capsys.readouterr().err


@pytest.mark.parametrize("command", [LABEL, STUDY])
@pytest.mark.parametrize(
    ("arguments", "is_suggested"),
    [("ru.csv", True), ("ru.csv --text-model none", False), ("payments.csv", False)],
)
def test_multilingual_model_is_suggested(command, arguments, is_suggested, run_command):
    notices = " ".join(run_command(f"{command} {arguments}")["notices"])
    assert (MULTILINGUAL_MODEL.id in notices) == is_suggested
    assert (f"{MULTILINGUAL_MODEL.size_mb} MB" in notices) == is_suggested


@pytest.mark.parametrize(("option", "has_words"), [("", True), ("--report-without-words", False)])
def test_report_without_words(option, has_words, run_command):
    run_command(f"label payments.csv --method ant-rules --report r.html {option}")
    report = Path("r.html").read_text("utf-8").casefold()
    assert any(word in report for word in ("bakery", "pizza", "taxi", "printer")) == has_words
