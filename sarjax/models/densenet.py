"""DenseNet, with the layers of torchvision's implementation."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from sarjax.models.kernels import convolve, max_pool
from sarjax.models.layers import (
    Dense,
    LayerOptions,
    Moments,
    Network,
    Norm,
    Outputs,
    compute_moments,
    fan_in_uniform,
    relu,
    require_choice,
)

# For each depth: the growth rate, and the number of layers in each dense block.
_ARCHITECTURES = {121: (32, (6, 12, 24, 16)), 161: (48, (6, 12, 36, 24))}


class DenseNet(Network):
    """The DenseNet-BC classifier, in which each layer reads the outputs of all earlier layers of its block.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.
        depth: The number of layers: 121, with a growth rate of 32, or 161, with a growth rate of 48.

    References:
        Huang et al. (2017), Densely Connected Convolutional Networks.
    """

    depth: int = 121

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`, at least 32 pixels high and wide.
            train: Whether to use and update batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding`: `[batch, 1024]` at depth 121, and
            `[batch, 2208]` at depth 161.

        Raises:
            ValueError: If `depth` is not an allowed value.
        """
        require_choice("depth", self.depth, _ARCHITECTURES)
        options = LayerOptions(train, self.axis_name)
        growth_rate, layer_counts = _ARCHITECTURES[self.depth]

        def compute_batch_moments(x: Array) -> Moments | None:
            return compute_moments(x, self.axis_name) if train else None

        def apply_conv(x: Array, features: int, size: int, name: str) -> Array:
            return convolve(x, self.param(name, fan_in_uniform, (size, size, x.shape[-1], features)), train=train)

        # Every later layer of a block normalises the same feature maps again, so their moments are computed once.
        x = relu(max_pool(options.create_conv(2 * growth_rate, 7, 2, name="stem")(x), 3, 1, train=train))
        moments = compute_batch_moments(x)
        for block, layer_count in enumerate(layer_counts):
            if block:
                x = relu(Norm(name=f"transition{block}_norm")(x, moments))
                x = nn.avg_pool(x, (2, 2), (2, 2))  # commutes with the 1×1 convolution, and is cheaper before it
                x = apply_conv(x, x.shape[-1] // 2, 1, f"transition{block}")
                moments = compute_batch_moments(x)
            for layer in range(layer_count):
                name = f"block{block}_{layer}"
                y = relu(Norm(name=f"{name}_norm")(x, moments))
                y = relu(options.create_conv(4 * growth_rate, name=f"{name}_bottleneck")(y))
                y = apply_conv(y, growth_rate, 3, name)
                x, moments = jax.tree.map(_concatenate_channels, (x, moments), (y, compute_batch_moments(y)))
        embedding = relu(Norm(name="norm")(x, moments)).mean((1, 2))
        return Dense(self.num_classes, name="classifier")(embedding), {"embedding": embedding}


def _concatenate_channels(*arrays: Array) -> Array:
    return jnp.concatenate(arrays, -1)
