"""Conversion of radar pixels to the detector's input images, and the distinction of inshore from offshore images."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from sarjax.bands import Radiometry
from sarjax.data.readers.annotations import Box

_SEA_AMPLITUDE = 0.08  # the median that the sea is scaled to, as in the images of SSDD
_MAX_OFFSHORE_LAND_FRACTION = 0.03
_BOX_MARGIN = 8  # pixels
_SMOOTHING_SIZE = 9  # pixels


def convert_to_amplitude_image(pixels: np.ndarray, radiometry: str) -> np.ndarray:
    """Convert a chip to the detector's input.

    Args:
        pixels: [rows, columns, bands] values: 0 to 255 for `Radiometry.DISPLAY`, and otherwise dB.
        radiometry: The chip's `Radiometry`.

    Returns:
        [rows, columns] amplitudes from 0 to 1. Values in dB are normalised by each band's median.
    """
    if radiometry == Radiometry.DISPLAY:
        return pixels.mean(-1) / 255
    amplitudes = 10 ** (np.moveaxis(pixels, -1, 0) / 20)
    median_amplitudes = 10 ** (np.median(pixels, (0, 1)) / 20)
    return normalize_by_sea_level(amplitudes, median_amplitudes)


def normalize_by_sea_level(amplitudes: np.ndarray, sea_amplitudes: np.ndarray) -> np.ndarray:
    """Scale each band so that its sea is as bright as in the training images, and average the bands.

    Args:
        amplitudes: [bands, rows, columns] linear amplitudes.
        sea_amplitudes: [bands] median amplitudes of the sea.

    Returns:
        [rows, columns] amplitudes, clipped at 1.
    """
    gains = (_SEA_AMPLITUDE / sea_amplitudes).astype(np.float32)
    return np.minimum((amplitudes * gains[:, None, None]).mean(0), 1)


def is_inshore(image: np.ndarray, boxes: Sequence[Box]) -> bool:
    """Return whether an image shows a port or a shore: over 3% of its background is much brighter than its sea.

    Args:
        image: [rows, columns] amplitudes from 0 to 1.
        boxes: Its ships, which are excluded from the background with a margin.
    """
    background_mask = np.ones(image.shape, bool)
    for box in boxes:
        top, left = max(int(box.top) - _BOX_MARGIN, 0), max(int(box.left) - _BOX_MARGIN, 0)
        background_mask[top : int(box.bottom) + _BOX_MARGIN, left : int(box.right) + _BOX_MARGIN] = False
    background = uniform_filter(image, _SMOOTHING_SIZE)[background_mask]
    if not background.size:
        return False
    land_threshold = 1.5 * np.quantile(background, 0.1) + 0.18  # the lowest decile estimates the sea's amplitude
    return bool(np.mean(background > land_threshold) > _MAX_OFFSHORE_LAND_FRACTION)
