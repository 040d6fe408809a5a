"""Print the next steps after `textlathe train`, with commands that repeat its options."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from textlathe.report.commands import Commands, ShellCommands

if TYPE_CHECKING:
    from textlathe.runs.results import ClassifierResults

_MAX_PRINTED_STEP_COUNT = 3


def build_shell_commands(
    context: Context, sources: Sequence[str], model_directory: Path
) -> ShellCommands:
    """Return the commands for the run of context. Switches, such as --resume, are not repeated."""
    options = {}
    for parameter in context.command.params:
        flag = parameter.opts[0]
        value = context.params.get(parameter.name or "")
        if flag.startswith("--") and value is not None and not isinstance(value, bool):
            values = value if isinstance(value, list | tuple) else [value]
            options[flag] = [str(item) for item in values]
    del options["--out"]
    return ShellCommands(sources=sources, model_directory=str(model_directory), options=options)


def print_next_steps(results: ClassifierResults, commands: Commands) -> None:
    from textlathe.report.next_steps import describe_next_steps

    steps = describe_next_steps(results, commands)
    if not steps:
        return
    is_truncated = len(steps) > _MAX_PRINTED_STEP_COUNT
    print(f"\nNext steps (the report has all {len(steps)}):" if is_truncated else "\nNext steps:")
    for number, step in enumerate(steps[:_MAX_PRINTED_STEP_COUNT], start=1):
        print(f"  {number}. {step.action}")
        for line in step.items or [step.evidence]:
            print(f"     {line}")
        if step.command is not None:
            print(f"       {step.command}")
    print()
