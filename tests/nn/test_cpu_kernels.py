"""Parity of the private oneDNN operators with torch's public linear operator."""

import pytest
import torch
from torch.nn import functional

from textlathe.nn import cpu_kernels

pytestmark = pytest.mark.skipif(
    not cpu_kernels.uses_mkl(torch.zeros(1)), reason="this torch build lacks MKL or oneDNN"
)


def make_operands(input_shape, dtype=torch.float32):
    """Return random inputs, a weight and a bias for a layer with 16 outputs."""
    rng = torch.Generator().manual_seed(0)
    shapes = [input_shape, (16, input_shape[-1]), (16,)]
    return [torch.randn(shape, generator=rng).to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("frozen_index", [None, 0, 1, 2])
def test_onednn_linear_matches_torch_outputs_and_gradients(monkeypatch, frozen_index):
    monkeypatch.setattr(cpu_kernels, "_HAS_AVX512", True)
    operands = make_operands((70, 24))
    if frozen_index is not None:
        operands[frozen_index].requires_grad_(False)
    leaves = [operand for operand in operands if operand.requires_grad]
    actual = cpu_kernels.apply_linear(*operands)
    expected = functional.linear(*operands)
    assert "OneDNN" in actual.grad_fn.name()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        torch.autograd.grad(actual.sin().sum(), leaves),
        torch.autograd.grad(expected.sin().sum(), leaves),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("input_shape", [(1, 24), (70, 24), (3, 5, 24)])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
def test_prepacked_linear_matches_torch(input_shape, has_bias, dtype, tolerance):
    capabilities = torch.cpu.get_capabilities()
    has_bfloat16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    if dtype == torch.bfloat16 and not has_bfloat16:
        pytest.skip("this CPU has no native bfloat16")
    inputs, weight, bias = make_operands(input_shape, dtype)
    if not has_bias:
        bias = None
    assert cpu_kernels.supports_prepacking(weight)
    with torch.no_grad():
        actual = cpu_kernels.PrepackedLinear(weight, bias)(inputs)
        expected = functional.linear(inputs, weight, bias)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)
