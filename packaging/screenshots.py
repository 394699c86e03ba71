"""Capture the manual's screenshots from the main window. Run with the interpreter in .venv."""

import os
import tempfile
from io import BytesIO
from pathlib import Path

import pandas as pd
from PySide6.QtCore import QEventLoop, Qt, QThread, QTimer
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from ssdesk.data.sample_tables import generate_sample_source
from ssdesk.data.samples import SAMPLES
from ssdesk.gui.garbage_collection import GuiThreadCollector
from ssdesk.gui.pages.data.class_lists import ClassList
from ssdesk.gui.preloading import load_libraries
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.window import MainWindow
from ssdesk.project.final_labels import get_final_labels
from ssdesk.project.label_rules import parse_rule
from ssdesk.project.opening import open_file

EXAMPLE_ROW_INDEX = 3  # Its merchant sells everything, so the words of its note decide.
EXAMPLE_RULE = "merchant contains rail => Travel"
IMAGE_DIRECTORY = Path(__file__).resolve().parent.parent / "docs" / "images"


def wait_until_idle(window: MainWindow) -> None:
    while True:
        loop = QEventLoop()
        QTimer.singleShot(300, loop.quit)
        loop.exec()
        if not window.findChildren(QThread):
            return


def save_screenshot(window: MainWindow, name: str) -> None:
    wait_until_idle(window)
    image = window.grab().toImage().convertToFormat(QImage.Format.Format_RGB888)
    image.save(str(IMAGE_DIRECTORY / f"{name}.png"), quality=0)


def capture_run(window: MainWindow) -> list[str]:
    """Run on the sample as it comes, and return each row's class."""
    window.files.open_sample(next(sample for sample in SAMPLES if sample.id == "payments"))
    wait_until_idle(window)
    page = window.open_page("Label")
    page.run()
    wait_until_idle(window)
    page.result.rows.view.table.selectRow(EXAMPLE_ROW_INDEX)
    page.result.rows.view.table.setFocus(Qt.FocusReason.MouseFocusReason)
    save_screenshot(window, "result")
    labels = get_final_labels(page.project, page.shown_run)
    return [labels.classes[code] for code in labels.class_codes]


def label_queried_rows(window: MainWindow, row_classes: list[str], max_count: int) -> None:
    page = window.open_page("Review")
    for _ in range(max_count):
        if page.loop.is_prefetching:
            wait_until_idle(window)
        if not page.card.isVisible():
            return
        class_index = page.project.labels.classes.index(row_classes[page.card.prompt.row_index])
        QTest.keyClicks(page.card, str(class_index + 1))


def capture_finish(window: MainWindow, row_classes: list[str], directory: Path) -> None:
    """Take the sample, without its class column, to a verified target."""
    frame = pd.read_csv(BytesIO(generate_sample_source("payments").data))
    frame.drop(columns="category").to_csv(directory / "payments.csv", index=False)
    window.session.open_project(open_file(directory / "payments.csv"))
    window.open_page("Data").create_target(ClassList("Category", tuple(sorted(set(row_classes)))))
    save_screenshot(window, "data")
    review_page = window.open_page("Review")
    review_page.start_card.start_button.click()
    wait_until_idle(window)
    label_queried_rows(window, row_classes, 60)
    save_screenshot(window, "review")
    project = review_page.project.with_added_rules([parse_rule(EXAMPLE_RULE)])
    window.session.apply_edit(project, "Add a rule")
    label_page = window.open_page("Label")
    label_page.run()
    wait_until_idle(window)
    label_page.result.rows.view.show_query("merchant contains cafe")
    wait_until_idle(window)
    label_page.result.rows.view.table.selectRow(6)
    save_screenshot(window, "filter")
    label_queried_rows(window, row_classes, len(row_classes))
    save_screenshot(window, "finish")


def main(directory: Path) -> None:
    app = QApplication(["ssdesk", "-platform", "offscreen"])
    load_libraries()  # Before the collector, whose passes would starve the imports.
    GuiThreadCollector(app)
    apply_theme("light")
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    window = MainWindow(load_libraries)
    window.resize(1440, 720)  # Wide enough for every column beside the reasons.
    window.show()
    capture_finish(window, capture_run(window), directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["SSDESK_HOME"] = home_directory
        main(Path(home_directory))
