import flax.linen as nn
import numpy as np
import pytest

from sarjax.training.saliency import compute_grad_cam
from tests.helpers import create_random_variables


class AveragePoolingNetwork(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.Conv(3, (1, 1))(x).mean((1, 2)))


def test_compute_grad_cam_equals_the_class_activation_map_after_average_pooling():
    model, images = AveragePoolingNetwork(), np.random.default_rng(0).normal(size=(2, 8, 8, 2)).astype(np.float32)
    variables = create_random_variables(model, images.shape)
    conv, dense = variables["params"]["Conv_0"], variables["params"]["Dense_0"]
    expected = np.maximum((images[1] @ conv["kernel"][0, 0] + conv["bias"]) @ dense["kernel"][:, 1], 0)
    saliency = compute_grad_cam(model, variables, images, np.array([0, 1]))
    assert saliency[1] == pytest.approx(expected / expected.max(), abs=1e-5)
