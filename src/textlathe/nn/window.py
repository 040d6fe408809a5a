"""The public base class of fixed-window language models, and the registry of their kinds.

A window model predicts one token from a fixed number of preceding tokens. To add one, subclass
WindowModel and register it:

    @register("strongest")
    class Strongest(WindowModel):
        def build(self, shape):
            self.places = torch.nn.Parameter(torch.zeros(shape.context, shape.width))

        def summary(self, x):  # [rows, context, width] -> [rows, width]
            return (x + self.places).amax(dim=1)

The built-in kinds are in window_models.py.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from textlathe.config import Config
from textlathe.nn.decoders.base import DecodingState, TiedDecoder

_INITIAL_EMBEDDING_RANGE = 0.001


class WindowModelConfig(Config):
    """The model.* keys of a window model's recipe. The field names are also saved in decoder.json.

    Attributes:
        kind: The name under which the model's class is registered.
        context: The number of tokens in a window.
        width: The size of a token embedding, and of the window's summary.
        feed_forward: The hidden size of each feed-forward network.
        depth: The number of blocks, in the kinds that have blocks.
        activation: The activation function of the feed-forward networks and of the stem.
        norm: Whether each residual or gated block applies LayerNorm to its input.
        gate_bias: The initial bias of each gate. A negative value makes a new block add little.
    """

    kind: str
    context: PositiveInt = 10
    width: PositiveInt = 100
    feed_forward: PositiveInt = 1028
    depth: PositiveInt = 4
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = "relu"
    norm: bool = False
    gate_bias: float = -2.0


class WindowModel(TiedDecoder):
    """A language model that pools the embeddings of a window into one vector, its summary.

    The logits of the next token are the dot products of the summary with the token embeddings. A
    subclass implements summary, and also build if it has parameters of its own. It must not
    require other constructor arguments, because textlathe creates it for training and loading.

    Attributes:
        precision: A class attribute. With "float32", the default, the model always computes in
            float32. With "mixed", it computes in the device's fastest dtype, such as bfloat16.
        config: The WindowModelConfig that build received.
        words: The token embeddings, [vocabulary, width]. The name is a saved key.
    """

    precision = "float32"

    def __init__(self, shape: WindowModelConfig, vocabulary_size: int) -> None:
        """Create the token embeddings, and then call build.

        Args:
            shape: The model's configuration.
            vocabulary_size: The number of tokens, including the special ones.
        """
        super().__init__()
        self.config = shape
        self.words = create_near_zero_parameter(vocabulary_size, shape.width)
        self.word_bias = None
        self.build(shape)

    def build(self, shape: WindowModelConfig) -> None:
        """Create the model's own parameters and submodules, as attributes of self.

        The attribute names become keys in the saved weights, so renaming one makes earlier model
        directories unloadable. A sequence of layers that is named blocks is counted as the
        model's layers. The default implementation creates nothing.

        Args:
            shape: The model's configuration. shape.context is the number of tokens in a window,
                and shape.width is the size of an embedding.
        """

    @abstractmethod
    def summary(self, x: Tensor) -> Tensor:
        """Pool the embeddings of each window into the vector that predicts the next token.

        Args:
            x: The token embeddings of a batch of windows, [rows, context, width], with the most
                recent token last. A window at the start of a corpus or of a short prompt is
                padded on the left with the end-of-document token.

        Returns:
            The summaries, [rows, width], in the dtype of x.
        """

    def forward(self, input_ids: Tensor, state: DecodingState | None = None) -> Tensor:
        """Return the summaries [rows, 1, width] of the windows input_ids [rows, context]."""
        # With a sampled softmax the table stays in float32, so another parameter gives the dtype.
        dtype = list(self.parameters())[-1].dtype
        return self.forward_embeddings(functional.embedding(input_ids, self.words).to(dtype))

    def forward_embeddings(self, embeddings: Tensor, state: DecodingState | None = None) -> Tensor:
        """Return the summaries [rows, 1, width] of embeddings [rows, context, width]."""
        return self.summary(embeddings)[:, None]

    @property
    def context_length(self) -> int:
        """The number of tokens in a window."""
        return self.config.context

    @property
    def layer_count(self) -> int:
        """The length of self.blocks, or 1 for a model without that attribute."""
        blocks = getattr(self, "blocks", None)
        return 1 if blocks is None else len(blocks)

    def create_cache(self, row_count: int, capacity: int) -> None:
        """Return None: no computation carries over from one window to the next."""


def create_near_zero_parameter(row_count: int, width: int) -> nn.Parameter:
    """Return a table whose logits start nearly equal, so the first loss is ln(vocabulary size)."""
    values = torch.empty(row_count, width)
    return nn.Parameter(values.uniform_(-_INITIAL_EMBEDDING_RANGE, _INITIAL_EMBEDDING_RANGE))


WINDOW_MODEL_CLASSES: dict[str, type[WindowModel]] = {}


def register[ModelClass: type[WindowModel]](kind: str) -> Callable[[ModelClass], ModelClass]:
    """Return a class decorator that makes kind a value of the recipe key model.kind.

    A model directory holds no code, so the module that registers a kind must be imported before a
    model of that kind is trained or loaded.

    Args:
        kind: The name of the model. It replaces any earlier registration of the same name.

    Returns:
        A decorator for a subclass of WindowModel, which returns the class unchanged.
    """

    def register_class(model_class: ModelClass) -> ModelClass:
        WINDOW_MODEL_CLASSES[kind] = model_class
        return model_class

    return register_class
