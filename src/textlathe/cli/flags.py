"""The arguments and options that several commands share, and the parsers of their values."""

import tomllib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError


def parse_fraction(text: str) -> float:
    """Return the value of a fraction such as "0.9" or a percentage such as "90%"."""
    try:
        return float(Decimal(text[:-1]) / 100) if text.endswith("%") else float(text)
    except ArithmeticError, ValueError:
        raise BadParameter(f"{text!r} is not a fraction such as 0.9 or 90%.") from None


def validate_data(sources: list[str] | None) -> list[str] | None:
    """Typer callback of each DATA parameter: reject a source that standard output writes to."""
    return _validate_sources(sources, is_corpus=False)


def validate_corpus(sources: list[str] | None) -> list[str] | None:
    """Typer callback of each CORPUS parameter: reject a source that standard output writes to."""
    return _validate_sources(sources, is_corpus=True)


def _validate_sources(sources: list[str] | None, *, is_corpus: bool) -> list[str] | None:
    from textlathe.data.output_validation import validate_standard_output

    validate_standard_output(sources or (), is_corpus=is_corpus)
    return sources


# Inputs

ModelDirectory = Annotated[Path, Argument(metavar="DIR", help="A model directory.")]
DataSources = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        callback=validate_data,
        help="A file, several shards, a directory with a subdirectory per label, or a hub dataset.",
    ),
]
CorpusSources = Annotated[
    list[str],
    Argument(
        metavar="CORPUS",
        callback=validate_corpus,
        help="Text files, a directory, a table, or a hub or named dataset.",
    ),
]
ValidationCorpusSources = Annotated[
    list[str] | None,
    Option(
        "--validation",
        metavar="CORPUS",
        callback=validate_corpus,
        help="Text to validate on, instead of a hold-out.",
    ),
]
TextColumns = Annotated[
    list[str] | None, Option("--text", metavar="COL", help="The text column. Several are joined.")
]
PairColumn = Annotated[
    str | None, Option("--pair", metavar="COL", help="The column with the second text of a pair.")
]
LabelColumns = Annotated[
    list[str] | None,
    Option("--label", metavar="COL", help="The label column, or a 0/1 column for each label."),
]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The sheet of a workbook.")]

# Training

Duration = Annotated[
    str | None,
    Option("--time", metavar="90s|10m|2h", help="Train the best model that fits this time budget."),
]
Recipe = Annotated[
    str | None,
    Option("--recipe", metavar="NAME|FILE", help="Follow a named recipe, or a run's recipe.toml."),
]
LMSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a recipe key: model.width=64."),
]
Tokenizer = Annotated[
    str | None,
    Option(
        "--tokenizer",
        metavar="bpe|word|greedy|FILE",
        help="FILE is a tokenizer.json or a greedy vocabulary. Default: the recipe's, or bpe.",
    ),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The random seed. Default: 0.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a model in DIR.")]
Resume = Annotated[bool, Option("--resume", help="Continue the interrupted run in DIR.")]
WandbProject = Annotated[
    str | None,
    Option("--wandb", metavar="PROJECT", help="Also send the curves to Weights & Biases."),
]

# Training and inference

Device = Annotated[
    str | None,
    Option(
        "--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps. Default: the fastest available."
    ),
]
MinAccuracy = Annotated[
    float | None,
    Option(
        "--min-accuracy",
        parser=parse_fraction,
        metavar="0.95",
        help="Abstain on low-confidence rows, so that the others reach this accuracy.",
    ),
]
MinRecall = Annotated[
    float | None,
    Option(
        "--min-recall",
        parser=parse_fraction,
        metavar="0.9",
        help="Set the positive label's threshold, so that it reaches this recall.",
    ),
]
MinPrecision = Annotated[
    float | None,
    Option(
        "--min-precision",
        parser=parse_fraction,
        metavar="0.9",
        help="Set the positive label's threshold, so that it reaches this precision.",
    ),
]
PositiveLabel = Annotated[
    str | None,
    Option(
        "--positive-label",
        metavar="LABEL",
        help="The label for precision and recall. Default: the model's.",
    ),
]

# Outputs

RunDirectory = Annotated[
    Path, Option("--out", metavar="DIR", help="The directory for the model and its report.")
]
TablePath = Annotated[
    Path | None,
    Option(
        "--out", metavar="FILE", help=".csv, .tsv, .xlsx, .jsonl or .parquet. Default: print CSV."
    ),
]
PagePath = Annotated[
    Path | None, Option("--out", metavar="FILE.html", help="Also write an HTML page.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def build_columns(
    text: list[str] | None, pair: str | None, label: list[str] | None = None
) -> Columns:
    return Columns(text=tuple(text or ()), pair=pair, label=tuple(label or ()))


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    """Parse the values of --set into recipe overrides."""
    pairs = _split_assignments(assignments, usage="--set takes KEY=VALUE")
    return {key: _parse_value(text) for key, text in pairs}


def parse_variations(assignments: list[str] | None) -> dict[str, list[Any]]:
    """Parse the values of --vary. A key that is repeated accumulates its values."""
    variations: dict[str, list[Any]] = {}
    for key, text in _split_assignments(assignments, usage="--vary takes KEY=V1,V2"):
        items = [item.strip() for item in text.split(",")]
        variations.setdefault(key, []).extend(_parse_value(item) for item in items if item)
    return variations


def _split_assignments(assignments: list[str] | None, usage: str) -> Iterator[tuple[str, str]]:
    for assignment in assignments or ():
        key, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"{usage}, and {assignment!r} has no '='.")
        yield key.strip(), text.strip()


def _parse_value(text: str) -> Any:
    """Parse a TOML value. Anything else is a string, so that a string needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
