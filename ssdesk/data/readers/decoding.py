"""Detect a source's character encoding, and transcode it to UTF-8."""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.signatures import check_format
from ssdesk.data.table import Source

NUL_SYMBOL = "\u2400"  # Replaces NUL, which ends a cell in pandas and joins cells in ssdesk.
_CHUNK_BYTES = 1 << 20
_PREVIEW_BYTES, _PREVIEW_CHARACTERS = 1 << 16, 70
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_CONTROL_CHARACTER = re.compile(rb"[\0-\x08\x0e-\x19]")


class EncodingError(UserError):
    """The source is not text in the detected or requested encoding."""


@dataclass(frozen=True)
class DecodedText:
    name: str
    data: bytes  # UTF-8, with no byte order mark and no NUL.
    encoding: str
    byte_order_mark: bool
    notices: tuple[Notice, ...]
    has_nul: bool = False  # `data` has NUL_SYMBOL for each NUL of the source.

    def get_line_number(self, offset: int) -> int:
        return 1 + (self.data.count(b"\n", 0, offset) or self.data.count(b"\r", 0, offset))


def read_text(source: Source, encoding: str | None, reporter: ProgressReporter) -> DecodedText:
    check_format(source.name, source.data)
    is_detected = encoding is None
    encoding = _normalize_encoding(
        _detect_encoding(source) if encoding is None else encoding, source.data
    )
    notices = []
    if is_detected and encoding == "cp1252":
        notices.append(create_notice("fallback_encoding"))
    is_valid_utf8 = encoding == "utf-8" and (is_detected or source.data.isascii())
    data = source.data if is_valid_utf8 else _convert_to_utf8(source, encoding, reporter)
    head = data[:4096]
    if len(_CONTROL_CHARACTER.findall(head)) > 2 + len(head) // 50:
        raise _create_encoding_error(source)
    content = data.removeprefix(codecs.BOM_UTF8)
    check_format(source.name, content)  # Markup may be in UTF-16, or follow a byte order mark.
    has_byte_order_mark = len(content) < len(data)
    content = content.rstrip(b"\0")  # Padding after the last line belongs to no cell.
    has_nul = b"\0" in content
    if has_nul and NUL_SYMBOL.encode() in content:
        raise UserError(
            f"{source.name} contains both NUL characters and {NUL_SYMBOL}, which stands for them.",
            "Remove the NUL characters.",
        )
    data = content.replace(b"\0", NUL_SYMBOL.encode())
    return DecodedText(source.name, data, encoding, has_byte_order_mark, tuple(notices), has_nul)


def preview_encodings(source: Source, encodings: Iterable[str]) -> dict[str, str]:
    """The first line with a non-ASCII byte, in each of `encodings` that decodes the text there."""
    match = _NON_ASCII.search(source.data, 0, _CHUNK_BYTES)
    start = source.data.rfind(b"\n", 0, match.start()) + 1 if match else 0
    start = 0 if b"\0" in source.data[:_PREVIEW_BYTES] else start  # UTF-16 splits at no one byte.
    data = source.data[start : start + _PREVIEW_BYTES]
    previews = {}
    for encoding in encodings:
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(_normalize_encoding(encoding, data))().decode(data)
            # UTF-16 decodes almost any bytes, but then has no line break.
            if "\0" not in text and ("\n" in text) == (b"\n" in data):
                previews[encoding] = " ".join(text[:_PREVIEW_CHARACTERS].split())
    return previews


def _detect_encoding(source: Source) -> str:
    """Return the first encoding that decodes all bytes: a byte order mark's, UTF-8, cp1252."""
    if source.data.isascii():  # The library would copy the file, which takes a tenth of a read.
        return "utf-8"
    import charset_normalizer

    match = charset_normalizer.from_bytes(
        source.data,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        # An empty probe turns off the noise score, by which symbols such as € count against UTF-8.
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,  # A cell may contain "charset=...".
    ).best()
    if match is None:
        raise _create_encoding_error(source)
    return match.encoding


def _normalize_encoding(encoding: str, data: bytes) -> str:
    """The canonical name, with an explicit byte order so that an export can reproduce it."""
    try:
        "a".encode(encoding)  # Refuses codecs such as base64, which lookup accepts.
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError) as error:
        raise UserError(
            f"The encoding {quote_text(encoding)} is unknown.",
            "Use a name such as utf-8, utf-16, cp1252, cp1250 or shift_jis.",
        ) from error
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if data.startswith("\ufeff".encode(f"{name}-be")) else "-le")
    return name.removesuffix("-sig")


def _convert_to_utf8(source: Source, encoding: str, reporter: ProgressReporter) -> bytes:
    decoder = codecs.getincrementaldecoder(encoding)()
    parts = []
    for start in range(0, len(source.data), _CHUNK_BYTES):
        reporter.report_progress(start / len(source.data), "Reading the file")
        try:
            text = decoder.decode(
                source.data[start : start + _CHUNK_BYTES], start + _CHUNK_BYTES >= len(source.data)
            )
            if encoding != "utf-8":
                parts.append(text.encode())
        except UnicodeError as error:
            line_number = 1 + source.data.count(b"\n", 0, start + getattr(error, "start", 0))
            raise EncodingError(
                f"Line {line_number:,} of {source.name} is not {encoding} text.",
                "Choose the encoding that the file was saved in.",
                read_option="encoding",
            ) from error
    return source.data if encoding == "utf-8" else b"".join(parts)


def _create_encoding_error(source: Source) -> EncodingError:
    return EncodingError(
        f"{source.name} is text in an unknown encoding (not UTF-8 or Windows-1252), or is not a "
        "table.",
        "Choose the encoding that it was saved in, or save it again as UTF-8.",
        read_option="encoding",
    )
