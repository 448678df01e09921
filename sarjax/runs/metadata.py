"""The schemas of `run.json` and `split.json`. Their field names are the stored keys."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from ml_collections import ConfigDict

from sarjax import __version__
from sarjax.chips import ChipSummary
from sarjax.config import fill_defaults, flatten_settings, from_json, to_json
from sarjax.data.duplicates import ChipIndex
from sarjax.data.input_spec import InputSpec

FORMAT_VERSION = 2
METADATA_FILE = "run.json"
SPLIT_FILE = "split.json"
SCORES_FILE = "scores.json"
TIMING_FILE = "timing.json"
PREDICTIONS_FILE = "predictions.csv"
MODEL_DIRECTORY = "model"

# The keys that an evaluation adds to `RunMetadata.weights`.
EVALUATED_MODEL_KEY = "the evaluated run"
EVALUATED_MODEL_DATA_KEY = "its data"

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scikit-learn", "lightgbm", "catboost")
_SETTINGS_OUTSIDE_IDENTITY = ("config.train.checkpoint_seconds", "config.embedding.weights")
_MAX_REPORTED_DIFFERENCES = 3


class Task(enum.StrEnum):
    """The command that created a run."""

    TRAIN = "train"
    CROSSVAL = "crossval"
    EVALUATE = "evaluate"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataProvenance(ChipSummary):
    """A summary of a run's data, and how to read it again.

    Attributes:
        paths: Absolute paths or TFDS names. Empty for simulated chips and for chips in memory.
        options: The keyword arguments of `read`.
        in_memory: Whether the caller passed `Chips`.
        fingerprint: A hash of the data set.
    """

    paths: list[str]
    options: dict[str, Any]
    in_memory: bool
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class RunMetadata:
    """The contents of `run.json`.

    Attributes:
        task: The command that created the run.
        config: The settings that affect the result.
        domain: The input specification of the model.
        data: The provenance of the data.
        code: The source hash of each piece of custom code, by its registered name.
        weights: The hash of each set of initial weights, by the setting or the network that it belongs to.
        versions: The versions of sarjax and its numerical libraries.
        files: The checksum of each finished file that a result depends on, by its relative path.
    """

    task: Task
    config: dict[str, Any]
    domain: InputSpec
    data: DataProvenance
    code: dict[str, str]
    weights: dict[str, str]
    versions: dict[str, str]
    files: dict[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def resolved_config(self) -> ConfigDict:
        """The stored settings, with a default for every other setting. Callers share it, and must not modify it."""
        return fill_defaults(from_json(self.config))

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that determines the result of the experiment.

        The keys appear in error messages, and are hashed into default directory names, so they must not change.
        """
        settings = flatten_settings(to_json(self.resolved_config), "config.")
        return {
            "the command": self.task.value,
            "the data": [self.data.fingerprint, self.data.simulated, self.domain.framed_by_length],
            **{key: value for key, value in settings if key not in _SETTINGS_OUTSIDE_IDENTITY},
            **{f"the code of {name}": digest for name, digest in self.code.items()},
            **{f"the weights of {name}": digest for name, digest in self.weights.items()},
        }


@dataclasses.dataclass(frozen=True)
class SplitIndex:
    """The contents of `split.json`.

    Attributes:
        train: The training chips.
        test: The test chips.
        validation: The validation chips of a predefined split.
        inherited: The chips that the run's parent runs were trained on.
    """

    train: ChipIndex
    test: ChipIndex
    validation: ChipIndex = dataclasses.field(default_factory=ChipIndex)
    inherited: list[ChipIndex] = dataclasses.field(default_factory=list)

    @property
    def training_indexes(self) -> list[ChipIndex]:
        """All the chips that have influenced the model."""
        return [self.train, self.validation, *self.inherited]


def format_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    """List the first few keys under which two identities differ, or return "" if they are equal."""
    keys = [key for key in {**first, **second} if key not in first or key not in second or first[key] != second[key]]
    return ", ".join(keys[:_MAX_REPORTED_DIFFERENCES])


def get_library_versions() -> dict[str, str]:
    """Return the installed versions of sarjax and its numerical libraries."""
    return {"sarjax": __version__} | {name: version(name) for name in _LIBRARIES}
