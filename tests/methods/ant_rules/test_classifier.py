"""`AntRuleClassifier`: accuracy, formatted rules, hyperparameters, progress and surrogates."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

from ssdesk.core.binning import Binning, BinningPlan
from ssdesk.core.errors import UserError
from ssdesk.core.metrics import compute_kappa
from ssdesk.core.progress import Cancelled
from ssdesk.data.read import read_table
from ssdesk.evaluation.surrogate import fit_surrogate_rules
from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.ant_rules.diagnostics import annotate_rules
from ssdesk.methods.ant_rules.models import Rule
from ssdesk.methods.base import encode_dataset
from ssdesk.plots.ant_rules import build_colony_figures
from tests.methods.ant_rules.rule_oracle import evaluate_clause
from tests.methods.conformance import copy_by_serialization, make_mixed_table
from tests.planted_rules import FAMILIES, make_planted_table
from tests.projects import AWKWARD_DIRECTORY

VARIANTS = {
    "default": AntRuleClassifier(),
    "paper": AntRuleClassifier.paper(),
    "vote": AntRuleClassifier(model="vote"),
    "balanced": AntRuleClassifier(balance_classes=True),
}
parametrize_variants = pytest.mark.parametrize("model", VARIANTS.values(), ids=VARIANTS)


def predict_from_text(rule_texts, row):
    for rule_text in rule_texts[:-1]:
        premise, label = re.fullmatch(r"If (.*), then “(.*)”\.", rule_text).groups()
        if all(evaluate_clause(clause, row) for clause in premise.split(" and ")):
            return label
    return re.fullmatch(r"Otherwise “(.*)”\.", rule_texts[-1])[1]


def assert_rule_text_matches_predictions(model, X):
    rule_texts = [str(rule) for rule in model.rules_]
    assert [predict_from_text(rule_texts, row) for row in X.to_dict("records")] == model.predict(
        X
    ).tolist()


def make_orders(row_count, seed, cities="abcdef"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.lognormal(size=row_count),
            "city": rng.choice(list(cities), row_count).astype(object),
            "sent": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(9e6, size=row_count), "s"),
        }
    )
    is_late = (X["sent"] > "2024-03-01") & X["city"].isin(["a", "c", "d"])
    y = np.where(is_late, "late", np.where(X["price"] > 1.5, "dear", "plain")).astype(object)
    return X.mask(rng.random(X.shape) < 0.15), y


def make_planted_rule_data(row_count=3000, column_count=8, labelled_count=300):
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    y_true = ((X[:, 1] > 0.3) & (X[:, -1] <= 0.8)).astype(int)
    return X, np.where(np.arange(row_count) < labelled_count, y_true, -1), y_true


def test_kappa_matches_paper_example():
    assert compute_kappa(np.array([[352, 359], [0, 1490]])) == pytest.approx(0.570, abs=5e-4)


@parametrize_variants
def test_fits_mixed_table_and_round_trips_serialization(model):
    X, y, y_true = make_mixed_table()
    model.fit(X, y)
    assert np.mean(model.transduction_ == y_true) > 0.85
    predictor, diagnostics = copy_by_serialization((model.predictor_, model.findings_))
    values = encode_dataset(X, y)[0].values
    assert np.array_equal(predictor.predict_proba(values), model.predict_proba(X))
    assert np.array_equal(predictor.predict_proba(values[7:8]), model.predict_proba(X)[7:8])
    assert len(build_colony_figures(diagnostics.snapshot)) == 4 + 3
    assert all("plot" not in str(rule) for rule in model.rules_)


@pytest.mark.parametrize("model", [VARIANTS["default"], VARIANTS["paper"]], ids=["list", "paper"])
def test_rule_text_matches_predictions(model):
    X, y = make_orders(1500, seed=0)
    y[600:] = None
    plan = BinningPlan(columns={"sent": Binning("mdl")})
    model = clone(model).set_params(binning=plan).fit(X, y)
    rule_text = " ".join(model.findings_.rules)
    assert all(word in rule_text for word in ("missing", "later than 2024-", "city is"))
    assert_rule_text_matches_predictions(
        model, pd.concat([X[:200], make_orders(400, 1, "abcxy")[0]])
    )


@pytest.mark.parametrize(
    ("name", "column"), [("mostly_zero", "refund"), ("close_values", "length_mm")]
)
def test_skewed_and_close_values_give_one_exactly_formatted_rule(name, column):
    table = read_table(AWKWARD_DIRECTORY / f"{name}.csv")
    model = AntRuleClassifier().fit(table.X, table.y)
    assert [part.split()[0] for rule in model.rules_ for part in rule.conditions] == [column]
    assert_rule_text_matches_predictions(model, table.X)


def test_rule_table_counts_labelled_rows():
    X, y = make_orders(900, seed=2)
    y[300:] = None
    model = AntRuleClassifier(max_rules=4).fit(X, y)
    first_match = model.predictor_.model.assign_groups(encode_dataset(X, y)[0].values[:300])
    assert len(model.rules_) == len(model.findings_.groups.rows) == 4
    for (
        number,
        _,
        label,
        covered_count,
        error_count,
        confidence,
        support,
        evidence,
    ) in model.findings_.groups.rows:
        is_correct = y[:300][first_match == number - 1] == label
        assert (covered_count, error_count) == (len(is_correct), (~is_correct).sum())
        assert (confidence, support) == (is_correct.mean(), is_correct.sum() / (y == label).sum())
        assert re.findall(r"\d+", evidence) == [str(is_correct.sum()), str(len(is_correct))]
        assert evidence in annotate_rules(model.findings_)[number - 1]


def test_recovers_noise_free_rule_among_many_columns():
    X, y, y_true = make_planted_rule_data(column_count=300)
    model = AntRuleClassifier().fit(X, y)
    assert len(model.rules_) <= 3
    assert set(re.findall(r"x\d+", " ".join(model.findings_.rules))) == {"x1", "x299"}
    assert np.mean(model.transduction_ == y_true) > 0.97


@pytest.mark.parametrize("family", FAMILIES)
def test_colony_converges_on_planted_rules(family):
    X, y, y_true = make_planted_table(family, seed=0)
    model = AntRuleClassifier().fit(X, y)
    snapshot = model.findings_.snapshot
    assert np.mean(model.transduction_ == y_true) > 0.97
    assert snapshot.entropy[-1] < 0.85 < snapshot.entropy[0]
    assert np.sum(snapshot.rounds == 0) < 30  # The bound for 600 labels.


def test_pheromone_stays_even_on_random_labels():
    X, y, _ = make_planted_table("parity", seed=0)
    y[:600] = np.random.default_rng(0).permutation(y[:600])
    assert AntRuleClassifier().fit(X, y).findings_.snapshot.entropy[-1] > 0.9


def test_high_cardinality_levels_are_grouped_into_sets_of_five():
    codes = np.random.default_rng(0).integers(40, size=3000)
    X = pd.DataFrame({"shop": codes.astype(str), "ticket": np.arange(3000).astype(str)})
    model = AntRuleClassifier().fit(X, np.where(np.arange(3000) < 600, codes % 2, -1))
    assert [str(rule).count("“") - 1 for rule in model.rules_] == [5, 5, 5, 5, 0]
    assert np.array_equal(model.transduction_, codes % 2)


@pytest.mark.parametrize("create_estimator", [AntRuleClassifier, AntRuleClassifier.paper])
def test_rules_use_only_manual_cut_points(create_estimator):
    X, y, _ = make_planted_rule_data()
    plan = BinningPlan(Binning("manual", cuts=(0.75,)), {"x1": Binning("manual", cuts=(0.25, 2))})
    rule_text = " ".join(create_estimator(binning=plan).fit(X, y).findings_.rules)
    assert {"0.25", "0.75"} <= set(re.findall(r"(?:above|most) ([-\d.]+)", rule_text))
    assert set(re.findall(r"(?:above|most) ([-\d.]+)", rule_text)) <= {"0.25", "0.75", "2"}


@pytest.mark.parametrize(
    ("choice", "classes"), [("keep", "abcd"), ("merge", "abc"), ("drop", "ab")]
)
def test_rare_classes_are_kept_merged_or_dropped(choice, classes):
    y = np.repeat(list("abcd"), [100, 100, 20, 15])
    model = AntRuleClassifier(rare_classes=choice, rare_share=0.1).fit(np.arange(235)[:, None], y)
    assert set(model.predict(np.arange(235)[:, None])) == set(classes)
    notes = " ".join(model.findings_.notes)
    assert ("“d”" in notes) == (choice != "keep")


def test_balancing_raises_balanced_accuracy():
    rng = np.random.default_rng(0)
    y_true = (rng.random(3000) < 0.07).astype(int)
    X, y = rng.normal(size=(3000, 2)) + y_true[:, None], np.where(np.arange(3000) < 600, y_true, -1)
    unbalanced, balanced = (
        balanced_accuracy_score(
            y_true, AntRuleClassifier(balance_classes=is_balanced).fit(X, y).predict(X)
        )
        for is_balanced in (False, True)
    )
    assert balanced > unbalanced + 0.08


def test_balancing_sorted_table_samples_whole_majority_class():
    x = np.linspace(0, 10, 3500, endpoint=False)
    y_true = np.where(x % 2.5 < 0.1, 1 + x // 2.5, 0).astype(int)
    model = AntRuleClassifier(balance_classes=True).fit(x[:, None], y_true)
    assert model.score(x[:, None], y_true) > 0.98


def test_sample_keeps_singleton_class_and_short_list_warns():
    X = np.arange(3001.0)[:, None]
    model = AntRuleClassifier(max_rows=200, max_rules=3).fit(X, np.arange(3001) // 300)
    assert model.findings_.snapshot.row_count < 300
    assert model.findings_.snapshot.labelled_counts[0, -1] == 1
    (warning,) = model.findings_.warnings
    assert re.findall(r"\d+", warning) == ["3", "11"]


@pytest.mark.parametrize(
    "hyperparameters",
    [
        {"min_confidence": 1, "min_support": 1},
        {"min_confidence": 1, "min_support": 1, "pseudo_labels": "first-match"},
        {"binning": BinningPlan(Binning("manual"))},
    ],
)
def test_no_accepted_rule_gives_default_rule_and_warning(hyperparameters):
    model = AntRuleClassifier(**hyperparameters).fit(
        [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, -1]
    )
    assert model.rules_ == [Rule((), "0")]
    (warning,) = model.findings_.warnings
    assert "“0”" in warning


@pytest.mark.parametrize(
    "hyperparameters",
    [
        {},
        {"rounds": 0, "max_terms": 1},
        {"max_rules": None, "max_terms": None, "generations": None},
    ],
)
@pytest.mark.parametrize("create_estimator", [AntRuleClassifier, AntRuleClassifier.paper])
def test_fits_one_label_per_class(create_estimator, hyperparameters):
    assert create_estimator(**hyperparameters).fit([[0], [1]], ["a", "b"]).predict(
        [[0], [1]]
    ).tolist() == ["a", "b"]


def test_invalid_binning_raises_user_error():
    with pytest.raises(UserError, match="BinningPlan"):
        AntRuleClassifier(binning={"x0": [1]}).fit([[0], [1]], [0, 1])


@parametrize_variants
def test_progress_callback_preserves_predictions_and_can_cancel(model):
    X, y, _ = make_mixed_table()
    steps = []
    reported_probabilities = model.fit(X, y, progress=steps.append).predict_proba(X)
    assert np.array_equal(model.fit(X, y).predict_proba(X), reported_probabilities)
    assert (np.diff([step.fraction for step in steps]) > -1e-9).all()
    last = [step.snapshot for step in steps if step.snapshot][-1]
    assert last.labelled_counts.sum(axis=1)[[0, -1]].tolist() == [24, 240]
    assert last.entropy.min() < 1

    def cancel_at_snapshot(step):
        if step.snapshot:
            raise Cancelled

    with pytest.raises(Cancelled):
        model.fit(X, y, progress=cancel_at_snapshot)


def test_snapshot_size_is_bounded():
    X, y, _ = make_mixed_table()
    snapshot = AntRuleClassifier(ants=1, generations=100).fit(X, y).findings_.snapshot
    assert snapshot.generations.tolist() == list(range(1, 301, 4))
    assert snapshot.pheromone.shape == (3, 12, 75)


def test_surrogate_reproduces_predictions_and_counts_labelled_rows():
    X, y, y_true = make_planted_rule_data(labelled_count=50)
    dataset, _ = encode_dataset(X, y)
    predictions = (X[:, 2] > 0).astype(np.intp) & y_true
    surrogate = copy_by_serialization(fit_surrogate_rules(dataset, predictions))
    assert surrogate.agreement == np.mean(surrogate.predictor.predict(X) == predictions) > 0.99
    assert sum(table_row[3] for table_row in surrogate.diagnostics.groups.rows) == 50
    constant = fit_surrogate_rules(dataset, np.ones(len(X), np.intp))
    assert constant.diagnostics.rules == (str(Rule((), "1")),)
