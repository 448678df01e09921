"""Overrides of settings by dotted key, for the command line, sweeps and hyperparameter searches."""

import ast
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from sarjax.config.schema import (
    create_unknown_setting_error,
    drop_unused_settings,
    fill_defaults,
    find_unused_settings,
    get_open_sections,
)
from sarjax.config.serialization import Settings, from_json, to_json
from sarjax.errors import SarjaxError

log = logging.getLogger(__name__)

_STRUCTURAL_KEYS = ("learners", "model.name")  # they determine which other keys exist
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_TYPE_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    dict: "a dict, such as \"{'a': 'b'}\"",
}


def override(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Return a copy of a config with some settings changed.

    A change of `model.name` discards the options of the previous model. A change to a setting that other settings
    disable has no effect: it is a warning if `config` contains the setting, and otherwise an error.

    Args:
        config: The config, which is not modified.
        changes: The new values by dotted key, such as `{"train.epochs": 5}`. A string is parsed as the setting's type,
            so `"5"` is an integer and `"cargo,tanker"` a tuple where the setting needs one.

    Returns:
        A locked config with exactly the settings that affect the result.

    Raises:
        SarjaxError: If a key does not exist or cannot affect this recipe, or if a value has the wrong type.
    """
    original_settings = to_json(config)
    settings = to_json(fill_defaults(config))
    for key in sorted(changes, key=lambda key: key not in _STRUCTURAL_KEYS):
        _set_value(settings, key, changes[key], original_settings)
    settings = to_json(fill_defaults(from_json(settings)))
    _report_unused_keys(settings, changes, original_settings)
    return drop_unused_settings(from_json(settings))


def _set_value(settings: Settings, key: str, value: object, original_settings: Settings) -> None:
    section, _, name = key.partition(".")
    if key == "model.name":
        if value != settings["model"]["name"]:
            settings["model"] = {"name": value}
    elif key.startswith("data.rename."):
        settings["data"]["rename"][key.removeprefix("data.rename.")] = value
    elif name and section in get_open_sections(settings):
        options = settings.setdefault(section, {})
        # A learner's library may accept several types for one option.
        options[name] = _convert_value(value, options.get(name) if section == "model" else None, key)
    elif name and isinstance(settings.get(section), dict) and name in settings[section]:
        settings[section][name] = _convert_value(value, settings[section][name], key)
    elif key in settings and key != "kind" and not isinstance(settings[key], dict):
        settings[key] = _convert_value(value, settings[key], key)
    else:
        raise create_unknown_setting_error(key, original_settings)


def _report_unused_keys(settings: Settings, changed_keys: Iterable[str], original_settings: Settings) -> None:
    reasons = find_unused_settings(settings)
    for key in changed_keys:
        section, _, name = key.partition(".")
        reason = reasons.get(key) or reasons.get(section)
        if not reason:
            continue
        is_in_original = section in original_settings and (
            name in original_settings[section] or section in get_open_sections(settings)
        )
        if not is_in_original:
            raise SarjaxError(f"config.{key} has no effect on {settings['name']}: {reason}")
        log.warning("config.%s has no effect: %s", key, reason)


def _convert_value(value: Any, current_value: object, key: str) -> object:
    """Convert `value` to the type of `current_value`, which is None for a setting that accepts any type."""
    if isinstance(current_value, str):
        return str(value)
    if isinstance(current_value, bool) and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    if isinstance(value, str):
        text, value = value, _parse_literal(value)
        if isinstance(current_value, list) and isinstance(value, str):  # unquoted items, as in cargo,tanker
            value = [item.strip(" '\"") for item in text.strip("()[]").split(",") if item.strip()]
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(current_value, list):
        return list(value) if isinstance(value, list | tuple) else [value]
    if isinstance(current_value, float) and type(value) is int:
        return float(value)
    if current_value is not None and type(value) is not type(current_value):
        raise SarjaxError(f"config.{key} must be {_TYPE_DESCRIPTIONS[type(current_value)]}, got {value!r}")
    return value


def _parse_literal(text: str) -> object:
    """Parse a Python literal, or return `text` if it is not one."""
    if text.lower() in ("true", "false"):
        return _BOOLEANS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
