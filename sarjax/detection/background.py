"""The background level of the sea over kilometres, and detection of targets that exceed the CFAR's window."""

import warnings

import numpy as np
from scipy import ndimage

from sarjax.detection.components import ConnectedComponent
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.utils.decibels import DB_PER_LOG

_CELL_SIZE = 16  # blocks
_MEDIAN_RADIUS = 7  # cells: 9 km in IW, so that an iceberg of 10 km covers less than half of the filter
_MIN_CONTRAST_DB = 6  # of a large target's blocks above the sea
_MIN_BLOCK_COUNT = 20
_MIN_SEA_FRACTION = 0.6  # of a large target's surroundings; with less, it is a shore that the land mask missed
_RING_RADIUS = 3  # blocks around a large target that are its surroundings
_EDGE_DROP_DB = 6  # an adjacent block that is at most this much darker than a large target belongs to it


def estimate_sea_level(level: np.ndarray, sea_mask: np.ndarray) -> np.ndarray:
    """Estimate the sea's log intensity at each block, as a wide and smooth median.

    Args:
        level: The mean log intensity of each block, of shape [bands, rows, columns], with NaN for no-data.
        sea_mask: Which blocks are sea, of shape [rows, columns]. If none is, all are used.

    Returns:
        A finite array with the shape of `level`.
    """
    sea_levels = np.where(sea_mask if sea_mask.any() else True, level, np.nan)
    cell_medians = _compute_cell_medians(sea_levels)
    row_weights = _compute_interpolation_weights(sea_mask.shape[0], cell_medians.shape[1])
    column_weights = _compute_interpolation_weights(sea_mask.shape[1], cell_medians.shape[2])
    smoothed = [_filter_cell_medians(cells, blocks) for cells, blocks in zip(cell_medians, sea_levels, strict=True)]
    return np.stack([row_weights @ cells @ column_weights.T for cells in smoothed])


def _compute_cell_medians(levels: np.ndarray) -> np.ndarray:
    """Compute the median of every second row and column of blocks in each cell, ignoring NaN."""
    band_count, row_count, column_count = levels.shape
    padding = (0, 0), (0, -row_count % _CELL_SIZE), (0, -column_count % _CELL_SIZE)
    padded = np.pad(levels, padding, constant_values=np.nan)
    grid_shape = padded.shape[1] // _CELL_SIZE, padded.shape[2] // _CELL_SIZE
    cells = padded.reshape(band_count, grid_shape[0], _CELL_SIZE, grid_shape[1], _CELL_SIZE)[:, :, ::2, :, ::2]
    sorted_levels = np.sort(cells.swapaxes(2, 3).reshape(band_count, *grid_shape, -1))  # NaN comes last
    median_indices = np.isfinite(sorted_levels).sum(-1, keepdims=True) // 2
    return np.take_along_axis(sorted_levels, median_indices, -1)[..., 0]


def _filter_cell_medians(cells: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Fill NaN cells from their nearest neighbour, and apply a median filter. Without any cell, use all `blocks`."""
    missing_mask = np.isnan(cells)
    if missing_mask.all():
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the band may be all no-data
            return np.full(cells.shape, np.nan_to_num(np.nanmedian(blocks)), np.float32)
    nearest_indices = ndimage.distance_transform_edt(missing_mask, return_distances=False, return_indices=True)
    padded = np.pad(cells[tuple(nearest_indices)], _MEDIAN_RADIUS, "symmetric")
    interior = slice(_MEDIAN_RADIUS, -_MEDIAN_RADIUS)
    return ndimage.median_filter(padded, 2 * _MEDIAN_RADIUS + 1)[interior, interior]


def _compute_interpolation_weights(block_count: int, cell_count: int) -> np.ndarray:
    """Compute the [blocks, cells] matrix that interpolates linearly between the centres of the cells."""
    positions = ((np.arange(block_count) + 0.5) / _CELL_SIZE - 0.5).clip(0, cell_count - 1)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(cell_count)), 0).astype(np.float32)


def find_large_components(level: np.ndarray, sea_level: np.ndarray, sea_mask: np.ndarray) -> list[ConnectedComponent]:
    """Find bright areas that are at least 24 pixels wide and surrounded by sea, such as tabular icebergs.

    Args:
        level: The mean log intensity of each block, of shape [bands, rows, columns].
        sea_level: The result of `estimate_sea_level`.
        sea_mask: Which blocks are sea, of shape [rows, columns].

    Returns:
        Components whose points are blocks, with equal weights.
    """
    contrast_db = DB_PER_LOG * np.fmax.reduce(level - sea_level)
    bright_mask = sea_mask & (contrast_db > _MIN_CONTRAST_DB)
    labels, _ = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(bright_mask, 3), 3))  # after an opening
    components = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        window = tuple(slice(max(axis.start - _RING_RADIUS, 0), axis.stop + _RING_RADIUS) for axis in box)
        target_mask = _segment_large_target(labels[window] == label, contrast_db[window], sea_mask[window])
        if target_mask is not None:
            blocks = np.argwhere(target_mask) + [axis.start for axis in window]
            components.append(ConnectedComponent((blocks + 0.5) * BLOCK_SIZE, np.ones(len(blocks)), BLOCK_SIZE))
    return components


def _segment_large_target(candidate: np.ndarray, contrast_db: np.ndarray, sea_mask: np.ndarray) -> np.ndarray | None:
    """Return the mask with its holes and bright edge added, or None if it is small or not enclosed by darker sea."""
    if candidate.sum() < _MIN_BLOCK_COUNT:
        return None
    body = ndimage.binary_fill_holes(candidate)
    dilated = ndimage.binary_dilation(body)
    ring = ndimage.binary_dilation(body, iterations=_RING_RADIUS) & ~dilated
    sea_ring = ring & sea_mask
    body_db = np.nanmedian(contrast_db[body])
    is_enclosed = sea_ring.sum() > _MIN_SEA_FRACTION * ring.sum()
    if is_enclosed and body_db - np.median(contrast_db[sea_ring]) > _MIN_CONTRAST_DB:
        return body | (dilated & (contrast_db > max(body_db - _EDGE_DROP_DB, body_db / 2)))
    return None
