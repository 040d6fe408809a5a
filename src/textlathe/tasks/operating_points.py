"""The decision thresholds from which --min-recall and --min-precision choose."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypedDict

import numpy as np
from safetensors.numpy import load_file

from textlathe.errors import InputError
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.formatting import format_count
from textlathe.storage.serialization import write_arrays

_FILE_NAME = "operating-points.safetensors"  # in the members directory


class OperatingPoint(TypedDict):
    """A decision threshold for one label, and its effect on the model's validation rows.

    Attributes:
        threshold: The label is predicted exactly if its probability is at or above this value.
        precision: The precision on the validation rows.
        recall: The recall on the validation rows.
        precision_lower_bound: The 90% lower confidence bound of precision.
        recall_lower_bound: The 90% lower confidence bound of recall.
    """

    threshold: float
    precision: float
    recall: float
    precision_lower_bound: float
    recall_lower_bound: float


class Requirement(NamedTuple):
    """The value that the lower confidence bound of a metric must reach."""

    metric: Literal["recall", "precision"]
    minimum: float


class OperatingCurve(NamedTuple):
    """The operating points of one label in descending order of threshold, each field [points]."""

    threshold: FloatArray
    precision: FloatArray
    recall: FloatArray
    precision_lower_bound: FloatArray
    recall_lower_bound: FloatArray

    def get_bounds(self, metric: Literal["recall", "precision"]) -> FloatArray:
        return self.recall_lower_bound if metric == "recall" else self.precision_lower_bound

    def find_point_index(self, requirement: Requirement) -> int | None:
        """Return the point that meets requirement at the least cost to the other metric, if any."""
        indices = np.flatnonzero(self.get_bounds(requirement.metric) >= requirement.minimum)
        if len(indices) == 0:
            return None
        return int(indices[0] if requirement.metric == "recall" else indices[-1])

    def get_point(self, index: int) -> OperatingPoint:
        return {
            "threshold": float(self.threshold[index]),
            "precision": float(self.precision[index]),
            "recall": float(self.recall[index]),
            "precision_lower_bound": float(self.precision_lower_bound[index]),
            "recall_lower_bound": float(self.recall_lower_bound[index]),
        }


@dataclass(frozen=True, eq=False)
class OperatingCurves:
    """The operating curve of every label, so that any of them can be the positive one."""

    points: FloatArray  # [fields of OperatingCurve, points], grouped by label
    label_starts: IntArray  # [labels + 1], the index of each label's first point
    positive_counts: IntArray  # [labels], the number of validation rows with each label

    def get_curve(self, label_index: int) -> OperatingCurve:
        start, end = self.label_starts[label_index : label_index + 2]
        return OperatingCurve._make(self.points[:, start:end])

    def require_point(
        self, label_index: int, label_name: str, requirement: Requirement
    ) -> OperatingPoint:
        """Return the point that meets requirement, or raise InputError with the best bound."""
        curve = self.get_curve(label_index)
        point_index = curve.find_point_index(requirement)
        if point_index is not None:
            return curve.get_point(point_index)
        metric, minimum = requirement
        max_bound = np.floor(1000 * curve.get_bounds(metric).max(initial=0)) / 1000
        positive_rows = format_count(int(self.positive_counts[label_index]), "validation row")
        raise InputError(
            f"min_{metric}={minimum:g} exceeds {max_bound:g}, the highest 90% lower confidence "
            f"bound of the {metric} of {label_name!r}, which has {positive_rows}. Lower it, or "
            "train on more rows with that label."
        )

    def save(self, members_directory: Path) -> None:
        write_arrays(
            members_directory / _FILE_NAME,
            points=self.points,
            label_starts=self.label_starts,
            positive_counts=self.positive_counts,
        )

    @classmethod
    def load(cls, members_directory: Path) -> Self | None:
        """Return the saved curves, or None for a model of an earlier release."""
        if not (members_directory / _FILE_NAME).exists():
            return None
        arrays = load_file(members_directory / _FILE_NAME)
        return cls(arrays["points"], arrays["label_starts"], arrays["positive_counts"])


def parse_requirement(
    *, min_recall: float | None, min_precision: float | None, min_accuracy: float | None = None
) -> Requirement | None:
    """Return the requirement that min_recall or min_precision states, or None if both are None."""
    if min_recall is not None and min_precision is not None:
        raise InputError(
            f"min_recall={min_recall!r} and min_precision={min_precision!r} each determine the "
            "decision threshold. Pass only one of them."
        )
    if min_recall is not None:
        requirement = Requirement("recall", min_recall)
    elif min_precision is not None:
        requirement = Requirement("precision", min_precision)
    else:
        return None
    if not (isinstance(requirement.minimum, Real) and 0 < requirement.minimum < 1):
        raise InputError(
            f"min_{requirement.metric} must be a fraction between 0 and 1, such as 0.9, not "
            f"{requirement.minimum!r}."
        )
    if min_accuracy is not None:
        raise InputError(
            f"min_{requirement.metric}={requirement.minimum:g} changes the predictions for which "
            f"the threshold of min_accuracy={min_accuracy!r} was fitted. Pass only one of them."
        )
    return requirement
