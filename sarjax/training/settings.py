"""Validation of a network's training settings, and their conversion to a `Recipe`."""

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.config import require_setting
from sarjax.config.model import build_model
from sarjax.errors import SarjaxError, format_suggestion, get_first_line
from sarjax.training.forward import Variables, forward, initialize_variables
from sarjax.training.losses import LOSSES, Loss
from sarjax.training.step import Optimizer, Precision, Recipe

_MIN_INPUT_SIZE = 32  # pixels


class SelectionMetric(enum.StrEnum):
    """The values of `config.train.best_by`: the validation metrics that can select the best epoch."""

    LOG_LOSS = "log_loss"
    ACCURACY = "accuracy"
    BALANCED_ACCURACY = "balanced_accuracy"
    MACRO_F1 = "macro_f1"
    WEIGHTED_F1 = "weighted_f1"
    WEIGHTED_PRECISION = "weighted_precision"


def list_code_names(config: ConfigDict) -> list[str]:
    """Return the names of the model, the loss and the optimiser, each of which may refer to registered user code."""
    return [config.model.name, config.train.loss, config.train.optimizer]


def build_step_config(config: ConfigDict, num_classes: int) -> Recipe:
    """Build the `Recipe` of a classifier's config.

    Raises:
        SarjaxError: If the model, the loss or the optimiser is unknown, or the model rejects its options.
    """
    train = config.train
    return Recipe(
        build_model(config.model.to_dict(), num_classes),
        learning_rate=train.learning_rate,
        cosine=train.cosine,
        weight_decay=train.weight_decay,
        flip=config.augment.flip,
        shift=config.augment.shift,
        loss=_resolve_loss(train.loss),
        label_smoothing=train.label_smoothing,
        optimizer=_resolve_optimizer(train.optimizer),
        precision=train.precision,
        code=" ".join(registry.compute_source_hashes(*list_code_names(config)).values()),
    )


def validate_schedule(config: ConfigDict) -> None:
    """Validate the settings of `config.train` that classifiers and detectors share.

    Raises:
        SarjaxError: If `epochs`, `learning_rate`, `precision` or `batch_size` is invalid.
    """
    train, device_count = config.train, jax.device_count()
    require_setting(config, "train.epochs", train.epochs > 0, "at least 1")
    require_setting(config, "train.learning_rate", train.learning_rate > 0, "above 0")
    require_setting(config, "train.precision", train.precision in Precision, " or ".join(Precision))
    require_setting(config, "train.batch_size", train.batch_size > 0, "at least 1")
    is_divisible = train.batch_size % device_count == 0
    require_setting(config, "train.batch_size", is_divisible, f"a multiple of the {device_count} devices")


def validate_network_settings(config: ConfigDict, num_classes: int, band_count: int) -> None:
    """Validate a classifier's settings, and trace its model, loss and optimiser without compiling them.

    Args:
        config: The resolved config.
        num_classes: The number of classes of the training data.
        band_count: The number of its bands.

    Raises:
        SarjaxError: If a setting is out of range or conflicts with another, or if the model, the loss or the optimiser
            raises an exception or returns the wrong shape.
    """
    validate_schedule(config)
    _validate_values(config)
    recipe = build_step_config(config, num_classes)
    logits_shape = infer_output_shape(config, num_classes, band_count)
    if logits_shape != (2, num_classes):
        raise SarjaxError(
            f"config.model must be a module that returns logits of shape [batch, {num_classes}], "
            f"but {config.model.name} returns {logits_shape} for a batch of 2"
        )
    losses = _trace_setting("train.loss", recipe.loss, np.zeros(logits_shape, np.float32), np.zeros(2, np.int32))
    is_per_example = getattr(losses, "shape", None) == (2,)
    require_setting(config, "train.loss", is_per_example, "a function that returns one loss for each chip")
    _validate_optimizer(config, recipe)


