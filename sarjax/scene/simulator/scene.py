"""`simulate_scene`: validates the parameters, composes the image strip by strip, and writes the outputs."""

import dataclasses
import datetime
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sarjax.errors import SarjaxError, format_option
from sarjax.scene.simulator.clutter import compute_sea_sigma0, simulate_speckle, simulate_texture
from sarjax.scene.simulator.geometry import LATITUDE_RANGE, ImagingGeometry, OrbitDirection
from sarjax.scene.simulator.safe import compute_gain, format_product_name, quantize_amplitude, write_product
from sarjax.scene.simulator.ships import PATCH_RADIUS, SimulatedShip, create_ships, render_ship
from sarjax.scene.simulator.tables import write_ais, write_truth
from sarjax.utils.files import StrPath
from sarjax.utils.outputs import Output, protect_outputs
from sarjax.utils.progress import create_progress_bar
from sarjax.utils.timestamps import parse_timestamp

_POLARISATIONS = ("VV", "VH")
_MIN_SIZE, _MAX_SIZE = 100, 30_000  # pixels on each axis
_STRIP_ROWS = 500  # bounds the memory; the clutter is not correlated across strips
_DEFAULT_DATE = datetime.datetime(2024, 6, 1, tzinfo=datetime.UTC)
_LOCAL_SOLAR_HOUR = {OrbitDirection.ASCENDING: 18, OrbitDirection.DESCENDING: 6}


@dataclasses.dataclass(frozen=True)
class SimulatedScene:
    """The result of `simulate_scene`.

    Attributes:
        product_path: The `.SAFE` directory.
        ais_path: The CSV file of AIS reports.
        truth_path: The CSV file of `ships`.
        ships: The ground truth, in the order of rows.
    """

    product_path: Path
    ais_path: Path
    truth_path: Path
    ships: tuple[SimulatedShip, ...]


def simulate_scene(
    directory: StrPath,
    *,
    seed: int = 0,
    shape: tuple[int, int] = (1000, 1200),
    ship_count: int = 13,
    center: tuple[float, float] = (-30.0, 45.0),
    start_time: str | None = None,
    orbit_direction: OrbitDirection | str = OrbitDirection.ASCENDING,
    texture_shape: float | None = None,
    border_width: int = 0,
    processor_version: str = "003.71",
    overwrite: bool = False,
) -> SimulatedScene:
    """Simulate a Sentinel-1 IW GRD product (VV+VH) of open sea with ships, their AIS reports and the ground truth.

    The same parameters give the same files. Scores on simulated scenes do not predict scores on real ones.

    Args:
        directory: Where to write `*_SIMULATED.SAFE`, `ais.csv` and `truth.csv`. It is created if necessary. The
            product is named by its start and stop times, so a product with other times is not replaced.
        seed: The seed of the ships and the clutter.
        shape: Rows and columns of 10 m, each from 100 to 30,000. A full scene has about (16_700, 26_300).
        ship_count: The number of ships, at most one per km². A quarter of them are dark: they transmit no AIS. With
            four or more, one is a boat that transmits but is too small to be visible.
        center: The longitude and latitude of the scene's centre, in degrees. The image shows sea even on land.
        start_time: The time of the first row, in ISO 8601. By default, Sentinel-1's local solar time on 1 June 2024.
        orbit_direction: "ascending" or "descending".
        texture_shape: The shape parameter of K-distributed clutter; 4 is a rough sea. None gives speckle only.
        border_width: The number of no-data columns at near range.
        processor_version: The version of ESA's processor that the manifest states. Readers expect border noise
            before "002.90".
        overwrite: Whether to replace files that sarjax did not write, or that were edited.

    Returns:
        The paths of the outputs, and the ships.

    Raises:
        SarjaxError: If a parameter is out of range, or an output may not be replaced.
    """
    geometry = _create_geometry(shape, center, start_time, orbit_direction)
    _require_parameter("seed", seed, _is_integer_in(seed, 0, math.inf), "a non-negative integer")
    _require_parameter("ship_count", ship_count, _is_integer_in(ship_count, 0, math.inf), "a non-negative integer")
    _require_parameter(
        "border_width", border_width, _is_integer_in(border_width, 0, shape[1] - 1), f"from 0 to {shape[1] - 1}"
    )
    _require_parameter(
        "texture_shape", texture_shape, texture_shape is None or 0 < texture_shape < math.inf, "positive or None"
    )
    _require_parameter(
        "processor_version", processor_version, re.fullmatch(r"\d+\.\d+", processor_version), "like '003.71'"
    )

    ship_seed, ais_seed, texture_seed, *speckle_seeds = np.random.SeedSequence(seed).spawn(3 + len(_POLARISATIONS))
    ship_rng = np.random.default_rng(ship_seed)
    ships = create_ships(ship_rng, geometry, ship_count, border_width)
    patches = {(ship.row, ship.col): render_ship(ship_rng, ship, geometry) for ship in ships}
    bands = {
        polarisation: _render_band(
            geometry,
            polarisation,
            {pixel: patch[band_index] for pixel, patch in patches.items()},
            np.random.default_rng(speckle_seeds[band_index]),
            np.random.default_rng(texture_seed),  # the sea has the same texture in both bands
            texture_shape,
            border_width,
        )
        for band_index, polarisation in enumerate(_POLARISATIONS)
    }

    directory = Path(directory)
    scene = SimulatedScene(
        directory / format_product_name(geometry), directory / "ais.csv", directory / "truth.csv", tuple(ships)
    )
    outputs = [Output(scene.product_path, is_directory=True), Output(scene.ais_path), Output(scene.truth_path)]
    with protect_outputs(outputs, (), overwrite) as writer:
        with writer.stage(scene.product_path) as path:
            write_product(path, geometry, bands, processor_version)
        with writer.stage(scene.ais_path) as path:
            write_ais(path, np.random.default_rng(ais_seed), ships, geometry)
        with writer.stage(scene.truth_path) as path:
            write_truth(path, ships)
    return scene


