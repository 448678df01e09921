"""Composite scenes: a real product's XML, simulated sea, and real OpenSARShip chips pasted at known positions."""

import math
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import sarjax
from sarjax.detection.cfar import STRIP_BLOCKS
from sarjax.formats.archives import File
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.scene.sentinel1 import read_gain
from sarjax.scene.simulator.clutter import SEA_SIGMA0_DB, simulate_speckle, simulate_texture
from sarjax.scene.simulator.safe import quantize_amplitude

_BORDER_WIDTH = 200  # columns of no-data on the left
_CLUTTER_PERIOD = 4096  # rows after which the clutter repeats, shifted in range
_TEXTURE_SEED = 9
_MAX_SHIP_ROWS = 15


def read_grd_ships(opensarship: Path) -> list[np.ndarray]:
    """Read the pixels of OpenSARShip's GRD chips, as σ⁰ in dB of shape [rows, columns, bands]."""
    chips = sarjax.read(opensarship)
    return [pixels for pixels, chip_id in zip(chips.pixels, chips.ids, strict=True) if "GRD" in chip_id]


def write_composite(
    product: Path,
    directory: Path,
    ships: Sequence[np.ndarray],
    texture: float | None = None,
    crop: tuple[int, int] | None = None,
) -> np.ndarray:
    """Write a composite as an unpacked SAFE product.

    Args:
        product: The zip of a real VV+VH product, of which only the XML is used.
        directory: The product directory to create.
        ships: The chips to paste, in dB.
        texture: The shape parameter of K-distributed clutter. None gives speckle only.
        crop: The numbers of rows and columns, in place of the product's.

    Returns:
        The row and column of each ship, of shape [ships, 2].
    """
    _extract_xml(product, directory)
    (directory / "measurement").mkdir()
    for band_index, (polarisation, sea_db) in enumerate(SEA_SIGMA0_DB.items()):
        (annotation,) = directory.glob(f"annotation/*-{polarisation.lower()}-*.xml")
        shape = _crop_annotation(annotation, crop)
        gain = read_gain(File.from_path(annotation.parent / "calibration" / f"calibration-{annotation.name}"))
        raster_path = directory / "measurement" / f"{annotation.stem}.tiff"
        raster = tifffile.memmap(raster_path, shape=shape, dtype="u2", rowsperstrip=1)
        columns = np.arange(shape[1])
        sigma0_db = sea_db + 2 - 4 * columns / shape[1]  # falls by 4 dB from near to far range
        _fill_with_clutter(raster, gain((0, columns)) * 10 ** (sigma0_db / 20), texture, band_index)
        positions = _arrange_ships(shape, len(ships))
        for (row, column), ship in zip(positions, ships, strict=True):
            _paste_ship(raster, ship[..., band_index], row, column, gain((row, column)))
        raster[:, :_BORDER_WIDTH] = 0
        raster.flush()
    return positions


def score_detections(detections: np.ndarray, positions: np.ndarray, ships: Sequence[np.ndarray]) -> dict[str, int]:
    """Count the ships, those detected, those detected more than once, and the false alarms.

    A detection, given as a row and a column, matches a ship if it lies within the pasted square.
    """
    radii = np.array([len(ship) // 4 + 3 for ship in ships])
    match_mask = np.abs(detections[:, None] - positions).max(-1) <= radii
    match_counts = match_mask.sum(0)
    return {
        "ships": len(ships),
        "detected": int(np.sum(match_counts > 0)),
        "split": int(np.sum(match_counts > 1)),
        "false_alarms": int(np.sum(~match_mask.any(1))),
    }


def _extract_xml(product: Path, directory: Path) -> None:
    with zipfile.ZipFile(product) as archive:
        for name in archive.namelist():
            if name.endswith((".xml", ".safe")):
                path = directory / name.partition("/")[2]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.read(name))


def _crop_annotation(path: Path, crop: tuple[int, int] | None) -> tuple[int, int]:
    """Set the image's shape in an annotation XML to `crop`, if there is one, and return the shape."""
    text, tags = path.read_text(), ("numberOfLines", "numberOfSamples")
    row_count, column_count = crop or (int(re.findall(rf"<{tag}>(\d+)", text)[0]) for tag in tags)
    for tag, size in zip(tags, (row_count, column_count), strict=True):
        text = re.sub(rf"<{tag}>\d+", f"<{tag}>{size}", text)
    path.write_text(text)
    return row_count, column_count


def _fill_with_clutter(raster: np.ndarray, rms_amplitude: np.ndarray, texture: float | None, seed: int) -> None:
    """Fill a raster with clutter, whose root-mean-square amplitude is given for each column."""
    shape = min(len(raster), _CLUTTER_PERIOD), raster.shape[1]
    intensity = simulate_speckle(np.random.default_rng(seed), shape)
    if texture:
        intensity *= simulate_texture(np.random.default_rng(_TEXTURE_SEED), shape, texture)
    amplitude = np.sqrt(intensity, out=intensity)
    for top in range(0, len(raster), _CLUTTER_PERIOD):
        shifted = np.roll(amplitude, top // 3, 1)[: len(raster) - top]
        shifted *= rms_amplitude.astype(np.float32)
        raster[top : top + _CLUTTER_PERIOD] = quantize_amplitude(shifted)


def _arrange_ships(shape: tuple[int, int], ship_count: int) -> np.ndarray:
    """Lay out a grid with every second row on a seam between CFAR strips, and its first column beside the border."""
    half_strip = STRIP_BLOCKS * BLOCK_SIZE // 2
    rows = np.arange(half_strip, shape[0] - 100, half_strip)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_SHIP_ROWS)).astype(int)]
    columns = np.linspace(_BORDER_WIDTH + 25, shape[1] - 100, math.ceil(ship_count / len(rows))).astype(int)
    return np.array([(row, column) for column in columns for row in rows])[:ship_count]


def _paste_ship(raster: np.ndarray, chip_db: np.ndarray, row: int, column: int, gain: float) -> None:
    """Add the intensity above the sea in the chip's central half, which is where the labelled ship lies."""
    margin, intensity = len(chip_db) // 4, 10 ** (chip_db / 10)
    sea_intensity = np.median(intensity)
    excess = (intensity - sea_intensity)[margin:-margin, margin:-margin]
    # Hysteresis thresholding, which excludes the spikes of the chip's clutter.
    seed_mask = excess >= min(10 * sea_intensity, excess.max())
    ship_mask = ndimage.binary_propagation(seed_mask, mask=excess > 3 * sea_intensity)
    excess = excess.clip(0) * ndimage.maximum_filter(ship_mask, 3)
    top, left = row - len(excess) // 2, column - len(excess) // 2
    window = raster[top : top + len(excess), left : left + len(excess)]
    window[:] = quantize_amplitude(np.sqrt(window.astype(float) ** 2 + excess * gain**2))
