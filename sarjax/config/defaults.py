"""Every setting and its default value. The recipes in `configs/` override these defaults.

The manual's reference of settings is generated from this file: the comment directly above a key documents it, and the
nesting of a dict literal gives its dotted key.
"""

import enum
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict


class ModelTypeName(enum.StrEnum):
    """The model types: the values of `config.kind`."""

    NETWORK = "network"
    ENSEMBLE = "ensemble"
    DETECTOR = "detector"


_NETWORK_SETTINGS: dict[str, Any] = {
    # The model type, which the recipe fixes.
    "kind": "network",
    # The name in reports and in the default run directory; empty for the name of the config file.
    "name": "",
    # The random seed of initialisation, shuffling, augmentation and the learners, from 0 to 999999.
    "seed": 0,
    # The selection and the split of the chips.
    "data": {
        # The fraction of the chips that `train` holds out for testing, at least 0 and below 1.
        "test_fraction": 0.25,
        # The number of folds of `crossval`, at least 2.
        "folds": 5,
        # Whether all chips of a group (a vessel or a scene) stay in the same split and fold.
        "grouped": True,
        # The random seed of the test split, the folds, `data.limits` and the simulator, at least 0.
        "split_seed": 0,
        # Whether to use the data set's predefined split, if it has one.
        "given_split": True,
        # The classes to train on; empty for those of `data.protocol`, or else the data set's default classes.
        "classes": (),
        # A mapping from a label, or a glob pattern such as `*tanker*`, to its new label.
        "rename": {},
        # A published class selection for OpenSARShip: `opensarship3`, `opensarship6_ais`, or empty for none.
        "protocol": "",
        # The Sentinel-1 product type of the OpenSARShip chips to use: `grd`, `slc`, or empty for both.
        "product": "",
        # The maximum number of groups to sample from each data set, in the order of the data sets; 0 for no limit.
        "limits": (),
        # Whether to convert chips in dB to 8-bit display values, so that they can be combined with 8-bit data sets.
        "stretch": False,
        # The pixel size in metres that chips are resampled to; 0 for 10 m, or the chips' pixel size if it is coarser.
        "pixel_size": 0.0,
        # The task to simulate if there is no data set: `ship_type`, `easy_ship_type` or `iceberg`.
        "simulator": "ship_type",
        # The number of chips to simulate if there is no data set.
        "simulated_chips": 480,
    },
    # The network; every key other than `name` is passed to its Flax module.
    "model": {
        # The name of a built-in network, or of a registered Flax module.
        "name": "hog_siam",
    },
    # The preprocessing of chips into network inputs.
    "input": {
        # The height and width of the input in pixels, at least 32; in an ensemble, 0 derives it from the data.
        "size": 64,
        # Whether to crop chips at `data.pixel_size` and keep their calibration, instead of resizing and stretching.
        "native": False,
    },
    # The data augmentation during training.
    "augment": {
        # Whether to flip chips horizontally and vertically at random.
        "flip": False,
        # The maximum random translation in pixels, at least 0 and below `input.size`.
        "shift": 0,
    },
    # The test-time augmentation.
    "predict": {
        # Whether to average the predictions over the four combinations of horizontal and vertical flips.
        "flips": False,
    },
    # The optimisation of the network.
    "train": {
        # The number of epochs, at least 1; in an ensemble, 0 derives it from the size of the data set.
        "epochs": 20,
        # The number of chips in a batch over all devices, a multiple of the device count.
        "batch_size": 32,
        # The learning rate, or its peak with `train.cosine`; above 0.
        "learning_rate": 1e-4,
        # Whether to warm the learning rate up over the first 10% of the steps and then decay it to 0 along a cosine.
        "cosine": False,
        # The coefficient of weight decay; 0 for an optimiser without a `weight_decay` parameter.
        "weight_decay": 0.0,
        # The name of an Optax optimiser, or of a registered one.
        "optimizer": "adamw",
        # The loss function: `cross_entropy`, `focal`, or the name of a registered one.
        "loss": "cross_entropy",
        # The probability mass of the target that is spread uniformly over the classes, at least 0 and below 1.
        "label_smoothing": 0.0,
        # Whether to weight the loss by inverse class frequency, which also applies to the learners and the fusion.
        "class_weights": False,
        # Whether to sample every class equally often; it cannot be combined with `train.class_weights`.
        "balanced_sampling": False,
        # The initial weights: a run directory, `imagenet`, `imagenet:FOLDER` for local files, or empty for random.
        "init": "",
        # Whether to freeze the backbone at the weights of `train.init`.
        "freeze": False,
        # The fraction of the training chips held out to select the best epoch, below 1; 0 keeps the last epoch.
        "validation_fraction": 0.0,
        # The validation metric that selects the best epoch: `log_loss`, `accuracy`, `balanced_accuracy`, `macro_f1`,
        # `weighted_f1` or `weighted_precision`.
        "best_by": "log_loss",
        # The floating-point type of the arithmetic during training: `float32` or `bfloat16`.
        "precision": "float32",
        # The interval between checkpoints, in seconds.
        "checkpoint_seconds": 30.0,
    },
}

