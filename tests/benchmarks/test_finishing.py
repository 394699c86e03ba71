"""ActiveLabeller on tables with text, with the true classes as the oracle, beside the script.

The finishing script fits 200 random labels. Its least confident rows are then labelled until 95% of
the table is right, and it is told exactly when to stop.
"""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean
from sklearn.svm import LinearSVC

from ssdesk import ActiveLabeller
from ssdesk.core.arrays import UNLABELLED
from ssdesk.evaluation.fast_model import FastModel
from tests.benchmarks.harness import print_scores, time_jobs
from tests.benchmarks.test_real_tables import ROW_COUNT, list_tables
from tests.benchmarks.text_script import build_script_features, label_with_script
from tests.shared_data import get_data_path

TARGET_ACCURACY, SCRIPT_DRAW_COUNT = 0.95, 5


@cache
def load_sample(name, row_count=ROW_COUNT):
    frame = pd.read_csv(get_data_path("real", f"{name}.csv"), dtype={"class": str})
    frame = frame.iloc[np.sort(np.random.default_rng(0).permutation(len(frame))[:row_count])]
    return frame.drop(columns="class"), frame["class"].to_numpy(object)


def label_queries(labeller, y_true, max_count=np.inf):
    """Return the number of labels given."""
    count = 0
    while count < max_count and len(row_indices := labeller.query_rows(20)):
        labeller.add_labels(row_indices, y_true[row_indices])
        count += len(row_indices)
    return count


def iter_script_errors(name, label_count):
    """Per draw, whether each unlabelled row is wrong, from the least to the most confident."""
    X, y_true = load_sample(name)
    features = build_script_features(X, list_tables("text")[name])
    for seed in range(SCRIPT_DRAW_COUNT):
        labelled, others = np.split(np.random.default_rng(seed).permutation(len(X)), [label_count])
        model = LinearSVC(random_state=0).fit(features[labelled], y_true[labelled])
        scores = model.decision_function(features[others])
        margins = abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]
        yield (model.predict(features[others]) != y_true[others])[np.argsort(margins)]


def test_200_queried_labels_match_the_script_with_600():
    scores = {}
    for name in list_tables("text"):
        X, y_true = load_sample(name)
        labeller = ActiveLabeller(X)
        label_queries(labeller, y_true, 200)
        is_correct = (labeller.get_labels() == y_true)[labeller.dataset.unlabelled_indices]
        script = 1 - np.mean(list(iter_script_errors(name, 600)))
        scores[name] = {"queried": 100 * is_correct.mean(), "script": 100 * script}
    scores = pd.DataFrame(scores).T
    print_scores(scores, "Accuracy on the unlabelled rows")
    assert scores["queried"].mean() >= scores["script"].mean()


def test_verified_finish_takes_three_quarters_of_the_scripts_labels():
    counts = {}
    for name in list_tables("text"):
        X, y_true = load_sample(name)
        allowed_count = (1 - TARGET_ACCURACY) * len(X)
        script_counts = [
            200 + np.count_nonzero(np.cumsum(is_error[::-1]) > allowed_count)
            for is_error in iter_script_errors(name, 200)
        ]
        labeller = ActiveLabeller(X, target_accuracy=TARGET_ACCURACY)
        counts[name] = {
            "labels": label_queries(labeller, y_true),
            "checks": labeller.get_estimate().check_count,
            "accuracy": 100 * np.mean(labeller.get_labels() == y_true),
            "script": np.mean(script_counts),
        }
    counts = pd.DataFrame(counts).T.eval("ratio = labels / script")
    print_scores(counts, f"Labels to 95%; geometric mean ratio {gmean(counts['ratio']):.2f}")
    assert gmean(counts["ratio"]) <= 0.75


@pytest.mark.parametrize("has_wrong_rule", [False, True])
def test_95_of_100_finishes_meet_the_target(has_wrong_rule, monkeypatch):
    """The finishes share one model. It is sure of the rule's labels, many of which are wrong."""
    X, y_true = load_sample("ikea_furniture")
    learner = ActiveLabeller(X)
    label_queries(learner, y_true, 300)
    dataset, rng = learner.dataset, np.random.default_rng(0)
    probabilities = learner.refit_model().predict_rows(np.arange(len(X)))
    votes = learner.refit_model().count_votes(np.arange(len(X)))
    is_weak = (dataset.y == UNLABELLED) & (rng.random(len(X)) < 0.3) & has_wrong_rule
    rule_labels = (probabilities.argmax(axis=1) + (rng.random(len(X)) < 0.15)) % len(
        dataset.classes
    )
    probabilities[is_weak] = np.eye(len(dataset.classes))[rule_labels[is_weak]]
    votes[is_weak] = 0
    dataset = replace(dataset, y=np.where(is_weak, rule_labels, dataset.y))
    predictor = learner.refit_model().predictor
    monkeypatch.setattr(FastModel, "predict_rows", lambda _, indices, *__: probabilities[indices])
    monkeypatch.setattr(FastModel, "count_votes", lambda _, indices, *__: votes[indices])
    monkeypatch.setattr(
        ActiveLabeller, "refit_model", lambda self, *_: FastModel(self.dataset, is_weak, predictor)
    )
    accuracies = []
    for seed in range(100):
        labeller = ActiveLabeller.from_dataset(dataset, is_weak, None, TARGET_ACCURACY, seed)
        label_queries(labeller, y_true)
        assert labeller.get_estimate().is_verified
        accuracies.append(np.mean(labeller.get_labels() == y_true))
    success_count = np.count_nonzero(np.array(accuracies) >= TARGET_ACCURACY)
    print(f"\n{success_count} of 100 meet the target; mean accuracy {np.mean(accuracies):.3f}")
    assert success_count >= 95


@pytest.mark.parametrize("name", ["airline_tweets", "banking77", "nber_paper_titles"])
def test_refresh_time_on_10000_rows(name):
    X, y_true = load_sample(name, 10_000)
    order = np.random.default_rng(0).permutation(len(X))
    y = np.where(np.isin(np.arange(len(X)), order[:500]), y_true, None)
    labeller, new_indices = ActiveLabeller(X, y, target_accuracy=0.95), iter(order[500:, None])
    labeller.query_rows(1)
    prefetched = copy.copy(labeller)

    def refresh_predictions():
        row_indices = next(new_indices)
        labeller.add_labels(row_indices, y_true[row_indices])
        labeller.get_labels()

    def label_next_row():
        row_indices = prefetched.query_rows(1)
        prefetched.add_labels(row_indices, y_true[row_indices])

    seconds = time_jobs(
        refresh=refresh_predictions,
        next_row=label_next_row,
        script=lambda: label_with_script(X.assign(**{"class": y}), list_tables("text")[name]),
    )
    print(f"\n{name}: {pd.Series(seconds).round(3).to_dict()}")
    assert seconds["next_row"] <= 0.01
    assert seconds["refresh"] <= min(0.5, seconds["script"] / 2)
