"""No command replaces content that it has not read, nor a project's source."""

import json
import os
import shlex
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from ssdesk.cli import runs as runs_module
from ssdesk.cli.main import main
from ssdesk.project.labels import Annotation
from ssdesk.project.project import ReportNotes
from ssdesk.project.storage import lock_project, open_project, save_project
from ssdesk.project.training import run_labeller
from tests.projects import make_project, make_project_with_run, make_tree_frame
from tests.shared_data import ROOT

LABEL = "label --method two-phase"
PROJECT_PATH = Path("work.ssdesk")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_tree_frame().to_csv("woods.csv", index=False)


def run_command(command_line):
    return main(shlex.split(command_line))


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_rejected(command_line):
    expected = read_files()
    assert run_command(command_line) == 2
    assert read_files() == expected


def call_during_next_run(monkeypatch, action):
    original = run_labeller

    def run_after_action(*arguments):
        monkeypatch.setattr(runs_module, "run_labeller", original)
        action()
        return original(*arguments)

    monkeypatch.setattr(runs_module, "run_labeller", run_after_action)


@pytest.mark.parametrize("file_name", ["work.ssdesk", "woods.csv"])
def test_labels_saved_during_a_run_are_kept(monkeypatch, file_name):
    save_project(make_project_with_run(), PROJECT_PATH)
    labels = tuple(Annotation(row, "ash", "queue") for row in range(50, 100))
    edited_project = make_project_with_run().with_annotations(labels)
    call_during_next_run(monkeypatch, lambda: save_project(edited_project, PROJECT_PATH))
    assert run_command(f"{LABEL} {file_name} --seed 5 --save work.ssdesk") == 0
    project = open_project(PROJECT_PATH)
    assert project.edits.annotations == labels
    assert [(run.number, project.is_stale(run)) for run in project.runs] == [(1, True), (2, True)]
    assert set(read_files()) == {PROJECT_PATH, Path("woods.csv")}


def test_a_project_created_during_a_run_keeps_its_run(monkeypatch):
    call_during_next_run(
        monkeypatch, lambda: save_project(make_project_with_run("mrmr"), PROJECT_PATH)
    )
    assert run_command(f"{LABEL} woods.csv --save work.ssdesk") == 0
    assert [run.number for run in open_project(PROJECT_PATH).all_runs] == [2, 1]


def test_concurrent_commands_keep_every_run(tmp_path, tmp_path_factory):
    path, temp_directory = tmp_path / PROJECT_PATH, tmp_path_factory.mktemp("temp")
    save_project(make_project_with_run(), path)
    command = [sys.executable, "-m", "ssdesk", *LABEL.split(), path, "--save", path, "--seed"]
    environment = os.environ | {"TMPDIR": str(temp_directory)}
    with lock_project(path):
        processes = [subprocess.Popen([*command, seed], cwd=ROOT, env=environment) for seed in "12"]
        while len(list(temp_directory.glob("*/sidecar-path"))) < 2:  # Until both wait for the lock.
            assert [process.poll() for process in processes] == [None, None]
            time.sleep(0.05)
    assert [process.wait() for process in processes] == [0, 0]
    runs = open_project(path).runs
    assert [run.number for run in runs] == [1, 2, 3]
    assert {run.pipeline_config.method.seed for run in runs[1:]} == {1, 2}
    assert set(read_files()) == {PROJECT_PATH, Path("woods.csv")}


def test_the_run_is_saved_elsewhere_if_the_table_was_replaced(monkeypatch, capsys):
    save_project(make_project_with_run(), PROJECT_PATH)
    other_project = make_project(make_tree_frame(seed=1))
    call_during_next_run(monkeypatch, lambda: save_project(other_project, PROJECT_PATH))
    assert run_command(f"{LABEL} work.ssdesk --save work.ssdesk") == 2
    assert "work-conflict-1.ssdesk" in capsys.readouterr().err
    assert open_project(PROJECT_PATH).fingerprint == other_project.fingerprint
    assert len(open_project(Path("work-conflict-1.ssdesk")).runs) == 2


def write_truncated_project(path):
    save_project(make_project_with_run(), path)
    path.write_bytes(path.read_bytes()[:-100])


