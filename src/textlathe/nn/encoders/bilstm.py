"""A bidirectional LSTM classifier on the frozen token embeddings of a pretrained encoder."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.dropout import Dropout
from textlathe.nn.sequence_model import SequenceModel, load_head
from textlathe.nn.weight_files import load_weights
from textlathe.runtime.device import DeviceContext
from textlathe.storage.bilstm_config import BiLSTMConfig, parse_bilstm_config
from textlathe.storage.layout import BILSTM_CONFIG_FILE
from textlathe.storage.serialization import read_json, write_json

_WEIGHTS_FILE = "model.safetensors"


class _BiLSTMEncoder(nn.Module):
    """Stacked bidirectional LSTM layers, mean pooling, and one hidden layer.

    Each direction is a separate nn.LSTM, and the backward one reads each row reversed. Padding then
    comes last for both, so no PackedSequence is needed, which would disable the CPU's fused kernel.
    """

    def __init__(
        self, token_embeddings: Tensor, layer_count: int, hidden_size: int, norm_input: str
    ) -> None:
        super().__init__()
        self.normed = norm_input
        embedding_size = token_embeddings.shape[1]
        input_sizes = [embedding_size] + [2 * hidden_size] * (layer_count - 1)
        # Saved key: the token embeddings.
        self.words = nn.Parameter(token_embeddings, requires_grad=False)
        # Saved keys: the left-to-right and the right-to-left LSTM of each layer.
        self.forwards = nn.ModuleList(nn.LSTM(size, hidden_size) for size in input_sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, hidden_size) for size in input_sizes)
        # Saved key. On the pooled mean, it amplifies what all texts share, and training can
        # collapse, so new models apply it to the embeddings.
        self.norm = nn.LayerNorm(embedding_size if norm_input == "embeddings" else 2 * hidden_size)
        # Saved key: the hidden layer between the pooling and the classification head.
        self.hidden = nn.Linear(2 * hidden_size, hidden_size)
        self.dropout = Dropout(0.0)  # fine-tuning sets the probability

    def forward(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        """Return [rows, hidden_size] for input_ids and their 0/1 mask, both [length, rows]."""
        max_length, row_count = input_ids.shape
        lengths = mask.sum(dim=0)  # [rows]
        positions = torch.arange(max_length, device=input_ids.device)[:, None]
        # Indexing with this reverses the real tokens of each row. It is its own inverse.
        reversal = (
            (lengths - 1 - positions) % max_length,
            torch.arange(row_count, device=input_ids.device),
        )
        hidden_states = functional.embedding(input_ids, self.words)
        if self.normed == "embeddings":
            hidden_states = self.norm(hidden_states)
        for forward_lstm, backward_lstm in zip(self.forwards, self.backwards, strict=True):
            hidden_states = self.dropout(hidden_states)
            forward_states, _ = forward_lstm(hidden_states)  # [length, rows, hidden_size]
            backward_states, _ = backward_lstm(hidden_states[reversal])
            hidden_states = torch.cat([forward_states, backward_states[reversal]], dim=2)
        pooled = (hidden_states * mask[..., None]).sum(dim=0) / lengths[:, None]
        if self.normed == "mean":
            pooled = self.norm(pooled)
        outputs: Tensor = self.dropout(functional.relu(self.hidden(self.dropout(pooled))))
        return outputs


class BiLSTMClassifier(SequenceModel):
    """A bidirectional LSTM with a linear classification head."""

    body: _BiLSTMEncoder
    head: nn.Linear

    def __init__(
        self,
        token_embeddings: Tensor,
        layer_count: int,
        hidden_size: int,
        head: nn.Linear,
        norm_input: str = "embeddings",
    ) -> None:
        encoder = _BiLSTMEncoder(token_embeddings, layer_count, hidden_size, norm_input)
        super().__init__(encoder, head)
        self._config = BiLSTMConfig(layers=layer_count, width=hidden_size, normed=norm_input)

    def move_to_device(self, device: DeviceContext) -> None:
        """Move the network, but keep float32: rounding errors accumulate along a sequence."""
        self.to(device.torch_device)

    def forward(self, tokens: TokenizedBatch) -> Tensor:
        input_ids, _, mask = (
            torch.as_tensor(array.T, dtype=torch.long, device=self.head.weight.device)
            for array in tokens.pad(0)
        )
        logits: Tensor = self.head(self.body(input_ids, mask))
        return logits

    def save(self, directory: Path) -> None:
        # On a GPU, an LSTM's weights are views of one buffer, which safetensors rejects.
        weights = {name: weight.clone() for name, weight in self.body.state_dict().items()}
        save_file(weights, directory / _WEIGHTS_FILE)
        write_json(directory / BILSTM_CONFIG_FILE, self._config)
        super().save(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        weights = load_weights(directory / _WEIGHTS_FILE)
        config = parse_bilstm_config(read_json(directory / BILSTM_CONFIG_FILE))
        with torch.random.fork_rng([]):  # initialization must not advance the caller's generator
            network = cls(
                token_embeddings=weights["words"],
                layer_count=config["layers"],
                hidden_size=config["width"],
                head=load_head(directory),
                norm_input=config["normed"],
            )
        network.body.load_state_dict(weights)
        return network
