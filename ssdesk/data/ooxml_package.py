"""The parts and relationships of an .xlsx or .xlsm package (ECMA-376, part 2)."""

import posixpath
import zipfile
from functools import cache, cached_property
from xml.etree import ElementTree


class OoxmlPackage:
    """A part is identified by its name in `archive`. References to it ignore letter case."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._parts = {_normalize_name(part): part for part in archive.namelist()}

    def get_part(self, name: str) -> str | None:
        return self._parts.get(_normalize_name(name))

    @cached_property
    def workbook_part(self) -> str:
        parts = self.list_related_parts("", "officeDocument")
        return parts[0] if parts else self._parts["xl/workbook.xml"]

    def find_part(self, kind: str) -> str | None:
        """A part of the workbook. `kind` is its relationship's type and its conventional name."""
        parts = self.list_related_parts(self.workbook_part, kind)
        return parts[0] if parts else self._resolve_target(self.workbook_part, f"{kind}.xml")

    def find_sheet_part(self, sheet_index: int) -> str:
        root = ElementTree.fromstring(self.archive.read(self.workbook_part))
        sheet = root.findall("{*}sheets/{*}sheet")[sheet_index]
        ids = {value for key, value in sheet.items() if key.endswith("}id")}
        for element in self._read_relationships(self.workbook_part):
            if element.get("Id") in ids and (
                part := self._resolve_target(self.workbook_part, element.attrib["Target"])
            ):
                return part
        raise KeyError(f"The package has no part for sheet_index={sheet_index}.")

    def list_related_parts(self, part: str, kind: str) -> list[str]:
        """The targets of the relationships of `part` whose type ends in `kind`."""
        targets = (
            self._resolve_target(part, element.get("Target", ""))
            for element in self._read_relationships(part)
            if element.get("Type", "").endswith(f"/{kind}")
        )
        return list(filter(None, targets))

    def find_relationships_part(self, part: str) -> str | None:
        directory, name = posixpath.split(_normalize_name(part))
        return self.get_part(posixpath.join(directory, "_rels", f"{name}.rels"))

    def _read_relationships(self, part: str) -> list[ElementTree.Element]:
        path = self.find_relationships_part(part)
        return list(ElementTree.fromstring(self.archive.read(path))) if path else []

    def _resolve_target(self, part: str, target: str) -> str | None:
        path = posixpath.join(posixpath.dirname(_normalize_name(part)), target)
        return self.get_part(posixpath.normpath(path).lstrip("/")) or self.get_part(target)


def _normalize_name(name: str) -> str:
    return name.lower().replace("\\", "/")


@cache
def parse_column_letters(letters: str) -> int:
    """The index of a column: 0 for A."""
    digits = letters.upper().replace("$", "").encode()[::-1]
    return int(sum((digit - 64) * 26**power for power, digit in enumerate(digits))) - 1


@cache
def format_column_letters(index: int) -> str:
    quotient, remainder = divmod(index, 26)
    return (format_column_letters(quotient - 1) if quotient else "") + chr(65 + remainder)
