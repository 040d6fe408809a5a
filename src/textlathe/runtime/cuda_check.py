"""Check that torch can run kernels on an NVIDIA GPU that it detects."""

import warnings
from functools import cache

import torch


@cache
def find_cuda_failure(device: torch.device) -> str | None:
    """Return the error that a first kernel on `device` raises, or None if it runs.

    torch counts GPUs through the driver's management library, so the count includes those with a
    driver that is too old and those with an architecture that torch was not compiled for.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error
            torch.ones(1, device=device).add(1).item()
    except Exception as error:  # RuntimeError, AssertionError or DeferredCudaCallError
        return str(error).strip().partition("\n")[0].rstrip(".")
    return None
