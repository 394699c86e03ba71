"""ActiveLabeller: queries, the verified accuracy, weak labels, skips and resuming."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ssdesk import ActiveLabeller, UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.core.serialization import deserialize, serialize
from ssdesk.evaluation.fast_model import fit_fast_model, fit_fast_predictor
from ssdesk.evaluation.verification import LabellingState
from ssdesk.methods.base import encode_dataset

ROW_COUNT = 600
TOPICS = {
    "train_travel": "train travel ticket railway station return fare",
    "office_paper": "office paper printer stapler envelope toner folder",
    "hot_lunch": "hot lunch sandwich soup coffee canteen salad",
}


def make_clusters(row_count=ROW_COUNT, separation=3.5):
    y_true = np.arange(row_count) % 3
    return separation * np.eye(3)[y_true] + np.random.default_rng(0).normal(
        size=(row_count, 3)
    ), y_true


def make_texts(row_count=300):
    rng, y_true = np.random.default_rng(0), np.resize(list(TOPICS), row_count)
    texts = [" ".join(rng.choice(TOPICS[name].split(), 5)) for name in y_true]
    return pd.DataFrame({"note": texts}), y_true


def finish_labelling(labeller, y_true, batch_size=20):
    while len(row_indices := labeller.query_rows(batch_size)):
        labeller.add_labels(row_indices, y_true[row_indices])
    return labeller


def label_queried_rows(labeller, y_true, count):
    row_indices = labeller.query_rows(count)
    labeller.add_labels(row_indices, y_true[row_indices])
    return row_indices


@pytest.fixture(scope="module")
def first_check():
    """A labeller whose next row is its first spot check."""
    X, y_true = make_clusters()
    labeller = ActiveLabeller(X, target_accuracy=0.95)
    while not labeller.get_query(labeller.query_rows(1)[0]).is_spot_check:
        label_queried_rows(labeller, y_true, 1)
    return labeller, y_true


@pytest.fixture
def checking(first_check):
    return copy.copy(first_check[0]), first_check[1]


def test_finish_verifies_the_frozen_labels_with_a_fraction_of_the_rows(checking):
    labeller, y_true = checking
    frozen = labeller.get_labels()
    assert not labeller.get_estimate().is_verified
    assert labeller.get_estimate().remaining_count > 20
    estimate, labels = finish_labelling(labeller, y_true).get_estimate(), labeller.get_labels()
    assert estimate.is_verified
    assert 0.95 <= estimate.lower_bound <= np.mean(labels == y_true)
    assert 0 < estimate.check_count < estimate.label_count < ROW_COUNT / 2
    assert estimate.remaining_count == 0
    assert labels.dtype.kind == "i"
    is_open = labeller.dataset.y < 0
    assert (labels[is_open] == frozen[is_open]).all()
    assert str(estimate).count("95%") == 2
    assert deserialize(*serialize(estimate)) == estimate


def test_checks_hide_the_suggestion_and_learning_rows_show_it(checking):
    labeller, _ = checking
    row_index = labeller.query_rows(1)[0]
    assert labeller.get_query(row_index) == (row_index, True, None, None)
    query = labeller.get_query(labeller.state.log.row_indices[30])
    assert not query.is_spot_check
    assert len({query.suggestion, query.runner_up} & {"0", "1", "2"}) == 2


def test_pending_rows_are_returned_again_without_a_refit(checking, monkeypatch):
    labeller, y_true = checking
    expected_indices = labeller.query_rows(5)
    monkeypatch.setattr(ActiveLabeller, "refit_model", None)
    assert labeller.query_rows(5).tolist() == expected_indices.tolist()
    assert [
        label_queried_rows(labeller, y_true, 1)[0] for _ in range(5)
    ] == expected_indices.tolist()


def test_prefetch_in_a_copy_keeps_the_answers_given_meanwhile(checking):
    labeller, _ = checking
    snapshot = copy.copy(labeller)
    snapshot.prefetch_rows()
    labeller.add_labels(labeller.query_rows(2), ["new class", None])
    labeller.merge_prefetched(snapshot)
    assert labeller.pending_count == snapshot.pending_count - 2
    assert labeller.query_rows(3).tolist() == snapshot.query_rows(5)[2:].tolist()


def test_answers_behind_an_unanswered_check_do_not_count(checking):
    labeller, y_true = checking
    first, *others = labeller.query_rows(30)
    labeller.add_labels(others, y_true[others])
    assert labeller.get_estimate().check_count == 0
    labeller.add_labels([first], y_true[[first]])
    assert labeller.get_estimate().check_count > 1


def test_skipped_checks_lower_the_bound_more_than_errors(checking):
    skipping, y_true = checking
    label_queried_rows(skipping, y_true, 60)
    row_indices, correcting = skipping.query_rows(10), copy.copy(skipping)
    correcting.add_labels(row_indices, (skipping.get_labels()[row_indices] + 1) % 3)
    skipping.add_labels(row_indices, [None] * 10)
    assert skipping.get_estimate().skipped_count == 10
    assert skipping.get_estimate().lower_bound < correcting.get_estimate().lower_bound
    assert not np.isin(skipping.query_rows(50), row_indices).any()
    skipping.restore_skipped_rows()
    assert skipping.query_rows(10).tolist() == row_indices.tolist()


def test_skipping_every_row_ends_unverified():
    labeller = finish_labelling(
        ActiveLabeller(make_clusters(50)[0], target_accuracy=0.9), np.full(50, None)
    )
    assert not labeller.get_estimate().is_verified
    assert labeller.get_labels().tolist() == [None] * 50


def test_saved_state_resumes_with_reordered_classes(checking):
    labeller, y_true = checking
    label_queried_rows(labeller, y_true, 30)
    expected_indices, dataset = labeller.query_rows(5), labeller.dataset
    reordered = replace(
        dataset, y=np.where(dataset.y < 0, -1, 2 - dataset.y), classes=dataset.classes[::-1]
    )
    state = deserialize(*serialize(labeller.state))
    resumed = ActiveLabeller.from_dataset(reordered, state=state, target_accuracy=0.95)
    assert resumed.get_estimate() == labeller.get_estimate()
    assert resumed.query_rows(5).tolist() == expected_indices.tolist()
    assert (resumed.get_labels() == labeller.get_labels().astype(str)).all()


def test_renamed_class_keeps_the_attempt_and_a_lost_class_ends_it(checking):
    labeller, _ = checking
    classes, state = labeller.dataset.classes, labeller.state
    renamed = replace(labeller.dataset, classes=("new", *classes[1:]))
    labeller.set_dataset(renamed, state=state.with_renamed_classes({classes[0]: "new"}))
    assert labeller.state.attempt is not None
    labeller.set_dataset(renamed, state=state)
    assert labeller.state.attempt is None
    assert labeller.state.next_alpha <= 0.05 - state.attempt.alpha


def test_undone_labels_restore_the_estimate_and_the_queries(checking):
    labeller, y_true = checking
    expected_indices, dataset = labeller.query_rows(10), labeller.dataset
    expected_estimate = labeller.get_estimate()
    label_queried_rows(labeller, y_true, 10)
    assert labeller.get_estimate() != expected_estimate
    labeller.set_dataset(dataset)
    assert labeller.get_estimate() == expected_estimate
    assert labeller.query_rows(10).tolist() == expected_indices.tolist()


def test_appended_rows_need_a_new_attempt_with_the_alphas_of_a_new_table(checking):
    labeller, y_true = checking
    first_alpha = finish_labelling(labeller, y_true).state.attempt.alpha
    appended = labeller.dataset.take_rows(np.arange(ROW_COUNT + 300) % ROW_COUNT)
    labeller.set_dataset(appended.without_labels(np.arange(ROW_COUNT, ROW_COUNT + 300)))
    assert not labeller.get_estimate().is_verified
    finish_labelling(labeller, np.resize(y_true, ROW_COUNT + 300))
    assert labeller.get_estimate().is_verified
    assert labeller.state.attempt.alpha == first_alpha


def test_alphas_of_all_attempts_sum_to_five_percent():
    total = sum(LabellingState(attempt_count=count).next_alpha for count in range(1_000))
    assert 0.0499 < total <= 0.05


def test_bulk_labels_that_contradict_the_frozen_ones_withdraw_the_statement(checking):
    labeller, y_true = checking
    y = finish_labelling(labeller, y_true).dataset.y
    is_weak = (y < 0) & (np.arange(ROW_COUNT) < 150)
    wrong = (labeller.get_label_codes() + 1) % 3
    labeller.set_dataset(replace(labeller.dataset, y=np.where(is_weak, wrong, y)), is_weak)
    assert (labeller.get_label_codes() == wrong)[is_weak].all()
    assert labeller.get_estimate().lower_bound <= np.mean(labeller.get_labels() == y_true)


def test_wrong_rule_is_checked_and_corrected():
    X, y_true = make_clusters()
    is_weak = X[:, 0] > 1  # A quarter of its rows have another class.
    dataset = encode_dataset(X, y_true)[0]
    dataset = replace(dataset, y=np.where(is_weak, 0, -1))
    labeller = ActiveLabeller.from_dataset(dataset, is_weak, target_accuracy=0.95)
    assert labeller.get_estimate().lower_bound == 0
    assert finish_labelling(labeller, y_true).get_estimate().is_verified
    assert np.mean(labeller.get_label_codes() == y_true) >= 0.95


def test_given_labels_count_as_right():
    X, y_true = make_clusters(100)
    labeller = ActiveLabeller(X, np.where(np.arange(100) < 95, y_true, -1), target_accuracy=0.95)
    assert len(labeller.query_rows()) == 0
    assert labeller.get_estimate().lower_bound == 0.95


@pytest.mark.parametrize("target_accuracy", [None, 1])
def test_every_row_is_queried_once_without_an_allowed_error(target_accuracy):
    X, y_true = make_clusters(70)
    labeller = finish_labelling(ActiveLabeller(X, target_accuracy=target_accuracy), y_true, 30)
    assert sorted(labeller.state.log.row_indices) == list(range(70))
    assert labeller.get_estimate().check_count == 0


def test_table_of_one_class_is_verified():
    labeller = ActiveLabeller(make_clusters()[0], target_accuracy=0.95)
    estimate = finish_labelling(labeller, np.full(ROW_COUNT, "only")).get_estimate()
    assert estimate.is_verified
    assert estimate.label_count < 200


def test_first_queries_cover_the_clusters():
    X, y_true = make_clusters(separation=10)
    assert sorted(y_true[ActiveLabeller(X).query_rows(3)]) == [0, 1, 2]


def test_listed_names_give_suggestions_before_any_label():
    X, y_true = make_texts()
    labeller = ActiveLabeller(X, classes=list(TOPICS), text_model="none")
    row_indices = labeller.query_rows(6)
    suggestions = [labeller.get_query(index).suggestion for index in row_indices]
    assert suggestions == y_true[row_indices].tolist()
    assert np.mean(labeller.get_labels() == y_true) > 0.9


def test_class_that_appears_later_is_learned():
    X, y_true = make_texts()
    y = np.where((np.arange(300) < 30) & (y_true != "hot_lunch"), y_true, None)
    labeller = ActiveLabeller(X, y, text_model="none")
    assert "hot_lunch" not in labeller.get_labels()
    label_queried_rows(labeller, y_true, 10)
    assert np.mean(labeller.get_labels() == y_true) > 0.9


@pytest.mark.parametrize("labelled_count", [1, 30])
def test_find_rows_returns_the_rare_class(labelled_count):
    X, y_true = make_texts(600)
    is_kept = (y_true != "train_travel") | (np.arange(600) % 60 == 0)
    X, y_true = X[is_kept], y_true[is_kept]
    y = np.where(np.arange(len(X)) < labelled_count, y_true, None)
    row_indices = ActiveLabeller(X, y, text_model="none").find_rows("train_travel", 5)
    assert (y_true[row_indices] == "train_travel").all()
    assert row_indices.min() >= labelled_count


def test_weak_labels_cannot_outvote_a_persons():
    X, y_true = make_clusters(6_000, separation=10)
    is_weak = (y_true == 0) & (np.arange(6_000) >= 900)
    dataset = encode_dataset(X, np.where(np.arange(6_000) < 900, y_true, np.where(is_weak, 1, -1)))[
        0
    ]
    assert np.mean(fit_fast_predictor(dataset, is_weak=is_weak).predict(X[is_weak]) == 0) > 0.6


def test_votes_count_the_verified_rows_with_the_same_text():
    X, y_true = make_texts()
    X.loc[:5, "note"] = "miscellaneous purchase order"
    dataset = encode_dataset(X, y_true, "none")[0]
    dataset = replace(dataset, y=np.append([0, 0, 0, 1, 2], np.full(295, -1)))
    model = fit_fast_model(dataset, np.arange(300) == 4, 0, ProgressReporter())
    same_text, other_text = model.count_votes(np.array([5, 100]))
    assert same_text == pytest.approx([3, 1, 0], abs=0.01)
    assert other_text.sum() < 0.1


def test_cancelled_prefetch_changes_nothing(checking):
    def raise_cancelled(step):
        raise Cancelled

    labeller, y_true = checking
    label_queried_rows(labeller, y_true, 3)
    state = labeller.state
    with pytest.raises(Cancelled):
        labeller.prefetch_rows(reporter=ProgressReporter(raise_cancelled))
    assert labeller.state is state


@pytest.mark.parametrize(
    "options", [{"target_accuracy": 95}, {"random_state": -1}, {"classes": "ab"}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(UserError, match=next(iter(options))):
        ActiveLabeller(np.eye(4), **options)


@pytest.mark.parametrize(
    ("row_indices", "labels"), [([4], ["a"]), ([-1], ["a"]), ([0.5], ["a"]), ([0, 1], ["a"])]
)
def test_invalid_labels_change_nothing(row_indices, labels):
    labeller = ActiveLabeller(np.eye(4))
    with pytest.raises(UserError, match="row_indices"):
        labeller.add_labels(row_indices, labels)
    assert labeller.dataset.classes == ()


def test_state_of_a_larger_table_is_rejected(checking):
    labeller, _ = checking
    with pytest.raises(UserError):
        labeller.set_dataset(labeller.dataset.take_rows(np.arange(10)))
