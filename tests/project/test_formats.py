"""Each file in formats/ was saved by a release, and every later one must open it without loss.

Never save these files again. If a test here fails, write a migration.
"""

import numpy as np
import pytest

from ssdesk.core.binning import Binning
from ssdesk.core.serialization import serialize
from ssdesk.project.archive import FORMAT
from ssdesk.project.final_labels import get_final_labels
from ssdesk.project.migrations.format_1 import migrate_format_1
from ssdesk.project.storage import open_project
from ssdesk.project.training import run_labeller
from ssdesk.project.verified_labels import get_verified_accuracy
from ssdesk.report.build import build_report
from ssdesk.report.writing import write_report_headless
from tests.project.documents import FORMAT_1_PATHS, FORMAT_2_PATH, FORMATS_DIRECTORY, read_document


@pytest.fixture(scope="module")
def project():
    return open_project(FORMATS_DIRECTORY / "version-1.ssdesk")


def test_there_is_a_stored_project_of_every_version():
    names = {path.name for path in FORMATS_DIRECTORY.glob("*.ssdesk")}
    assert names >= {f"version-{number}.ssdesk" for number in range(1, FORMAT + 1)}


def test_the_table_and_the_label_edits_are_kept(project):
    table, labels = project.table, project.labels
    assert (table.source.name, table.row_count, table.target.name) == ("woods.csv", 120, "species")
    assert (table.group, table.get_column("surveyed").kind) == ("stand", "date")
    assert labels.classes == ("ash", "birch", "red cedar")
    assert [labels.format_label(row) for row in (100, 101)] == ["birch", "red cedar"]
    assert labels.hidden is not None
    assert project.binning.get_binning("height") == Binning("manual", cuts=(2.5, 7.5))
    assert (project.selector.id, project.report.notes) == ("cuckoo", "Counted in May.")


def flatten_values(value, arrays, path=""):
    """The scalars and arrays in a JSON value, by path."""
    match value:
        case {"array": name} | {"bytes": name}:
            return {path: (arrays[name].shape, arrays[name].tobytes())}
        case list():
            return flatten_values(dict(enumerate(value)), arrays, path)
        case dict():
            parts = (flatten_values(item, arrays, f"{path}/{key}") for key, item in value.items())
            return {item_path: item for part in parts for item_path, item in part.items()}
    return {path: value}


@pytest.mark.parametrize("path", FORMAT_1_PATHS, ids=lambda p: p.stem)
def test_nothing_stored_is_dropped_on_opening(path):
    document, arrays = read_document(path)
    migrate_format_1(document["content"], arrays)
    stored = flatten_values(document["content"], arrays)
    opened = flatten_values(*serialize(open_project(path)))
    changed_keys = {
        key.removesuffix("/0").rpartition("/")[2] for key, _ in stored.items() - opened.items()
    }
    # Row ids change with the restored layout; test_migration.py checks their labels.
    assert changed_keys <= {"row_id", "bitmaps", "fingerprint"}


def test_every_model_reproduces_its_stored_predictions(project):
    method_ids = {run.pipeline_config.method.id for run in project.runs}
    assert method_ids == {"auto", "ant-rules", "two-phase", "cluster-label"}
    assert not project.is_stale(project.runs[-1])
    for run in project.runs:
        probabilities = run.predictor.predict_proba(project.encode_rows(run.predictor)[1])
        confidence = run.calibration.compute_confidence(probabilities.max(axis=1), len(run.classes))
        np.testing.assert_array_equal(probabilities.argmax(axis=1), run.predictions.y_pred)
        np.testing.assert_allclose(confidence, run.predictions.confidence, atol=1e-4)


def test_stored_hyperparameters_still_run_and_every_result_can_be_reported(project, qapp, tmp_path):
    assert run_labeller(project, project.runs[-1].pipeline_config.method).estimate is not None
    report = build_report(project, [*project.all_runs, *project.studies], with_rows=True)
    write_report_headless(report, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == len(report.figures)


def test_format_2_keeps_its_labels_runs_and_verified_accuracy():
    project = open_project(FORMAT_2_PATH)
    document, arrays = read_document(FORMAT_2_PATH)
    stored = flatten_values(document["content"], arrays)
    assert stored.keys() <= flatten_values(*serialize(project)).keys()
    assert len(project.table.sources) == 2
    assert np.bincount(project.labels.origin).tolist() == [97, 36, 31, 12, 0, 16, 8]
    verified = get_verified_accuracy(project)
    assert (verified.target_accuracy, verified.check_count) == (0.8, 11)
    final_labels = get_final_labels(project, project.runs[0])
    assert np.bincount(final_labels.class_codes).tolist() == [66, 79, 55]
    assert [project.is_stale(run) for run in project.all_runs] == [False] * 5
    for run in project.runs:
        predictor, values = project.encode_rows(run.predictor)
        assert np.array_equal(predictor.predict(values), run.predictions.y_pred)
