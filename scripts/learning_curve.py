"""Print a recipe's test scores and training time for several sizes of the training set, on one fixed test set.

Usage:
    python scripts/learning_curve.py --data "$SARJAX_DATA/turbines/labels.csv" --workdir curve 200 500 1428
    python scripts/learning_curve.py --workdir simulated 500 2000 20000

With `--data`, a quarter of the chips is held out by group. Without it, the chips are simulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import sarjax
from sarjax.chips import Chips
from sarjax.cli.process import configure

_TEST_FRACTION = 0.25
_SIMULATED_TEST_CHIP_COUNT = 2000


def load_splits(data_path: Path | None, simulated_chip_count: int) -> tuple[Chips, Chips]:
    """Return the training chips in random order, and the test chips. Both are simulated if `data_path` is None."""
    from sarjax.data.splits import split_holdout  # after `configure`, which must precede the heavy imports

    if data_path is None:
        return sarjax.simulate(simulated_chip_count), sarjax.simulate(_SIMULATED_TEST_CHIP_COUNT, seed=1)
    training_chips, test_chips = split_holdout(sarjax.read(data_path), _TEST_FRACTION, 0)
    return training_chips[np.random.default_rng(0).permutation(len(training_chips))], test_chips


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chip_counts", nargs="+", type=int, metavar="COUNT", help="numbers of training chips")
    parser.add_argument("--data", type=Path, help="labelled chips (default: simulated chips)")
    parser.add_argument("--workdir", type=Path, required=True, help="the directory that receives one run per COUNT")
    parser.add_argument("--config", default="ship_type", help="a recipe or a config file (default: %(default)s)")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings to override")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    configure()
    overrides = dict(setting.split("=") for setting in arguments.set) | {"data.test_fraction": 0}
    config = sarjax.override(sarjax.load_config(arguments.config), overrides)
    training_chips, test_chips = load_splits(arguments.data, max(arguments.chip_counts))
    print("| training chips | accuracy | log loss | CPU seconds |\n|---|---|---|---|")
    for chip_count in arguments.chip_counts:
        chips = training_chips[:chip_count]
        start_time = time.process_time()
        run_directory = sarjax.train(config, chips, arguments.workdir / str(chip_count))["run"]
        seconds = time.process_time() - start_time
        scores = sarjax.evaluate(run_directory, test_chips)
        print(f"| {len(chips):,} | {scores['accuracy']:.3f} | {scores['log_loss']:.3f} | {seconds:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
