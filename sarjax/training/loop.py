"""The training loop, with validation, checkpoints and exact resumption."""

import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sarjax.errors import SarjaxError, format_option
from sarjax.training import distributed
from sarjax.training.checkpoints import Checkpoint, find_latest_step, restore_checkpoint, save_checkpoint
from sarjax.training.executor import get_executor
from sarjax.training.forward import Variables
from sarjax.training.history import EpochMetrics, HistoryWriter, convert_array_to_history, convert_history_to_array
from sarjax.training.signals import TrainingInterrupted, defer_signals
from sarjax.training.step import Batch, Recipe, TrainState
from sarjax.utils.progress import create_progress_bar

log = logging.getLogger(__name__)


class ValidationMetrics(NamedTuple):
    """The metrics on the validation set after one epoch.

    Attributes:
        loss: The log loss.
        accuracy: The accuracy.
        score: The metric that selects the best epoch, where higher is better and the loss breaks ties. If it is None,
            the lowest loss is best.
    """

    loss: float
    accuracy: float
    score: float | None = None


@dataclasses.dataclass(frozen=True)
class TrainingLoopConfig:
    """The inputs of the training of one network.

    Attributes:
        recipe: The static configuration of the train step.
        initial_state: The state at step 0, not replicated.
        epochs: The number of epochs.
        steps_per_epoch: The number of batches in an epoch.
        iter_batches: A function from a step to this process's shards of the batches, from that step on.
        validate: A function that evaluates the variables after each epoch, or None.
        checkpoint_directory: The directory for checkpoints.
        checkpoint_seconds: The minimum interval between periodic checkpoints.
        log_directory: The directory for `metrics.csv` and the TensorBoard events.
        simulated: Whether the training data is simulated, which the TensorBoard tags then show.
    """

    recipe: Recipe
    initial_state: TrainState
    epochs: int
    steps_per_epoch: int
    iter_batches: Callable[[int], Iterator[Batch]]
    validate: Callable[[Variables], ValidationMetrics] | None
    checkpoint_directory: Path
    checkpoint_seconds: float
    log_directory: Path
    simulated: bool


class TrainingResult(NamedTuple):
    """A trained network.

    Attributes:
        variables: The host arrays of the best epoch if there was validation, and otherwise of the last.
        history: The metrics of each epoch.
    """

    variables: Variables
    history: list[EpochMetrics]


def run_training_loop(config: TrainingLoopConfig) -> TrainingResult:
    """Train a network, resuming from the latest checkpoint if there is one.

    Args:
        config: The model, the data and the directories.

    Returns:
        The trained variables and the history.

    Raises:
        SarjaxError: If the loss or the weights are not finite, or the checkpoint is unreadable.
        TrainingInterrupted: On SIGINT or SIGTERM, after a checkpoint is saved.
    """
    return run_training_loops([config])[0]


def run_training_loops(configs: Sequence[TrainingLoopConfig]) -> list[TrainingResult]:
    """Train several networks concurrently, with the same results and errors as `run_training_loop` on each.

    Pass several configs only on a single device, because threads would reorder the collectives of several devices.
    """
    trainers = [_Trainer(config) for config in configs]
    if unfinished := [trainer for trainer in trainers if not trainer.is_finished]:
        _run_trainers(unfinished)
    return [trainer.get_result() for trainer in trainers]


def _run_trainers(trainers: Sequence[_Trainer]) -> None:
    """Run trainers to their last step. Worker threads only run steps: this thread handles signals and checkpoints."""
    checkpoint_seconds = trainers[0].config.checkpoint_seconds
    total_steps = sum(trainer.total_steps for trainer in trainers)
    completed_steps = sum(trainer.step for trainer in trainers)
    with contextlib.ExitStack() as stack:
        for trainer in trainers:
            trainer.open_resources(stack)
        received_signals = stack.enter_context(defer_signals())
        progress_bar = stack.enter_context(
            create_progress_bar(None, "training", total=total_steps, initial=completed_steps, unit="step")
        )
        map_trainers: Any = stack.enter_context(ThreadPoolExecutor(len(trainers))).map if len(trainers) > 1 else map
        active_trainers, last_save_time = list(trainers), time.monotonic()
        while active_trainers:
            progress_bar.update(sum(map_trainers(_Trainer.run_steps, active_trainers)))
            for trainer in active_trainers:
                if trainer.step % trainer.config.steps_per_epoch == 0:
                    progress_bar.set_postfix(trainer.finish_epoch().to_dict(), refresh=False)
            active_trainers = [trainer for trainer in active_trainers if not trainer.is_finished]
            is_save_due = bool(active_trainers) and time.monotonic() - last_save_time >= checkpoint_seconds
            stop_signal, should_save = distributed.reduce_max_over_hosts(max(received_signals, default=0), is_save_due)
            if stop_signal or should_save:
                for trainer in trainers:
                    trainer.save()
                last_save_time = time.monotonic()
            if stop_signal:
                raise TrainingInterrupted(stop_signal)
    for trainer in trainers:
        trainer.require_finite(trainer.state.variables)


