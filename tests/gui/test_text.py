"""Text in the window: the text model setting, long cells, and the report's word setting."""

import shutil
import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPushButton

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.text import embedding
from ssdesk.data.text.known_models import ENGLISH_MODEL, MODEL_FILE_NAMES, MULTILINGUAL_MODEL
from ssdesk.data.text.model_files import ModelUnavailableError, fetch_hub_files
from ssdesk.gui import dialogs
from tests.projects import make_tree_frame
from tests.report.test_cell_privacy import MARKER, create_marked_frame

NGRAMS_ITEM = "None: n-grams only"
LONG_TEXT = "<b>first</b> 🚆\nsecond line " + "word " * 200_000 + "end"


@pytest.fixture
def label_page(app, tmp_path):
    app.open_frame(create_marked_frame(), tmp_path)
    page = app.window.open_page("Label")
    app.wait_until_idle()
    return page


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """A copy of the default model, which the directory dialog returns."""
    directory = tmp_path / "my-model"
    directory.mkdir()
    for name in MODEL_FILE_NAMES:
        shutil.copy(fetch_hub_files(ENGLISH_MODEL.id, NULL_REPORTER).directory / name, directory)
    monkeypatch.setattr(dialogs, "ask_directory", lambda *_: directory)
    return directory


def test_selector_is_shown_only_with_text(app, label_page, tmp_path):
    assert label_page.text_model.isVisible()
    assert not label_page.multilingual_offer.isVisible()
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    assert not page.text_model.isVisible()
    assert page.result.note_label.full_text == ""


def test_text_model_is_undoable_saved_and_makes_runs_stale(
    create_driver, app, label_page, tmp_path
):
    box = label_page.text_model.box
    app.select_item(box, NGRAMS_ITEM)
    app.run_method()
    run = app.project.runs[0]
    assert run.text_model == "none"
    assert "n-grams" in label_page.result.note_label.full_text
    app.select_item(box, box.itemText(0))
    assert app.project.text_model == ENGLISH_MODEL.id
    assert app.project.is_stale(run)
    app.session.undo()
    assert box.currentText() == NGRAMS_ITEM
    assert not app.project.is_stale(run)
    app.stub_save_dialog(tmp_path / "work.ssdesk")
    app.window.files.save()
    app.wait_until_idle()
    reopened_page = create_driver().open_path(tmp_path / "work.ssdesk")
    assert reopened_page.text_model.box.currentText() == NGRAMS_ITEM


def test_non_english_text_offers_multilingual_model(app, tmp_path):
    frame = create_marked_frame()
    frame["memo"] = [f"这是第{index}条很长的评论，味道不错" for index in range(len(frame))]  # noqa: RUF001
    offer = app.open_frame(frame, tmp_path).multilingual_offer
    assert str(MULTILINGUAL_MODEL.size_mb) in offer.text
    (button,) = [each for each in offer.findChildren(QPushButton) if each.isVisible()]
    app.click(button)
    assert app.project.text_model == MULTILINGUAL_MODEL.id
    assert not offer.isVisible()
    app.session.undo()
    assert offer.isVisible()


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_unusable_directory_shows_error_and_keeps_model(app, label_page, model_directory, fault):
    weights_path = model_directory / "model.safetensors"
    if fault == "missing":
        weights_path.unlink()
    else:
        weights_path.write_bytes(b"damaged")
    app.select_item(label_page.text_model.box, "A model in a directory…")
    assert str(model_directory) in label_page.banner.text
    assert app.project.text_model == ENGLISH_MODEL.id
    assert label_page.text_model.box.currentIndex() == 0


def test_apply_without_model_names_it(app, label_page, model_directory, tmp_path, monkeypatch):
    app.select_item(label_page.text_model.box, "A model in a directory…")
    assert "my-model" in label_page.text_model.box.currentText()
    app.run_method("auto")
    shutil.rmtree(model_directory)
    monkeypatch.setattr(embedding, "_loaded_models", {})
    create_marked_frame(250).to_csv(tmp_path / "next.csv", index=False)
    app.stub_open_dialog(tmp_path / "next.csv")
    app.stub_save_dialog(tmp_path / "labelled.csv")
    app.trigger(label_page.apply_action)
    assert "my-model" in label_page.banner.text
    assert not (tmp_path / "labelled.csv").exists()


