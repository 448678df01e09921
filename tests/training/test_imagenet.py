"""Tests `config.train.init=imagenet` through `sarjax.train`, with seeded weights in timm's layout and no download."""

from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file

import sarjax
from tests.helpers import create_tiny_network_config
from tests.training.helpers import flatten_tree, load_weights

FILE_NAME = "resnet18.tv_in1k.safetensors"
RGB_MEAN, RGB_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def iter_resnet18_layers():
    """Yield each convolution's path in sarjax, its name and its batch norm's name in timm, and its shape in timm."""
    yield "stem", "conv1", "bn1", (64, 3, 7, 7)
    input_count = 64
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            path, name = f"stage{stage}_{block}", f"layer{stage}.{block}"
            yield f"{path}/conv1", f"{name}.conv1", f"{name}.bn1", (width, input_count, 3, 3)
            yield f"{path}/conv2", f"{name}.conv2", f"{name}.bn2", (width, width, 3, 3)
            if input_count != width:
                yield f"{path}/skip", f"{name}.downsample.0", f"{name}.downsample.1", (width, input_count, 1, 1)
            input_count = width


def train_resnet18(init, run_directory):
    overrides = {"model.name": "resnet18", "input.native": False, "predict.flips": False, "data.simulated_chips": 16}
    overrides |= {"train.init": init, "train.freeze": True, "train.epochs": 1}
    sarjax.train(sarjax.override(create_tiny_network_config(), overrides), workdir=run_directory)
    return run_directory


def get_backbone_layer(variables, path):
    """Return the parameters and batch statistics of one layer in one dict."""
    params, batch_stats = variables["params"]["backbone"], variables["batch_stats"]["backbone"]
    for name in path.split("/"):
        params, batch_stats = params[name], batch_stats[name]
    return params | batch_stats


@pytest.fixture(scope="module")
def tensors():
    """A state dict of timm's resnet18. Its head is constant at 100, far from any initialisation."""
    rng = np.random.default_rng(0)
    tensors = {"fc.weight": np.full((1000, 512), 100, np.float32), "fc.bias": np.full(1000, 100, np.float32)}
    for _, conv_name, norm_name, shape in iter_resnet18_layers():
        tensors[f"{conv_name}.weight"] = (rng.random(shape, np.float32) - 0.5) / float(np.prod(shape[1:]) ** 0.5)
        for suffix in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm_name}.{suffix}"] = rng.random(shape[0], np.float32) + 0.5
        tensors[f"{norm_name}.num_batches_tracked"] = np.array(1)
    return tensors


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory, tensors):
    directory = tmp_path_factory.mktemp("weights")
    save_file(tensors, directory / FILE_NAME)
    return directory


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, weights_directory):
    return train_resnet18(f"imagenet:{weights_directory}", tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def variables(run_directory):
    return sarjax.load(run_directory).variables


@pytest.fixture
def download(monkeypatch):
    """A mock of `hf_hub_download`, with an empty Hugging Face cache."""
    download = mock.Mock()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", mock.Mock(return_value=None))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return download


def test_imagenet_init_keeps_the_files_tensors_in_a_frozen_backbone(tensors, variables):
    _, *layers_after_stem = iter_resnet18_layers()
    for path, conv_name, norm_name, _ in layers_after_stem:
        layer = get_backbone_layer(variables, path)
        assert np.array_equal(layer["kernel"], np.einsum("oihw->hwio", tensors[f"{conv_name}.weight"])), path
        for name, suffix in {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}.items():
            assert np.array_equal(layer[name], tensors[f"{norm_name}.{suffix}"]), f"{path}/{name}"


def test_imagenet_init_divides_the_normalized_rgb_filters_between_two_bands(tensors, variables):
    gray_filters = np.einsum("oihw,i->hwo", tensors["conv1.weight"], 1 / RGB_STD)
    expected = np.stack([gray_filters / 2] * 2, axis=2)
    np.testing.assert_allclose(get_backbone_layer(variables, "stem")["kernel"], expected, atol=1e-6)


def test_imagenet_init_adds_the_response_to_the_rgb_mean_to_the_running_mean(tensors, variables):
    expected = tensors["bn1.running_mean"] + np.einsum("oihw,i->o", tensors["conv1.weight"], RGB_MEAN / RGB_STD)
    np.testing.assert_allclose(get_backbone_layer(variables, "stem")["mean"], expected, atol=1e-5)


def test_imagenet_init_trains_a_new_head(run_directory, variables):
    head = variables["params"]["classifier"]
    assert head["kernel"].shape == (512, len(sarjax.load(run_directory).classes))
    assert np.abs(flatten_tree(head)).max() < 1
    assert np.all(head["bias"]), "the bias is initialised to 0, so training must have changed it"


def test_imagenet_init_without_a_directory_uses_the_download(tmp_path, download, weights_directory, run_directory):
    download.return_value = str(weights_directory / FILE_NAME)
    train_resnet18("imagenet", tmp_path)
    download.assert_called_with("timm/resnet18.tv_in1k", "model.safetensors")
    assert np.array_equal(load_weights(tmp_path), load_weights(run_directory))


def test_imagenet_init_reports_a_failed_download(tmp_path, download):
    download.side_effect = ConnectionError
    with pytest.raises(sarjax.SarjaxError, match=rf"could not be downloaded.*ConnectionError.*{FILE_NAME}.*imagenet:"):
        train_resnet18("imagenet", tmp_path)


def test_imagenet_init_rejects_a_directory_without_the_file(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match=f"contains neither {FILE_NAME} nor"):
        train_resnet18(f"imagenet:{tmp_path}", tmp_path / "run")


def test_imagenet_init_rejects_a_model_without_imagenet_weights(tmp_path, download):
    config = sarjax.override(create_tiny_network_config(), {"train.init": "imagenet"})
    with pytest.raises(sarjax.SarjaxError, match="no ImageNet weights") as error:
        sarjax.train(config, workdir=tmp_path)
    assert "compact" in str(error.value)
    download.assert_not_called()