def _get_selection_key(metrics: EpochMetrics) -> tuple[float, float]:
    """Return the sort key that is highest for the best epoch."""
    return metrics.validation_score or 0, -(metrics.validation_loss or 0)


class _Trainer:
    """The mutable state of the training of one network. All of it is in a `Checkpoint`."""

    def __init__(self, config: TrainingLoopConfig) -> None:
        self.config = config
        self.total_steps = config.steps_per_epoch * config.epochs
        self._executor = get_executor(config.recipe)
        self._history_writer: HistoryWriter | None = None
        self.step, checkpoint = _restore_or_initialize(config)
        if self.step:
            log.info("resuming from step %d of %d", self.step, self.total_steps)
        self.state = self._executor.replicate_to_devices(checkpoint.state)
        self._best_variables = checkpoint.best_variables
        self._history = convert_array_to_history(checkpoint.history)
        self._metric_sums = checkpoint.metric_sums
        self._saved_step = self.step

    @property
    def is_finished(self) -> bool:
        return self.step >= self.total_steps

    def open_resources(self, stack: contextlib.ExitStack) -> None:
        """Start the batch iterator, and open the history writer, which `stack` closes."""
        self._batches = self.config.iter_batches(self.step)
        if distributed.is_primary():
            writer = HistoryWriter(self.config.log_directory, self.config.simulated)
            self._history_writer = stack.enter_context(contextlib.closing(writer))

    def run_steps(self) -> int:
        """Run one call of the executor, at most to the end of the epoch, and return the number of steps."""
        steps_to_epoch_end = self.config.steps_per_epoch - self.step % self.config.steps_per_epoch
        step_count = min(self._executor.steps_per_call, steps_to_epoch_end)
        self.state, metrics = self._executor.run(self.state, list(itertools.islice(self._batches, step_count)))
        self.step += step_count
        self.require_finite(metrics)
        self._metric_sums = self._metric_sums + metrics.sum(0)
        return step_count

    def finish_epoch(self) -> EpochMetrics:
        """Validate, update the best variables, and record and return the epoch's metrics."""
        epoch = len(self._history) + 1
        loss, accuracy = (self._metric_sums / self.config.steps_per_epoch).tolist()
        self._metric_sums = np.zeros(2)
        metrics = EpochMetrics(epoch, loss, accuracy)
        if self.config.validate:
            variables = self._executor.copy_to_host(self.state.variables)
            self.require_finite(variables)
            metrics = EpochMetrics(epoch, loss, accuracy, *self.config.validate(variables))
            if all(_get_selection_key(metrics) > _get_selection_key(previous) for previous in self._history):
                self._best_variables = variables
        self._history.append(metrics)
        if self._history_writer:
            self._history_writer.write(self._history)
        return metrics

    def save(self) -> None:
        """Save a checkpoint, unless this step already has one."""
        if self.step == self._saved_step:
            return
        state = self._executor.copy_to_host(self.state)
        self.require_finite(state)
        if distributed.is_primary():
            history = convert_history_to_array(self._history, self.config.epochs)
            checkpoint = Checkpoint(state, self._best_variables, history, self._metric_sums)
            save_checkpoint(self.config.checkpoint_directory, self.step, checkpoint)
        self._saved_step = self.step

    def get_result(self) -> TrainingResult:
        return TrainingResult(self._best_variables or self._executor.copy_to_host(self.state.variables), self._history)

    def require_finite(self, tree: object) -> None:
        if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
            return
        status = f"The checkpoint of step {self._saved_step} is kept" if self._saved_step else "No checkpoint was saved"
        raise SarjaxError(
            f"{self.config.log_directory}: the loss or the weights are not finite at step {self.step}. {status}. "
            f"Try a {format_option('config.train.learning_rate')} below {self.config.recipe.learning_rate}"
        )


def _restore_or_initialize(config: TrainingLoopConfig) -> tuple[int, Checkpoint]:
    """Return the step and the contents of the latest checkpoint on every process, or those of step 0 without one."""
    best_variables = jax.tree.map(np.array, config.initial_state.variables) if config.validate else {}
    checkpoint = Checkpoint(
        config.initial_state, best_variables, convert_history_to_array([], config.epochs), np.zeros(2)
    )
    step = 0
    with distributed.propagate_errors_to_hosts():  # only process 0 reads, so the hosts need no shared file system
        if distributed.is_primary() and (step := find_latest_step(config.checkpoint_directory) or 0):
            checkpoint = restore_checkpoint(config.checkpoint_directory, step, checkpoint)
    (step,) = distributed.reduce_max_over_hosts(step)
    return step, distributed.broadcast_from_primary(checkpoint) if step else checkpoint
