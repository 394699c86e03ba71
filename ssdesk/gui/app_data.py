"""The application data directory: preferences, recent files and directory locks."""

import os
from pathlib import Path

from PySide6.QtCore import QLockFile, QSettings, QStandardPaths

_MAX_RECENT_FILES = 8


def get_app_data_directory() -> Path:
    """Return $SSDESK_HOME, or a subdirectory of the platform's data location."""
    base = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(os.environ.get("SSDESK_HOME") or Path(base) / "ssdesk")


def open_preferences() -> QSettings:
    return QSettings(str(get_app_data_directory() / "preferences.ini"), QSettings.Format.IniFormat)


def get_recent_files() -> list[Path]:
    stored = open_preferences().value("recent", [], type=list)
    return [Path(name) for name in stored] if isinstance(stored, list) else []


def add_recent_file(path: Path) -> None:
    paths = dict.fromkeys([path.absolute(), *get_recent_files()])
    open_preferences().setValue(
        "recent", [str(recent_path) for recent_path in paths][:_MAX_RECENT_FILES]
    )


def create_directory_lock(directory: Path) -> QLockFile:
    """Return a lock that is held for as long as a live process uses `directory`."""
    lock = QLockFile(str(directory / "lock"))
    lock.setStaleLockTime(0)  # Stale only when its owner has exited, never by age.
    return lock
