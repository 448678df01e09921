"""Grad-CAM saliency maps for any Flax classifier."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.module import InterceptorContext
from jax import Array

from sarjax.training.forward import Variables, forward

_MIN_MAP_SIZE = 4  # a ResNet's last feature map of a chip is 2×2, which localises nothing


@functools.partial(jax.jit, static_argnames=("model", "code"))
def compute_grad_cam(
    model: nn.Module, variables: Variables, images: Array, class_indices: Array, code: str = ""
) -> Array:
    """Compute the Grad-CAM map (Selvaraju et al. 2017) of one class for each image.

    The map is max(0, Σₖ αₖ · Aₖ), where αₖ is the mean gradient of the class's logit with respect to channel k of A.
    A is the last square feature map of at least 4×4 that a layer returns, or without one the image. If the network
    processes each band separately, the bands' maps are summed.

    Args:
        model: A Flax classifier.
        variables: Its variables.
        images: An array of shape `[batch, height, width, bands]`.
        class_indices: The class to explain for each image, of shape `[batch]`.
        code: A key of the compilation cache, as in `Recipe`.

    Returns:
        Maps of shape `[batch, height, width]`, each divided by its maximum.
    """

    def sum_class_logits(perturbation: Array, map_index: int) -> tuple[Array, list[Array]]:
        """Add `perturbation` to one feature map, and also return all feature maps. The first is the image."""
        feature_maps = [images + perturbation if map_index == 0 else images]

        def intercept_call(method: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext) -> Any:
            output = method(*args, **kwargs)
            if _is_feature_map(output, len(images)):
                output = output + perturbation if len(feature_maps) == map_index else output
                feature_maps.append(output)
            return output

        with nn.intercept_methods(intercept_call):
            logits = forward(model, variables, feature_maps[0]).logits
        return jnp.take_along_axis(logits, class_indices[:, None], 1).sum(), feature_maps

    shapes = jax.eval_shape(lambda: sum_class_logits(jnp.zeros(()), 0)[1])
    gradient, feature_maps = jax.grad(sum_class_logits, has_aux=True)(jnp.zeros(shapes[-1].shape), len(shapes) - 1)
    band_maps = (gradient.mean((1, 2), keepdims=True) * feature_maps[-1]).sum(-1)
    saliency = jnp.maximum(band_maps.reshape(len(images), -1, *band_maps.shape[1:]).sum(1), 0)
    saliency = jax.image.resize(saliency, images.shape[:3], "bilinear")
    return saliency / jnp.maximum(saliency.max((1, 2), keepdims=True), 1e-12)


def _is_feature_map(output: object, image_count: int) -> bool:
    shape: tuple[int, ...] = getattr(output, "shape", ())
    return len(shape) == 4 and shape[0] % image_count == 0 and shape[1] == shape[2] >= _MIN_MAP_SIZE
