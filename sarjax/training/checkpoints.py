"""Orbax checkpoints. They hold host arrays, so they can be restored on any number of devices."""

import errno
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from sarjax.errors import wrap_read_errors
from sarjax.training.forward import Variables
from sarjax.training.step import TrainState, format_leaf_path
from sarjax.utils.files import atomic_write, remove_path

if TYPE_CHECKING:
    import orbax.checkpoint as ocp

# The stored key of each field, in the order of the fields. Changing one would break the resumption of existing runs.
_STORED_CHECKPOINT_KEYS = ("state", "best", "epochs", "sums")
_STORED_STATE_KEYS = ("step", "total_steps", "key", "params", "batch_stats", "optimizer", "constants")


class Checkpoint(NamedTuple):
    """Everything that is needed to resume training exactly.

    Attributes:
        state: The state of the train step.
        best_variables: The variables of the best epoch so far. Empty if there is no validation.
        history: The metrics of the completed epochs, as `convert_history_to_array` returns them.
        metric_sums: The sums of the loss and of the accuracy over the completed steps of the current epoch.
    """

    state: TrainState
    best_variables: Variables
    history: np.ndarray
    metric_sums: np.ndarray


def save_checkpoint(directory: Path, step: int, checkpoint: Checkpoint) -> None:
    """Save a checkpoint as `directory/step` with `save_tree`, and only then delete the older ones."""
    save_tree(directory / str(step), _to_stored_tree(checkpoint))
    for path in directory.iterdir():
        if path.name != str(step):
            remove_path(path)


def restore_checkpoint(directory: Path, step: int, template: Checkpoint) -> Checkpoint:
    """Restore the checkpoint `directory/step`.

    Args:
        directory: The directory of a run's checkpoints.
        step: The step of the checkpoint.
        template: A checkpoint of the same structure. Its arrays are replaced by the stored ones with the same paths.

    Returns:
        A checkpoint of NumPy arrays.

    Raises:
        SarjaxError: If the checkpoint is unreadable, or lacks an array of `template`.
    """
    source = directory / str(step)
    arrays = {format_leaf_path(path): array for path, array in jax.tree.leaves_with_path(restore_tree(source))}
    with wrap_read_errors(source, "a checkpoint of this run"):
        tree = jax.tree.map_with_path(lambda path, _: arrays[format_leaf_path(path)], _to_stored_tree(template))
    return _from_stored_tree(tree)


def find_latest_step(directory: Path) -> int | None:
    """Return the step of the latest checkpoint in `directory`, or None if there is none."""
    return max((int(path.name) for path in directory.glob("[0-9]*")), default=None)


def save_tree(directory: Path, tree: object) -> None:
    """Save a pytree of arrays atomically, as the Orbax checkpoint `directory`. A failed write leaves nothing."""
    with atomic_write(directory) as temporary_path, _create_checkpointer() as checkpointer:
        try:
            checkpointer.save(temporary_path, jax.tree.map(np.asarray, tree))
        except ValueError as error:  # TensorStore's exception for a failed write
            if "RESOURCE_EXHAUSTED" in str(error):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(directory)) from error
            raise OSError(errno.EIO, str(error).partition(" [")[0], str(directory)) from error


def restore_tree(directory: Path) -> Any:
    """Restore the result of `save_tree`, as NumPy arrays in plain dicts and lists.

    Raises:
        SarjaxError: If `directory` is not a readable Orbax checkpoint.
    """
    with wrap_read_errors(directory, "an Orbax checkpoint"), _create_checkpointer() as checkpointer:
        return checkpointer.restore(directory.resolve())


def _to_stored_tree(checkpoint: Checkpoint) -> dict[str, Any]:
    state, *other_fields = checkpoint
    stored_state = dict(zip(_STORED_STATE_KEYS, state, strict=True))
    return dict(zip(_STORED_CHECKPOINT_KEYS, (stored_state, *other_fields), strict=True))


def _from_stored_tree(tree: dict[str, Any]) -> Checkpoint:
    stored_state, *other_fields = (tree[key] for key in _STORED_CHECKPOINT_KEYS)
    return Checkpoint(TrainState(*(stored_state[key] for key in _STORED_STATE_KEYS)), *other_fields)


def _create_checkpointer() -> ocp.Checkpointer:
    import orbax.checkpoint as ocp  # imported lazily, because importing it configures the root logger

    # Every process holds the whole state, so it reads and writes without synchronising with the others.
    process_index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=process_index, active_processes={process_index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)
