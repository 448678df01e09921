"""The fastest ship-type classifier: a calibrated ensemble of three narrow CNNs on 32×32 pixels.

    sarjax train --config configs/ship_type_fast.py --data OpenSARShip/

The model size is fixed, for quick experiments and for classifying many targets. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import stack_defaults


def get_config() -> ConfigDict:
    config = stack_defaults()
    config.descriptors.update(blobs=False, texture=False, incidence=False)
    config.learners = ("network",)
    config.model.widths = (8, 16, 32)
    config.input.size = 32
    config.predict.flips = False
    config.train.update(epochs=40, learning_rate=1e-2)
    config.fusion.folds = 3
    return config
