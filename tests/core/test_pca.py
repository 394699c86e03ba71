import numpy as np
import pytest

from ssdesk.core.pca import fit_pca

pytestmark = pytest.mark.filterwarnings("error")


def test_components_are_the_directions_of_greatest_variance():
    points = np.random.default_rng(0).normal(7, [1, 5, 1, 20], size=(3_000, 4))
    np.testing.assert_allclose(fit_pca(points).components, np.eye(4)[:, [3, 1]], atol=0.03)


@pytest.mark.parametrize("shape", [(1, 5), (2, 5), (30, 5), (30, 1)])
def test_identical_points_project_to_the_origin(shape):
    points = np.full(shape, 3.0)
    np.testing.assert_array_equal(fit_pca(points).transform(points), np.zeros((shape[0], 2)))
