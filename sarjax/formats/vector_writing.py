"""Writing of GeoPackage, KML and Shapefile through GDAL, without silent loss of data."""

import contextlib
import errno
import io
import itertools
import json
import logging
import re
import uuid
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sarjax.errors import SarjaxError, get_first_line
from sarjax.formats.vectors import DRIVERS, SHAPEFILE_NAME_BYTES, WGS84, Features, convert_columns_to_rows

log = logging.getLogger(__name__)

_SHAPEFILE_TEXT_BYTES = 254
_FIXED_DATE = "2000-01-01T00:00:00.000Z"  # so that the same features give the same GeoPackage
_ILLEGAL_NAME_CHARACTERS = {".kml": r'["<>&\x00-\x1f]', ".shp": r"[:\x00-\x1f]", ".gpkg": r"\x00"}


class Layer(NamedTuple):
    """A layer to write.

    Attributes:
        name: The name of the layer.
        geometry_type: Such as "Point".
        columns: The attributes to write, in order. A row may lack some.
        features: Geometries in WGS 84, and rows whose cells are JSON values.
        exact_columns: Those that are written as text if the format would round one of their numbers.
    """

    name: str
    geometry_type: str
    columns: Sequence[str]
    features: Features
    exact_columns: Collection[str] = ()


def write_layers(path: Path, layers: Sequence[Layer]) -> None:
    """Write a new vector file, in the format of `DRIVERS` that its suffix names. Only a GeoPackage has several layers.

    A column whose name the format does not allow, or that collides with another, is renamed with a warning.

    Raises:
        OSError: If a write fails. The incomplete files are not deleted.
        SarjaxError: If a text is too long for a Shapefile.
    """
    import pyogrio

    suffix = path.suffix.lower()
    layers = [_rename_columns(_prevent_rounding(layer, suffix), path) for layer in layers]
    if suffix == ".shp":
        _require_short_texts(layers[0], path)
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": _FIXED_DATE})
    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix == ".kml":  # GDAL ignores errors in writing it
                buffer = io.BytesIO()
                _write_dataset(buffer, layers, suffix)
                path.write_bytes(buffer.getvalue())
            else:
                _write_and_verify(path.with_suffix(suffix), layers)  # GDAL gives a Shapefile lower-case suffixes
                path.with_suffix(suffix).replace(path)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(errno.EIO, f"GDAL could not write the file ({get_first_line(error)})", str(path)) from error
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})


def _write_and_verify(path: Path, layers: Sequence[Layer]) -> None:
    """Compare the file with a copy in memory, because GDAL ignores some write errors, such as those at closing.

    pyogrio cannot return the bytes of a Shapefile, or of a GeoPackage with several layers.
    """
    _write_dataset(path, layers, path.suffix)
    if _read_contents(path) != [_round_trip_in_memory(layer, path.suffix) for layer in layers]:
        raise OSError(errno.EIO, "GDAL wrote an incomplete file. The disk may be full", str(path))


def _round_trip_in_memory(layer: Layer, suffix: str) -> tuple[Any, ...]:
    import pyogrio

    directory = f"/vsimem/sarjax_{uuid.uuid4().hex}"
    try:
        _write_dataset(f"{directory}/layer{suffix}", [layer], suffix)
        return _read_contents(f"{directory}/layer{suffix}")[0]
    finally:
        with contextlib.suppress(FileNotFoundError):
            pyogrio.vsi_rmtree(directory)


def _read_contents(path: Path | str) -> list[tuple[Any, ...]]:
    """Read a comparable description of each layer, which depends on every file of the data set."""
    import pyogrio

    contents = []
    for index in range(len(pyogrio.list_layers(path))):
        metadata, _, wkb, columns = pyogrio.raw.read(path, index)
        has_spatial_index = pyogrio.read_info(path, index)["capabilities"]["fast_spatial_filter"]
        geometries = [] if wkb is None else wkb.tolist()
        rows = convert_columns_to_rows(metadata, columns, len(geometries))
        contents.append((metadata["crs"], metadata["encoding"], has_spatial_index, geometries, rows))
    return contents


