"""Edit XML as text. A serializer would rename prefixes that `mc:Ignorable` refers to by name."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ssdesk.data.ooxml_package import format_column_letters, parse_column_letters

_ATTRIBUTE = re.compile(r"""\s([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_RANGE = re.compile(r"\$?([A-Za-z]+)\$?(\d+)(?::\$?([A-Za-z]+)\$?(\d+))?")


@dataclass(frozen=True)
class Element:
    start: int  # Offsets in the document.
    stop: int
    prefix: str  # The namespace prefix with its colon, or empty.
    name: str
    attributes: Mapping[str, str]  # Values are as written, with their entities.
    content: str

    def get_text(self, attribute: str) -> str:
        return html.unescape(self.attributes.get(attribute, ""))

    def format(self, content: str | None = None, **attributes: object) -> str:
        """The element with another `content`, and with `attributes` set."""
        content = self.content if content is None else content
        return format_element(self.prefix + self.name, {**self.attributes, **attributes}, content)

    def replace_in(self, xml: str, content: str | None = None, **attributes: object) -> str:
        return xml[: self.start] + self.format(content, **attributes) + xml[self.stop :]


def format_element(tag: str, attributes: Mapping[str, object], content: str = "") -> str:
    """Attribute values are already escaped, and those that are None are omitted."""
    markup = "".join(
        f' {name}="{str(value).replace('"', "&quot;")}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{markup}>{content}</{tag}>" if content else f"<{tag}{markup}/>"


def parse_attributes(markup: str) -> dict[str, str]:
    return {name: value[1:-1] for name, value in _ATTRIBUTE.findall(markup)}


@cache
def _compile_element_pattern(name: str) -> re.Pattern[str]:
    attributes = r"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'))*+"""
    pattern = rf"<([\w.-]+:|){name}({attributes})\s*(?:/>|>(.*?)</\1{name}\s*>)"
    return re.compile(pattern, re.DOTALL)


def iterate_elements(xml: str, name: str) -> Iterator[Element]:
    """The elements with the local `name`, which must not be nested in each other."""
    for match in _compile_element_pattern(name).finditer(xml):
        yield Element(*match.span(), match[1], name, parse_attributes(match[2]), match[3] or "")


def find_element(xml: str, name: str) -> Element | None:
    return next(iterate_elements(xml, name), None)


class CellRange(NamedTuple):
    """Inclusive bounds. Rows are numbered from 1, and column A has index 0."""

    left: int
    top: int
    right: int
    bottom: int

    def format(self, anchor: str = "") -> str:
        """`anchor` is "$" for an absolute reference."""
        corners = ((self.left, self.top), (self.right, self.bottom))
        return ":".join(
            f"{anchor}{format_column_letters(column)}{anchor}{row}" for column, row in corners
        )


def parse_range(reference: str) -> CellRange | None:
    if not (match := _RANGE.fullmatch(reference)):
        return None
    left, right = parse_column_letters(match[1]), parse_column_letters(match[3] or match[1])
    return CellRange(left, int(match[2]), right, int(match[4] or match[2]))
