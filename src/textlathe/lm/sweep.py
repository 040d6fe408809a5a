"""Train several language models on the same text with the same seed, and compare them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.tokenization.training import TokenizerCache
from textlathe.evaluation.comparison import compare_models
from textlathe.inference.loading import load_language_model
from textlathe.lm.job import LanguageModelJob
from textlathe.lm.options import LMOptions
from textlathe.lm.recipe import LMRecipe
from textlathe.lm.sweep_plan import SweepRun, plan_sweep
from textlathe.report.comparison import render_comparison
from textlathe.report.comparison_results import ComparedRun, ComparisonResult
from textlathe.runs.context import RunContext
from textlathe.runs.output_directory import OutputDirectory
from textlathe.runs.runner import DataSplits, run_main_process
from textlathe.runtime.allocator import suspend_heap_trimming
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.atomic_file import write_text_atomic
from textlathe.storage.directory_lock import lock_directory
from textlathe.storage.layout import COMPARISON_FILE, RECIPE_FILE, StrPath


def sweep(
    documents: object,
    out: StrPath,
    *,
    validation: object = None,
    recipes: Sequence[StrPath] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    quick: bool = False,
    settings: Mapping[str, Any] | None = None,
    tokenizer: StrPath | None = None,
    seed: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    verbose: bool = True,
) -> ComparisonResult:
    """Train a language model for each recipe and each varied setting, and compare them.

    This is `textlathe lm sweep`. All runs use the seed and the data split of the first recipe.

    Args:
        documents: The training text, in any form that LanguageModel.fit accepts.
        out: The output directory, for a model directory of each run and comparison.html.
        validation: Documents to validate on, instead of a held-out part of the training text.
        recipes: The names or paths of the recipes. The default is the seven window-* recipes.
        vary: The values to try, by dotted recipe key, such as {"model.depth": [1, 2, 4]}. Every
            combination is trained with every recipe. It requires recipes.
        quick: Whether to use a small vocabulary, equal step counts and a sampled softmax.
        settings: Recipe overrides for all runs, by dotted key.
        tokenizer: "bpe", "word", "greedy" or the path of a tokenizer file, for all runs.
        seed: The random seed of all runs, instead of the first recipe's.
        device: "cpu", "cuda", "cuda:N" or "mps". The default is the fastest available.
        overwrite: Whether to retrain the runs that out already holds.
        resume: Whether to keep the finished runs in out and continue the others.
        verbose: Whether to print progress and warnings to standard error.

    Returns:
        The comparison that `--json` prints: the metrics, curves and inspection of each run.

    Raises:
        InputError: The documents, a recipe or a setting is invalid, or out holds a run and neither
            overwrite nor resume is true.
    """
    logger = ProgressLogger(verbose)
    shared_options = LMOptions(
        tokenizer=None if tokenizer is None else os.fspath(tokenizer),
        settings=settings or {},
        seed=seed,
        device=device,
    )
    runs = plan_sweep(
        OutputDirectory(Path(out), overwrite=overwrite, resume=resume),
        shared_options,
        recipes=[os.fspath(recipe) for recipe in recipes],
        variations=vary or {},
        quick=quick,
    )
    splits = DataSplits(
        training=convert_to_corpus(documents, logger.log_info),
        validation=None if validation is None else convert_to_corpus(validation, logger.log_info),
    )
    with suspend_heap_trimming():
        return run_sweep(runs, splits, Path(out), logger)


def run_sweep(
    runs: Sequence[SweepRun],
    splits: DataSplits[Corpus],
    output_directory: Path,
    logger: ProgressLogger,
) -> ComparisonResult:
    """Train the runs one after another, and write their comparison page to output_directory."""
    tokenizer_cache: TokenizerCache = {}
    inspections = []
    warnings = []
    with lock_directory(output_directory):
        for run_number, run in enumerate(runs, start=1):
            logger.log_info(f"\n{run.name} ({run_number} of {len(runs)})")
            job = LanguageModelJob(run.options, tokenizer_cache=tokenizer_cache)
            context = RunContext(budget=TimeBudget(), logger=logger.create_child())
            with run.output_directory.lock():
                results = run_main_process(job, splits, run.output_directory, context)
            warnings += results["notes"]
            inspections.append(_inspect_saved_model(run, splits.validation or splits.training))

        comparison = _compare_runs(runs, inspections)
        corpus_name = Path(splits.training.name).name
        comparison["title"] = f"{format_count(len(runs), 'model')} on {corpus_name}"
        comparison["notes"] = list(dict.fromkeys(warnings))  # once each, in order
        for caveat in _iterate_caveats(comparison["runs"]):
            comparison["notes"].append(caveat)
            logger.log_info(caveat)
        write_text_atomic(output_directory / COMPARISON_FILE, render_comparison(comparison))
    return comparison


def _inspect_saved_model(run: SweepRun, corpus: Corpus) -> Mapping[str, Any]:
    directory = run.output_directory.path
    model = load_language_model(directory, run.options.device)
    recipe = LMRecipe.read(str(directory / RECIPE_FILE))
    return model.inspect_corpus(None, recipe.watch.words, corpus)


def _compare_runs(
    runs: Sequence[SweepRun], inspections: Sequence[Mapping[str, Any]]
) -> ComparisonResult:
    """Compare the saved models, under the names of their runs instead of their paths."""
    comparison = compare_models([run.output_directory.path for run in runs])
    for run, entry, inspection in zip(runs, comparison["runs"], inspections, strict=True):
        (curves,) = entry["curves"].values()
        entry["name"] = run.name
        entry["curves"] = {run.name: curves}
        entry["inspection"] = inspection
    return comparison


def _iterate_caveats(runs: Sequence[ComparedRun]) -> Iterator[str]:
    """Yield the reasons why a comparison of these runs may mislead."""
    if len({run["scores"]["tokens"] for run in runs}) > 1:
        yield "The runs tokenize the text differently. Compare bits per byte, not perplexity."
    for first, second in combinations(runs, 2):
        if first["scores"] == second["scores"]:
            yield (
                f"{first['name']} and {second['name']} score the same. Check that the varied "
                "setting applies to this recipe."
            )
            return
