"""The command line. Each module is one command: it parses flags, calls the API and prints.

A command imports the API inside its function, so that `--help` does not load NumPy or torch.
Its docstring is its help text.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from functools import wraps

import typer

from textlathe.cli.compare import run_compare
from textlathe.cli.demo import run_demo
from textlathe.cli.drift import run_drift
from textlathe.cli.evaluate import run_evaluate
from textlathe.cli.export import run_export
from textlathe.cli.inspect import run_inspect
from textlathe.cli.label_errors import run_label_errors
from textlathe.cli.lm.evaluate import run_lm_evaluate
from textlathe.cli.lm.generate import run_lm_generate
from textlathe.cli.lm.inspect import run_lm_inspect
from textlathe.cli.lm.sweep import run_lm_sweep
from textlathe.cli.lm.train import run_lm_train
from textlathe.cli.predict import run_predict
from textlathe.cli.recipes import run_recipes
from textlathe.cli.serve import run_serve
from textlathe.cli.signals import unwind_on_termination
from textlathe.cli.train import run_train
from textlathe.errors import InputError
from textlathe.runtime.cpu_quota import export_quota_thread_count
from textlathe.runtime.extras import require_torch
from textlathe.runtime.telemetry import disable_telemetry

_EXIT_FAILURE = 1
_EXIT_USAGE_ERROR = 2
# Importing the libraries creates a million long-lived objects. At the default threshold the
# garbage collector would traverse them many times.
_GC_THRESHOLD = 200_000


def _create_command_group(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _add_torch_check[**P](command: Callable[P, None]) -> Callable[P, None]:
    """Return command with a check for the torch extra. A group's callback would break --help."""

    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        require_torch("A language model")
        command(*args, **kwargs)

    return run_command


app = _create_command_group("Train text classifiers and small language models on this computer.")
app.command("demo")(run_demo)
app.command("inspect")(run_inspect)
app.command("train")(run_train)
app.command("evaluate")(run_evaluate)
app.command("predict")(run_predict)
app.command("label-errors")(run_label_errors)
app.command("drift")(run_drift)
app.command("compare")(run_compare)
app.command("recipes")(run_recipes)
app.command("export")(run_export)
app.command("serve")(run_serve)

_lm_app = _create_command_group("Train, evaluate and run a language model.")
_lm_app.command("train")(_add_torch_check(run_lm_train))
_lm_app.command("evaluate")(_add_torch_check(run_lm_evaluate))
_lm_app.command("generate")(_add_torch_check(run_lm_generate))
_lm_app.command("sweep")(_add_torch_check(run_lm_sweep))
_lm_app.command("inspect")(_add_torch_check(run_lm_inspect))
app.add_typer(_lm_app, name="lm")


def main() -> None:
    """Run the command in sys.argv. Expected errors print one message and no traceback."""
    disable_telemetry()
    export_quota_thread_count()
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label can contain characters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with unwind_on_termination():
            _narrow_app(sys.argv[1:])(prog_name="textlathe")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_EXIT_USAGE_ERROR if isinstance(error, InputError) else _EXIT_FAILURE)


def _narrow_app(arguments: list[str]) -> typer.Typer:
    """Return an app with only the command that arguments name, or else the whole app.

    Typer inspects the parameters of every command, which is 8% of a cold `predict`.
    """
    commands = [command for command in app.registered_commands if [command.name] == arguments[:1]]
    if not commands:
        return app
    narrowed_app = _create_command_group("")
    narrowed_app.registered_commands = commands
    narrowed_app.callback()(lambda: None)  # Without one, Typer would not expect a command name.
    return narrowed_app


def _skip_final_collection() -> None:
    """Skip garbage collection at exit, which is 20% of a cold `predict` with an exported model."""
    if "triton" not in sys.modules:  # triton reports uncollected objects as leaks
        gc.freeze()
