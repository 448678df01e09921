"""The pure functions of one training step and one prediction step. They run unchanged on CPU, GPU and TPU."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from sarjax.ops import augment, flips
from sarjax.ops.precision import with_full_precision
from sarjax.training.forward import ForwardOutput, Variables, forward, initialize_variables
from sarjax.training.losses import Loss, add_label_smoothing, compute_size_loss, cross_entropy

__all__ = ["Recipe", "TrainState", "initial_state", "predict_step", "train_step"]

Batch = Mapping[str, Any]
"""The arrays of one training batch by name, as `train_step` documents them."""
type Optimizer = optax.GradientTransformation | Callable[..., optax.GradientTransformation]


class Precision(enum.StrEnum):
    """The values of `Recipe.precision`."""

    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"


class TrainState(NamedTuple):
    """The arrays that one training step passes to the next. `initial_state` creates it.

    Attributes:
        step: The number of completed steps, an int32 scalar.
        total_steps: The length of the learning-rate schedule, an int32 scalar. It is not a field of `Recipe`, so that
            folds of different sizes share one compiled step.
        key: The data of a random key (`jax.random.key_data`). It is constant: each step folds its number into it.
        params: The model's `params` collection.
        batch_stats: The model's `batch_stats` collection, which is empty if it has no batch normalisation.
        opt_state: The state of the Optax optimiser.
        other_collections: The model's remaining collections by name. Training does not change them.
    """

    step: Array
    total_steps: Array
    key: Array
    params: dict[str, Any]
    batch_stats: dict[str, Any]
    opt_state: optax.OptState
    other_collections: Variables | tuple[()] = ()

    @property
    def variables(self) -> dict[str, Any]:
        """All of the model's collections, as `model.apply` and `predict_step` take them."""
        return {"params": self.params, "batch_stats": self.batch_stats, **dict(self.other_collections)}


