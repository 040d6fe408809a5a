"""Format the commands that a classifier's report suggests, for a shell or for Python."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


class Commands(Protocol):
    """The code that a user can paste to act on a run. Keywords are those of the Python API."""

    def format_predict(self, keyword: str, value: float) -> str:
        """Return a prediction with one option, such as min_accuracy."""

    def format_label_errors(self) -> str:
        """Return the listing of the likely label errors."""

    def format_train(self, changes: Mapping[str, str], suffix: str) -> str:
        """Return the same run with some options changed. suffix names its new model directory."""


@dataclass(frozen=True, kw_only=True)
class ShellCommands:
    """The commands that follow `textlathe train`, valid in its working directory.

    Attributes:
        sources: The training data.
        model_directory: The value of --out.
        options: The values of each other flag that was passed with a value.
    """

    sources: Sequence[str]
    model_directory: str
    options: Mapping[str, Sequence[str]]

    def format_predict(self, keyword: str, value: float) -> str:
        arguments = ["predict", self.model_directory, "NEW_DATA"]
        return _join_command(arguments, {_to_flag(keyword): [f"{value:g}"]})

    def format_label_errors(self) -> str:
        # Each run has its own file, so that the list does not overwrite an earlier, edited one.
        output_path = f"{self.model_directory.rstrip('/')}-label-errors.csv"
        options = {"--sheet": self.options.get("--sheet", ()), "--out": [output_path]}
        return _join_command(["label-errors", self.model_directory, *self.sources], options)

    def format_train(self, changes: Mapping[str, str], suffix: str) -> str:
        # A new directory keeps the first model, to which `compare` can then compare the second.
        changes = {**changes, "out": f"{self.model_directory}-{suffix}"}
        options = {**self.options, **{_to_flag(key): [value] for key, value in changes.items()}}
        return _join_command(["train", *self.sources], options)


class PythonCommands:
    """The calls that follow `classifier.fit(X, y)`."""

    def format_predict(self, keyword: str, value: float) -> str:
        method = "unsure" if keyword == "min_accuracy" else "predict"
        return f"classifier.{method}(X_new, {keyword}={value:g})"

    def format_label_errors(self) -> str:
        return "classifier.label_errors(X, y)"

    def format_train(self, changes: Mapping[str, str], suffix: str) -> str:
        arguments = ", ".join(f"{keyword}={value!r}" for keyword, value in changes.items())
        return f"classifier.set_params({arguments}).fit(X, y)"


PYTHON_COMMANDS = PythonCommands()


def _to_flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _join_command(arguments: Sequence[str], options: Mapping[str, Sequence[str]]) -> str:
    words = ["textlathe", *arguments]
    for flag, values in options.items():
        for value in values:
            words += [flag, value]
    return shlex.join(words)
