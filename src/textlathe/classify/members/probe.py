"""The `probe` member: a small head on the embeddings of a frozen encoder."""

import math

import numpy as np

from textlathe.classify.members.base import FitContext, Fitted
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.embedding_cache import CachedEncoder
from textlathe.classify.members.pretrained import PretrainedMember
from textlathe.classify.members.probe_head import compute_out_of_fold_distances, fit_head
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.probe_stages import build_probe_stages
from textlathe.classify.planning.stages import PlanRequest, PlanStage
from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.inference.embedder import open_embedder
from textlathe.inference.scorers.probe import ProbeScorer, embed_inputs
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.thread_pool import THREAD_COUNT

# The tokens between two checks of the deadline. A large chunk has more rows of equal length.
_MAX_CHUNK_TOKENS = 40_000
_MIN_CHUNK_TOKENS_PER_THREAD = 512

# The cost model. A "read" is OperationCosts.seconds_per_random_read.
_LOADING_SECONDS = 1
_READS_PER_FEATURE_AND_CLASS = 0.8
_FIT_OVERHEAD_CLASSES = 25  # the part of a fit that is independent of the class count
_REGULARIZATION_SEARCH_FITS = 2
_PAIR_FEATURE_BLOCKS = 4  # both embeddings, their difference and their product
_BYTES_PER_FEATURE = 22.5  # five or six copies in float32


class ProbeMember(PretrainedMember):
    """Logistic regression and class prototypes on the embeddings of a frozen encoder."""

    kind = "probe"
    capabilities = Capabilities(supports_weights=True, backbone="encoder", is_default=True)

    # Costs

    def cost(self, context: PlanningContext) -> float:
        head_seconds = _estimate_head_seconds(context, self._count_features(context))
        row_seconds = self.estimate_forward_seconds(context.use_embedding_costs()) + head_seconds
        conversion_seconds = context.estimate_conversion_seconds(self.get_size(context))
        return _LOADING_SECONDS + conversion_seconds + self.count_input_rows(context) * row_seconds

    def estimate_row_bytes(self, context: PlanningContext) -> float:
        return _BYTES_PER_FEATURE * self._count_features(context)

    def get_inference_size(self, context: PlanningContext) -> TransformerSize:
        return self.get_size(context)

    def _count_features(self, context: PlanningContext) -> int:
        block_count = _PAIR_FEATURE_BLOCKS if context.dataset.has_pairs else 1
        return block_count * self.get_size(context).hidden_size

    # Training

    def fit(self, context: FitContext) -> Fitted:
        row_indices = context.splits.select_rows(self.rows)
        inputs = context.texts.take(row_indices)
        embedder = open_embedder(
            self.open_encoder(context),
            context.hardware,
            inputs,
            layer_count=self.layers,
            engine=self.engine,
        )
        tokenizer = embedder.tokenizer
        embeddings, truncated_fraction = self._embed_until_deadline(
            inputs, tokenizer, CachedEncoder(embedder.network, embedder.fingerprint), context
        )
        row_count = len(embeddings)
        head, result = fit_head(embeddings, row_indices[:row_count], context)
        member = self.replace(engine=self.engine or embedder.timed_engine)
        return Fitted(
            member=member if row_count == len(row_indices) else member.replace(rows=row_count),
            scorer=ProbeScorer(tokenizer, embedder.network, head),
            out_of_fold_indices=result.out_of_fold_indices,
            out_of_fold_logits=result.out_of_fold_logits,
            train_row_count=result.train_row_count,
            reduced_fit=result.reduced_fit,
            max_tokens=tokenizer.max_tokens * self.windows,
            truncated_fraction=truncated_fraction,
            out_of_fold_distances=compute_out_of_fold_distances(
                embeddings - head.center, row_indices[:row_count], result.fold_models, context
            ),
        )

    def _embed_until_deadline(
        self,
        inputs: InputBatch,
        tokenizer: EncoderTokenizer,
        encoder: CachedEncoder,
        context: FitContext,
    ) -> tuple[FloatArray, float]:
        """Return the features of a prefix of inputs, and the fraction of its texts that is cut."""
        truncation_masks = []

        def embed_tokens(tokens: TokenizedBatch) -> FloatArray:
            truncation_masks.append(tokens.is_truncated)
            return encoder.run(tokens)

        chunk_features = []
        row_count = 0
        with context.logger.open_progress_bar(self.name, "rows") as progress:
            while row_count < len(inputs):
                chunk = inputs.slice_rows(row_count, row_count + self._choose_chunk_size(context))
                start_seconds = context.budget.elapsed_seconds
                features = embed_inputs(chunk, tokenizer, embed_tokens)  # [chunk rows, features]
                chunk_features.append(features)
                row_count += len(chunk)
                progress(row_count, len(inputs))
                if context.deadline is None or row_count < context.splits.min_row_count:
                    continue
                # Stop at the chunk boundary from which fitting the head ends nearest the deadline.
                head_seconds = _estimate_head_seconds(context.planning, features.shape[1])
                finish_seconds = context.budget.elapsed_seconds + row_count * head_seconds
                chunk_seconds = context.budget.elapsed_seconds - start_seconds
                if finish_seconds + chunk_seconds / 2 > context.deadline:
                    break
        return np.concatenate(chunk_features), float(np.concatenate(truncation_masks).mean())

    def _choose_chunk_size(self, context: FitContext) -> int:
        """Return the rows to embed next. On a CPU, they take at most half of the remaining time."""
        planning = context.planning
        mean_tokens = planning.dataset.compute_mean_tokens(self.max_tokens * self.windows)
        row_count = _MAX_CHUNK_TOKENS / mean_tokens
        if context.deadline is not None and context.hardware.is_cpu:
            row_seconds = self.estimate_forward_seconds(planning.use_embedding_costs())
            remaining_seconds = context.deadline - context.budget.elapsed_seconds
            min_row_count = THREAD_COUNT * _MIN_CHUNK_TOKENS_PER_THREAD / mean_tokens
            if row_seconds > 0:  # A static table has no layers.
                row_count = min(row_count, max(remaining_seconds / 2 / row_seconds, min_row_count))
        return math.ceil(row_count)

    # Planning

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        return build_probe_stages(cls, request)


def _estimate_head_seconds(context: PlanningContext, feature_count: int) -> float:
    """Return the time that each row adds to cross-validating and fitting the head."""
    class_count = context.dataset.output_size + _FIT_OVERHEAD_CLASSES
    reads_per_fit = feature_count * class_count * _READS_PER_FEATURE_AND_CLASS
    fit_count = context.fit_count + _REGULARIZATION_SEARCH_FITS
    return fit_count * reads_per_fit * context.operation_costs.seconds_per_random_read
