"""Label types, and conversions between labels and their names."""

import re
import unicodedata

Label = str | int | float | bool
Target = Label | tuple[Label, ...]  # the label of one row, or its set of labels

_LABEL_SEPARATOR = re.compile(r"[,;|\n]")


def format_label(label: Label) -> str:
    """Return the name of label, by which labels from different sources are compared.

    The name is the label's spelling in a CSV file, so 7 and "7" have one name. It is normalized
    to NFC, because macOS often stores an accent as a separate code point.
    """
    return unicodedata.normalize("NFC", str(label))


def split_label_list(cell_text: str) -> list[str]:
    """Return the label names in a cell that lists several."""
    names = (name.strip() for name in _LABEL_SEPARATOR.split(cell_text))
    return [name for name in names if name]


def get_target_labels(target: Target) -> tuple[Label, ...]:
    """Return the labels of one row as a tuple, whether it has one or several."""
    return target if isinstance(target, tuple) else (target,)
