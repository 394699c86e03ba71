"""Reading and exporting against pandas: long, small and wide CSV files, and other formats."""

import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

from ssdesk.data.export import write_table
from ssdesk.data.read import read_table
from tests.benchmarks.harness import time_jobs
from tests.benchmarks.shapes import write_shape
from tests.shared_data import get_data_path

ROW_COUNT = 1_000_000
INFERENCE_SECONDS = 0.1  # For the layout, kinds and roles, which pandas does not infer.
REAL_TABLES = (
    *("adult_income", "airline_tweets", "german_news", "hotel_bookings", "shelter_outcomes"),
    "sms_spam",
)
PANDAS_FORMATS = {
    "csv.gz": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "jsonl": (
        partial(pd.DataFrame.to_json, orient="records", lines=True),
        partial(pd.read_json, lines=True),
    ),
}
PEAK_MEMORY_SCRIPT = """
import re, sys, ssdesk
ssdesk.read_table(sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.fixture(scope="module", params=["numbers", "mixed"])
def path(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 19)).round(3)).add_prefix("x")
    if request.param == "mixed":
        frame = frame.mask(rng.random(frame.shape) < 0.05).rename(columns={"x0": "id"})
        frame["id"] = [f"C{row:07}" for row in range(ROW_COUNT)]
        frame["x1"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, ROW_COUNT).astype("m8[D]")
        for name, level_count in (("x2", 3), ("x3", 50), ("x4", 2000)):
            frame[name] = rng.choice([f"kind {n}" for n in range(level_count)], ROW_COUNT)
    frame["class"] = np.where(rng.random(ROW_COUNT) < 0.001, rng.choice(["0", "1"], ROW_COUNT), "")
    path = tmp_path_factory.mktemp("reading") / f"{request.param}.csv"
    frame.to_csv(path, index=False)
    return path


def time_job(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def export_table(table, path):
    added = {
        "ssdesk_label": pd.Categorical.from_codes(np.arange(table.row_count) % 2, ["0", "1"]),
        "ssdesk_confidence": np.linspace(0, 1, table.row_count).round(3),
    }
    write_table(table, path.with_name("out.csv"), added=added)


def test_read_time_against_pandas(path):
    timings = [
        (time_job(lambda: pd.read_csv(path)), time_job(lambda: read_table(path))) for _ in range(5)
    ]
    pandas_seconds, read_seconds = np.min(timings, axis=0)
    table = read_table(path)
    write_seconds = time_job(lambda: export_table(table, path))
    print(
        f"\n{path.stem}: pandas {pandas_seconds:.2f} s, "
        f"open {read_seconds:.2f} s ({read_seconds / pandas_seconds:.2f} times), "
        f"export {write_seconds:.2f} s ({write_seconds / pandas_seconds:.1f} times)"
    )
    assert read_seconds < 2 * pandas_seconds


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_peak_process_memory(path):
    peak_bytes = 1024 * int(
        subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, path])
    )
    file_size = path.stat().st_size
    print(f"\n{path.stem}: {peak_bytes / 1e6:.0f} MB, {peak_bytes / file_size:.2f} x file size")
    assert peak_bytes < 5 * file_size


def test_other_threads_keep_running(path):
    worker = threading.Thread(target=lambda: export_table(read_table(path), path))
    worker.start()
    max_stall = 0.0
    while worker.is_alive():
        max_stall = max(max_stall, time_job(lambda: time.sleep(0.005)))
    print(f"\n{path.stem}: longest stall {1000 * max_stall:.0f} ms")
    assert max_stall < 0.2


def create_numeric_frame(row_count, column_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, column_count)).round(3)).add_prefix("x")
    labels = np.where(rng.random(row_count) < 0.1, rng.choice(list("abc"), row_count), None)
    return frame.assign(label=labels)


def compare_with_pandas(path, read_frame=pd.read_csv):
    seconds = time_jobs(pandas=lambda: read_frame(path), ours=lambda: read_table(path))
    print(
        f"\n{path.name}: pandas {1000 * seconds['pandas']:.1f} ms, "
        f"open {1000 * seconds['ours']:.1f} ms ({seconds['ours'] / seconds['pandas']:.1f} times)"
    )
    return seconds["ours"], seconds["pandas"]


@pytest.mark.parametrize("shape", [(150, 4), (2300, 19), (2000, 2000), (200, 20_000)], ids=str)
def test_small_and_wide_files(shape, tmp_path):
    path = tmp_path / "{}x{}.csv".format(*shape)
    create_numeric_frame(*shape).to_csv(path, index=False)
    read_seconds, pandas_seconds = compare_with_pandas(path)
    assert read_seconds < 2 * pandas_seconds + INFERENCE_SECONDS


@pytest.mark.parametrize("name", REAL_TABLES)
def test_real_tables(name):
    read_seconds, pandas_seconds = compare_with_pandas(get_data_path("real", f"{name}.csv"))
    assert read_seconds < 2 * pandas_seconds + INFERENCE_SECONDS


@pytest.mark.parametrize("suffix", PANDAS_FORMATS)
def test_other_formats(suffix, tmp_path):
    write_frame, read_frame = PANDAS_FORMATS[suffix]
    path = tmp_path / f"table.{suffix}"
    write_frame(create_numeric_frame(200_000, 19).fillna({"label": ""}), path)
    read_seconds, pandas_seconds = compare_with_pandas(path, read_frame)
    assert read_seconds < 2 * pandas_seconds + INFERENCE_SECONDS


def test_workbook_time_against_pandas(table_directory, tmp_path):
    table = read_table(write_shape(table_directory, "tall", scale=0.25))
    workbook_path = tmp_path / "tall.xlsx"
    frame = table.to_frame(table.columns_by_name)
    write_seconds = time_jobs(
        round_count=1,
        pandas=lambda: frame.to_excel(tmp_path / "theirs.xlsx", index=False, engine="xlsxwriter"),
        ours=lambda: write_table(table, workbook_path),
    )
    read_seconds = time_jobs(
        pandas=lambda: pd.read_excel(workbook_path, engine="calamine"),
        ours=lambda: read_table(workbook_path),
    )
    print(f"\nA workbook of 50,000 rows, in seconds: open {read_seconds}, export {write_seconds}")
    assert read_seconds["ours"] < read_seconds["pandas"]
    assert write_seconds["ours"] < write_seconds["pandas"]
