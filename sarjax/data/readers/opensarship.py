"""The reader of OpenSARShip 1 and 2 (Shanghai Jiao Tong University): each scene's calibrated chips and `Ship.xml`.

The many small TIFF files have a fixed layout, so they bypass GDAL, which takes ten times as long to open each.
"""

import enum
import math
import re
import threading
from collections import defaultdict
from typing import NamedTuple

import imagecodecs
import numpy as np
from lxml import etree

from sarjax.bands import Bands, Radiometry
from sarjax.chips import Chip
from sarjax.data.options import LabelSource
from sarjax.data.readers.results import NO_VALID_PIXELS, WRONG_BAND_COUNT, ChipRecord, Skipped
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats import units
from sarjax.formats.archives import File
from sarjax.formats.raster_band import MAX_CHIP_SIZE, move_bands_last
from sarjax.utils.text import normalize_name

PAPER_CLASSES = ("cargo", "fishing", "other type", "tanker")
"""The AIS ship types that are trained on by default."""

_PRODUCT_PATTERN = re.compile(
    r"S1[A-Z]_[A-Z0-9]{2}_(?P<type>\w{3})\w_1S(?P<polarisation>DV|DH|SV|SH)"
    r"_\d{8}T\d{6}_\d{8}T\d{6}_\d{6}_\w{6}_\w{4}"
)
_PATCH_NAME_PATTERN = re.compile(r"(?P<stem>(?P<type>.+)_x(?P<x>\d+)_y(?P<y>\d+))\.tiff?", re.IGNORECASE)
_BANDS_BY_CODE: dict[str, Bands] = {"DV": ("VV", "VH"), "DH": ("HH", "HV"), "SV": ("VV",), "SH": ("HH",)}
_SHIP_TAGS = ("Center_x", "Center_y", "MMSI", "Incidence", "Elaborated_type", "Length", "Width")
_thread_state = threading.local()


class ProductType(enum.StrEnum):
    """The type of a Sentinel-1 Level-1 product."""

    GRD = "grd"
    SLC = "slc"


class SceneDirectory(NamedTuple):
    """The files of one OpenSARShip scene.

    Attributes:
        directory: The directory's path within its directory tree or archive.
        product: The name of the Sentinel-1 product.
        polarisations: The product's bands.
        patches: The calibrated chips, from the subdirectory `Patch_Cal`.
        xml_files: `Ship.xml` and the product's metadata.
    """

    directory: str
    product: str
    polarisations: Bands
    patches: list[File]
    xml_files: list[File]


class _ShipRecord(NamedTuple):
    mmsi: str = ""
    incidence: float = math.nan
    elaborated_type: str = ""
    length: float = math.nan
    width: float = math.nan


def parse_product_type(chip_id: str) -> ProductType | None:
    """Return the type of the Sentinel-1 product that a chip id names, or None if it names none."""
    match = _PRODUCT_PATTERN.search(chip_id)
    return ProductType.__members__.get(match["type"].upper()) if match else None


def is_chip_id(chip_id: str) -> bool:
    """Return whether an id has the form that `read_scene` produces, optionally with a suffix such as `#2`."""
    return bool(_PRODUCT_PATTERN.match(chip_id) and re.search(r"_x\d+_y\d+(#\d+)?$", chip_id))


def find_scenes(files: list[File]) -> list[SceneDirectory]:
    """Find the OpenSARShip scenes among the files of a directory tree or an archive.

    Raises:
        SarjaxError: If the product of a scene cannot be identified.
    """
    patches, xml_files = defaultdict(list), defaultdict(list)
    for file in files:
        *directories, name = file.name.split("/")
        if directories and directories[-1].lower() == "patch_cal" and file.has_suffix(".tif", ".tiff"):
            patches["/".join(directories[:-1])].append(file)
        elif name.lower().endswith(".xml"):
            xml_files["/".join(directories)].append(file)
    scenes = []
    for directory, scene_patches in patches.items():
        product = _find_product_name(scene_patches[0], xml_files[directory])
        polarisations = _BANDS_BY_CODE[product["polarisation"]]
        scenes.append(SceneDirectory(directory, product[0], polarisations, scene_patches, xml_files[directory]))
    return scenes


def _find_product_name(patch: File, xml_files: list[File]) -> re.Match[str]:
    """Search the files' paths for the product name, and then, for a renamed directory, the XML files' contents."""
    for file in (*xml_files, patch):
        if matches := list(_PRODUCT_PATTERN.finditer(file.origin)):
            return matches[-1]
    for file in xml_files:
        if match := _PRODUCT_PATTERN.search(file.read().decode("latin-1")):
            return match
    raise SarjaxError(f"{patch.origin}: neither its path nor an XML file of its scene names a Sentinel-1 product")


