"""Entry points for reading chips from paths and TFDS data sets: all at once, or as a stream of batches."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sarjax.bands import Bands, UnitName
from sarjax.chips import Chip, Chips
from sarjax.data.collection import collect_records, stream_records
from sarjax.data.options import LabelSource, ReadOptions
from sarjax.data.readers import opensarship
from sarjax.data.readers.annotations import Box
from sarjax.data.readers.discovery import parse_tfds_name, read_path
from sarjax.data.readers.results import ReadResult, iter_records
from sarjax.utils.files import StrPath

log = logging.getLogger(__name__)

# A batch of `stream_chips` ends when it reaches either limit.
BATCH_CHIP_COUNT = 512
BATCH_BYTES = 32 << 20


def read(
    *paths: StrPath,
    bands: str | None = None,
    unit: UnitName | str | None = None,
    label: LabelSource | str = "type",
    stretch: bool = False,
    reader: str | None = None,
    prefer: Sequence[str] = (),
) -> Chips:
    """Read all chips from one or more data sets.

    Args:
        *paths: Files, directories or archives that hold OpenSARShip, Kaggle's iceberg JSON, a manifest or images, or
            `"tfds:NAME"` for a TensorFlow Datasets builder of `sarjax.data.tfds`.
        bands: Polarisations such as `"vv,vh"`. They select among the bands that files name, and give the order of
            unnamed bands. By default a pair is read if the data has one, VV+VH first.
        unit: The unit of the pixel values: `db`, `linear`, `amplitude`, `dn` or `display`. By default it is inferred
            from each file's metadata and values.
        label: The label of OpenSARShip chips: the AIS ship `type`, or MarineTraffic's finer `elaborated` type.
        stretch: Whether to convert chips in dB to display values, so that they can be combined with 8-bit chips.
        reader: The name of a registered function that reads each path instead of the built-in readers.
        prefer: The `polarisations` of the trained model that the chips are for. They are read unless `bands` is set,
            and a single unnamed band then matches any single polarisation.

    Returns:
        The chips, with unique ids, the same bands and the same radiometry. Their attribute `skipped` counts the
        excluded chips by reason.

    Raises:
        SarjaxError: If an option is invalid, a path has no chips, a file cannot be decoded, or the data sets differ in
            bands or radiometry.
    """
    options = ReadOptions(bands=bands, unit=unit, label=label, stretch=stretch, reader=reader, prefer=prefer)
    records, skipped = collect_records(paths, options, _read_source)
    chips = [record.chip for record in records]
    return Chips.from_records(chips, skipped=skipped, default_classes=_get_default_classes(chips, options))


def read_with_boxes(paths: Sequence[StrPath], options: ReadOptions) -> tuple[Chips, list[Sequence[Box]]]:
    """Read chips like `read`, and also return the boxes of each. Only `options.whole_images` yields boxes."""
    records, skipped = collect_records(paths, options, _read_source)
    chips = Chips.from_records([record.chip for record in records], skipped=skipped)
    return chips, [record.boxes for record in records]


def stream_chips(paths: Sequence[StrPath], options: ReadOptions, skipped: Counter[str]) -> Iterator[Chips]:
    """Read chips like `read`, but in batches, so that the pixels need a bounded amount of memory.

    Args:
        paths: The data sets, as in `read`.
        options: Must set `bands` or `prefer`, because a stream cannot select bands from the whole data set.
        skipped: Receives the count of excluded chips by reason.

    Yields:
        Batches that end on reaching `BATCH_CHIP_COUNT` chips or `BATCH_BYTES` bytes of pixels.

    Raises:
        SarjaxError: As `read` does.
    """
    batch: list[Chip] = []
    byte_count = 0
    for record in stream_records(paths, options, _read_source, skipped):
        batch.append(record.chip)
        byte_count += record.chip.pixels.nbytes
        if len(batch) >= BATCH_CHIP_COUNT or byte_count >= BATCH_BYTES:
            yield Chips.from_records(batch)
            batch, byte_count = [], 0
    if batch:
        yield Chips.from_records(batch)


def log_skipped(skipped: Mapping[str, int]) -> None:
    """Log one warning with the count of skipped items for each reason, if there are any."""
    if skipped:
        log.warning("skipped: %s", ", ".join(f"{count} ({reason})" for reason, count in skipped.items()))


def _read_source(path: Path, options: ReadOptions, requested_bands: Bands) -> Iterable[ReadResult]:
    """Dispatch to a TFDS builder for `tfds:NAME`, and otherwise to the file readers."""
    if builder_name := parse_tfds_name(path):
        from sarjax.data.tfds import read_tfds_dataset  # imports TensorFlow Datasets, which takes seconds

        return iter_records(read_tfds_dataset(builder_name))
    return read_path(path, options, requested_bands)


def _get_default_classes(chips: Sequence[Chip], options: ReadOptions) -> tuple[str, ...]:
    """Return the paper's four classes if all chips are OpenSARShip's with AIS labels, and otherwise none."""
    is_opensarship = all(chip.framed_by_length and opensarship.is_chip_id(chip.id) for chip in chips)
    return opensarship.PAPER_CLASSES if chips and is_opensarship and options.label == LabelSource.TYPE else ()
