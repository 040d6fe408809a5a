"""Sampling the next token from logits, with temperature, top-k and top-p."""

from typing import Any, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from textlathe.config import Config
from textlathe.errors import InputError

_MIN_TEMPERATURE = 1e-6  # smaller values could round to 0 in the division


class SamplingConfig(Config):
    """The options of text generation. The field names are public keywords and HTTP fields."""

    max_tokens: NonNegativeInt = 50  # to generate after the prompt
    temperature: NonNegativeFloat = 0.8  # 0 is greedy decoding
    top_k: NonNegativeInt = 40  # sample among this many most probable tokens; 0 for all
    top_p: float = Field(default=1.0, gt=0, le=1)  # and among the fewest with this probability
    seed: NonNegativeInt | None = None

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        """Return the config for a user's keyword arguments, or raise InputError."""
        if unknown_names := keywords.keys() - cls.model_fields.keys():
            known_names = ", ".join(cls.model_fields)
            raise InputError(
                f"There is no option {unknown_names.pop()}. Choose from: {known_names}."
            )
        return cls.parse(keywords)

    def sample_tokens(self, logits: Tensor, uniform_samples: Tensor) -> Tensor:
        """Return a token id for each row of logits [rows, vocabulary].

        This inverts each row's cumulative distribution at uniform_samples [rows], which lie in
        [0, 1). Unlike torch.multinomial, it lets each row have its own random number generator.
        """
        if self.temperature == 0:
            return logits.argmax(dim=1)
        vocabulary_size = logits.shape[1]
        top_k = min(self.top_k or vocabulary_size, vocabulary_size)
        top_logits, top_ids = logits.topk(top_k)  # [rows, top_k], in descending order
        scaled_logits = (top_logits - top_logits[:, :1]) / max(self.temperature, _MIN_TEMPERATURE)
        cumulative_mass = scaled_logits.exp_().cumsum(dim=1)  # not normalized
        # The nucleus includes the token at which the cumulative probability reaches top_p.
        nucleus_end = torch.searchsorted(cumulative_mass, self.top_p * cumulative_mass[:, -1:])
        nucleus_mass = cumulative_mass.gather(1, nucleus_end)  # [rows, 1]
        ranks = torch.searchsorted(cumulative_mass, uniform_samples[:, None] * nucleus_mass)
        return top_ids.gather(1, ranks)[:, 0]
