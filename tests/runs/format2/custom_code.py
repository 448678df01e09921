"""A user's model and loss. The run `custom` records their hashes."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from sarjax.ops import stretch


class FrozenNet(nn.Module):
    num_classes: int
    width: int = 4

    @nn.compact
    def __call__(self, images, train=False):
        x = nn.Conv(self.width, (3, 3), strides=2)(stretch(images))
        return nn.Dense(self.num_classes)(nn.relu(x).max((1, 2)))


def compute_brier_loss(logits, labels):
    return jnp.sum((jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])) ** 2, -1)
