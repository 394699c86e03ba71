"""Load a source's bytes from a file or from the clipboard."""

from pathlib import Path

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.files import make_read_error
from ssdesk.data.limits import check_byte_count
from ssdesk.data.readers.compression import decompress_source
from ssdesk.data.table import Source

PASTED_NAME = "Pasted table"


def load_source(path: str | Path, reporter: ProgressReporter = NULL_REPORTER) -> Source:
    """For a gzip file or a ZIP archive, the source is the file inside it."""
    return decompress_source(_read_source_file(Path(path)), reporter)


def _read_source_file(path: Path) -> Source:
    try:
        if path.is_dir():
            raise UserError(f"{path} is a directory.", "Choose a file in it.")
        if path.is_char_device() or path.is_block_device():
            raise UserError(f"{path} is a device.", "Choose a file.")
        check_byte_count(path.name, path.stat().st_size)
        return Source(path.name, path.read_bytes())
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist.", "Check the path.") from error
    except OSError as error:
        raise make_read_error(
            path,
            error,
            "Check its permissions, and close any program that has it open.",
        ) from error


def create_pasted_source(text: str) -> Source:
    if not text.strip():
        raise UserError("The clipboard holds no table.", "Copy the cells, with their header.")
    return Source(PASTED_NAME, text.encode("utf-8", "replace"))
