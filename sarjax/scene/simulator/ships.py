"""The ships of a simulated scene: their random placement, their motion and their backscatter.

The scattering model of each ship type is that of the chip simulator.
"""

import dataclasses

import numpy as np
from scipy.constants import knot
from scipy.ndimage import gaussian_filter

from sarjax.data.resampling import GRD_SPACING
from sarjax.data.simulator import LENGTH_TO_WIDTH_RATIO, SHIP_MODELS, TargetFrame, render_hull
from sarjax.errors import SarjaxError, format_option
from sarjax.formats.georeference import compute_bearing_vectors, ecef_to_geodetic
from sarjax.scene.simulator.geometry import ImagingGeometry

PATCH_RADIUS = 24  # pixels: half the longest ship, and the impulse response

_FIRST_MMSI = 200_000_001  # no country has the maritime identification digits 200
_MIN_CELL_SIZE = 100  # pixels: each ship has a cell of a grid to itself
_MAX_CELL_OFFSET = 0.2  # of the cell size, from the cell's centre
_DARK_RATIO = 4  # one in this many ships has no AIS
_MOVING_PROBABILITY = 0.6
_SPEED_RANGE = (5, 15)  # knots
_SMALL_BOAT_LENGTH = 6.0  # m
_SMALL_BOAT_RCS = 1.0  # m², which is less than that of the sea in one resolution cell
_IMPULSE_RESPONSE_STD = 0.6  # pixels, of the intensity


@dataclasses.dataclass(frozen=True)
class SimulatedShip:
    """The ground truth of one ship, and a row of `truth.csv`.

    The position is where the ship appears in the image. A moving ship is displaced in azimuth from its true position,
    which its AIS reports give.

    Attributes:
        id: Its number, counted from 1 in the order of rows.
        row: The row of its centre.
        col: The column of its centre.
        longitude: Degrees east of that pixel.
        latitude: Degrees north of that pixel.
        time: The time of that row, in seconds since 1970. `truth.csv` has it in ISO 8601.
        incidence_deg: The incidence angle at that pixel.
        length_m: Its length.
        width_m: Its beam.
        heading_deg: Its heading and course, clockwise from north.
        speed_knots: Its speed over the ground.
        type: "cargo", "tanker", "fishing" or "other type".
        mmsi: Its MMSI, or None for a dark ship, which transmits no AIS.
        visible: False for a boat that is too small to be distinguished from the sea.
    """

    id: int
    row: int
    col: int
    longitude: float
    latitude: float
    time: float
    incidence_deg: float
    length_m: float
    width_m: float
    heading_deg: float
    speed_knots: float
    type: str
    mmsi: int | None
    visible: bool


