"""Rendering, tick formatting and hit testing of figures."""

import re

import numpy as np
import pyqtgraph as pg
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage
from PySide6.QtSvg import QSvgRenderer

from ssdesk.plots.decorations import format_tick
from ssdesk.plots.figure import (
    Axis,
    Bars,
    ClassColour,
    Figure,
    Heatmap,
    Line,
    Points,
    Segments,
    TextLabels,
)
from ssdesk.plots.geometry import compute_axis_limits, get_tooltip_text
from ssdesk.plots.theme import LIGHT
from ssdesk.plots.view import FigureView, create_offscreen_view


def make_figure(*layers, **axes):
    return Figure("<b>Title</b>", "", axes.get("x", Axis("dose <mg>")), Axis("y"), layers)


@pytest.mark.parametrize(
    ("value", "spacing", "text"),
    [
        (0.8, 0.2, "0.8"),
        (1000.0004, 0.0002, "1,000.0004"),
        (2.5e-10, 5e-11, "2.5e-10"),
        (1e-18, 1, "0"),
    ],
)
def test_tick_precision_follows_the_spacing(value, spacing, text):
    assert format_tick(value, spacing) == text


def test_tooltip_describes_the_layer_under_the_pointer():
    class_axis, pixel_size = Axis("Class", tick_labels=["a", "b"]), (0.01, 0.01)
    line = make_figure(Line([1, 2], [3, 4], name="Best"))
    bars = make_figure(Bars([0, 1], [5, 7]), x=class_axis)
    heatmap = make_figure(Heatmap([[1, 2]], name="Cost"), x=class_axis)
    assert get_tooltip_text(line, 2, 4, pixel_size) == "Best\ndose <mg>: 2\ny: 4"
    assert get_tooltip_text(bars, 1.2, 3, pixel_size) == "Class: b\ny: 7"
    assert get_tooltip_text(heatmap, 0.9, 0, pixel_size).endswith("Cost: 2")
    assert get_tooltip_text(make_figure(Points([1], [1])), 5, 5, pixel_size) == ""


def test_empty_and_constant_layers_have_non_empty_limits():
    for layer in (Line([], []), Line([3, 3], [np.nan, 0])):
        assert all(low < high for low, high in compute_axis_limits(make_figure(layer)))


def test_svg_uses_the_class_colour_and_escapes_markup(qtbot):
    view = create_offscreen_view(QSize(400, 300), LIGHT)
    qtbot.addWidget(view)
    view.draw_figure(
        make_figure(Points([1], [1], name="<low>", colour=ClassColour("<low>"))),
        ["a", "b", "<low>"],
    )
    svg = view.to_svg().decode()
    assert LIGHT.series[2] in svg
    for text in ("&lt;b&gt;Title&lt;/b&gt;", "&lt;low&gt;", "dose &lt;mg&gt;"):
        assert text in svg


@pytest.mark.parametrize(("width", "expected_count"), [(900, 2), (200, 0)])
def test_heatmap_draws_all_cell_values_or_none(qtbot, width, expected_count):
    view = create_offscreen_view(QSize(width, 200), LIGHT)
    qtbot.addWidget(view)
    view.draw_figure(make_figure(Heatmap([[7] * 4 + [123456] * 2], cell_format="{:.0f}")))
    svg = view.to_svg().decode()
    assert (svg.count(">7<"), svg.count(">123456<")) == (2 * expected_count, expected_count)


def test_line_width_is_independent_of_the_device_pixel_ratio(qtbot):
    widths, stroke_widths = [], []
    for ratio in (1, 2):
        view = FigureView()
        qtbot.addWidget(view)
        view.devicePixelRatioF = lambda ratio=ratio: ratio
        view.resize(400, 300)
        view.show()
        view.draw_figure(make_figure(Line([1, 2], [3, 4])))
        stroke_widths.append(set(re.findall(rb'stroke-width="[^"]+"', view.to_svg())))
        widths.append(view.plot.listDataItems()[0].opts["pen"].widthF())
    assert widths == [1.8, 3.6]
    assert stroke_widths[0] == stroke_widths[1] > {b'stroke-width="1.8"'}


