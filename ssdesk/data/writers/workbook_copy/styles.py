"""Add tinted variants of a workbook's cell styles, and find the originals of earlier ones."""

from collections.abc import Collection
from functools import cache

from ssdesk.data.writers.workbook_copy.markup import Element, find_element, iterate_elements


class StyleTable:
    def __init__(self, xml: str, tints: Collection[str]) -> None:
        """`tints` holds the ARGB colours that an earlier copy may have used."""
        self._xml = xml
        self._fills = [fill.format() for fill in self._list_children("fills", "fill")]
        self._styles = self._list_children("cellXfs", "xf")
        self._original_count = len(self._styles)
        self._fill_ids = {
            str(index): tint
            for index, fill in enumerate(self._fills)
            for tint in tints
            if f'rgb="{tint}"' in fill
        }
        self.get_tinted_style = cache(self._create_tinted_style)

    def _list_children(self, parent_name: str, name: str) -> list[Element]:
        parent = find_element(self._xml, parent_name)
        return list(iterate_elements(parent.content, name)) if parent else []

    def _create_tinted_style(self, index: int, tint: str | None) -> int:
        """The index of style `index` with the fill `tint`, or without an earlier tint if None."""
        if not (self._fills and 0 <= index < self._original_count):
            return index
        style = self._styles[index]
        if self._get_tint(style) == tint:
            return index
        for other_index, other in enumerate(self._styles):
            if self._get_tint(other) == tint and _get_unfilled(other) == _get_unfilled(style):
                return other_index
        fill_id = "0" if tint is None else self._add_fill(tint, style.prefix)
        self._styles += iterate_elements(style.format(fillId=fill_id, applyFill=1), "xf")
        return len(self._styles) - 1

    def _get_tint(self, style: Element) -> str | None:
        return self._fill_ids.get(style.attributes.get("fillId", "0"))

    def _add_fill(self, tint: str, prefix: str) -> str:
        for fill_id, known_tint in self._fill_ids.items():
            if known_tint == tint:
                return fill_id
        # Excel overrides the first two fills with "none" and "gray125".
        self._fills += self._fills[:1] * (2 - len(self._fills))
        self._fill_ids[fill_id := str(len(self._fills))] = tint
        self._fills.append(
            f'<{prefix}fill><{prefix}patternFill patternType="solid"><{prefix}fgColor '
            f'rgb="{tint}"/><{prefix}bgColor indexed="64"/></{prefix}patternFill></{prefix}fill>'
        )
        return fill_id

    def format_xml(self) -> str:
        xml = self._xml
        if len(self._styles) > self._original_count:
            styles = [style.format() for style in self._styles]
            for name, children in (("fills", self._fills), ("cellXfs", styles)):
                parent = find_element(xml, name)
                assert parent is not None
                xml = parent.replace_in(xml, "".join(children), count=len(children))
        return xml


def _get_unfilled(style: Element) -> tuple[dict[str, str], str]:
    attributes = style.attributes.items()
    return {k: v for k, v in attributes if k not in ("fillId", "applyFill")}, style.content