def compute_accuracy(logits: Array, labels: Array) -> Array:
    """Compute the fraction of rows of `logits` whose maximum is at the index in `labels`."""
    return jnp.mean(logits.argmax(-1) == labels)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The static configuration of `train_step`. It is hashable, so it can be a static argument of `jax.jit`.

    Attributes:
        model: A Flax module that maps images `[batch, height, width, bands]` to logits, or to logits and a dict of
            intermediates.
        learning_rate: The constant learning rate, or with `cosine` its peak.
        cosine: Whether the learning rate rises linearly from 0 over the first 10% of `TrainState.total_steps`, and
            then decays to 0 along a cosine.
        weight_decay: The coefficient of the optimiser's weight decay.
        flip: Whether to flip each image at random (see `sarjax.ops.augment`).
        shift: The maximum random translation of each image, in pixels.
        loss: A function from logits `[batch, classes]` and labels `[batch]` to the losses `[batch]`. The default is
            the softmax cross-entropy.
        accuracy: A function from logits and labels to the scalar metric that `train_step` reports.
        label_smoothing: The fraction of each label that is distributed uniformly over all classes.
        optimizer: An Optax transformation, which is used as it is, or a function that returns one. If the function has
            parameters, it gets the current learning rate as its first argument, and `weight_decay` if it has that
            parameter. None selects AdamW, with weight decay only on parameters of two or more axes.
        frozen: The paths of the parameters that are not updated, such as `"backbone/stem/kernel"`. If there are any,
            the model runs in inference mode: its batch statistics are constant, and dropout is off.
        precision: The type that the model computes in, `"float32"` or `"bfloat16"`. The parameters, the batch
            statistics and the loss remain float32.
        code: A hash of the user's source code. It is only a key of the compilation cache, so that a function whose
            constants have changed is compiled again.

    References:
        Loshchilov and Hutter (2019), Decoupled Weight Decay Regularization.
    """

    model: nn.Module
    learning_rate: float = 1e-4
    cosine: bool = False
    weight_decay: float = 0.0
    flip: bool = False
    shift: int = 0
    loss: Loss = cross_entropy
    accuracy: Callable[[Array, Array], Array] = compute_accuracy
    label_smoothing: float = 0.0
    optimizer: Optimizer | None = None
    frozen: frozenset[str] = frozenset()
    precision: Precision | str = "float32"
    code: str = ""

    def build_optimizer(self, step: Array, total_steps: Array) -> optax.GradientTransformation:
        """Build the Optax transformation for the update number `step`, counted from 0, of `total_steps`."""
        # Optax needs a static length, so the schedule has 1000 steps, and is sampled at the midpoint of each update.
        schedule = optax.warmup_cosine_decay_schedule(0.0, 1.0, 100, 1000) if self.cosine else lambda _: 1.0

        def compute_learning_rate(step: Any) -> Any:
            return self.learning_rate * schedule(1000 * (step + 0.5) / total_steps)

        if self.optimizer is None:
            select_kernels = functools.partial(jax.tree.map, lambda param: param.ndim > 1)
            return optax.adamw(compute_learning_rate, weight_decay=self.weight_decay, mask=select_kernels)
        if isinstance(self.optimizer, optax.GradientTransformation):
            return self.optimizer
        parameters = inspect.signature(self.optimizer).parameters
        options = {"weight_decay": self.weight_decay} if "weight_decay" in parameters else {}
        return self.optimizer(compute_learning_rate(step), **options) if parameters else self.optimizer()


@functools.partial(jax.jit, static_argnames=("recipe", "size", "bands"))
def initial_state(recipe: Recipe, size: int, seed: int, total_steps: int, bands: int = 2) -> TrainState:
    """Initialise the model's variables and the optimiser's state.

    The function is jitted. `seed` and `total_steps` may be traced, so `jax.vmap` can initialise several seeds at once.

    Args:
        recipe: The model and the optimiser.
        size: The height and width of the images, in pixels.
        seed: The seed of the initial parameters, and of the augmentation and dropout of all steps.
        total_steps: The length of the learning-rate schedule.
        bands: The number of bands of the images.

    Returns:
        The state at step 0.
    """
    init_key, train_key = jax.random.split(jax.random.key(seed))
    variables = initialize_variables(recipe.model, init_key, jnp.zeros((1, size, size, bands)))
    params, batch_stats = variables.pop("params"), variables.pop("batch_stats", {})
    step, step_count = jnp.zeros((), jnp.int32), jnp.asarray(total_steps, jnp.int32)
    opt_state = recipe.build_optimizer(step, step_count).init(params)
    return TrainState(step, step_count, jax.random.key_data(train_key), params, batch_stats, opt_state, variables)


initialize_state_unoptimized = jax.jit(
    inspect.unwrap(initial_state),
    static_argnames=("recipe", "size", "bands"),
    compiler_options={"xla_backend_optimization_level": 0},  # it runs once, so optimisation costs more than it saves
)
"""`initial_state`, compiled in about half the time. JAX does not allow it inside another transformation."""


def train_step(
    recipe: Recipe, state: TrainState, batch: Batch, axis_name: str | None = None
) -> tuple[TrainState, Array]:
    """Augment one batch, and update the parameters by the gradient of its loss.

    The objective is the weighted mean loss of the N examples, plus a Huber loss on the logarithms of the ship sizes
    if both the batch and the model's intermediates have `ship_size`:

        (1 / N) · Σᵢ weight[i] · recipe.loss(logits, label)[i] + size loss

    If the model returns `head_logits` `[heads, batch, classes]`, the loss is also averaged over the heads. The random
    keys depend only on `state.key`, `state.step` and `slot`, so a resumed run repeats them exactly.

    A batch has these arrays:

    - `image` `[batch, size, size, bands]`: the images.
    - `label` `[batch]`: the class indices.
    - `slot` `[batch]`: each example's index in the global batch of all devices. It seeds the example's
      augmentation, which is therefore independent of the number of devices.
    - `weight` `[batch]`, optional: the weight of each example's loss.
    - `ship_size` `[batch, 2]`, optional: lengths and widths in metres, with NaN where they are unknown.

    The function is not compiled. Use `jax.jit(train_step, static_argnums=0)`, or for several devices
    `jax.pmap(functools.partial(train_step, recipe, axis_name="devices"), "devices")`.

    Args:
        recipe: The model, the loss, the augmentation and the optimiser.
        state: The result of `initial_state` or of the previous step.
        batch: The arrays that are listed above, by name.
        axis_name: The `pmap` axis over which gradients, batch statistics and metrics are averaged, or None.

    Returns:
        The next state, and an array `[loss, accuracy]` of the batch before the update. That loss excludes the size
        loss.

    Raises:
        KeyError: If `batch` lacks a required array.
    """
    augment_key, dropout_key = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step))
    images = batch["image"].astype(jnp.float32)
    if recipe.flip or recipe.shift:
        images = _augment_batch(recipe, augment_key, batch["slot"], images)
    compute_losses = add_label_smoothing(recipe.loss, recipe.label_smoothing)

    def compute_objective(params: dict[str, Any]) -> tuple[Array, tuple[Array, ForwardOutput]]:
        params, inputs = _cast_floats((_restore_frozen(params, state.params, recipe.frozen), images), recipe.precision)
        key = None if recipe.frozen else jax.random.fold_in(dropout_key, batch["slot"][0])
        output = forward(recipe.model, state._replace(params=params).variables, inputs, key, axis_name)
        output = _cast_floats(output, Precision.FLOAT32)
        weights = batch.get("weight", 1.0)
        loss = compute_batch_loss(output.logits, output.intermediates, batch["label"], compute_losses, weights)
        if "ship_size" in batch and "ship_size" in output.intermediates:
            return loss + compute_size_loss(output.intermediates["ship_size"], batch["ship_size"]), (loss, output)
        return loss, (loss, output)

    gradients, (loss, output) = jax.grad(compute_objective, has_aux=True)(state.params)
    metrics = jnp.stack([loss, recipe.accuracy(output.logits, batch["label"])])
    if axis_name is not None:
        gradients, metrics = jax.lax.pmean((gradients, metrics), axis_name)
    optimizer = recipe.build_optimizer(state.step, state.total_steps)
    updates, opt_state = optimizer.update(gradients, state.opt_state, state.params)
    params = _restore_frozen(optax.apply_updates(state.params, updates), state.params, recipe.frozen)
    next_state = state._replace(step=state.step + 1, params=params, batch_stats=output.batch_stats, opt_state=opt_state)
    return next_state, metrics


@functools.partial(jax.jit, static_argnames=("model", "flip", "code"))
@with_full_precision
def predict_step(
    model: nn.Module, flip: bool, variables: Variables, images: Array, code: str = ""
) -> tuple[Array, Array]:
    """Compute the class probabilities, softmax(logits), and the embeddings of a batch.

    The function is jitted, and multiplies in full float32 on every device.

    Args:
        model: A Flax classifier, as in `Recipe`. It runs in inference mode.
        flip: Whether to average both results over the four `sarjax.ops.flips` of each image.
        variables: The model's variables, such as `TrainState.variables`.
        images: An array of shape `[batch, height, width, bands]`.
        code: A key of the compilation cache, as in `Recipe`.

    Returns:
        The probabilities `[batch, classes]` and the embeddings `[batch, features]`. An embedding is the intermediate
        named `embedding`, or else the input of the `Dense` layer that computes the logits.
    """

    def predict_batch(images: Array) -> tuple[Array, Array]:
        output = forward(model, variables, images)
        return jax.nn.softmax(output.logits), output.intermediates["embedding"].reshape(len(images), -1)

    if not flip:
        return predict_batch(images)
    probabilities, embeddings = jax.lax.map(predict_batch, flips(images))
    return probabilities.mean(0), embeddings.mean(0)


def compute_batch_loss(
    logits: Array,
    intermediates: Mapping[str, Array],
    labels: Array,
    loss: Loss = cross_entropy,
    weights: Array | float = 1.0,
) -> Array:
    """Compute the mean of `weights * loss` over the examples, and over the heads if there are `head_logits`."""
    if "head_logits" in intermediates:
        return jnp.mean(weights * jax.vmap(loss, (0, None))(intermediates["head_logits"], labels))
    return jnp.mean(weights * loss(logits, labels))


def format_leaf_path(path: jax.tree_util.KeyPath) -> str:
    """Format the path of a pytree's leaf, as in `backbone/stem/kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _augment_batch(recipe: Recipe, key: Array, slots: Array, images: Array) -> Array:
    def augment_image(slot: Array, image: Array) -> Array:
        return augment(jax.random.fold_in(key, slot), image, flip=recipe.flip, shift=recipe.shift)

    return jax.vmap(augment_image)(slots, images)


def _restore_frozen(params: optax.Params, original_params: optax.Params, frozen: frozenset[str]) -> dict[str, Any]:
    """Return `params`, with the leaves whose paths are in `frozen` taken from `original_params`."""
    return jax.tree.map_with_path(
        lambda path, param, original: original if format_leaf_path(path) in frozen else param, params, original_params
    )


def _cast_floats[Tree](tree: Tree, dtype: str) -> Tree:
    def cast_leaf(leaf: object) -> object:
        return leaf.astype(dtype) if isinstance(leaf, Array) and jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast_leaf, tree)
