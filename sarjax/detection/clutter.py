"""CFAR thresholds for K-distributed sea clutter, from the variance of its log intensity."""

import functools

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaincc, gammainccinv, gammaincinv, polygamma

from sarjax.ops.sliding_cfar import IW_LOOKS, VARIANCES

_MIN_TEXTURE_VARIANCE = 1e-3  # of the log intensity; less is treated as no texture
_QUADRATURE_POINT_COUNT = 300


@functools.cache
def compute_threshold_table(false_alarm_rate: float, looks: float = IW_LOOKS) -> np.ndarray:
    """Compute the threshold for each log-intensity variance in `VARIANCES`.

    Args:
        false_alarm_rate: The probability that a clutter pixel exceeds the threshold.
        looks: The equivalent number of looks of the speckle.

    Returns:
        The offset of each threshold from the clutter's mean log intensity.
    """
    offsets = [_compute_threshold_offset(variance, false_alarm_rate, looks) for variance in VARIANCES]
    return np.array(offsets, np.float32)


def _compute_threshold_offset(log_variance: float, false_alarm_rate: float, looks: float) -> float:
    """Solve for the threshold by integrating the speckle's tail over the texture.

    Intensity is gamma speckle times gamma texture of shape ν, so the variance of its logarithm is ψ′(looks) + ψ′(ν).
    """
    texture_variance = log_variance - polygamma(1, looks)
    if texture_variance < _MIN_TEXTURE_VARIANCE:  # pure speckle, with the number of looks that gives this variance
        effective_looks = _solve_gamma_shape(log_variance)
        return np.log(gammainccinv(effective_looks, false_alarm_rate)) - digamma(effective_looks)
    texture_shape = _solve_gamma_shape(texture_variance)
    min_texture, max_texture = gammaincinv(texture_shape, 1e-6), gammainccinv(texture_shape, false_alarm_rate * 1e-4)
    log_texture = np.log(np.geomspace(min_texture, max_texture, _QUADRATURE_POINT_COUNT))
    log_density = texture_shape * log_texture - np.exp(log_texture)
    weights = np.exp(log_density - log_density.max())

    def compute_rate_error(log_threshold: float) -> float:
        return np.average(gammaincc(looks, np.exp(log_threshold - log_texture)), weights=weights) - false_alarm_rate

    return brentq(compute_rate_error, -20, 30) - digamma(looks) - digamma(texture_shape)


def _solve_gamma_shape(log_variance: float) -> float:
    """Solve for the shape of the gamma distribution whose logarithm has this variance."""
    return brentq(lambda shape: polygamma(1, shape) - log_variance, 0.1, 1e4)
