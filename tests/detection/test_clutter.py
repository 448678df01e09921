import numpy as np
import pytest

from sarjax.detection.clutter import compute_threshold_table
from sarjax.ops.sliding_cfar import VARIANCES, compute_block_statistics, compute_thresholds
from scripts import peers


@pytest.mark.parametrize("looks", [4.4, 10.7])
@pytest.mark.parametrize("texture_shape", [1.5, 6, 1e6])
def test_compute_threshold_table_gives_the_false_alarm_rate_on_k_distributed_clutter(texture_shape, looks):
    rng = np.random.default_rng(0)
    log_intensity = np.log(rng.gamma(looks, 1, 1_000_000) * rng.gamma(texture_shape, 1, 1_000_000))
    offset = np.interp(log_intensity.var(), VARIANCES, compute_threshold_table(1e-3, looks))
    assert np.mean(log_intensity > log_intensity.mean() + offset) == pytest.approx(1e-3, rel=0.15)


def test_compute_thresholds_matches_scipys_box_filters(sea):
    digital_numbers = np.round(600 * np.sqrt(sea[:, :696, :600])).astype(np.uint16)
    digital_numbers[:, :, :99] = 0
    digital_numbers[:, 300:310, 300:330] = 5000
    tables = np.stack([compute_threshold_table(1e-9), compute_threshold_table(1e-4)])
    statistics = compute_block_statistics(digital_numbers, 2)
    _, thresholds = compute_thresholds(statistics, tables)
    for band in (0, 1):
        expected_peak, expected_thresholds = peers.run_sliding_cfar(digital_numbers[band], tables)
        np.testing.assert_allclose(statistics[3, band], expected_peak, rtol=1e-6)
        np.testing.assert_allclose(thresholds[:, band], expected_thresholds, atol=3e-3)