_ENSEMBLE_SETTINGS: dict[str, Any] = {
    # The model type, which the recipe fixes.
    "kind": "ensemble",
    # The base learners: any of `network`, `mlp`, `lightgbm`, `catboost`, `xgboost`, `random_forest`, `knn`, `svm` and
    # the names of registered learners.
    "learners": ("mlp", "lightgbm", "catboost"),
    # The handcrafted features.
    "descriptors": {
        # Whether to use the intensity statistics and the shape of each chip's largest CFAR blob.
        "blobs": True,
        # The CFAR false-alarm rates, each between 0 and 1; the blob features are computed for each.
        "false_alarm_rates": (0.1,),
        # Whether to compute the blob features on a centre crop at `data.pixel_size`, instead of the original chip.
        "native": False,
        # Whether to use brightness profiles: order statistics of the pixels of the blurred centre crop.
        "profiles": False,
        # Whether to use multi-scale texture features from first and second derivatives.
        "texture": False,
        # Whether to use the incidence angle.
        "incidence": True,
    },
    # The features from neural networks.
    "embedding": {
        # Whether to use the 4,096 features of VGG16 with ImageNet weights.
        "vgg16": False,
        # Whether to use the 2,048 features of ResNet-50 with ImageNet weights.
        "resnet50": False,
        # The ConvNeXt variant with ImageNet weights whose 768 features to use: `small`, `tiny`, or empty for none.
        "convnext": "",
        # The speckle filter that precedes the ImageNet networks: `lee`, `bilateral` or `none`.
        "despeckle": "lee",
        # A directory that contains the ImageNet weights; empty to download them from huggingface.co.
        "weights": "",
        # Whether to train the network of `model` and use its embedding.
        "network": False,
        # A run directory whose trained network provides an embedding; empty for none.
        "run": "",
        # The number of embedding features to select by mutual information with the label, at least 1.
        "select": 300,
    },
    # The combination of the learners' probabilities.
    "fusion": {
        # The fusion model: `tree` for a decision tree, or `pool` for a log-linear pool.
        "method": "tree",
        # The number of inner folds whose out-of-fold predictions train the fusion, at least 2; 0 derives it from the
        # size of the data set.
        "folds": 3,
        # The minimum fraction of the training chips in a leaf of the decision tree, between 0 and 0.5.
        "min_leaf": 0.05,
        # Whether to refit the learners on all training chips, instead of averaging those of the inner folds.
        "refit": True,
    },
}

