"""Page breaks, and the abridged tables that pages show."""

import numpy as np
import pytest
from PySide6.QtGui import QFontMetricsF

from ssdesk.core.result_table import ResultTable
from ssdesk.plots.figure import Axis, Figure
from ssdesk.report.blocks import FigureRow, Heading, MatrixBlock, Paragraph, Report, TableBlock
from ssdesk.report.layout import BODY_WIDTH
from ssdesk.report.pagination import SvgItem, TextItem
from ssdesk.report.pdf import layout_pages
from ssdesk.report.tables import shorten_rule
from tests.report.test_reports import list_page_texts

pytestmark = pytest.mark.usefixtures("qapp")

VALUES = ", ".join(f"“value, no. {index}”" for index in range(300))


def create_random_block(rng):
    match rng.integers(5):
        case 0:
            return FigureRow([Figure("", "caption", Axis(""), Axis(""), [])])
        case 1:
            return Paragraph("line\n" * rng.integers(1, 70), rng.choice(["plain", "summary"]))
        case 2:
            rows = tuple(("cell\n" * rng.integers(1, 12),) for _ in range(rng.integers(1, 30)))
            return TableBlock(ResultTable("Heading", ("Heading",), rows))
    return Heading("Heading", int(rng.integers(1, 3)))


@pytest.mark.parametrize("seed", range(10))
def test_no_page_ends_with_a_heading_or_overflows(seed):
    rng = np.random.default_rng(seed)
    blocks = [*(create_random_block(rng) for _ in range(40)), Paragraph("end")]
    for *strips, footer in layout_pages(Report("", "", blocks), [b""] * len(blocks)):
        items = [item for strip in strips for item in strip.items]
        last = [item for item in items if isinstance(item, TextItem | SvgItem)][-1]
        assert getattr(last, "text", "") != "Heading"
        assert strips[-1].top < footer.top - 22


def test_a_rule_is_never_split_across_pages():
    rule = f"If {' and '.join([f'shop is one of {VALUES}'] * 20)}, then “food”."
    rows = tuple((index, f"Start {shorten_rule(rule)} End") for index in range(12))
    table = TableBlock(ResultTable("", ("No.", "Rule"), rows))
    for page in layout_pages(Report("", "", [table]), []):
        text = " ".join(list_page_texts(page))
        assert text.count("Start") == text.count("End") > 0


def test_only_a_long_list_of_values_is_shortened():
    short_rule = "If shop is one of “a”, “b”, “c”, “d”, “e”, “f”, then “food”."
    assert shorten_rule(short_rule) == short_rule
    text = shorten_rule(f"If shop is one of {VALUES} and cost > 5, then “food”.")
    assert (text.count("value"), "295" in text) == (5, True)
    assert text.endswith(" and cost > 5, then “food”.")


@pytest.mark.parametrize("class_count", [2, 9, 20])
@pytest.mark.parametrize("suffix", ["", " a long name" * 9])
def test_matrix_names_every_column_within_the_page(class_count, suffix):
    names = [f"c{index}{suffix}" for index in range(class_count)]
    rows = tuple((name, *[7] * class_count) for name in names)
    shades = np.full((class_count, class_count), 0.2)
    matrix = MatrixBlock(ResultTable("", ("", *names), rows), shades)
    (page,) = layout_pages(Report("", "", [matrix]), [])
    items = [item for strip in page for item in strip.items if isinstance(item, TextItem)]
    assert sum(item.text.startswith("c") for item in items) == 2 * class_count
    for item in items:
        width = QFontMetricsF(item.font).horizontalAdvance(item.text)
        assert 0 <= item.x <= BODY_WIDTH + 0.01 - width * np.cos(np.radians(item.angle))
