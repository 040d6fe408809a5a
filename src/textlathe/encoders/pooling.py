"""The steps from an encoder's token states to one vector, which each backend implements."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypedDict, get_args

from safetensors.numpy import load_file

from textlathe.runtime.array_types import FloatArray
from textlathe.storage.manifest import UnsupportedFeatureError, validate_keys
from textlathe.storage.serialization import read_json, write_arrays, write_json

_CONFIG_FILE = "pooling.json"
_WEIGHTS_FILE = "pooling.safetensors"

# The names are those of sentence-transformers. Over the n pooled tokens of a row:
#   cls, lasttoken: the first and the last one.
#   max: the elementwise maximum.
#   mean, mean_sqrt_len_tokens: the sum, divided by n and by the square root of n.
#   weightedmean: the mean, weighted by each token's position in the row, counted from 1.
type PoolingMode = Literal[
    "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"
]
type Activation = Literal["identity", "tanh", "relu", "gelu", "sigmoid"]  # gelu is the exact one

POOLING_MODES: tuple[PoolingMode, ...] = get_args(PoolingMode.__value__)
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation.__value__)


class _PoolingRecord(TypedDict):
    """The content of pooling.json."""

    modes: list[PoolingMode]
    skipped_token_count: int
    activations: list[Activation]  # one for each dense layer


@dataclass(frozen=True, eq=False)
class DenseLayer:
    """activation(inputs @ weight.T + bias), in float32."""

    weight: FloatArray  # [output size, input size]
    bias: FloatArray  # [output size]
    activation: Activation


@dataclass(frozen=True)
class Pooling:
    """Token states [rows, length, hidden_size] -> [rows, output size]. The default is their mean.

    Normalization is not a step: it follows the averaging of a long text's chunks.

    Attributes:
        modes: Each yields [rows, hidden_size], and the results are concatenated.
        skipped_token_count: The leading tokens that are not pooled, because they are a prompt.
            A row's last token is always pooled.
        dense_layers: They are applied in order to the concatenation.
    """

    modes: tuple[PoolingMode, ...] = ("mean",)
    skipped_token_count: int = 0
    dense_layers: tuple[DenseLayer, ...] = ()

    @property
    def is_plain_mean(self) -> bool:
        return self == MEAN_POOLING

    def get_output_size(self, hidden_size: int) -> int:
        if self.dense_layers:
            return len(self.dense_layers[-1].bias)
        return len(self.modes) * hidden_size

    def save(self, directory: Path) -> None:
        """Write the pooling into a member's directory. A plain mean needs no file."""
        if self.is_plain_mean:
            return
        record = _PoolingRecord(
            modes=list(self.modes),
            skipped_token_count=self.skipped_token_count,
            activations=[layer.activation for layer in self.dense_layers],
        )
        write_json(directory / _CONFIG_FILE, record)
        arrays: dict[str, FloatArray] = {}
        for index, layer in enumerate(self.dense_layers):
            arrays |= {f"{index}.weight": layer.weight, f"{index}.bias": layer.bias}
        if arrays:
            write_arrays(directory / _WEIGHTS_FILE, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the files that save wrote."""
        if not (directory / _CONFIG_FILE).exists():
            return cls()
        record: _PoolingRecord = read_json(directory / _CONFIG_FILE)
        description = f"{directory.name}/{_CONFIG_FILE}"
        validate_keys(record, _PoolingRecord, description)
        activations = record["activations"]
        if unknown := {*record["modes"], *activations} - {*POOLING_MODES, *ACTIVATIONS}:
            raise UnsupportedFeatureError(f"{description} has the unknown value {min(unknown)!r}")
        arrays = load_file(directory / _WEIGHTS_FILE) if activations else {}
        dense_layers = tuple(
            DenseLayer(arrays[f"{index}.weight"], arrays[f"{index}.bias"], activation)
            for index, activation in enumerate(activations)
        )
        return cls(tuple(record["modes"]), record["skipped_token_count"], dense_layers)


MEAN_POOLING = Pooling()
