"""What a kind of member declares about itself to the planner and the training loop."""

from dataclasses import dataclass
from typing import Literal

from textlathe.classify.planning.dataset_statistics import DatasetStatistics


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """The properties of a kind of member. The defaults describe a NumPy classifier.

    Inference cost depends on a member's settings, so `Member.get_inference_size` declares it.

    Attributes:
        task_types: The `type_name` of each task that the member can learn. For any other task it
            is excluded from a default plan, and requesting it is an error.
        needs_labels: Whether it trains on targets. Data without labels excludes it likewise.
        supports_weights: Whether it applies `FitContext.weights`. Data with row weights excludes
            it otherwise, so that no weight is silently ignored.
        needs_torch: Whether it needs the torch extra. A default plan skips it without the extra,
            or when too little time remains to import torch and load a network.
        backbone: The type of pretrained model that it starts from, which --encoder can name.
        fine_tunes_encoder: Whether it updates a pretrained encoder. Members with a frozen encoder
            leave time to it where it is expected to do better.
        is_distributed: Whether every process of a torchrun launch calls `fit`. Otherwise only the
            main process does.
        is_default: Whether a run without --model asks it for stages.
        reserves_budget: Whether, if --model names it, the other members with a backbone give up
            part of their time for it. This suits a slow member that comes late in the plan.
    """

    task_types: frozenset[str] = frozenset({"multiclass", "multi_label"})
    needs_labels: bool = True
    supports_weights: bool = False
    needs_torch: bool = False
    backbone: Literal["encoder", "decoder"] | None = None
    fine_tunes_encoder: bool = False
    is_distributed: bool = False
    is_default: bool = False
    reserves_budget: bool = False

    @property
    def needs_transformer(self) -> bool:
        """Whether it trains a network from its backbone, which cannot be a static table."""
        return self.backbone is not None and self.needs_torch

    def get_incompatibility(self, dataset: DatasetStatistics) -> str | None:
        """Return why the member cannot train on dataset, as a verb phrase, or None if it can."""
        if dataset.task_type not in self.task_types:
            supported_types = ", ".join(sorted(self.task_types))
            return f"supports only {supported_types} tasks, but this task is {dataset.task_type}"
        if self.needs_labels and not dataset.has_labels:
            return "needs labels, but the data has none"
        if dataset.has_weights and not self.supports_weights:
            return "does not support row weights (--weight-column, or sample_weight in Python)"
        return None
