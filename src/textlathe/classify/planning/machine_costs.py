"""Estimate the speed of this machine for a plan. On most CPUs, this does not import torch."""

import json
import math
from contextlib import suppress
from functools import cache

from textlathe.runtime.cache import get_cache_directory
from textlathe.runtime.extras import is_torch_installed
from textlathe.runtime.hardware import Hardware
from textlathe.runtime.throughput import (
    OperationCosts,
    get_nominal_costs,
    measure_numpy_costs,
    measure_operation_costs,
)

_BFLOAT16_SPEEDUP = 2  # of matrix multiplications over float32, on a CPU without AMX
_NOMINAL_INT8_SPEEDUP = 2  # of ONNX Runtime over torch, in float32 or in bfloat16
# In float32. On older CPUs the GELU that is timed is far slower than the other elementwise passes
# that it stands for, which would make estimates up to 1.8 times too high.
_MAX_FLOPS_PER_ELEMENT = 40
_SLOWDOWN_FILE = "slowdown.json"
_MAX_SLOWDOWN_DRIFT = 2  # a factor; timings on a shared machine vary by less


def estimate_operation_costs(
    hardware: Hardware, is_timed: bool, is_default_plan: bool
) -> OperationCosts:
    """Return the measured costs, or if is_timed is false, costs that are equal in every run.

    Those are the nominal costs, scaled for a slow CPU if the planner chooses the members.
    """
    if is_timed:
        return _measure_costs(hardware)
    nominal_costs = get_nominal_costs(hardware)
    if not (hardware.is_cpu and is_default_plan):
        return nominal_costs
    slowdown = _stabilize_slowdown(_measure_slowdown(hardware), hardware)
    return OperationCosts(*(slowdown * seconds for seconds in nominal_costs))


def estimate_embedding_speedup(hardware: Hardware, costs: OperationCosts, is_timed: bool) -> float:
    """Return how many times as fast as in costs a frozen encoder multiplies matrices."""
    if not hardware.is_cpu:
        return 1
    if not is_timed:
        return 1 if _prefers_torch(hardware) else _NOMINAL_INT8_SPEEDUP
    from textlathe.graphs.throughput import measure_int8_flop_seconds

    # Where torch is faster than int8, a probe uses torch.
    return max(costs.seconds_per_matmul_flop / measure_int8_flop_seconds(), 1)


def _prefers_torch(hardware: Hardware) -> bool:
    return is_torch_installed() and (not hardware.is_cpu or hardware.has_amx)


def _measure_costs(hardware: Hardware) -> OperationCosts:
    if _prefers_torch(hardware):
        from textlathe.runtime.device import choose_device

        return measure_operation_costs(choose_device(hardware.device_name))
    from textlathe.graphs.throughput import build_gelu_function

    costs = measure_numpy_costs(build_gelu_function())
    speedup = _BFLOAT16_SPEEDUP if hardware.dtype_name == "bfloat16" else 1
    max_element_seconds = _MAX_FLOPS_PER_ELEMENT * costs.seconds_per_matmul_flop
    return costs._replace(
        seconds_per_matmul_flop=costs.seconds_per_matmul_flop / speedup,
        seconds_per_element=min(costs.seconds_per_element, max_element_seconds),
    )


@cache
def _measure_slowdown(hardware: Hardware) -> float:
    """Return how many times as slow as a nominal one the device is, and at least 1."""
    nominal_seconds = get_nominal_costs(hardware).seconds_per_matmul_flop
    return max(_measure_costs(hardware).seconds_per_matmul_flop / nominal_seconds, 1)


def _stabilize_slowdown(measured_slowdown: float, hardware: Hardware) -> float:
    """Return a power of two near measured_slowdown, which changes only if the machine does.

    Rounding alone would alternate on a machine near a boundary, so the result is cached.
    """
    slowdown = float(2 ** round(math.log2(measured_slowdown)))
    directory = get_cache_directory()
    if directory is None:
        return slowdown
    path = directory / _SLOWDOWN_FILE
    with suppress(OSError, ValueError, LookupError, TypeError):  # a missing or corrupt entry
        cached_slowdown = float(json.loads(path.read_text(encoding="utf-8"))[str(hardware)])
        if 1 / _MAX_SLOWDOWN_DRIFT < cached_slowdown / measured_slowdown < _MAX_SLOWDOWN_DRIFT:
            return cached_slowdown
    with suppress(OSError):
        path.write_text(json.dumps({str(hardware): slowdown}), encoding="utf-8")
    return slowdown
