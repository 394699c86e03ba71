"""Creation of .venv and installation into it. Standard library only, Python 3.9 syntax."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import interpreters
import system_packages
from interpreters import Interpreter

CONSTRAINTS_PATH = Path(__file__).resolve().parent / "constraints.txt"
# The only dependency that may be compiled, and the last Python for which it has a wheel.
SOURCE_PACKAGE = "clevercsv"
MAX_WHEEL_VERSION = "3.14"


def get_executable(environment: Path, name: str = "python") -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def needs_source_build(interpreter: Interpreter) -> bool:
    max_version = interpreters.parse_version(MAX_WHEEL_VERSION)
    return interpreters.parse_version(interpreter.version) > max_version


def describe_source_build(interpreter: Interpreter) -> str:
    return (
        f"{SOURCE_PACKAGE} has no wheel for Python {interpreter.version}, so it must be compiled. "
        f"Python {MAX_WHEEL_VERSION} needs no compiler, and is used if it is installed."
    )


def check_build_tools(interpreter: Interpreter) -> None:
    """Exit if SOURCE_PACKAGE must be compiled and the C compiler or Python.h is missing."""
    if not needs_source_build(interpreter):
        return
    missing_tools = []
    compiler_arguments = shlex.split(os.environ.get("CC") or interpreter.compiler_command or "")
    if compiler_arguments and not shutil.which(compiler_arguments[0]):
        missing_tools.append(f"the C compiler {compiler_arguments[0]} (Debian: build-essential)")
    header = Path(interpreter.include_directory, "Python.h")
    if not header.is_file():
        missing_tools.append(f"the header {header} (Debian: python{interpreter.version}-dev)")
    if missing_tools:
        sys.exit(f"Missing: {' and '.join(missing_tools)}.\n{describe_source_build(interpreter)}")


def create_environment(environment: Path, interpreter: Interpreter) -> None:
    """Create a virtual environment at `environment`, replacing any that is there."""
    is_occupied = environment.is_file() or any(environment.glob("*"))
    if environment.is_symlink() or (is_occupied and not (environment / "pyvenv.cfg").is_file()):
        sys.exit(
            f"Cannot replace {environment}: it is a symbolic link or has no pyvenv.cfg. "
            "Move or delete it, then try again."
        )
    check_build_tools(interpreter)
    if not interpreter.has_ensurepip:
        system_packages.install_packages(
            [f"python{interpreter.version}-venv"], "Python's venv module"
        )
    action = "Replacing" if is_occupied else "Creating"
    print(
        f"{action} {environment} with Python {interpreter.version} ({interpreter.executable}).",
        flush=True,
    )
    if subprocess.call([interpreter.executable, "-m", "venv", "--clear", environment]):
        sys.exit(f"{interpreter.executable} could not create {environment}.")


def ensure_environment(environment: Path, preferred_version: str) -> Interpreter:
    """Reuse `environment` if it runs the selected Python version and has pip, else create it."""
    current = interpreters.probe_interpreter(get_executable(environment))
    if current and current.version == preferred_version:
        selected = current
    else:
        selected = interpreters.select_interpreter(preferred_version)
    has_pip = any(get_executable(environment).parent.glob("pip*"))
    if not (current and current.version == selected.version and has_pip):
        create_environment(environment, selected)
    return selected


def run_pip_install(environment: Path, *arguments: str) -> int:
    """Install at the pinned versions and return pip's exit status. Its progress is not captured."""
    command = [get_executable(environment), "-m", "pip", "install", "--disable-pip-version-check"]
    options = ["--constraint", CONSTRAINTS_PATH, "--only-binary=:all:"]
    return subprocess.call([*map(str, command + options), *arguments])


def install_requirement(environment: Path, interpreter: Interpreter, *requirement: str) -> None:
    """Install `requirement` (pip arguments), with wheels for everything but SOURCE_PACKAGE."""
    if needs_source_build(interpreter):
        # Compiled first, so that a broken toolchain fails before the large downloads start.
        print(describe_source_build(interpreter), flush=True)
        source_option = f"--no-binary={SOURCE_PACKAGE}"
        if run_pip_install(environment, source_option, "--no-deps", SOURCE_PACKAGE):
            sys.exit(
                f"pip could not install {SOURCE_PACKAGE}; see its error above. The build requires "
                f"the package index, a C compiler and the headers of Python {interpreter.version}."
            )
    if run_pip_install(environment, *requirement):
        sys.exit(
            "pip failed; see its error above. The installation requires the package index, and a "
            f"wheel of each dependency for Python {interpreter.version} on this platform "
            "(on Linux, glibc 2.34 or later)."
        )


def prepare_environment(project_root: Path, extras: Sequence[str]) -> None:
    """Install the project and its `extras` into `project_root`/.venv, unless already current."""
    environment = project_root / ".venv"
    interpreter = ensure_environment(environment, interpreters.read_preferred_version(project_root))
    inputs = (project_root / "pyproject.toml").read_bytes() + CONSTRAINTS_PATH.read_bytes()
    digest = hashlib.sha256(inputs + bytes(project_root)).hexdigest()[:12]
    stamps = [environment / f"installed-{name}-{digest}" for name in ("ssdesk", *extras)]
    if all(stamp.exists() for stamp in stamps):
        return
    for stamp in list(environment.glob("installed-*")):
        if not stamp.name.endswith(digest):
            stamp.unlink()
    print(f"Installing dependencies into {environment}. This takes a minute or two.", flush=True)
    requirement = f"{project_root}[{','.join(extras)}]" if extras else str(project_root)
    install_requirement(environment, interpreter, "--editable", requirement)
    for stamp in stamps:
        stamp.touch()
