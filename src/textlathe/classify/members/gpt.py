"""The `gpt` member: a language model that is fine-tuned to classify, as in GPT-1."""

from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field, NonNegativeFloat

from textlathe.classify.members.base import FitContext, Fitted
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.fine_tuning import FineTunedMember
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage
from textlathe.classify.planning.state import PlannerState
from textlathe.runtime import hub
from textlathe.runtime.formatting import format_count, format_seconds
from textlathe.training.config import TrainingConfig

_TYPICAL_VOCABULARY_SIZE = 30_000  # for cost estimates, which precede loading the model
_MAX_EXAMPLE_CHARACTERS = 300


class GPTMember(FineTunedMember):
    """A pretrained decoder with a linear head on the state of a final [CLF] token.

    Attributes:
        language_weight: The weight of the next-token loss, relative to the classification loss.
        share: The fraction of the training rows to use.
    """

    kind = "gpt"
    capabilities = Capabilities(
        supports_weights=True,
        needs_torch=True,
        backbone="decoder",
        is_distributed=True,
        is_default=True,  # but it has stages only if --encoder names a decoder
        reserves_budget=True,
    )

    windows: Literal[1] = 1
    language_weight: NonNegativeFloat = 0.5
    share: float = Field(default=1.0, gt=0, le=1)

    # Costs

    def count_input_rows(self, context: PlanningContext) -> int:
        train_row_count = super().count_input_rows(context) - context.holdout_row_count
        return context.holdout_row_count + max(1, round(self.share * train_row_count))

    def estimate_forward_seconds(self, context: PlanningContext) -> float:
        logit_count = _TYPICAL_VOCABULARY_SIZE if self.language_weight else 0
        return context.estimate_forward_seconds(
            self.get_size(context), self.max_tokens, logit_count=logit_count
        )

    # Training

    def fit(self, context: FitContext) -> Fitted:
        from torch import nn

        from textlathe.classify.members.auxiliary_objective import AuxiliaryLMObjective
        from textlathe.classify.members.objective import SupervisedObjective
        from textlathe.nn.decoders.classifier import DecoderClassifier
        from textlathe.nn.decoders.serialization import load_pretrained_decoder
        from textlathe.nn.parameters import count_parameters_by_component

        with context.device.fork_rng(context.seed):
            with hub.guard_download(self.pretrained_reference, context.budget):
                backbone, packing = load_pretrained_decoder(self.pretrained_reference, self.layers)
            lm_tokenizer = packing.tokenizer.with_special_tokens("bos", "sep", "clf")
            backbone.resize_token_embeddings(len(lm_tokenizer))
            hidden_size = backbone.output_parameters[0].shape[1]
            head = nn.Linear(hidden_size, context.task.output_size)
            network = DecoderClassifier(backbone, replace(packing, tokenizer=lm_tokenizer), head)
            tokenizer = lm_tokenizer.create_classification_tokenizer(
                min(self.max_tokens, backbone.context_length), self.prefix or ""
            )

            row_indices = context.splits.select_rows(self.count_input_rows(context.planning))
            tokens = tokenizer(context.texts.take(row_indices))
            objective: SupervisedObjective
            if self.language_weight:
                objective = AuxiliaryLMObjective(
                    network,
                    tokens,
                    row_indices,
                    self.training,
                    self.label_smoothing,
                    context,
                    lm_loss_weight=self.language_weight,
                )
            else:
                objective = SupervisedObjective(
                    network, tokens, row_indices, self.training, self.label_smoothing, context
                )
            example = lm_tokenizer.decode(tokens.get_row(-1).tolist(), keep_special_tokens=True)
            parameter_count = sum(count_parameters_by_component(network).values())
            self._log_setup(parameter_count, len(objective.train_indices), example, context)
            return self.fine_tune(objective, backbone.output_parameters[0], tokenizer, context)

    def _log_setup(
        self, parameter_count: int, row_count: int, example: str, context: FitContext
    ) -> None:
        seconds = min(self.cost(context.planning), context.budget.remaining_seconds)
        context.logger.log_info(
            f"  {parameter_count:,} parameters, {format_count(row_count, 'row')}: "
            f"about {format_seconds(max(seconds, 1))}\n"
            f"  For example: {example[:_MAX_EXAMPLE_CHARACTERS]!r}"
        )

    # Planning

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        """Declare a stage for each of the run's decoders."""
        decoders = request.context.decoders
        return [
            PlanStage(
                name=cls.kind,
                choose=partial(cls._choose_schedule, request, decoder),
                budget_fraction=1 / (len(decoders) - index),  # equal parts
            )
            for index, decoder in enumerate(decoders)
        ]

    @classmethod
    def _choose_schedule(
        cls, request: PlanRequest, decoder: str, state: PlannerState, seconds: float
    ) -> Choice:
        context = request.context
        policy = context.policy.decoder
        schedule_policy = context.policy.schedule
        size = context.decoders[decoder]
        is_small = size.parameter_count < policy.min_large_parameter_count
        member = cls(
            encoder=decoder,
            tune_embeddings=True,  # the embeddings of [CLF] and [SEP] are new
            dropout=policy.small_dropout if is_small else 0,
            training=TrainingConfig(step_rows=schedule_policy.small_step_rows),
        ).plan_schedule(context, seconds)

        # The schedule's learning rate and step size were measured on encoders.
        learning_rate = policy.small_learning_rate
        if not is_small:
            width_scale = min(1, policy.reference_hidden_size / size.hidden_size)
            learning_rate = policy.large_learning_rate * width_scale
        step_rows = schedule_policy.small_step_rows
        if member.count_input_rows(context) > policy.max_small_step_row_count:
            step_rows = schedule_policy.large_step_rows
        training = member.training.replace(learning_rate=learning_rate, step_rows=step_rows)
        cause = f"--model names {cls.kind}" if request.is_requested else "--encoder names a decoder"
        return Choice(
            member.replace(training=training),
            f"{cause}, and its schedule is planned for the {format_seconds(seconds)} allotted.",
        )