def test_download_shows_progress_and_cancels(app, label_page, monkeypatch):
    def download_until_cancelled(_name, reporter):
        while True:
            reporter.report_progress(0.5, "Downloading")
            threading.Event().wait(0.01)

    monkeypatch.setattr(embedding, "fetch_hub_files", download_until_cancelled)
    box = label_page.text_model.box
    app.select_item(box, box.itemText(1))
    app.click(label_page.methods.run_button, wait=False)
    app.qtbot.waitUntil(lambda: app.session.worker.step.stage == "Downloading")
    app.click(label_page.methods.cancel_button)
    assert app.project.runs == ()
    assert not label_page.banner.isVisible()


def test_unreachable_hub_model_shows_error(app, label_page, monkeypatch):
    def fail_download(*_):
        raise ModelUnavailableError("No network.")

    monkeypatch.setattr(embedding, "fetch_hub_files", fail_download)
    app.stub_text_dialog("someone/some-model")
    app.select_item(label_page.text_model.box, "Another model by name…")
    assert "someone/some-model" in label_page.banner.text
    assert app.project.text_model == ENGLISH_MODEL.id


def test_long_cell_is_shortened_for_display_and_copied_whole(app, tmp_path):
    frame = create_marked_frame()
    frame.loc[0, "memo"] = LONG_TEXT
    rows = app.open_frame(frame, tmp_path).rows
    text = rows.model.index(0, 1).data()
    assert text.startswith("<b>first</b> 🚆 second line")
    assert len(text) < 400
    rows.table.copy_rows([0])
    assert LONG_TEXT in QGuiApplication.clipboard().text()


def test_review_card_shows_plain_text_and_scrolls_by_keyboard(app, tmp_path):
    frame = create_marked_frame()
    frame.loc[60:, "memo"] = LONG_TEXT[:20_000] + frame["memo"]
    app.open_frame(frame, tmp_path)
    page = app.window.open_page("Review")
    page.tabs.setCurrentIndex(2)
    app.click(page.find_button)
    text = page.card.texts.toPlainText()
    assert text.startswith("memo\n<b>first</b> 🚆\nsecond line")
    assert len(text) < 10_000
    assert [row[0] for row in page.card.cells.result_table.rows] == ["office", "amount"]
    app.qtbot.keyClick(page.card, Qt.Key.Key_PageDown)
    assert page.card.texts.verticalScrollBar().value() > 0


def test_word_box_redacts_export_and_is_undoable(app, label_page, tmp_path):
    app.select_item(label_page.text_model.box, NGRAMS_ITEM)
    app.run_method("ant-rules")
    page = app.window.open_page("Report")
    page.words_box.click()
    app.qtbot.waitUntil(lambda: page.is_ready, timeout=60_000)
    app.stub_save_dialog(tmp_path / "report.html")
    app.click(page.export_buttons[".html"])
    lines = (tmp_path / "report.html").read_text("utf-8").splitlines()
    assert not any(MARKER in line for line in lines if "base64" not in line)
    app.session.undo()
    assert app.project.report.includes_words
    assert page.words_box.isChecked()


@pytest.mark.parametrize("method_names", [["export_table"], ["apply_to_file", "export_table"]])
def test_file_menu_actions_write_labels(app, tmp_path, method_names):
    app.open_frame(make_tree_frame(), tmp_path)
    app.run_method()
    app.stub_open_dialog(tmp_path / "woods.csv")
    app.stub_save_dialog(tmp_path / "labelled.csv")
    for method_name in method_names:
        getattr(app.window, method_name)()
        app.wait_until_idle()
    assert "ssdesk_label" in (tmp_path / "labelled.csv").read_text("utf-8")
