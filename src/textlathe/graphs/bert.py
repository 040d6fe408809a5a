"""Build the ONNX graph of a BERT-family encoder from the operators that run fastest.

ONNX Runtime's own BERT fusions are slower on a CPU: SkipLayerNormalization by a factor of 7.
"""

import math

import numpy as np
from onnx import TensorProto

from textlathe.graphs.architectures import get_architecture
from textlathe.graphs.checkpoint import Checkpoint
from textlathe.graphs.layers import NetworkBuilder
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.graphs.pooling import add_activation, add_dense_layers, add_pooling
from textlathe.runtime.array_types import IntArray

_MASKED_ATTENTION_BIAS = -1e9
_POSITION_TABLE = "embeddings.position_embeddings"
_TOKEN_TYPE_TABLE = "embeddings.token_type_embeddings"
# transformers' values for a config.json that gives none.
_DEFAULT_EPSILON = 1e-12
_DEFAULT_PAD_TOKEN_ID = 1
# MPNet has this many buckets for each sign of a distance, and half of them hold a single distance.
_BUCKET_COUNT = 16
_MAX_BUCKETED_DISTANCE = 128


def build_bert_graph(checkpoint: Checkpoint) -> OnnxNetwork:
    """Return the graph of a transformer for which is_known_architecture is true."""
    graph = _BertBuilder(checkpoint)
    pooling = checkpoint.pooling
    if checkpoint.type == "transformers_classifier":
        embeddings = graph.add_encoder(first_token_only=True)
        return graph.build_text_network(graph.add_transformers_head(embeddings), embeddings)
    if pooling.modes == ("cls",) and not pooling.skipped_token_count:
        embeddings = add_dense_layers(graph, graph.add_encoder(first_token_only=True), pooling)
    else:
        embeddings = add_pooling(graph, graph.add_encoder(first_token_only=False), pooling)
    return graph.build_text_network(graph.add_head(embeddings, checkpoint.head), embeddings)


