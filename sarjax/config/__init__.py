"""Experiment configuration: default settings, recipe loading, overrides, validation and JSON conversion."""

from sarjax.config.defaults import (
    ModelTypeName,
    detector_defaults,
    ensemble_defaults,
    network_defaults,
    stack_defaults,
)
from sarjax.config.overrides import override
from sarjax.config.recipes import load_config
from sarjax.config.schema import drop_unused_settings, fill_defaults, require_setting
from sarjax.config.serialization import flatten_settings, from_json, to_json

__all__ = [
    "ModelTypeName",
    "detector_defaults",
    "drop_unused_settings",
    "ensemble_defaults",
    "fill_defaults",
    "flatten_settings",
    "from_json",
    "load_config",
    "network_defaults",
    "override",
    "require_setting",
    "stack_defaults",
    "to_json",
]
