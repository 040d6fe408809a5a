"""Static int8 quantization of an ONNX model's matrix multiplications and embedding tables.

Weights are symmetric int8 with a scale for each output channel. Activations are asymmetric uint8
with ranges from a calibration sample, so a text's outputs do not depend on the rest of its batch.
"""

# onnxruntime.quantization is less accurate at a similar speed. With quantize_dynamic and
# reduce_range, the cosine with the float32 embedding is 0.992 against 0.998 here for MiniLM, and
# 0.876 against 0.995 for MPNet, and outputs depend on the batch. quantize_static is less accurate
# still. Its blockwise MatMulNBitsQuantizer is more accurate (0.999), but 2.3 times slower.
# (Zen 3 with AVX2, on BANKING77 and 20 Newsgroups texts.)

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.graphs.builder import ONNX_RUNTIME_DOMAIN, GraphBuilder, serialize_network
from textlathe.graphs.checkpoint import Weights
from textlathe.graphs.layers import WEIGHT_PREFIX
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.thread_pool import parallel_map

# A transformer has a few outlier channels, which would set the scale of all channels. Each channel
# is divided by this power of its ratio to the median channel, and its weights are multiplied by the
# same factor (SmoothQuant: Xiao et al., 2023).
_SMOOTHING_EXPONENT = 0.6
# Without VNNI, x86 sums two uint8 * int8 products in int16, which holds 2 * 255 * 64 and saturates
# above it. An export may be deployed on such a CPU, whichever one it was checked on.
_MAX_QUANTIZED_WEIGHT = 64
_MAX_QUANTIZED_EMBEDDING = 127
_MAX_QUANTIZED_ACTIVATION = 255
_MIN_QUANTIZED_TABLE_ROWS = 1024  # Tables of positions and token types are too small to matter.
# The two initializers that replace a weight have its name, with these suffixes.
_VALUES_SUFFIX = "/int8"
_SCALES_SUFFIX = "/scales"
# These keep a channel or a tensor of zeros from causing a division by zero.
_MAGNITUDE_EPSILON = 1e-6
_SCALE_EPSILON = 1e-12


class _ChannelRange(NamedTuple):
    """The extremes of an activation, each [channels]. The range includes 0."""

    minimum: FloatArray
    maximum: FloatArray


class _QuantizedActivation(NamedTuple):
    name: str  # of the uint8 value
    smoothing_factors: FloatArray  # [channels]; the activation was divided by them
    scale: np.float32
    zero_point: np.uint8


class _LinearLayer(NamedTuple):
    """A MatMul with a constant weight, and the Add of its bias if the two can be fused."""

    input_name: str
    weight_name: str
    weight: FloatArray  # [input channels, output channels]
    bias_node: onnx.NodeProto | None = None


def quantize_model(network: OnnxNetwork, calibration_batches: Sequence[TokenizedBatch]) -> bytes:
    """Return network as a serialized model, with its linear layers and token embeddings in int8."""
    model = onnx.load_from_string(network.model)
    initializers = _read_initializers(model) | network.external_arrays
    layers = _find_linear_layers(model, initializers)
    input_names = sorted({layer.input_name for layer in layers.values()})
    ranges = _calibrate_ranges(network, input_names, calibration_batches)
    fused_outputs = {layer.bias_node.output[0] for layer in layers.values() if layer.bias_node}

    graph = GraphBuilder("int8_", initializers)
    activations: dict[str, _QuantizedActivation] = {}  # Query, key and value share one.
    for node in model.graph.node:
        if layer := layers.get(node.output[0]):
            name = layer.input_name
            if name not in activations:
                activations[name] = _add_quantized_activation(graph, name, ranges[name])
            _add_quantized_linear(graph, layer, activations[name], matmul_output=node.output[0])
        elif _is_row_lookup(node) and _is_large_table(initializers.get(node.input[0])):
            _add_quantized_lookup(graph, node, initializers[node.input[0]])
        elif node.op_type == "Gelu":  # 40% faster, with an error far below that of int8
            graph.add_node("Gelu", node.input[0], output=node.output[0], approximate="tanh")
        elif node.output[0] not in fused_outputs:
            graph.nodes.append(node)
    quantized = graph.build_network(
        model.graph.input, model.graph.output, _get_opset_version(model)
    )
    return serialize_network(quantized)


