"""Projects and journals that ssdesk 0.1.0 wrote, compared with the results of that release.

Never write these fixtures again. If a test here fails, correct the migration.
"""

import csv
import io
import json
import shutil

import numpy as np
import pytest

from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.core.serialization import serialize
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.project.export import export_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.migrations import format_1 as migrations
from ssdesk.project.migrations.format_1 import load_study_record, migrate_format_1
from ssdesk.project.recovery import recover_project
from ssdesk.project.storage import open_project, save_project
from tests.project.documents import (
    FORMAT_1_DIRECTORY,
    read_document,
    write_document,
)

EXPECTED = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_bytes())
PROJECT_NAMES = [name for name in EXPECTED if name.endswith(".ssdesk")]
JOURNAL_NAMES = [name for name in EXPECTED if name not in PROJECT_NAMES]


def assert_table_and_labels(project, expected):
    assert {column.name: column.role for column in project.table.columns} == expected["roles"]
    labels = list(map(project.labels.format_label, range(project.table.row_count)))
    assert labels == expected["labels"]


def list_current_runs(project):
    return [run.number for run in project.all_runs if not project.is_stale(run)]


@pytest.fixture(scope="module", params=PROJECT_NAMES)
def migrated(request):
    return open_project(FORMAT_1_DIRECTORY / request.param), EXPECTED[request.param]


def test_roles_labels_and_selections_are_kept(migrated):
    project, expected = migrated
    assert_table_and_labels(project, expected)
    selected = {str(run.number): list(run.result.columns) for run in project.selections}
    assert selected == expected["selected_columns"]


def test_models_predict_the_same(migrated):
    project, expected = migrated
    assert [str(run.number) for run in project.runs] == list(expected["probabilities"])
    for run in project.runs:
        actual = run.predictor.predict_proba(project.encode_rows(run.predictor)[1])
        np.testing.assert_allclose(actual, expected["probabilities"][str(run.number)], atol=1e-4)


def test_runs_stay_current_or_stale_also_after_saving(migrated, tmp_path):
    project, expected = migrated
    save_project(project, tmp_path / "saved.ssdesk")
    for each in (project, open_project(tmp_path / "saved.ssdesk")):
        assert list_current_runs(each) == expected["current_runs"]
        assert len(each.all_runs) == len(expected["current_runs"] + expected["stale_runs"])
    assert list_current_runs(project.with_annotations([Annotation(35, "ash", "queue")])) == []


def test_an_export_has_each_label_beside_its_row(migrated, tmp_path):
    project, expected = migrated
    export_labels(project, project.runs[-1], tmp_path / "export.csv")
    separator = project.table.used.separator
    actual_rows, expected_rows = (
        [
            row
            for row in csv.DictReader(io.StringIO(text), delimiter=separator)
            if row["ssdesk_label"]
        ]
        for text in ((tmp_path / "export.csv").read_text("utf-8-sig"), expected["export"])
    )
    assert len(actual_rows) == expected["row_count"]
    assert actual_rows == expected_rows


def test_settings_notes_and_studies_are_kept():
    project = open_project(FORMAT_1_DIRECTORY / "every-method.ssdesk")
    assert [label.origin for label in project.edits.annotations] == [
        "queue",
        "spot check",
        "correction",
    ]
    assert project.edits.renames == {"cedar": "red cedar"}
    assert project.edits.is_hidden.sum() == 24
    assert project.binning == BinningPlan(
        Binning("frequency", 4), {"height": Binning("manual", cuts=(2.5, 7.5))}
    )
    assert (project.selector.id, project.selector.hyperparameters["subset_size"]) == ("mrmr", 3)
    assert (project.table.group, project.report.notes) == ("stand", "Counted in May.")
    assert project.runs[-1].threshold == 0.7
    assert [len(study.cells) for study in project.studies] == [6]


@pytest.mark.parametrize("name", JOURNAL_NAMES)
def test_a_journal_is_recovered(name, monkeypatch, tmp_path):
    shutil.copytree(FORMAT_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)  # The journal names its project by a relative path.
    project, expected = recover_project(tmp_path / name), EXPECTED[name]
    assert_table_and_labels(project, expected)
    assert len(project.all_runs) == expected["run_count"]
    assert project.report.notes == expected["notes"]


def test_omitted_keys_get_the_defaults_of_format_1(tmp_path):
    document, arrays = read_document(FORMAT_1_DIRECTORY / "skipped-rows.ssdesk")
    stored = document["content"]["fields"]
    for key in ("binning", "selector", "selections", "studies", "report", "brought_back"):
        del stored[key]
    stored["table"]["fields"]["options"]["fields"].clear()
    del stored["edits"]["fields"]["renames"], stored["runs"][0]["fields"]["threshold"]
    write_document(tmp_path / "short.ssdesk", document, arrays)
    actual = open_project(tmp_path / "short.ssdesk")
    expected = open_project(FORMAT_1_DIRECTORY / "skipped-rows.ssdesk")
    assert serialize(actual)[0] == serialize(expected)[0]
    assert list_current_runs(actual) == [1]


def test_renaming_reaches_nested_records_but_not_the_keys_of_maps(monkeypatch):
    monkeypatch.setattr(migrations, "RENAMED_RECORD_IDS", {"old": "new"})
    monkeypatch.setattr(migrations, "RENAMED_KEYS", {"old": {"a": "b", "b": "a"}})

    def create_record(type_id, first_key, second_key):
        inner = {"type": type_id, "fields": {first_key: 1}}
        fields = {first_key: [[inner]], second_key: {"map": {"a": {**inner}}}}
        return {"type": type_id, "fields": fields}

    content = create_record("old", "a", "b")
    migrate_format_1(content, {})
    assert content == create_record("new", "b", "a")


def test_the_record_of_an_unfinished_study_is_migrated():
    stored = {"type": "study-plan", "fields": {"methods": ["auto"], "folds": 5}}
    assert load_study_record([stored, "Title"]) == (StudyPlan(("auto",), fold_count=5), "Title")


def test_the_fingerprint_of_a_known_project_is_stable():
    """Saved runs hold it, so another value makes them all stale."""
    project = open_project(FORMAT_1_DIRECTORY / "every-method.ssdesk")
    assert project.fingerprint == "2aaa9e0e5417d85ac4bab150e02a6bf0824a27a8320264cc8023003abdcdbdc5"
