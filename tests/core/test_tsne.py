import numpy as np
import pytest
from scipy.spatial import KDTree

from ssdesk.core.tsne import compute_layout


def get_nearest_neighbours(positions):
    distances, indices = KDTree(positions).query(positions, 2)
    return distances[:, 1], indices[:, 1]


def test_clusters_stay_together_and_no_dot_hides_another():
    rng = np.random.default_rng(0)
    cluster_ids = np.arange(600) % 12
    points = 10 * np.eye(12)[cluster_ids] + rng.normal(0, 0.1, (600, 12))
    distances, indices = get_nearest_neighbours(compute_layout(points, np.arange(600)))
    assert (cluster_ids[indices] == cluster_ids).mean() > 0.97
    assert distances.min() > 0.01  # 4 pixels in a plot that is 400 high.


@pytest.mark.parametrize("point_count", [1, 2, 3, 15])
def test_equal_points_form_a_disc(point_count):
    rng = np.random.default_rng(0)
    weights = 0.7 ** np.arange(point_count)
    point_indices = rng.choice(point_count, 2_000, p=weights / weights.sum())
    point_indices[:point_count] = np.arange(point_count)
    positions = compute_layout(np.eye(point_count), point_indices)
    distances, indices = get_nearest_neighbours(positions)
    assert distances.min() > 0.01
    assert (point_indices[indices] == point_indices).mean() > 0.99
    assert (np.ptp(positions, axis=0) <= [2.5, 1.15]).all()
