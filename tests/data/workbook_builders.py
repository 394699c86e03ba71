"""Builders of workbooks that no installed library writes."""

import io
import struct
import zipfile

SECTOR_BYTES = 512
END_OF_CHAIN, FREE_SECTOR, FAT_SECTOR = -2, -1, -3
MAX_RECORD_BYTES = 8224


def edit_archive(data, edits):
    """`edits` maps a part's name to its new bytes, or to a function of its old bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        parts = {name: old.read(name) for name in old.namelist()}
        for name, edit in edits.items():
            parts[name] = edit(parts[name]) if callable(edit) else edit
        for name, content in parts.items():
            new.writestr(name, content)
    return file.getvalue()


def build_ods(tables, styles=""):
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in [
            *((name, name) for name in ("office", "table", "text", "style")),
            ("number", "datastyle"),
        ]
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}>"
            f"<office:automatic-styles>{styles}</office:automatic-styles>"
            f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
            "</office:document-content>",
        )
    return file.getvalue()


def build_ods_row(values, attributes=""):
    cells = "".join(
        f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        if isinstance(value, str)
        else f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        for value in values
    )
    return f"<table:table-row {attributes}>{cells}</table:table-row>"


def build_compound_file(stream_name, stream):
    """An OLE compound file with one stream of at most 6 MB ([MS-CFB])."""
    sector_count = max(8, -(-len(stream) // SECTOR_BYTES))
    stream = stream.ljust(sector_count * SECTOR_BYTES, b"\0")
    fat_count = sector_count // 127 + 2
    fat = [*range(1, sector_count), END_OF_CHAIN, END_OF_CHAIN, *[FAT_SECTOR] * fat_count]
    fat += [FREE_SECTOR] * (128 * fat_count - len(fat))
    fat_sectors = [*range(sector_count + 1, sector_count + 1 + fat_count)]
    fat_sectors += [FREE_SECTOR] * (109 - fat_count)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x8i109i",
        *(0x3E, 3, 0xFFFE, 9, 6),
        *(fat_count, sector_count, 0, 4096, END_OF_CHAIN, 0, END_OF_CHAIN, 0),
        *fat_sectors,
    )
    directory = b"".join(
        struct.pack(
            "<64sHBB3i36xiQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, -1, -1, *fields
        )
        for name, kind, *fields in [
            ("Root Entry", 5, 1, END_OF_CHAIN, 0),
            (stream_name, 2, -1, 0, len(stream)),
        ]
    )
    return (
        header + stream + directory.ljust(SECTOR_BYTES, b"\0") + struct.pack(f"<{len(fat)}i", *fat)
    )


def pack_record(record_type, body=b""):
    return struct.pack("<HH", record_type, len(body)) + body


def pack_number(row, column):
    return pack_record(0x203, struct.pack("<HHHd", row, column, 0, row + column))


def pack_shared_string(text):
    """An SST record with one ASCII string, and as many Continue records as that needs."""
    size = MAX_RECORD_BYTES - 11
    pieces = [text[start : start + size].encode() for start in range(0, len(text), size)]
    records = pack_record(0xFC, struct.pack("<IIHB", 1, 1, len(text), 0) + pieces[0])
    return records + b"".join(pack_record(0x3C, b"\0" + piece) for piece in pieces[1:])


def build_xls(sheets, global_records=b""):
    """A BIFF8 workbook. Each of `sheets` is the bytes of a sheet's records."""

    def pack_substream(kind, records):
        start = pack_record(0x809, struct.pack("<HH12x", 0x600, kind))
        return start + records + pack_record(0x0A)

    def pack_sheet_entry(index, offset):
        return pack_record(0x85, struct.pack("<IHBB3s", offset, 0, 3, 0, b"S%02d" % index))

    offset = len(pack_substream(5, global_records + pack_sheet_entry(0, 0) * len(sheets)))
    substreams = [pack_substream(0x10, records) for records in sheets]
    for index, substream in enumerate(substreams):
        global_records += pack_sheet_entry(index, offset)
        offset += len(substream)
    return build_compound_file("Workbook", pack_substream(5, global_records) + b"".join(substreams))
