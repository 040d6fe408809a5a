"""A network's configuration and weights, in the files that its torch class saves and loads."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from textlathe.encoders.pooling import MEAN_POOLING, Pooling
from textlathe.graphs.architectures import get_architecture, is_known_architecture
from textlathe.storage.layout import BILSTM_CONFIG_FILE
from textlathe.storage.manifest import NetworkType
from textlathe.storage.serialization import read_json, write_arrays, write_json

type Weights = dict[str, NDArray[Any]]  # by key, in float32, float16 or bfloat16

MAX_GRAPH_BYTES = 2e9  # the limit of a protobuf message

_TRANSFORMER_TYPES = ("mean_pooling_encoder", "pooling_encoder", "transformers_classifier")
_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
_HEAD_FILE = "head.safetensors"
_LEGACY_SUFFIXES = {"gamma": "weight", "beta": "bias"}  # of a LayerNorm converted from TensorFlow


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Checkpoint:
    """The input of the writer.

    Attributes:
        type: The network's type in a manifest.
        config: The content of config.json, or of bilstm.json.
        weights: The content of model.safetensors. Empty if an int8 graph replaces that file.
        head: The linear classification head. Empty for an embedder, or if weights has the head.
        pooling: The pooling of a pooling encoder.
    """

    type: NetworkType
    config: dict[str, Any]
    weights: Weights
    head: Weights = field(default_factory=dict)
    pooling: Pooling = MEAN_POOLING

    @property
    def has_head(self) -> bool:
        return bool(self.head) or self.type == "transformers_classifier"

    def save(self, directory: Path) -> None:
        write_json(directory / _get_config_name(self.type), self.config)
        if self.weights:
            weights = {key: np.ascontiguousarray(array) for key, array in self.weights.items()}
            save_file(weights, directory / _WEIGHTS_FILE, metadata={"format": "pt"})
        if self.head:
            write_arrays(directory / _HEAD_FILE, **self.head)
        self.pooling.save(directory)

    @classmethod
    def load(cls, directory: Path, network_type: NetworkType, *, has_weights: bool = True) -> Self:
        """Read the files that save or the network's torch class wrote."""
        head_path = directory / _HEAD_FILE
        return cls(
            type=network_type,
            config=read_json(directory / _get_config_name(network_type)),
            weights=_read_weights(directory / _WEIGHTS_FILE) if has_weights else {},
            head=_read_weights(head_path) if head_path.exists() else {},
            pooling=Pooling.load(directory),
        )

    @classmethod
    def load_pretrained(cls, directory: Path, pooling: Pooling, layer_count: int | None) -> Self:
        """Read a pretrained transformer as an embedder, with its first layer_count layers."""
        config = read_json(directory / _CONFIG_FILE)
        architecture = get_architecture(config)
        layer_count = layer_count or config[architecture.layer_count_key]
        config[architecture.layer_count_key] = layer_count
        config.pop("architectures", None)  # It names the head, which is dropped.
        config.pop("_name_or_path", None)
        checkpoint = cls(
            type="mean_pooling_encoder" if pooling.is_plain_mean else "pooling_encoder",
            config=config,
            weights=_read_weights(directory / _WEIGHTS_FILE),
            pooling=pooling,
        )
        kept_prefixes = (
            "embeddings.",
            "encoder.relative_attention_bias.",
            *(f"{architecture.layers_path}.{index}." for index in range(layer_count)),
        )
        weights = {
            key: array
            for key, array in checkpoint.normalize_keys().items()
            if key.startswith(kept_prefixes)
        }
        return replace(checkpoint, weights=weights)

    def normalize_keys(self) -> Weights:
        """Return a transformer's weights by the keys that its backbone alone would save."""
        base_prefix = get_architecture(self.config).base_prefix
        weights = {}
        for key, array in self.weights.items():
            path, _, suffix = key.removeprefix(base_prefix).rpartition(".")
            weights[f"{path}.{_LEGACY_SUFFIXES.get(suffix, suffix)}"] = array
        return weights


def has_weights_file(directory: Path) -> bool:
    return (directory / _WEIGHTS_FILE).is_file()


def can_write_graph(directory: Path, network_type: NetworkType) -> bool:
    """Return whether the writer can convert the network in directory."""
    if network_type not in _TRANSFORMER_TYPES:
        return network_type == "bilstm"
    if not (
        has_weights_file(directory) and is_known_architecture(read_json(directory / _CONFIG_FILE))
    ):
        return False
    with safe_open(directory / _WEIGHTS_FILE, framework="numpy") as file:
        shapes = [file.get_slice(key).get_shape() for key in file.offset_keys()]
    return sum(map(math.prod, shapes)) * np.dtype(np.float32).itemsize < MAX_GRAPH_BYTES


def _get_config_name(network_type: NetworkType) -> str:
    return BILSTM_CONFIG_FILE if network_type == "bilstm" else _CONFIG_FILE


def _read_weights(path: Path) -> Weights:
    import ml_dtypes  # noqa: F401 (registers bfloat16 with NumPy, and is slow to import)

    return load_file(path, backend="pread")  # A mapped file could change under a loaded model.
