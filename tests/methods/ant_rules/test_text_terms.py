"""Rules on text and dates, and the limits on a printed rule."""

import re
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.core.dataset import Feature
from ssdesk.evaluation.surrogate import fit_surrogate_rules
from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.ant_rules.conditions import CategoryCondition, ContainsCondition
from ssdesk.methods.ant_rules.diagnostics import annotate_rules
from ssdesk.methods.ant_rules.readability import ReadabilityCheck
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.expansion import FlagFeature, SubstringMatcher
from tests.methods.ant_rules.rule_oracle import evaluate_clause
from tests.methods.conformance import copy_by_serialization

ENGLISH = {
    "billing": ["Refund", "refunded", "INVOICE", "overcharged", "£5"],
    "delivery": ["parcel", "Courier", "tracking number", "📦"],
    "sport": ["Fußball", "tennis"],
}
ENGLISH_FILLERS = [
    "please",
    "help",
    "with",
    "my",
    "the",
    "order",
    "today",
    "again",
    "hello",
    "thanks",
    "about",
    "very",
]
CHINESE = {"billing": ["退款", "发票"], "delivery": ["快递", "包裹"], "sport": ["足球", "网球"]}
CHINESE_FILLERS = list("我的你好请问今天这个了吗很是不在有")


def make_tickets(row_count=900, seed=0, keywords=ENGLISH, fillers=ENGLISH_FILLERS, separator=" "):
    """X, y with 150 labels, and the true classes. An empty note has the class "blank"."""
    rng = np.random.default_rng(seed)
    y_true = rng.choice([*keywords, "blank"], row_count).astype(object)
    notes = [
        separator.join(rng.permutation([rng.choice(keywords[label]), *rng.choice(fillers, 5)]))
        if label in keywords
        else None
        for label in y_true
    ]
    X = pd.DataFrame({"note": notes, "amount": rng.random(row_count).round(2)})
    return X, np.where(np.arange(row_count) < 150, y_true, None), y_true


def predict_from_rules(rules, X):
    return [
        next(
            rule.label
            for rule in rules
            if all(evaluate_clause(clause, row) for clause in rule.conditions)
        )
        for row in X.to_dict("records")
    ]


def get_substrings(predictor):
    flags = [each for each in predictor.model_features if isinstance(each, FlagFeature)]
    return {substring for flag in flags for substring in flag.substrings}


@pytest.mark.parametrize(
    "model",
    [AntRuleClassifier(), AntRuleClassifier(balance_classes=True), AntRuleClassifier.paper()],
    ids=["default", "balanced", "paper"],
)
def test_printed_rules_equal_predictions_on_unseen_text(model):
    X, y, y_true = make_tickets()
    model.set_params(text_model="none").fit(X, y)
    assert np.mean(model.transduction_ == y_true) > 0.9
    unusual = [None, "🙂", "PREREFUNDS", "包裹 FUSSBALL", "x" * 1_000_000 + "parcel"]
    X_new = pd.concat(
        [make_tickets(100, seed=1)[0], pd.DataFrame({"note": unusual, "amount": 0.5})]
    )
    assert predict_from_rules(model.rules_, X_new) == model.predict(X_new).tolist()


def test_keywords_keep_spelling_and_match_whole_cell():
    X, y, _ = make_tickets()
    model = AntRuleClassifier().fit(X, y)
    assert "refund" in get_substrings(model.predictor_)
    assert not any("fuss" in each for each in get_substrings(model.predictor_))
    notes = ["x" * 10_000 + " REFUNDS", "a PARCEL", "Fußballspiel", None]
    predictions = model.predict(pd.DataFrame({"note": notes, "amount": 0.5}))
    assert predictions.tolist() == ["billing", "delivery", "sport", "blank"]


def test_chinese_keywords_are_runs_of_characters():
    X, y, y_true = make_tickets(keywords=CHINESE, fillers=CHINESE_FILLERS, separator="")
    model = AntRuleClassifier(text_model="none").fit(X, y)
    assert np.mean(model.transduction_ == y_true) > 0.98
    assert all(
        any(each in word for word in chain(*CHINESE.values()))
        for each in get_substrings(model.predictor_)
    )
    assert predict_from_rules(model.rules_, X) == model.predict(X).tolist()


@pytest.mark.parametrize("kind", ["list", "vote"])
def test_stored_predictor_has_only_used_features(kind):
    X, y, y_true = make_tickets()
    model = AntRuleClassifier(model=kind, text_model="none").fit(X, y)
    predictor, values = copy_by_serialization(model.predictor_).encode_rows(X)
    assert np.array_equal(predictor.predict_proba(values), model.predict_proba(X))
    assert np.mean(model.transduction_ == y_true) > 0.95
    premises = predictor.model.premises if kind == "list" else [predictor.model.conditions]
    columns = {condition.column for premise in premises for condition in premise}
    assert columns == set(range(len(predictor.model_features)))


