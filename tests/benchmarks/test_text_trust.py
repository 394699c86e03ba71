"""Interval coverage and calibration of Auto's estimate on the real tables, with 200 random labels.

SSDESK_REPEATS sets the number of draws per table, 5 by default.
"""

import os

import numpy as np

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.edit import RoleOverrides
from ssdesk.data.read import read_file
from ssdesk.data.table import ReadOptions
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.project.project import Project
from ssdesk.project.training import run_labeller
from tests.benchmarks.test_real_tables import list_tables, write_draw
from tests.benchmarks.test_trust import summarize_trials
from tests.scoring import compute_calibration_error

DRAW_COUNT = int(os.environ.get("SSDESK_REPEATS", "5"))


def run_trial(name, seed, path):
    y_true = write_draw(name, seed, path)
    table = read_file(path, ReadOptions(), RoleOverrides("class"), NULL_REPORTER)
    run = run_labeller(Project.from_table(table), EstimatorConfig("auto"))
    if run.estimate is None:
        return {"stated": False}
    is_correct = np.array(run.classes)[run.predictions.y_pred[y_true.index]] == y_true.to_numpy()
    confidence = run.predictions.confidence[y_true.index]
    return {
        "stated": True,
        "estimate": run.estimate.accuracy,
        "true_accuracy": is_correct.mean(),
        "covered": run.estimate.low <= is_correct.mean() <= run.estimate.high,
        "confidence": confidence.mean(),
        "ece": compute_calibration_error(confidence, is_correct),
    }


def test_coverage_and_calibration(tmp_path):
    trials = (
        (name, run_trial(name, seed, tmp_path / "table.csv"))
        for name in (*list_tables("text"), *list_tables("mixed"))
        for seed in range(DRAW_COUNT)
    )
    means = summarize_trials("Auto on the real tables", trials)
    assert means.covered >= 0.9
    assert means.ece <= 0.05
