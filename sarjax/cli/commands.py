"""The commands. Each passes its arguments to a library function and prints the result.

Heavy modules are imported inside the commands, so that each command pays only for its own imports.
"""

import json
import logging
import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sarjax
from sarjax.cli.process import initialize_distributed, redirect_stdout_to_stderr
from sarjax.data.options import ReadArguments
from sarjax.errors import SarjaxError
from sarjax.utils.files import to_builtins
from sarjax.utils.outputs import Output, protect_outputs

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from sarjax.evaluation.comparison import ComparisonRow
    from sarjax.evaluation.scores import Scores

log = logging.getLogger(__name__)


def _run_detect(arguments: Namespace) -> None:
    from sarjax.detection.detector.ship_detector import CONFIDENCE_THRESHOLD

    targets = sarjax.detect(**_get_keyword_arguments(arguments))
    ship_count = sum(target["confidence"] >= CONFIDENCE_THRESHOLD for target in targets)
    log.info("%d targets, of which %d are likely ships: %s", len(targets), ship_count, arguments.output)


def _run_match(arguments: Namespace) -> None:
    log.info("%d targets: %s", len(sarjax.match(**_get_keyword_arguments(arguments))), arguments.output)


def _run_simulate(arguments: Namespace) -> None:
    sarjax.simulate_scene(**_get_keyword_arguments(arguments))
    log.info("simulated product, ais.csv and truth.csv: %s", arguments.directory)


def _run_inspect(arguments: Namespace) -> None:
    from sarjax.reports.score_tables import describe_data

    outputs = [Output(arguments.sheet, (".html", ".htm"))] if arguments.sheet else []
    with protect_outputs(outputs, arguments.data, arguments.overwrite) as writer:
        chips = sarjax.read(*arguments.data, **_get_read_arguments(arguments))
        if arguments.sheet:
            from sarjax.reports.contact_sheet import write_contact_sheet

            with writer.stage(arguments.sheet) as staged_path:
                write_contact_sheet(staged_path, chips, ", ".join(path.resolve().name for path in arguments.data))
    summary = chips.summarize()
    lines = (f"{name:16}{value}" for name, value in describe_data(summary).items() if value)
    print(json.dumps(to_builtins(summary)) if arguments.json else "\n".join(lines))


def _run_config(arguments: Namespace) -> None:
    from sarjax.config import flatten_settings, to_json

    settings = to_json(_load_config(arguments))
    if arguments.json:
        print(json.dumps(settings))
        return
    for key, value in sorted(flatten_settings(settings), key=lambda setting: "." in setting[0]):
        print(f"{key} = {tuple(value) if isinstance(value, list) else value!r}")


def _run_train(arguments: Namespace) -> None:
    import jax

    with redirect_stdout_to_stderr():
        if arguments.distributed or arguments.coordinator:
            initialize_distributed(arguments.coordinator, arguments.processes, arguments.process_id)
        config = _load_config(arguments)
        scores = sarjax.train(config, arguments.data, arguments.workdir, **_get_read_arguments(arguments))
    if jax.process_index() == 0:
        _print_scores(scores, arguments.json)


def _run_evaluate(arguments: Namespace) -> None:
    _print_scores(sarjax.evaluate(**_get_keyword_arguments(arguments)), arguments.json)


def _run_predict(arguments: Namespace) -> None:
    sarjax.predict(**_get_keyword_arguments(arguments))
    log.info("predictions: %s", arguments.output)


def _run_embed(arguments: Namespace) -> None:
    sarjax.embed(**_get_keyword_arguments(arguments))
    log.info("feature vectors: %s", arguments.output)


def _run_crossval(arguments: Namespace) -> None:
    config, options = _load_config(arguments), _get_read_arguments(arguments)
    scores = sarjax.crossval(config, arguments.data, arguments.workdir, cluster=arguments.cluster, **options)
    _print_scores(scores, arguments.json)


def _run_sweep(arguments: Namespace) -> None:
    def run_trials() -> Sequence[ComparisonRow]:
        return sarjax.sweep(
            [sarjax.load_config(recipe) for recipe in arguments.config],
            arguments.data,
            arguments.workdir,
            settings=_get_overrides(arguments),
            grid=dict(map(_parse_grid_axis, arguments.grid)),
            seeds=arguments.seeds,
            cross_validate=arguments.folds is not None,
            cluster=arguments.cluster,
            **_get_read_arguments(arguments),
        )

    _report_comparison(run_trials, arguments.output or arguments.workdir / "comparison", arguments.data, arguments)


