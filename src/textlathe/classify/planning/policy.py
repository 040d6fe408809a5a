"""Every threshold with which the classifier's planner decides, each with its reason.

Coefficients that predict time and memory are not decisions. They are in runtime/cost_model.py and
beside each member's `cost`.
"""

# The defaults are immutable, so instances can share them.
# ruff: noqa: RUF009

from dataclasses import dataclass
from typing import NamedTuple

from textlathe.runtime.bounds import Bounds
from textlathe.runtime.cost_model import TransformerSize


class RowRequirement(NamedTuple):
    """A number of training rows that grows with the number of classes."""

    minimum: int
    per_class: int

    def compute_row_count(self, class_count: int) -> int:
        return max(self.minimum, self.per_class * class_count)


class LengthOption(NamedTuple):
    """A limit on the length of texts, and the multiple of a stage's time that it is worth."""

    length: int
    time_multiplier: float


@dataclass(frozen=True, kw_only=True)
class BudgetPolicy:
    """How time is divided among the stages."""

    # Before any encoder is chosen, times are estimated for the smallest one of the catalog.
    reference_size: TransformerSize = TransformerSize(6, 384)
    reference_max_tokens: int = 256
    # A run without --time is planned for about one training epoch of that encoder,
    default_forward_passes: float = 4
    default_seconds: Bounds[float] = Bounds(300, 1800)  # within 5 to 30 minutes.
    # Importing torch, loading an encoder and using it takes at least this long.
    min_torch_stage_seconds: float = 6
    # A timed run scales its estimates by the error for earlier members of the same kind. The lower
    # bound is tight, because a member whose embeddings were cached tells nothing about the next.
    slowdown: Bounds[float] = Bounds(0.7, 3)
    slowdown_smoothing_seconds: float = 3  # added to both times, since short ones are noisy
    # A member may use this multiple of its allotted time before it is stopped.
    deadline_tolerance: float = 1.15
    # The part of its fraction that a stage keeps if a later member reserves budget.
    shared_fraction_multiplier: float = 0.5
    # The memory for one member's rows, which keeps a whole run under 4 GB.
    max_member_bytes: float = 1.8e9


@dataclass(frozen=True, kw_only=True)
class ValidationPolicy:
    """The size of the holdout, and whether the inexpensive members are cross-validated."""

    # One row in 10, within these bounds, is enough to weight the members. More rows would only
    # be taken from the networks' training data.
    holdout_divisor: int = 10
    holdout_row_count: Bounds[int] = Bounds(200, 3000)
    min_holdout_divisor: int = 5  # small data holds out at most one row in 5
    # Separate validation data costs no training rows, so only the time to score it limits it.
    max_validation_row_count: int = 10_000
    # In a timed run, the reference encoder must score the holdout in this fraction of the budget.
    holdout_budget_fraction: float = 0.02
    # Above either limit, folds cost more time than their extra out-of-fold rows are worth.
    max_cross_validation_row_count: int = 25_000
    max_cross_validation_logit_count: int = 2_000_000  # rows x classes


@dataclass(frozen=True, kw_only=True)
class RareLabelPolicy:
    """How many rows of a rare positive label are needed to learn it and to measure it."""

    max_fraction: float = 0.1  # of the rows; a more frequent label changes nothing
    # Fewer positive validation rows cannot rank the members, or support --min-recall 0.95.
    min_holdout_count: int = 50
    # A probe's row limit includes this many positive rows. It also limits the stack's rows.
    min_probe_count: int = 200


@dataclass(frozen=True, kw_only=True)
class LongTextPolicy:
    """When and how encoders read a text in several windows."""

    window_tokens: int = 512  # the most that the catalog's encoders read at once
    min_long_fraction: float = 0.25  # of the texts; with fewer long ones, truncation loses little
    window_counts: tuple[int, ...] = (8, 4, 2)  # in order of preference
    min_token_limit: int = 128  # Texts are truncated this far before rows are excluded.


@dataclass(frozen=True, kw_only=True)
class NgramPolicy:
    budget_fraction: float = 0.2
    pair_budget_fraction: float = 0.04  # n-grams cannot relate the two texts of a pair
    # Character n-grams are given up before rows are. The last of them are worth extra time:
    # without them, a cascade sends twice as many rows to the encoders.
    character_spans: tuple[LengthOption, ...] = (
        LengthOption(1000, time_multiplier=1),
        LengthOption(300, time_multiplier=1),
        LengthOption(100, time_multiplier=1.75),
        LengthOption(0, time_multiplier=1),
    )


@dataclass(frozen=True, kw_only=True)
class ProbePolicy:
    budget_fraction: float = 0.9  # probes gain more per second than fine-tuning does
    # Rows beyond sufficient_rows get this part of a probe's time if fine-tuning can use the rest.
    extra_rows_budget_fraction: float = 1 / 3
    # Frozen embeddings miss what the labels are about if the rows are pairs, or if the probes score
    # below this multiple of the members without a pretrained model.
    underperformance_ratio: float = 0.85
    secondary_budget_fraction: float = 0.2  # Probes then get this part of their time.
    # The small probes share a short budget down to this size. Many classes need their rows.
    min_shared_rows: RowRequirement = RowRequirement(1000, per_class=600)
    max_useful_row_fraction: float = 1 / 3  # of small data; bounds min_useful_rows for a probe
    # A probe that takes all remaining time plans for this multiple of it, in case the estimate is
    # too high. Its deadline then limits the rows.
    timed_slack_factor: float = 2
    # A static table costs only its head, so it is never worth more than this part of the time.
    static_budget_fraction: float = 0.15
    # With fewer rows, no gain from more than the smallest encoders can be told from noise.
    min_large_encoder_row_count: int = 100


