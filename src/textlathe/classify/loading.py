"""The public `load`, which returns a saved classifier as a fitted scikit-learn estimator."""

import json
from pathlib import Path
from typing import Any

from textlathe.inference.classifier import Classifier
from textlathe.inference.loading import load_model
from textlathe.storage.layout import METRICS_FILE, RECIPE_FILE, StrPath


# Annotated as Any because the class depends on the directory, and a union would make every
# caller narrow it.
def load(directory: StrPath, *, device: str | None = None) -> Any:
    """Load a classifier or a language model that any release of textlathe saved.

    Loading needs no network connection, runs no code from the directory, and writes nothing.

    Args:
        directory: A model directory, as `train`, `lm train`, `export` and `save` write it.
        device: The torch device for the model's networks, such as "cpu" or "cuda:1". The default
            is the best available one. An export runs only on the CPU.

    Returns:
        A `TrainedLanguageModel`, or a fitted `TextClassifier`. Its parameters name the saved
        recipe and columns, so that `fit` and its clones train the same members again.

    Raises:
        InputError: If directory holds no model, one of its files is missing or corrupt, the model
            needs a newer textlathe or a member that is not registered, or device is unavailable.
    """
    path = Path(directory)
    model = load_model(path, device)
    if not isinstance(model, Classifier):
        return model

    from textlathe.classify.estimator import TextClassifier  # imports scikit-learn

    positive_index = model.task.positive_index
    estimator = TextClassifier(
        recipe=str(path.absolute() / RECIPE_FILE) if RECIPE_FILE in model.artifacts else None,
        text=list(model.columns.text),
        pair=model.columns.pair,
        positive_label=None if positive_index is None else model.task.labels[positive_index],
        device=device,
    )
    estimator.classifier_ = model
    auxiliary_columns = _read_auxiliary_columns(model)
    estimator.group_column = auxiliary_columns.get("group")
    estimator.date_column = auxiliary_columns.get("date")
    estimator.weight_column = auxiliary_columns.get("weight")
    return estimator


def _read_auxiliary_columns(classifier: Classifier) -> dict[str, str]:
    """Return the column name of each role in metrics.json, or {} if it has none.

    Prediction does not need that file, so a missing or edited one must not prevent loading.
    """
    try:
        return dict(json.loads(classifier.artifacts[METRICS_FILE])["data"]["auxiliary_columns"])
    except KeyError, TypeError, ValueError:
        return {}
