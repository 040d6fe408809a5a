"""The `ngram` member: linear models on the TF-IDF of hashed word and character n-grams.

The models are those of dense_linear.py, or with many classes those of sparse_linear.py.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse

from textlathe.classify.members.base import FitContext, Fitted, Member
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.cross_validation import CrossValidationResult, cross_validate
from textlathe.classify.members.dense_linear import DenseModels, fit_dense_models
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage
from textlathe.classify.planning.state import PlannerState
from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.ngram import NgramScorer, NgramSpans, TfIdf
from textlathe.inference.scorers.ngram_hashing import BLOCK_BITS, count_ngrams, find_unigram_buckets
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.formatting import format_count, format_seconds
from textlathe.runtime.thread_pool import parallel_map

if TYPE_CHECKING:
    from textlathe.classify.members.sparse_linear import SparseModels

_MAX_DENSE_WEIGHT_COUNT = 20_000_000  # features x classes: 80 MB in the model directory
# From here on, that limit would leave a dense matrix under 67,000 features. With fewer classes
# the dense models are the more accurate ones on short texts.
_MIN_SPARSE_CLASS_COUNT = 300
# An n-gram that occurs in only one text is mostly noise, but data below either size has little
# else, so it keeps them.
_SMALL_DATA_ROW_COUNT = 1000
_SMALL_DATA_ROWS_PER_CLASS = 10
# Four epochs give the accuracy of liblinear. Three lose about 0.1 points, which is well below the
# error of the estimate that the folds serve.
_FINAL_SVM_TOLERANCE = 0.1
_FOLD_SVM_TOLERANCE = 0.2
_CHUNK_SIZE = 256  # rows; keeps the temporary arrays small enough for the CPU cache

# The cost model. An "entry" is a nonzero count in the feature matrix, and a "read" is
# OperationCosts.seconds_per_random_read.
_WORD_ENTRIES_PER_CHARACTER = 0.3
_CHARACTER_ENTRIES_PER_CHARACTER = 3.3
_BYTES_PER_ENTRY = 68  # the counts, the features, and two copies for each of a few concurrent fits
_HASHING_READS_PER_ENTRY = 130
_DENSE_READS_PER_ENTRY_AND_PROBLEM = 2.7
_DENSE_OVERHEAD_PROBLEMS = 10  # the part of a fit that is independent of the class count
_PROBLEMS_PER_INDEPENDENT_LABEL = 2  # a multi-label task fits naive Bayes for each label
_SPARSE_READS_PER_ENTRY = 1000
_SPARSE_READS_PER_CLASS = 800_000
_SPARSE_READS_PER_LOGIT = 10


class NgramMember(Member):
    """A blend of linear models on n-gram features.

    Attributes:
        word_span: The number of leading characters of a text in which word n-grams are counted.
        character_span: The same for character n-grams, which cost far more.
        svm_c: The SVM's inverse regularization strength.
        bayes_smoothing: The additive smoothing of naive Bayes.
    """

    kind = "ngram"
    capabilities = Capabilities(supports_weights=True, is_default=True)

    word_span: PositiveInt = 20_000
    character_span: NonNegativeInt = 1000
    svm_c: PositiveFloat = 0.3
    bayes_smoothing: PositiveFloat = 0.1

    # Costs

    def cost(self, context: PlanningContext) -> float:
        dataset = context.dataset
        row_count = self.count_input_rows(context)
        entry_count = row_count * self._estimate_entries_per_row(context)
        if dataset.output_size >= _MIN_SPARSE_CLASS_COUNT:
            reads_per_fit = (
                entry_count * _SPARSE_READS_PER_ENTRY
                + dataset.output_size * _SPARSE_READS_PER_CLASS
                + row_count * dataset.output_size * _SPARSE_READS_PER_LOGIT
            )
        else:
            problem_count = dataset.output_size  # one-vs-rest
            if not dataset.is_single_label:
                problem_count *= _PROBLEMS_PER_INDEPENDENT_LABEL
            problem_count += _DENSE_OVERHEAD_PROBLEMS
            reads_per_fit = entry_count * problem_count * _DENSE_READS_PER_ENTRY_AND_PROBLEM
        read_count = entry_count * _HASHING_READS_PER_ENTRY + context.fit_count * reads_per_fit
        return read_count * context.operation_costs.seconds_per_random_read

    def estimate_row_bytes(self, context: PlanningContext) -> float:
        return _BYTES_PER_ENTRY * self._estimate_entries_per_row(context)

    def _estimate_entries_per_row(self, context: PlanningContext) -> float:
        """Return the number of distinct n-grams in an average row. It is at least 1."""
        word_characters = context.dataset.compute_mean_characters(self.word_span)
        ngram_characters = context.dataset.compute_mean_characters(self.character_span)
        return (
            _WORD_ENTRIES_PER_CHARACTER * word_characters
            + _CHARACTER_ENTRIES_PER_CHARACTER * ngram_characters
            + 1
        )

    # Training

    def fit(self, context: FitContext) -> Fitted:
        row_indices = context.splits.select_rows(self.rows)
        inputs = context.texts.take(row_indices)
        spans = NgramSpans(word_span=self.word_span, character_span=self.character_span)
        counts = count_ngrams(inputs, **spans)
        result = (
            self._cross_validate_sparse(inputs, counts, row_indices, context)
            if context.task.output_size >= _MIN_SPARSE_CLASS_COUNT
            else self._cross_validate_dense(counts, row_indices, context)
        )
        return Fitted(
            member=self,
            scorer=NgramScorer(spans, *result.models.merge_parameters(result.stacker)),
            out_of_fold_indices=result.out_of_fold_indices,
            out_of_fold_logits=result.out_of_fold_logits,
            train_row_count=result.train_row_count,
            reduced_fit=result.reduced_fit,
        )

    def _cross_validate_dense(
        self, counts: CsrMatrix, row_indices: IntArray, context: FitContext
    ) -> CrossValidationResult[DenseModels]:
        class_count = context.task.output_size
        small_row_count = max(_SMALL_DATA_ROW_COUNT, _SMALL_DATA_ROWS_PER_CLASS * class_count)
        min_text_count = 1 if len(row_indices) < small_row_count else 2
        # All folds share the features of the final model. Each ignores those that are too rare in
        # its own training rows.
        is_training_row = row_indices < context.splits.train_row_count
        train_counts = counts.to_scipy()[is_training_row]
        tfidf = _fit_tfidf(train_counts, min_text_count, _MAX_DENSE_WEIGHT_COUNT // class_count)
        del train_counts
        # With the weights of frequent features adjacent, and read in order, the SVM has far fewer
        # cache misses, and takes a third less time on long texts.
        tfidf = tfidf.reorder_features(np.lexsort((tfidf.idf, tfidf.buckets >> BLOCK_BITS)))

        def compute_features(chunk: CsrMatrix) -> CsrMatrix:
            return CsrMatrix.from_scipy(tfidf(chunk).to_scipy().sorted_indices())

        chunks = counts.iterate_chunks(_CHUNK_SIZE)
        features = CsrMatrix.concatenate(parallel_map(compute_features, chunks))

        def fit_fold(
            train_features: sparse.csr_array, targets: IntArray, row_weights: FloatArray | None
        ) -> DenseModels:
            is_final = len(targets) == is_training_row.sum()
            return fit_dense_models(
                train_features,
                targets,
                row_weights,
                tfidf=tfidf,
                min_text_count=min_text_count,
                task=context.task,
                svm_c=self.svm_c,
                svm_tolerance=_FINAL_SVM_TOLERANCE if is_final else _FOLD_SVM_TOLERANCE,
                naive_bayes_alpha=self.bayes_smoothing,
                seed=context.seed,
            )

        return cross_validate(fit_fold, features.to_scipy(), row_indices, context)

    def _cross_validate_sparse(
        self, inputs: InputBatch, counts: CsrMatrix, row_indices: IntArray, context: FitContext
    ) -> CrossValidationResult[SparseModels]:
        # Deferred, because importing scikit-learn takes longer than a small dense fit.
        from textlathe.classify.members.sparse_linear import fit_sparse_models

        unigram_buckets = find_unigram_buckets(inputs, self.word_span)

        def fit_fold(
            train_counts: sparse.csr_array, targets: IntArray, row_weights: FloatArray | None
        ) -> SparseModels:
            row_indices_by_class: list[IntArray] = [
                np.flatnonzero(context.task.has_label(class_index, targets))
                for class_index in range(context.task.output_size)
            ]
            # A class may have so few rows that its keywords occur once, so no n-gram is dropped.
            tfidf = _fit_tfidf(train_counts, min_text_count=1, max_feature_count=counts.shape[1])
            return fit_sparse_models(
                tfidf,
                train_counts,
                row_indices_by_class,
                row_weights=row_weights,
                unigram_buckets=unigram_buckets,
                svm_c=self.svm_c,
                seed=context.seed,
            )

        # liblinear's generator is global, so concurrent fits would not be reproducible.
        return cross_validate(
            fit_fold, counts.to_scipy(), row_indices, context, is_concurrent=False
        )

    # Planning

    @classmethod
    def build_stages(cls, request: PlanRequest) -> list[PlanStage]:
        context = request.context
        policy = context.policy.ngram
        has_pairs = context.dataset.has_pairs
        stage = PlanStage(
            name=cls.kind,
            choose=partial(cls._choose_character_span, context),
            budget_fraction=policy.pair_budget_fraction if has_pairs else policy.budget_fraction,
        )
        return [stage]

    @classmethod
    def _choose_character_span(
        cls, context: PlanningContext, state: PlannerState, seconds: float
    ) -> Choice:
        """Choose the longest character_span at which every row fits in seconds and in memory."""
        limits = f"fit in memory and in the {format_seconds(seconds)} allotted"
        all_rows = format_count(context.row_count, "row")
        for character_span, time_multiplier in context.policy.ngram.character_spans:
            member = cls(character_span=character_span)
            row_count = member.count_affordable_rows(context, time_multiplier * seconds)
            member = member.limit_rows(context, row_count)
            if member.rows is None:
                return Choice(
                    member,
                    f"It is the fastest baseline, and with character_span={character_span} all "
                    f"{all_rows} {limits}.",
                )
        return Choice(
            member,
            f"It is the fastest baseline, but even with character_span={character_span} only part "
            f"of the {all_rows} {limits}.",
        )


def _fit_tfidf(counts: sparse.csr_array, min_text_count: int, max_feature_count: int) -> TfIdf:
    """Return the TF-IDF of the most frequent n-grams that occur in min_text_count texts or more."""
    # Bucket 0, which belongs to words, is always included so that each model has a feature.
    buckets, text_counts = np.unique(np.pad(counts.indices, (1, 0)), return_counts=True)
    text_counts[0] -= 1
    is_selected = text_counts >= min_text_count
    if is_selected.sum() > max_feature_count:
        is_selected[np.argsort(-text_counts, kind="stable")[max_feature_count:]] = False
    is_selected[0] = True
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + text_counts[is_selected]))
    return TfIdf(buckets[is_selected].astype(np.int32), idf.astype(np.float32))
