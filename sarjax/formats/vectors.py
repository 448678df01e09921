"""Reading of vector files in any format and coordinate reference system, through GDAL."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.utils.files import read_json

if TYPE_CHECKING:
    import shapely

DRIVERS = {".gpkg": "GPKG", ".kml": "KML", ".shp": "ESRI Shapefile"}
"""GDAL's driver for each suffix that can be written."""

SUFFIXES = (*DRIVERS, ".geojson", ".json", ".kmz", ".gml", ".fgb", ".zip", ".gdb", ".tab", ".sqlite", ".geojsonl")
"""Of the formats that can be read."""

WGS84 = "EPSG:4326"
SHAPEFILE_NAME_BYTES = 10

_SIDECAR_SUFFIXES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx"),  # the last three are spatial indexes
    ".gpkg": (".gpkg-wal", ".gpkg-journal"),
    ".sqlite": (".sqlite-wal", ".sqlite-journal"),
    ".tab": (".dat", ".map", ".id"),
    ".gml": (".xsd",),
}
# GDAL's KML reader adds these fields to every layer, with these values where the file has none.
_KML_DEFAULTS: dict[str, Any] = {"tessellate": -1, "extrude": 0, "visibility": -1} | dict.fromkeys(
    ("id", "Name", "description", "timestamp", "begin", "end", "altitudeMode", "drawOrder", "icon")
)


class Features(NamedTuple):
    """The features of a layer.

    Attributes:
        geometries: Shapely geometries in longitude and latitude, with None for a feature that has none.
        rows: The attributes of each feature, with None for a null.
    """

    geometries: np.ndarray
    rows: list[dict[str, Any]]


def read_layers(path: Path) -> dict[str, Features]:
    """Read every layer that has geometries, by its name, and reproject it to WGS 84.

    Raises:
        SarjaxError: If the file is missing or unreadable, its suffix is not one of `SUFFIXES`, or it has projected
            coordinates and no coordinate reference system.
    """
    import pyogrio

    if not path.exists():
        raise SarjaxError(f"{path}: no such file")
    if path.suffix.lower() not in SUFFIXES:  # a VRT file could refer to any other file, or to a URL
        raise SarjaxError(f"{path}: is not a vector file. The suffix must be one of {', '.join(SUFFIXES)}")
    with wrap_read_errors(path, "vector data"), warnings.catch_warnings(action="ignore"):
        layers = pyogrio.list_layers(path.absolute())
        return {name: _read_layer(path, name) for name, geometry_type in layers if geometry_type is not None}


def read_geometries(path: Path) -> np.ndarray:
    """Read the geometries of all layers like `read_layers`, and repair those that are invalid."""
    import shapely

    geometries = np.concatenate([np.zeros(0, object), *(layer.geometries for layer in read_layers(path).values())])
    return shapely.make_valid(geometries[~shapely.is_missing(geometries)])


def read_area(path: Path) -> shapely.Geometry:
    """Read the union of the geometries of all layers.

    Raises:
        SarjaxError: If the file is unreadable, or contains no polygon.
    """
    import shapely

    area = shapely.union_all(read_geometries(path))
    if not area.area:
        raise SarjaxError(f"{path}: contains no polygon")
    return area


def contains_points(area: shapely.Geometry, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Test which points lie within an area, whose longitudes may extend past ±180°."""
    import shapely

    shapely.prepare(area)
    west, _, east, _ = area.bounds
    is_inside = np.zeros(np.shape(longitude), bool)
    for offset in (-360, 0, 360):
        if west < offset + 180 and east > offset - 180:
            is_inside |= shapely.contains_xy(area, longitude + offset, latitude)
    return is_inside


def list_sidecar_paths(path: Path) -> list[Path]:
    """List the other files that may be part of the data set `path`, whether or not they exist."""
    return [
        path.with_suffix(suffix.replace(path.suffix.lower(), path.suffix))
        for suffix in _SIDECAR_SUFFIXES.get(path.suffix.lower(), ())
    ]


def convert_columns_to_rows(
    metadata: dict[str, Any], columns: list[np.ndarray], row_count: int
) -> list[dict[str, Any]]:
    """Convert the attribute columns of `pyogrio.raw.read` to a dict for each feature, with None for a null."""
    rows: list[dict[str, Any]] = [{} for _ in range(row_count)]
    for name, column, declared_dtype in zip(metadata["fields"], columns, metadata["dtypes"], strict=True):
        cells = column.tolist()
        if column.dtype.kind == "f":  # also integers and booleans that have a null
            convert = bool if declared_dtype == "bool" else float if declared_dtype.startswith("float") else int
            cells = [None if np.isnan(cell) else convert(cell) for cell in cells]
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return rows


def _read_layer(path: Path, name: str) -> Features:
    import pyogrio
    import shapely

    metadata, _, wkb, columns = pyogrio.raw.read(path.absolute(), name, force_2d=True, datetime_as_string=True)
    geometries = shapely.from_wkb(wkb)
    if metadata["crs"] and metadata["crs"] != WGS84:
        geometries = _reproject_geometries(geometries, metadata["crs"])
    if len(geometries) and np.any(np.abs(shapely.total_bounds(geometries)) > [360, 90, 360, 90]):
        raise SarjaxError(
            f"{path}: its coordinates are not longitude and latitude, and it has no coordinate reference system"
        )
    rows = convert_columns_to_rows(metadata, columns, len(geometries))
    if path.suffix.lower() in (".kml", ".kmz"):
        rows = _restore_kml_attributes(rows)
    elif path.suffix.lower() in (".json", ".geojson") and np.any(shapely.get_dimensions(geometries) < 1):
        rows = _restore_geojson_attributes(rows, path)
    return Features(geometries, rows)


def _reproject_geometries(geometries: np.ndarray, crs: str) -> np.ndarray:
    """Reproject to WGS 84, after adding vertices, because a straight edge on a map is curved in degrees."""
    import rasterio.warp
    import shapely

    max_segment_length = np.nanmax(shapely.length(geometries), initial=1) / 200
    return shapely.transform(
        shapely.segmentize(geometries, max_segment_length),
        lambda x, y: rasterio.warp.transform(crs, WGS84, x, y),
        interleaved=False,
    )


def _restore_kml_attributes(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the unused fields that GDAL adds, and undo its renaming of an attribute `id` to `id2`."""
    unused = {name for name, default in _KML_DEFAULTS.items() if all(row.get(name) == default for row in rows)}
    names = {"id": "placemark_id", "id2": "id"} if rows and "id2" in rows[0] else {}
    return [{names.get(name, name): cell for name, cell in row.items() if name not in unused} for row in rows]


def _restore_geojson_attributes(rows: list[dict[str, Any]], path: Path) -> list[dict[str, Any]]:
    """Take the properties of points from the JSON, because GDAL retypes values and consumes each feature's `id`."""
    features = read_json(path).get("features", [])
    if len(features) != len(rows):
        return rows
    restored_rows = []
    for row, feature in zip(rows, features, strict=True):
        properties = feature.get("properties") or {}
        feature_id = {"id": feature["id"]} if "id" in feature and "id" not in properties else {}
        restored_rows.append(dict.fromkeys(row) | properties | feature_id)
    return restored_rows
