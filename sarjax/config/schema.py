"""The valid keys of a config: `fill_defaults` adds the missing settings, and `drop_unused_settings` prunes them."""

import functools
from collections.abc import Iterable
from operator import getitem

from ml_collections import ConfigDict

from sarjax.config import ensemble_parts
from sarjax.config.defaults import DEFAULTS, LEARNER_SETTINGS
from sarjax.config.serialization import Settings, flatten_settings, from_json, to_json
from sarjax.errors import SarjaxError, find_closest_name


def require_setting(config: ConfigDict, key: str, is_valid: object, expected: str) -> None:
    """Reject an invalid setting, with a message that names its key, its value and what is allowed.

    Args:
        config: The whole config.
        key: The dotted key of a setting, such as `train.epochs`, or of a section.
        is_valid: The result of the check.
        expected: What is allowed, as the end of the sentence "... must be".

    Raises:
        SarjaxError: If `is_valid` is false.
    """
    if is_valid:
        return
    value = functools.reduce(getitem, key.split("."), config)
    if isinstance(value, ConfigDict):  # its repr has several lines
        value = value.to_dict()
    raise SarjaxError(f"config.{key} must be {expected}, got {value!r}")


def fill_defaults(config: ConfigDict) -> ConfigDict:
    """Return a locked copy of `config` in which every missing setting has its default value.

    An open section (see `get_open_sections`) replaces the default section instead of being merged into it.

    Raises:
        SarjaxError: If `config.kind` is not a model type, or if a key does not exist for that type.
    """
    user_settings = to_json(config)
    model_type = user_settings.get("kind")
    if model_type not in DEFAULTS:
        raise SarjaxError(f"config.kind must be one of {', '.join(DEFAULTS)}, got {model_type!r}")
    settings = to_json(DEFAULTS[model_type]())
    if "learners" in settings:  # first, because each learner has a section
        learners = user_settings.pop("learners", settings["learners"])
        settings["learners"] = [learners] if isinstance(learners, str) else learners
    open_sections = get_open_sections(settings)
    for key, value in user_settings.items():
        if key in open_sections:
            settings[key] = value
        elif key not in settings:
            unknown_key = f"{key}.{next(iter(value), '')}" if isinstance(value, dict) else key
            raise create_unknown_setting_error(unknown_key, settings)
        elif isinstance(settings[key], dict):
            if unknown_names := set(value) - set(settings[key]):
                raise create_unknown_setting_error(f"{key}.{min(unknown_names)}", settings)
            settings[key] |= value
        else:
            settings[key] = value
    empty_sections: Settings = {name: {} for name in open_sections - set(settings)}
    return from_json(empty_sections | settings)


def get_open_sections(settings: Settings) -> set[str]:
    """Return the sections that accept any key, because their model or learner validates the keys itself."""
    if "learners" not in settings:
        return {"model"}
    return {"model", *LEARNER_SETTINGS, *ensemble_parts.get_feature_learners(settings)}


def create_unknown_setting_error(key: str, settings: Settings) -> SarjaxError:
    """Return the error for a dotted key that is not in `settings`, with the most similar valid key as a suggestion."""
    valid_keys = [valid_key for valid_key, _ in flatten_settings(settings)]
    name = key.rpartition(".")[2]
    # The same name in another section is a likelier intention than a similar spelling.
    if same_name_keys := [valid_key for valid_key in valid_keys if valid_key.rpartition(".")[2] == name]:
        suggestion: str | None = find_closest_name(key, same_name_keys) or same_name_keys[0]
    else:
        suggestion = find_closest_name(key, valid_keys) or find_closest_name(key, settings)
    hint = f". Did you mean config.{suggestion}?" if suggestion else ""
    return SarjaxError(f"config.{key}: there is no such setting{hint}")


def drop_unused_settings(config: ConfigDict) -> ConfigDict:
    """Return a locked copy of `config` with exactly the settings that affect the result, defaults included.

    Raises:
        SarjaxError: If a key, the model's name or one of the model's options does not exist.
    """
    settings = to_json(fill_defaults(config))
    return prune_settings(settings, find_unused_settings(settings))


def prune_settings(settings: Settings, keys: Iterable[str]) -> ConfigDict:
    """Remove settings, and add the default options of the model if its section remains.

    Args:
        settings: A complete config in JSON form. It is modified in place.
        keys: The dotted keys of the settings and sections to remove. Missing ones are ignored.

    Returns:
        The result as a locked config.
    """
    from sarjax.config.model import fill_model_defaults  # deferred, because it imports JAX

    for key in keys:
        section_name, _, name = key.rpartition(".")
        section = settings.get(section_name, {}) if section_name else settings
        section.pop(name, None)
    if "model" in settings:
        settings["model"] = fill_model_defaults(settings["model"])
    return from_json(settings)


def find_unused_settings(settings: Settings) -> dict[str, str]:
    """Find the settings and sections that have no effect.

    Args:
        settings: A complete config in JSON form.

    Returns:
        The reason for each, by dotted key.
    """
    if "learners" not in settings:
        return {}
    reasons = {
        name: f"{name} is not among config.learners" for name in LEARNER_SETTINGS if name not in settings["learners"]
    }
    if not ensemble_parts.has_feature_learners(settings):
        reasons |= dict.fromkeys(("descriptors", "embedding"), "none of config.learners is trained on features")
    if not ensemble_parts.needs_network_training(settings):
        network_keys = [f"train.{name}" for name in settings["train"] if name != "class_weights"]
        reasons |= dict.fromkeys(("augment", *network_keys), "the ensemble trains no network")
    if not ensemble_parts.has_network(settings):
        reasons |= dict.fromkeys(("model", "input", "predict"), "the ensemble has no network")
    if not ensemble_parts.has_imagenet_embedding(settings):
        reasons |= dict.fromkeys(("embedding.despeckle", "embedding.weights"), "the ensemble has no ImageNet embedding")
    if not ensemble_parts.has_embedding(settings):
        reasons["embedding.select"] = "the ensemble has no embedding"
    if settings["fusion"]["method"] != "tree":
        reasons["fusion.min_leaf"] = "config.fusion.method is not tree"
    return reasons
