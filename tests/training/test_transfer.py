import jax
import numpy as np

from sarjax.models import ResNet
from sarjax.training.imagenet import IMAGENET_MEAN, IMAGENET_STD
from sarjax.training.transfer import convert_imagenet_weights, replace_leaves
from tests.helpers import create_random_variables


def test_convert_imagenet_weights_folds_the_input_normalization_into_the_first_layer():
    model, image = ResNet(3, depth=18), np.random.default_rng(0).random((1, 32, 32, 3), np.float32)
    variables = create_random_variables(model, image.shape)

    @jax.jit
    def apply_stem(variables, image):
        _, captured = model.apply(variables, image, capture_intermediates=lambda layer, _: layer.name == "stem")
        return jax.tree.leaves(captured)[0][:, 2:-2, 2:-2]  # the pixels that padding does not affect

    folded_variables = replace_leaves(variables, convert_imagenet_weights(variables, stretched_input=True).leaves)
    expected = apply_stem(variables, (image - IMAGENET_MEAN) / IMAGENET_STD)
    np.testing.assert_allclose(apply_stem(folded_variables, image), expected, atol=1e-4)
