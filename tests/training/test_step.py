import jax
import numpy as np
import optax

from sarjax.models import Compact
from sarjax.training.step import Recipe, compute_batch_loss, initial_state, initialize_state_unoptimized, train_step


def assert_trees_close(actual, expected, atol):
    jax.tree.map(lambda *leaves: np.testing.assert_allclose(*leaves, atol=atol), actual, expected)


def test_train_step_applies_adam_to_the_gradient_of_the_loss():
    recipe = Recipe(Compact(2, widths=(4,), dropout=0.0), learning_rate=0.01)
    state = initial_state(recipe, 32, 0, 10)
    images, labels = np.random.default_rng(0).random((4, 32, 32, 2), np.float32), np.array([0, 1, 1, 0])

    def compute_loss(params):
        variables = state.variables | {"params": params}
        outputs, _ = recipe.model.apply(variables, images, train=True, mutable=["batch_stats"])
        return compute_batch_loss(*outputs, labels)

    @jax.jit
    def apply_adam(params):
        adam = optax.adam(0.01)
        updates, _ = adam.update(jax.grad(compute_loss)(params), adam.init(params))
        return optax.apply_updates(params, updates)

    batch = {"image": images, "label": labels, "slot": np.arange(4)}
    next_state, _ = jax.jit(train_step, static_argnums=0)(recipe, state, batch)
    assert_trees_close(next_state.params, apply_adam(state.params), atol=1e-6)


def test_initial_state_under_vmap_equals_the_unoptimized_initialization():
    recipe = Recipe(Compact(2, widths=(4,)))
    states = jax.vmap(lambda seed: initial_state(recipe, 32, seed, 10))(np.arange(2))
    second_state = jax.tree.map(lambda leaf: leaf[1], states)
    assert_trees_close(second_state, initialize_state_unoptimized(recipe, 32, 1, 10), atol=1e-7)
