"""The 16 statistical and spatial features of a chip's largest CFAR blob (Jafari et al. 2023, section 3.2.2).

A blob is a 4-connected component of the CFAR mask. It has about 1% of its chip's pixels, so every step after labelling
is a segmented reduction over the blob pixels of many chips at once. In the private functions, `image_indices` gives the
image of each blob pixel in ascending order, and `areas` the pixel count of each image's blob.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sarjax.chips import Chips
from sarjax.ops import lognormal_cfar
from sarjax.utils.threads import map_and_concatenate

STATISTICAL_FEATURES = ("min", "max", "mean", "std", "skewness", "kurtosis", "entropy")
SPATIAL_FEATURES = ("area", "perimeter", "axis_ratio", "eccentricity", "hu1", "hu2", "hu3", "hu4", "hu5")
BLOB_FEATURES = STATISTICAL_FEATURES + SPATIAL_FEATURES

_CHUNK_PIXEL_COUNT = 1 << 18
# scikit-image's perimeter weight of a border pixel. The index is 1 + 2 × the count of its edge neighbours on the
# border + 10 × the count of its diagonal neighbours on the border.
_PERIMETER_WEIGHTS = np.zeros(50)
_PERIMETER_WEIGHTS[[5, 7, 15, 17, 25, 27]] = 1
_PERIMETER_WEIGHTS[[21, 33]] = np.sqrt(2)
_PERIMETER_WEIGHTS[[13, 23]] = (1 + np.sqrt(2)) / 2


def get_band_combinations(polarisations: Sequence[str], with_difference: bool = False) -> dict[str, np.ndarray]:
    """Return the linear combinations of bands in which blobs are measured.

    Args:
        polarisations: The band names. An unnamed band is called "band".
        with_difference: Whether to add the difference of the first two bands.

    Returns:
        The [bands] weights by name: every single band, then the sum of the first two, then their difference.
    """
    identity = np.eye(len(polarisations), dtype=np.float32)
    weights = {name or "band": row for name, row in zip(polarisations, identity, strict=True)}
    if len(polarisations) > 1:
        first, second = polarisations[:2]
        weights[f"{first}+{second}"] = identity[0] + identity[1]
        if with_difference:
            weights[f"{first}-{second}"] = identity[0] - identity[1]
    return weights


def list_blob_feature_names(polarisations: Sequence[str], with_difference: bool = False) -> list[str]:
    """Return the column names of `compute_blob_features`, such as "HH+HV area"."""
    combinations = get_band_combinations(polarisations, with_difference)
    return [f"{combination} {feature}" for combination in combinations for feature in BLOB_FEATURES]


def compute_blob_features(chips: Chips, false_alarm_rate: float = 0.1, with_difference: bool = False) -> np.ndarray:
    """Measure the largest blob in every band combination of every chip.

    Args:
        chips: The chips, which may differ in size.
        false_alarm_rate: The probability of false alarm of the CFAR threshold.
        with_difference: Whether to add the difference of the first two bands.

    Returns:
        [chips, 16 × band combinations], in the order of `list_blob_feature_names`.
    """
    combinations = get_band_combinations(chips.polarisations, with_difference).values()

    def measure_chunk(chip_indices: Sequence[int]) -> np.ndarray:
        bands = [
            np.stack([chips.pixels[index][..., band] for index in chip_indices])
            for band in range(len(chips.polarisations))
        ]
        combined = [sum(weights[band] * bands[band] for band in np.flatnonzero(weights)) for weights in combinations]
        images = np.stack(combined, 1).reshape(-1, *bands[0].shape[1:])
        return measure_largest_blobs(images, false_alarm_rate).reshape(len(chip_indices), -1)

    chunks = _chunk_by_shape(chips)
    original_order = np.argsort(list(itertools.chain(*chunks)))
    return map_and_concatenate(measure_chunk, chunks)[original_order]


def measure_largest_blobs(images: np.ndarray, false_alarm_rate: float = 0.1) -> np.ndarray:
    """Measure the largest blob of every image. If CFAR detects no pixel, the blob is the brightest pixel.

    Args:
        images: [images, height, width], in dB or display values.
        false_alarm_rate: The probability of false alarm of the CFAR threshold.

    Returns:
        [images, 16], in the order of `BLOB_FEATURES`.
    """
    mask = _compute_padded_mask(images, false_alarm_rate)
    flat_indices = _find_largest_blobs(mask)
    image_indices, rows, columns = np.unravel_index(flat_indices, mask.shape)
    areas = np.bincount(image_indices)
    values = images[image_indices, rows - 1, columns - 1].astype(float)
    perimeters = np.bincount(image_indices, _compute_perimeter_weights(flat_indices, mask.shape))
    statistics = _compute_statistics(values, image_indices, areas)
    shape_features = _compute_shape_features(rows, columns, image_indices, areas)
    return np.stack([*statistics, areas, perimeters, *shape_features], 1)


def _chunk_by_shape(chips: Chips) -> list[tuple[int, ...]]:
    """Partition the chip indices into chunks of one shape and about `_CHUNK_PIXEL_COUNT` pixels."""
    indices_by_shape = defaultdict(list)
    for index, pixels in enumerate(chips.pixels):
        indices_by_shape[pixels.shape[:2]].append(index)
    chunks: list[tuple[int, ...]] = []
    for (height, width), indices in indices_by_shape.items():
        chunks += itertools.batched(indices, max(_CHUNK_PIXEL_COUNT // (height * width), 1), strict=False)
    return chunks


def _compute_padded_mask(images: np.ndarray, false_alarm_rate: float) -> np.ndarray:
    """Return the CFAR mask with one pixel of padding, which separates the images when they are labelled as one."""
    image_count, height, width = images.shape
    mask = np.zeros((image_count, height + 2, width + 2), bool)
    mask[:, 1:-1, 1:-1] = lognormal_cfar(images, false_alarm_rate)
    empty_indices = np.flatnonzero(~mask.any((1, 2)))
    peak_indices = images[empty_indices].reshape(len(empty_indices), height * width).argmax(1)
    peak_rows, peak_columns = np.divmod(peak_indices, width)
    mask[empty_indices, peak_rows + 1, peak_columns + 1] = True
    return mask


def _find_largest_blobs(mask: np.ndarray) -> np.ndarray:
    """Return the flat indices of the pixels of every image's largest blob. A tie goes to the first in raster order."""
    label_image, _ = ndimage.label(mask.reshape(-1, mask.shape[-1]))
    flat_indices = np.flatnonzero(mask)
    labels, image_indices = label_image.ravel()[flat_indices], flat_indices // mask[0].size
    sort_keys = np.bincount(labels)[labels] * (len(flat_indices) + 1) - labels  # by area, then by the lower label
    max_sort_keys = np.maximum.reduceat(sort_keys, np.searchsorted(image_indices, np.arange(len(mask))))
    return flat_indices[sort_keys == max_sort_keys[image_indices]]


