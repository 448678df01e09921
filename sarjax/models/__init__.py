"""Flax Linen networks.

For a classifier, which is a subclass of `Network`, `model.apply(variables, images)` returns the logits and a dict of
intermediates. The detector `ShipFinder` returns one array of maps.
"""

from sarjax.models.catalogue import BASELINES, NETWORKS
from sarjax.models.compact import Compact
from sarjax.models.convnext import ConvNeXt
from sarjax.models.densenet import DenseNet
from sarjax.models.hog_siam import HogSiam, Siamese
from sarjax.models.layers import Network
from sarjax.models.mobilenet import MobileNetV2
from sarjax.models.resnet import ResNet
from sarjax.models.ship_finder import ShipFinder
from sarjax.models.vgg import VGG16, AlexNet
from sarjax.models.vit import ViT

__all__ = [
    "BASELINES",
    "NETWORKS",
    "VGG16",
    "AlexNet",
    "Compact",
    "ConvNeXt",
    "DenseNet",
    "HogSiam",
    "MobileNetV2",
    "Network",
    "ResNet",
    "ShipFinder",
    "Siamese",
    "ViT",
]
