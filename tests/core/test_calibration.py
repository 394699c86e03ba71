import numpy as np
import pytest
from scipy.special import expit, logit

from ssdesk.core.calibration import ENSEMBLE_PRIOR, SINGLE_MODEL_PRIOR, Calibration, fit_calibration
from tests.scoring import compute_calibration_error


@pytest.mark.parametrize("prior", [ENSEMBLE_PRIOR, SINGLE_MODEL_PRIOR])
def test_a_large_sample_dominates_the_prior(prior):
    rng = np.random.default_rng(0)
    max_probability = rng.uniform(0.4, 0.99, 20_000)
    is_correct = rng.random(len(max_probability)) < expit(0.5 * logit(max_probability) - 0.3)
    fitted = fit_calibration(max_probability, is_correct, np.ones(len(max_probability)), prior)
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, -0.3), abs=0.06)
    assert (
        compute_calibration_error(fitted.compute_confidence(max_probability, 5), is_correct) < 0.02
    )


def test_a_small_perfect_sample_is_regularized():
    fitted = fit_calibration(np.ones(10), np.ones(10, dtype=bool), np.ones(10))
    assert 0.8 < fitted.compute_confidence(np.ones(1), 2) < 0.97


def test_slope_is_positive_even_if_confident_predictions_are_wrong():
    max_probability = np.linspace(0.5, 1, 1_000)
    assert fit_calibration(max_probability, max_probability < 0.7, np.ones(1_000)).slope > 0


@pytest.mark.parametrize("calibration", [Calibration(0.1, -3), Calibration(), Calibration(3, 1)])
def test_calibration_preserves_class_order_and_maximum_equals_confidence(calibration):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 200)
    probabilities[:2] = [[1, 0, 0, 0], [0.25] * 4]
    calibrated = calibration.calibrate_probabilities(probabilities)
    assert np.allclose(calibrated.sum(axis=1), 1)
    assert np.allclose(
        calibrated.max(axis=1), calibration.compute_confidence(probabilities.max(axis=1), 4)
    )
    assert np.array_equal(np.argsort(calibrated[2:]), np.argsort(probabilities[2:]))
    assert calibrated[:2].argmax(axis=1).tolist() == [0, 0]
    assert calibrated.min() >= 0


def test_calibration_error_matches_a_worked_example():
    confidence, is_correct = np.array([0.95, 1, 0.55, 0.55]), np.array([True, False, True, True])
    assert compute_calibration_error(confidence, is_correct) == pytest.approx((0.95 + 0.9) / 4)
