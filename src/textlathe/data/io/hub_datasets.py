"""Read a dataset from the Hugging Face Hub.

A source is `name[:configuration][:split]`, where name is `owner/repository` or a short name.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textlathe.data.io.cells import Cell
from textlathe.data.io.newsgroups import read_newsgroups
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_names import SPLIT_NAMES
from textlathe.errors import InputError
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_list
from textlathe.runtime.telemetry import disable_telemetry

if TYPE_CHECKING:
    from datasets import Dataset

# The next four constants are keyed by short name.
_REPOSITORIES = {
    "20newsgroups": "SetFit/20_newsgroups",
    "snli": "stanfordnlp/snli",
    "sst2": "stanfordnlp/sst2",
    "wikitext2": "Salesforce/wikitext",
    "linuxlike": "coms4705-hewitt/fineweb-linuxlike",
}
_DEFAULT_CONFIGURATIONS = {"wikitext2": "wikitext-2-raw-v1"}
# Datasets that store a vocabulary file, with one line in each row.
NAMED_TOKENIZERS = {"linuxlike": "coms4705-hewitt/linuxlike-tokenized"}
# Datasets whose rows are the consecutive lines of one text, and not separate documents.
LINE_DATASETS = {"wikitext2"}

_REPOSITORY_ID = re.compile(r"(?P<owner>\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]*$", re.IGNORECASE)  # not a version, as ".v2"
_CONFIGURATION_NAME = re.compile(r"[\w.-]+")  # excludes a sliced split, such as train[:10%]
# datasets lists the configurations only in its error messages, with advice for its own API.
_CONFIGURATION_LIST = re.compile(r"(?:available configs|not found\. Available): \[(.*?)\]")
_BATCH_SIZE = 2048


def is_dataset_name(source: str) -> bool:
    """Return False for whatever could be a mistyped path, which must not be sent to the hub."""
    name = source.partition(":")[0]
    if name in _REPOSITORIES:
        return True
    match = _REPOSITORY_ID.fullmatch(name)
    return match is not None and not _FILE_SUFFIX.search(name) and not Path(match["owner"]).exists()


def read_hub_dataset(source: str, default_split: str) -> Table:
    """Return the split that source names, or default_split. Class indices become label names."""
    name, _, selector = source.partition(":")
    try:
        dataset = _load_dataset(source, default_split)
    except InputError:
        if name != "20newsgroups":  # the only one that scikit-learn can download instead
            raise
        return read_newsgroups(source, selector or default_split)
    warnings: list[str] = []
    return Table(
        source,
        list(dataset.column_names),
        _iterate_rows(dataset, warnings),
        location_unit="row",
        has_keyed_columns=True,
        warnings=warnings,
    )


def _load_dataset(source: str, default_split: str) -> Dataset:
    """Call datasets.load_dataset, and translate every failure into InputError."""
    name, _, selector = source.partition(":")
    # Only a short name cannot also be a mistyped path.
    error_prefix = f"{source}:"
    if name not in _REPOSITORIES:
        error_prefix += " no such file or directory, and"
    disable_telemetry()  # datasets reads its environment variables when it is imported
    try:
        import datasets

        from textlathe.runtime import hub
    except ImportError as error:
        raise InputError(
            f"{error_prefix} reading from the hub needs the datasets extra: "
            "pip install '.[datasets]' in a clone."
        ) from error
    if not hub.is_hub_reachable():  # explains the delay while datasets retries before its cache
        ProgressLogger().log_info(
            f"The Hugging Face hub cannot be reached. Looking for a cached {name}."
        )
    repository = _REPOSITORIES.get(name, name)
    try:
        configuration, split = _parse_selector(repository, selector)
        return datasets.load_dataset(
            repository,
            configuration or _DEFAULT_CONFIGURATIONS.get(name),
            split=split or default_split,
        )
    except Exception as error:  # datasets, the hub client and its HTTP library share no base class
        cause = " ".join(str(error).split()).rstrip(".")
        if configuration_list := _CONFIGURATION_LIST.search(cause):
            configurations = re.findall(r"'(.*?)'", configuration_list[1])
            example = f"{name}:{configurations[0]}"
            raise InputError(
                f"{source}: choose one of the dataset's configurations, "
                f"{format_list(configurations)}, as {example} or {example}:{default_split}."
            ) from error
        raise InputError(
            f"{error_prefix} the hub dataset could not be loaded: {cause or type(error).__name__}."
        ) from error


def _parse_selector(repository: str, selector: str) -> tuple[str, str]:
    """Return the configuration and the split in `[configuration][:split]`. Either may be empty."""
    import datasets

    first_part, colon, split = selector.partition(":")
    if not _CONFIGURATION_NAME.fullmatch(first_part):
        return "", selector
    if colon:
        return first_part, split
    if first_part in SPLIT_NAMES or first_part not in datasets.get_dataset_config_names(repository):
        return "", first_part
    return first_part, ""


def _iterate_rows(dataset: Dataset, warnings: list[str]) -> Iterator[NumberedRow]:
    from textlathe.data.io import arrow

    class_names_by_column = _get_class_names(dataset)
    header = dataset.column_names
    # SetFit's datasets have a plain integer in "label", and its name in "label_text".
    uses_label_text = {"label", "label_text"} <= set(
        header
    ) and "label" not in class_names_by_column
    # The Arrow format leaves image and audio columns undecoded.
    batches = dataset.with_format("arrow").iter(_BATCH_SIZE)
    for row_number, cells in enumerate(arrow.iterate_rows(batches, warnings), 1):
        record = dict(zip(header, cells, strict=True))
        for column, class_names in class_names_by_column.items():
            record[column] = _decode_class_label(record[column], class_names)
        if uses_label_text:
            record["label"] = record["label_text"]
        yield row_number, list(record.values())


def _get_class_names(dataset: Dataset) -> dict[str, list[str]]:
    """Return the class names of each column that holds a ClassLabel or a list of them."""
    import datasets

    class_names_by_column = {}
    for column, feature in dataset.features.items():
        item_feature = getattr(feature, "feature", feature)  # unwraps a List or a LargeList
        if isinstance(item_feature, datasets.ClassLabel):
            class_names_by_column[column] = item_feature.names
    return class_names_by_column


def _decode_class_label(value: Any, class_names: list[str]) -> Cell:
    """Return the name of a class index, or the names of a list of them. -1 means unlabeled."""
    if isinstance(value, list):
        labels = [class_names[index] for index in value if index is not None and index >= 0]
        is_unlabeled = bool(value) and not labels  # an empty list is a valid set of labels
        return None if is_unlabeled else labels
    return None if value is None or value < 0 else class_names[value]
