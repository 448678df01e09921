"""Constant false alarm rate (CFAR) detection over a whole scene, in one pass of strips with bounded memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from sarjax.detection.clutter import compute_threshold_table
from sarjax.detection.thermal_noise import restore_thermal_noise
from sarjax.ops.sliding_cfar import BLOCK_SIZE, HALO_BLOCKS, compute_block_statistics, compute_thresholds
from sarjax.scene.raster import Scene
from sarjax.utils.decibels import DB_PER_LOG
from sarjax.utils.progress import create_progress_bar

STRIP_BLOCKS = 64
"""The default height of a strip, in blocks."""

_GROWTH_FALSE_ALARM_RATE = 1e-4  # of the lower threshold, by which pixels near a detection join its target
# Thermal noise alone is brighter than this in every mode, so darker values at the edge are border noise.
_MAX_BORDER_NOISE_DB = {"VV": -35, "HH": -35, "VH": -40, "HV": -42}
_COUNT, _SUM, _PEAK = 0, 1, 3  # indices into the first axis of `compute_block_statistics`
_EMPTY_STATISTICS = np.array([0, 0, 0, -np.inf], np.float32)[:, None, None, None]


class CandidatePixels(NamedTuple):
    """The pixels above the detection threshold, and those near them above the lower growth threshold.

    Attributes:
        rows: The row of each pixel.
        columns: The column of each pixel.
        contrast: The log intensity above the clutter's mean, of shape [pixels, bands]; -inf without a threshold.
        is_detection: Whether the pixel exceeds the detection threshold in any band.
    """

    rows: np.ndarray
    columns: np.ndarray
    contrast: np.ndarray
    is_detection: np.ndarray


class BlockMaps(NamedTuple):
    """Uncalibrated log intensities for each block of 8×8 pixels, of shape [bands, rows, columns].

    Attributes:
        level: The block's mean, on land as at sea; NaN for no-data.
        peak: The block's maximum.
        clutter: The mean of the surrounding sea; NaN where there is too little of it to set a threshold.
        valid_counts: The number of pixels with data, of shape [1, rows, columns].
    """

    level: np.ndarray
    peak: np.ndarray
    clutter: np.ndarray
    valid_counts: np.ndarray


class CfarResult(NamedTuple):
    """The result of `run_cfar`."""

    pixels: CandidatePixels
    blocks: BlockMaps


class _Strip(NamedTuple):
    """The pixels of a strip, the statistics of its sea blocks, and its share of the `BlockMaps`."""

    values: np.ndarray
    sea_statistics: np.ndarray
    level: np.ndarray
    peak: np.ndarray
    valid_counts: np.ndarray


def run_cfar(
    scene: Scene, land_mask: np.ndarray, false_alarm_rate: float, strip_blocks: int = STRIP_BLOCKS
) -> CfarResult:
    """Find the pixels that are too bright to be K-distributed sea clutter.

    Args:
        scene: The scene to search.
        land_mask: For each block, whether to exclude it from both detection and clutter.
        false_alarm_rate: The probability that a clutter pixel exceeds the threshold in one band.
        strip_blocks: The height of a strip in blocks, more than `HALO_BLOCKS`. A strip's thresholds use the blocks of
            its neighbours, so the result does not depend on where strips end.
    """
    rates = false_alarm_rate, max(false_alarm_rate, _GROWTH_FALSE_ALARM_RATE)
    tables = np.stack([compute_threshold_table(rate, scene.looks) for rate in rates])
    strip_tops = create_progress_bar(range(0, len(land_mask), strip_blocks), "detecting", unit="strip")
    strips = _add_halos(_iter_strips(scene, land_mask, strip_blocks))
    interior = slice(HALO_BLOCKS, -HALO_BLOCKS)
    strip_pixels, strip_maps = [], []
    for top, (strip, statistics) in zip(strip_tops, strips, strict=True):
        clutter, thresholds = (np.asarray(array)[..., interior, :] for array in compute_thresholds(statistics, tables))
        peak = statistics[_PEAK, :, interior]
        strip_pixels.append(_extract_pixels(strip.values, scene.intensity_exponent, peak, clutter, thresholds, top))
        clutter = np.where(np.isfinite(thresholds[0]), clutter, np.nan)[:, 1:-1]
        strip_maps.append(BlockMaps(strip.level, strip.peak, clutter, strip.valid_counts))
    pixels = CandidatePixels(*map(np.concatenate, zip(*strip_pixels, strict=True)))
    blocks = BlockMaps(*(np.concatenate(maps, 1)[:, : len(land_mask)] for maps in zip(*strip_maps, strict=True)))
    return CfarResult(pixels, blocks)


def _add_halos(strips: Iterator[_Strip]) -> Iterator[tuple[_Strip, np.ndarray]]:
    """Yield each strip with its statistics extended by `HALO_BLOCKS` + 1 rows of its neighbours above and below."""
    halo_size = HALO_BLOCKS + 1  # a detection in the next strip can grow one block into this one
    strip = next(strips)
    upper_halo = empty_halo = np.broadcast_to(_EMPTY_STATISTICS, strip.sea_statistics[:, :, :halo_size].shape)
    for next_strip in strips:
        lower_halo = next_strip.sea_statistics[:, :, :halo_size]
        yield strip, np.concatenate([upper_halo, strip.sea_statistics, lower_halo], 2)
        upper_halo, strip = strip.sea_statistics[:, :, -halo_size:], next_strip
    yield strip, np.concatenate([upper_halo, strip.sea_statistics, empty_halo], 2)


def _iter_strips(scene: Scene, land_mask: np.ndarray, strip_blocks: int) -> Iterator[_Strip]:
    """Yield the scene's strips. A thread reads the next one while the caller processes the current one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(_read_strip, scene, land_mask, 0, strip_blocks)
        for top in range(strip_blocks, len(land_mask), strip_blocks):
            strip = future.result()
            future = executor.submit(_read_strip, scene, land_mask, top, strip_blocks)
            yield strip
        yield future.result()


