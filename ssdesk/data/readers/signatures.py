"""Identify a binary or markup format by its first bytes, and refuse those without a reader."""

import re

from ssdesk.core.errors import UserError
from ssdesk.data.table import Source

ZIP_SIGNATURE, _OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0")
_SAVE_AS_CSV = "Export the table as CSV, Excel or Parquet."
_OPEN_IN_EXCEL = "Open it in a spreadsheet program, and save it as .xlsx or CSV."
_UNPACK = "Unpack it first, or compress the table as .gz or .zip."
_MARKUP = rb"(?is)\s*+(?:<\?xml[^>]*+>\s*+|<!--.*?-->\s*+)*+"
# The signature, the format with its article, and the remedy.
_UNSUPPORTED_FORMATS = (
    (
        _MARKUP + rb"<(?:!doctype\s+html|html|table|(?:head|body|meta|style|div).*<table)[\s>]",
        "an HTML page",
        _OPEN_IN_EXCEL,
    ),
    (rb"(?i)MIME-Version:", "an HTML archive (MHTML)", _OPEN_IN_EXCEL),
    (rb"\s*+<(?:\?xml|!DOCTYPE|[\w:]++\s++xmlns)", "an XML document", _OPEN_IN_EXCEL),
    (rb'\s*+\[\s*+\{\s*+"', "a JSON array", "Export it as JSON Lines or CSV."),
    (rb"\s*+%PDF-", "a PDF document", _SAVE_AS_CSV),
    (rb"\{\\rtf", "an RTF document", _SAVE_AS_CSV),
    (rb"OFXHEADER:", "an OFX statement", _SAVE_AS_CSV),
    (rb"!Type:", "a QIF statement", _SAVE_AS_CSV),
    (rb"\$FL[23]@|(?s:.){40}ASCII SPSS PORT", "an SPSS file", "Save it as Stata or CSV."),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", "a SAS file", _SAVE_AS_CSV),
    (rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]", "an R data file", _SAVE_AS_CSV),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _SAVE_AS_CSV),
    (rb"\x89HDF\r\n", "an HDF5 file", _SAVE_AS_CSV),
    (rb"\x93NUMPY", "a NumPy array", _SAVE_AS_CSV),
    (rb"\x80[\x02-\x05][\x95c\]}]", "a Python pickle", _SAVE_AS_CSV),
    (rb"ARROW1\0|FEA1\0", "an Arrow (Feather) file", _SAVE_AS_CSV),
    (rb"ORC[\0-\x1f](?s:.)*\0", "an ORC file", _SAVE_AS_CSV),
    (rb"Obj\x01", "an Avro file", _SAVE_AS_CSV),
    (rb"SQLite format 3\0", "an SQLite database", _SAVE_AS_CSV),
    (rb"\0\x01\0\0Standard (?:Jet|ACE) DB", "an Access database", _SAVE_AS_CSV),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _SAVE_AS_CSV),
    (rb"BZh\d1AY", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ", "an xz archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"(?s:.){257}ustar(?:\0|  \0)", "a tar archive", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip archive inside an archive", "Unpack it first."),
)


def is_workbook(source: Source) -> bool:
    return source.data.startswith((ZIP_SIGNATURE, _OLE_SIGNATURE))


def is_parquet(source: Source) -> bool:
    """A page header or the footer follows the signature, unlike in a CSV column named PAR1."""
    return source.data.startswith(b"PAR1\x15")


def is_stata(source: Source) -> bool:
    return _STATA.match(source.data) is not None


def check_format(name: str, data: bytes) -> None:
    """Refuse `data` if it has the signature of a format that ssdesk does not read."""
    head = data[:4096]
    for signature, format_name, remedy in _UNSUPPORTED_FORMATS:
        if re.match(signature, head):
            raise UserError(f"{name} is {format_name}, which ssdesk does not read.", remedy)
