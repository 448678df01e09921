"""Band metadata from file and band names, by the conventions of SNAP, Earth Engine, HyP3, OPERA and Copernicus."""

import dataclasses
import enum
import posixpath
import re

from sarjax.bands import POLARISATIONS, Bands


class BandRole(enum.Enum):
    """The quantity that a band contains."""

    BACKSCATTER = enum.auto()
    INCIDENCE_ANGLE = enum.auto()
    OTHER = enum.auto()


class Scale(enum.StrEnum):
    """The scale of backscatter values. Each value is also that of a `UnitName`."""

    DB = "db"
    AMPLITUDE = "amplitude"
    LINEAR = "linear"


class Coefficient(enum.StrEnum):
    """The backscatter coefficient: σ⁰, γ⁰ or β⁰."""

    SIGMA = "sigma"
    GAMMA = "gamma"
    BETA = "beta"


@dataclasses.dataclass(frozen=True)
class BandMetadata:
    """What names and tags declare about a band.

    Attributes:
        role: The quantity that the band contains.
        polarisation: One of `POLARISATIONS`, or "" if undeclared.
        scale: The scale, or None if undeclared.
        coefficient: The backscatter coefficient, or None if undeclared.
        unsupported_reason: Why the values cannot be used as backscatter, to follow the file name in a message; or "".
    """

    role: BandRole = BandRole.BACKSCATTER
    polarisation: str = ""
    scale: Scale | None = None
    coefficient: Coefficient | None = None
    unsupported_reason: str = ""

    def fill_missing(self, fallback: BandMetadata) -> BandMetadata:
        """Take the undeclared fields from `fallback`, and also the role if nothing at all is declared."""
        return BandMetadata(
            role=fallback.role if self == BandMetadata() else self.role,
            polarisation=self.polarisation or fallback.polarisation,
            scale=self.scale or fallback.scale,
            coefficient=self.coefficient or fallback.coefficient,
            unsupported_reason=self.unsupported_reason or fallback.unsupported_reason,
        )


_POLARISATION_IN_NAME = re.compile(r"(?<![a-z0-9])(vv|vh|hh|hv)(?![a-z0-9])", re.IGNORECASE)
_POLARISATION_IN_DESCRIPTION = re.compile(r"(?<![a-z])(vv|vh|hh|hv)(?=db|[^a-z]|$)")
_COEFFICIENT = re.compile(r"(sigma|gamma|beta)[ _-]?(?:0|zero|n[ao]ught)")
_SCALE_PATTERNS = {  # in order of precedence
    Scale.DB: re.compile(r"(?<![a-z0-9])(dbs?|decibels?)(?![a-z0-9])"),
    Scale.AMPLITUDE: re.compile(r"(?<![a-z0-9])(amp|amplitude|magnitude)(?![a-z0-9])"),
    Scale.LINEAR: re.compile(r"(?<![a-z0-9])(linear|power|intensity)(?![a-z0-9])"),
}
_INCIDENCE_ANGLE = re.compile(r"inciden|(?<![a-z])(angle|inc|lia|theta)(?![a-z])")
_OTHER_QUANTITY = re.compile(
    r"ratio(?!n)|mask|alpha|elevation|latitude|longitude|(?<![a-z])(dem|coh|diff|noise)(?![a-z])"
)

# The files that Earth Engine, HyP3 and OPERA deliver with a product's bands.
_AUXILIARY_SUFFIX = re.compile(r"[._-](angle|inc_map|incidence(?:_angle)?|ls_map|area|dem|rgb|mask)$", re.IGNORECASE)
_INCIDENCE_SUFFIXES = ("_inc_map", ".angle", "_angle", "_incidence")

_HYP3_NAME = re.compile(r"_RTC\d\d_G_([gs])([pad])[a-z]{4}_", re.IGNORECASE)
_HYP3_COEFFICIENTS = {"g": Coefficient.GAMMA, "s": Coefficient.SIGMA}
_HYP3_SCALES = {"p": Scale.LINEAR, "a": Scale.AMPLITUDE, "d": Scale.DB}
_BROWSER_NAME = re.compile(r"(.*Sentinel-1.*?(?:IW|EW|SM)[_-](?:VV|HH)(?:[+_ ]?(?:VH|HV)(?=_.))?)_(.+)")


def parse_band_description(description: str) -> BandMetadata:
    """Parse the name of a band within a file, such as SNAP's `Sigma0_VV_db` or Earth Engine's `angle`."""
    text = description.lower()
    polarisations = set(_POLARISATION_IN_DESCRIPTION.findall(text))
    if len(polarisations) > 1 or _OTHER_QUANTITY.search(text):
        return BandMetadata(BandRole.OTHER)
    if not polarisations and _INCIDENCE_ANGLE.search(text):
        return BandMetadata(BandRole.INCIDENCE_ANGLE)
    metadata = dataclasses.replace(parse_unit_text(text), polarisation="".join(polarisations).upper())
    if polarisations and text.startswith(("i_", "q_")):
        reason = "is the I or Q component of complex SLC values. Export their intensity"
        return dataclasses.replace(metadata, unsupported_reason=reason)
    return metadata


