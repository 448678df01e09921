"""`match` keeps every input cell in every format, and never destroys a file."""

import contextlib
import csv
import datetime
import json
import math
import resource
import signal
import sqlite3
from xml.etree import ElementTree

import numpy as np
import pytest

import sarjax
from sarjax.formats.vectors import read_layers
from tests.helpers import read_csv, write_files

TIME = "2024-03-05T12:00:00Z"
SUFFIXES = [".csv", ".geojson", ".kml", ".shp", ".gpkg"]
AIS_COLUMNS = ["ais_status", "mmsi", "ais_distance_m", "ais_name", "ais_type", "ais_length_m"]


def write_ais(path, mmsi):
    """Write the reports of a vessel at the first target, and of one between the two targets."""
    rows = [f"{mmsi},{TIME},3.1,54.1,0,=A", f"219000999,{TIME},3.15,54.15,0,B"]
    return write_files(path.parent, {path.name: "\n".join(["mmsi,time,lon,lat,sog,name", *rows])}) / path.name


def write_table(path, columns):
    """Write two targets with some more columns, which are pairs of a title and two cells."""
    columns = [("lon", "3.1", "3.2"), ("lat", "54.1", "54.2"), ("time", TIME, TIME), *columns]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(zip(*columns, strict=True))
    return path


def read_columns(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(zip(*csv.reader(file), strict=True))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@contextlib.contextmanager
def limit_file_size(byte_count):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def ais(tmp_path):
    return write_ais(tmp_path / "ais.csv", 219_000_001)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "in.csv", [])


def test_match_copies_every_cell_to_csv(ais, tmp_path):
    columns = [
        *(("version", "1.10", "1.1"), ("code", "007", "8"), ("peak", "NA", "-3.5"), ("signed", "+2", "-1,5e-3")),
        *(("#", "a", "-"), ("", "0", "1"), ("Peak", "1e3", "1_0"), ("peak.", "a\r\nb", 'c "d" ')),
        *(("longitude", "3.100000", "3.2"), ("latitude", "54.10", "54.2"), ("large", "9007199254740993", "")),
    ]
    table = write_table(tmp_path / "in.csv", columns)
    sarjax.match(table, ais, tmp_path / "out.csv")
    assert read_columns(tmp_path / "out.csv")[: -len(AIS_COLUMNS)] == read_columns(table)


def test_match_escapes_formulas_in_csv(ais, tmp_path):
    sarjax.match(write_table(tmp_path / "in.csv", [("=t", "-1+A1", "@x")]), ais, tmp_path / "out.csv")
    assert ("'=t", "'-1+A1", "'@x") in read_columns(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("-3.5", ""), [-3.5, None]),
        (("7", "8"), [7, 8]),
        (("007", "8"), ["007", "8"]),
        (("1.10", "2.5"), ["1.10", "2.5"]),
        (("nan", "1.5"), ["nan", "1.5"]),
        (("9007199254740993", "1"), ["9007199254740993", "1"]),
    ],
)
def test_match_types_a_column_only_if_its_text_round_trips(ais, tmp_path, cells, expected):
    targets = sarjax.match(write_table(tmp_path / "in.csv", [("value", *cells)]), ais, tmp_path / "out.gpkg")
    assert [target["value"] for target in targets] == expected
    assert [row["value"] for row in read_layers(tmp_path / "out.gpkg")["targets"].rows] == expected


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_match_rounds_no_number_in_a_vector_file(ais, tmp_path, suffix):
    columns = [("small", "1e-20", "0.5"), ("large", "1e+30", "2.5"), ("precise", "0.30000000000000004", "1.5")]
    sarjax.match(write_table(tmp_path / "in.csv", columns), ais, tmp_path / f"out{suffix}")
    rows = next(iter(read_layers(tmp_path / f"out{suffix}").values())).rows
    assert [(title, *(str(row[title]) for row in rows)) for title, _, _ in columns] == columns


def test_match_returns_coordinates_with_trailing_zeros_as_numbers(ais, tmp_path):
    targets = sarjax.match(write_table(tmp_path / "in.csv", [("longitude", "3.100", "3.200")]), ais)
    assert [target["longitude"] for target in targets] == [3.1, 3.2]


