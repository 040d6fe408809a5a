"""Linear layers on oneDNN, for the cases in which torch's default on a CPU is slower.

This is the only module that calls private torch operators. They are the ones that torch.compile
emits for linear layers, and tests/nn/test_cpu_kernels.py compares each with F.linear.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_MIN_ONEDNN_ROWS = 64  # with fewer rows, the overhead of a oneDNN call exceeds its gain
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def uses_mkl(operand: Tensor) -> bool:
    """Return whether torch multiplies operand with MKL although oneDNN is available."""
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return bool(operand.is_cpu and operand.dtype == torch.float32 and has_both)


def supports_prepacking(weight: Tensor) -> bool:
    """Return whether PrepackedLinear accepts weight."""
    if weight.is_cpu and weight.dtype == torch.bfloat16:
        return bool(torch.backends.mkldnn.is_available())
    return uses_mkl(weight)


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return F.linear(inputs, weight, bias) for inputs [rows, in_features].

    torch multiplies float32 matrices with MKL, which does not use AVX-512 on AMD processors.
    """
    if len(inputs) >= _MIN_ONEDNN_ROWS and _HAS_AVX512 and uses_mkl(inputs):
        outputs: Tensor = _OneDNNLinear.apply(inputs, weight, bias)
        return outputs
    return functional.linear(inputs, weight, bias)


class Linear(nn.Linear):
    """An nn.Linear that computes with apply_linear."""

    def forward(self, input: Tensor) -> Tensor:
        return apply_linear(input, self.weight, self.bias)


class PrepackedLinear(nn.Module):
    """A linear layer for inference, whose weight is copied once into oneDNN's blocked layout."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        expected_row_count = 1  # oneDNN chooses the layout for this batch size
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), expected_row_count)
        self._bias = None if bias is None else bias.detach()
        self._dtype = weight.dtype

    def forward(self, inputs: Tensor) -> Tensor:
        return _run_onednn_linear(inputs.to(self._dtype), self._weight, self._bias)


def _run_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs @ weight.T + bias, without autograd support."""
    # The last three arguments describe a fused activation. Naming the overload saves its lookup.
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        inputs, weight, bias, "none", [], ""
    )
    return outputs


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _run_onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        needs_grad_input, needs_grad_weight, needs_grad_bias = ctx.needs_input_grad
        grad_input = _run_onednn_linear(grad_output, weight.T) if needs_grad_input else None
        grad_weight = _run_onednn_linear(grad_output.T, inputs.T) if needs_grad_weight else None
        grad_bias = grad_output.sum(dim=0) if needs_grad_bias else None
        return grad_input, grad_weight, grad_bias
