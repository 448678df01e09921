"""A temporary DuckDB database of the AIS reports near a set of scenes. Each file, of any size, is scanned once."""

import contextlib
import datetime
import enum
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sarjax.ais.columns import build_text_expressions, build_value_expressions
from sarjax.ais.reports import KNOT, PositionReports, StaticData, find_position_jumps, is_vessel, parse_ship_type
from sarjax.ais.sources import create_relation
from sarjax.ais.time_formats import build_time_expressions, infer_date_order
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats.archives import File

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_TIME_OFFSET_S = 3600
"""Reports are used up to this many seconds before and after a scene."""

_SECONDS_PER_DAY = 86_400


class _RowStatus(enum.StrEnum):
    """The category of a row of an AIS file. The values of the last three are the reasons in `AisDatabase.skipped`."""

    INSIDE = "inside"  # a position report inside a search window
    OUTSIDE = "outside"  # a position report outside every search window
    STATIC = "static"  # a vessel's name or length, without a position
    NO_MMSI = "no MMSI"
    NO_POSITION = "no position"
    NO_TIME = "no time"


_IS_STORED = f"status IN ('{_RowStatus.INSIDE}', '{_RowStatus.STATIC}')"
_IS_INVALID = f"status IN ('{_RowStatus.NO_MMSI}', '{_RowStatus.NO_POSITION}', '{_RowStatus.NO_TIME}')"


class SearchWindow(NamedTuple):
    """The time and the area in which a scene needs reports.

    Attributes:
        time: The scene's time in Unix seconds. The window extends `MAX_TIME_OFFSET_S` before and after it.
        longitude: The longitude of the area's centre, in degrees.
        latitude: The latitude of the area's centre, in degrees.
        half_width: Half of the area's extent in degrees of longitude. The area may cross the antimeridian.
        half_height: Half of its extent in degrees of latitude.
    """

    time: float
    longitude: float
    latitude: float
    half_width: float
    half_height: float

    def build_time_predicate(self, time_column: str) -> str:
        """Return the SQL condition that `time_column` is inside the window."""
        return f"abs({time_column} - {self.time}) <= {MAX_TIME_OFFSET_S}"

    def build_predicate(self, time_column: str) -> str:
        """Return the SQL condition that `time_column`, `longitude` and `latitude` are inside the window."""
        longitude_predicate = f"abs((longitude - {self.longitude} + 540) % 360 - 180) <= {self.half_width}"
        latitude_predicate = f"abs(latitude - {self.latitude}) <= {self.half_height}"
        return f"({self.build_time_predicate(time_column)} AND {latitude_predicate} AND {longitude_predicate})"