LEARNER_SETTINGS: dict[str, dict[str, Any]] = {
    # A multilayer perceptron with one hidden layer.
    "mlp": {
        # The number of hidden units.
        "hidden": 96,
        # The coefficient of the L2 penalty on the weights of the hidden layer.
        "l2": 0.01,
        # The dropout rate after the hidden layer, at least 0 and below 1.
        "dropout": 0.2,
        # Adam's initial learning rate, which decays linearly to 0.
        "learning_rate": 1e-3,
        # The number of epochs.
        "epochs": 50,
    },
    # LightGBM; any other parameter of `lightgbm.train` is allowed too.
    "lightgbm": {
        # The number of boosting rounds; 0 derives it from the size of the data set.
        "num_iterations": 200,
        # The shrinkage of each tree, above 0.
        "learning_rate": 0.05,
        # The maximum number of leaves of a tree, at least 2; 0 derives it from the size of the data set.
        "num_leaves": 31,
        # The maximum depth of a tree; -1 for no limit.
        "max_depth": 6,
        # The minimum number of training chips in a leaf.
        "min_child_samples": 20,
        # The fraction of the features that is sampled for each tree, above 0 and at most 1.
        "feature_fraction": 0.9,
    },
    # CatBoost; any other parameter of `CatBoostClassifier` is allowed too.
    "catboost": {
        # The number of boosting rounds.
        "iterations": 500,
        # The depth of each tree, at most 16.
        "depth": 6,
        # The shrinkage of each tree, above 0.
        "learning_rate": 0.2,
        # The number of candidate split thresholds of each feature.
        "border_count": 125,
    },
    # XGBoost, which needs the `xgboost` extra; any other parameter of `XGBClassifier` is allowed too.
    "xgboost": {
        # The number of boosting rounds.
        "n_estimators": 200,
        # The shrinkage of each tree, above 0.
        "learning_rate": 0.05,
    },
    # A random forest; any other parameter of scikit-learn's `RandomForestClassifier` is allowed too.
    "random_forest": {
        # The number of trees.
        "n_estimators": 200,
        # The minimum number of training chips in a leaf.
        "min_samples_leaf": 2,
    },
    # A k-nearest-neighbours classifier.
    "knn": {
        # The number of neighbours, at least 1.
        "n_neighbors": 15,
        # The weight of a neighbour's vote: `uniform`, or `distance` for its inverse distance.
        "weights": "uniform",
        # The distance metric: `euclidean`, `manhattan`, `chebyshev` or `cosine`.
        "metric": "euclidean",
    },
    # One-versus-rest support vector machines with Platt scaling.
    "svm": {
        # The inverse strength of the regularisation, above 0.
        "C": 1.0,
        # The kernel: `rbf`, `linear` or `poly`.
        "kernel": "rbf",
        # The coefficient of the `rbf` and `poly` kernels; 0 for 1 / the number of features.
        "gamma": 0.0,
        # The degree of the `poly` kernel.
        "degree": 3,
        # The constant term of the `poly` kernel.
        "coef0": 0.0,
        # The approximate size of a random subsample to train on, since training time is quadratic; 0 for all chips.
        "max_chips": 0,
    },
}

