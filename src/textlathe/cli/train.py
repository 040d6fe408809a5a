"""The `textlathe train` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from textlathe.cli import flags, training_flags
from textlathe.cli.next_steps import build_shell_commands, print_next_steps
from textlathe.cli.printing import format_split_name, print_classifier_summary, print_table
from textlathe.runtime.extras import is_torch_installed
from textlathe.runtime.formatting import format_seconds
from textlathe.runtime.time_budget import TimeBudget
from textlathe.tasks.objective_metrics import METRICS

if TYPE_CHECKING:
    from textlathe.report.commands import Commands
    from textlathe.runs.results import ClassifierResults, MemberSummary


def run_train(
    context: Context,
    sources: flags.DataSources,
    output_directory: flags.RunDirectory,
    validation_sources: Annotated[
        list[str] | None,
        Option(
            "--validation",
            metavar="DATA",
            callback=flags.validate_data,
            help="Rows to validate members on, instead of a hold-out.",
        ),
    ] = None,
    test_sources: Annotated[
        list[str] | None,
        Option(
            "--test",
            metavar="DATA",
            callback=flags.validate_data,
            help="Rows to evaluate on after training.",
        ),
    ] = None,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_columns: flags.LabelColumns = None,
    group_column: training_flags.GroupColumn = None,
    date_column: training_flags.DateColumn = None,
    weight_column: training_flags.WeightColumn = None,
    correction_sources: training_flags.CorrectionSources = None,
    sheet: flags.Sheet = None,
    duration: flags.Duration = None,
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            metavar="accuracy|macro_f1",
            help="The metric to optimize. Default: accuracy, or macro_f1 for multi-label data.",
        ),
    ] = None,
    positive_label: Annotated[
        str | None,
        Option(
            "--positive-label",
            metavar="LABEL",
            help="The label for precision and recall. Default: the rarer of two.",
        ),
    ] = None,
    member_kinds: Annotated[
        list[str] | None,
        Option("--model", metavar="ngram|probe|encoder|bilstm|gpt", help="Use only these members."),
    ] = None,
    encoders: Annotated[
        list[str] | None,
        Option("--encoder", metavar="HUB_ID|DIR", help="Use only these pretrained models."),
    ] = None,
    recipe: flags.Recipe = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a recipe key: probe.max_tokens=128."),
    ] = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    wandb_project: flags.WandbProject = None,
    as_json: flags.AsJson = False,
) -> None:
    """Train a classifier, and save it with a report."""
    budget = TimeBudget(duration)  # first, so that the imports count against it

    from textlathe.classify.job import ClassifierJob
    from textlathe.classify.options import ClassifierOptions
    from textlathe.data.output_validation import validate_output_directory
    from textlathe.data.schema.columns import build_auxiliary_columns
    from textlathe.runs.context import RunContext
    from textlathe.runs.output_directory import OutputDirectory
    from textlathe.runs.runner import DataSplits, run_job

    all_sources = sources + (validation_sources or []) + (test_sources or [])
    all_sources += correction_sources or []
    validate_output_directory(output_directory, all_sources)
    options = ClassifierOptions(
        metric=metric,
        models=tuple(member_kinds or ()),
        encoders=tuple(encoders or ()),
        recipe=recipe,
        settings=flags.parse_settings(settings),
        seed=seed,
        device=device,
        positive_label=positive_label,
    )
    if not is_torch_installed():
        from textlathe.classify.preparation import validate_torch_options

        validate_torch_options(options)  # before the data is read
    columns = flags.build_columns(text_columns, pair_column, label_columns)
    auxiliary_columns = build_auxiliary_columns(
        group=group_column, date=date_column, weight=weight_column
    )
    commands = build_shell_commands(context, sources, output_directory)
    job = ClassifierJob(
        options, columns, sheet, auxiliary_columns, correction_sources or (), commands=commands
    )
    results = run_job(
        job,
        DataSplits(sources, validation_sources, test_sources),
        OutputDirectory(output_directory, overwrite, resume, wandb_project),
        RunContext.from_environment(budget),
    )
    if results is None:  # a worker process
        return
    if as_json:
        print(json.dumps(results))
    else:
        _print_results(results, output_directory, commands)


def _print_results(results: ClassifierResults, model_directory: Path, commands: Commands) -> None:
    from textlathe.storage.layout import REPORT_FILE, get_examples_path

    print()
    print_table(_build_member_table(results))
    print()
    for split, evaluation in results["evaluations"].items():
        title = format_split_name(split).capitalize()
        print_classifier_summary(title, evaluation)
        # The saved results of a resumed run can predate this key.
        if without_overlap := evaluation.get("without_overlap"):
            print_classifier_summary(f"{title} without overlap", without_overlap)
    print_next_steps(results, commands)
    examples_path = get_examples_path(model_directory)
    if examples_path.exists():
        print(f"Examples, which quote your texts: {examples_path}")
    print(f"Report: {model_directory / REPORT_FILE}")


def _build_member_table(results: ClassifierResults) -> list[list[str]]:
    """Return the optimized metric of each member and of the ensemble, on each split."""
    metric = results["metric"]
    format_value = METRICS[metric].format_value
    evaluations = results["evaluations"]
    rows = [["member", "time", "weight", *map(format_split_name, evaluations)]]
    for member in results["members"]:
        metrics_by_split = member["scores"]
        values = [
            format_value(metrics_by_split[split][metric]) if split in metrics_by_split else "-"
            for split in evaluations
        ]
        weight = _format_weight(member, has_meta_network=results["stack_curve"] is not None)
        rows.append([member["name"], format_seconds(member["seconds"]), weight, *values])
    values = [format_value(evaluation[metric]) for evaluation in evaluations.values()]
    rows.append(["ensemble (total)", format_seconds(results["seconds"]), "", *values])
    return rows


def _format_weight(member: MemberSummary, *, has_meta_network: bool) -> str:
    if has_meta_network:  # which has no single weight for a member
        return "learned"
    return f"{member['weight']:.0%}" if member["kept"] else "dropped"
