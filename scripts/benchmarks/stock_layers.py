"""A patch that builds sarjax's networks from Flax's stock layers, as the peer of `sarjax.models.kernels`."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import flax.linen as nn
import jax

from sarjax.models import kernels, layers
from sarjax.training.step import initial_state


class StockConvNorm(layers.ConvNorm):
    """`ConvNorm` as `nn.Conv` followed by `nn.BatchNorm`."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        options = {"feature_group_count": self.groups, "use_bias": False}
        x = nn.Conv(self.features, (self.size, self.size), self.stride, self.size // 2, **options)(x)
        return nn.BatchNorm(not self.train, momentum=layers.MOMENTUM, dtype=x.dtype)(x)


@contextlib.contextmanager
def use_stock_layers() -> Iterator[None]:
    """Replace sarjax's convolutions and pooling by Flax's in every function that is traced within the block."""
    initial_state.clear_cache()
    with mock.patch.object(layers, "ConvNorm", StockConvNorm), mock.patch.object(kernels, "on_cpu", lambda: False):
        yield
    initial_state.clear_cache()
