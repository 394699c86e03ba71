"""The subcommands of dev.py. Standard library only, Python 3.9 syntax."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import system_packages
from virtual_environment import get_executable, prepare_environment

USAGE = """Usage: python packaging/dev.py run | test | lint | benchmark | bundle | smoke

Each command creates the virtual environment .venv and installs what is missing. Further arguments
are passed to ssdesk (run) or to pytest (test, benchmark, smoke)."""
PROJECT_ROOT = Path(__file__).resolve().parent.parent
# Each worker loads Qt and the scientific libraries, and some tests start processes of their own.
PARALLEL_OPTIONS = ("--numprocesses=logical", "--maxprocesses=4", "--dist=worksteal")


def install_dependencies(*extras: str) -> None:
    system_packages.ensure_qt_libraries()
    prepare_environment(PROJECT_ROOT, extras)


def run_program(name: str, *arguments: str, working_directory: Path | None = PROJECT_ROOT) -> None:
    """Run the executable `name` from .venv, and exit with its status if it fails."""
    executable = get_executable(PROJECT_ROOT / ".venv", name)
    if exit_status := subprocess.call([executable, *arguments], cwd=working_directory):
        sys.exit(exit_status)


def run_application(arguments: list[str]) -> None:
    install_dependencies()
    run_program("python", "-m", "ssdesk", *arguments, working_directory=None)


def run_tests(arguments: list[str]) -> None:
    install_dependencies("test")
    run_program("python", "-m", "pytest", *PARALLEL_OPTIONS, *arguments)


def run_linters(_: list[str]) -> None:
    install_dependencies("lint", "test")
    run_program("ruff", "check", ".")
    run_program("ruff", "format", "--check", ".")
    run_program("mypy")
    run_program("lint-imports")


def run_benchmarks(arguments: list[str]) -> None:
    install_dependencies("benchmark", "test")
    run_program("python", "-m", "pytest", "-s", *(arguments or ["tests/benchmarks"]))


def build_bundle(_: list[str]) -> None:
    system_packages.ensure_programs({"objdump": "binutils"})
    install_dependencies("bundle")
    run_program("python", "packaging/bundle.py")


def run_smoke_tests(arguments: list[str]) -> None:
    system_packages.ensure_programs(
        {"Xvfb": "xvfb", "xdotool": "xdotool", "git": "git", "gcc": "build-essential"}
    )
    install_dependencies("bundle", "test")
    run_program("python", "-m", "pytest", *PARALLEL_OPTIONS, "tests/installation", *arguments)


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "run": run_application,
    "test": run_tests,
    "lint": run_linters,
    "benchmark": run_benchmarks,
    "bundle": build_bundle,
    "smoke": run_smoke_tests,
}


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in COMMANDS:
        sys.exit(USAGE)
    try:
        COMMANDS[arguments[0]](arguments[1:])
    except KeyboardInterrupt:
        sys.exit(130)
