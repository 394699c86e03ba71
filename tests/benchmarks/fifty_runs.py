"""Print the resident megabytes and thread count before and after fifty runs, as JSON.

Runs in its own process, since memory that other benchmarks had freed would mask a leak.
"""

import json
from functools import partial

from PySide6.QtWidgets import QApplication

from ssdesk.data.samples import SAMPLES
from ssdesk.gui import dialogs
from ssdesk.gui.garbage_collection import GuiThreadCollector
from ssdesk.gui.preloading import load_libraries
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.window import MainWindow
from ssdesk.methods.registry import LABELLERS
from tests.benchmarks import meters


def run_on_page(window, method_id):
    page = window.open_page("Label" if method_id in LABELLERS else "Features")
    page.methods.select_method(method_id)
    page.run()


def exercise_window(window, run_count):
    for index in range(run_count):
        meters.measure_window_action(window, partial(window.files.open_sample, SAMPLES[index % 5]))
        method_id = list(LABELLERS)[index % 4]
        run_on_page(window, method_id)
        meters.run_event_loop(0.1)
        meters.measure_window_action(window, window.session.cancel_job)
        meters.measure_window_action(window, partial(run_on_page, window, method_id))
        meters.measure_window_action(window, partial(window.page.result.open_tab, "Plots"))
    meters.run_event_loop(1.5)  # Wait for the next garbage collection.
    return meters.get_resident_megabytes(), meters.get_thread_count()


def main():
    app = QApplication(["ssdesk"])
    GuiThreadCollector(app)
    apply_theme("light")
    dialogs.ask_choice = lambda *_: "Discard"
    window = MainWindow(load_libraries)
    window.resize(1280, 720)
    window.show()
    # Five warm-up runs load each sample and each method once.
    print(json.dumps([exercise_window(window, 5), exercise_window(window, 50)]))
    window.close()


if __name__ == "__main__":
    main()
