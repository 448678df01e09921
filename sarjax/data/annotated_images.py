"""Whole images with bounding boxes: the data on which a detector is trained and evaluated."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Unpack

from sarjax.chips import Chips
from sarjax.data.options import ReadArguments, ReadOptions
from sarjax.data.readers.annotations import Box
from sarjax.data.reading import read_with_boxes
from sarjax.errors import SarjaxError
from sarjax.utils.files import StrPath
from sarjax.utils.text import normalize_name

# The labels by which splits of images are stratified. Runs store them.
_POSITIVE_LABEL, _NEGATIVE_LABEL = "with ships", "without"

# Runs store fingerprints, so this text must not follow renames in `Box`.
_BOX_FINGERPRINT_FORMAT = "Box(left={!r}, top={!r}, right={!r}, bottom={!r}, label={!r}, outline={!r})"


@dataclasses.dataclass(frozen=True)
class AnnotatedImages:
    """A detection data set.

    Attributes:
        chips: The whole images. A label says whether the image has a box.
        boxes: The boxes of each image, in pixels. An image with an empty annotation has none.
    """

    chips: Chips
    boxes: Sequence[Sequence[Box]]

    def select(self, chips: Chips) -> AnnotatedImages:
        """Return `chips`, which must be a subset of these images, with their boxes."""
        boxes_by_id = dict(zip(self.chips.ids, self.boxes, strict=True))
        return AnnotatedImages(chips, [boxes_by_id[chip_id] for chip_id in chips.ids])

    def compute_fingerprint(self) -> str:
        """Return a SHA-256 digest of the images and their boxes."""
        box_lists = ", ".join(map(_serialize_boxes, self.boxes))
        return hashlib.sha256(f"{self.chips.compute_fingerprint()} [{box_lists}]".encode()).hexdigest()


def _serialize_boxes(boxes: Sequence[Box]) -> str:
    return f"[{', '.join(_BOX_FINGERPRINT_FORMAT.format(*box) for box in boxes)}]"


def read_annotated_images(
    paths: Sequence[StrPath], classes: Sequence[str] = (), **options: Unpack[ReadArguments]
) -> AnnotatedImages:
    """Read images with COCO, Pascal VOC or YOLO annotations.

    Args:
        paths: Directories or archives with the images and their annotation files.
        classes: The classes whose boxes are kept, or empty for all.
        **options: The options of `sarjax.read`.

    Raises:
        SarjaxError: If the data cannot be read, has no boxes, or has no box of one of `classes`.
    """
    chips, all_boxes = read_with_boxes(paths, ReadOptions(**options, whole_images=True))
    source = ", ".join(map(str, paths))
    available_classes = {normalize_name(box.label) for boxes in all_boxes for box in boxes}
    if not available_classes:
        raise SarjaxError(f"{source}: contains no COCO, Pascal VOC or YOLO boxes")
    requested_classes = set(map(normalize_name, classes)) or available_classes
    if missing_classes := requested_classes - available_classes:
        raise SarjaxError(
            f"{source}: contains no box of the class {min(missing_classes)!r}, "
            f"only boxes of {', '.join(sorted(available_classes))}"
        )
    selected_boxes = [[box for box in boxes if normalize_name(box.label) in requested_classes] for boxes in all_boxes]
    labels = [_POSITIVE_LABEL if boxes else _NEGATIVE_LABEL for boxes in selected_boxes]
    return AnnotatedImages(chips.replace(labels=labels), selected_boxes)
