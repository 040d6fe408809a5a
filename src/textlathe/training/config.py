"""The hyperparameters of the training loop: the training.* keys of a recipe."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from textlathe.config import Config


class TrainingConfig(Config):
    """The field names are recipe keys, so they must not change. A step is an optimizer step."""

    epochs: PositiveFloat = 3
    steps: PositiveInt | None = None  # overrides epochs
    validate_every: PositiveInt | None = None  # in steps; None validates once per epoch
    patience: PositiveInt = 2  # validations without improvement before training stops early
    step_rows: PositiveInt = 32  # the batch size of one step
    batch_tokens: PositiveInt = 2048  # tokens per micro-batch; affects memory, but not results

    learning_rate: PositiveFloat = 1e-4  # the peak learning rate of AdamW
    muon_rate: NonNegativeFloat = 0.0  # that of Muon, for a GPT's hidden matrices; 0 disables Muon
    warmup: float = Field(default=0.1, ge=0, le=1)  # the fraction of the steps that warm up
    hold: float = Field(default=0.0, ge=0, lt=1)  # the fraction of the other steps at the peak
    decay: Literal["linear", "cosine"] = "linear"  # the schedule after the peak
    final_rate: float = Field(default=0.0, ge=0, le=1)  # as a fraction of the peak

    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: NonNegativeFloat = 0.01
    decay_all: bool = False  # apply weight decay to biases and norm weights too
    sparse_updates: bool = False  # skip the embedding rows without a gradient; see LazyAdamW
    clip: NonNegativeFloat = 1.0  # the maximum gradient norm; 0 disables clipping
    precision: Literal["mixed", "float32"] = "mixed"  # "mixed" is the device's fastest dtype

    checkpoint_seconds: NonNegativeFloat = 60  # the minimum interval between checkpoints
    # A run with a time budget records (step, total) whenever it changes its total step count, so
    # that its recipe can replay the same learning rate schedule without a budget.
    revisions: tuple[tuple[int, PositiveInt], ...] = ()
