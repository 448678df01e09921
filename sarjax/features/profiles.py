"""Intensity profiles: order statistics of a chip's centre and statistics of its clutter, which need no threshold.

Every band is smoothed at two scales. The target region is the central 32×32 pixels, and the rest is clutter.

| stored name | meaning |
|---|---|
| `rank K` | the K-th largest value of the target region, for K = 1, 2, 4 … 512 |
| `drop K` | `rank 1` minus `rank K` |
| `sea`, `sea std` | the mean and the standard deviation of the clutter |
| `contrast` | `rank 1` minus `sea` |
| the suffix `blur S` | the σ of the Gaussian filter, in pixels |
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

CROP_SIZE = 64
"""The height and width of the input, in pixels."""

_SIGMAS = (1, 2)  # in pixels; smoothing raises the contrast of a faint target over the speckle
_RANKS = 2 ** np.arange(10)
_FEATURE_NAMES = (
    *(f"rank {rank}" for rank in _RANKS),
    *(f"drop {rank}" for rank in _RANKS[1:]),
    "sea",
    "sea std",
    "contrast",
)


def list_profile_feature_names(polarisations: Sequence[str]) -> list[str]:
    """Return the column names of `compute_profile_features`, such as "VH rank 8, blur 2"."""
    return [
        f"{band or 'band'} {name}, blur {sigma}"
        for sigma, band, name in itertools.product(_SIGMAS, polarisations, _FEATURE_NAMES)
    ]


def compute_profile_features(images: np.ndarray) -> np.ndarray:
    """Compute the intensity profile of every band at both scales.

    Args:
        images: [images, `CROP_SIZE`, `CROP_SIZE`, bands], with the target at the centre.

    Returns:
        [images, 44 × bands], in the order of `list_profile_feature_names`.
    """
    target_mask = np.pad(np.ones((CROP_SIZE // 2, CROP_SIZE // 2), bool), CROP_SIZE // 4)
    features_by_scale = []
    for sigma in _SIGMAS:
        smoothed = gaussian_filter(np.moveaxis(images, -1, 1), sigma, axes=(2, 3))
        order_statistics = np.sort(smoothed[..., target_mask])[..., -_RANKS]
        clutter = smoothed[..., ~target_mask].astype(float)
        peak, clutter_mean = order_statistics[..., :1], clutter.mean(-1, keepdims=True)
        features = [order_statistics, peak - order_statistics[..., 1:], clutter_mean, clutter.std(-1)]
        features_by_scale.append(np.dstack([*features, peak - clutter_mean]))
    return np.stack(features_by_scale, 1).reshape(len(images), -1)
