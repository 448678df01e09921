"""The reader of manifests: tables with one row per chip, which lists its image files and its metadata."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from sarjax.bands import POLARISATIONS
from sarjax.chips import Chip
from sarjax.data.options import ReadOptions
from sarjax.data.readers.image import read_image
from sarjax.data.readers.manifest_columns import has_path_column, is_vessel_number_column, resolve_columns
from sarjax.data.readers.results import ChipRecord, ReadResult, ReadWarning
from sarjax.errors import SarjaxError
from sarjax.formats import rasters, tables
from sarjax.formats.archives import File
from sarjax.formats.columns import normalize_title
from sarjax.formats.conventions import split_band_name
from sarjax.formats.filesets import FileSet
from sarjax.utils.text import normalize_name, parse_split_name

SUFFIXES = tables.TEXT_SUFFIXES + tables.WORKBOOK_SUFFIXES
FRAMED_BY_LENGTH = "length"
"""The value of the column `framing` for a chip whose size is a multiple of its ship's length."""

type _Row = Mapping[str, str]  # cells by field

_VALID_RANGES = {"incidence": (0, 90), "spacing": (0.01, 10_000), "length": (0, 100_000), "width": (0, 100_000)}


def is_manifest(file: File) -> bool:
    """Return whether a file is a readable table with a column of paths and an image file in its first row."""
    if not file.has_suffix(*SUFFIXES):
        return False
    try:
        header = tables.find_header(file, has_path_column)
    except SarjaxError:
        return False
    if header is None:
        return False
    return any(cell.lower().endswith(rasters.RASTER_SUFFIXES) for cell in header.first_row.values())


class Manifest:
    """A parsed manifest.

    Args:
        path: A CSV file or a workbook. Its image paths are relative to its directory.
        default_split: The split of the rows that have none.

    Raises:
        SarjaxError: If the table is invalid or has no column of image paths.
    """

    def __init__(self, path: Path, default_split: str = "") -> None:
        table = tables.read_table(File.from_path(path), has_path_column)
        if table is None:
            raise SarjaxError(f"{path}: no header row with a column of image files: vv, vh, hh, hv or file")
        column_by_field = resolve_columns(table)
        self._path, self._default_split = path, default_split
        self._unused_columns = [column for column in table.columns if column not in column_by_field.values()]
        self._has_numeric_groups = is_vessel_number_column(column_by_field.get("group", ""))
        self._rows = [
            (line_number, {field: cells[column] for field, column in column_by_field.items()})
            for line_number, cells in table.rows
        ]

    @property
    def image_paths(self) -> set[str]:
        """The normalised POSIX paths of the listed files, relative to the manifest's directory."""
        directory = self._path.parent
        paths = (path for _, row in self._rows for path in _get_image_paths(row).values())
        return {Path(os.path.relpath(directory / path, directory)).as_posix() for path in paths}

    def read(self, options: ReadOptions) -> Iterator[ReadResult]:
        """Yield the chip of each row, after warnings about unused columns and inconsistently spelt labels.

        Raises:
            SarjaxError: If a row or its image is invalid, or two different rows have the same id.
        """
        if self._unused_columns:
            yield ReadWarning(f"columns of {self._path.name} that are not used: {', '.join(self._unused_columns)}")
        yield from _report_similar_labels(row.get("label", "") for _, row in self._rows)
        first_occurrences: dict[str, tuple[int, _Row]] = {}
        for line_number, row in self._rows:
            try:
                if chip_id := row.get("id"):
                    first_line_number, first_row = first_occurrences.setdefault(chip_id, (line_number, row))
                    if row != first_row:
                        raise SarjaxError(f"the id {chip_id!r} is also on line {first_line_number}")
                yield from self._read_row(row, options)
            except SarjaxError as error:
                raise SarjaxError(f"{self._path}, line {line_number}: {error}") from error

    def _read_row(self, row: _Row, options: ReadOptions) -> Iterator[ReadResult]:
        paths = _get_image_paths(row)
        if not paths:
            raise SarjaxError("the row has no image file")
        chip_id = row.get("id") or _derive_chip_id(next(iter(paths.values())))
        file_set = FileSet(chip_id, {band: File.from_path(self._path.parent / path) for band, path in paths.items()})
        for result in read_image(file_set, options, _parse_number(row, "incidence")):
            if isinstance(result, ChipRecord):
                result = result._replace(chip=self._add_metadata(result.chip, row))
            yield result

    def _add_metadata(self, chip: Chip, row: _Row) -> Chip:
        group, spacing = row.get("group", ""), _parse_number(row, "spacing")
        return chip._replace(
            label=row.get("label", ""),
            group=_normalize_vessel_number(group) if self._has_numeric_groups else group,
            split=parse_split_name(row.get("split", "")) or self._default_split,
            spacing=chip.spacing if np.isnan(spacing) else (spacing, spacing),
            length=_parse_number(row, "length") or np.nan,  # AIS reports an unknown size as 0
            width=_parse_number(row, "width") or np.nan,
            framed_by_length=normalize_name(row.get("framing", "")) == FRAMED_BY_LENGTH,
        )


def _report_similar_labels(labels: Iterable[str]) -> Iterator[ReadWarning]:
    """Warn about labels that differ only in punctuation or spaces. They are probably typos, but are not merged."""
    spellings_by_key = defaultdict(list)
    for label in sorted(set(map(normalize_name, labels)) - {""}):
        spellings_by_key[normalize_title(label)].append(label)
    for spellings in spellings_by_key.values():
        if len(spellings) > 1:
            yield ReadWarning(
                f"the labels {' and '.join(map(repr, spellings))} differ only in punctuation or spaces, "
                "but are read as different classes"
            )


def _get_image_paths(row: _Row) -> dict[str, str]:
    """Return a row's POSIX paths by polarisation, or the path of its multi-band file under ""."""
    paths = {polarisation: row[polarisation] for polarisation in POLARISATIONS if row.get(polarisation)}
    if not paths and row.get("file"):
        paths = {"": row["file"]}
    return {polarisation: path.replace("\\", "/") for polarisation, path in paths.items()}


def _derive_chip_id(path: str) -> str:
    """Return a normalised path without its suffix and band name."""
    chip_id, _ = split_band_name(posixpath.splitext(posixpath.normpath(path))[0])
    return chip_id


def _parse_number(row: _Row, field: str) -> float:
    """Parse a numeric field, which is NaN if it is absent or empty."""
    minimum, maximum = _VALID_RANGES[field]
    return tables.parse_number(row.get(field, ""), minimum, maximum, field)


def _normalize_vessel_number(text: str) -> str:
    """Remove a spreadsheet's number formatting from an MMSI or IMO number. A missing value or AIS's 0 becomes ""."""
    if text.lower() in tables.MISSING_VALUES:
        return ""
    return re.sub(r"[.,]00?$|[\s.,']", "", text).lstrip("0")
