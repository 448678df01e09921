"""Reading AIS files in every supported format into the database."""

import csv
import datetime
import gzip

import duckdb
import numpy as np
import pyais
import pytest

import sarjax
from sarjax.ais.database import SearchWindow, open_database
from sarjax.ais.reports import KNOT, StaticData
from sarjax.ais.sources import list_ais_files
from tests.helpers import read_csv, write_zip


def compute_unix_time(*date_and_time):
    return int(datetime.datetime(*date_and_time, tzinfo=datetime.UTC).timestamp())


NOON = compute_unix_time(2024, 3, 5, 12)
HEADER = ["MMSI", "Timestamp", "Latitude", "Longitude", "SOG", "COG", "Name", "Ship type", "Length"]
ROWS = [
    [219000001, "2024-03-05T11:59:00", 55.5, 10.25, 12.5, 90.5, "ÆRØ; ONE", 70, 180],
    [219000002, "2024-03-05T12:01:30", 55.75, 10.5, 0, 360, "TWO", 80, 95],
]
DECIMAL_COMMA_ROWS = [[str(cell).replace(".", ",") for cell in row] for row in ROWS]


def read_reports(path, time=NOON):
    """Return the reports of the whole Earth around `time`, and the counts of the skipped rows."""
    window = SearchWindow(time, 0, 0, 180, 90)
    with open_database(list_ais_files([path]), [window]) as database:
        return database.query_reports(window, "scene"), database.skipped


