"""Linux packages that pip cannot install. Standard library only, Python 3.9 syntax.

As root they are installed. Any other user gets the installation command as an error message.
"""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys

# Each library that Qt loads, and the Debian or Ubuntu package that provides it.
QT_LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
}


def ensure_qt_libraries() -> None:
    missing = [name for name in QT_LIBRARIES if sys.platform == "linux" and not _can_load(name)]
    if missing and shutil.which("dnf"):
        _run_as_root([["dnf", "install", "-y", *(f"{name}()(64bit)" for name in missing)]], "Qt")
    elif missing:
        install_packages([QT_LIBRARIES[name] for name in missing], f"Qt ({', '.join(missing)})")


def ensure_programs(packages: dict[str, str]) -> None:
    """Install the programs that are not on PATH. `packages` maps each to its Debian package."""
    missing = [name for name in packages if sys.platform == "linux" and not shutil.which(name)]
    if missing:
        install_packages([packages[name] for name in missing], ", ".join(missing))


def install_packages(packages: list[str], purpose: str) -> None:
    if not shutil.which("apt-get"):
        sys.exit(f"Install your system's packages for {purpose}. Debian's: {' '.join(packages)}")
    install_command = ["apt-get", "install", "-y", "--no-install-recommends", *packages]
    _run_as_root([["apt-get", "update"], install_command], purpose)


def _run_as_root(commands: list[list[str]], purpose: str) -> None:
    if os.geteuid() != 0:
        command_line = " && ".join(f"sudo {shlex.join(command)}" for command in commands)
        sys.exit(
            f"System packages are missing for {purpose}. Run this, then retry:\n\n  {command_line}"
        )
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    # Only the last exit status counts: apt-get update fails if any one source is unreachable.
    if [subprocess.call(command, env=environment) for command in commands][-1]:
        sys.exit(f"The system packages for {purpose} could not be installed.")


def _can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
