"""The vision transformer, on pixels or on the features of a ResNet-50."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from sarjax.models.layers import Conv, Dense, LayerOptions, Network, Outputs, gelu
from sarjax.models.resnet import Backbone


class EncoderBlock(nn.Module):
    """A pre-normalisation transformer block.

    Attributes:
        head_count: The number of attention heads.
        class_token_only: Whether to compute only the first token, which is all that the last block must return.
    """

    head_count: int
    class_token_only: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        query_count = 1 if self.class_token_only else x.shape[1]
        tokens = nn.LayerNorm(name="norm1")(x)
        attention = nn.MultiHeadDotProductAttention(self.head_count, name="attention")
        x = x[:, :query_count] + attention(tokens[:, :query_count], tokens)
        hidden = gelu(Dense(2 * width, name="fc1")(nn.LayerNorm(name="norm2")(x)))
        return x + Dense(width, name="fc2")(hidden)


class ViT(Network):
    """The vision transformer classifier, with a class token, learned position embeddings and an MLP ratio of 2.

    The position embeddings fix the image size at initialisation.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which the ResNet's batch statistics are averaged in training, or None.
        width: The length of a token. `heads` must divide it.
        depth: The number of transformer blocks.
        heads: The number of attention heads.
        patch: The height and width of a patch, in pixels of the image or of the ResNet's feature map.
        on_resnet: Whether to take the patches from the third stage of a ResNet-50, which has a stride of 16.

    References:
        Dosovitskiy et al. (2021), An Image Is Worth 16x16 Words: Transformers for Image Recognition at Scale.
    """

    width: int = 512
    depth: int = 6
    heads: int = 8
    patch: int = 8
    on_resnet: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`.
            train: Whether to use and update the ResNet's batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, width]`, the final class token.
        """
        if self.on_resnet:
            x = Backbone(LayerOptions(train, self.axis_name), depth=50, stage_count=3, name="backbone")(x)[-1]
        x = Conv(self.width, size=self.patch, stride=self.patch, padding=0, train=train, name="patches")(x)
        x = x.reshape(x.shape[0], -1, self.width)
        class_token = self.param("class_token", nn.initializers.zeros, (self.width,))
        x = jnp.concatenate([jnp.broadcast_to(class_token, (x.shape[0], 1, self.width)), x], 1)
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        for block in range(self.depth):
            x = EncoderBlock(self.heads, class_token_only=block == self.depth - 1, name=f"block{block}")(x)
        embedding = nn.LayerNorm(name="norm")(x[:, 0])
        return Dense(self.num_classes, name="classifier")(embedding), {"embedding": embedding}
