"""Ships as ellipses: the centroid and the covariance of each outline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sarjax.data.readers.annotations import Box

_MIN_VARIANCE = 1 / 3  # in pixels²: that of a ship 2 pixels wide


class Ellipses(NamedTuple):
    """The ships of one image.

    Attributes:
        centers: [ships, 2] rows and columns from the image's corner, so that the centre of the first pixel is 0.5.
        covariances: [ships, 2, 2] covariances of the outlines' areas, in pixels². The length or width of a rectangle
            is √12 times the standard deviation along it.
    """

    centers: np.ndarray
    covariances: np.ndarray

    @classmethod
    def from_boxes(cls, boxes: Sequence[Box]) -> Ellipses:
        """Fit an ellipse to each box's outline, or to the box itself if it has no outline."""
        moments = [_compute_moments(box) for box in boxes]
        centers = np.reshape([center for center, _ in moments], (-1, 2))
        covariances = np.reshape([covariance for _, covariance in moments], (-1, 2, 2))
        return cls(centers, covariances)

    def transform(self, matrix: np.ndarray, shift: np.ndarray) -> Ellipses:
        """Apply the affine map p ↦ matrix·p + shift, where p is a (row, column)."""
        return Ellipses(self.centers @ matrix.T + shift, matrix @ self.covariances @ matrix.T)

    def is_within(self, start: ArrayLike, stop: ArrayLike) -> np.ndarray:
        """Return a mask of the ellipses with `start` ≤ centre < `stop`. Each limit is a number or a (row, column)."""
        return np.asarray(((self.centers >= np.asarray(start)) & (self.centers < np.asarray(stop))).all(1))

    def select(self, index: np.ndarray) -> Ellipses:
        """Return the ellipses at a boolean mask or at indices."""
        return Ellipses(self.centers[index], self.covariances[index])


def _compute_moments(box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the centroid and covariance of a polygon, by summing the triangles of its edges with the box's centre."""
    corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
    box_center = np.array([box.top + box.bottom, box.left + box.right]) / 2
    edge_starts = np.array(box.polygon or corners, float)[:, ::-1] - box_center
    edge_ends = np.roll(edge_starts, -1, 0)
    double_areas = edge_starts[:, 0] * edge_ends[:, 1] - edge_starts[:, 1] * edge_ends[:, 0]  # signed
    if abs(double_areas.sum()) < 2:  # under one pixel: a point or a line
        return box_center, np.cov(edge_starts.T, bias=True) + _MIN_VARIANCE * np.eye(2)

    weights = double_areas / double_areas.sum()
    centroid = weights @ (edge_starts + edge_ends) / 3
    terms = (edge_starts, edge_ends, edge_starts + edge_ends)
    second_moment = sum(np.einsum("n,ni,nj->ij", weights, term, term) for term in terms) / 12
    variances, axes = np.linalg.eigh(second_moment - np.outer(centroid, centroid))
    variances = np.maximum(variances, _MIN_VARIANCE)  # a self-intersecting outline can give a negative variance
    return box_center + centroid, axes * variances @ axes.T
