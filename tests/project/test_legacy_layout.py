"""Tables and journals of project format 1, whose rows differ from the current reader's."""

import csv

import numpy as np
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_kinds
from ssdesk.data.export import write_table
from ssdesk.data.read import read_source, read_table
from ssdesk.data.table import ReadOptions
from ssdesk.project.migrations.layout import derive_journal_layout, remove_layout, restore_layout
from tests.data.helpers import format_column, has_notice, parse_table
from tests.shared_data import ROOT

FAULTS_DIRECTORY = ROOT / "tests" / "data" / "faults"
# The records that version 0.1.0 dropped.
DROPPED_RECORDS = {
    "trailing_rows.csv": [100, 101],
    "trailing_total.csv": [100],
    "first_row_tbd.csv": [0],
    "empty_rows.csv": [20, 90],
    "subtotals.csv": [],
}


@pytest.mark.parametrize(("name", "expected_records"), DROPPED_RECORDS.items())
def test_journals_and_tables_keep_their_rows(name, expected_records, tmp_path):
    source = read_table(FAULTS_DIRECTORY / name).source
    layout = derive_journal_layout(source, ReadOptions())
    assert layout.skipped_records.tolist() == expected_records
    table = restore_layout(remove_layout(read_source(source, layout=layout)))
    assert table.sources[0].layout.skipped_records.tolist() == expected_records
    write_table(table, tmp_path / "out.csv", added={"n": np.arange(table.row_count)})
    exported = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[:-1] for row in exported] == list(csv.reader(source.data.decode().splitlines()))
    assert [index for index, row in enumerate(exported[1:]) if not row[-1]] == expected_records


def test_a_table_that_was_parsed_differently_uses_its_stored_columns(tmp_path):
    stored = parse_table("text,x,class\none,1,a\ntwo,2,b\nthree,3,a\n")
    source = parse_table('text,x,class\n"one,1,a\ntwo",2,b\nthree,3,a\nfour,4,b\n').source
    table = restore_layout(stored.with_first_source(file=source, layout=None))
    assert table.sources[0].layout is None
    assert has_notice(table, "unaligned_source")
    assert format_column(with_kinds(table, {"x": "category"}), "x") == ["1", "2", "3"]
    write_table(table, tmp_path / "out.csv", added={"n": np.arange(3)})
    assert (tmp_path / "out.csv").read_text().split()[1:] == [
        "one,1,a,0",
        "two,2,b,1",
        "three,3,a,2",
    ]


def test_a_journal_keeps_the_quoting_of_format_1():
    source = read_table(FAULTS_DIRECTORY / "multiline.tsv").source
    assert read_source(source, layout=derive_journal_layout(source, ReadOptions())).row_count == 304


def test_an_unaligned_workbook_does_not_reveal_hidden_cells(tmp_path):
    table = remove_layout(read_table(FAULTS_DIRECTORY / "workbook.xlsx"))
    with pytest.raises(UserError, match="hides"):
        write_table(table, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
