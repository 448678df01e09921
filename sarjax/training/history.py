"""The metrics of each epoch, and their serialisation to `metrics.csv`, TensorBoard and checkpoints."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sarjax.utils.files import remove_path, write_csv


@dataclasses.dataclass(frozen=True)
class EpochMetrics:
    """The metrics of one epoch. The names and the order of the fields are stored in runs.

    Attributes:
        epoch: The number of the epoch, from 1.
        loss: The mean training loss of the epoch's steps.
        accuracy: The mean training accuracy of the epoch's steps.
        validation_loss: The log loss on the validation set after the epoch, if there is one.
        validation_accuracy: The accuracy on the validation set.
        validation_score: The metric that selects the best epoch, unless that is the loss. Higher is better.
    """

    epoch: int
    loss: float
    accuracy: float | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_score: float | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the fields that are not None."""
        return {name: value for name, value in dataclasses.asdict(self).items() if value is not None}


_METRIC_NAMES = [field.name for field in dataclasses.fields(EpochMetrics) if field.name != "epoch"]


def convert_history_to_array(history: Sequence[EpochMetrics], epoch_count: int) -> np.ndarray:
    """Return an array of shape `[epoch_count, metrics]`, with NaN for missing metrics and for future epochs."""
    array = np.full((epoch_count, len(_METRIC_NAMES)), np.nan)
    for row, metrics in zip(array, history, strict=False):
        row[:] = [getattr(metrics, name) for name in _METRIC_NAMES]
    return array


def convert_array_to_history(array: np.ndarray) -> list[EpochMetrics]:
    """Invert `convert_history_to_array`."""
    history = []
    for epoch, row in enumerate(array[~np.isnan(array[:, 0])].tolist(), 1):
        values: list[Any] = [None if np.isnan(value) else value for value in row]
        history.append(EpochMetrics(epoch, *values))
    return history


class HistoryWriter:
    """Writes `metrics.csv` and TensorBoard events. It replaces earlier events, so a resumed run logs each epoch once.

    Args:
        directory: The directory for `metrics.csv` and `tensorboard/`.
        simulated: Whether the training data is simulated, which prefixes the TensorBoard tags with `simulated/`.
    """

    def __init__(self, directory: Path, simulated: bool) -> None:
        from tensorboardX import SummaryWriter

        remove_path(directory / "tensorboard")
        self._summary_writer = SummaryWriter(str(directory / "tensorboard"))
        self._csv_path = directory / "metrics.csv"
        self._tag_prefix = "simulated/" if simulated else ""
        self._logged_epoch_count = 0

    def write(self, history: Sequence[EpochMetrics]) -> None:
        """Rewrite the CSV file with all epochs of `history`, and log its new epochs to TensorBoard."""
        rows = [metrics.to_dict() for metrics in history]
        write_csv(self._csv_path, list(rows[0]), (row.values() for row in rows))
        for row in rows[self._logged_epoch_count :]:
            for name in row.keys() - {"epoch"}:
                self._summary_writer.add_scalar(self._tag_prefix + name, row[name], row["epoch"])
        self._logged_epoch_count = len(rows)
        self._summary_writer.flush()

    def close(self) -> None:
        """Close the TensorBoard event file."""
        self._summary_writer.close()
