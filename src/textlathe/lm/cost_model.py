"""Estimate the training and evaluation time of a language model."""

from dataclasses import dataclass
from typing import Self

from textlathe.nn.decoders.base import Decoder
from textlathe.runtime.cost_model import (
    LANGUAGE_MODEL_COEFFICIENTS,
    TransformerCostModel,
    TransformerSize,
)
from textlathe.runtime.throughput import OperationCosts

# A sampled softmax also scores the distinct tokens of the batch: about half of them, up to a limit.
_TOKENS_PER_DISTINCT_TOKEN = 2
_MAX_DISTINCT_TOKEN_COUNT = 2048


@dataclass(frozen=True, kw_only=True)
class DecoderCostModel:
    """Time estimates for a decoder with its output layer, on sequences of sequence_length."""

    operation_costs: OperationCosts
    layer_count: int
    hidden_size: int
    hidden_parameter_count: int  # excludes tensors with one row for each vocabulary entry
    vocabulary_size: int
    sequence_length: int

    @classmethod
    def from_network(
        cls, network: Decoder, operation_costs: OperationCosts, sequence_length: int
    ) -> Self:
        vocabulary_size, hidden_size = network.output_parameters[0].shape
        hidden_parameter_count = sum(
            weight.numel() for weight in network.parameters() if len(weight) != vocabulary_size
        )
        return cls(
            operation_costs=operation_costs,
            layer_count=network.layer_count,
            hidden_size=hidden_size,
            hidden_parameter_count=hidden_parameter_count,
            vocabulary_size=vocabulary_size,
            sequence_length=sequence_length,
        )

    def estimate_evaluation_seconds(self, token_count: int) -> float:
        """Return the time to score token_count tokens with the full softmax."""
        return self._estimate_forward_seconds(token_count, self.vocabulary_size)

    def estimate_step_seconds(self, token_count: int, softmax_samples: int) -> float:
        """Return the time of one optimizer step. softmax_samples=0 means the full softmax."""
        logit_count = self.vocabulary_size
        if softmax_samples:
            distinct_count = min(
                token_count // _TOKENS_PER_DISTINCT_TOKEN, _MAX_DISTINCT_TOKEN_COUNT
            )
            logit_count = min(softmax_samples + distinct_count, logit_count)
        embedding_parameter_count = self.vocabulary_size * self.hidden_size
        return self._transformer.estimate_step_seconds(
            forward_seconds=self._estimate_forward_seconds(token_count, logit_count),
            updated_parameter_count=self.hidden_parameter_count + embedding_parameter_count,
        )

    def _estimate_forward_seconds(self, token_count: int, logit_count: int) -> float:
        token_seconds = self._transformer.estimate_token_seconds(self.sequence_length, logit_count)
        return token_count * token_seconds

    @property
    def _transformer(self) -> TransformerCostModel:
        return TransformerCostModel(
            coefficients=LANGUAGE_MODEL_COEFFICIENTS,
            operation_costs=self.operation_costs,
            size=TransformerSize(self.layer_count, self.hidden_size),
            hidden_parameter_count=self.hidden_parameter_count,
        )
