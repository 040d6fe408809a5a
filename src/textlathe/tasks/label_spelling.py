"""Equivalence of label names that tools spell differently, such as 1 and 1.0, or True and TRUE."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

# Zero-padded names (01) and unsigned exponents (2E5) are identifiers, so they do not match.
_NUMBER_PATTERN = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][+-][0-9]{1,3})?")
_BOOLEANS = {"false": False, "true": True}

type _LabelValue = Decimal | str


def group_equivalent_names(names: Iterable[str]) -> list[list[str]]:
    """Group the distinct names by the value that they spell, in order of first occurrence."""
    values = {name: _parse_label_value(name) for name in names}
    # True is 1 only in binary data. On a scale such as 0, 1, 2, "true" is a different class.
    if set(values.values()) <= {0, 1, *_BOOLEANS}:
        for name, value in values.items():
            if isinstance(value, str):
                values[name] = Decimal(_BOOLEANS[value])

    groups: defaultdict[_LabelValue, list[str]] = defaultdict(list)
    for name, value in values.items():
        groups[value].append(name)
    return list(groups.values())


def match_model_names(names: Collection[str], model_names: Collection[str]) -> dict[str, str]:
    """Map each name to the model name that it denotes, omitting unknown and ambiguous names."""
    name_set = set(names)
    model_name_set = set(model_names)
    matches = {name: name for name in names if name in model_name_set}
    if len(matches) == len(name_set):
        return matches

    for group in group_equivalent_names([*model_names, *names]):
        candidates = [name for name in group if name in model_name_set]
        if len(candidates) != 1:
            continue
        model_name = candidates[0]
        # Data that contains both 1.1 and 1.10 holds version or section numbers.
        if model_name in name_set and _is_fractional(model_name):
            continue
        matches |= {name: model_name for name in group if name in name_set}
    return _match_ignoring_case(names, model_names) | matches


def _match_ignoring_case(names: Iterable[str], model_names: Iterable[str]) -> dict[str, str]:
    """Map each name to the model name that it equals but for case, if there is exactly one."""
    candidates: defaultdict[str, list[str]] = defaultdict(list)
    for model_name in model_names:
        candidates[_fold_case(model_name)].append(model_name)
    unique_names = {key: group[0] for key, group in candidates.items() if len(group) == 1}
    return {name: unique_names[key] for name in names if (key := _fold_case(name)) in unique_names}


def _fold_case(name: str) -> str:
    return name.strip().casefold()


def unify_source_names(names_by_source: Sequence[Collection[str]]) -> dict[str, str]:
    """Map each name to its shortest equivalent in any source.

    A source that contains two spellings of one value distinguishes them, so they stay distinct.
    """
    name_sets = [set(names) for names in names_by_source]
    unified_names: dict[str, str] = {}
    for group in group_equivalent_names(name for names in names_by_source for name in names):
        if len(group) == 1 or any(len(names.intersection(group)) > 1 for names in name_sets):
            unified_names |= {name: name for name in group}
        else:
            unified_names |= dict.fromkeys(group, min(group, key=len))
    return unified_names


def _parse_label_value(name: str) -> _LabelValue:
    # Labels from Python keep surrounding white space, which the file readers strip.
    name = name.strip()
    if _NUMBER_PATTERN.fullmatch(name):
        return Decimal(name)
    return name.lower() if name.lower() in _BOOLEANS else name


def _is_fractional(name: str) -> bool:
    value = _parse_label_value(name)
    return isinstance(value, Decimal) and value != value.to_integral_value()
