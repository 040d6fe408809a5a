"""The interface of a language model's network, for training, generation and classification."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class DecodingState(NamedTuple):
    """The inputs of a forward pass during generation, other than the token ids.

    The first pass (the prefill) reads the prompts and has only the cache. Each later pass reads one
    token of each row.
    """

    cache: Any  # from Decoder.create_cache; each pass appends its keys and values
    positions: Tensor | None = None  # [rows, 1], the position of each row's new token
    key_mask: Tensor | None = None  # [rows, cache length], False at a shorter prompt's padding


class Decoder(nn.Module, ABC):
    """A causal language model without its output projection.

    forward returns hidden states, so that each caller computes only the logits that it needs, from
    output_parameters. Rows are padded on the right, where causal attention never sees the padding.
    """

    precision: ClassVar[str] = "mixed"  # "float32" for a model that fails in 16 bits

    @property
    @abstractmethod
    def context_length(self) -> int:
        """The maximum number of input tokens."""

    @property
    @abstractmethod
    def layer_count(self) -> int: ...

    @property
    @abstractmethod
    def output_parameters(self) -> tuple[Tensor, Tensor | None]:
        """The weight [vocabulary, hidden_size] and the bias that map a hidden state to logits."""

    @property
    def device(self) -> torch.device:
        return self.output_parameters[0].device

    @abstractmethod
    def forward(self, input_ids: Tensor, state: DecodingState | None = None) -> Tensor:
        """Map input_ids [rows, length] to hidden states [rows, length, hidden_size].

        A window model returns only the last position, [rows, 1, hidden_size].
        """

    @abstractmethod
    def create_cache(self, row_count: int, capacity: int) -> Any:
        """Return an empty key-value cache for up to capacity tokens in each row."""

    def resize_token_embeddings(self, vocabulary_size: int) -> None:
        """Grow the embedding table to at least vocabulary_size rows."""
        raise NotImplementedError

    def compute_attention_weights(self, input_ids: Tensor) -> list[Tensor]:
        """Return for each attention layer the weights [heads, length] of the last input token.

        input_ids is one sequence, [length]. A model without attention returns an empty list.
        """
        return []

    def set_dropout(self, probability: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = probability


class TiedDecoder(Decoder):
    """One of textlathe's own decoders, whose token embeddings are also its output weight."""

    words: nn.Parameter  # saved key: the token embeddings, [vocabulary, hidden_size]
    word_bias: nn.Parameter | None  # saved key: the output bias, [vocabulary]

    @property
    def output_parameters(self) -> tuple[Tensor, Tensor | None]:
        return self.words, self.word_bias

    @abstractmethod
    def forward_embeddings(self, embeddings: Tensor, state: DecodingState | None = None) -> Tensor:
        """Run forward on token embeddings [rows, length, hidden_size] instead of token ids."""