def test_fit_matches_substrings_in_sampled_rows_only(monkeypatch):
    X, y, _ = make_tickets(3000)
    dataset, _ = encode_dataset(X, y, "none")
    row_counts, initialize = [], SubstringMatcher.__init__

    def record_rows(matcher, rows):
        row_counts.append(len(rows.indices))
        initialize(matcher, rows)

    monkeypatch.setattr(SubstringMatcher, "__init__", record_rows)
    AntRuleClassifier(max_rows=200).fit_dataset(dataset)
    assert max(row_counts) == 150 + 200


def test_surrogate_has_keyword_terms():
    X, y, y_true = make_tickets()
    dataset, classes = encode_dataset(X, y, "none")
    surrogate = fit_surrogate_rules(dataset, np.searchsorted(classes, y_true))
    assert surrogate.agreement > 0.99
    assert get_substrings(surrogate.predictor)
    assert sum(table_row[3] for table_row in surrogate.diagnostics.groups.rows) == 150


def test_date_gives_weekday_and_no_raw_limit_unless_planned():
    sent = pd.Series(pd.date_range("2024-01-01", periods=400))
    X = pd.DataFrame({"sent": sent})
    y = np.where(sent.dt.day_of_week >= 5, "weekend", np.where(sent.index < 200, "early", "late"))
    model = AntRuleClassifier().fit(X, y)
    assert {each.name for each in model.predictor_.model_features} == {"sent (weekday)"}
    assert {"Saturday", "Sunday"} <= set(re.findall("“(.*?)”", str(model.rules_[0])))
    plan = BinningPlan(columns={"sent": Binning("frequency", 2)})
    assert AntRuleClassifier(binning=plan).fit(X, y).score(X, y) == 1


def test_uninformative_date_gives_default_rule():
    X = pd.DataFrame({"sent": pd.date_range("2024-01-01", periods=20, freq="7D")})
    model = AntRuleClassifier().fit(X, ["a"] * 12 + ["b"] * 8)
    assert model.predict(X).tolist() == ["a"] * 20


@pytest.mark.parametrize("level_length", [2, 60])
def test_rules_have_at_most_five_values_and_250_characters(level_length):
    codes = np.random.default_rng(0).integers(24, size=(1500, 2))
    X = pd.DataFrame(codes, columns=["shop", "city"]).map(lambda code: f"{code:x>{level_length}}")
    y = np.where((codes[:, 0] % 3 > 0) & (codes[:, 1] > 7), "yes", "no")
    model = AntRuleClassifier().fit(X, y)
    assert max(clause.count("“") for rule in model.rules_ for clause in rule.conditions) <= 5
    assert max(map(len, annotate_rules(model.findings_))) <= 250
    assert predict_from_rules(model.rules_, X) == model.predict(X).tolist()
    assert model.score(X, y) > 0.85


def test_value_limit_applies_after_merging():
    flag = FlagFeature("note", substrings=("one", "two", "six"))
    features = [Feature("shop", "category", tuple("abcdefgh")), flag, flag]
    conditions = [
        *(CategoryCondition(0, codes, is_negated=True) for codes in ((0, 1, 2), (2, 3, 4), (5,))),
        *(ContainsCondition(column, is_negated=True) for column in (1, 2)),
    ]
    check = ReadabilityCheck(conditions, features, ["x"])
    results = [check.is_readable(terms, 0) for terms in ([0, 1], [0, 1, 2], [0, 3], [3, 4])]
    assert results == [True, False, True, False]


def test_column_name_too_long_for_rule_is_reported():
    name, values = "q" * 260, np.arange(100)
    model = AntRuleClassifier().fit(pd.DataFrame({name: values}), values // 50)
    assert len(model.rules_) == 1
    assert any(name in warning for warning in model.findings_.warnings)


@pytest.mark.parametrize(
    "notes",
    [
        [f"{word} {word[::-1]} {word * 9} end." for word in map("w{}x".format, range(40))],
        [
            *(f"the same long sentence about nothing, {'a' * count}" for count in range(39)),
            "🙂" * 10**6,
        ],
        [None] * 4 + [f"an unlabelled note that says {'b' * count}" for count in range(36)],
    ],
    ids=["unique", "huge", "empty"],
)
def test_uninformative_text_gives_valid_rules(notes):
    X = pd.DataFrame({"note": notes})
    model = AntRuleClassifier(text_model="none").fit(X, ["a", "b", "a", "b"] + [None] * 36)
    assert predict_from_rules(model.rules_, X) == model.predict(X).tolist()
