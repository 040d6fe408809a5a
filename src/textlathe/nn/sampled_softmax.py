"""A training loss whose softmax covers only the batch's targets and a sample of the vocabulary.

For a small model, the output projection costs more than all other layers together. Validation
always uses the full softmax.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from textlathe.nn.decoders.base import TiedDecoder
from textlathe.nn.linear_cross_entropy import compute_next_token_loss

_COUNT_SMOOTHING = 0.5  # gives tokens that never occur a nonzero probability
_UNIGRAM_EXPONENT = 0.75  # as in word2vec: rare tokens are sampled more often than they occur
_NORMALIZATION_ITERATIONS = 20
_CANDIDATE_COUNT_MULTIPLE = 64  # a CPU compiles its kernels again for each new shape


class SampledSoftmax:
    """Samples the candidate tokens of each batch, and computes the cross-entropy over them."""

    def __init__(self, token_counts: Tensor, sample_count: int) -> None:
        """Prepare to sample sample_count tokens on average, given their counts in the corpus."""
        smoothed_counts = token_counts + _COUNT_SMOOTHING
        self._unigram_probabilities = smoothed_counts / smoothed_counts.sum()  # [vocabulary]
        # Tokens are sampled independently, with probabilities that sum to sample_count. The
        # iterations move what the most frequent tokens have above 1 to the other tokens.
        weights = self._unigram_probabilities**_UNIGRAM_EXPONENT
        probabilities = weights * sample_count / weights.sum()
        for _ in range(_NORMALIZATION_ITERATIONS):
            probabilities = (probabilities * sample_count / probabilities.sum()).clamp(max=1)
        self._sampling_probabilities = probabilities  # [vocabulary]

    def compute_loss(
        self, network: TiedDecoder, inputs: Tensor, targets: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Return the loss summed over targets, for the token ids inputs [rows, length]."""
        # The batch uses a subtable of the embeddings: the candidates, then the other input tokens.
        candidate_ids = self._sample_candidates(targets)
        is_input_only = torch.zeros_like(self._unigram_probabilities, dtype=torch.bool)
        is_input_only[inputs] = True
        is_input_only[candidate_ids] = False
        subtable_ids = torch.cat([candidate_ids, is_input_only.nonzero()[:, 0]])
        subtable_indices = torch.empty_like(is_input_only, dtype=torch.long)  # by token id
        subtable_indices[subtable_ids] = torch.arange(len(subtable_ids), device=inputs.device)

        bias = self._compute_logit_correction(candidate_ids, targets.numel())
        if network.word_bias is not None:
            bias = bias + network.word_bias[candidate_ids]

        # With a dense gradient, the step of a window model with 65,536 tokens and
        # training.sparse_updates takes 10% to 16% longer on a CPU.
        # MPS lacks most sparse operations.
        subtable = functional.embedding(subtable_ids, network.words, sparse=not inputs.is_mps)
        subtable = subtable.to(dtype)
        embeddings = functional.embedding(subtable_indices[inputs], subtable)
        hidden_states = network.forward_embeddings(embeddings).flatten(0, 1)
        return compute_next_token_loss(
            hidden_states,
            weight=subtable[: len(candidate_ids)],
            bias=bias,
            targets=subtable_indices[targets.flatten()],
        )

    def _sample_candidates(self, targets: Tensor) -> Tensor:
        """Return the distinct ids of targets and of the sampled tokens."""
        probabilities = self._sampling_probabilities
        keys = torch.rand_like(probabilities) / probabilities  # below 1 for a sampled token
        keys[targets] = 0
        # The tokens with the next smallest keys round the count up.
        multiple = _CANDIDATE_COUNT_MULTIPLE
        candidate_count = math.ceil(int((keys < 1).sum()) / multiple) * multiple
        return keys.topk(min(candidate_count, len(keys)), largest=False, sorted=False).indices

    def _compute_logit_correction(self, candidate_ids: Tensor, target_count: int) -> Tensor:
        """Return -log P(token is a candidate), the importance weight of each one in logit space.

        A token is no candidate if it is neither sampled nor among target_count random targets.
        """
        not_sampled = 1 - self._sampling_probabilities[candidate_ids]
        not_target = torch.exp(-self._unigram_probabilities[candidate_ids] * target_count)
        return -torch.log1p(-(not_sampled * not_target))
