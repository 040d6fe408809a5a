"""The layers that the BERT and BiLSTM graphs share.

Each add_* function takes the name of its input value and returns the name of its output. A graph's
own inputs are "ids", "segments" and "mask", each int64 [rows, length].
"""

import numpy as np
from onnx import TensorProto, helper

from textlathe.graphs.builder import GraphBuilder
from textlathe.graphs.checkpoint import Weights
from textlathe.graphs.onnx_network import EMBEDDINGS_NAME, INPUT_NAMES, OUTPUT_NAME, OnnxNetwork
from textlathe.runtime.array_types import FloatArray

OPSET_VERSION = 23  # the first with the Attention operator
# An initializer with this prefix holds the checkpoint's weight whose key follows it.
WEIGHT_PREFIX = "weights/"


class NetworkBuilder(GraphBuilder):
    """Adds the layers of a checkpoint, each identified by the path that its keys start with."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._weights = weights

    def get_weight(self, key: str) -> FloatArray:
        if key not in self._weights:
            raise ValueError(f"its weights lack {key}")
        return self._weights[key].astype(np.float32, copy=False)

    def add_weight(self, key: str) -> str:
        return self.add_initializer(self.get_weight(key), WEIGHT_PREFIX + key)

    def add_lookup(self, indices: str, path: str) -> str:
        return self.add_node("Gather", self.add_weight(f"{path}.weight"), indices)

    def add_layer_norm(self, inputs: str, path: str, epsilon: float) -> str:
        weight = self.add_weight(f"{path}.weight")
        bias = self.add_weight(f"{path}.bias")
        return self.add_node("LayerNormalization", inputs, weight, bias, epsilon=epsilon)

    def add_linear(self, inputs: str, path: str) -> str:
        """Add a linear layer as MatMul and Add, the pattern that quantize_model converts."""
        key = f"{path}.weight"
        weight = self.add_initializer(self.get_weight(key).T, WEIGHT_PREFIX + key)
        unbiased = self.add_node("MatMul", inputs, weight)
        return self.add_node("Add", unbiased, self.add_weight(f"{path}.bias"))

    def add_row_linear(self, inputs: str, path: str) -> str:
        """Add a linear layer on [rows, features] as Gemm, which stays in float32."""
        weight = self.add_weight(f"{path}.weight")
        return self.add_node("Gemm", inputs, weight, self.add_weight(f"{path}.bias"), transB=1)

    def add_head(self, embeddings: str, head: Weights) -> str:
        """Add the classification head of a checkpoint, if it has one."""
        if not head:
            return embeddings
        weight = head["weight"].astype(np.float32)
        return self.add_node("Gemm", embeddings, weight, head["bias"].astype(np.float32), transB=1)

    def build_text_network(self, outputs: str, embeddings: str) -> OnnxNetwork:
        """Return the graph with the interface of a member. Both values are [rows, size]."""
        self.add_node("Identity", outputs, output=OUTPUT_NAME)
        self.add_node("Identity", embeddings, output=EMBEDDINGS_NAME)
        input_types = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["rows", "length"])
            for name in INPUT_NAMES
        ]
        output_types = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", None])
            for name in (OUTPUT_NAME, EMBEDDINGS_NAME)
        ]
        return self.build_network(input_types, output_types, OPSET_VERSION)
