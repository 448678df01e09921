"""Selection and relabelling of an experiment's chips according to `config.data`."""

import dataclasses
import fnmatch
import logging
from collections.abc import Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.config import require_setting
from sarjax.data.options import LabelSource
from sarjax.data.readers.opensarship import ProductType, parse_product_type
from sarjax.errors import SarjaxError
from sarjax.utils.text import normalize_name

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """A published benchmark protocol for OpenSARShip.

    Attributes:
        classes: The classes to train on.
        rename: New labels by label or glob pattern, as in `config.data.rename`.
        label: The field that provides the labels.
    """

    classes: tuple[str, ...]
    rename: Mapping[str, str]
    label: LabelSource = LabelSource.ELABORATED


PROTOCOLS = {
    "opensarship3": Protocol(("bulk carrier", "container ship", "tanker"), {"*tanker*": "tanker"}),
    "opensarship6_ais": Protocol(("cargo", "dredging", "fishing", "passenger", "tanker", "tug"), {}, LabelSource.TYPE),
}


def get_protocol(data_config: ConfigDict) -> Protocol:
    """Return the protocol that `config.data.protocol` names, or an empty protocol if it names none.

    Raises:
        SarjaxError: If the name is unknown.
    """
    if not data_config.protocol:
        return Protocol((), {})
    _require_data_setting(data_config, "protocol", data_config.protocol in PROTOCOLS, " or ".join(PROTOCOLS))
    return PROTOCOLS[data_config.protocol]


def apply_label_settings(chips: Chips, data_config: ConfigDict) -> Chips:
    """Filter chips by `config.data.product`, and relabel them by `config.data.rename` and then by the protocol.

    A chip whose id names no Sentinel-1 product passes the filter.
    """
    if data_config.product:
        accepted_types = (None, data_config.product.lower())
        reasons = ["" if parse_product_type(chip_id) in accepted_types else "other product" for chip_id in chips.ids]
        chips = chips.drop_by_reason(reasons)
    for rules in (data_config.rename.to_dict(), get_protocol(data_config).rename):
        if rules:
            new_labels = {label: _rename_label(label, rules) for label in chips.count_labels()}
            chips = chips.replace(labels=[new_labels.get(label, "") for label in chips.labels])
    return chips


def select_training_chips(chips: Chips, data_config: ConfigDict, source: str) -> Chips:
    """Relabel chips, apply `config.data.limits`, and keep the classes to train on.

    The classes are those of `config.data.classes`, else of the protocol, else the data set's defaults, else all.

    Args:
        chips: All chips of the experiment.
        data_config: `config.data`.
        source: The name of the data in error messages.

    Returns:
        The selected chips. The others are counted in `skipped`.

    Raises:
        SarjaxError: If a setting does not apply to the data, or fewer than two classes remain.
    """
    _validate_label_settings(chips, data_config)
    chips = _apply_group_limits(apply_label_settings(chips, data_config), data_config)
    available_classes = list(chips.count_labels())
    if unknown_classes := [name for name in data_config.classes if normalize_name(name) not in available_classes]:
        raise SarjaxError(
            f"{source}: has no chip of the class {unknown_classes[0]!r} in config.data.classes; "
            f"its classes are {', '.join(available_classes)}"
        )
    classes = data_config.classes or get_protocol(data_config).classes or chips.default_classes or available_classes
    if missing_classes := [name for name in classes if normalize_name(name) not in available_classes]:
        log.warning("there is no chip of the class %s, so the model cannot predict it", " or ".join(missing_classes))
    chips = select_classes(chips, classes)
    if len(chips.count_labels()) < 2:
        raise SarjaxError(
            f"{source}: training needs labelled chips of two classes, but found {chips.count_labels() or 'none'} "
            f"and skipped {chips.skipped or 'none'}"
        )
    return chips


def select_classes(chips: Chips, classes: Sequence[str]) -> Chips:
    """Return the chips whose label is one of `classes`. The others are counted in `skipped`."""
    reason_by_label = {label: f"class left out: {label}" for label in chips.count_labels()} | {"": "no label"}
    reason_by_label |= dict.fromkeys(map(normalize_name, classes), "")
    return chips.drop_by_reason([reason_by_label[label] for label in chips.labels])


def _require_data_setting(data_config: ConfigDict, key: str, is_valid: bool, expected: str) -> None:
    require_setting(ConfigDict({"data": data_config}), f"data.{key}", is_valid, expected)


def _validate_label_settings(chips: Chips, data_config: ConfigDict) -> None:
    """Reject a product filter or a rename rule that matches no chip, because it is probably a mistake."""
    if data_config.product:
        is_valid = data_config.product.lower() in ProductType
        _require_data_setting(data_config, "product", is_valid, " or ".join(ProductType))
        has_products = any(map(parse_product_type, chips.ids))
        expected = "empty unless chip ids name a Sentinel-1 product, as OpenSARShip's do"
        _require_data_setting(data_config, "product", has_products, expected)
    labels = list(chips.count_labels())
    for pattern in data_config.rename:
        if not any(_matches_pattern(label, pattern) for label in labels):
            raise SarjaxError(f"config.data.rename: no label matches {pattern!r}; the labels are {', '.join(labels)}")


def _rename_label(label: str, rules: Mapping[str, str]) -> str:
    """Apply the most specific matching rule: an exact name, else the longest pattern."""
    patterns = [pattern for pattern in rules if _matches_pattern(label, pattern)]
    if not patterns:
        return label
    return rules[max(patterns, key=lambda pattern: (normalize_name(pattern) == label, len(pattern), pattern))]


def _matches_pattern(label: str, pattern: str) -> bool:
    pattern = normalize_name(pattern)
    return label == pattern or fnmatch.fnmatchcase(label, pattern)


def _apply_group_limits(chips: Chips, data_config: ConfigDict) -> Chips:
    """Sample at most `config.data.limits` groups from each data set. A chip without a group counts as one group."""
    sources = list(dict.fromkeys(chips.sources))
    expected = f"one number for each of the {len(sources)} data sets"
    _require_data_setting(data_config, "limits", len(data_config.limits) in (0, len(sources)), expected)
    groups = np.where(chips.groups == "", chips.ids, chips.groups)
    is_selected = np.ones(len(chips), bool)
    for source, limit in zip(sources, data_config.limits, strict=False):
        if limit:
            source_mask = chips.sources == source
            shuffled_groups = np.random.default_rng(data_config.split_seed).permutation(np.unique(groups[source_mask]))
            sampled_groups = set(shuffled_groups[:limit])
            is_selected[source_mask] = [group in sampled_groups for group in groups[source_mask]]
    return chips.drop_by_reason(np.where(is_selected, "", "past data.limits"))
