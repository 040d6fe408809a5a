"""Mixed-precision optimization with float32 master weights.

torch.autocast would cast every weight in every forward pass. Here the network holds its parameters
in the device's dtype, the torch optimizers update float32 copies of them (the master weights), and
each optimizer step ends by copying the master weights into the parameters.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor

from textlathe.runtime.device import DeviceContext
from textlathe.runtime.distributed import DistributedContext
from textlathe.training.config import TrainingConfig
from textlathe.training.optim.lazy_adamw import LazyAdamW
from textlathe.training.optim.muon import Muon

# float16 gradients underflow unless the loss is scaled up. GradScaler halves the scale after an
# overflow, and doubles it after 2,000 steps without one.
_INITIAL_LOSS_SCALE = 2.0**12


class Optimizer:
    """Gradient accumulation, loss scaling, clipping and the update of one network's parameters."""

    def __init__(
        self,
        parameter_lr_multipliers: Iterable[tuple[Tensor, float]],
        config: TrainingConfig,
        device: DeviceContext,
        hidden_matrices: Collection[Tensor] = (),
        embedding_tables: Collection[Tensor] = (),
    ) -> None:
        """Copy the master weights, so call this before the network is cast to device.dtype.

        Args:
            parameter_lr_multipliers: Each parameter to train, with the multiple of the learning
                rate that it gets.
            config: The hyperparameters.
            device: The device and the dtype in which the network will compute.
            hidden_matrices: The parameters that Muon updates if config.muon_rate is not 0.
            embedding_tables: The parameters that LazyAdamW updates if config.sparse_updates is
                set. Fused AdamW updates every parameter that neither of the two takes.
        """
        self.parameters: list[Tensor] = []
        self._master_weights: list[Tensor] = []
        muon_parameters = set(hidden_matrices if config.muon_rate else ())
        self._lazy_parameters = set(embedding_tables if config.sparse_updates else ())
        adamw_groups = _ParameterGroups()
        lazy_groups = _ParameterGroups()
        muon_groups = _ParameterGroups()
        for parameter, lr_multiplier in parameter_lr_multipliers:
            parameter.data = parameter.data.contiguous()  # transformers loads some as transposes
            parameter.grad_dtype = torch.float32  # autograd then sums micro-batches in float32
            # This shares the parameter's memory unless the dtype or the device changes later.
            master_weight = parameter.detach().to(device.torch_device, torch.float32)
            self.parameters.append(parameter)
            self._master_weights.append(master_weight)

            weight_decay = config.weight_decay if parameter.ndim > 1 or config.decay_all else 0.0
            if parameter in muon_parameters:
                # The decay per step, lr * weight_decay, stays equal to that of AdamW.
                lr_ratio = config.muon_rate / config.learning_rate
                muon_groups.add_weight(
                    master_weight, lr_multiplier * lr_ratio, weight_decay / lr_ratio, by_shape=True
                )
            elif parameter in self._lazy_parameters:
                lazy_groups.add_weight(master_weight, lr_multiplier, weight_decay)
            else:
                adamw_groups.add_weight(master_weight, lr_multiplier, weight_decay)

        optimizers: list[torch.optim.Optimizer] = []
        if groups := adamw_groups.to_list():
            optimizers.append(torch.optim.AdamW(groups, betas=config.betas, fused=True))
        if groups := lazy_groups.to_list():
            optimizers.append(LazyAdamW(groups, config.betas))
        if groups := muon_groups.to_list():
            optimizers.append(Muon(groups, device.dtype))
        self._chain = _ChainedOptimizer(optimizers)
        self._max_grad_norm = config.clip
        self._scaler = torch.amp.GradScaler(
            device.torch_device.type, _INITIAL_LOSS_SCALE, enabled=device.dtype == torch.float16
        )
        # GradScaler initializes itself in scale(), which a process without rows never reaches.
        self._scaler.scale(torch.zeros((), device=device.torch_device))

    def accumulate_gradients(self, loss: Tensor) -> None:
        """Run the backward pass of loss, which adds to the gradients of the current step."""
        self._scaler.scale(loss).backward()

    def clear_gradients(self) -> None:
        for tensor in self.parameters + self._master_weights:
            tensor.grad = None

    def all_reduce_gradients(self, distributed: DistributedContext) -> None:
        """Sum the gradients over all processes, some of which may have had no rows."""
        process_counts = torch.tensor([p.grad is not None for p in self.parameters]).int()
        distributed.all_reduce_sum([process_counts])
        gradients = []
        for parameter, process_count in zip(self.parameters, process_counts.tolist(), strict=True):
            if not process_count:
                continue  # unused in this step, so it is not updated, as in a single process
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter, dtype=torch.float32)
            parameter.grad = parameter.grad.to_dense()
            gradients.append(parameter.grad)
        distributed.all_reduce_sum(gradients)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the parameters, unless a float16 gradient overflowed, and clear the gradients."""
        for parameter, master_weight in zip(self.parameters, self._master_weights, strict=True):
            gradient = parameter.grad
            if gradient is not None and gradient.is_sparse:  # from a sampled softmax
                is_lazy = parameter in self._lazy_parameters
                gradient = gradient.coalesce() if is_lazy else gradient.to_dense()
            master_weight.grad = gradient
        self._chain.set_learning_rate(learning_rate)
        if self._max_grad_norm:
            self._scaler.unscale_(self._chain)
            _clip_gradient_norm(self._chain.weights, self._max_grad_norm)
        self._scaler.step(self._chain)
        self._scaler.update()
        self._copy_master_weights()
        self.clear_gradients()

    @torch.no_grad()
    def broadcast_parameters(self, distributed: DistributedContext) -> None:
        """Give every process the weights of rank 0.

        Different machines can draw slightly different initial weights from one seed.
        """
        if distributed.world_size == 1:
            return
        if not distributed.is_main_process:
            torch.foreach.zero_(self._master_weights)
        distributed.all_reduce_sum(self._master_weights)
        self._copy_master_weights()

    def state_dict(self) -> dict[str, Any]:
        return {
            "master_weights": self._master_weights,
            "optimizers": [optimizer.state_dict() for optimizer in self._chain.optimizers],
            "scaler": self._scaler.state_dict(),
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        torch.foreach.copy_(self._master_weights, state["master_weights"])
        self._copy_master_weights()
        for optimizer, saved in zip(self._chain.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:  # empty if the run started in a dtype other than float16
            self._scaler.load_state_dict(state["scaler"])

    def _copy_master_weights(self) -> None:
        torch.foreach.copy_(self.parameters, self._master_weights)


class _ParameterGroups:
    """Collects weights into torch parameter groups of equal hyperparameters."""

    def __init__(self) -> None:
        self._weights: dict[tuple[float, float, torch.Size | None], list[Tensor]]
        self._weights = defaultdict(list)

    def add_weight(
        self, weight: Tensor, lr_multiplier: float, weight_decay: float, *, by_shape: bool = False
    ) -> None:
        shape = weight.shape if by_shape else None
        self._weights[lr_multiplier, weight_decay, shape].append(weight)

    def to_list(self) -> list[dict[str, Any]]:
        return [
            {"params": weights, "lr_multiplier": lr_multiplier, "weight_decay": weight_decay}
            for (lr_multiplier, weight_decay, _), weights in self._weights.items()
        ]


class _ChainedOptimizer(torch.optim.Optimizer):
    """Several optimizers as one, so that an overflow in any gradient skips the step of all.

    GradScaler decides for each optimizer separately, and before clipping, which would then spread
    a NaN from the gradients of one optimizer to those of the others.
    """

    def __init__(self, optimizers: list[torch.optim.Optimizer]) -> None:
        self.weights = [
            weight
            for optimizer in optimizers
            for group in optimizer.param_groups
            for weight in group["params"]
        ]
        super().__init__(self.weights, defaults={})
        self.optimizers = optimizers

    def set_learning_rate(self, learning_rate: float) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group["lr_multiplier"]

    def step(self) -> None:  # type: ignore[override]  # no closure
        for optimizer in self.optimizers:
            optimizer.step()


def _clip_gradient_norm(weights: list[Tensor], max_norm: float) -> None:
    """Scale the gradients of weights so that their total L2 norm is at most max_norm.

    Unlike nn.utils.clip_grad_norm_, this takes the norms of rows first, which a CPU's threads can
    share, and skips the scaling (7% of a MiniLM update) if the norm is within the limit.
    """
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    values = [gradient.values() if gradient.is_sparse else gradient for gradient in gradients]
    row_norms = [torch.linalg.vector_norm(value, dim=-1).flatten() for value in values]
    total_norm = float(torch.linalg.vector_norm(torch.cat(row_norms)))
    scale = max_norm / (total_norm + 1e-6)
    if scale < 1:
        torch.foreach.mul_(values, scale)
