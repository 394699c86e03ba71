"""An export copies a source line only if that gives the cells that it would otherwise write."""

import random

import pytest

from ssdesk.data.formula_escaping import escape_formula
from ssdesk.data.table import Dialect
from ssdesk.data.writers.delimited import can_copy_lines

FRAGMENTS = [*"--+=@'..10e a\t\u00a0\u3000é", "12", "-3.5", ""]


@pytest.mark.parametrize(
    "dialect", [Dialect(), Dialect(separator=";", decimal=","), Dialect(padded=True)]
)
def test_lines_are_copied_unless_a_cell_needs_escaping(dialect):
    rng = random.Random(0)
    for _ in range(1500):
        cells = ["".join(rng.choices(FRAGMENTS, k=rng.randrange(4))) for _ in range(2)]
        cells = [cell.replace(".", dialect.decimal) for cell in cells]
        line = (dialect.separator + " " * dialect.padded).join(cells) + "\n"
        expected = all(escape_formula(cell) == cell for cell in cells)
        assert can_copy_lines(line.encode() * 2, 2, dialect) == expected, cells


@pytest.mark.parametrize("lines", [b"1,2\n3\n", b"1,2,3\n4\n", b"1,2\n\n3,4\n"])
def test_ragged_lines_are_not_copied(lines):
    assert not can_copy_lines(lines, 2, Dialect())