def _write_dataset(destination: Path | str | io.BytesIO, layers: Sequence[Layer], suffix: str) -> None:
    import pyogrio
    import shapely

    for layer in layers:
        columns = [_create_column([row.get(name) for row in layer.features.rows]) for name in layer.columns]
        options = {}
        if suffix == ".gpkg":
            used_names = {name.casefold() for name in layer.columns}
            options["FID"] = _find_unused_name("feature_id", used_names, suffix)
            options["GEOMETRY_NAME"] = _find_unused_name("geom", used_names, suffix)
        pyogrio.raw.write(
            destination,
            shapely.to_wkb(layer.features.geometries),
            [values for values, _ in columns],
            list(layer.columns),
            field_mask=[null_mask for _, null_mask in columns],
            layer=layer.name,
            driver=DRIVERS[suffix],
            geometry_type=layer.geometry_type,
            crs=WGS84,
            encoding="UTF-8",
            layer_options=options,
        )


def _create_column(cells: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the null mask of a column, which is text unless one type holds every cell exactly."""
    null_mask = np.array([cell is None for cell in cells], bool)
    values = [cell for cell in cells if cell is not None]
    dtype: type | None = None
    if values and all(type(value) is bool for value in values):
        dtype = bool
    elif values and all(type(value) is int and abs(value) < 2**63 for value in values):
        dtype = np.int64
    elif values and all(isinstance(value, float) or (type(value) is int and abs(value) <= 2**53) for value in values):
        dtype = float
    if dtype:
        return np.array([0 if cell is None else cell for cell in cells], dtype), null_mask
    return np.array([None if cell is None else _format_text(cell) for cell in cells], object), null_mask


def _format_text(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else str(cell)


def _prevent_rounding(layer: Layer, suffix: str) -> Layer:
    """Convert each of `exact_columns` to text if it has a number that the format would round."""
    rows = layer.features.rows
    columns = [column for column in layer.exact_columns if any(_is_rounded(row.get(column), suffix) for row in rows)]
    rows = [row | {column: str(row[column]) for column in columns if row.get(column) is not None} for row in rows]
    return layer._replace(features=layer.features._replace(rows=rows))


def _is_rounded(cell: Any, suffix: str) -> bool:
    """Test whether a float changes in GDAL's text for it: 15 decimals in 24 characters, or 15 digits in KML."""
    if suffix == ".gpkg" or not isinstance(cell, float):
        return False
    return float(f"{cell:.15f}"[:24] if suffix == ".shp" else f"{cell:.15g}") != cell


def _require_short_texts(layer: Layer, path: Path) -> None:
    for number, row in enumerate(layer.features.rows, 1):
        for name, cell in row.items():
            if (byte_count := len(_format_text(cell).encode(errors="replace"))) > _SHAPEFILE_TEXT_BYTES:
                raise SarjaxError(
                    f"{path.name}: a Shapefile's cell can have at most {_SHAPEFILE_TEXT_BYTES} bytes, got {byte_count} "
                    f"in row {number} of the column {name}. Write a .gpkg file instead"
                )


def _rename_columns(layer: Layer, path: Path) -> Layer:
    """Give the columns names that are legal in the format of `path`, and distinct ignoring case."""
    suffix = path.suffix.lower()
    names: dict[str, str] = {}
    used_names: set[str] = set()
    # Later columns choose first, because the documented columns follow those of the user's input.
    for column in reversed(layer.columns):
        legal_name = re.sub(_ILLEGAL_NAME_CHARACTERS[suffix], "_", column).strip() or "unnamed"
        names[column] = _find_unused_name(legal_name, used_names, suffix)
        used_names.add(names[column].casefold())
    renames = [f"{name!r} to {names[name]!r}" for name in layer.columns if names[name] != _truncate_name(name, suffix)]
    if renames:
        log.warning("%s: renamed the columns that its format cannot hold: %s", path.name, ", ".join(renames))
    rows = [{names[column]: row.get(column) for column in layer.columns} for row in layer.features.rows]
    return layer._replace(
        columns=[names[column] for column in layer.columns], features=layer.features._replace(rows=rows)
    )


def _find_unused_name(name: str, used_names: set[str], suffix: str) -> str:
    """Return the first of `name`, `name_1`, `name_2`, ... that is unused once it is truncated for the format."""
    endings: Iterator[str] = itertools.chain([""], (f"_{number}" for number in itertools.count(1)))
    candidates = (_truncate_name(name, suffix, reserved_bytes=len(ending)) + ending for ending in endings)
    return next(candidate for candidate in candidates if candidate.casefold() not in used_names)


def _truncate_name(name: str, suffix: str, reserved_bytes: int = 0) -> str:
    if suffix != ".shp":
        return name
    return name.encode()[: SHAPEFILE_NAME_BYTES - reserved_bytes].decode(errors="ignore").rstrip()
