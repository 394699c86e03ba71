"""Temporary files are removed after a kill, and only then."""

import os
import subprocess
import sys
import tempfile

import pytest

from ssdesk.cli.main import main
from ssdesk.data.files import atomic_write, build_file_name
from ssdesk.data.scratch import (
    create_scratch_directory,
    keep_scratch_directory,
    remove_abandoned_files,
)
from tests.shared_data import ROOT

WRITER_SCRIPT = """
import sys
from pathlib import Path
from ssdesk.data.files import atomic_write
from ssdesk.data.scratch import create_scratch_directory, lock_output

path = Path(sys.argv[1])
with create_scratch_directory() as directory, lock_output(path, int), atomic_write(path) as file:
    (directory / "rows").write_text("row data")
    file.write(b"new")
    print("ready", flush=True)
    input()
"""


@pytest.fixture
def temp_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("temp")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def writer(temp_directory, tmp_path):
    """A process that is paused in the middle of atomic_write out.csv."""
    (tmp_path / "out.csv").write_bytes(b"old")
    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "out.csv"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        process.kill()


def test_any_command_removes_the_files_of_a_killed_process(writer, temp_directory, tmp_path):
    writer.kill()
    writer.wait()
    assert len(list(tmp_path.iterdir())) == 3
    assert any(temp_directory.glob("*/rows"))
    assert main(["inspect", str(tmp_path / "missing.csv")]) == 2
    assert list(temp_directory.iterdir()) == []
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out.csv": b"old"}


def test_files_of_a_live_process_are_kept(writer, temp_directory, tmp_path):
    expected = {*temp_directory.rglob("*"), *tmp_path.iterdir()}
    remove_abandoned_files()
    assert {*temp_directory.rglob("*"), *tmp_path.iterdir()} == expected
    writer.communicate("\n")
    assert list(temp_directory.iterdir()) == []
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out.csv": b"new"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no user ids")
def test_files_of_another_user_are_kept(writer, temp_directory, tmp_path, monkeypatch):
    writer.kill()
    writer.wait()
    expected = {*temp_directory.rglob("*"), *tmp_path.iterdir()}
    other_user_id = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user_id)
    remove_abandoned_files()
    assert {*temp_directory.rglob("*"), *tmp_path.iterdir()} == expected


def test_unrelated_and_kept_directories_are_not_removed(temp_directory):
    for name in ("ssdesk-0.1.0", "other"):
        (temp_directory / name).mkdir()
        (temp_directory / f"{name}.lock").touch()
    with create_scratch_directory() as directory:
        (directory / "cells.jsonl").touch()
        kept_directory = keep_scratch_directory(directory, "ssdesk-study-")
    remove_abandoned_files()
    assert (kept_directory / "cells.jsonl").exists()
    assert len(list(temp_directory.iterdir())) == 5


def test_an_unusable_temp_directory_does_not_prevent_a_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "file"))
    remove_abandoned_files()
    with atomic_write(tmp_path / "out.csv") as file:
        file.write(b"new")
    assert (tmp_path / "out.csv").read_bytes() == b"new"


def test_a_file_name_is_truncated_at_a_character_boundary():
    assert build_file_name("表" * 100, ".csv") == "表" * 83 + ".csv"
    assert build_file_name("short", ".csv") == "short.csv"
