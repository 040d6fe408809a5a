"""Train a language model: set it up, log an estimate, and run the training loop."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.tokenization.training import TokenizerCache
from textlathe.lm.callbacks import run_step_callbacks
from textlathe.lm.objective import CausalLMObjective
from textlathe.lm.options import LMOptions
from textlathe.lm.preparation import TrainingSetup, TrainingSetupBuilder, get_training_seconds
from textlathe.lm.recipe import LMRecipe
from textlathe.nn.decoders.gpt import GPT
from textlathe.report.language_model import describe_holdout
from textlathe.runs.context import RunContext
from textlathe.runtime.formatting import format_count, format_seconds
from textlathe.training.checkpoint import Checkpointer
from textlathe.training.history import TrainingHistory
from textlathe.training.loop import train
from textlathe.training.optim.optimizer import Optimizer

_CHECKPOINT_FILE = "gpt.pt"
_EXAMPLE_TOKEN_COUNT = 30
_MIN_SLOW_VALIDATION_SECONDS = 5  # a faster validation gets no warning, whatever the budget


@dataclass(frozen=True, kw_only=True)
class LMRun:
    """A finished run. setup.network has the weights of the best validation step."""

    corpus: Corpus
    setup: TrainingSetup
    history: TrainingHistory


def train_language_model(
    corpus: Corpus,
    validation: Corpus | None,
    options: LMOptions,
    context: RunContext,
    tokenizer_cache: TokenizerCache | None = None,
) -> LMRun:
    """Train in every process of the run, from the checkpoint of context.run_state if it has one."""
    if validation is not None and validation.fingerprint == corpus.fingerprint:
        context.logger.log_warning(
            "The validation text is the training text, so its metrics are biased upward."
        )

    def build_setup(recipe_values: dict[str, Any] | None) -> TrainingSetup:
        recipe = None if recipe_values is None else LMRecipe.parse(recipe_values)
        builder = TrainingSetupBuilder(
            corpus,
            validation,
            options,
            context,
            resolved_recipe=recipe,
            tokenizer_cache=tokenizer_cache,
        )
        return builder.build()

    # A plan depends on timings, so it is made once, for all processes and for a resumed run.
    if context.distributed.is_main_process:
        setup = build_setup(context.run_state.get("recipe"))
        context.run_state.get_or_compute("recipe", setup.recipe.model_dump)
        context.distributed.broadcast_object(setup.recipe.model_dump())
    else:
        setup = build_setup(context.distributed.broadcast_object(None))

    history = _run_training_loop(setup, context)
    history.warn_divergence(context.logger.log_warning)
    setup.device.move_and_cast(setup.network)  # to the precision that a loaded model has
    return LMRun(corpus=corpus, setup=setup, history=history)


def _run_training_loop(setup: TrainingSetup, context: RunContext) -> TrainingHistory:
    config = setup.recipe.training
    network = setup.network
    budget = context.budget
    device = setup.device.with_precision(config.precision)

    hidden_matrices = network.get_hidden_matrices() if isinstance(network, GPT) else []
    lr_multipliers = [(parameter, 1.0) for parameter in network.parameters()]
    # A sampled softmax reads few rows of the embedding table. The table's gradient is therefore
    # sparse, and casting all of it to low precision would be wasteful.
    sparse_tables = network.output_parameters[:1] if setup.uses_sampled_softmax else ()
    optimizer = Optimizer(
        lr_multipliers,
        config,
        device,
        hidden_matrices=hidden_matrices,
        embedding_tables=sparse_tables,
    )
    device.move_and_cast(network, float32_parameters=sparse_tables)
    objective = CausalLMObjective(setup)
    _log_training_plan(setup, objective, context)

    def get_remaining_seconds() -> float:
        return get_training_seconds(budget) - objective.validation_seconds

    checkpointer = None
    if checkpoint_directory := context.run_state.directory:
        checkpointer = Checkpointer(checkpoint_directory / _CHECKPOINT_FILE, budget)
    on_step_end = None
    if log_directory := context.metrics_logger.directory:
        on_step_end = partial(run_step_callbacks, setup, log_directory)
    tokens_per_step = config.step_rows * setup.packing.target_length

    with (
        device.fork_rng(setup.recipe.seed),
        context.logger.open_progress_bar("training", "tokens") as token_progress,
    ):

        def report_progress(step: int, step_count: int | None) -> None:
            token_count = None if step_count is None else step_count * tokens_per_step
            token_progress(step * tokens_per_step, token_count)

        return train(
            objective,
            optimizer,
            config,
            get_remaining_seconds=None if budget.total_seconds is None else get_remaining_seconds,
            metrics_logger=context.metrics_logger,
            distributed=context.distributed,
            checkpointer=checkpointer,
            on_step_end=on_step_end,
            progress=report_progress,
        )


def _log_training_plan(
    setup: TrainingSetup, objective: CausalLMObjective, context: RunContext
) -> None:
    cost_model = setup.cost_model
    remaining_seconds = context.budget.remaining_seconds
    seconds = min(_estimate_training_seconds(setup, objective), remaining_seconds)
    parameter_count = sum(parameter.numel() for parameter in setup.network.parameters())
    if setup.holdout is not None:
        context.logger.log_info(describe_holdout(setup.holdout))
    context.logger.log_info(
        f"{format_count(len(setup.training.ids), 'training token')}, "
        f"{len(setup.validation.ids):,} to validate, "
        f"{len(setup.packing.tokenizer):,} in the vocabulary.\n"
        f"For example: {_decode_example_input(setup)!r}\n"
        f"Training {parameter_count:,} parameters "
        f"({format_count(cost_model.layer_count, 'layer')} of width {cost_model.hidden_size}, "
        f"{setup.packing.context_length} tokens of context) on {setup.device}: "
        f"about {format_seconds(max(1, seconds))}."
    )
    if objective.validation_seconds > max(remaining_seconds / 2, _MIN_SLOW_VALIDATION_SECONDS):
        context.logger.log_warning(
            f"Scoring the validation corpus takes about "
            f"{format_seconds(objective.validation_seconds)}, more than half of the remaining "
            "time. Pass a smaller --validation or a longer --time."
        )


def _estimate_training_seconds(setup: TrainingSetup, objective: CausalLMObjective) -> float:
    config = setup.recipe.training
    step_count = config.steps or config.epochs * objective.steps_per_epoch
    step_seconds = setup.cost_model.estimate_step_seconds(
        config.step_rows * setup.packing.target_length, setup.recipe.softmax_samples
    )
    validation_count = max(1, step_count / (config.validate_every or objective.steps_per_epoch))
    return step_count * step_seconds + validation_count * objective.validation_seconds


def _decode_example_input(setup: TrainingSetup) -> str:
    """Return the start of the first full sequence. A window model's first ones are padded."""
    packing = setup.packing
    sequence_index = packing.context_length // packing.stride - 1
    inputs, _ = packing.build_sequences(setup.training.ids, np.array([sequence_index]))
    return packing.tokenizer.decode(
        inputs[0, :_EXAMPLE_TOKEN_COUNT].tolist(), keep_special_tokens=True
    )
