import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.utils.extmath import randomized_svd

from ssdesk.data.text.randomized_svd import compute_right_singular_vectors


@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (8, 30)])
def test_vectors_equal_scikit_learns(shape):
    matrix = random_array(shape, density=0.3, format="csr", dtype=np.float32, rng=0)
    expected = randomized_svd(matrix, 8, n_iter=2, random_state=0)[2].T
    np.testing.assert_allclose(compute_right_singular_vectors(matrix, 8), expected, atol=1e-6)
