"""Overwrite protection for the source files of a project.

A project stores its source's name and bytes, and no path, so the file is recognized by those.
"""

import io
import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from ssdesk.core.errors import UserError
from ssdesk.data.files import check_output, make_write_error
from ssdesk.data.table import STATUS_COLUMN, Source, Table
from ssdesk.project.archive import is_project
from ssdesk.project.storage import open_project

_SAMPLE_BYTES = 1 << 16


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """`check_output`, extended to the sources of each project file among `inputs`."""
    for input_path in inputs:
        check_output(path, input_path)
        if is_project(input_path) and path.exists():
            check_not_table_source(path, open_project(input_path).table, input_path)


def check_not_table_source(path: Path, table: Table, opened_path: Path | None) -> None:
    """`check_not_source` for each source. An opened table file identifies only the first."""
    project_path = opened_path if opened_path is not None and is_project(opened_path) else None
    for index, source in enumerate(table.sources):
        check_not_source(path, source.file, project_path if index else opened_path)


def check_not_source(path: Path, source: Source, opened_path: Path | None) -> None:
    """Raise UserError if `path` contains `source`, whether moved, renamed or edited.

    `opened_path` is the project file or the table that was opened, if any.
    """
    try:
        is_source = path.is_file() and _is_source(path, source, opened_path)
    except OSError as error:
        raise make_write_error(path, error) from error
    if is_source:
        raise UserError(
            f"{path.name} is the input file that the project was made from, or a version of it, "
            "which ssdesk never overwrites.",
            "Choose another name.",
        )


def _is_source(path: Path, source: Source, opened_path: Path | None) -> bool:
    if path.stat().st_size == len(source.data) and path.read_bytes() == source.data:
        return True
    if opened_path is not None and not is_project(opened_path) and opened_path.exists():
        return path.samefile(opened_path)
    resolved_path = path.resolve()
    is_source_an_export = _is_export(io.BytesIO(source.data))
    with path.open("rb") as file:
        if _normalize_name(source.name) not in map(
            _normalize_name, (path.name, resolved_path.name)
        ):
            # An export's header is also that of every export made from it.
            return not is_source_an_export and _has_common_header_and_row(file, source)
        is_beside_project = opened_path is not None and opened_path.parent.resolve() in (
            resolved_path.parent,
            path.parent.resolve(),
        )
        # An earlier export with the source's name, in a results directory, may be replaced.
        return is_beside_project or is_source_an_export or not _is_export(file)


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _has_common_header_and_row(file: BinaryIO, source: Source) -> bool:
    """Recognizes a delimited source that was both renamed and edited."""
    if zipfile.is_zipfile(io.BytesIO(source.data)):
        return False
    lines = file.read(_SAMPLE_BYTES).splitlines()
    source_lines = source.data[:_SAMPLE_BYTES].splitlines()
    return lines[:1] == source_lines[:1] and any(set(lines[1:]) & set(source_lines[1:]))


def _is_export(file: BinaryIO) -> bool:
    """Whether a text file or a workbook starts with a header that ssdesk's export writes."""
    marker = STATUS_COLUMN.encode()
    if not zipfile.is_zipfile(file):
        file.seek(0)
        return marker in file.read(_SAMPLE_BYTES)
    try:
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    if marker in member.read(_SAMPLE_BYTES):
                        return True
    except Exception:  # zipfile raises many types on a damaged archive, which is no export.
        return False
    return False
