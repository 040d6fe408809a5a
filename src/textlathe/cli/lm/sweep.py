"""The `textlathe lm sweep` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from textlathe.cli import flags
from textlathe.cli.printing import print_table


def run_lm_sweep(
    sources: flags.CorpusSources,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the models and the page.")
    ],
    validation_sources: flags.ValidationCorpusSources = None,
    recipes: Annotated[
        list[str] | None,
        Option("--recipe", metavar="NAME|FILE", help="Default: the seven window-* recipes."),
    ] = None,
    variations: Annotated[
        list[str] | None,
        Option("--vary", metavar="KEY=V1,V2", help="Train with each value: model.depth=1,2,4,8."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Use a small vocabulary, equal steps and a sampled softmax.")
    ] = False,
    text_columns: flags.TextColumns = None,
    sheet: flags.Sheet = None,
    tokenizer: flags.Tokenizer = None,
    settings: flags.LMSettings = None,
    seed: Annotated[
        int | None,
        Option("--seed", metavar="N", help="The random seed. Default: the first recipe's."),
    ] = None,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Keep the finished runs, and continue the others.")
    ] = False,
    wandb_project: flags.WandbProject = None,
    as_json: flags.AsJson = False,
) -> None:
    """Train several models on the same text, and compare them on one page."""
    from textlathe.lm.job import LanguageModelJob
    from textlathe.lm.options import LMOptions
    from textlathe.lm.sweep import run_sweep
    from textlathe.lm.sweep_plan import plan_sweep
    from textlathe.report.comparison import build_comparison_table
    from textlathe.runs.output_directory import OutputDirectory
    from textlathe.runs.runner import DataSplits
    from textlathe.runtime.allocator import disable_heap_trimming
    from textlathe.runtime.console import ProgressLogger
    from textlathe.storage.layout import COMPARISON_FILE

    logger = ProgressLogger()
    shared_options = LMOptions(
        tokenizer=tokenizer, settings=flags.parse_settings(settings), seed=seed, device=device
    )
    runs = plan_sweep(
        OutputDirectory(output_directory, overwrite, resume, wandb_project),
        shared_options,
        recipes=recipes or (),
        variations=flags.parse_variations(variations),
        quick=quick,
    )
    job = LanguageModelJob(shared_options, text_columns or (), sheet)
    splits = job.read_splits(DataSplits(sources, validation_sources), logger)
    disable_heap_trimming()
    comparison = run_sweep(runs, splits, output_directory, logger)
    if as_json:
        print(json.dumps(comparison))
    else:
        print()
        print_table(build_comparison_table(comparison))
        print(f"Page: {output_directory / COMPARISON_FILE}")