def write_newer_project(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("project.json", json.dumps({"format": 99, "content": None}))


@pytest.mark.parametrize("command", [LABEL, "select --method mrmr"])
@pytest.mark.parametrize(
    "write_target",
    [
        write_truncated_project,
        write_newer_project,
        lambda path: path.write_text("not a project"),
        lambda path: save_project(make_project(make_tree_frame(seed=1)), path),
    ],
    ids=["damaged", "newer", "text", "other-table"],
)
def test_save_rejects_a_file_that_it_cannot_add_to(command, write_target):
    write_target(PROJECT_PATH)
    assert_rejected(f"{command} woods.csv --save work.ssdesk --out out.csv")


def test_save_rejects_to_replace_the_notes_of_another_project():
    for name in ("other", "work"):
        save_project(
            replace(make_project_with_run(), report=ReportNotes(name)), Path(f"{name}.ssdesk")
        )
    assert_rejected(f"{LABEL} other.ssdesk --save work.ssdesk")


def test_save_rejects_options_that_drop_renamed_classes():
    save_project(make_project_with_run().rename_classes(["ash"], "oak"), PROJECT_PATH)
    assert_rejected(f"{LABEL} work.ssdesk --target bark --save work.ssdesk")


def test_repeated_commands_accumulate_runs_and_keep_notes():
    assert run_command("select woods.csv --method mrmr --save work.ssdesk") == 0
    save_project(replace(open_project(PROJECT_PATH), report=ReportNotes("Title")), PROJECT_PATH)
    for options in ("", "", "--seed 3", "--method cluster-label", "--ignore noise"):
        assert run_command(f"{LABEL} woods.csv {options} --save work.ssdesk") == 0
    project = open_project(PROJECT_PATH)
    assert [run.number for run in project.all_runs] == [2, 3, 4, 5, 1]
    assert project.report.title == "Title"
    assert not project.is_stale(project.runs[-1])


def move_source(path):
    Path("archive").mkdir()
    return path.rename(Path("archive", f"renamed{path.suffix}"))


def edit_source(path):
    frame = make_tree_frame()
    frame.loc[100, "species"] = "ash"
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False)
    return path


def move_and_edit_source(path):
    Path("archive").mkdir()
    return edit_source(path.rename(Path("archive", path.name)))


@pytest.mark.parametrize("change", [Path, move_source, edit_source, move_and_edit_source])
def test_no_output_replaces_the_source_of_a_project(change):
    make_tree_frame().to_excel("book.xlsx", index=False)
    assert run_command(f"{LABEL} book.xlsx --save work.ssdesk") == 0
    path = change(Path("book.xlsx"))
    for command in (
        f"{LABEL} work.ssdesk --out",
        f"{LABEL} work.ssdesk --report",
        "select work.ssdesk --method mrmr --out",
        "apply work.ssdesk woods.csv --out",
        "study work.ssdesk --jobs 1 --out",
        "study work.ssdesk --jobs 1 --report",
    ):
        assert_rejected(f"{command} {path}")


def test_a_renamed_and_edited_text_source_is_rejected():
    save_project(make_project_with_run(), PROJECT_PATH)
    assert_rejected(f"{LABEL} work.ssdesk --out {edit_source(move_source(Path('woods.csv')))}")


def test_the_source_of_a_format_1_project_is_rejected():
    path = ROOT / "tests" / "project" / "formats" / "version-1.ssdesk"
    source = open_project(path).table.source
    Path("renamed.csv").write_bytes(source.data)
    Path(source.name).write_bytes(b"edited")
    for name in ("renamed.csv", source.name):
        assert_rejected(shlex.join([*LABEL.split(), str(path), "--out", name]))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_export_with_the_name_of_the_source_can_be_repeated(suffix):
    Path("results").mkdir()
    source_path = edit_source(Path(f"book{suffix}"))
    for name in (source_path, source_path, PROJECT_PATH):
        assert run_command(f"{LABEL} {name} --save work.ssdesk --out results/{source_path}") == 0


@pytest.mark.parametrize("character", ["a", "é", "表", "😀"])
def test_every_output_accepts_a_name_of_255_bytes(character):
    def build_name(suffix):
        count, padding = divmod(255 - len(suffix), len(character.encode()))
        return character * count + "x" * padding + suffix

    names = [build_name(suffix) for suffix in (".xlsx", ".html", ".ssdesk", ".csv")]
    assert run_command(f"{LABEL} woods.csv --out {names[0]} --report {names[1]}") == 0
    assert run_command(f"{LABEL} woods.csv --save {names[2]}") == 0
    assert run_command(f"apply {names[2]} woods.csv --out {names[3]}") == 0
    assert {path.name for path in read_files()} == {"woods.csv", *names}


def test_a_run_with_another_threshold_is_added(capsys):
    for threshold in ("90%", "70%"):
        capsys.readouterr()
        command_line = f"{LABEL} woods.csv --threshold {threshold} --save work.ssdesk --json"
        assert run_command(command_line) == 0
    project = open_project(PROJECT_PATH)
    assert ([run.threshold for run in project.runs], project.threshold) == ([0.9, 0.7], 0.7)
    assert json.loads(capsys.readouterr().out)["run"] == 2
