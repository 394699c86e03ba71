"""The geometry of a figure's layers, in data coordinates: axis limits and hit testing."""

import numpy as np
from numpy.typing import ArrayLike

from ssdesk.core.arrays import Floats
from ssdesk.plots.figure import (
    Axis,
    Bars,
    Figure,
    Heatmap,
    Layer,
    Line,
    Points,
    ReferenceLine,
    Segments,
    TextLabels,
)

type Limits = tuple[float, float]
_HIT_RADIUS_PIXELS = 12
_SEGMENT_HIT_RADIUS_PIXELS = 5
_MIN_RELATIVE_SPAN = 0.25  # Of a value axis, as a fraction of its largest magnitude.


def to_float_array(values: ArrayLike) -> Floats:
    return np.array(values, dtype=np.float64, copy=None, ndmin=1)


def get_heatmap_limits(layer: Heatmap) -> Limits:
    values = to_float_array(layer.values)
    finite = values[np.isfinite(values)]
    return layer.limits or ((float(finite.min()), float(finite.max())) if finite.size else (0, 1))


def compute_bar_edges(layer: Bars) -> tuple[Floats, Floats, Floats, Floats]:
    """Left, right, bottom and top of each bar."""
    positions, half_widths = to_float_array(layer.positions), to_float_array(layer.widths) / 2
    starts = np.broadcast_to(to_float_array(layer.starts), positions.shape)
    sides = positions - half_widths, positions + half_widths
    ends = starts, starts + np.nan_to_num(to_float_array(layer.lengths))
    return (*ends, *sides) if layer.is_horizontal else (*sides, *ends)


def get_segment_ends(layer: Segments) -> Floats:
    """(segments, 4): x0, y0, x1 and y1."""
    return np.column_stack([*map(to_float_array, (layer.x0, layer.y0, layer.x1, layer.y1))])


def _get_extent(layer: Layer) -> tuple[Floats, Floats]:
    """The x and y values that the axis limits must include."""
    if isinstance(layer, Line | Points | TextLabels):
        return to_float_array(layer.x), to_float_array(layer.y)
    if isinstance(layer, Segments):
        ends = get_segment_ends(layer)
        return ends[:, ::2].ravel(), ends[:, 1::2].ravel()
    if isinstance(layer, Bars):
        left, right, bottom, top = compute_bar_edges(layer)
        return np.concatenate([left, right]), np.concatenate([bottom, top])
    if isinstance(layer, Heatmap):
        row_count, column_count = np.atleast_2d(to_float_array(layer.values)).shape
        return to_float_array([-0.5, column_count - 0.5]), to_float_array([-0.5, row_count - 0.5])
    assert isinstance(layer, ReferenceLine)
    position, empty = to_float_array(layer.position), to_float_array([])
    return (position, empty) if layer.is_vertical else (empty, position)


def compute_axis_limits(figure: Figure) -> tuple[Limits, Limits]:
    """A numeric y axis, and any axis of percentages, is widened towards 0 if its range is narrow.

    Autoscaling alone would draw a fall from 1.00 to 0.98 over the full height of the plot.
    """
    extents = [_get_extent(layer) for layer in figure.layers]
    margin = 0.0 if any(isinstance(layer, Heatmap) for layer in figure.layers) else 0.04
    return (
        _compute_limits(
            figure.x,
            [x for x, _ in extents],
            margin,
            is_value_axis=figure.x.tick_format == "percent",
        ),
        _compute_limits(
            figure.y, [y for _, y in extents], margin, is_value_axis=figure.y.tick_format != "none"
        ),
    )


