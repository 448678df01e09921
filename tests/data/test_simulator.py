import numpy as np
import pytest

import sarjax


@pytest.fixture(scope="module")
def chips():
    return sarjax.simulate(1600)


@pytest.fixture(scope="module")
def intensity():
    return 10 ** (np.stack(sarjax.simulate(40).pixels) / 10)


@pytest.fixture(scope="module")
def clutter(intensity):
    return intensity[:, :10]


def test_simulate_marks_chips_and_their_subsets_as_simulated(chips):
    assert chips.simulated
    assert chips[2:].simulated


def test_simulate_is_determined_by_the_seed():
    digests = sarjax.simulate(8, seed=1).compute_digests()
    assert sarjax.simulate(8, seed=1).compute_digests() == digests
    assert sarjax.simulate(8, seed=2).compute_digests() != digests


def test_simulate_lists_the_tasks_for_an_unknown_task():
    with pytest.raises(sarjax.SarjaxError, match="must be one of ship_type, easy_ship_type, iceberg, got 'foo'"):
        sarjax.simulate(task="foo")


def test_simulate_produces_speckle_with_about_four_looks(clutter):
    co_pol_looks, cross_pol_looks = np.median(clutter.mean((1, 2)) ** 2 / clutter.var((1, 2)), 0)
    assert 2 < co_pol_looks < cross_pol_looks < 4  # swell lowers the estimate, less so where thermal noise dominates


def test_simulate_makes_co_pol_clutter_brighter_than_cross_pol(clutter):
    assert (clutter[..., 0].mean((1, 2)) > clutter[..., 1].mean((1, 2))).all()


def test_simulate_makes_ships_much_brighter_than_the_clutter(intensity, clutter):
    assert (intensity[:, 16:48, 16:48, 0].max((1, 2)) > 30 * clutter[..., 0].mean((1, 2))).all()


def test_simulate_gives_cargo_ships_and_tankers_overlapping_lengths(chips):
    cargo_lengths, tanker_lengths = (chips.lengths[chips.labels == label] for label in ("cargo", "tanker"))
    assert np.median(tanker_lengths) < np.median(cargo_lengths) < np.quantile(tanker_lengths, 0.75)


def test_simulate_adds_label_noise(chips):
    # For a fishing boat, 125 m is three standard deviations above the median. Most cargo ships and tankers exceed it.
    assert 0.01 < np.mean(chips.lengths[chips.labels == "fishing"] > 125) < 0.05
