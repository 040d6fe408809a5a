"""The inputs of the planner that stay constant during a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from textlathe.classify.planning.dataset_statistics import DatasetStatistics
from textlathe.classify.planning.policy import DEFAULT_POLICY, PlannerPolicy
from textlathe.data.splits import FOLD_COUNT
from textlathe.runtime.cost_model import (
    CLASSIFIER_COEFFICIENTS,
    TransformerCostModel,
    TransformerSize,
)
from textlathe.runtime.throughput import OperationCosts

_HOLDOUT_FIT_COUNT = 1.8  # one fit without the holdout, and one on all rows
_CONVERSION_TOKEN_COUNT = 2500  # whose forward pass takes as long as the conversion to int8


@dataclass(frozen=True, kw_only=True)
class PlanningContext:
    """The data, the machine and the pretrained models, from which costs are estimated.

    This is the `facts` argument of `Member.cost`.

    Attributes:
        dataset: The task and the lengths of the texts.
        operation_costs: The device's speed. It is rounded unless the run is timed.
        embedding_speedup: How many times as fast as that a frozen encoder multiplies matrices.
        is_timed: Whether the run has a deadline. Members are then stopped in time, so they may be
            planned larger than the estimates allow.
        row_count: The rows that a member can read: the training rows, and a holdout that comes
            from validation data.
        holdout_row_count: The size of the holdout.
        fold_count: The number of cross-validation folds, or 1 if there is only the holdout.
        min_row_count: The rows that every member reads: the holdout, and one row of each class in
            each fold.
        encoders: The size of each pretrained encoder that the run may use, by name.
        decoders: The same for pretrained decoders.
        has_torch: Whether the torch extra is installed, without which nothing is fine-tuned.
        policy: The planner's thresholds.
    """

    dataset: DatasetStatistics
    operation_costs: OperationCosts
    embedding_speedup: float = 1
    is_timed: bool
    row_count: int
    holdout_row_count: int = 0
    fold_count: int = 1
    min_row_count: int = 1
    encoders: Mapping[str, TransformerSize] = field(default_factory=dict)
    decoders: Mapping[str, TransformerSize] = field(default_factory=dict)
    has_torch: bool = True
    policy: PlannerPolicy = DEFAULT_POLICY

    @property
    def train_row_count(self) -> int:
        """The rows outside the holdout."""
        return self.row_count - self.holdout_row_count

    @property
    def fit_count(self) -> float:
        """The cost of validating a model and refitting it, in fits on all rows."""
        return FOLD_COUNT if self.fold_count > 1 else _HOLDOUT_FIT_COUNT

    @property
    def window_counts(self) -> tuple[int, ...]:
        """The numbers of windows that are worth trying. It is empty unless many texts are long."""
        policy = self.policy.long_text
        long_fraction = np.mean(self.dataset.token_counts > policy.window_tokens)
        has_long_texts = not self.dataset.has_pairs and long_fraction > policy.min_long_fraction
        return policy.window_counts if has_long_texts else ()

    @property
    def needs_cross_encoder(self) -> bool:
        """Whether the rows are pairs, and enough of them to fine-tune an encoder on.

        A pair's label depends on the relation of its texts, which only such an encoder can see.
        """
        return (
            self.dataset.has_pairs
            and self.has_torch
            and self.row_count >= self.policy.encoder.min_cross_encoder_row_count
            and bool(self.encoders)
        )

    @property
    def can_fine_tune(self) -> bool:
        """Whether a default plan fine-tunes an encoder if it has the time."""
        return self.has_torch and self.get_fine_tuning_obstacle() is None

    def get_fine_tuning_obstacle(self) -> str | None:
        """Return a sentence on why the data does not suit fine-tuning, or None if it does."""
        if self.needs_cross_encoder:
            return None
        min_row_count = self.policy.encoder.min_row_count
        if self.train_row_count < min_row_count:
            return f"Fine-tuning needs {min_row_count:,} training rows."
        min_positive_count = self.policy.rare_label.min_holdout_count
        min_holdout_row_count = self.count_rows_for_positives(min_positive_count)
        if self.fold_count > 1 and self.holdout_row_count < min_holdout_row_count:
            return (
                "Fine-tuning would limit the stack and its thresholds to the holdout, which has "
                f"fewer than {min_positive_count} rows with the positive label."
            )
        return None

    @property
    def rare_label_fraction(self) -> float | None:
        """The fraction of the rows that have the positive label, or None unless it is rare."""
        fraction = self.dataset.positive_fraction
        return fraction if fraction and fraction < self.policy.rare_label.max_fraction else None

    def count_rows_for_positives(self, positive_count: int) -> int:
        """Return the sample size that has positive_count rows of the rare label, or else 0."""
        fraction = self.rare_label_fraction
        return 0 if fraction is None else round(positive_count / fraction)

    def is_much_larger(self, size: TransformerSize, reference_size: TransformerSize) -> bool:
        """Return whether an encoder of size is several times as slow as one of reference_size."""
        size_ratio = self.policy.ensemble.large_size_ratio
        min_parameter_count = size_ratio * reference_size.parameter_count
        return not size.is_static and size.parameter_count >= min_parameter_count

    def use_embedding_costs(self) -> Self:
        """Return a copy whose operation_costs are those of the engine that runs frozen encoders."""
        matmul_seconds = self.operation_costs.seconds_per_matmul_flop / self.embedding_speedup
        costs = self.operation_costs._replace(seconds_per_matmul_flop=matmul_seconds)
        return replace(self, operation_costs=costs, embedding_speedup=1)

    def estimate_conversion_seconds(self, size: TransformerSize) -> float:
        """Return the time to build an encoder's int8 graph and to check it against float32."""
        token_seconds = self.create_cost_model(size).estimate_token_seconds(attention_length=0)
        return _CONVERSION_TOKEN_COUNT * token_seconds

    def create_cost_model(self, size: TransformerSize) -> TransformerCostModel:
        """Return the cost model of a standard transformer of size on this device."""
        return TransformerCostModel(
            coefficients=CLASSIFIER_COEFFICIENTS,
            operation_costs=self.operation_costs,
            size=size,
            hidden_parameter_count=size.parameter_count,
        )

    def estimate_forward_seconds(
        self, size: TransformerSize, max_tokens: int, window_count: int = 1, logit_count: int = 0
    ) -> float:
        """Return the forward time of an average row, with logit_count logits for each token."""
        attention_length = self.dataset.compute_mean_attention_length(max_tokens, window_count)
        cost_model = self.create_cost_model(size)
        token_seconds = cost_model.estimate_token_seconds(attention_length, logit_count)
        return self.dataset.compute_mean_tokens(max_tokens * window_count) * token_seconds
