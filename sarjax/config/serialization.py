"""Conversion between a `ConfigDict` and JSON-compatible dicts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from sarjax import registry
from sarjax.errors import SarjaxError

Settings = dict[str, Any]
"""A config as nested dicts of JSON values."""


def to_json(config: ConfigDict) -> Settings:
    """Return a copy of `config` as nested dicts, with lists for tuples and Python numbers for NumPy's.

    Raises:
        SarjaxError: If a value has no JSON form, such as a function.
    """
    return json.loads(json.dumps(config.to_dict(), default=_encode_value))


def from_json(settings: Mapping[str, Any]) -> ConfigDict:
    """Return a locked config with the key order of `settings`: the inverse of `to_json`."""
    return ConfigDict(_convert_lists_to_tuples(settings), allow_dotted_keys=True, sort_keys=False).lock()


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key, after `prefix`, and the value of each setting in nested mappings."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _encode_value(value: object) -> object:
    if hasattr(value, "tolist"):  # a hyperparameter search yields NumPy scalars
        return value.tolist()
    raise SarjaxError(
        f"a config value must be a number, a string or a tuple, got {value!r:.60}. "
        f"Refer to custom code by name, and {registry.REGISTRATION_HINT}"
    )


def _convert_lists_to_tuples(value: Any) -> Any:
    """Make values hashable, as the static arguments of a compiled step must be."""
    if isinstance(value, Mapping):
        return {key: _convert_lists_to_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_convert_lists_to_tuples, value))
    return value