def parse_unit_text(text: str) -> BandMetadata:
    """Find the scale and the coefficient in free text. A text that names several coefficients declares none."""
    text = text.lower()
    scale = next((scale for scale, pattern in _SCALE_PATTERNS.items() if pattern.search(text)), None)
    coefficients = set(_COEFFICIENT.findall(text))
    return BandMetadata(scale=scale, coefficient=Coefficient(coefficients.pop()) if len(coefficients) == 1 else None)


def parse_file_name(name: str) -> BandMetadata:
    """Parse a file's name, ignoring its directory and its suffix."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    metadata = dataclasses.replace(parse_unit_text(stem), polarisation=split_band_name(stem)[1])
    if match := _HYP3_NAME.search(stem):
        coefficient, scale = _HYP3_COEFFICIENTS[match[1].lower()], _HYP3_SCALES[match[2].lower()]
        return dataclasses.replace(metadata, coefficient=coefficient, scale=scale)
    if stem.startswith("OPERA_L2_RTC"):
        return dataclasses.replace(metadata, coefficient=Coefficient.GAMMA, scale=Scale.LINEAR)
    if _parse_browser_layer(stem) and not is_browser_raw(stem):
        reason = "is a Copernicus Browser layer that is scaled for display. Download the Raw bands as 32-bit floats"
        return dataclasses.replace(metadata, unsupported_reason=reason)
    return metadata


def is_browser_raw(name: str) -> bool:
    """Return whether a file name is that of a raw band from Copernicus Browser."""
    return "(Raw)" in _parse_browser_layer(name)


def find_polarisations(name: str) -> Bands:
    """Return the distinct polarisations in a file name such as `ship_VV_VH.tif`, in order."""
    return tuple(dict.fromkeys(band.upper() for band in _POLARISATION_IN_NAME.findall(posixpath.basename(name))))


def split_band_name(stem: str) -> tuple[str, str]:
    """Split a path without its suffix into the name of the image and the polarisation.

    Returns:
        For `a/ship_vv_1`, the name that all bands of the image share, `a/ship_1`, and `VV`. For a file name with no
        polarisation or with several, `stem` and "".
    """
    match = _match_polarisation(stem)
    if layer := _parse_browser_layer(stem):
        return stem.removesuffix(layer)[:-1], match[1].upper() if match else ""
    if match is None:
        return stem, ""
    directory, prefix = posixpath.split(stem[: match.start()])
    suffix = stem[match.end() :]
    image_name = prefix[:-1] + suffix if prefix else suffix[1:]  # one separator is removed with the polarisation
    return posixpath.join(directory, image_name or "chip"), match[1].upper()


def split_auxiliary_name(stem: str) -> tuple[str, BandRole]:
    """Split a stem such as `a_inc_map` into the name of the image that it would accompany, `a`, and its role.

    A stem without such a suffix is returned whole, with the role `BACKSCATTER`.
    """
    match = _AUXILIARY_SUFFIX.search(stem)
    if not match:
        return stem, BandRole.BACKSCATTER
    role = BandRole.INCIDENCE_ANGLE if _INCIDENCE_ANGLE.search(match[1].lower()) else BandRole.OTHER
    return stem[: match.start()], role


def list_sibling_stems(stem: str) -> list[str]:
    """List the stems that the files of an image's other bands and of its incidence angle would have."""
    match = _match_polarisation(stem)
    if match is None:
        return []
    other_bands = [band.lower() if match[1].islower() else band for band in POLARISATIONS if band != match[1].upper()]
    band_stems = [stem[: match.start()] + band + stem[match.end() :] for band in other_bands]
    image_name, _ = split_band_name(stem)
    return band_stems + [image_name + suffix for suffix in _INCIDENCE_SUFFIXES]


def _parse_browser_layer(stem: str) -> str:
    """Return the layer `VH_(Raw)` of a name such as `2022-06-12-00_00_…_Sentinel-1_IW_VV+VH_VH_(Raw)`, or else ""."""
    match = _BROWSER_NAME.fullmatch(stem)
    starts_with_date = re.match(r"\d{4}-\d\d-\d\d", posixpath.basename(stem))
    return match[2] if match and (starts_with_date or "(Raw)" in stem or "_-_" in stem) else ""


def _match_polarisation(stem: str) -> re.Match[str] | None:
    """Find the last occurrence of the polarisation in a file name, unless it names several."""
    if layer := _parse_browser_layer(stem):
        return _POLARISATION_IN_NAME.match(stem, len(stem) - len(layer))
    matches = list(_POLARISATION_IN_NAME.finditer(stem, stem.rfind("/") + 1))
    return matches[-1] if len({match[1].upper() for match in matches}) == 1 else None
