"""Transfer of pretrained weights to a network that may have other classes or bands, for fine-tuning."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from sarjax.bands import Bands
from sarjax.errors import SarjaxError
from sarjax.training.forward import Variables
from sarjax.training.imagenet import IMAGENET_MEAN, IMAGENET_STD
from sarjax.training.step import format_leaf_path

Leaves = dict[str, Any]
"""Arrays or `jax.ShapeDtypeStruct`s by their paths, such as `params/backbone/stem/kernel`."""

_STEM_PATHS = ("backbone/stem", "stem", "conv1_1")  # the first layer of each ImageNet network


class PretrainedWeights(NamedTuple):
    """The weights of a trained network.

    Attributes:
        leaves: Its flattened variables.
        bands: The bands that it was trained on, in order.
        classes: The classes of its head, in order. Empty for ImageNet, whose head is never transferred.
    """

    leaves: Leaves
    bands: Bands
    classes: tuple[str, ...]


def flatten_variables(variables: Variables) -> Leaves:
    """Return the leaves of nested variables by their paths."""
    return {format_leaf_path(path): leaf for path, leaf in jax.tree.leaves_with_path(variables)}


def replace_leaves(variables: Variables, leaves: Leaves) -> dict[str, Any]:
    """Return a copy of `variables` in which `leaves` replace the arrays with the same paths."""
    return jax.tree.map_with_path(lambda path, leaf: leaves.get(format_leaf_path(path), leaf), variables)


def convert_imagenet_weights(variables: Variables, stretched_input: bool) -> PretrainedWeights:
    """Prepare the variables of an ImageNet network for `transfer_weights`.

    Args:
        variables: The result of `ImageNetWeights.read`.
        stretched_input: Whether the new network's input is in [0, 1]. If so, ImageNet's input normalisation
            (x − mean) / std is folded into the first layer.

    Returns:
        The weights, for the bands red, green and blue.
    """
    leaves = flatten_variables(variables)
    if stretched_input:
        stem = next(path for path in _STEM_PATHS if f"params/{path}/kernel" in leaves)
        kernel = leaves[f"params/{stem}/kernel"] = leaves[f"params/{stem}/kernel"] / IMAGENET_STD[:, None]
        offset = np.einsum("hwio,i->o", kernel, IMAGENET_MEAN)
        if f"batch_stats/{stem}/mean" in leaves:
            leaves[f"batch_stats/{stem}/mean"] = leaves[f"batch_stats/{stem}/mean"] + offset
        else:
            leaves[f"params/{stem}/bias"] = leaves[f"params/{stem}/bias"] - offset
    return PretrainedWeights(leaves, ("red", "green", "blue"), ())


def transfer_weights(
    source: PretrainedWeights, shapes: Leaves, head_paths: Collection[str], bands: Bands, classes: tuple[str, ...]
) -> Leaves:
    """Select the pretrained weights that fit a new network, and adapt its first layer to the number of bands.

    Args:
        source: The pretrained weights.
        shapes: The shapes of the new network's variables.
        head_paths: The paths of its variables whose shapes depend on the number of classes. They are transferred only
            if `classes` equals `source.classes`.
        bands: The new network's bands.
        classes: The new network's classes.

    Returns:
        An array for each path of `shapes` that is transferred.

    Raises:
        SarjaxError: If a variable's shapes differ, or no variable outside the head is transferred.
    """
    transferred = {}
    for path, expected in shapes.items():
        if path not in source.leaves or (path in head_paths and source.classes != classes):
            continue
        leaf = np.asarray(source.leaves[path])
        if leaf.ndim == expected.ndim == 4 and leaf.shape[2] == len(source.bands) != expected.shape[2]:
            # A Siamese backbone has one input channel, which all bands share.
            leaf = _adapt_kernel_to_bands(leaf, source.bands, bands if len(bands) == expected.shape[2] else ("any",))
        if leaf.shape != expected.shape:
            raise SarjaxError(f"the pretrained {path} has shape {leaf.shape}, but the model needs {expected.shape}")
        transferred[path] = leaf.astype(expected.dtype)
    if not set(transferred) - set(head_paths):
        raise SarjaxError("the pretrained network shares no layer with the model")
    return transferred


def find_backbone_parameters(transferred_paths: Collection[str], head_paths: Collection[str]) -> frozenset[str]:
    """Return the value of `Recipe.frozen` for `config.train.freeze`.

    Args:
        transferred_paths: The keys of the result of `transfer_weights`.
        head_paths: The paths of the head's variables.

    Returns:
        The paths within `params` of the transferred parameters of the module named `backbone`. Without such a module,
        those of all transferred parameters outside the head.
    """
    paths = {path for path in transferred_paths if path.startswith("params/") and path not in head_paths}
    backbone_paths = {path for path in paths if path.startswith("params/backbone/")}
    return frozenset(path.removeprefix("params/") for path in backbone_paths or paths)


def _adapt_kernel_to_bands(kernel: np.ndarray, source_bands: Bands, target_bands: Bands) -> np.ndarray:
    """Give each band its source filter, or else the mean filter, scaled to keep the response to identical bands."""
    filters = [
        kernel[:, :, source_bands.index(band)] if band in source_bands else kernel.mean(2) for band in target_bands
    ]
    return np.stack(filters, 2) * len(source_bands) / len(target_bands)
