"""The choice of the device and of its dtype."""

import pytest
import torch

from textlathe import InputError
from textlathe.runtime.device import DeviceContext, choose_device


@pytest.mark.parametrize(
    ("capabilities", "expected_dtype"),
    [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)],
)
def test_cpu_uses_bfloat16_only_with_native_support(monkeypatch, capabilities, expected_dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_device("cpu").dtype == expected_dtype


@pytest.mark.parametrize(
    ("compute_capability", "expected_dtype"), [((7, 5), torch.float16), ((9, 0), torch.bfloat16)]
)
def test_gpu_dtype_follows_compute_capability(
    request, monkeypatch, compute_capability, expected_dtype
):
    if request.config.getoption("--cuda-dtype"):
        pytest.skip("--cuda-dtype overrides the choice")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: compute_capability)
    monkeypatch.setattr("textlathe.runtime.device.find_cuda_failure", lambda device: None)
    assert choose_device() == DeviceContext(torch.device("cuda"), expected_dtype)


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs CUDA initialization to fail")
def test_unusable_gpu_falls_back_to_the_cpu_unless_it_was_named(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_device().is_cpu
    assert choose_device().is_cpu
    assert capsys.readouterr().err.count("cannot use the NVIDIA GPU") == 1
    with pytest.raises(InputError, match=r"cannot use the device 'cuda': .+ --device cpu"):
        choose_device("cuda")
