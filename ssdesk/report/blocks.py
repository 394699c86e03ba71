"""A report's document model, and its output formats.

All text is unescaped: each writer escapes it for its own format. A block's `kind` selects its
branch in resources/report.html.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from ssdesk.core.arrays import Floats
from ssdesk.core.errors import UserError
from ssdesk.core.result_table import ResultTable
from ssdesk.plots.figure import Figure


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    text: str
    level: Literal[1, 2] = 1


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str
    style: Literal["plain", "summary", "warning", "note", "command"] = "plain"


@dataclass(frozen=True)
class FigureRow:
    """One full-width figure, or two half-width ones."""

    kind: ClassVar[str] = "figures"
    figures: Sequence[Figure]


@dataclass(frozen=True)
class TableBlock:
    """A workbook has `table`. A page has any `page_table` instead, and says what it omits."""

    kind: ClassVar[str] = "table"
    table: ResultTable
    page_table: ResultTable | None = None
    abridgement_note: str = ""

    @property
    def printed_table(self) -> ResultTable:
        return self.page_table or self.table


@dataclass(frozen=True, eq=False)
class MatrixBlock:
    """A confusion matrix, whose first column holds the class names."""

    kind: ClassVar[str] = "matrix"
    table: ResultTable
    shades: Floats  # (classes, classes): the tint strength of each cell.


@dataclass(frozen=True)
class ListBlock:
    kind: ClassVar[str] = "list"
    items: Sequence[str]
    is_numbered: bool = False


class KeyFigure(NamedTuple):
    value: str
    caption: str


@dataclass(frozen=True)
class KeyFigures:
    kind: ClassVar[str] = "key-figures"
    figures: Sequence[KeyFigure]


class BarSegment(NamedTuple):
    text: str
    fraction: float
    colour: str


@dataclass(frozen=True)
class StackedBar:
    """One stacked bar, and its legend."""

    kind: ClassVar[str] = "stacked-bar"
    segments: Sequence[BarSegment]


class ChartCell(NamedTuple):
    """`bar` and `interval` are (left, right), as fractions of the width of the cell's plot.

    An interval that exceeds 0 to 1 is clipped, and has no cap at that end.
    """

    text: str
    interval_text: str = ""
    bar: tuple[float, float] | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class TotalsChart:
    """Horizontal bars with intervals: a row per class, then the total, and a column per title."""

    kind: ClassVar[str] = "chart"
    titles: Sequence[str]
    row_names: Sequence[str]
    columns: Sequence[Sequence[ChartCell]]
    caption: str
    tables: Sequence[ResultTable]  # Its figures for every class, which a workbook has instead.


type Block = (
    Heading
    | Paragraph
    | ListBlock
    | FigureRow
    | TableBlock
    | MatrixBlock
    | KeyFigures
    | StackedBar
    | TotalsChart
)


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    blocks: Sequence[Block]  # The details, which follow any summary on a new page.
    classes: Sequence[str] = ()  # Their order determines their colours.
    summary: Sequence[Block] = ()  # Fits one page with the title, and has no FigureRow.

    @property
    def figures(self) -> list[tuple[Figure, bool]]:
        """Each figure in order, and whether it is full-width."""
        rows = (block.figures for block in self.blocks if isinstance(block, FigureRow))
        return [(figure, len(row) == 1) for row in rows for figure in row]


REPORT_FORMATS = {
    ".html": "Web page",
    ".pdf": "PDF document",
    ".xlsx": "Excel workbook of the tables",
}


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (*REPORT_FORMATS, ".htm"):
        raise UserError(
            f"The report file {path.name} has an unsupported extension.",
            "Use .html, .pdf or .xlsx.",
        )
