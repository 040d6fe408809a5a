"""Pretrained transformers encoders, with their pooling or with their architecture's own head."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.encoders.pooling import MEAN_POOLING, Pooling
from textlathe.nn import pretrained
from textlathe.nn.dropout import Dropout
from textlathe.nn.encoders import bert_forward
from textlathe.nn.encoders.packed_batch import PackedBatch
from textlathe.nn.encoders.pooling import Pooler
from textlathe.nn.sequence_model import SequenceModel, load_head
from textlathe.runtime.array_types import FloatArray


class _PretrainedEncoder(SequenceModel):
    """A SequenceModel whose body is a transformers model."""

    body: pretrained.Model

    def get_sparse_update_tables(self) -> list[Tensor]:
        if not bert_forward.supports_fast_forward(self.body):
            return []
        return [self.body.get_input_embeddings().weight]

    def save(self, directory: Path) -> None:
        pretrained.save_model(self.body, directory)
        super().save(directory)

    def _build_inputs(self, tokens: TokenizedBatch) -> dict[str, Tensor]:
        """Return the padded inputs of transformers' own forward pass, each [rows, length]."""
        config = self.body.config
        input_ids, token_type_ids, attention_mask = (
            torch.as_tensor(array, dtype=torch.long, device=self.body.device)
            for array in tokens.pad(config.pad_token_id or 0)
        )
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = token_type_ids
        return inputs


class PoolingEncoder(_PretrainedEncoder):
    """An encoder's pooled final hidden states, optionally followed by a linear head."""

    def __init__(
        self, body: pretrained.Model, head: nn.Linear | None, pooling: Pooling = MEAN_POOLING
    ) -> None:
        super().__init__(body, head)
        self.pooler = Pooler(pooling)
        self.dropout = Dropout(0.0)  # fine-tuning sets the probability

    @property
    def pooling(self) -> Pooling:
        return self.pooler.to_pooling()

    def get_pretrained_parameters(self) -> set[nn.Parameter]:
        return {*self.body.parameters(), *self.pooler.parameters()}

    def forward(self, tokens: TokenizedBatch) -> Tensor:
        pooled: Tensor  # [rows, pooled size], in float32
        if not bert_forward.supports_fast_forward(self.body):
            inputs = self._build_inputs(tokens)
            pooled = self.pooler(self.body(**inputs).last_hidden_state, inputs["attention_mask"])
        elif self.pooler.reads_only_first_token:
            batch = PackedBatch(tokens, self.body.device)
            cls_states = bert_forward.compute_hidden_states(self.body, batch, cls_only=True)
            pooled = self.pooler.dense_layers(cls_states.float())
        else:
            batch = PackedBatch(tokens, self.body.device)
            hidden_states = bert_forward.compute_hidden_states(self.body, batch)
            pooled = self.pooler(*batch.pad_states(hidden_states))
        outputs: Tensor = pooled if self.head is None else self.head(self.dropout(pooled))
        return outputs

    def embed(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the vectors [rows, pooled size] that the head reads."""
        return PoolingEncoder(self.body, None, self.pooling).to(self.body.device).run(tokens)

    def save(self, directory: Path) -> None:
        self.pooling.save(directory)
        super().save(directory)

    @classmethod
    def load(cls, directory: Path, has_head: bool) -> Self:
        body = pretrained.load_saved_model(directory)
        return cls(body, load_head(directory) if has_head else None, Pooling.load(directory))


class TransformersClassifier(_PretrainedEncoder):
    """A transformers model for sequence classification. body includes the head, so head is None."""

    @property
    def backbone(self) -> nn.Module:
        backbone: nn.Module = self.body.base_model
        return backbone

    def forward(self, tokens: TokenizedBatch) -> Tensor:
        logits: Tensor
        if bert_forward.supports_fast_forward(self.body):
            batch = PackedBatch(tokens, self.body.device)
            logits = bert_forward.compute_class_logits(self.body, batch)
        else:
            logits = self.body(**self._build_inputs(tokens)).logits
        return logits.float()

    @classmethod
    def load(cls, directory: Path) -> Self:
        body = pretrained.load_saved_model(directory, "AutoModelForSequenceClassification")
        return cls(body, head=None)
