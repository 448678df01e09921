"""Access to ESA's real XML, and geodesy by PROJ as an independent reference."""

import re
import zipfile

import numpy as np
import rasterio.warp
from lxml import etree


def find_real_product(real_data, product_id):
    return next(real_data.glob(f"scenes/*{product_id}*.zip"))


def read_real_annotation(real_data, product_id):
    with zipfile.ZipFile(find_real_product(real_data, product_id)) as archive:
        name = next(name for name in archive.namelist() if re.search(r"(^|/)annotation/[^/]+\.xml$", name))
        return etree.fromstring(archive.read(name))


def convert_to_ecef(longitude, latitude, height=0):
    """Return Earth-fixed coordinates in metres, of shape [points, 3]."""
    longitude, latitude = np.ravel(longitude), np.ravel(latitude)
    heights = np.full(len(longitude), height)
    return np.transpose(rasterio.warp.transform("EPSG:4979", "EPSG:4978", longitude, latitude, heights))
