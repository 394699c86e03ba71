"""Property test: free text that Python's csv module wrote survives reading and exporting."""

import csv
import io
import random

import numpy as np
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.export import write_table
from ssdesk.data.read import read_source
from ssdesk.data.table import Source

DIALECTS = [
    ("excel", ","),
    ("excel-tab", "\t"),
    ("unix", ","),
    ("excel", ";"),
    ("excel", "|"),
]
QUOTING = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]
NAMES = ["text", "full name", "comment", "title", "notes", "région", "path", "tags"]
WORDS = ["pump", "was", "noisy", "the", "seal", "Ann", "Lee", "süß", "€5", "猫", "🙂", "12", "it's"]
SYMBOLS = [*",;\t| \"'\\\n\r~`/#", ", ", "; ", "\r\n", "\n\n", '""', '\\"', "\\'", "\\n", '","']
TEMPLATES = ["'{}'", '"{}"', " {}", "{} ", "['{}', 'b']", '{}" pipe', "C:\\{}\\", "'{}", "{}, ok"]


def generate_column(rng, row_count):
    """Each column has its own few symbols, so that some of them occur in every row."""
    symbols = rng.sample(SYMBOLS, rng.choice([1, 2, 4, len(SYMBOLS)])) + [" "] * rng.choice([0, 6])
    templates = rng.sample(TEMPLATES, rng.choice([1, 3])) + ["{}"] * rng.choice([0, 3, 30])
    max_word_count = rng.choice([1, 3, 8, 40])

    def generate_cell():
        words = rng.choices(WORDS, k=rng.randint(1, max_word_count))
        text = words[0] + "".join(rng.choice(symbols) + word for word in words[1:])
        return rng.choice(templates).format(text)

    return [generate_cell() for _ in range(row_count)]


def generate_rows(rng):
    row_count = rng.choices([3, 8, 30, 600], [4, 8, 8, 1])[0]
    names = rng.sample(NAMES, rng.choice([1, 2, 2, 3, 5]))
    columns = [generate_column(rng, row_count) for _ in names]
    if rng.random() < 0.3:
        names.append("amount")
        columns.append([rng.randrange(9999) / 4 for _ in range(row_count)])
    if rng.random() < 0.4:
        names.append("label")
        columns.append(rng.choices(["yes", "no", "", ""], k=row_count))
    return [names, *map(list, zip(*columns, strict=True))]


def write_source(rng, rows):
    dialect, separator = rng.choice(DIALECTS)
    file = io.StringIO()
    options = {"quoting": rng.choice(QUOTING), "lineterminator": rng.choice(["\n", "\r\n"])}
    csv.writer(file, dialect, delimiter=separator, **options).writerows(rows)
    suffix = rng.choice([".tsv" if separator == "\t" else ".csv"] * 4 + [".csv", ".txt"])
    return Source(f"table{suffix}", file.getvalue().encode())


def export_rows(source, path):
    """Export with an added column of row indices, and parse the file with Python's csv."""
    table = read_source(source)
    write_table(table, path, added={"index": np.arange(table.row_count)})
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=table.used.separator, strict=True))


def add_indices(rows):
    indices = ["index", *range(len(rows) - 1)]
    return [[*map(str, row), str(index)] for row, index in zip(rows, indices, strict=True)]


@pytest.mark.parametrize("seed", range(2))
def test_every_cell_survives_an_export(seed, tmp_path):
    file_count, errors = 500, []
    for index in range(file_count):
        rng = random.Random(f"{seed}-{index}")
        rows = generate_rows(rng)
        source = write_source(rng, rows)
        try:
            exported = export_rows(source, tmp_path / "out.csv")
        except UserError as error:
            errors.append((index, str(error)))
        else:
            assert exported == add_indices(rows), (index, source.name, source.data[:300])
    assert len(errors) <= file_count // 100, errors
