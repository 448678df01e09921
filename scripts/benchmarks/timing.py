"""The options and results of the benchmark's rows, and the measurement of time and memory."""

import dataclasses
import enum
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

PROJECT_ROOT = Path(__file__).parents[2]

# A child process inherits its parent's peak memory, so the command is started from this small process.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_KIB_PER_GIB = 2**20


class TorchMode(enum.StrEnum):
    """How PyTorch runs a peer. Each mode adds one optimisation to the previous one."""

    EAGER = "eager"
    CHANNELS_LAST = "channels_last"
    CHANNELS_LAST_BF16 = "channels_last_bf16"
    COMPILED_BF16 = "compiled_bf16"


@dataclasses.dataclass(frozen=True)
class Options:
    """The command-line options that the rows read. `python scripts/benchmark.py --help` describes them."""

    data_directory: Path
    torch_modes: Sequence[TorchMode]
    peer_checkout: Path | None
    round_count: int
    networks: Sequence[str] | None
    precision: str
    chip_counts: Sequence[int]


class Measurement(NamedTuple):
    """One line of the table of results: sarjax's value and, if there is a peer, the peer's, both in `unit`."""

    description: str
    value: float
    peer_name: str = ""
    peer_value: float | None = None
    unit: str = "s"


def time_interleaved(*functions: Callable[[], object], run_count: int = 5, warmup_count: int = 1) -> list[float]:
    """Time several functions in round-robin order, so that the machine's noise affects them equally.

    Args:
        functions: Each returns JAX arrays, which are awaited, or returns only when its work is complete.
        run_count: The number of timed calls of each function.
        warmup_count: The number of earlier calls of each function, which are not timed.

    Returns:
        The median duration of each function, in seconds.
    """
    durations: list[list[float]] = [[] for _ in functions]
    for _ in range(warmup_count + run_count):
        for function, function_durations in zip(functions, durations, strict=True):
            start_time = time.perf_counter()
            jax.block_until_ready(function())
            function_durations.append(time.perf_counter() - start_time)
    return [statistics.median(function_durations[warmup_count:]) for function_durations in durations]


def time_function(function: Callable[[], object], run_count: int = 5, warmup_count: int = 1) -> float:
    """Return the median duration of one function in seconds. See `time_interleaved`."""
    return time_interleaved(function, run_count=run_count, warmup_count=warmup_count)[0]


def build_command(
    *arguments: object, checkout: Path = PROJECT_ROOT, cache_directory: str | None = None
) -> tuple[list[str], dict[str, str]]:
    """Return the argument list and the environment of a `sarjax` command.

    Args:
        arguments: The arguments after `sarjax`.
        checkout: The source tree to run.
        cache_directory: A directory to use instead of the user's cache.
    """
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    if cache_directory:
        environment["SARJAX_CACHE"] = cache_directory
    return [sys.executable, "-P", "-m", "sarjax", *map(str, arguments)], environment


def run_command(*arguments: object) -> float:
    """Run a `sarjax` command, and return its peak resident memory in GiB. The unit is correct on Linux only."""
    command, environment = build_command(*arguments)
    peak_kib = subprocess.check_output([sys.executable, "-S", "-c", _PEAK_MEMORY_SCRIPT, *command], env=environment)
    return int(peak_kib) / _KIB_PER_GIB
