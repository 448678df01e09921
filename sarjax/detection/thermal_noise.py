"""Inversion of thermal noise removal, which leaves clutter that no CFAR can model.

A preprocessor subtracts the noise N from the intensity I, and sets what falls below some floor F to F, to 0 or to
no-data. Over calm sea that can be half of the pixels. I is gamma speckle of mean M, so the fraction f of floored pixels
gives N + F = M·g(f), where g is the speckle's quantile function, and the median of the other pixels gives M.
"""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import gammaincinv

from sarjax.ops.sliding_cfar import BLOCK_SIZE, IW_LOOKS

_CELL_SIZE = 64  # pixels, over which the noise is treated as constant
_MIN_FLOORED_COUNT = 4  # pixels of a cell; pure speckle never repeats its minimum
_MAX_FLOORED_FRACTION = 0.95
_MIN_SPECKLED_FRACTION = 0.75  # of a cell's blocks
_SNAP_FLOOR_RANGE = (0.99e-5, 2e-5)  # SNAP's floored pixels differ slightly
_LEGACY_SNAP_FLOOR = np.float32(0.01234567890)

_PROBABILITIES = np.linspace(1e-4, 0.99, 512)
_SPECKLE_QUANTILES = (gammaincinv(IW_LOOKS, _PROBABILITIES) / IW_LOOKS).astype(np.float32)
_UNIFORM_SAMPLES = np.random.RandomState(0).random_sample((_CELL_SIZE, _CELL_SIZE)).astype(np.float32)


def restore_thermal_noise(intensity: np.ndarray) -> np.ndarray:
    """Add the estimated noise back, and resample floored pixels from the speckle's lower tail.

    Args:
        intensity: Linear values of shape [rows, columns], with 0 for no-data.

    Returns:
        A new array of the same shape. Cells without a floor are unchanged.
    """
    row_count, column_count = intensity.shape
    padding = (0, -row_count % _CELL_SIZE), (0, -column_count % _CELL_SIZE)
    padded = np.pad(intensity, padding)
    valid_mask = ~_find_no_data(np.pad(intensity, padding, "edge"))
    valid_mask[row_count:] = False
    valid_mask[:, column_count:] = False
    for top in range(0, len(padded), _CELL_SIZE):
        rows = slice(top, top + _CELL_SIZE)
        _restore_cells(_split_cells(padded[rows]), _split_cells(valid_mask[rows]))
    return padded[:row_count, :column_count]


def _split_cells(strip: np.ndarray) -> np.ndarray:
    """Return a view of one row of cells, of shape [cells, _CELL_SIZE, _CELL_SIZE]."""
    return strip.reshape(_CELL_SIZE, -1, _CELL_SIZE).swapaxes(0, 1)


def _find_no_data(intensity: np.ndarray) -> np.ndarray:
    """Mark the zeros in or beside a block of only zeros. Scattered zeros are floored pixels."""
    zero_mask = intensity == 0
    if not zero_mask.any():
        return zero_mask
    empty_columns = zero_mask.reshape(-1, BLOCK_SIZE, zero_mask.shape[1]).all(1)
    empty_blocks = empty_columns.reshape(len(empty_columns), -1, BLOCK_SIZE).all(2)
    return zero_mask & maximum_filter(empty_blocks, 3).repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1)


def _restore_cells(cells: np.ndarray, valid_mask: np.ndarray) -> None:
    """Restore the noise in the cells that have a floor, in place."""
    minimum = np.where(cells > 0, cells, np.inf).min((1, 2), keepdims=True)
    has_snap_floor = (minimum >= _SNAP_FLOOR_RANGE[0]) & (minimum < _SNAP_FLOOR_RANGE[1])
    floor = np.where(has_snap_floor, _SNAP_FLOOR_RANGE[1], minimum * 1.0001)
    floored_mask = ((cells <= floor) | (cells == _LEGACY_SNAP_FLOOR)) & valid_mask
    unfloored_mask = valid_mask & ~floored_mask
    indices = np.flatnonzero(floored_mask.sum((1, 2)) >= _MIN_FLOORED_COUNT)
    # Speckle exceeds a floor throughout a cell. What does so in only some blocks is a target on a constant background.
    min_block_counts = _MIN_SPECKLED_FRACTION * _count_marked_blocks(valid_mask[indices])
    indices = indices[_count_marked_blocks(unfloored_mask[indices]) > min_block_counts]
    if indices.size:
        cells[indices] = _invert_floor(cells[indices] - floor[indices], floored_mask[indices], unfloored_mask[indices])


def _invert_floor(excess: np.ndarray, floored_mask: np.ndarray, unfloored_mask: np.ndarray) -> np.ndarray:
    """Compute the original intensity of [cells, rows, columns] values, given as their `excess` over the floor."""
    floored_counts, unfloored_counts = floored_mask.sum((1, 2)), unfloored_mask.sum((1, 2))
    fraction = np.minimum(floored_counts / (floored_counts + unfloored_counts), _MAX_FLOORED_FRACTION)
    fraction = fraction[:, None, None].astype(np.float32)
    sorted_excess = np.sort(np.where(unfloored_mask, excess, np.inf).reshape(len(excess), -1))
    median_excess = sorted_excess[np.arange(len(excess)), unfloored_counts // 2][:, None, None]
    floor_quantile = _get_speckle_quantile(fraction)
    mean = median_excess / (_get_speckle_quantile((1 + fraction) / 2) - floor_quantile)
    lower_tail = mean * _get_speckle_quantile(fraction * _UNIFORM_SAMPLES)
    return np.where(floored_mask, lower_tail, np.where(unfloored_mask, excess + mean * floor_quantile, 0))


def _count_marked_blocks(mask: np.ndarray) -> np.ndarray:
    """Count the blocks of each cell that contain a marked pixel."""
    blocks_per_axis = _CELL_SIZE // BLOCK_SIZE
    blocks = mask.reshape(-1, blocks_per_axis, BLOCK_SIZE, blocks_per_axis, BLOCK_SIZE)
    return np.any(np.any(blocks, 2), 3).sum((1, 2))


def _get_speckle_quantile(probability: np.ndarray) -> np.ndarray:
    """Look up the quantile of speckle of mean 1, at the nearest tabulated probability."""
    indices = (probability * ((len(_PROBABILITIES) - 1) / _PROBABILITIES[-1]) + 0.5).astype(np.int32)
    return _SPECKLE_QUANTILES[indices]
