"""Automatic settings: the model size and training length that a config leaves at 0 or empty, chosen from the data."""

import logging
import math
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.config import drop_unused_settings, flatten_settings, from_json, to_json
from sarjax.data.input_spec import InputSpec

log = logging.getLogger(__name__)


class SizeTier(NamedTuple):
    """The settings for data sets of at least `min_chip_count` chips.

    All tiers cost about the same per chip, so training time is linear in the chip count.
    """

    min_chip_count: int
    widths: tuple[int, ...]
    epoch_count: int
    member_count: int
    tree_count: int
    leaf_count: int


SIZE_TIERS = (
    SizeTier(0, widths=(16, 32, 64, 96), epoch_count=30, member_count=5, tree_count=120, leaf_count=8),
    SizeTier(1_000, widths=(16, 32, 64, 96), epoch_count=40, member_count=4, tree_count=160, leaf_count=8),
    SizeTier(5_000, widths=(24, 48, 96, 128), epoch_count=24, member_count=3, tree_count=250, leaf_count=16),
    SizeTier(15_000, widths=(32, 64, 128, 192), epoch_count=15, member_count=3, tree_count=300, leaf_count=31),
)
_MAX_SHIP_LENGTH_M = 400
_MIN_INPUT_SIZE, _MAX_INPUT_SIZE = 32, 64  # pixels
_TARGET_FRACTION = 5 / 8  # of the chip size; assumed if the pixel size is unknown


def resolve_auto_settings(
    config: ConfigDict, chips: Chips, input_spec: InputSpec, parent_config: ConfigDict | None = None
) -> ConfigDict:
    """Fill in the automatic settings that the config uses. Labels and pixel values do not affect the choice.

    Args:
        config: A complete ensemble config.
        chips: The labelled chips.
        input_spec: Their bands and pixel size.
        parent_config: The config of the network that `train.init` names, whose widths the new network must have.

    Returns:
        A complete config. It is `config` itself if no setting is automatic.
    """
    target_size = _estimate_target_size(chips, input_spec)
    auto_values = _choose_settings(len(chips), len(input_spec.polarisations), target_size)
    if parent_config is not None and "widths" in parent_config.model:
        auto_values["model.widths"] = list(parent_config.model.widths)
    used_settings = dict(flatten_settings(to_json(drop_unused_settings(config))))
    changes = {key: value for key, value in auto_values.items() if used_settings.get(key) in (0, [])}
    if "input.size" in changes and not input_spec.pixel_size and target_size > _MAX_INPUT_SIZE:
        changes["input.native"] = False  # resize the chip, because a centre crop would cut off much of the target
    if not changes:
        return config
    description = ", ".join(f"{key}={value}" for key, value in changes.items())
    log.info("automatic settings for %d chips: %s", len(chips), description)
    settings = to_json(config)
    for key, value in changes.items():
        section, name = key.split(".")
        settings[section][name] = value
    return from_json(settings)


def _choose_settings(chip_count: int, band_count: int, target_size: float) -> dict[str, int | list[int]]:
    """Return the value of every automatic setting by its dotted key."""
    tier = next(tier for tier in reversed(SIZE_TIERS) if chip_count >= tier.min_chip_count)
    first_width = tier.widths[0] * 3 // 2 if band_count > 2 else tier.widths[0]
    return {
        "model.widths": [first_width, *tier.widths[1:]],
        "input.size": int(np.clip(8 * math.ceil(target_size / 8), _MIN_INPUT_SIZE, _MAX_INPUT_SIZE)),
        "train.epochs": tier.epoch_count,
        "fusion.folds": tier.member_count,
        "lightgbm.num_iterations": tier.tree_count,
        "lightgbm.num_leaves": tier.leaf_count,
    }


def _estimate_target_size(chips: Chips, input_spec: InputSpec) -> float:
    """Return the size in pixels of a window that contains the target."""
    shapes = chips.get_shapes()
    if not input_spec.pixel_size:
        return _TARGET_FRACTION * float(np.median(shapes))
    extents_m = shapes * np.nan_to_num(chips.spacing, nan=input_spec.pixel_size)
    return min(_MAX_SHIP_LENGTH_M, float(np.quantile(extents_m, 0.9))) / input_spec.pixel_size
