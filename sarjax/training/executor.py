"""Compilation and execution of the train step, on one device or on several."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sarjax.training.step import Batch, Recipe, TrainState, initialize_state_unoptimized, train_step

STEPS_PER_CALL = 16
"""The number of steps in one compiled call. It saves kernel launches on an accelerator, and page faults on CPU."""
_AXIS_NAME = "devices"


def run_train_steps(
    recipe: Recipe, state: TrainState, batches: Batch, step_count: Array, axis_name: str | None = None
) -> tuple[TrainState, Array]:
    """Apply `train_step` to the first `step_count` of `batches`, which are stacked along a new first axis.

    Returns:
        The final state, and a row `[loss, accuracy]` for each stacked batch. Rows after `step_count` are 0.
    """

    def run_step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        state, metrics = carry
        state, step_metrics = train_step(recipe, state, jax.tree.map(lambda x: x[index], batches), axis_name)
        return state, metrics.at[index].set(step_metrics)

    batch_count = len(batches["slot"])
    carry = state, jnp.zeros((batch_count, 2))
    return run_step(jnp.array(0), carry) if batch_count == 1 else jax.lax.fori_loop(0, step_count, run_step, carry)


class TrainStepExecutor:
    """Runs the train step: under `jit` on one device, and under `pmap` on the devices of one or more processes.

    Attributes:
        recipe: The static configuration of the step.
        replica_count: The number of this process's devices under `pmap`, or None under `jit`.
        steps_per_call: The maximum number of batches that `run` takes.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.replica_count = jax.local_device_count() if jax.device_count() > 1 else None
        # On CPU, XLA runs the gradient of `nn.Conv` 30 times slower inside a loop. The built-in layers avoid that.
        is_user_model = not type(recipe.model).__module__.startswith("sarjax.")
        self.steps_per_call = 1 if is_user_model and jax.default_backend() == "cpu" else STEPS_PER_CALL
        if self.replica_count:
            run_steps = functools.partial(run_train_steps, recipe, axis_name=_AXIS_NAME)
            self._run_steps = jax.pmap(run_steps, _AXIS_NAME, donate_argnums=0)
        else:
            self._run_steps = jax.jit(functools.partial(run_train_steps, recipe), donate_argnums=0)

    def create_state_and_compile(
        self,
        size: int,
        seed: int,
        total_steps: int,
        band_count: int,
        example_batch: Batch,
        background_task: Callable[[], object] = lambda: None,
    ) -> TrainState:
        """Create the initial state, compile the step and run a task concurrently, since each uses about one core.

        Args:
            size: The height and width of the images, in pixels.
            seed: The seed of the state.
            total_steps: The length of the learning-rate schedule.
            band_count: The number of bands of the images.
            example_batch: A batch with the shapes and types of the training batches.
            background_task: A function to call on the caller's thread.

        Returns:
            The state at step 0, not yet replicated.
        """
        arguments = self.recipe, size, seed, total_steps, band_count
        with ThreadPoolExecutor(2) as pool:
            if not self.replica_count:
                state_shapes = initialize_state_unoptimized.eval_shape(*arguments)
                lowered = self._run_steps.lower(state_shapes, *self._stack_batches([example_batch]))
                pool.submit(lowered.compile)  # an error is ignored here, because the first step raises it again
            state_future = pool.submit(initialize_state_unoptimized, *arguments)
            background_task()
            return state_future.result()

    def run(self, state: TrainState, batches: Sequence[Batch]) -> tuple[TrainState, np.ndarray]:
        """Run one step on each batch.

        Args:
            state: The result of `replicate_to_devices` or of the previous call. Its buffers are donated.
            batches: This process's shards of 1 to `steps_per_call` batches.

        Returns:
            The next state on the devices, and the loss and accuracy of each batch, of shape `[len(batches), 2]`.
        """
        state, metrics = self._run_steps(state, *self._stack_batches(batches))
        return state, self.copy_to_host(metrics)[: len(batches)]

    def replicate_to_devices[Tree](self, tree: Tree) -> Tree:
        """Convert a pytree of host arrays to the form that `run` takes, with one replica for each device."""
        if replica_count := self.replica_count:  # views on the host, which `pmap` transfers to the devices
            return jax.tree.map(lambda x: np.broadcast_to(np.asarray(x), (replica_count, *x.shape)), tree)
        return jax.device_put(tree)

    def copy_to_host[Tree](self, tree: Tree) -> Tree:
        """Copy one replica of a pytree to NumPy arrays. On CPU, a view would prevent the donation of the buffers."""
        return jax.tree.map(_copy_first_replica if self.replica_count else np.array, tree)

    def _stack_batches(self, batches: Sequence[Batch]) -> tuple[Batch, np.ndarray]:
        """Return the arguments `batches` and `step_count` of `run_train_steps`, padded to one shape for all calls."""
        padded_batches = [*batches, *[batches[0]] * (self.steps_per_call - len(batches))]
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *padded_batches)
        if replica_count := self.replica_count:
            stacked = jax.tree.map(lambda x: np.stack(np.split(x, replica_count, axis=1)), stacked)
        return stacked, np.full(self.replica_count or (), len(batches), np.int32)


@functools.lru_cache(8)
def get_executor(recipe: Recipe) -> TrainStepExecutor:
    """Return a cached executor, so that the folds and ensemble members of one recipe share one compilation."""
    return TrainStepExecutor(recipe)


def _copy_first_replica(x: Array | np.ndarray) -> np.ndarray:
    return np.array(x if isinstance(x, np.ndarray) else x.addressable_data(0))[0, ...]
