"""The metrics that a run can optimize or plot, each with its direction and display format."""

from dataclasses import dataclass
from typing import Literal

MetricName = Literal["accuracy", "macro_f1"]  # the values of --metric


@dataclass(frozen=True)
class Metric:
    """How to compare and print the values of one metric."""

    display_name: str
    greater_is_better: bool
    format_spec: str

    def format_value(self, value: float) -> str:
        return format(value, self.format_spec)

    def to_score(self, value: float) -> float:
        """Return value with the sign that makes a greater result better."""
        return value if self.greater_is_better else -value


# By their key in the results of Task.compute_validation_metrics.
METRICS = {
    "loss": Metric("loss", greater_is_better=False, format_spec=".3f"),
    "accuracy": Metric("accuracy", greater_is_better=True, format_spec=".1%"),
    "macro_f1": Metric("macro F1", greater_is_better=True, format_spec=".1%"),
    "weighted_f1": Metric("weighted F1", greater_is_better=True, format_spec=".1%"),
}