def _create_geometry(
    shape: tuple[int, int], center: tuple[float, float], start_time: str | None, orbit_direction: str
) -> ImagingGeometry:
    is_valid_shape = len(shape) == 2 and all(_is_integer_in(size, _MIN_SIZE, _MAX_SIZE) for size in shape)
    _require_parameter("shape", shape, is_valid_shape, f"two integers from {_MIN_SIZE} to {_MAX_SIZE}")
    min_latitude, max_latitude = LATITUDE_RANGE
    _require_parameter(
        "center",
        center,
        len(center) == 2 and abs(center[0]) <= 180 and min_latitude <= center[1] <= max_latitude,
        f"a longitude from -180 to 180 and a latitude from {min_latitude} to {max_latitude}",
    )
    _require_parameter(
        "orbit_direction", orbit_direction, orbit_direction in OrbitDirection, " or ".join(OrbitDirection)
    )
    direction = OrbitDirection(orbit_direction)
    if start_time is None:
        utc_hour = (_LOCAL_SOLAR_HOUR[direction] - center[0] / 15) % 24
        timestamp = _DEFAULT_DATE.timestamp() + round(3600 * utc_hour)
    else:
        timestamp = parse_timestamp(start_time, format_option("start_time"))
    return ImagingGeometry(shape, center, timestamp, direction)


def _require_parameter(name: str, value: object, is_valid: object, expected: str) -> None:
    if not is_valid:
        raise SarjaxError(f"{format_option(name)} must be {expected}, got {value!r}")


def _is_integer_in(value: object, minimum: int, maximum: float) -> bool:
    return isinstance(value, numbers.Integral) and minimum <= int(value) <= maximum


def _render_band(
    geometry: ImagingGeometry,
    polarisation: str,
    patches: Mapping[tuple[int, int], np.ndarray],
    speckle_rng: np.random.Generator,
    texture_rng: np.random.Generator,
    texture_shape: float | None,
    border_width: int,
) -> Iterator[np.ndarray]:
    """Yield strips of digital numbers: A·√((sea × texture + ships) × speckle)."""
    row_count, column_count = geometry.shape
    incidence = geometry.compute_incidence(np.arange(column_count))
    sea = compute_sea_sigma0(polarisation, incidence).astype(np.float32)
    gain = compute_gain(incidence).astype(np.float32)
    for top in create_progress_bar(range(0, row_count, _STRIP_ROWS), f"simulating {polarisation}", unit="strip"):
        strip_shape = min(_STRIP_ROWS, row_count - top), column_count
        sigma0 = np.broadcast_to(sea, strip_shape).copy()
        if texture_shape is not None:
            sigma0 *= simulate_texture(texture_rng, strip_shape, texture_shape)
        for (row, column), patch in patches.items():
            _add_patch(sigma0, patch, row - top - PATCH_RADIUS, column - PATCH_RADIUS)
        sigma0 *= simulate_speckle(speckle_rng, strip_shape)
        digital_numbers = quantize_amplitude(gain * np.sqrt(sigma0))
        digital_numbers[:, :border_width] = 0
        yield digital_numbers


def _add_patch(strip: np.ndarray, patch: np.ndarray, top: int, left: int) -> None:
    """Add the rows of `patch` that overlap `strip`, in place. Its first pixel is at (`top`, `left`) of the strip."""
    first_row, end_row = max(top, 0), min(top + len(patch), len(strip))
    if first_row < end_row:
        strip[first_row:end_row, left : left + patch.shape[1]] += patch[first_row - top : end_row - top]
