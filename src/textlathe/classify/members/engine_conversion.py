"""Move a fine-tuned network from torch to ONNX Runtime, in int8 if its predictions allow."""

from typing import NamedTuple

from textlathe.classify.members.base import FitContext
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.graphs import int8
from textlathe.inference.embedder import Engine
from textlathe.inference.networks import convert_torch_network, is_torch_faster
from textlathe.inference.scorers.network import NetworkScorer
from textlathe.runtime.array_types import FloatArray
from textlathe.tasks.classification import ClassificationTask


class ValidatedScorer(NamedTuple):
    scorer: NetworkScorer
    holdout_logits: FloatArray  # as scorer computes them


def convert_to_engine(
    trained: ValidatedScorer,
    *,
    train_tokens: TokenizedBatch,
    holdout_tokens: TokenizedBatch,
    engine: Engine | None,
    context: FitContext,
) -> ValidatedScorer:
    """Return trained on the engine that a loaded model will use. It is unchanged on a GPU.

    The first rows of train_tokens calibrate int8, and all of holdout_tokens check it.
    """
    scorer, torch_logits = trained
    if engine == "torch" or (engine is None and not context.hardware.is_cpu):
        return trained
    network = convert_torch_network(scorer.network)
    if network is None:
        return trained
    can_check = len(holdout_tokens) >= int8.MIN_CHECKED_ROW_COUNT
    if engine != "float32" and can_check and int8.benefits_from_int8(network):
        sample = int8.select_sample(train_tokens)
        quantized = int8.quantize_network(network, scorer.tokenizer, [sample])
        logits = quantized.run(holdout_tokens)
        if _estimate_accuracy_loss(logits, torch_logits, context.task) <= int8.MAX_ACCURACY_LOSS:
            return ValidatedScorer(scorer.replace_network(quantized), logits)
    if engine is None and is_torch_faster(context.hardware, is_int8=False):
        return trained
    is_float32 = context.hardware.dtype_name == "float32"
    logits = torch_logits if is_float32 else network.run(holdout_tokens)
    return ValidatedScorer(scorer.replace_network(network), logits)


def _estimate_accuracy_loss(
    logits: FloatArray, reference_logits: FloatArray, task: ClassificationTask
) -> float:
    """Return the accuracy lost with logits, as the reference's probabilities expect it."""
    regret = task.compute_expected_regret(
        task.compute_probabilities(logits), task.compute_probabilities(reference_logits)
    )
    return float(regret.mean())
