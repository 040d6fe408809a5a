"""Choose the device to compute on, and the fastest floating-point type that it supports."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from textlathe.errors import InputError
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.cpu_quota import read_quota_thread_count
from textlathe.runtime.cuda_check import find_cuda_failure
from textlathe.runtime.formatting import format_count
from textlathe.runtime.hardware import BFLOAT16_CPU_FLAGS
from textlathe.runtime.thread_pool import THREAD_COUNT

# Tokens in a batch without gradients. On a CPU, a larger batch exceeds the cache and is slower.
_CPU_INFERENCE_BATCH_TOKENS = 2048
_GPU_INFERENCE_BATCH_TOKENS = 16384


@dataclass(frozen=True)
class DeviceContext:
    """A device, and the dtype in which networks hold their weights on it."""

    torch_device: torch.device
    dtype: torch.dtype

    @property
    def device_type(self) -> str:
        return self.torch_device.type

    @property
    def is_cpu(self) -> bool:
        return self.device_type == "cpu"

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def __str__(self) -> str:
        if self.is_cpu:
            cpu_name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
            name = f"{cpu_name}, {format_count(torch.get_num_threads(), 'thread')}"
        elif self.torch_device.type == "cuda":
            name = torch.cuda.get_device_name(self.torch_device)
        else:
            name = "Apple GPU"
        return f"{name}, {self.dtype_name}"

    def with_precision(self, precision: str) -> DeviceContext:
        """Return this context for a value of the recipe key training.precision."""
        return DeviceContext(self.torch_device, torch.float32) if precision == "float32" else self

    def move_and_cast(
        self, network: torch.nn.Module, float32_parameters: Collection[torch.Tensor] = ()
    ) -> None:
        """Move network to the device, and cast all parameters but float32_parameters to dtype."""
        network.to(self.torch_device)
        # Not network.to(dtype), which would also round buffers such as rotary frequencies.
        for weight in set(network.parameters()).difference(float32_parameters):
            weight.data = weight.data.to(self.dtype)

    @contextmanager
    def fork_rng(self, seed: int) -> Iterator[None]:
        """Seed torch's generators for the block, and restore their state afterwards."""
        devices = [] if self.is_cpu else [self.torch_device]
        with torch.random.fork_rng(devices, device_type=self.torch_device.type):
            torch.manual_seed(seed)
            yield


def choose_device(name: str | None = None) -> DeviceContext:
    """Return the device called name, or by default the first usable one of CUDA, MPS and CPU."""
    # torch starts a thread for each core of the host, whatever the container's quota.
    if read_quota_thread_count() and torch.get_num_threads() > THREAD_COUNT:
        torch.set_num_threads(THREAD_COUNT)
    device_counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    available_types = [device_type for device_type, count in device_counts.items() if count]
    chosen_name = name or available_types[0]
    device_type, _, index = chosen_name.partition(":")
    index = index or "0"
    if not index.isdecimal() or int(index) >= device_counts.get(device_type, 0):
        choices = ", ".join(available_types)
        raise InputError(f"There is no device {name!r} here. Choose from: {choices}.")
    device = torch.device(chosen_name)
    if device_type == "cuda" and (failure := find_cuda_failure(device)):
        if name:
            raise InputError(f"torch cannot use the device {name!r}: {failure}. Pass --device cpu.")
        _report_cpu_fallback(failure)
        device = torch.device("cpu")
    return DeviceContext(device, _choose_dtype(device))


@cache  # Each network of a model chooses its device, and the message should appear once.
def _report_cpu_fallback(failure: str) -> None:
    ProgressLogger().log_info(
        f"torch cannot use the NVIDIA GPU, so this runs on the CPU: {failure}."
    )


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether error is a failed allocation, which MPS reports as a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


def get_inference_batch_tokens(device: torch.device) -> int:
    """Return the number of tokens in a batch without gradients."""
    return _CPU_INFERENCE_BATCH_TOKENS if device.type == "cpu" else _GPU_INFERENCE_BATCH_TOKENS


def _choose_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware implements it."""
    if device.type == "cuda":
        # is_bf16_supported() is also true where bfloat16 is emulated, which is slow.
        has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    if device.type == "mps":
        has_bfloat16 = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        capabilities = torch.cpu.get_capabilities()
        has_bfloat16 = any(capabilities.get(name) for name in BFLOAT16_CPU_FLAGS)
    return torch.bfloat16 if has_bfloat16 else torch.float32
