"""Access to OpenSARShip's `Ship.xml`, for `fit_sizes.py` and `score_matching.py`. This module is imported, not run."""

import argparse
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sarjax.data.readers.opensarship import find_scenes
from sarjax.formats.archives import iter_containers, list_directory

type ShipLabel = dict[str, str]
"""The text of each XML element of one ship, by tag, and the name of its product under `scene`."""


def iter_ship_labels(directory: Path) -> Iterator[ShipLabel]:
    """Yield the label of every ship of the OpenSARShip scenes in a directory."""
    for files in iter_containers(list_directory(directory)):
        for scene in find_scenes(files):
            (ship_list,) = (file for file in scene.xml_files if file.name.endswith("Ship.xml"))
            # Many of the published files are not well-formed XML.
            for entry in ship_list.read().decode("latin-1").split("<ship>")[1:]:
                elements = re.findall(r"<(\w+)>([^<]*)</", entry)
                yield {tag: text.strip() for tag, text in elements} | {"scene": scene.product}


def parse_directory_argument(description: str) -> Path:
    """Parse the command line of a script whose only argument is OpenSARShip's directory."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path, help="OpenSARShip (default: $SARJAX_DATA/opensarship)")
    directory = parser.parse_args().directory
    if directory is None and not os.environ.get("SARJAX_DATA"):
        parser.error("directory is required unless SARJAX_DATA is set")
    return directory or Path(os.environ["SARJAX_DATA"], "opensarship")
