"""Reading of points with their columns from a table, a vector file or dicts."""

import contextlib
import dataclasses
import functools
import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sarjax.errors import SarjaxError
from sarjax.formats import tables, vectors
from sarjax.formats.archives import File
from sarjax.formats.columns import find_columns, normalize_title
from sarjax.targets.records import COORDINATE_COLUMNS, Record
from sarjax.utils.text import UniqueNames, format_cell

log = logging.getLogger(__name__)

_UNAVAILABLE_LATITUDE = 91  # AIS's "not available", which comes with a longitude of 181
_INTEGER = re.compile(r"-?[0-9]{1,15}")  # with more digits, a column of floats or a JSON parser would round it
_DOCUMENTED_TITLES = {"length": "length_m", "incidence": "incidence_deg", "track": "track_deg"}


@dataclasses.dataclass(frozen=True)
class InputPoint:
    """A row of a table, a feature of a vector file or a dict.

    Attributes:
        location: The file and the line or the feature, for messages.
        cells: The values by column title.
        longitude: In degrees; NaN if the point has no position.
        latitude: In degrees; NaN if the point has no position.
    """

    location: str
    cells: Record
    longitude: float = math.nan
    latitude: float = math.nan

    def get_text(self, *fields: str) -> str:
        """Return the first non-empty cell of some fields, which are keys of `COLUMN_ALIASES`, or ""."""
        return self._find_cell(fields)[1]

    def parse_number(self, field: str, minimum: float, maximum: float) -> float:
        """Parse the cell of a field, or return NaN if it is missing.

        Raises:
            SarjaxError: If the cell is not a number from `minimum` to `maximum`.
        """
        title, text = self._find_cell((field,))
        return tables.parse_number(text, minimum, maximum, f"{self.location}, column {title}")

    def _find_cell(self, fields: tuple[str, ...]) -> tuple[str, str]:
        for title in _find_titles(tuple(self.cells), fields):
            if text := format_cell(self.cells[title]).strip():
                return title, text
        return "", ""


class _Coordinate(float):
    """A number that prints as the input spelled it, such as 54.100000, so that a CSV output has the same cell."""

    _text: str

    def __new__(cls, text: str) -> Self:
        coordinate = super().__new__(cls, text)
        coordinate._text = str(text)
        return coordinate

    def __str__(self) -> str:
        return self._text


def read_points(path: Path) -> list[InputPoint]:
    """Read the rows of a table or the features of a vector file.

    A table's column holds numbers only if each is spelled as Python prints it, so 007 and 1.10 remain text. An empty
    cell is None.

    Raises:
        SarjaxError: If the file is unreadable, has no coordinate columns, or has an invalid coordinate or a geometry
            that is not a point.
    """
    is_table = path.suffix.lower() in tables.TEXT_SUFFIXES + tables.WORKBOOK_SUFFIXES
    return _read_table(path) if is_table else _read_vector_file(path)


def convert_to_points(records: Iterable[Mapping[str, Any]]) -> list[InputPoint]:
    """Parse the coordinates of dicts, whose values are not changed.

    Raises:
        SarjaxError: If a coordinate is invalid.
    """
    return [_parse_point(f"target {number}", dict(record)) for number, record in enumerate(records, 1)]


@functools.lru_cache(256)
def _find_titles(header: tuple[str, ...], fields: tuple[str, ...]) -> list[str]:
    """List the columns of some fields by precedence. The documented title precedes the other aliases of its field."""
    titles = []
    for field in fields:
        documented_title = _DOCUMENTED_TITLES.get(field, field)
        aliases = find_columns(header, field)
        titles += [title for title in aliases if title == documented_title]
        titles += [title for title in aliases if normalize_title(title) == normalize_title(documented_title)]
        titles += aliases
    return list(dict.fromkeys(titles))


def _parse_point(location: str, cells: Record) -> InputPoint:
    point = InputPoint(location, cells)
    longitude = point.parse_number("longitude", -180, 360)
    latitude = point.parse_number("latitude", -90, _UNAVAILABLE_LATITUDE)
    if math.isnan(longitude) or not latitude < _UNAVAILABLE_LATITUDE:
        return point
    return InputPoint(location, cells, longitude, latitude)


def _read_table(path: Path) -> list[InputPoint]:
    table = tables.read_raw_table(File.from_path(path), _has_coordinate_columns)
    if table is None:
        raise SarjaxError(f"{path}: no header row with the columns longitude and latitude")
    _require_consistent_duplicates(table, path)
    unique_titles, columns = UniqueNames(), {}
    for index, title in enumerate(table.titles):
        cells = [row[index] for _, row in table.rows]
        if not title and not any(cells):  # a trailing separator
            continue
        unique_title = unique_titles.allocate(title)
        if unique_title != title:
            log.warning("%s: the column title %r is repeated, so column %d is %r", path, title, index + 1, unique_title)
        columns[unique_title] = _infer_types(cells, is_coordinate=title in COORDINATE_COLUMNS)
    return [
        _parse_point(f"{path}, line {line}", {title: cells[index] for title, cells in columns.items()})
        for index, (line, _) in enumerate(table.rows)
    ]


def _has_coordinate_columns(titles: Sequence[str]) -> bool:
    return all(find_columns(titles, field) for field in COORDINATE_COLUMNS)


def _require_consistent_duplicates(table: tables.RawTable, path: Path) -> None:
    """Reject two coordinate or time columns with the same name and different cells, since either could be meant."""
    for field in (*COORDINATE_COLUMNS, "time"):
        for title in _find_titles(tuple(table.titles), (field,))[:1]:
            indices = [i for i, other in enumerate(table.titles) if normalize_title(other) == normalize_title(title)]
            for line, cells in table.rows:
                if len({cells[index] for index in indices}) > 1:
                    raise SarjaxError(f"{path}, line {line}: two columns named {title!r} differ. Rename one")


def _infer_types(cells: Sequence[str], is_coordinate: bool) -> list[Any]:
    """Convert a column to numbers if that loses nothing, and empty cells to None."""
    with contextlib.suppress(ValueError):
        return [_parse_exact_number(cell, is_coordinate) if cell else None for cell in cells]
    return [cell or None for cell in cells]


def _parse_exact_number(text: str, is_coordinate: bool) -> float:
    """Parse a finite number that prints as `text`, or raise a `ValueError`."""
    number = int(text) if _INTEGER.fullmatch(text) and not is_coordinate else float(text)
    if is_coordinate and str(number) != text:
        number = _Coordinate(text)
    if str(number) != text or not math.isfinite(number):
        raise ValueError(text)
    return number


def _read_vector_file(path: Path) -> list[InputPoint]:
    layers = vectors.read_layers(path)
    points: list[InputPoint] = []
    for features in [layers["targets"]] if "targets" in layers else layers.values():
        for geometry, cells in zip(features.geometries, features.rows, strict=True):
            location = f"{path}, feature {len(points) + 1}"
            if geometry is None or geometry.is_empty:
                points.append(_parse_point(location, cells))
            elif geometry.geom_type == "Point":
                point = _parse_point(location, {"longitude": geometry.x, "latitude": geometry.y})
                points.append(dataclasses.replace(point, cells=cells))
            else:
                raise SarjaxError(f"{location}: the geometry must be a Point, got a {geometry.geom_type}")
    return points
