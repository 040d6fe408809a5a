"""The `textlathe demo` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from textlathe.cli import flags
from textlathe.cli.train import run_train

_DURATION = "45s"


def run_demo(
    parent_directory: Annotated[
        Path,
        Option("--out", metavar="DIR", help="The data and the model go in a new subdirectory."),
    ] = Path("runs"),
    device: flags.Device = None,
) -> None:
    """Train on Python's own docstrings, in a minute."""
    from textlathe.data.demo import write_demo

    training_path, test_path = write_demo(parent_directory)
    model_directory = training_path.parent / "model"
    arguments = [training_path, "--test", test_path, "--out", model_directory, "--time", _DURATION]
    if device is not None:
        arguments += ["--device", device]
    print("Which part of Python's standard library is a docstring from?")
    print(f"$ textlathe train {shlex.join(map(str, arguments))}", flush=True)
    app = Typer()
    app.command()(run_train)
    app(list(map(str, arguments)), standalone_mode=False)
