"""A test driver that operates the main window through its widgets."""

from PySide6.QtCore import Qt, QThread

from ssdesk.gui import dialogs
from ssdesk.gui.pages.label.refresher import RunRefresher
from ssdesk.gui.widgets.figures import FigureBoard
from tests.projects import add_label

TIMEOUT_MS = 180_000


def is_idle(window):
    if window.session.is_busy or window.findChildren(QThread):
        return False
    if any(refresher.is_busy for refresher in window.findChildren(RunRefresher)):
        return False
    return not any(board.is_busy for board in window.findChildren(FigureBoard))


class Driver:
    def __init__(self, window, qtbot, monkeypatch):
        self.window, self.session, self.qtbot = window, window.session, qtbot
        self._monkeypatch = monkeypatch
        self.questions = []
        window.resize(1280, 720)
        window.show()

    @property
    def project(self):
        return self.session.project

    def wait_until_idle(self):
        self.qtbot.wait(1)
        self.qtbot.waitUntil(lambda: is_idle(self.window), timeout=TIMEOUT_MS)

    def click(self, button, wait=True):
        self.qtbot.wait(1)  # A button has no geometry until its layout has run.
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.wait_until_idle()

    def trigger(self, action):
        assert action.isEnabled()
        action.trigger()
        self.wait_until_idle()

    def select_item(self, combo_box, text):
        """Select the item `text`, emitting the signals of a user selection."""
        index = combo_box.findText(text)
        assert index >= 0
        combo_box.setCurrentIndex(index)
        combo_box.activated.emit(index)
        combo_box.textActivated.emit(text)
        self.wait_until_idle()

    def annotate_row(self, row_index=100, class_name="ash"):
        self.session.apply_edit(add_label(self.project, row_index, class_name), "Label")

    def stub_save_dialog(self, path):
        self._monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: path)

    def stub_open_dialog(self, path):
        self._monkeypatch.setattr(dialogs, "ask_open_paths", lambda *_, **__: [path])

    def stub_text_dialog(self, text):
        self._monkeypatch.setattr(dialogs, "ask_text", lambda *_: text)

    def stub_choice_dialog(self, choice):
        def ask_choice(_parent, question, _detail, _choices):
            self.questions.append(question)
            return choice

        self._monkeypatch.setattr(dialogs, "ask_choice", ask_choice)

    def open_path(self, path):
        self.window.files.open_path(path)
        self.wait_until_idle()
        return self.window.page

    def open_frame(self, frame, directory):
        frame.to_csv(directory / "woods.csv", index=False)
        return self.open_path(directory / "woods.csv")

    def run_method(self, method_id="two-phase"):
        page = self.window.open_page("Label")
        if not page.methods.isVisible():
            self.click(page.method_button)
        page.methods.select_method(method_id)
        self.click(page.methods.run_button)
        return page


def get_column_texts(view, column_index):
    model = view.model()
    return [model.index(row_index, column_index).data() for row_index in range(model.rowCount())]
