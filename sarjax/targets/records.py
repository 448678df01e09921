"""Formatting of targets as output records: the dicts that `detect` and `match` return, and the rows that they write."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

from sarjax.targets.scene_targets import AreaStatistics, SceneTargets
from sarjax.targets.target import Classification, Measurements, Target, Vessel
from sarjax.utils.timestamps import format_timestamp

Record = dict[str, Any]
"""Cells by column name, with None for an unknown value."""

COORDINATE_COLUMNS = ("longitude", "latitude")
AIS_COLUMNS = ("ais_status", "mmsi", "ais_distance_m", "ais_name", "ais_type", "ais_length_m")
UNDETECTED_COLUMNS = ("scene", "mmsi", *COORDINATE_COLUMNS, "ais_name", "ais_type", "ais_length_m", "ais_age_s")
AREA_COLUMNS = ("sea", "land", "unjudged", "no_data")


class TargetList(list[Record]):
    """The result of `detect` or `match`: a list with a dict for each target, whose keys are the output's columns.

    Attributes:
        searched: The total areas `sea`, `land`, `unjudged` and `no_data`, and their `unit`. It is None if no scene was
            searched, or if the scenes' units differ.
        undetected: A dict for each vessel that transmitted AIS within the searched area, and was not detected.
    """

    def __init__(self, targets: Iterable[Target], scenes: Sequence[SceneTargets]) -> None:
        super().__init__(map(format_target, targets))
        self.searched = format_total_areas(scenes)
        self.undetected = format_undetected_vessels(scenes)


def format_target(target: Target) -> Record:
    """Format a target as an output record, with the columns of the stages that have run.

    A target that was read from a table has its input cells in place of the columns of a detection.
    """
    if target.pixel is None:
        coordinates = replace_nan_with_none({"longitude": target.longitude, "latitude": target.latitude})
        record = target.extra_columns | coordinates | target.extra_columns  # the input's order and values
    else:
        record = _format_detection(target, *target.pixel)
    if target.classification is not None:
        record |= _format_classification(target.classification)
    if target.ais_status is not None:
        record |= format_ais_columns(target)
    return record


def format_ais_columns(target: Target) -> Record:
    """Format the `AIS_COLUMNS` of a target that has an `ais_status`."""
    record: Record = dict.fromkeys(AIS_COLUMNS) | {"ais_status": str(target.ais_status)}
    if match := target.ais_match:
        record |= {"mmsi": match.vessel.mmsi, "ais_distance_m": match.distance, **_format_static_data(match.vessel)}
    return record


def format_undetected_vessels(scenes: Iterable[SceneTargets]) -> list[Record]:
    """Format the `UNDETECTED_COLUMNS` of each undetected vessel of some scenes."""
    return [
        {
            "scene": scene.name,
            "mmsi": undetected.vessel.mmsi,
            "longitude": undetected.longitude,
            "latitude": undetected.latitude,
            **_format_static_data(undetected.vessel),
            "ais_age_s": undetected.report_age,
        }
        for scene in scenes
        for undetected in scene.undetected
    ]


def format_scene(scene: SceneTargets) -> Record:
    """Format the name, the time and the areas of a scene."""
    return {"scene": scene.name, "time": format_timestamp(scene.time), **format_areas(scene.areas)}


def format_areas(areas: AreaStatistics | None) -> Record:
    """Format the unit and the `AREA_COLUMNS`, which are None if `areas` is."""
    if areas is None:
        return dict.fromkeys(("unit", *AREA_COLUMNS))
    return dataclasses.asdict(areas) | {"unit": str(areas.unit)}


def format_total_areas(scenes: Iterable[SceneTargets]) -> Record | None:
    """Format the sum of the scenes' areas, or return None unless they have exactly one unit."""
    records = [format_areas(scene.areas) for scene in scenes if scene.areas]
    if len({record["unit"] for record in records}) != 1:
        return None
    totals = {column: round(sum(record[column] for record in records), 3) for column in AREA_COLUMNS}
    return {"unit": records[0]["unit"], **totals}


def replace_nan_with_none(record: Record) -> Record:
    """Return a copy of a record with None for every float that is not finite."""
    return {
        column: None if isinstance(value, float) and not math.isfinite(value) else value
        for column, value in record.items()
    }


def _format_detection(target: Target, row: int, column: int) -> Record:
    return replace_nan_with_none(
        {
            "id": target.id,
            "longitude": target.longitude,
            "latitude": target.latitude,
            "row": row,
            "col": column,
            **(_format_measurements(target.measurements) if target.measurements else {}),
            "incidence_deg": target.incidence,
            "confidence": target.confidence,
            "flags": "|".join(target.flags),
            "scene": target.scene,
            "time": format_timestamp(target.time),
            "track_deg": target.track,
        }
    )


def _format_measurements(measurements: Measurements) -> Record:
    return {
        "length_m": measurements.length,
        "width_m": measurements.width,
        "axis_deg": measurements.axis,
        "area_m2": measurements.area,
        "peak_db": measurements.peak_db,
        **{f"peak_{band.lower()}_db": peak for band, peak in measurements.band_peaks_db.items()},
        "contrast_db": measurements.contrast_db,
    }


def _format_classification(classification: Classification) -> Record:
    record: Record = {"label": classification.label}
    record |= {f"p_{name}": probability for name, probability in classification.probabilities.items()}
    if classification.prediction_set is not None:
        record["possible"] = "|".join(classification.prediction_set)
    if classification.is_simulated:
        record["trained_on"] = "simulated"
    return dict.fromkeys(record) if classification.label is None else replace_nan_with_none(record)


def _format_static_data(vessel: Vessel) -> Record:
    record = {"ais_name": vessel.name or None, "ais_type": vessel.type or None, "ais_length_m": vessel.length}
    return replace_nan_with_none(record)
