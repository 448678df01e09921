"""The model of Sentinel-1's geometry, against the metadata of real products."""

import zipfile

import numpy as np
import pytest
from lxml import etree

from sarjax.ais.motion import compute_azimuth_shift_factor, estimate_satellite_heading
from sarjax.utils.timestamps import parse_timestamp


def test_compute_azimuth_shift_factor_agrees_with_a_real_slant_range():
    slant_range_m, incidence_deg, satellite_speed = 824e3, 34, 7590
    expected = slant_range_m / satellite_speed * np.sin(np.radians(incidence_deg))

    assert compute_azimuth_shift_factor(np.array(incidence_deg)) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("product_id", ["EA25", "6FF8", "3768"])
def test_estimate_satellite_heading_is_correct_at_the_time_of_a_real_pass_and_nan_six_hours_later(
    real_data, product_id
):
    with zipfile.ZipFile(next(real_data.glob(f"scenes/*{product_id}*.zip"))) as product:
        annotation = etree.fromstring(
            product.read(next(name for name in product.namelist() if "annotation/s1" in name))
        )
    time = parse_timestamp(annotation.findtext(".//startTime"), product_id)
    longitude = np.mean([float(element.text) for element in annotation.iter("longitude")])
    latitude = np.mean([float(element.text) for element in annotation.iter("latitude")])
    expected_heading = float(annotation.findtext(".//platformHeading")) % 360

    assert estimate_satellite_heading(time, longitude, latitude) == pytest.approx(expected_heading, abs=3)
    assert np.isnan(estimate_satellite_heading(time + 6 * 3600, longitude, latitude))
