"""textlathe's GPT. By default it is a small modern model; other settings give GPT-1 or GPT-2.

    token ids [rows, length]
      -> token embeddings (and position embeddings, unless they are rotary)
      -> blocks of self-attention and an MLP, each with a residual connection
      -> final LayerNorm: hidden states [rows, length, width]

The logits are the hidden states times the token embeddings; see nn/linear_cross_entropy.py.

The attributes that hold parameters are keys in saved models, and gpt_conversion.py,
nn/parameters.py and generation/inspection.py match them as strings. Their names must not change.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from textlathe.config import Config
from textlathe.nn.decoders.attention import CausalSelfAttention, KVCache, RotaryEmbedding
from textlathe.nn.decoders.base import DecodingState, TiedDecoder
from textlathe.nn.dropout import Dropout

_DropoutProbability = Annotated[float, Field(ge=0, lt=1)]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}


class GPTConfig(Config):
    """The model.* keys of a GPT's recipe. The field names are also saved in decoder.json."""

    layers: PositiveInt = 2
    width: PositiveInt = 256  # the hidden size
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512  # the MLP's intermediate size
    context: int = Field(default=256, ge=8)  # the context length, in tokens
    positions: Literal["rotary", "learned"] = "rotary"
    norm: Literal["parallel", "pre", "post", "branch"] = "parallel"  # see Block
    query_key_norm: bool = True
    final_norm: bool = True
    activation: Literal["gelu", "gelu_tanh"] = "gelu"
    scale_embeddings: bool = False  # multiply the input embeddings by sqrt(width)
    output_bias: bool = True
    dropout: _DropoutProbability = 0.0  # on the embeddings and the residual branches
    inner_dropout: _DropoutProbability = 0.0  # on the attention weights and inside the MLP
    start: Literal["copying", "normal"] = "copying"  # see gpt_initialization.py

    @model_validator(mode="after")
    def _validate_head_size(self) -> Self:
        if self.width % (4 * self.heads):  # half of each head rotates, in pairs of dimensions
            raise ValueError(f"width {self.width} must be a multiple of 4 x {self.heads} heads")
        return self

    @property
    def embedding_scale(self) -> float:
        return math.sqrt(self.width) if self.scale_embeddings else 1.0

    @property
    def head_size(self) -> int:
        return self.width // self.heads


class Block(nn.Module):
    """One transformer layer. config.norm places the LayerNorm around each branch f.

    parallel  x + attention(norm(x)) + mlp(norm(x)), with one shared norm, as in GPT-J and Phi
    pre       x + f(norm(x)) for attention and then for the MLP, as in GPT-2
    post      norm(x + f(x)), as in GPT-1
    branch    x + norm(f(x))
    """

    def __init__(self, layer_index: int, config: GPTConfig) -> None:
        super().__init__()
        self.norm_placement = config.norm
        self.activation = config.activation
        is_parallel = config.norm == "parallel"
        self.attention = CausalSelfAttention(  # saved key
            layer_index,
            hidden_size=config.width,
            head_count=config.heads,
            has_query_key_norm=config.query_key_norm,
            dropout_probability=config.inner_dropout,
        )
        # Saved keys: the MLP's two linear layers. The outputs of parallel branches are added, so
        # the attention's output bias serves both.
        self.up = nn.Linear(config.width, config.feed_forward)
        self.down = nn.Linear(config.feed_forward, config.width, bias=not is_parallel)
        # Saved keys: the LayerNorm of the attention branch, and that of the MLP branch.
        self.first_norm = nn.LayerNorm(config.width)
        self.second_norm = nn.Identity() if is_parallel else nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.mlp_dropout = Dropout(config.inner_dropout)

    def forward(
        self, hidden_states: Tensor, rotary: RotaryEmbedding | None, state: DecodingState | None
    ) -> Tensor:
        """Map hidden_states [rows, length, width] to new ones of the same shape."""
        attention = partial(self.attention, rotary=rotary, state=state)
        if self.norm_placement == "parallel":
            normalized = self.first_norm(hidden_states)
            update: Tensor = self.dropout(attention(normalized) + self._apply_mlp(normalized))
            return hidden_states + update
        for branch, norm in ((attention, self.first_norm), (self._apply_mlp, self.second_norm)):
            if self.norm_placement == "pre":
                hidden_states = hidden_states + self.dropout(branch(norm(hidden_states)))
            elif self.norm_placement == "post":
                hidden_states = norm(hidden_states + self.dropout(branch(hidden_states)))
            else:
                hidden_states = hidden_states + self.dropout(norm(branch(hidden_states)))
        return hidden_states

    def _apply_mlp(self, hidden_states: Tensor) -> Tensor:
        activations = _ACTIVATIONS[self.activation](self.up(hidden_states))
        output: Tensor = self.down(self.mlp_dropout(activations))
        return output


