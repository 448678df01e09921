"""Conversion of chips of any size to the square, normalised images that a network takes."""

import functools
import zlib

import numpy as np

from sarjax.bands import Radiometry
from sarjax.chips import Chips
from sarjax.data.input_spec import InputSpec
from sarjax.data.resampling import resample_to_spacing, resize_image
from sarjax.ops.scaling import stretch

_BATCH_SIZE = 64  # chips that are in memory in single precision at one time
_CLUTTER_QUANTILE = 0.995  # brighter pixels belong to side lobes or to adjacent ships


def preprocess_chips(chips: Chips, input_spec: InputSpec, size: int, native: bool) -> np.ndarray:
    """Convert chips to network inputs.

    Args:
        chips: Chips that conform to `input_spec`.
        input_spec: Provides the pixel size and the normalisation constants of native preprocessing.
        size: The height and width of the result, in pixels.
        native: Whether to preserve scale and brightness, by resampling to the pixel size of `input_spec`, cropping
            the centre and normalising by constants. Otherwise each chip is resized and each band is stretched to
            0..1, as in the papers.

    Returns:
        [chips, size, size, bands] images in float16, which halves the memory of a training set.
    """
    images = np.empty((len(chips), size, size, len(chips.polarisations)), np.float16)
    offset, scale = _get_normalization(input_spec)
    for start in range(0, len(chips), _BATCH_SIZE):
        indices = slice(start, start + _BATCH_SIZE)
        batch = chips[indices]
        if native:
            images[indices] = (resample_and_crop(batch, size, input_spec.pixel_size) - offset) / scale
        else:
            images[indices] = stretch(np.stack([resize_image(pixels, size, size) for pixels in batch.pixels]))
    return images


def _get_normalization(input_spec: InputSpec) -> tuple[float, float]:
    """Return the offset, a typical level of sea clutter, and the scale of `(pixels - offset) / scale`."""
    if input_spec.radiometry == Radiometry.DISPLAY:
        return 64, 64
    if input_spec.radiometry == Radiometry.SIGMA0_DB:
        return -20, 10
    return input_spec.sea_level or 0, 10


def resample_and_crop(chips: Chips, size: int, pixel_size: float | None) -> np.ndarray:
    """Resample each chip to square pixels and crop its centre, without normalising the values.

    Args:
        chips: The chips.
        size: The height and width of the result, in pixels.
        pixel_size: The new spacing in metres, or None, as in `resample_to_spacing`.

    Returns:
        float32 [chips, size, size, bands] images.
    """
    images = np.empty((len(chips), size, size, len(chips.polarisations)), np.float32)
    for image, pixels, spacing in zip(images, chips.pixels, chips.spacing, strict=True):
        image[:] = crop_center(resample_to_spacing(pixels, spacing, pixel_size, chips.radiometry), size)
    return images


def crop_center(pixels: np.ndarray, size: int) -> np.ndarray:
    """Crop a [rows, columns, bands] image to its central [size, size, bands] pixels.

    A smaller image is padded with synthetic sea clutter. The size of an OpenSARShip chip depends on the ship's length,
    so constant or reflected padding would leak that length to the model.
    """
    top, left = (max(extent - size, 0) // 2 for extent in pixels.shape[:2])
    crop = pixels[top : top + size, left : left + size]
    row_count, column_count = crop.shape[:2]
    if (row_count, column_count) == (size, size):
        return crop
    image = _synthesize_clutter(pixels, size)
    top, left = (size - row_count) // 2, (size - column_count) // 2
    image[top : top + row_count, left : left + column_count] = crop
    return image


def _synthesize_clutter(pixels: np.ndarray, size: int) -> np.ndarray:
    """Return [size, size, bands] speckle with the histogram and correlation of the image's first and last rows."""
    band_count = pixels.shape[-1]
    border_row_count = max(len(pixels) // 4, min(len(pixels), 2))
    borders = np.stack([pixels[:border_row_count], pixels[-border_row_count:]])
    sorted_values = np.sort(borders.reshape(-1, band_count), axis=0)
    sorted_values = sorted_values[: max(int(_CLUTTER_QUANTILE * len(sorted_values)), 1)]

    row_sigma, column_sigma = (_estimate_correlation_length(borders[..., 0], axis) for axis in (1, 2))
    quantiles = _generate_quantile_field(row_sigma, column_sigma, size, band_count)
    # The pixels seed the offset, so that a chip always gets the same padding.
    top, left = np.random.default_rng(zlib.crc32(pixels.tobytes())).integers(size, size=2)
    value_indices = (quantiles[top : top + size, left : left + size] * len(sorted_values)).astype(int)
    return np.take_along_axis(sorted_values, value_indices.reshape(-1, band_count), 0).reshape(size, size, band_count)


def _estimate_correlation_length(clutter: np.ndarray, axis: int) -> float:
    """Return the σ in pixels of the Gaussian filter that gives white noise the lag-1 autocorrelation of `clutter`.

    That autocorrelation is exp(-1 / 4σ²). The result is rounded, so that `_generate_quantile_field` can be cached.
    """
    if clutter.shape[axis] < 2 or not clutter.var():
        return 0.0
    correlation = 1 - np.mean(np.diff(clutter, axis=axis) ** 2) / (2 * clutter.var())
    return round(float(np.sqrt(-0.25 / np.log(np.clip(correlation, 0.01, 0.95)))), 1)


@functools.lru_cache(256)
def _generate_quantile_field(row_sigma: float, column_sigma: float, size: int, band_count: int) -> np.ndarray:
    """Return a spatially correlated [2 size, 2 size, bands] random field with values that are uniform in [0, 1)."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(2 * size, 2 * size, band_count))
    field = gaussian_filter(noise, (row_sigma, column_sigma, 0))
    ranks = field.argsort(None).argsort().reshape(field.shape)
    return (ranks / field.size).astype(np.float32)
