"""Merging of the readers' results into chips with the same bands, the same radiometry and unique ids."""

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sarjax.bands import Bands, Radiometry, find_band_indices, format_bands, sort_bands
from sarjax.chips import Chip, require_same_format
from sarjax.data.options import ReadOptions
from sarjax.data.readers.results import (
    DUPLICATE,
    OTHER_POLARISATIONS,
    SINGLE_POLARISATION,
    ChipRecord,
    LazyChips,
    ReadResult,
    ReadWarning,
    Skipped,
)
from sarjax.errors import SarjaxError, format_option
from sarjax.formats.band_selection import require_not_swapped
from sarjax.ops.scaling import to_display
from sarjax.utils.files import StrPath
from sarjax.utils.progress import create_progress_bar
from sarjax.utils.spool import Spool
from sarjax.utils.text import UniqueNames, normalize_name

log = logging.getLogger(__name__)

type PathReader = Callable[[Path, ReadOptions, Bands], Iterable[ReadResult]]
"""A function with the signature of `readers.discovery.read_path`."""

type _OrderedSet[T] = dict[T, None]

_SUPPORTED_LAYOUTS = "OpenSARShip, Kaggle JSON, a manifest, or TIFF, PNG, JPEG, .npy or .dim files"


def collect_records(
    paths: Sequence[StrPath], options: ReadOptions, read_path: PathReader
) -> tuple[list[ChipRecord], Counter[str]]:
    """Read and merge whole data sets. If `options` requests no bands, they are selected from all the data.

    Args:
        paths: The data sets.
        options: The options of the readers.
        read_path: The function that reads one data set.

    Returns:
        The records, whose pixels may be spooled to a temporary file, and the count of excluded chips by reason.

    Raises:
        SarjaxError: If a data set has no chips, or is incompatible with the others in bands or radiometry.
    """
    requested_bands = _get_requested_bands(options)
    results_by_path = [
        _spool_results(create_progress_bar(read_path(Path(path), options, requested_bands), "reading", unit=" chips"))
        for path in paths
    ]
    skipped: Counter[str] = Counter()
    collector = _ChipCollector(options, requested_bands or _select_default_bands(results_by_path), skipped)
    return _spool_results(collector.collect(paths, results_by_path)), skipped


def stream_records(
    paths: Sequence[StrPath], options: ReadOptions, read_path: PathReader, skipped: Counter[str]
) -> Iterator[ChipRecord]:
    """Yield the records of `collect_records` lazily, and add to `skipped`. `options` must request bands."""
    requested_bands = _get_requested_bands(options)
    results_by_path = (read_path(Path(path), options, requested_bands) for path in paths)
    return _ChipCollector(options, requested_bands, skipped).collect(paths, results_by_path)


def _get_requested_bands(options: ReadOptions) -> Bands:
    return sort_bands(options.band_order) or tuple(options.prefer)


def _spool_results[Result: ReadResult](results: Iterable[Result]) -> list[Result | ChipRecord]:
    """List the results, and move pixels that exceed the memory limit to a temporary file."""
    spool = Spool()
    return [
        result._replace(chip=result.chip.spool_pixels(spool)) if isinstance(result, ChipRecord) else result
        for result in results
    ]


def _select_default_bands(results_by_path: Sequence[Sequence[ReadResult]]) -> Bands:
    """Select the bands to read from mixed data.

    In order of precedence: more than one band, the most data sets with these bands, VV+VH, the most chips.
    """
    counts_by_path = [_count_chips_by_bands(results) for results in results_by_path]

    def compute_sort_key(bands: Bands) -> tuple[bool, int, bool, int]:
        chip_counts = [
            sum(count for available_bands, count in counts.items() if set(bands) <= set(available_bands))
            for counts in counts_by_path
        ]
        return len(bands) > 1, sum(map(bool, chip_counts)), {"VV", "VH"} <= set(bands), sum(chip_counts)

    return max((bands for counts in counts_by_path for bands in counts), key=compute_sort_key, default=())


def _count_chips_by_bands(results: Sequence[ReadResult]) -> Counter[Bands]:
    counts = Counter(result.chip.polarisations for result in results if isinstance(result, ChipRecord))
    for result in results:
        if isinstance(result, LazyChips):
            counts[result.polarisations] += result.chip_count
    return counts


