"""The three-way merge of projects."""

from dataclasses import replace

import pytest

from ssdesk.data.edit import with_roles
from ssdesk.project.merge import SaveConflictError, is_equal, merge_projects
from ssdesk.project.project import Project, ReportNotes
from ssdesk.project.storage import open_project, save_project
from tests.projects import add_label, make_project, make_project_with_run, make_tree_frame


def add_run(project, number, threshold):
    return project.with_run(
        replace(make_project_with_run().runs[0], number=number, threshold=threshold)
    )


@pytest.mark.parametrize("method_id", ["two-phase", "ant-rules", "mrmr"])
def test_a_project_equals_its_saved_copy(tmp_path, method_id):
    save_project(make_project_with_run(method_id), tmp_path / "work.ssdesk")
    stored = open_project(tmp_path / "work.ssdesk")
    assert is_equal(make_project_with_run(method_id), stored)
    assert not is_equal(make_project_with_run(method_id), add_label(stored, 99, "ash"))


def test_independent_changes_are_all_kept():
    base = add_label(make_project_with_run(), 90, "ash")
    local = replace(add_run(add_label(base, 91, "birch"), 2, 0.7), report=ReportNotes("Title"))
    stored = add_run(add_label(add_label(base, 92, "cedar"), 90, "birch"), 2, 0.9)
    stored = stored.with_table(with_roles(stored.table, {"noise": "ignored"}))
    merged = merge_projects(base, local, stored)
    assert [merged.labels.format_label(row) for row in (90, 91, 92)] == ["birch", "birch", "cedar"]
    assert [(run.number, run.threshold) for run in merged.runs] == [(1, 0.5), (2, 0.9), (3, 0.7)]
    assert (merged.report.title, merged.table.get_column("noise").role) == ("Title", "ignored")


def test_a_removed_run_stays_removed_unless_the_other_side_changed_it():
    base = add_run(make_project_with_run(), 2, 0.6)
    local, stored = base.without_run(1).without_run(2), add_run(base, 2, 0.8)
    for merged in (merge_projects(base, local, stored), merge_projects(base, stored, local)):
        assert [(run.number, run.threshold) for run in merged.runs] == [(2, 0.8)]


def test_text_settings_merge_independently_of_the_notes():
    base = make_project_with_run()
    local = replace(base, report=ReportNotes(includes_words=False))
    stored = replace(base, report=ReportNotes("Title"), text_model="none")
    merged = merge_projects(base, local, stored)
    assert (merged.report, merged.text_model) == (ReportNotes("Title", "", False), "none")
    with pytest.raises(SaveConflictError):
        merge_projects(base, replace(base, text_model="models/other"), stored)


def test_a_correction_supersedes_the_label_without_a_common_base():
    stored = add_label(make_project_with_run(), 90, "ash")
    local = add_label(stored, 90, "cedar")
    for first, second in ((local, stored), (stored, local)):
        merged = merge_projects(Project.from_table(stored.table), first, second)
        assert (merged.labels.format_label(90), len(merged.runs)) == ("cedar", 1)


@pytest.mark.parametrize(
    "edit",
    [
        lambda project: add_label(project, 90, "cedar"),
        lambda project: project.rename_classes(["ash"], "oak"),
        lambda project: project.with_table(with_roles(project.table, {"bark": "target"})),
        lambda project: replace(project, report=ReportNotes("Stored")),
        lambda _: make_project(make_tree_frame(seed=1)),
    ],
    ids=["same-row", "renamed-class", "target", "notes", "table"],
)
def test_conflicting_changes_are_refused(edit):
    local = replace(add_label(make_project_with_run(), 90, "ash"), report=ReportNotes("Local"))
    with pytest.raises(SaveConflictError):
        merge_projects(make_project_with_run(), local, edit(make_project_with_run()))
