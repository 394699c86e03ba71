"""The project writer and reader: a record as a zip of one JSON document and `.npy` arrays."""

import json
import os
import zipfile
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ssdesk import __version__
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import Arrays, FormatError, deserialize, serialize
from ssdesk.data.files import atomic_write, make_read_error

SUFFIX = ".ssdesk"
FORMAT = 2
# Twice the largest source, since a project holds both its bytes and its typed columns.
_MAX_UNCOMPRESSED_BYTES = 8 << 30
_MAX_DOCUMENT_BYTES = 1 << 30
_DOCUMENT_NAME = "project.json"
_MIN_DEDUPLICATED_BYTES = 1 << 10
_KEY_SAMPLE_SIZE = 64


class _ProgressStream:
    """A zip member that reports progress. numpy uses chunks for any object that is not a file."""

    def __init__(self, file: IO[bytes], reporter: ProgressReporter, stage: str) -> None:
        self._file, self._reporter, self._stage = file, reporter, stage

    def read(self, size: int) -> bytes:
        self._reporter.report_progress(0, self._stage)
        return self._file.read(size)

    def write(self, data: bytes) -> None:
        self._reporter.report_progress(0, self._stage)
        self._file.write(data)


def is_project(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def write_archive(path: Path, content: object, reporter: ProgressReporter = NULL_REPORTER) -> None:
    serialized, arrays = serialize(content)
    if aliases := _find_duplicate_arrays(arrays):
        _replace_array_names(serialized, aliases)
        arrays = {name: array for name, array in arrays.items() if name not in aliases}
    document = {"format": FORMAT, "written_by": f"ssdesk {__version__}", "content": serialized}
    document_bytes = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    total_size = len(document_bytes) + sum(array.nbytes + 256 for array in arrays.values())
    _check_size(path, len(document_bytes), total_size)
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_DOCUMENT_NAME, document_bytes)
        written_size = 0
        for name, array in arrays.items():
            member_name = f"arrays/{name}.npy"
            # Floats are not compressed: they hardly shrink, and would take most of a save's time.
            member = zipfile.ZipInfo(member_name) if array.dtype.kind == "f" else member_name
            subrange = reporter.create_subrange(written_size / total_size, 1)
            with archive.open(member, "w", force_zip64=array.nbytes > 1 << 30) as member_file:
                stream: Any = _ProgressStream(member_file, subrange, "Saving")
                np.lib.format.write_array(stream, array, allow_pickle=False)
            written_size += array.nbytes


