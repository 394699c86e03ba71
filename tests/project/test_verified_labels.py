"""The statement of a verified accuracy, and the labels that exports and reports give with it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.arrays import UNLABELLED
from ssdesk.project.append import append_rows, plan_append
from ssdesk.project.export import export_labels
from ssdesk.project.final_labels import Status, get_final_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.merge import merge_projects
from ssdesk.project.opening import open_file
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.review import create_labeller
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller
from ssdesk.project.verified_labels import estimate_table_accuracy, get_verified_accuracy
from ssdesk.report.blocks import Paragraph
from ssdesk.report.build import build_report
from tests.project.payments import make_payments
from tests.projects import make_estimator_config

Y_TRUE = make_payments(400, 400)["class"].to_numpy()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Verified at 90%, with a run that gives every row the first class."""
    path = tmp_path_factory.mktemp("verified") / "payments.csv"
    make_payments(400, 30).to_csv(path, index=False)
    project = open_file(path).with_target_accuracy(0.9)
    labeller = create_labeller(project)
    while len(rows := labeller.query_rows(20)):
        labeller.add_labels(rows, Y_TRUE[rows])
        project = project.with_annotations(
            Annotation(row, Y_TRUE[row], "queue") for row in rows.tolist()
        )
    project = replace(project, labelling_state=labeller.state)
    run = run_labeller(project, make_estimator_config("cluster-label"))
    predictions = replace(run.predictions, y_pred=np.zeros_like(run.predictions.y_pred))
    return project.with_run(replace(run, predictions=predictions))


def get_label_names(project):
    labels = get_final_labels(project, project.runs[-1])
    return np.array(labels.classes)[labels.class_codes]


def list_paragraphs(project):
    blocks = build_report(project, project.runs, with_details=False).summary
    return [block.text for block in blocks if isinstance(block, Paragraph)]


def test_export_has_the_checked_labels_whatever_the_run_predicts(project, tmp_path):
    export_labels(project, project.runs[0], tmp_path / "out.csv")
    exported = pd.read_csv(tmp_path / "out.csv")
    labeller = create_labeller(project)
    assert list(exported.ssdesk_label) == list(labeller.get_labels())
    assert (exported.ssdesk_label == Y_TRUE).mean() >= 0.9
    assert (get_label_names(project.with_target_accuracy(None)) == Y_TRUE).mean() < 0.7


def test_rows_that_the_run_disputes_are_unsure(project):
    labels = get_final_labels(project, project.runs[0])
    is_disputed = (project.labels.given == UNLABELLED) & (labels.class_codes != 0)
    assert set(labels.status[is_disputed]) == {Status.UNSURE}
    assert labels.confidence[is_disputed].max() <= 0.5


def test_report_opens_with_the_statement_until_an_edit_withdraws_it(project):
    statement = str(get_verified_accuracy(project))
    assert statement in list_paragraphs(project)
    edited = project.with_bulk_label(np.arange(400), "Food")
    assert get_verified_accuracy(edited) is None
    assert statement not in list_paragraphs(edited)


def test_renaming_a_class_keeps_the_statement(project):
    renamed = project.rename_classes(["Food"], "Meals")
    assert get_verified_accuracy(renamed) == get_verified_accuracy(project)
    assert get_verified_accuracy(project.rename_classes(["Food"], None)) is None


def test_appending_withdraws_the_statement(project, tmp_path):
    make_payments(100, 0, seed=1).to_csv(tmp_path / "more.csv", index=False)
    plan = plan_append(project, tmp_path / "more.csv")
    appended = append_rows(project, plan, skip_duplicates=False).project
    assert get_verified_accuracy(appended) is None
    assert appended.target_accuracy == 0.9
    assert estimate_table_accuracy(appended).remaining_count is None


def test_saved_and_recovered_projects_keep_the_statement(project, tmp_path):
    save_project(project, tmp_path / "work.ssdesk")
    write_journal(tmp_path, project, tmp_path / "work.ssdesk")
    for restored in (open_project(tmp_path / "work.ssdesk"), recover_project(tmp_path)):
        assert get_verified_accuracy(restored) == get_verified_accuracy(project)
        assert list(get_label_names(restored)) == list(get_label_names(project))


def test_two_versions_that_both_reviewed_merge(project):
    base = replace(project, labelling_state=None)
    stored = replace(project, labelling_state=replace(project.labelling_state, attempt=None))
    assert get_verified_accuracy(merge_projects(base, project, stored)) is not None
