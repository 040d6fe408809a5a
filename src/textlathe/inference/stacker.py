"""The stackers, which combine the logits of an ensemble's members and thereby calibrate them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from textlathe.runtime.array_types import FloatArray
from textlathe.storage.layout import MLP_STACKER_FILE
from textlathe.storage.manifest import LinearStackerRecord, MLPStackerRecord, StackerRecord
from textlathe.storage.serialization import write_arrays

type MemberLogits = Sequence[FloatArray] | FloatArray  # [members, rows, classes]


@dataclass(frozen=True)
class LinearStacker:
    """A weighted sum of the members' logits, plus a bias."""

    weights: FloatArray  # [members]
    bias: FloatArray  # [classes]

    def combine(self, member_logits: MemberLogits) -> FloatArray:
        """Return logits [rows, classes]."""
        # Not tensordot, which would wake the BLAS thread pool.
        weighted_sum = np.einsum("m,mrc->rc", self.weights, np.asarray(member_logits))
        logits: FloatArray = weighted_sum + self.bias
        return logits

    def to_dict(self) -> LinearStackerRecord:
        return {"type": "linear", "weights": self.weights.tolist(), "bias": self.bias.tolist()}

    def save(self, members_directory: Path) -> None:
        """Write nothing: the manifest record holds all parameters."""


@dataclass(frozen=True)
class MLPStacker:
    """Linear layers with ReLU activations between them, on the concatenated member logits."""

    layers: list[tuple[FloatArray, FloatArray]]  # each a weight [outputs, inputs] and a bias
    centers_logits: bool = True  # for a task whose logits are shift-invariant

    def combine(self, member_logits: MemberLogits) -> FloatArray:
        """Return logits [rows, classes]."""
        activations = concatenate_logits(member_logits, self.centers_logits)
        for index, (weight, bias) in enumerate(self.layers):
            if index > 0:
                activations = np.maximum(activations, 0)
            activations = activations @ weight.T + bias
        return activations

    def to_dict(self) -> MLPStackerRecord:
        return {
            "type": "mlp",
            "layer_count": len(self.layers),
            "centers_logits": self.centers_logits,
        }

    def save(self, members_directory: Path) -> None:
        arrays = {}
        for index, (weight, bias) in enumerate(self.layers):
            arrays[f"weight_{index}"] = weight
            arrays[f"bias_{index}"] = bias
        write_arrays(members_directory / MLP_STACKER_FILE, **arrays)


Stacker = LinearStacker | MLPStacker


def load_stacker(record: StackerRecord, members_directory: Path) -> Stacker:
    """Return the stacker whose to_dict returned record, and whose save wrote any weight file."""
    if record["type"] == "linear":
        return LinearStacker(
            weights=np.array(record["weights"], np.float32),
            bias=np.array(record["bias"], np.float32),
        )
    arrays = load_file(members_directory / MLP_STACKER_FILE)
    layers = [
        (arrays[f"weight_{index}"], arrays[f"bias_{index}"])
        for index in range(record["layer_count"])
    ]
    return MLPStacker(layers, centers_logits=record["centers_logits"])


def concatenate_logits(member_logits: MemberLogits, center: bool) -> FloatArray:
    """Return [rows, members * classes]. center subtracts each member's mean logit in each row."""
    blocks = [
        logits - logits.mean(axis=1, keepdims=True) if center else logits
        for logits in member_logits
    ]
    return np.hstack(blocks, dtype=np.float32)
