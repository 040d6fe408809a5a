"""Attention on CUDA avoids cuDNN, and leaves torch's global choice of kernels unchanged."""

import pytest
import torch

from textlathe.nn.attention_kernels import exclude_cudnn_attention


@pytest.mark.parametrize(("device_type", "expected"), [("cuda", False), ("cpu", True)])
def test_cudnn_is_disabled_only_within_the_context_on_cuda(device_type, expected):
    with exclude_cudnn_attention(torch.device(device_type)):
        assert torch.backends.cuda.cudnn_sdp_enabled() == expected
        assert torch.backends.cuda.flash_sdp_enabled()
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
