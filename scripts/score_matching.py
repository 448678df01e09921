"""Measure the accuracy of `sarjax.match` on the real pairs of a target and an AIS report in OpenSARShip's `Ship.xml`.

Usage:
    python scripts/score_matching.py [DIRECTORY]

Each trial removes 20% of the targets and 20% of the reports at random. A target is correct if it is matched with its
vessel or, if that vessel's report was removed, if it is dark. The baseline assigns the nearest report within 1 km.
"""

import datetime
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import sarjax
from sarjax.formats.georeference import geodetic_to_ecef
from sarjax.utils.files import write_csv
from scripts.opensarship_labels import ShipLabel, iter_ship_labels, parse_directory_argument

_REMOVAL_PROBABILITY = 0.2
_BASELINE_RADIUS_M = 1000
_MIN_MOVING_SPEED_KNOTS = 3
_SEEDS = range(100, 150)


class MatchingScores(NamedTuple):
    """The result of all trials. Each rate is a fraction of their targets."""

    pair_count: int
    correct_rate: float
    incorrect_rate: float
    unknown_rate: float
    baseline_correct_rate: float
    moving_ship_median_distance_m: float


def write_reports(path: Path, labels: Iterable[ShipLabel]) -> None:
    """Write the ships' AIS reports as CSV. `Ship.xml` has speeds and courses in tenths of a knot and of a degree."""
    rows = (
        [
            *(label["MMSI"], label["Time"], float(label["Longitude"]), float(label["Latitude"])),
            *(float(label["Sog"]) / 10, float(label["Cog"]) / 10, label["Length"]),
        ]
        for label in labels
    )
    write_csv(path, ["mmsi", "time", "lon", "lat", "sog", "cog", "length"], rows)


def create_target(label: ShipLabel) -> dict[str, str | float]:
    """Return the publishers' measurement of a ship in the image, as a target for `sarjax.match`."""
    return {
        "scene": label["scene"],
        "time": datetime.datetime.strptime(label["Time_UTC"], "%Y/%m/%d.%H:%M:%S").isoformat(),
        "longitude": float(label["Center_longitude"]),
        "latitude": float(label["Center_latitude"]),
        "incidence_deg": float(label["Incidence"]),
        "length_m": float(label["Manual_Length"]),
    }


def find_nearest_mmsi(target: ShipLabel, reports: Sequence[ShipLabel]) -> int | None:
    """Return the baseline's match: the nearest of the positions that the publishers projected to the image's time."""
    degrees = np.array([(report["Projected_Longitude"], report["Projected_Latitude"]) for report in reports], float)
    target_position = geodetic_to_ecef(float(target["Center_longitude"]), float(target["Center_latitude"]))
    distances = np.linalg.norm(geodetic_to_ecef(*degrees.T) - target_position, axis=1)
    return int(reports[distances.argmin()]["MMSI"]) if distances.min() <= _BASELINE_RADIUS_M else None


def run_trial(labels: Sequence[ShipLabel], seed: int, ais_path: Path) -> tuple[Counter[str], list[float]]:
    """Return the number of targets with each outcome, and the distances of the correctly matched moving ships."""
    target_mask, report_mask = np.random.default_rng(seed).random((2, len(labels))) > _REMOVAL_PROBABILITY
    targets = [labels[index] for index in np.flatnonzero(target_mask)]
    reports = [labels[index] for index in np.flatnonzero(report_mask)]
    write_reports(ais_path, reports)
    results = sarjax.match([create_target(label) for label in targets], ais_path)

    counts: Counter[str] = Counter()
    distances = []
    for target, result in zip(targets, results, strict=True):
        scene_reports = [report for report in reports if report["scene"] == target["scene"]]
        has_report = any(report["MMSI"] == target["MMSI"] for report in scene_reports)
        true_mmsi = int(target["MMSI"]) if has_report else None
        if result["ais_status"] == "unknown":
            counts["unknown"] += 1
        else:
            counts["correct" if result["mmsi"] == true_mmsi else "incorrect"] += 1
        counts["baseline_correct"] += find_nearest_mmsi(target, scene_reports) == true_mmsi
        is_moving = float(target["Sog"]) / 10 > _MIN_MOVING_SPEED_KNOTS
        if true_mmsi and result["mmsi"] == true_mmsi and is_moving:
            distances.append(result["ais_distance_m"])
    return counts, distances


def compute_matching_scores(directory: Path, seeds: Iterable[int]) -> MatchingScores:
    """Run one trial for each seed on the OpenSARShip scenes in a directory."""
    labels = list(iter_ship_labels(directory))
    counts: Counter[str] = Counter()
    distances = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for seed in seeds:
            trial_counts, trial_distances = run_trial(labels, seed, Path(temporary_directory, "ais.csv"))
            counts += trial_counts
            distances += trial_distances
    target_count = counts["correct"] + counts["incorrect"] + counts["unknown"]
    return MatchingScores(
        pair_count=len(labels),
        correct_rate=counts["correct"] / target_count,
        incorrect_rate=counts["incorrect"] / target_count,
        unknown_rate=counts["unknown"] / target_count,
        baseline_correct_rate=counts["baseline_correct"] / target_count,
        moving_ship_median_distance_m=float(np.median(distances)),
    )


def main() -> None:
    scores = compute_matching_scores(parse_directory_argument(__doc__), _SEEDS)
    for name, value in scores._asdict().items():
        print(f"{name}: {value:g}")


if __name__ == "__main__":
    main()
