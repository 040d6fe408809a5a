"""Summing tensors over processes."""

from types import SimpleNamespace

import torch

from textlathe.runtime.distributed import DistributedContext


def test_mps_tensors_are_summed_over_processes_on_the_cpu(monkeypatch):
    class MpsTensor(torch.Tensor):
        is_mps = True

        def cpu(self):
            return self.as_subclass(torch.Tensor).clone()

    def all_reduce(tensor, async_op):
        assert not tensor.is_mps
        tensor *= 2
        return SimpleNamespace(wait=lambda: None)

    monkeypatch.setattr(torch.distributed, "all_reduce", all_reduce)
    tensors = [torch.ones(2).as_subclass(MpsTensor), torch.ones(1)]
    DistributedContext(rank=0, world_size=2).all_reduce_sum(tensors)
    assert [tensor.tolist() for tensor in tensors] == [[2, 2], [2]]
