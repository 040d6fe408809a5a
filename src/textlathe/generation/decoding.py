"""Autoregressive decoding of a batch of prompts, with a key-value cache."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from textlathe.data.corpus.sequence_packing import SequencePacking
from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.generation.sampling import SamplingConfig
from textlathe.nn.decoders.base import Decoder, DecodingState
from textlathe.nn.decoders.weight_prepacking import OutputProjection


def create_prompt_rngs(prompts: Sequence[str], seed: int | None) -> list[np.random.Generator]:
    """Return a generator for each prompt, so that its text does not depend on the other prompts.

    Each repetition of one prompt gets a different generator, and so a different text.
    """
    repetition_counts: Counter[str] = Counter()
    rngs = []
    for prompt in prompts:
        entropy = None if seed is None else [seed, repetition_counts[prompt]]
        rngs.append(np.random.default_rng(entropy))
        repetition_counts[prompt] += 1
    return rngs


@torch.inference_mode()
def generate_tokens(
    network: Decoder,
    output_projection: OutputProjection,
    packing: SequencePacking,
    prompts: Sequence[list[int]],
    sampling: SamplingConfig,
    rngs: Sequence[np.random.Generator],
) -> Iterator[list[int | None]]:
    """Yield at each step the next token id of every prompt, or None for one that has ended."""
    eos_id = packing.tokenizer.get_special_id("eos")
    logit_mask = _build_logit_mask(packing.tokenizer, network)
    sequences = [packing.add_prompt_prefix(list(prompt)) for prompt in prompts]
    has_ended = [False] * len(prompts)
    decoder = None
    next_ids = torch.empty(0)
    for step in range(sampling.max_tokens):
        if decoder is None or decoder.is_full:
            # Prefill: at the start, and again with truncated sequences when the context is full.
            # A window model has a stride of 1 and no cache, so it comes here at every step.
            sequences = [packing.truncate_to_context(sequence) for sequence in sequences]
            free_position_count = max(0, packing.stride - max(map(len, sequences)))
            max_new_tokens = min(sampling.max_tokens - step, free_position_count)
            decoder = _IncrementalDecoder(network, sequences, max_new_tokens)
        else:
            decoder.append_tokens(next_ids)

        logits = output_projection(decoder.last_hidden_states) + logit_mask  # [rows, vocabulary]
        uniform_samples = torch.tensor([rng.random() for rng in rngs], device=logits.device)
        next_ids = sampling.sample_tokens(logits, uniform_samples)  # [rows]
        for row_index, token_id in enumerate(next_ids.tolist()):
            sequences[row_index].append(token_id)
            has_ended[row_index] |= token_id == eos_id
        if all(has_ended):
            return
        yield [
            None if ended else sequence[-1]
            for sequence, ended in zip(sequences, has_ended, strict=True)
        ]


class _IncrementalDecoder:
    """Reads sequences in one forward pass, and then up to max_new_tokens more, one at a time.

    The cache holds the right-padded sequences, followed by the new tokens of all rows. A shorter
    row therefore has padding in the middle, which a mask hides and which its positions skip.

    Attributes:
        last_hidden_states: [rows, hidden_size], from which each row's next token is predicted.
    """

    def __init__(self, network: Decoder, sequences: list[list[int]], max_new_tokens: int) -> None:
        device = network.device
        rows = [torch.tensor(sequence) for sequence in sequences]
        input_ids = pad_sequence(rows, batch_first=True).to(device)
        row_count, padded_length = input_ids.shape
        lengths = torch.tensor([len(sequence) for sequence in sequences], device=device)

        self._network = network
        self._next_positions = lengths[:, None]  # [rows, 1]
        self._cache_length = padded_length
        self._cache_capacity = padded_length + max_new_tokens
        self._cache = network.create_cache(row_count, self._cache_capacity)
        cache_indices = torch.arange(self._cache_capacity, device=device)
        key_mask = (cache_indices < lengths[:, None]) | (cache_indices >= padded_length)
        self._key_mask = None if key_mask.all() else key_mask  # [rows, capacity]

        hidden_states: Tensor = network(input_ids, DecodingState(self._cache))
        # The indices are negative because a window model returns only its last position.
        last_indices = lengths - 1 - padded_length
        self.last_hidden_states = hidden_states[torch.arange(row_count), last_indices]

    @property
    def is_full(self) -> bool:
        return self._cache_length == self._cache_capacity

    def append_tokens(self, token_ids: Tensor) -> None:
        """Read one more token of each row, and update last_hidden_states."""
        self._cache_length += 1
        key_mask = None if self._key_mask is None else self._key_mask[:, : self._cache_length]
        state = DecodingState(self._cache, self._next_positions, key_mask)
        self.last_hidden_states = self._network(token_ids[:, None], state)[:, 0]
        self._next_positions = self._next_positions + 1


def _build_logit_mask(tokenizer: LMTokenizer, network: Decoder) -> Tensor:
    """Return an additive mask [vocabulary] that forbids every special token but end-of-sequence."""
    output_weight, _ = network.output_parameters
    mask = torch.zeros(len(output_weight), device=output_weight.device)
    mask[tokenizer.special_ids] = -math.inf
    mask[len(tokenizer) :] = -math.inf  # a pretrained table can have more rows than tokens
    mask[tokenizer.get_special_id("eos")] = 0
    return mask
