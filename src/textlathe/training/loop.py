"""The training loop, for every network: classifiers, language models and the meta-network.

It knows nothing about models or tasks. An Objective supplies the batches, the loss and the
validation score, and an Optimizer owns the update rule and the numeric precision.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, count, islice

import torch
from torch import nn

from textlathe.errors import InputError
from textlathe.runtime.allocator import HeapTrimmer
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.runtime.distributed import SINGLE_PROCESS, DistributedContext
from textlathe.runtime.metrics_logger import NULL_METRICS_LOGGER, MetricsLogger
from textlathe.training.checkpoint import Checkpointer, RNGState, Stateful
from textlathe.training.config import TrainingConfig
from textlathe.training.early_stopping import EarlyStopping
from textlathe.training.gradient_accumulation import GradientAccumulator
from textlathe.training.history import TrainingHistory
from textlathe.training.objective import Objective
from textlathe.training.optim.optimizer import Optimizer
from textlathe.training.optim.schedule import Schedule

_HEAP_CHECK_INTERVAL_STEPS = 4  # the CPU's per-shape kernel caches fragment the heap


def train[Batch](
    objective: Objective[Batch],
    optimizer: Optimizer,
    config: TrainingConfig,
    *,
    get_remaining_seconds: Callable[[], float] | None = None,
    distributed: DistributedContext = SINGLE_PROCESS,
    metrics_logger: MetricsLogger = NULL_METRICS_LOGGER,
    checkpointer: Checkpointer | None = None,
    progress: ProgressCallback = ignore_progress,
    on_step_end: Callable[[int], Mapping[str, str]] | None = None,
) -> TrainingHistory:
    """Train objective.network, and leave it with the weights that validated best.

    Training ends at the last step, after config.patience validations without improvement, or when
    the loss is not finite.

    Args:
        objective: The network, its batches, its loss and its validation.
        optimizer: The optimizer of the network's parameters.
        config: The hyperparameters.
        get_remaining_seconds: Returns the time left for steps. The schedule shrinks to fit it.
        distributed: The processes that share each step. All of them must call this function.
        metrics_logger: Receives the metrics of each step and of each validation.
        checkpointer: Saves the state periodically. Training resumes from its checkpoint, if any.
        progress: Called after each step with the completed and total steps since resuming.
        on_step_end: Called with the number of each step. Returns texts to log, by name.

    Raises:
        InputError: The loss was not finite before any weights had been validated.
    """
    network = objective.network
    accumulator = GradientAccumulator(objective, optimizer, distributed)
    schedule = Schedule(config, objective.steps_per_epoch, get_remaining_seconds)
    early_stopping = EarlyStopping(network, config.patience)
    validation_interval = config.validate_every or objective.steps_per_epoch
    heap_trimmer = HeapTrimmer()

    with metrics_logger.open_run(config.model_dump()) as log:
        history = TrainingHistory(log)
        # The network is absent because the optimizer's master weights determine its parameters.
        components: dict[str, Stateful] = {
            "optimizer": optimizer,
            "schedule": schedule,
            "early_stopping": early_stopping,
            "history": history,
            "rng": RNGState(next(network.parameters()).device),
        }
        resumed_step = _restore_checkpoint(checkpointer, components, distributed)
        optimizer.broadcast_parameters(distributed)
        if not distributed.is_main_process:  # each process needs its own dropout masks
            torch.manual_seed(abs(hash((torch.initial_seed(), distributed.rank, resumed_step))))

        for step, batches in _iterate_steps(objective, resumed_step):
            # Forward and backward passes over the step's micro-batches.
            network.train()
            loss, term_counts = accumulator.accumulate_gradients(batches)
            if not math.isfinite(loss):
                history.divergence_step = step
                break

            # The update. Steps are numbered from 1 here, and from 0 in the schedule.
            learning_rate = config.learning_rate * schedule.get_lr_multiplier(step - 1)
            optimizer.step(learning_rate)

            metrics = {"loss": loss, "learning_rate": learning_rate, **term_counts}
            history.record_metrics("train", step, metrics | objective.pop_metrics())
            if on_step_end:
                log(step, on_step_end(step))
            if step % _HEAP_CHECK_INTERVAL_STEPS == 0:
                heap_trimmer.trim_if_fragmented()

            # Timings and validation scores differ between processes. Rank 0 decides, so that all
            # of them leave the loop at the same step.
            schedule.update_total_steps(step)
            schedule.total_steps = distributed.broadcast_object(schedule.total_steps)
            progress(step - resumed_step, schedule.total_steps - resumed_step)

            is_last_step = step >= schedule.total_steps
            if is_last_step or step % validation_interval == 0:
                score, metrics = distributed.broadcast_object(objective.validate(step))
                if not math.isfinite(metrics.get("loss", score)):
                    history.divergence_step = step
                    break
                history.record_metrics("held_out", step, metrics)
                if early_stopping.record_score(score):
                    history.best_step = step
                if is_last_step or early_stopping.should_stop:
                    break

            # If this update made a weight NaN, only the next loss would show it. Such a state
            # must not replace a good checkpoint.
            if (
                checkpointer
                and checkpointer.is_due(config.checkpoint_seconds)
                and _has_finite_parameters(network)
            ):
                states = {name: component.state_dict() for name, component in components.items()}
                checkpointer.save({"step": step, **states})

    if not early_stopping.has_best_weights:
        raise InputError(
            f"Loss is not finite at step {history.divergence_step} "
            f"(training.learning_rate={config.learning_rate:g}). Reduce training.learning_rate."
        )
    early_stopping.restore_best_weights()
    history.revisions = tuple(schedule.revisions.items())
    return history


def _restore_checkpoint(
    checkpointer: Checkpointer | None,
    components: Mapping[str, Stateful],
    distributed: DistributedContext,
) -> int:
    """Load rank 0's checkpoint into components. Return its step, or 0 if there is none."""
    state = distributed.broadcast_object(checkpointer.restore() if checkpointer else None)
    if state is None:
        return 0
    for name, component in components.items():
        component.load_state_dict(state[name])
    return int(state["step"])


def _iterate_steps[Batch](
    objective: Objective[Batch], resumed_step: int
) -> Iterator[tuple[int, Sequence[Batch]]]:
    """Yield the number and the micro-batches of each step after resumed_step, without end."""
    first_epoch, skipped_step_count = divmod(resumed_step, objective.steps_per_epoch)
    steps = chain.from_iterable(objective.iterate_epoch(epoch) for epoch in count(first_epoch))
    return enumerate(islice(steps, skipped_step_count, None), start=resumed_step + 1)


def _has_finite_parameters(network: nn.Module) -> bool:
    return all(weight.isfinite().all() for weight in network.parameters() if weight.requires_grad)
