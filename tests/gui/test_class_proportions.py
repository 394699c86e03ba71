"""Typing class proportions in the window."""

import pytest

from ssdesk.gui.widgets.class_proportions import ProportionsButton, ProportionsDialog
from ssdesk.project.command import format_run_command
from ssdesk.project.storage import open_project, save_project
from tests.projects import make_tree_frame


def type_percents(dialog, texts):
    for row_index, text in enumerate(texts):
        dialog.table.item(row_index, 2).setText(text)
    dialog.accept()


def test_typed_proportions_reach_the_run_its_title_and_its_project_file(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method("auto")
    button = page.methods.form.findChild(ProportionsButton)
    button.click()
    type_percents(button.findChild(ProportionsDialog), ["12,5 %", "", "60"])
    app.run_method("auto")

    classes, run = app.project.labels.classes, app.project.runs[-1]
    expected = ((classes[0], 0.125), (classes[2], 0.6))
    assert run.pipeline_config.method.changed_hyperparameters == {"class_prior": expected}
    assert "proportions" in page.runs.box.currentText()
    assert f"class_prior={classes[0]}=0.125,{classes[2]}=0.6" in format_run_command(
        app.project, run
    )
    save_project(app.project, tmp_path / "saved.ssdesk")
    assert open_project(tmp_path / "saved.ssdesk").runs[-1].pipeline_config == run.pipeline_config


@pytest.mark.parametrize(
    ("texts", "cause"),
    [(["many"], "many"), (["-1"], "-1"), (["nan"], "nan"), (["70", "40"], "110")],
)
def test_invalid_percent_keeps_the_dialog_open(qtbot, texts, cause):
    dialog = ProportionsDialog(None, {"a": 1, "b": 1, "c": 2}, None)
    qtbot.addWidget(dialog)
    dialog.open()
    type_percents(dialog, texts)
    assert dialog.isVisible()
    assert cause in dialog.banner.text
