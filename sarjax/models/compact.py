"""A small convolutional classifier for small chips."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from sarjax.models.kernels import max_pool
from sarjax.models.layers import Dense, LayerOptions, Network, Outputs, relu


class Compact(Network):
    """A small convolutional classifier that processes all bands together.

    Each stage is a 3×3 convolution, batch normalisation, 2×2 max pooling and a ReLU. The embedding concatenates the
    global average and the global maximum of the last feature map, and a linear layer computes the logits from it.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.
        widths: The number of channels of each stage.
        dropout: The dropout rate of the embedding in training.
        sizes: Whether to add a head that regresses the ship's length and width. `train_step` trains it as an
            auxiliary task on the chips whose size is known.
    """

    widths: tuple[int, ...] = (16, 32, 64)
    dropout: float = 0.2
    sizes: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`, at least `2 ** len(widths)` pixels high and wide.
            train: Whether to apply dropout, and to use and update batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, 2 * widths[-1]]`. If `sizes` is
            true, it also has `ship_size` `[batch, 2]`: the standardised logarithms of the length and the width.
        """
        options = LayerOptions(train, self.axis_name)
        for stage, width in enumerate(self.widths):
            x = relu(max_pool(options.create_conv(width, 3, name=f"conv{stage}")(x), 2, train=train))
        embedding = jnp.concatenate([x.mean((1, 2)), x.max((1, 2))], -1)
        intermediates = {"embedding": embedding}
        if self.sizes:
            intermediates["ship_size"] = Dense(2, name="ship_size")(embedding)
        features = nn.Dropout(self.dropout, deterministic=not train)(embedding)
        return Dense(self.num_classes, name="classifier")(features), intermediates
