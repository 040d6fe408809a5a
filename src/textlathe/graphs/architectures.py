"""The transformer architectures that the writer knows, and the keys of their weights."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from textlathe.encoders.pooling import Activation

type LayerPart = Literal[
    "query", "key", "value", "out", "attention_norm", "up", "down", "final_norm"
]

_BERT_PATHS: dict[LayerPart, str] = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "out": "attention.output.dense",  # the attention's output projection
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",  # the MLP's first linear layer
    "down": "output.dense",  # the MLP's second linear layer
    "final_norm": "output.LayerNorm",
}
_MPNET_PATHS: dict[LayerPart, str] = {
    **_BERT_PATHS,
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "out": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}
_DISTILBERT_PATHS: dict[LayerPart, str] = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "out": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "final_norm": "output_layer_norm",
}
# The value of each key of config.json that the writer implements, which is also its default.
_SUPPORTED_OPTIONS = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}


class Architecture(NamedTuple):
    """Where one of transformers' architectures keeps its weights. The defaults are BERT's."""

    base_prefix: str  # precedes the backbone's keys in the checkpoint of a model with a head
    layers_path: str = "encoder.layer"
    part_paths: Mapping[LayerPart, str] = _BERT_PATHS
    head_paths: tuple[str, str] = ("pooler.dense", "classifier")  # for sequence classification
    head_activation: Activation = "tanh"
    layer_count_key: str = "num_hidden_layers"
    head_count_key: str = "num_attention_heads"
    has_token_types: bool = True
    has_relative_bias: bool = False
    offsets_positions: bool = False  # whether positions start at pad_token_id + 1

    def get_layer_paths(self, layer_index: int) -> dict[LayerPart, str]:
        prefix = f"{self.layers_path}.{layer_index}"
        return {part: f"{prefix}.{path}" for part, path in self.part_paths.items()}


_ROBERTA = Architecture(
    base_prefix="roberta.",
    head_paths=("classifier.dense", "classifier.out_proj"),
    offsets_positions=True,
)
_ARCHITECTURES = {  # by model_type
    "bert": Architecture(base_prefix="bert."),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": _ROBERTA._replace(
        base_prefix="mpnet.", part_paths=_MPNET_PATHS, has_token_types=False, has_relative_bias=True
    ),
    "distilbert": Architecture(
        base_prefix="distilbert.",
        layers_path="transformer.layer",
        part_paths=_DISTILBERT_PATHS,
        head_paths=("pre_classifier", "classifier"),
        head_activation="relu",
        layer_count_key="n_layers",
        head_count_key="n_heads",
        has_token_types=False,
    ),
}


def is_known_architecture(config: Mapping[str, Any]) -> bool:
    """Return whether the writer implements the transformer that a config.json describes."""
    return config.get("model_type") in _ARCHITECTURES and all(
        config.get(key, value) == value for key, value in _SUPPORTED_OPTIONS.items()
    )


def get_architecture(config: Mapping[str, Any]) -> Architecture:
    return _ARCHITECTURES[config["model_type"]]