def _compute_statistics(values: np.ndarray, image_indices: np.ndarray, areas: np.ndarray) -> list[np.ndarray]:
    """Return `STATISTICAL_FEATURES`. The std, skewness and excess kurtosis of a constant blob are 0."""
    offsets = np.cumsum(areas) - areas
    minimum, maximum = np.minimum.reduceat(values, offsets), np.maximum.reduceat(values, offsets)
    mean = np.bincount(image_indices, values) / areas
    centered = values - mean[image_indices]
    squared = centered * centered
    second_moment, third_moment, fourth_moment = (
        np.bincount(image_indices, powers) / areas for powers in (squared, squared * centered, squared * squared)
    )
    has_variance = maximum > minimum
    variance = np.where(has_variance, second_moment, 1)
    std, skewness, kurtosis = np.where(
        has_variance, [variance**0.5, third_moment / variance**1.5, fourth_moment / variance**2 - 3], 0
    )
    return [minimum, maximum, mean, std, skewness, kurtosis, _compute_entropy(values, image_indices, areas)]


def _compute_entropy(values: np.ndarray, image_indices: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return the entropy in bits of every blob's histogram, whose bins are 1 dB or one display level wide."""
    bin_indices = np.floor(values - np.floor(values.min())).astype(int)
    bin_count = bin_indices.max() + 1
    occupied_bins, counts = np.unique(image_indices * bin_count + bin_indices, return_counts=True)
    bin_images = occupied_bins // bin_count
    return np.bincount(bin_images, counts / areas[bin_images] * np.log2(areas[bin_images] / counts))


def _compute_perimeter_weights(flat_indices: np.ndarray, mask_shape: tuple[int, ...]) -> np.ndarray:
    """Return the contribution of every blob pixel to its blob's perimeter, as in `skimage.measure.perimeter`."""
    width = mask_shape[-1]
    edge_offsets = np.array([-1, 1, -width, width])[:, None]
    diagonal_offsets = np.array([-width - 1, -width + 1, width - 1, width + 1])[:, None]
    mask = np.zeros(mask_shape, np.uint8).ravel()
    mask[flat_indices] = 1
    is_border = mask[flat_indices + edge_offsets].sum(0) < 4
    mask[flat_indices] = is_border
    codes = 1 + 2 * mask[flat_indices + edge_offsets].sum(0) + 10 * mask[flat_indices + diagonal_offsets].sum(0)
    return np.where(is_border, _PERIMETER_WEIGHTS[codes], 0)


def _compute_shape_features(
    rows: np.ndarray, columns: np.ndarray, image_indices: np.ndarray, areas: np.ndarray
) -> list[np.ndarray]:
    """Return the axis ratio, the eccentricity and Hu's first five invariants.

    All follow from the normalised complex moments c_pq = mean(z^p · conj(z)^q), where z is a pixel's offset from the
    centroid divided by √area. The second moments along the principal axes are (c11 ± |c20|) / 2.
    """

    def average_per_blob(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.cumsum(areas) - areas) / areas

    z = rows + 1j * columns
    z = (z - average_per_blob(z)[image_indices]) / np.sqrt(areas)[image_indices]
    c11, abs_c20 = average_per_blob((z * z.conj()).real), np.abs(average_per_blob(z * z))
    c30, c21 = average_per_blob(z * z * z), average_per_blob(z * z * z.conj())
    squared_axis_ratio = np.divide(c11 - abs_c20, c11 + abs_c20, out=np.ones(len(areas)), where=c11 > 0).clip(0, 1)
    hu_moments = [c11, abs_c20**2, np.abs(c30) ** 2, np.abs(c21) ** 2, (c30 * c21.conj() ** 3).real]
    return [np.sqrt(squared_axis_ratio), np.sqrt(1 - squared_axis_ratio), *hu_moments]
