import numpy as np
import pytest

import sarjax

VH_SEA_INTENSITY = 0.002


@pytest.mark.parametrize("floor", [1e-5, 1e-7, 3e-4, 0, -np.inf])
@pytest.mark.parametrize("noise_fraction", [0.5, 0.95])
def test_detect_finds_exactly_the_faint_ships_after_noise_removal(sea, geotiff, floor, noise_fraction):
    ship_pixels = [(row, column) for row in (150, 350, 550) for column in (150, 450)]
    for row, column in ship_pixels:
        sea[1, row - 2 : row + 3, column - 1 : column + 2] = 10 * VH_SEA_INTENSITY
    denoised = np.maximum(sea[1:] - noise_fraction * VH_SEA_INTENSITY, floor).astype(np.float32)
    targets = sarjax.detect(geotiff(denoised, ("VH",)), land=None)
    assert sorted((target["row"], target["col"]) for target in targets) == ship_pixels


def test_detect_does_not_treat_a_constant_background_as_a_noise_floor(geotiff):
    values = np.full((1, 300, 300), 0.02, np.float32)
    values[:, 100:121, 100:103] = 5
    (target,) = sarjax.detect(geotiff(values), land=None)
    assert (target["row"], target["col"]) == (110, 101)
    assert target["contrast_db"] == 24
