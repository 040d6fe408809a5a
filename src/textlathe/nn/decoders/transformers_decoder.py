"""The Decoder interface for a transformers causal LM that GPT cannot represent, such as Llama."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from textlathe.nn import pretrained
from textlathe.nn.attention_kernels import exclude_cudnn_attention
from textlathe.nn.decoders.base import Decoder, DecodingState

_DEFAULT_CONTEXT_LENGTH = 1024  # GPT-2's, for a config that gives none


class TransformersDecoder(Decoder):
    """Runs the model's own forward pass, without its language modeling head."""

    def __init__(self, model: pretrained.Model) -> None:
        super().__init__()
        self.model = model

    @property
    def context_length(self) -> int:
        return int(getattr(self.model.config, "max_position_embeddings", _DEFAULT_CONTEXT_LENGTH))

    @property
    def layer_count(self) -> int:
        return int(self.model.config.num_hidden_layers)

    @property
    def output_parameters(self) -> tuple[Tensor, Tensor | None]:
        lm_head = self.model.get_output_embeddings()
        return lm_head.weight, lm_head.bias

    def forward(self, input_ids: Tensor, state: DecodingState | None = None) -> Tensor:
        with exclude_cudnn_attention(input_ids.device):
            if state is None:
                outputs = self.model.base_model(input_ids=input_ids, use_cache=False)
            else:
                outputs = self.model.base_model(
                    input_ids=input_ids,
                    use_cache=True,
                    cache=state.cache,
                    position_ids=state.positions,
                    attention_mask=state.key_mask,
                )
        hidden_states: Tensor = outputs.last_hidden_state
        return hidden_states

    def compute_attention_weights(self, input_ids: Tensor) -> list[Tensor]:
        with pretrained.use_eager_attention(self.model):
            outputs = self.model.base_model(input_ids=input_ids[None], output_attentions=True)
        layer_weights = getattr(outputs, "attentions", None) or ()
        return [weights[0, :, -1] for weights in layer_weights]

    def create_cache(self, row_count: int, capacity: int) -> Any:
        return pretrained.create_cache()  # it grows on demand

    def resize_token_embeddings(self, vocabulary_size: int) -> None:
        if vocabulary_size > len(self.output_parameters[0]):
            pretrained.resize_token_embeddings(self.model, vocabulary_size)

    @torch.no_grad()
    def get_incompatibility_reason(self) -> str | None:
        """Return why this class would compute wrong logits for the model, or None."""
        input_ids = torch.tensor([[5, 6, 7], [5, 6, 8]])  # arbitrary; only the last token differs
        expected_logits = self.model(input_ids=input_ids).logits
        if not torch.allclose(expected_logits[0, :2], expected_logits[1, :2], atol=1e-4):
            return "it is not a decoder: its attention is not causal"
        logits = functional.linear(self(input_ids), *self.output_parameters)
        if not torch.allclose(logits, expected_logits, atol=1e-3):
            return "it rescales its logits, which textlathe does not support"
        return None
