"""Detection metrics for predicted centre points against ground-truth boxes."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

MATCH_TOLERANCE = 2
"""The distance in pixels that a true positive may lie outside its box."""


class MatchedDetections(NamedTuple):
    """The detections of one image, after matching with its ground truth.

    Attributes:
        scores: [detections] confidences.
        is_true_positive: [detections] mask of those that matched a box.
        box_count: The number of ground-truth boxes.
    """

    scores: np.ndarray
    is_true_positive: np.ndarray
    box_count: int


class DetectionScores(TypedDict):
    """The metrics of a detector on a set of images, as `scores.json` stores them.

    Attributes:
        images: The number of images.
        ships: The number of ground-truth boxes.
        precision: The precision at the confidence threshold.
        recall: The recall at the confidence threshold.
        f1: The F1 score at the confidence threshold.
        average_precision: The area under the precision-recall curve, without interpolation.
    """

    images: int
    ships: int
    precision: float
    recall: float
    f1: float
    average_precision: float


def match_detections(points: np.ndarray, scores: np.ndarray, boxes: np.ndarray) -> MatchedDetections:
    """Match detections to ground-truth boxes greedily, one to one.

    In order of decreasing score, a point matches the unmatched box with the nearest centre among those that contain it.

    Args:
        points: [detections, 2] rows and columns, in pixels.
        scores: [detections] confidences.
        boxes: [boxes, 4] top, left, bottom and right, in pixels.
    """
    is_true_positive, is_unmatched = np.zeros(len(points), bool), np.ones(len(boxes), bool)
    for index in np.argsort(-scores, kind="stable"):
        point = points[index]
        contains_point = ((point >= boxes[:, :2] - MATCH_TOLERANCE) & (point <= boxes[:, 2:] + MATCH_TOLERANCE)).all(1)
        is_candidate = is_unmatched & contains_point
        if is_candidate.any():
            distances = np.linalg.norm((boxes[:, :2] + boxes[:, 2:]) / 2 - point, axis=1)
            is_unmatched[np.where(is_candidate, distances, np.inf).argmin()] = False
            is_true_positive[index] = True
    return MatchedDetections(scores, is_true_positive, len(boxes))


def compute_detection_scores(images: Sequence[MatchedDetections], threshold: float) -> DetectionScores:
    """Compute the detection metrics over a set of images. A ratio whose denominator is 0 is 0.

    Args:
        images: The result of `match_detections` for every image.
        threshold: The minimum confidence for precision, recall and F1. Average precision uses all detections.
    """
    scores = np.concatenate([image.scores for image in images])
    is_true_positive = np.concatenate([image.is_true_positive for image in images])
    box_count = sum(image.box_count for image in images)
    is_accepted = scores >= threshold
    detection_count, true_positive_count = int(is_accepted.sum()), int(is_true_positive[is_accepted].sum())
    ranked_true_positives = is_true_positive[np.argsort(-scores, kind="stable")]
    precision_at_rank = np.cumsum(ranked_true_positives) / np.arange(1, len(scores) + 1)
    return DetectionScores(
        images=len(images),
        ships=box_count,
        precision=true_positive_count / max(detection_count, 1),
        recall=true_positive_count / max(box_count, 1),
        f1=2 * true_positive_count / max(detection_count + box_count, 1),
        average_precision=float(precision_at_rank[ranked_true_positives].sum() / max(box_count, 1)),
    )
