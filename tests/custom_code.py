"""A user's model, loss and optimiser, which import nothing from sarjax."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax


class Net(nn.Module):
    num_classes: int
    width: int = 4
    dropout: float = 0.1

    @nn.compact
    def __call__(self, images, train=False):
        x = nn.Conv(self.width, (3, 3), strides=2, use_bias=False)(images)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)).max((1, 2))
        return nn.Dense(self.num_classes)(nn.Dropout(self.dropout, deterministic=not train)(x))


def compute_squared_error(logits, labels):
    return jnp.sum((jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])) ** 2, -1)


zero_optimizer = optax.set_to_zero()
