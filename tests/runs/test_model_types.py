"""The table of model types, and the operations that need a classifier or a detector."""

import pytest

import sarjax
from sarjax.classifiers.model_type import ModelType
from sarjax.config.defaults import DEFAULTS
from sarjax.runs.directory import RunDirectory
from sarjax.runs.loading import restore_detector
from sarjax.runs.model_types import get_model_type
from tests.helpers import ROOT, create_tiny_network_config

FIXTURES = ROOT / "tests" / "runs" / "format2"
DETECTOR, IMAGES = FIXTURES / "detector", FIXTURES / "detector_data"


@pytest.mark.parametrize("kind", DEFAULTS)
def test_get_model_type_resolves_every_kind_of_config(kind):
    assert isinstance(get_model_type(DEFAULTS[kind]()), ModelType)


@pytest.mark.parametrize(
    "operation",
    [
        pytest.param(lambda workdir: sarjax.load(DETECTOR), id="load"),
        pytest.param(lambda workdir: sarjax.compare(DETECTOR), id="compare"),
        pytest.param(lambda workdir: sarjax.evaluate(DETECTOR, IMAGES, workdir), id="evaluate"),
        pytest.param(lambda workdir: sarjax.crossval(sarjax.load_config("ship_detector"), IMAGES, workdir), id="folds"),
        pytest.param(lambda workdir: sarjax.Estimator("ship_detector").fit(sarjax.simulate(4)), id="estimator"),
    ],
)
def test_require_role_refuses_a_detector_where_a_classifier_is_needed(operation, tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="is a detector, not a classifier"):
        operation(tmp_path)


def test_restore_detector_refuses_a_classifier():
    with pytest.raises(sarjax.SarjaxError, match="is a classifier, not a detector"):
        restore_detector(RunDirectory.open(FIXTURES / "network"))


def test_train_refuses_to_initialize_a_network_from_a_detector(tmp_path):
    config = sarjax.override(create_tiny_network_config(), {"train.init": str(DETECTOR)})
    with pytest.raises(sarjax.SarjaxError, match="is a detector, not a classifier"):
        sarjax.train(config, None, tmp_path)


def test_train_refuses_to_initialize_a_detector_from_a_network(tmp_path):
    config = sarjax.override(sarjax.load_config("ship_detector"), {"train.init": str(FIXTURES / "network")})
    with pytest.raises(sarjax.SarjaxError, match="is a classifier, not a detector"):
        sarjax.train(config, IMAGES, tmp_path)
