"""The argument parser. It imports no heavy library, so that `--help` is fast."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sarjax import __version__
from sarjax.data.options import LABELS, UNIT_NAMES

_OVERRIDE_PREFIX = "--config."
_OVERRIDE_HELP = "Override any setting as in --config.train.epochs=5. `sarjax config RECIPE` lists the settings."
_CONFIGURABLE_COMMANDS = ("train", "crossval", "sweep", "tables", "config")
_CONFIG_HELP = "a config file, or the name of a recipe such as ship_type"


def parse_arguments(argv: list[str]) -> Namespace:
    """Parse a command line.

    Args:
        argv: The arguments after the program's name.

    Returns:
        The parsed arguments. `overrides` holds each `--config.KEY=VALUE` and `--config.KEY VALUE` by its key.
    """
    argv, overrides = _extract_overrides(argv) if argv and argv[0] in _CONFIGURABLE_COMMANDS else (list(argv), {})
    if "--aoi" in argv[:-1]:  # argparse would take a bounding box that starts with a minus sign for an option
        index = argv.index("--aoi")
        argv[index : index + 2] = [f"--aoi={argv[index + 1]}"]
    return build_parser().parse_args(argv, Namespace(overrides=overrides, code=[]))


def build_parser() -> ArgumentParser:
    """Build the parser of all commands."""
    description = "Detect and classify ships and icebergs in Sentinel-1 images."
    parser = ArgumentParser(prog="sarjax", description=description)
    parser.add_argument("--version", action="version", version=f"sarjax {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("detect", "detect the targets in scenes, classify them, and match them with AIS", _add_detect_arguments),
        ("match", "match any detector's table of targets with AIS", _add_match_arguments),
        ("simulate", "write a simulated Sentinel-1 product with its AIS and ground truth", _add_simulate_arguments),
        ("inspect", "summarise a data set of chips", _add_inspect_arguments),
        ("config", "print the settings of a recipe", _add_config_arguments),
        ("train", "train a network, an ensemble or a detector, and evaluate it on a test split", _add_train_arguments),
        ("evaluate", "evaluate a run on its test split or on other data", _add_evaluate_arguments),
        ("predict", "write the class probabilities of each chip", _add_predict_arguments),
        ("embed", "write the feature vector of each chip", _add_embed_arguments),
        ("crossval", "cross-validate a recipe on grouped, stratified folds", _add_crossval_arguments),
        ("sweep", "run recipes over a grid of settings and seeds, and compare them", _add_sweep_arguments),
        ("compare", "tabulate the scores of runs, with confidence intervals", _add_compare_arguments),
        ("tables", "run the experiments of a paper, and write its tables and figures", _add_tables_arguments),
    ):
        epilog = _OVERRIDE_HELP if name in _CONFIGURABLE_COMMANDS else None
        add_arguments(subparsers.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False))
        if name != "simulate":
            _add_code_option(subparsers.choices[name])
    return parser


def _extract_overrides(argv: list[str]) -> tuple[list[str], dict[str, str]]:
    """Separate the `--config.` options from the other arguments. A key without a value is set to True."""
    pending, remaining, overrides = list(argv), [], {}
    while pending:
        argument = pending.pop(0)
        if not argument.startswith(_OVERRIDE_PREFIX):
            remaining.append(argument)
            continue
        key, separator, value = argument.removeprefix(_OVERRIDE_PREFIX).partition("=")
        if not separator:
            value = pending.pop(0) if pending and not pending[0].startswith("--") else "True"
        overrides[key] = value
    return remaining, overrides


def _add_detect_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", nargs="+", type=Path, metavar="SCENE", help="GRD products, rasters, 8-bit images, or directories")
    _add_target_output_and_ais_options(parser, is_ais_required=False)
    add("--page", type=Path, metavar="FILE.html", help="write a map and a table with the image of each target")
    add("--chips", type=Path, metavar="DIR", help="write the targets' chips and their manifest to this directory")
    _add_overwrite_option(parser)
    add("--min-confidence", type=float, default=0, metavar="P", help="drop the targets below P; 0.5 keeps likely ships")
    add("--aoi", metavar="W,S,E,N", help="area of interest: a bounding box in degrees, or a vector file of polygons")
    add("--time", metavar="ISO", help="acquisition time in UTC of a raster whose name has none")
    _add_band_options(parser)
    add("--land", default="coastline", metavar="FILE", help="land polygons, or none (default: a global coastline)")
    add("--more-land", type=Path, metavar="FILE", help="polygons to mask in addition to --land")
    add("--land-buffer", type=float, default=100, metavar="M", help="metres to mask around land (default: 100)")
    add("--structures", type=Path, metavar="FILE", help="flag the targets at these points or within these polygons")
    add(
        "--false-alarm-rate", type=float, default=1e-9, metavar="P", help="CFAR rate per pixel and band (default: 1e-9)"
    )
    add("--detector", type=Path, metavar="RUN", help="a run of ship_detector to use instead of the built-in detector")
    add(
        "--positions",
        type=Path,
        metavar="FILE",
        help="classify the positions in this table or vector file; do not detect",
    )
    add("--model", type=Path, metavar="RUN", help="classify each target with this run")
    _add_coverage_option(parser)
    _add_load_options(parser)
    _add_cluster_option(parser, "scenes")


def _add_match_arguments(parser: ArgumentParser) -> None:
    help_text = "a table or a vector file of points with longitude, latitude and time"
    parser.add_argument("targets", type=Path, metavar="TARGETS", help=help_text)
    _add_target_output_and_ais_options(parser, is_ais_required=True)
    _add_overwrite_option(parser)


def _add_simulate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="where to write *.SAFE, ais.csv and truth.csv")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="random seed (default: 0)")
    _add_overwrite_option(parser)


def _add_inspect_arguments(parser: ArgumentParser) -> None:
    _add_data_options(parser, "data")
    parser.add_argument("--sheet", type=Path, metavar="FILE.html", help="write a contact sheet of the chips by class")
    _add_overwrite_option(parser)
    _add_json_option(parser)


def _add_config_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="RECIPE", help=_CONFIG_HELP)
    _add_json_option(parser)


def _add_train_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config", required=True, metavar="RECIPE", help=_CONFIG_HELP)
    _add_experiment_options(parser, is_workdir_required=False)
    _add_json_option(parser)
    add = parser.add_argument_group("multi-host training").add_argument
    add("--distributed", action="store_true", help="join the processes of a Slurm job or a TPU pod")
    add("--coordinator", metavar="HOST:PORT", help="address of process 0, where it cannot be detected")
    add("--processes", type=int, metavar="N", help="number of processes, with --coordinator")
    add("--process-id", type=int, metavar="I", help="index of this process, with --coordinator")


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    _add_run_argument(parser)
    _add_data_options(parser, "--data", default_text="the run's test split")
    parser.add_argument("--include-training", action="store_true", help="also score the run's training chips")
    parser.add_argument("--workdir", type=Path, metavar="DIR", help="write predictions and a report, for compare")
    _add_json_option(parser)


def _add_predict_arguments(parser: ArgumentParser) -> None:
    _add_run_argument(parser)
    _add_data_options(parser, "data")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.csv", help="the predictions")
    help_text = "columns: id, label and probabilities (default), or Kaggle's id and is_iceberg"
    parser.add_argument("--format", choices=("table", "kaggle"), default="table", help=help_text)
    _add_coverage_option(parser)
    _add_overwrite_option(parser)


def _add_embed_arguments(parser: ArgumentParser) -> None:
    _add_run_argument(parser)
    _add_data_options(parser, "data")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.npz", help="the ids and feature vectors")
    _add_overwrite_option(parser)


def _add_crossval_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config", required=True, metavar="RECIPE", help=_CONFIG_HELP)
    _add_experiment_options(parser, is_workdir_required=False)
    _add_fold_options(parser, "number of folds (default: config.data.folds)")
    _add_cluster_option(parser, "folds")
    _add_json_option(parser)


def _add_sweep_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, nargs="+", action="extend", metavar="RECIPE", help=_CONFIG_HELP)
    add("--grid", nargs="+", action="extend", default=[], metavar="KEY=A,B", help="a setting and its values")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="S", help="seeds of each trial (default: 0 1 2)")
    _add_experiment_options(parser, is_workdir_required=True)
    _add_fold_options(parser, "cross-validate each trial on K folds instead of using one split")
    _add_cluster_option(parser, "trials")
    add("--output", type=Path, metavar="STEM", help="write STEM.md, STEM.csv and STEM.tex (default: DIR/comparison)")
    _add_overwrite_option(parser)
    _add_json_option(parser)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directories", nargs="+", type=Path, metavar="DIR", help="runs, cross-validations, evaluations or sweeps")
    add("--merge-seeds", action="store_true", help="average the runs that differ only in their seed")
    add("--output", type=Path, metavar="STEM", help="write STEM.md, STEM.csv and STEM.tex")
    _add_overwrite_option(parser)
    _add_json_option(parser)


def _add_tables_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paper", choices=("ship_type", "iceberg"), help="Xie et al. (2023) or Jafari et al. (2023)")
    parser.add_argument("--only", nargs="+", default=(), metavar="CELL", help="run only the trials of these rows")
    _add_experiment_options(parser, is_workdir_required=True)
    _add_fold_options(parser, "cross-validate each trial on K folds")
    _add_cluster_option(parser, "trials")
    _add_overwrite_option(parser)


def _add_target_output_and_ais_options(parser: ArgumentParser, is_ais_required: bool) -> None:
    add = parser.add_argument
    add(
        "--output", type=Path, required=True, metavar="FILE", help="the targets, as .geojson, .csv, .gpkg, .kml or .shp"
    )
    help_text = "AIS reports as CSV, Parquet or NMEA files, zip archives or directories"
    add("--ais", required=is_ais_required, nargs="+", action="extend", type=Path, metavar="FILE", help=help_text)


def _add_experiment_options(parser: ArgumentParser, is_workdir_required: bool) -> None:
    _add_data_options(parser, "--data", default_text="simulated chips")
    help_text = "directory of the results" + ("" if is_workdir_required else " (default: one in checkpoints/)")
    parser.add_argument("--workdir", type=Path, required=is_workdir_required, metavar="DIR", help=help_text)


def _add_fold_options(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--folds", type=int, metavar="K", help=help_text)
    parser.add_argument("--random-folds", action="store_true", help="ignore groups when splitting, as the papers do")


def _add_cluster_option(parser: ArgumentParser, tasks: str) -> None:
    parser.add_argument("--cluster", metavar="ADDRESS", help=f"run the {tasks} on the workers of this Dask scheduler")


def _add_data_options(parser: ArgumentParser, name: str, default_text: str = "") -> None:
    help_text = "OpenSARShip, Kaggle's iceberg files, manifests, image directories, or tfds:NAME"
    if default_text:
        help_text += f" (default: {default_text})"
    parser.add_argument(name, nargs="+", action="extend", type=Path, metavar="DATA", help=help_text)
    _add_band_options(parser)
    parser.add_argument("--label", choices=LABELS, default="type", help="OpenSARShip's label to use (default: type)")
    parser.add_argument("--reader", metavar="NAME", help="read DATA with this function of --code")


def _add_band_options(parser: ArgumentParser) -> None:
    parser.add_argument("--bands", metavar="vv,vh", help="the bands to read, or their order in files that name none")
    parser.add_argument("--unit", choices=UNIT_NAMES, help="unit of the pixel values, where it cannot be inferred")


def _add_run_argument(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory that train wrote")
    _add_load_options(parser)


def _add_load_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allow-simulated", action="store_true", help="apply a run trained on simulated chips to files"
    )
    parser.add_argument("--weights", type=Path, metavar="DIR", help="directory of an ensemble's ImageNet weights")


def _add_coverage_option(parser: ArgumentParser) -> None:
    parser.add_argument("--coverage", type=float, metavar="P", help="add conformal prediction sets with coverage P")


def _add_overwrite_option(parser: ArgumentParser) -> None:
    help_text = "replace an output that sarjax did not write, or that was edited"
    parser.add_argument("--overwrite", action="store_true", help=help_text)


def _add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _add_code_option(parser: ArgumentParser) -> None:
    help_text = "register the models, losses, optimisers, learners and readers of this file"
    parser.add_argument("--code", action="append", default=[], type=Path, metavar="FILE.py", help=help_text)
