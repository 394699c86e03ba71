"""The containers of workbooks: ZIP archives and OLE compound files."""

import io
import zipfile
from collections.abc import Iterator

import olefile
from python_calamine import PasswordError

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import check_byte_count
from ssdesk.data.table import Source

_CHUNK_BYTES = 1 << 20
_ODS_MANIFEST = "META-INF/manifest.xml"


def open_archive(source: Source) -> zipfile.ZipFile:
    """Reject an archive whose uncompressed size is too large, that is encrypted, or is xlsb."""
    archive = zipfile.ZipFile(io.BytesIO(source.data))
    entries = archive.infolist()
    check_byte_count(source.name, sum(entry.file_size for entry in entries))
    if any(entry.filename.lower().endswith("workbook.bin") for entry in entries):
        raise UserError(
            f"{source.name} is an Excel binary workbook (.xlsb), which ssdesk does not read.",
            "Save it as .xlsx or CSV.",
        )
    if any(entry.flag_bits & 1 for entry in entries) or (
        _ODS_MANIFEST in archive.namelist() and b":encryption-data" in archive.read(_ODS_MANIFEST)
    ):
        raise PasswordError
    return archive


def read_workbook_stream(source: Source) -> bytes:
    """Read the BIFF records of an .xls file. An encrypted .xlsx file has the same container."""
    with olefile.OleFileIO(io.BytesIO(source.data)) as container:
        if container.exists("EncryptedPackage"):
            raise PasswordError
        stream_name = "Workbook" if container.exists("Workbook") else "Book"
        return bytes(container.openstream(stream_name).read())


def read_chunks(archive: zipfile.ZipFile, part: str, reporter: ProgressReporter) -> Iterator[bytes]:
    """Yield an XML part in chunks that split no tag, and no cell from its value."""
    size = archive.getinfo(part).file_size
    remainder = b""
    with archive.open(part) as file:
        while data := file.read(_CHUNK_BYTES):
            reporter.report_progress(file.tell() / size, "Unpacking the workbook")
            data = remainder + data
            split = data.rfind(b"row>") + 4
            if split < 4:
                split = data.rfind(b">") + 1 or len(data)
            yield data[:split]
            remainder = data[split:]
    yield remainder
