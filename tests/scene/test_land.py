import json

import numpy as np
import pytest
import rasterio.warp

import sarjax
from sarjax.scene.land import LandMaskOptions, build_land_mask
from sarjax.scene.opening import open_scene
from sarjax.scene.simulator import simulate_scene
from tests.helpers import add_ship
from tests.scene.helpers import find_real_product


def test_detect_excludes_land_from_targets_and_clutter(sea, geotiff, tmp_path):
    sea[:, :, :200] *= np.random.default_rng(1).lognormal(3, 2, (700, 200))
    add_ship(sea, 300, 230, 3, 5, 20)
    x, y = [490e3, 502e3, 502e3, 490e3, 490e3], [49e5, 49e5, 51e5, 51e5, 49e5]
    ring = np.transpose(rasterio.warp.transform("EPSG:32626", "EPSG:4326", x, y)).tolist()
    (tmp_path / "land.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    targets = sarjax.detect(geotiff(sea), land=tmp_path / "land.geojson")
    assert [(target["row"], target["col"]) for target in targets] == [(300, 230)]


@pytest.mark.parametrize(("center", "land_fraction"), [((-30, 45), 0), ((10, 25), 1)], ids=["Atlantic", "Sahara"])
def test_build_land_mask_uses_the_coastline_by_default(tmp_path, center, land_fraction):
    scene = open_scene(simulate_scene(tmp_path, shape=(100, 100), ship_count=0, center=center).product_path)
    assert build_land_mask(scene, LandMaskOptions()).blocks.mean() == land_fraction


def test_build_land_mask_follows_a_real_coast(real_data):
    scene = open_scene(find_real_product(real_data, "FD5B"))
    land_mask = build_land_mask(scene, LandMaskOptions()).blocks
    row_count, column_count = land_mask.shape
    cross_pol = scene.read(0, 0, 8 * row_count, 8 * column_count)[1].reshape(row_count, 8, column_count, 8)
    level, valid_mask = np.median(cross_pol, (1, 3)), cross_pol.min((1, 3)) > 0
    land_levels, sea_levels = level[valid_mask & land_mask], level[valid_mask & ~land_mask]
    threshold = np.sqrt(np.median(land_levels) * np.median(sea_levels))  # land depolarises, so it is brighter
    assert 0.1 < land_mask.mean() < 0.9
    assert np.mean(sea_levels > threshold) < 0.01
    assert np.mean(land_levels > threshold) > 0.95
