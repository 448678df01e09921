"""The round trips of a target: from a table to a record, and through msgspec."""

import csv
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sarjax
from sarjax.data.input_spec import InputSpec
from sarjax.evaluation.prediction import list_prediction_columns
from sarjax.targets.points import convert_to_points, read_points
from sarjax.targets.readers import parse_target
from sarjax.targets.records import format_target
from sarjax.targets.scene_targets import AreaStatistics, AreaUnit, SceneTargets, UndetectedVessel
from sarjax.targets.target import AisMatch, AisStatus, Classification, Flag, Measurements, Target, Vessel
from sarjax.targets.writers import write_targets

NOON = 1_709_640_000  # 2024-03-05 12:00 UTC
CELLS = {"longitude": 3.0, "latitude": 54.0, "time": "2024-03-05T12:00:00Z"}
TARGET = Target(
    id="1",
    scene="s",
    longitude=3.5,
    latitude=54.25,
    time=NOON + 0.125,
    incidence=34.5,
    track=349.0,
    pixel=(10, 20),
    confidence=0.4,
    flags=(Flag.GHOST, Flag.STRUCTURE),
    measurements=Measurements(length=120.5, band_peaks_db={"VV": -math.inf}),
    classification=Classification("tug", {"tug": 0.75, "cargo": 0.25}, ("tug", "cargo"), is_simulated=True),
    ais_status=AisStatus.MATCHED,
    ais_match=AisMatch(Vessel(219_000_001, "A"), 12.5),
)


def parse_cells(cells):
    return parse_target(*convert_to_points([cells]))


@pytest.mark.parametrize("field", ["scene", "longitude", "latitude", "time", "incidence", "track", "flags"])
def test_parse_target_inverts_format_target(field):
    assert getattr(parse_cells(format_target(TARGET)), field) == getattr(TARGET, field)


def test_format_target_returns_only_builtin_types_and_finite_numbers():
    record = format_target(TARGET)
    assert {type(cell) for cell in record.values()} == {str, int, float, type(None)}
    assert record["peak_vv_db"] is None


def test_format_target_has_the_prediction_columns_of_predict():
    input_spec = InputSpec.from_chips(sarjax.simulate(4, "iceberg"))
    classification = Classification(None, dict.fromkeys(input_spec.classes, math.nan), (), is_simulated=True)
    record = format_target(Target(classification=classification))
    assert record == dict.fromkeys(["longitude", "latitude", *list_prediction_columns(input_spec, coverage=0.9)])


def test_scene_targets_round_trip_through_msgpack():
    areas, undetected = (
        AreaStatistics(AreaUnit.MEGAPIXELS, 1.0, 2.0, 3.0, 4.0),
        UndetectedVessel(Vessel(1), 3.0, 4.0, 5),
    )
    scene = SceneTargets("s", [TARGET], 1.0, b"wkb", areas, [undetected])
    assert repr(msgspec.msgpack.decode(msgspec.msgpack.encode(scene), type=SceneTargets)) == repr(scene)


def test_add_flag_adds_a_flag_once_and_caps_the_confidence():
    target = Target(confidence=0.9).add_flag(Flag.GHOST).add_flag(Flag.GHOST)
    assert target.flags == (Flag.GHOST,)
    assert target.confidence == 0.4


@pytest.mark.parametrize(
    "title", ["Timestamp", "time_utc", "datetime", "Date Time", "detecttime", "detection_time", "detect_scene_time"]
)
def test_parse_target_accepts_an_alias_of_time(title):
    assert parse_cells({"lng": 3, "LAT": 54, title: CELLS["time"]}).time == NOON


@pytest.mark.parametrize("title", ["incidence_deg", "incidence", "Incidence Angle", "inc_angle", "inc_ang"])
def test_parse_target_accepts_an_alias_of_incidence(title):
    assert parse_cells(CELLS | {title: "34,5°"}).incidence == 34.5


def test_parse_target_prefers_the_documented_column_to_an_alias():
    assert parse_cells({"timestamp": "2020-01-01T00:00:00"} | CELLS).time == NOON


@pytest.mark.parametrize(("cell", "expected"), [("", ()), ("NA", ()), ("ghost|wake", (Flag.GHOST, Flag.OTHER))])
def test_parse_target_parses_flags(cell, expected):
    assert parse_cells(CELLS | {"false_alarm_cause": cell}).flags == expected


def test_parse_target_names_the_column_of_an_invalid_number():
    with pytest.raises(sarjax.SarjaxError, match="target 1, column inc_ang: '95' is not a number from 0 to 90"):
        parse_cells(CELLS | {"inc_ang": 95})


NUMERIC_TEXT = st.one_of(
    st.floats().map(repr).filter(lambda text: text != "-inf"),  # which a spreadsheet would evaluate
    st.integers().map(str),
    st.from_regex(r"[-+]?[0-9]{1,3}([.,][0-9]{0,20})?(e-?[0-9])?", fullmatch=True),
    st.sampled_from(["", "NA", "-0"]),
)


@given(st.lists(NUMERIC_TEXT, min_size=1, max_size=4))
def test_write_targets_reproduces_the_text_of_any_numeric_column(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "numeric_column.csv"
    rows = [[*CELLS, "value"], *(["3.50", "54", CELLS["time"], cell] for cell in cells)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    expected = path.read_bytes()
    write_targets(path, [parse_target(point) for point in read_points(path)], [], has_ais=False)
    assert path.read_bytes() == expected
