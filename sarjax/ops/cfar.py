"""Constant false-alarm rate (CFAR) thresholding of single chips."""

from statistics import NormalDist

import jax
import numpy as np


def lognormal_cfar[Images: (np.ndarray, jax.Array)](decibels: Images, false_alarm_rate: float = 0.1) -> Images:
    """Segment the bright pixels of chips by a CFAR threshold for log-normal clutter.

    Log-normal clutter is normal in dB, so with the standard normal quantile function Φ⁻¹ a pixel x is selected if

        x > μ + Φ⁻¹(1 − false_alarm_rate) · σ

    μ and σ are the mean and standard deviation of the whole chip. A bright target therefore raises the threshold
    slightly, which suppresses its side lobes. A constant chip has no selected pixel.

    Args:
        decibels: Single-band chips in dB, of shape `[..., height, width]`.
        false_alarm_rate: The probability that a clutter pixel is selected.

    Returns:
        A boolean mask of the same shape. NumPy input gives NumPy output, so chips of many sizes need no compilation.

    Raises:
        ValueError: If `false_alarm_rate` is not strictly between 0 and 1.
    """
    pixels = decibels.reshape(*decibels.shape[:-2], -1)
    pixels = pixels - pixels[..., :1]  # makes a constant chip exactly 0, regardless of rounding in the sums
    pixels -= pixels.mean(-1, keepdims=True)
    std = (pixels * pixels).mean(-1, keepdims=True) ** 0.5
    return (pixels > NormalDist().inv_cdf(1 - false_alarm_rate) * std).reshape(decibels.shape)
