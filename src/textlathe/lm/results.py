"""Turn a finished training run into a language model, with its recipe, metrics and report."""

import json
from typing import cast

import numpy as np

from textlathe.generation.model import TrainedLanguageModel
from textlathe.lm.preparation import TrainingSetup
from textlathe.lm.training import LMRun
from textlathe.nn.parameters import count_parameters_by_component
from textlathe.report.language_model import render_report
from textlathe.runs.context import RunContext
from textlathe.runs.results import (
    CorpusSummary,
    DecoderSummary,
    GeneratedSample,
    LanguageModelResults,
    PerplexityResult,
    SplitName,
    TrainingSummary,
)
from textlathe.runs.run_metadata import collect_run_metadata
from textlathe.storage.layout import METRICS_FILE, RECIPE_FILE, REPORT_FILE

_SAMPLE_COUNT = 4
_PROMPT_WORD_COUNT = 6
_MAX_PROMPT_CHARACTERS = 60
_PROMPT_SEARCH_TOKEN_COUNT = 600  # the tokens in which to look for the start of a line
_REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}"  # a slice of tokens can split a character


def build_run_results(
    run: LMRun, context: RunContext, *, title: str
) -> tuple[TrainedLanguageModel, LanguageModelResults]:
    """Return the model of run, with its artifacts, and its results."""
    setup = run.setup
    recipe = setup.recipe
    tokenizer = setup.packing.tokenizer
    model = TrainedLanguageModel(setup.network, setup.packing)
    samples = _generate_samples(model, setup)
    metrics = {name: value for name, value in run.history.best_metrics.items() if name != "step"}
    tokenizer.warn_if_lossy(context.logger.log_warning)
    if metrics["perplexity"] > len(tokenizer):
        context.logger.log_warning(
            "The perplexity exceeds the vocabulary size, so this model is worse than a uniform "
            "baseline. Train it for longer, or reduce training.learning_rate."
        )
    split: SplitName = "validation" if setup.holdout is None else "held_out"
    results: LanguageModelResults = {
        "title": title,
        "evaluations": {split: cast(PerplexityResult, metrics)},
        "data": _summarize_corpus(run),
        "model": _summarize_decoder(setup),
        "training": _summarize_training(run),
        "curve": run.history.summarize(),
        "samples": samples,
        **collect_run_metadata(str(setup.device), context),
    }
    # With the revisions of the step count, the saved recipe replays a timed run exactly.
    training_config = recipe.training.replace(revisions=run.history.revisions)
    recipe_toml = recipe.replace(training=training_config).to_toml()
    model.artifacts = {RECIPE_FILE: recipe_toml, **render_artifacts(results)}
    return model, results


def render_artifacts(results: LanguageModelResults) -> dict[str, str]:
    """Return the contents of metrics.json and of the report, by file name."""
    return {METRICS_FILE: json.dumps(results) + "\n", REPORT_FILE: render_report(results)}


def _summarize_corpus(run: LMRun) -> CorpusSummary:
    setup = run.setup
    token_count = len(setup.training.ids)
    return {
        "documents": run.corpus.document_count,
        "bytes": run.corpus.byte_count - run.corpus.document_count,  # without the terminators
        "tokens": token_count,
        "bytes_per_token": setup.training.text_byte_count / token_count,
        "tokenizer": None if setup.recipe.base else setup.recipe.tokenizer.kind,
        "vocabulary": len(setup.packing.tokenizer),
        "protocol": setup.packing.name,
        "holdout": setup.holdout,
    }


def _summarize_decoder(setup: TrainingSetup) -> DecoderSummary:
    return {
        "base": setup.recipe.base,
        "layers": setup.cost_model.layer_count,
        "width": setup.cost_model.hidden_size,
        "context": setup.packing.context_length,
        "parameters": count_parameters_by_component(setup.network),
    }


def _summarize_training(run: LMRun) -> TrainingSummary:
    steps = run.history.curves["train"]
    token_count = sum(step["tokens"] for step in steps)
    seconds = sum(step["seconds"] for step in steps)
    return {
        "steps": len(steps),
        "tokens": token_count,
        "epochs": token_count / len(run.setup.training.ids),
        "tokens_per_second": token_count / max(seconds, 1e-6),
        "sampled_softmax": run.setup.uses_sampled_softmax,
    }


def _generate_samples(model: TrainedLanguageModel, setup: TrainingSetup) -> list[GeneratedSample]:
    prompts = _select_prompts(setup)
    texts = model.generate(prompts, seed=setup.recipe.seed)
    return [
        {"prompt": prompt, "continuation": text[len(prompt) :]}
        for prompt, text in zip(prompts, texts, strict=True)
    ]


def _select_prompts(setup: TrainingSetup) -> list[str]:
    """Return the first words of lines at evenly spaced positions of the validation text."""
    prompts = []
    for token_ids in np.array_split(setup.validation.ids, _SAMPLE_COUNT):
        text = setup.packing.tokenizer.decode(token_ids[:_PROMPT_SEARCH_TOKEN_COUNT].tolist())
        partial_line, *lines = text.split("\n")
        long_lines = (line for line in lines if len(line.split()) > _PROMPT_WORD_COUNT)
        words = next(long_lines, partial_line).split()[:_PROMPT_WORD_COUNT]
        prompts.append(" ".join(words)[:_MAX_PROMPT_CHARACTERS].strip(_REPLACEMENT_CHARACTER))
    return prompts
