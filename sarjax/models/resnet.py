"""ResNet, with the layers of torchvision's implementation. Its first stages are the backbone of other networks."""

import flax.linen as nn
from jax import Array

from sarjax.models.kernels import max_pool
from sarjax.models.layers import Dense, LayerOptions, Network, Outputs, relu, require_choice

_BLOCK_COUNTS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


class ResidualBlock(nn.Module):
    """A basic block with `width` output channels, or a bottleneck block with `4 * width`."""

    options: LayerOptions
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        create_conv = self.options.create_conv
        if self.bottleneck:
            y = relu(create_conv(self.width, name="conv1")(x))
            y = relu(create_conv(self.width, 3, self.stride, name="conv2")(y))
            y = create_conv(4 * self.width, name="conv3")(y)
        else:
            y = relu(create_conv(self.width, 3, self.stride, name="conv1")(x))
            y = create_conv(self.width, 3, name="conv2")(y)
        if x.shape != y.shape:
            x = create_conv(y.shape[-1], 1, self.stride, name="skip")(x)
        return relu(x + y)


class Backbone(nn.Module):
    """The stem and the first stages of a ResNet. It returns the feature map of each stage, at strides 4, 8, 16 and 32.

    Attributes:
        options: The options of the layers.
        depth: The depth of the whole ResNet: 18, 34 or 50.
        stage_count: The number of stages to build.
    """

    options: LayerOptions
    depth: int = 50
    stage_count: int = 4

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        require_choice("depth", self.depth, _BLOCK_COUNTS)
        x = self.options.create_conv(64, 7, 2, name="stem")(x)
        x = relu(max_pool(x, 3, 1, train=self.options.train))  # the ReLU commutes with pooling, and is cheaper after it
        feature_maps = []
        for stage, block_count in enumerate(_BLOCK_COUNTS[self.depth][: self.stage_count]):
            for block in range(block_count):
                stride = 2 if stage > 0 and block == 0 else 1
                name = f"stage{stage + 1}_{block}"
                x = ResidualBlock(self.options, 64 * 2**stage, stride, bottleneck=self.depth >= 50, name=name)(x)
            feature_maps.append(x)
        return feature_maps


class ResNet(Network):
    """The ResNet classifier. As in torchvision (version 1.5), a bottleneck block has its stride in the 3×3 layer.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.
        depth: The number of layers: 18 or 34, with basic blocks, or 50, with bottleneck blocks.

    References:
        He et al. (2016), Deep Residual Learning for Image Recognition.
    """

    depth: int = 50

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            images: Images of shape `[batch, height, width, bands]`.
            train: Whether to use and update batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding`: `[batch, 512]` at depths 18 and 34, and
            `[batch, 2048]` at depth 50.

        Raises:
            ValueError: If `depth` is not an allowed value.
        """
        feature_maps = Backbone(LayerOptions(train, self.axis_name), self.depth, name="backbone")(images)
        embedding = feature_maps[-1].mean((1, 2))
        return Dense(self.num_classes, name="classifier")(embedding), {"embedding": embedding}
