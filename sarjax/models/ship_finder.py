"""A fully convolutional ship detector, which predicts a heatmap of centres and the shape of each ship."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from sarjax.models.layers import LayerOptions, relu

STRIDE = 4
"""The size of a cell of the output maps, in pixels of the image."""
SIZE_MULTIPLE = 32
"""The height and the width of an image must be multiples of this."""
OUTPUT_CHANNEL_COUNT = 6
"""The number of output maps."""
_PRIOR_LOGIT = -4.0  # nearly every cell is background


class ShipFinder(nn.Module):
    """An anchor-free ship detector: residual stages at strides 4 to 32, merged top-down as in a feature pyramid.

    Unlike the classifiers, it returns one array of maps, without a dict of intermediates.

    Attributes:
        widths: The number of channels of each stage.
        blocks: The number of residual blocks of each stage.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.

    References:
        Lin et al. (2017), Feature Pyramid Networks for Object Detection. Zhou et al. (2019), Objects as Points.
    """

    widths: tuple[int, ...] = (24, 48, 96, 128)
    blocks: tuple[int, ...] = (1, 1, 2, 2)
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        """Predict the maps of ship centres and shapes.

        Args:
            x: Amplitudes in [0, 1], of shape `[batch, height, width, 1]`. With four stages, the height and the width
                must be multiples of 32.
            train: Whether to use and update batch statistics.

        Returns:
            Maps of shape `[batch, height / 4, width / 4, 6]`. Channel 0 is the logit that a cell holds a ship's centre,
            channels 1 and 2 are the offset to that centre, and channels 3 to 5 encode the matrix logarithm of the
            covariance of the ship's ellipse. `sarjax.detection.detector.heatmaps` decodes them.

        Raises:
            ValueError: If `widths` and `blocks` differ in length.
        """
        if len(self.widths) != len(self.blocks):
            raise ValueError(f"widths and blocks must have the same length, got {self.widths} and {self.blocks}")
        create_conv = LayerOptions(train, self.axis_name).create_conv
        x = relu(create_conv(16, 3, stride=2, name="stem")(x))
        feature_maps = []
        for stage, (width, block_count) in enumerate(zip(self.widths, self.blocks, strict=True)):
            x = relu(create_conv(width, 3, stride=2, name=f"down{stage}")(x))
            for block in range(block_count):
                hidden = relu(create_conv(width, 3, name=f"block{stage}_{block}a")(x))
                x = relu(x + create_conv(width, 3, name=f"block{stage}_{block}b")(hidden))
            feature_maps.append(x)
        for stage in reversed(range(len(feature_maps) - 1)):
            upsampled = _upsample_nearest(create_conv(self.widths[stage], name=f"lateral{stage}")(x))
            x = relu(create_conv(self.widths[stage], 3, name=f"up{stage}")(feature_maps[stage] + upsampled))
        maps = nn.Dense(OUTPUT_CHANNEL_COUNT, kernel_init=nn.initializers.normal(0.01), name="head")(x)
        return maps + _PRIOR_LOGIT * (jnp.arange(OUTPUT_CHANNEL_COUNT) == 0)


def _upsample_nearest(x: Array) -> Array:
    """Double the height and the width of feature maps by repeating each pixel."""
    batch_size, height, width, channel_count = x.shape
    repeated = jnp.broadcast_to(x[:, :, None, :, None], (batch_size, height, 2, width, 2, channel_count))
    return repeated.reshape(batch_size, 2 * height, 2 * width, channel_count)
