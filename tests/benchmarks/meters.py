"""Time, memory and event loop latency measurements of commands and of the main window."""

import subprocess
import sys
import time
from itertools import pairwise

import psutil
from PySide6.QtCore import QEventLoop, QTimer

from tests.gui.driver import is_idle
from tests.shared_data import ROOT


def measure_command(*arguments):
    """Return the seconds and peak megabytes of one `ssdesk` command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "ssdesk", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    peak_bytes = _poll_peak_memory(psutil.Process(process.pid), lambda: process.poll() is None)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_bytes / 1e6


def _poll_peak_memory(process, is_running):
    peak_bytes = 0
    while is_running():
        try:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        except psutil.Error:
            continue
        time.sleep(0.005)
    return peak_bytes


def get_resident_megabytes():
    return psutil.Process().memory_info().rss / 1e6


def get_thread_count():
    return psutil.Process().num_threads()


def run_event_loop(seconds):
    loop = QEventLoop()
    QTimer.singleShot(int(seconds * 1000), loop.quit)
    loop.exec()


def measure_window_action(window, action, is_done=lambda: True):
    """Return the seconds until the window is idle, and the longest interval of a 10 ms timer."""
    loop, ticks, idle_tick_count = QEventLoop(), [time.perf_counter()], 0

    def record_tick():
        nonlocal idle_tick_count
        ticks.append(time.perf_counter())
        idle_tick_count = idle_tick_count + 1 if is_idle(window) and is_done() else 0
        if idle_tick_count > 3:  # Include the repaint that follows the job.
            loop.quit()

    timer = QTimer(interval=10, timeout=record_tick)
    timer.start()
    QTimer.singleShot(0, action)
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], max(later - earlier for earlier, later in pairwise(ticks))
