"""Describe the device of a run. On a machine without a GPU, this does not import torch."""

import ctypes
import platform
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from textlathe.runtime.extras import is_torch_installed, require_torch
from textlathe.runtime.formatting import format_count
from textlathe.runtime.thread_pool import THREAD_COUNT

BFLOAT16_CPU_FLAGS = frozenset({"avx512_bf16", "amx_bf16"})

_CPU_INFO_PATH = Path("/proc/cpuinfo")
_ROCM_DEVICE_PATH = Path("/dev/kfd")  # torch's ROCm build presents an AMD GPU as "cuda"
_CUDA_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """A device, in terms that need no torch.

    Attributes:
        device_name: The value for a `device` parameter: "cpu", "mps", "cuda" or "cuda:1".
        dtype_name: The dtype in which torch networks compute on it, such as "bfloat16".
        description: The text that names it in messages.
        has_amx: Whether it is a CPU with Intel's matrix instructions.
    """

    device_name: str
    dtype_name: str
    description: str
    has_amx: bool = False

    @property
    def device_type(self) -> str:
        return self.device_name.partition(":")[0]

    @property
    def is_cpu(self) -> bool:
        return self.device_type == "cpu"

    def __str__(self) -> str:
        return self.description


def detect_hardware(name: str | None = None) -> Hardware:
    """Describe the device called name, or by default the first usable one of CUDA, MPS and CPU.

    Without the torch extra, the default is the CPU, and any other name raises InputError.
    """
    if name == "cpu" or (name is None and not (is_torch_installed() and _has_gpu_driver())):
        return _describe_cpu()
    require_torch(f"The device {name!r}")
    from textlathe.runtime.device import choose_device

    device = choose_device(name)
    if device.is_cpu:
        return _describe_cpu()
    return Hardware(
        device_name=str(device.torch_device), dtype_name=device.dtype_name, description=str(device)
    )


def _describe_cpu() -> Hardware:
    cpu_info = _read_cpu_info()
    flags = set(cpu_info.get("flags", "").split())
    dtype_name = "bfloat16" if flags & BFLOAT16_CPU_FLAGS and is_torch_installed() else "float32"
    cpu_name = cpu_info.get("model name", "CPU")
    return Hardware(
        device_name="cpu",
        dtype_name=dtype_name,
        description=f"{cpu_name}, {format_count(THREAD_COUNT, 'thread')}, {dtype_name}",
        has_amx="amx_bf16" in flags,
    )


@cache
def _read_cpu_info() -> dict[str, str]:
    """Return Linux's fields for the first core. Other systems have none."""
    if not _CPU_INFO_PATH.exists():
        return {}
    first_core = _CPU_INFO_PATH.read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}


@cache
def _has_gpu_driver() -> bool:
    """Return whether torch might find a GPU. Importing torch to ask it takes seconds."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL(_CUDA_DRIVER_LIBRARY)
    except OSError:
        return _ROCM_DEVICE_PATH.exists()
    return True
