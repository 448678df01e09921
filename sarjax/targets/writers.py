"""Writing of targets, searched areas and undetected vessels as CSV, GeoJSON, GeoPackage, KML or Shapefile."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sarjax.formats import vectors
from sarjax.formats.vector_writing import Layer, write_layers
from sarjax.targets.records import (
    COORDINATE_COLUMNS,
    UNDETECTED_COLUMNS,
    Record,
    format_areas,
    format_scene,
    format_target,
    format_total_areas,
    format_undetected_vessels,
)
from sarjax.targets.scene_targets import SceneTargets, UndetectedVessel
from sarjax.targets.target import Target
from sarjax.utils.files import escape_formula, is_stream, write_csv, write_json

SUFFIXES = (".geojson", ".json", ".csv", *vectors.DRIVERS)
"""Of the formats that targets can be written in."""

_EMPTY_TABLE_COLUMNS = ("id", *COORDINATE_COLUMNS, "row", "col", "confidence")
_SIGNED_NUMBER = re.compile(r" *([-+][0-9.,]+([eE][-+]?[0-9]+)?°?|-) *")  # or a dash for a missing value


def write_targets(path: Path, targets: Sequence[Target], scenes: Sequence[SceneTargets], has_ais: bool) -> None:
    """Write targets in the format that the suffix of `path` names, or as GeoJSON if it has none.

    The files are written in place, so `path` should come from `OutputWriter.stage`.

    Args:
        path: The output file.
        targets: In the order of the output.
        scenes: Their searched areas go into a GeoPackage or GeoJSON, and their undetected vessels into a GeoPackage's
            layer or a second file.
        has_ais: Whether the targets were matched with AIS, without which no undetected vessels are written.

    Raises:
        OSError: If a write fails.
        SarjaxError: If the format cannot hold a cell.
    """
    records = [format_target(target) for target in targets]
    columns = list(dict.fromkeys(column for record in records for column in record)) or _EMPTY_TABLE_COLUMNS
    target_layer = _create_point_layer("targets", columns, records, targets)
    input_columns = {column for target in targets for column in target.extra_columns} - set(COORDINATE_COLUMNS)
    target_layer = target_layer._replace(exact_columns=input_columns)
    vessels = [vessel for scene in scenes for vessel in scene.undetected]
    undetected_layer = _create_point_layer("undetected", UNDETECTED_COLUMNS, format_undetected_vessels(scenes), vessels)
    searched_layer = _create_searched_layer(scenes)
    if path.suffix.lower() == ".gpkg":
        write_layers(path, [target_layer, searched_layer, *([undetected_layer] if has_ais else [])])
        return
    if has_ais and not is_stream(path):
        _write_point_layer(_get_undetected_path(path), undetected_layer, {})
    _write_point_layer(path, target_layer, {"searched": _format_searched_member(searched_layer, scenes)})


def list_sidecar_names(path: Path) -> list[str]:
    """List the names of all files that may belong to the output `path`, whether or not this run writes them."""
    sidecars = vectors.list_sidecar_paths(path)
    if path.suffix.lower() != ".gpkg":
        undetected_path = _get_undetected_path(path)
        sidecars += [undetected_path, *vectors.list_sidecar_paths(undetected_path)]
    return [sidecar.name for sidecar in sidecars]


def _get_undetected_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_undetected{path.suffix}")


def _create_point_layer(
    name: str, columns: Sequence[str], records: Sequence[Record], positions: Sequence[Target | UndetectedVessel]
) -> Layer:
    import shapely

    coordinates = np.reshape([(position.longitude, position.latitude) for position in positions], (-1, 2))
    points = shapely.points(coordinates)
    points[np.isnan(coordinates[:, 1])] = None
    rows = [{column: _convert_to_builtin(cell) for column, cell in record.items()} for record in records]
    return Layer(name, "Point", columns, vectors.Features(points, rows))


def _convert_to_builtin(cell: Any) -> Any:
    """Convert a cell, which may be any value of a user's dict, to one that JSON can hold."""
    if isinstance(cell, np.generic | np.ndarray) and cell.dtype.kind != "M":
        cell = cell.tolist()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, list | tuple):
        return [_convert_to_builtin(element) for element in cell]
    if isinstance(cell, dict):
        return {str(key): _convert_to_builtin(value) for key, value in cell.items()}
    if isinstance(cell, bytes):
        return cell.hex()
    return cell if cell is None or type(cell) in (int, bool) else str(cell)


def _create_searched_layer(scenes: Sequence[SceneTargets]) -> Layer:
    import shapely

    outlines = shapely.from_wkb(np.array([scene.outline for scene in scenes], object))
    features = vectors.Features(outlines, [format_scene(scene) for scene in scenes])
    return Layer("searched", "MultiPolygon", ["scene", "time", *format_areas(None)], features)


def _format_searched_member(layer: Layer, scenes: Sequence[SceneTargets]) -> Record | None:
    """Format GeoJSON's foreign member `searched`: the total areas, and each scene with its geometry."""
    if not any(scene.outline or scene.areas for scene in scenes):
        return None
    entries = [
        row | {"geometry": None if outline is None else outline.__geo_interface__}
        for outline, row in zip(layer.features.geometries, layer.features.rows, strict=True)
    ]
    return (format_total_areas(scenes) or format_areas(None)) | {"scenes": entries}


def _write_point_layer(path: Path, layer: Layer, geojson_members: Record) -> None:
    if path.suffix.lower() in vectors.DRIVERS:
        write_layers(path, [layer])
    elif path.suffix.lower() == ".csv":
        _write_csv(path, layer)
    else:
        features = list(map(_format_feature, layer.features.geometries, layer.features.rows, strict=True))
        write_json(path, {"type": "FeatureCollection", "features": features, **geojson_members})


def _write_csv(path: Path, layer: Layer) -> None:
    rows = ([row.get(column) for column in layer.columns] for row in layer.features.rows)
    write_csv(path, layer.columns, rows, _escape_cell)


def _escape_cell(cell: Any) -> Any:
    """Escape a formula, but not a signed number in a column of text."""
    return cell if isinstance(cell, str) and _SIGNED_NUMBER.fullmatch(cell) else escape_formula(cell)


def _format_feature(point: Any, row: Record) -> Record:
    properties = {column: cell for column, cell in row.items() if column not in COORDINATE_COLUMNS}
    return {"type": "Feature", "geometry": None if point is None else point.__geo_interface__, "properties": properties}
