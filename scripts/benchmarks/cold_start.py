"""Benchmark rows for `sarjax train` with empty caches. The peer is the checkout that `--against` names, if any."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from scripts.benchmarks.timing import PROJECT_ROOT, Measurement, Options, build_command

type ProcessTimer = Callable[[subprocess.Popen[str], Path], float]
"""Takes a `train` process that has just started and its run directory, and returns a duration in seconds."""

_DEFAULT_BASELINES = ("resnet18", "mobilenet_v2", "densenet121")
_ONE_STEP_ARGUMENTS = ("--config.train.epochs=1", "--config.data.simulated_chips=40")
_SMALL_SHIP_TYPE_ARGUMENTS = (
    "--config.learners=network,lightgbm",
    "--config.model.widths=(16,32,64)",
    "--config.model.sizes=False",
    "--config.descriptors.texture=False",
    "--config.descriptors.false_alarm_rates=(0.01,)",
)
"""Reduces `ship_type` to the work that it did in the first release, which has none of these settings."""


def benchmark_compilation(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the initialisation and compilation of baselines."""
    for name in options.networks or _DEFAULT_BASELINES:
        arguments = ("--config", f"baseline:{name}", *_ONE_STEP_ARGUMENTS)
        description = f"initialising and compiling {name}, cold"
        yield _measure_training(options, temporary_directory, description, arguments, timer=_time_first_epoch)


def benchmark_cold_baselines(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the whole command for one training step of baselines."""
    for name in options.networks or _DEFAULT_BASELINES:
        arguments = ("--config", f"baseline:{name}", *_ONE_STEP_ARGUMENTS)
        yield _measure_training(options, temporary_directory, f"`train` of one step, {name}, cold", arguments)


def benchmark_cold_recipes(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the whole command for the ship-type recipes on real chips."""
    data_arguments = ("--data", options.data_directory / "vessels" / "labels.csv")
    for name in ("ship_type_fast", "ship_type"):
        description = f"`train --config {name}`, vessels, cold"
        yield _measure_training(options, temporary_directory, description, ("--config", name, *data_arguments))
    yield _measure_training(
        options,
        temporary_directory,
        "`train --config ship_type` with small networks and no SVM, vessels, cold",
        ("--config", "ship_type", *data_arguments),
        local_arguments=_SMALL_SHIP_TYPE_ARGUMENTS,
    )


def benchmark_cold_ensemble(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the whole command for the iceberg ensemble on real chips."""
    data_path = options.data_directory / "icebergs" / "mean_band.json.7z"
    arguments = ("--config", "iceberg_ensemble", "--config.embedding.convnext=tiny", "--data", data_path)
    description = "`train --config iceberg_ensemble`, Statoil mean-band, cold"
    yield _measure_training(options, temporary_directory, description, arguments)


def _time_until_exit(process: subprocess.Popen[str], run_directory: Path) -> float:
    start_time = time.perf_counter()
    _, stderr = process.communicate()
    if process.returncode:
        raise RuntimeError(f"sarjax train exited with status {process.returncode}: {stderr}")
    return time.perf_counter() - start_time


def _time_first_epoch(process: subprocess.Popen[str], run_directory: Path) -> float:
    """Time from the log line "training on" to the first metrics: compilation, one step and importing TensorFlow."""
    line = ""
    for line in process.stderr:
        if line.startswith("training on"):
            break
    start_time = time.perf_counter()
    while not (run_directory / "metrics.csv").exists():
        if process.poll() is not None:
            raise RuntimeError(f"sarjax train exited before its first epoch: {process.stderr.read() or line}")
        time.sleep(0.01)
    process.kill()
    return time.perf_counter() - start_time


def _measure_training(
    options: Options,
    temporary_directory: Path,
    description: str,
    arguments: Sequence[object],
    timer: ProcessTimer = _time_until_exit,
    local_arguments: Sequence[str] = (),
) -> Measurement:
    """Time `sarjax train` in this checkout and in the peer's, alternately. Only this one gets `local_arguments`."""

    def time_checkout(checkout: Path, *extra_arguments: str) -> float:
        run_directory = Path(tempfile.mkdtemp(dir=temporary_directory))
        command, environment = build_command(
            *("train", *arguments, *extra_arguments, "--workdir", run_directory),
            checkout=checkout,
            cache_directory=tempfile.mkdtemp(dir=temporary_directory),
        )
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **streams) as process:
            return timer(process, run_directory)

    durations, peer_durations = [], []
    for _ in range(options.round_count):
        durations.append(time_checkout(PROJECT_ROOT, *local_arguments))
        if options.peer_checkout:
            peer_durations.append(time_checkout(options.peer_checkout))
    seconds = statistics.median(durations)
    if not options.peer_checkout:
        return Measurement(description, seconds)
    return Measurement(description, seconds, options.peer_checkout.name, statistics.median(peer_durations))
