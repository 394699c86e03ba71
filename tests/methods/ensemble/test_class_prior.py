"""Auto's `class_prior`: its forms, its effect, and its estimation from spot checks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from ssdesk import AutoClassifier, UserError
from ssdesk.core.splitting import sample_per_class_mask
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.assessment import LabelProvenance, assess_predictions
from ssdesk.evaluation.pipeline import EstimatorConfig, PipelineConfig
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.ensemble.class_prior import resolve_class_prior, update_class_prior
from ssdesk.methods.hyperparameters import get_hyperparameter_specs, parse_hyperparameter

CLASSES, CLASS_COUNTS = ("a", "b", "c"), np.array([4, 2, 6])


def make_imbalanced_table(labels_per_class=4, seed=0):
    """Class 1 has a tenth of the rows, and half of the labels."""
    rng = np.random.default_rng(seed)
    y_true = (np.arange(1_000) % 10 == 0).astype(int)
    X = rng.normal(size=(1_000, 3)) + y_true[:, None]
    return X, np.where(sample_per_class_mask(y_true, labels_per_class, rng), y_true, -1), y_true


@pytest.mark.parametrize(
    ("class_prior", "expected"),
    [
        ({"a": 0.2, "b": 0.3, "c": 0.5}, [0.2, 0.3, 0.5]),
        ({"c": 50, "a": 20, "b": 30}, [0.2, 0.3, 0.5]),
        (pd.Series({"c": 500, "a": 200, "b": 300}), [0.2, 0.3, 0.5]),
        ((("a", 0.2), ("b", 0.3)), [0.2, 0.3, 0.5]),
        (np.array([0.2, 0.3, 0.5]), [0.2, 0.3, 0.5]),
        ({"a": 0.2}, [0.2, 0.2, 0.6]),
        ({"a": 0}, [0, 0.25, 0.75]),
    ],
)
def test_proportions_are_resolved(class_prior, expected):
    assert get_hyperparameter_specs(AutoClassifier)["class_prior"].is_valid(class_prior)
    priors = resolve_class_prior(class_prior, CLASSES, CLASS_COUNTS)
    np.testing.assert_allclose(priors, expected, atol=1e-3)
    assert priors.min() > 0


@pytest.mark.parametrize(
    ("class_prior", "cause"),
    [
        ({0: 0.9, "fraud": 0.1}, "fraud"),
        ({1: 10}, "10"),
        ([0.2, 0.3, 0.5], "3"),
        ({0: -0.1, 1: 1.1}, "-0.1"),
        ({0: float("nan"), 1: 1}, "nan"),
        ({0: 0, 1: 0}, "0"),
        ({0: "many", 1: 1}, "many"),
        ("balanced", "balanced"),
        (0.1, "0.1"),
        ({}, "{}"),
    ],
)
def test_invalid_proportions_are_refused(class_prior, cause):
    X, y, _ = make_imbalanced_table()
    with pytest.raises(UserError, match="class_prior") as error:
        AutoClassifier(class_prior=class_prior).fit(X, y)
    assert cause in str(error.value)


def test_command_line_syntax_round_trips():
    spec = get_hyperparameter_specs(AutoClassifier)["class_prior"]
    text = "class_prior=Rent, rates: 25%, x=1 = 0.5; 7=1e-2"
    value = parse_hyperparameter(AutoClassifier, text)[1]
    assert value == (("Rent, rates", 0.25), ("x=1", 0.5), ("7", 0.01))
    assert spec.parse_value(spec.format_value(value)) == value


@pytest.mark.parametrize("text", ["a", "a=0.5,a=0.5", "a=0,2", "a=-1", "a=1.2.3"])
def test_malformed_command_line_proportions_are_refused(text):
    with pytest.raises(UserError, match="class_prior"):
        parse_hyperparameter(AutoClassifier, f"class_prior={text}")


@pytest.mark.parametrize("rare_fraction", [0.1, 0.067, 0.133])
def test_rough_proportions_raise_accuracy(rare_fraction):
    X, y, y_true = make_imbalanced_table()
    plain, informed = (
        np.mean(clone(AutoClassifier(class_prior=each)).fit(X, y).transduction_ == y_true)
        for each in (None, {1: rare_fraction})
    )
    assert informed > max(0.9, plain + 0.05)


def test_fully_labelled_table_uses_the_proportions_for_new_rows():
    X, y, _ = make_imbalanced_table(labels_per_class=30)
    model = AutoClassifier(class_prior=[0.9, 0.1]).fit(X[y >= 0], y[y >= 0])
    assert model.predict(X).mean() < 0.15


def assess_with_proportions(rare_fraction, seed):
    """The assessment, and the true accuracy."""
    X, y, y_true = make_imbalanced_table(labels_per_class=30, seed=seed)
    dataset = encode_dataset(X, y)[0]
    config = PipelineConfig(EstimatorConfig("auto", {"class_prior": {"1": rare_fraction}}))
    fitted = config.fit(dataset)
    y_pred = fitted.predictor.predict(dataset.values)
    provenance = LabelProvenance(dataset.y, np.zeros(len(y), dtype=bool))
    assessment = assess_predictions(config, dataset, y_pred, provenance, fitted=fitted)
    return assessment, np.mean((y_pred == y_true)[y < 0])


def test_estimate_is_weighted_by_true_proportions():
    estimate, accuracy = assess_with_proportions(0.1, seed=0)
    np.testing.assert_allclose(estimate.class_priors, [0.9, 0.1])
    assert estimate.low <= accuracy <= estimate.high


def test_wrong_proportions_rarely_give_a_false_interval():
    results = (assess_with_proportions(each, seed) for each in (0.5, 0.9) for seed in range(3))
    is_false = [
        isinstance(estimate, AccuracyEstimate) and not estimate.low <= accuracy <= estimate.high
        for estimate, accuracy in results
    ]
    assert sum(is_false) <= 1


def test_spot_checks_that_contradict_the_labels_set_the_proportions():
    X, y, y_true = make_imbalanced_table(labels_per_class=80)
    is_check = np.zeros(len(y), dtype=bool)
    is_check[np.random.default_rng(1).choice(np.flatnonzero(y < 0), 40, replace=False)] = True
    dataset = encode_dataset(X, np.where(is_check, y_true, y))[0]
    config = PipelineConfig(EstimatorConfig("auto"))
    plain, informed = (
        np.mean(config.fit(dataset, is_spot_check=each).predictor.predict(X) == y_true)
        for each in (None, is_check)
    )
    assert informed > plain + 0.03


def test_spot_checks_that_agree_with_the_labels_change_nothing():
    assert update_class_prior(None, np.array([30, 10]), np.array([140, 60])) is None


@pytest.mark.parametrize(("check_counts", "expected"), [([33, 7], 0.81), ([4, 36], 0.13)])
def test_spot_checks_outweigh_stated_proportions_that_they_contradict(check_counts, expected):
    priors = update_class_prior(np.array([0.8, 0.2]), np.array(check_counts), np.array([4, 4]))
    assert priors[0] == pytest.approx(expected, abs=0.02)
