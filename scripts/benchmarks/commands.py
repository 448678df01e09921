"""Benchmark rows for the latency and the peak memory of whole commands."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import sarjax
from scripts.benchmarks.files import SAMPLE_SCENE_ID, find_sample_archive
from scripts.benchmarks.timing import Measurement, Options, run_command, time_function


def benchmark_latency(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `sarjax predict` on one chip with a warm compilation cache, and `sarjax --help`."""
    directory, run_directory = options.data_directory / "vessels", temporary_directory / "run"
    run_command(
        "train", "--config", "hog_siam", "--config.train.epochs=1", "--data", directory, "--workdir", run_directory
    )
    chip_path = min(directory.glob("chips/*_vv.tif"))
    command = ("predict", run_directory, chip_path, "--output", temporary_directory / "predictions.csv")
    yield Measurement("`sarjax predict`, one chip, second call", time_function(lambda: run_command(*command)))
    yield Measurement("`sarjax --help`", time_function(lambda: run_command("--help")))


def benchmark_training_memory(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Measure the peak memory of `sarjax train` on data sets of `options.chip_counts` chips.

    Each data set consists of hard links to one OpenSARShip archive. Training on 350,000 chips takes 20 GB of the
    temporary directory.
    """
    source_path, archive_path = find_sample_archive(options.data_directory), temporary_directory / "scene.zip"
    _copy_without_product_name(source_path, archive_path)
    chips_per_archive = len(sarjax.read(source_path))
    tiny_network = ("--config", "baseline:compact", "--config.model.widths=(4,8)", "--config.train.epochs=1")
    for chip_count in options.chip_counts:
        directory, run_directory = temporary_directory / f"data{chip_count}", temporary_directory / f"run{chip_count}"
        directory.mkdir()
        for index in range(math.ceil(chip_count / chips_per_archive)):
            (directory / source_path.name.replace(SAMPLE_SCENE_ID, f"{index:04X}")).hardlink_to(archive_path)
        peak_gib = run_command("train", *tiny_network, "--data", directory, "--workdir", run_directory)
        description = f"peak memory of `train`, one epoch of a tiny network, {chip_count:,} chips"
        yield Measurement(description, peak_gib, unit="GiB")


def _copy_without_product_name(source_path: Path, destination_path: Path) -> None:
    """Copy an archive's calibrated chips and XML files, so that only its file name identifies the scene."""
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(destination_path, "w") as destination:
        for index, name in enumerate(source.namelist()):
            if "Patch_Cal/" in name and name.endswith(".tif"):
                destination.writestr(f"Patch_Cal/{Path(name).name}", source.read(name))
            elif name.endswith(".xml"):
                destination.writestr("Ship.xml" if name.endswith("Ship.xml") else f"{index}.xml", source.read(name))
