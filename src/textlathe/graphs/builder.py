"""Build an ONNX graph one node at a time."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from textlathe.graphs.onnx_network import OnnxNetwork

ONNX_RUNTIME_DOMAIN = "com.microsoft"  # of ONNX Runtime's contrib operators
_IR_VERSION = 11  # the version that was released with opset 23
# Protobuf copies a tensor several times, so a larger one stays outside the model, as an array.
_MAX_INLINE_BYTES = 1024


class GraphBuilder:
    """The nodes and initializers of a graph, whose values are identified by their names.

    New values are named name_prefix plus a number. To extend an existing graph, pass its
    initializers, and a prefix that none of its values has.
    """

    def __init__(
        self,
        name_prefix: str = "v",
        initializers: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._initializers = dict(initializers or {})
        self._unused_names = (f"{name_prefix}{index}" for index in count())

    def add_node(
        self, operator: str, *inputs: str | ArrayLike, output: str = "", **attributes: Any
    ) -> str:
        """Append a node, and return the name of its output.

        operator may start with a domain and a dot. A string input is the name of a value, or "" to
        omit an optional input. Any other input becomes an initializer.
        """
        domain, _, op_type = operator.rpartition(".")
        input_names = [
            value if isinstance(value, str) else self.add_initializer(value) for value in inputs
        ]
        output = output or next(self._unused_names)
        node = helper.make_node(op_type, input_names, [output], domain=domain, **attributes)
        self.nodes.append(node)
        return output

    def add_initializer(self, value: ArrayLike, name: str = "") -> str:
        """Add a constant, and return its name."""
        name = name or next(self._unused_names)
        self._initializers[name] = np.asarray(value)
        return name

    def build_network(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        opset_version: int,
    ) -> OnnxNetwork:
        """Return the graph as a network, without the initializers that no node reads."""
        used_names = {name for node in self.nodes for name in node.input}
        arrays = {name: array for name, array in self._initializers.items() if name in used_names}
        external_arrays = {
            name: array for name, array in arrays.items() if array.nbytes > _MAX_INLINE_BYTES
        }
        tensors = [
            _declare_external_tensor(array, name)
            if name in external_arrays
            else numpy_helper.from_array(array, name)
            for name, array in arrays.items()
        ]
        model = helper.make_model(
            helper.make_graph(self.nodes, "network", inputs, outputs, tensors),
            opset_imports=[
                helper.make_opsetid("", opset_version),
                helper.make_opsetid(ONNX_RUNTIME_DOMAIN, 1),
            ],
            ir_version=_IR_VERSION,
        )
        return OnnxNetwork(model.SerializeToString(), external_arrays=external_arrays)


def serialize_network(network: OnnxNetwork) -> bytes:
    """Return a model that includes the external arrays of network, as a file must."""
    model = onnx.load_from_string(network.model)
    for tensor in model.graph.initializer:
        if tensor.name in network.external_arrays:
            array = network.external_arrays[tensor.name]
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return bytes(model.SerializeToString())


def _declare_external_tensor(array: NDArray[Any], name: str) -> TensorProto:
    tensor = TensorProto(
        name=name,
        dims=array.shape,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        data_location=TensorProto.EXTERNAL,
    )
    tensor.external_data.add(key="location", value="memory")  # required, but never opened
    return tensor
