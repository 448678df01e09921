"""The recommended recipe for ship types: small networks, pooled with an SVM and LightGBM on descriptors.

    sarjax train --config configs/ship_type.py --data OpenSARShip/

It needs no download, and sizes itself to the data. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import stack_defaults


def get_config() -> ConfigDict:
    config = stack_defaults()
    config.descriptors.profiles = True
    return config
