"""The selection of a classifier's training chips, and their sample weights."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import sarjax
from sarjax.classifiers.classification import compute_balanced_weights, read_training_data
from sarjax.classifiers.model_type import DataSource
from sarjax.config import network_defaults

CHIPS = sarjax.simulate(48, "easy_ship_type", seed=3)
THREE_CLASSES = {"bulk carrier", "container ship", "tanker"}


def read_training_chips(data, options=None, **data_settings):
    config = sarjax.override(network_defaults(), {f"data.{key}": value for key, value in data_settings.items()})
    return read_training_data(config, DataSource(data, options or {})).chips


@pytest.fixture(scope="module")
def opensarship(real_data):
    return sarjax.read(real_data / "opensarship", label="elaborated")


def test_read_training_data_merges_classes_by_name_and_pattern():
    chips = read_training_chips(CHIPS, rename={"*g": "small", "Other Type": "small", "cargo": "Freighter"})
    assert chips.count_labels() == {"small": 24, "freighter": 12, "tanker": 12}


def test_read_training_data_refuses_a_rename_that_matches_no_label():
    with pytest.raises(sarjax.SarjaxError, match="no label matches 'tug'"):
        read_training_chips(CHIPS, rename={"tug": "small"})


def test_read_training_data_limits_a_data_set_to_whole_groups():
    chips = CHIPS.replace(sources=["a"] * 16 + ["b"] * 32, groups=np.arange(48) // 2)
    _, chip_counts = np.unique(read_training_chips(chips, limits=(0, 5)).sources, return_counts=True)
    assert chip_counts.tolist() == [16, 10]


def test_read_training_data_merges_the_tankers_of_opensarship3(opensarship):
    label_counts = opensarship.count_labels()
    tanker_count = sum(count for label, count in label_counts.items() if "tanker" in label)
    chips = read_training_chips(opensarship, protocol="opensarship3")
    assert set(chips.labels) == THREE_CLASSES
    assert chips.count_labels()["tanker"] == tanker_count
    assert tanker_count > 2 * label_counts["tanker"]


def test_read_training_data_prefers_explicit_classes_to_those_of_the_protocol(opensarship):
    classes = ("bulk carrier", "container ship", "tanker", "cargo", "fishing", "general cargo")
    assert set(read_training_chips(opensarship, protocol="opensarship3", classes=classes).labels) == set(classes)


def test_read_training_data_selects_one_product_type(opensarship):
    expected = {chip_id for chip_id in opensarship.ids[opensarship.labels != ""] if "_GRD" in chip_id}
    assert set(read_training_chips(opensarship, product="grd").ids) == expected


def test_read_training_data_reads_the_ais_labels_for_opensarship6_ais(real_data):
    chips = read_training_chips(real_data / "opensarship", {"label": "elaborated"}, protocol="opensarship6_ais")
    assert chips.count_labels() == {"cargo": 80, "tanker": 26, "passenger": 1, "tug": 1}


def test_read_training_data_reads_the_elaborated_labels_for_opensarship3(real_data):
    chips = read_training_chips(real_data / "opensarship", {"label": "type"}, protocol="opensarship3")
    assert set(chips.labels) == THREE_CLASSES


@given(st.lists(st.integers(0, 5), min_size=1, max_size=200))
@example([0, 0, 0, 2])  # class 1 is absent
def test_compute_balanced_weights_is_inverse_to_the_class_frequency(labels):
    class_count = len(set(labels))
    expected = [len(labels) / class_count / labels.count(label) for label in labels]
    np.testing.assert_array_equal(compute_balanced_weights(np.array(labels)).astype(np.float32), np.float32(expected))
