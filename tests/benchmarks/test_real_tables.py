"""`ssdesk label` against a scikit-learn script on tables with text, and a forest on mixed tables.

Each of five draws samples 4,000 rows, keeps 200 uniformly drawn labels, and scores the other rows.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ssdesk.cli.main import main
from tests.benchmarks import text_script
from tests.benchmarks.harness import print_scores
from tests.shared_data import ROOT, get_data_path

DRAW_COUNT, ROW_COUNT, LABEL_COUNT = 5, 4_000, 200


def list_tables(group):
    index = pd.read_csv(get_data_path("real", "index.tsv"), sep="\t", keep_default_na=False)
    return {
        row.name: row.text_columns.split(",") for row in index.itertuples() if row.group == group
    }


def read_real_table(name):
    path = get_data_path("real", f"{name}.csv")
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_draw(name, seed, path):
    """Write one draw to `path`. Return the true classes of its unlabelled rows, by row index."""
    frame, rng = read_real_table(name), np.random.default_rng(seed)
    frame = frame.iloc[np.sort(rng.permutation(len(frame))[:ROW_COUNT])].reset_index(drop=True)
    y_true = frame["class"].iloc[rng.permutation(len(frame))[LABEL_COUNT:]].copy()
    frame.loc[y_true.index, "class"] = ""
    frame.to_csv(path, index=False)
    return y_true


def label_with_ssdesk(path, *options):
    output_path = path.with_name("labelled.csv")
    output_path.unlink(missing_ok=True)
    assert main(["label", str(path), "--target", "class", "--out", str(output_path), *options]) == 0
    return pd.read_csv(output_path, dtype=str, keep_default_na=False)["ssdesk_label"].to_numpy()


def score_group(group, path, label_with_peer, **options_by_name):
    """Mean accuracies in percent: tables by the peer and each named set of `ssdesk` options."""
    records = []
    for name, text_columns in list_tables(group).items():
        for seed in range(DRAW_COUNT):
            y_true = write_draw(name, seed, path)
            labels = {
                "peer": label_with_peer(pd.read_csv(path, dtype={"class": str}), text_columns)
            }
            for column, options in options_by_name.items():
                labels[column] = label_with_ssdesk(path, *options)
            scores = {key: 100 * np.mean(y[y_true.index] == y_true) for key, y in labels.items()}
            records.append({"table": name, **scores})
    return pd.DataFrame(records).groupby("table").mean()


def test_accuracy_on_text_tables(tmp_path, capsys):
    options = {"auto": [], "ngrams": ["--text-model", "none"]}
    scores = score_group("text", tmp_path / "table.csv", text_script.label_with_script, **options)
    capsys.readouterr()
    with capsys.disabled():
        print_scores(scores, "Accuracy with 200 labels; the peer is the script")
    margins = scores.sub(scores["peer"], axis="index")
    assert margins["auto"].mean() >= 7
    assert margins["auto"].min() >= -2
    assert margins["ngrams"].mean() >= 3


def test_accuracy_on_mixed_tables(tmp_path, capsys):
    def label_with_forest(frame, _):
        return text_script.label_with_forest(frame)

    scores = score_group("mixed", tmp_path / "table.csv", label_with_forest, auto=[])
    capsys.readouterr()
    with capsys.disabled():
        print_scores(scores, "Accuracy with 200 labels; the peer is a forest")
    assert (scores["auto"] - scores["peer"]).mean() >= 2


def write_distinct_texts(path, row_count):
    """Paper titles, each followed by the last words of another title of its class."""
    frame, rng = read_real_table("nber_paper_titles"), np.random.default_rng(0)
    frame = frame.sample(2 * row_count, replace=True, random_state=rng, ignore_index=True)
    others = frame.groupby("class")["title"].transform(lambda titles: rng.permutation(titles))
    frame["title"] += " " + others.str.split().str[-3:].str.join(" ")
    frame = frame.drop_duplicates("title").head(row_count)[["title", "class"]]
    assert len(frame) == row_count
    frame.iloc[1_000:, 1] = ""
    frame.to_csv(path, index=False)


def measure_process(*arguments):
    """Return the CPU seconds and peak megabytes of a Python process."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux")
def test_cpu_time_and_memory_on_distinct_texts(tmp_path):
    path, costs = tmp_path / "texts.csv", {}
    for row_count in (20_000, 200_000):
        write_distinct_texts(path, row_count)
        options = ["--target", "class", "--out", tmp_path / f"{row_count}.csv"]
        costs[row_count] = measure_process("-m", "ssdesk", "label", path, *options)
    costs["script"] = measure_process(Path(text_script.__file__), path, tmp_path / "s.csv", "title")
    print("\n", pd.DataFrame(costs, index=["CPU seconds", "peak MB"]).round(1))
    assert costs[200_000][1] <= 1_500
    assert (np.divide(costs[200_000], costs[20_000]) <= 12).all()
    assert costs[200_000][0] <= costs["script"][0] / 2
