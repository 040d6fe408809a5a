"""A saved sample of out-of-fold logits, on which `export` fits a cascade and checks int8."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors.numpy import load_file

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.storage.layout import OUT_OF_FOLD_FILE
from textlathe.storage.serialization import write_arrays


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """The logits for rows that no member had trained on, in random row order."""

    member_logits: FloatArray  # [members, rows, classes]
    stack_logits: FloatArray  # [rows, classes], cross-validated over the stacker's rows too
    targets: IntArray  # as the task encodes them
    character_counts: IntArray  # [rows]
    # Each of these is [rows], or None in the models of earlier releases.
    is_out_of_scope: BoolArray | None = None
    group_ids: IntArray | None = None
    weights: FloatArray | None = None  # also None if the rows have equal weights

    def save(self, members_directory: Path) -> None:
        optional_arrays = {
            "is_out_of_scope": self.is_out_of_scope,
            "group_ids": self.group_ids,
            "weights": self.weights,
        }
        write_arrays(
            members_directory / OUT_OF_FOLD_FILE,
            scores=self.member_logits,
            combined=self.stack_logits,
            targets=self.targets,
            sizes=self.character_counts,
            **{name: array for name, array in optional_arrays.items() if array is not None},
        )

    @classmethod
    def load(cls, members_directory: Path) -> Self | None:
        """Return the saved predictions, or None for an export or an early model, which has none."""
        path = members_directory / OUT_OF_FOLD_FILE
        if not path.exists():
            return None
        arrays = load_file(path)
        return cls(
            member_logits=arrays["scores"],
            stack_logits=arrays["combined"],
            targets=arrays["targets"],
            character_counts=arrays["sizes"],
            is_out_of_scope=arrays.get("is_out_of_scope"),
            group_ids=arrays.get("group_ids"),
            weights=arrays.get("weights"),
        )
