"""The training and validation metrics of a run, which are logged and kept for the report.

The report imports TrainingCurves from here, so this module must not depend on torch.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any, Literal, TypedDict

type CurveName = Literal["train", "held_out"]

_LOGGED_MEAN_STEPS = 100  # the steps in each logged value of train/mean_loss
# A summary averages consecutive steps: 10 of them if that leaves 10 points, and more of them if
# that would leave far over 100 points.
_SMOOTHING_STEPS = 10
_MIN_SUMMARY_POINTS = 10
_TARGET_SUMMARY_POINTS = 100


class TrainingCurves(TypedDict):
    """The metrics of one network over time. Each point has "step" and a value for each metric."""

    train: list[dict[str, float]]
    held_out: list[dict[str, float]]
    best_step: int  # the step whose weights were kept


class TrainingHistory:
    """What happened during one call of train.

    Attributes:
        curves: One point for each step ("train") and for each validation ("held_out").
        best_step: The step with the best validation score, whose weights the network has.
        divergence_step: The step at which the loss became NaN or infinite, if it did.
        revisions: The changes of the total step count; see TrainingConfig.revisions.
    """

    def __init__(self, log: Callable[[int, dict[str, float]], None]) -> None:
        self.curves: dict[CurveName, list[dict[str, float]]] = {"train": [], "held_out": []}
        self.best_step = 0
        self.divergence_step: int | None = None
        self.revisions: tuple[tuple[int, int], ...] = ()
        self._log = log

    @property
    def best_metrics(self) -> dict[str, float]:
        """The validation metrics at best_step."""
        return next(point for point in self.curves["held_out"] if point["step"] == self.best_step)

    def record_metrics(self, curve: CurveName, step: int, metrics: dict[str, float]) -> None:
        """Append a point to curve, and send it to the metrics logger."""
        self.curves[curve].append({"step": step, **metrics})
        self._log(step, {f"{curve}/{name}": value for name, value in metrics.items()})
        if curve == "train" and step % _LOGGED_MEAN_STEPS == 0:
            recent_points = self.curves[curve][-_LOGGED_MEAN_STEPS:]
            self._log(step, {"train/mean_loss": fmean(point["loss"] for point in recent_points)})

    def warn_divergence(self, warn: Callable[[str], None]) -> None:
        """Call warn if training ended early because the loss was not finite."""
        if self.divergence_step is not None:
            warn(
                f"Loss is not finite at step {self.divergence_step:,}, so training ended with the "
                f"weights of step {self.best_step:,}. Reduce training.learning_rate."
            )

    def summarize(self) -> TrainingCurves:
        """Return the curves for metrics.json, with consecutive training steps averaged."""
        points = self.curves["train"]
        span_length = max(
            min(_SMOOTHING_STEPS, len(points) // _MIN_SUMMARY_POINTS),
            len(points) // _TARGET_SUMMARY_POINTS,
            1,
        )
        averaged_points = []
        for start in range(0, len(points), span_length):
            span = points[start : start + span_length]
            means = {name: fmean(point[name] for point in span) for name in span[0]}
            averaged_points.append(means | {"step": span[-1]["step"]})
        return {
            "train": averaged_points,
            "held_out": self.curves["held_out"],
            "best_step": self.best_step,
        }

    def state_dict(self) -> dict[str, Any]:
        return {"curves": self.curves, "best_step": self.best_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curves = state["curves"]
        self.best_step = state["best_step"]
