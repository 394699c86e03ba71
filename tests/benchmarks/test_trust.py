"""Bias, interval coverage and calibration of the accuracy estimate, on the unlabelled rows.

SSDESK_REPEATS sets the number of label samples, 1 by default.
"""

import os
from dataclasses import replace
from functools import cache
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from ssdesk.core.intervals import compute_wilson_interval
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.splitting import sample_per_class_mask
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.assessment import LabelProvenance, assess_predictions
from ssdesk.evaluation.pipeline import EstimatorConfig, PipelineConfig
from tests.benchmarks.harness import (
    ANT_TABLES,
    HELD_OUT_TABLES,
    create_study_table,
    load_study_table,
)
from tests.scoring import compute_calibration_error

REPEAT_COUNT = int(os.environ.get("SSDESK_REPEATS", "1"))
LABEL_COUNTS = (30, 100, 300)
MIN_UNLABELLED_ROWS = 50
MIN_CALIBRATION_ROWS = 1_000


@limit_native_threads()
def run_trial(dataset, labelled_indices, seed, method="auto"):
    """Fit on the labels of `labelled_indices`, and compare the estimate with the true accuracy."""
    training = dataset.without_labels(np.setdiff1d(np.arange(len(dataset.y)), labelled_indices))
    class_codes = np.flatnonzero(training.class_counts)
    training = training.without_empty_classes()
    pipeline_config = PipelineConfig(EstimatorConfig(method, seed=seed))
    unlabelled_indices = training.unlabelled_indices
    fitted = pipeline_config.fit(training)
    probabilities = fitted.predictor.predict_proba(training.values)
    provenance = LabelProvenance(training.y, np.zeros(len(training.y), dtype=bool))
    estimate = assess_predictions(
        pipeline_config, training, probabilities.argmax(axis=1), provenance, fitted=fitted
    )
    if not isinstance(estimate, AccuracyEstimate):
        return {"stated": False}
    y_pred = class_codes[probabilities[unlabelled_indices].argmax(axis=1)]
    is_correct = y_pred == dataset.y[unlabelled_indices]
    max_probability = probabilities[unlabelled_indices].max(axis=1)
    confidence = estimate.calibration.compute_confidence(max_probability, len(class_codes))
    low, high = compute_wilson_interval(estimate.accuracy, len(labelled_indices))
    is_large = len(dataset.y) >= MIN_CALIBRATION_ROWS
    return {
        "stated": True,
        "estimate": estimate.accuracy,
        "true_accuracy": is_correct.mean(),
        "covered": estimate.low <= is_correct.mean() <= estimate.high,
        "width": (estimate.high - estimate.low) / (high - low),
        "confidence": confidence.mean(),
        "ece": compute_calibration_error(confidence, is_correct) if is_large else np.nan,
    }


def create_rng(*key):
    return np.random.default_rng(crc32(repr(key).encode()))


def iter_label_samples(tables, label_counts, repeat_count=REPEAT_COUNT):
    """Yield the table, labelled row indices and seed of every case."""
    for table in tables:
        row_count = len(table.dataset.y)
        for label_count in label_counts:
            if label_count + MIN_UNLABELLED_ROWS > row_count:
                continue
            for seed in range(repeat_count):
                rng = create_rng(table.name, label_count, seed)
                yield table, rng.permutation(row_count)[:label_count], seed


def iter_trials_by_label_count(cases, method="auto"):
    for table, labelled_indices, seed in cases:
        yield len(labelled_indices), run_trial(table.dataset, labelled_indices, seed, method)


def summarize_trials(title, trials):
    """Print the means of (key, trial) pairs by key, and return those over all."""
    keys, records = zip(*trials, strict=True)
    frame = pd.DataFrame(records, dtype=float)
    groups = frame.groupby(list(map(str, keys)), sort=False)
    means = groups.mean().assign(runs=groups.size())
    means.loc["all"] = frame.mean()
    means.loc["all", "runs"] = len(frame)
    print(f"\n{title}\n{means.dropna(axis=1, how='all').round(3).to_string()}")
    return means.loc["all"]


