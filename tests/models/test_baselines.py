import jax
import numpy as np
import pytest

from sarjax.models import BASELINES, ConvNeXt, DenseNet, HogSiam, ResNet, ShipFinder

# From torchvision and timm, for RGB images and 1,000 classes.
STANDARD_PARAMETER_COUNTS = {
    "resnet18": 11_689_512,
    "resnet34": 21_797_672,
    "resnet50": 25_557_032,
    "densenet121": 7_978_856,
    "densenet161": 28_681_000,
    "vgg16": 138_357_544,
    "mobilenet_v2": 3_504_872,
    "alexnet": 61_100_840,
}
# From Table 2 of Xie et al. (2023), which prints the count of `siamese_mul` in MobileNet's row.
PUBLISHED_PARAMETER_COUNTS = {
    "vit": 12.76e6,
    "resnet50_vit": 9.95e6,
    "siamese_mul": 5.64e6,
    "siamese_bilinear": 1.97e6,
}


def trace_model(model, band_count):
    """Return the shapes of the model's output and variables, for two 64×64 images."""
    return jax.eval_shape(model.init_with_output, jax.random.key(0), np.zeros((2, 64, 64, band_count), np.float32))


def count_parameters(model, band_count):
    """Return the parameter count of a classifier, after checking the shapes of its outputs."""
    (logits, intermediates), variables = trace_model(model, band_count)
    assert logits.shape == (2, model.num_classes)
    assert intermediates["embedding"].ndim == 2
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


@pytest.mark.parametrize(("name", "expected"), STANDARD_PARAMETER_COUNTS.items())
def test_baseline_has_the_standard_parameter_count(name, expected):
    assert count_parameters(BASELINES[name](1000), 3) == expected


@pytest.mark.parametrize(("name", "expected"), PUBLISHED_PARAMETER_COUNTS.items())
def test_baseline_has_the_papers_parameter_count(name, expected):
    assert count_parameters(BASELINES[name](4), 2) == pytest.approx(expected, rel=0.005)


def test_convnext_small_has_the_standard_parameter_count():
    assert count_parameters(ConvNeXt(1000), 3) == 50_223_688


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ResNet(2, depth=101), "depth must be one of 18, 34, 50, got 101"),
        (DenseNet(2, depth=169), "depth must be one of 121, 161, got 169"),
        (ConvNeXt(2, size="base"), "size must be one of tiny, small, got 'base'"),
        (HogSiam(2, bands="red"), "bands must be one of both, co, cross, got 'red'"),
        (HogSiam(2, bands="cross"), r"bands='cross' selects no band of images with shape \(2, 64, 64, 1\)"),
        (HogSiam(2, levels=(3,)), r"levels must contain 1, 2 or both, got \(3,\)"),
        (ShipFinder(blocks=(1,)), "widths and blocks must have the same length"),
    ],
)
def test_network_rejects_an_invalid_field(model, message):
    with pytest.raises(ValueError, match=message):
        trace_model(model, 1)


@pytest.mark.parametrize("default", [HogSiam.bands, ConvNeXt.size])
def test_network_option_defaults_are_plain_strings(default):
    assert type(default) is str
