import jax
import numpy as np
import pytest

import sarjax
from sarjax.models import AlexNet, Compact, HogSiam
from sarjax.training.step import Recipe, initial_state, predict_step, train_step
from tests.custom_code import Net
from tests.helpers import create_random_variables, create_tiny_network_config, read_csv


def train_and_read_losses(precision, run_directory):
    config = sarjax.override(create_tiny_network_config(), {"train.precision": precision, "train.epochs": 20})
    sarjax.train(config, workdir=run_directory)
    return np.array([float(row["loss"]) for row in read_csv(run_directory / "metrics.csv")])


def test_train_in_bfloat16_follows_the_loss_curve_of_float32(tmp_path):
    expected = train_and_read_losses("float32", tmp_path / "float32")
    losses = train_and_read_losses("bfloat16", tmp_path / "bfloat16")
    assert 0 < np.abs(losses - expected).mean() < 0.05
    assert losses[-5:].mean() < 0.8 * losses[0]
    assert {leaf.dtype.name for leaf in jax.tree.leaves(sarjax.load(tmp_path / "bfloat16").variables)} == {"float32"}


@pytest.mark.parametrize("model_class", [HogSiam, AlexNet, Net])
def test_train_step_convolves_in_bfloat16_without_changing_the_types_of_the_state(model_class):
    recipe = Recipe(model_class(3), precision="bfloat16")
    state = initial_state.eval_shape(recipe, 64, 0, 10)
    batch = {"image": np.zeros((2, 64, 64, 2), np.float16), "label": np.arange(2), "slot": np.arange(2)}
    lowered = jax.jit(train_step, static_argnums=0).lower(recipe, state, batch)
    convolutions = [line for line in lowered.as_text().splitlines() if "stablehlo.convolution" in line]
    assert {line.endswith("xbf16>") for line in convolutions} == {True}
    next_state, _ = lowered.out_info
    assert [leaf.dtype for leaf in jax.tree.leaves(next_state)] == [leaf.dtype for leaf in jax.tree.leaves(state)]


def test_predict_step_requests_the_highest_matmul_precision():
    model, images = Compact(3, widths=(4, 8)), np.zeros((2, 32, 32, 2), np.float32)
    program = predict_step.lower(model, False, create_random_variables(model, images.shape), images).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line or "convolution" in line]
    assert {"HIGHEST" in line for line in products} == {True}
