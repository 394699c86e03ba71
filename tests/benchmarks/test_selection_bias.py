"""The estimate under biased and unbiased label samples: when it is stated, and whether it holds.

SSDESK_REPEATS sets the number of samples per kind and table, 1 by default.
"""

import cProfile
import os
import pstats

import numpy as np
import pandas as pd

from ssdesk.core.intervals import compute_wilson_interval
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.edit import RoleOverrides
from ssdesk.data.read import read_file
from ssdesk.data.table import ReadOptions
from ssdesk.evaluation.class_totals import estimate_class_totals
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.project import training
from ssdesk.project.labels import Annotation
from ssdesk.project.project import Project
from ssdesk.project.review import build_queue
from ssdesk.project.runs import SPOT_CHECK_SIZE
from tests.benchmarks.harness import print_scores
from tests.benchmarks.scenarios import (
    BIASED_GENERATORS,
    TABLES,
    UNBIASED_GENERATORS,
    write_scenario,
)
from tests.scoring import compute_calibration_error

SEEDS = range(102, 102 + int(os.environ.get("SSDESK_REPEATS", "1")))
CHECKED_KINDS = ("groups_no_id", "date_drift", "sites", "sorted_class", "easy", "missing_class")
CHECK_FUNCTIONS = (
    "_find_groups", "compute_distance_points", "match_neighbour_distances", "assess_validation",
    "find_unlabelled_group",
)  # fmt: skip


def open_scenario(kind, name, seed, path):
    """The project and its true classes, or None if `kind` does not apply to the table."""
    if (y_true := write_scenario(kind, name, seed, path)) is None:
        return None
    table = read_file(path, ReadOptions(), RoleOverrides("class"), NULL_REPORTER)
    return Project.from_table(table), y_true


def add_spot_checks(project, y_true):
    queue = build_queue(project, "spot check", SPOT_CHECK_SIZE)
    labels = (Annotation(index, str(y_true[index]), "spot check") for index in queue.row_indices)
    return project.with_annotations(labels)


def run_trial(project, y_true):
    run = training.run_labeller(project, EstimatorConfig("auto"))
    estimate, is_predicted = run.estimate, run.given < 0
    record = {"stated": estimate is not None, "missed": False, "group": bool(run.unlabelled_group)}
    if estimate is None:
        return record
    is_correct = (np.array(run.classes)[run.predictions.y_pred] == y_true)[is_predicted]
    is_true_class = y_true[:, None] == np.array(run.classes)
    # Skewed amounts that depend on the class, as spending does.
    amounts = np.random.default_rng(0).lognormal(is_true_class.argmax(axis=1) % 3 / 2, 1.5)
    for key, weights in {"counts_held": np.ones(len(y_true)), "amounts_held": amounts}.items():
        totals = estimate_class_totals(
            estimate, run.given, run.predictions.y_pred, len(run.classes), weights
        )
        true_totals = weights @ is_true_class
        record[key] = np.mean(
            (totals.low - 0.5 <= true_totals) & (true_totals <= totals.high + 0.5)
        )
    # Cross-validation alone gave Wilson's interval, times 1.28.
    low, high = compute_wilson_interval(
        np.mean(estimate.y_true == estimate.y_pred), estimate.sample_size
    )
    plain_width = 1.28 * (high - low) + max(0, estimate.disagreement - 0.3)
    return record | {
        "missed": not estimate.low <= is_correct.mean() <= estimate.high,
        "width_ratio": (estimate.high - estimate.low) / plain_width,
        "ece": compute_calibration_error(run.predictions.confidence[is_predicted], is_correct),
    }


def iter_trials(kinds, path, has_spot_checks=False):
    for seed in SEEDS:
        for name in TABLES:
            for kind in kinds:
                if scenario := open_scenario(kind, name, seed, path):
                    project, y_true = scenario
                    project = add_spot_checks(project, y_true) if has_spot_checks else project
                    yield {"kind": kind, **run_trial(project, y_true)}


def summarize_trials(title, trials):
    frame = pd.DataFrame(trials).set_index("kind").astype(float)
    means = frame.groupby("kind", sort=False).mean()
    print_scores(100 * means, f"{title}: {len(frame)} runs, in percent")
    return means, frame.mean()


def test_biased_labels(tmp_path):
    trials = iter_trials(BIASED_GENERATORS, tmp_path / "table.csv")
    means, overall = summarize_trials("Biased labels", trials)
    assert overall.missed <= 0.1
    assert means.missed.max() <= 0.25


def test_spot_checks_after_biased_labels(tmp_path):
    trials = iter_trials(CHECKED_KINDS, tmp_path / "table.csv", has_spot_checks=True)
    _, overall = summarize_trials("After 40 spot checks", trials)
    assert overall.stated - overall.missed >= 0.9
    assert min(overall.counts_held, overall.amounts_held) >= 0.9


def test_unbiased_labels(tmp_path):
    trials = iter_trials(UNBIASED_GENERATORS, tmp_path / "table.csv")
    means, overall = summarize_trials("Unbiased labels", trials)
    by_label_count = means.groupby(means.index.str.split("_").str[1]).mean()
    assert overall.stated >= 0.95
    assert (by_label_count.missed / by_label_count.stated).max() <= 0.1
    assert overall.width_ratio <= 1.1
    assert min(overall.counts_held, overall.amounts_held) >= 0.9


def test_cost_of_the_checks(tmp_path):
    """The profiled share of a run that the grouping, the tests and the search for a class take."""
    time_ratios = {}
    for name in ("blobs", "adult_income", "airline_tweets"):
        project, _ = open_scenario("shuffled_100", name, 0, tmp_path / "table.csv")
        training.run_labeller(project, EstimatorConfig("auto"))  # Encodes the text.
        with cProfile.Profile() as profile:
            training.run_labeller(project, EstimatorConfig("auto"))
        functions = pstats.Stats(profile).get_stats_profile().func_profiles
        seconds = sum(functions[each].cumtime for each in CHECK_FUNCTIONS)
        time_ratios[name] = seconds / (functions["run_labeller"].cumtime - seconds)
    print(f"\nAdded time: {time_ratios}")
    assert max(time_ratios.values()) <= 0.2
