"""Interpreter selection and .venv handling, against shell scripts that imitate Python."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import interpreters
from tests.shared_data import ROOT
from virtual_environment import prepare_environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fakes are shell scripts")

# Handles the probe (-I), `-m venv --clear DIRECTORY` and `-m pip`, and logs the last two.
FAKE_PYTHON = """#!/bin/sh
PATH=/usr/bin:/bin
if [ "$1" = -I ]; then echo '{probe_output}'; exit; fi
echo "$*" >> '{log_path}'
if [ "$2" = pip ]; then exit "${{FAKE_PIP_STATUS:-0}}"; fi
rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python" && touch "$4/bin/pip" "$4/pyvenv.cfg"
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class FakeMachine:
    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch = root, monkeypatch
        self.project_root = root / "project"
        self.environment = self.project_root / ".venv"
        self.log_path = root / "commands.log"
        self.compiler_path = write_script(root / "bin" / "cc", "")
        self.header_path = root / "Python.h"
        self.project_root.mkdir()
        (self.project_root / ".python-version").write_text("3.14\n")
        for path in (self.project_root / "pyproject.toml", self.log_path, self.header_path):
            path.touch()
        monkeypatch.setenv("PATH", f"{root / 'shims'}:{root / 'bin'}")
        monkeypatch.setenv("PYENV_ROOT", str(root / "pyenv"))
        monkeypatch.delenv("CC", raising=False)

    def install_python(self, version, directory="bin", has_standard_abi=True):
        path = self.root / directory / f"python{version}"
        fields = [str(path), version, has_standard_abi, True, "cc -pthread", str(self.root)]
        script = FAKE_PYTHON.format(probe_output=json.dumps(fields), log_path=self.log_path)
        return write_script(path, script)

    def prepare(self, launcher_version, extras=()):
        """Return the venv and pip commands that prepare_environment ran."""
        launcher = self.install_python(launcher_version, "launcher")
        self.log_path.write_text("")
        with self.monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(launcher))
            prepare_environment(self.project_root, extras)
        return [line.split() for line in self.log_path.read_text().splitlines()]

    def get_environment_version(self):
        return interpreters.probe_interpreter(self.environment / "bin" / "python").version


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return FakeMachine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("launcher_version", "installed_versions", "expected_version"),
    [
        ("3.14", ["3.15"], "3.14"),
        ("3.15", ["3.14"], "3.14"),
        ("3.15", [], "3.15"),
        ("3.9", ["3.14", "3.15"], "3.14"),
        ("3.13", ["3.15"], "3.15"),
    ],
)
def test_interpreter_preference(machine, launcher_version, installed_versions, expected_version):
    for version in installed_versions:
        machine.install_python(version)
    machine.prepare(launcher_version)
    assert machine.get_environment_version() == expected_version


@pytest.mark.parametrize("shim_body", ["exit 127", "echo not json"])
@pytest.mark.parametrize("directory", ["bin", "pyenv/versions/3.14.8/bin"])
def test_failing_shim_is_skipped(machine, shim_body, directory):
    write_script(machine.root / "shims" / "python3.14", f"#!/bin/sh\n{shim_body}\n")
    machine.prepare("3.15")
    assert machine.get_environment_version() == "3.15"
    machine.install_python("3.14", directory)
    machine.prepare("3.15")
    assert machine.get_environment_version() == "3.14"


def test_free_threaded_build_is_skipped(machine):
    machine.install_python("3.14", has_standard_abi=False)
    machine.prepare("3.15")
    assert machine.get_environment_version() == "3.15"


def test_old_python_alone_is_rejected(machine):
    with pytest.raises(SystemExit, match=r"3\.14"):
        machine.prepare("3.13")
    assert not machine.environment.exists()


@pytest.mark.parametrize("defect", ["old_version", "missing_python", "missing_pip"])
def test_unusable_environment_is_replaced(machine, defect):
    expected_commands = machine.prepare("3.14")
    python = machine.environment / "bin" / "python"
    if defect == "old_version":
        machine.install_python("3.11").replace(python)
    else:
        python.with_name(defect.removeprefix("missing_")).unlink()
    assert machine.prepare("3.14") == expected_commands
    assert machine.get_environment_version() == "3.14"


def test_installation_is_repeated_only_when_requirements_change(machine):
    machine.prepare("3.14")
    assert machine.prepare("3.15") == []
    [command] = machine.prepare("3.14", ["test"])
    assert command[-1] == f"{machine.project_root}[test]"
    for pyproject_text in ("changed", ""):
        (machine.project_root / "pyproject.toml").write_text(pyproject_text)
        assert len(machine.prepare("3.14")) == 1


def test_failed_installation_is_retried(machine, monkeypatch):
    monkeypatch.setenv("FAKE_PIP_STATUS", "1")
    with pytest.raises(SystemExit, match="pip"):
        machine.prepare("3.14")
    monkeypatch.delenv("FAKE_PIP_STATUS")
    assert [command[1] for command in machine.prepare("3.14")] == ["pip"]


@pytest.mark.parametrize(
    ("version", "expected_options"), [("3.14", []), ("3.15", ["--no-binary=clevercsv"])]
)
def test_only_clevercsv_may_be_compiled(machine, version, expected_options):
    commands = [command for command in machine.prepare(version) if command[1] == "pip"]
    assert commands
    assert all("--only-binary=:all:" in command for command in commands)
    options = [option for command in commands for option in command if "--no-binary" in option]
    assert options == expected_options


@pytest.mark.parametrize(
    ("attribute", "expected_message"),
    [("compiler_path", "C compiler cc"), ("header_path", r"Python\.h")],
)
def test_missing_build_tool_is_reported_before_any_change(machine, attribute, expected_message):
    getattr(machine, attribute).unlink()
    with pytest.raises(SystemExit, match=expected_message):
        machine.prepare("3.15")
    assert machine.log_path.read_text() == ""
    machine.prepare("3.14")
    assert machine.get_environment_version() == "3.14"


@pytest.mark.parametrize("is_symlink", [False, True])
def test_foreign_directory_is_not_cleared(machine, is_symlink):
    directory = machine.root / "elsewhere" if is_symlink else machine.environment
    existing_file = write_script(directory / ("pyvenv.cfg" if is_symlink else "notes.txt"), "text")
    if is_symlink:
        machine.environment.symlink_to(directory)
    with pytest.raises(SystemExit, match="Cannot replace"):
        machine.prepare("3.14")
    assert existing_file.read_text() == "text"


def test_probe_describes_the_running_interpreter():
    interpreter = interpreters.probe_interpreter(sys.executable)
    assert interpreters.parse_version(interpreter.version) == sys.version_info[:2]
    assert Path(interpreter.executable).is_file()


@pytest.mark.parametrize(
    "module", ["dev", "dev_commands", "interpreters", "system_packages", "virtual_environment"]
)
def test_launcher_modules_parse_as_python_3_9(module):
    source = (ROOT / "packaging" / f"{module}.py").read_text("utf-8")
    assert ast.parse(source, feature_version=(3, 9)).body


def test_unknown_command_prints_usage():
    command = [sys.executable, ROOT / "packaging" / "dev.py", "unknown"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr.split()[0]) == (1, "Usage:")
