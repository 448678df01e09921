"""Run `sarjax predict`, with the same arguments.

Usage:
    python scripts/predict.py RUN PATH --output predictions.csv
"""

import sys

from sarjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
