"""Allocation failures are reported as such: by commands, thread pools and study cells."""

import errno
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pandas as pd
import pytest

from ssdesk.cli import inspect
from ssdesk.cli.main import main
from ssdesk.core import out_of_memory, parallel
from ssdesk.core.out_of_memory import OutOfMemoryError, can_allocate, convert_memory_error
from ssdesk.core.parallel import get_thread_count
from ssdesk.evaluation.study import workers
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.store import CellStore
from ssdesk.methods.baselines.supervised import Tree
from tests.evaluation.test_study import make_study_table
from tests.shared_data import ROOT

MESSAGE_PREFIX = "There is not enough memory"
ALLOCATION_FAILURES = [
    MemoryError(),
    RuntimeError("can't start new thread"),
    pd.errors.ParserError("Error tokenizing data. C error: out of memory"),
    OSError(errno.ENOMEM, "Nicht genügend Hauptspeicher verfügbar"),
    ImportError("libscipy_openblas.so: failed to map segment from shared object"),
]
RUN_WITH_LIMIT = """
import resource, sys
from ssdesk.cli.main import main
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]) << 20,) * 2)
sys.exit(main(sys.argv[2:]))
"""


def allocate_oversized_array(*_):
    return np.ones(1 << 59, dtype=np.uint8)


@pytest.fixture
def csv_path(tmp_path):
    path = tmp_path / "table.csv"
    rows = (f"{index % 2 + index / 100},{'ab'[index % 2] * (index < 20)}\n" for index in range(60))
    path.write_text("width,class\n" + "".join(rows))
    return path


@pytest.mark.parametrize("error", ALLOCATION_FAILURES, ids=lambda error: type(error).__name__)
def test_a_command_reports_an_allocation_failure(error, csv_path, monkeypatch, capsys):
    def raise_error(_):
        raise RuntimeError("A library's wrapper.") from error

    monkeypatch.setattr(inspect, "run_inspect", raise_error)
    assert main(["inspect", str(csv_path)]) == 2
    assert capsys.readouterr().err.startswith(f"ssdesk: {MESSAGE_PREFIX}")


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("dictionary changed size during iteration"),
        pd.errors.ParserError("Error tokenizing data. C error: EOF inside string"),
        OSError(errno.ENOSPC, "No space left on device"),
        KeyError("can't start new thread"),  # A cell's text.
    ],
)
def test_other_errors_are_not_converted(error):
    assert convert_memory_error(error) is None


def test_any_error_is_converted_while_memory_is_exhausted(monkeypatch):
    monkeypatch.setattr(out_of_memory, "_MIN_FREE_BYTES", 1 << 59)
    assert isinstance(convert_memory_error(LookupError("unknown encoding")), OutOfMemoryError)


def test_conversion_releases_the_failed_frames():
    references = []

    def fail_holding_an_array():
        array = np.ones(10)
        references.append(weakref.ref(array))
        allocate_oversized_array()

    with pytest.raises(MemoryError) as exception_info:
        fail_holding_an_array()
    assert isinstance(convert_memory_error(exception_info.value), OutOfMemoryError)
    assert references[0]() is None


def test_a_thread_that_cannot_start_leaves_the_output_unchanged(csv_path, monkeypatch, capsys):
    def fail_to_start(_):
        raise RuntimeError("can't start new thread")

    output_path = csv_path.with_name("labelled.csv")
    output_path.write_text("earlier")
    monkeypatch.setattr(threading.Thread, "start", fail_to_start)
    assert main(["label", str(csv_path), "--out", str(output_path)]) == 2
    assert MESSAGE_PREFIX in capsys.readouterr().err
    assert output_path.read_text() == "earlier"


def test_one_thread_is_used_when_memory_is_short(monkeypatch):
    assert can_allocate(1 << 20)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    monkeypatch.setattr(parallel, "_THREAD_BYTES", 1 << 58)
    assert get_thread_count() == 1


def test_a_cell_without_memory_fails_and_runs_again_on_resume(monkeypatch, tmp_path):
    plan, store = StudyPlan(("1nn", "tree"), (0.3,), fold_count=2), CellStore(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Tree, "fit_dataset", allocate_oversized_array)
        result = Study([make_study_table()], plan).run(store=store)
    assert [message.startswith(MESSAGE_PREFIX) for _, message in result.errors] == [True, True]
    assert len(store.read_scores()) == 2
    assert not Study([make_study_table()], plan).run(store=store).errors


class OversizedPayload:
    def __reduce__(self):
        return bytearray, (1 << 59,)


def test_a_worker_that_cannot_load_its_table_fails_the_cell(monkeypatch):
    write_table = workers._write_table
    monkeypatch.setattr(
        workers, "_write_table", lambda _, path: write_table(OversizedPayload(), path)
    )
    result = Study([make_study_table()], StudyPlan(("tree",), fold_count=2)).run(
        workers.ProcessBackend(1)
    )
    assert [message.startswith(MESSAGE_PREFIX) for _, message in result.errors] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
@pytest.mark.parametrize("limit_mib", [100, 250, 420, 460, 540])
def test_a_real_address_space_limit_gives_a_result_or_an_error(limit_mib, csv_path):
    output_path = csv_path.with_name("labelled.csv")
    arguments = [str(limit_mib), "label", str(csv_path), "--out", str(output_path)]
    command = [sys.executable, "-c", RUN_WITH_LIMIT, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300)
    if output_path.exists():
        assert (process.returncode, len(pd.read_csv(output_path))) == (0, 60)
    else:
        assert process.returncode == 2
        assert process.stderr.startswith(f"ssdesk: {MESSAGE_PREFIX}")
