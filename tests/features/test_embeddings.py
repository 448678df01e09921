import json

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import sarjax
from sarjax.features import embeddings
from sarjax.features.embeddings import PretrainedEmbedder, create_embedders, preprocess_images
from sarjax.models import Compact
from sarjax.models.timm_weights import convert_timm_tensors
from sarjax.training.imagenet import IMAGENET_MEAN, IMAGENET_STD, TIMM_MODELS
from tests.features.record_timm import INPUT_IMAGE, RECORDED_COLUMNS, REFERENCE_PATH, generate_state_dict, parse_shapes
from tests.helpers import create_random_variables, create_tiny_ensemble_config

REFERENCE = json.loads(REFERENCE_PATH.read_text())
RESNET50_FILENAME = "resnet50.tv_in1k.safetensors"


def assert_embedding_matches(model, variables, expected):
    assert np.std(expected) > 0.02  # or the tolerance would accept a constant
    embedding = jax.jit(model.apply)(variables, INPUT_IMAGE)[1]["embedding"]
    np.testing.assert_allclose(embedding[0, RECORDED_COLUMNS], expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("name", REFERENCE["seeded"])
def test_architecture_matches_timm_with_random_weights(name):
    model, state_dict = TIMM_MODELS[name][0], generate_state_dict(parse_shapes(REFERENCE["shapes"][name]))
    assert_embedding_matches(model, convert_timm_tensors(model, state_dict), REFERENCE["seeded"][name])


@pytest.mark.weights
@pytest.mark.parametrize("name", REFERENCE["imagenet"])
def test_embedder_matches_timm_with_imagenet_weights(name):
    embedder = PretrainedEmbedder(name)
    assert_embedding_matches(embedder.model, embedder.variables, REFERENCE["imagenet"][name])


def write_placeholder_weights(directory, size=1):
    """Write a valid safetensors file that has the name of ResNet-50's, but none of its tensors."""
    save_file({"placeholder": np.zeros(size)}, directory / RESNET50_FILENAME)


@pytest.fixture
def weights_directory(tmp_path, monkeypatch):
    """A directory with placeholder weights. The embedding cache is empty."""
    monkeypatch.setenv("SARJAX_CACHE", str(tmp_path / "cache"))
    write_placeholder_weights(tmp_path)
    return str(tmp_path)


@pytest.fixture
def computed_chip_counts(monkeypatch):
    """The number of chips of every call of `compute`, which is replaced by a stub that returns a row of pixels."""
    chip_counts = []

    def compute_stub(self, chips):
        chip_counts.append(len(chips))
        return np.stack([pixels[0, :, 0] for pixels in chips.pixels])

    monkeypatch.setattr(PretrainedEmbedder, "compute", compute_stub)
    return chip_counts


@pytest.fixture(scope="module")
def chips():
    return sarjax.simulate(5)


def test_embed_computes_only_chips_that_are_not_cached(chips, weights_directory, computed_chip_counts):
    PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips[:3])
    PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips[::-1].replace(ids=range(5)))
    assert computed_chip_counts == [3, 2]


@pytest.mark.usefixtures("computed_chip_counts")
def test_embed_finds_cached_embeddings_by_pixels_regardless_of_id_and_order(chips, weights_directory):
    expected = PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips[:3])
    reversed_rows = PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips[::-1].replace(ids=range(5)))
    np.testing.assert_array_equal(reversed_rows[::-1][:3], expected)


def test_embed_recomputes_for_another_despeckle_filter(chips, weights_directory, computed_chip_counts):
    PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips)
    PretrainedEmbedder("resnet50", "bilateral", weights_directory).embed(chips)
    assert computed_chip_counts == [5, 5]


def test_embed_recomputes_for_other_weights(chips, weights_directory, computed_chip_counts, tmp_path):
    PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips)
    write_placeholder_weights(tmp_path, size=2)
    PretrainedEmbedder("resnet50", "lee", weights_directory).embed(chips)
    assert computed_chip_counts == [5, 5]


@pytest.mark.parametrize("chip_count", [1, 19])
def test_compute_is_independent_of_the_batching(weights_directory, monkeypatch, chip_count):
    monkeypatch.setattr(embeddings, "_CHIPS_PER_CALL", 8)
    chips = sarjax.simulate(19, "iceberg")[:chip_count]
    embedder = PretrainedEmbedder("resnet50", "none", weights_directory)
    embedder.model = Compact(2, widths=(4,))
    embedder.variables = create_random_variables(embedder.model, (1, 224, 224, 3))
    images = preprocess_images(np.stack(chips.pixels), "none")
    expected = jax.jit(embedder.model.apply)(embedder.variables, images)[1]["embedding"]
    np.testing.assert_allclose(embedder.compute(chips), expected, rtol=1e-4, atol=1e-5)


def test_compute_rejects_weights_of_another_architecture(chips, weights_directory):
    with pytest.raises(sarjax.SarjaxError, match="cannot be read as timm's resnet50"):
        PretrainedEmbedder("resnet50", "lee", weights_directory).compute(chips)


class TestRunWithResNet50Embeddings:
    @pytest.fixture(scope="class")
    @classmethod
    def directory(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("resnet50")

    @pytest.fixture(scope="class")
    @classmethod
    def scores(cls, directory):
        save_file(generate_state_dict(parse_shapes(REFERENCE["shapes"]["resnet50"])), directory / RESNET50_FILENAME)
        config = create_tiny_ensemble_config("lightgbm")
        config.data.simulated_chips = 16
        config.embedding.update(resnet50=True, weights=str(directory))
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("SARJAX_CACHE", str(directory / "cache"))
            return sarjax.train(config, workdir=directory / "run")

    def test_train_adds_the_selected_embeddings_to_the_descriptors_and_the_angle(self, scores):
        assert scores["features"] == 300 + 48 + 1

    def test_load_rejects_changed_weights(self, scores, directory):
        write_placeholder_weights(directory)
        with pytest.raises(sarjax.SarjaxError, match="not the file of weights"):
            sarjax.load(scores["run"])


def test_embedder_names_the_missing_weights_file(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match=r"vgg16\.tv_in1k\.safetensors"):
        PretrainedEmbedder("vgg16", weights_directory=str(tmp_path))


def test_embedder_suggests_convnext_tiny_if_convnext_small_cannot_be_downloaded(monkeypatch):
    def raise_connection_error(*arguments):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    with pytest.raises(sarjax.SarjaxError, match=r"timm/convnext_small\.fb_in1k.*config\.embedding\.convnext='tiny'"):
        PretrainedEmbedder("convnext_small")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("convnext", r"config\.embedding\.convnext must be small, tiny or empty, got 'foo'"),
        ("despeckle", r"config\.embedding\.despeckle must be one of lee, bilateral, none, got 'foo'"),
    ],
)
def test_create_embedders_names_the_invalid_setting(name, message):
    settings = create_tiny_ensemble_config().embedding
    settings[name] = "foo"
    with pytest.raises(sarjax.SarjaxError, match=message):
        create_embedders(settings)


def test_preprocess_images_maps_two_bands_and_their_mean_to_rgb():
    ramps = np.stack(np.mgrid[:75, :75], -1)[None].astype(np.float32)  # the row index and the column index
    rgb = np.asarray(preprocess_images(ramps, "none"))[0] * IMAGENET_STD + IMAGENET_MEAN
    corners = rgb[[0, -1, 0, -1], [0, 0, -1, -1]]
    np.testing.assert_allclose(corners, [[0, 0, 0], [1, 0, 0.5], [0, 1, 0.5], [1, 1, 1]], atol=1e-5)
