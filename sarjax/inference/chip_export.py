"""Export of the targets' chips as GeoTIFF files, with a manifest that `train` reads."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from sarjax.bands import POLARISATIONS, Radiometry
from sarjax.chips import Chip, Chips
from sarjax.data.readers.manifest import FRAMED_BY_LENGTH
from sarjax.data.resampling import compute_zoom_factors
from sarjax.scene.raster import Scene
from sarjax.targets.records import Record, replace_nan_with_none
from sarjax.targets.scene_targets import SceneTargets
from sarjax.targets.target import Target
from sarjax.utils.files import write_csv

MANIFEST_NAME = "labels.csv"

_UNNAMED_BAND_COLUMN = "file"
_METADATA_COLUMNS = ("label", "group", "length", "width", "incidence", "spacing", "framing")


@dataclasses.dataclass(frozen=True)
class EncodedChip:
    """A chip that is ready to be written.

    Attributes:
        tiffs: The contents of each band's GeoTIFF file, by the manifest's column for that band.
        spacing: The pixel size in metres, or NaN.
        framed_by_length: Whether its size follows the ship's length.
    """

    tiffs: dict[str, bytes]
    spacing: float
    framed_by_length: bool


def encode_chips(scene: Scene, targets: Sequence[Target], chips: Chips) -> dict[str, EncodedChip]:
    """Encode the chips of `extract_chips` with their georeference, by the id of their target."""
    targets_by_id = {target.id: target for target in targets}
    encoded_chips = {}
    for chip in chips.iter_chips():
        georeference = _compute_georeference(scene, targets_by_id[chip.id], chip)
        tiffs = {
            polarisation.lower() or _UNNAMED_BAND_COLUMN: _encode_tiff(band, chip.radiometry, georeference)
            for polarisation, band in zip(chip.polarisations, np.moveaxis(chip.pixels, -1, 0), strict=True)
        }
        encoded_chips[str(chip.id)] = EncodedChip(tiffs, float(chip.spacing[0]), bool(chip.framed_by_length))
    return encoded_chips


def write_chips(directory: Path, scenes: Iterable[tuple[SceneTargets, Mapping[str, EncodedChip]]]) -> None:
    """Write chips and their manifest into a new directory.

    A chip is labelled with the AIS type of its vessel, unless the match is ambiguous or the target is flagged.

    Args:
        directory: It must not exist.
        scenes: Each scene's final targets, and its chips. Chips without a target are not written.
    """
    directory.mkdir()
    rows: list[Record] = []
    for scene, chips in scenes:
        targets_by_id = {target.id: target for target in scene.targets}
        for target_id, chip in chips.items():
            if target := targets_by_id.get(target_id):
                file_names = {column: f"{len(rows) + 1:05d}_{column}.tif" for column in chip.tiffs}
                for column, data in chip.tiffs.items():
                    (directory / file_names[column]).write_bytes(data)
                rows.append({"id": f"{scene.name}/{target_id}", **file_names, **_format_metadata(target, chip)})
    all_band_columns = (*map(str.lower, POLARISATIONS), _UNNAMED_BAND_COLUMN)
    band_columns = [column for column in all_band_columns if any(column in row for row in rows)]
    header = ["id", *(band_columns or [_UNNAMED_BAND_COLUMN]), *_METADATA_COLUMNS]
    write_csv(directory / MANIFEST_NAME, header, ([row.get(column) for column in header] for row in rows))


def _format_metadata(target: Target, chip: EncodedChip) -> Record:
    framing = FRAMED_BY_LENGTH if chip.framed_by_length else ""
    record: Record = {"incidence": target.incidence, "spacing": chip.spacing, "framing": framing}
    if target.ais_match and not target.ais_match.is_ambiguous and not target.flags:
        vessel = target.ais_match.vessel
        record |= {"label": vessel.type, "group": vessel.mmsi, "length": vessel.length, "width": vessel.width}
    return replace_nan_with_none(record)


def _compute_georeference(scene: Scene, target: Target, chip: Chip) -> dict[str, Any]:
    """Compute rasterio's `crs` and `transform`: metres east and north of the chip's corner, valid at any latitude."""
    if scene.geolocation is None:
        return {}
    size = len(chip.pixels)
    scene_shape = np.maximum(np.round(size / compute_zoom_factors(scene.spacing, chip.spacing[0])), 1)
    corner = (np.round(target.center - (scene_shape - 1) / 2) - 0.5)[:, None]
    (longitude,), (latitude,) = scene.geolocation.locate(*corner)
    row_step, column_step = scene.geolocation.compute_pixel_steps(*corner)[0] * (scene_shape / size)[:, None]
    return {
        "crs": f"+proj=aeqd +lon_0={longitude:.7f} +lat_0={latitude:.7f} +datum=WGS84",
        "transform": rasterio.Affine(column_step[0], row_step[0], 0, column_step[1], row_step[1], 0),
    }


def _encode_tiff(band: np.ndarray, radiometry: str, georeference: Mapping[str, Any]) -> bytes:
    """Encode a band with the data type from which the readers infer `radiometry`."""
    if radiometry == Radiometry.DISPLAY:
        band = band.round().astype(np.uint8)
    elif radiometry == Radiometry.UNCALIBRATED_DB:
        band = (10 ** (band / 20)).astype(np.complex64)
    height, width = band.shape
    with rasterio.MemoryFile() as memory, warnings.catch_warnings(action="ignore"):  # about a missing georeference
        with memory.open("GTiff", width, height, 1, dtype=band.dtype, **georeference) as raster:
            raster.write(band, 1)
        return memory.read()
