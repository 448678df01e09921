"""A streaming reader of `train.json` and `test.json` from Kaggle's Statoil/C-CORE iceberg challenge."""

import codecs
import math
from collections.abc import Iterator
from typing import IO

import ijson
import numpy as np

from sarjax.bands import Radiometry
from sarjax.chips import Chip
from sarjax.data.readers.results import NO_VALID_PIXELS, ChipRecord, ReadWarning, Skipped
from sarjax.data.resampling import GRD_SPACING
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats import tables, units
from sarjax.formats.archives import File, unpack_7z

MAX_RECORD_BYTES = 16 << 20

_SNIFF_BYTES = 1024
_LABEL_BY_IS_ICEBERG = {None: "", 0: "ship", 1: "iceberg", "0": "ship", "1": "iceberg"}


def is_kaggle_file(file: File) -> bool:
    """Return whether a file is JSON with Kaggle's keys, or a 7z archive, which may contain such JSON."""
    return file.has_suffix(".7z") or (file.has_suffix(".json") and b'"band_' in file.read_head(_SNIFF_BYTES))


def read_kaggle_file(file: File) -> Iterator[ChipRecord | Skipped | ReadWarning]:
    """Yield the HH+HV chips of a JSON file or a 7z archive, parsing one record at a time.

    Raises:
        SarjaxError: If the file or a record is invalid, or a record exceeds `MAX_RECORD_BYTES`.
    """
    return _read_archive(file) if file.has_suffix(".7z") else _read_json(file)


def _read_archive(archive: File) -> Iterator[ChipRecord | Skipped | ReadWarning]:
    has_json = False
    for member in unpack_7z(archive, ".json"):
        has_json = True
        yield from _read_json(member)
    if not has_json:
        yield ReadWarning(f"not read: {archive.name}, which contains no Kaggle JSON. Extract it")


def _read_json(file: File) -> Iterator[ChipRecord | Skipped]:
    with wrap_read_errors(file.origin, "a JSON list of Kaggle iceberg records"), file.open() as raw_stream:
        stream = _LimitedStream(raw_stream, file.origin)
        for record_number, record in enumerate(ijson.items(stream, "item", use_float=True), 1):
            stream.reset_limit()
            yield _parse_record(record, f"{file.origin}, record {record_number}")


def _parse_record(record: object, location: str) -> ChipRecord | Skipped:
    if not isinstance(record, dict) or not {"id", "band_1", "band_2"} <= set(record):
        raise SarjaxError(f"{location}: must be an object with the keys id, band_1 and band_2")
    hh, hv = (np.array(record[key], np.float32).ravel() for key in ("band_1", "band_2"))
    size = math.isqrt(hh.size)
    if not hh.size == hv.size == size * size > 0:
        raise SarjaxError(
            f"{location}: band_1 and band_2 must be square images of the same size, got {hh.size} and {hv.size} values"
        )
    is_iceberg = record.get("is_iceberg")
    if is_iceberg not in _LABEL_BY_IS_ICEBERG:
        raise SarjaxError(f"{location}: is_iceberg must be 0 or 1, got {is_iceberg!r}")
    pixels = units.convert_to_db(np.stack([hh, hv], -1).reshape(size, size, 2), units.DB)
    if pixels is None:
        return NO_VALID_PIXELS
    incidence = tables.parse_number(str(record.get("inc_angle")).strip(), 0, 90, f"{location}, inc_angle")
    chip = Chip(
        pixels,
        str(record["id"]),
        ("HH", "HV"),
        Radiometry.SIGMA0_DB,
        label=_LABEL_BY_IS_ICEBERG[is_iceberg],
        group="" if math.isnan(incidence) else f"angle {incidence:.4f}",  # the exact angle identifies a scene
        incidence=incidence,
        spacing=(GRD_SPACING, GRD_SPACING),
    )
    return ChipRecord(chip, units.DB.description)


class _LimitedStream:
    """A binary stream that skips a byte-order mark, and stops the parser before one record exhausts the memory."""

    def __init__(self, stream: IO[bytes], origin: str) -> None:
        self._stream, self._origin = stream, origin
        self._byte_count = 0
        if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)

    def reset_limit(self) -> None:
        self._byte_count = 0

    def read(self, size: int) -> bytes:
        self._byte_count += size
        if self._byte_count > MAX_RECORD_BYTES:
            raise SarjaxError(f"{self._origin}: a record exceeds the limit of {MAX_RECORD_BYTES >> 20} MB")
        return self._stream.read(size)
