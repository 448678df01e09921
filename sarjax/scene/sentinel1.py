"""A reader of Sentinel-1 GRD products: SAFE and COG-SAFE, as a directory or a zip, and the cloud layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from lxml import etree
from scipy.constants import speed_of_light
from scipy.interpolate import RegularGridInterpolator

from sarjax.bands import Bands, sort_bands
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats.archives import File
from sarjax.formats.conventions import split_band_name
from sarjax.formats.georeference import GroundControlPoints
from sarjax.formats.raster_band import RasterBand
from sarjax.formats.rasters import open_gdal_raster
from sarjax.formats.units import RAW_AMPLITUDE
from sarjax.ops.sliding_cfar import IW_LOOKS
from sarjax.scene.geolocation import Geolocation
from sarjax.scene.raster import Acquisition, Scene, SceneBand, Swath
from sarjax.utils.timestamps import parse_timestamp

_BORDER_NOISE_FIX_VERSION = 2.90  # ESA's processor masks border noise from this version on
_EFFECTIVE_LOOKS_RATIO = 0.885  # looks overlap: 5 are equivalent to 4.4 in IW, and 12 to 10.7 in most of EW
_ALL_COLUMNS = (0, 10**6)


def index_product_files(path: Path, files: Sequence[File]) -> dict[str, File]:
    """Index the files of a product by their lower-case path relative to its root.

    Args:
        path: The directory or zip, for messages.
        files: Everything that it contains.

    Returns:
        The index, which is empty if `files` contain no product.

    Raises:
        SarjaxError: If they contain several products.
    """
    roots = {match[1] for file in files if (match := re.match(r"(.*/|)(measurement|annotation)/", file.name))}
    if not roots:
        return {}
    if len(roots) > 1:
        raise SarjaxError(f"{path}: contains {len(roots)} Sentinel-1 products, expected 1. Pass the path of one")
    (root,) = roots
    return {file.name.removeprefix(root).lower(): file for file in files if file.name.startswith(root)}


def open_product(path: Path, files: Mapping[str, File], requested_bands: Bands = ()) -> Scene:
    """Open a GRD product. Without any annotation XML, it has neither calibration nor geolocation.

    Args:
        path: The product's directory or zip.
        files: The result of `index_product_files`.
        requested_bands: The polarisations to open. If it is empty, or the product lacks one, all are opened.

    Raises:
        SarjaxError: If the product is not GRD, or its files are missing, malformed or inconsistent.
    """
    annotations = {
        name: _parse_xml(file) for name, file in files.items() if re.fullmatch(r"annotation/[^/]+\.xml", name)
    }
    product_types = {annotation.findtext("adsHeader/productType") for annotation in annotations.values()}
    if "_SLC_" in path.name.upper() or any("-slc-" in name for name in files) or product_types - {"GRD"}:
        raise SarjaxError(f"{path}: is an SLC or other product, not GRD. Download the GRD product of the same scene")
    measurements = {
        _parse_polarisation(name): file
        for name, file in files.items()
        if re.fullmatch(r"measurement/[^/]+\.tiff?", name)
    }
    if not measurements:
        raise SarjaxError(f"{path}: its rasters are missing: there is no TIFF in measurement/")
    has_requested_bands = requested_bands and set(requested_bands) <= set(measurements)
    names = sort_bands(requested_bands if has_requested_bands else measurements)
    rasters = [open_gdal_raster(measurements[name]) for name in names]
    bands = [SceneBand(name, raster.bands[0], RAW_AMPLITUDE) for name, raster in zip(names, rasters, strict=True)]
    scene = Scene(path.resolve().name.removesuffix(".zip").removesuffix(".SAFE"), bands, rasters)
    if not annotations:
        return scene
    for band in bands:
        band.gain = _read_band_gain(band.name, band.source, files, annotations)
    annotation_name, annotation = next(iter(annotations.items()))
    _apply_annotation(scene, annotation, files[annotation_name].origin)
    scene.has_border_noise = _has_border_noise(files.get("manifest.safe"))
    return scene


def read_gain(file: File) -> RegularGridInterpolator:
    """Read a calibration XML as a bilinear function from (row, column) to the factor A in σ⁰ = DN²/A²."""
    vectors = _parse_xml(file).findall(".//calibrationVector")
    with wrap_read_errors(file.origin, "a Sentinel-1 calibration"):
        rows = [int(vector.findtext("line")) for vector in vectors]
        columns = _read_array(vectors[0], "pixel")
        gains = [
            np.interp(columns, _read_array(vector, "pixel"), _read_array(vector, "sigmaNought")) for vector in vectors
        ]
        return RegularGridInterpolator((rows, columns), gains, bounds_error=False, fill_value=None)


def read_geolocation_grid(annotation: etree._Element) -> GroundControlPoints:
    """Read the geolocation grid of an annotation XML, with terrain heights and incidence angles."""
    tags = ("line", "pixel", "longitude", "latitude", "height", "incidenceAngle")
    points = list(annotation.iter("geolocationGridPoint"))
    return GroundControlPoints(*(np.array([float(point.findtext(tag)) for point in points]) for tag in tags))


def read_looks(annotation: etree._Element) -> float:
    """Read the equivalent number of looks, as the median over the sub-swaths. The default is that of IW."""
    look_counts = [
        np.prod([int(element.text) for element in swath.iter("numberOfLooks")])  # in range and in azimuth
        for swath in annotation.findall(".//swathProcParams")
    ]
    if not look_counts:
        return IW_LOOKS
    return round(max(_EFFECTIVE_LOOKS_RATIO * float(np.median(look_counts)), 1), 1)


def read_acquisition(annotation: etree._Element) -> Acquisition | None:
    """Read the radar's parameters, or return None if the annotation lacks the orbit, the frequency or the PRFs."""
    velocity, frequency = annotation.find(".//orbit/velocity"), annotation.findtext(".//radarFrequency")
    swaths = _read_swaths(annotation)
    if velocity is None or not frequency or not swaths:
        return None
    range_times = {
        int(point.findtext("pixel")): float(point.findtext("slantRangeTime"))
        for point in annotation.iter("geolocationGridPoint")
    }
    columns, two_way_times = np.array(sorted(range_times.items())).T
    return Acquisition(
        wavelength=speed_of_light / float(frequency),
        speed=float(np.linalg.norm([float(component.text) for component in velocity])),
        columns=columns,
        slant_ranges=two_way_times * speed_of_light / 2,
        swaths=swaths,
    )