def infer_output_shape(config: ConfigDict, num_classes: int, band_count: int) -> tuple[int, ...]:
    """Return the shape of the model's main output for a batch of two images of `config.input.size`.

    Raises:
        SarjaxError: If the model raises an exception when it is traced.
    """
    compute_logits = functools.partial(_compute_initial_logits, build_model(config.model.to_dict(), num_classes))
    return _trace_setting("model", compute_logits, _create_example_images(config, band_count)).shape


def infer_variable_shapes(config: ConfigDict, num_classes: int, band_count: int) -> Variables:
    """Return the model's variables as `jax.ShapeDtypeStruct`s, without allocating them."""
    initialize = functools.partial(initialize_variables, build_model(config.model.to_dict(), num_classes))
    return jax.eval_shape(initialize, jax.random.key(0), _create_example_images(config, band_count))


def _validate_values(config: ConfigDict) -> None:
    train, size = config.train, config.input.size
    require_setting(config, "train.label_smoothing", 0 <= train.label_smoothing < 1, "at least 0 and below 1")
    require_setting(config, "train.best_by", train.best_by in SelectionMetric, f"one of {', '.join(SelectionMetric)}")
    require_setting(config, "train.init", train.init or not train.freeze, "set if config.train.freeze is true")
    require_setting(
        config,
        "train.class_weights",
        not (train.class_weights and train.balanced_sampling),
        "false if config.train.balanced_sampling is true, because both would correct the class imbalance",
    )
    require_setting(config, "model.widths", config.model.get("widths") != (), "one or more widths")
    require_setting(config, "input.size", size >= _MIN_INPUT_SIZE, f"at least {_MIN_INPUT_SIZE}")
    is_shift_valid = 0 <= config.augment.shift < size
    require_setting(config, "augment.shift", is_shift_valid, f"at least 0 and below config.input.size={size}")


def _validate_optimizer(config: ConfigDict, recipe: Recipe) -> None:
    params = {"weights": np.zeros((2, 2))}
    _trace_setting("train.optimizer", lambda step: recipe.build_optimizer(step, step).init(params), 1)
    if config.train.weight_decay and recipe.optimizer is not None:
        has_decay = callable(recipe.optimizer) and "weight_decay" in inspect.signature(recipe.optimizer).parameters
        expected = f"0, because the optimiser {config.train.optimizer} has no parameter weight_decay"
        require_setting(config, "train.weight_decay", has_decay, expected)


def _create_example_images(config: ConfigDict, band_count: int) -> np.ndarray:
    return np.zeros((2, config.input.size, config.input.size, band_count), np.float32)


def _compute_initial_logits(model: nn.Module, images: jax.Array) -> jax.Array:
    return forward(model, initialize_variables(model, jax.random.key(0), images), images).logits


def _trace_setting(key: str, function: Callable[..., Any], *args: object) -> Any:
    """Return `jax.eval_shape(function, *args)`, and report any exception as an error of the setting `key`."""
    try:
        return jax.eval_shape(function, *args)
    except Exception as error:
        raise SarjaxError(f"config.{key}: {type(error).__name__}: {get_first_line(error)}") from error


def _resolve_loss(name: str) -> Loss:
    losses = {**LOSSES, **registry.get_registry()}
    if name not in losses:
        raise SarjaxError(
            f"config.train.loss must be {', '.join(LOSSES)} or a registered function ({registry.REGISTRATION_HINT}), "
            f"got {name!r}{format_suggestion(name, losses)}"
        )
    return losses[name]


def _resolve_optimizer(name: str) -> Optimizer | None:
    """Return the value of `Recipe.optimizer`. A registered name takes precedence over Optax's."""
    if name in registry.get_registry():
        return registry.get_registry()[name]
    if name == "adamw":
        return None
    if not callable(getattr(optax, name, None)):
        raise SarjaxError(
            f"config.train.optimizer must be an optimiser of Optax or a registered one ({registry.REGISTRATION_HINT}), "
            f"got {name!r}{format_suggestion(name, dir(optax))}"
        )
    return getattr(optax, name)
