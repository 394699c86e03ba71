import json

import numpy as np
import pandas as pd
import pytest

from ssdesk.cli.main import main
from ssdesk.project.storage import open_project
from tests.evaluation.helpers import make_blobs

METHOD = "--method", "two-phase"


def run_json(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def write_table(path, seed=0):
    """The first 100 rows by date are labelled. Returns every row's class."""
    frame, y_true = make_blobs(500, separation=2, seed=seed)
    frame["date"] = pd.date_range("2021-01-01", periods=500)
    frame[["zero_1", "zero_2", "zero_3", "zero_4"]] = 0
    frame.assign(**{"class": np.where(frame.index < 100, y_true, "")}).to_csv(path, index=False)
    return y_true


@pytest.fixture
def saved(tmp_path, capsys):
    y_true, path = write_table(tmp_path / "table.csv"), tmp_path / "table.ssdesk"
    return path, y_true, run_json(capsys, "label", tmp_path / "table.csv", *METHOD, "--save", path)


def fill_queue(capsys, path, y_true, *options):
    queue_path = path.with_name("queue.csv")
    run_json(capsys, "queue", path, *options, "--out", queue_path)
    queue = pd.read_csv(queue_path)
    assert queue.ssdesk_label.isna().all()
    queue["ssdesk_label"] = y_true[queue.ssdesk_row - 1]
    queue[::-1].to_csv(queue_path, index=False)
    return queue_path, queue.ssdesk_row.to_numpy() - 1


def test_a_spot_check_settles_a_withheld_estimate(saved, capsys):
    path, y_true, result = saved
    assert result["estimate"] is None
    assert result["selection_bias"]["reason"] == "dates"
    assert "recall" not in result["classes"][0]
    queue_path, row_indices = fill_queue(capsys, path, y_true, "--kind", "spot-check")
    assert len(row_indices) == 40
    assert run_json(capsys, "merge", path, queue_path)["merged"] == 40
    assert run_json(capsys, "merge", path, queue_path)["merged"] == 0
    result = run_json(capsys, "label", path, *METHOD, "--total", "u")
    assert result["estimate"]["low"] < 0.92 < result["estimate"]["high"]
    record = result["classes"][0]
    assert record["rows"]["low"] <= np.count_nonzero(y_true == "c00") <= record["rows"]["high"]
    for key in ("precision", "recall", "total"):
        assert record[key]["low"] <= record[key]["value"] <= record[key]["high"]


def test_the_seed_and_the_class_choose_the_rows(saved, capsys):
    path, y_true, _ = saved
    first, same, other = (
        fill_queue(capsys, path, y_true, "--kind", "spot-check", "--seed", seed)[1].tolist()
        for seed in (1, 1, 2)
    )
    assert first == same != other
    options = "--kind", "next", "--class", "c01", "--count", 8
    assert list(y_true[fill_queue(capsys, path, y_true, *options)[1]]) == ["c01"] * 8


def test_the_unsure_queue_has_the_rows_under_the_threshold(saved, capsys):
    path, y_true, _ = saved
    output_path = path.with_name("labelled.csv")
    options = "--threshold", 0.9, "--save", path, "--out", output_path
    run_json(capsys, "label", path, *METHOD, *options)
    expected = np.flatnonzero(pd.read_csv(output_path).ssdesk_status == "unsure").tolist()
    assert sorted(fill_queue(capsys, path, y_true, "--kind", "unsure")[1]) == expected != []


def test_a_conflict_keeps_the_label_unless_it_is_doubtful_or_replaced(saved, capsys):
    path, y_true, _ = saved
    y_other = np.where(y_true == "c00", "c01", "c00")
    queue_path, (row_index,) = fill_queue(capsys, path, y_true, "--kind", "next", "--count", 1)
    run_json(capsys, "merge", path, queue_path)
    pd.read_csv(queue_path).assign(ssdesk_label=y_other[row_index]).to_csv(queue_path, index=False)
    assert run_json(capsys, "merge", path, queue_path)["conflicts"][0]["row"] == row_index + 1
    assert open_project(path).labels.format_label(row_index) == y_true[row_index]
    run_json(capsys, "merge", path, queue_path, "--replace")
    assert open_project(path).labels.format_label(row_index) == y_other[row_index]
    queue_path, _ = fill_queue(capsys, path, y_other, "--kind", "doubtful", "--count", 2)
    assert run_json(capsys, "merge", path, queue_path)["conflicts"] == []


def test_the_queue_of_another_table_is_refused_and_changes_nothing(saved, tmp_path, capsys):
    path, other_path = saved[0], tmp_path / "other.ssdesk"
    y_other = write_table(tmp_path / "other.csv", seed=1)
    run_json(capsys, "label", tmp_path / "other.csv", *METHOD, "--save", other_path)
    queue_path, _ = fill_queue(capsys, other_path, y_other, "--kind", "spot-check")
    content = path.read_bytes()
    assert main(["merge", str(path), str(queue_path)]) == 2
    assert "table.csv" in capsys.readouterr().err
    assert path.read_bytes() == content


@pytest.mark.parametrize(("kind", "name"), [("spot-check", "c01"), ("next", "c09")])
def test_an_invalid_class_option_is_refused(saved, capsys, kind, name):
    output_path = saved[0].with_name("queue.csv")
    arguments = ["--kind", kind, "--class", name, "--out", str(output_path)]
    assert main(["queue", str(saved[0]), *arguments]) == 2
    assert name in capsys.readouterr().err
    assert not output_path.exists()


def test_a_corrected_export_merges_but_for_a_similar_class(saved, capsys):
    path, _, _ = saved
    export_path = path.with_name("labelled.csv")
    run_json(capsys, "label", path, *METHOD, "--out", export_path)
    frame = pd.read_csv(export_path)
    frame.loc[[0, 200, 201, 202], "ssdesk_label"] = ["other", "other", "other", "ohter"]
    frame.to_csv(export_path, index=False)
    result = run_json(capsys, "merge", path, export_path)
    assert result["merged"] == 2
    assert sorted(conflict["row"] for conflict in result["conflicts"]) == [1, 203]
    assert "“ohter”" in result["warnings"][0]
    assert run_json(capsys, "merge", path, export_path, "--replace")["merged"] == 2
