"""Tests of the Mahalanobis distance against SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from sarjax.utils.geometry import compute_squared_mahalanobis


@pytest.mark.parametrize("dimension_count", [2, 3])
@pytest.mark.parametrize(("offset_batch", "covariance_batch"), [((), ()), ((4,), (4,)), ((4,), ()), ((), (4,))])
def test_compute_squared_mahalanobis_matches_scipy(dimension_count, offset_batch, covariance_batch):
    rng = np.random.default_rng(0)
    offsets = rng.normal(size=(*offset_batch, 5, dimension_count))
    factors = rng.normal(size=(*covariance_batch, dimension_count, dimension_count))
    covariance = factors @ factors.mT + np.eye(dimension_count)
    scipy_distance = np.vectorize(mahalanobis, signature="(d),(d),(d,d)->()")
    expected = scipy_distance(offsets, np.zeros(dimension_count), np.linalg.inv(covariance)[..., None, :, :]) ** 2
    np.testing.assert_allclose(compute_squared_mahalanobis(offsets, covariance), expected, strict=True)