def _run_compare(arguments: Namespace) -> None:
    def compare_runs() -> Sequence[ComparisonRow]:
        return sarjax.compare(arguments.directories, arguments.merge_seeds)

    _report_comparison(compare_runs, arguments.output, arguments.directories, arguments)


def _run_tables(arguments: Namespace) -> None:
    from sarjax.experiments.papers.run import run_paper

    tables = run_paper(
        arguments.paper,
        arguments.data,
        arguments.workdir,
        settings=_get_overrides(arguments),
        only=arguments.only,
        cluster=arguments.cluster,
        overwrite=arguments.overwrite,
        **_get_read_arguments(arguments),
    )
    for name, table in tables.items():
        print(f"## {name}\n\n{table.to_markdown()}\n")


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "detect": _run_detect,
    "match": _run_match,
    "simulate": _run_simulate,
    "inspect": _run_inspect,
    "config": _run_config,
    "train": _run_train,
    "evaluate": _run_evaluate,
    "predict": _run_predict,
    "embed": _run_embed,
    "crossval": _run_crossval,
    "sweep": _run_sweep,
    "compare": _run_compare,
    "tables": _run_tables,
}


def _get_keyword_arguments(arguments: Namespace) -> dict[str, Any]:
    """Return the arguments of a command whose options have the names of its library function's parameters."""
    return {
        name: value for name, value in vars(arguments).items() if name not in ("command", "code", "overrides", "json")
    }


def _get_read_arguments(arguments: Namespace) -> ReadArguments:
    return ReadArguments(bands=arguments.bands, unit=arguments.unit, label=arguments.label, reader=arguments.reader)


def _get_overrides(arguments: Namespace) -> dict[str, Any]:
    """Return the `--config.` options, and the settings for which `--folds` and `--random-folds` are short."""
    overrides = dict(arguments.overrides)
    if getattr(arguments, "folds", None) is not None:
        overrides["data.folds"] = arguments.folds
    if getattr(arguments, "random_folds", False):
        overrides["data.grouped"] = False
    return overrides


def _load_config(arguments: Namespace) -> ConfigDict:
    return sarjax.override(sarjax.load_config(arguments.config), _get_overrides(arguments))


def _parse_grid_axis(text: str) -> tuple[str, list[str]]:
    """Split KEY=A,B into the key and its values. Commas within brackets do not split, as in KEY=(8,16),(16,32)."""
    key, separator, values = text.partition("=")
    if not separator:
        raise SarjaxError(f"--grid must be a setting and its values, as in train.epochs=10,20, got {text!r}")
    return key.removeprefix("config."), re.split(r",(?![^([{]*[)\]}])", values)


def _report_comparison(
    compute_rows: Callable[[], Sequence[ComparisonRow]],
    stem: Path | None,
    inputs: Sequence[Path] | None,
    arguments: Namespace,
) -> None:
    """Validate the output paths, call `compute_rows`, write its table to the files of `stem`, and print it."""
    from sarjax.reports.tables import get_table_paths

    paths = get_table_paths(stem) if stem else []
    outputs = [Output(paths[0], sidecars=[path.name for path in paths[1:]])] if paths else []
    with protect_outputs(outputs, inputs or (), arguments.overwrite) as writer:
        rows = compute_rows()
        table = sarjax.comparison_table(rows)
        if paths:
            with writer.stage(paths[0]) as staged_path:
                table.save(staged_path)
    print(json.dumps(rows) if arguments.json else table.to_markdown())


def _print_scores(scores: Scores, as_json: bool) -> None:
    from sarjax.reports.score_tables import build_score_tables

    if as_json:
        print(json.dumps(scores))
        return
    name = f"{scores['name']} (simulated)" if scores["simulated"] else scores["name"]
    print(f"{name}: {scores['chips']} {'images' if 'detection' in scores else 'chips'} scored, on {scores['split']}")
    for table in build_score_tables(scores).values():
        print(f"\n{table.to_text()}")
    print(f"\nrun (reused): {scores['run']}" if scores.get("reused") else f"\nrun: {scores['run']}")
