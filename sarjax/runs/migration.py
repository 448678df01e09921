"""Support for run directories of format 1. Metadata is migrated in memory, so opening a run never writes to it."""

from pathlib import Path
from typing import Any

import numpy as np

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier
from sarjax.config import drop_unused_settings, from_json, to_json
from sarjax.config.defaults import DEFAULTS
from sarjax.data.duplicates import ChipIndex
from sarjax.data.resampling import GRD_SPACING
from sarjax.errors import SarjaxError
from sarjax.evaluation.scores import Scores
from sarjax.runs.metadata import FORMAT_VERSION, MODEL_DIRECTORY, PREDICTIONS_FILE, SCORES_FILE, SPLIT_FILE
from sarjax.runs.predictions import read_predictions
from sarjax.utils.files import compute_file_digest, compute_json_digest, escape_formula, read_json

_IW_SLANT_SPACING = 2.329562  # metres
_PROBABILITY_TOLERANCE = 1e-3

# The sections of a format 1 config whose keys were all passed to a library, and those that were ignored.
_OPEN_SECTIONS = ("model", "lightgbm", "catboost", "xgboost", "random_forest")
_IGNORED_SECTIONS = ("svm", "knn")


def migrate_metadata(values: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Convert the contents of `run.json` to the current format.

    Args:
        values: The decoded file, of any format.
        directory: The run directory.

    Returns:
        The values of the current format, including their checksum.

    Raises:
        SarjaxError: If the format is newer than `FORMAT_VERSION`.
    """
    version = values["format_version"]
    if version > FORMAT_VERSION:
        raise SarjaxError(
            f"{directory}: has format version {version}, but sarjax reads up to {FORMAT_VERSION}. Upgrade sarjax"
        )
    if version != 1 or "files" in values:  # only format 2 has "files", so an edited version cannot skip the checksum
        return values
    migrated_values = _migrate_format_1({key: value for key, value in values.items() if key != "checksum"}, directory)
    return migrated_values | {"checksum": compute_json_digest(migrated_values)}


def matches_legacy_test_split(directory: Path, classifier: Classifier, test_index: ChipIndex, chips: Chips) -> bool:
    """Return whether `chips` are the test split of a format 1 run, although their hashes differ from its index.

    Format 1 stored only exact hashes, which change with the rounding errors of another machine. The chips are accepted
    if the classifier reproduces its stored predictions on them.

    Args:
        directory: The run directory. For any later format, the result is False.
        classifier: The run's classifier.
        test_index: The run's test split.
        chips: The chips that have the ids of `test_index`, in its order.
    """
    if test_index.signatures or list(chips.labels) != test_index.labels:
        return False
    stored = read_predictions(directory / PREDICTIONS_FILE, read_json(directory / SCORES_FILE, Scores))
    order = sorted(range(len(chips)), key=lambda index: escape_formula(chips.ids[index]))
    return np.allclose(classifier.predict_proba(chips[order]), stored.probabilities, atol=_PROBABILITY_TOLERANCE)


def _migrate_format_1(values: dict[str, Any], directory: Path) -> dict[str, Any]:
    input_spec = values["domain"] | {"slant_spacing": _IW_SLANT_SPACING}
    spacing = input_spec["spacing"]
    if input_spec["framed_by_length"] and spacing:  # format 1 assumed 5.7 m for OpenSARShip's SLC pixels
        input_spec["spacing"] = [min(spacing), max(*spacing, GRD_SPACING)]
    settings = _migrate_settings(values["config"])
    used_simulator = input_spec["simulated"] and not values["data"]["in_memory"]
    if used_simulator and settings["data"]["simulator"] == "ship_type":
        settings["data"]["simulator"] = "easy_ship_type"
    return values | {
        "config": settings,
        "domain": input_spec,
        "code": {},
        "weights": _read_weight_hashes(directory),
        "files": _collect_checksums(directory),
    }


def _migrate_settings(old_settings: dict[str, Any]) -> dict[str, Any]:
    """Convert a config of format 1, which nested the network's settings, had one seed, and ignored unknown keys."""
    defaults = to_json(DEFAULTS[old_settings["kind"]]())
    settings = {}
    for key, value in (old_settings | old_settings.get("network", {})).items():
        if key not in defaults:
            continue
        if key in _OPEN_SECTIONS or not isinstance(value, dict):
            settings[key] = value
        elif key not in _IGNORED_SECTIONS:
            settings[key] = {name: item for name, item in value.items() if name in defaults[key]}
    settings["data"]["split_seed"] = old_settings["seed"]
    return to_json(drop_unused_settings(from_json(settings)))


def _read_weight_hashes(directory: Path) -> dict[str, str]:
    path = directory / MODEL_DIRECTORY / "sources.json"
    return read_json(path)["weights"] if path.exists() else {}


def _collect_checksums(directory: Path) -> dict[str, str]:
    """Read the checksums of the model, and compute those of the other files, which format 1 did not record."""
    paths = [directory / name for name in (SPLIT_FILE, SCORES_FILE, PREDICTIONS_FILE)]
    paths += directory.glob("folds/*.json")
    checksums = {path.relative_to(directory).as_posix(): compute_file_digest(path) for path in paths if path.is_file()}
    if (directory / MODEL_DIRECTORY).is_dir():
        model_checksums = read_json(directory / MODEL_DIRECTORY / "checksums.json")
        checksums |= {f"{MODEL_DIRECTORY}/{name}": digest for name, digest in model_checksums.items()}
    return checksums
