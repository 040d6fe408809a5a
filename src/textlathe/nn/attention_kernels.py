"""The choice among the kernels of scaled_dot_product_attention."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_CUDA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def exclude_cudnn_attention(device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which attention on device does not use cuDNN.

    cuDNN compiles a kernel for each new shape. On an H200 that took 806 ms, for a call that takes
    1.9 ms with the other kernels.
    """
    return sdpa_kernel(_CUDA_BACKENDS) if device.type == "cuda" else nullcontext()