def _find_duplicate_arrays(arrays: Arrays) -> dict[str, str]:
    """Map each name to that of an earlier array with the same bytes, if there is one.

    Runs of different processes have equal copies of a text encoder, of several megabytes each.
    Candidates are found by a sample of their elements, so that a large table is not hashed.
    """
    first_names: dict[Hashable, str] = {}
    aliases = {}
    for name, array in arrays.items():
        if array.nbytes < _MIN_DEDUPLICATED_BYTES:
            continue
        sample = array.flat[:: 1 + array.size // _KEY_SAMPLE_SIZE].tobytes()
        key = (array.dtype, array.shape, array.flags.f_contiguous, sample)
        first_name = first_names.setdefault(key, name)
        if first_name != name and arrays[first_name].tobytes("A") == array.tobytes("A"):
            aliases[name] = first_name
    return aliases


def _replace_array_names(value: Any, aliases: Mapping[str, str]) -> None:
    match value:
        case {"array": name} | {"bytes": name}:
            value.update(dict.fromkeys(value, aliases.get(name, name)))
        case {"fields": children} | {"map": children}:
            _replace_array_names(list(children.values()), aliases)
        case list() if not {dict, list}.isdisjoint(map(type, value)):
            for child in value:
                _replace_array_names(child, aliases)


def read_archive[T](
    path: Path, expected_type: type[T], reporter: ProgressReporter = NULL_REPORTER
) -> T:
    try:
        with zipfile.ZipFile(path) as archive:
            total_size = sum(member.file_size for member in archive.infolist())
            _check_size(path, archive.getinfo(_DOCUMENT_NAME).file_size, total_size)
            document = json.loads(archive.read(_DOCUMENT_NAME))
            if document["format"] > FORMAT:
                raise UserError(
                    f"{path.name} was saved by a newer ssdesk, in format {document['format']}.",
                    "Upgrade ssdesk to open it.",
                )
            arrays = _read_arrays(archive, total_size, reporter.create_subrange(0, 0.9))
        with translate_format_errors(path):
            content = _load_content(document, arrays, reporter.create_subrange(0.9, 1))
    except UserError:
        raise
    except OSError as error:
        is_file = os.path.isfile(path)  # noqa: PTH113  Path.is_file raises for some names.
        if is_file and not isinstance(error, PermissionError):
            raise _make_corruption_error(path) from error
        raise make_read_error(path, error, "Check the name and the folder.") from error
    except MemoryError as error:  # A corrupt array header can request any size.
        raise UserError(
            f"{path.name} needs more memory than is free, or is damaged.",
            "Close other programs and try again.",
        ) from error
    except Exception as error:  # zipfile and numpy raise many types, even tokenize.TokenError.
        raise _make_corruption_error(path) from error
    if not isinstance(content, expected_type):
        raise _make_corruption_error(path)
    return content


def _read_arrays(archive: zipfile.ZipFile, total_size: int, reporter: ProgressReporter) -> Arrays:
    arrays, read_size = {}, 0
    for member in archive.infolist():
        if member.filename.startswith("arrays/") and not member.is_dir():
            subrange = reporter.create_subrange(read_size / total_size, 1)
            with archive.open(member) as member_file:
                stream: Any = _ProgressStream(member_file, subrange, "Opening")
                array = np.lib.format.read_array(stream, allow_pickle=False)
                member_file.read()  # zipfile verifies the CRC only at the end of a member.
            arrays[Path(member.filename).stem] = array
        read_size += member.file_size
    return arrays


def _load_content(document: dict[str, Any], arrays: Arrays, reporter: ProgressReporter) -> object:
    # Deferred: the command line imports this module before it starts to import the methods.
    from ssdesk.project.migrations.format_1 import finalize_format_1_project, migrate_format_1
    from ssdesk.project.project import Project
    from ssdesk.project.validation.project import validate_project

    version, serialized = document["format"], document["content"]
    if version not in range(1, FORMAT + 1):
        raise FormatError(f"There is no format {version!r}.")
    old_fingerprint = migrate_format_1(serialized, arrays) if version == 1 else None
    content = deserialize(serialized, arrays)
    if not isinstance(content, Project):
        return content
    validate_project(content, reporter)
    if old_fingerprint is not None:
        return finalize_format_1_project(content, old_fingerprint, reporter)
    return content


@contextmanager
def translate_format_errors(path: Path) -> Iterator[None]:
    """Report invalid content as corruption of the file at `path`, with its cause."""
    try:
        yield
    except (FormatError, UserError) as error:
        summary, remedy = _make_corruption_error(path).args
        raise UserError(summary, error.args[0], remedy) from error


def _make_corruption_error(path: Path) -> UserError:
    return UserError(
        f"{path.name} is damaged, or is not an ssdesk project.", "Open an earlier copy of it."
    )


def _check_size(path: Path, document_size: int, total_size: int) -> None:
    for noun, size, max_size in (
        ("data", total_size, _MAX_UNCOMPRESSED_BYTES),
        ("text", document_size, _MAX_DOCUMENT_BYTES),
    ):
        if size > max_size:
            raise UserError(
                f"{path.name} has {size / (1 << 30):.1f} GB of {noun}; "
                f"the maximum for a project is {max_size >> 30} GB.",
                "Use a smaller table, or fewer runs.",
            )
