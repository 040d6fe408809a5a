"""The base class of ensemble members, with the argument and the result of its `fit` method."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import PositiveInt

from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.reduced_fit import ReducedFit
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import PlanRequest, PlanStage, create_fixed_stage
from textlathe.config import Config
from textlathe.data.inputs import InputBatch
from textlathe.data.splits import Splits
from textlathe.inference.scorers.base import Scorer
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.distributed import SINGLE_PROCESS, DistributedContext
from textlathe.runtime.extras import require_torch
from textlathe.runtime.hardware import Hardware
from textlathe.runtime.metrics_logger import NULL_METRICS_LOGGER, MetricsLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.objective_metrics import MetricName
from textlathe.training.history import TrainingCurves

if TYPE_CHECKING:
    from textlathe.runtime.device import DeviceContext

_MIN_RELATIVE_WEIGHT = 1e-6  # liblinear drops a class whose weights underflow to 0


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """Everything that a member may use in `fit`. It contains no test rows.

    Attributes:
        texts: The training rows, followed by any validation rows. `texts.take(row_indices)`
            selects rows, and `.first` is the list of their texts.
        targets: The encoded target of each row of texts: a class index [rows], or indicators
            [rows, output_size] for a multi-label task.
        task: The prediction problem, whose `output_size` is the number of logits for each row.
        metric: The metric that the run optimizes.
        splits: Indices into texts. Every member must return out-of-fold logits for
            `splits.holdout`. One that is inexpensive to refit should return them for each array of
            `splits.folds`, because the stacker trains only on rows that every member scored.
            `splits.select_rows(member.rows)` gives the rows to read.
        planning: The argument of `Member.cost`.
        hardware: The device to train on. `device` gives it in torch's terms.
        seed: The seed from which all of the member's randomness must derive.
        budget: The time that the run has used and has left.
        logger: Receives messages, warnings and progress.
        distributed: The rank of this process, for a member that declares `is_distributed`.
        metrics_logger: Receives training curves.
        checkpoint_directory: Where a member may save checkpoints, or None if the run cannot resume.
        member_index: The number of members that were trained before this one.
        deadline: The value of `budget.elapsed_seconds` by which `fit` should return, or None if
            the run is not timed.
        weights: The weight [rows] of each row of texts in the training loss, with a mean of 1, or
            None if all rows have the same weight.
    """

    texts: InputBatch
    targets: IntArray
    task: ClassificationTask
    metric: MetricName
    splits: Splits
    planning: PlanningContext
    hardware: Hardware
    seed: int
    budget: TimeBudget
    logger: ProgressLogger
    distributed: DistributedContext = SINGLE_PROCESS
    metrics_logger: MetricsLogger = NULL_METRICS_LOGGER
    checkpoint_directory: Path | None = None
    member_index: int = 0
    deadline: float | None = None
    weights: FloatArray | None = None

    @cached_property
    def device(self) -> DeviceContext:
        """The torch device and dtype to train with. Reading it imports torch."""
        require_torch("FitContext.device")
        from textlathe.runtime.device import choose_device

        return choose_device(self.hardware.device_name)

    def select_weights(self, row_indices: IntArray) -> FloatArray | None:
        """Return the weights of row_indices, rescaled to a mean of 1, or None if there are none.

        The rescaling keeps a penalty or a learning rate as strong as it is without weights.
        """
        if self.weights is None:
            return None
        weights = self.weights[row_indices].clip(min=np.finfo(float).tiny)
        return (weights / weights.mean()).clip(min=_MIN_RELATIVE_WEIGHT)


@dataclass(frozen=True)
class Fitted:
    """The result of `Member.fit`. The fields may be given by position.

    Attributes:
        member: The settings as they actually ran. Fitting this member again without a deadline
            must give the same scorer, because the saved recipe lists it.
        scorer: The trained model, of the class that was passed to `register`.
        out_of_fold_indices: The rows that were scored by a fit that excluded them. They must
            include `context.splits.holdout`.
        out_of_fold_logits: The logits of those rows, as [len(out_of_fold_indices), output_size].
        train_row_count: The number of rows that scorer was trained on.
        max_tokens: The most tokens that scorer reads of a row, if it has a limit.
        truncated_fraction: The fraction of the texts that exceeded max_tokens.
        curve: A network's learning curves, for the report.
        parameter_counts: A network's parameter count by component, for the report.
        token_lengths: The token count of each row that was read, for the report.
        out_of_fold_distances: For the out-of-scope detector, how far each row of
            out_of_fold_indices is from the training rows. scorer must then be a `DistanceScorer`.
        reduced_fit: Logits from a refit on half of the rows, from which the report tells whether
            more rows would help.
    """

    member: Member
    scorer: Scorer
    out_of_fold_indices: IntArray
    out_of_fold_logits: FloatArray
    train_row_count: int
    max_tokens: int | None = None
    truncated_fraction: float | None = None
    curve: TrainingCurves | None = None
    parameter_counts: dict[str, int] | None = None
    token_lengths: IntArray | None = None
    out_of_fold_distances: FloatArray | None = None
    reduced_fit: ReducedFit | None = None


class Member(Config):
    """The immutable settings of one model of an ensemble, which can estimate its cost and train.

    A subclass sets `kind`, declares its settings as pydantic fields with defaults, and implements
    `cost` and `fit`. Everything else is optional.

    Attributes:
        kind: The name by which `model=`, recipes and setting keys refer to the class.
        capabilities: What the class supports and needs.
        rows: The most rows to read, including the holdout. None means all of them.
    """

    kind: ClassVar[str]
    capabilities: ClassVar[Capabilities] = Capabilities()

    rows: PositiveInt | None = None

    @abstractmethod
    def cost(self, facts: PlanningContext, /) -> float:
        """Estimate the duration of `fit`.

        Args:
            facts: The size of the data and the speed of the machine.

        Returns:
            The estimate in seconds.
        """

    @abstractmethod
    def fit(self, context: FitContext) -> Fitted:
        """Train the member.

        Args:
            context: The data, its splits, and the run's device, seed and deadline.

        Returns:
            The scorer, with its logits on rows that it did not train on.
        """

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        """Declare the candidates of this kind. A recipe's members bypass this method.

        Args:
            request: The data, the machine and the user's options.

        Returns:
            One stage for each member that the plan may contain. By default that is a single stage,
            which chooses the default settings.
        """
        if request.is_requested:
            return [create_fixed_stage(cls(), f"--model names {cls.kind}.")]
        return [create_fixed_stage(cls(), f"Every default plan includes {cls.kind}.")]

    @property
    def name(self) -> str:
        """The member's name in messages and in the model directory."""
        return self.kind

    @property
    def pretrained_model(self) -> str | None:
        """The hub name or directory of the model that the member starts from, if it has one."""
        return None

    @property
    def pretrained_reference(self) -> str | None:
        """The same as pretrained_model, but as name@revision if a revision is recorded."""
        return self.pretrained_model

    def record_revision(self) -> Self:
        """Return a copy with the hub commit that `fit` has used, or self if it uses no model."""
        return self

    def replace_pretrained_model(self, name: str) -> Self:
        """Return a copy that starts from the model called name, or self if it uses no model."""
        return self

    def get_inference_size(self, context: PlanningContext) -> TransformerSize | None:
        """Return the size of the encoder that each prediction runs, as a measure of its cost.

        The ensemble drops much larger encoders that add little, and keeps the smallest one for a
        cascade. None exempts the member from both rules.
        """
        return None

    def estimate_row_bytes(self, context: PlanningContext) -> float:
        """Return the bytes that `fit` needs for each row. The default sets no practical limit."""
        return 1.0

    def count_input_rows(self, context: PlanningContext) -> int:
        """Return the number of rows that `fit` reads, including the holdout."""
        return min(self.rows or context.row_count, context.row_count)

    def count_affordable_rows(self, context: PlanningContext, seconds: float) -> int:
        """Return the number of rows for which `cost` equals seconds. It may exceed the dataset's.

        This assumes that the cost is linear in `rows`.
        """
        one_row_seconds = self.replace(rows=1).cost(context)
        other_rows_seconds = self.replace(rows=None).cost(context) - one_row_seconds
        if other_rows_seconds == 0:  # The cost does not depend on the rows.
            return context.row_count if one_row_seconds <= seconds else 0
        other_row_count = (seconds - one_row_seconds) * (context.row_count - 1) / other_rows_seconds
        return max(0, int(1 + other_row_count))

    def limit_rows(self, context: PlanningContext, row_count: int) -> Self:
        """Return a copy that reads row_count rows, or as many as exist and fit in memory."""
        max_bytes = context.policy.budget.max_member_bytes
        row_count = max(1, min(row_count, int(max_bytes / self.estimate_row_bytes(context))))
        return self.replace(rows=row_count if row_count < context.row_count else None)

    def to_dict(self) -> dict[str, Any]:
        """Return the member's [[members]] table in a recipe."""
        return {"kind": self.kind, **self.model_dump(mode="json", exclude_none=True)}
