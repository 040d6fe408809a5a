"""The scorer of a fine-tuned member, whose network outputs the logits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.inference.scorers.base import NetworkLoader, NeuralScorer
from textlathe.runtime.array_types import FloatArray


@dataclass(frozen=True)
class NetworkScorer(NeuralScorer):
    """A network with a head. It reads both texts of a pair as one sequence."""

    def split_network_inputs(self, inputs: InputBatch) -> list[InputBatch]:
        return [inputs]

    def scores(self, inputs: InputBatch) -> FloatArray:
        return self.network.run(self.tokenizer(inputs))

    def save(self, directory: Path) -> None:
        self.network.save(directory)
        # Saved last: it replaces the tokenizer.json that a decoder writes, and serves for both.
        self.tokenizer.save(directory)

    @classmethod
    def load(cls, directory: Path, open_network: NetworkLoader) -> Self:
        return cls(EncoderTokenizer.load(directory), open_network(directory, has_head=True))
