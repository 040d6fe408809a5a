"""The `textlathe lm train` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textlathe.cli import flags
from textlathe.cli.printing import format_split_name, print_perplexity_summary
from textlathe.runtime.formatting import format_seconds
from textlathe.runtime.time_budget import TimeBudget

if TYPE_CHECKING:
    from textlathe.runs.results import LanguageModelResults


def run_lm_train(
    sources: flags.CorpusSources,
    output_directory: flags.RunDirectory,
    validation_sources: flags.ValidationCorpusSources = None,
    test_sources: Annotated[
        list[str] | None,
        Option(
            "--test",
            metavar="CORPUS",
            callback=flags.validate_corpus,
            help="Text to evaluate on after training.",
        ),
    ] = None,
    text_columns: flags.TextColumns = None,
    sheet: flags.Sheet = None,
    duration: flags.Duration = None,
    tokenizer: flags.Tokenizer = None,
    base: Annotated[
        str | None, Option("--from", metavar="HUB_ID|DIR", help="Continue training this model.")
    ] = None,
    recipe: flags.Recipe = None,
    settings: flags.LMSettings = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    wandb_project: flags.WandbProject = None,
    as_json: flags.AsJson = False,
) -> None:
    """Train a language model, and save it with a report."""
    budget = TimeBudget(duration)  # first, so that the imports count against it

    from textlathe.data.output_validation import validate_output_directory
    from textlathe.lm.job import LanguageModelJob
    from textlathe.lm.options import LMOptions
    from textlathe.runs.context import RunContext
    from textlathe.runs.output_directory import OutputDirectory
    from textlathe.runs.runner import DataSplits, run_job

    all_sources = sources + (validation_sources or []) + (test_sources or [])
    validate_output_directory(output_directory, all_sources)
    options = LMOptions(
        tokenizer=tokenizer,
        base=base,
        recipe=recipe,
        settings=flags.parse_settings(settings),
        seed=seed,
        device=device,
    )
    results = run_job(
        LanguageModelJob(options, text_columns or (), sheet),
        DataSplits(sources, validation_sources, test_sources),
        OutputDirectory(output_directory, overwrite, resume, wandb_project),
        RunContext.from_environment(budget),
    )
    if results is None:  # a worker process
        return
    if as_json:
        print(json.dumps(results))
    else:
        _print_results(results, output_directory)


def _print_results(results: LanguageModelResults, model_directory: Path) -> None:
    from textlathe.storage.layout import REPORT_FILE

    training = results["training"]
    print(
        f"\nTrained on {training['tokens']:,} tokens ({training['epochs']:.2f} epochs, "
        f"{training['tokens_per_second']:,.0f} tokens/s) in {format_seconds(results['seconds'])}."
    )
    for split, metrics in results["evaluations"].items():
        print_perplexity_summary(format_split_name(split).capitalize(), metrics)
    print(f"Report: {model_directory / REPORT_FILE}")
