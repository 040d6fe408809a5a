"""The options of a classifier run, shared by the command line and the Python API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions:
    """The user's choices. An empty or None field leaves the choice to the recipe or the planner.

    Attributes:
        metric: The name of the metric to optimize.
        models: The kinds of member to train.
        encoders: The hub IDs or directories of the pretrained models to use.
        recipe: The name or path of a recipe.
        settings: Recipe overrides, by dotted key.
        seed: The random seed.
        device: The name of a torch device.
        positive_label: The label that binary metrics refer to. The default is the rarer of two.
    """

    metric: str | None = None
    models: tuple[str, ...] = ()
    encoders: tuple[str, ...] = ()
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    device: str | None = None
    positive_label: str | int | float | bool | None = None
