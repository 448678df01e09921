"""The built-in classifier networks, by name."""

from collections.abc import Callable
from functools import partial

from sarjax.models.compact import Compact
from sarjax.models.densenet import DenseNet
from sarjax.models.hog_siam import HogSiam, Siamese
from sarjax.models.layers import Network
from sarjax.models.mobilenet import MobileNetV2
from sarjax.models.resnet import ResNet
from sarjax.models.vgg import VGG16, AlexNet
from sarjax.models.vit import ViT

BASELINES: dict[str, Callable[..., Network]] = {
    "resnet18": partial(ResNet, depth=18),
    "resnet34": partial(ResNet, depth=34),
    "resnet50": partial(ResNet, depth=50),
    "densenet121": partial(DenseNet, depth=121),
    "densenet161": partial(DenseNet, depth=161),
    "vgg16": VGG16,
    "mobilenet_v2": MobileNetV2,
    "alexnet": AlexNet,
    "vit": ViT,
    # The paper does not specify its transformers' dimensions. These match its parameter counts.
    "resnet50_vit": partial(ViT, width=192, depth=4, heads=3, patch=1, on_resnet=True),
    "siamese_mul": Siamese,
    "siamese_bilinear": partial(Siamese, bilinear=True),
}
"""The constructors of the networks that Xie et al. (2023), Table 1, compare with `HogSiam`, by name.

Each takes `num_classes` and the network's other fields: `BASELINES["resnet18"](num_classes=4)`.
"""

NETWORKS: dict[str, Callable[..., Network]] = {**BASELINES, "hog_siam": HogSiam, "compact": Compact}
"""The constructors of all built-in classifiers, by name: those of `BASELINES`, `hog_siam` and `compact`.

`config.model.name` is one of these names, `ship_finder`, or the name of a registered module.
"""
