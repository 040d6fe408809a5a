"""The `encoder` member: a fine-tuned pretrained encoder, which reads a pair as one sequence."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Literal, Self

from textlathe.classify.members.base import FitContext, Fitted
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.fine_tuning import FineTunedMember
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.encoder_catalog import is_cataloged
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage
from textlathe.classify.planning.state import PlannerState
from textlathe.encoders.pooling import MEAN_POOLING
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.formatting import format_count, format_seconds
from textlathe.training.config import TrainingConfig

# Tokens x hidden size. The activations of a larger batch do not fit in the CPU's cache.
_MAX_CPU_BATCH_ELEMENTS = 1536 * 768


class EncoderMember(FineTunedMember):
    """A pretrained encoder with a classification head.

    Attributes:
        head: "pooled" for a linear layer on the encoder's own pooling and dense layers, "mean" for
            one on the mean of the token states, or "stock" for the sequence classification head
            that transformers defines for the architecture.
    """

    kind = "encoder"
    capabilities = Capabilities(
        supports_weights=True,
        needs_torch=True,
        backbone="encoder",
        fine_tunes_encoder=True,
        is_distributed=True,
        is_default=True,
    )

    head: Literal["pooled", "mean", "stock"] = "pooled"

    def get_inference_size(self, context: PlanningContext) -> TransformerSize:
        return self.get_size(context)

    # Training

    def fit(self, context: FitContext) -> Fitted:
        from torch import nn

        from textlathe.classify.members.objective import SupervisedObjective
        from textlathe.nn import pretrained
        from textlathe.nn.encoders.pretrained_encoder import (
            PoolingEncoder,
            TransformersClassifier,
        )
        from textlathe.nn.sequence_model import SequenceModel

        output_size = context.task.output_size
        has_transformers_head = self.head == "stock"
        encoder = self.open_encoder(context)
        tokenizer = encoder.tokenizer
        # transformers draws the initial weights of its head while it loads the model.
        with context.device.fork_rng(context.seed):
            backbone = pretrained.load_backbone(
                encoder.specification, self.layers, output_size if has_transformers_head else None
            )
        hidden_size = backbone.config.hidden_size
        row_indices = context.splits.select_rows(self.rows)
        tokens = tokenizer(context.texts.take(row_indices))
        training = self.training
        if context.device.is_cpu:
            max_batch_tokens = _MAX_CPU_BATCH_ELEMENTS // hidden_size
            training = training.replace(batch_tokens=min(training.batch_tokens, max_batch_tokens))
        with (
            context.device.fork_rng(context.seed),
            pretrained.use_eager_attention(backbone) if context.device.is_cpu else nullcontext(),
        ):
            network: SequenceModel
            if has_transformers_head:
                network = TransformersClassifier(backbone, None)
            else:
                pooling = MEAN_POOLING if self.head == "mean" else encoder.pooling
                head = nn.Linear(pooling.get_output_size(hidden_size), output_size)
                network = PoolingEncoder(backbone, head, pooling)
            objective = SupervisedObjective(
                network, tokens, row_indices, training, self.label_smoothing, context
            )
            token_embeddings = backbone.get_input_embeddings().weight
            return self.fine_tune(objective, token_embeddings, tokenizer, context)

    # Planning

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        """Declare a stage for each requested encoder, or else one for the catalog's encoders."""
        context = request.context
        encoder_groups: list[tuple[str, ...]] = [(name,) for name in request.requested_encoders]
        catalog_encoders = request.select_catalog_encoders("fine_tuning")
        if not encoder_groups and catalog_encoders:
            encoder_groups = [catalog_encoders]
        is_required = request.is_requested or context.needs_cross_encoder
        return [
            PlanStage(
                name=cls.kind,
                choose=partial(cls._choose_encoder, context, encoders, is_required=is_required),
                budget_fraction=1 / (len(encoder_groups) - index),  # equal parts
            )
            for index, encoders in enumerate(encoder_groups)
        ]

    @classmethod
    def _choose_encoder(
        cls,
        context: PlanningContext,
        encoders: Sequence[str],
        state: PlannerState,
        seconds: float,
        is_required: bool,
    ) -> Choice:
        """Choose the largest network that can train on enough examples to learn the task."""
        policy = context.policy.encoder
        obstacle = context.get_fine_tuning_obstacle()
        if obstacle is not None and not is_required:
            return Choice(None, obstacle)
        candidates = [
            candidate
            for encoder in encoders
            if encoder not in state.unavailable_models
            for candidate in cls._iterate_candidates(context, encoder)
        ]
        if not candidates:
            return Choice(None, "Each of its encoders is unavailable.")

        class_count = context.dataset.output_size
        sufficient_example_count = min(
            context.policy.sufficient_rows.compute_row_count(class_count),
            policy.sufficient_epochs * context.train_row_count,
        )

        def format_workload(example_count: float) -> str:
            examples = format_count(round(example_count), "example")
            return f"train on {examples} in the {format_seconds(seconds)} allotted"

        for member, examples_multiplier in candidates:
            example_count = examples_multiplier * sufficient_example_count
            if member.estimate_training_examples(context, seconds) >= example_count:
                reason = f"It is the largest candidate that can {format_workload(example_count)}."
                member = member._freeze_for_short_run(context, seconds)
                return Choice(member.plan_schedule(context, seconds), reason)
        member = member._freeze_for_short_run(context, seconds)
        min_example_count = min(
            context.policy.min_useful_rows.compute_row_count(class_count), context.train_row_count
        )
        if is_required or member.estimate_training_examples(context, seconds) >= min_example_count:
            reason = f"No candidate can {format_workload(example_count)}, and this is the fastest."
            return Choice(member.plan_schedule(context, seconds), reason)
        return Choice(None, f"No candidate can {format_workload(min_example_count)}.")

    def _freeze_for_short_run(self, context: PlanningContext, seconds: float) -> Self:
        """Return a copy that trains only upper attention layers, if seconds allow few examples."""
        policy = context.policy.encoder
        max_example_count = min(
            policy.max_attention_only_example_count,
            policy.sufficient_epochs * context.train_row_count,
        )
        is_short_run = self.estimate_training_examples(context, seconds) < max_example_count
        layer_count, hidden_size = self.get_size(context)
        # The effect and the learning rate are unknown for other encoders.
        is_measured = hidden_size <= policy.max_narrow_hidden_size and is_cataloged(self.encoder)
        if not (is_short_run and is_measured):
            return self
        frozen_layer_count = layer_count // policy.frozen_layer_divisor
        return self.replace(attention_only=True, frozen_layers=frozen_layer_count)

    @classmethod
    def _iterate_candidates(
        cls, context: PlanningContext, encoder: str
    ) -> Iterator[tuple[Self, float]]:
        """Yield the variants of encoder, from the slowest to the fastest.

        Each comes with the multiple of the minimum example count that it must be able to train on.
        """
        policy = context.policy.encoder
        layer_count, hidden_size = context.encoders[encoder]
        is_wide = hidden_size > policy.max_narrow_hidden_size
        member = cls(
            encoder=encoder,
            frozen_layers=layer_count // policy.frozen_layer_divisor if is_wide else 0,
            training=TrainingConfig(
                step_rows=context.policy.schedule.small_step_rows,
                batch_tokens=policy.wide_batch_tokens if is_wide else policy.narrow_batch_tokens,
            ),
        )
        for window_count in context.window_counts:
            yield member.with_windows(window_count, member.max_tokens), 1
        if is_cataloged(encoder) and layer_count >= policy.min_deep_layer_count:
            yield member, policy.full_depth_examples_multiplier
            member = member.replace(layers=int(layer_count * policy.kept_layer_fraction))
        yield member, 1
        yield member.replace(max_tokens=context.policy.long_text.min_token_limit), 1
