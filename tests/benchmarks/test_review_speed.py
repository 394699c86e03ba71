"""The time from a key on the Review page to the next row, with refits in the background."""

import time
from functools import partial

import numpy as np
import pandas as pd
from PySide6.QtTest import QTest

from tests.benchmarks.meters import measure_window_action
from tests.shared_data import get_data_path

LABEL_COUNT, KEY_COUNT = 500, 100


def measure_keys(window, qtbot, frame, y_true, path):
    """Return the seconds from each key to its repaint, and the longest stall until idle."""
    frame.assign(label=np.where(np.arange(len(frame)) < LABEL_COUNT, y_true, "")).to_csv(
        path, index=False
    )
    measure_window_action(window, partial(window.files.open_path, path))
    page = window.open_page("Review")
    measure_window_action(window, page.run)
    stalls = [measure_window_action(window, page.start_card.start_button.click)[1]]
    seconds = []

    def press_key():
        class_index = page.project.labels.classes.index(y_true[page.card.prompt.row_index])
        start = time.perf_counter()
        QTest.keyClicks(page.card, str(class_index + 1))
        window.repaint()
        seconds.append(time.perf_counter() - start)

    for index in range(KEY_COUNT):
        if index % 10 or not page.card.isVisible():
            qtbot.wait(50)  # Keys also arrive during a refit.
            qtbot.waitUntil(page.card.isVisible, timeout=60_000)
            press_key()
        else:
            stalls.append(measure_window_action(window, press_key)[1])
    stalls.append(measure_window_action(window, lambda: None)[1])
    print(
        f"\nMedian {np.median(seconds):.3f} s, max {max(seconds):.3f} s, stall {max(stalls):.3f} s"
    )
    return seconds, max(stalls)


def test_next_row_appears_within_50_ms_on_text(window, qtbot, tmp_path):
    frame = pd.read_csv(get_data_path("real", "airline_tweets.csv")).sample(10_000, random_state=0)
    y_true = frame.pop("class").to_numpy(str)
    seconds, _ = measure_keys(window, qtbot, frame, y_true, tmp_path / "tweets.csv")
    assert np.quantile(seconds, 0.95) < 0.05


def test_window_never_stalls_on_a_million_rows(window, qtbot, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=1_000_000)
    frame = pd.DataFrame((rng.normal(size=(len(codes), 3)) + 3 * codes[:, None]).round(3))
    y_true = np.array(list("abcde"))[codes]
    seconds, stall = measure_keys(
        window, qtbot, frame.add_prefix("x"), y_true, tmp_path / "big.csv"
    )
    assert max(*seconds, stall) < 0.2
