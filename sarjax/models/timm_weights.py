"""Conversion of timm's state dicts to the variables of the Flax networks."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from sarjax.models import VGG16, ConvNeXt, DenseNet, MobileNetV2, Network, ResNet

# For each stage of VGG16, the indices of its convolutions in timm's `features`.
_VGG_LAYER_INDICES = {1: (0, 2), 2: (5, 7), 3: (10, 12, 14), 4: (17, 19, 21), 5: (24, 26, 28)}
_TIMM_LEAF_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def convert_timm_tensors(model: Network, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Convert a state dict of timm to the variables of the same architecture, for RGB images.

    Args:
        model: A `ResNet`, `VGG16`, `ConvNeXt`, `DenseNet` or `MobileNetV2`.
        tensors: The state dict, in PyTorch's layout.

    Returns:
        The Flax variable collections, as float32 NumPy arrays.

    Raises:
        KeyError: If a tensor is missing.
        ValueError: If a tensor has the wrong shape, or does not belong to `model`.
    """
    shapes = jax.eval_shape(model.init, jax.random.key(0), jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32))
    translate_name = _NAME_TRANSLATORS[type(model)]
    unused_names = {name for name in tensors if not name.endswith("num_batches_tracked")}

    def convert_tensor(path: jax.tree_util.KeyPath, expected: jax.ShapeDtypeStruct) -> np.ndarray:
        *modules, leaf = (entry.key for entry in path[1:])
        if not modules:  # DenseNet stores the kernels that have no batch normalisation under their layer's name
            modules, leaf = [leaf], "kernel"
        name = f"{translate_name('/'.join(modules), leaf)}.{_TIMM_LEAF_NAMES.get(leaf, leaf)}"
        unused_names.discard(name)
        tensor = tensors[name]
        if leaf == "kernel":
            tensor = tensor.transpose(2, 3, 1, 0) if expected.ndim == 4 else tensor.reshape(len(tensor), -1).T
        if tensor.shape != expected.shape:
            raise ValueError(f"tensor {name} must have shape {expected.shape} in Flax's layout, got {tensor.shape}")
        return tensor.astype(np.float32, copy=False)

    variables = jax.tree.map_with_path(convert_tensor, shapes)
    if unused_names:
        raise ValueError(f"tensor {min(unused_names)} does not belong to {type(model).__name__}")
    return variables


def _apply_substitutions(name: str, rules: Mapping[str, str]) -> str:
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def _translate_resnet_name(module: str, leaf: str) -> str:
    rules = {"backbone/": "", "stem": "conv1", r"stage(\d)_(\d+)/": r"layer\1.\2.", "classifier": "fc"}
    name = _apply_substitutions(module, rules | {"skip": "downsample.0"})
    return name if leaf == "kernel" else _apply_substitutions(name, {"conv": "bn", r"downsample\.0": "downsample.1"})


def _translate_vgg_name(module: str, leaf: str) -> str:
    if match := re.fullmatch(r"conv(\d)_(\d)", module):
        return f"features.{_VGG_LAYER_INDICES[int(match[1])][int(match[2]) - 1]}"
    return "head.fc" if module == "classifier" else f"pre_logits.{module}"


def _translate_convnext_name(module: str, leaf: str) -> str:
    rules = {
        "^stem$": "stem.0",
        "stem_norm": "stem.1",
        r"down(\d)$": r"stages.\1.downsample.1",
        r"down(\d)_norm": r"stages.\1.downsample.0",
        r"stage(\d)_(\d+)": r"stages.\1.blocks.\2",
        "/depthwise": ".conv_dw",
        "/fc": ".mlp.fc",
        "/": ".",
        "^norm": "head.norm",
        "classifier": "head.fc",
    }
    return _apply_substitutions(module, rules)


def _translate_densenet_name(module: str, leaf: str) -> str:
    if match := re.fullmatch(r"block(\d)_(\d+)(.*)", module):
        layers = {"_norm": "norm1", "_bottleneck": "conv1" if leaf == "kernel" else "norm2", "": "conv2"}
        return f"features.denseblock{int(match[1]) + 1}.denselayer{int(match[2]) + 1}.{layers[match[3]]}"
    rules = {
        "^stem": "features.conv0" if leaf == "kernel" else "features.norm0",
        "^norm": "features.norm5",
        r"^(transition\d)$": r"features.\1.conv",
        r"^(transition\d)_norm": r"features.\1.norm",
    }
    return _apply_substitutions(module, rules)


def _translate_mobilenet_name(module: str, leaf: str) -> str:
    # Each layer has two names in timm: of its convolution, and of its batch normalisation.
    layers = {"stem": ("conv_stem", "bn1"), "head": ("conv_head", "bn2"), "classifier": ("classifier", "classifier")}
    block = ""
    if match := re.fullmatch(r"stage(\d)_(\d)/(\w+)", module):
        block, module = f"blocks.{match[1]}.{match[2]}.", match[3]
        layers = {"expand": ("conv_pw", "bn1"), "depthwise": ("conv_dw", "bn2"), "project": ("conv_pwl", "bn3")}
        if match[1] == "0":  # the first stage has no expansion layer
            layers = {"depthwise": ("conv_dw", "bn1"), "project": ("conv_pw", "bn2")}
    convolution, norm = layers[module]
    return block + (convolution if leaf == "kernel" else norm)


_NAME_TRANSLATORS: dict[type, Callable[[str, str], str]] = {
    ResNet: _translate_resnet_name,
    VGG16: _translate_vgg_name,
    ConvNeXt: _translate_convnext_name,
    DenseNet: _translate_densenet_name,
    MobileNetV2: _translate_mobilenet_name,
}
"""For each network, the function from a Flax module path and variable name to the name of timm's module."""
