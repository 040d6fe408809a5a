"""Strategies that divide a stream of token ids into a language model's inputs and targets.

The recipe key `data.protocol` selects one by its name, which saved models record.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.errors import InputError
from textlathe.runtime.array_types import IntArray

PackingName = Literal["stream", "gpt1", "windows"]

IGNORE_INDEX = -100  # a target that torch's losses skip
# The fraction of a full context that generation keeps and encodes again. The rest is free for the
# next tokens, so that the KV cache is not rebuilt at every step.
_CONTEXT_RETENTION = 0.75
_GPT1_STRIDE = 126
_GPT1_MIN_LINE_CHARACTERS = 11


@dataclass(frozen=True)
class SequencePacking(ABC):
    """How a model sees text, in training, evaluation and generation alike."""

    name: ClassVar[PackingName]
    appends_eos: ClassVar[bool]  # whether the token stream has [EOS] after each document

    tokenizer: LMTokenizer
    context_length: int

    @property
    @abstractmethod
    def stride(self) -> int:
        """The distance in corpus tokens between the starts of consecutive sequences."""

    @property
    def target_length(self) -> int:
        """The number of targets in one sequence."""
        return self.stride

    @abstractmethod
    def count_sequences(self, token_count: int) -> int:
        """Return the number of sequences in a corpus of token_count tokens."""

    @abstractmethod
    def build_sequences(
        self, ids: IntArray, sequence_indices: IntArray, shift: int | None = None
    ) -> tuple[IntArray, IntArray]:
        """Return inputs [sequences, input length] and targets [sequences, target_length].

        The targets belong to the last positions of the inputs.

        Args:
            ids: The token stream of the corpus.
            sequence_indices: Which sequences to build, each below count_sequences(len(ids)).
            shift: In training, the token at which sequence 0 starts; the stream then wraps
                around. None in evaluation.
        """

    @abstractmethod
    def add_prompt_prefix(self, prompt_ids: list[int]) -> list[int]:
        """Return prompt_ids with the special token, if any, that training put before them."""

    def truncate_to_context(self, ids: list[int]) -> list[int]:
        """Return the model's input for the text generated so far: all of ids, or their end."""
        if len(ids) <= self.stride:
            return ids
        retained_count = int(_CONTEXT_RETENTION * self.stride)
        return self.add_prompt_prefix(ids[-retained_count:])

    def shuffle_into_steps(
        self, sequence_count: int, batch_size: int, rng: np.random.Generator
    ) -> Iterator[IntArray]:
        """Return the sequence indices of each optimizer step of one epoch."""
        order = rng.permutation(sequence_count)
        return (order[start : start + batch_size] for start in range(0, sequence_count, batch_size))

    def filter_lines(self, text: str) -> str:
        """Return the part of text that is tokenized."""
        return text


class ContiguousPacking(SequencePacking):
    """Every token is a target exactly once. [EOS] ends a document, and so starts the next."""

    name: ClassVar[PackingName] = "stream"
    appends_eos = True

    @property
    def stride(self) -> int:
        return self.context_length

    def count_sequences(self, token_count: int) -> int:
        return math.ceil(token_count / self.stride)

    def build_sequences(
        self, ids: IntArray, sequence_indices: IntArray, shift: int | None = None
    ) -> tuple[IntArray, IntArray]:
        # [sequences, stride + 1], starting one token before the first target
        positions = sequence_indices[:, None] * self.stride + np.arange(-1, self.stride)
        tokens = ids[(positions + (shift or 0)) % len(ids)].astype(np.int64)
        if shift is not None:
            return tokens[:, :-1], tokens[:, 1:]
        # Evaluation does not wrap around: [EOS] precedes the stream, and nothing follows it.
        tokens[positions < 0] = self.tokenizer.get_special_id("eos")
        return tokens[:, :-1], np.where(positions[:, 1:] < len(ids), tokens[:, 1:], IGNORE_INDEX)

    def add_prompt_prefix(self, prompt_ids: list[int]) -> list[int]:
        return prompt_ids or [self.tokenizer.get_special_id("eos")]


@dataclass(frozen=True)
class GPT1Packing(SequencePacking):
    """The packing of the GPT-1 recipes: `[BOS] chunk` predicts `chunk [EOS]`.

    Short lines, and the tokens after the last full chunk, are dropped.
    """

    name = "gpt1"
    appends_eos = False

    def __post_init__(self) -> None:
        if self.context_length <= self.stride:
            raise InputError(
                f"data.protocol=gpt1 needs a model.context above {self.stride}, not "
                f"{self.context_length}."
            )

    @property
    def stride(self) -> int:
        return _GPT1_STRIDE

    @property
    def target_length(self) -> int:
        return self.stride + 1

    def count_sequences(self, token_count: int) -> int:
        return token_count // self.stride

    def build_sequences(
        self, ids: IntArray, sequence_indices: IntArray, shift: int | None = None
    ) -> tuple[IntArray, IntArray]:
        positions = sequence_indices[:, None] * self.stride + np.arange(self.stride)
        chunks = ids[(positions + (shift or 0)) % len(ids)].astype(np.int64)
        bos_column = np.full((len(chunks), 1), self.tokenizer.get_special_id("bos"))
        eos_column = np.full((len(chunks), 1), self.tokenizer.get_special_id("eos"))
        return np.hstack([bos_column, chunks]), np.hstack([chunks, eos_column])

    def add_prompt_prefix(self, prompt_ids: list[int]) -> list[int]:
        return [self.tokenizer.get_special_id("bos"), *prompt_ids]

    def filter_lines(self, text: str) -> str:
        lines = text.split("\n")
        return "".join(
            f"{line}\n" for line in lines if len(line.strip()) >= _GPT1_MIN_LINE_CHARACTERS
        )


class SlidingWindowPacking(ContiguousPacking):
    """Each token is predicted from the context_length tokens before it, across documents.

    Every token has its own sequence, so shift has no effect. [EOS] pads the start of the stream.
    """

    name = "windows"

    @property
    def stride(self) -> int:
        return 1

    def build_sequences(
        self, ids: IntArray, sequence_indices: IntArray, shift: int | None = None
    ) -> tuple[IntArray, IntArray]:
        positions = sequence_indices[:, None] + np.arange(-self.context_length, 1)
        tokens = ids[positions.clip(0)].astype(np.int64)  # [sequences, context_length + 1]
        tokens[positions < 0] = self.tokenizer.get_special_id("eos")
        return tokens[:, :-1], tokens[:, -1:]

    def truncate_to_context(self, ids: list[int]) -> list[int]:
        padding = [self.tokenizer.get_special_id("eos")] * self.context_length
        return (padding + ids)[-self.context_length :]

    def shuffle_into_steps(
        self, sequence_count: int, batch_size: int, rng: np.random.Generator
    ) -> Iterator[IntArray]:
        """Sample with replacement: a permutation would take four times the token stream's size."""
        step_count = math.ceil(sequence_count / batch_size)
        return (rng.integers(sequence_count, size=batch_size) for _ in range(step_count))


PACKING_CLASSES: dict[str, type[SequencePacking]] = {
    packing_class.name: packing_class
    for packing_class in (ContiguousPacking, GPT1Packing, SlidingWindowPacking)
}