@contextlib.contextmanager
def open_database(files: Sequence[File], windows: Sequence[SearchWindow]) -> Iterator[AisDatabase]:
    """Load the reports that lie inside some windows.

    Args:
        files: AIS files, from `list_ais_files`.
        windows: Every window that will be passed to `AisDatabase.query_reports`.

    Yields:
        The database, which is deleted when the block ends.

    Raises:
        SarjaxError: If a file is unreadable or empty, lacks a required column, or has an unsupported time format.
    """
    import duckdb

    with tempfile.TemporaryDirectory() as spill_directory:
        settings: dict[str, Any] = {
            "memory_limit": "600MB",
            "temp_directory": spill_directory,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            database = AisDatabase(connection, ", ".join(dict.fromkeys(file.origin for file in files)))
            for file in files:
                database.load_file(file, windows)
            yield database


class AisDatabase:
    """The reports of several files, in the table `reports`. Create one with `open_database`.

    Attributes:
        origin: The files' names, for messages.
        skipped: The number of rows that loading and querying have dropped so far, by reason.
    """

    def __init__(self, connection: DuckDBPyConnection, origin: str) -> None:
        self.origin = origin
        self.skipped: Counter[str] = Counter()
        self._connection = connection
        self._report_minutes = np.zeros(0)  # the sorted Unix minutes that have a report, at any position

    def load_file(self, file: File, windows: Sequence[SearchWindow]) -> None:
        """Add the static data of a file, and its position reports inside `windows`. See `open_database`."""
        with tempfile.TemporaryDirectory() as directory, wrap_read_errors(file.origin, "AIS reports"):
            relation = create_relation(file, Path(directory), self.skipped)
            texts = build_text_expressions(self._connection.sql(f"FROM {relation.sql}").columns, file.origin)
            rows = self._fetch_rows(f"SELECT {texts['time']} AS stamp FROM {relation.sql} WHERE stamp <> '' LIMIT 1")
            if not rows:
                raise SarjaxError(f"{file.origin}: contains no AIS report with a time")
            ((example_time,),) = rows
            times = build_time_expressions(texts["time"], example_time, file.origin)
            values = build_value_expressions(texts, relation.allow_decimal_commas)
            scan_query = _build_scan_query(relation.sql, values, times, windows)
            self._connection.execute(f"CREATE OR REPLACE TEMP TABLE scanned AS {scan_query}")
        date_order = self._infer_date_order(windows, example_time, file.origin) if len(times) > 1 else 0
        self._store_scanned_rows(f"time{date_order}", list(values))
        self._count_invalid_rows(relation.has_static_rows)

    def query_reports(self, window: SearchWindow, scene: str) -> PositionReports:
        """Return the vessels' reports inside a window, without duplicates and position jumps.

        Args:
            window: One of the windows that the database was opened with.
            scene: The scene's name, for messages.

        Raises:
            SarjaxError: If the files have no report, at any position, within `MAX_TIME_OFFSET_S` of the scene.
        """
        self._require_reports_at(window.time, scene)
        from_clause = f"FROM reports WHERE status = '{_RowStatus.INSIDE}' AND {window.build_predicate('time')}"
        columns = self._connection.sql(f"""
            SELECT mmsi, time, longitude, latitude, coalesce(max(speed), 'nan') * {KNOT} AS speed,
                coalesce(max(course), 'nan') AS course, bool_or(is_station) AS is_station, sum(row_count) AS row_count
            {from_clause} GROUP BY ALL ORDER BY ALL
        """).fetchnumpy()
        row_counts = columns.pop("row_count")
        station_mask = columns.pop("is_station") | ~is_vessel(columns["mmsi"])
        reports = PositionReports(**columns, static_data=self._query_static_data(from_clause)).select(~station_mask)
        jump_mask = find_position_jumps(reports)
        self._count_skipped("duplicate", np.sum(row_counts - 1))
        self._count_skipped("shore station or buoy", station_mask.sum())
        self._count_skipped("impossible jump", jump_mask.sum())
        return reports.select(~jump_mask)

    def _fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.sql(query).fetchall()

    def _count_skipped(self, reason: str, row_count: float) -> None:
        if row_count:
            self.skipped[reason] += int(row_count)

    def _infer_date_order(self, windows: Sequence[SearchWindow], example_time: str, origin: str) -> int:
        days = self._fetch_rows(f"""
            SELECT DISTINCT floor(time0 / {_SECONDS_PER_DAY}), floor(time1 / {_SECONDS_PER_DAY}) FROM scanned
            WHERE coalesce(time0, time1) IS NOT NULL
        """)
        offsets = (-MAX_TIME_OFFSET_S, MAX_TIME_OFFSET_S)
        scene_days = [(window.time + offset) // _SECONDS_PER_DAY for window in windows for offset in offsets]
        return infer_date_order(np.array(days, float).reshape(-1, 2), scene_days, example_time, origin)

    def _store_scanned_rows(self, time_column: str, value_columns: Sequence[str]) -> None:
        query = f"SELECT {time_column} AS time, status, row_count, {', '.join(value_columns)} FROM scanned"
        self._connection.sql(f"CREATE TEMP TABLE IF NOT EXISTS reports AS {query} LIMIT 0")
        self._connection.sql(f"INSERT INTO reports {query} WHERE {_IS_STORED}")
        minutes = self._connection.sql(
            f"SELECT DISTINCT floor({time_column} / 60) AS minute FROM scanned WHERE minute IS NOT NULL"
        ).fetchnumpy()["minute"]
        self._report_minutes = np.union1d(self._report_minutes, minutes)

    def _count_invalid_rows(self, has_static_rows: bool) -> None:
        count_query = "SELECT status, sum(row_count) FROM scanned WHERE {} GROUP BY status ORDER BY status"
        for status, row_count in self._fetch_rows(count_query.format(_IS_INVALID)):
            self._count_skipped(status, row_count)
        if self._fetch_rows("FROM duckdb_tables() WHERE table_name = 'reject_errors'"):  # created by `read_csv`
            ((line_count,),) = self._fetch_rows("SELECT count(DISTINCT line) FROM reject_errors")
            self._count_skipped("damaged", line_count)
            self._connection.sql("DROP TABLE reject_errors; DROP TABLE reject_scans")
        if not has_static_rows:
            for _, row_count in self._fetch_rows(count_query.format(f"status = '{_RowStatus.STATIC}'")):
                self._count_skipped(_RowStatus.NO_POSITION.value, row_count)

    def _require_reports_at(self, time: float, scene: str) -> None:
        report_times = 60 * self._report_minutes
        if not report_times.size:
            raise SarjaxError(f"{self.origin}: contains no AIS report with an MMSI, a time and a position")
        if not (np.abs(report_times - time) <= MAX_TIME_OFFSET_S).any():
            raise SarjaxError(
                f"{scene}: was taken at {_format_minute(time)}, but {self.origin} has no AIS report within "
                f"{MAX_TIME_OFFSET_S // 60} minutes of that time. Its reports range from "
                f"{_format_minute(report_times[0])} to {_format_minute(report_times[-1])}"
            )

    def _query_static_data(self, from_clause: str) -> dict[int, StaticData]:
        """Return the static data of the vessels of `from_clause`. Each value is from the most frequent row with one."""
        rows = self._fetch_rows(f"""
            SELECT mmsi, name, type, length, width FROM reports WHERE mmsi IN (SELECT mmsi {from_clause})
            GROUP BY ALL ORDER BY sum(row_count), name, type, length, width
        """)
        static_data: dict[int, StaticData] = {}
        for mmsi, name, ship_type, length, width in rows:
            values = {"name": name, "type": parse_ship_type(ship_type), "length": length, "width": width}
            available_values = {field: value for field, value in values.items() if value}
            static_data[mmsi] = static_data.get(mmsi, StaticData())._replace(**available_values)
        return static_data


def _build_scan_query(
    relation: str, values: Mapping[str, str], times: Sequence[str], windows: Sequence[SearchWindow]
) -> str:
    """Build the query that categorises and deduplicates the rows of a file in one scan.

    Most rows are outside the windows' time ranges, so for speed only their time and latitude are parsed.

    Args:
        relation: The SQL relation of the file.
        values: The result of `build_value_expressions`.
        times: The result of `build_time_expressions`.
        windows: The windows whose reports are stored.

    Returns:
        A query with the columns `status`, `row_count`, `time0` (day first), `time1` (month first) and those of
        `values`. So that the result stays small, a row outside the windows has only its minute, and an invalid row only
        its status.
    """
    time_columns = ("time0", "time1")
    in_time_range = " OR ".join(
        window.build_time_predicate(f"parsed_{column}") for window in windows for column in time_columns
    )
    in_window = " OR ".join(window.build_predicate(column) for window in windows for column in time_columns)
    value_struct = ", ".join(f"{name} := {expression}" for name, expression in values.items())
    stored_values = [f"CASE WHEN {_IS_STORED} THEN {name} END AS {name}" for name in values]
    stored_times = [
        f"CASE status WHEN '{_RowStatus.INSIDE}' THEN {column} "
        f"WHEN '{_RowStatus.OUTSIDE}' THEN 60 * floor({column} / 60) END AS {column}"
        for column in time_columns
    ]
    return f"""
        WITH timed AS (SELECT *, {times[0]} AS parsed_time0, {times[-1]} AS parsed_time1 FROM {relation}),
        prefiltered AS (
            SELECT *, coalesce(parsed_time0, parsed_time1) IS NOT NULL AND {values["latitude"]} IS NOT NULL
                AND NOT coalesce({in_time_range or "false"}, false) AS is_outside_time_range
            FROM timed),
        parsed AS (
            SELECT parsed_time0 AS time0, parsed_time1 AS time1, is_outside_time_range,
                unnest(CASE WHEN NOT is_outside_time_range THEN struct_pack({value_struct}) END)
            FROM prefiltered),
        categorized AS (
            SELECT *, CASE
                WHEN is_outside_time_range THEN '{_RowStatus.OUTSIDE}'
                WHEN mmsi IS NULL THEN '{_RowStatus.NO_MMSI}'
                WHEN longitude IS NULL OR latitude IS NULL THEN CASE
                    WHEN name IS NULL AND length IS NULL THEN '{_RowStatus.NO_POSITION}' ELSE '{_RowStatus.STATIC}' END
                WHEN time0 IS NULL AND time1 IS NULL THEN '{_RowStatus.NO_TIME}'
                WHEN {in_window or "false"} THEN '{_RowStatus.INSIDE}'
                ELSE '{_RowStatus.OUTSIDE}' END AS status
            FROM parsed)
        SELECT status, count(*) AS row_count, {", ".join(stored_values + stored_times)} FROM categorized GROUP BY ALL
    """


def _format_minute(unix_seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(unix_seconds, datetime.UTC):%Y-%m-%d %H:%M} UTC"