def test_text_at_the_edge_is_not_clipped(qtbot):
    view = create_offscreen_view(QSize(400, 300), LIGHT)
    qtbot.addWidget(view)
    widths = []
    for x in (0, 0.5, 1):
        text = TextLabels([x], [0], ["1000.00012"], (0.5, 0.5), colour="warning")
        view.draw_figure(make_figure(text, x=Axis("", limits=(0, 1))))
        image = QImage.fromData(view.to_png())
        pixels = pg.functions.ndarray_from_qimage(image)
        is_text = pixels[..., 2].astype(int) - pixels[..., 0] > 100  # Red minus blue.
        widths.append(np.ptp(np.flatnonzero(is_text.any(axis=0))))
    assert widths == pytest.approx([widths[1]] * 3, rel=0.05)


def test_batched_points_keep_their_colours_and_z_order(qtbot):
    view = FigureView(theme=LIGHT)
    qtbot.addWidget(view)
    view.resize(400, 300)
    view.show()
    positions = {"a": [0, 3], "b": [], "c": [1], "d": [2, 4]}
    layers = [Points(x, x, size=14, colour=ClassColour(name)) for name, x in positions.items()]
    legend_entry, background = Points([], [], size=14), Points([0], [0], size=20, colour="ink")
    view.draw_figure(make_figure(legend_entry, background, *layers), list(positions))
    for image in (view.grab().toImage(), QImage.fromData(view.to_png(scale=1))):
        view_points = (
            view.mapFromScene(view.plot.vb.mapViewToScene(pg.Point(x, x))) for x in range(5)
        )
        colours = [image.pixelColor(point).name() for point in view_points]
        assert colours == [LIGHT.series[index] for index in (0, 2, 3, 0, 3)]


@pytest.mark.parametrize("limits", [None, (0.98, 1.0)])
@pytest.mark.parametrize("tick_format", ["any", "percent"])
def test_small_change_spans_a_small_part_of_the_axis(limits, tick_format):
    y_axis = Axis("y", limits=limits, tick_format=tick_format)
    figure = Figure("", "", Axis("x"), y_axis, [Line([1000, 1001], [1.0, 0.98])])
    (left, right), (bottom, top) = compute_axis_limits(figure)
    assert 0.02 / (top - bottom) < 0.1
    assert top < 1.02
    assert right - left < 1.1


def render_svg(qtbot, figure, width=600):
    view = create_offscreen_view(QSize(width, 400), LIGHT)
    qtbot.addWidget(view)
    view.draw_figure(figure)
    return view.to_svg().decode()


@pytest.mark.parametrize("y", [[1], [np.nan, np.nan], [1, np.nan, 2]])
def test_line_without_a_segment_gives_valid_svg(qtbot, qtlog, y):
    svg = render_svg(qtbot, make_figure(Line(range(len(y)), y)))
    assert QSvgRenderer(svg.encode()).isValid()
    assert not [record for record in qtlog.records if "path" in record.message]


def test_percent_ticks_end_at_100(qtbot):
    y_axis = Axis("y", limits=(0, 1.25), tick_format="percent")
    svg = render_svg(qtbot, Figure("", "", Axis("x"), y_axis, [Bars([0], [1])]))
    assert max(map(int, re.findall(r">(\d+)%<", svg))) == 100


def test_crowded_column_names_are_drawn_whole(qtbot):
    names = ["id", "age", *(f"mean concavity {index}" for index in range(18))]
    figure = make_figure(Heatmap([range(20)]), x=Axis("Column", tick_labels=names))
    svg = render_svg(qtbot, figure)
    assert all(f">{name}<" in svg for name in names)


def test_segments_have_their_own_widths_and_tooltips(qtbot):
    layer = Segments([0, 0], [0, 1], [1, 1], [0, 1], widths=[3, 7], tooltips=["a", "b"])
    figure = make_figure(layer)
    assert {"3", "7"} <= set(re.findall(r'stroke-width="([^"]+)"', render_svg(qtbot, figure)))
    tooltips = [get_tooltip_text(figure, 0.5, y, (0.01, 0.01)) for y in (0.02, 0.5, 1)]
    assert tooltips == ["a", "", "b"]
