"""Time sarjax and its peers in one run, and print a Markdown table of the times and their ratios.

Usage:
    python scripts/benchmark.py [ROW ...] [--data DIR]

Run it on an idle machine, after `pip install '.[benchmark]'`. The rows are defined in `scripts/benchmarks/`.

The rows `network`, `baselines`, `stock_flax` and `hog` need no data. They run on JAX's default device, also on Python
3.12 with only JAX, Flax, Optax, jaxtyping, lazy-loader and their peers (PyTorch, timm, scikit-image).
"""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import jax

sys.path.insert(0, str(Path(__file__).parents[1]))

from sarjax.cli.process import configure_allocator
from scripts.benchmarks import cold_start, commands, features, files, networks
from scripts.benchmarks.timing import Measurement, Options, TorchMode

ROWS = {
    "network": networks.benchmark_hog_siam,
    "predict_proba": networks.benchmark_predict_proba,
    "baselines": networks.benchmark_baselines,
    "stock_flax": networks.benchmark_stock_flax,
    "hog": features.benchmark_hog,
    "descriptors": features.benchmark_blob_features,
    "information": features.benchmark_mutual_information,
    "embeddings": features.benchmark_embeddings,
    "reading": files.benchmark_opensarship_reader,
    "images": files.benchmark_geotiff_reader,
    "scene": files.benchmark_detection,
    "ais": files.benchmark_matching,
    "commands": commands.benchmark_latency,
    "compiling": cold_start.benchmark_compilation,
    "cold_baselines": cold_start.benchmark_cold_baselines,
    "cold_recipes": cold_start.benchmark_cold_recipes,
    "cold_ensemble": cold_start.benchmark_cold_ensemble,
    "memory": commands.benchmark_training_memory,
}
ROWS_WITH_REAL_DATA = frozenset(
    (
        "predict_proba",
        "descriptors",
        "reading",
        "images",
        "scene",
        "commands",
        "cold_recipes",
        "cold_ensemble",
        "memory",
    )
)


def parse_arguments() -> tuple[list[str], Options]:
    """Return the names of the rows to run, and their options."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("SARJAX_DATA") or None,
        metavar="DIR",
        help="the directory of the real data sets (default: $SARJAX_DATA)",
    )
    parser.add_argument(
        "--modes",
        default="eager,compiled_bf16",
        help=f"modes of PyTorch's HOG-Siam, any of {','.join(TorchMode)} (default: %(default)s)",
    )
    parser.add_argument(
        "--precision", default="float32", choices=("float32", "bfloat16"), help="precision of sarjax's training steps"
    )
    parser.add_argument("--networks", help="comma-separated networks, for the rows that train several")
    parser.add_argument("--against", type=Path, metavar="DIR", help="another checkout, as the peer of the cold rows")
    parser.add_argument("--rounds", type=int, default=1, help="repetitions of the cold rows (default: %(default)s)")
    parser.add_argument("--chips", type=int, nargs="+", default=[35_000, 350_000], help="chip counts of the memory row")
    arguments = parser.parse_args()

    row_names, mode_names = arguments.rows or list(ROWS), arguments.modes.split(",")
    if unknown_rows := set(row_names) - set(ROWS):
        parser.error(f"ROW must be one of {', '.join(ROWS)}, got {min(unknown_rows)!r}")
    if unknown_modes := set(mode_names) - set(TorchMode):
        parser.error(f"--modes must be among {', '.join(TorchMode)}, got {min(unknown_modes)!r}")
    if arguments.data is None and (data_rows := ROWS_WITH_REAL_DATA.intersection(row_names)):
        parser.error(f"real data is needed for {', '.join(sorted(data_rows))}: pass --data DIR or set SARJAX_DATA")
    return row_names, Options(
        data_directory=arguments.data,
        torch_modes=[TorchMode(name) for name in mode_names],
        peer_checkout=arguments.against,
        round_count=arguments.rounds,
        networks=arguments.networks.split(",") if arguments.networks else None,
        precision=arguments.precision,
        chip_counts=arguments.chips,
    )


def format_value(value: float, unit: str) -> str:
    """Format a measured value with its unit. A duration under 10 s is shown in milliseconds."""
    if unit != "s" or value >= 10:
        return f"{value:,.1f} {unit}"
    return f"{value * 1000:,.{2 if value < 0.1 else 0}f} ms"


def format_table_row(measurement: Measurement) -> str:
    """Format a line of the table. A ratio above 1 means that sarjax is faster than the peer."""
    description, value, peer_name, peer_value, unit = measurement
    peer_cells = [format_value(peer_value, unit), f"{peer_value / value:.2f}×"] if peer_value else ["", ""]
    return f"| {' | '.join([description, format_value(value, unit), peer_name, *peer_cells])} |"


def main() -> None:
    row_names, options = parse_arguments()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves GPU memory for PyTorch
    configure_allocator()  # as the `sarjax` command does; it also applies to the peers in this process
    versions = f"Python {platform.python_version()}, JAX {jax.__version__}"
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, {versions}\n")
    print("| operation | sarjax | peer | peer's time | ratio |\n|---|---|---|---|---|")
    for name in row_names:
        with tempfile.TemporaryDirectory() as temporary_directory:
            for measurement in ROWS[name](options, Path(temporary_directory)):
                print(format_table_row(measurement), flush=True)


if __name__ == "__main__":
    main()
