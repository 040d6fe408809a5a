"""The settings of the stacker, which a base install parses without torch."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from textlathe.config import Config
from textlathe.training.config import TrainingConfig


class _MetaNetworkTrainingConfig(TrainingConfig):
    epochs: PositiveFloat = 15
    step_rows: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.001
    clip: NonNegativeFloat = 0


class StackingConfig(Config):
    """The [stack] table of a recipe."""

    kind: Literal["linear", "network"] = "linear"
    # The remaining keys apply only if kind is "network".
    dropout: float = Field(default=0.3, ge=0, lt=1)
    label_smoothing: float = Field(default=0.05, ge=0, lt=1)
    training: _MetaNetworkTrainingConfig = _MetaNetworkTrainingConfig()
