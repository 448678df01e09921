"""ConvNeXt, with the layers of timm's implementation."""

import enum

import flax.linen as nn
from jax import Array

from sarjax.models.layers import Conv, Dense, Network, Outputs, gelu, require_choice


class ConvNeXtSize(enum.StrEnum):
    """The values of `ConvNeXt.size`."""

    TINY = "tiny"
    SMALL = "small"


_BLOCK_COUNTS: dict[str, tuple[int, ...]] = {ConvNeXtSize.TINY: (3, 3, 9, 3), ConvNeXtSize.SMALL: (3, 3, 27, 3)}


class ConvNeXtBlock(nn.Module):
    """A residual block of a 7×7 depthwise convolution, layer normalisation, an MLP and a layer scale."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        y = nn.LayerNorm(name="norm")(Conv(width, 7, groups=width, name="depthwise")(x).reshape(-1, width))
        y = Dense(width, name="fc2")(gelu(Dense(4 * width, name="fc1")(y)))
        layer_scale = self.param("gamma", nn.initializers.constant(1e-6), (width,))
        return x + (layer_scale * y).reshape(x.shape)


class ConvNeXt(Network):
    """The ConvNeXt classifier. sarjax uses it only for embeddings, so it is not optimised for training.

    Attributes:
        num_classes: The number of classes.
        axis_name: Unused, since the network has no batch normalisation.
        size: `"tiny"`, with 3, 3, 9 and 3 blocks in its stages, or `"small"`, with 3, 3, 27 and 3.

    References:
        Liu et al. (2022), A ConvNet for the 2020s.
    """

    size: ConvNeXtSize | str = "small"

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`, at least 32 pixels high and wide.
            train: Unused, since the network has no dropout and no batch statistics.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, 768]`.

        Raises:
            ValueError: If `size` is not an allowed value.
        """
        require_choice("size", self.size, _BLOCK_COUNTS)
        x = nn.LayerNorm(name="stem_norm")(Conv(96, size=4, stride=4, padding=0, name="stem")(x))
        for stage, block_count in enumerate(_BLOCK_COUNTS[self.size]):
            if stage:
                x = nn.LayerNorm(name=f"down{stage}_norm")(x)
                x = Conv(96 * 2**stage, size=2, stride=2, padding=0, name=f"down{stage}")(x)
            for block in range(block_count):
                x = ConvNeXtBlock(name=f"stage{stage}_{block}")(x)
        embedding = nn.LayerNorm(name="norm")(x.mean((1, 2)))
        return Dense(self.num_classes, name="classifier")(embedding), {"embedding": embedding}
