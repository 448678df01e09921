"""The AIS reports and the ground truth of a simulated scene, as CSV files."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sarjax.scene.simulator.geometry import ImagingGeometry
from sarjax.scene.simulator.ships import SimulatedShip, compute_track
from sarjax.utils.files import write_csv
from sarjax.utils.timestamps import format_timestamp

_AIS_HEADER = ("mmsi", "time", "longitude", "latitude", "sog", "cog", "name", "ship_type", "length", "width")
_REPORT_INTERVAL = 60  # s
_REPORT_MARGIN = 300  # s before the first row and after the last


def write_ais(path: Path, rng: np.random.Generator, ships: Sequence[SimulatedShip], geometry: ImagingGeometry) -> None:
    """Write an error-free report per minute of each ship that has an MMSI, before, during and after the scene."""
    reports: list[tuple[object, ...]] = []
    for ship in ships:
        if ship.mmsi is None:
            continue
        first_time = round(geometry.start_time) - _REPORT_MARGIN + rng.integers(_REPORT_INTERVAL)
        times = np.arange(first_time, geometry.stop_time + _REPORT_MARGIN, _REPORT_INTERVAL)
        positions = np.column_stack(compute_track(ship, geometry, times)).round(6)
        motion = ship.speed_knots, ship.heading_deg
        static_data = f"SIMULATED {ship.id}", ship.type, ship.length_m, ship.width_m
        for time, position in zip(times.tolist(), positions.tolist(), strict=True):
            reports.append((ship.mmsi, format_timestamp(time), *position, *motion, *static_data))
    reports.sort(key=lambda report: str(report[_AIS_HEADER.index("time")]))
    write_csv(path, _AIS_HEADER, reports)


def write_truth(path: Path, ships: Sequence[SimulatedShip]) -> None:
    """Write one row per ship, with a column for each field of `SimulatedShip`."""
    header = [field.name for field in dataclasses.fields(SimulatedShip)]
    records = (dataclasses.asdict(ship) | {"time": format_timestamp(ship.time)} for ship in ships)
    write_csv(path, header, (record.values() for record in records))
