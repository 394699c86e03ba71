"""Temporary files and lock files, and their removal after the owning process was killed.

A process holds `ssdesk-TOKEN.lock` in the temp directory for as long as `ssdesk-TOKEN/` exists. The
operating system releases that lock when the process dies, so a lock that can be acquired marks an
abandoned directory. A file beside an output is recorded in such a directory before it is created.

Every command imports this module at start-up, so filelock is imported on first use.
"""

import hashlib
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_TOKEN_BYTES = 16
_LOCK_PATTERN = re.compile(r"ssdesk-[0-9a-f]{32}\.lock")
_SIDECAR_PATTERN = re.compile(r"\.ssdesk-[0-9a-f]{32}\.(part|lock)")
_RECORD_NAME = "sidecar-path"
_POLL_SECONDS = 0.05


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a private directory, removed on exit or at the next start. Raises OSError."""
    directory = Path(tempfile.gettempdir(), f"ssdesk-{secrets.token_hex(_TOKEN_BYTES)}")
    with _hold_lock(directory.with_suffix(".lock"), mode=0o600):
        try:
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def keep_scratch_directory(directory: Path, prefix: str) -> Path:
    """Exempt a scratch directory from removal by renaming it, and return its new path."""
    return directory.rename(directory.with_name(f"{prefix}{secrets.token_hex(4)}"))


@contextmanager
def reserve_partial_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path in `directory`, whose file is removed on exit or at the next start."""
    path = directory / f".ssdesk-{secrets.token_hex(_TOKEN_BYTES)}.part"
    with _record_sidecar(path):
        try:
            yield path
        finally:
            with suppress(OSError):
                path.unlink()


@contextmanager
def lock_output(path: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Exclude other processes that lock `path`. `on_wait` is polled, and may raise to cancel.

    The lock file is beside the output, where other users and hosts find it too.
    """
    target = path.resolve()
    digest = hashlib.blake2b(os.fsencode(target.name.casefold()), digest_size=_TOKEN_BYTES)
    lock_path = target.with_name(f".ssdesk-{digest.hexdigest()}.lock")
    with _record_sidecar(lock_path), _hold_lock(lock_path, mode=0o666, on_wait=on_wait):
        yield


def remove_abandoned_files() -> None:
    """Remove the temporary files of this user's dead ssdesk processes. Never raises OSError."""
    with suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in entries:
            if _LOCK_PATTERN.fullmatch(entry.name):
                with suppress(OSError):  # Includes the timeout on a live process's lock.
                    _remove_if_abandoned(Path(entry.path))


def _remove_if_abandoned(lock_path: Path) -> None:
    if not _is_owned(lock_path, stat.S_ISREG):
        return
    directory = lock_path.with_suffix("")
    with _hold_lock(lock_path, mode=0o600, timeout=0):
        if _is_owned(directory, stat.S_ISDIR):
            with suppress(OSError):
                _remove_sidecar(Path(os.fsdecode((directory / _RECORD_NAME).read_bytes())))
            shutil.rmtree(directory, ignore_errors=True)


def _remove_sidecar(path: Path) -> None:
    if not (_SIDECAR_PATTERN.fullmatch(path.name) and _is_owned(path, stat.S_ISREG)):
        return
    if path.suffix == ".part":
        path.unlink()
    else:  # A live process may have taken the lock over. Releasing it removes the file.
        with _hold_lock(path, mode=0o666, timeout=0):
            pass


def _is_owned(path: Path, has_type: Callable[[int], bool]) -> bool:
    """Whether `path` itself, not a symlink's target, has the file type and is this user's."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return False
    # Windows has no user ids, and one temp directory per user.
    return has_type(status.st_mode) and (os.name == "nt" or status.st_uid == os.geteuid())


@contextmanager
def _record_sidecar(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # A full temp directory must not prevent a save elsewhere.
            directory = stack.enter_context(create_scratch_directory())
            (directory / _RECORD_NAME).write_bytes(os.fsencode(path.absolute()))
        yield


@contextmanager
def _hold_lock(
    path: Path, *, mode: int, timeout: float = -1, on_wait: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Hold a lock whose file is removed on release. A negative `timeout` waits indefinitely."""
    from filelock import FileLock

    def poll_cancellation() -> bool:
        on_wait()
        return False

    lock = FileLock(path, mode=mode, poll_interval=_POLL_SECONDS)
    with lock.acquire(timeout, cancel_check=poll_cancellation):
        try:
            yield
        finally:
            # Safe while held: a waiter that locks the unlinked inode retries. On Windows this
            # fails, and filelock removes the file itself.
            with suppress(OSError):
                path.unlink()