def create_ships(
    rng: np.random.Generator, geometry: ImagingGeometry, ship_count: int, border_width: int
) -> list[SimulatedShip]:
    """Draw ships of each type in turn, at least 600 m apart.

    A quarter of them, rounded down, are dark. They lie near the centre, so that transmitting ships surround them. With
    four ships or more, the outermost one is a boat that transmits AIS but is not visible.

    Args:
        rng: The random generator.
        geometry: The scene's geometry.
        ship_count: The number of ships, including the dark ones and the boat.
        border_width: The number of no-data columns on the left, which hold no ship.

    Raises:
        SarjaxError: If the scene is too small for `ship_count` ships.
    """
    if not ship_count:
        return []
    pixels = _sample_pixels(rng, geometry.shape, ship_count, border_width)
    innermost_first = np.argsort(np.linalg.norm(pixels - pixels.mean(0), axis=1), kind="stable")
    dark_indices = set(innermost_first[::2][: ship_count // _DARK_RATIO].tolist())
    boat_index = innermost_first[-1] if ship_count >= _DARK_RATIO else None
    ship_types = list(SHIP_MODELS)
    ships = []
    for index, (row, column) in enumerate(pixels.tolist()):
        is_boat = index == boat_index
        ship_type = "fishing" if is_boat else ship_types[index % len(ship_types)]
        length = _SMALL_BOAT_LENGTH if is_boat else float(round(rng.uniform(*SHIP_MODELS[ship_type].length_range)))
        is_moving = not is_boat and rng.random() < _MOVING_PROBABILITY
        longitude, latitude = geometry.locate_pixels(row, column)
        ship = SimulatedShip(
            id=index + 1,
            row=row,
            col=column,
            longitude=round(float(longitude), 6),
            latitude=round(float(latitude), 6),
            time=geometry.get_row_time(row),
            incidence_deg=round(float(geometry.compute_incidence(column)), 2),
            length_m=length,
            width_m=max(round(length / LENGTH_TO_WIDTH_RATIO, 0), 2.0),
            heading_deg=float(rng.integers(360)),
            speed_knots=round(rng.uniform(*_SPEED_RANGE), 1) if is_moving else 0.0,
            type=ship_type,
            mmsi=None if index in dark_indices else _FIRST_MMSI + index,
            visible=not is_boat,
        )
        ships.append(ship)
    return ships


def _sample_pixels(rng: np.random.Generator, shape: tuple[int, int], ship_count: int, border_width: int) -> np.ndarray:
    """Sample [ship_count, 2] rows and columns in distinct cells of a jittered grid, sorted by row."""
    sea_shape = np.subtract(shape, (0, border_width))
    grid_shape = sea_shape // _MIN_CELL_SIZE
    if ship_count > grid_shape.prod():
        raise SarjaxError(
            f"{format_option('ship_count')} must be at most {grid_shape.prod()} "
            f"for {sea_shape[0]}×{sea_shape[1]} pixels of sea, got {ship_count}"
        )
    cells = np.column_stack(np.unravel_index(rng.choice(grid_shape.prod(), ship_count, replace=False), grid_shape))
    offsets = rng.uniform(-_MAX_CELL_OFFSET, _MAX_CELL_OFFSET, cells.shape)
    pixels = ((cells + 0.5 + offsets) * sea_shape / grid_shape + (0, border_width)).astype(int)
    return pixels[np.lexsort(pixels.T[::-1])]


def compute_track(ship: SimulatedShip, geometry: ImagingGeometry, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute a ship's true longitude and latitude at `times`, in seconds since 1970. Its velocity is constant."""
    velocity = ship.speed_knots * knot * compute_bearing_vectors(ship.longitude, ship.latitude, ship.heading_deg)
    range_axis = geometry.compute_image_axes(ship.row, ship.col)[1]
    true_row = ship.row - geometry.compute_azimuth_shift(ship.col, velocity @ range_axis) / GRD_SPACING
    elapsed = times - geometry.get_row_time(true_row)
    return ecef_to_geodetic(geometry.compute_ground_points(true_row, ship.col) + elapsed[:, None] * velocity)


def render_ship(rng: np.random.Generator, ship: SimulatedShip, geometry: ImagingGeometry) -> np.ndarray:
    """Render a ship's mean backscatter, blurred by the impulse response and without speckle.

    Returns:
        Linear σ⁰ in VV and VH, of shape [2, size, size] with size = 2·`PATCH_RADIUS` + 1, centred on the ship's pixel.
    """
    bow = compute_bearing_vectors(ship.longitude, ship.latitude, ship.heading_deg)
    bow_row, bow_column = geometry.compute_image_axes(ship.row, ship.col) @ bow
    dy, dx = GRD_SPACING * (np.indices((2 * PATCH_RADIUS + 1,) * 2) - PATCH_RADIUS)
    if ship.visible:
        model = SHIP_MODELS[ship.type]
        frame = TargetFrame(dy * bow_row + dx * bow_column, dx * bow_row - dy * bow_column)
        sigma0 = np.moveaxis(render_hull(rng, ship.length_m, model.deck_db, model.scatterer_positions, frame), -1, 0)
    else:
        sigma0 = np.multiply.outer([1, 0.1], (dy == 0) & (dx == 0)) * _SMALL_BOAT_RCS / GRD_SPACING**2
    return gaussian_filter(sigma0, _IMPULSE_RESPONSE_STD, axes=(1, 2))
