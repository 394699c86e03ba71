"""The declarative model of a figure, which `view.py` renders in the GUI and in reports.

All text is plain text. A layer with a `name` appears in the legend.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ClassColour:
    """Refers to a class's colour, which is the same in every view."""

    name: str


# An integer is a palette index, for series that are not classes.
Colour = Literal["ink", "muted", "border", "surface", "accent", "warning"] | ClassColour | int


@dataclass(frozen=True, eq=False)
class Layer:
    _: KW_ONLY
    name: str = ""
    colour: Colour = "accent"


@dataclass(frozen=True, eq=False)
class Line(Layer):
    """A NaN breaks the line, so one layer can hold many segments."""

    x: ArrayLike
    y: ArrayLike
    is_dashed: bool = False
    has_markers: bool = False
    width: float = 1.8  # In pixels.


@dataclass(frozen=True, eq=False)
class Segments(Layer):
    """Straight lines from (x0, y0) to (x1, y1), such as a graph's edges. The widest is on top."""

    x0: ArrayLike
    y0: ArrayLike
    x1: ArrayLike
    y1: ArrayLike
    widths: ArrayLike = 1.8  # In pixels; a scalar, or one per segment.
    opacities: ArrayLike = 1.0  # From 0 to 1; a scalar, or one per segment.
    tooltips: Sequence[str] = ()  # One per segment, or none.


@dataclass(frozen=True, eq=False)
class Points(Layer):
    x: ArrayLike
    y: ArrayLike
    shape: Literal["dot", "square", "diamond", "star"] = "dot"
    size: int = 6
    style: Literal["faint", "solid", "outlined", "hollow"] = "solid"
    tooltips: Sequence[str] = ()  # One per point; the default is its coordinates.


@dataclass(frozen=True, eq=False)
class Bars(Layer):
    positions: ArrayLike
    lengths: ArrayLike
    starts: ArrayLike = 0.0  # For stacking.
    widths: ArrayLike = 0.8
    is_horizontal: bool = False


def build_grouped_bars(lengths: ArrayLike, *groups: tuple[str, Colour, ArrayLike]) -> list[Layer]:
    """Horizontal bars at 0, 1, 2..., one layer per non-empty (name, colour, mask) group."""
    return [
        Bars(indices, np.take(lengths, indices), is_horizontal=True, name=name, colour=colour)
        for name, colour, mask in groups
        if len(indices := np.flatnonzero(mask))
    ]


@dataclass(frozen=True, eq=False)
class Heatmap(Layer):
    """`values[row, column]` is centred on x = column, y = row. `name` titles the colour scale."""

    values: ArrayLike
    limits: tuple[float, float] | None = None
    cell_format: str = ""  # Such as "{:.0f}". Values are drawn only if all fit their cells.
    outlined_cells: Sequence[tuple[int, int]] = ()  # (row, column)


@dataclass(frozen=True, eq=False)
class ReferenceLine(Layer):
    """A dashed line that spans the plot."""

    position: float
    is_vertical: bool = True


@dataclass(frozen=True, eq=False)
class TextLabels(Layer):
    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    anchor: tuple[float, float] = (0.0, 0.5)  # (0, 0) is the text's top left, (1, 1) bottom right.
    max_width: float | None = None  # In x units. A longer text is elided.


@dataclass(frozen=True)
class Axis:
    """`limits` is the least range to show: `compute_axis_limits` widens one that exaggerates."""

    title: str
    tick_labels: Sequence[str] = ()  # Categorical tick labels at 0, 1, 2...
    limits: tuple[float, float] | None = None
    tick_format: Literal["any", "whole", "percent", "none"] = "any"  # "percent": 0.8 is 80%.
    is_inverted: bool = False  # An inverted y axis increases downwards.
    format_value: Callable[[float], str] | None = None  # For ticks that are no numbers, as dates.


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    caption: str  # One or two sentences that tell a newcomer what to look for.
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    # Figures with the same title share a plot with a drop-down of variants, such as classes.
    variant: str = ""
