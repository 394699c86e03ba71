"""The rank scaler's piecewise linear interpolation."""

import numpy as np
import pytest

from ssdesk.methods.ensemble.rank_scaler import PiecewiseLinearFunction

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "knots",
    [RNG.normal(size=48), RNG.lognormal(0, 4, 48), RNG.integers(3, size=48) / 3, np.zeros(48)],
    ids=["normal", "lognormal", "repeated", "constant"],
)
def test_interpolation_matches_numpy(knots):
    knots = np.sort(knots)
    knot_values = np.arctan(knots) + np.searchsorted(knots, knots) / 10
    random_values = np.random.default_rng(1).uniform(knots[0] - 1, knots[-1] + 1, 5000)
    values = np.concatenate([knots, random_values, [-1e15, 1e15]])
    expected = np.interp(values, knots, knot_values)
    np.testing.assert_allclose(
        PiecewiseLinearFunction(knots, knot_values).interpolate_values(values), expected, atol=1e-9
    )
