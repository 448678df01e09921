"""The ship detector that `sarjax detect` uses.

    sarjax train --config configs/ship_detector.py --data SSDD/

It is trained on images with COCO, Pascal VOC or YOLO bounding boxes. This recipe produced the built-in weights:
docs/model-card.md.
"""

from ml_collections import ConfigDict

from sarjax.config import detector_defaults


def get_config() -> ConfigDict:
    return detector_defaults()
