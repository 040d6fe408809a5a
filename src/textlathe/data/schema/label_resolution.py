"""Resolve the labels of one or more sources to one value for each class."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from textlathe.tasks.label_spelling import match_model_names, unify_source_names
from textlathe.tasks.labels import Label, Target, format_label, get_target_labels

_DASH = "-"  # a common placeholder for a missing label, but sometimes a class


class ResolvedLabels(NamedTuple):
    """The result of resolve_labels."""

    targets: list[Target | None]  # of all sources, in order; None for an unlabeled row
    respelled_labels: dict[str, str]  # name in the source -> resolved name, where they differ


def resolve_labels(
    targets_by_source: Sequence[Sequence[Target | None]], model_labels: Sequence[Label] | None
) -> ResolvedLabels:
    """Give equivalent spellings one value, and treat "-" as missing unless it is a class.

    With model_labels, the model decides both, so that the result for a row does not depend on
    which other labels occur in the data. For training data, model_labels is None.
    """
    # Rows with equal cells share one object. Equality would conflate 1, 1.0 and True.
    targets_by_id = [{id(target): target for target in targets} for targets in targets_by_source]
    labels_by_source = [_collect_labels(targets.values()) for targets in targets_by_id]
    first_labels: dict[str, Label] = {}
    for labels in labels_by_source:
        for name, label in labels.items():
            first_labels.setdefault(name, label)

    model_labels_by_name = {format_label(label): label for label in model_labels or ()}
    matches = _match_sources(labels_by_source, model_labels_by_name)
    resolved = {name: model_labels_by_name[model_name] for name, model_name in matches.items()}

    unmatched_by_source = [
        {name: label for name, label in labels.items() if name not in matches}
        for labels in labels_by_source
    ]
    for name, unified_name in _unify_labels(unmatched_by_source).items():
        resolved[name] = first_labels[unified_name]

    if model_labels is None:
        is_dash_a_class = _is_dash_a_class(set(map(format_label, resolved.values())))
    else:
        is_dash_a_class = _DASH in matches
    if not is_dash_a_class:
        resolved.pop(_DASH, None)

    resolved_names = {name: format_label(label) for name, label in resolved.items()}
    resolved_by_id = {
        target_id: _resolve_target(target, resolved)
        for targets in targets_by_id
        for target_id, target in targets.items()
    }
    return ResolvedLabels(
        targets=[resolved_by_id[id(target)] for target in chain(*targets_by_source)],
        respelled_labels={old: new for old, new in resolved_names.items() if old != new},
    )


def _collect_labels(targets: Iterable[Target | None]) -> dict[str, Label]:
    """Return the first label with each name."""
    labels: dict[str, Label] = {}
    for target in targets:
        if target is not None:
            for label in get_target_labels(target):
                labels.setdefault(format_label(label), label)
    return labels


def _match_sources(
    names_by_source: Sequence[Collection[str]], model_names: Collection[str]
) -> dict[str, str]:
    """Map each name to the model name that it denotes in every source that contains it."""
    # As in training, 1.5 and 1.50 are distinct only if a single source contains both.
    matches: dict[str, str] = {}
    unmatched_names: set[str] = set()
    for names in names_by_source:
        source_matches = match_model_names(names, model_names)
        matches |= source_matches
        unmatched_names |= set(names) - source_matches.keys()
    return {name: match for name, match in matches.items() if name not in unmatched_names}


def _unify_labels(labels_by_source: Sequence[dict[str, Label]]) -> dict[str, str]:
    """Map each label name to the name of its class."""
    # Equal typed numbers, such as 1 and 1.0 in JSON or Python, are one class even in one source.
    aliases: dict[str, str] = {}
    names_by_source = []
    for labels in labels_by_source:
        names_by_value: dict[Label, str] = {}
        for name, label in labels.items():
            aliases.setdefault(name, names_by_value.setdefault(label, name))
        names_by_source.append([aliases[name] for name in labels])
    unified_names = unify_source_names(names_by_source)
    return {name: unified_names[alias] for name, alias in aliases.items()}


def _is_dash_a_class(names: Collection[str]) -> bool:
    """Return whether "-" is the second of two classes, or one symbol among others, such as "+"."""
    other_names = set(names) - {_DASH}
    has_symbol = any(not any(map(str.isalnum, name)) for name in other_names - {"?"})
    return len(other_names) == 1 or has_symbol


def _resolve_target(target: Target | None, resolved: dict[str, Label]) -> Target | None:
    """Return target with its resolved labels. A name that resolved lacks counts as missing."""
    if isinstance(target, tuple):
        names = map(format_label, target)
        return tuple(dict.fromkeys(resolved[name] for name in names if name in resolved))
    return None if target is None else resolved.get(format_label(target))
