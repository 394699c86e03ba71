"""Appending a file to a project, in Python and on the command line."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ssdesk.cli.main import main
from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_roles
from ssdesk.project.append import append_rows, plan_append
from ssdesk.project.export import export_labels
from ssdesk.project.final_labels import has_current_classes
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.labels import Annotation
from ssdesk.project.opening import reread_source
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller
from tests.project.payments import make_payments
from tests.projects import make_estimator_config, make_project, read_rows

FRAME, NEW_FRAME = make_payments(), make_payments(40, 5, seed=1)
RULE = LabelRule("shop name contains train", "Rail")


@cache
def make_edited_project():
    project = replace(make_project(FRAME), text_model="none").with_rules([RULE])
    project = project.with_bulk_label([100, 101], "Food")
    project = project.with_annotations([Annotation(102, "Office", "queue")])
    return project.with_run(run_labeller(project, make_estimator_config("ant-rules")))


def list_labels(project):
    return [project.labels.format_label(index) for index in range(project.table.row_count)]


def append_frame(project, frame, tmp_path, skip_duplicates=True):
    frame.to_csv(path := tmp_path / "new.csv", index=False)
    return append_rows(project, plan_append(project, path), skip_duplicates=skip_duplicates)


def test_append_keeps_labels_rules_and_runs_through_save_recovery_and_export(tmp_path):
    project = make_edited_project()
    frame = pd.concat([FRAME[150:160], NEW_FRAME]).assign(note="extra")
    frame = frame.rename(columns={"shop name": "SHOP_NAME"}).iloc[:, ::-1]
    result = append_frame(project, frame, tmp_path)
    appended = result.project
    assert (result.added_count, result.skipped_count) == (40, 10)
    rule_labels = np.where(NEW_FRAME["shop name"].str.contains("train"), "Rail", "")
    expected = [*list_labels(project), *NEW_FRAME["class"][:5], *rule_labels[5:]]
    run = appended.runs[0]
    predictor, values = appended.encode_rows(run.predictor)
    assert list(run.predictions.y_pred) == list(predictor.predict(values))
    assert list(run.groups) == list(predictor.assign_groups(values))
    assert appended.is_stale(run)

    save_project(project, tmp_path / "old.ssdesk")
    write_journal(tmp_path, appended, tmp_path / "old.ssdesk")
    save_project(appended, tmp_path / "new.ssdesk")
    for restored in (
        open_project(tmp_path / "new.ssdesk"),
        recover_project(tmp_path),
        reread_source(appended, appended.table.options),
    ):
        assert list_labels(restored) == expected
        assert restored.fingerprint == appended.fingerprint
        export_labels(restored, restored.runs[0], tmp_path / "out.csv")
        shops = [row["shop name"] for row in read_rows(tmp_path / "out.csv")]
        assert shops == [*FRAME["shop name"], *NEW_FRAME["shop name"]]


def test_duplicates_pair_one_to_one_and_pass_on_their_labels(tmp_path):
    project = make_project(FRAME)
    frame = FRAME.iloc[[150, 150, 0]].assign(**{"class": ["Food", "", "Other"]})
    result = append_frame(project, frame, tmp_path)
    labels = list_labels(result.project)
    assert (len(labels), labels[150], labels[0]) == (201, "Food", FRAME["class"][0])
    assert len(result.warnings) == 1
    assert append_frame(project, frame, tmp_path, skip_duplicates=False).added_count == 3
    assert append_frame(project, FRAME, tmp_path).project.fingerprint == project.fingerprint


def test_appended_export_gives_its_reviewed_labels_but_not_its_predictions(tmp_path):
    source = make_edited_project()
    export_labels(source, source.runs[0], path := tmp_path / "export.csv")
    project = make_project(NEW_FRAME, "new.csv")
    appended = append_rows(project, plan_append(project, path), skip_duplicates=True).project
    expected = [*FRAME["class"][:100], "Food", "Food", "Office", *[""] * 97]
    assert list_labels(appended)[40:] == expected
    write_journal(tmp_path, appended, None)
    assert recover_project(tmp_path).fingerprint == appended.fingerprint


def test_file_needs_no_class_column(tmp_path):
    appended = append_frame(make_project(FRAME), NEW_FRAME.drop(columns="class"), tmp_path).project
    assert list_labels(appended) == [*FRAME["class"], *[""] * 40]


def test_class_keeps_its_name_beside_a_more_frequent_spelling(tmp_path):
    project = make_edited_project()
    frame = make_payments(900, 0, seed=2).assign(**{"class": "FOOD"})
    appended = append_frame(project, frame, tmp_path).project
    assert list_labels(appended) == [*list_labels(project), *["Food"] * 900]
    assert has_current_classes(appended, appended.runs[0])


@pytest.mark.parametrize(
    ("frame", "column_name"),
    [
        (NEW_FRAME.drop(columns="amount"), "amount"),
        (NEW_FRAME.assign(amount=NEW_FRAME["team"]), "amount"),
        (NEW_FRAME.drop(columns="team"), "team"),
    ],
)
def test_file_that_does_not_fit_is_refused_with_the_column(frame, column_name, tmp_path):
    project = make_project(FRAME).with_rules([LabelRule("team = red", "Food")])
    project = project.with_table(with_roles(project.table, {"team": "ignored"}))
    with pytest.raises(UserError, match=column_name):
        append_frame(project, frame, tmp_path)


def test_commands_keep_a_rule_and_ask_about_duplicates(tmp_path, capsys):
    old, new, project, out = (
        tmp_path / name for name in ("old.csv", "new.csv", "p.ssdesk", "out.csv")
    )
    FRAME.to_csv(old, index=False)
    pd.concat([FRAME[-3:], NEW_FRAME]).to_csv(new, index=False)
    options = ["--method", "two-phase", "--text-model", "none"]
    assert main(["label", str(old), "--rule", str(RULE), "--save", str(project), *options]) == 0
    saved_bytes = project.read_bytes()
    assert main(["append", str(project), str(new)]) == 2
    assert project.read_bytes() == saved_bytes
    capsys.readouterr()
    assert main(["append", str(project), str(new), "--duplicates", "skip", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 240
    for arguments in (["label", str(project), *options], ["apply", str(project), str(new)]):
        assert main([*arguments, "--out", str(out)]) == 0
        for row in read_rows(out):
            is_rule_row = "train" in row["shop name"] and not row["class"]
            assert (row["ssdesk_status"] == "rule") == is_rule_row
