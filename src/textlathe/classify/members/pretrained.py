"""The base class of members that start from a pretrained transformer."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt

from textlathe.classify.members.base import FitContext, Member
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.encoder_catalog import cap_length
from textlathe.inference.embedder import Engine
from textlathe.inference.pretrained_encoder import PretrainedEncoder, open_encoder
from textlathe.runtime import hub
from textlathe.runtime.cost_model import TransformerSize


class PretrainedMember(Member):
    """A member with a pretrained backbone and its tokenizer.

    Attributes:
        encoder: The backbone's hub name, name@revision or directory.
        revision: The hub commit, which a run records. It takes precedence over one in encoder.
        layers: The number of layers to keep, counted from the input. None keeps all of them.
        max_tokens: The most tokens in one window.
        cap_max_tokens: Whether the encoder's specified maximum length also caps max_tokens. It
            defaults to false where a user sets max_tokens.
        windows: The most windows over a single text. Their outputs are averaged.
        prefix: The text before each input. None means the backbone's own prompt.
        engine: What computes the predictions: "int8" or "float32" on ONNX Runtime, or "torch".
            None means the fastest one. "int8" becomes "float32" if it fails its check.
    """

    encoder: str = Field(min_length=1)
    revision: str | None = Field(default=None, min_length=1)
    layers: PositiveInt | None = None
    max_tokens: int = Field(default=256, ge=8)
    cap_max_tokens: bool = True
    windows: PositiveInt = 1
    prefix: str | None = None
    engine: Engine | None = None

    @classmethod
    def parse(cls, values: Any, prefix: str = "") -> Self:
        return super().parse(_lift_cap_for_max_tokens(values), prefix)

    def with_overrides(self, overrides: Mapping[str, Any], prefix: str = "") -> Self:
        return super().with_overrides(_lift_cap_for_max_tokens(overrides), prefix)

    @property
    def name(self) -> str:
        name, _ = hub.split_revision(self.encoder)
        model_name = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(name).name)
        return f"{self.kind}-{model_name}"

    @property
    def pretrained_model(self) -> str:
        return self.encoder

    @property
    def pretrained_reference(self) -> str:
        return hub.join_revision(self.encoder, self.revision)

    def replace_pretrained_model(self, name: str) -> Self:
        return self.replace(encoder=name, revision=None)

    def record_revision(self) -> Self:
        revision = hub.find_cached_revision(self.pretrained_reference)
        return self.replace(revision=revision)

    def with_windows(self, window_count: int, window_tokens: int) -> Self:
        """Return a copy that reads as many tokens, in more windows if the encoder needs them."""
        token_count = window_count * window_tokens
        window_count = math.ceil(token_count / cap_length(self.encoder, window_tokens))
        return self.replace(max_tokens=token_count // window_count, windows=window_count)

    def get_size(self, context: PlanningContext) -> TransformerSize:
        """Return the size of the network that the member runs."""
        full_size = context.decoders.get(self.encoder) or context.encoders[self.encoder]
        return TransformerSize(self.layers or full_size.layer_count, full_size.hidden_size)

    def estimate_forward_seconds(self, context: PlanningContext) -> float:
        """Return the forward time of an average row."""
        size = self.get_size(context)
        max_tokens = self.max_tokens
        if self.cap_max_tokens:
            max_tokens = cap_length(self.encoder, max_tokens)
        return context.estimate_forward_seconds(size, max_tokens, self.windows)

    def open_encoder(self, context: FitContext) -> PretrainedEncoder:
        """Download the encoder if necessary, and load its tokenizer and its pooling."""
        with hub.guard_download(self.pretrained_reference, context.budget):
            return open_encoder(
                self.pretrained_reference,
                max_tokens=self.max_tokens,
                cap_max_tokens=self.cap_max_tokens,
                prefix=self.prefix,
                max_chunks=self.windows,
            )


def _lift_cap_for_max_tokens(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A saved recipe has both keys, so this affects only a user's or an earlier release's."""
    return {"cap_max_tokens": False, **values} if "max_tokens" in values else values