class _ChipCollector:
    """Reduces chips to the requested bands, drops duplicates, makes ids unique, and counts the skipped chips."""

    def __init__(self, options: ReadOptions, bands: Bands, skipped: Counter[str]) -> None:
        self._options, self._bands, self._skipped = options, bands, skipped
        self._chip_keys: set[tuple[str, int, str]] = set()  # id, checksum of the pixels, label
        self._unique_ids = UniqueNames()
        self._first_chip: Chip | None = None
        self._unit_descriptions: _OrderedSet[str] = {}

    def collect(
        self, paths: Sequence[StrPath], results_by_path: Iterable[Iterable[ReadResult]]
    ) -> Iterator[ChipRecord]:
        """Yield the accepted chips of all data sets, and then log their bands and units."""
        for path, results in zip(paths, results_by_path, strict=True):
            yield from self._collect_path(str(path), results)
        if self._first_chip:
            log.info("read %s as %s", format_bands(self._bands), " and ".join(self._unit_descriptions))

    def _collect_path(self, path: str, results: Iterable[ReadResult]) -> Iterator[ChipRecord]:
        """Yield the accepted chips of one data set, and then validate it as a whole and log its warnings."""
        warnings: _OrderedSet[str] = {}
        mismatched_bands: _OrderedSet[Bands] = {}
        cross_pol_excesses = []
        record_count = skipped_count = 0
        for result in self._select_bands(results, mismatched_bands):
            if isinstance(result, ReadWarning):
                warnings[result.message] = None
            elif isinstance(result, Skipped):
                self._skipped[result.reason] += 1
                skipped_count += 1
            else:
                record_count += 1
                self._unit_descriptions[result.unit_description] = None
                if result.cross_pol_excess is not None:
                    cross_pol_excesses.append(result.cross_pol_excess)
                if chip := self._accept_chip(result.chip._replace(source=path)):
                    yield result._replace(chip=chip)
        if not record_count and not skipped_count:
            raise SarjaxError("; ".join([f"{path}: contains no chips (expected {_SUPPORTED_LAYOUTS})", *warnings]))
        if not record_count and mismatched_bands:
            self._check_band_mismatch(path, list(mismatched_bands))
        require_not_swapped(cross_pol_excesses, path)
        for message in warnings:
            log.warning("%s: %s", path, message)

    def _select_bands(
        self, results: Iterable[ReadResult], mismatched_bands: _OrderedSet[Bands]
    ) -> Iterator[ChipRecord | Skipped | ReadWarning]:
        """Reduce chips to the requested bands. Skip those that lack one, and add their bands to `mismatched_bands`."""
        for result in results:
            if isinstance(result, Skipped | ReadWarning):
                yield result
                continue
            available_bands = result.polarisations if isinstance(result, LazyChips) else result.chip.polarisations
            band_indices = self._find_band_indices(available_bands)
            if band_indices is None:
                mismatched_bands[available_bands] = None
                skipped = SINGLE_POLARISATION if len(available_bands) == 1 < len(self._bands) else OTHER_POLARISATIONS
                yield from [skipped] * (result.chip_count if isinstance(result, LazyChips) else 1)
            elif isinstance(result, LazyChips):
                yield from self._select_bands(result.read(), mismatched_bands)
            elif available_bands == self._bands:
                yield result
            else:
                dropped_bands = [band for index, band in enumerate(available_bands) if index not in band_indices]
                if dropped_bands and not self._options.band_order:
                    yield ReadWarning(f"bands not selected: {', '.join(dropped_bands)}")
                pixels = np.asarray(result.chip.pixels)[..., band_indices]
                yield result._replace(chip=result.chip._replace(pixels=pixels, polarisations=self._bands))

    def _find_band_indices(self, available_bands: Bands) -> list[int] | None:
        """Locate the requested bands. An unnamed band matches a named one only for a trained model (`prefer`)."""
        if self._options.prefer or set(self._bands) <= set(available_bands):
            return find_band_indices(self._bands, available_bands)
        return None

    def _check_band_mismatch(self, path: str, mismatched_bands: list[Bands]) -> None:
        """Reject a data set in which no chip has the requested bands, unless the user selected them."""
        if self._options.band_order:
            return
        actual, expected = " or ".join(map(format_bands, mismatched_bands)), format_bands(self._bands)
        if self._options.prefer:
            raise SarjaxError(
                f"{path}: polarisations differ: the run was trained on {expected}, these chips have {actual}"
            )
        if any(len(bands) >= len(self._bands) for bands in mismatched_bands):
            raise SarjaxError(
                f"{path}: has {actual}, but the other data has {expected}. "
                f"Select the polarisations with {format_option('bands')}"
            )

    def _accept_chip(self, chip: Chip) -> Chip | None:
        """Return the chip with a unique id and the requested radiometry, or None if it is a duplicate."""
        pixels = np.asarray(chip.pixels)
        key = (chip.id, zlib.crc32(pixels.tobytes()), normalize_name(chip.label))
        if key in self._chip_keys:
            self._skipped[DUPLICATE.reason] += 1
            return None
        self._chip_keys.add(key)
        chip = chip._replace(id=self._unique_ids.allocate(chip.id))
        if self._options.stretch and chip.radiometry != Radiometry.DISPLAY:
            chip = chip._replace(pixels=to_display(pixels), radiometry=Radiometry.DISPLAY)
        self._first_chip = self._first_chip or chip
        require_same_format(self._first_chip, chip)
        return chip
