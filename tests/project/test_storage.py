"""Saving and opening projects, also after corruption or a failed write."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from ssdesk import UserError
from ssdesk.core.serialization import serialize
from ssdesk.data.table import ReadOptions
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.inference import apply_to_file
from ssdesk.project.storage import open_project, save_project
from tests.projects import make_project, make_project_with_run, make_tree_frame
from tests.shared_data import ROOT

SCRIPT_PREFIX = """
import os, sys
from pathlib import Path
from ssdesk.core.progress import ProgressReporter
from ssdesk.project.storage import open_project, save_project

path = Path(sys.argv[1])
project = open_project(path).rename_classes(["ash"], "oak")
"""
EXIT_DURING_SAVE = """
save_project(project, path, ProgressReporter(lambda step: step.fraction > 0 and os._exit(9)))
"""
EXCEED_FILE_SIZE_LIMIT = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (5_000, 5_000))
save_project(project, path)
"""


@pytest.fixture
def project_path(tmp_path):
    save_project(make_project_with_run(), tmp_path / "work.ssdesk")
    return tmp_path / "work.ssdesk"


def edit_archive(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["project.json"])
    edit(document, members)
    members["project.json"] = json.dumps(document).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize("method_id", [*LABELLERS, *SELECTORS])
def test_a_project_round_trips_and_predicts_the_same(tmp_path, method_id):
    project = make_project_with_run(method_id)
    save_project(project, tmp_path / "work.ssdesk")
    opened = open_project(tmp_path / "work.ssdesk")
    (serialized, arrays), (opened_serialized, opened_arrays) = serialize(project), serialize(opened)
    assert serialized == opened_serialized
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, opened_arrays[name], strict=True)
    assert not any(opened.is_stale(run) for run in (*opened.runs, *opened.selections))
    for run in opened.runs:
        make_tree_frame().iloc[:, ::-1].to_csv(tmp_path / "same.csv", index=False)
        predictions = apply_to_file(run, tmp_path / "same.csv", ReadOptions()).predictions
        for name, values in vars(project.runs[0].predictions).items():
            np.testing.assert_array_equal(getattr(predictions, name), values)


def test_a_project_contains_only_json_and_plain_arrays(project_path):
    with zipfile.ZipFile(project_path) as archive:
        text = archive.read("project.json").decode()
        for name in set(archive.namelist()) - {"project.json"}:
            assert np.load(io.BytesIO(archive.read(name)), allow_pickle=False).dtype.kind in "biufM"
    assert json.loads(text)["format"] == 2
    assert "ssdesk." not in text
    assert "sklearn" not in text


def insert_pickled_array(_, members):
    data = io.BytesIO()
    np.save(data, np.array([{}], dtype=object))
    members["arrays/1.npy"] = data.getvalue()


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda document, _: document.update(format=3), "format 3"),
        (
            lambda document, _: document["content"].update(type="os.system"),
            "ssdesk is damaged",
        ),
        (
            lambda document, _: document["content"]["fields"].update(table=3),
            "ssdesk is damaged",
        ),
        (lambda document, _: document.update(content=[]), "ssdesk is damaged"),
        (lambda _, members: members.pop("arrays/2.npy"), "ssdesk is damaged"),
        (insert_pickled_array, "ssdesk is damaged"),
    ],
)
def test_an_invalid_file_is_refused(project_path, edit, expected_message):
    edit_archive(project_path, edit)
    with pytest.raises(UserError, match=expected_message):
        open_project(project_path)


def test_random_corruption_is_reported_or_harmless(project_path):
    data, rng, expected = (
        project_path.read_bytes(),
        np.random.default_rng(0),
        serialize(make_project_with_run()),
    )
    refused_count = 0
    for trial in range(60):
        offset = int(rng.integers(len(data)))
        project_path.write_bytes(
            data[:offset] + bytes([data[offset] ^ 0x55]) + data[offset + 1 :] * (trial % 4 > 0)
        )
        try:
            serialized, arrays = serialize(open_project(project_path))
        except UserError:
            refused_count += 1
        else:
            assert serialized == expected[0]
            assert all(arrays[name].tobytes() == expected[1][name].tobytes() for name in arrays)
    assert refused_count > 30


@pytest.mark.parametrize("header", [b"z'descr': '<f8'", b"{'descr': ',f8'"])
def test_a_corrupt_header_of_a_large_array_is_reported(tmp_path, header):
    path = tmp_path / "work.ssdesk"
    # With this many rows, numpy fails before the CRC check.
    save_project(make_project(make_tree_frame(1_500)), path)
    path.write_bytes(path.read_bytes().replace(b"{'descr': '<f8'", header, 1))
    with pytest.raises(UserError, match=path.name):
        open_project(path)


@pytest.mark.parametrize(
    ("script_suffix", "expected_status"),
    [
        (EXIT_DURING_SAVE, 9),
        pytest.param(
            EXCEED_FILE_SIZE_LIMIT,
            1,
            marks=pytest.mark.skipif(sys.platform == "win32", reason="no rlimit"),
        ),
    ],
    ids=["killed", "disk full"],
)
def test_a_failed_save_leaves_the_previous_file_intact(
    project_path, script_suffix, expected_status
):
    original_bytes = project_path.read_bytes()
    command = [sys.executable, "-c", SCRIPT_PREFIX + script_suffix, project_path]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == expected_status, process.stderr
    assert project_path.read_bytes() == original_bytes
    if expected_status == 1:
        assert "UserError: " in process.stderr
        assert project_path.name in process.stderr.splitlines()[-1]
        assert list(project_path.parent.iterdir()) == [project_path]


def test_a_name_that_is_too_long_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="a" * 100):
        open_project(tmp_path / f"{'a' * 300}.ssdesk")