def test_match_renames_colliding_columns_with_a_warning(ais, tmp_path, caplog):
    columns = [("MMSI", "a", "b"), ("input_MMSI", "c", "d"), ("ais_name", "e", "f"), ("longitude", "3,1", "3,2")]
    first, _ = sarjax.match(write_table(tmp_path / "in.csv", columns), ais)
    expected = {"input_MMSI#2": "a", "input_MMSI": "c", "input_ais_name": "e", "input_longitude": "3,1"}
    assert first.items() >= (expected | {"mmsi": 219_000_001, "ais_name": "=A", "longitude": 3.1}).items()
    assert "MMSI to input_MMSI#2" in caplog.text


def test_match_keeps_columns_with_the_same_title(ais, tmp_path):
    first, _ = sarjax.match(write_table(tmp_path / "in.csv", [("note", "a", "b"), ("note", "c", "d")]), ais)
    assert first.items() >= {"note": "a", "note#2": "c"}.items()


def test_match_rejects_two_different_columns_for_one_coordinate(ais, tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="line 3: two columns named 'lat' differ"):
        sarjax.match(write_table(tmp_path / "in.csv", [("LAT", "54.1", "54.3")]), ais)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_match_of_its_output_with_the_same_ais_adds_no_copy(table, ais, tmp_path, suffix):
    sarjax.match(table, ais, tmp_path / f"out{suffix}")
    first, _ = sarjax.match(tmp_path / f"out{suffix}", ais)
    assert [title for title in first if "ais" in title or "mmsi" in title] == AIS_COLUMNS


def test_match_keeps_one_copy_of_each_different_earlier_result(table, ais, tmp_path):
    other_ais = write_ais(tmp_path / "other.csv", 219_000_002)
    targets = table
    for source in (ais, other_ais) * 3:
        targets = sarjax.match(targets, source)
    mmsi_cells = {title: cell for title, cell in targets[0].items() if "mmsi" in title}
    assert mmsi_cells == {"mmsi": 219_000_002, "input_mmsi": 219_000_001, "input_mmsi#2": 219_000_002}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_match_returns_the_values_of_dicts_unchanged(ais, tmp_path, suffix):
    time = datetime.datetime.fromisoformat(TIME)
    cells = {"longitude": "3.10", "latitude": np.float64(54.1), "time": time, "score": math.nan, "box": [1, np.int8(2)]}
    (target,) = sarjax.match([cells], ais, tmp_path / f"out{suffix}")
    assert [title for title in cells if target[title] is not cells[title]] == []
    assert target["mmsi"] == 219_000_001


def test_match_keeps_the_types_of_geojson_properties(ais, tmp_path):
    properties = [{"time": TIME, "mixed": value, "checked": True, "box": {"x": [1]}} for value in (1, "a")]
    geometry = {"type": "Point", "coordinates": [3.1, 54.1]}
    features = [{"type": "Feature", "geometry": geometry, "properties": cells} for cells in properties]
    write_files(tmp_path, {"in.geojson": json.dumps({"type": "FeatureCollection", "features": features})})
    targets = sarjax.match(tmp_path / "in.geojson", ais)
    assert json.dumps([{title: target[title] for title in properties[0]} for target in targets]) == json.dumps(
        properties
    )


