"""Evaluation of a ship detector on annotated images."""

import numpy as np

from sarjax.data.annotated_images import AnnotatedImages
from sarjax.detection.detector.images import convert_to_amplitude_image, is_inshore
from sarjax.detection.detector.ship_detector import CONFIDENCE_THRESHOLD, ShipDetector
from sarjax.evaluation.detection import DetectionScores, MatchedDetections, compute_detection_scores, match_detections
from sarjax.utils.progress import create_progress_bar

# The keys of the `detection` scores.
_ALL, _OFFSHORE, _INSHORE = "all", "offshore", "ports and shores"


def compute_scores_by_subset(detector: ShipDetector, images: AnnotatedImages) -> dict[str, DetectionScores]:
    """Score a detector on all the images, and separately on the offshore and the inshore ones.

    Returns:
        The scores of "all", "offshore" and "ports and shores". A subset without images is omitted.
    """
    matches_by_subset: dict[str, list[MatchedDetections]] = {_ALL: [], _OFFSHORE: [], _INSHORE: []}
    examples = zip(images.chips.pixels, images.boxes, strict=True)
    for pixels, boxes in create_progress_bar(examples, "scoring", total=len(images.chips), unit="image"):
        amplitudes = convert_to_amplitude_image(pixels, images.chips.radiometry)
        detections = detector.detect(amplitudes)
        bounds = np.reshape([(box.top, box.left, box.bottom, box.right) for box in boxes], (-1, 4))
        matches = match_detections(detections.ellipses.centers, detections.scores, bounds)
        matches_by_subset[_ALL].append(matches)
        matches_by_subset[_INSHORE if is_inshore(amplitudes, boxes) else _OFFSHORE].append(matches)
    return {
        subset: compute_detection_scores(matches, CONFIDENCE_THRESHOLD)
        for subset, matches in matches_by_subset.items()
        if matches
    }
