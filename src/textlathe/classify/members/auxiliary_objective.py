"""The objective of the `gpt` member: a classification loss plus a next-token loss."""

import numpy as np
import torch
from torch import Tensor

from textlathe.classify.members.base import FitContext
from textlathe.classify.members.objective import SupervisedObjective
from textlathe.data.batching import batch_by_token_budget
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.nn.decoders.classifier import DecoderClassifier
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.device import get_inference_batch_tokens
from textlathe.tasks.metrics import compute_perplexity
from textlathe.training.config import TrainingConfig


class AuxiliaryLMObjective(SupervisedObjective):
    """The mean classification loss plus lm_loss_weight times the mean next-token loss.

    Row weights apply to the classification loss only, because they describe the labels.
    """

    network: DecoderClassifier

    def __init__(
        self,
        network: DecoderClassifier,
        tokens: TokenizedBatch,
        row_indices: IntArray,
        training: TrainingConfig,
        label_smoothing: float,
        context: FitContext,
        *,
        lm_loss_weight: float,
    ) -> None:
        super().__init__(network, tokens, row_indices, training, label_smoothing, context)
        self._lm_loss_weight = lm_loss_weight

    def count_loss_terms(self, batch: IntArray) -> dict[str, int]:
        predicted_token_count = int((self.tokens.lengths[batch] - 1).sum())
        return super().count_loss_terms(batch) | {"tokens": predicted_token_count}

    def compute_loss_sums(self, batch: IntArray) -> dict[str, Tensor]:
        logits, lm_loss = self.network.forward_with_lm_loss(self.tokens.take(batch))
        return {
            "labels": self.compute_task_loss(logits, batch),
            "tokens": self._lm_loss_weight * lm_loss,
        }

    @torch.inference_mode()
    def validate(self, step: int) -> tuple[float, dict[str, float]]:
        self.network.eval()
        batch_tokens = get_inference_batch_tokens(self.network.body.device)
        batches = batch_by_token_budget(self.tokens.lengths[self.holdout_indices], batch_tokens)
        batch_logits = []
        lm_losses = []
        for batch in batches:
            logits, lm_loss = self.network.forward_with_lm_loss(self.tokens.take(batch))
            batch_logits.append(logits)
            lm_losses.append(lm_loss)
        holdout_order = np.argsort(np.concatenate(batches))
        holdout_logits = torch.cat(batch_logits).cpu().numpy()[holdout_order]

        score, metrics = self.record_validation_logits(step, holdout_logits)
        mean_lm_loss = float(sum(lm_losses)) / self.count_loss_terms(self.holdout_indices)["tokens"]
        metrics["loss"] += self._lm_loss_weight * mean_lm_loss
        return score, metrics | {"perplexity": compute_perplexity(mean_lm_loss)}