def read_scene(scene: SceneDirectory, label_source: LabelSource | str) -> list[ChipRecord | Skipped]:
    """Decode the chips of a scene as σ⁰ in dB, with their ground-range spacing. It is thread-safe.

    Args:
        scene: A result of `find_scenes`.
        label_source: The field that provides the labels.

    Raises:
        SarjaxError: If `Ship.xml` is missing, or a file is invalid or has an unexpected name.
    """
    ships = _read_ship_records(scene)
    azimuth_spacing, range_spacing = _read_pixel_spacing(scene)
    is_slant_range = parse_product_type(scene.product) == ProductType.SLC
    angles = [ship.incidence for ship in ships.values() if ship.incidence > 0]
    median_incidence = float(np.median(angles)) if angles else units.NOMINAL_INCIDENCE
    chips, skipped = [], []
    for file in scene.patches:
        name_match = _PATCH_NAME_PATTERN.fullmatch(file.name.rpartition("/")[2])
        if not name_match:
            raise SarjaxError(f"{file.origin}: expected a name like Cargo_x100_y200.tif")
        pixels = _read_patch(file)
        if pixels is None or pixels.shape[-1] != len(scene.polarisations):
            skipped.append(NO_VALID_PIXELS if pixels is None else WRONG_BAND_COUNT)
            continue
        ship = ships.get((int(name_match["x"]), int(name_match["y"])), _ShipRecord())
        ground_spacing = range_spacing
        if is_slant_range:
            incidence = ship.incidence if ship.incidence > 0 else median_incidence
            ground_spacing = round(range_spacing / math.sin(math.radians(incidence)), 2)
        chip = Chip(
            pixels,
            f"{scene.product}/{name_match['stem']}",
            scene.polarisations,
            Radiometry.SIGMA0_DB,
            label=normalize_name(name_match["type"]) if label_source == LabelSource.TYPE else ship.elaborated_type,
            group=ship.mmsi,
            incidence=ship.incidence,
            spacing=(azimuth_spacing, ground_spacing),
            length=ship.length,
            width=ship.width,
            framed_by_length=True,
        )
        chips.append(chip)
    if scene.polarisations == ("HH", "HV"):
        chips = _order_bands_by_brightness(chips)
    return [*(ChipRecord(chip, units.LINEAR.description) for chip in chips), *skipped]


def _read_patch(file: File) -> np.ndarray | None:
    """Return a patch's [rows, columns, bands] σ⁰ in dB with VV before VH, or None if it has no valid pixels."""
    if not hasattr(_thread_state, "buffer"):  # its size is the limit: libtiff rejects an image that overflows it
        _thread_state.buffer = np.empty(MAX_CHIP_SIZE**2 * 8, np.uint8).data
    data = file.read()
    with wrap_read_errors(file.origin, f"a TIFF image of at most {MAX_CHIP_SIZE}×{MAX_CHIP_SIZE} pixels"):
        values = move_bands_last(imagecodecs.tiff_decode(data, out=_thread_state.buffer), file.origin)
    bands = np.unstack(values, axis=-1)[::-1]  # VH is stored first
    return units.convert_to_db(np.stack(bands, -1), units.LINEAR)  # `stack` copies out of the reused buffer


def _order_bands_by_brightness(chips: list[Chip]) -> list[Chip]:
    """Put HH first. The format defines no order for HH+HV, but HH is always brighter over a scene of ships and sea."""
    if sum(first - second for first, second in (chip.pixels.mean((0, 1)) for chip in chips)) >= 0:
        return chips
    return [chip._replace(pixels=chip.pixels[..., ::-1]) for chip in chips]


def _read_ship_records(scene: SceneDirectory) -> dict[tuple[int, int], _ShipRecord]:
    """Return the records of `Ship.xml` by the (x, y) of the chip's centre in the scene."""
    file = next(filter(_is_ship_list, scene.xml_files), None)
    if file is None:
        raise SarjaxError(f"{scene.patches[0].origin}: its scene has no Ship.xml, which identifies the vessels")
    ships = {}
    with wrap_read_errors(file.origin, "OpenSARShip's list of ships"):
        # Many published files have a backslash in the closing tag, and unescaped ampersands in ship names.
        document = file.read().replace(b"<\\ShipList>", b"</ShipList>")
        if b"</ShipList>" not in document[-100:]:
            raise ValueError("the file is truncated")
        root = etree.fromstring(document, etree.XMLParser(recover=True, encoding="iso-8859-1"))
        for ship in root.iter("ship"):
            fields = {element.tag: (element.text or "").strip() for element in ship.iter(*_SHIP_TAGS)}
            ships[int(fields["Center_x"]), int(fields["Center_y"])] = _parse_ship_record(fields)
    return ships


def _parse_ship_record(fields: dict[str, str]) -> _ShipRecord:
    mmsi, elaborated_type = fields.get("MMSI", ""), normalize_name(fields.get("Elaborated_type", ""))
    return _ShipRecord(
        mmsi=mmsi if mmsi.strip("0").isdigit() else "",
        incidence=float(fields.get("Incidence") or "nan"),
        elaborated_type="" if elaborated_type in ("na", "unspecified") else elaborated_type,
        length=_parse_dimension(fields.get("Length", "")),
        width=_parse_dimension(fields.get("Width", "")),
    )


def _parse_dimension(text: str) -> float:
    """Parse a length or width in metres. It is NaN if it is not a number, or is 0, which means unknown in AIS."""
    if not re.fullmatch(r"\d+\.?\d*", text):
        return math.nan
    return float(text) or math.nan


def _read_pixel_spacing(scene: SceneDirectory) -> tuple[float, float]:
    """Return the azimuth and range spacing in metres from the product's metadata, or NaN if one is missing."""
    metadata = b"".join(file.read() for file in scene.xml_files if not _is_ship_list(file))
    azimuth_match = re.search(rb'"azimuth_spacing" value="([\d.]+)"', metadata)
    range_match = re.search(rb'"range_spacing" value="([\d.]+)"', metadata)
    if not azimuth_match or not range_match:
        return math.nan, math.nan
    return float(azimuth_match[1]), float(range_match[1])


def _is_ship_list(file: File) -> bool:
    return file.name.rpartition("/")[2].lower() == "ship.xml"
