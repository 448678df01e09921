"""The 49-feature ship/iceberg ensemble of Jafari et al. (2023): 48 blob features and the incidence angle.

    sarjax crossval --config configs/iceberg_features.py --data train.json.7z

It needs no pretrained weights, and trains in seconds. The paper reports 93.1% accuracy and a log loss of 0.17 on the
Kaggle data set. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import ensemble_defaults


def get_config() -> ConfigDict:
    config = ensemble_defaults()
    config.fusion.folds = 5
    return config
