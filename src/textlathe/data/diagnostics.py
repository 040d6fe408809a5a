"""Warnings about likely mistakes in the labels of a training dataset."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import normalize_text
from textlathe.runtime.formatting import format_count, format_list
from textlathe.tasks.label_spelling import group_equivalent_names
from textlathe.tasks.labels import get_target_labels, split_label_list

_MAX_EXAMPLE_COUNT = 3  # in one warning
_PREFIX_WORD_COUNT = 4


def warn_data_issues(dataset: LabeledDataset, warn: Callable[[str], None]) -> None:
    """Call warn once for each kind of issue that dataset has."""
    label_counts = dataset.count_labels()

    if case_variants := _find_case_variants(label_counts):
        examples = _format_examples(case_variants, repr)
        warn(f"Some labels differ only by case or spacing, and are distinct classes: {examples}.")

    if equivalent_spellings := _find_equivalent_spellings(label_counts):
        examples = _format_examples(equivalent_spellings, repr)
        warn(f"Some labels spell the same value within one source, and stay distinct: {examples}.")

    if joined_labels := _find_joined_labels(label_counts):
        warn(
            f"{joined_labels[0]!r} is read as one label. If a text can have several, rename the "
            "column to `labels`."
        )

    if singleton_labels := [name for name, count in label_counts.items() if count == 1]:
        examples = format_list(singleton_labels, max_count=8)
        warn(f"Some labels have too few rows for training and validation, one each: {examples}.")

    if conflicts := _find_conflicting_rows(dataset):
        examples = _format_examples(conflicts, dataset.format_location)
        text_count = format_count(len(conflicts), "text")
        warn(f"{text_count} repeated with another label, such as at {examples}.")


def _format_examples[T](groups: Sequence[Iterable[T]], format_item: Callable[[T], str]) -> str:
    """Return the first groups in the form "a and b; c and d"."""
    return "; ".join(" and ".join(map(format_item, group)) for group in groups[:_MAX_EXAMPLE_COUNT])


def _find_case_variants(label_names: Collection[str]) -> list[list[str]]:
    """Return the groups of names that differ only in case or whitespace."""
    names_by_key = defaultdict(list)
    for name in label_names:
        names_by_key[normalize_text(name)].append(name)
    return [names for names in names_by_key.values() if len(names) > 1]


def _find_equivalent_spellings(label_names: Collection[str]) -> list[list[str]]:
    """Return the groups of names with one value, such as "1" and "1.0", except case variants."""
    groups = group_equivalent_names(label_names)
    return [names for names in groups if len(set(map(normalize_text, names))) > 1]


def _find_joined_labels(label_names: Collection[str]) -> list[str]:
    """Return the names such as "a, b" whose parts are all labels too."""
    joined_names = []
    for name in label_names:
        parts = split_label_list(name)
        if len(parts) > 1 and all(part in label_names for part in parts):
            joined_names.append(name)
    return joined_names


def _find_rows_with_shared_words(dataset: LabeledDataset) -> list[int]:
    """Return the rows that start with the same words as a row with another target.

    Only those can conflict, and normalizing every whole text would take several times as long.
    """
    keys = [
        hash(" ".join(text.split(maxsplit=_PREFIX_WORD_COUNT)[:_PREFIX_WORD_COUNT]).casefold())
        for text in dataset.inputs.first
    ]
    last_targets = dict(zip(keys, dataset.targets, strict=True))
    shared_keys = {
        key
        for key, target in zip(keys, dataset.targets, strict=True)
        if target != last_targets[key]
    }
    return [row_index for row_index, key in enumerate(keys) if key in shared_keys]


def _find_conflicting_rows(dataset: LabeledDataset) -> list[tuple[int, int]]:
    """Return two row indices for each input that occurs with different labels."""
    first_index_by_hash: dict[int, int] = {}  # Hashes take less memory than normalized texts.
    conflicts: dict[int, int] = {}
    candidates = _find_rows_with_shared_words(dataset)
    for row_index, texts in zip(
        candidates, dataset.inputs.take(candidates).iterate_rows(), strict=True
    ):
        normalized_texts = tuple(map(normalize_text, texts))
        if not any(normalized_texts):
            continue
        first_index = first_index_by_hash.setdefault(hash(normalized_texts), row_index)
        first_target = dataset.targets[first_index]
        target = dataset.targets[row_index]
        if target == first_target:
            continue
        if set(get_target_labels(target)) != set(get_target_labels(first_target)):
            conflicts.setdefault(first_index, row_index)
    return list(conflicts.items())
