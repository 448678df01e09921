"""Tests of the validation, completion and pruning of configs."""

import re

import pytest
from ml_collections import ConfigDict

from sarjax import SarjaxError, load_config, override
from sarjax.config import ensemble_defaults, fill_defaults, network_defaults, require_setting, to_json
from sarjax.config.schema import find_unused_settings


def test_require_setting_accepts_valid_setting():
    require_setting(network_defaults(), "train.epochs", True, "at least 1")


@pytest.mark.parametrize(
    ("key", "value"),
    [("seed", "0"), ("train.epochs", "20"), ("train.loss", "'cross_entropy'"), ("model", "{'name': 'hog_siam'}")],
)
def test_require_setting_names_key_value_and_expectation(key, value):
    with pytest.raises(SarjaxError, match=f"^{re.escape(f'config.{key} must be different, got {value}')}$"):
        require_setting(network_defaults(), key, False, "different")


def test_fill_defaults_rejects_unknown_model_type():
    with pytest.raises(SarjaxError, match="kind must be one of network, ensemble, detector, got 'forest'"):
        fill_defaults(ConfigDict({"kind": "forest"}))


@pytest.mark.parametrize("key", ["train.epoch", "epochs", "data.epochs"])
def test_override_suggests_closest_key(key):
    with pytest.raises(SarjaxError, match=r"no such setting\. Did you mean config\.train\.epochs\?"):
        override(load_config("hog_siam"), {key: 5})


@pytest.mark.parametrize(
    ("learners", "embedding", "expected"),
    [
        (("svm",), {}, {"augment", "model", "embedding.select"}),
        (("svm",), {"vgg16": True}, {"augment", "model"}),
        (("svm",), {"network": True}, set()),
        (("svm",), {"run": "parent"}, {"augment"}),
        (("network",), {}, {"descriptors", "embedding.select"}),
        (("network", "svm"), {}, {"embedding.select"}),
    ],
)
def test_find_unused_settings_follows_ensemble_components(learners, embedding, expected):
    config = ensemble_defaults()
    config.learners = learners
    config.embedding.update(embedding)
    unused_keys = set(find_unused_settings(to_json(config)))
    assert unused_keys & {"augment", "model", "descriptors", "embedding.select"} == expected
