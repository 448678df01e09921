"""Run `sarjax evaluate`, with the same arguments.

Usage:
    python scripts/evaluate.py RUN [--data PATH]
"""

import sys

from sarjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
