import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.utils.estimator_checks import check_estimator

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.baselines.apssc import Apssc, assign_pseudo_labels, compute_affinities
from ssdesk.methods.baselines.learners import MixedNaiveBayes
from ssdesk.methods.baselines.setred import Setred, compute_cut_edge_scores, run_setred
from ssdesk.methods.baselines.supervised import Tree
from tests.methods.conformance import EXPECTED_FAILURES, make_mixed_table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels_per_class", [1, 8, 80])
@pytest.mark.parametrize("method", BASELINES.values(), ids=BASELINES)
def test_each_baseline_learns_a_mixed_table(method, labels_per_class):
    X, y, y_true = make_mixed_table(labels_per_class=labels_per_class)
    model = method().fit(X, y)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert np.mean(model.predict(X) == y_true) > (0.8 if labels_per_class > 1 else 0.3)


@pytest.mark.parametrize("method", [Setred(rounds=3), Apssc(), Tree()], ids=repr)
def test_scikit_learns_checks(method):
    check_estimator(method, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)


@pytest.mark.parametrize(("numeric_count", "level_count"), [(3, 4), (3, 0), (0, 4)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_mixed_bayes_is_the_product_of_gaussian_and_multinomial(numeric_count, level_count, offset):
    rng = np.random.default_rng(0)
    y = np.r_[rng.choice([2, 5, 6], 59), 9]  # The last class has zero variance.
    numeric = rng.normal(y[:, None] / 3, size=(60, numeric_count)) + offset
    one_hot = (rng.random((60, level_count)) < y[:, None] / 10).astype(float)
    log_joint = np.tile(np.log(np.unique(y, return_counts=True)[1]), (60, 1))
    if numeric_count:
        gaussian = GaussianNB(priors=[0.25] * 4, var_smoothing=0.1)
        log_joint += gaussian.fit(numeric, y).predict_joint_log_proba(numeric)
    if level_count:
        log_joint += MultinomialNB(fit_prior=False).fit(one_hot, y).predict_joint_log_proba(one_hot)
    points = np.hstack([numeric, one_hot])
    actual = MixedNaiveBayes(numeric_count).fit(points, y).predict_proba(points)
    assert actual == pytest.approx(softmax(log_joint, axis=1), abs=1e-5)


def test_mixed_bayes_on_identical_rows_predicts_the_priors():
    bayes = MixedNaiveBayes(2).fit(np.full((4, 2), 0.1), np.array([0, 0, 0, 1]))
    assert bayes.predict_proba(np.array([[0.1, 7.0]]))[0] == pytest.approx([0.75, 0.25])


def test_affinity_is_the_mean_kernel_of_unsquared_distances():
    rng = np.random.default_rng(0)
    points, queries, y = rng.random((30, 3)), rng.random((5, 3)), np.arange(30) % 4
    pheromone = np.exp(-cdist(queries, points) / (2 * 0.3**2))
    expected = np.column_stack([pheromone[:, y == code].mean(axis=1) for code in range(4)])
    expected /= expected.sum(axis=1, keepdims=True)
    assert compute_affinities(queries, points, y, 0.3) == pytest.approx(expected, abs=1e-4)


def test_apssc_skips_an_ambiguous_row_and_labels_a_distant_one():
    points = np.array([[0.0], [1.0], [0.1], [0.5], [500.0]])
    pseudo_labels = assign_pseudo_labels(points, np.array([0, 1, -1, -1, -1]), 0.3, 0.75)
    assert pseudo_labels.tolist() == [0, 1, 0, -1, 1]


def test_cut_edge_scores_match_the_relative_neighbourhood_graph():
    rng = np.random.default_rng(1)
    points, y, class_priors = rng.random((40, 3)), rng.integers(2, size=40), np.array([0.3, 0.7])
    distances = cdist(points, points)
    for row, score in enumerate(compute_cut_edge_scores(points, y, 6, class_priors)):
        neighbours = [
            other
            for other in range(40)
            if other != row
            and not (np.maximum(distances[row], distances[other]) < distances[row, other]).any()
        ]
        weights, prior = 1 / (1 + distances[row, neighbours]), class_priors[y[row]]
        excess = weights[y[neighbours] != y[row]].sum() - (1 - prior) * weights.sum()
        assert score == pytest.approx(excess / np.sqrt(prior * (1 - prior) * (weights**2).sum()))


def test_setred_rejects_more_pseudo_labels_where_classes_overlap():
    rng = np.random.default_rng(0)
    y_true = np.arange(600) % 2
    y = np.where(np.arange(600) < 100, y_true, -1)
    noise = rng.normal(size=(600, 3))
    separated, overlapping = (
        run_setred(noise + separation * y_true[:, None], y, 40, 0.1, rng, NULL_REPORTER)
        for separation in (8, 0)
    )
    assert (separated[separated >= 0] == y_true[separated >= 0]).all()
    assert (overlapping[:100] == y[:100]).all()
    assert (separated[100:] >= 0).sum() > 1.5 * (overlapping[100:] >= 0).sum() > 0
