"""Output path validation, atomic writes, and user errors for failed file operations."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from ssdesk.core.errors import UserError
from ssdesk.data.scratch import reserve_partial_path

type TableFormat = Literal["csv", "tsv", "xlsx", "parquet", "jsonl"]

_TABLE_FORMATS: dict[str, TableFormat] = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_MAX_NAME_BYTES = 255


def check_output(path: Path, *inputs: Path | None) -> None:
    """Reject a `path` that is not writable or is one of `inputs`, before any work starts."""
    try:
        if path.exists() and any(p and p.exists() and path.samefile(p) for p in inputs):
            raise UserError(
                f"{path.name} is the input file, which ssdesk never overwrites.",
                "Choose another name.",
            )
        if path.is_dir():
            raise UserError(f"{path} is a directory.", "Give the name of a file.")
        if not path.parent.is_dir():
            raise UserError(f"The directory {path.parent} does not exist.", "Choose another one.")
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a regular file.", "Give the name of a file.")
    except OSError as error:
        raise make_write_error(path, error) from error
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise UserError(f"{path} cannot be written: it is read-only.", "Choose another path.")


def make_read_error(path: Path, error: OSError, remedy: str) -> UserError:
    return UserError(f"{path} could not be read: {_describe_os_error(error)}.", remedy)


def _describe_os_error(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def make_write_error(path: Path, error: OSError) -> UserError:
    return UserError(
        f"{path} could not be written: {_describe_os_error(error)}.",
        "Free disk space, close any program that has it open, or choose another path.",
    )


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a temporary file in the same directory, fsync it, then rename it to `path`."""
    check_output(path)
    target = path.resolve()  # Replaces a symlink's target, not the symlink.
    try:
        with reserve_partial_path(target.parent) as partial_path:
            with partial_path.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial_path.replace(target)
    except OSError as error:
        raise make_write_error(path, error) from error


def build_file_name(stem: str, suffix: str) -> str:
    """`stem + suffix`, with `stem` truncated so that the name has at most 255 bytes."""
    while len(os.fsencode(stem + suffix)) > _MAX_NAME_BYTES:
        stem = stem[:-1]
    return stem + suffix


def get_table_format(path: Path) -> TableFormat:
    """Raises UserError for a suffix of no format that ssdesk writes."""
    if (table_format := _TABLE_FORMATS.get(path.suffix.lower())) is None:
        cause = f"ssdesk does not export {path.suffix} files."
        raise UserError(
            cause if path.suffix else f"The output file {path.name} has no suffix.",
            "Use .csv, .tsv, .xlsx, .parquet or .jsonl.",
        )
    return table_format
