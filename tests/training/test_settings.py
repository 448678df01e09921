import jax
import pytest

import sarjax
from sarjax.training.settings import validate_network_settings
from tests.helpers import create_tiny_network_config


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.epochs": 0}, "train.epochs must be at least 1, got 0"),
        ({"train.precision": "float16"}, "train.precision must be float32 or bfloat16, got 'float16'"),
        ({"train.best_by": "auc"}, "train.best_by must be one of log_loss, accuracy, .*, got 'auc'"),
        ({"train.freeze": True}, "train.init must be set if config.train.freeze is true"),
        ({"train.loss": "focl"}, "train.loss must be .*, got 'focl'. Did you mean focal"),
        ({"train.optimizer": "lionn"}, "train.optimizer must be .*, got 'lionn'. Did you mean lion"),
        ({"train.optimizer": "sgd", "train.weight_decay": 0.1}, "train.weight_decay must be 0, .*sgd.*, got 0.1"),
        ({"augment.shift": 32}, "augment.shift must be at least 0 and below config.input.size=32, got 32"),
    ],
)
def test_validate_network_settings_names_the_key_and_the_value(overrides, message):
    with pytest.raises(sarjax.SarjaxError, match=message):
        validate_network_settings(sarjax.override(create_tiny_network_config(), overrides), 3, 2)


def test_train_rejects_a_batch_size_that_the_device_count_does_not_divide(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 3)
    with pytest.raises(sarjax.SarjaxError, match="batch_size must be a multiple of the 3 devices, got 8"):
        sarjax.train(create_tiny_network_config())
