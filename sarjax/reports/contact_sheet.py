"""The contact sheet of a data set: an HTML page with sample chips of every class."""

from pathlib import Path

import numpy as np

from sarjax.bands import format_bands
from sarjax.chips import Chips
from sarjax.reports.pages import Thumbnail, write_page
from sarjax.reports.score_tables import describe_data

_MAX_CHIPS_PER_CLASS = 20


def write_contact_sheet(path: Path, chips: Chips, title: str) -> None:
    """Write a page with a summary of `chips`, and up to 20 evenly spaced chips of every class.

    Args:
        path: The HTML file to write.
        chips: The data set. Unlabelled chips are shown as one class.
        title: The page's title.
    """
    bands = format_bands(chips.polarisations)
    galleries = {}
    for label in sorted(set(chips.labels)):
        class_chips = chips[chips.labels == label]
        sample = class_chips[np.unique(np.linspace(0, len(class_chips) - 1, _MAX_CHIPS_PER_CLASS).astype(int))]
        heading = f"{label or 'Unlabelled'}: {len(sample)} of {len(class_chips)} ({bands})"
        galleries[heading] = [
            Thumbnail(chip.pixels, "{}×{}".format(*chip.pixels.shape), chip.id) for chip in sample.iter_chips()
        ]
    properties = describe_data(chips.summarize())
    write_page(path, "base.html", title=title, simulated=chips.simulated, properties=properties, galleries=galleries)
