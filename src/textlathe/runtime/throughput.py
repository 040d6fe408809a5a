"""Measure, or assume, the cost of the three kinds of operation that dominate training."""

from collections.abc import Callable
from math import prod
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textlathe.runtime.hardware import Hardware
from textlathe.runtime.thread_pool import THREAD_COUNT, parallel_map

if TYPE_CHECKING:
    from textlathe.runtime.device import DeviceContext

# The matrices that are timed have the shape of a base-size encoder's largest ones.
_TOKEN_COUNT = 1024
_HIDDEN_SIZE = 768
_INTERMEDIATE_SIZE = 3072
_LOOKUP_TABLE_SIZE = 250_000
_LOOKUP_COUNT = 1_000_000
_TIMING_REPEATS = 11
# A slow CPU stops early, because the measurement counts toward the time budget.
_MIN_TIMING_REPEATS = 3
_MAX_TIMING_SECONDS = 0.2
_CUDA_TOKEN_MULTIPLIER = 16  # with fewer tokens, a kernel's launch takes longer than its work


class OperationCosts(NamedTuple):
    """Seconds for one operation of each kind. Their ratios differ widely between machines."""

    seconds_per_matmul_flop: float  # one multiplication or addition in a matrix multiplication
    seconds_per_element: float  # an activation function on one tensor element
    seconds_per_random_read: float  # on one core; such reads dominate scikit-learn's solvers


# A modest machine of each kind.
NOMINAL_CPU_FLOAT32_COSTS = OperationCosts(5e-12, 1.3e-10, 1e-9)
NOMINAL_CPU_BFLOAT16_COSTS = OperationCosts(1.2e-12, 1.3e-10, 1e-9)
NOMINAL_CUDA_COSTS = OperationCosts(1e-13, 5e-12, 1e-9)
NOMINAL_MPS_COSTS = OperationCosts(5e-13, 3e-11, 1e-9)


def get_nominal_costs(device: Hardware | DeviceContext) -> OperationCosts:
    """Return fixed costs for the kind of device, for plans that must be reproducible."""
    if device.is_cpu:
        is_float32 = device.dtype_name == "float32"
        return NOMINAL_CPU_FLOAT32_COSTS if is_float32 else NOMINAL_CPU_BFLOAT16_COSTS
    return NOMINAL_CUDA_COSTS if device.device_type == "cuda" else NOMINAL_MPS_COSTS


def measure_operation_costs(device: DeviceContext) -> OperationCosts:
    """Time each kind of operation with torch on device. This takes a fraction of a second."""
    import torch
    from torch.nn import functional

    hidden_states, weight, activations = (
        torch.from_numpy(matrix).to(device.torch_device, device.dtype)
        for matrix in _create_matrices()
    )
    if device.device_type == "cuda":
        hidden_states = hidden_states.repeat(_CUDA_TOKEN_MULTIPLIER, 1)
        activations = activations.repeat(_CUDA_TOKEN_MULTIPLIER, 1)
        with torch.cuda.device(device.torch_device):
            return _time_operations(
                multiply=lambda: functional.linear(hidden_states, weight),
                activate=lambda: functional.gelu(activations),
                measure_seconds=_measure_cuda_seconds,
                token_count=len(activations),
            )
    # item() synchronizes with an Apple GPU.
    return _time_operations(
        multiply=lambda: functional.linear(hidden_states, weight)[0, 0].item(),
        activate=lambda: functional.gelu(activations)[0, 0].item(),
    )


def measure_numpy_costs(compute_gelu: Callable[[NDArray[np.float32]], object]) -> OperationCosts:
    """Time each kind of operation in float32 on the CPU, for a run that does not import torch.

    compute_gelu runs on one thread. NumPy has no GELU, and its tanh takes 2.5 times as long as
    torch's GELU with AVX2.
    """
    hidden_states, weight, activations = _create_matrices()
    row_blocks = np.array_split(activations, THREAD_COUNT)
    return _time_operations(
        multiply=lambda: hidden_states @ weight.T,
        activate=lambda: parallel_map(compute_gelu, row_blocks),
    )


def _create_matrices() -> list[NDArray[np.float32]]:
    """Return hidden states, a weight, and activations with the shape of their product."""
    shapes = [
        (_TOKEN_COUNT, _HIDDEN_SIZE),
        (_INTERMEDIATE_SIZE, _HIDDEN_SIZE),
        (_TOKEN_COUNT, _INTERMEDIATE_SIZE),
    ]
    return [np.linspace(-2, 2, prod(shape), dtype=np.float32).reshape(shape) for shape in shapes]


def _measure_seconds(operation: Callable[[], object]) -> float:
    """Return the median wall time of operation."""
    durations = []
    for _ in range(_TIMING_REPEATS):
        start_time = perf_counter()
        operation()
        durations.append(perf_counter() - start_time)
        if len(durations) >= _MIN_TIMING_REPEATS and sum(durations) > _MAX_TIMING_SECONDS:
            break
    return median(durations)


def _measure_cuda_seconds(operation: Callable[[], object]) -> float:
    """Return the median time of operation's kernels.

    Wall time would include the wait for the result, which on a shared GPU is far longer.
    """
    import torch

    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    milliseconds = []
    for _ in range(_TIMING_REPEATS):
        operation()  # occupies the GPU while the host launches the timed call
        start.record()
        operation()
        end.record()
        end.synchronize()
        milliseconds.append(start.elapsed_time(end))
    return float(median(milliseconds)) / 1000


def _time_operations(
    multiply: Callable[[], object],
    activate: Callable[[], object],
    measure_seconds: Callable[[Callable[[], object]], float] = _measure_seconds,
    token_count: int = _TOKEN_COUNT,
) -> OperationCosts:
    """Time two operations on the matrices of _create_matrices, and random reads of a table."""
    table = np.ones(_LOOKUP_TABLE_SIZE)
    indices = np.random.default_rng(0).integers(_LOOKUP_TABLE_SIZE, size=_LOOKUP_COUNT)
    element_count = token_count * _INTERMEDIATE_SIZE
    # The multiplication comes last, because its BLAS threads keep spinning after it returns.
    return OperationCosts(
        seconds_per_element=measure_seconds(activate) / element_count,
        seconds_per_random_read=_measure_seconds(lambda: table.take(indices)) / _LOOKUP_COUNT,
        seconds_per_matmul_flop=measure_seconds(multiply) / (2 * _HIDDEN_SIZE * element_count),
    )
