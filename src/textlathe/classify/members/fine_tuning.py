"""The base class of members that train a network with the shared training loop.

A base install plans and parses these members too, so only the methods that train import torch.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

from pydantic import Field, NonNegativeInt, PositiveFloat

from textlathe.classify.members.base import FitContext, Fitted
from textlathe.classify.members.engine_conversion import ValidatedScorer, convert_to_engine
from textlathe.classify.members.pretrained import PretrainedMember
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.encoder_catalog import is_cataloged
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.inference.scorers.network import NetworkScorer
from textlathe.runtime.allocator import trim_heap
from textlathe.training.config import TrainingConfig

if TYPE_CHECKING:
    from torch import Tensor, nn

    from textlathe.classify.members.objective import SupervisedObjective
    from textlathe.nn.sequence_model import SequenceModel

_LOADING_SECONDS = 5  # mostly to import torch and transformers
# Finds the layer index in a parameter's name, in transformers' architectures and in ours.
_LAYER_INDEX = re.compile(r"\.(?:layers?|blocks|h)\.(\d+)\.")
_ATTENTION_NAME = re.compile("attention|attn", re.IGNORECASE)
_ATTENTION_WEIGHT_FRACTION = 1 / 3  # of a standard layer


class FineTunedMember(PretrainedMember):
    """A member whose network is trained by gradient descent and validated on the holdout.

    Attributes:
        training: The schedule and the optimizer.
        frozen_layers: The number of layers that are not trained, counted from the input.
        attention_only: Whether the matrices of each layer outside its attention are frozen too.
        tune_embeddings: Whether to train the token embeddings. The table is large, and few rows
            affect each of its entries.
        head_rate_scale: The head's multiple of the learning rate. It starts from random weights,
            so it has to learn faster than the backbone.
        dropout: The dropout probability in the backbone.
        head_dropout: The dropout probability in the head. None means the same as dropout.
        label_smoothing: The probability mass that is spread over the other classes.
    """

    training: TrainingConfig = TrainingConfig()
    frozen_layers: NonNegativeInt = 0
    attention_only: bool = False
    tune_embeddings: bool = False
    head_rate_scale: PositiveFloat = 10
    dropout: float = Field(default=0.0, ge=0, lt=1)
    head_dropout: float | None = Field(default=None, ge=0, lt=1)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)

    # Costs

    def cost(self, context: PlanningContext) -> float:
        training = self.training
        train_row_count = max(1, self.count_input_rows(context) - context.holdout_row_count)
        steps_per_epoch = train_row_count / training.step_rows
        epochs = training.steps / steps_per_epoch if training.steps else training.epochs
        epoch_seconds = steps_per_epoch * self.estimate_step_seconds(context)
        validation_seconds = max(1, epochs) * self.estimate_validation_seconds(context)
        fixed_seconds = _LOADING_SECONDS + self._estimate_conversion_seconds(context)
        return fixed_seconds + epochs * epoch_seconds + validation_seconds

    def estimate_step_seconds(self, context: PlanningContext) -> float:
        size = self.get_size(context)
        trained_layer_count = max(0, size.layer_count - self.frozen_layers)
        weight_fraction = _ATTENTION_WEIGHT_FRACTION if self.attention_only else 1
        # Half of a backward pass computes the gradients of the weights.
        layer_backward_fraction = (1 + weight_fraction) / 2
        return context.create_cost_model(size).estimate_step_seconds(
            forward_seconds=self.training.step_rows * self.estimate_forward_seconds(context),
            updated_parameter_count=int(
                weight_fraction * trained_layer_count * size.layer_parameter_count
            ),
            backward_fraction=layer_backward_fraction * trained_layer_count / size.layer_count,
        )

    def estimate_validation_seconds(self, context: PlanningContext) -> float:
        return context.holdout_row_count * self.estimate_forward_seconds(context)

    def _estimate_conversion_seconds(self, context: PlanningContext) -> float:
        """Return the time to convert the trained network to int8, and to validate it again."""
        validation_seconds = self.estimate_validation_seconds(context.use_embedding_costs())
        return context.estimate_conversion_seconds(self.get_size(context)) + validation_seconds

    def estimate_training_examples(self, context: PlanningContext, seconds: float) -> float:
        """Return the rows that training can process in seconds, counting each epoch."""
        single_row_member = self.replace(
            rows=context.holdout_row_count + 1, training=self.training.replace(epochs=1)
        )
        training_seconds = max(seconds - single_row_member.cost(context), 0)
        return self.training.step_rows * training_seconds / self.estimate_step_seconds(context)

    # Planning

    def plan_schedule(self, context: PlanningContext, seconds: float) -> Self:
        """Return a copy whose rows, epochs, step size and learning rate suit seconds."""
        policy = context.policy.schedule
        row_count = max(1, context.train_row_count)
        max_epochs = policy.max_epochs.clamp(
            policy.examples_per_class * context.dataset.output_size / row_count
        )
        example_count = max(
            min(self.estimate_training_examples(context, seconds), max_epochs * row_count),
            min(row_count, policy.min_example_count),
        )
        is_long_run = example_count >= policy.min_large_step_example_count
        step_rows = policy.large_step_rows if is_long_run else policy.small_step_rows

        width_scale = min(1, policy.reference_hidden_size / self.get_size(context).hidden_size)
        length_scale = min(1, policy.reference_step_count / (example_count / step_rows))
        learning_rate = (
            policy.learning_rate * width_scale * length_scale**policy.step_count_exponent
        )
        if self.attention_only:
            learning_rate *= policy.attention_only_rate_multiplier
        if not is_cataloged(self.encoder):
            learning_rate *= policy.uncataloged_rate_multiplier

        slack_factor = policy.timed_slack_factor if context.is_timed else 1
        epochs = min(example_count * slack_factor / row_count, max_epochs)
        # The best weights of a short run are its last, and a small holdout could prefer others.
        is_short_run = example_count < policy.min_validated_epochs * row_count
        validate_every = math.ceil(max_epochs * row_count / step_rows) if is_short_run else None
        # Less than one epoch becomes one epoch on a subset. Rounding keeps the recipe readable.
        return self.replace(
            rows=None if epochs >= 1 else context.holdout_row_count + int(epochs * row_count),
            training=self.training.replace(
                epochs=round(max(epochs, 1), ndigits=2),
                step_rows=step_rows,
                validate_every=validate_every if epochs > 1 else None,
                learning_rate=float(f"{learning_rate:.1e}"),
            ),
        )

    # Training

    def fine_tune(
        self,
        objective: SupervisedObjective,
        token_embeddings: Tensor,
        tokenizer: EncoderTokenizer,
        context: FitContext,
    ) -> Fitted:
        """Train objective.network, whose embedding table is token_embeddings."""
        from textlathe.nn.parameters import count_parameters_by_component
        from textlathe.training.checkpoint import Checkpointer
        from textlathe.training.loop import train
        from textlathe.training.optim.optimizer import Optimizer

        network = objective.network
        self._set_dropout(network)
        training_device = context.device.with_precision(self.training.precision)
        parameters = self._select_trainable_parameters(network, token_embeddings)
        embedding_tables = network.get_sparse_update_tables() if training_device.is_cpu else ()
        optimizer = Optimizer(
            parameters, self.training, training_device, embedding_tables=embedding_tables
        )
        network.move_to_device(training_device)
        trim_heap()
        checkpointer = None
        if context.checkpoint_directory is not None:
            path = context.checkpoint_directory / f"member-{context.member_index}.pt"
            checkpointer = Checkpointer(path, context.budget)
        with context.logger.open_progress_bar(self.name, "steps") as progress:
            history = train(
                objective,
                optimizer,
                self.training,
                get_remaining_seconds=self._create_deadline_timer(context),
                metrics_logger=context.metrics_logger.create_child(self.name),
                distributed=context.distributed,
                checkpointer=checkpointer,
                progress=progress,
            )
        history.warn_divergence(context.logger.log_warning)

        # The holdout logits must come from the dtype in which the saved network will be loaded.
        training_dtype = token_embeddings.dtype
        network.move_to_device(context.device)
        has_holdout_logits = history.best_step in objective.holdout_logits
        if token_embeddings.dtype != training_dtype or not has_holdout_logits:
            objective.validate(history.best_step)

        tokens = objective.tokens
        scorer, holdout_logits = convert_to_engine(
            ValidatedScorer(
                NetworkScorer(tokenizer, network), objective.holdout_logits[history.best_step]
            ),
            train_tokens=tokens.take(objective.train_indices),
            holdout_tokens=tokens.take(objective.holdout_indices),
            engine=self.engine,
            context=context,
        )
        example_count = len(history.curves["train"]) * self.training.step_rows
        return Fitted(
            member=self.replace(training=self.training.replace(revisions=history.revisions)),
            scorer=scorer,
            out_of_fold_indices=context.splits.holdout,
            out_of_fold_logits=holdout_logits,
            train_row_count=min(len(objective.train_indices), example_count),
            max_tokens=tokenizer.max_tokens * (self.windows if tokens.chunk_length else 1),
            truncated_fraction=float(tokens.is_truncated.mean()),
            curve=history.summarize(),
            parameter_counts=count_parameters_by_component(network),
            token_lengths=tokens.lengths,
        )

    def _set_dropout(self, network: SequenceModel) -> None:
        from torch import nn

        head_dropout = self.dropout if self.head_dropout is None else self.head_dropout
        backbone_modules = set(network.backbone.modules())
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = self.dropout if module in backbone_modules else head_dropout

    def _create_deadline_timer(self, context: FitContext) -> Callable[[], float] | None:
        """Return a function for the seconds until the last validation must start, if timed."""
        if context.deadline is None:
            return None
        last_step_deadline = (
            context.deadline
            - self.estimate_validation_seconds(context.planning)
            - self._estimate_conversion_seconds(context.planning)
        )
        return lambda: last_step_deadline - context.budget.elapsed_seconds

    def _select_trainable_parameters(
        self, network: SequenceModel, token_embeddings: Tensor
    ) -> Iterator[tuple[nn.Parameter, float]]:
        """Yield each trainable parameter with its learning rate multiplier, and freeze the rest."""
        backbone_parameters = set(network.backbone.parameters())
        pretrained_parameters = network.get_pretrained_parameters()
        for name, parameter in network.named_parameters():
            is_in_backbone = parameter in backbone_parameters
            if layer_match := _LAYER_INDEX.search(name):
                is_trainable = int(layer_match[1]) >= self.frozen_layers
                if self.attention_only and parameter.ndim > 1 and not _ATTENTION_NAME.search(name):
                    is_trainable = False
            elif parameter is token_embeddings:
                is_trainable = self.tune_embeddings
            else:
                # Freezing everything below a frozen layer lets the backward pass stop there.
                is_trainable = not (is_in_backbone and self.frozen_layers)
            parameter.requires_grad_(is_trainable)
            if is_trainable:
                yield parameter, 1.0 if parameter in pretrained_parameters else self.head_rate_scale
