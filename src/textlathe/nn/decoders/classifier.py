"""A text classifier on a decoder, as in GPT-1: a linear head reads the last token, [CLF]."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from textlathe.data.corpus.sequence_packing import SequencePacking
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.decoders.serialization import load_decoder, save_decoder
from textlathe.nn.dropout import Dropout
from textlathe.nn.linear_cross_entropy import compute_next_token_loss
from textlathe.nn.sequence_model import SequenceModel, load_head


class DecoderClassifier(SequenceModel):
    """With causal attention, only the last token's hidden state depends on the whole text."""

    body: Decoder
    head: nn.Linear

    def __init__(self, body: Decoder, packing: SequencePacking, head: nn.Linear) -> None:
        super().__init__(body, head)
        self.packing = packing  # saved with body, which then also loads as a language model
        self.dropout = Dropout(0.0)  # fine-tuning sets the probability

    def forward(self, tokens: TokenizedBatch) -> Tensor:
        input_ids, mask = self._build_inputs(tokens)
        return self._compute_class_logits(self.body(input_ids), mask)

    def forward_with_lm_loss(self, tokens: TokenizedBatch) -> tuple[Tensor, Tensor]:
        """Return the class logits, and the next-token loss summed over all but the first tokens."""
        input_ids, mask = self._build_inputs(tokens)
        hidden_states = self.body(input_ids)  # [rows, length, hidden_size]
        has_next_token = mask[:, 1:]
        weight, bias = self.body.output_parameters
        lm_loss = compute_next_token_loss(
            hidden_states[:, :-1][has_next_token], weight, bias, input_ids[:, 1:][has_next_token]
        )
        return self._compute_class_logits(hidden_states, mask), lm_loss

    def _build_inputs(self, tokens: TokenizedBatch) -> tuple[Tensor, Tensor]:
        """Return the right-padded token ids and their boolean mask, both [rows, length]."""
        input_ids, _, mask = tokens.pad(0)
        return (
            torch.as_tensor(input_ids, dtype=torch.long, device=self.body.device),
            torch.as_tensor(mask, dtype=torch.bool, device=self.body.device),
        )

    def _compute_class_logits(self, hidden_states: Tensor, mask: Tensor) -> Tensor:
        row_indices = torch.arange(hidden_states.shape[0])  # len() would fix the size in a trace
        last_states = hidden_states[row_indices, mask.sum(dim=1) - 1]  # [rows, hidden_size]
        logits: Tensor = self.head(self.dropout(last_states.float()))
        return logits

    def save(self, directory: Path) -> None:
        save_decoder(self.body, self.packing, directory)
        super().save(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        body, packing = load_decoder(directory)
        return cls(body, packing, load_head(directory))
