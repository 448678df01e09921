"""Estimation of a target's length, width and orientation, from its contrast in square pixels of 10 m or more.

The keel is the line segment with the highest sum of contrast above a threshold. That threshold lies halfway between the
sea and the peak in dB, and rises under the side lobes of bright scatterers, which run along rows and columns.

A ship's beam is below the radar's resolution, so it is derived from the length. A target that is not slender keeps its
measured width.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

WINDOW_RADIUS = 36
"""Pixels around a target: enough for the longest ship, wherever along it the target was detected."""

# Fitted to the AIS sizes of OpenSARShip's GRD ships by `scripts/fit_sizes.py`.
LENGTH_SLOPE, LENGTH_BLUR = 0.95, 0.8  # length = slope × keel length − blur, in pixels
BEAM_RATIO = 0.156  # a ship's width over its length

_SIDE_LOBE_DB = 14  # below the scatterer, two pixels from it; side lobes fall with distance
_MAX_PEAK_DB = 30  # of contrast, for the threshold: one strong scatterer says nothing about the deck
_MAX_EXCESS_DB = 6  # the most that one pixel adds to a keel's score, or subtracts from it
_APPARENT_BEAM = 4.4  # pixels: the width of a typical hull in the image, whatever its true beam
_IMPULSE_RESPONSE_WIDTH = 2  # pixels
_MAX_SLENDER_RATIO, _MIN_ROUND_RATIO = 0.45, 0.75  # of the apparent width over the apparent length
_KEEL_STEP = 0.5  # pixels between samples along a keel
_KEEL_ANGLES = np.radians(np.arange(0, 180, 5))
_KEEL_OFFSETS = np.arange(-2, 3)  # pixels from the window's centre, perpendicular to a keel


class Hull(NamedTuple):
    """A target's shape, in pixels.

    Attributes:
        center: The offset in rows and columns from the centre of the window.
        axis: The unit vector along the length, in rows and columns.
        length: The extent along `axis`.
        width: The extent perpendicular to `axis`.
        area: The number of pixels.
    """

    center: np.ndarray
    axis: np.ndarray
    length: float
    width: float
    area: float


def fit_hull_to_covariance(covariance: np.ndarray, area: float) -> Hull:
    """Fit the rectangle or the ellipse that has this [2, 2] covariance, whichever is nearer to `area`."""
    variances, axes = np.linalg.eigh(covariance)
    width, length = np.sqrt(12 * np.maximum(variances, 1 / 12))
    if area > 1.025 * width * length:  # the ellipse has 1.047 times the rectangle's area
        width, length = width * 4 / np.sqrt(12), length * 4 / np.sqrt(12)
    return Hull(np.zeros(2), axes[:, 1], length, width, area)


def measure_hull(contrast: np.ndarray, peak: float) -> Hull:
    """Measure the target at the centre of a window.

    Args:
        contrast: The window in dB above the sea. It is square, with an odd size.
        peak: The highest contrast of the target itself, in dB.
    """
    threshold = min(peak, _MAX_PEAK_DB) / 2
    local_threshold = np.maximum(threshold, _compute_side_lobe_envelope(contrast))
    excess = np.clip(contrast - local_threshold, -_MAX_EXCESS_DB, _MAX_EXCESS_DB)
    coarse_keel = _find_keel(excess, _KEEL_ANGLES)

    coordinates = np.moveaxis(np.indices(contrast.shape), 0, -1) - len(contrast) // 2
    offsets = coordinates - coarse_keel.center
    longitudinal = np.abs(offsets @ coarse_keel.axis)
    transverse = np.abs(offsets @ (coarse_keel.axis[::-1] * [1, -1]))
    keel_mask = (longitudinal <= coarse_keel.length / 2 + 0.5) & (transverse <= 1)
    body_mask = (longitudinal <= coarse_keel.length / 2 + 2) & (transverse <= 4)

    # The principal axis is finer than the grid of angles, and does not follow the diagonal of a wide hull.
    body = _fit_hull_to_weights(coordinates, np.where(body_mask, excess.clip(0), 0))
    if body.length > 1.5 * body.width and abs(body.axis @ coarse_keel.axis) > 0.95:
        axis = body.axis
        keel_length = _find_keel(excess, np.array([np.arctan2(axis[1], axis[0])])).length
    else:
        axis, keel_length = coarse_keel.axis, coarse_keel.length

    # The plateau is the region that is nearly as bright as the keel. Its shape separates ships from round targets.
    plateau_threshold = max(np.median(contrast[keel_mask]) - _MAX_EXCESS_DB, threshold)
    plateau_mask = (contrast > plateau_threshold) & (np.maximum(longitudinal, transverse) <= keel_length / 2 + 2)
    plateau = _fit_hull_to_weights(coordinates, _select_connected(plateau_mask, keel_mask))
    is_round = plateau.width > max(_MIN_ROUND_RATIO * plateau.length, _APPARENT_BEAM - 1)
    if is_round or plateau.width > 3 * _APPARENT_BEAM:
        length, width = (np.sqrt(size**2 - _IMPULSE_RESPONSE_WIDTH**2) for size in (plateau.length, plateau.width))
        return plateau._replace(length=length, width=width)

    length = max(LENGTH_SLOPE * keel_length - LENGTH_BLUR, 1)
    width = BEAM_RATIO * length
    if plateau.width > _MAX_SLENDER_RATIO * plateau.length:
        width = np.clip(np.sqrt(max(plateau.width**2 - _APPARENT_BEAM**2, 0)), width, length)
    return Hull(body.center, axis, length, width, area=float(np.sum(_select_connected(excess > 0, keel_mask))))


def _compute_side_lobe_envelope(contrast: np.ndarray) -> np.ndarray:
    """Compute the envelope in dB of the side lobes of the brightest pixel in each row and in each column."""

    def compute_row_envelopes(values: np.ndarray) -> np.ndarray:
        distance = np.abs(np.arange(len(values)) - values.argmax(1)[:, None])
        envelope = values.max(1, keepdims=True) - _SIDE_LOBE_DB - 10 * np.log10(np.maximum(distance, 2) / 2)
        return np.where(distance < 2, -np.inf, envelope)

    return np.maximum(compute_row_envelopes(contrast), compute_row_envelopes(contrast.T).T)


def _find_keel(excess: np.ndarray, angles: np.ndarray) -> Hull:
    """Find the segment with the highest sum of `excess`, among those at `angles` that pass near the window's centre."""
    radius = len(excess) // 2
    directions = np.stack([np.cos(angles), np.sin(angles)])
    normals = np.stack([-np.sin(angles), np.cos(angles)])
    distances = np.arange(_KEEL_STEP / 2, radius, _KEEL_STEP) * np.array([[1], [-1]])  # forward and backward
    origins = normals[:, :, None] * _KEEL_OFFSETS
    points = radius + origins[..., None, None] + directions[:, :, None, None, None] * distances
    samples = ndimage.map_coordinates(excess, points, order=1, cval=-_MAX_EXCESS_DB)  # [angles, offsets, 2, distances]
    cumulative_sums = samples.cumsum(-1)
    scores = ndimage.convolve1d(cumulative_sums.max(-1).sum(-1), [0.25, 0.5, 0.25], axis=0, mode="nearest")
    angle_index, offset_index = np.unravel_index(scores.argmax(), scores.shape)
    forward_length, backward_length = (cumulative_sums[angle_index, offset_index].argmax(-1) + 1) * _KEEL_STEP
    axis = directions[:, angle_index]
    center = origins[:, angle_index, offset_index] + axis * (forward_length - backward_length) / 2
    return Hull(center, axis, forward_length + backward_length, width=0, area=0)


def _select_connected(mask: np.ndarray, seed_mask: np.ndarray) -> np.ndarray:
    """Keep the connected components of `mask` that overlap `seed_mask`."""
    labels, _ = ndimage.label(mask)
    return mask & np.isin(labels, labels[seed_mask])


def _fit_hull_to_weights(coordinates: np.ndarray, weights: np.ndarray) -> Hull:
    """Fit a hull to the first and second moments of an image of weights, or to one pixel if all weights are 0."""
    points, weights = coordinates[weights > 0], weights[weights > 0].astype(float)
    if not len(points):
        return fit_hull_to_covariance(np.eye(2) / 12, 1)
    covariance = np.cov(points.T, aweights=weights, bias=True) + np.eye(2) / 12
    return fit_hull_to_covariance(covariance, len(points))._replace(center=np.average(points, 0, weights))
