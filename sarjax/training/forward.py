"""One calling convention for every Flax module, whether it is a built-in network or a user's."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from flax.linen.module import InterceptorContext
from jax import Array

Variables = Mapping[str, Any]
"""Flax variable collections by name, such as `params` and `batch_stats`. Each is a nested dict of arrays."""

# The conventional names of the argument that selects training mode, each with its value in that mode.
_TRAINING_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class ForwardOutput(NamedTuple):
    """The result of `forward`.

    Attributes:
        logits: The module's main output: `[batch, classes]` for a classifier, and the maps for a detector.
        intermediates: The dict that the module returns, if any. It always has an `embedding`: by default the input of
            the `Dense` layer that computes the logits, or without one the logits.
        batch_stats: The `batch_stats` collection, updated if the pass was in training mode.
    """

    logits: Array
    intermediates: Mapping[str, Array]
    batch_stats: dict[str, Any]


def initialize_variables(model: nn.Module, key: Array, images: Array) -> dict[str, Any]:
    """Initialise a module in inference mode, for `images` of shape `[batch, height, width, bands]`."""
    return dict(model.init(key, images, **_build_mode_arguments(model, train=False)))


def forward(
    model: nn.Module,
    variables: Variables,
    images: Array,
    dropout_key: Array | None = None,
    axis_name: str | None = None,
) -> ForwardOutput:
    """Apply a module to images.

    Args:
        model: A module that returns one array, or an array and a dict of intermediates.
        variables: Its variables.
        images: An array of shape `[batch, height, width, bands]`.
        dropout_key: A random key for training mode, or None for inference mode.
        axis_name: The `pmap` axis over which batch statistics are averaged, also those of `nn.BatchNorm`.

    Returns:
        The logits, the intermediates and the batch statistics.
    """
    train = dropout_key is not None
    if axis_name is not None and hasattr(model, "axis_name"):
        model = model.clone(axis_name=axis_name)
    dense_calls = []

    def intercept_call(method: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext) -> Any:
        layer = context.module
        if isinstance(layer, nn.BatchNorm) and layer.axis_name is None:
            object.__setattr__(layer, "axis_name", axis_name)  # modules are frozen, but this is a copy for one pass
        output = method(*args, **kwargs)
        if isinstance(layer, nn.Dense) and args:
            dense_calls.append((args[0], output))
        return output

    # Flax falls back to the `params` stream for any other random stream that a module requests.
    rngs = {} if dropout_key is None else {"dropout": dropout_key, "params": jax.random.fold_in(dropout_key, 1)}
    with nn.intercept_methods(intercept_call):
        output, updated_variables = model.apply(
            variables,
            images,
            **_build_mode_arguments(model, train),
            rngs=rngs,
            mutable=["batch_stats"] if train else [],
        )
    logits, intermediates = output if isinstance(output, tuple) else (output, {})
    embedding = next((dense_input for dense_input, dense_output in dense_calls if dense_output is logits), logits)
    batch_stats = {**variables, **updated_variables}.get("batch_stats", {})
    return ForwardOutput(logits, {"embedding": embedding, **intermediates}, batch_stats)


def _build_mode_arguments(model: nn.Module, train: bool) -> dict[str, Any]:
    """Return the keyword arguments of the module's `__call__` that select training or inference mode."""
    parameters = inspect.signature(type(model).__call__).parameters
    return {name: train == training_value for name, training_value in _TRAINING_FLAGS.items() if name in parameters}