def dequantize_weights(int8_model: bytes) -> Weights:
    """Return the checkpoint's weights that a written and quantized graph holds, in float32."""
    model = onnx.load_from_string(int8_model)
    arrays = _read_initializers(model)
    producers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type == "MatMulIntegerToFloat":
            quantize_node = producers[node.input[0]]
            inverse_factors = arrays[producers[quantize_node.input[0]].input[1]]
            name = node.input[1].removesuffix(_VALUES_SUFFIX)
            arrays[name] = _pop_dequantized(arrays, name).T * inverse_factors
        elif node.op_type == "Gather" and node.input[0].endswith(_VALUES_SUFFIX):
            name = node.input[0].removesuffix(_VALUES_SUFFIX)
            arrays[name] = _pop_dequantized(arrays, name)
    return {
        name.removeprefix(WEIGHT_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(WEIGHT_PREFIX)
    }


def _read_initializers(model: onnx.ModelProto) -> Weights:
    """Return the initializers that model includes, by name."""
    return {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if tensor.data_location != TensorProto.EXTERNAL
    }


def _pop_dequantized(arrays: Weights, name: str) -> FloatArray:
    matrix: FloatArray = arrays.pop(name + _VALUES_SUFFIX) * arrays.pop(name + _SCALES_SUFFIX)
    return matrix


def _find_linear_layers(model: onnx.ModelProto, initializers: Weights) -> dict[str, _LinearLayer]:
    """Return the linear layers of model, by the name of their MatMul's output."""
    nodes = model.graph.node
    consumer_counts = Counter(name for node in nodes for name in node.input)
    layers: dict[str, _LinearLayer] = {}
    for node in nodes:  # ONNX requires topological order, so a MatMul precedes its Add.
        if node.op_type == "MatMul" and _is_float_tensor(initializers.get(node.input[1]), rank=2):
            input_name, weight_name = node.input
            layers[node.output[0]] = _LinearLayer(
                input_name, weight_name, initializers[weight_name]
            )
        elif node.op_type == "Add" and _is_float_tensor(initializers.get(node.input[1]), rank=1):
            matmul_output = node.input[0]
            if matmul_output in layers and consumer_counts[matmul_output] == 1:
                layers[matmul_output] = layers[matmul_output]._replace(bias_node=node)
    return layers


def _calibrate_ranges(
    original: OnnxNetwork, value_names: list[str], batches: Sequence[TokenizedBatch]
) -> dict[str, _ChannelRange]:
    """Run original on batches, and return the range of each of the named intermediate values."""
    if not value_names:
        return {}
    # Protobuf merges concatenated messages, so this adds outputs without parsing the weights.
    outputs = map(helper.make_empty_tensor_value_info, value_names)
    addition = onnx.ModelProto(graph=onnx.GraphProto(output=outputs))
    model = original.model + addition.SerializeToString()
    network = OnnxNetwork(model, external_arrays=original.external_arrays)
    network.session  # noqa: B018 (created here, or else each thread would create its own)

    def measure_row(row: TokenizedBatch) -> list[_ChannelRange]:
        values = network.run_session(value_names, row)
        token_vectors = [value.reshape(-1, value.shape[-1]) for value in values]
        return [
            _ChannelRange(vectors.min(axis=0, initial=0), vectors.max(axis=0, initial=0))
            for vectors in token_vectors
        ]

    # One row at a time keeps padding out of the ranges.
    chunk_batches = [batch.split_chunks()[0] for batch in batches]
    rows = [batch.take(np.array([index])) for batch in chunk_batches for index in range(len(batch))]
    ranges_by_value = zip(*parallel_map(measure_row, rows), strict=True)
    return {
        name: _ChannelRange(
            np.min([row_range.minimum for row_range in ranges], axis=0),
            np.max([row_range.maximum for row_range in ranges], axis=0),
        )
        for name, ranges in zip(value_names, ranges_by_value, strict=True)
    }


def _add_quantized_activation(
    graph: GraphBuilder, name: str, channel_range: _ChannelRange
) -> _QuantizedActivation:
    """Smooth the channels of the value called name, and quantize it with one scale."""
    magnitudes = np.maximum(channel_range.maximum, -channel_range.minimum) + _MAGNITUDE_EPSILON
    smoothing_factors = np.maximum(magnitudes / np.median(magnitudes), 1) ** _SMOOTHING_EXPONENT
    minimum = (channel_range.minimum / smoothing_factors).min()
    maximum = (channel_range.maximum / smoothing_factors).max()
    scale = np.float32((maximum - minimum) / _MAX_QUANTIZED_ACTIVATION + _SCALE_EPSILON)
    zero_point = np.uint8(round(-minimum / scale))
    smoothed = graph.add_node("Mul", name, 1 / smoothing_factors)
    quantized = graph.add_node("QuantizeLinear", smoothed, scale, zero_point)
    return _QuantizedActivation(quantized, smoothing_factors, scale, zero_point)


def _add_quantized_linear(
    graph: GraphBuilder, layer: _LinearLayer, activation: _QuantizedActivation, matmul_output: str
) -> None:
    """Add one node for layer. Fusing the bias saves a memory pass over the output."""
    weight = layer.weight * activation.smoothing_factors[:, None]
    quantized_weight, scales = _quantize_symmetric(weight, axis=0, max_value=_MAX_QUANTIZED_WEIGHT)
    name = _choose_name(layer.weight_name, matmul_output)
    inputs: list[ArrayLike] = [
        activation.name,
        graph.add_initializer(quantized_weight, name + _VALUES_SUFFIX),
        activation.scale,
        graph.add_initializer(scales[0], name + _SCALES_SUFFIX),
        activation.zero_point,
    ]
    output = matmul_output
    if layer.bias_node is not None:
        inputs += ["", layer.bias_node.input[1]]  # "" omits the weight's zero point.
        output = layer.bias_node.output[0]
    graph.add_node(f"{ONNX_RUNTIME_DOMAIN}.MatMulIntegerToFloat", *inputs, output=output)


def _add_quantized_lookup(graph: GraphBuilder, node: onnx.NodeProto, table: FloatArray) -> None:
    """Replace a Gather with one from an int8 table that has a scale for each row."""
    quantized_table, scales = _quantize_symmetric(table, axis=1, max_value=_MAX_QUANTIZED_EMBEDDING)
    indices = node.input[1]
    name = _choose_name(node.input[0], node.output[0])
    values_name = graph.add_initializer(quantized_table, name + _VALUES_SUFFIX)
    scales_name = graph.add_initializer(scales, name + _SCALES_SUFFIX)
    rows = graph.add_node("Gather", values_name, indices)
    row_scales = graph.add_node("Gather", scales_name, indices)
    float_rows = graph.add_node("Cast", rows, to=TensorProto.FLOAT)
    graph.add_node("Mul", float_rows, row_scales, output=node.output[0])


def _choose_name(weight_name: str, output_name: str) -> str:
    """Return a unique name for a quantized weight. In a traced graph, nodes can share a weight."""
    return weight_name if weight_name.startswith(WEIGHT_PREFIX) else output_name


def _quantize_symmetric(
    matrix: FloatArray, axis: int, max_value: int
) -> tuple[NDArray[np.int8], FloatArray]:
    """Return integers up to max_value in magnitude, and their scales, with size 1 along axis."""
    magnitudes = np.maximum(matrix.max(axis, keepdims=True), -matrix.min(axis, keepdims=True))
    scales = magnitudes / max_value + _SCALE_EPSILON
    scaled = matrix / scales
    return np.rint(scaled, out=scaled).astype(np.int8), scales


def _is_float_tensor(tensor: NDArray[Any] | None, rank: int) -> bool:
    return tensor is not None and tensor.ndim == rank and tensor.dtype == np.float32


def _is_large_table(tensor: NDArray[Any] | None) -> bool:
    if tensor is None or not _is_float_tensor(tensor, rank=2):
        return False
    return len(tensor) >= _MIN_QUANTIZED_TABLE_ROWS


def _is_row_lookup(node: onnx.NodeProto) -> bool:
    """Return whether node is a Gather along axis 0. The axis is Gather's only attribute."""
    return node.op_type == "Gather" and all(attribute.i == 0 for attribute in node.attribute)


def _get_opset_version(model: onnx.ModelProto) -> int:
    return next(int(opset.version) for opset in model.opset_import if not opset.domain)