class _BertBuilder(NetworkBuilder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.normalize_keys())
        self._config = checkpoint.config
        self._architecture = get_architecture(checkpoint.config)
        self._epsilon = float(checkpoint.config.get("layer_norm_eps", _DEFAULT_EPSILON))

    def add_encoder(self, *, first_token_only: bool) -> str:
        """Return the last layer's [rows, length, hidden_size], or else [rows, hidden_size]."""
        length = self.add_node("Squeeze", self.add_node("Shape", "ids", start=1))
        positions = self.add_node("Range", np.int64(0), length, np.int64(1))
        hidden_states = self._add_embeddings(positions)
        attention_bias = self._add_attention_bias(positions)
        layer_count = self._config[self._architecture.layer_count_key]
        for index in range(layer_count):
            is_narrowed = first_token_only and index == layer_count - 1
            hidden_states = self._add_layer(hidden_states, attention_bias, index, is_narrowed)
        return hidden_states

    def add_transformers_head(self, first_states: str) -> str:
        """Return the logits of transformers' two-layer head."""
        hidden_path, output_path = self._architecture.head_paths
        features = self.add_row_linear(first_states, hidden_path)
        features = add_activation(self, features, self._architecture.head_activation)
        return self.add_row_linear(features, output_path)

    def _add_layer(
        self, hidden_states: str, attention_bias: str, layer_index: int, first_token_only: bool
    ) -> str:
        paths = self._architecture.get_layer_paths(layer_index)
        key = self.add_linear(hidden_states, paths["key"])
        value = self.add_linear(hidden_states, paths["value"])
        if first_token_only:
            # The rest stays in float32: calibration would see only one token of each text.
            add_linear = self.add_row_linear
            hidden_states = self.add_node("Gather", hidden_states, np.int64(0), axis=1)
            query = self.add_node("Unsqueeze", add_linear(hidden_states, paths["query"]), [1])
            attention_bias = self.add_node("Gather", attention_bias, [0], axis=2)
            attended = self._add_attention(query, key, value, attention_bias)
            attended = self.add_node("Squeeze", attended, [1])
        else:
            add_linear = self.add_linear
            query = add_linear(hidden_states, paths["query"])
            attended = self._add_attention(query, key, value, attention_bias)
        hidden_states = self.add_node("Add", hidden_states, add_linear(attended, paths["out"]))
        hidden_states = self.add_layer_norm(hidden_states, paths["attention_norm"], self._epsilon)

        activations = self.add_node("Gelu", add_linear(hidden_states, paths["up"]))
        hidden_states = self.add_node("Add", hidden_states, add_linear(activations, paths["down"]))
        return self.add_layer_norm(hidden_states, paths["final_norm"], self._epsilon)

    def _add_attention(self, query: str, key: str, value: str, bias: str) -> str:
        head_count = self._config[self._architecture.head_count_key]
        return self.add_node(
            "Attention", query, key, value, bias, q_num_heads=head_count, kv_num_heads=head_count
        )

    def _add_embeddings(self, positions: str) -> str:
        if self._architecture.offsets_positions:
            first_position = self._config.get("pad_token_id", _DEFAULT_PAD_TOKEN_ID) + 1
            positions = self.add_node("Add", positions, np.int64(first_position))
        embeddings = self.add_node(
            "Add",
            self.add_lookup("ids", "embeddings.word_embeddings"),
            self.add_lookup(positions, _POSITION_TABLE),
        )
        if self._architecture.has_token_types:
            # RoBERTa has one token type, which both texts of a pair use.
            type_count = len(self.get_weight(f"{_TOKEN_TYPE_TABLE}.weight"))
            type_ids = self.add_node("Min", "segments", np.int64(type_count - 1))
            type_embeddings = self.add_lookup(type_ids, _TOKEN_TYPE_TABLE)
            embeddings = self.add_node("Add", embeddings, type_embeddings)
        return self.add_layer_norm(embeddings, "embeddings.LayerNorm", self._epsilon)

    def _add_attention_bias(self, positions: str) -> str:
        """Return the padding mask plus the position bias, [rows, 1 or heads, length, length].

        Only MPNet has a position bias. For the others it is zero, and expands the mask to the full
        shape.
        """
        is_token = self.add_node("Cast", "mask", to=TensorProto.BOOL)
        mask_bias = self.add_node(
            "Where", is_token, np.float32(0), np.float32(_MASKED_ATTENTION_BIAS)
        )
        max_length = len(self.get_weight(f"{_POSITION_TABLE}.weight"))
        if self._architecture.has_relative_bias:
            buckets = self.add_initializer(_compute_buckets(np.arange(-max_length, max_length)))
            bias_by_distance = self.add_node(  # [heads, distances]
                "Transpose", self.add_lookup(buckets, "encoder.relative_attention_bias")
            )
        else:
            bias_by_distance = self.add_initializer(np.zeros((1, 2 * max_length), np.float32))
        distances = self.add_node("Sub", positions, self.add_node("Unsqueeze", positions, [1]))
        distance_indices = self.add_node("Add", distances, np.int64(max_length))
        position_bias = self.add_node("Gather", bias_by_distance, distance_indices, axis=1)
        return self.add_node("Add", position_bias, self.add_node("Unsqueeze", mask_bias, [1, 2]))


def _compute_buckets(distances: IntArray) -> IntArray:
    """Return MPNet's bucket for each key position minus query position."""
    exact_count = _BUCKET_COUNT // 2
    magnitudes = abs(distances)
    # log2 is exact at the powers of two, which lie on boundaries between buckets.
    log_ratios = np.log2(np.maximum(magnitudes, exact_count) / exact_count)
    offsets = log_ratios / math.log2(_MAX_BUCKETED_DISTANCE / exact_count) * exact_count
    buckets = np.minimum(magnitudes, exact_count) + offsets.astype(np.int64)
    signed_buckets: IntArray = buckets.clip(max=_BUCKET_COUNT - 1) + _BUCKET_COUNT * (distances > 0)
    return signed_buckets
