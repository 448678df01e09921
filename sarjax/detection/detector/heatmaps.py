"""Encoding of ships as the training targets of `ShipFinder`, its loss, and decoding of its output to detections.

The network predicts six channels on a grid of cells of `STRIDE` pixels:

| channel | value |
|---|---|
| 0 | the logit of the centre heatmap |
| 1, 2 | the offset from the cell to the ship's centre, in rows and columns |
| 3, 4, 5 | the elements (0, 0), (1, 1) and (0, 1) of the matrix logarithm of the ship's covariance |

A ship's heatmap is a Gaussian with the ship's shape, so that adjacent ships keep separate peaks. Unlike an angle, the
matrix logarithm encodes the orientation without a discontinuity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree
from scipy.special import expit, logit

from sarjax.data.resampling import resize_image
from sarjax.detection.detector.ellipses import Ellipses
from sarjax.models.ship_finder import STRIDE
from sarjax.utils.geometry import compute_squared_mahalanobis

# The channels of the training targets. `REGRESSION` corresponds to the network's channels 1 to 5.
HEATMAP, HEATMAP_WEIGHT, REGRESSION_WEIGHT = 0, 1, 2
OFFSET, LOG_COVARIANCE, REGRESSION = slice(3, 5), slice(5, 8), slice(3, 8)

_HEATMAP_COVARIANCE_SCALE = 0.3  # relative to the ship's covariance
_MIN_HEATMAP_VARIANCE = 2.2**2  # in pixels², so that the peak of the smallest ship spans a cell
_MIN_HEATMAP_VALUE = 0.01  # below it, a cell is background
_MIN_REGRESSION_HEATMAP_VALUE = 0.4  # below it, a cell has no regression loss
_HEATMAP_MASS, _MAX_HEATMAP_WEIGHT = 12, 4  # a ship's cells are weighted as if its heatmap summed to the first
_OFFSET_SCALE = 8  # pixels per unit of the offset channels
_LOG_VARIANCE_BIAS = 3.0  # a typical value, which is subtracted to centre the targets on 0
_MAX_LOG_VARIANCE = 8  # in magnitude, after subtracting the bias
_REGRESSION_LOSS_WEIGHT = 0.1
_SUPPRESSION_RADIUS = 1.2  # in standard deviations of the stronger ship, whose edge is at √3


class Detections(NamedTuple):
    """Detected ships, in descending order of score.

    Attributes:
        ellipses: Their positions and shapes.
        scores: [ships] peak values of the heatmap, from 0 to 1.
    """

    ellipses: Ellipses
    scores: np.ndarray

    def select(self, index: np.ndarray) -> Detections:
        """Return the detections at a boolean mask or at indices."""
        return Detections(self.ellipses.select(index), self.scores[index])

    def transform(self, matrix: np.ndarray, shift: np.ndarray) -> Detections:
        """Apply the affine map p ↦ matrix·p + shift, where p is a (row, column)."""
        return Detections(self.ellipses.transform(matrix, shift), self.scores)

    def select_within(self, start: np.ndarray, stop: np.ndarray) -> Detections:
        """Return the detections with `start` ≤ centre < `stop`. Each limit is a (row, column)."""
        return self.select(self.ellipses.is_within(start, stop))


def concatenate_detections(detections: Sequence[Detections]) -> Detections:
    """Join any number of sets of detections, and sort the result by descending score."""
    detections = [Detections(Ellipses.from_boxes([]), np.zeros(0)), *detections]  # `np.concatenate` needs one array
    centers = np.concatenate([ellipses.centers for ellipses, _ in detections])
    covariances = np.concatenate([ellipses.covariances for ellipses, _ in detections])
    scores = np.concatenate([scores for _, scores in detections])
    return Detections(Ellipses(centers, covariances), scores).select(np.argsort(-scores, kind="stable"))


def encode_targets(ships: Ellipses, size: int) -> np.ndarray:
    """Build the training targets of one square image.

    Args:
        ships: Its ships. Those whose centre is outside the image are ignored.
        size: Its height and width in pixels.

    Returns:
        [size / STRIDE, size / STRIDE, 8] values, indexed by `HEATMAP` and the other channel constants. Where ships
        overlap, a cell belongs to the ship whose heatmap is highest there.
    """
    cell_centers = _compute_cell_centers(size // STRIDE, size // STRIDE)
    targets = np.zeros((*cell_centers.shape[:2], REGRESSION.stop), np.float32)
    targets[..., HEATMAP_WEIGHT] = 1
    for center, covariance in zip(*ships.select(ships.is_within(0, size)), strict=True):
        offsets = center - cell_centers
        heatmap_covariance = _HEATMAP_COVARIANCE_SCALE * covariance + _MIN_HEATMAP_VARIANCE * np.eye(2)
        heatmap = np.exp(-0.5 * compute_squared_mahalanobis(offsets, heatmap_covariance))
        heatmap /= heatmap.max()
        ship_weight = min(_HEATMAP_MASS / heatmap.sum(), _MAX_HEATMAP_WEIGHT)  # equalises small and large ships
        regression_weights = np.where(heatmap > _MIN_REGRESSION_HEATMAP_VALUE, heatmap, 0)
        log_covariance = _apply_matrix_function(covariance, np.log) - _LOG_VARIANCE_BIAS * np.eye(2)

        mask = heatmap > np.maximum(targets[..., HEATMAP], _MIN_HEATMAP_VALUE)
        targets[mask, HEATMAP] = heatmap[mask]
        targets[mask, HEATMAP_WEIGHT] = 1 + heatmap[mask] * (ship_weight - 1)
        targets[mask, REGRESSION_WEIGHT] = (regression_weights / regression_weights.sum())[mask]
        targets[mask, OFFSET] = offsets[mask] / _OFFSET_SCALE
        targets[mask, LOG_COVARIANCE] = log_covariance[0, 0], log_covariance[1, 1], log_covariance[0, 1]
    return targets


def compute_heatmap_loss(maps: Array, targets: Array) -> Array:
    """Compute the quality focal loss (Li et al. 2020) of the heatmap, plus the L1 loss of the other channels.

    Args:
        maps: [batch, rows, columns, 6] outputs of the network.
        targets: [batch, rows, columns, 8] results of `encode_targets`.

    Returns:
        [batch] losses, each summed over the cells.
    """
    logits, heatmap = maps[..., 0], targets[..., HEATMAP]
    focal_loss = (jax.nn.sigmoid(logits) - heatmap) ** 2 * optax.sigmoid_binary_cross_entropy(logits, heatmap)
    l1_loss = jnp.abs(maps[..., 1:] - targets[..., REGRESSION]).sum(-1)
    l1_weight = _REGRESSION_LOSS_WEIGHT * targets[..., REGRESSION_WEIGHT]
    return (targets[..., HEATMAP_WEIGHT] * focal_loss + l1_weight * l1_loss).sum((1, 2))


def compute_center_recall(maps: Array, targets: Array) -> Array:
    """Return the fraction of the ships whose centre cell scores above 0.5, which training reports as its accuracy.

    The arguments are those of `compute_heatmap_loss`.
    """
    center_mask = targets[..., HEATMAP] == 1
    return jnp.sum(center_mask & (maps[..., 0] > 0)) / jnp.maximum(center_mask.sum(), 1)


def upsample_heatmaps(maps: np.ndarray) -> np.ndarray:
    """Convert the [rows, columns, 6] output for a half-scale image to the grid and the units of the full scale."""
    upsampled = resize_image(maps, 2 * len(maps), 2 * maps.shape[1])
    # Offsets double, and variances quadruple.
    return upsampled * np.array([1, 2, 2, 1, 1, 1]) + np.log(4) * np.array([0, 0, 0, 1, 1, 0])


def flip_heatmaps(maps: np.ndarray, row_sign: int, column_sign: int) -> np.ndarray:
    """Mirror [batch, rows, columns, 6] outputs along each axis whose sign is -1 rather than 1."""
    channel_signs = np.array([1, row_sign, column_sign, 1, 1, row_sign * column_sign], np.float32)
    return maps[:, ::row_sign, ::column_sign] * channel_signs


def average_heatmaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Average two [rows, columns, 6] outputs. The heatmap is averaged as a probability, not as a logit."""
    mean = (first + second) / 2
    mean[..., 0] = logit((expit(first[..., 0].astype(float)) + expit(second[..., 0].astype(float))) / 2)
    return mean


