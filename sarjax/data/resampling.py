"""Resampling of images to another pixel spacing or shape."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from sarjax.bands import Radiometry

GRD_SPACING = 10.0
"""The pixel spacing of Sentinel-1 IW GRD products, in metres."""

SCALE_TOLERANCE = 0.1
"""The largest relative scale error that is not corrected: resampling smooths the speckle, which does more harm."""


def resample_to_spacing(
    pixels: np.ndarray, spacing: Sequence[float] | np.ndarray, pixel_size: float | None, radiometry: str
) -> np.ndarray:
    """Resample an image to square pixels. Values in dB are averaged as intensities, which is multi-looking.

    Args:
        pixels: A float32 [rows, columns, bands] image.
        spacing: Its (row, column) spacing in metres. With NaN, the image is unchanged.
        pixel_size: The new spacing in metres. With None, square pixels are unchanged and others get `GRD_SPACING`.
        radiometry: The `Radiometry` of `pixels`.

    Returns:
        A [new rows, new columns, bands] image of the same ground area.
    """
    if pixel_size is None:
        is_square = abs(spacing[0] / spacing[1] - 1) <= SCALE_TOLERANCE
        pixel_size = spacing[0] if is_square else GRD_SPACING
    zoom_factors = compute_zoom_factors(spacing, pixel_size)
    row_count, column_count = np.maximum(np.round(zoom_factors * pixels.shape[:2]), 1).astype(int)
    if radiometry == Radiometry.DISPLAY or (row_count, column_count) == pixels.shape[:2]:
        return resize_image(pixels, row_count, column_count)
    return 10 * np.log10(resize_image(10 ** (pixels / 10), row_count, column_count))


def compute_zoom_factors(spacing: Sequence[float] | np.ndarray, pixel_size: float) -> np.ndarray:
    """Return the (row, column) scale factors from `spacing` to `pixel_size`, which are both in metres.

    The factors are exactly 1 if both are within `SCALE_TOLERANCE` of 1, or if `spacing` is NaN.
    """
    zoom_factors = np.divide(spacing, pixel_size)
    return zoom_factors if np.abs(zoom_factors - 1).max() > SCALE_TOLERANCE else np.ones(2)


def resize_image(pixels: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Resize a float32 [rows, columns, bands] image by bilinear interpolation, with antialiasing."""
    if pixels.shape[:2] == (row_count, column_count):
        return pixels
    bands = (Image.fromarray(pixels[..., index]) for index in range(pixels.shape[-1]))
    resized_bands = [np.asarray(band.resize((column_count, row_count), Image.Resampling.BILINEAR)) for band in bands]
    return np.stack(resized_bands, -1)
