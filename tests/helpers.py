"""Builders of small configs, commands, and files in the layouts that sarjax reads."""

import csv
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import rasterio
import tifffile
from PIL import Image

import sarjax
from sarjax.config import fill_defaults

ROOT = Path(__file__).parents[1]
TINY_CONFIG_PATH = ROOT / "tests" / "tiny_config.py"
PRODUCT = "S1A_IW_GRDH_1S{}_20200101T000000_20200101T000025_000001_00000A_{}"


def create_tiny_network_config():
    return sarjax.load_config(TINY_CONFIG_PATH)


def create_tiny_ensemble_config(*learners):
    config = fill_defaults(sarjax.load_config("iceberg_features"))
    config.learners = learners or config.learners
    config.data.update(simulated_chips=80, folds=3)
    config.fusion.folds = 3
    config.catboost.iterations = config.lightgbm.num_iterations = 20
    config.lightgbm.min_child_samples = 3
    with config.unlocked():
        for section in ("model", "input", "augment", "predict", "train"):
            config[section] = create_tiny_network_config()[section].to_dict()
    return config


def run_search(scene, land="coastline"):
    from sarjax.detection.detector.ship_detector import ShipDetector
    from sarjax.detection.search import search_scene as search_
    from sarjax.scene.land import LandMaskOptions

    return search_(scene, ShipDetector.load_built_in(), LandMaskOptions(land and str(land)))


def build_command(*arguments):
    return [sys.executable, "-m", "sarjax", *map(str, arguments)]


def run_process(command, **environment):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=ROOT, timeout=280)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def create_random_variables(model, shape, seed=0):
    """Return random variables in the shapes of `model.init`, without compiling it. No layer is the identity."""
    rng = np.random.default_rng(seed)

    def draw_leaf(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        std = np.prod(leaf.shape[:-1]) ** -0.5 if leaf.ndim > 1 else 0.1
        return (std * rng.standard_normal(leaf.shape)).astype(np.float32)

    return jax.tree.map_with_path(draw_leaf, jax.eval_shape(model.init, jax.random.key(0), np.zeros(shape, np.float32)))


def create_db_pixels(seed=0, shape=(20, 20)):
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) * 2 + [-15, -25]).astype(np.float32)


def encode_tiff(values, **options):
    buffer = io.BytesIO()
    layout = {"photometric": "minisblack", "planarconfig": "contig"} if values.shape[2:] == (2,) else {}
    tifffile.imwrite(buffer, values, **layout | options)
    return buffer.getvalue()


def encode_image(values, image_format="png"):
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, image_format)
    return buffer.getvalue()


def write_geotiff(path, values, names=None, crs="EPSG:32626", origin=(500_000, 5_000_000), pixel=10, **options):
    """Write [bands, rows, columns] values, by default in the open Atlantic. `pixel` is a size or (height, width)."""
    band_count, height, width = values.shape
    pixel_height, pixel_width = np.broadcast_to(pixel, 2)
    transform = rasterio.Affine(pixel_width, 0, origin[0], 0, -pixel_height, origin[1])
    with rasterio.open(path, "w", "GTiff", width, height, band_count, crs, transform, values.dtype) as raster:
        raster.write(values)
        raster.descriptions = names[:band_count] if names else [None] * band_count
        for name, value in options.items():
            setattr(raster, name, value)
    return path


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return directory


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def create_band_files(stem, values, bands=("vv", "vh")):
    return {f"{stem}_{band}.tif": encode_tiff(values[..., index]) for index, band in enumerate(bands)}


def write_manifest(directory, chips):
    bands = [band.lower() for band in chips.polarisations]
    rows = [["id", *bands, "label", "group"]]
    for index, (pixels, label) in enumerate(zip(chips.pixels, chips.labels, strict=True)):
        files = create_band_files(f"chips/{index}", pixels, bands)
        write_files(directory, files)
        rows.append([f"c{index}", *files, label, f"{label}{index // 8}"])
    with (directory / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return directory / "labels.csv"


def create_opensarship_files(product, ships, prefix=""):
    """Return the files of one OpenSARShip scene. Each of `ships` is (label, MMSI, dB values in stored band order)."""
    files, entries = {}, []
    for x, (label, mmsi, values) in enumerate(ships, 100):
        files[f"{prefix}Patch_Cal/{label}_x{x}_y7.tif"] = encode_tiff(10 ** (values / 10))
        files[f"{prefix}Patch/{label}_x{x}_y7.tif"] = encode_tiff(np.ones_like(values))
        entries.append(
            f"<ship><SARShipInformation><Center_x>{x}</Center_x><Center_y>7</Center_y><Incidence>34.5</Incidence>"
            f"</SARShipInformation><AISShipInformation><Name>A & B</Name><MMSI>{mmsi}</MMSI>"
            "<Length>190</Length><Width>0</Width></AISShipInformation>"
            "<MarineTrafficInformation><Elaborated_type>Bulk Carrier</Elaborated_type></MarineTrafficInformation>"
            "</ship>"
        )
    spacing = '<attrib name="range_spacing" value="2.3"/><attrib name="azimuth_spacing" value="14.0"/>'
    metadata = f'<Metadata><attrib name="PRODUCT" value="{product}"/>{spacing}</Metadata>'
    return files | {f"{prefix}Ship.xml": f"<ShipList>{''.join(entries)}<\\ShipList>", f"{prefix}Metedata.xml": metadata}


def format_kaggle_json(chips, labelled=True):
    records = [
        {
            "id": name,
            "band_1": pixels[..., 0].ravel().tolist(),
            "band_2": pixels[..., 1].ravel().tolist(),
            "inc_angle": "na" if np.isnan(angle) else angle,
        }
        | ({"is_iceberg": int(label == "iceberg")} if labelled else {})
        for name, pixels, angle, label in zip(chips.ids, chips.pixels, chips.incidence, chips.labels, strict=True)
    ]
    return json.dumps(records)


def add_ship(values, row, column, rows=5, columns=21, contrast=100):
    """Draw a rectangle into the `sea` fixture, `contrast` times as bright as its mean."""
    values[:, row - rows // 2 : row + rows // 2 + 1, column - columns // 2 : column + columns // 2 + 1] = (
        np.array([[[0.02]], [[0.002]]]) * contrast
    )
