"""Sea clutter: mean backscatter, gamma speckle and gamma texture, whose product is K-distributed."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sarjax.ops.sliding_cfar import IW_LOOKS

SEA_SIGMA0_DB = {"VV": -17, "VH": -26}
"""The mean backscatter of the sea at mid-swath in moderate wind, with thermal noise."""

_MID_SWATH_INCIDENCE = 38.7  # degrees
_SIGMA0_SLOPE = -0.25  # dB per degree of incidence
_TEXTURE_CELL_SIZE = 5  # pixels


def compute_sea_sigma0(polarisation: str, incidence: ArrayLike) -> np.ndarray:
    """Compute the mean linear σ⁰ of the sea in "VV" or "VH" at incidence angles in degrees."""
    return 10 ** ((SEA_SIGMA0_DB[polarisation] + _SIGMA0_SLOPE * np.subtract(incidence, _MID_SWATH_INCIDENCE)) / 10)


def simulate_speckle(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Simulate the intensity of speckle: gamma-distributed with mean 1 and `IW_LOOKS` looks.

    Each pixel sums 2×2 independent samples, so that adjacent pixels have a correlation of 0.5, as in an image that is
    sampled at half its resolution.
    """
    samples = rng.standard_gamma(IW_LOOKS / 4, (shape[0] + 1, shape[1] + 1), np.float32) / np.float32(IW_LOOKS)
    return samples[1:, 1:] + samples[:-1, 1:] + samples[1:, :-1] + samples[:-1, :-1]


def simulate_texture(rng: np.random.Generator, shape: tuple[int, int], texture_shape: float) -> np.ndarray:
    """Simulate the texture of K-distributed clutter: gamma-distributed with mean 1, and constant over 50 m.

    Args:
        rng: The random generator.
        shape: The numbers of rows and columns.
        texture_shape: The shape parameter ν. The variance is 1/ν, so a lower value gives a spikier sea.
    """
    cell_counts = [math.ceil(size / _TEXTURE_CELL_SIZE) for size in shape]
    cells = rng.standard_gamma(texture_shape, cell_counts, np.float32) / texture_shape
    return cells.repeat(_TEXTURE_CELL_SIZE, 0).repeat(_TEXTURE_CELL_SIZE, 1)[: shape[0], : shape[1]]
