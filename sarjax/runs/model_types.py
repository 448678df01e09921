"""The table of model types. Each is imported on first use, so that one does not load the libraries of another."""

import enum
import pkgutil
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import ModelType
from sarjax.errors import SarjaxError, format_option


class ModelRole(enum.StrEnum):
    """What a trained model does: it is a `Classifier` of chips, or a `ShipDetector` for whole images."""

    CLASSIFIER = "classifier"
    DETECTOR = "detector"


class ModelTypeEntry(NamedTuple):
    """The role of a model type, and the location of its `ModelType` as `module:attribute`."""

    role: ModelRole
    location: str


MODEL_TYPES = {
    "network": ModelTypeEntry(ModelRole.CLASSIFIER, "sarjax.classifiers.network_training:NETWORK"),
    "ensemble": ModelTypeEntry(ModelRole.CLASSIFIER, "sarjax.classifiers.ensemble_training:ENSEMBLE"),
    "detector": ModelTypeEntry(ModelRole.DETECTOR, "sarjax.detection.detector.model_type:DETECTOR"),
}
"""By `config.kind`."""


def get_model_type(config: ConfigDict) -> ModelType[Any, Any]:
    """Import and return the model type of a resolved config."""
    return pkgutil.resolve_name(MODEL_TYPES[config.kind].location)


def get_role(config: ConfigDict) -> ModelRole:
    """Return the role of the model that a resolved config describes."""
    return MODEL_TYPES[config.kind].role


def require_role(config: ConfigDict, role: ModelRole, source: object) -> None:
    """Reject a model that an operation cannot use.

    Args:
        config: The resolved config of the model.
        role: The role that the operation needs.
        source: The run directory or the recipe, for the message.

    Raises:
        SarjaxError: If the model has another role.
    """
    actual_role = get_role(config)
    if actual_role == role:
        return
    usage = {
        ModelRole.CLASSIFIER: f"detect takes it as {format_option('model')}",
        ModelRole.DETECTOR: f"only train, evaluate and detect take it, and evaluate without {format_option('workdir')}",
    }
    raise SarjaxError(f"{source}: is a {actual_role}, not a {role}; {usage[actual_role]}")
