"""Clustering, feature selection, baselines and discretization on tables with text and dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from ssdesk import (
    ClusterLabelClassifier,
    CuckooSelector,
    Discretizer,
    MrmrSelector,
    TwoPhaseClassifier,
)
from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.core.progress import NULL_REPORTER
from ssdesk.core.serialization import serialize
from ssdesk.data.text.features import get_text_rows
from ssdesk.evaluation.selection import evaluate_selection
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.feature_selection.cfs import GeneticCfsSelector, SwarmCfsSelector
from ssdesk.methods.feature_selection.subset_evaluators import predict_with_subset
from ssdesk.methods.typical_words import extract_words, find_typical_words

TOPICS = {
    "A": ["refund", "invoice", "payment", "charge"],
    "B": ["parcel", "courier", "delivery", "tracking"],
    "C": ["password", "login", "locked", "username"],
}
FILLER_WORDS = ["apple", "river", "stone", "cloud", "paper", "glass", "tiger", "piano", "lemon"]
CLUSTERERS = [TwoPhaseClassifier, ClusterLabelClassifier]
SELECTORS = [CuckooSelector, MrmrSelector, GeneticCfsSelector, SwarmCfsSelector]
ROW_COUNT, LABEL_COUNT = 300, 90


def create_tickets(seed=0):
    """X, the true classes, and the labels. Only `message` depends on the class."""
    rng = np.random.default_rng(seed)
    y_true = rng.choice(list(TOPICS), ROW_COUNT).astype(object)
    messages = [
        f"The {' '.join(rng.choice(TOPICS[name], 3))}, {rng.integers(9999)} {filler}!"
        for name, filler in zip(y_true, rng.choice(FILLER_WORDS, ROW_COUNT), strict=True)
    ]
    messages[-3:] = [None, "😡 退款 refund", "refund " * 150_000]
    X = pd.DataFrame(
        {
            "noise": [" ".join(rng.choice(FILLER_WORDS, 6)) for _ in y_true],
            "amount": rng.normal(size=ROW_COUNT),
            "message": messages,
            "opened": create_dates(rng),
        }
    )
    return X, y_true, np.where(np.arange(ROW_COUNT) < LABEL_COUNT, y_true, None)


def create_dates(rng):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=ROW_COUNT), "D")


def select_names(selector, X, y):
    return selector.fit(X, y).get_feature_names_out().tolist()


@pytest.mark.parametrize("method", CLUSTERERS)
def test_clusters_follow_text_and_are_described_by_its_words(method):
    X, y_true, y = create_tickets()
    model = method(text_model="none").fit(X, y)
    assert (model.transduction_ == y_true).mean() > 0.9
    for name, words in TOPICS.items():
        profiles = " ".join(row[-1] for row in model.findings_.groups.rows if row[1] == name)
        assert sum(f"“{word}”" in profiles for word in words) >= 3
        assert "“the”" not in profiles
    X_new, y_new, _ = create_tickets(seed=1)
    assert (model.predict(X_new) == y_new).mean() > 0.9
    assert "feature-expansion" in str(serialize(model.predictor_)[0])


@pytest.mark.parametrize("method", [*CLUSTERERS, *SELECTORS])
@pytest.mark.parametrize("uses_paper_preset", [False, True])
def test_only_cluster_table_quotes_cells(method, uses_paper_preset):
    X, _, y = create_tickets()
    create_estimator = method.paper if uses_paper_preset else method
    findings = create_estimator(text_model="none").fit(X, y).findings_
    content = pickle.dumps(
        (findings.snapshot, findings.notes, findings.warnings, findings.result_tables)
    )
    assert not [word for words in TOPICS.values() for word in words if word.encode() in content]


def test_phase_one_ranks_source_columns():
    X, _, y = create_tickets()
    selection = TwoPhaseClassifier(text_model="none").fit(X, y).findings_.snapshot.selection
    assert selection.feature_names == ("message", "amount")


@pytest.mark.parametrize("method", CLUSTERERS)
def test_cluster_of_unrepeated_texts_is_described(method):
    X, y_true, y = create_tickets()
    X.loc[y_true == "A", "message"] = "standing order"
    groups = method(text_model="none").fit(X[["message"]], y).findings_.groups
    assert any("“standing order”" in row[-1] for row in groups.rows)
    assert any("“parcel”" in row[-1] for row in groups.rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The REFUND wasn't paid: £20, order A17!", {"refund", "paid", "order"}),
        ("Tesco's B&Q red/white 😡 &amp;", {"tesco", "b&q", "red", "white"}),
        ("ask ann@example.com, @ann or https://example.com/a", {"ask"}),
        ("Die Straße und l'hôtel", {"straße", "hôtel"}),
        ("हिन्दी भाषा", {"हिन्दी", "भाषा"}),
        ("酒店的早餐厅。", {"酒店", "早餐", "餐厅", "早餐厅"}),
        ("", set()),
    ],
)
def test_extracted_words_are_readable(text, expected):
    assert extract_words(text) == expected


def test_typical_chinese_words_are_whole_runs():
    rng = np.random.default_rng(0)
    cluster_ids, phrases = np.arange(200) % 2, ["物流速度", "房间卫生"]
    characters = list(map(chr, range(0x5000, 0x5100)))
    texts = [
        "".join([*rng.choice(characters, 6), phrases[cluster], *rng.choice(characters, 6)])
        for cluster in cluster_ids
    ]
    dataset, _ = encode_dataset(pd.DataFrame({"review": texts}), cluster_ids, "none")
    rows = get_text_rows(dataset.features, dataset.values)[0]
    assert find_typical_words(rows, cluster_ids, 2, NULL_REPORTER) == [[each] for each in phrases]


@pytest.mark.parametrize("selector", SELECTORS)
def test_selector_keeps_relevant_text_and_drops_random_words(selector):
    X, _, y = create_tickets()
    assert select_names(selector(text_model="none"), X, y) == ["message"]


def test_selector_works_in_pipeline_with_default_text_model():
    X, _, y = create_tickets()
    pipeline = make_pipeline(CuckooSelector(), TwoPhaseClassifier()).fit(X, y)
    X_new, y_new, _ = create_tickets(seed=1)
    assert pipeline[0].transform(X_new).equals(X_new[["message"]])
    assert pipeline.score(X_new, y_new) > 0.9


@pytest.mark.parametrize("selector", SELECTORS)
def test_selector_keeps_text_that_marks_rare_class(selector):
    X, y_true, _ = create_tickets()
    is_rare = (y_true == "A") & (np.arange(ROW_COUNT) % 3 == 0)
    assert "message" in select_names(selector(text_model="none"), X, is_rare)


@pytest.mark.parametrize("method", [*CLUSTERERS, *SELECTORS])
@pytest.mark.parametrize("columns", [["noise"], ["opened"], ["noise", "opened", "amount"]])
@pytest.mark.parametrize("label_count", [4, LABEL_COUNT])
def test_fit_succeeds_without_relevant_column(method, columns, label_count):
    X, _, y = create_tickets()
    y[label_count:] = None
    model = method(text_model="none").fit(X[columns], y)
    output = model.predict_proba(X[columns]) if method in CLUSTERERS else model.transform(X)
    assert len(output) == ROW_COUNT
    assert output.shape[1] >= 1


@pytest.mark.parametrize("selector", SELECTORS)
def test_date_is_judged_by_its_parts(selector):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"opened": create_dates(rng), "amount": rng.normal(size=ROW_COUNT)})
    X["closed"] = X["opened"] + pd.to_timedelta(rng.integers(1, 40, ROW_COUNT), "D")
    is_weekend = X["opened"].dt.day_of_week >= 5
    assert select_names(selector(), X[["opened", "amount"]], is_weekend) == ["opened"]
    is_slow = (X["closed"] - X["opened"]).dt.days > 20
    assert select_names(selector(), X, is_slow) == ["opened", "closed"]
    is_late = X["opened"] > "2024-06-01"
    X["amount"] += 2 * is_late
    assert select_names(selector(), X[["opened", "amount"]], is_late) == ["amount"]


def test_two_phase_clusters_on_interval():
    rng = np.random.default_rng(0)
    X, days = pd.DataFrame({"opened": create_dates(rng)}), rng.integers(1, 40, ROW_COUNT)
    X["closed"] = X["opened"] + pd.to_timedelta(days, "D")
    y = np.where(np.arange(ROW_COUNT) < LABEL_COUNT, days > 20, -1)
    assert (TwoPhaseClassifier().fit(X, y).transduction_ == (days > 20)).mean() > 0.9


def test_search_uses_own_cuts_of_date():
    X, _, _ = create_tickets()
    cut = pd.Timestamp("2024-06-01")
    binning = BinningPlan(columns={"opened": Binning("manual", cuts=(cut.timestamp() / 86_400,))})
    selector = CuckooSelector(binning=binning, text_model="none")
    assert select_names(selector, X, X["opened"] > cut) == ["opened"]


def test_selection_cost_is_at_chance_for_random_labels():
    X, y_true, y = create_tickets()
    result = evaluate_selection(MrmrSelector(), encode_dataset(X, y, "none")[0])
    assert result.columns == ("message",)
    assert min(cost.subset_accuracy for cost in result.costs) > 0.85
    shuffled = np.random.default_rng(0).permutation(y_true)
    result = evaluate_selection(MrmrSelector(), encode_dataset(X, shuffled, "none")[0])
    assert max(cost.subset_accuracy for cost in result.costs) < 0.45


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [3]])
def test_evaluators_ignore_test_labels(columns):
    X, y_true, _ = create_tickets()
    dataset, _ = encode_dataset(X, y_true, "none")
    train_indices, test_indices = np.split(np.arange(ROW_COUNT), [LABEL_COUNT])
    predictions = [
        predict_with_subset(each, np.array(columns), train_indices, test_indices)
        for each in (dataset, dataset.without_labels(test_indices))
    ]
    np.testing.assert_array_equal(*predictions)


@pytest.mark.parametrize("baseline", BASELINES.values())
def test_baseline_learns_from_text(baseline):
    X, y_true, y = create_tickets()
    assert (baseline(text_model="none").fit(X, y).transduction_ == y_true).mean() > 0.85


def test_discretizer_passes_text_through_and_bins_dates():
    X, _, y = create_tickets()
    X_new, _, _ = create_tickets(seed=1)
    binned = Discretizer(bins=4).fit(X, y).transform(X_new)
    assert binned["message"].equals(X_new["message"])
    assert binned["opened"].nunique() == 4