def decode_heatmaps(maps: np.ndarray, min_score: float) -> Detections:
    """Convert the local maxima of a heatmap to detections, and apply non-maximum suppression.

    Args:
        maps: [rows, columns, 6] outputs of the network for one image.
        min_score: The lowest value of the heatmap that gives a detection, from 0 to 1.

    Returns:
        Detections in the image's pixels.
    """
    heatmap = expit(maps[..., 0])
    peak_mask = (heatmap >= min_score) & (heatmap == maximum_filter(heatmap, 3))
    order = np.argsort(-heatmap[peak_mask], kind="stable")
    peaks = maps[peak_mask][order].astype(float)
    centers = _compute_cell_centers(*heatmap.shape)[peak_mask][order] + _OFFSET_SCALE * peaks[:, 1:3]
    log_covariances = peaks[:, [[3, 5], [5, 4]]].clip(-_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
    covariances = _apply_matrix_function(log_covariances + _LOG_VARIANCE_BIAS * np.eye(2), np.exp)
    return suppress_non_maxima(Detections(Ellipses(centers, covariances), heatmap[peak_mask][order].astype(float)))


def suppress_non_maxima(detections: Detections) -> Detections:
    """Greedily remove each detection whose centre is inside the ellipse of one with a higher score."""
    centers, covariances = detections.ellipses.centers, detections.ellipses.covariances + np.eye(2)
    search_radii = _SUPPRESSION_RADIUS * np.sqrt(np.trace(covariances, axis1=1, axis2=2))
    keep_mask = np.ones(len(centers), bool)
    for index, neighbors in enumerate(KDTree(centers).query_ball_point(centers, search_radii)):
        if keep_mask[index] and (weaker_neighbors := [neighbor for neighbor in neighbors if neighbor > index]):
            offsets = centers[weaker_neighbors] - centers[index]
            squared_distances = compute_squared_mahalanobis(offsets, covariances[index])
            keep_mask[weaker_neighbors] &= squared_distances > _SUPPRESSION_RADIUS**2
    return detections.select(keep_mask)


def _compute_cell_centers(row_count: int, column_count: int) -> np.ndarray:
    """Return the [row_count, column_count, 2] pixel coordinates of the centres of a grid's cells."""
    return (np.moveaxis(np.indices((row_count, column_count)), 0, -1) + 0.5) * STRIDE


def _apply_matrix_function(matrices: np.ndarray, function: np.ufunc) -> np.ndarray:
    """Apply a function to the eigenvalues of symmetric [..., 2, 2] matrices."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return (eigenvectors * function(eigenvalues)[..., None, :]) @ eigenvectors.swapaxes(-1, -2)
