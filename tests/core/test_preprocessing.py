import numpy as np
import pytest

from ssdesk.core.preprocessing import compute_outlier_limits, fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.base import encode_dataset


def make_dataset(values):
    return encode_dataset(values, np.arange(len(values)) % 2)[0]


@pytest.mark.filterwarnings("error")
def test_only_outliers_that_dominate_the_scale_get_limits():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.random(200), rng.random(200), rng.exponential(size=200)])
    values[0, 0], values[1:50, 0] = -1e300, np.nan
    flags = np.arange(200) == 7
    limits = compute_outlier_limits(np.column_stack([values, flags, np.full(200, np.nan)]))
    assert limits[:, 0] == pytest.approx([-1, 2], abs=0.2)
    assert np.isinf(limits[:, 1:]).all()


def test_clipping_is_optional_and_keeps_the_outlier_as_maximum():
    values = np.append(np.arange(99.0), 1e9)[:, None]
    dataset = make_dataset(values)
    unclipped, clipped = (
        fit_feature_encoder(dataset, clip=clip).transform(dataset.values) for clip in (False, True)
    )
    assert unclipped[:-1].std() < 1e-6
    assert clipped[:-1].std() > 0.8
    assert clipped.argmax() == 99
    assert dataset.values[-1, 0] == 1e9


def test_a_wide_table_is_standardized_in_blocks():
    values = np.random.default_rng(0).normal(5, 3, size=(400, 3_000))
    steps = []
    encoder = fit_feature_encoder(make_dataset(values), reporter=ProgressReporter(steps.append))
    points = encoder.transform(values)
    np.testing.assert_allclose(points, (values - values.mean(0)) / values.std(0), atol=1e-9)
    assert len(steps) > 2
