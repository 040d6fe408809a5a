"""The perplexity of a decoder on a corpus, over every token and with the full softmax."""

import math

import numpy as np
import torch

from textlathe.data.corpus.sequence_packing import IGNORE_INDEX, SequencePacking
from textlathe.data.corpus.token_stream import TokenStream
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.linear_cross_entropy import center_output_weight, compute_next_token_loss
from textlathe.runs.results import PerplexityResult
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.runtime.device import get_inference_batch_tokens
from textlathe.tasks.metrics import compute_perplexity


@torch.inference_mode()
def evaluate_perplexity(
    network: Decoder,
    packing: SequencePacking,
    stream: TokenStream,
    progress: ProgressCallback = ignore_progress,
) -> PerplexityResult:
    """Return the loss and the perplexity of network on the sequences that packing makes."""
    network.eval()
    sequence_count = packing.count_sequences(len(stream.ids))
    batch_size = max(1, get_inference_batch_tokens(network.device) // packing.stride)
    weight, bias = network.output_parameters
    loss_sum = 0.0
    token_count = 0
    for start in range(0, sequence_count, batch_size):
        sequence_indices = np.arange(start, min(start + batch_size, sequence_count))
        inputs, targets = (
            torch.as_tensor(array, device=network.device)
            for array in packing.build_sequences(stream.ids, sequence_indices)
        )
        # Only the corpus's last sequence has padding. If it is alone in the batch, skip that.
        is_scored = targets != IGNORE_INDEX  # [rows, target_length]
        padding_length = int((~is_scored[0]).sum())
        hidden_states = network(inputs[:, : inputs.shape[1] - padding_length])
        if start == 0 and hidden_states.dtype != torch.float32:
            weight = center_output_weight(weight).to(hidden_states.dtype)
        hidden_states = hidden_states[is_scored[:, : hidden_states.shape[1]]]  # [tokens, hidden]
        loss_sum += compute_next_token_loss(hidden_states, weight, bias, targets[is_scored]).item()
        token_count += len(hidden_states)
        progress(token_count, len(stream.ids))

    # GPT-1's packing drops an incomplete last sequence, whose bytes must not count either.
    scored_fraction = min(1, sequence_count * packing.stride / len(stream.ids))
    return {
        "tokens": token_count,
        "loss": loss_sum / token_count,
        "perplexity": compute_perplexity(loss_sum / token_count),
        "bits_per_byte": loss_sum / math.log(2) / (scored_fraction * stream.text_byte_count),
    }
