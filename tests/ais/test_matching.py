"""Matching targets with AIS vessels. Synthetic positions are metres east and north of an origin."""

import numpy as np
import pytest
import rasterio.warp
from hypothesis import given
from hypothesis import strategies as st

import sarjax
from sarjax.ais.matching import TargetObservations, match_targets
from sarjax.ais.motion import interpolate_vessel_states
from sarjax.ais.reports import PositionReports
from sarjax.utils.files import write_csv
from scripts.score_matching import compute_matching_scores
from tests.helpers import read_csv

NOON = 1_709_640_000  # 2024-03-05 12:00 UTC
ORIGIN = (-30, 45)  # longitude and latitude
MMSI_BASE = 219_000_000
TEN_METERS_PER_SECOND = 19.44  # in knots


def convert_to_degrees(east, north, origin=ORIGIN):
    crs = "+proj=aeqd +lon_0={} +lat_0={} +datum=WGS84".format(*origin)
    return np.squeeze(rasterio.warp.transform(crs, "EPSG:4326", np.atleast_1d(east), np.atleast_1d(north)))


def create_target(east, north, origin=ORIGIN, **fields):
    longitude, latitude = convert_to_degrees(east, north, origin)
    return {"longitude": longitude, "latitude": latitude, "time": "2024-03-05T12:00:00Z"} | fields


def create_report(vessel_number, east, north, *, seconds=0, knots=0, course=0, length="", origin=ORIGIN):
    return [MMSI_BASE + vessel_number, NOON + seconds, *convert_to_degrees(east, north, origin), knots, course, length]


def create_report_grid(seconds=0):
    """Return the reports of 10 × 10 stationary vessels, 2 km apart. A vessel's digits are its row and column."""
    return [
        create_report(10 * row + column, 2000 * column, 2000 * row, seconds=seconds)
        for row in range(10)
        for column in range(10)
    ]


def list_outcomes(rows):
    """Return the vessel number of each matched target, and the status of each other target."""
    return [row["mmsi"] - MMSI_BASE if row["mmsi"] else row["ais_status"] for row in rows]


@pytest.fixture
def matcher(tmp_path):
    """A function that calls `sarjax.match` on targets and reports."""

    def match_reports(targets, reports):
        write_csv(tmp_path / "ais.csv", ["mmsi", "time", "lon", "lat", "sog", "cog", "length"], reports)
        return sarjax.match(targets, tmp_path / "ais.csv")

    return match_reports


def test_match_expects_a_ship_that_moves_away_from_the_track_behind_its_position(matcher):
    shift = 824e3 / 7590 * np.sin(np.radians(34)) * 10  # slant range / satellite speed × radial speed
    targets = [create_target(0, north, track_deg=0, incidence_deg=34) for north in (shift, 0, -shift)]

    rows = matcher(targets, [create_report(1, 0, 0, knots=TEN_METERS_PER_SECOND, course=90)])

    assert list_outcomes(rows) == ["dark", "dark", 1]
    assert rows[2]["ais_distance_m"] < 15


@pytest.mark.parametrize("origin", [ORIGIN, (180, 70)])
def test_match_extrapolates_and_interpolates_vessels_to_the_time_of_the_target(matcher, origin):
    reports = [
        create_report(1, -2000, -3000, seconds=-300, knots=TEN_METERS_PER_SECOND, course=0, origin=origin),
        create_report(2, 2000, -900, seconds=-90, knots="", course="", origin=origin),
        create_report(2, 2000, 600, seconds=60, knots="", course="", origin=origin),
    ]

    rows = matcher([create_target(east, 0, origin, track_deg=0) for east in (-2000, 2000)], reports)

    assert list_outcomes(rows) == [1, 2]
    assert max(row["ais_distance_m"] for row in rows) < 15


def test_match_rejects_a_recent_report_700_meters_from_the_target(matcher):
    reports = [create_report(1, 0, -5, seconds=-1, knots=10), create_report(2, 9000, 0)]

    assert list_outcomes(matcher([create_target(700, 0, track_deg=0)], reports)) == ["dark"]


def test_match_accepts_an_old_report_that_extrapolates_to_700_meters_from_the_target(matcher):
    reports = [create_report(1, 0, -4630, seconds=-900, knots=10), create_report(2, 9000, 0)]

    assert list_outcomes(matcher([create_target(700, 0)], reports)) == [1]


