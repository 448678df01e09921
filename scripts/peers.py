"""Reference implementations of sarjax's operations on common libraries: the benchmark's peers, and test oracles.

This module is imported, not run. The PyTorch peers are in `scripts/benchmarks/`.
"""

import io
import zipfile
from collections.abc import Sized
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from scipy import ndimage, stats
from skimage import measure

from sarjax.ops import sliding_cfar as cfar

_BLOB_THRESHOLD_STDS = stats.norm.isf(0.1)  # a false alarm rate of 0.1 in Gaussian clutter


def compute_blob_features(image: np.ndarray) -> list[float]:
    """Return the 16 descriptors of the largest bright connected component of one [height, width] band."""
    labels = measure.label(image > image.mean() + _BLOB_THRESHOLD_STDS * image.std(), connectivity=1)
    blob_mask = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    values, region = image[blob_mask].astype(float), measure.regionprops(blob_mask.astype(np.uint8))[0]
    return [
        *(values.min(), values.max(), values.mean(), values.std(), stats.skew(values), stats.kurtosis(values)),
        measure.shannon_entropy(np.floor(values)),
        *(region.area, region.perimeter, region.axis_minor_length / region.axis_major_length, region.eccentricity),
        *region.moments_hu[:5],
    ]


def read_zips(directory: Path) -> list[np.ndarray]:
    """Read the calibrated chips of OpenSARShip archives, without labels, metadata or conversion to dB."""
    chips = []
    for path in sorted(directory.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if "Patch_Cal/" in name and name.endswith(".tif")]
            chips += [tifffile.imread(io.BytesIO(archive.read(name))) for name in names]
    return chips


def read_geotiffs(directory: Path) -> list[np.ndarray]:
    """Read the masked pixels of GeoTIFFs, without band names, units or pixel sizes."""
    chips = []
    for path in sorted(directory.glob("*.tif")):
        with rasterio.open(path) as raster:
            chips.append(raster.read(masked=True))
    return chips


def run_sliding_cfar(digital_numbers: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute what `sarjax.ops.sliding_cfar` does for one band, with SciPy's box filters.

    Args:
        digital_numbers: [height, width] amplitudes, with 0 for no data.
        tables: [tables, variances] threshold offsets, one table for each false alarm rate.

    Returns:
        The peak log intensity of each block, [rows, columns], and its thresholds, [tables, rows, columns].
    """
    valid_mask = digital_numbers > 0
    log_intensity = 2 * np.log(np.maximum(digital_numbers, 1), dtype=np.float32)
    moments = (valid_mask.astype(np.float32), log_intensity, log_intensity * log_intensity)
    sums = np.stack([_reduce_blocks(moment, np.add) for moment in moments])
    peak = np.where(sums[0] > 0, _reduce_blocks(log_intensity, np.maximum), -np.inf)

    mean, offsets = _estimate_clutter(_sum_ring(sums), tables[:1])
    bright_mask = peak > mean + np.minimum(offsets[0], cfar.CENSORING_THRESHOLD)
    censored_sums = _sum_ring(sums * ~bright_mask)
    dilated_censored_sums = _sum_ring(sums * ~ndimage.maximum_filter(bright_mask, 3))
    has_sufficient_clutter = dilated_censored_sums[0] > cfar.SUFFICIENT_CLUTTER_PIXELS - 0.5
    mean, offsets = _estimate_clutter(np.where(has_sufficient_clutter, dilated_censored_sums, censored_sums), tables)
    return peak, mean + offsets


def _reduce_blocks(image: np.ndarray, operation: np.ufunc) -> np.ndarray:
    rows = operation.reduce(image.reshape(-1, cfar.BLOCK_SIZE, image.shape[1]), 1)
    return operation.reduce(rows.reshape(len(rows), -1, cfar.BLOCK_SIZE), 2)


def _sum_box(blocks: np.ndarray, radius: int) -> np.ndarray:
    size = 2 * radius + 1
    return ndimage.uniform_filter(blocks, size, mode="constant", axes=(-2, -1)) * size**2


def _sum_ring(blocks: np.ndarray) -> np.ndarray:
    return _sum_box(blocks, cfar.WINDOW_BLOCKS) - _sum_box(blocks, cfar.GUARD_BLOCKS)


def _estimate_clutter(sums: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean log intensity and the threshold offsets, from the pixel count, sum and sum of squares."""
    pixel_count, total, total_of_squares = sums
    mean = total / np.maximum(pixel_count, 1)
    variance = total_of_squares / np.maximum(pixel_count, 1) - mean**2
    offsets = [np.interp(variance, cfar.VARIANCES, table) for table in tables]
    sufficient_count = cfar.SUFFICIENT_CLUTTER_PIXELS
    small_sample_factor = 1 + 6 * (pixel_count.clip(1, sufficient_count) ** -0.5 - sufficient_count**-0.5)
    return mean, np.where(pixel_count > cfar.MIN_CLUTTER_PIXELS - 0.5, small_sample_factor * offsets, np.inf)


def filter_ais_reports(path: Path) -> Sized:
    """Return a DataFrame of the reports of `benchmarks/simulated_ais.py` near its scene, and within an hour of it."""
    import pandas

    columns = ["# Timestamp", "MMSI", "Latitude", "Longitude", "SOG", "COG", "Name", "Ship type", "Width", "Length"]
    filtered_chunks = []
    for chunk in pandas.read_csv(path, usecols=columns, chunksize=1_000_000):
        times = pandas.to_datetime(chunk["# Timestamp"], format="%d/%m/%Y %H:%M:%S")
        time_mask = times.between("2024-03-05 16:20", "2024-03-05 18:20")
        area_mask = chunk.Latitude.between(54, 58) & chunk.Longitude.between(8, 14)
        filtered_chunks.append(chunk[time_mask & area_mask].drop_duplicates())
    return pandas.concat(filtered_chunks)