_DETECTOR_SETTINGS: dict[str, Any] = {
    # The model type, which the recipe fixes.
    "kind": "detector",
    # The name in reports and in the default run directory; empty for the name of the config file.
    "name": "",
    # The random seed of initialisation, cropping and augmentation.
    "seed": 0,
    # The selection and the split of the annotated images.
    "data": {
        # The fraction of the images that is held out for testing, at least 0 and below 1.
        "test_fraction": 0.15,
        # The random seed of the test split, at least 0.
        "split_seed": 0,
        # Whether to use the data set's predefined split, if it has one.
        "given_split": True,
        # The annotation categories whose boxes are ships; empty for all.
        "classes": (),
    },
    # The network; every key other than `name` is passed to its Flax module.
    "model": {
        # `ship_finder`, or the name of a registered Flax module with the same output maps.
        "name": "ship_finder",
    },
    # The network's input during training.
    "input": {
        # The height and width of a training crop in pixels, a multiple of the network's total stride.
        "size": 160,
    },
    # The data augmentation during training.
    "augment": {
        # The minimum and the maximum zoom factor of a crop, both above 0.
        "scales": (0.3, 1.45),
    },
    # The optimisation of the network.
    "train": {
        # The number of epochs, at least 1; an epoch has as many crops as there are training images.
        "epochs": 300,
        # The number of crops in a batch over all devices, a multiple of the device count.
        "batch_size": 12,
        # The peak learning rate of the cosine schedule, above 0.
        "learning_rate": 3e-3,
        # The coefficient of AdamW's weight decay.
        "weight_decay": 0.05,
        # The initial weights: a detector's run directory, `built_in`, or empty for random.
        "init": "",
        # The floating-point type of the arithmetic during training: `float32` or `bfloat16`.
        "precision": "float32",
        # The interval between checkpoints, in seconds.
        "checkpoint_seconds": 60.0,
    },
}


def network_defaults() -> ConfigDict:
    """Return the default config of a single network classifier."""
    return ConfigDict(_NETWORK_SETTINGS)


def ensemble_defaults() -> ConfigDict:
    """Return the default config of an ensemble: the learners and the fusion of Jafari et al. (2023).

    The network's settings apply only if `learners` or `embedding` uses a network.
    """
    config = ConfigDict(_NETWORK_SETTINGS | _ENSEMBLE_SETTINGS | LEARNER_SETTINGS)
    config.data.update(folds=10, simulator="iceberg")
    return config


def stack_defaults() -> ConfigDict:
    """Return the base config of the recommended recipes: compact networks, an SVM and LightGBM in a log-linear pool.

    The model of every inner fold is retained. `classifiers.sizing` derives the settings that are 0 or empty here.
    """
    config = ensemble_defaults()
    config.data.update(folds=5, simulator="ship_type")
    config.learners = ("network", "svm", "lightgbm")
    config.descriptors.update(false_alarm_rates=(0.1, 0.03, 0.003), native=True, texture=True)
    config.model = {
        # The name of a built-in network, or of a registered Flax module.
        "name": "compact",
        # The number of channels of each stage; empty derives them from the size of the data set.
        "widths": (),
        # The dropout rate before the classification layer, at least 0 and below 1.
        "dropout": 0.2,
        # Whether to regress the vessel's length and width as an auxiliary task.
        "sizes": True,
    }
    config.input.update(size=0, native=True)
    config.augment.update(flip=True, shift=2)
    config.predict.flips = True
    config.train.update(epochs=0, learning_rate=6e-3, cosine=True, weight_decay=0.05)
    config.lightgbm = {
        # The number of boosting rounds; 0 derives it from the size of the data set.
        "num_iterations": 0,
        # The shrinkage of each tree, above 0.
        "learning_rate": 0.04,
        # The maximum number of leaves of a tree, at least 2; 0 derives it from the size of the data set.
        "num_leaves": 0,
        # The fraction of the features that is sampled for each tree, above 0 and at most 1.
        "feature_fraction": 0.25,
        # Whether to evaluate only one random threshold of each feature for a split (extremely randomised trees).
        "extra_trees": True,
        # The maximum number of histogram bins of a feature.
        "max_bin": 63,
    }
    config.svm.update(C=4.0, max_chips=4000)
    config.fusion.update(method="pool", folds=0, refit=False)
    return config


def detector_defaults() -> ConfigDict:
    """Return the default config of a ship detector."""
    return ConfigDict(_DETECTOR_SETTINGS)


DEFAULTS: dict[str, Callable[[], ConfigDict]] = {
    ModelTypeName.NETWORK: network_defaults,
    ModelTypeName.ENSEMBLE: ensemble_defaults,
    ModelTypeName.DETECTOR: detector_defaults,
}
"""The factory of the default config for each value of `config.kind`."""