def _read_strip(scene: Scene, land_mask: np.ndarray, top: int, strip_blocks: int) -> _Strip:
    """Read the strip that starts at block row `top`. The last one is padded, so that all compile to one shape."""
    values = scene.read(top * BLOCK_SIZE, 0, strip_blocks * BLOCK_SIZE, land_mask.shape[1] * BLOCK_SIZE)
    if values.dtype.kind == "f":
        for band in values[:, : scene.shape[0] - top * BLOCK_SIZE, : scene.shape[1]]:
            band[:] = restore_thermal_noise(band)
    statistics = np.array(compute_block_statistics(values, scene.intensity_exponent))
    with np.errstate(invalid="ignore"):
        if scene.has_border_noise:
            border_mask = _find_border_noise(scene, statistics[_SUM, 0] / statistics[_COUNT, 0], top)
            np.copyto(statistics, _EMPTY_STATISTICS, where=border_mask)
        level = statistics[_SUM] / statistics[_COUNT]
    peak = statistics[_PEAK].copy()
    valid_counts = statistics[_COUNT].max(0, keepdims=True).astype(np.uint8)
    excluded_mask = np.ones(level.shape[1:], bool)
    excluded_mask[: len(land_mask) - top] = land_mask[top : top + strip_blocks]
    np.copyto(statistics, _EMPTY_STATISTICS, where=excluded_mask)
    return _Strip(values, statistics, level, peak, valid_counts)


def _find_border_noise(scene: Scene, level: np.ndarray, top: int) -> np.ndarray:
    """Mark each run of blocks from the left or right edge that are too dark to be sea, and the block after it."""
    gain = scene.compute_gains(np.array(top * BLOCK_SIZE), np.arange(level.shape[1]) * BLOCK_SIZE)[0]
    sigma0_db = DB_PER_LOG * (level - np.log(gain))
    dark_mask = ~(sigma0_db > _MAX_BORDER_NOISE_DB[scene.bands[0].name])  # includes NaN
    left_run = np.logical_and.accumulate(dark_mask, 1)
    right_run = np.logical_and.accumulate(dark_mask[:, ::-1], 1)[:, ::-1]
    return maximum_filter(left_run | right_run, (1, 3))


def _extract_pixels(
    values: np.ndarray, exponent: int, peak: np.ndarray, clutter: np.ndarray, thresholds: np.ndarray, top: int
) -> CandidatePixels:
    """Extract a strip's candidate pixels, reading only the blocks in or beside one with a detection.

    Args:
        values: The strip's pixels, of shape [bands, rows, columns].
        exponent: The power that converts them to intensities.
        peak: The maximum log intensity of each block. Like `clutter` and `thresholds`, it has one more row of blocks
            than `values` above and below.
        clutter: The mean log intensity of the sea around each block.
        thresholds: The detection and growth thresholds, of shape [2, bands, block rows, block columns].
        top: The strip's first block row in the scene.
    """
    near_detection = maximum_filter((peak > thresholds[0]).any(0), 3)
    block_rows, block_columns = np.nonzero((near_detection & (peak > thresholds[1]).any(0))[1:-1])
    tiled_values = values.reshape(len(values), -1, BLOCK_SIZE, peak.shape[-1], BLOCK_SIZE)
    blocks = tiled_values[:, block_rows, :, block_columns]  # [blocks, bands, 8, 8]
    with np.errstate(divide="ignore"):
        log_intensity = exponent * np.log(blocks.astype(np.float32))
    detection_threshold, growth_threshold = thresholds[:, :, block_rows + 1, block_columns].swapaxes(1, 2)
    block_clutter = clutter[:, block_rows + 1, block_columns].T

    block_index, dy, dx = np.nonzero((log_intensity > growth_threshold[..., None, None]).any(1))
    log_intensity = log_intensity[block_index, :, dy, dx]  # [pixels, bands]
    has_threshold = np.isfinite(growth_threshold[block_index])
    return CandidatePixels(
        rows=(top + block_rows[block_index]) * BLOCK_SIZE + dy,
        columns=block_columns[block_index] * BLOCK_SIZE + dx,
        contrast=np.where(has_threshold, log_intensity - block_clutter[block_index], -np.inf),
        is_detection=(log_intensity > detection_threshold[block_index]).any(1),
    )