def _read_swaths(annotation: etree._Element) -> list[Swath]:
    prfs = {link.findtext("swath"): float(link.findtext("prf")) for link in annotation.iter("downlinkInformation")}
    merges = {merge.findtext("swath"): merge for merge in annotation.iter("swathMerge")}
    swaths = []
    for name, prf in prfs.items():
        bounds = merges[name].iter("firstRangeSample", "lastRangeSample") if name in merges else ()
        columns = [int(bound.text) for bound in bounds] or _ALL_COLUMNS  # a stripmap product has one swath
        swaths.append(Swath(min(columns), max(columns), prf))
    return swaths


def _apply_annotation(scene: Scene, annotation: etree._Element, origin: str) -> None:
    """Set the scene's geometry, radar parameters and timing."""
    with wrap_read_errors(origin, "a Sentinel-1 annotation"):
        scene.spacing = (
            float(annotation.findtext(".//azimuthPixelSpacing")),
            float(annotation.findtext(".//rangePixelSpacing")),
        )
        scene.geolocation = Geolocation(read_geolocation_grid(annotation), scene.shape)
        scene.looks = read_looks(annotation)
        scene.acquisition = read_acquisition(annotation)
        if start_time := annotation.findtext(".//productFirstLineUtcTime"):
            scene.start_time = parse_timestamp(start_time, origin)
            scene.row_interval = float(annotation.findtext(".//azimuthTimeInterval"))


def _read_band_gain(
    polarisation: str, source: RasterBand, files: Mapping[str, File], annotations: Mapping[str, etree._Element]
) -> RegularGridInterpolator:
    """Read a band's calibration, after checking that its annotation describes the raster `source`."""
    name = next((name for name in annotations if _parse_polarisation(name) == polarisation), None)
    calibration = name and files.get(name.replace("annotation/", "annotation/calibration/calibration-"))
    if not name or not calibration:
        raise SarjaxError(f"{source.origin}: its annotation or calibration XML is missing")
    with wrap_read_errors(files[name].origin, "a Sentinel-1 annotation"):
        image_information = annotations[name].find(".//imageInformation")
        row_count = int(image_information.findtext("numberOfLines"))
        column_count = int(image_information.findtext("numberOfSamples"))
    if source.shape != (row_count, column_count):
        raise SarjaxError(
            f"{source.origin}: the raster's size is {source.shape[0]}×{source.shape[1]}, "
            f"but its XML says {row_count}×{column_count}"
        )
    return read_gain(calibration)


def _has_border_noise(manifest: File | None) -> bool:
    """Return whether the processor is too old to have masked border noise, or its version is unknown."""
    match = re.search(rb'name="Sentinel-1 IPF" version="(\d+\.\d+)"', manifest.read() if manifest else b"")
    return match is None or float(match[1]) < _BORDER_NOISE_FIX_VERSION


def _parse_polarisation(file_name: str) -> str:
    return split_band_name(file_name.rpartition(".")[0])[1]


def _read_array(parent: etree._Element, tag: str) -> np.ndarray:
    return np.array(parent.findtext(tag).split(), float)


def _parse_xml(file: File) -> etree._Element:
    with wrap_read_errors(file.origin, "XML"):
        return etree.fromstring(file.read())