class GPT(TiedDecoder):
    """A decoder-only transformer. Create one with initialize_gpt or GPT.from_weights."""

    def __init__(self, config: GPTConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        # Saved keys: the token embeddings, which are also the output weight, and the output bias.
        self.words = nn.Parameter(torch.zeros(vocabulary_size, config.width))
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size)) if config.output_bias else None
        # Saved key: the learned position embeddings.
        self.places = None
        if config.positions == "learned":
            self.places = nn.Parameter(torch.zeros(config.context, config.width))
        self.dropout = Dropout(config.dropout)
        # Saved keys: the transformer layers, and the final LayerNorm.
        self.blocks = nn.ModuleList(Block(index, config) for index in range(config.layers))
        self.norm = nn.LayerNorm(config.width) if config.final_norm else nn.Identity()
        self._rotary_tables: dict[tuple[torch.device, torch.dtype], RotaryEmbedding] = {}

    @classmethod
    def from_weights(
        cls, config: GPTConfig, vocabulary_size: int, get_weight: Callable[[str], Tensor]
    ) -> Self:
        """Return a GPT that holds, without copying, get_weight(key) for each state-dict key."""
        with torch.device("meta"):  # allocates no memory and draws no random numbers
            network = cls(config, vocabulary_size)
        network.load_state_dict({key: get_weight(key) for key in network.state_dict()}, assign=True)
        return network

    @property
    def context_length(self) -> int:
        return self.config.context

    @property
    def layer_count(self) -> int:
        return self.config.layers

    def forward(self, input_ids: Tensor, state: DecodingState | None = None) -> Tensor:
        dtype = next(self.blocks.parameters()).dtype  # a sampled softmax keeps words in float32
        return self.forward_embeddings(functional.embedding(input_ids, self.words).to(dtype), state)

    def forward_embeddings(self, embeddings: Tensor, state: DecodingState | None = None) -> Tensor:
        hidden_states = embeddings * self.config.embedding_scale  # [rows, length, width]
        positions = None if state is None else state.positions
        if positions is None:
            positions = torch.arange(embeddings.shape[1], device=embeddings.device)[None]
        if self.places is None:
            table = self._get_rotary_table(embeddings.device, embeddings.dtype)
            rotary = table.select_positions(positions)
        else:
            rotary = None
            hidden_states = hidden_states + functional.embedding(positions, self.places)
        hidden_states = self.dropout(hidden_states)
        for block in self.blocks:
            hidden_states = block(hidden_states, rotary, state)
        output: Tensor = self.norm(hidden_states)
        return output

    def compute_attention_weights(self, input_ids: Tensor) -> list[Tensor]:
        # The fused attention kernel returns no weights, so a hook recomputes them in each layer.
        layer_weights = []

        def record_weights(
            attention: CausalSelfAttention, args: tuple[Tensor], kwargs: dict[str, Any]
        ) -> None:
            weights = attention.compute_weights(args[0], kwargs["rotary"])
            layer_weights.append(weights[0, :, -1])

        with ExitStack() as hooks:
            for module in self.modules():
                if isinstance(module, CausalSelfAttention):
                    hook = module.register_forward_pre_hook(record_weights, with_kwargs=True)
                    hooks.enter_context(hook)
            self(input_ids[None])
        return layer_weights

    def get_hidden_matrices(self) -> list[Tensor]:
        """Return the weight matrices of the blocks, which are the parameters that suit Muon."""
        return [parameter for parameter in self.blocks.parameters() if parameter.ndim == 2]

    def create_cache(self, row_count: int, capacity: int) -> list[KVCache]:
        shape = (row_count, self.config.heads, capacity, self.config.head_size)
        return [KVCache(shape, self.words.device, self.words.dtype) for _ in self.blocks]

    def resize_token_embeddings(self, vocabulary_size: int) -> None:
        """Add tokens that start at the mean embedding, with noise that distinguishes them."""
        added_count = vocabulary_size - len(self.words)
        if added_count <= 0:
            return
        embeddings = self.words.data
        noise = torch.randn(added_count, self.config.width) * embeddings.std() / 2
        self.words.data = torch.cat([embeddings, embeddings.mean(dim=0) + noise])
        if self.word_bias is not None:
            bias = self.word_bias.data
            self.word_bias.data = torch.cat([bias, bias.mean().expand(added_count)])

    def _get_rotary_table(self, device: torch.device, dtype: torch.dtype) -> RotaryEmbedding:
        if (device, dtype) not in self._rotary_tables:
            # Autograd could not later use a table that was created in inference mode.
            with torch.inference_mode(False):
                self._rotary_tables[device, dtype] = RotaryEmbedding.build_table(
                    self.context_length, self.config.head_size, device, dtype
                )
        return self._rotary_tables[device, dtype]