def test_match_prefers_a_similar_length_to_a_slightly_nearer_vessel(matcher):
    targets = [create_target(-40, 0, length_m=40), create_target(40, 0, length_m=250)]
    reports = [create_report(1, -10, 0, length=240), create_report(2, 10, 0, length=35)]

    assert list_outcomes(matcher(targets, reports)) == [2, 1]


def test_match_gives_a_flagged_target_only_a_vessel_that_no_unflagged_target_takes(matcher):
    targets = [create_target(0, 0, flags="ghost"), create_target(200, 0), create_target(5000, 0, flags="ghost")]
    reports = [create_report(1, 0, 0), create_report(2, 5000, 0)]

    assert list_outcomes(matcher(targets, reports)) == ["dark", 1, 2]


@pytest.fixture
def grid_result(matcher):
    """The result for three targets around vessel 11 of the grid, and for one far east of the grid."""
    positions = [(1000, 1000), (60_000, 1000), (1000, 3000), (3000, 3000)]
    return matcher([create_target(east, north) for east, north in positions], create_report_grid())


def test_match_reports_a_target_outside_the_coverage_as_unknown(grid_result):
    assert list_outcomes(grid_result) == ["dark", "unknown", "dark", "dark"]


def test_match_lists_only_the_undetected_vessels_within_the_hull_of_the_targets(grid_result):
    assert MMSI_BASE + 11 in [vessel["mmsi"] for vessel in grid_result.undetected]
    assert len(grid_result.undetected) < 15


def test_match_reports_no_dark_target_if_all_reports_are_stale(matcher):
    stale_reports = create_report_grid(seconds=-2400)[::9]

    assert "dark" not in list_outcomes(matcher([create_target(9000, 1000)], stale_reports))


@given(st.integers(0, 10**6))
def test_match_targets_is_one_to_one_and_independent_of_the_order_of_the_targets(seed):
    rng, vessel_count, target_count = np.random.default_rng(seed), 12, 15
    longitude, latitude = convert_to_degrees(*rng.uniform(0, 1500, (2, vessel_count)))
    zeros = np.zeros(vessel_count)
    reports = PositionReports(np.arange(vessel_count), zeros, longitude, latitude, speed=zeros, course=zeros)
    states = interpolate_vessel_states(reports, 0)
    positions = convert_to_degrees(*rng.uniform(0, 1500, (2, target_count)))
    order = rng.permutation(target_count)

    def match_positions(positions):
        nans, flags = np.full(target_count, np.nan), np.zeros(target_count, bool)
        targets = TargetObservations(np.zeros(target_count), *positions, nans, nans, nans, flags)
        return match_targets(targets, states, 0, np.full(vessel_count, np.nan)).vessel_index

    vessel_index = match_positions(positions)

    matched_vessels = vessel_index[vessel_index >= 0]
    assert len(set(matched_vessels)) == len(matched_vessels)
    np.testing.assert_array_equal(match_positions(positions[:, order]), vessel_index[order])


def test_match_is_more_accurate_than_the_nearest_report_on_real_pairs(real_data):
    scores = compute_matching_scores(real_data / "opensarship", range(100, 108))

    assert scores.correct_rate > 0.985
    assert scores.baseline_correct_rate < 0.985


def test_match_command_annotates_the_real_table_of_another_detector(real_data, cli, tmp_path):
    targets_path, ais_path = real_data / "ais/singapore_sumo.csv", real_data / "ais/singapore_ais.csv"

    result = cli("match", targets_path, "--ais", ais_path, "--output", tmp_path / "out.csv")

    assert result.status == 0
    assert "matched" in result.stderr
    input_rows, rows = read_csv(targets_path), read_csv(tmp_path / "out.csv")
    assert [{title: row[title] for title in input_rows[0]} for row in rows] == input_rows
    output_mmsis = [row["mmsi"] for row in rows + read_csv(tmp_path / "out_undetected.csv") if row["mmsi"]]
    assert sorted(output_mmsis) == sorted({row["MMSI"] for row in read_csv(ais_path)})
    assert {row["ais_status"] for row in rows if float(row["lat"]) > 2.1} == {"unknown"}  # north of all reports
