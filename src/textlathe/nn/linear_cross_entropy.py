"""The output projection and the cross-entropy loss, fused so that the logits exist in chunks only.

The logits [tokens, vocabulary] would be the largest tensor of a language model's training step.

F.linear_cross_entropy is as fast in float32, but it returns the sum in the input dtype under every
option. Against float64, its relative error in bfloat16 is 0.14% to 0.57%, which at a loss of 5 nats
is up to 3% of the perplexity; the error here is under 0.001%. In float16, its sum over 8,192 tokens
overflows to infinity.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_CPU_LOGITS_PER_CHUNK = 4_000_000
_GPU_LOGITS_PER_CHUNK = 128_000_000
# Each chunk reads the whole weight, so a chunk has a minimum number of tokens. In training, that is
# the hidden size within this range, for 2-byte dtypes. In float32 it is half as large.
_MIN_INFERENCE_CHUNK_TOKENS = 160
_MIN_TRAINING_CHUNK_TOKENS_RANGE = (128, 256)
_MIN_PROBABILITY = 1e-37  # keeps the logarithm finite if a probability underflows


def compute_next_token_loss(
    hidden_states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor
) -> Tensor:
    """Return the summed cross-entropy of the logits hidden_states @ weight.T + bias, in float32.

    Args:
        hidden_states: [tokens, hidden_size]. Their dtype is that of the computation.
        weight: [vocabulary, hidden_size]
        bias: [vocabulary], or None.
        targets: [tokens], the id of each next token.
    """
    weight = weight.to(hidden_states.dtype)
    if bias is not None:
        bias = bias.to(hidden_states.dtype)
    if torch.is_grad_enabled():
        loss: Tensor = _LinearCrossEntropy.apply(hidden_states, weight, bias, targets)
        return loss
    loss = hidden_states.new_zeros((), dtype=torch.float32)
    for chunk in _split_into_chunks(hidden_states, len(weight), _MIN_INFERENCE_CHUNK_TOKENS):
        logits = functional.linear(hidden_states[chunk], weight, bias).float()
        loss += functional.cross_entropy(logits, targets[chunk], reduction="sum")
    return loss


def center_output_weight(weight: Tensor) -> Tensor:
    """Return an output weight [vocabulary, hidden_size] with equal softmax but zero-mean logits.

    GPT-2's logits lie near -100, where bfloat16 is too coarse.
    """
    return weight - weight.mean(dim=0)


class _LinearCrossEntropy(torch.autograd.Function):
    """Computes the gradients in the forward pass, while each chunk's probabilities still exist.

    The gradient of the loss with respect to the logits is softmax(logits) - one_hot(target).
    """

    @staticmethod
    def forward(
        ctx: Any, hidden_states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor
    ) -> Tensor:
        dtype = hidden_states.dtype
        loss = hidden_states.new_zeros((), dtype=torch.float32)
        grad_hidden = torch.empty_like(hidden_states)
        grad_weight = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
        grad_bias = torch.zeros_like(bias) if bias is not None else None
        # float16 cannot represent a rare token's probability; bfloat16 has the range of float32.
        softmax_dtype = torch.float32 if dtype == torch.float16 else dtype
        lower, upper = _MIN_TRAINING_CHUNK_TOKENS_RANGE
        min_chunk_tokens = min(upper, max(hidden_states.shape[1], lower) * 2 // dtype.itemsize)

        for chunk in _split_into_chunks(hidden_states, len(weight), min_chunk_tokens):
            # [chunk tokens, vocabulary]. The logits are not named, so they are freed at once.
            probabilities = functional.linear(hidden_states[chunk], weight, bias).softmax(
                dim=1, dtype=softmax_dtype
            )
            token_indices = torch.arange(len(probabilities), device=probabilities.device)
            target_indices = (token_indices, targets[chunk])
            target_probabilities = probabilities[target_indices]
            loss -= target_probabilities.float().clamp(min=_MIN_PROBABILITY).log().sum()

            # scatter_ would convert the whole chunk to float32 and back.
            probabilities.index_put_(target_indices, target_probabilities - 1)
            grad_logits = probabilities.to(dtype)
            torch.mm(grad_logits, weight, out=grad_hidden[chunk])
            if grad_weight is not None:
                grad_weight.addmm_(grad_logits.T, hidden_states[chunk])
            if grad_bias is not None:
                grad_bias += grad_logits.sum(dim=0)
        ctx.gradients = (grad_hidden, grad_weight, grad_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        grad_hidden, grad_weight, grad_bias = ctx.gradients
        ctx.gradients = None  # autograd copies a gradient that is still referenced elsewhere
        for gradient in (grad_hidden, grad_weight, grad_bias):
            if gradient is not None:
                gradient.mul_(grad_loss)
        return grad_hidden, grad_weight, grad_bias, None


def _split_into_chunks(
    hidden_states: Tensor, vocabulary_size: int, min_chunk_tokens: int
) -> list[slice]:
    logit_count = _CPU_LOGITS_PER_CHUNK if hidden_states.is_cpu else _GPU_LOGITS_PER_CHUNK
    size = max(min_chunk_tokens, logit_count // vocabulary_size)
    return [slice(start, start + size) for start in range(0, len(hidden_states), size)]
