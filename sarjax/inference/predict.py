"""Streamed prediction and embedding of chip files, which holds one batch of pixels in memory at a time."""

import enum
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier
from sarjax.data.options import ReadArguments, ReadOptions
from sarjax.data.readers.manifest import is_manifest
from sarjax.data.reading import log_skipped, stream_chips
from sarjax.errors import SarjaxError, format_option, require_choice
from sarjax.evaluation.prediction import format_prediction_rows, list_prediction_columns
from sarjax.formats.archives import File
from sarjax.runs.loading import load
from sarjax.utils.files import StrPath, to_path_list, write_csv
from sarjax.utils.outputs import Output, protect_outputs
from sarjax.utils.progress import create_progress_bar

log = logging.getLogger(__name__)


class PredictionFormat(enum.StrEnum):
    """The columns of a prediction file."""

    TABLE = "table"
    KAGGLE = "kaggle"


def iter_predictions(
    run: StrPath,
    data: StrPath | Sequence[StrPath],
    *,
    coverage: float | None = None,
    allow_simulated: bool = False,
    weights: StrPath | None = None,
    **options: Unpack[ReadArguments],
) -> Iterator[dict[str, Any]]:
    """Classify chip files lazily, so that the data set need not fit in memory.

    Args:
        run: A run directory that holds a classifier.
        data: One or more paths, as `read` takes them.
        coverage: If given, add each chip's conformal prediction set at this coverage, between 0 and 1.
        allow_simulated: See `load`.
        weights: See `load`.
        **options: See `read`.

    Yields:
        A dict for each chip, with `id`, `label`, `p_<class>` for each class, `possible` (the classes of the set,
        separated by `|`) if `coverage` is given, and `trained_on` if the run was trained on simulated chips.

    Raises:
        SarjaxError: If the run or a file cannot be read, no chip is left, or the chips do not suit the run.
    """
    classifier = load(run, allow_simulated=allow_simulated, weights=weights)
    return _iter_rows(classifier, to_path_list(data), coverage, options)


def predict(
    run: StrPath,
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    format: PredictionFormat | str = PredictionFormat.TABLE,
    coverage: float | None = None,
    allow_simulated: bool = False,
    weights: StrPath | None = None,
    overwrite: bool = False,
    **options: Unpack[ReadArguments],
) -> None:
    """Stream the rows of `iter_predictions` to a CSV file.

    Args:
        run: A run directory that holds a classifier.
        data: One or more paths, as `read` takes them.
        output: The CSV file to write.
        format: `table` for all columns, or `kaggle` for `id` and `is_iceberg`.
        coverage: See `iter_predictions`.
        allow_simulated: See `load`.
        weights: See `load`.
        overwrite: Whether to replace an `output` that sarjax did not write, or that was edited.
        **options: See `read`.

    Raises:
        SarjaxError: As `iter_predictions`, or if `output` may not be written.
    """
    require_choice(format_option("format"), format, PredictionFormat)
    paths = to_path_list(data)
    with protect_outputs([Output(Path(output), (".csv",))], list_input_files(paths), overwrite) as writer:
        classifier = load(run, allow_simulated=allow_simulated, weights=weights)
        keys = header = ["id", *list_prediction_columns(classifier.domain, coverage)]
        if format == PredictionFormat.KAGGLE:
            if "iceberg" not in classifier.classes:
                raise SarjaxError(f"{run}: has no class 'iceberg', which {format_option('format', 'kaggle')} needs")
            keys, header = ["id", "p_iceberg"], ["id", "is_iceberg"]
        rows = _iter_rows(classifier, paths, coverage, options)
        with writer.stage(output) as staged_path:
            write_csv(staged_path, header, ([row[key] for key in keys] for row in rows))


def embed(
    run: StrPath,
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    allow_simulated: bool = False,
    weights: StrPath | None = None,
    overwrite: bool = False,
    **options: Unpack[ReadArguments],
) -> None:
    """Write the feature vector of each chip to a NumPy archive, reading the chips a batch at a time.

    Args:
        run: A run directory that holds a classifier.
        data: One or more paths, as `read` takes them.
        output: The `.npz` file to write. It holds `ids`, `features` of shape [chips, features], the flag `simulated`
            and, for an ensemble, the `names` of the features.
        allow_simulated: See `load`.
        weights: See `load`.
        overwrite: Whether to replace an `output` that sarjax did not write, or that was edited.
        **options: See `read`.

    Raises:
        SarjaxError: As `iter_predictions`, or if `output` may not be written.
    """
    paths = to_path_list(data)
    with protect_outputs([Output(Path(output), (".npz",))], list_input_files(paths), overwrite) as writer:
        classifier = load(run, allow_simulated=allow_simulated, weights=weights)
        ids, features = [], []
        for chips in _iter_batches(classifier, paths, options):
            ids.append(chips.ids)
            features.append(classifier.embed(chips))
        arrays: dict[str, Any] = {"ids": np.concatenate(ids).astype(str), "features": np.concatenate(features)}
        if classifier.feature_names:
            arrays["names"] = np.array(classifier.feature_names)
        with writer.stage(output) as staged_path, staged_path.open("wb") as file:
            np.savez(file, simulated=classifier.domain.simulated, **arrays)


def list_input_files(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` and the manifests in those that are directories, which an output could otherwise replace."""
    files = [file for path in paths if path.is_dir() for file in path.glob("*.[cC][sS][vV]") if file.is_file()]
    return [*paths, *(file for file in files if is_manifest(File.from_path(file)))]


def _iter_rows(
    classifier: Classifier, paths: Sequence[Path], coverage: float | None, options: ReadArguments
) -> Iterator[dict[str, Any]]:
    for chips in _iter_batches(classifier, paths, options):
        rows = format_prediction_rows(classifier.compute_prediction(chips), classifier.domain, coverage)
        yield from ({"id": chip_id, **row} for chip_id, row in zip(chips.ids, rows, strict=True))


def _iter_batches(classifier: Classifier, paths: Sequence[Path], options: ReadArguments) -> Iterator[Chips]:
    """Read the bands that `classifier` takes, and log the counts of chips after the last batch."""
    input_spec = classifier.domain
    arguments: dict[str, Any] = {"stretch": input_spec.stretched, **options}
    skipped: Counter[str] = Counter()
    chip_count = 0
    with create_progress_bar(None, "classifying", unit=" chips") as progress_bar:
        for chips in stream_chips(paths, ReadOptions(**arguments, prefer=input_spec.polarisations), skipped):
            yield chips
            chip_count += len(chips)
            progress_bar.update(len(chips))
    if not chip_count:
        raise SarjaxError(f"{', '.join(map(str, paths))}: every chip was skipped: {dict(skipped)}")
    log_skipped(skipped)
    log.info("processed %d chips%s", chip_count, " with a run trained on simulated data" * input_spec.simulated)
