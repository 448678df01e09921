"""Progress bars on stderr, shown when the `sarjax` logger is enabled for the level INFO."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def create_progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """Create a progress bar that appears only for slow work, and updates rarely if stderr is not a terminal.

    Args:
        items: The iterable to wrap, or None for a bar that the caller advances with `update`.
        description: The label of the bar.
        **options: Further arguments of `tqdm`, such as `total` and `unit`.
    """
    is_terminal = sys.stderr.isatty()
    return tqdm(
        items,
        description,
        disable=not logging.getLogger("sarjax").isEnabledFor(logging.INFO),
        delay=1 if is_terminal else 15,
        mininterval=0.2 if is_terminal else 15,
        maxinterval=60,
        **{"leave": False, **options},
    )
