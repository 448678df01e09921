"""MobileNetV2, with the layers of timm's implementation."""

import flax.linen as nn
from jax import Array

from sarjax.models.layers import Dense, LayerOptions, Network, Outputs

# For each stage: the expansion factor, the output channels, the block count and the stride of the first block.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


class InvertedResidual(nn.Module):
    """A block of a 1×1 expansion, a 3×3 depthwise convolution and a linear 1×1 projection to `width` channels."""

    options: LayerOptions
    expansion: int
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden_width = self.expansion * x.shape[-1]
        y = nn.relu6(self.options.create_conv(hidden_width, name="expand")(x)) if self.expansion > 1 else x
        y = nn.relu6(self.options.create_conv(hidden_width, 3, self.stride, groups=hidden_width, name="depthwise")(y))
        y = self.options.create_conv(self.width, name="project")(y)
        return x + y if x.shape == y.shape else y


class MobileNetV2(Network):
    """The MobileNetV2 classifier, with a width multiplier of 1.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.

    References:
        Sandler et al. (2018), MobileNetV2: Inverted Residuals and Linear Bottlenecks.
    """

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`.
            train: Whether to apply dropout at a rate of 0.2, and to use and update batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, 1280]`.
        """
        options = LayerOptions(train, self.axis_name)
        x = nn.relu6(options.create_conv(32, 3, 2, name="stem")(x))
        for stage, (expansion, width, block_count, first_stride) in enumerate(_STAGES):
            for block in range(block_count):
                stride = first_stride if block == 0 else 1
                x = InvertedResidual(options, expansion, width, stride, name=f"stage{stage}_{block}")(x)
        embedding = nn.relu6(options.create_conv(1280, name="head")(x)).mean((1, 2))
        logits = Dense(self.num_classes, name="classifier")(nn.Dropout(0.2, deterministic=not train)(embedding))
        return logits, {"embedding": embedding}
