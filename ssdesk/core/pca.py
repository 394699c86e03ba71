"""Principal component analysis (PCA) to two dimensions, for scatter plots."""

from dataclasses import dataclass

import numpy as np

from ssdesk.core.arrays import Floats, sample_indices

MAX_MAP_ROWS = 2_000  # More points slow a plot without adding information.
_MAX_SAMPLE_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class PcaProjection:
    centre: Floats  # (w,)
    components: Floats  # (w, 2)

    def transform(self, points: Floats) -> Floats:
        """Project (n, w) `points` to (n, 2)."""
        return np.asarray((points - self.centre) @ self.components, dtype=np.float64)


def fit_pca(points: Floats) -> PcaProjection:
    """Fit on a sample of (n, w) `points`. If w is at most 2, they are only centred."""
    dimension_count = points.shape[1]
    sample_size = min(MAX_MAP_ROWS, max(100, _MAX_SAMPLE_CELLS // dimension_count))
    points = points[sample_indices(len(points), sample_size, np.random.default_rng(0))]
    if dimension_count <= 2 or len(points) < 2:
        return PcaProjection(points.mean(axis=0), np.eye(dimension_count, 2))
    from sklearn.decomposition import PCA  # Deferred: a run of Auto never needs it.

    pca = PCA(2, svd_solver="randomized", iterated_power=4, n_oversamples=6, random_state=0)
    with np.errstate(invalid="ignore"):  # Identical points explain 0 / 0 of their variance.
        pca.fit(np.asarray(points, dtype=np.float64))
    return PcaProjection(pca.mean_, pca.components_.T)
