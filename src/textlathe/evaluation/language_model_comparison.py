"""Compare language models with the first one by bits per byte, paired by blocks of text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from textlathe.data.corpus.corpus import Corpus
from textlathe.errors import InputError
from textlathe.evaluation.compared_runs import prefix_warnings, select_metrics
from textlathe.evaluation.significance import (
    MIN_SAMPLE_COUNT,
    IncomparableRunsError,
    build_change,
    compute_margins,
    iterate_swaps,
)
from textlathe.inference.loading import load_language_model
from textlathe.report.comparison_results import ComparedRun, PairedComparison
from textlathe.runs.run_state import compute_fingerprint
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_bytes
from textlathe.storage.atomic_directory import get_committed_path
from textlathe.storage.layout import METRICS_FILE
from textlathe.storage.serialization import read_json

if TYPE_CHECKING:
    from textlathe.generation.model import TrainedLanguageModel

# The losses of neighboring tokens are correlated, so the samples of the test are long blocks. They
# are cut by bytes, so that models with different tokenizers share them.
_MAX_BLOCK_COUNT = 50
_MIN_BLOCK_BYTES = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class _CorpusScores:
    bits_per_byte: float
    block_bits_per_byte: FloatArray | None  # [blocks]; None if the corpus is too short
    lossy_signature: str | None  # the tokenizer's signature, if it is lossy
    is_training_corpus: bool


def compare_language_models(
    directories: Sequence[Path],
    runs: Sequence[ComparedRun],
    corpus: Corpus,
    *,
    device: str | None,
    logger: ProgressLogger,
) -> None:
    """Set the metrics of each run on corpus, and the paired comparison of each later run."""
    blocks = _split_blocks(corpus) if len(runs) > 1 else []

    model_scores = []
    for directory, run in zip(directories, runs, strict=True):
        model = load_language_model(directory, device)
        tokenizer = model.packing.tokenizer
        tokenizer.warn_if_lossy(prefix_warnings(directory, logger))
        run["split"] = "data"
        run["scores"] = select_metrics(model.evaluate_corpus(corpus))
        scores = _CorpusScores(
            bits_per_byte=run["scores"]["bits_per_byte"],
            block_bits_per_byte=_evaluate_blocks(model, blocks),
            lossy_signature=tokenizer.signature if tokenizer.is_lossy else None,
            is_training_corpus=_is_training_corpus(directory, corpus),
        )
        model_scores.append(scores)

    for run, scores in zip(runs[1:], model_scores[1:], strict=True):
        try:
            run["paired"] = _compare_scores(model_scores[0], scores, blocks)
        except IncomparableRunsError as error:
            run["unpaired_reason"] = str(error)


def _split_blocks(corpus: Corpus) -> list[Corpus]:
    block_ids = corpus.assign_sections(min(corpus.byte_count // _MIN_BLOCK_BYTES, _MAX_BLOCK_COUNT))
    return [corpus.select_chunks(block_ids == block_id) for block_id in np.unique(block_ids)]


def _evaluate_blocks(model: TrainedLanguageModel, blocks: Sequence[Corpus]) -> FloatArray | None:
    if len(blocks) < MIN_SAMPLE_COUNT:
        return None
    try:
        return np.array([model.evaluate_corpus(block)["bits_per_byte"] for block in blocks])
    except InputError:  # A block is shorter than one sequence of data.protocol=gpt1.
        return None


def _is_training_corpus(directory: Path, corpus: Corpus) -> bool:
    """Return whether the run in directory recorded corpus as its training or validation text."""
    metrics_path = get_committed_path(directory, METRICS_FILE)
    identity = read_json(metrics_path).get("identity") if metrics_path.exists() else None
    names = ("the training text", "the validation text")  # as in lm/job.py
    expected = compute_fingerprint(dict.fromkeys(names, corpus.fingerprint), None, {})
    return identity is not None and any(identity.get(name) == expected[name] for name in names)


def _compare_scores(
    baseline: _CorpusScores, candidate: _CorpusScores, blocks: Sequence[Corpus]
) -> PairedComparison:
    if baseline.is_training_corpus or candidate.is_training_corpus:
        raise IncomparableRunsError(
            "A model trained or validated on this corpus. Give --data with new text."
        )
    if baseline.lossy_signature != candidate.lossy_signature:
        raise IncomparableRunsError(
            "The tokenizers differ and one of them is lossy, so bits per byte are not comparable."
        )
    if baseline.block_bits_per_byte is None or candidate.block_bits_per_byte is None:
        raise IncomparableRunsError(
            f"A verdict needs {MIN_SAMPLE_COUNT} blocks of text, each with at least "
            f"{format_bytes(_MIN_BLOCK_BYTES)} and one sequence. Give --data with more text."
        )

    byte_counts = np.array([block.byte_count for block in blocks])
    differences = candidate.block_bits_per_byte - baseline.block_bits_per_byte
    margin = compute_margins(
        np.average(np.where(is_swapped, -differences, differences), weights=byte_counts)
        for is_swapped in iterate_swaps(len(blocks))
    )
    # The estimate is that of the whole corpus, as `lm evaluate` reports it. A block starts without
    # context, so the blocks' scores give only the margin.
    difference = candidate.bits_per_byte - baseline.bits_per_byte
    interval = [difference - float(margin), difference + float(margin)]
    change = build_change(
        baseline.bits_per_byte, candidate.bits_per_byte, interval, greater_is_better=False
    )
    verdict = change["verdict"]
    return {
        "verdict": verdict,
        "overall": {"count": len(blocks), "metrics": {"bits_per_byte": change}, "verdict": verdict},
        "shared_labels": None,
        "per_class": [],
    }
