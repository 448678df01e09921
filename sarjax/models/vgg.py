"""VGG16 and AlexNet, with the layers of torchvision's implementations."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from sarjax.models.kernels import max_pool
from sarjax.models.layers import Conv, Dense, Network, Outputs, relu

_VGG_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels and layer count


class VGG16(Network):
    """The VGG16 classifier (configuration D). Adaptive average pooling to 7×7 precedes its dense layers.

    Attributes:
        num_classes: The number of classes.
        axis_name: Unused, since the network has no batch normalisation.

    References:
        Simonyan and Zisserman (2015), Very Deep Convolutional Networks for Large-Scale Image Recognition.
    """

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`, at least 32 pixels high and wide.
            train: Whether to apply dropout at a rate of 0.5.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, 4096]`, the activations of the
            second dense layer.
        """
        for stage, (width, layer_count) in enumerate(_VGG_STAGES, 1):
            for layer in range(1, layer_count + 1):
                x = relu(Conv(width, train=train, name=f"conv{stage}_{layer}")(x))
            x = max_pool(x, 2, train=train)
        return _apply_dense_head(x, 7, self.num_classes, train)


class AlexNet(Network):
    """The AlexNet classifier, in its single-tower form. Adaptive average pooling to 6×6 precedes its dense layers.

    Attributes:
        num_classes: The number of classes.
        axis_name: Unused, since the network has no batch normalisation.

    References:
        Krizhevsky et al. (2012), ImageNet Classification with Deep Convolutional Neural Networks.
    """

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Outputs:
        """Classify images.

        Args:
            x: Images of shape `[batch, height, width, bands]`, at least 63 pixels high and wide.
            train: Whether to apply dropout at a rate of 0.5.

        Returns:
            The logits `[batch, num_classes]`, and a dict with `embedding` `[batch, 4096]`, the activations of the
            second dense layer.
        """
        x = max_pool(relu(Conv(64, 11, 4, padding=2, train=train, name="conv1")(x)), 3, train=train)
        x = max_pool(relu(Conv(192, 5, train=train, name="conv2")(x)), 3, train=train)
        for layer, width in enumerate((384, 256, 256), 3):
            x = relu(Conv(width, train=train, name=f"conv{layer}")(x))
        return _apply_dense_head(max_pool(x, 3, train=train), 6, self.num_classes, train)


def _apply_dense_head(x: Array, pooled_size: int, num_classes: int, train: bool) -> Outputs:
    row_pooling, column_pooling = (_build_pooling_matrix(size, pooled_size).astype(x.dtype) for size in x.shape[1:3])
    x = jnp.einsum("nhwc,ih,jw->ncij", x, row_pooling, column_pooling)  # channels first, as PyTorch flattens them
    x = x.reshape(x.shape[0], -1)
    for name in ("fc1", "fc2"):
        x = nn.Dropout(0.5, deterministic=not train)(relu(Dense(4096, name=name)(x)))
    return Dense(num_classes, name="classifier")(x), {"embedding": x}


def _build_pooling_matrix(input_size: int, output_size: int) -> np.ndarray:
    """Return the `[output_size, input_size]` matrix of PyTorch's adaptive average pooling along one axis."""
    cell, pixel = np.ogrid[:output_size, :input_size]
    start, stop = cell * input_size // output_size, np.ceil((cell + 1) * input_size / output_size)
    is_in_cell = (pixel >= start) & (pixel < stop)
    return is_in_cell / is_in_cell.sum(1, keepdims=True)
