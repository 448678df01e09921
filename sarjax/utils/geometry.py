"""Distances under a covariance."""

import numpy as np


def compute_squared_mahalanobis(offsets: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Compute dᵀ·C⁻¹·d for each offset d.

    Args:
        offsets: Differences from the mean, of shape [..., points, dimensions].
        covariance: Matrices C of shape [..., dimensions, dimensions]. The leading axes broadcast as in `matmul`.

    Returns:
        Squared distances in standard deviations, of shape [..., points].
    """
    return ((offsets @ np.linalg.inv(covariance)) * offsets).sum(-1)
