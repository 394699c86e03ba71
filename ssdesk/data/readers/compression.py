"""Extract the one table in a gzip file or a ZIP archive."""

import gzip
import io
import re
import zipfile
from pathlib import PurePosixPath
from typing import IO

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import check_byte_count
from ssdesk.data.readers.typed_records import convert_library_errors
from ssdesk.data.table import Source

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".data", ".xlsx", ".xlsm", ".xls", ".ods", ".arff", ".dat", ".tab"),
    *(".parquet", ".jsonl", ".ndjson", ".dta"),
)
_CHUNK_BYTES = 1 << 20
_MAX_UNCHECKED_BYTES = 512 << 20
_WORKBOOK_PART = re.compile(r"(?i)(?:xl[/\\].*|.*workbook\.(?:xml|bin)|content\.xml)")
_DOCUMENT_BY_PART = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "an Apple Numbers, Pages or Keynote document",
}
_AUXILIARY_MEMBER = re.compile(r"(?i)(?:.*/)?(?:__MACOSX/.*|\.[^/]*|(?:readme|licen[cs]e)[^/]*)")


def decompress_source(source: Source, reporter: ProgressReporter) -> Source:
    """Return the file inside `source`. A workbook or an uncompressed file is returned as it is."""
    if source.data.startswith(b"\x1f\x8b"):
        with convert_library_errors(source.name, "gzip"):
            data = _extract_gzip(source, reporter)
        return Source(re.sub(r"(?i)(?<=.)\.gz(?:ip)?$", "", source.name), data)
    if source.data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with convert_library_errors(source.name, "workbook or ZIP"):
            return _extract_zip(source, reporter)
    return source


def _extract_gzip(source: Source, reporter: ProgressReporter) -> bytes:
    """gzip stores no reliable size, so a large file is measured before it is held in memory."""
    packed = io.BytesIO(source.data)
    with gzip.GzipFile(fileobj=packed) as file:
        output = io.BytesIO()
        while chunk := file.read(_CHUNK_BYTES):
            reporter.report_progress(packed.tell() / len(source.data), "Unpacking the file")
            check_byte_count(source.name, file.tell())
            if file.tell() <= _MAX_UNCHECKED_BYTES:
                output.write(chunk)
        if (byte_count := file.tell()) == output.tell():
            return output.getvalue()
        file.seek(0)
        return _read_all(file, byte_count, reporter.create_subrange(1, 1))


def _extract_zip(source: Source, reporter: ProgressReporter) -> Source:
    archive = zipfile.ZipFile(io.BytesIO(source.data))
    for part, document in _DOCUMENT_BY_PART.items():
        if part in archive.namelist():
            raise UserError(
                f"{source.name} is {document}, which ssdesk does not read.",
                "Export the table as CSV or Excel.",
            )
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or _AUXILIARY_MEMBER.fullmatch(member.filename))
    ]
    tables = [member for member in members if member.filename.lower().endswith(TABLE_SUFFIXES)]
    if any(map(_WORKBOOK_PART.fullmatch, archive.namelist())):
        return source
    if len(members := tables or members) != 1:
        names = format_list([member.filename for member in members], limit=6) if members else ""
        raise UserError(
            f"{source.name} holds several files: {names}." if names else f"{source.name} is empty.",
            "Unpack it, and open one table.",
        )
    if members[0].flag_bits & 1:
        raise UserError(f"{source.name} is protected by a password.", "Unpack it first.")
    check_byte_count(source.name, members[0].file_size)  # zipfile reads no more than this.
    with archive.open(members[0]) as file:
        data = _read_all(file, members[0].file_size, reporter)
    return Source(PurePosixPath(members[0].filename.replace("\\", "/")).name, data)


def _read_all(
    file: IO[bytes] | gzip.GzipFile, byte_count: int, reporter: ProgressReporter
) -> bytes:
    output = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        reporter.report_progress(output.tell() / byte_count, "Unpacking the file")
        output.write(chunk)
    return output.getvalue()
