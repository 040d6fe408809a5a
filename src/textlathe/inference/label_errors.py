"""Join the label errors that a run saved as row indices to the rows of its training data."""

import json
from collections.abc import Mapping
from typing import NotRequired, TypedDict

from textlathe.data.dataset import LabeledDataset
from textlathe.errors import InputError
from textlathe.storage.layout import LABEL_ERRORS_FILE
from textlathe.tasks.labels import Target


class _RowTexts(TypedDict):
    text: str
    pair: NotRequired[str]  # present if the rows are pairs


class LabelError(_RowTexts):
    """A training row whose label disagrees with its out-of-fold prediction."""

    row: int  # the row's number in its source
    place: str  # its location in words, such as "line 7"
    label: Target
    suggestion: Target  # the prediction
    confidence: float  # the probability of suggestion
    label_probability: float  # the probability of label


def read_label_errors(artifacts: Mapping[str, str], dataset: LabeledDataset) -> list[LabelError]:
    """Return the flagged rows of dataset, in ascending order of label_probability.

    Raise InputError unless artifacts come from a run that trained on dataset and checked its rows.
    """
    if LABEL_ERRORS_FILE not in artifacts:
        raise InputError(f"This model has no {LABEL_ERRORS_FILE}. Train it again to get one.")
    try:
        content = json.loads(artifacts[LABEL_ERRORS_FILE])
        data_digest = content["data"]
        checked_row_count = content["checked"]
        flagged_rows = content["suspects"]
        weak_model_reason = content.get("weak_model_reason")  # absent in earlier releases
    except ValueError, LookupError, TypeError:
        raise InputError(f"The model's {LABEL_ERRORS_FILE} is corrupt.") from None
    if data_digest != dataset.digest:
        raise InputError(
            f"{dataset.name} is not the data that the model was trained on, or has changed "
            "since. Pass the original training data, or train a model on this data."
        )
    if not checked_row_count:
        raise InputError(
            "No training row has an out-of-fold prediction, because the run had --validation. To "
            "check the labels, train without that option."
        )
    if weak_model_reason:
        raise InputError(weak_model_reason)

    label_errors: list[LabelError] = []
    for row_index, suggestion, confidence, label_probability in flagged_rows:
        texts: _RowTexts = {"text": dataset.inputs.first[row_index]}
        if dataset.inputs.second is not None:
            texts["pair"] = dataset.inputs.second[row_index]
        label_errors.append(
            {
                "row": int(dataset.row_numbers[row_index]),
                "place": dataset.format_location(row_index),
                **texts,
                "label": dataset.targets[row_index],
                "suggestion": tuple(suggestion) if isinstance(suggestion, list) else suggestion,
                "confidence": confidence,
                "label_probability": label_probability,
            }
        )
    return label_errors
