"""The learner `mlp`: the multilayer perceptron of Jafari et al. (2023)."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.classifiers.network import map_batches
from sarjax.ops.precision import with_full_precision
from sarjax.training.losses import cross_entropy

_BATCH_SIZE = 32
_PADDING_MULTIPLE = 1024  # of the row count, so that data sets of similar size share one compilation

type _Params = dict[str, dict[str, jax.Array]]
type _LoopState = tuple[_Params, optax.OptState]


class MLP(nn.Module):
    """A perceptron with one hidden layer, which returns [samples, classes] logits.

    The logit of class 0 is fixed at 0, so for two classes the output layer is the paper's single sigmoid unit.
    """

    num_classes: int
    hidden_size: int
    dropout_rate: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = nn.relu(nn.Dense(self.hidden_size, name="hidden")(x))
        x = nn.Dropout(self.dropout_rate, deterministic=not train)(x)
        logits = nn.Dense(self.num_classes - 1, name="output")(x)
        return jnp.pad(logits, ((0, 0), (1, 0)))


def fit_mlp(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Return the trained parameters as `hidden_kernel`, `hidden_bias`, `output_kernel` and `output_bias`."""
    sample_count = len(examples.y)
    weights = np.ones(sample_count) if examples.weights is None else examples.weights
    padding = (0, -sample_count % _PADDING_MULTIPLE)
    params = _train_mlp(
        MLP(examples.class_count, settings["hidden"], settings["dropout"]),
        x=np.pad(examples.x, (padding, (0, 0))),
        y=np.pad(examples.y, padding),
        weights=np.pad(weights, padding),
        sample_count=sample_count,
        step_count=settings["epochs"] * math.ceil(sample_count / _BATCH_SIZE),
        learning_rate=settings["learning_rate"],
        l2_penalty=settings["l2"],
        seed=examples.seed,
    )
    return flatten_dict(jax.device_get(params), sep="_")


def predict_mlp(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] probabilities."""
    nested_arrays = unflatten_dict(arrays, sep="_")
    params = {layer: nested_arrays[layer] for layer in ("hidden", "output")}
    hidden_size, output_size = params["output"]["kernel"].shape
    predict_batch = functools.partial(_compute_probabilities, MLP(output_size + 1, hidden_size), params)
    batches = (x[start : start + _PADDING_MULTIPLE] for start in range(0, len(x), _PADDING_MULTIPLE))
    return map_batches(predict_batch, batches, _PADDING_MULTIPLE)


@functools.partial(jax.jit, static_argnums=0)
@with_full_precision
def _compute_probabilities(model: MLP, params: _Params, x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jnp.asarray(model.apply({"params": params}, x)))


@functools.partial(jax.jit, static_argnums=0)
def _train_mlp(
    model: MLP,
    *,
    x: jax.Array,
    y: jax.Array,
    weights: jax.Array,
    sample_count: int,
    step_count: int,
    learning_rate: float,
    l2_penalty: float,
    seed: int,
) -> _Params:
    """Run Adam with a linear decay to 0, on batches drawn with replacement from the first `sample_count` rows."""
    init_key, train_key = jax.random.split(jax.random.key(seed))
    # `optax.linear_schedule` needs a static step count, which would recompile for every data set.
    optimizer = optax.adam(lambda step: learning_rate * (1 - step / step_count))

    def compute_loss(params: _Params, indices: jax.Array, dropout_key: jax.Array) -> jax.Array:
        logits = model.apply({"params": params}, x[indices], train=True, rngs={"dropout": dropout_key})
        data_loss = jnp.mean(weights[indices] * cross_entropy(jnp.asarray(logits), y[indices]))
        return data_loss + l2_penalty * jnp.sum(params["hidden"]["kernel"] ** 2)

    def train_step(step: jax.Array, state: _LoopState) -> _LoopState:
        params, opt_state = state
        batch_key, dropout_key = jax.random.split(jax.random.fold_in(train_key, step))
        indices = jax.random.randint(batch_key, (_BATCH_SIZE,), 0, sample_count)
        updates, opt_state = optimizer.update(jax.grad(compute_loss)(params, indices, dropout_key), opt_state)
        return optax.apply_updates(params, updates), opt_state

    initial_params = model.init(init_key, x[:1])["params"]
    params, _ = jax.lax.fori_loop(0, step_count, train_step, (initial_params, optimizer.init(initial_params)))
    return params
