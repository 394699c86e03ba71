"""Discovery of installed Python interpreters. Standard library only, Python 3.9 syntax."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MIN_VERSION = "3.14"
LATEST_VERSION = "3.15"
PROBE_TIMEOUT_SECONDS = 60
# Prints the fields of Interpreter, in order. _base_executable is outside any virtual environment.
_PROBE_SCRIPT = """
import importlib.util, json, sys, sysconfig
print(json.dumps([
    sys._base_executable,
    "%d.%d" % sys.version_info[:2],
    sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED"),
    importlib.util.find_spec("ensurepip") is not None,
    sysconfig.get_config_var("CC"),
    sysconfig.get_path("include"),
]))
"""


class Interpreter(NamedTuple):
    executable: str
    version: str  # "major.minor"
    has_standard_abi: bool  # CPython with the GIL, which PySide6's wheels require.
    has_ensurepip: bool
    compiler_command: str | None  # None on Windows.
    include_directory: str


def parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def read_preferred_version(project_root: Path) -> str:
    return (project_root / ".python-version").read_text("utf-8").strip()


def probe_interpreter(*command: str | Path) -> Interpreter | None:
    """Run `command` as a Python interpreter. Return None if it fails or is unsupported.

    A file name proves nothing: a pyenv shim exists for every installed version, but exits with an
    error unless that version is selected.
    """
    try:
        output = subprocess.check_output(
            [*command, "-I", "-c", _PROBE_SCRIPT],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PROBE_TIMEOUT_SECONDS,
        )
        interpreter = Interpreter(*json.loads(output))
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
    is_recent = parse_version(interpreter.version) >= parse_version(MIN_VERSION)
    return interpreter if is_recent and interpreter.has_standard_abi else None


def iter_candidate_commands(version: str) -> Iterator[list[str]]:
    """Yield the commands that may start Python `version`, in order of preference."""
    yield [sys.executable]
    for directory in os.get_exec_path():
        if executable := shutil.which(f"python{version}", path=directory):
            yield [executable]
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for path in sorted(pyenv_root.glob(f"versions/*/bin/python{version}")):
        yield [str(path)]
    if sys.platform == "win32":
        yield ["py", f"-{version}"]


def find_interpreter(version: str) -> Interpreter | None:
    for command in iter_candidate_commands(version):
        interpreter = probe_interpreter(*command)
        if interpreter and interpreter.version == version:
            return interpreter
    return None


def select_interpreter(preferred_version: str) -> Interpreter:
    """Return Python `preferred_version`, else the running interpreter, else LATEST_VERSION."""
    interpreter = (
        find_interpreter(preferred_version)
        or probe_interpreter(sys.executable)
        or find_interpreter(LATEST_VERSION)
    )
    if not interpreter:
        sys.exit(
            f"ssdesk requires CPython {MIN_VERSION} or later (not a free-threaded build). This is "
            f"Python {sys.version.split()[0]}, and no working python{preferred_version} or "
            f"python{LATEST_VERSION} is on PATH. Install Python {preferred_version}."
        )
    return interpreter
