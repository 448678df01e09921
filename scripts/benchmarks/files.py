"""Benchmark rows for reading chips, detecting targets in a scene and matching them with AIS."""

import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sarjax
from scripts.benchmarks.timing import Measurement, Options, run_command, time_function, time_interleaved

SAMPLE_SCENE_ID = "36F7"
"""The last part of the product name of the OpenSARShip scene that is copied to make large data sets."""

_ARCHIVE_COUNT = 209  # which gives 15,048 chips


def find_sample_archive(data_directory: Path) -> Path:
    """Return the archive of the OpenSARShip scene `SAMPLE_SCENE_ID`."""
    (path,) = (data_directory / "opensarship").glob(f"*{SAMPLE_SCENE_ID}*.zip")
    return path


def benchmark_opensarship_reader(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `sarjax.read` on copies of one OpenSARShip archive against decoding only their pixels."""
    from scripts import peers

    with zipfile.ZipFile(find_sample_archive(options.data_directory)) as archive:
        names = [name for name in archive.namelist() if "Patch_Cal/" in name or name.endswith(".xml")]
        members = {name: archive.read(name) for name in names}
    for index in range(_ARCHIVE_COUNT):
        path = temporary_directory / f"{index}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, contents in members.items():
                archive.writestr(name.replace(SAMPLE_SCENE_ID, f"{index:04d}"), contents)
    seconds, peer_seconds = time_interleaved(
        lambda: len(sarjax.read(temporary_directory)), lambda: len(peers.read_zips(temporary_directory)), run_count=3
    )
    chip_count = len(sarjax.read(temporary_directory))
    yield Measurement(f"reading {chip_count:,} OpenSARShip chips", seconds, "zipfile and tifffile", peer_seconds)


def benchmark_geotiff_reader(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `sarjax.read` on a manifest of GeoTIFFs against decoding only their pixels."""
    from scripts import peers

    directory = options.data_directory / "vessels"
    seconds, peer_seconds = time_interleaved(
        lambda: len(sarjax.read(directory)), lambda: len(peers.read_geotiffs(directory / "chips"))
    )
    file_count = len(list(directory.glob("chips/*.tif")))
    yield Measurement(f"reading {file_count:,} GeoTIFFs", seconds, "rasterio", peer_seconds)


def benchmark_detection(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `sarjax detect` on a full-size scene of real ships in simulated clutter, and its CFAR against SciPy's.

    The detection counts and the peak memory are printed to standard error.
    """
    from scripts import composite

    ships = composite.read_grd_ships(options.data_directory / "opensarship")
    (product,) = (options.data_directory / "scenes").glob("*EA25*.zip")
    output_path = temporary_directory / "targets.geojson"
    for clutter_name, texture in (("speckled", None), ("K-distributed", 4.0)):
        scene_path = temporary_directory / clutter_name
        true_positions = composite.write_composite(product, scene_path, ships, texture)
        command = ("detect", scene_path, "--output", output_path)
        run_command(*command, "--land", "none")
        targets = [feature["properties"] for feature in json.loads(output_path.read_text())["features"]]
        positions = np.array([(target["row"], target["col"]) for target in targets])
        counts = composite.score_detections(positions, true_positions, ships)
        confident_count = sum(target["confidence"] >= 0.5 for target in targets)
        print(f"composite on {clutter_name} sea: {counts}, {confident_count} with confidence ≥ 0.5", file=sys.stderr)
    print(f"detect: peak memory {run_command(*command):.2f} GiB", file=sys.stderr)
    seconds = time_function(lambda: run_command(*command), run_count=1, warmup_count=0)
    yield Measurement("`sarjax detect`, full IW composite", seconds)
    yield _measure_sliding_cfar(scene_path)


def _measure_sliding_cfar(scene_path: Path) -> Measurement:
    from sarjax.detection.clutter import compute_threshold_table
    from sarjax.ops.sliding_cfar import compute_block_statistics, compute_thresholds
    from sarjax.scene.opening import open_scene
    from scripts import peers

    strip = open_scene(scene_path).read(4096, 0, 2048, 26_000)
    tables = np.stack([compute_threshold_table(1e-9), compute_threshold_table(1e-4)])
    seconds = time_function(lambda: compute_thresholds(compute_block_statistics(strip, 2), tables))
    peer_seconds = time_function(lambda: [peers.run_sliding_cfar(band, tables) for band in strip], run_count=3)
    return Measurement("sliding CFAR, 2 × 2,048 × 26,000", seconds, "SciPy box filters", peer_seconds)


def benchmark_matching(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `sarjax match` on a day of simulated AIS against only filtering that file with pandas."""
    from scripts import peers
    from scripts.benchmarks import simulated_ais

    ais_path, targets_path = temporary_directory / "ais.csv", temporary_directory / "targets.csv"
    simulated_ais.write_reports_and_targets(ais_path, targets_path)
    command = ("match", targets_path, "--ais", ais_path, "--output", temporary_directory / "matched.csv")
    print(f"match: peak memory {run_command(*command):.2f} GiB", file=sys.stderr)
    seconds, peer_seconds = time_interleaved(
        lambda: run_command(*command), lambda: len(peers.filter_ais_reports(ais_path)), run_count=3, warmup_count=0
    )
    description = f"`sarjax match`, {simulated_ais.ROW_COUNT:,} Danish AIS rows"
    yield Measurement(description, seconds, "pandas, filtering alone", peer_seconds)
