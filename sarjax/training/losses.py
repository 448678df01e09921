"""Loss functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array

Loss = Callable[[Array, Array], Array]
"""A function from logits `[batch, classes]` and class indices `[batch]` to the loss of each example, `[batch]`."""

_TYPICAL_SHIP_SIZE = (130, 20)  # length and width in metres
_LOG_SIZE_STD = 0.4
_SIZE_LOSS_WEIGHT = 2


def cross_entropy(logits: Array, labels: Array) -> Array:
    """Compute the `Loss` −log p, where p is the softmax probability of the true class."""
    # `softmax_cross_entropy_with_integer_labels` rounds the gradient differently. Training amplifies the difference,
    # so with it a seed would no longer reproduce its published scores.
    return optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))


def focal(logits: Array, labels: Array) -> Array:
    """Compute the focal `Loss` −(1 − p)² · log p (Lin et al. 2017), which down-weights well-classified examples."""
    negative_log_p = cross_entropy(logits, labels)
    return jnp.expm1(-negative_log_p) ** 2 * negative_log_p


LOSSES: dict[str, Loss] = {"cross_entropy": cross_entropy, "focal": focal}
"""The built-in values of `config.train.loss`."""


def add_label_smoothing(loss: Loss, smoothing: float) -> Loss:
    """Return the loss (1 − smoothing) · loss(true class) + smoothing · mean over all classes c of loss(c)."""

    def compute_smoothed_loss(logits: Array, labels: Array) -> Array:
        class_indices = jnp.arange(logits.shape[-1])
        class_losses = jax.vmap(lambda index: loss(logits, jnp.full_like(labels, index)))(class_indices)
        return (1 - smoothing) * loss(logits, labels) + smoothing * class_losses.mean(0)

    return compute_smoothed_loss if smoothing else loss


def compute_size_loss(estimates: Array, sizes: Array) -> Array:
    """Compute the weighted Huber loss of the auxiliary task, which regresses the length and the width of ships.

    Args:
        estimates: The network's `ship_size` output, of shape `[batch, 2]`. Its target is log(size / (130, 20)) / 0.4.
        sizes: The true lengths and widths in metres, of shape `[batch, 2]`. NaN and 0 are unknown, and contribute 0.

    Returns:
        The mean over all elements, a scalar.
    """
    is_known = sizes > 0
    targets = jnp.log(jnp.where(is_known, sizes, 1) / jnp.array(_TYPICAL_SHIP_SIZE)) / _LOG_SIZE_STD
    return _SIZE_LOSS_WEIGHT * jnp.mean(is_known * optax.huber_loss(estimates, targets, delta=0.5))
