"""Stable row ids, and tables that have several sources."""

import csv
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.edit import concatenate_tables, with_kinds, with_roles
from ssdesk.data.export import write_table
from ssdesk.data.table import ReadOptions
from ssdesk.project.labels import Annotation
from ssdesk.project.merge import SaveConflictError, is_equal, merge_projects
from ssdesk.project.opening import reread_source
from ssdesk.project.project import Project, ReportNotes
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.source_guard import check_not_input
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller
from tests.data.helpers import build_csv, build_xlsx, format_column, parse_table
from tests.projects import make_estimator_config, make_project, make_tree_frame

MAY = "size,town,class\n1.50,Süd,a\n2.5,Nord,b\n3.5,Süd,\n".encode("cp1252")
JUNE = "town;size;class\nŁódź;4,5;c\n;;\nNord;5,5;a\nOst;6,5;\n".encode()


def create_project(second_data=JUNE):
    first = parse_table(MAY, "may.csv", encoding="cp1252")
    return Project.from_table(concatenate_tables(first, parse_table(second_data, "june.csv")))


def read_csv(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def get_typed_labels(project, column_name):
    cells = format_column(project.table, column_name)
    return {cells[label.row_index]: label.class_name for label in project.edits.annotations}


def test_concatenation_keeps_row_ids_and_labels():
    first = Project.from_table(parse_table(MAY, "may.csv", encoding="cp1252"))
    first = first.with_annotations([Annotation(2, "b", "queue")])
    project = first.with_table(create_project().table)
    second_ids = [(1 << 32) + number for number in (2, 4, 5)]
    assert project.table.row_ids.to_array().tolist() == [2, 3, 4, *second_ids]
    assert list(map(project.labels.format_label, range(6))) == ["a", "b", "b", "c", "a", ""]
    assert format_column(project.table, "size") == ["1.5", "2.5", "3.5", "4.5", "5.5", "6.5"]
    assert [source.used.separator for source in project.table.sources] == [",", ";"]


def test_concatenation_names_the_unmatched_column():
    with pytest.raises(UserError, match="town"):
        create_project(JUNE.replace(b"town", b"city"))


def test_the_fingerprint_covers_every_source():
    assert create_project().fingerprint != create_project(JUNE.replace(b"6,5", b"7,5")).fingerprint


def test_a_column_is_reread_from_every_source():
    table = with_kinds(create_project().table, {"size": "category"})
    assert format_column(table, "size") == ["1.50", "2.5", "3.5", "4,5", "5,5", "6,5"]
    assert with_roles(table, {"town": "target"}).target.levels == ("Nord", "Ost", "Süd", "Łódź")


def test_an_export_has_every_source_in_the_dialect_of_the_first(tmp_path):
    table, path = create_project().table, tmp_path / "out.csv"
    write_table(table, path, added={"n": np.arange(6)})
    assert read_csv(path) == [
        ["size", "town", "class", "n"],
        ["1.50", "Süd", "a", "0"],
        ["2.5", "Nord", "b", "1"],
        ["3.5", "Süd", "", "2"],
        ["4.5", "Łódź", "c", "3"],
        ["5.5", "Nord", "a", "4"],
        ["6.5", "Ost", "", "5"],
    ]
    write_table(
        table, path, added={"n": np.arange(6)}, row_indices=[5, 0, 3], selected_columns=["town"]
    )
    assert read_csv(path)[1:] == [["Ost", "5"], ["Süd", "0"], ["Łódź", "3"]]


def test_a_workbook_export_mixes_text_and_workbook_sources(tmp_path):
    second = parse_table(
        build_xlsx(June=[["class", "town", "size"], ["c", "Ost", 4.5]]), "june.xlsx"
    )
    table = concatenate_tables(parse_table(MAY, encoding="cp1252"), second)
    write_table(table, tmp_path / "out.xlsx", row_indices=[3, 1])
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[1:] == [(4.5, "Ost", "c"), (2.5, "Nord", "b")]


def test_the_source_guard_protects_every_source(tmp_path):
    save_project(create_project(), tmp_path / "p.ssdesk")
    (tmp_path / "renamed.csv").write_bytes(JUNE)
    with pytest.raises(UserError, match=r"renamed\.csv"):
        check_not_input(tmp_path / "renamed.csv", [tmp_path / "p.ssdesk"])


def test_saves_merge_only_if_all_sources_are_equal(tmp_path):
    base = create_project()
    save_project(base.with_annotations([Annotation(5, "c", "queue")]), tmp_path / "p.ssdesk")
    local = base.with_annotations([Annotation(2, "b", "queue")])
    merged = merge_projects(base, local, open_project(tmp_path / "p.ssdesk"))
    assert get_typed_labels(merged, "size") == {"3.5": "b", "6.5": "c"}
    with pytest.raises(SaveConflictError):
        merge_projects(base, local, create_project(JUNE.replace(b"6,5", b"7,5")))


def test_the_journal_restores_every_source_and_field(tmp_path):
    project = (
        create_project().hide_labels(per_class=1).with_annotations([Annotation(5, "c", "queue")])
    )
    project = project.with_table(with_kinds(project.table, {"size": "category"}))
    project = replace(
        project, report=ReportNotes("Title", includes_words=False), threshold=0.8, text_model="none"
    )
    write_journal(tmp_path, project, None)
    recovered = recover_project(tmp_path)
    assert recovered.fingerprint == project.fingerprint
    assert is_equal(recovered.table.columns, project.table.columns)
    assert is_equal(replace(recovered, table=project.table), project)


def test_a_run_over_two_sources_is_saved_and_stays_current(tmp_path):
    tables = (make_project(make_tree_frame(seed=seed), f"{seed}.csv").table for seed in (0, 1))
    project = Project.from_table(concatenate_tables(*tables))
    save_project(
        project.with_run(run_labeller(project, make_estimator_config())), tmp_path / "p.ssdesk"
    )
    opened = open_project(tmp_path / "p.ssdesk")
    assert opened.runs[0].row_ids == project.table.row_ids
    assert not opened.is_stale(opened.runs[0])


def test_rereading_keeps_every_source():
    project = create_project().with_annotations([Annotation(5, "c", "queue")])
    project = reread_source(project, replace(project.table.options, missing=("Nord",)))
    assert format_column(project.table, "town") == ["Süd", "", "Süd", "Łódź", "", "Ost"]
    assert get_typed_labels(project, "town") == {"Ost": "c"}


@pytest.mark.parametrize("is_workbook", [False, True])
def test_rereading_keeps_typed_labels_whose_rows_still_exist(is_workbook):
    rows = [["two\nlines", "class"], *([f"r{index}", "ab"[index % 2]] for index in range(12))]
    table = parse_table(build_xlsx(Data=rows) if is_workbook else build_csv(rows), header_row=1)
    project = Project.from_table(table).with_annotations(
        [Annotation(0, "x", "correction"), Annotation(7, "y", "correction")]
    )
    headerless = reread_source(project, ReadOptions(header_row=0))
    assert get_typed_labels(headerless, "Column 1") == {"r0": "x", "r7": "y"}
    shortened = reread_source(project, ReadOptions(header_row=5))
    assert get_typed_labels(shortened, shortened.table.columns[0].name) == {"r7": "y"}
    assert len(shortened.stored_edits.annotations) == 1


def test_rereading_other_rows_keeps_the_text_model():
    project = replace(make_project(make_tree_frame()), text_model="none")
    assert reread_source(project, ReadOptions(header_row=0)).text_model == "none"


def test_rereading_another_sheet_drops_typed_labels():
    rows = [["x", "class"], [1, "a"], [2, "b"]]
    project = Project.from_table(parse_table(build_xlsx(May=rows, June=rows), sheet="May"))
    project = project.with_annotations([Annotation(0, "b", "correction")])
    assert not reread_source(project, ReadOptions(sheet="June")).edits.annotations
