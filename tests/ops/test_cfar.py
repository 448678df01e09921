import jax
import numpy as np
import pytest
from scipy import stats

from sarjax.ops import lognormal_cfar


@pytest.mark.parametrize("function", [lognormal_cfar, jax.jit(lognormal_cfar)], ids=["numpy", "jit"])
def test_lognormal_cfar_attains_its_false_alarm_rate(function):
    clutter = stats.norm(-20, 2).rvs((9, 76, 76), 0).astype(np.float32)
    assert np.mean(function(clutter)) == pytest.approx(0.1, abs=0.005)


def test_lognormal_cfar_selects_no_pixel_of_a_constant_image():
    assert not lognormal_cfar(np.full((1, 9, 9), -21.3, np.float32)).any()
