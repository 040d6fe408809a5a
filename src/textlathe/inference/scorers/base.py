"""The interfaces of a trained member (a scorer) and of the network that some scorers run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.runtime.array_types import BoolArray, FloatArray


class Network(Protocol):
    """A neural network on either backend: a torch `SequenceModel` or an `OnnxNetwork`."""

    def run(self, tokens: TokenizedBatch, /) -> FloatArray:
        """Return logits [rows, output_size], or embeddings [rows, hidden_size] without a head."""

    def save(self, directory: Path, /) -> None:
        """Write the network's files into directory."""


class NetworkLoader(Protocol):
    def __call__(self, directory: Path, /, has_head: bool) -> Network:
        """Load the network that is saved in directory, on the requested device."""


class Scorer(Protocol):
    """A trained member. These three methods are all that a user's scorer needs."""

    def scores(self, inputs: InputBatch, /) -> FloatArray:
        """Return logits [rows, output_size] for inputs, which has at least one row."""

    def save(self, directory: Path, /) -> None:
        """Write the scorer's files into directory, which exists and is empty."""

    @classmethod
    def load(cls, directory: Path, open_network: NetworkLoader, /) -> Self:
        """Return the scorer that `save` wrote. open_network loads a network that it saved."""


class DistanceScorer(Scorer, Protocol):
    """The scorer of a member that returns `Fitted.out_of_fold_distances`."""

    def compute_logits_and_distances(self, inputs: InputBatch, /) -> tuple[FloatArray, FloatArray]:
        """Return the result of `scores`, and distances [rows], from one pass of the encoder."""


@dataclass(frozen=True)
class NeuralScorer(Scorer, ABC):
    """The base class by which a scorer declares that it runs a network on tokenized text.

    Training moves a declared network off the GPU while other members train, `export` converts it
    to ONNX, and `truncated` consults its tokenizer.
    """

    tokenizer: EncoderTokenizer
    network: Network

    @abstractmethod
    def split_network_inputs(self, inputs: InputBatch) -> list[InputBatch]:
        """Return the batches that are tokenized to score inputs, each with one row per input."""

    def find_truncated_inputs(self, inputs: InputBatch) -> BoolArray:
        """Return whether the tokenizer truncates any text of each row."""
        masks = [self.tokenizer(batch).is_truncated for batch in self.split_network_inputs(inputs)]
        is_truncated: BoolArray = np.any(masks, axis=0)
        return is_truncated

    def replace_network(self, network: Network) -> Self:
        """Return a copy that runs network, which must compute the same function."""
        return replace(self, network=network)


def select_neural_scorers(scorers: Mapping[str, Scorer]) -> dict[str, NeuralScorer]:
    """Return the entries of scorers that declare a network, in their order."""
    return {name: scorer for name, scorer in scorers.items() if isinstance(scorer, NeuralScorer)}


def get_network(scorer: Scorer) -> Network | None:
    """Return the network that scorer declares, if any."""
    return scorer.network if isinstance(scorer, NeuralScorer) else None