@dataclass(frozen=True, kw_only=True)
class EncoderPolicy:
    """Which encoder is fine-tuned, and how much of it."""

    # With fewer training rows, a probe is as good, and the holdout too small to show a difference.
    min_row_count: int = 1000
    # From this many pairs on, a cross-encoder is reliable enough to get nearly all of the time.
    min_cross_encoder_row_count: int = 2000
    sufficient_epochs: int = 2  # bounds the examples that sufficient_rows requires on small data
    # A wider encoder has its lowest layers frozen, and smaller batches, to save time and memory.
    max_narrow_hidden_size: int = 512
    frozen_layer_divisor: int = 3
    narrow_batch_tokens: int = 2048
    wide_batch_tokens: int = 1024
    # A narrow encoder with time for fewer examples than this, and for fewer than sufficient_epochs,
    # freezes its lowest layers too, and trains only attention. It then sees 40% more examples.
    max_attention_only_example_count: int = 8000
    # A sentence encoder's top layers serve its pretraining task, and it learns sooner without them.
    # A deep one is therefore kept whole only if there is time for many more examples.
    min_deep_layer_count: int = 12
    kept_layer_fraction: float = 0.75
    full_depth_examples_multiplier: float = 16


@dataclass(frozen=True, kw_only=True)
class SchedulePolicy:
    """The epochs, step size and learning rate of a fine-tuned member."""

    # Small data gets more epochs, until each class has had this many examples.
    max_epochs: Bounds[float] = Bounds(3, 6)
    min_validated_epochs: float = 2  # a shorter run is validated only at its end
    examples_per_class: int = 500
    min_example_count: int = 320  # 20 steps, even if the budget allows fewer
    # A short run needs the extra updates of small steps; a long one saves time with large steps.
    small_step_rows: int = 16
    large_step_rows: int = 32
    min_large_step_example_count: int = 12_000
    # Wider networks and longer runs both need a lower rate than the reference.
    learning_rate: float = 2.4e-4
    reference_hidden_size: int = 384
    reference_step_count: int = 400
    step_count_exponent: float = 0.4
    attention_only_rate_multiplier: float = 2  # Fewer weights have to change further.
    # That rate was measured on the catalog's encoders only. Others can diverge at it.
    uncataloged_rate_multiplier: float = 0.5
    # A timed run plans this multiple of the affordable epochs. That costs almost nothing, because
    # the schedule is shortened to fit the deadline after a few steps.
    timed_slack_factor: float = 2.5


@dataclass(frozen=True, kw_only=True)
class BiLSTMPolicy:
    budget_fraction: float = 0.5  # leaves half of the time to any member after it


@dataclass(frozen=True, kw_only=True)
class DecoderPolicy:
    """How a language model is fine-tuned as a classifier."""

    # A model with fewer weights has learned little, so it has to change more, and needs dropout.
    min_large_parameter_count: int = 24_000_000
    small_learning_rate: float = 1e-3
    small_dropout: float = 0.1
    # A large model's rate falls in proportion to its hidden size above the reference.
    large_learning_rate: float = 1e-4
    reference_hidden_size: int = 768
    max_small_step_row_count: int = 3000  # with more rows, it takes the schedule's large steps


@dataclass(frozen=True, kw_only=True)
class EnsemblePolicy:
    """What a member must add to be kept."""

    # An encoder with this multiple of another's weights makes a model several times as slow.
    large_size_ratio: float = 3
    # Less gain in the metric is not worth that, unless a budget or --encoder asks for it.
    min_large_encoder_gain: float = 0.005
    # The reduction of the summed loss that counts as evidence, as in a likelihood-ratio test at 5%.
    # A large encoder needs it in every run.
    significant_loss_reduction: float = 2
    # With fewer training rows, so does a member without a pretrained model: it has seen too few
    # words, and the stack would give weight to its noise.
    min_unpretrained_row_count: int = 50


@dataclass(frozen=True, kw_only=True)
class PlannerPolicy:
    """All thresholds of the planner. Members read it as `context.policy`."""

    # A better encoder gains more than rows beyond these do. For fine-tuning, each epoch counts.
    sufficient_rows: RowRequirement = RowRequirement(4000, per_class=600)
    # A member that only uses spare time must still read this many rows to add to the others.
    min_useful_rows: RowRequirement = RowRequirement(1000, per_class=300)

    budget: BudgetPolicy = BudgetPolicy()
    validation: ValidationPolicy = ValidationPolicy()
    rare_label: RareLabelPolicy = RareLabelPolicy()
    long_text: LongTextPolicy = LongTextPolicy()
    ngram: NgramPolicy = NgramPolicy()
    probe: ProbePolicy = ProbePolicy()
    encoder: EncoderPolicy = EncoderPolicy()
    schedule: SchedulePolicy = SchedulePolicy()
    bilstm: BiLSTMPolicy = BiLSTMPolicy()
    decoder: DecoderPolicy = DecoderPolicy()
    ensemble: EnsemblePolicy = EnsemblePolicy()


DEFAULT_POLICY = PlannerPolicy()
