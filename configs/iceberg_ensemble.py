"""The ship/iceberg ensemble of Jafari et al. (2023): 300 of 6,912 CNN features, 48 blob features, incidence angle.

    sarjax crossval --config configs/iceberg_ensemble.py --data train.json.7z

The first run downloads 0.9 GB of ImageNet weights. The paper reports 95.4% accuracy and a log loss of 0.11 on the
Kaggle data set, with folds that are not grouped by scene (--random-folds). Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import ensemble_defaults


def get_config() -> ConfigDict:
    config = ensemble_defaults()  # the paper's learners and fusion
    config.embedding.update(vgg16=True, resnet50=True, convnext="small", despeckle="lee", select=300)
    return config
