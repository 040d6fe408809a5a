"""Collective operations among the processes that torchrun starts for one run.

Only the main process plans and writes files. With a single process, every operation returns
at once and torch is not imported.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


# The other processes block while the main one fits the members that are not distributed.
_PROCESS_GROUP_TIMEOUT = timedelta(days=1)


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank among the world_size processes of a run."""

    rank: int = 0
    world_size: int = 1

    @classmethod
    def from_environment(cls) -> DistributedContext:
        """Read the variables that torchrun sets."""
        if "LOCAL_RANK" not in os.environ:
            return SINGLE_PROCESS
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    @contextmanager
    def init_process_group(self) -> Iterator[None]:
        """Connect the processes for the block, and select this process's GPU."""
        if self.world_size == 1:
            yield
            return
        import torch
        from torch import distributed

        from textlathe.runtime.cuda_check import find_cuda_failure

        use_nccl = False
        if gpu_count := torch.cuda.device_count():
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpu_count)
            if not find_cuda_failure(device):
                torch.cuda.set_device(device)
                # NCCL does not support two processes on one GPU.
                has_own_gpu = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= gpu_count
                use_nccl = has_own_gpu and distributed.is_nccl_available()
        backend = "cpu:gloo,cuda:nccl" if use_nccl else "gloo"
        distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
        yield
        distributed.destroy_process_group()

    def broadcast_object[T](self, value: T) -> T:
        """Return the main process's value. Every process must call this in the same order."""
        if self.world_size == 1:
            return value
        from torch import distributed

        objects = [value]
        distributed.broadcast_object_list(objects)
        return objects[0]

    def all_reduce_sum(self, tensors: Sequence[Tensor]) -> None:
        """Replace each of tensors with its sum over the processes."""
        if self.world_size > 1:
            from torch import distributed

            # Gloo has no kernels for MPS, so those tensors are summed on the CPU.
            staged = [tensor.cpu() if tensor.is_mps else tensor for tensor in tensors]
            handles = [distributed.all_reduce(tensor, async_op=True) for tensor in staged]
            for handle in handles:
                handle.wait()
            for tensor, total in zip(tensors, staged, strict=True):
                if total is not tensor:
                    tensor.copy_(total)


SINGLE_PROCESS = DistributedContext()