def write_table(path, rows=ROWS, header=HEADER, preamble="", encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        file.write(preamble)
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def write_parquet(csv_path):
    path = csv_path.with_suffix(".parquet")
    duckdb.read_csv(str(write_table(csv_path))).to_parquet(str(path))
    return path


def write_gzip(csv_path):
    path = csv_path.with_suffix(".csv.gz")
    path.write_bytes(gzip.compress(write_table(csv_path).read_bytes()))
    return path


def write_zip_with_readme(csv_path):
    return write_zip(csv_path.with_suffix(".zip"), {"a/x.csv": write_table(csv_path).read_bytes(), "README.txt": "?"})


def replace_times(*times):
    return [[mmsi, time, *cells] for (mmsi, _, *cells), time in zip(ROWS, times, strict=True)]


def create_writer_with_times(*times):
    return lambda path: write_table(path, replace_times(*times))


WRITERS = {
    "csv": write_table,
    "parquet": write_parquet,
    "gzip": write_gzip,
    "zip": write_zip_with_readme,
    "directory": lambda path: write_table(path).parent,
    "glob characters in the name": lambda path: write_table(path.with_name("it's [1]*.CSV")),
    "decimal commas": lambda path: write_table(path, DECIMAL_COMMA_ROWS, delimiter=";", encoding="utf-8-sig"),
    "utf-16": lambda path: write_table(path, delimiter="\t", encoding="utf-16"),
    "cp1252": lambda path: write_table(path, header=[title.upper() for title in HEADER], encoding="cp1252"),
    "preamble and empty rows": lambda path: write_table(
        path, [ROWS[0], [], [""] * 9, ROWS[1]], preamble="Export of 5 March\r\n\r\n"
    ),
    "unix seconds": create_writer_with_times(NOON - 60, NOON + 90),
    "unix milliseconds": create_writer_with_times((NOON - 60) * 1000, (NOON + 90) * 1000),
    "utc offsets": create_writer_with_times("2024-03-05T13:59:00+02:00", "2024-03-05T07:01:30-05:00"),
    "day first": create_writer_with_times("05/03/2024 11:59:00", "05/03/2024 12:01:30"),
    "month first": create_writer_with_times("3/5/2024 11:59:00 AM", "3/5/2024 12:01:30 PM"),
}


@pytest.mark.parametrize("layout", WRITERS)
def test_query_reports_returns_the_same_reports_for_every_layout(tmp_path, layout):
    reports, _ = read_reports(WRITERS[layout](tmp_path / "ais.csv"))

    np.testing.assert_allclose(reports.time - NOON, [-60, 90])
    np.testing.assert_allclose(reports.latitude, [55.5, 55.75])
    np.testing.assert_allclose(reports.longitude, [10.25, 10.5])
    np.testing.assert_allclose(reports.speed / KNOT, [12.5, 0])
    np.testing.assert_allclose(reports.course, [90.5, np.nan])
    static_data = [reports.static_data[mmsi] for mmsi in reports.mmsi]
    assert [vessel.name for vessel in static_data] == ["ÆRØ; ONE", "TWO"]
    assert [vessel.type for vessel in static_data] == ["cargo", "tanker"]
    assert [vessel.length for vessel in static_data] == [180, 95]


def test_query_reports_drops_and_counts_invalid_rows(tmp_path):
    def create_row(mmsi, seconds, latitude=55.0, longitude=10.0, speed=1):
        return [mmsi, NOON + seconds, latitude, longitude, speed, 0]

    rows = [
        create_row(219000001, 0),
        create_row(219000001, 0),  # duplicate
        create_row(219000001, 10, latitude=56.0),  # jump
        create_row(219000001, 20),
        create_row(219000001, 30),
        create_row(2190047, 0),  # shore station
        create_row(992191234, 0),  # buoy
        create_row(219000002, 0, latitude=91, longitude=181),  # position not available
        create_row("", 0),
        create_row(219000003, 0, speed=102.3),  # speed not available
    ]

    reports, skipped = read_reports(write_table(tmp_path / "ais.csv", rows, HEADER[:6]))

    assert list(reports.mmsi) == [219000001] * 3 + [219000003]
    assert np.isnan(reports.speed[-1])
    assert skipped == {"duplicate": 1, "impossible jump": 1, "shore station or buoy": 2, "no position": 1, "no MMSI": 1}


@pytest.mark.parametrize(
    ("name", "date", "latitude_title", "is_expected_row"),
    [
        ("noaa", (2023, 1, 11), "LAT", lambda row: "T00" in row["BaseDateTime"] and len(row["MMSI"]) > 7),
        ("danish", (2018, 6, 1), "Latitude", lambda row: row["Type of mobile"].startswith("Class")),
    ],
    ids=["noaa", "danish"],
)
def test_query_reports_agrees_with_the_csv_module_on_real_tables(
    real_data, name, date, latitude_title, is_expected_row
):
    path = real_data / "ais" / f"{name}.csv"
    rows = [(int(row["MMSI"]), float(row[latitude_title])) for row in read_csv(path) if is_expected_row(row)]
    expected = sorted((mmsi, latitude) for mmsi, latitude in rows if latitude < 91)

    reports, skipped = read_reports(path, compute_unix_time(*date))

    assert sorted(zip(reports.mmsi, reports.latitude, strict=True)) == expected
    assert skipped["no position"] == len(rows) - len(expected)


def test_query_reports_reads_a_real_nmea_stream(real_data):
    time = compute_unix_time(2010, 6, 11, 11, 46)

    reports, skipped = read_reports(real_data / "ais/stream.nmea", time)

    assert len(reports.mmsi) > 1000
    assert np.abs(reports.time - time).max() < 300
    assert skipped["shore station or buoy"] > 0
    assert any(vessel.name for vessel in reports.static_data.values())


@pytest.mark.parametrize(
    "line_format", ["\\c:{time}*00\\{sentence}", "{sentence},r003,{time}", "2024-03-05 12:00:00 {sentence}"]
)
def test_query_reports_joins_nmea_static_messages_to_positions(tmp_path, line_format):
    messages = [
        {"type": 1, "mmsi": 219000001, "lat": 55.5, "lon": 10.25, "speed": 12.5, "course": 90.5},
        {"type": 5, "mmsi": 219000001, "shipname": "ONE", "ship_type": 80, "to_bow": 150, "to_stern": 30, "to_port": 9},
    ]
    sentences = [sentence for message in messages for sentence in pyais.encode_dict(message)]
    path = tmp_path / "ais.nmea"
    path.write_text("".join(line_format.format(time=NOON, sentence=sentence) + "\n" for sentence in sentences))

    reports, _ = read_reports(path)

    assert list(reports.time) == [NOON]
    assert list(reports.latitude) == [55.5]
    assert reports.static_data[219000001] == StaticData("ONE", "tanker", 180, 9)


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        (replace_times("2024-03-04T12:00:00", "2024-03-04T13:00:00"), HEADER, "taken at 2024-03-05 12:00.*2024-03-04"),
        (replace_times("05/03/2024 12:00", "03/05/2024 12:00"), HEADER, "day first or month first"),
        (replace_times("25/03/2024 12:00", "03/25/2024 12:00"), HEADER, "day first and dates with the month first"),
        (replace_times("noon", "noon"), HEADER, "format of the time 'noon' is not supported"),
        (ROWS, [title.replace("Timestamp", "ETA") for title in HEADER], "no column for time"),
        ([], HEADER, "contains no AIS report"),
        ([], ["a", "b"], "neither NMEA, Parquet nor a table"),
    ],
)
def test_database_rejects_an_unusable_file_with_its_name(tmp_path, rows, header, message):
    with pytest.raises(sarjax.SarjaxError, match=message) as error:
        read_reports(write_table(tmp_path / "ais.csv", rows, header))
    assert "ais.csv" in str(error.value)
