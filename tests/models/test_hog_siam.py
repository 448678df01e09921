import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from sarjax.models import HogSiam
from sarjax.ops import grouped_bilinear_pool
from sarjax.training.step import compute_batch_loss
from tests.helpers import create_random_variables

MODEL = HogSiam(4)
IMAGES = np.random.default_rng(0).random((5, 64, 64, 2)).astype(np.float32)
apply_model = jax.jit(MODEL.apply)


@pytest.fixture(scope="module")
def variables():
    return create_random_variables(MODEL, IMAGES.shape)


@pytest.fixture(scope="module")
def outputs(variables):
    """The logits and the intermediates of `IMAGES`."""
    return jax.device_get(apply_model(variables, IMAGES))


def apply_dense(params, x):
    return x @ params["kernel"] + params["bias"]


def test_hog_siam_has_the_expected_parameter_count(variables):
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == 7_804_612


def test_hog_siam_returns_intermediates_of_the_documented_shapes(outputs):
    assert {name: value.shape for name, value in outputs[1].items()} == {
        "hog": (5, 2, 216),
        "maps1": (5, 2, 16, 16, 256),
        "maps2": (5, 2, 8, 8, 512),
        "pooled1": (3, 5, 2048),
        "pooled2": (3, 5, 4096),
        "hog1": (5, 64),
        "hog2": (5, 64),
        "fused": (6, 5, 128),
        "head_logits": (6, 5, 4),
        "embedding": (5, 512),
    }


def test_hog_siam_fuses_pooled_and_hog_features_as_in_the_paper(variables, outputs):
    params, intermediates = variables["params"], outputs[1]
    pooled = grouped_bilinear_pool(intermediates["maps2"][:, 0], intermediates["maps2"][:, 1])
    co_hog, cross_hog = intermediates["hog"].swapaxes(0, 1)
    weights = params["hog2"]["weights"]["kernel"].reshape(216, 64, 216)
    hog_features = np.einsum("ni,ikj,nj->nk", co_hog, weights, cross_hog, optimize=True) + params["hog2"]["bias"]
    expected = np.hstack([apply_dense(params["projection2"], pooled), hog_features])
    np.testing.assert_allclose(intermediates["fused"][5], expected, atol=1e-5)


def test_hog_siam_averages_the_logits_of_its_heads(variables, outputs):
    logits, intermediates = outputs
    head_logits = apply_dense(variables["params"]["classifier"], intermediates["fused"])
    np.testing.assert_allclose(logits, head_logits.mean(0), atol=1e-5)


def test_compute_batch_loss_averages_the_losses_of_the_heads(variables, outputs):
    head_logits = apply_dense(variables["params"]["classifier"], outputs[1]["fused"])
    labels = np.array([0, 1, 2, 3, 0])
    expected = -log_softmax(head_logits, -1)[:, range(5), labels].mean()
    assert compute_batch_loss(*outputs, labels) == pytest.approx(expected, rel=1e-5)


def test_hog_siam_predicts_independently_of_the_batch(variables, outputs):
    (expected,) = jax.jit(jax.vmap(lambda image: MODEL.apply(variables, image[None])[0][0]))(IMAGES[:1])
    np.testing.assert_allclose(outputs[0][0], expected, atol=1e-5)
    large_batch = np.concatenate([IMAGES[:1], np.random.default_rng(1).random((36, 64, 64, 2), np.float32) * 9])
    np.testing.assert_allclose(apply_model(variables, large_batch)[0][0], expected, atol=1e-5)


def test_hog_siam_exports_with_a_symbolic_batch_size(variables, outputs):
    shape = (*jax.export.symbolic_shape("batch"), 64, 64, 2)
    compute_logits = jax.jit(lambda variables, images: MODEL.apply(variables, images)[0])
    exported = jax.export.export(compute_logits)(variables, jax.ShapeDtypeStruct(shape, np.float32))
    np.testing.assert_allclose(exported.call(variables, IMAGES[:3]), outputs[0][:3], atol=1e-5)


def test_hog_siam_on_one_band_equals_the_co_polarized_network():
    co_model = HogSiam(4, bands="co", levels=(1,))
    variables = create_random_variables(co_model, IMAGES.shape)
    logits = jax.jit(HogSiam(4, levels=(1,)).apply)(variables, IMAGES[..., :1])[0]
    np.testing.assert_allclose(logits, jax.jit(co_model.apply)(variables, IMAGES)[0], atol=1e-6)


def test_hog_siam_has_finite_gradients_on_an_all_zero_chip(variables):
    def compute_loss(params, images):
        params = jax.tree.map(lambda leaf: leaf * (leaf.ndim > 1), params)  # without biases, all feature maps are 0
        outputs, _ = MODEL.apply(variables | {"params": params}, images, train=True, mutable=["batch_stats"])
        return compute_batch_loss(*outputs, np.array([1]))

    gradients = jax.jit(jax.grad(compute_loss, (0, 1)))(variables["params"], np.zeros((1, 64, 64, 2), np.float32))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize(
    ("options", "fused_shape"),
    [
        ({"use_hog": False}, (6, 5, 64)),
        ({"levels": (1,)}, (3, 5, 128)),
        ({"bands": "cross"}, (2, 5, 128)),
        ({"group_size": 4}, (6, 5, 128)),
    ],
)
def test_hog_siam_ablation_has_the_expected_heads(options, fused_shape):
    (_, intermediates), _ = jax.eval_shape(HogSiam(4, **options).init_with_output, jax.random.key(0), IMAGES)
    assert intermediates["fused"].shape == fused_shape