def test_match_keeps_a_row_without_a_position_in_order(ais, tmp_path):
    write_files(tmp_path, {"in.csv": f"longitude,latitude,time\n,,\n181,91,{TIME}\n3.1,54.1,{TIME}"})
    sarjax.match(tmp_path / "in.csv", ais, tmp_path / "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert [row["ais_status"] for row in rows] == ["unknown", "matched"]
    assert [row["input_longitude"] for row in rows] == ["181", "3.1"]
    assert [row["longitude"] for row in rows] == ["", "3.1"]


@pytest.fixture
def awkward_table(tmp_path):
    """A table whose titles are reserved, illegal or indistinguishable in some format. Column i holds `cell i`."""
    titles = ["geom", "fid", "MMSI", "feature_id", "", "a", "A", 'b "<&>:', "long_title_1", "long_title_2", "é" * 6]
    titles += ["ais_distance_km", "name", "id"]
    return write_table(tmp_path / "in.csv", [(title, f"cell {index}", "") for index, title in enumerate(titles)])


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_match_writes_every_awkward_column_to_a_vector_file(awkward_table, ais, tmp_path, suffix):
    sarjax.match(awkward_table, ais, tmp_path / f"out{suffix}")
    first = next(iter(read_layers(tmp_path / f"out{suffix}").values())).rows[0]
    assert set(first.values()) >= {f"cell {index}" for index in range(14)}


def test_match_keeps_reserved_names_in_a_geopackage(awkward_table, ais, tmp_path):
    sarjax.match(awkward_table, ais, tmp_path / "out.gpkg")
    with contextlib.closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        row = database.execute("SELECT geom, fid, input_MMSI, feature_id, mmsi FROM targets").fetchone()
    assert row == ("cell 0", "cell 1", "cell 2", "cell 3", 219_000_001)


def test_match_writes_well_formed_kml(awkward_table, ais, tmp_path):
    sarjax.match(awkward_table, ais, tmp_path / "out.kml")
    assert len(ElementTree.parse(tmp_path / "out.kml").findall(".//{*}Placemark")) == 2


def test_match_warns_of_colliding_shapefile_names_and_keeps_the_documented_one(awkward_table, ais, tmp_path, caplog):
    sarjax.match(awkward_table, ais, tmp_path / "out.SHP")
    assert "'ais_distance_km' to 'ais_dist_1'" in caplog.text
    assert read_layers(tmp_path / "out.SHP")["out"].rows[0]["ais_distan"] == pytest.approx(0, abs=1)


def test_match_rejects_a_text_that_a_shapefile_would_truncate(ais, tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="at most 254 bytes, got 256 in row 2 of the column note"):
        sarjax.match(write_table(tmp_path / "in.csv", [("note", "a", "é" * 128)]), ais, tmp_path / "out.shp")


@pytest.mark.parametrize(
    ("output", "edited_name"),
    [
        *((f"t{suffix}", f"t{suffix}") for suffix in SUFFIXES),
        *(("t.csv", "t_undetected.csv"), ("t.shp", "t.dbf"), ("t.shp", "t.qix"), ("t.gpkg", "t.gpkg-wal")),
    ],
)
def test_match_replaces_an_edited_output_only_with_overwrite(table, ais, tmp_path, output, edited_name):
    directory = tmp_path / "outputs"
    sarjax.match(table, ais, directory / output)
    original_files = read_directory(directory)
    (directory / edited_name).write_bytes(original_files.get(edited_name, b"") + b" edited")
    edited_files = read_directory(directory)
    with pytest.raises(sarjax.SarjaxError, match=f"{edited_name}: exists"):
        sarjax.match(table, ais, directory / output)
    assert read_directory(directory) == edited_files
    sarjax.match(table, ais, directory / output, overwrite=True)
    assert read_directory(directory) == original_files


@pytest.mark.parametrize("output", ["t.csv", "t_undetected.csv", "ais/day.csv"])
def test_match_never_replaces_an_input(tmp_path, output):
    write_ais(tmp_path / "ais/day.csv", 219_000_001)
    table = write_table(tmp_path / "t_undetected.csv", [])
    with pytest.raises(sarjax.SarjaxError, match="is also an input"):
        sarjax.match(table, tmp_path / "ais", tmp_path / output, overwrite=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_match_keeps_the_previous_output_if_a_write_fails(table, ais, tmp_path, suffix):
    targets = [{"lon": 3.1 + index / 1e4, "lat": 54.1, "time": TIME} for index in range(300)]
    sarjax.match(targets, ais, tmp_path / "complete" / f"t{suffix}")
    complete_size = max(map(len, read_directory(tmp_path / "complete").values()))
    output = tmp_path / "outputs" / f"t{suffix}"
    sarjax.match(table, ais, output)
    previous_files = read_directory(output.parent)
    for byte_count in (2000, complete_size // 2, complete_size - 2):
        with limit_file_size(byte_count), pytest.raises(OSError, match=rf"outputs/t\{suffix}"):
            sarjax.match(targets, ais, output)
        assert read_directory(output.parent) == previous_files
