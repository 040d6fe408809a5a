"""The ONNX implementation of `encoders.pooling.Pooling`."""

import numpy as np
from onnx import TensorProto

from textlathe.encoders.pooling import Activation, Pooling, PoolingMode
from textlathe.graphs.builder import GraphBuilder

_ACTIVATION_OPERATORS: dict[Activation, str] = {
    "identity": "Identity",
    "tanh": "Tanh",
    "relu": "Relu",
    "gelu": "Gelu",
    "sigmoid": "Sigmoid",
}
_LENGTH_AXIS = np.int64(1)


def add_activation(graph: GraphBuilder, inputs: str, activation: Activation) -> str:
    return graph.add_node(_ACTIVATION_OPERATORS[activation], inputs)


def add_pooling(graph: GraphBuilder, hidden_states: str, pooling: Pooling) -> str:
    """Pool [rows, length, hidden_size] over the unmasked tokens, to [rows, pooled size]."""
    mask = graph.add_node("Cast", "mask", to=TensorProto.FLOAT)
    if pooling.skipped_token_count:
        first_ordinals = graph.add_node(  # [rows, 1]; a row's last token is never skipped
            "Min",
            graph.add_node("ReduceSum", mask, [1]),
            np.float32(pooling.skipped_token_count + 1),
        )
        ordinals = graph.add_node("CumSum", mask, _LENGTH_AXIS)
        mask = _add_masking(graph, mask, graph.add_node("GreaterOrEqual", ordinals, first_ordinals))
    vectors = [_add_pooling_mode(graph, hidden_states, mask, mode) for mode in pooling.modes]
    return add_dense_layers(graph, graph.add_node("Concat", *vectors, axis=1), pooling)


def add_dense_layers(graph: GraphBuilder, vectors: str, pooling: Pooling) -> str:
    for layer in pooling.dense_layers:
        vectors = graph.add_node("Gemm", vectors, layer.weight, layer.bias, transB=1)
        vectors = add_activation(graph, vectors, layer.activation)
    return vectors


def _add_pooling_mode(graph: GraphBuilder, hidden_states: str, mask: str, mode: PoolingMode) -> str:
    """Return [rows, hidden_size]. mask [rows, length] is 1 on one contiguous span of each row."""
    if mode == "max":
        is_pooled = graph.add_node(
            "Cast", graph.add_node("Unsqueeze", mask, [2]), to=TensorProto.BOOL
        )
        masked_states = graph.add_node("Where", is_pooled, hidden_states, np.float32(-np.inf))
        return graph.add_node("ReduceMax", masked_states, [1], keepdims=0)
    token_counts = graph.add_node("ReduceSum", mask, [1])  # [rows, 1]
    match mode:
        case "mean":
            weights = graph.add_node("Div", mask, token_counts)  # [rows, length]
        case "mean_sqrt_len_tokens":
            weights = graph.add_node("Div", mask, graph.add_node("Sqrt", token_counts))
        case "weightedmean":
            ordinals = graph.add_node("CumSum", "mask", _LENGTH_AXIS)
            weights = graph.add_node(
                "Mul", mask, graph.add_node("Cast", ordinals, to=TensorProto.FLOAT)
            )
            weights = graph.add_node("Div", weights, graph.add_node("ReduceSum", weights, [1]))
        case "cls" | "lasttoken":
            ordinals = graph.add_node("CumSum", mask, _LENGTH_AXIS)
            pooled_ordinal = np.float32(1) if mode == "cls" else token_counts
            weights = _add_masking(graph, mask, graph.add_node("Equal", ordinals, pooled_ordinal))
    weights = graph.add_node("Unsqueeze", weights, [1])  # [rows, 1, length]
    return graph.add_node("Squeeze", graph.add_node("MatMul", weights, hidden_states), [1])


def _add_masking(graph: GraphBuilder, mask: str, is_kept: str) -> str:
    return graph.add_node("Where", is_kept, mask, np.float32(0))
