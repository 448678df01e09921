"""Recognition of radar artifacts: azimuth ambiguities and radio-frequency interference."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import map_coordinates

from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.scene.raster import Acquisition, Scene
from sarjax.targets.target import Flag, Target
from sarjax.utils.decibels import DB_PER_LOG

INTERFERENCE_RADIUS = 72
"""The columns on each side of a target that are searched for a line of interference."""

_MIN_AMBIGUITY_LOSS_DB = 17  # by which an ambiguity is weaker than its source
_AMBIGUITY_TOLERANCE = 0.03  # as a fraction of its offset
_AMBIGUITY_ORDERS = np.array([-2, -1, 1, 2])
_SWATH_MARGIN = 100  # columns
_MIN_LINE_CONTRAST_DB = 4  # above the clutter on both sides of the line
_MAX_PEAK_ABOVE_LINE_DB = 16  # a brighter target is a real object that the line crosses
_LINE_ANGLES = np.radians(np.arange(-20, 20.1, 0.5))  # from the rows, since a map projection rotates the range axis
_LINE_ROW_OFFSETS = np.array([0, -6, 6])  # of a line, and of the clutter on both sides


def compute_ambiguity_offsets(acquisition: Acquisition, column: float) -> list[float]:
    """Compute the along-track distance from a scatterer to its first azimuth ambiguities, λ·R·PRF / 2v.

    Returns:
        The distance in metres, for each swath that contains `column` of the product or ends near it.
    """
    slant_range = np.interp(column, acquisition.columns, acquisition.slant_ranges)
    return [
        acquisition.wavelength * slant_range * swath.prf / (2 * acquisition.speed)
        for swath in acquisition.swaths
        if swath.first_column - _SWATH_MARGIN <= column <= swath.last_column + _SWATH_MARGIN
    ]


def flag_ambiguities(scene: Scene, targets: Sequence[Target], block_peaks: np.ndarray) -> list[Target]:
    """Add `Flag.GHOST` to the targets that have a much brighter scatterer at the offset of an azimuth ambiguity.

    Args:
        scene: No target is flagged unless it is in radar geometry.
        targets: The targets of the scene.
        block_peaks: The highest log intensity of each block, including land, of shape [bands, rows, columns].

    Returns:
        The targets in the same order.
    """
    return [target.add_flag(Flag.GHOST) if _is_ambiguity(scene, target, block_peaks) else target for target in targets]


def _is_ambiguity(scene: Scene, target: Target, block_peaks: np.ndarray) -> bool:
    if scene.acquisition is None:
        return False
    half_size = np.sqrt(3 * np.diag(target.footprint.covariance))
    target_peaks = _find_box_peaks(block_peaks, target.center, half_size)
    for distance in compute_ambiguity_offsets(scene.acquisition, scene.origin[1] + target.col):
        for row_offset in _AMBIGUITY_ORDERS * distance / scene.spacing[0]:
            source_center = np.add(target.center, [row_offset, 0])
            source_half_size = np.add(half_size, [_AMBIGUITY_TOLERANCE * abs(row_offset), 4])
            source_peaks = _find_box_peaks(block_peaks, source_center, source_half_size)
            loss_db = DB_PER_LOG * (source_peaks[0] - target_peaks[0])
            if loss_db > _MIN_AMBIGUITY_LOSS_DB and (source_peaks > target_peaks).all():
                return True
    return False


def _find_box_peaks(block_peaks: np.ndarray, center: np.ndarray, half_size: np.ndarray) -> np.ndarray:
    """Find each band's maximum over the blocks that intersect a box of pixels."""
    top, left = np.maximum((center - half_size) // BLOCK_SIZE, 0).astype(int)
    bottom, right = np.maximum((center + half_size) // BLOCK_SIZE + 1, 0).astype(int)
    return block_peaks[:, top:bottom, left:right].max((1, 2), initial=-1e9)


def is_radio_interference(contrast_db: np.ndarray, target_mask: np.ndarray) -> bool:
    """Test whether a thin line that is not much fainter than a target extends from it in range, in one band only.

    Args:
        contrast_db: Above the clutter, centred on the target, of shape [size, 2 × INTERFERENCE_RADIUS + 1, bands].
        target_mask: The target's pixels in the central square, of shape [size, size].
    """
    radius, band_count = len(contrast_db) // 2, contrast_db.shape[-1]
    square = contrast_db[:, INTERFERENCE_RADIUS - radius : INTERFERENCE_RADIUS + radius + 1]
    target_peak = square[target_mask].max(initial=0)

    # Sample points of shape [row offsets, angles, directions, steps].
    column_offsets = np.arange(12, INTERFERENCE_RADIUS, 2) * np.array([[1], [-1]])
    rows = radius + np.tan(_LINE_ANGLES)[:, None, None] * column_offsets + _LINE_ROW_OFFSETS[:, None, None, None]
    points = np.broadcast_arrays(rows, INTERFERENCE_RADIUS + column_offsets)
    medians = [np.median(map_coordinates(band, points, order=0), -1) for band in np.moveaxis(contrast_db, -1, 0)]
    levels = np.reshape(medians, (band_count, len(_LINE_ROW_OFFSETS), -1))
    line_levels = levels[:, 0]
    line_contrasts = line_levels - levels[:, 1:].max(1)

    band, line = np.unravel_index(line_contrasts.argmax(), line_contrasts.shape)
    # A breakwater or a bridge is a line in every band.
    is_in_all_bands = band_count > 1 and line_contrasts[:, line].min() > 0.7 * line_contrasts[band, line]
    return bool(
        line_contrasts[band, line] > _MIN_LINE_CONTRAST_DB
        and target_peak - line_levels[band, line] < _MAX_PEAK_ABOVE_LINE_DB
        and not is_in_all_bands
    )
