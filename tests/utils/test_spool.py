"""Tests that chips in a temporary file behave like chips in memory."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import sarjax
from sarjax.utils import spool
from tests.helpers import create_db_pixels, create_tiny_network_config


def limit_memory():
    """Return a context manager in which all but the first 40 kB of a data set are spooled."""
    return mock.patch.object(spool, "MAX_IN_MEMORY_BYTES", 40_000)


@pytest.fixture(scope="module", params=[{}, {"bands": "vh"}, {"stretch": True}], ids=str)
def read_options(request):
    return request.param


@pytest.fixture(scope="module")
def in_memory_chips(manifest, read_options):
    return sarjax.read(manifest, **read_options)


@pytest.fixture(scope="module")
def spooled_chips(manifest, read_options):
    with limit_memory():
        return sarjax.read(manifest, **read_options)


def test_read_spools_only_above_memory_limit(in_memory_chips, spooled_chips):
    assert isinstance(in_memory_chips.pixels, tuple)
    assert isinstance(spooled_chips.pixels, spool.SpooledPixels)


def test_spooled_chips_equal_chips_in_memory(in_memory_chips, spooled_chips):
    assert spooled_chips.compute_fingerprint() == in_memory_chips.compute_fingerprint()
    assert spooled_chips.summarize() == in_memory_chips.summarize()


def test_spooled_chips_support_indexing(in_memory_chips, spooled_chips):
    assert spooled_chips[[40, 0, 7]].compute_digests() == in_memory_chips[[40, 0, 7]].compute_digests()


def test_spooled_chips_support_pickling(in_memory_chips, spooled_chips):
    assert pickle.loads(pickle.dumps(spooled_chips)).compute_digests() == in_memory_chips.compute_digests()


def test_spooled_pixels_concatenate_with_tuple(in_memory_chips, spooled_chips):
    pixels = in_memory_chips.pixels[:2] + spooled_chips.pixels[40:]
    np.testing.assert_array_equal(np.stack(pixels), np.stack(in_memory_chips.pixels)[np.r_[:2, 40:48]])


def test_spooled_pixels_are_read_only(spooled_chips):
    with pytest.raises(ValueError, match="read-only"):
        spooled_chips.pixels[-1][0] = 0


def test_train_gives_identical_results_with_spooled_chips(manifest, tmp_path):
    config = sarjax.override(create_tiny_network_config(), {"train.validation_fraction": 0.3})
    sarjax.train(config, manifest, tmp_path / "memory")
    with limit_memory():
        sarjax.train(config, manifest, tmp_path / "disk")
    for name in ("predictions.csv", "metrics.csv", "split.json"):
        assert (tmp_path / "disk" / name).read_bytes() == (tmp_path / "memory" / name).read_bytes()


def test_spooled_chips_use_bounded_memory():
    chip_count = 200
    with limit_memory():
        tracemalloc.start()
        pixels = (create_db_pixels(seed, (128, 128)) for seed in range(chip_count))
        chips = sarjax.Chips(pixels, ("VV", "VH"), "sigma0_db")
        chips.replace(labels=["a", "b"] * (chip_count // 2))[::2].compute_fingerprint()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < 0.1 * chip_count * chips.pixels[0].nbytes


def test_chips_validates_spooled_pixels():
    pixels = (create_db_pixels(seed) * (np.nan if seed == 39 else 1) for seed in range(40))
    with limit_memory(), pytest.raises(sarjax.SarjaxError, match="chip 39: pixels must be finite"):
        sarjax.Chips(pixels, ("VV", "VH"), "sigma0_db")
