"""Build the ONNX graph of the BiLSTM classifier on ONNX's LSTM operator.

torch's exporter would unroll the recurrence for one fixed sequence length.
"""

import numpy as np
from onnx import TensorProto

from textlathe.encoders.pooling import MEAN_POOLING
from textlathe.graphs.checkpoint import Checkpoint
from textlathe.graphs.layers import NetworkBuilder
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.graphs.pooling import add_pooling
from textlathe.runtime.array_types import FloatArray
from textlathe.storage.bilstm_config import parse_bilstm_config

# torch orders the gates input, forget, cell, output. ONNX orders them input, output, forget, cell.
_TORCH_GATE_INDICES = (0, 3, 1, 2)
_LAYER_NORM_EPSILON = 1e-5  # torch's default


def build_bilstm_graph(checkpoint: Checkpoint) -> OnnxNetwork:
    config = parse_bilstm_config(checkpoint.config)
    graph = NetworkBuilder(checkpoint.weights)
    lengths = graph.add_node("ReduceSum", "mask", [1], keepdims=0)
    lengths = graph.add_node("Cast", lengths, to=TensorProto.INT32)
    # The LSTM operator is time-major: [length, rows, features].
    ids = graph.add_node("Transpose", "ids")
    hidden_states = graph.add_node("Gather", graph.add_weight("words"), ids)
    if config["normed"] == "embeddings":
        hidden_states = graph.add_layer_norm(hidden_states, "norm", _LAYER_NORM_EPSILON)

    for layer_index in range(config["layers"]):
        input_bias = _stack_directions(graph, layer_index, "bias_ih_l0")
        recurrent_bias = _stack_directions(graph, layer_index, "bias_hh_l0")
        outputs = graph.add_node(  # [length, 2, rows, hidden_size]
            "LSTM",
            hidden_states,
            _stack_directions(graph, layer_index, "weight_ih_l0"),
            _stack_directions(graph, layer_index, "weight_hh_l0"),
            np.hstack([input_bias, recurrent_bias]),
            lengths,
            direction="bidirectional",
            hidden_size=config["width"],
        )
        outputs = graph.add_node("Transpose", outputs, perm=[0, 2, 1, 3])
        hidden_states = graph.add_node("Reshape", outputs, [0, 0, -1])  # joins the directions

    hidden_states = graph.add_node("Transpose", hidden_states, perm=[1, 0, 2])
    pooled = add_pooling(graph, hidden_states, MEAN_POOLING)
    if config["normed"] == "mean":
        pooled = graph.add_layer_norm(pooled, "norm", _LAYER_NORM_EPSILON)
    features = graph.add_node("Relu", graph.add_row_linear(pooled, "hidden"))
    return graph.build_text_network(graph.add_head(features, checkpoint.head), pooled)


def _stack_directions(graph: NetworkBuilder, layer_index: int, parameter_name: str) -> FloatArray:
    """Return one parameter of both LSTMs as [2, 4 * hidden_size, ...], in ONNX's gate order."""
    parameters = []
    for direction in ("forwards", "backwards"):
        parameter = graph.get_weight(f"{direction}.{layer_index}.{parameter_name}")
        gates = np.split(parameter, len(_TORCH_GATE_INDICES))
        parameters.append(np.concatenate([gates[index] for index in _TORCH_GATE_INDICES]))
    return np.stack(parameters)
