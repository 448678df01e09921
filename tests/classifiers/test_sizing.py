import numpy as np
import pytest

import sarjax
from sarjax.classifiers.sizing import SIZE_TIERS, resolve_auto_settings
from sarjax.config import fill_defaults
from sarjax.data.input_spec import InputSpec


def resolve_ship_type_config(chip_count, chip_size=64, spacing=10.0, bands=("VV", "VH"), overrides=None):
    pixels = [np.zeros((chip_size, chip_size, len(bands)), np.float32)] * chip_count
    chips = sarjax.Chips(pixels, bands, "sigma0_db", spacing=np.full((chip_count, 2), spacing))
    config = fill_defaults(sarjax.override(sarjax.load_config("ship_type"), overrides or {}))
    return resolve_auto_settings(config, chips, InputSpec.from_chips(chips, pixel_size=config.data.pixel_size))


@pytest.fixture(scope="module")
def small_config():
    return resolve_ship_type_config(500)


@pytest.fixture(scope="module")
def large_config():
    return resolve_ship_type_config(20_000, overrides={"train.epochs": 7})


@pytest.mark.parametrize(
    ("arguments", "size", "native"),
    [
        ({}, 40, True),
        ({"chip_size": 30}, 32, True),
        ({"spacing": 40}, 32, True),
        ({"chip_size": 256, "spacing": 2.5}, 40, True),
        ({"chip_size": 256, "spacing": 2.5, "overrides": {"data.pixel_size": 7.5}}, 56, True),
        ({"spacing": np.nan}, 40, True),
        ({"chip_size": 512, "spacing": np.nan}, 64, False),
    ],
)
def test_resolve_auto_settings_chooses_an_input_that_contains_the_target(arguments, size, native):
    assert resolve_ship_type_config(10, **arguments).input.to_dict() == {"size": size, "native": native}


def test_resolve_auto_settings_widens_the_network_for_more_chips(small_config, large_config):
    assert large_config.model.widths[-1] > small_config.model.widths[-1]


def test_resolve_auto_settings_uses_fewer_members_for_more_chips(small_config, large_config):
    assert large_config.fusion.folds < small_config.fusion.folds


def test_resolve_auto_settings_grows_larger_trees_for_more_chips(small_config, large_config):
    assert large_config.lightgbm.num_leaves > small_config.lightgbm.num_leaves


def test_resolve_auto_settings_keeps_an_explicit_setting(large_config):
    assert large_config.train.epochs == 7


def test_resolve_auto_settings_widens_the_first_layer_for_more_bands(small_config):
    config = resolve_ship_type_config(500, bands=("VV", "VH", "HH", "HV"))
    assert config.model.widths[0] > small_config.model.widths[0]


def test_resolve_auto_settings_returns_a_complete_config(small_config):
    assert fill_defaults(small_config).to_dict() == small_config.to_dict()


def estimate_cost_per_chip(tier):
    """Return a number that is proportional to the multiplications of training all members on one chip."""
    input_widths = (2, *tier.widths[:-1])
    forward_cost = sum(input_widths[stage] * width / 4**stage for stage, width in enumerate(tier.widths))
    return forward_cost * tier.epoch_count * (tier.member_count - 1)


@pytest.mark.parametrize("tier", SIZE_TIERS[1:])
def test_size_tier_costs_no_more_per_chip_than_the_smallest(tier):
    assert estimate_cost_per_chip(tier) <= estimate_cost_per_chip(SIZE_TIERS[0])


@pytest.fixture(scope="module")
def fine_tuned_config(network_run, tmp_path_factory):
    """The stored config of a ship_type run that starts from `network_run`."""
    run_directory = tmp_path_factory.mktemp("fine_tuned")
    overrides = {"train.epochs": 1, "fusion.folds": 2, "train.init": str(network_run), "data.simulated_chips": 40}
    sarjax.train(sarjax.override(sarjax.load_config("ship_type"), overrides), None, run_directory)
    return sarjax.load(run_directory).config


def test_train_keeps_the_widths_of_the_parent_run(fine_tuned_config):
    assert fine_tuned_config.model.widths == (4, 8)


@pytest.mark.parametrize(("section", "name", "expected"), [("input", "size", 40), ("lightgbm", "num_leaves", 8)])
def test_train_stores_the_automatic_settings(fine_tuned_config, section, name, expected):
    assert fine_tuned_config[section][name] == expected
