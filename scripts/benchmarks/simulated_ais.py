"""One day of simulated AIS in the Danish Maritime Authority's CSV layout, and the targets of a scene on that day."""

from pathlib import Path

import duckdb

ROW_COUNT = 10_000_000
_VESSEL_COUNT = 5_000
_SCENE_SECOND = 62_400  # 17:20 UTC

# Every vessel sails north at a constant speed of 0 to 6 knots. One knot is 1/216,000 of a degree per second.
_TRACKS_SQL = f"""
    SELECT 219000000 + vessel AS mmsi, TIMESTAMP '2024-03-05' + to_seconds(second) AS time,
        54.5 + hash(vessel) % 3000 / 1000 + (second - {_SCENE_SECOND}) * (vessel % 7) / 216000 AS latitude,
        8 + hash(-vessel) % 6000 / 1000 AS longitude, vessel % 7 AS knots, 20 + vessel % 200 AS length
    FROM (SELECT range % {_VESSEL_COUNT} AS vessel, range * 86400 // {ROW_COUNT} AS second FROM range({ROW_COUNT}))
"""


def write_reports_and_targets(reports_path: Path, targets_path: Path) -> None:
    """Write the AIS reports (1.8 GB) and the targets, both as CSV."""
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"""
        SELECT strftime(time, '%d/%m/%Y %H:%M:%S') AS "# Timestamp", 'Class A' AS "Type of mobile", mmsi AS MMSI,
            round(latitude, 6) AS Latitude, round(longitude, 6) AS Longitude,
            'Under way using engine' AS "Navigational status", 0.0 AS ROT, knots AS SOG, 0.0 AS COG, 0 AS Heading,
            mmsi % 10000000 AS IMO, 'OXAB2' AS Callsign, 'VESSEL ' || mmsi AS Name, 'Cargo' AS "Ship type",
            NULL AS "Cargo type", length // 6 AS Width, length AS Length, 'GPS' AS "Type of position fixing device",
            5.5 AS Draught, 'FREDERICIA' AS Destination, '06/03/2024 10:00:00' AS ETA, 'AIS' AS "Data source type"
        FROM ({_TRACKS_SQL})
    """).to_csv(str(reports_path))
    duckdb.sql(f"""
        SELECT 'scene' AS scene, time, longitude, latitude, length AS length_m FROM ({_TRACKS_SQL})
        WHERE abs(epoch(time) % 86400 - {_SCENE_SECOND}) < 20
            AND latitude BETWEEN 55 AND 57 AND longitude BETWEEN 9 AND 13
    """).to_csv(str(targets_path))
