"""mRMR feature selection, checked against the paper's examples and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association, crosstab
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from ssdesk.core.errors import UserError
from ssdesk.core.relevance import compute_relevance
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.feature_selection.mrmr import MrmrSelector
from tests.methods.conformance import make_mixed_table
from tests.methods.planted import make_planted_table
from tests.shared_data import load_table


def compute_paper_ranking(table_name, **hyperparameters):
    dataset, _ = encode_dataset(*load_table(table_name))
    columns = np.arange(len(dataset.features))
    return MrmrSelector.paper(**hyperparameters).rank_features(
        dataset, columns, np.random.default_rng(0)
    )


@pytest.mark.parametrize(
    ("table_name", "expected_shortlist", "expected_pairs", "expected_overlap", "subset_count"),
    [
        (
            "wine",
            [4, 8, 2, 10, 3, 5, 1],
            [(2, 11), (7, 8), (10, 11), (8, 12), (6, 8), (4, 13), (10, 12)],
            [2, 4, 8, 10],
            35,
        ),
        ("wbc", [6, 3, 2, 7, 8], [(6, 9), (7, 9), (1, 9), (4, 9), (8, 9)], [6, 7, 8], 10),
    ],
)
def test_paper_settings_give_the_papers_examples(
    table_name, expected_shortlist, expected_pairs, expected_overlap, subset_count
):
    ranking = compute_paper_ranking(table_name)
    column_numbers = ranking.columns + 1
    assert column_numbers[ranking.shortlist].tolist() == expected_shortlist
    assert [
        tuple(sorted(pair)) for pair in column_numbers[ranking.pairs].tolist()
    ] == expected_pairs
    assert sorted(column_numbers[ranking.overlap]) == expected_overlap
    for rule in ("half", "overlap"):
        selector = MrmrSelector.paper(size_rule=rule).fit(*load_table(table_name))
        assert len(selector.findings_.snapshot.subsets) == subset_count
        assert selector.get_support().sum() == len(expected_overlap)


def test_pair_correlations_match_table_5():
    ranking = compute_paper_ranking("wbc")
    ranks = np.argsort(ranking.columns)
    expected = [0.642, 0.653, 0.488, 0.524, 0.593, 0.554, 0.534, 0.351]
    assert ranking.redundancy[ranks[0], ranks[1:]].round(3).tolist() == expected


def test_class_order_reverses_the_signed_ranking():
    ranking = compute_paper_ranking("sonar", class_order=("Rock", "Mine"))
    assert (ranking.columns[:2] + 1).tolist() == [11, 12]
    assert compute_paper_ranking("sonar").columns[-1] + 1 == 11
    with pytest.raises(UserError, match=r"class_order=.*Stone"):
        compute_paper_ranking("sonar", class_order=("Stone",))


def test_relevance_is_eta_for_numbers_and_cramers_v_for_categories():
    X, _, y_true = make_mixed_table(row_count=3_000)
    dataset, _ = encode_dataset(X, y_true)
    relevance = compute_relevance(dataset, dataset.labelled_indices, dataset.y)
    eta = X["height"].groupby(y_true).transform("mean").std() / X["height"].std()
    cramers_v = association(crosstab(X["bark"].fillna("gap").to_numpy(), y_true).count)
    np.testing.assert_allclose(relevance[[0, 3, 4]], [eta, cramers_v, 0], atol=0.002)
    assert relevance[2] < 0.05


def test_one_label_per_class_picks_the_column_in_which_they_differ_most():
    X = np.random.default_rng(0).normal(size=(100, 4))
    X[:2] = [[0, 0, -2, 0], [0.1, 0.3, 2, 0.2]]
    assert MrmrSelector().fit(X, [0, 1] + [-1] * 98).get_support(indices=True).tolist() == [2]


def test_a_score_is_the_leave_one_out_accuracy_of_the_nearest_neighbour():
    X, y, _ = make_planted_table(60, 6, informative_count=2, shift=1)
    snapshot = MrmrSelector.paper().fit(X, y).findings_.snapshot
    for subset, score in zip(snapshot.subsets, snapshot.scores, strict=True):
        columns = [int(snapshot.feature_names[index][1:]) for index in subset]
        reference_scores = cross_val_score(
            KNeighborsClassifier(1), X[:, columns], y, cv=LeaveOneOut()
        )
        assert score == pytest.approx(reference_scores.mean())


def test_subset_limit_triggers_a_bounded_search_with_a_note():
    X, y, relevant_columns = make_planted_table(200, 60, informative_count=6, shift=1.2)
    selector = MrmrSelector(shortlist=40, subset_size=6, most_subsets=250).fit(X, y)
    assert len(selector.findings_.snapshot.subsets) <= 250
    assert str(len(selector.findings_.snapshot.subsets)) in selector.findings_.notes[0]
    assert selector.get_support().sum() == 6
    assert selector.get_support()[relevant_columns].sum() >= 4


def test_an_empty_overlap_falls_back_on_half():
    X, y, _ = make_planted_table(200, 4, informative_count=0)
    X[:, :2] += 3 * y[:, None]
    X[:, 3] -= X[:, 2]
    selector = MrmrSelector.paper(size_rule="overlap", shortlist=1).fit(X, y)
    assert selector.get_support().sum() == 1
    expected_notes = MrmrSelector.paper(shortlist=1).fit(X, y).findings_.notes
    assert set(selector.findings_.notes) > set(expected_notes)


def test_duplicate_columns_do_not_fill_the_shortlist():
    X, y, relevant_columns = make_planted_table(200, 6, informative_count=2)
    X[:, relevant_columns[0]] += y
    frame = pd.DataFrame(np.hstack([X, X[:, [relevant_columns[0]] * 12]])).add_prefix("c")
    assert MrmrSelector().fit(frame, y).get_support()[relevant_columns].all()
