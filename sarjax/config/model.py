"""Resolution of `config.model` to a built-in or registered Flax module."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from sarjax import registry
from sarjax.errors import SarjaxError, format_suggestion
from sarjax.models import NETWORKS, ShipFinder

ModelFactory = Callable[..., nn.Module]
"""A subclass of `nn.Module`, or a `functools.partial` of one."""

_RESERVED_FIELDS = ("num_classes", "axis_name", "parent", "name")  # set by sarjax or Flax, never by a config


def resolve_model(name: str) -> ModelFactory:
    """Return the factory of the built-in or registered Flax module that `config.model.name` names.

    Raises:
        SarjaxError: If no module has that name, or if a registered module shadows a built-in network.
    """
    custom_models = {key: value for key, value in registry.get_registry().items() if _is_model_factory(value)}
    if name in custom_models and name in NETWORKS and custom_models[name] is not NETWORKS[name]:
        raise SarjaxError(f"{name} is the name of a built-in network. Register the custom module under another name")
    models = {**NETWORKS, "ship_finder": ShipFinder, **custom_models}
    if name not in models:
        raise SarjaxError(
            f"config.model.name must be one of {', '.join(models)}, got {name!r}. "
            f"For a custom module, {registry.REGISTRATION_HINT}{format_suggestion(name, models)}"
        )
    return models[name]


def fill_model_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Add the default of each option of a model that has a JSON form and that the model's name does not fix.

    Args:
        settings: The section `config.model`.

    Returns:
        A completed copy.

    Raises:
        SarjaxError: If the model or one of the options does not exist.
    """
    name = settings.get("name", "")
    factory = resolve_model(name)
    options = {key: default for key, default in _get_field_defaults(factory).items() if key not in _RESERVED_FIELDS}
    if unknown_options := set(settings) - {"name", *options}:
        key = f"config.model.{min(unknown_options)}"
        hint = format_suggestion(key, (f"config.model.{option}" for option in options))
        raise SarjaxError(f"{key}: {name} has no such option; it has {', '.join(options) or 'none'}{hint}")
    fixed_options = getattr(factory, "keywords", {})
    defaults = {key: value for key, value in options.items() if key not in fixed_options and _is_serializable(value)}
    return {"name": name, **defaults, **settings}


def build_model(settings: Mapping[str, Any], num_classes: int) -> nn.Module:
    """Instantiate a Flax module.

    Args:
        settings: The section `config.model`.
        num_classes: Passed to the module if it has a field of that name.

    Raises:
        SarjaxError: If the model or one of the options does not exist, or if the module rejects a value.
    """
    options = fill_model_defaults(settings)
    factory = resolve_model(options.pop("name"))
    if "num_classes" in _get_field_defaults(factory):
        options["num_classes"] = num_classes
    try:
        return factory(**options)
    except (TypeError, ValueError) as error:
        raise SarjaxError(f"config.model: {error}") from error


def _unwrap_partial(value: object) -> Any:
    return value.func if isinstance(value, functools.partial) else value


def _is_model_factory(value: object) -> bool:
    cls = _unwrap_partial(value)
    return isinstance(cls, type) and issubclass(cls, nn.Module)


def _get_field_defaults(factory: ModelFactory) -> dict[str, object]:
    return {field.name: field.default for field in dataclasses.fields(_unwrap_partial(factory))}


def _is_serializable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_serializable, value))
    return value is None or isinstance(value, bool | int | float | str)