def load_tables(is_tuning_set):
    if is_tuning_set:
        return list(map(load_study_table, ANT_TABLES))
    return [
        *map(load_study_table, HELD_OUT_TABLES),
        create_study_table("digits", *load_digits(return_X_y=True)),
    ]


@cache
def evaluate_random_labels(is_tuning_set):
    cases = iter_label_samples(load_tables(is_tuning_set), LABEL_COUNTS)
    return summarize_trials("Auto, by number of labels", iter_trials_by_label_count(cases))


parametrize_table_sets = pytest.mark.parametrize(
    "is_tuning_set", [True, False], ids=["tuning", "held-out"]
)


@parametrize_table_sets
def test_interval_with_random_labels(is_tuning_set):
    assert evaluate_random_labels(is_tuning_set).covered >= 0.9
    assert evaluate_random_labels(is_tuning_set).width <= 1.1 * 1.28
    assert evaluate_random_labels(is_tuning_set).stated >= 0.95


@parametrize_table_sets
def test_calibration_with_random_labels(is_tuning_set):
    assert evaluate_random_labels(is_tuning_set).ece <= 0.05


def test_shuffled_labels_score_at_chance():
    def iter_trials():
        tables = map(load_study_table, ("banana", "chess", "iris", "sonar", "wine", "pendigits"))
        cases = iter_label_samples(tables, (30, 100), 2 * REPEAT_COUNT)
        for table, labelled_indices, seed in cases:
            rng = create_rng(table.name, len(labelled_indices), seed, "shuffle")
            y = rng.permutation(table.dataset.y)
            yield table.name, run_trial(replace(table.dataset, y=y), labelled_indices, seed)

    means = summarize_trials("Shuffled labels", iter_trials())
    assert abs(means.estimate - means.true_accuracy) <= 0.04


def test_naturally_duplicated_rows():
    cases = iter_label_samples([load_study_table("led7digit")], (100, 300), 4 * REPEAT_COUNT)
    means = summarize_trials("led7digit", iter_trials_by_label_count(cases))
    assert abs(means.estimate - means.true_accuracy) <= 0.04


def test_duplicated_labelled_rows():
    def iter_trials():
        tables = map(load_study_table, ("pima", "german", "led7digit"))
        for table, labelled_indices, seed in iter_label_samples(tables, (100,), 4 * REPEAT_COUNT):
            row_count = len(table.dataset.y)
            dataset = table.dataset.take_rows(np.append(np.arange(row_count), labelled_indices))
            copy_indices = row_count + np.arange(len(labelled_indices))
            yield table.name, run_trial(dataset, np.append(labelled_indices, copy_indices), seed)

    means = summarize_trials("100 labelled rows, each entered twice", iter_trials())
    assert abs(means.estimate - means.true_accuracy) <= 0.04


def test_equal_labels_per_class_on_unbalanced_tables():
    def iter_trials():
        for name in ("german", "flare", "haberman", "titanic", "thyroid", "wdbc", "soybean"):
            dataset = load_study_table(name).dataset
            for seed in range(2 * REPEAT_COUNT):
                quota = 5 if len(dataset.classes) > 10 else 15
                is_labelled = sample_per_class_mask(dataset.y, quota, create_rng(name, seed))
                yield name, run_trial(dataset, np.flatnonzero(is_labelled), seed)

    means = summarize_trials("Equal labels per class", iter_trials())
    assert abs(means.estimate - means.true_accuracy) <= 0.05
    assert means.covered >= 0.85


@pytest.mark.parametrize(
    ("method", "repeat_count"), [("ant-rules", 2), ("two-phase", 2), ("cluster-label", 1)]
)
def test_coverage_and_calibration_of_other_methods(method, repeat_count):
    names = ("banana", "contraceptive", "flare", "german", "titanic", "pendigits")
    tables = map(load_study_table, names)
    cases = iter_label_samples(tables, LABEL_COUNTS, repeat_count * REPEAT_COUNT)
    trials = iter_trials_by_label_count(cases, method)
    means = summarize_trials(f"{method}, by number of labels", trials)
    assert means.covered >= 0.85
    assert means.ece <= 0.08
