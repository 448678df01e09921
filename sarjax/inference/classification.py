"""The classification stage of `detect`."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier
from sarjax.detection.chip_extraction import extract_chips
from sarjax.scene.raster import Scene
from sarjax.targets.target import Classification, Target
from sarjax.utils.progress import create_progress_bar

_BATCH_SIZE = 256


def classify_targets(
    scene: Scene, targets: Sequence[Target], classifier: Classifier, coverage: float | None = None
) -> list[Target]:
    """Classify the chip around each target.

    Args:
        scene: The scene.
        targets: Its geolocated targets.
        classifier: A trained classifier.
        coverage: Of the conformal prediction sets, if they are requested.

    Returns:
        The targets in the same order, with a `classification`. Its label is None for a target on no-data, and for a
        position that shows only sea.
    """
    input_spec = classifier.domain
    unclassified = Classification(
        label=None,
        probabilities=dict.fromkeys(map(str, input_spec.classes), math.nan),
        prediction_set=None if coverage is None else (),
        is_simulated=input_spec.simulated,
    )
    classifications: dict[str, Classification] = {}
    for start in create_progress_bar(range(0, len(targets), _BATCH_SIZE), "classifying", unit="batch"):
        batch = [target for target in targets[start : start + _BATCH_SIZE] if not target.is_empty]
        chips = extract_chips(scene, batch, input_spec)
        classifications.update(zip(chips.ids, _classify_chips(chips, classifier, coverage), strict=True))
    return [
        dataclasses.replace(target, classification=classifications.get(target.id, unclassified)) for target in targets
    ]


def _classify_chips(chips: Chips, classifier: Classifier, coverage: float | None) -> list[Classification]:
    if not len(chips):
        return []
    classes = list(map(str, classifier.domain.classes))
    prediction = classifier.compute_prediction(chips)
    set_masks = None if coverage is None else prediction.compute_sets(coverage)
    return [
        Classification(
            label=classes[probabilities.argmax()],
            probabilities=dict(zip(classes, probabilities.tolist(), strict=True)),
            prediction_set=None if set_masks is None else tuple(itertools.compress(classes, set_masks[index])),
            is_simulated=classifier.domain.simulated,
        )
        for index, probabilities in enumerate(prediction.probabilities)
    ]
