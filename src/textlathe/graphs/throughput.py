"""Measure the speed of ONNX Runtime's operators, for the plan of a timed run."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from textlathe.graphs.builder import ONNX_RUNTIME_DOMAIN, GraphBuilder
from textlathe.graphs.layers import OPSET_VERSION
from textlathe.runtime.thread_pool import THREAD_COUNT, parallel_map

# One batch in the largest layer of a small encoder.
_TOKEN_COUNT = 256
_HIDDEN_SIZE = 384
_INTERMEDIATE_SIZE = 1536
_TIMING_REPEATS = 7


def build_gelu_function() -> Callable[[NDArray[np.float32]], object]:
    """Return a function that computes GELU of a matrix on the calling thread."""
    graph = GraphBuilder()
    output = graph.add_node(f"{ONNX_RUNTIME_DOMAIN}.Gelu", "x")
    network = graph.build_network(
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", "columns"])],
        [helper.make_empty_tensor_value_info(output)],
        OPSET_VERSION,
    )
    session = network.session
    return lambda matrix: session.run(None, {"x": matrix})


def measure_int8_flop_seconds() -> float:
    """Return the counterpart of `OperationCosts.seconds_per_matmul_flop`, on all threads."""
    graph = GraphBuilder()
    weight = np.ones((_HIDDEN_SIZE, _INTERMEDIATE_SIZE), np.int8)
    scale = np.float32(1)
    output = graph.add_node(
        f"{ONNX_RUNTIME_DOMAIN}.MatMulIntegerToFloat", "x", weight, scale, scale
    )
    network = graph.build_network(
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [_TOKEN_COUNT, _HIDDEN_SIZE])],
        [helper.make_empty_tensor_value_info(output)],
        OPSET_VERSION,
    )
    session = network.session
    feed = {"x": np.ones((_TOKEN_COUNT, _HIDDEN_SIZE), np.uint8)}

    def measure_thread_seconds(_: int) -> float:
        durations = []
        for _ in range(_TIMING_REPEATS):
            start_time = perf_counter()
            session.run(None, feed)
            durations.append(perf_counter() - start_time)
        return float(np.median(durations))

    seconds = np.mean(parallel_map(measure_thread_seconds, range(THREAD_COUNT)))
    return float(seconds / (THREAD_COUNT * 2 * _TOKEN_COUNT * weight.size))
