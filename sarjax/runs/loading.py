"""Restoration of the model in a run directory, which holds JSON, arrays and boosters' models, but no code."""

from typing import TYPE_CHECKING, Any

from sarjax.classifiers.base import Classifier
from sarjax.classifiers.model_type import ParentRun, SavedModel
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.runs.directory import RunDirectory
from sarjax.runs.metadata import MODEL_DIRECTORY, SPLIT_FILE, SplitIndex, Task
from sarjax.runs.model_types import ModelRole, get_model_type, require_role
from sarjax.utils.files import StrPath

if TYPE_CHECKING:
    from sarjax.detection.detector.ship_detector import ShipDetector


def load(run: StrPath, *, allow_simulated: bool = False, weights: StrPath | None = None) -> Classifier:
    """Load the classifier that `train` saved in a run directory.

    Args:
        run: The run directory.
        allow_simulated: Whether a classifier that was trained on simulated chips may classify real ones.
        weights: The directory that holds an ensemble's ImageNet weights on this machine. By default, they are taken
            from where training found them.

    Returns:
        The trained network or ensemble.

    Raises:
        SarjaxError: If `run` is not a finished training run of a classifier, one of its files fails its checksum, or
            its custom code is not registered or has changed.
    """
    run_directory = RunDirectory.open(run)
    require_role(run_directory.metadata.resolved_config, ModelRole.CLASSIFIER, run_directory.path)
    return restore_model(run_directory, allow_simulated=allow_simulated, weights=weights)


def restore_detector(run: RunDirectory) -> ShipDetector:
    """Restore the detector of a run.

    Raises:
        SarjaxError: If the run holds a classifier, or `restore_model` fails.
    """
    require_role(run.metadata.resolved_config, ModelRole.DETECTOR, run.path)
    return restore_model(run)


def restore_model(run: RunDirectory, *, allow_simulated: bool = False, weights: StrPath | None = None) -> Any:
    """Restore the model of a run, whose class depends on its model type. The options are those of `load`.

    Raises:
        SarjaxError: If the run has no model, the model fails its checksums, or its custom code is missing or changed.
    """
    metadata = run.metadata
    if metadata.task != Task.TRAIN:
        description = "a cross-validation" if metadata.task == Task.CROSSVAL else "an evaluation"
        raise SarjaxError(f"{run.path}: is {description}, which stores scores but no model. Only train saves one")
    with wrap_read_errors(run.path, "a run"):
        saved_model = SavedModel(
            directory=run.get_verified_path(MODEL_DIRECTORY),
            config=metadata.resolved_config,
            input_spec=metadata.domain,
            code_hashes=metadata.code,
            imagenet_directory=str(weights or ""),
            allow_simulated=allow_simulated,
        )
        return get_model_type(saved_model.config).load(saved_model)


def open_parent_run(directory: str, role: ModelRole) -> ParentRun[Any]:
    """Open a trained run that an experiment builds on.

    Raises:
        SarjaxError: If its model has another `role`, or `restore_model` fails.
    """
    run = RunDirectory.open(directory)
    require_role(run.metadata.resolved_config, role, run.path)
    model = restore_model(run)
    return ParentRun(run.path, model, run.model_digest, run.read_json(SPLIT_FILE, SplitIndex).training_indexes)
