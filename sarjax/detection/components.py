"""Grouping of CFAR pixels into connected components, with suppression of side lobes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sarjax.detection.cfar import CandidatePixels
from sarjax.utils.decibels import DB_PER_LOG
from sarjax.utils.graph import label_connected_components

_MAX_GAP = 4.6  # pixels between the fragments of one target
_MIN_DETECTED_PIXELS = 2  # the impulse response is two pixels wide, so a single one is speckle
_BODY_RANGE_DB = 20  # below the peak: the first side lobes are weaker than this
_MAX_SIDE_LOBE_DISTANCE = 150  # pixels
_FIRST_SIDE_LOBE_DB = 13  # below the peak of a sinc function
_HALO_CONTRAST_DB, _MAX_HALO_SIZE = 30, 100  # a ship with this contrast can brighten a square of this many pixels
_MAX_FRAGMENT_FRACTION = 0.7  # of a large component's area; a CFAR component that covers more replaces it


class ConnectedComponent(NamedTuple):
    """The pixels, or the blocks, of one bright object.

    Attributes:
        points: Rows and columns of shape [points, 2], from the image's corner: the first pixel's centre is 0.5.
        contrast_db: The contrast of each point above the sea, which is its weight.
        cell_size: The size of the square of pixels that each point represents.
    """

    points: np.ndarray
    contrast_db: np.ndarray
    cell_size: int = 1

    @property
    def center(self) -> np.ndarray:
        """The weighted centroid, as a row and a column."""
        return np.average(self.points, 0, self.contrast_db)

    @property
    def covariance(self) -> np.ndarray:
        """The weighted [2, 2] covariance in pixels², including the extent of each cell."""
        return np.cov(self.points.T, aweights=self.contrast_db, bias=True) + np.eye(2) * self.cell_size**2 / 12


def find_components(pixels: CandidatePixels) -> list[ConnectedComponent]:
    """Group nearby pixels, and return the bright body of each group that has detections and is not a side lobe."""
    if not pixels.is_detection.any():
        return []
    points = np.stack([pixels.rows, pixels.columns], 1)
    groups = [group for group in _group_points(points) if pixels.is_detection[group].sum() >= _MIN_DETECTED_PIXELS]
    if not groups:
        return []
    contrast_db = pixels.contrast * DB_PER_LOG
    max_contrast_db = contrast_db.max(1)
    peak_indices = np.array([group[max_contrast_db[group].argmax()] for group in groups])
    side_lobe_mask = _find_side_lobes(points[peak_indices], max_contrast_db[peak_indices])
    components = []
    for group, is_side_lobe in zip(groups, side_lobe_mask, strict=True):
        if not is_side_lobe:
            band_thresholds = np.minimum(contrast_db[group].max(0) - _BODY_RANGE_DB, _BODY_RANGE_DB)
            body = group[(contrast_db[group] >= band_thresholds).any(1)]
            components.append(ConnectedComponent(points[body] + 0.5, max_contrast_db[body].clip(0.1)))
    return components


def _group_points(points: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of points that are linked by gaps of at most `_MAX_GAP`."""
    cells, cell_indices = np.unique(points // 2, axis=0, return_inverse=True)  # fewer points give far fewer pairs
    pairs = KDTree(cells).query_pairs(_MAX_GAP / 2, output_type="ndarray")
    labels = label_connected_components(len(cells), pairs)[cell_indices]
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _find_side_lobes(peaks: np.ndarray, peak_db: np.ndarray) -> np.ndarray:
    """Mark the peaks that lie on the row or column of a brighter one, under the envelope of its impulse response."""
    first, second = KDTree(peaks).query_pairs(_MAX_SIDE_LOBE_DISTANCE, output_type="ndarray").T
    off_axis_distance, on_axis_distance = np.sort(np.abs(peaks[first] - peaks[second]), 1).T
    is_aligned = off_axis_distance <= 4 + on_axis_distance / 20
    attenuation_db = _FIRST_SIDE_LOBE_DB + 20 * np.log10(np.maximum(on_axis_distance, 3) / 3)
    is_under_envelope = np.abs(peak_db[first] - peak_db[second]) > attenuation_db
    weaker_indices = np.where(peak_db[first] < peak_db[second], first, second)
    return np.isin(np.arange(len(peaks)), weaker_indices[is_aligned & is_under_envelope])


def merge_components(
    small: Sequence[ConnectedComponent], large: Sequence[ConnectedComponent]
) -> list[ConnectedComponent]:
    """Merge two lists of components, so that each object appears once.

    A large component absorbs the small ones on it, which are its bright edges and spots. It is dropped instead if it
    is the halo of a very bright ship, or if one small component already covers most of it.

    Args:
        small: The components of CFAR pixels.
        large: The components of blocks, from `find_large_components`.
    """
    if not small or not large:
        return [*small, *large]
    centers = np.array([component.center for component in small])
    areas = np.array([len(component.points) for component in small])
    peak_db = np.array([component.contrast_db.max() for component in small])
    absorbed_mask = np.zeros(len(small), bool)
    accepted_large = []
    for component in large:
        distances, _ = KDTree(component.points).query(centers, distance_upper_bound=1.5 * component.cell_size)
        overlap_mask = distances < np.inf
        area = len(component.points) * component.cell_size**2
        is_halo = area < _MAX_HALO_SIZE**2 and peak_db[overlap_mask].max(initial=0) > _HALO_CONTRAST_DB
        if not is_halo and areas[overlap_mask].max(initial=0) < _MAX_FRAGMENT_FRACTION * area:
            absorbed_mask |= overlap_mask
            accepted_large.append(component)
    return [*itertools.compress(small, ~absorbed_mask), *accepted_large]