def _compute_limits(
    axis: Axis, extents: list[Floats], margin: float, *, is_value_axis: bool
) -> Limits:
    values = (
        to_float_array(axis.limits)
        if axis.limits
        else np.concatenate([to_float_array([]), *extents])
    )
    values = np.clip(values[np.isfinite(values)], -1e300, 1e300)
    if axis.tick_labels and not axis.limits:
        values = np.append(values, [-0.5, len(axis.tick_labels) - 0.5])
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    if is_value_axis and not axis.tick_labels and margin:
        if low > 0:
            low = min(low, high * (1 - _MIN_RELATIVE_SPAN))
        elif high < 0:
            high = max(high, low * (1 - _MIN_RELATIVE_SPAN))
    if high <= low:
        padding = 1.0 if axis.tick_format == "whole" else abs(low) * 0.05 or 0.5
    else:
        padding = (high - low) * (margin / 2 if axis.limits or axis.tick_labels else margin)
    return low - padding, high + padding


def get_tooltip_text(figure: Figure, x: float, y: float, pixel_size: tuple[float, float]) -> str:
    """Describe the topmost layer at (x, y). `pixel_size` is (width, height) in data units."""
    for layer in reversed(figure.layers):
        text = _hit_test(layer, figure, x, y, pixel_size)
        if text:
            name = "" if isinstance(layer, Heatmap) else layer.name
            return "\n".join(filter(None, [name, text]))
    return ""


def _hit_test(
    layer: Layer, figure: Figure, x: float, y: float, pixel_size: tuple[float, float]
) -> str:
    if isinstance(layer, Line | Points):
        xs, ys = _get_extent(layer)
        distances = np.hypot((xs - x) / pixel_size[0], (ys - y) / pixel_size[1])
        distances = np.nan_to_num(distances, nan=np.inf)
        if distances.min(initial=np.inf) <= _HIT_RADIUS_PIXELS:
            index = int(distances.argmin())
            tooltips = layer.tooltips if isinstance(layer, Points) else ()
            return (
                tooltips[index] if len(tooltips) else _format_position(figure, xs[index], ys[index])
            )
    elif isinstance(layer, Segments) and len(layer.tooltips):
        distances = _compute_segment_distances(layer, x, y, pixel_size)
        if distances.min() <= _SEGMENT_HIT_RADIUS_PIXELS:
            return layer.tooltips[int(distances.argmin())]
    elif isinstance(layer, Bars):
        left, right, bottom, top = compute_bar_edges(layer)
        is_inside = ((x - left) * (x - right) <= 0) & ((y - bottom) * (y - top) <= 0)
        for index in np.flatnonzero(is_inside).tolist():
            position = to_float_array(layer.positions)[index]
            length = to_float_array(layer.lengths)[index]
            point = (length, position) if layer.is_horizontal else (position, length)
            return _format_position(figure, *point)
    elif isinstance(layer, Heatmap):
        values, row, column = np.atleast_2d(to_float_array(layer.values)), round(y), round(x)
        if 0 <= row < len(values) and 0 <= column < values.shape[1]:
            value = values[row, column]
            value_text = f"\n{layer.name or 'Value'}: {value:.4g}" if np.isfinite(value) else ""
            return _format_position(figure, column, row) + value_text
    return ""


def _compute_segment_distances(
    layer: Segments, x: float, y: float, pixel_size: tuple[float, float]
) -> Floats:
    """The distance in pixels from (x, y) to the nearest point of each segment."""
    ends = (get_segment_ends(layer).reshape(-1, 2, 2) - (x, y)) / pixel_size
    starts, directions = ends[:, 0], ends[:, 1] - ends[:, 0]
    squared_lengths = np.maximum((directions**2).sum(axis=1), 1e-12)
    fractions = np.clip(-(starts * directions).sum(axis=1) / squared_lengths, 0, 1)
    distances: Floats = np.hypot(*(starts + fractions[:, None] * directions).T)
    return np.nan_to_num(distances, nan=np.inf)


def _format_position(figure: Figure, x: float, y: float) -> str:
    return f"{_format_coordinate(figure.x, x)}\n{_format_coordinate(figure.y, y)}"


def _format_coordinate(axis: Axis, value: float) -> str:
    if 0 <= round(value) < len(axis.tick_labels):
        return f"{axis.title}: {axis.tick_labels[round(value)]}"
    return f"{axis.title}: {value:{'.1%' if axis.tick_format == 'percent' else ',.6g'}}"
