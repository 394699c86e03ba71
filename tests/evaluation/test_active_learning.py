"""Active learning queries, spot checks and label error detection."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.evaluation.active_learning import (
    compute_margins,
    sample_spot_check_rows,
    select_batch,
    suggest_rows,
)
from ssdesk.evaluation.label_errors import rank_label_errors
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.ensemble.classifier import AutoClassifier
from tests.methods.conformance import make_mixed_table


def query_informative_rows(dataset, predict_proba, batch_size, rng, exclude=None):
    def score_rows(row_indices):
        return compute_margins(predict_proba(dataset.values[row_indices]))

    return select_batch(dataset, predict_proba and score_rows, batch_size, rng, exclude)


def create_rng(seed=0):
    return np.random.default_rng(seed)


def make_dataset(X, y=None):
    return encode_dataset(X, [None] * len(X) if y is None else y)[0]


def make_clusters(cluster_count=5, row_count=200):
    cluster_ids = np.arange(row_count) % cluster_count
    return 10 * np.eye(cluster_count)[cluster_ids] + create_rng().normal(
        size=(row_count, cluster_count)
    ), cluster_ids


def predict_sigmoid(values):
    positive = 1 / (1 + np.exp(-values[:, 0]))
    return np.column_stack([1 - positive, positive])


def test_cold_start_covers_each_cluster_and_skips_outliers():
    X, cluster_ids = make_clusters()
    X[0] += 12
    row_indices = query_informative_rows(make_dataset(X), None, 5, create_rng())
    assert sorted(cluster_ids[row_indices]) == [0, 1, 2, 3, 4]
    assert 0 not in row_indices


def test_cold_start_prefers_unlabelled_clusters():
    X, cluster_ids = make_clusters()
    y = np.where(np.arange(len(X)) < 3, "only", None)
    assert sorted(
        cluster_ids[query_informative_rows(make_dataset(X, y), None, 2, create_rng())]
    ) == [3, 4]


def test_queries_are_near_the_decision_boundary_and_diverse():
    X = create_rng().uniform(-1, 1, size=(2_000, 2))
    selected_points = X[query_informative_rows(make_dataset(X), predict_sigmoid, 8, create_rng())]
    assert np.abs(selected_points[:, 0]).max() < 0.05
    assert np.diff(np.sort(selected_points[:, 1])).min() > 0.08


def test_duplicates_are_queried_last():
    X = np.repeat([[0.0, np.nan], [1, 1], [2, 2], [3, 3]], 50, axis=0)
    row_indices = query_informative_rows(make_dataset(X), predict_sigmoid, 6, create_rng())
    assert sorted(row_indices[:4] // 50) == [0, 1, 2, 3]
    assert len(set(row_indices)) == 6


@pytest.mark.parametrize("predict_proba", [None, predict_sigmoid])
@pytest.mark.parametrize("n", [0, 1, 7, 500])
def test_labelled_and_excluded_rows_are_never_queried(predict_proba, n):
    X, y, _ = make_mixed_table()
    row_indices = query_informative_rows(
        make_dataset(X, y), predict_proba, n, create_rng(), exclude=np.arange(200)
    )
    assert len(set(row_indices)) == len(row_indices) == min(n, 40)
    assert (row_indices >= 200).all()


def test_fully_labelled_dataset_gives_no_queries():
    X, _, y_true = make_mixed_table()
    assert (
        len(query_informative_rows(make_dataset(X, y_true), predict_sigmoid, 5, create_rng())) == 0
    )
    assert len(sample_spot_check_rows(make_dataset(X, y_true), 5, create_rng())) == 0


def test_constant_dataset_gives_distinct_queries():
    assert (
        len(set(query_informative_rows(make_dataset(np.ones((9, 2))), None, 4, create_rng()))) == 4
    )


def test_pool_size_is_bounded():
    call_sizes = []

    def predict_proba(values):
        call_sizes.append(len(values))
        return predict_sigmoid(values)

    row_indices = query_informative_rows(
        make_dataset(create_rng().normal(size=(100_000, 2))), predict_proba, 3_000, create_rng()
    )
    assert len(set(row_indices)) == 3_000
    assert sum(call_sizes) <= 20_000


def test_suggest_rows_matches_query_informative_rows():
    X, y, _ = make_mixed_table()
    X.index = X.index[::-1] + 1_000
    model = AutoClassifier().fit(X, y)
    expected_indices = query_informative_rows(
        make_dataset(X, y), model.predictor_.predict_proba, 10, create_rng()
    )
    assert suggest_rows(model, X, y).tolist() == expected_indices.tolist()


@pytest.mark.parametrize("convert_input", [np.asarray, np.ndarray.tolist])
def test_suggest_rows_accepts_any_classifier_or_none(convert_input):
    X = create_rng().normal(size=(300, 2))
    y = np.where(np.arange(300) < 60, X[:, 0] > 0, -1)
    model = LogisticRegression().fit(X[:60], y[:60])
    row_indices = suggest_rows(model, convert_input(X), y, n=4)
    assert (row_indices >= 60).all()
    assert model.predict_proba(X[row_indices]).max() < 0.65
    assert len(suggest_rows(None, convert_input(X), None, n=4)) == 4


@pytest.mark.parametrize(
    ("model", "n", "pattern"),
    [(None, -1, "n=-1"), (None, 2.5, r"n=2\.5"), (SVC(), 3, "model.*SVC")],
)
def test_suggest_rows_rejects_invalid_arguments(model, n, pattern):
    with pytest.raises(UserError, match=pattern):
        suggest_rows(model, np.eye(4), None, n)


def test_first_spot_check_row_is_uniformly_distributed():
    dataset = make_dataset(np.arange(12.0)[:, None], ["a", "b"] + [None] * 10)
    first_indices = [
        sample_spot_check_rows(dataset, 5, create_rng(seed), exclude=np.array([2]))[0]
        for seed in range(900)
    ]
    counts = np.bincount(first_indices)
    assert counts[:3].sum() == 0
    assert counts[3:] == pytest.approx(100, abs=30)


def test_flipped_labels_rank_first_with_their_true_class():
    X, y, y_true = make_mixed_table(labels_per_class=25)
    flipped_indices = [3, 31, 62]
    y[flipped_indices] = y_true[np.add(flipped_indices, 1)]
    dataset = make_dataset(X, y)
    ranking = rank_label_errors(dataset, create_rng())
    assert sorted(ranking.row_indices) == dataset.labelled_indices.tolist()
    assert sorted(ranking.row_indices[:3]) == flipped_indices
    suggested_names = [dataset.classes[code] for code in ranking.suggested_classes[:3]]
    assert suggested_names == y_true[ranking.row_indices[:3]].tolist()
    assert (ranking.suggested_classes != dataset.y[ranking.row_indices]).all()
    assert (np.diff(ranking.scores) <= 0).all()
    assert ranking.scores[2] > 0.5 > ranking.scores[6] >= 0


def test_singleton_classes_are_not_ranked():
    X, y, _ = make_mixed_table(labels_per_class=1)
    assert len(rank_label_errors(make_dataset(X, y), create_rng()).row_indices) == 0


def test_misspelt_class_ranks_first():
    X, y, _ = make_mixed_table(labels_per_class=25)
    y[4] = "brich"
    dataset = make_dataset(X, y)
    ranking = rank_label_errors(dataset, create_rng())
    assert (ranking.row_indices[0], dataset.classes[ranking.suggested_classes[0]]) == (4, "birch")


@pytest.mark.parametrize("y", [[None] * 4, ["a", "a", None, None]])
def test_ranking_is_empty_without_two_classes(y):
    assert len(rank_label_errors(make_dataset(np.eye(4), y), create_rng()).row_indices) == 0


def test_label_ranking_can_be_cancelled():
    def raise_cancelled(step):
        raise Cancelled

    with pytest.raises(Cancelled):
        rank_label_errors(
            make_dataset(*make_mixed_table()[:2]), create_rng(), ProgressReporter(raise_cancelled)
        )
