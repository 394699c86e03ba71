"""Active learning and label error detection, with the true classes as the oracle."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from ssdesk.core.arrays import UNLABELLED
from ssdesk.evaluation.active_labeller import ActiveLabeller
from ssdesk.evaluation.label_errors import rank_label_errors
from ssdesk.methods.baselines.supervised import Forest
from ssdesk.methods.ensemble.classifier import AutoClassifier
from tests.benchmarks.harness import (
    ANT_TABLES,
    HELD_OUT_TABLES,
    create_study_table,
    load_study_table,
    print_scores,
)

REPEAT_COUNT = 5

parametrize_table_sets = pytest.mark.parametrize(
    "is_tuning_set", [True, False], ids=["tuning", "held-out"]
)


def load_datasets(is_tuning_set, min_row_count):
    tables = [load_study_table(name) for name in (ANT_TABLES if is_tuning_set else HELD_OUT_TABLES)]
    if not is_tuning_set:
        tables.append(create_study_table("digits", *load_digits(return_X_y=True)))
    return {table.name: table.dataset for table in tables if len(table.dataset.y) >= min_row_count}


def split_pool_and_test(dataset, rng):
    """Two thirds of the rows to label, in random order, and a third to test on."""
    test, pool = np.split(rng.permutation(len(dataset.y)), [len(dataset.y) // 3])
    return dataset.take_rows(pool), dataset.take_rows(test)


def score_method(method, dataset, test):
    predictor = method.fit_dataset(dataset)[0]
    y_pred = np.array(predictor.classes)[predictor.predict(test.values)]
    return 100 * np.mean(y_pred == np.array(test.classes)[test.y])


def keep_first_labels(dataset, label_count):
    return dataset.without_labels(np.arange(label_count, len(dataset.y)))


def simulate_active_learning(pool, rng):
    """Twenty rows from a cold start, then eight rounds of ten, each after a new fit."""
    dataset = keep_first_labels(pool, 0)
    for batch_size in [20] + [10] * 8:
        seed = int(rng.integers(1 << 30))
        labeller = ActiveLabeller.from_dataset(dataset.without_empty_classes(), random_state=seed)
        row_indices = labeller.query_rows(batch_size)
        y = dataset.y.copy()
        y[row_indices] = pool.y[row_indices]
        dataset = replace(dataset, y=y)
    assert np.sum(dataset.y != UNLABELLED) == 100
    return dataset


def average_over_repeats(datasets, compute_scores):
    runs = {
        name: pd.DataFrame(
            [compute_scores(dataset, np.random.default_rng(seed)) for seed in range(REPEAT_COUNT)]
        )
        for name, dataset in datasets.items()
    }
    return pd.DataFrame({name: frame.mean() for name, frame in runs.items()}).T


@parametrize_table_sets
def test_100_queried_labels_match_forest_with_300(is_tuning_set):
    def compute_scores(dataset, rng):
        pool, test = split_pool_and_test(dataset, rng)
        queried = simulate_active_learning(pool, rng)
        return {
            "auto, 100 chosen": score_method(AutoClassifier(), queried, test),
            "auto, 100 random": score_method(AutoClassifier(), keep_first_labels(pool, 100), test),
            "forest, 300 random": score_method(Forest(), keep_first_labels(pool, 300), test),
        }

    scores = average_over_repeats(load_datasets(is_tuning_set, 1_000), compute_scores)
    print_scores(scores, "Test accuracy")
    assert scores["auto, 100 chosen"].mean() >= scores["forest, 300 random"].mean()


@parametrize_table_sets
def test_top_60_of_300_ranked_labels_contain_most_of_30_flips(is_tuning_set):
    def score_forest(dataset, rng):
        pool, test = split_pool_and_test(dataset, rng)
        return {"forest": score_method(Forest(), keep_first_labels(pool, 300), test)}

    def measure_flip_recall(dataset, rng):
        given = keep_first_labels(split_pool_and_test(dataset, rng)[0], 300)
        flipped, y = rng.choice(300, 30, replace=False), given.y.copy()
        y[flipped] = (y[flipped] + rng.integers(1, len(dataset.classes), 30)) % len(dataset.classes)
        ranking = rank_label_errors(replace(given, y=y), rng)
        return {"flips found": 100 * np.isin(flipped, ranking.row_indices[:60]).mean()}

    datasets = load_datasets(is_tuning_set, 450)
    separable_scores = average_over_repeats(datasets, score_forest).query("forest > 90")
    separable = {name: datasets[name] for name in separable_scores.index}
    scores = separable_scores.join(average_over_repeats(separable, measure_flip_recall))
    print_scores(scores, "Tables where the forest scores over 90% with 300 true labels")
    assert scores["flips found"].min() >= 80
