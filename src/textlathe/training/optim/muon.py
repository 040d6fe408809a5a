"""Muon: SGD with Nesterov momentum, whose update of each matrix is nearly orthogonalized.

torch.optim.Muon updates one matrix at a time and always computes in bfloat16, which is slow on a
CPU without native bfloat16 instructions.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # Jordan et al. (2024)
_NEWTON_SCHULZ_ITERATIONS = 3  # small matrices gain nothing from the usual 5
_EPSILON = 1e-12  # keeps an all-zero update finite


class Muon(torch.optim.Optimizer):
    """Update each parameter group, whose matrices must have one shape, as one batch."""

    def __init__(self, parameter_groups: list[dict[str, Any]], compute_dtype: torch.dtype) -> None:
        super().__init__(parameter_groups, defaults={})
        self._dtype = torch.float32 if compute_dtype == torch.float16 else compute_dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # no closure
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])  # [matrices, out, in]
            state = self.state[matrices[0]]  # holds the momentum of the whole group
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            nesterov_updates = gradients.lerp_(momentum, _MOMENTUM)
            updates = _orthogonalize_matrices(nesterov_updates, self._dtype)

            # A tall orthogonal matrix has rows shorter than 1. This factor compensates for that.
            out_features, in_features = matrices[0].shape
            step_size = group["lr"] * max(1, out_features / in_features) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-step_size)


def _orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Move every singular value of matrices [batch, out, in] toward 1, overwriting the input.

    Each Newton-Schulz iteration computes X <- a X + (b G + c G G) X, where G = X X^T.
    """
    # The iteration needs singular values of at most 1, which the Frobenius norm bounds.
    x = matrices.div_(matrices.norm(dim=(1, 2), keepdim=True) + _EPSILON).to(dtype)
    is_tall = x.shape[1] > x.shape[2]
    if is_tall:
        x = x.mT  # makes G the smaller of the two Gram matrices
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x.mT if is_tall else x
