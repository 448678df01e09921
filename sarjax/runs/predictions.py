"""The writer and the reader of a run's `predictions.csv`."""

import csv
import dataclasses
from pathlib import Path

import numpy as np

from sarjax.chips import Chips
from sarjax.data.input_spec import InputSpec
from sarjax.data.splits import assign_clusters
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.evaluation.prediction import Prediction, format_prediction_rows, list_prediction_columns
from sarjax.evaluation.scores import Scores
from sarjax.utils.files import escape_formula, write_csv


@dataclasses.dataclass(frozen=True)
class SavedPredictions:
    """The rows of `predictions.csv`, sorted by id.

    Attributes:
        ids: The chip ids.
        y_true: [chips] class indices.
        probabilities: [chips, classes].
        clusters: [chips] cluster indices. Duplicates and chips of one group share a cluster.
    """

    ids: tuple[str, ...]
    y_true: np.ndarray
    probabilities: np.ndarray
    clusters: np.ndarray


def write_predictions(
    path: Path, chips: Chips, prediction: Prediction, input_spec: InputSpec, fold_indices: np.ndarray | None = None
) -> None:
    """Write a row for each test chip, with its prediction, true class, group, cluster and fold."""
    true_classes = np.array(input_spec.classes, object)[input_spec.indices(chips.labels)]
    records = zip(
        chips.ids,
        format_prediction_rows(prediction, input_spec),
        true_classes,
        chips.groups,
        assign_clusters(chips),
        [""] * len(chips) if fold_indices is None else fold_indices,
        strict=True,
    )
    header = ["id", *list_prediction_columns(input_spec), "truth", "group", "cluster", "fold"]
    write_csv(path, header, ([chip_id, *predicted.values(), *metadata] for chip_id, predicted, *metadata in records))


def read_predictions(path: Path, scores: Scores) -> SavedPredictions:
    """Read the predictions that `scores` were computed from.

    Raises:
        SarjaxError: If the file does not have a complete row for each scored chip.
    """
    classes = scores["classes"]
    with wrap_read_errors(path, "predictions"), path.open(newline="", encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["id"])
        if len(rows) != scores["chips"] or any(None in row.values() for row in rows):
            raise SarjaxError(f"{path}: is damaged: it must have {scores['chips']} complete rows")
        class_indices = {escape_formula(name): index for index, name in enumerate(classes)}
        cluster_indices = {name: index for index, name in enumerate(dict.fromkeys(row["cluster"] for row in rows))}
        return SavedPredictions(
            ids=tuple(row["id"] for row in rows),
            y_true=np.array([class_indices[row["truth"]] for row in rows]),
            probabilities=np.array([[row[f"p_{name}"] for name in classes] for row in rows], float),
            clusters=np.array([cluster_indices[row["cluster"]] for row in rows]),
        )
