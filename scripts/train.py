"""Run `sarjax train`, with the same arguments.

Usage:
    python scripts/train.py --config configs/hog_siam.py [--data PATH]
"""

import sys

from sarjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
