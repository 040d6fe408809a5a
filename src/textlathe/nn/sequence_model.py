"""The base class of the networks that map each row of tokens to one vector."""

from abc import ABC, abstractmethod
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from textlathe.data.batching import batch_by_token_budget, restore_row_order
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.attention_kernels import exclude_cudnn_attention
from textlathe.nn.weight_files import load_weights
from textlathe.runtime.allocator import trim_heap_if_above
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.device import DeviceContext, get_inference_batch_tokens

_HEAD_FILE = "head.safetensors"


class SequenceModel(nn.Module, ABC):
    """A text classifier, or without a classification head, a text embedder.

    Attributes:
        body: The network that reads the tokens.
        head: The linear classification head. None for an embedder, or if body has its own head.
    """

    def __init__(self, body: nn.Module, head: nn.Linear | None) -> None:
        super().__init__()
        self.body = body
        self.head = head

    @abstractmethod
    def forward(self, tokens: TokenizedBatch) -> Tensor:
        """Return logits [rows, classes], or embeddings [rows, hidden_size] for an embedder."""

    def forward_chunks(self, tokens: TokenizedBatch) -> Tensor:
        """Run forward on the chunks of long rows, and average each row's outputs by length."""
        chunks, pooling_weights = tokens.split_chunks()
        with exclude_cudnn_attention(next(self.parameters()).device):
            outputs = self.forward(chunks)  # [chunks, outputs]
        if pooling_weights is None:
            return outputs
        return outputs.new_tensor(pooling_weights) @ outputs  # [rows, outputs]

    @property
    def backbone(self) -> nn.Module:
        """The network without any classification head."""
        return self.body

    def get_pretrained_parameters(self) -> set[nn.Parameter]:
        """Return the parameters that train at the base learning rate, unlike those of a head."""
        return set(self.backbone.parameters())

    def get_sparse_update_tables(self) -> list[Tensor]:
        """Return the embedding tables to which training.sparse_updates applies on a CPU."""
        return []

    def move_to_device(self, device: DeviceContext) -> None:
        """Move the network to device, and cast body to its dtype. head stays in float32."""
        self.to(device.torch_device)
        device.move_and_cast(self.body)

    @torch.inference_mode()
    def run(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the outputs of forward_chunks for any number of rows, in evaluation mode."""
        self.eval()
        batch_tokens = get_inference_batch_tokens(next(self.parameters()).device)
        batches = batch_by_token_budget(tokens.lengths, batch_tokens)
        outputs = torch.cat([self.forward_chunks(tokens.take(indices)) for indices in batches])
        trim_heap_if_above()
        return restore_row_order([outputs.cpu().numpy()], batches)

    def save(self, directory: Path) -> None:
        """Write the head into directory. Subclasses add the body."""
        if self.head is not None:
            save_file(self.head.state_dict(), directory / _HEAD_FILE)


def load_head(directory: Path) -> nn.Linear:
    """Return the classification head that SequenceModel.save wrote."""
    weights = load_weights(directory / _HEAD_FILE)
    class_count, hidden_size = weights["weight"].shape
    head = nn.Linear(hidden_size, class_count, device="meta")
    head.load_state_dict(weights, assign=True)
    return head
