"""AdamW for embedding tables that updates only the rows with a gradient.

This implements training.sparse_updates. Plain AdamW moves every row in every step, through its
momentum and its weight decay, which is most of a step's work for a large table under a small
network. torch.optim.SparseAdam has no weight decay and no fused kernel.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_EPSILON = 1e-8  # the default of torch.optim.AdamW


class LazyAdamW(torch.optim.Optimizer):
    """Leave the weights and both moments of a row unchanged in a step without its gradient."""

    def __init__(self, parameter_groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        # "fused" makes load_state_dict move each step count to the device of its parameter.
        super().__init__(parameter_groups, defaults={"betas": betas, "fused": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # no closure
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None:
                    self._update_table(table, table.grad, group)

    def _update_table(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        """Gather the rows that have a gradient, run the fused kernel on them, and scatter them."""
        state = self.state[table]
        if not state:
            state["step"] = table.new_zeros(())
            state["exp_avg"] = torch.zeros_like(table)
            state["exp_avg_sq"] = torch.zeros_like(table)
        row_indices, row_gradients = _select_nonzero_rows(gradient)
        rows = table.index_select(0, row_indices)  # [selected rows, hidden_size]
        exp_avg = state["exp_avg"].index_select(0, row_indices)
        exp_avg_sq = state["exp_avg_sq"].index_select(0, row_indices)
        beta1, beta2 = group["betas"]
        adamw(
            params=[rows],
            grads=[row_gradients],
            exp_avgs=[exp_avg],
            exp_avg_sqs=[exp_avg_sq],
            max_exp_avg_sqs=[],
            state_steps=[state["step"]],
            fused=True,
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=_EPSILON,
            maximize=False,
        )
        table[row_indices] = rows
        state["exp_avg"][row_indices] = exp_avg
        state["exp_avg_sq"][row_indices] = exp_avg_sq


def _select_nonzero_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the indices and the values of the rows that a dense or sparse gradient holds."""
    if gradient.is_sparse:
        coalesced = gradient.coalesce()
        return coalesced.indices()[0], coalesced.values()
    row_indices = gradient.any(dim=1).nonzero()[:, 0]
    return row_indices, gradient.index_select(0, row_indices)
