"""The recommended ship/iceberg classifier: compact CNNs, pooled with an SVM and LightGBM on handcrafted features.

    sarjax train --config configs/iceberg.py --data train.json.7z

It needs no pretrained weights. Model size and epochs are derived from the data set. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import stack_defaults


def get_config() -> ConfigDict:
    config = stack_defaults()
    config.data.simulator = "iceberg"
    return config
